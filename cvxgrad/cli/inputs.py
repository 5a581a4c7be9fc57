"""The data file of a command, and the options for reading it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli.options import Decorator, Names, Number, bundled, choice, exclusive
from cvxgrad.data.counts import as_counts
from cvxgrad.data.files.reading import regular_file
from cvxgrad.data.items import count_column
from cvxgrad.data.names import loose_positions
from cvxgrad.data.weights import FrequencyWeights, SurveyWeights
from cvxgrad.errors import InputError

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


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
    levels: dict[str, tuple[str, ...]] | None = None
    header: bool | None = None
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

    def read(
        self, *, items: bool | None = False, stream: bool = False
    ) -> tuple[Any, dict[str, Any]]:
        """Rows or a Covariance, with the `missing` and `weights` arguments for fitting them."""
        columns = self.columns
        if columns and self.weight_column and self.weight_column not in columns:
            columns += (self.weight_column,)
        data = (cg.stream_table if stream else cg.read_table)(
            self.path,
            columns,
            covariance=self.covariance,
            n=self.n,
            repair=self.repair,
            items=items,
            levels=self.levels or {},
            header=self.header,
            separator=SEPARATOR_NAMES.get(self.separator or "", self.separator),
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
        )
        weights: Any = None
        if self.weight_column:
            if isinstance(data, cg.Covariance):
                raise InputError("The file holds a matrix, but --weights belong to rows.")
            weights = data.names[loose_positions(data.names, self.weight_column)[0]]
            if not isinstance(weights, str):
                raise InputError("--weights names a column, so the file needs a header.")
            if not self.weights:
                weights = (SurveyWeights if self.survey_weights else FrequencyWeights)(weights)
        return data, {"missing": self.missing, "weights": weights}

    def rows(self) -> tuple[Any, dict[str, Any]]:
        """Numeric rows in memory."""
        data, arguments = self.read()
        if isinstance(data, cg.Covariance):
            raise InputError(
                "The file holds a covariance matrix, but this needs the rows themselves."
            )
        return data, arguments

    def gaussian(self, method: str = "pearson") -> tuple[Any, dict[str, Any]]:
        """A Covariance, from one pass over the file. Only EM gets the rows."""
        data, arguments = self.read(stream=method == "pearson" and self.missing != "em")
        if not isinstance(data, cg.Covariance):
            if self.missing == "em" and method == "pearson":
                return data, arguments
            return cg.Covariance.from_rows(data, method, **arguments), {}
        if method != "pearson":
            raise InputError(f"The file holds a matrix, but --correlation {method} needs rows.")
        if data.n is None:
            note = "There is no log-likelihood without the number of rows, which --n gives."
            data = replace(data, notices=(*data.notices, note))
        return data, {}

    def counts(self) -> Any:
        """Counts of items, from one pass over the file."""
        data, arguments = self.with_count_column().read(items=True, stream=True)
        return as_counts(data, **arguments)

    def with_count_column(self) -> "Input":
        """Choosing items from a table of counts must not leave its counts behind."""
        if self.weight_column or not self.columns:
            return self
        try:
            whole, _ = replace(self, columns=None).read(items=True, stream=True)
        except InputError:  # The fault may lie in a column that was not chosen.
            return self
        count = None if isinstance(whole, cg.Covariance) else count_column(whole)
        return self if count is None else replace(self, frequency_weights=count)


def _readable(ctx: click.Context, param: click.Parameter, value: str) -> Path:
    return ctx.with_resource(regular_file(click.open_file("-", "rb") if value == "-" else value))


def _levels(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Any:
    parts = [value.partition("=") for value in values]
    if not all(labels for _, _, labels in parts):
        raise click.BadParameter("Write it as COLUMN=lowest,...,highest.")
    return {name.strip(): Names().convert(labels, param, ctx) for name, _, labels in parts}


def file_argument(name: str, metavar: str) -> Decorator:
    kind = click.Path(exists=True, dir_okay=False, allow_dash=True)
    return click.argument(name, metavar=metavar, type=kind, callback=_readable)


MATRIX_OPTIONS = (
    click.option(
        "--covariance/--rows",
        default=None,
        help="Whether FILE is a covariance or correlation matrix. Usually that is evident.",
    ),
    click.option("--n", type=Number(0, min_open=True), help="The number of rows behind a matrix."),
    click.option("--repair", is_flag=True, help="Set a matrix's negative eigenvalues to 0."),
)
WEIGHT_OPTIONS = (
    click.option(
        "--weights",
        metavar="COLUMN",
        help="Whole weights are frequencies, and any others survey weights.",
    ),
    click.option(
        "--frequency-weights", "--count", metavar="COLUMN", help="How often each row occurs."
    ),
    click.option("--survey-weights", metavar="COLUMN", help="Sampling weights: a row is one unit."),
)
LEVELS_OPTION = click.option(
    "--levels",
    multiple=True,
    metavar="COLUMN=LOW,...,HIGH",
    callback=_levels,
    help="The order of a column's answers. May be repeated.",
)
FORMAT_OPTIONS = (
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--header/--no-header", default=None, help="Whether the columns have names."),
    click.option("--separator", help="One character, tab or space, if it is not found."),
    click.option("--decimal", type=choice(".", ","), help="The decimal mark, if it is ambiguous."),
    click.option("--encoding", help="If the text is not Unicode or Western European."),
)


def reads(
    *, matrix: bool = False, items: bool = False, em: bool = False, columns: bool = True
) -> Decorator:
    """Give a command a FILE, as its argument `source`, with the options that apply to it."""
    chosen = click.option("--columns", type=Names(), help="The columns to use; by default all.")
    missing = click.option(
        "--missing",
        type=choice("raise", "drop", *["em"] * em),
        default="raise",
        show_default=True,
        help="What to do with rows that have missing values.",
    )
    return bundled(
        "source",
        Input,
        file_argument("path", "FILE"),
        *[chosen] * columns,
        missing,
        *WEIGHT_OPTIONS,
        *MATRIX_OPTIONS * matrix,
        *[LEVELS_OPTION] * items,
        *FORMAT_OPTIONS,
    )
