"""`topic_effects` on simulated truths and thinned posts, beside topica's STM.

Run as ``python -m benchmarks.effects FOLDER [truths] [thinned] [stm] [timing]``; with
no table named, all are made. The folder holds poliblog.npz and poliblog.covariates.csv.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import topica
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from benchmarks._peers import CORES, token_lists
from benchmarks._report import report, timed
from skmixture import SnapshotMixtureEstimator, topic_effects
from skmixture._data.thinning import draw_words
from skmixture._data.validate import check_counts
from skmixture._inspect.calibration import STRETCH_ERROR, stretch_of
from skmixture._inspect.projection import known_topics, projector
from skmixture.datasets import make_topics


class Case(NamedTuple):
    """One group has `effect` more of the first topic, and less of the second.

    Proportions are Dirichlet, or logistic normal if there is no `concentration`.
    """

    words: int
    topics: str = "Zipf"
    k: int = 5
    effect: float = 0.1
    concentration: float | None = 1.0
    n_documents: int = 4000
    n_features: int = 1000


CASES = [
    Case(10),
    Case(30),
    Case(100),
    Case(10, "sparse"),
    Case(40, "sparse"),
    Case(20, k=10),
    Case(30, concentration=2.5),
    Case(20, k=3, effect=0.3),
    Case(10, n_features=3000),
    Case(10, k=4, concentration=2),
    # These took no part in the design.
    Case(15, k=6, n_features=1500, n_documents=10_000),
    Case(60, "sparse", k=8, effect=0.2, n_features=2000, n_documents=2000),
    Case(40, k=4, concentration=None),
]


def simulate(case, seed):
    """Return counts, groups, topics, true effects, and the effects in this sample."""
    rng, n, n_words = np.random.default_rng(seed), case.n_documents, case.n_features
    topics = make_topics(case.k, n_words, random_state=rng)
    if case.topics == "sparse":
        topics = rng.dirichlet(np.full(n_words, 0.05), case.k)
    group, effects = rng.integers(2, size=n), np.zeros(case.k)
    effects[:2] = case.effect, -case.effect
    shifts = np.outer(group - 0.5, effects)
    if case.concentration:
        mixes = rng.gamma(case.concentration * (1 / case.k + shifts))
        mixes /= mixes.sum(axis=1, keepdims=True)
    else:
        mixes = softmax(rng.normal(8 * shifts, 2), axis=1)
        many = softmax(rng.normal(4 * effects, 2, (10**5, case.k)), axis=1).mean(axis=0)
        effects = np.sign(effects) * (many[0] - many[1])
    sizes = rng.multinomial(case.words, mixes).T
    rows = np.concatenate([np.repeat(np.arange(n), size) for size in sizes])
    words = [
        rng.choice(n_words, size.sum(), p=p)
        for size, p in zip(sizes, topics, strict=True)
    ]
    X = sparse.csr_matrix(
        (np.ones_like(rows), (rows, np.concatenate(words))), (n, n_words)
    )
    return X, group, topics, effects, gap(mixes, group)


def gap(values, group):
    return values[group == 1].mean(axis=0) - values[group == 0].mean(axis=0)


def partners(truth, topics):
    return linear_sum_assignment(-np.sqrt(truth) @ np.sqrt(topics).T)[1]


def by_projection(X, group, k):
    model = SnapshotMixtureEstimator(k).fit(X)
    table = pd.DataFrame(topic_effects(model, X, group)).query("term == 'x0'")
    return model, table[["estimate", "lower", "upper"]].to_numpy().T


def by_stm(X, group, start):
    """Fit STM from given topics, with the covariate in its prior."""
    corpus = topica.Corpus.from_documents(token_lists(X))
    start = start[:, np.array(list(corpus.vocabulary), int)] + 1e-9
    model, design = topica.STM(len(start)), group[:, None].astype(float)
    start /= start.sum(axis=1, keepdims=True)
    model.fit(
        corpus, prevalence=design, beta_init=start, num_threads=CORES, progress=False
    )
    found = topica.estimate_effect(model, design, nsims=25)
    return model, np.array([[e.coef[1], e.ci_low[1], e.ci_high[1]] for e in found]).T


def judge(runs):
    """Summarise runs of (estimate, lower, upper, true effects, drawn effects)."""
    estimate, lower, upper, truth, drawn = np.transpose(runs, (1, 0, 2))
    covered, real = (lower <= truth) & (truth <= upper), truth != 0
    # Against the sample's own effects, whose mean is the truth: far less noisy.
    return {
        "estimate / truth": (estimate * truth).sum() / (drawn * truth).sum(),
        "covers real": covered[real].mean(),
        "covers null": covered[~real].mean(),
    }


def truths(_, cases=CASES, n_runs=25):
    """Beside the method: `transform`, two parts left out, and documents not fitted."""
    for case in cases:
        runs, narrow, others = [], [], []
        for seed in range(n_runs):
            X, group, topics, *effects = simulate(case, seed)
            model, found = by_projection(X, group, case.k)
            order = partners(topics, model.components_)
            estimate, _, upper = found = found[:, order]
            runs.append([*found, *effects])
            margin = np.sqrt(
                (upper - estimate) ** 2 - (1.96 * STRETCH_ERROR * estimate) ** 2
            )
            narrow.append([estimate, estimate - margin, estimate + margin, *effects])
            if seed < 4:
                stretch, (matrix, _) = stretch_of(model), known_topics(model)
                # The gap in new documents has the mean effects @ topics.
                fresh = effects[1] @ topics @ projector(matrix, model.weights_ @ matrix)
                plain = gap(model.transform(X), group)[order]
                rivals = np.array([plain, estimate * stretch, fresh[order] / stretch])
                others.append(rivals @ effects[0] / np.dot(*effects))
        by_transform, unstretched, fresh = np.mean(others, axis=0)
        yield {
            **case._asdict(),
            **judge(runs),
            "by transform": by_transform,
            "no bootstrap": unstretched,
            "covers, no 3%": judge(narrow)["covers real"],
            "new documents": fresh,
        }


def stm(_, n_runs=30):
    """STM starts from the true topics, the best start that it could have."""
    for case in CASES[:3]:
        runs, converged = [], []
        for seed in range(n_runs):
            X, group, topics, *effects = simulate(case, seed)
            model, found = by_stm(X, group, topics)
            runs.append([*found, *effects])
            converged.append(model.converged)
        yield {"words": case.words, **judge(runs), "converged": np.mean(converged)}


def poliblog(folder):
    ratings = pd.read_csv(folder / "poliblog.covariates.csv").rating
    X = sparse.csr_matrix(sparse.load_npz(folder / "poliblog.npz"))
    return X, (ratings == "Liberal").to_numpy(int)


def thinned(folder):
    """Hold the topics, thin the posts, and regress the new gaps on the old."""
    X, liberal = poliblog(folder)
    model, counts = SnapshotMixtureEstimator(20).fit(X), check_counts(X)
    methods = {
        "topic_effects": lambda rows: topic_effects(model, rows, liberal)["estimate"][
            1::2
        ],
        "transform": lambda rows: gap(model.transform(rows), liberal),
    }
    for words in (20, 10):
        shares, rng = (
            np.minimum(1, words / counts.sum(axis=1)),
            np.random.default_rng(0),
        )
        cuts = [
            draw_words(counts, np.arange(len(shares)), shares, rng) for _ in range(5)
        ]
        for name, method in methods.items():
            whole = method(X)
            kept = [method(cut) @ whole / (whole @ whole) for cut in cuts]
            yield {
                "words": words,
                "method": name,
                "kept": np.mean(kept),
                "least": min(kept),
            }


def timing(folder):
    X, liberal = poliblog(folder)
    (model, ours), seconds = timed(lambda: by_projection(X, liberal, 20), repeats=3)
    yield {"method": "fit and topic_effects", "seconds": seconds}
    _, seconds = timed(lambda: topic_effects(model, X, liberal), repeats=3)
    yield {"method": "topic_effects alone", "seconds": seconds}
    (peer, theirs), seconds = timed(lambda: by_stm(X, liberal, model.components_))
    yield {
        "method": "STM from our topics, and estimate_effect",
        "seconds": seconds,
        "converged": peer.converged,
        "correlation of effects": np.corrcoef(ours[0], theirs[0])[0, 1],
    }


def main(folder, *names):
    for table in (truths, thinned, stm, timing):
        if not names or table.__name__ in names:
            report(f"effects_{table.__name__}", table(Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
