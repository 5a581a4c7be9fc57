"""Options that several commands share, each group arriving as one object."""

import csv
import functools
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def bundled(name: str, make: Callable[..., Any], *options: Decorator) -> Decorator:
    """Add `options` to a command, whose argument `name` is what `make` makes of their values."""
    fields = inspect.signature(make).parameters

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**values: Any) -> Any:
            own = {field: values.pop(field) for field in fields if field in values}
            return command(**values, **{name: make(**own)})

        return functools.reduce(lambda inner, option: option(inner), reversed(options), run)  # type: ignore[arg-type, return-value]

    return decorate


class Names(click.ParamType):
    """Names separated by commas, and quoted as in a CSV file if they hold one."""

    name = "a,b,c"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, ...]:
        cells = next(csv.reader([" ".join(value.splitlines())], skipinitialspace=True), [])
        names = tuple(filter(None, map(str.strip, cells)))
        if not names:
            self.fail("Give at least one name.", param, ctx)
        return names


class ByColumn(click.ParamType):
    """A list as in `Names`, after "COLUMN=" or for all the columns. It may be empty."""

    name = "list"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str | None, tuple[str, ...]]:
        name, equals, cells = value.partition("=")
        if not equals or name.startswith('"'):
            name, cells = "", value
        return name.strip() or None, Names().convert(cells, param, ctx) if cells.strip() else ()


class Lines(click.ParamType):
    """Line numbers separated by commas."""

    name = "0,1"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        return tuple(click.IntRange(0)(cell, param, ctx) for cell in Names()(value, param, ctx))


class Number(click.FloatRange):
    """A finite number in a range."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Destination(click.Path):
    """A file to write. What can be known to fail is refused before any long fit."""

    def __init__(self, *suffixes: str) -> None:
        super().__init__(dir_okay=False, writable=True, readable=False, path_type=Path)
        self.suffixes = suffixes

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path: Any = super().convert(value, param, ctx)
        if not path.parent.is_dir():
            self.fail(f"There is no folder {str(path.parent)!r}.", param, ctx)
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            self.fail(f"The name must end in one of {', '.join(self.suffixes)}.", param, ctx)
        return path


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


Solving = dict[str, Any]
"""The arguments `solver` and `tol` of a fit."""


def _solving(solver: str, tol: float) -> Solving:
    return {"solver": "auto" if solver.lower() == "auto" else solver.upper(), "tol": tol}


tolerance = click.option(
    "--tol",
    type=Number(0, 1, min_open=True, max_open=True),
    default=1e-7,
    help="The certificate's tolerance.",
)
solving = bundled(
    "solving",
    _solving,
    click.option(
        "--solver",
        default="auto",
        help="auto is the native solver; or one of CVXPY's, such as CLARABEL or SCS.",
    ),
    tolerance,
)
seed = click.option("--seed", type=click.IntRange(0), help="The same seed gives the same result.")
jobs = click.option("--jobs", type=click.IntRange(1), help="Worker processes to use.")
signed = click.option("--signed", is_flag=True, help="Allow columns to be reversed.")
standardize = click.option(
    "--standardize/--no-standardize",
    default=True,
    help="Whether alpha and the objective are on the correlation scale.",
)
correlation = click.option(
    "--correlation",
    type=choice("pearson", "kendall", "spearman", "polychoric"),
    default="pearson",
    help="Rank correlations resist heavy tails, and polychoric ones suit ordered items.",
)


def exclusive(**flags: Any) -> None:
    """Refuse options that are given together, but cannot be."""
    given = [f"--{name}" for name, value in flags.items() if value]
    if len(given) > 1:
        raise click.UsageError(f"{' and '.join(given)} cannot be used together.")
