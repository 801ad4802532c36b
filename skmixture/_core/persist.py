"""Fitted models as frozen values, and the estimator that holds and pickles one."""

from dataclasses import fields
from operator import attrgetter
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

import skmixture
from skmixture._migrations import FORMAT, upgrade

_FEATURES = ("n_features_in_", "feature_names_in_")


class Value:
    """The base of the frozen dataclasses of which a fitted model is made.

    Fields hold numbers, strings, arrays, other values, or tuples of these. A class's
    name and its fields are the stored format: changing them needs a migration.
    """

    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        if Value.kinds.setdefault(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"Two kinds of value are named {cls.__name__}.")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out cached properties."""
        return {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]


def _to_plain(item: Any) -> Any:
    if isinstance(item, Value):
        parts = {name: _to_plain(part) for name, part in item.__getstate__().items()}
        return {"__kind__": type(item).__name__, **parts}
    return tuple(map(_to_plain, item)) if isinstance(item, tuple) else item


def _from_plain(item: Any) -> Any:
    if isinstance(item, dict):
        parts = {name: _from_plain(part) for name, part in item.items()}
        return Value.kinds[parts.pop("__kind__")](**parts)
    return tuple(map(_from_plain, item)) if isinstance(item, tuple) else item


class PubliclyPickled:
    """Pickle under the public name, so that private modules are free to move."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        name = type(self).__name__
        if getattr(skmixture, name, None) is not type(self):  # a user's subclass
            return super().__reduce_ex__(protocol)
        return skmixture._blank, (name,), self.__getstate__()


def fitted(path: str) -> Any:
    """Declare a public attribute that is read from the model, by a dotted path."""
    return _FittedAttribute(attrgetter(path))


class _FittedAttribute:
    # Not a property: programs written for LDA do `model.components_ /= sums`.
    def __init__(self, read: attrgetter) -> None:
        self.read, self.__doc__ = read, None

    def __get__(self, estimator: Any, owner: type) -> Any:
        return self if estimator is None else self.read(estimator._fitted())


def read_features(X: Any) -> dict[str, Any]:
    """Return what `fit` records of X's columns, without touching an estimator."""
    blank = BaseEstimator()
    validate_data(blank, X, skip_check_array=True)
    return vars(blank)


class ModelEstimator(PubliclyPickled, BaseEstimator):
    """An estimator whose fitted state is one `Value`, assigned when all went well."""

    _model: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _features(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in _FEATURES if name in vars(self)}

    def _assign(self, model: Value, attributes: dict[str, Any]) -> Self:
        """Replace all fitted state; `attributes` has at least `read_features`."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(attributes, _model=model)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format": FORMAT}
        if "_model" in state:
            state["_model"] = _to_plain(state["_model"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        public = next(
            kind
            for kind in type(self).__mro__
            if kind is getattr(skmixture, kind.__name__, None)
        )
        state = upgrade(public.__name__, state)
        if "_model" in state:
            state["_model"] = _from_plain(state["_model"])
        # Parameters that the constructor has gained since take their defaults.
        super().__setstate__(vars(public()) | state)
