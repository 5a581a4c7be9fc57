"""The commands that fit a structured Gaussian."""

from dataclasses import replace
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli import options
from cvxgrad.cli.inputs import Input, reads, spelled
from cvxgrad.cli.options import Number, Solving, choice
from cvxgrad.cli.outputs import Output, writes

# How many values of alpha are tried for each of beta.
ALPHAS = 12

CHOSEN = "By default, extended BIC chooses it."
alpha = click.option("--alpha", type=Number(0), help=f"The penalty on edges. {CHOSEN}")
positive = click.option("--positive", is_flag=True, help="Allow no negative partial correlation.")


@click.command()
@alpha
@click.option("--beta", type=Number(0, min_open=True), help=f"The penalty on factors. {CHOSEN}")
@positive
@options.standardize
@options.correlation
@writes(save=True, graph=True)
@options.solving
@reads(matrix=True, missing=("pairwise",))
def latent(
    source: Input,
    output: Output,
    solving: Solving,
    alpha: float | None,
    beta: float | None,
    correlation: str,
    **settings: Any,
) -> None:
    """Fit a Gaussian graph, given a few factors that are not observed.

    \b
    Examples:
      cvxgrad latent returns.csv --alpha 0.1 --beta 5 --plot graph.png
      cvxgrad latent traits.csv --positive
    """
    data, _ = source.gaussian(correlation)
    _show(output, cg.LatentLasso, settings, alpha, beta, data, solving)


@click.command()
@click.option("--by", required=True, metavar="COLUMN", help="The column of each row's group.")
@alpha
@click.option("--beta", type=Number(0), help=f"The penalty that ties the groups. {CHOSEN}")
@click.option(
    "--penalty",
    type=choice("group", "fused"),
    default="group",
    help="Favour the same edges in all groups, or equal ones in neighbouring groups.",
)
@positive
@options.standardize
@writes(save=True, graph=True)
@options.solving
@reads()
def joint(
    source: Input,
    output: Output,
    solving: Solving,
    by: str,
    alpha: float | None,
    beta: float | None,
    **settings: Any,
) -> None:
    """Fit Gaussian graphs to several groups at once.

    \b
    Examples:
      cvxgrad joint athletes.csv --by sex --plot graphs.png
      cvxgrad joint returns.csv --by year --penalty fused --alpha 0.1 --beta 0.1
    """
    rows, arguments = source.including(by).rows()
    groups = cg.JointLasso().rows(rows, **arguments, by=spelled(rows, [by])[0])
    _show(output, cg.JointLasso, settings, alpha, beta, groups, solving)


def _show(
    output: Output,
    kind: Any,
    settings: dict[str, Any],
    alpha: float | None,
    beta: float | None,
    data: Any,
    solving: Solving,
) -> None:
    notices = []
    if alpha is None or beta is None:
        alphas, betas = ALPHAS if alpha is None else [alpha], None if beta is None else [beta]
        path = cg.penalty_path(kind(**settings), data, alphas, betas=betas)
        alpha, beta = path.alpha, path.beta
        notices.append(f"Extended BIC chose alpha = {alpha:.6g} and beta = {beta:.6g}.")
    output.show(kind(alpha, beta, **settings).fit(data, **solving), notices)


@click.command()
@click.option(
    "--threshold",
    type=Number(0, 1, min_open=True, max_open=True),
    help="Fit the extremes above this quantile of each column, such as 0.9.",
)
@click.option("--variogram", is_flag=True, help="FILE is a variogram, with a zero diagonal.")
@options.standardize
@writes(save=True, graph=True)
@options.solving
@reads(matrix=True)
def laplacian(
    source: Input,
    output: Output,
    solving: Solving,
    threshold: float | None,
    variogram: bool,
    standardize: bool,
) -> None:
    """Fit a graph Laplacian, or a graph of extremes.

    \b
    Examples:
      cvxgrad laplacian sensors.csv --edges edges.csv
      cvxgrad laplacian discharges.csv --threshold 0.9 --plot rivers.png
    """
    options.exclusive(threshold=threshold, variogram=variogram)
    if variogram:
        from cvxgrad.gaussian.structured.variogram import given_variogram  # It loads scipy.

        data, arguments = replace(source, covariance=False).rows()
        if given_variogram(data) is None:
            raise cg.InputError("A variogram is a square table with zeros on its diagonal.")
    else:
        data, arguments = source.gaussian() if threshold is None else source.rows()
    model = cg.Laplacian(threshold, standardize=standardize)
    output.show(model.fit(data, **arguments, **solving))
