"""A prior for each row: one learned shape, shifted and scaled by the covariates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_softmax, logsumexp

from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._rates.betas import Betas, beta_binomial_terms, log_pq
from skmixture._rates.conjugate import BetaMixtures
from skmixture._rates.covariates import Groups, Smooth
from skmixture._rates.laplace import N_DRAWS, draw_normal
from skmixture._rates.posterior import CLEARLY, Posterior
from skmixture._rates.prior import Prior, background_weight, cell_masses
from skmixture._rates.regression import Located, log_spreads
from skmixture._rates.table import Labels, Table
from skmixture._rates.tallies import RIGHT_ANGLE, distinct_pairs, log_totals, to_angle

# The variance of the background's log-odds: so wide that a row's flips decide alone.
_VAGUE = 20.0
_MOST_LEVERAGE = 0.5
_RUN = 16384


def place(shape: np.ndarray, rows: Located) -> tuple[np.ndarray, ...]:
    """Return each component's log weight, log-odds and c, for each row.

    `shape` is 1 or 2 x 3 x components: three fields, then any slopes of theirs in the
    rows' trends. The fields are a log weight, an offset in units of the row's root c,
    and the log of what c is divided by. The rows' `variances` widen every component.
    """
    logs, offsets, narrowing = shape[0, :, :, None] + sum(
        slopes[:, :, None] * rows.trends for slopes in shape[1:]
    )
    log_odds = rows.log_odds + offsets * np.exp(rows.log_spreads / 2)
    spreads = np.exp(np.clip(rows.log_spreads - narrowing, -40, 10)) + rows.variances
    return log_softmax(logs, axis=0), np.clip(log_odds, -100, 100), spreads


def mean_log_odds(log_odds: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return, roughly, the log-odds of the mean rate if the log-odds are normal."""
    p = expit(log_odds)
    return log_odds + (0.5 - p) * variances / (1 + 2 * variances * p * (1 - p))


def over_rows(shape: np.ndarray, rows: Located) -> Betas:
    """Return the mean of some rows' priors."""
    logs, log_odds, spreads = map(np.ravel, np.broadcast_arrays(*place(shape, rows)))
    return Betas(logs, log_odds, -np.log(spreads) - log_pq(log_odds))


def design_matrix(
    smooths: tuple[Smooth, ...], numbers: list[np.ndarray], n_rows: int
) -> np.ndarray:
    bases = [smooth.basis(x) for smooth, x in zip(smooths, numbers, strict=True)]
    return np.hstack([np.ones((n_rows, 1)), *bases])


def split_kinds(table: Table, by_trials: bool) -> tuple[list[np.ndarray], list[Labels]]:
    """Return a table's numbers, with its log trials last, and its groups."""
    numbers = [column for column in table.columns if not isinstance(column, Labels)]
    if by_trials:
        numbers.append(log_totals(table.heads, table.tails))
    return numbers, [column for column in table.columns if isinstance(column, Labels)]


class _Update(NamedTuple):
    """Rows' posteriors, and what they rest on.

    `loadings` turn independent normals into the error of the rows' log-odds, but for
    their groups' own. `pull` is the share of that error which reaches the posterior.
    """

    mixtures: BetaMixtures
    log_evidence: np.ndarray
    log_evidences: np.ndarray
    lowest_centres: np.ndarray
    loadings: np.ndarray
    pull: np.ndarray


@dataclass(frozen=True, eq=False)
class ConditionalPrior(Value):
    """Row i's prior is `shape`, put in place by the regression of `regression.py`.

    Attributes
    ----------
    is_group : tuple of bool
        The kind of each further column of X.
    by_trials : bool
        Whether the last of `smooths` is of log trials.
    location, root, spread : ndarray
        The coefficients of the log-odds, a root of their covariance, those of log c.
    shape, shape_root : ndarray
        As `place` takes it, and a root of the covariance of its entries.
    typical : ndarray
        The fields of `Located` for some rows that stand for all.
    estimate : ndarray
        The three rows of a `Prior`: the mean of those rows' priors.
    """

    is_group: tuple[bool, ...]
    by_trials: bool
    smooths: tuple[Smooth, ...]
    groups: tuple[Groups, ...]
    location: np.ndarray
    root: np.ndarray
    spread: np.ndarray
    shape: np.ndarray
    shape_root: np.ndarray
    typical: np.ndarray
    estimate: np.ndarray
    n_coins: float

    @property
    def marginal(self) -> Prior:
        return Prior(*self.estimate)

    def members(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of plausible priors, and their masses between `edges`."""
        shapes = draw_normal(self.shape, self.shape_root, N_DRAWS // 2)
        fine, rows = np.r_[0, self.marginal.right], Located(*self.typical)
        below = [cell_masses([over_rows(s, rows)], fine).cumsum() for s in shapes]
        masses = [np.diff(np.interp(edges, fine, np.r_[0, each])) for each in below]
        return np.full(N_DRAWS, 1 / N_DRAWS), np.array(masses)

    def log_evidence(self, table: Table, thread_map: ThreadMap) -> np.ndarray:
        """Return each row's log-probability, without its coefficient."""

        def evaluate(first: int) -> np.ndarray:
            part = table.take(slice(first, first + _RUN))
            rows, _, loadings, own = self._locate(part)
            logs, _, _, evidences = self._components(
                part, rows, own + np.sum(loadings**2, 1)
            )
            return logsumexp(logs + evidences, axis=0)

        return np.concatenate(thread_map(evaluate, range(0, len(table.heads), _RUN)))

    def posterior(
        self,
        table: Table,
        thread_map: ThreadMap,
        outside: float = 0.0,
        thresholds: np.ndarray | float = RIGHT_ANGLE,
    ) -> Posterior:
        """Summarise each row's posterior, with `outside` beyond each end."""
        places: np.ndarray | slice = slice(None)
        if not table.columns and not np.ndim(thresholds):
            heads, tails, places = distinct_pairs(table.heads, table.tails)
            table = Table(heads, tails)
        each = np.broadcast_to(thresholds, len(table.heads))

        def summarise(first: int) -> np.ndarray:
            run = slice(first, first + _RUN)
            return self._summarise(table.take(run), outside, each[run])

        fields = np.hstack(thread_map(summarise, range(0, len(each), _RUN)))
        return Posterior(*fields[:, places])

    def _summarise(
        self, table: Table, outside: float, thresholds: np.ndarray
    ) -> np.ndarray:
        update, fields = self._update(table), np.zeros((6, len(thresholds)))
        mixtures = update.mixtures
        fields[:2] = update.log_evidence, mixtures.means
        if outside:
            ends = [mixtures.quantile(p) for p in (outside, 1 - outside)]
            fields[2:4] = np.arctan(np.exp(np.sort(ends, axis=0) / 2))
        if (is_open := thresholds < RIGHT_ANGLE).any():
            log_odds = 2 * np.log(np.tan(thresholds) + 1e-300)
            fields[4] = is_open * np.clip(1 - mixtures.below(log_odds)[0], 0, 1)
            at_threshold = table.heads * log_expit(log_odds)
            at_threshold += table.tails * log_expit(-log_odds)
            fits = np.exp(np.minimum(at_threshold - update.log_evidences, 0))
            is_near = update.lowest_centres <= log_odds
            # A width known to no better than a third may be none: that is a spike.
            is_spike = np.r_[self._errors[0, 2] > 1 / 3, False]
            fields[5] = is_spike @ (mixtures.weights * is_near * fits)
        return fields

    def draw(
        self, table: Table, n_draws: int, rng: np.random.Generator, _: ThreadMap
    ) -> np.ndarray:
        """Draw angles. Rows share the errors of the coefficients and of their groups.

        Exact independent draws are put in the order of correlated normal ones (Iman and
        Conover 1982).
        """
        shared = rng.standard_normal((len(self.root), n_draws))
        labels = split_kinds(table, False)[1]
        effects = [rng.standard_normal((len(c.names), n_draws)) for c in labels]
        angles = np.empty((len(table.heads), n_draws))
        step = max(1, 64 * _RUN // n_draws)
        for first in range(0, len(angles), step):
            rows = table.take(slice(first, first + step))
            update = self._update(rows)
            errors, variances = update.loadings @ shared, np.sum(update.loadings**2, 1)
            columns = split_kinds(rows, False)[1]
            for groups, column, normals in zip(
                self.groups, columns, effects, strict=True
            ):
                places, is_known = groups.find(column)
                own = np.where(is_known, groups.variances[places], groups.variance)
                errors += np.sqrt(own)[:, None] * normals[column.codes]
                variances += own
            rest = update.mixtures.moments[1] - update.pull**2 * variances
            errors *= update.pull[:, None]
            errors += np.sqrt(np.maximum(rest, 0))[:, None] * rng.normal(
                size=errors.shape
            )
            draws = to_angle(np.sort(update.mixtures.draw(n_draws, rng)))
            np.put_along_axis(angles[first : first + step], errors.argsort(), draws, 1)
        return angles

    def draw_unseen(self, table: Table, rng: np.random.Generator) -> np.ndarray:
        """Draw a bias for each row from its prior; its heads are ignored."""
        logs, log_odds, spreads = place(self.shape, self._locate(table)[0])
        weights = np.broadcast_to(np.exp(logs), spreads.shape)
        shapes = 1 / (spreads * expit([-log_odds, log_odds]))
        return BetaMixtures(weights, *shapes).draw(1, rng)[:, 0]

    @property
    def _errors(self) -> np.ndarray:
        return np.linalg.norm(self.shape_root, axis=1).reshape(self.shape.shape)

    def _locate(
        self, table: Table
    ) -> tuple[Located, np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows' priors, widened by what no fitted row bears on.

        Also returns the other errors of their log-odds: that of the coefficients
        alone, their loadings given the groups, and the variance of the groups' own.
        """
        numbers, labels = split_kinds(table, self.by_trials)
        design = design_matrix(self.smooths, numbers, len(table.heads))
        log_odds, logs = design @ self.location, log_spreads(design, self.spread)
        trends = log_odds - self.location[0]
        alone = np.sum((design @ self.root) ** 2, axis=1)
        unknown, own, first = np.zeros(len(design)), np.zeros(len(design)), 1
        drift = np.zeros(len(design))
        for smooth, values in zip(
            self.smooths, numbers[: self.is_group.count(False)], strict=False
        ):
            coefficients = self.location[first : first + len(smooth.means)]
            first += len(coefficients)
            # Beyond its range, an effect may go on changing as it did within it.
            if (beyond := smooth.overshoot(values)).any():
                change = np.ptp(smooth.basis(smooth.quantiles) @ coefficients)
                drift += np.tanh(change * beyond) ** 2
        for groups, column in zip(self.groups, labels, strict=True):
            places, is_known = groups.find(column)
            log_odds += is_known * groups.effects[places]
            design -= is_known[:, None] * groups.loadings[places]
            own += is_known * groups.variances[places]
            unknown += ~is_known * groups.variance
        rows = Located(mean_log_odds(log_odds, unknown), logs, unknown + drift, trends)
        return rows, alone, design @ self.root, own

    def _components(
        self, table: Table, rows: Located, blur: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Add the background to `place`; append the log-likelihoods, when blurred."""
        logs, log_odds, spreads = place(self.shape, rows)
        vague = background_weight(self.n_coins)
        logs = np.vstack([logs + np.log1p(-vague), 0 * logs[0] + np.log(vague)])
        log_odds = np.vstack([log_odds, np.clip(rows.log_odds, -100, 100)])
        spreads = np.vstack([spreads, np.full(len(table.heads), _VAGUE)])
        log_sizes = -np.log(spreads + blur) - log_pq(log_odds)
        evidences = beta_binomial_terms(*table[:2], log_odds, log_sizes)[0]
        return logs, log_odds, spreads, evidences

    def _update(self, table: Table) -> _Update:
        """Average each row's posterior over the errors of its prior's place.

        Rows may have been fitted, and must not count twice. For normal errors, the
        average is the posterior under a prior that is widened by them and moved away
        from the row. That form also suits a mixture, but only while the row's leverage
        is moderate; the rest of the error widens the posterior itself.
        """
        rows, alone, loadings, own = self._locate(table)
        (heads, tails, _), errors = table, own + np.sum(loadings**2, axis=1)
        spread = np.exp(rows.log_spreads) + rows.variances
        p, q = expit([rows.log_odds, -rows.log_odds])
        noise = 1 / ((heads + tails) * p * q + 1e-300)
        absorbed = np.minimum(errors, _MOST_LEVERAGE * (spread + noise))
        cavity = absorbed / (1 - absorbed / (spread + noise))
        scores = (np.log1p(heads * spread * q) - np.log1p(tails * spread * p)) / spread
        moved = rows._replace(log_odds=rows.log_odds - cavity * scores)

        # With one component, the error of its offset is that of the intercept.
        offsets = self._errors[0, 1, :, None] ** 2 * np.exp(rows.log_spreads)
        offsets = np.vstack([offsets * (len(offsets) > 1), 0 * alone])
        left = errors - absorbed + offsets
        logs, log_odds, spreads, evidences = self._components(
            table, moved, cavity + left
        )
        top = np.max(logs + evidences, axis=0)
        weights = np.exp(logs + evidences - top)
        weights /= (totals := weights.sum(axis=0))
        spreads += cavity
        a, b = 1 / (spreads * expit([-log_odds, log_odds]))
        posterior = 1 / (a + heads) + 1 / (b + tails)
        pull = posterior / spreads * (1 + cavity / (spread + noise))
        kept = posterior / (posterior + pull**2 * left)
        return _Update(
            BetaMixtures(weights, kept * (a + heads), kept * (b + tails)),
            top + np.log(totals),
            evidences,
            log_odds + cavity * scores - CLEARLY * np.sqrt(alone + offsets),
            loadings,
            np.sum(weights * pull, axis=0),
        )
