"""Empirical Bayes for rates: the coin problem of LRSS §3."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skmixture._core.base import BaseMixtureEstimator, RowMethod
from skmixture._core.persist import fitted, read_features
from skmixture._core.threads import ThreadMap, threads
from skmixture._data.validate import (
    check_counts,
    check_number,
    check_option,
    check_weights,
    make_generator,
)
from skmixture._rates.columns import trials_to_tails, warn_if_trials
from skmixture._rates.fit import Options, fit
from skmixture._rates.select import Effort
from skmixture._rates.tallies import to_angle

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

    biases_ = fitted("biases")
    weights_ = fitted("prior.learned.masses")
    bias_ranges_ = fitted("bias_ranges")
    family_ = fitted("family")
    mixing_measure_ = fitted("measure")
    background_weight_ = fitted("prior.background_weight")
    components_ = fitted("emission.ends")
    optimality_gap_ = fitted("optimality_gap")
    n_iter_ = fitted("n_iter")
    converged_ = fitted("converged")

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

    def _by_rows(self, method: RowMethod, X: Any) -> Any:
        return super()._by_rows(partial(_on_flips, method, self.input), X)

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
        self._check_parameters()
        counts = _as_flips(check_counts(X), self.input)
        weights = check_weights(sample_weight, counts.shape[0])
        if self.input == "counts" and counts.shape[1] == 2:
            warn_if_trials(counts)
        effort = Effort(self.tol, self.max_iter, bool(self.verbose))
        options = Options(
            self.solver, self.n_spikes, self.aperture, self.epsilon, effort
        )
        rng = make_generator(self.random_state)
        with threads(self.n_jobs) as thread_map:
            model = fit(counts, weights, options, rng, thread_map)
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
        check_number(level, "level", 0, 1, closed="neither")
        return self._by_rows(partial(self._fitted().interval, float(level)), X)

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
        return self._by_rows(partial(self._fitted().tail, float(angle)), X)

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


def _as_flips(counts: sparse.csr_array, form: str) -> sparse.csr_array:
    if counts.shape[1] == 1:
        raise ValueError(
            "X has 1 feature(s), but a coin needs two: (heads, tails), or "
            "(successes, trials) with input='trials'."
        )
    return trials_to_tails(counts) if form == "trials" else counts


def _on_flips(
    method: RowMethod, form: str, counts: sparse.csr_array, thread_map: ThreadMap
) -> np.ndarray:
    return method(_as_flips(counts, form), thread_map)
