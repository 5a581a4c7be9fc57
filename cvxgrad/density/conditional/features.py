"""The columns that come earlier, as regressions and trees see them."""

from dataclasses import dataclass, field

import numpy as np

from cvxgrad.density.conditional.boosting import Inputs
from cvxgrad.density.conditional.margin import Cells, Margin
from cvxgrad.density.support import FEWEST_PEOPLE
from cvxgrad.util.aliases import Array

# A tree may cut a column at this many quantiles, and around this many atoms. Codes fit in a byte.
QUANTILES, ATOMS = 48, 96
# Scores are held within this, so that a far value does not drag a later column with it.
LARGEST_SCORE = 8.0
# The scores at which a regression may bend: the quartiles.
HINGES = np.array([-1.1, 0.0, 1.1])
# An atom gets a coefficient of its own if it has this share of a column: of labels, of numbers.
LABEL_SHARE, ATOM_SHARE = 0.005, 0.1
# Values are held within this many times the column's spread.
LARGEST_VALUE = 1e3


@dataclass
class Features:
    """Lists of (n,) columns that grow as the table's columns are added.

    `scores` serve the main regression, in which those marked as `curved` have their own penalty.
    `values` are the numbers themselves and their logarithms, in which sums and ratios are linear.
    """

    n: int
    scores: list[Array] = field(default_factory=list)
    curved: list[bool] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    codes: list[Array] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    labelled: list[bool] = field(default_factory=list)

    @classmethod
    def of(cls, margins: list[Margin], rows: Array) -> "Features":
        features = cls(len(rows))
        for margin, x in zip(margins, rows.T, strict=True):
            features.add(margin, x, margin.cells(x))
        return features

    def add(self, margin: Margin, x: Array, cells: Cells) -> None:
        cuts = margin.cuts(QUANTILES, ATOMS)
        self.codes.append(np.where(cells.missing, 0, 1 + np.searchsorted(cuts, cells.middle)))
        self.sizes.append(len(cuts) + 2)
        self.labelled.append(not margin.ordered)
        z = np.clip(cells.middle, -LARGEST_SCORE, LARGEST_SCORE) / 2
        least = max(ATOM_SHARE if margin.ordered else LABEL_SHARE, FEWEST_PEOPLE / margin.people)
        common = margin.atoms[margin.masses >= least]
        marks = [cells.middle == middle for middle in margin.cells(common).middle]
        marks = [mark & ~cells.missing for mark in marks]
        straight, curved = [cells.missing] * (margin.gaps > 0), []
        if not margin.ordered:
            straight += marks
        else:
            straight.append(z)
            self.values += [form.of(x) for form in Form.all(margin)]
            if len(cuts) > 1:
                curved = [*marks, *(np.abs(z - hinge / 2) for hinge in HINGES)]
        self.scores += straight + curved
        self.curved += [False] * len(straight) + [True] * len(curved)

    def design(self, columns: list[Array]) -> Array:
        """These columns, after one of ones."""
        return np.array([np.ones(self.n), *columns]).T

    @property
    def inputs(self) -> Inputs:
        codes = np.array(self.codes, np.uint8).reshape(len(self.codes), self.n).T
        return Inputs(codes.copy(), np.array(self.sizes), np.array(self.labelled))


@dataclass(frozen=True)
class Form:
    """A column's values or their logarithms, centred and scaled. A missing one is 0."""

    margin: Margin
    logged: bool

    @classmethod
    def all(cls, margin: Margin) -> list["Form"]:
        positive = margin.bounds[0] >= 0 and margin.center > 0 and len(margin.knots) > 0
        return [cls(margin, False), cls(margin, True)][: 1 + positive]

    def of(self, x: Array) -> Array:
        center = self.margin.center
        if self.logged:
            return np.log(np.where(x > 0, x, center) / center)
        scaled = np.nan_to_num((x - center) / self.margin.spread)
        return np.clip(scaled, -LARGEST_VALUE, LARGEST_VALUE)

    def scores(self, predictions: Array) -> Array:
        """The scores of the values that `of` takes to `predictions`."""
        margin = self.margin
        if self.logged:
            x = margin.center * np.exp(np.clip(predictions, -50, 50))
        else:
            x = margin.center + margin.spread * predictions
        middle = margin.cells(np.clip(x, *margin.bounds), slack=1e-4 * margin.spread).middle
        return np.clip(middle, -2 * LARGEST_SCORE, 2 * LARGEST_SCORE)
