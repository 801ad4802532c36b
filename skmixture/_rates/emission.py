"""How a row's counts arise from its bias: as flips, as events, or as words."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from skmixture._core.persist import Value
from skmixture._data.draw import draw_documents
from skmixture._data.rows import log_orderings
from skmixture._rates.prior import Prior
from skmixture._rates.table import Column, Documents, Table
from skmixture._rates.tallies import RIGHT_ANGLE, to_angle, to_bias

# The bias that stands for a table's pooled rate of events.
_POOLED_BIAS = 1e-7


class _Probabilities:
    """What emissions share whose rate is the bias itself."""

    highest_rate = 1.0

    def rates(self, biases: np.ndarray) -> np.ndarray:
        return biases

    def angles(self, rates: np.ndarray) -> np.ndarray:
        return to_angle(rates)

    def coordinates(self, rates: np.ndarray) -> np.ndarray:
        return np.column_stack([rates, 1 - rates])

    def background(self, weight: float) -> Prior:
        """Return Beta(1/2, 1/2), which is uniform in angle."""
        edges = np.linspace(0, RIGHT_ANGLE, 65)
        return Prior(edges[:-1], edges[1:], np.full(64, weight / 64))


@dataclass(frozen=True, eq=False)
class Binomial(_Probabilities, Value):
    """Heads ~ Binomial(heads + tails, bias). X has tails, or `trials`, beside heads."""

    trials: bool

    @property
    def components(self) -> np.ndarray:
        return np.eye(2)

    def read(self, counts: sparse.csr_array, columns: tuple[Column, ...]) -> Table:
        heads, second = counts.toarray(order="F").T
        if self.trials and (rows := np.flatnonzero(heads > second)).size:
            raise ValueError(
                f"X has more successes than trials in row {rows[0]}: "
                f"{heads[rows[0]]:.15g} of {second[rows[0]]:.15g}. With input='trials' "
                "the columns are (successes, trials), in that order."
            )
        return Table(heads, second - heads if self.trials else second, columns)

    def lengths(self, table: Table) -> np.ndarray:
        return table.heads + table.tails

    def log_coefficients(self, table: Table) -> np.ndarray:
        heads, tails, _ = table
        return gammaln(heads + tails + 1) - gammaln(heads + 1) - gammaln(tails + 1)

    def blank(self, lengths: np.ndarray) -> Table:
        return Table(np.zeros(len(lengths)), lengths.astype(float))

    def sample(
        self, rates: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        heads = rng.binomial(lengths, rates)
        second = lengths if self.trials else lengths - heads
        return sparse.csr_matrix(np.column_stack([heads, second]))


@dataclass(frozen=True, eq=False)
class Poisson(Value):
    """Events ~ Poisson(rate * exposure), as the limit of a coin that is seldom heads.

    A unit of exposure is `unit` flips, and a rate is `unit` times the bias. The
    variance of the events is then too small by the bias: one part in ten million at
    the pooled rate.
    """

    unit: float

    highest_rate = np.inf

    @classmethod
    def scaled_to(cls, counts: sparse.csr_array, weights: np.ndarray) -> "Poisson":
        """Choose the unit from the pooled rate, whatever that of the exposures."""
        events, exposure = np.sort(counts.toarray().T * weights).sum(axis=1)
        # A power of two scales exactly, and does not follow the rounding of the sums.
        unit = max(events, 1) / (exposure or 1) / _POOLED_BIAS
        return cls(float(np.exp2(np.round(np.log2(unit)))))

    @property
    def components(self) -> np.ndarray:
        return np.ones((1, 1))

    def rates(self, biases: np.ndarray) -> np.ndarray:
        return self.unit * biases

    def angles(self, rates: np.ndarray) -> np.ndarray:
        return to_angle(np.minimum(rates / self.unit, 1))

    def coordinates(self, rates: np.ndarray) -> np.ndarray:
        return rates[:, None]

    def background(self, weight: float) -> Prior:
        """Return a Lomax distribution, whose mean is about the pooled rate."""
        edges = np.r_[0, np.geomspace(np.sqrt(_POOLED_BIAS) / 30, RIGHT_ANGLE, 96)]
        above = (1 + to_bias(edges) / _POOLED_BIAS) ** -2
        return Prior(edges[:-1], edges[1:], -weight * np.diff(above))

    def read(self, counts: sparse.csr_array, columns: tuple[Column, ...]) -> Table:
        events, exposure = counts.toarray(order="F").T
        if (rows := np.flatnonzero((events > 0) & (exposure == 0))).size:
            raise ValueError(
                f"X has {events[rows[0]]:.15g} events but no exposure in row "
                f"{rows[0]}. With input='exposure' the columns are (events, exposure)."
            )
        return Table(events, np.maximum(exposure * self.unit - events, 0), columns)

    def lengths(self, table: Table) -> np.ndarray:
        return (table.heads + table.tails) / self.unit

    def log_coefficients(self, table: Table) -> np.ndarray:
        events, tails = table.heads, table.tails + 1
        # A difference of log-gammas would lose every digit to the many tails.
        many = np.maximum(tails, 1e4)
        rising = (many + events - 0.5) * np.log1p(events / many)
        rising += events * (np.log(many) - 1)
        direct = gammaln(tails + events) - gammaln(tails)
        return np.where(tails > 1e4, rising, direct) - gammaln(events + 1)

    def blank(self, lengths: np.ndarray) -> Table:
        return Table(np.zeros(len(lengths)), lengths * self.unit)

    def sample(
        self, rates: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        return sparse.csr_matrix(np.c_[rng.poisson(rates * lengths), lengths])


@dataclass(frozen=True, eq=False)
class Segment(_Probabilities, Value):
    """Words ~ Multinomial(bias * components[0] + (1 - bias) * components[1])."""

    components: np.ndarray

    def read(self, counts: sparse.csr_array, columns: tuple[Column, ...]) -> Documents:
        return Documents(counts, self.components)

    def lengths(self, rows: Documents) -> np.ndarray:
        return rows.counts.sum(axis=1)

    def log_coefficients(self, rows: Documents) -> np.ndarray:
        return log_orderings(rows.counts)

    def sample(
        self, rates: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        first = rng.binomial(lengths, rates)
        sizes = sparse.coo_array(np.column_stack([first, lengths - first]))
        n_words = self.components.shape[1]
        return draw_documents(sizes, self.components.__getitem__, n_words, rng)


Emission = Binomial | Poisson | Segment
