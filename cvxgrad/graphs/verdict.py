"""What `check_mtp2` returns: yes or no, and the inequalities that fail."""

from dataclasses import dataclass
from typing import Any

from cvxgrad.graphs.signs import describe_signs
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name

# A large table can violate millions of inequalities. They are all counted, and the worst listed.
MAX_WITNESSES = 1000


@dataclass(frozen=True)
class Violation:
    """One witness: the columns involved, the failure in words, and its size (larger is worse).

    For a table or a density, `cells` are the points at which the inequality fails.
    """

    columns: tuple[Name, ...]
    statement: str
    size: float
    cells: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return self.statement


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Tabular):
    """Whether a distribution is MTP2. It is truthy when it is.

    Attributes:
        subject: what was checked, such as "the table".
        violations: the worst witnesses, at most `MAX_WITNESSES` of the `violated` inequalities.
        checked: how many inequalities were examined.
        signs, orders: after a signed check that passed, the sign of each column, or its levels
            from low to high, under which the distribution is MTP2.
        smallest_ratio: for a table or a density, the least p(x ∧ y) p(x ∨ y) / (p(x) p(y)) seen.
        proof: False if only some points were examined, so that a pass is no more than evidence.
        sample: whether the subject is data, which can fail by chance alone.
    """

    names: tuple[Name, ...]
    subject: str
    violations: tuple[Violation, ...] = ()
    violated: int = 0
    checked: int = 0
    signed: bool = False
    signs: Array | None = None
    orders: dict[Name, tuple[Any, ...]] | None = None
    smallest_ratio: float | None = None
    proof: bool = True
    sample: bool = False
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no inequality fails."""
        return not self.violations

    def __bool__(self) -> bool:
        return self.ok

    def report(self) -> Report:
        verb = "is not" if not self.ok else "is" if self.proof else "appears to be"
        title = f"{self.subject[:1].upper()}{self.subject[1:]} {verb} {'signed ' * self.signed}MTP2"
        blocks = self._passed() if self.ok else self._failed()
        return Report(title, [*blocks, *self.notes])

    def _passed(self) -> list[Block]:
        blocks: list[Block] = [f"Inequalities checked: {self.checked:,}. None fails."]
        if self.smallest_ratio is not None:
            blocks.append(f"The smallest ratio of the two sides is {self.smallest_ratio:.4g}.")
        if self.orders is not None:
            rows = [(name, " < ".join(map(str, order))) for name, order in self.orders.items()]
            blocks.append(Grid(("column", "levels"), rows))
        elif self.signs is not None:
            blocks.append(describe_signs(self.names, self.signs))
        if not self.proof:
            blocks.append("Only some points were examined, so this is evidence, not proof.")
        return blocks

    def _failed(self) -> list[Block]:
        count = f"Inequalities that fail: {self.violated:,} of {self.checked:,}."
        blocks: list[Block] = ["No signs or orders make it MTP2." if self.signed else count]
        witnesses = [(each.statement,) for each in self.violations]
        blocks.append(
            Grid(("witness",), witnesses, 10)
            if len(witnesses) > 1
            else f"Witness: {witnesses[0][0]}."
        )
        if self.sample:
            blocks.append(
                "This check is exact, and samples from a sparse MTP2 law nearly always fail it. "
                "To ask whether chance explains the failure, use "
                f"cg.mtp2_test(data{', signed=True' * self.signed})."
            )
        return blocks

    def to_dict(self) -> dict[str, Any]:
        """A row for each witness."""
        return {
            "columns": [", ".join(map(str, each.columns)) for each in self.violations],
            "size": [each.size for each in self.violations],
            "statement": [each.statement for each in self.violations],
        }
