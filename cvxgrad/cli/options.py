"""Options that several commands share, each group arriving as one object."""

import csv
import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def bundled(name: str, kind: Any, *options: Decorator) -> Decorator:
    """Add `options` to a command, which gets them as one `kind` in its argument `name`."""
    fields = [field.name for field in dataclasses.fields(kind)]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**values: Any) -> Any:
            own = {field: values.pop(field) for field in fields if field in values}
            return command(**values, **{name: kind(**own)})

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


@dataclasses.dataclass(frozen=True)
class Solving:
    solver: str
    tol: float

    @property
    def options(self) -> dict[str, Any]:
        solver = "auto" if self.solver.lower() == "auto" else self.solver.upper()
        return {"solver": solver, "tol": self.tol}


tolerance = click.option(
    "--tol",
    type=Number(0, 1, min_open=True, max_open=True),
    default=1e-7,
    show_default=True,
    help="The certificate's tolerance.",
)
solving = bundled(
    "solving",
    Solving,
    click.option(
        "--solver",
        default="auto",
        show_default=True,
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
    help="Whether alpha and the objective are on the correlation scale, as by default.",
)


def exclusive(**flags: Any) -> None:
    """Refuse options that are given together, but cannot be."""
    given = [f"--{name}" for name, value in flags.items() if value]
    if len(given) > 1:
        raise click.UsageError(f"{' and '.join(given)} cannot be used together.")
