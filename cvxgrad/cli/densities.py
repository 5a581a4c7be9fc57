"""The commands that fit g-models."""

import functools
import operator
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli import options
from cvxgrad.cli.inputs import Input, reads, spelled
from cvxgrad.cli.options import Names, Number, Solving, choice
from cvxgrad.cli.outputs import Output, writes
from cvxgrad.data.table import as_table

TERMS = {
    "quadratic": "Quadratic",
    "linear": "Linear",
    "three-way": "ThreeWay",
    "spline": "Spline",
    "radial": "Radial",
    "log-sum-exp": "LogSumExp",
}
REFERENCES = {"normal": "Normal", "logistic": "Logistic", "hyperbolic": "Hyperbolic"}


@click.command()
@click.option(
    "--terms",
    type=Names(),
    default="quadratic,three-way",
    help=f"The potential is the sum of these, from: {', '.join(TERMS)}.",
)
@click.option("--reference", type=choice(*REFERENCES), default="normal")
@writes(save=True)
@options.solving
@reads()
def gmodel(
    source: Input, output: Output, solving: Solving, terms: tuple[str, ...], reference: str
) -> None:
    """Fit a g-model: by default Sei's, to three columns.

    \b
    Examples:
      cvxgrad gmodel marks.csv --columns mechanics,algebra,analysis
      cvxgrad gmodel returns.csv --terms quadratic,linear,radial --save fit.json
    """
    chosen = [choice(*TERMS)(term.replace("_", "-")) for term in dict.fromkeys(terms)]
    rows, arguments = source.rows()
    rows = as_table(rows, **arguments)
    if "three-way" in chosen and rows.p != 3:
        raise cg.InputError(
            f"The three-way term takes three columns, not {rows.p}. Choose them with --columns "
            "a,b,c, or other terms with --terms. To try every triplet, use `cvxgrad scan`."
        )

    def fit(terms: list[str]) -> Any:
        potential = functools.reduce(operator.add, (getattr(cg, TERMS[term])() for term in terms))
        model = cg.GModel(potential, reference=getattr(cg, REFERENCES[reference])())
        return model.fit(rows, **solving)

    whole = fit(chosen)
    if "three-way" not in chosen:
        return output.show(whole)
    change = whole.aic - fit([term for term in chosen if term != "three-way"]).aic
    remark = (
        f"ΔAIC of the three-way term is {change:.4f}; below 0 favours it. Skewness also lowers it, "
        "so to test\nfor an interaction use `cvxgrad scan`."
    )
    output.show(whole, remark=remark, delta_aic=change)


@click.command()
@click.option(
    "--margins",
    type=choice("normal", "raw"),
    default="normal",
    help="Fit the columns' normal scores, or the columns as they are, as Sei does.",
)
@options.jobs
@writes()
@reads()
def scan(source: Input, output: Output, margins: str, jobs: int | None) -> None:
    """Search every triplet of columns for a three-way interaction.

    \b
    Examples:
      cvxgrad scan decathlon.csv --plot scan.png
      cvxgrad scan decathlon.csv --margins raw --json
    """
    rows, arguments = source.rows()
    result = cg.scan_three_way(rows, margins=margins, n_jobs=jobs, **arguments)
    output.show(result, result.table.notices)


@click.command()
@click.option("--layers", type=click.IntRange(1), help="1 keeps to a single gradient map.")
@click.option("--covariates", type=Names(), help="Model the other columns, given these.")
@click.option(
    "--time-limit",
    type=Number(0, min_open=True),
    help="Seconds after which the best fit so far is returned.",
)
@click.option(
    "--groups", metavar="COLUMN", help="Whose row each is; or none, if they are all unrelated."
)
@options.seed
@writes(save=True)
@reads(missing=("model",), default="model")
def density(
    source: Input,
    output: Output,
    layers: int | None,
    covariates: tuple[str, ...] | None,
    time_limit: float | None,
    groups: str | None,
    seed: int | None,
) -> None:
    """Estimate a density, with nothing to tune.

    \b
    Examples:
      cvxgrad density wine.csv --seed 0 --save wine.json --plot wine.png
      cvxgrad density visits.csv --groups patient --save fit.json
      cvxgrad density athletes.csv --columns weight,fat --covariates height
    """
    column = None if groups == "none" else groups
    rows, arguments = source.including(*covariates or (), column).rows()
    if groups:
        arguments["groups"] = spelled(rows, [column])[0] if column else False
    given = spelled(rows, covariates or ())
    model = cg.AutoDensity(layers, covariates=given, time_limit=time_limit, rng=seed)
    output.show(model.fit(rows, **arguments), rows=rows)
