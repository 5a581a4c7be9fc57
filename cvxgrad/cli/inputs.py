"""The data file of a command, and the options for reading it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli.options import (
    ByColumn,
    Decorator,
    Lines,
    Names,
    Number,
    bundled,
    choice,
    exclusive,
)
from cvxgrad.data.columns import KINDS
from cvxgrad.data.counts import as_counts
from cvxgrad.data.files.reading import regular_file
from cvxgrad.data.items import count_column, first_rows
from cvxgrad.data.names import loose_positions
from cvxgrad.data.numerals import parse
from cvxgrad.data.table import as_rows
from cvxgrad.data.weights import FrequencyWeights, SurveyWeights
from cvxgrad.errors import InputError

WIDE = 1000  # With more columns than this, no matrix is formed unless a model needs it.
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
# The fields of `Input` that are arguments of `read_table` as they stand.
READING = (
    *("covariance", "n", "repair", "missing_values", "levels", "kinds"),
    *("skip", "transpose", "decimal", "encoding", "sheet"),
)


@dataclass(frozen=True)
class Input:
    """`path` is a regular file, so that it can be read again."""

    path: Path
    columns: tuple[str, ...] | None = None
    missing: str = "raise"
    weights: str | None = None
    frequency_weights: str | None = None
    survey_weights: str | None = None
    covariance: bool | None = None
    n: float | None = None
    repair: bool = False
    missing_values: dict[str | None, Any] = field(default_factory=dict)
    levels: dict[str | None, Any] = field(default_factory=dict)
    kinds: dict[str | None, str] = field(default_factory=dict)
    header: bool | None = None
    header_lines: tuple[int, ...] | None = None
    skip: int = 0
    transpose: bool = False
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def weight_column(self) -> str | None:
        """The column of weights, of whichever kind."""
        kinds = {"frequency-weights": self.frequency_weights, "survey-weights": self.survey_weights}
        exclusive(weights=self.weights, **kinds)
        return self.weights or self.frequency_weights or self.survey_weights

    def including(self, *names: str | None) -> "Input":
        """With these columns too, if only some were chosen."""
        if not self.columns:
            return self
        return replace(self, columns=tuple(dict.fromkeys([*self.columns, *filter(None, names)])))

    def read(self, *, stream: bool = False) -> tuple[Any, dict[str, Any]]:
        """Rows or a Covariance, with the `missing` and `weights` arguments for fitting them."""
        data = (cg.stream_table if stream else cg.read_table)(
            self.path,
            self.including(self.weight_column).columns,
            header=self.header_lines or self.header,
            separator=SEPARATOR_NAMES.get(self.separator or "", self.separator),
            **{name: getattr(self, name) for name in READING},
        )
        weights: Any = None
        if self.weight_column:
            if isinstance(data, cg.Covariance):
                raise InputError("The file holds a matrix, but weights belong to rows.")
            (weights,) = spelled(data, [self.weight_column])
            if not isinstance(weights, str):
                raise InputError("--weights names a column, so the file needs a header.")
            if not self.weights:
                weights = (SurveyWeights if self.survey_weights else FrequencyWeights)(weights)
        return data, {"missing": self.missing, "weights": weights}

    def rows(self) -> tuple[Any, dict[str, Any]]:
        """Rows in memory."""
        data, arguments = self.read()
        if isinstance(data, cg.Covariance):
            raise InputError(
                "The file holds a covariance matrix, but this needs the rows themselves."
            )
        return data, arguments

    def gaussian(self, method: str = "pearson") -> tuple[Any, dict[str, Any]]:
        """A Covariance, from one pass over the file if it can be. EM and wide fits get the rows."""
        data, arguments = self.read(
            stream=method == "pearson" and self.missing in ("raise", "drop")
        )
        if not isinstance(data, cg.Covariance):
            if self.missing == "em" and method == "pearson":
                return data, arguments
            if data.p > WIDE and method == "pearson" and self.missing != "pairwise":
                return as_rows(data, **arguments), {}
            return cg.Covariance.from_rows(data, method, **arguments), {}
        if method != "pearson":
            raise InputError(f"The file holds a matrix, but --correlation {method} needs rows.")
        if data.n is None:
            note = "There is no log-likelihood without the number of rows, which --n gives."
            data = replace(data, notices=(*data.notices, note))
        return data, {}

    def counts(self, ordered: bool = True) -> Any:
        """Counts of items, from one pass over the file."""
        data, arguments = replace(self.with_count_column(), covariance=False).read(stream=True)
        return as_counts(data, ordered=ordered, **arguments)

    def with_count_column(self) -> "Input":
        """Choosing items from a table of counts must not leave its counts behind."""
        if self.weight_column or not self.columns:
            return self
        try:
            whole, _ = replace(self, columns=None).read(stream=True)
            count = None if isinstance(whole, cg.Covariance) else count_column(first_rows(whole))
        except InputError:  # The fault may lie in a column that was not chosen.
            return self
        return self if count is None else replace(self, frequency_weights=count)


def spelled(rows: Any, names: Any) -> list[Any]:
    """Names that the user typed, as the file spells them. They may be among those set aside."""
    own = first_rows(rows).whole().names
    return [own[j] for j in loose_positions(own, names)]


def _readable(ctx: click.Context, param: click.Parameter, value: str) -> Path:
    return ctx.with_resource(regular_file(click.open_file("-", "rb") if value == "-" else value))


def file_argument(name: str, metavar: str) -> Decorator:
    kind = click.Path(exists=True, dir_okay=False, allow_dash=True)
    return click.argument(name, metavar=metavar, type=kind, callback=_readable)


def _by_column(flag: str, metavar: str, help: str, convert: Any = tuple) -> Decorator:
    """An option that may be repeated, and arrives as a mapping."""
    return click.option(
        flag,
        type=ByColumn(),
        multiple=True,
        metavar=f"[COLUMN=]{metavar}",
        callback=lambda ctx, param, pairs: {name: convert(cells) for name, cells in pairs},
        help=f"{help} May be repeated.",
    )


def _codes(cells: tuple[str, ...]) -> tuple[Any, ...]:
    numbers = (parse(cell, ".") for cell in cells)
    codes = (cell if n is None or n != n else n for cell, n in zip(cells, numbers, strict=True))
    return () if cells == ("none",) else tuple(codes)


MATRIX_OPTIONS = (
    click.option(
        "--covariance/--rows",
        default=None,
        help="Whether FILE is a covariance or correlation matrix. Usually that is evident.",
    ),
    click.option("--n", type=Number(0, min_open=True), help="The number of rows behind a matrix."),
    click.option("--repair", is_flag=True, help="Set a matrix's negative eigenvalues to 0."),
)
COLUMN_OPTIONS = (
    click.option(
        "--weights",
        metavar="COLUMN",
        help="Whole weights are frequencies, and any others survey weights.",
    ),
    click.option(
        "--frequency-weights", "--count", metavar="COLUMN", help="How often each row occurs."
    ),
    click.option("--survey-weights", metavar="COLUMN", help="Sampling weights: a row is one unit."),
    _by_column(
        "--missing-values",
        "CODE,...",
        "Codes for a missing value, or none if every number is real.",
        _codes,
    ),
    _by_column("--levels", "LOW,...,HIGH", "The order of the answers."),
    _by_column("--kinds", "KIND", f"What a column holds: {', '.join(KINDS)}.", ",".join),
)
FORMAT_OPTIONS = (
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--skip", type=click.IntRange(0), default=0, help="Lines to pass over first."),
    click.option("--header/--no-header", default=None, help="Whether the columns have names."),
    click.option("--header-lines", type=Lines(), help="The lines of the names, from 0."),
    click.option("--transpose", is_flag=True, help="Each row of FILE is a variable."),
    click.option("--separator", help="One character, tab or space, if it is not found."),
    click.option("--decimal", type=choice(".", ","), help="The decimal mark, if it is ambiguous."),
    click.option("--encoding", help="If the text is not Unicode or Western European."),
)


def reads(
    *, matrix: bool = False, missing: tuple[str, ...] = (), default: str = "raise"
) -> Decorator:
    """Give a command a FILE, as its argument `source`, and these further rules for `missing`."""
    return bundled(
        "source",
        Input,
        file_argument("path", "FILE"),
        click.option("--columns", type=Names(), help="The columns to use; by default all."),
        click.option(
            "--missing",
            type=choice("raise", "drop", *missing),
            default=default,
            help="What to do with rows that have missing values.",
        ),
        *COLUMN_OPTIONS,
        *MATRIX_OPTIONS * matrix,
        *FORMAT_OPTIONS,
    )
