"""Finding the model in a pipeline, its components in use, their names and its input."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmixture._data.validate import check_counts

_SKIPPED = (None, "passthrough")


def unwrap(estimator: Any) -> tuple[Pipeline | None, Any]:
    """Return a pipeline's or a search's earlier steps, if any, and its last."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    steps = []
    while isinstance(estimator, Pipeline):
        steps += estimator.steps[:-1]
        estimator = estimator[-1]
    steps = [
        (str(i), step) for i, (_, step) in enumerate(steps) if step not in _SKIPPED
    ]
    return (Pipeline(steps) if steps else None), estimator


def split_pipeline(estimator: Any) -> tuple[Pipeline | None, Any]:
    """Unwrap a model, and check that it has fitted components."""
    before, model = unwrap(estimator)
    check_is_fitted(model, "components_")
    return before, model


def topics_of(model: Any) -> np.ndarray:
    """Return a model's `components_` as distributions."""
    components = np.asarray(model.components_, float)
    if components.min() < 0:
        raise ValueError(
            f"The components of {type(model).__name__} have negative values, so they "
            "are not topics. Pass a fitted mixture estimator or topic model."
        )
    return components / np.maximum(components.sum(axis=1, keepdims=True), 1e-300)


def topic_weights(model: Any) -> np.ndarray:
    """Return how much of the corpus each row of `components_` accounts for."""
    if hasattr(model, "biases_"):  # a coin model's weights are those of its atoms
        return model.weights_ @ model.mixing_measure_.coordinates
    if hasattr(model, "weights_"):
        return model.weights_
    return model.components_.sum(axis=1) / model.components_.sum()


def in_use(model: Any) -> np.ndarray:
    """Index the rows of `components_` that are in use, rising."""
    count = getattr(model, "n_components_", None)
    if count is None or count == len(model.components_):
        return np.arange(len(model.components_))
    return np.sort(np.argsort(-topic_weights(model), kind="stable")[:count])


def topics_in_use(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the distributions in use, and the word distribution of the corpus."""
    used = in_use(model)
    topics = topics_of(model)[used]
    return topics, np.average(topics, axis=0, weights=topic_weights(model)[used])


def given_names(model: Any) -> dict[int, str]:
    """Return the names that the user gave to components, by row of `components_`."""
    if not hasattr(model, "get_feature_names_out"):
        return {}
    prefix, names = type(model).__name__.lower(), model.get_feature_names_out()
    return {j: name for j, name in enumerate(names) if name != f"{prefix}{j}"}


def topic_column(model: Any) -> np.ndarray:
    """Identify the components in use: by number, or if any is named, by column name."""
    used = in_use(model)
    return model.get_feature_names_out()[used] if given_names(model) else used


def word_names(estimator: Any, vocabulary: Any = None) -> np.ndarray | None:
    """Return the word of each column, if the caller, pipeline or model knows it."""
    before, model = split_pipeline(estimator)
    if vocabulary is None:
        vocabulary = getattr(model, "vocabulary", None)
    if vocabulary is None and before is not None:
        try:
            vocabulary = before.get_feature_names_out()
        except AttributeError:  # hashed words
            return None
    if vocabulary is None:
        vocabulary = getattr(model, "feature_names_in_", None)
    if vocabulary is None:
        return None
    if isinstance(vocabulary, Mapping):
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    names, n_words = np.asarray(vocabulary, dtype=object), model.components_.shape[1]
    if names.shape != (n_words,):
        raise ValueError(
            f"vocabulary has {names.size} words, but the model has {n_words}."
        )
    return names


def read_input(estimator: Any, X: Any) -> tuple[Any, Any, sparse.csr_array]:
    """Return the model, X as it reaches the model, and the same as checked counts."""
    before, model = split_pipeline(estimator)
    X = X if before is None else before.transform(X)
    counts, n_words = check_counts(X), model.components_.shape[1]
    if counts.shape[1] != n_words:
        raise ValueError(f"X has {counts.shape[1]} words, but the model has {n_words}.")
    names = getattr(model, "feature_names_in_", None)
    if names is not None and list(getattr(X, "columns", names)) != list(names):
        raise ValueError("The columns of X are not those that were fitted, in order.")
    return model, X, counts


def proportions_of(model: Any, counts: sparse.csr_array) -> np.ndarray:
    """Transform checked counts into proportions of the components in use."""
    with warnings.catch_warnings():  # `read_input` has checked the columns by name
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        proportions = np.asarray(model.transform(counts), float)[:, in_use(model)]
    proportions[~proportions.any(axis=1)] = 1
    return proportions / proportions.sum(axis=1, keepdims=True)


def fit_again(model: Any, counts: Any, **settings: Any) -> Any:
    """Quietly fit a clone of the model, with those of the settings that it has."""
    settings, known = {"verbose": 0, **settings}, model.get_params()
    refit = clone(model).set_params(**{k: v for k, v in settings.items() if k in known})
    with warnings.catch_warnings(action="ignore"):  # they are not about the user's fit
        return refit.fit(counts)
