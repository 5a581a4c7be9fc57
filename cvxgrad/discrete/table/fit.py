"""A fitted MTP2 table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, rel_entr

from cvxgrad.data.alignment import map_codes
from cvxgrad.data.counts import Counts
from cvxgrad.data.levels import Levels, decode
from cvxgrad.discrete.inputs import cell_label, draw
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.fit import Density, Fit, Sampler
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.util.aliases import Array, Seed


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TableFit(Fit, Density, Sampler):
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
    def _lattice(self) -> Lattice:
        return Lattice(self.cells, tuple(map(len, self.levels)))

    @property
    def probabilities(self) -> Array:
        """The table, with an axis for each item."""
        return self.to_counts().table.astype(float)

    @property
    def diamonds(self) -> Array:
        """(m, 4): for each inequality, the rows of `cells` that are x, y, x ∧ y and x ∨ y."""
        return self._lattice.diamonds.corners.T

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that is lost against the unrestricted table."""
        lost = float(rel_entr(self.shares, np.exp(self.log_probabilities)).sum())
        return 2 * float(self.nobs or 0) * max(lost, 0.0)

    def to_counts(self) -> Counts:
        """The probabilities as `Counts`, which has marginals and conditionals."""
        return Counts(np.exp(self.log_probabilities), self.names, self.levels, self.cells)

    def logpdf(self, rows: Any) -> Array:
        lattice, logs = self._lattice, np.append(self.log_probabilities, -np.inf)  # −1 is absent.
        return map_codes(lambda codes: logs[lattice.find(codes)], rows, self.names, self.levels)

    def _draw(self, n: int, rng: Seed = None) -> Array:
        return decode(self.cells[draw(np.exp(self.log_probabilities), n, rng)], self.levels)

    @property
    def title(self) -> str:
        return "MTP2 table, by maximum likelihood"

    def findings(self) -> Sequence[Block]:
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

    def to_dict(self) -> dict[str, Any]:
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
