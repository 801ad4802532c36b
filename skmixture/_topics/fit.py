"""From a corpus to a topic model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from skmixture._basis.model import Basis, fit_basis
from skmixture._basis.subspace import MIN_ROUNDS, Subspace
from skmixture._core.emission import Multinomials
from skmixture._core.online import History
from skmixture._core.threads import serial_map
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._topics.atoms import MOVING_ATOMS, move_prior, project_documents
from skmixture._topics.keywords import keyword_start
from skmixture._topics.model import TopicModel
from skmixture._topics.options import Options
from skmixture._topics.rank import generous_rank, supported_rank
from skmixture._topics.refine import Topics, refine
from skmixture._topics.start import MAX_AXES, anchor_start, given_start, spectral_start

_EIGEN_ROUNDS = 7  # the start uses the spare eigenvectors, which settle last


def fit(
    corpus: Corpus,
    options: Options,
    rng: np.random.Generator,
    progress: Callable[[float], None],
    *,
    stream: bool = False,
) -> TopicModel:
    """Fit from nothing. With `stream`, later batches may support further topics."""
    rank, rounds = options.n_topics, _EIGEN_ROUNDS
    # Only a full basis can count topics, or anchor each.
    if rank > MAX_AXES and not (stream or options.prune or options.solver != "auto"):
        rank, rounds = MAX_AXES, MIN_ROUNDS  # rough axes keep a trace of every topic
    basis, subspace = fit_basis(corpus.balanced, rank, options.epsilon, rng, rounds)
    size = options.word_size(corpus)
    words = plain = corpus.balanced.in_words(size)
    n_topics = _count_topics(
        corpus, subspace, options._replace(keywords=None), rng, stream
    )
    n_topics = max(n_topics, options.n_named)
    if options.init is not None:
        start = given_start(words, options.init, rng)
    elif options.solver == "projection":
        start = anchor_start(words, subspace, n_topics, rng)
    else:
        start = spectral_start(
            words, subspace, n_topics, options.moves_topics and not options.n_named, rng
        )
    if (keywords := options.keywords) is not None:
        words = keywords.emphasise_corpus(words)
        if options.init is None:
            start = keyword_start(words, keywords, start)
    topics = refine(words, start, n_topics, options, rng, progress)
    model = assemble(corpus, topics, basis, options)
    if options.init is None:
        model = model.by_weight()
    if options.solver == "projection":
        model = replace(model, atoms=project_documents(corpus, model, rng))
    elif (
        len(model.prior.weights) > 1
        and 3 ** (n_topics - 1) <= MOVING_ATOMS
        and not stream
    ):
        model = replace(model, atoms=move_prior(plain, model, rng))
    return model


def _count_topics(
    corpus: Corpus,
    subspace: Subspace,
    options: Options,
    rng: np.random.Generator,
    stream: bool,
) -> int:
    if options.init is not None or not (options.prune or stream):
        return options.n_topics
    if stream or options.solver == "projection":
        return generous_rank(subspace)
    words = corpus.in_words(options.word_size(corpus))
    return supported_rank(words, subspace, options, rng)


def assemble(
    corpus: Corpus, topics: Topics, basis: Basis, options: Options
) -> TopicModel:
    """Smooth the topics of a corpus, in the units of X."""
    word_size = options.word_size(corpus) * corpus.evidence.scale
    counts = topics.counts * np.float32(word_size)
    if options.keywords is not None:
        counts /= options.keywords.factors(corpus.vocabulary)[:, None]
    emission = Multinomials(
        corpus.restore_phrases(counts),
        options.eta or topics.eta * word_size,
        corpus.vocabulary,
        np.arange(counts.shape[1]),
        corpus.n_features,
        options.n_topics,
    )
    history = History(
        topics.n_iter,
        topics.converged,
        float(corpus.n_documents),
        float(corpus.balanced.n_documents),
    )
    return TopicModel(
        emission.compacted(),
        topics.prior,
        topics.weights,
        word_size,
        options.epsilon,
        basis,
        history,
        keywords=options.keywords,
        perplexity=topics.perplexity,
    )


def training_perplexity(model: TopicModel, corpus: Corpus) -> float:
    """Score the snapshots as new rows would be scored."""
    words = corpus.in_words(1 / corpus.evidence.scale)  # as X had them
    (total,) = words.blocks.total(_score_block, model, corpus.vocabulary)
    return float(np.exp(-total / words.word_counts.sum()))


def _score_block(
    block: Block, model: TopicModel, vocabulary: np.ndarray
) -> tuple[float]:
    counts, shape = block.counts, (len(block.weights), model.emission.n_features)
    wide = sparse.csr_array(
        (counts.data, vocabulary[counts.indices].astype(np.int32), counts.indptr), shape
    )
    return (block.weights @ model.log_probability(wide, serial_map),)
