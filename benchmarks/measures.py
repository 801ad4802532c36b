"""The error of the learned mixing measure, beside LDA's.

Run as ``python -m benchmarks.measures``. LDA is tomotopy's, with the better of its
fitted Dirichlet and its documents' estimates.
"""

import numpy as np
from matplotlib.figure import Figure

from benchmarks._peers import fit_ours, fit_tomotopy
from benchmarks._report import geometric_mean, report, save_figure, timed
from skmixture import MixingMeasure, SnapshotMixtureEstimator
from skmixture.datasets import make_documents, make_mixture, make_topics
from skmixture.metrics import transport_distance
from skmixture.plot import MixingMeasureDisplay

SHAPES = [("ring", 0), ("curve", 0), ("blobs", 0), ("dirichlet", 0.2), ("dirichlet", 1)]
SIZES = [(3, 10, 20_000), (3, 40, 10_000), (4, 20, 10_000)]  # topics, words, documents
DRAWS, SWEEPS = 1500, 500


def lda_measures(X, k):
    model, topics, seconds = fit_tomotopy(X, k, SWEEPS)
    drawn = np.random.default_rng(0).dirichlet(model.alpha, DRAWS)
    estimates = np.array([document.get_topic_dist() for document in model.docs])
    return [
        MixingMeasure(p, components=topics) for p in (drawn, estimates[:DRAWS])
    ], seconds


def make_kinds(seed, concentration, k, n_words, n_samples):
    """Make documents of 30 narrow kinds, whose centres come from a Dirichlet."""
    rng = np.random.default_rng(seed)
    centres = rng.dirichlet([concentration] * k, 30)
    proportions = np.vstack(
        [rng.dirichlet(200 * c + 1e-3, DRAWS // 30) for c in centres]
    )
    truth = MixingMeasure(
        proportions, components=make_topics(k, 1000, random_state=rng)
    )
    return make_documents(truth, n_samples, n_words, random_state=rng), truth


def make(seed, shape, concentration, k, n_words, n_samples):
    if shape == "kinds":
        return make_kinds(seed, concentration, k, n_words, n_samples)
    return make_mixture(
        n_samples,
        300,
        k,
        shape=shape,
        concentration=concentration or 1,
        n_words=n_words,
        n_atoms=DRAWS,
        random_state=seed,
    )


def compare(seed, shape, concentration, k, n_words, n_samples):
    X, truth = make(seed, shape, concentration, k, n_words, n_samples)
    model, seconds = timed(lambda: SnapshotMixtureEstimator(k).fit(X))
    measures, lda_seconds = lda_measures(X, k)
    ours = transport_distance(truth, model.mixing_measure_)
    lda = min(transport_distance(truth, measure) for measure in measures)
    return {
        "truth": f"{shape} {concentration or ''}".strip(),
        "topics": k,
        "words": n_words,
        "documents": n_samples,
        "error": ours,
        "LDA's": lda,
        "ratio": ours / lda,
        "speed-up": lda_seconds / seconds,
    }


def draw_ring():
    X, truth = make_mixture(20_000, shape="ring", n_words=20)
    model = fit_ours(X, 3)[0]
    corners = MixingMeasureDisplay.from_estimator(model).corners
    panels = {
        "The truth": truth,
        "LDA's documents": lda_measures(X, 3)[0][1],
        "skmixture's measure": model.mixing_measure_,
    }
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    for axes, (title, measure) in zip(
        figure.subplots(1, 3), panels.items(), strict=True
    ):
        # In terms of the true topics, so that the three panels compare.
        places = measure.atoms @ np.linalg.pinv(truth.components)
        places /= places.sum(axis=1, keepdims=True)
        MixingMeasureDisplay(places, measure.weights, corners, []).plot(axes)
        axes.set_title(title)
        axes.margins(0.02)
    return figure


def main():
    cases = [(*shape, *size) for shape in SHAPES for size in SIZES]
    cases += [("kinds", concentration, 20, 40, 20_000) for concentration in (0.1, 0.3)]
    table = report(
        "measures", [compare(200 + i, *case) for i, case in enumerate(cases)]
    )
    dirichlet, few = table.truth.str.startswith("dirichlet"), table.topics < 20
    print(
        f"other shapes, on average: {geometric_mean(table.ratio[~dirichlet & few]):.3f}"
    )
    print(f"Dirichlet truths, worst: {table.ratio[dirichlet].max():.3f}")
    save_figure("ring", draw_ring())


if __name__ == "__main__":
    main()
