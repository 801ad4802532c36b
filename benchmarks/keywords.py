"""Named topics as classifiers, beside topica's keyword models and plain counting.

Run as ``python -m benchmarks.keywords FOLDER [kept]``. Each NAME.npz has a
NAME.vocab.txt and a NAME.labels.txt, with one entry a line. Peers take half an hour, so
their results are kept in `results/`; with ``kept``, missing ones are skipped.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import topica
from sklearn.metrics import f1_score

from benchmarks._keywords import KEYWORDS
from benchmarks._peers import CORES, token_lists
from benchmarks._report import RESULTS, report, timed
from benchmarks._tasks import load
from skmixture import SnapshotMixtureEstimator, top_words

FREE = 5
SWEEPS = 500


def read(folder, name):
    """Return counts, words, labels, and the keywords that the corpus has."""
    words, labels = (
        np.array((Path(folder) / f"{name}.{part}.txt").read_text().splitlines())
        for part in ("vocab", "labels")
    )
    known = set(words)
    keywords = {
        c: [w for w in given if w in known] for c, given in KEYWORDS[name].items()
    }
    return load(folder, name), words, labels, keywords


def macro_f1(labels, keywords, scores):
    names = np.array(list(keywords))
    return f1_score(
        labels,
        names[np.asarray(scores)[:, : len(names)].argmax(axis=1)],
        average="macro",
    )


def peer(label, X, words, labels, keywords, n_free):
    columns = {word: str(column) for column, word in enumerate(words)}
    seeds = {
        name: [columns[word] for word in given] for name, given in keywords.items()
    }
    corpus, k = topica.Corpus.from_documents(token_lists(X)), len(seeds) + n_free
    sampling = {"iters": SWEEPS, "keep_theta_draws": False, "progress": False}
    if label == "SeededLDA":
        model = topica.SeededLDA(seeds, residual=n_free)
    elif label == "KeyATM":
        model = topica.KeyATM(seeds, num_topics=k)
        sampling["turbo_alpha_stride"] = 50  # or α takes over nine tenths of its time
    else:
        model, sampling = topica.GuidedNMF(k, seeds), {}
    with warnings.catch_warnings(action="ignore"):
        _, seconds = timed(lambda: model.fit(corpus, num_threads=CORES, **sampling))
    proportions = np.asarray(model.doc_topic)
    if label == "GuidedNMF":  # its topics come in no order
        places = {word: place for place, word in enumerate(model.vocabulary)}
        topics = model.topic_word / model.topic_word.sum(axis=1, keepdims=True)
        best = [
            topics[:, [places[w] for w in given]].sum(axis=1).argmax()
            for given in seeds.values()
        ]
        proportions = proportions[:, best]
    return {"F1": macro_f1(labels, keywords, proportions), "seconds": seconds}


def kept_peer(name, label, n_free, data, kept_only):
    path = RESULTS / "peers" / f"{name}-{label}-{n_free}.json"
    if not path.exists():
        if kept_only:
            return {"F1": np.nan, "seconds": np.nan}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(peer(label, *data, n_free)))
    return json.loads(path.read_text())


def ours(X, words, labels, keywords, n_free):
    model = SnapshotMixtureEstimator(
        len(keywords) + n_free, keywords=keywords, vocabulary=words
    )
    proportions, seconds = timed(lambda: model.fit_transform(X), repeats=2)
    return {"F1": macro_f1(labels, keywords, proportions), "seconds": seconds}


def counting(X, words, labels, keywords):
    hits = X @ np.column_stack(
        [np.isin(words, given) for given in keywords.values()]
    ).astype(int)
    return macro_f1(
        labels, keywords, hits + np.random.default_rng(0).random(hits.shape)
    )


def rare_themes(X, words, labels, keywords, k=20, seed=0):
    """Thin eight classes to 0.7% of the rows each, and count those that hold."""
    rng = np.random.default_rng(seed)
    rare = {name: keywords[name] for name in rng.permutation(list(keywords))[:8]}
    rows = [np.flatnonzero(~np.isin(labels, list(rare)))]
    rows += [
        rng.permutation(np.flatnonzero(labels == name))[: len(rows[0]) // 135]
        for name in rare
    ]
    with warnings.catch_warnings(
        action="ignore"
    ):  # a keyword may have been thinned away
        model = SnapshotMixtureEstimator(k, keywords=rare, vocabulary=words).fit(
            X[np.concatenate(rows)]
        )
    kept = [
        len(set(given) & set(top))
        for given, top in zip(rare.values(), top_words(model, words), strict=False)
    ]
    return {
        "themes with a keyword on top": np.count_nonzero(kept),
        "with most": (np.array(kept) > 1).sum(),
        "median share": np.median(model.weights_[:8]),
    }


def main(folder, *options):
    corpora, rows = {name: read(folder, name) for name in KEYWORDS}, []
    for name, data in corpora.items():
        for n_free in 0, FREE:
            mine = ours(*data, n_free)
            row = {
                "corpus": name,
                "free": n_free,
                "ours": mine["F1"],
                "counting": counting(*data),
            }
            for label in "SeededLDA", "KeyATM", "GuidedNMF":
                found = kept_peer(name, label, n_free, data, "kept" in options)
                row |= {
                    label: found["F1"],
                    f"lead on {label}": found["seconds"] / mine["seconds"],
                }
            rows.append(row)
    report("keywords", rows)
    report(
        "rare_themes",
        [
            {"corpus": name, **rare_themes(*corpora[name])}
            for name in ("20ng", "stackoverflow")
        ],
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
