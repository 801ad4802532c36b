"""Empirical Bayes for rates: the coin problem of LRSS §3."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning

from skmixture._base import BaseMixtureEstimator
from skmixture._core.threads import threads
from skmixture._data.corpus import corpus_in_memory
from skmixture._data.passes import map_rows
from skmixture._data.validate import check_number, check_option, check_weights
from skmixture._mixing.measure import MixingMeasure
from skmixture._rates import segment
from skmixture._rates.columns import (
    tally_columns,
    trials_to_tails,
    warn_if_trials,
)
from skmixture._rates.doubts import atom_doubts, widen_around_atoms
from skmixture._rates.moment_solvers import (
    bernstein_prior,
    empirical_prior,
    moment_prior,
)
from skmixture._rates.npmle import fit_npmle
from skmixture._rates.posterior import (
    Posterior,
    Query,
    coin_posterior,
    piecewise_posterior,
)
from skmixture._rates.prior import (
    Prior,
    atomic_prior,
    background_weight,
    with_background,
)
from skmixture._rates.select import Effort, Selection, fit_spikes, select_prior
from skmixture._rates.tallies import Tallies, to_angle, to_bias

_SOLVERS = ("auto", "smooth", "npmle", "lp", "empirical")


class CoinMixtureEstimator(BaseMixtureEstimator):
    """Learn the distribution of many true rates, and shrink each noisy one.

    Each row is a coin with a hidden bias, flipped some number of times. The
    distribution of the biases is learned without assuming its shape, and is then the
    prior for each coin's estimate, interval and tail probability.

    With more than two columns, rows are documents whose word distributions lie on a
    line segment, and a bias is a place on it: 1 at ``components_[0]``, 0 at
    ``components_[1]``.

    Parameters
    ----------
    n_spikes : int, default=None
        Fit at most this many distinct biases, with solver ``"auto"`` or ``"lp"``
        (which serves up to 8). By default the data decide.
    input : {"counts", "trials"}, default="counts"
        Whether two columns are (heads, tails) or (successes, trials).
    solver : {"auto", "smooth", "npmle", "lp", "empirical"}, default="auto"
        - ``"auto"`` chooses between spikes, Beta bumps and a penalised spline.
        - ``"smooth"`` does the same without spikes.
        - ``"npmle"`` maximises the likelihood over all distributions.
        - ``"lp"`` is Theorem 3.3 of LRSS, or Theorem 3.9 with `n_spikes`.
        - ``"empirical"`` is Theorem 3.2: each coin's own rate.
    aperture : int, default=None
        The most flips that one row contributes to `fit`.
    epsilon : float, default=0.002
        The resolution, in L1 distance (twice a difference in bias). A density is held
        in ``0.5 / epsilon`` cells, at least 16 and at most 2,048, placed where its
        mass is. It also sets the grids of ``"npmle"`` and ``"lp"``.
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
        The support of the learned distribution, rising, in [0, 1]. A density is given
        by the centres of its cells.
    weights_ : ndarray of shape (n_atoms,)
        The probability of each bias.
    bias_ranges_ : ndarray of shape (n_atoms, 2)
        The ends of the cell that each bias stands for; equal for a spike.
    family_ : str
        The kind of shape that weighs most: "beta", "bumps", "equal bumps", "spline",
        "spikes" or "spikes and slab".
    mixing_measure_ : MixingMeasure
        The same distribution, as points of the simplex.
    background_weight_ : float
        The share of Beta(½, ½) in the prior, so that a coin unlike all others is
        judged on its own flips.
    components_ : ndarray of shape (2, n_features)
        The heads end and the tails end; the identity for two columns.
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

    __module__ = "skmixture"

    def __init__(
        self,
        n_spikes: int | None = None,
        *,
        input: str = "counts",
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
        check_option(self.input, "input", ("counts", "trials"))
        check_option(self.solver, "solver", _SOLVERS)
        if self.n_spikes is not None and self.solver not in ("auto", "lp"):
            raise ValueError(
                f"n_spikes needs solver 'auto' or 'lp', got solver={self.solver!r}."
            )

    def _check_counts(self, X: Any, *, reset: bool = False) -> sparse.csr_array:
        counts = super()._check_counts(X, reset=reset)
        if counts.shape[1] == 1:
            raise ValueError(
                "X has 1 feature(s), but a coin needs two: (heads, tails), or "
                "(successes, trials) with input='trials'."
            )
        return trials_to_tails(counts) if self.input == "trials" else counts

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the distribution of the biases.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Two columns as `input` says, or counts of more words.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many coins each row stands for.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting() as rng:
            counts = self._check_counts(X, reset=True)
            weights = check_weights(sample_weight, counts.shape[0])
            if counts.shape[1] > 2:
                self._fit_segment(counts, weights, rng)
            else:
                if self.input == "counts":
                    warn_if_trials(counts)
                self.components_ = np.eye(2)
                tallies = tally_columns(counts, weights, self.aperture, rng)
                self._store(*self._fit_prior(tallies))
        return self

    def _fit_segment(
        self, counts: sparse.csr_array, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        with threads(self.n_jobs) as thread_map:
            corpus = corpus_in_memory(counts, weights, self.aperture, rng, thread_map)
            line = segment.find_line(corpus, self.epsilon, rng)
            tallies = segment.flip_words(corpus, line)
        coins, doubts = self._fit_prior(tallies)
        ends = segment.end_biases(corpus, line, coins)
        self.components_ = segment.end_distributions(
            corpus, line, ends, counts.shape[1]
        )
        self._store(*segment.place_on_segment(coins, doubts, ends))

    def _fit_prior(self, tallies: Tallies) -> tuple[Prior, np.ndarray]:
        """Return the prior of these coins, and the doubt about each of its atoms."""
        if tallies.totals.max() <= 1 and not np.any(tallies.heads * tallies.tails):
            warnings.warn(
                "No row has a pair of flips, so only the mean was fitted: nothing "
                "more can be learned from single flips.",
                stacklevel=3,
            )
        self.optimality_gap_: float | None = None
        prior, self.family_, n_iter, converged = self._solve(tallies)
        self._record_convergence(n_iter, converged)
        self.background_weight_ = background_weight(tallies.weights.sum())
        return prior, atom_doubts(tallies, prior)

    def _solve(self, tallies: Tallies) -> Selection:
        n_cells = int(np.clip(np.ceil(0.5 / self.epsilon), 16, 2048))
        effort = Effort(self.tol, self.max_iter, bool(self.verbose))
        if self.solver == "auto" and self.n_spikes:
            return fit_spikes(tallies, self.n_spikes, effort)
        if self.solver in ("auto", "smooth"):
            return select_prior(tallies, n_cells, effort, self.solver == "auto")
        if self.solver == "npmle":
            return self._solve_npmle(tallies, n_cells)
        if self.solver == "empirical":
            prior = empirical_prior(tallies, n_cells)
        elif self.n_spikes:
            prior = moment_prior(tallies, self.n_spikes)
        else:
            prior = bernstein_prior(tallies, n_cells)
        return Selection(prior, "spikes", 1, True)

    def _solve_npmle(self, tallies: Tallies, n_cells: int) -> Selection:
        fit = fit_npmle(tallies, min(8 * n_cells, 6000), self.tol, self.max_iter)
        self.optimality_gap_ = fit.gap
        if fit.converged and fit.gap > max(self.tol, 0.1):
            warnings.warn(
                f"The optimality gap is {fit.gap:.3g}: these coins have more distinct "
                "rates than solver='npmle' resolves. Use solver='auto'.",
                ConvergenceWarning,
                stacklevel=5,
            )
        prior = atomic_prior(fit.angles, fit.weights)
        return Selection(prior, "spikes", fit.n_iter, fit.converged)

    def _store(self, prior: Prior, doubts: np.ndarray) -> None:
        self.biases_, self.weights_ = to_bias(prior.centres), prior.masses
        self.bias_ranges_ = to_bias(np.column_stack([prior.left, prior.right]))
        self.mixing_measure_ = MixingMeasure(
            np.column_stack([self.biases_, 1 - self.biases_]),
            self.weights_,
            components=self.components_,
        )
        self._pieces = np.array(with_background(prior, self.background_weight_))
        self._doubts = doubts

    def _posterior(self, counts: sparse.csr_array, query: Query) -> Posterior:
        prior = Prior(*self._pieces)

        def on_segment(rows: sparse.csr_array) -> np.ndarray:
            places = to_bias(prior.centres)
            logs = segment.log_likelihood_along(rows, self.components_, places)
            return piecewise_posterior(logs, prior, query)

        with threads(self.n_jobs) as thread_map:
            if counts.shape[1] > 2:
                fields = map_rows(on_segment, counts, thread_map, len(prior.masses))
            else:
                heads, tails = counts.toarray().T
                fields = coin_posterior(heads, tails, prior, query, thread_map)
        return Posterior(*fields.T)

    def _log_probability(self, counts: sparse.csr_array) -> np.ndarray:
        return self._posterior(counts, Query()).log_evidence

    def _predict(self, counts: sparse.csr_array) -> np.ndarray:
        return np.minimum(self._posterior(counts, Query()).mean, 1)

    def _transform(self, counts: sparse.csr_array) -> np.ndarray:
        biases = self._predict(counts)
        return np.column_stack([biases, 1 - biases])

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
        return self._by_rows(self._predict, X)

    def credible_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Return an equal-tailed posterior interval for each row's bias.

        Where an interval holds a spike, it reaches beyond it by as much as the data
        leave that spike's place and width in doubt.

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
        return self._by_rows(partial(self._credible_interval, level=level), X)

    def _credible_interval(self, counts: sparse.csr_array, level: float) -> np.ndarray:
        check_number(level, "level", 0, 1, closed="neither")
        query, prior = Query(outside=(1 - float(level)) / 2), Prior(*self._pieces)
        margins = -ndtri(query.outside) * self._doubts
        posterior = self._posterior(counts, query)
        return to_bias(
            widen_around_atoms(posterior, prior.left[prior.is_atom], margins)
        )

    def tail_probability(self, X: Any, threshold: float) -> np.ndarray:
        """Return the posterior probability that each row's bias exceeds `threshold`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            In the form given to `fit`.
        threshold : float
            A bias, from 0 to 1.

        Returns
        -------
        ndarray of shape (n_samples,)
            P(bias > threshold).
        """
        check_number(threshold, "threshold", 0, 1)
        # A spike at the threshold does not exceed it, however its angle was rounded.
        angle = to_angle(np.array(threshold, float)) * (1 + 1e-14)
        query = Query(threshold=float(angle))
        return self._by_rows(partial(self._tail, query), X)

    def _tail(self, query: Query, counts: sparse.csr_array) -> np.ndarray:
        return self._posterior(counts, query).tail

    def sample(
        self, n_samples: int = 1, n_words: ArrayLike = 100, random_state: Any = None
    ) -> sparse.csr_matrix:
        """Draw new coins, in the form that `input` names.

        Parameters
        ----------
        n_samples : int, default=1
            How many coins.
        n_words : int or array-like of shape (n_samples,), default=100
            How often each is flipped.
        random_state : int, RandomState, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        sparse matrix of shape (n_samples, n_features)
            Counts, in CSR format.
        """
        counts = super().sample(n_samples, n_words, random_state)
        if self.input == "trials":
            return sparse.csr_matrix(counts.toarray().cumsum(axis=1))
        return counts
