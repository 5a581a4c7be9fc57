"""Fitted Ising models and fitted MTP2 tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax, rel_entr

from cvxgrad.aliases import Array, Seed
from cvxgrad.arguments import as_generator, require_count
from cvxgrad.data.counts import Counts, encode
from cvxgrad.data.levels import Levels, decode
from cvxgrad.discrete.inputs import cell_label, draw
from cvxgrad.discrete.ising import walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import MAX_EXACT_ITEMS, distribution
from cvxgrad.discrete.ising.sampler import coupled_draws
from cvxgrad.discrete.pairwise import PairwiseModel
from cvxgrad.discrete.table.lattice import CellIndex, Generators, Lattice
from cvxgrad.display import Block, Grid, listing
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.graphs import GraphFit
from cvxgrad.signs import describe_signs, signs_of

# The sample mean of sᵢsⱼ has a standard error of at most 1/√n. This many of them are no accident.
CLEAR_MISFIT = 4.0

PSEUDO_NOTE = (
    "The objective is the pseudo-likelihood: the mean over rows of Σᵢ log p(sᵢ | the other "
    "items). It is not a likelihood, so there is no loglik, AIC or BIC."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class IsingFit(GraphFit):
    """p(s) ∝ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ), where an item's low level is s = −1 and its high +1.

    `params` holds the `field` h and the symmetric `coupling` J. `multipliers["coupling"]` is
    M − T, the model's means of sᵢsⱼ minus the sample's.

    Attributes:
        levels: each item's (low, high) labels.
        misfit: (p, p), how far the model overstates the mean of each sᵢsⱼ.
    """

    strength_name: ClassVar[str] = "coupling"

    levels: tuple[Levels, ...]
    misfit: Array

    @property
    def strengths(self) -> Array:
        return self.params["coupling"]

    @property
    def method(self) -> str:
        """What was maximised: the "exact" likelihood or the "pseudo" one."""
        return self.model.method

    @property
    def log_odds(self) -> Array:
        """4J: the log odds ratio of each pair of items, given all the others."""
        return 4 * self.params["coupling"]

    @property
    def signs(self) -> Array:
        """−1 for each item that the model reverses, and +1 for the others."""
        return signs_of(self.model.signs, self.names)

    def _enumerated(self) -> tuple[Array, float]:
        p = len(self.names)
        if p > MAX_EXACT_ITEMS:
            raise InputError(
                f"Probabilities need a sum over all patterns, which is possible for up to "
                f"{MAX_EXACT_ITEMS} items, and this fit has {p}."
            )
        every = Couplings.free(p)
        return distribution(every, every.pack(self.params["field"], self.params["coupling"]))

    @property
    def probabilities(self) -> Array:
        """The 2 x ... x 2 table. Raises InputError if there are too many items to enumerate."""
        return self._enumerated()[0].reshape((2,) * len(self.names))

    def to_counts(self) -> Counts:
        """The probabilities as `Counts`, which has marginals and conditionals."""
        return Counts(self.probabilities, self.names, self.levels)

    def to_pairwise(self) -> PairwiseModel:
        """The same distribution, as potentials on the nodes and the edges."""
        spins = np.array([-1.0, 1.0])
        nodes = np.exp(np.outer(self.params["field"], spins))
        return PairwiseModel(
            {(a, b): np.exp(J * np.outer(spins, spins)) for a, b, J in self._weighted_edges()},
            dict(zip(self.names, nodes, strict=True)),
            dict(zip(self.names, self.levels, strict=True)),
        )

    def logpdf(self, rows: Any) -> Array:
        spins = 2.0 * encode(rows, self.names, self.levels) - 1
        fields = self.params["field"] + spins @ self.params["coupling"] / 2
        return (spins * fields).sum(axis=1) - self._enumerated()[1]

    def sample(self, n: int, rng: Seed = None) -> Array:
        require_count("n", n, least=0)
        if (p := len(self.names)) <= MAX_EXACT_ITEMS:
            spins = walsh.spins_at(draw(self._enumerated()[0], n, rng), p)
        else:
            field, coupling = self.params["field"], self.params["coupling"]
            spins = coupled_draws(field, coupling, n, as_generator(rng))
        return decode((spins > 0).astype(np.int8), self.levels)

    def _title(self) -> str:
        kind = "Signed ferromagnetic" if self.model.signs is not None else "Ferromagnetic"
        objective = "pseudo-likelihood" if self.method == "pseudo" else "likelihood"
        return f"{kind if self.model.ferromagnetic else 'Free'} Ising model, by maximum {objective}"

    def _findings(self) -> Sequence[Block]:
        items = zip(self.names, self.levels, self.params["field"].tolist(), strict=True)
        rows = [(name, str(low), str(high), field) for name, (low, high), field in items]
        return [
            *([PSEUDO_NOTE] if self.method == "pseudo" else []),
            *([describe_signs(self.names, self.signs)] if self.model.signs is not None else []),
            Grid(("item", "low", "high", "field"), rows),
            *self._edge_table(),
            self._worst_misfit(),
        ]

    def _worst_misfit(self) -> str:
        i, j = np.unravel_index(np.abs(self.misfit).argmax(), self.misfit.shape)
        worst = self.misfit[i, j]
        if abs(worst) <= self.certificate.tol:
            return "The model matches how often each pair of items agrees."
        sentence = (
            f"Worst misfit: the model {'over' if worst > 0 else 'under'}states how often "
            f"{listing([self.names[i], self.names[j]])} agree, by {abs(worst) / 2:.2%} of the rows."
        )
        plain = self.model.ferromagnetic and self.model.signs is None
        if plain and worst * float(self.nobs or 0) ** 0.5 > CLEAR_MISFIT:
            sentence += " If some items are reverse-keyed, try SignedIsing()."
        return sentence


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TableFit(Fit):
    """The MTP2 table of maximum likelihood. It is exactly zero off `cells`.

    `params["log_ratios"]` is log p(x) − log p(lowest cell), for each of `cells`.
    `multipliers["mtp2"]` is the mass that each of `diamonds` moves from x and y to x ∧ y and x ∨ y.

    Attributes:
        levels: each item's labels, from low to high.
        cells: (k, p), the lattice that the sample generates, as positions among the levels.
        shares: (k,), each cell's share of the sample.
    """

    levels: tuple[Levels, ...]
    cells: Array
    shares: Array

    @property
    def log_probabilities(self) -> Array:
        """(k,): the log-probability of each of `cells`."""
        return log_softmax(self.params["log_ratios"])

    @property
    def _index(self) -> CellIndex:
        return CellIndex(self.cells, tuple(map(len, self.levels)))

    @property
    def probabilities(self) -> Array:
        """The table, with an axis for each item."""
        return self.to_counts().table.astype(float)

    @property
    def diamonds(self) -> Array:
        """(m, 4): for each inequality, the rows of `cells` that are x, y, x ∧ y and x ∨ y."""
        return Lattice.of(self.cells, Generators(self.cells), self._index).diamonds.corners.T

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that is lost against the unrestricted table."""
        lost = float(rel_entr(self.shares, np.exp(self.log_probabilities)).sum())
        return 2 * float(self.nobs or 0) * max(lost, 0.0)

    def to_counts(self) -> Counts:
        """The probabilities as `Counts`, which has marginals and conditionals."""
        return Counts(np.exp(self.log_probabilities), self.names, self.levels, self.cells)

    def logpdf(self, rows: Any) -> Array:
        found = self._index.find(encode(rows, self.names, self.levels))
        return np.where(found < 0, -np.inf, self.log_probabilities[found])

    def sample(self, n: int, rng: Seed = None) -> Array:
        return decode(self.cells[draw(np.exp(self.log_probabilities), n, rng)], self.levels)

    def _title(self) -> str:
        return "MTP2 table, by maximum likelihood"

    def _findings(self) -> Sequence[Block]:
        items = zip(self.names, self.levels, strict=True)
        blocks: list[Block] = [
            Grid(("item", "levels"), [(name, " < ".join(map(str, item))) for name, item in items]),
            f"Cells with a positive probability: {len(self.cells):,}. Any others are exactly 0.",
        ]
        fitted, n = np.exp(self.log_probabilities), float(self.nobs or 0)
        if np.abs(fitted - self.shares).max() <= self.certificate.tol:
            return [*blocks, "The fit equals the sample's own table."]
        worst = np.abs(np.sqrt(fitted) - np.sqrt(self.shares)).argmax()
        return [
            *blocks,
            f"Deviance {self.deviance:.6g}. Worst misfit: the cell "
            f"{cell_label(self.levels, self.cells[worst])} has {n * self.shares[worst]:.6g} rows, "
            f"and the fit expects {n * fitted[worst]:.6g}. cg.mtp2_test(data) tells whether "
            "chance explains the deviance.",
        ]

    def _columns(self) -> Mapping[str, Any]:
        items = zip(self.names, self.levels, self.cells.T, strict=True)
        columns: dict[str, Any] = {
            str(name): [item[code] for code in codes] for name, item, codes in items
        }
        figures = {
            "observed": float(self.nobs or 0) * self.shares,
            "probability": np.exp(self.log_probabilities),
        }
        for heading, values in figures.items():
            while heading in columns:
                heading += "_"
            columns[heading] = values
        return columns
