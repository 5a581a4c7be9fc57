"""The commands that fit a graph."""

from dataclasses import replace
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli import options
from cvxgrad.cli.inputs import Input, reads
from cvxgrad.cli.options import Number, Solving, choice, exclusive
from cvxgrad.cli.outputs import Output, writes

edge_count = click.option(
    "--edge-count",
    type=click.IntRange(0),
    help="Choose alpha to give this many edges. Also written --edges N.",
)


@click.command()
@options.signed
@click.option("--alpha", type=Number(0), default=0.0, help="An l1 penalty, for fewer edges.")
@edge_count
@options.jobs
@options.standardize
@options.correlation
@writes(save=True, graph=True)
@options.solving
@reads(matrix=True, missing=("em", "pairwise"))
def mtp2(
    source: Input,
    output: Output,
    solving: Solving,
    signed: bool,
    alpha: float,
    edge_count: int | None,
    jobs: int | None,
    standardize: bool,
    correlation: str,
) -> None:
    """Fit a Gaussian graph with positive dependence.

    No partial correlation may be negative, which makes the graph sparse with nothing to tune.

    \b
    Examples:
      cvxgrad mtp2 marks.csv --plot graph.png --edges edges.csv
      cvxgrad mtp2 traits.xlsx --signed --missing drop
      cvxgrad mtp2 correlations.csv --covariance --n 768 --json
    """
    exclusive(alpha=alpha, edges=edge_count is not None)
    exclusive(signed=signed, edges=edge_count is not None)
    data, arguments = source.gaussian(correlation)
    arguments |= _given(edges=edge_count, n_jobs=jobs)
    model = (cg.SignedMTP2 if signed else cg.MTP2)(alpha=alpha, standardize=standardize)
    output.show(model.fit(data, **arguments, **solving))


@click.command()
@click.option("--alpha", type=Number(0), help="The penalty. By default, extended BIC chooses it.")
@edge_count
@options.jobs
@options.standardize
@options.correlation
@writes(save=True, graph=True)
@options.solving
@reads(matrix=True, missing=("em", "pairwise"))
def glasso(
    source: Input,
    output: Output,
    solving: Solving,
    alpha: float | None,
    edge_count: int | None,
    jobs: int | None,
    standardize: bool,
    correlation: str,
) -> None:
    """Fit the graphical lasso.

    \b
    Examples:
      cvxgrad glasso returns.parquet --alpha 0.1 --graphml graph.graphml
      cvxgrad glasso genes.csv --transpose --edges 500
      cvxgrad glasso marks.csv --correlation kendall
    """
    exclusive(alpha=alpha is not None, edges=edge_count is not None)
    data, arguments = source.gaussian(correlation)
    notices = []
    if alpha is None and edge_count is None:
        alpha = cg.penalty_path(cg.GraphicalLasso(standardize=standardize), data, **arguments).alpha
        notices.append(f"Extended BIC chose alpha = {alpha:.6g}.")
    arguments |= _given(edges=edge_count, n_jobs=jobs)
    model = cg.GraphicalLasso(alpha or 0.0, standardize=standardize)
    output.show(model.fit(data, **arguments, **solving), notices)


@click.command()
@click.option("--criterion", type=choice("bic", "aic", "ebic"), default="bic")
@options.correlation
@writes(save=True, graph=True)
@options.solving
@reads(matrix=True, missing=("pairwise",))
def stepwise(
    source: Input, output: Output, solving: Solving, criterion: str, correlation: str
) -> None:
    """Select a Gaussian graph an edge at a time.

    The search starts from the Chow-Liu tree, and goes forward and backward.

    \b
    Examples:
      cvxgrad stepwise bodyfat.csv
      cvxgrad stepwise correlations.csv --covariance --n 241 --criterion aic
    """
    data, _ = source.gaussian(correlation)
    output.show(cg.stepwise(data, criterion=criterion, **solving))


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


@click.command()
@options.signed
@click.option("--free", is_flag=True, help="Allow couplings of either sign.")
@click.option("--table", is_flag=True, help="Fit any MTP2 table, of binary or ordinal items.")
@click.option("--alpha", type=Number(0), default=0.0, help="An l1 penalty, for fewer edges.")
@click.option("--select", is_flag=True, help="Let extended BIC choose the penalty.")
@click.option(
    "--method",
    type=choice("exact", "pseudo"),
    default="exact",
    help="The pseudo-likelihood serves for more items than can be enumerated.",
)
@writes(save=True, graph=True)
@options.solving
@reads(missing=("em",))
def ising(
    source: Input,
    output: Output,
    solving: Solving,
    signed: bool,
    free: bool,
    table: bool,
    alpha: float,
    select: bool,
    method: str,
) -> None:
    """Fit a ferromagnetic Ising graph to binary items.

    Items may be coded 0/1, 1/2, -1/1, yes/no and so on. A column named count or Freq gives the
    count of each row.

    \b
    Examples:
      cvxgrad ising answers.csv --missing drop --plot graph.png
      cvxgrad ising symptoms.csv --count patients --signed
      cvxgrad ising survey.parquet --method pseudo --select
    """
    exclusive(signed=signed, free=free, table=table)
    exclusive(table=table, method=method != "exact")
    exclusive(signed=signed, table=table, alpha=alpha, select=select)
    exclusive(table=table, edges=output.edges)
    exclusive(table=table, graphml=output.graphml)
    model: Any
    if table:
        model = cg.DiscreteMTP2()
    elif signed:
        model = cg.SignedIsing(method=method)
    else:
        model = cg.Ising(ferromagnetic=not free, method=method, alpha=alpha)
    counts = source.counts(ordered=not (signed or free))
    notices = []
    if select:
        model = replace(model, alpha=cg.penalty_path(model, counts, missing=source.missing).alpha)
        notices.append(f"Extended BIC chose alpha = {model.alpha:.6g}.")
    output.show(model.fit(counts, missing=source.missing, **solving), notices)
