"""Empirical Bayes for rates: the coin problem of LRSS §3."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_scalar
from sklearn.utils.validation import validate_data

from skmixture._core.base import BaseMixtureEstimator
from skmixture._core.persist import fitted, read_features
from skmixture._core.threads import ThreadMap, threads
from skmixture._data.validate import (
    check_counts,
    check_number,
    check_option,
    check_weights,
    is_dask_array,
    make_generator,
)
from skmixture._rates.emission import Binomial, Emission, Poisson
from skmixture._rates.fit import Options, fit_coins, fit_documents
from skmixture._rates.select import Effort
from skmixture._rates.table import refuse_if_ambiguous, split_columns

_INPUTS = ("auto", "counts", "trials", "exposure")
_SOLVERS = ("auto", "smooth", "npmle", "lp", "empirical")


class CoinMixtureEstimator(BaseMixtureEstimator):
    """Learn the distribution of many true rates, and shrink each noisy one.

    Row i is a coin with a hidden bias, flipped some number of times; or it has a hidden
    rate of events, watched for some exposure. The biases are drawn from a prior of no
    assumed shape, which maximises the penalised likelihood of all rows (g-modelling:
    Efron 2016). Each row's estimate, interval, tail probability and draws come from
    its posterior, averaged over the priors that the data allow.

    Covariates, groups and the number of trials shift and scale the prior, on the scale
    of log-odds (of log rates, for exposures).

    More than two columns of plain counts are documents whose word distributions lie on
    a line segment, and a bias is a place on it: 1 at ``components_[0]``, 0 at
    ``components_[1]``.

    Parameters
    ----------
    n_spikes : int, default=None
        Fit at most this many distinct biases, with solver ``"auto"`` or ``"lp"``
        (which serves up to 8). By default the data decide.
    input : {"auto", "counts", "trials", "exposure"}, default="auto"
        - ``"counts"``: (heads, tails), or counts of more words.
        - ``"trials"``: (successes, trials), then any covariates.
        - ``"exposure"``: (events, exposure), then any covariates. Rates may exceed 1.
        - ``"auto"``: as ``"counts"``, but `fit` refuses two columns that could as well
          be (successes, trials).

        Covariates that are numbers or dates enter smoothly. Strings and categoricals
        are groups, whose effects are themselves shrunk.
    prior_by_trials : bool, default=True
        Let the prior follow the number of trials, or the exposure, if the data show
        that it does. Turn it off to judge items that have few trials only because they
        are young. It and covariates need solver ``"auto"`` or ``"smooth"``, without
        `n_spikes` or `aperture`; otherwise all rows have one prior.
    solver : {"auto", "smooth", "npmle", "lp", "empirical"}, default="auto"
        - ``"auto"`` chooses between spikes, Beta mixtures and a penalised spline.
        - ``"smooth"`` does the same without spikes.
        - ``"npmle"`` maximises the likelihood over all distributions.
        - ``"lp"`` is Theorem 3.3 of LRSS, or Theorem 3.9 with `n_spikes`.
        - ``"empirical"`` is Theorem 3.2: each coin's own rate.
    aperture : int, default=None
        The most flips that one row contributes to `fit`.
    epsilon : float, default=0.002
        The resolution, in L1 distance (twice a difference in bias). A density is held
        in ``0.5 / epsilon`` cells, at least 16 and at most 2,048, placed where its
        mass is. It also sets the grids of ``"npmle"``, and of ``"lp"`` without
        `n_spikes`.
    max_iter : int, default=300
        The most Newton steps for any one shape.
    tol : float, default=1e-6
        Stop when less than this is left to gain in the mean log-likelihood.
    n_jobs : int, default=None
        Threads; by default, those that `KMeans` would use. Results do not vary.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the thinning, and the eigensolver for more than two columns.
    verbose : int, default=0
        Print each shape as it is fitted.

    Attributes
    ----------
    biases_ : ndarray of shape (n_atoms,)
        The support of the learned distribution over all rows, rising. A density is
        given by the centres of its cells.
    weights_ : ndarray of shape (n_atoms,)
        The probability of each bias.
    bias_ranges_ : ndarray of shape (n_atoms, 2)
        The ends of the cell that each bias stands for; equal for a spike.
    family_ : str
        The kind of shape that weighs most: "beta", "bumps", "equal bumps", "spline",
        "spikes" or "spikes and slab".
    follows_trials_ : bool
        Whether the prior was found to depend on the number of trials.
    mixing_measure_ : MixingMeasure or None
        The same distribution, as points of the simplex; None for exposures.
    background_weight_ : float
        The weight of a vague part of the prior, so that a coin unlike all others is
        judged on its own flips.
    components_ : ndarray of shape (2, n_features)
        The heads and tails ends; the identity for coins, and [[1]] for exposures.
        The first column whose share changes much along a segment rises towards 1.
    optimality_gap_ : float or None
        For ``"npmle"``, a bound on the mean log-likelihood that any other
        distribution could add, in nats.
    n_iter_ : int
        The Newton steps taken for the chosen shape; 1 for the moment solvers.
    converged_ : bool
        Whether they ended within `max_iter`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    References
    ----------
    LRSS: Li, Rabani, Schulman and Swamy, "Learning arbitrary statistical mixtures of
    discrete distributions".

    Efron (2016), "Empirical Bayes deconvolution estimates".

    Examples
    --------
    >>> import numpy as np
    >>> from skmixture import CoinMixtureEstimator
    >>> rng = np.random.default_rng(0)
    >>> views = rng.integers(10, 200, size=5000)
    >>> clicks = rng.binomial(views, rng.beta(4, 16, size=5000))
    >>> model = CoinMixtureEstimator(input="trials")
    >>> model = model.fit(np.column_stack([clicks, views]))
    >>> model.predict([[2, 2], [50, 100]]).round(2)
    array([0.27, 0.45])
    >>> model.credible_interval([[50, 100]]).round(2)
    array([[0.36, 0.54]])
    """

    biases_ = fitted("biases")
    weights_ = fitted("prior.marginal.masses")
    bias_ranges_ = fitted("bias_ranges")
    family_ = fitted("family")
    mixing_measure_ = fitted("measure")
    background_weight_ = fitted("background_weight")
    follows_trials_ = fitted("prior.by_trials")
    components_ = fitted("emission.components")
    optimality_gap_ = fitted("optimality_gap")
    n_iter_ = fitted("n_iter")
    converged_ = fitted("converged")

    def __init__(
        self,
        n_spikes: int | None = None,
        *,
        input: str = "auto",
        prior_by_trials: bool = True,
        solver: str = "auto",
        aperture: int | None = None,
        epsilon: float = 0.002,
        max_iter: int = 300,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_spikes = n_spikes
        self.input = input
        self.prior_by_trials = prior_by_trials
        self.solver = solver
        self.aperture = aperture
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.n_spikes, "n_spikes", 1, whole=True, optional=True)
        check_option(self.input, "input", _INPUTS)
        check_scalar(self.prior_by_trials, "prior_by_trials", (bool, np.bool_))
        check_option(self.solver, "solver", _SOLVERS)
        if self.n_spikes is not None and self.solver not in ("auto", "lp"):
            raise ValueError(
                f"n_spikes needs solver 'auto' or 'lp', got solver={self.solver!r}."
            )
        if self.input == "exposure" and (self.solver == "lp" or self.aperture):
            raise ValueError(
                "input='exposure' has no flips to count, so it takes neither "
                "solver='lp' nor an aperture."
            )

    def _by_rows(self, method: Callable[[Any, ThreadMap], np.ndarray], X: Any) -> Any:
        """Read X as `fit` did, and apply a method of the model to its rows."""
        model = self._fitted()
        if not model.prior.is_group:
            return super()._by_rows(partial(_on_counts, method, model.emission), X)
        if np.ndim(X) != 2:
            check_counts(X)  # it says how to reshape
        validate_data(self, X, reset=False, skip_check_array=True)
        rows = model.emission.read(*split_columns(X, model.prior.is_group))
        with threads(self.n_jobs) as thread_map:
            return method(rows, thread_map)

    def _thresholds(self, X: Any, threshold: ArrayLike) -> np.ndarray:
        rates = np.asarray(threshold, float)
        highest = self._fitted().emission.highest_rate
        if not (
            is_valid := np.isfinite(rates) & (rates >= 0) & (rates <= highest)
        ).all():
            raise ValueError(
                f"threshold must be a finite rate from 0 to {highest:g}, got "
                f"{rates[~is_valid].flat[0]}."
            )
        if rates.ndim:
            _require_memory(X)
            n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
            if rates.shape != (n_rows,):
                raise ValueError(
                    f"threshold has shape {rates.shape}; pass one number, or one for "
                    f"each of the {n_rows} rows."
                )
        return rates

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the distribution of the biases.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            As `input` says.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many coins each row stands for.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        has_columns = self.input in ("trials", "exposure")
        counts, columns = split_columns(X) if has_columns else (_check_words(X), ())
        if counts.shape[1] == 1:
            raise ValueError(
                "X has 1 feature(s), but a coin needs two: (heads, tails), or "
                "(successes, trials) with input='trials'."
            )
        weights = check_weights(sample_weight, counts.shape[0])
        options = Options(
            self.solver,
            self.n_spikes,
            self.aperture,
            self.epsilon,
            bool(self.prior_by_trials),
            Effort(self.tol, self.max_iter, bool(self.verbose)),
        )
        if columns and not options.is_searched:
            raise ValueError(
                "Covariates (the columns after the first two) need solver 'auto' or "
                "'smooth', without n_spikes or aperture."
            )
        rng = make_generator(self.random_state)
        with threads(self.n_jobs) as thread_map:
            if counts.shape[1] > 2:
                model = fit_documents(counts, weights, options, rng, thread_map)
            else:
                if self.input == "auto":
                    refuse_if_ambiguous(counts, weights)
                emission: Binomial | Poisson = Binomial(self.input == "trials")
                if self.input == "exposure":
                    emission = Poisson.scaled_to(counts, weights)
                table = emission.read(counts, columns)
                model = fit_coins(emission, table, weights, options, rng, thread_map)
        self._warn_unless(model.converged, model.n_iter)
        return self._assign(model, read_features(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's shrunken rate: the posterior mean of its bias.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The first column of `transform`.
        """
        return self._by_rows(self._fitted().mean, X)

    def credible_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Return an equal-tailed posterior interval for each row's bias.

        It includes the uncertainty about the prior itself.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`.
        level : float, default=0.95
            The posterior probability inside the interval, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper ends.
        """
        check_number(level, "level", 0, 1, closed="neither")
        return self._by_rows(partial(self._fitted().interval, float(level)), X)

    def tail_probability(self, X: Any, threshold: ArrayLike) -> np.ndarray:
        """Return the posterior probability that each row's bias exceeds `threshold`.

        Rows that may share one rate which cannot be told from the threshold, as fair
        coins do at 0.5, are held to 0.9 until the data rule that out.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`.
        threshold : float or array-like of shape (n_samples,)
            A rate, for all rows or for each.

        Returns
        -------
        ndarray of shape (n_samples,)
            P(bias > threshold).
        """
        rates = self._thresholds(X, threshold)
        return self._by_rows(partial(self._fitted().tail, rates), X)

    def discoveries(
        self, X: Any, threshold: ArrayLike, fdr: float = 0.05
    ) -> np.ndarray:
        """Pick the rows above `threshold`, with a bound on the share that are false.

        A row whose rate equals its threshold counts as false. Pass all the rows among
        which you choose, at once.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`.
        threshold : float or array-like of shape (n_samples,)
            A rate, for all rows or for each.
        fdr : float, default=0.05
            The most that is expected to be false, as a share of the rows picked.

        Returns
        -------
        ndarray of bool of shape (n_samples,)
            True for the rows picked.

        Examples
        --------
        >>> from skmixture import CoinMixtureEstimator
        >>> X = [[heads, 100] for heads in [44, 47, 50, 53, 56] * 20 + [80, 85]]
        >>> CoinMixtureEstimator(input="trials").fit(X).discoveries(X, 0.5).nonzero()
        (array([100, 101]),)
        """
        check_number(fdr, "fdr", 0, 1, closed="neither")
        _require_memory(X)
        rates = self._thresholds(X, threshold)
        return self._by_rows(partial(self._fitted().discoveries, rates, fdr), X)

    def sample_posterior(
        self, X: Any, n_samples: int, random_state: Any = None
    ) -> np.ndarray:
        """Draw the rows' rates from their joint posterior.

        Within a draw, rows share one prior, and the effect of any group they share.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            In the form given to `fit`.
        n_samples : int
            How many draws.
        random_state : int, RandomState, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n_rows, n_samples)
            A column for each draw.

        Examples
        --------
        >>> from skmixture import CoinMixtureEstimator
        >>> X = [[30, 200], [55, 200], [41, 200], [12, 200], [70, 200]]
        >>> model = CoinMixtureEstimator(input="trials").fit(X)
        >>> draws = model.sample_posterior(X, 4000, random_state=0)
        >>> print((draws[1] > draws[2]).mean().round(1))
        0.9
        """
        check_number(n_samples, "n_samples", 1, whole=True)
        _require_memory(X)
        rng = make_generator(random_state)
        return self._by_rows(partial(self._fitted().draw, int(n_samples), rng), X)

    def prior_band(self, edges: ArrayLike, level: float = 0.95) -> np.ndarray:
        """Return an interval for the share of all rates that lies in each bin.

        Parameters
        ----------
        edges : array-like of shape (n_bins + 1,)
            Rising rates.
        level : float, default=0.95
            The probability inside each interval, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_bins, 2)
            Lower and upper ends.

        Examples
        --------
        >>> from skmixture import CoinMixtureEstimator
        >>> X = [[30, 200], [55, 200], [41, 200], [12, 200], [70, 200]]
        >>> CoinMixtureEstimator(input="trials").fit(X).prior_band([0, 0.2, 1]).shape
        (2, 2)
        """
        check_number(level, "level", 0, 1, closed="neither")
        model, rates = self._fitted(), np.asarray(edges, float)
        if rates.ndim != 1 or len(rates) < 2 or not np.all(np.diff(rates) >= 0):
            raise ValueError("edges must be a rising sequence of two or more rates.")
        return model.band(np.clip(rates, 0, model.emission.highest_rate), level)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-probability of each row's counts, given its trials.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Under the fitted prior, with the binomial coefficient included.
        """
        return self._by_rows(self._fitted().log_likelihood, X)

    def perplexity(self, X: Any) -> float:
        """Return the perplexity per flip, or per word; lower is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`, but not exposures.

        Returns
        -------
        float
            From the probability of `score_samples`, without its coefficient.
        """
        model = self._fitted()
        if isinstance(model.emission, Poisson):
            raise ValueError("Exposures have no flips, so no perplexity. Use score.")
        totals = self._by_rows(model.log_probability_and_length, X).sum(axis=0)
        log_probability, length = np.asarray(totals)
        if not length:
            raise ValueError("X has no counts, so it has no perplexity per word.")
        return float(np.exp(-log_probability / length))

    def sample(
        self, n_samples: int = 1, n_words: ArrayLike = 100, random_state: Any = None
    ) -> sparse.csr_matrix:
        """Draw new coins, in the form that `input` names, without covariates.

        Parameters
        ----------
        n_samples : int, default=1
            How many coins.
        n_words : int or array-like of shape (n_samples,), default=100
            How often each is flipped, or its exposure.
        random_state : int, RandomState, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        sparse matrix of shape (n_samples, n_features)
            Counts, in CSR format.
        """
        return super().sample(n_samples, n_words, random_state)


def _check_words(X: Any) -> sparse.csr_array:
    try:
        return check_counts(X)
    except ValueError as error:
        if "string" in str(error):
            error.add_note("Columns of groups need input='trials' or input='exposure'.")
        raise


def _require_memory(X: Any) -> None:
    if is_dask_array(X):
        check_counts(X)  # it refuses, and says what to do


def _on_counts(
    method: Callable[[Any, ThreadMap], np.ndarray],
    emission: Emission,
    counts: sparse.csr_array,
    thread_map: ThreadMap,
) -> np.ndarray:
    return method(emission.read(counts, ()), thread_map)
