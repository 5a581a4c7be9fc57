"""The commands that use a saved fit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli import options
from cvxgrad.cli.inputs import Input, file_argument, reads
from cvxgrad.cli.options import Destination, Names
from cvxgrad.cli.outputs import JSON, notify, print_json, require_distinct, write_csv
from cvxgrad.data.cleaning import ITEMS, prepare
from cvxgrad.data.names import is_unnamed
from cvxgrad.data.rows import BLOCK_ROWS
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.text import listing

MAX_DRAWN_CELLS = 10**8  # 0.8 GB of floats, and 2 GB of text.
MAX_ROWS_SHOWN = 10


@click.command()
@file_argument("fit", "FIT")
@click.option("-n", "--n", type=click.IntRange(1), default=1000, help="Rows to draw.")
@click.option("--given", type=Names(), metavar="NAME=VALUE,...", help="The fit's covariates.")
@options.seed
@click.option("-o", "--output", type=Destination(), help="Write the CSV to this file.")
@JSON
def sample(
    fit: Path,
    n: int,
    given: tuple[str, ...] | None,
    seed: int | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Draw exact samples from a saved fit, as CSV.

    \b
    Examples:
      cvxgrad sample fit.json -n 500 --seed 1 > synthetic.csv
      cvxgrad sample fit.json --given height=180 -o tall.csv
    """
    options.exclusive(json=as_json, output=output)
    require_distinct(output)
    loaded = cg.load(fit)
    names = getattr(loaded, "variables", loaded.names)
    if n * len(names) > MAX_DRAWN_CELLS:
        raise cg.InputError(f"At most {MAX_DRAWN_CELLS // len(names):,} rows can be drawn at once.")
    draws = loaded.sample(n, seed, **_covariates(loaded, names, given or ()), as_frame=True)
    if as_json:
        print_json({"names": names, "rows": list(_cells(draws))})
    else:
        write_csv(output, names, _cells(draws))


def _cells(frame: Any) -> Iterator[list[Any]]:
    """The rows as Python's own values, with None for a missing cell."""
    for start in range(0, len(frame), BLOCK_ROWS):
        block = frame.iloc[start : start + BLOCK_ROWS]
        yield from block.astype(object).where(block.notna(), None).to_numpy().tolist()


def _covariates(fit: Any, variables: tuple[Any, ...], given: tuple[str, ...]) -> dict[str, Any]:
    """The argument with which `fit.sample` takes the values of its covariates, if it has any."""
    needed = [str(name) for name in fit.names if name not in variables]
    pairs = {name.strip(): value for name, _, value in (pair.rpartition("=") for pair in given)}
    if set(pairs) != set(needed):
        wanted = f"--given needs NAME=VALUE for {listing(needed)}."
        raise cg.InputError(wanted if needed else "This fit has no covariates for --given.")
    if not needed:
        return {}
    return {"covariates": {name: pairs[str(name)] for name in fit.names if name not in variables}}


@click.command()
@file_argument("fit", "FIT")
@click.option("--each", is_flag=True, help="Print each row's log-density, as CSV.")
@click.option("-o", "--output", type=Destination(), help="Write that CSV to this file.")
@JSON
@reads()
def score(source: Input, fit: Path, each: bool, output: Path | None, as_json: bool) -> None:
    """Score the rows of a file under a saved fit.

    Prints the mean log-density and the least likely rows. Columns match by name.

    \b
    Examples:
      cvxgrad score fit.json held-out.csv
      cvxgrad score fit.json new.csv --each > scores.csv
    """
    options.exclusive(json=as_json, each=each)
    require_distinct(output)
    loaded = cg.load(fit)
    table = _rows_for(loaded, source)
    notify(table.notices)
    logpdf, lines = loaded.logpdf(table), table.lines.tolist()
    total = float(table.frequencies @ logpdf)
    if each or output:
        write_csv(output, ("line", "logpdf"), zip(lines, logpdf.tolist(), strict=True))
    if as_json:
        figures = {"nobs": table.n, "mean": total / table.n, "loglik": total}
        print_json(figures | {"lines": lines, "logpdf": logpdf, "notices": table.notices})
    elif not each:
        worst = [(lines[i], logpdf[i]) for i in logpdf.argsort(kind="stable")[:MAX_ROWS_SHOWN]]
        overview = Grid(
            ("rows", "mean log-density", "loglik"), [(table.n, total / table.n, f"{total:.5f}")]
        )
        blocks: Any = [overview, "The least likely rows:", Grid(("line", "log-density"), worst)]
        click.echo(Report("Scores under the saved fit", blocks).text())


def _rows_for(fit: Any, source: Input) -> Any:
    """The file's columns in the order of the fit's: by name, by --columns, or else by position."""
    if not source.columns and not is_unnamed(fit.names):
        source = replace(source, columns=fit.names)
    if hasattr(fit, "levels"):
        source = source.with_count_column()
    rows, arguments = replace(source, covariance=False).read()
    if isinstance(fit, cg.AutoFit) and source.missing == "raise":
        arguments["missing"] = "keep"  # It gives a missing cell a probability, or refuses it.
    # Words stay as they are, for the fit to score as it scored its own.
    table = prepare(rows, kinds=ITEMS, **arguments)
    if table.p != len(fit.names) or not len(table):
        raise cg.InputError(
            f"The fit needs rows of {len(fit.names)} columns, but the file has {len(table)} of "
            f"{table.p}. Choose the columns with --columns."
        )
    return table.renamed(fit.names)
