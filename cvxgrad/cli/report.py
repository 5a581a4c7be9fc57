"""The command that takes a questionnaire to a report of its network."""

import secrets
from pathlib import Path
from typing import Any

import click

import cvxgrad as cg
from cvxgrad.cli import options
from cvxgrad.cli.inputs import Input, reads, spelled
from cvxgrad.cli.options import Destination, Names, Number, choice
from cvxgrad.cli.outputs import notify, require_distinct
from cvxgrad.cli.report_page import page
from cvxgrad.cli.report_study import CORRELATIONS, MODELS, Estimator, Study
from cvxgrad.data.items import count_column
from cvxgrad.data.names import loose_positions
from cvxgrad.data.table import as_table
from cvxgrad.data.weights import weight_column
from cvxgrad.graphs.communities import group_labels
from cvxgrad.report.text import printable
from cvxgrad.util.atomic import replacing

# A report fits thousands of paths, and its bootstrap keeps a matrix for each of its draws.
MAX_COLUMNS, MAX_DRAWS = 100, 2000


@click.command()
@click.option(
    "-o",
    "--output",
    type=Destination(".html", ".htm"),
    required=True,
    help="The file to write.",
)
@click.option(
    "--model",
    type=choice(*MODELS),
    help="By default ising if all items have two levels, and else glasso.",
)
@click.option(
    "--correlation",
    type=choice(*CORRELATIONS),
    help="By default polychoric: by each column's kind.",
)
@click.option(
    "--gamma",
    type=Number(0),
    default=0.5,
    help="The extended BIC's weight. More gives fewer edges.",
)
@click.option("--by", metavar="COLUMN", help="Compare the networks of this column's groups.")
@click.option(
    "--scale",
    "scales",
    multiple=True,
    metavar="NAME=A,B,C",
    help="The items of one scale, for colours and bridges. May be repeated.",
)
@click.option(
    "--draws",
    type=click.IntRange(10, MAX_DRAWS),
    default=500,
    help="Samples for each of the bootstrap, stability and --by.",
)
@options.seed
@options.jobs
@reads(missing=("pairwise",), default="pairwise")
def report(
    source: Input,
    output: Path,
    model: str | None,
    correlation: str | None,
    gamma: float,
    by: str | None,
    scales: tuple[str, ...],
    draws: int,
    seed: int | None,
    jobs: int | None,
) -> None:
    """Write a whole network study as one HTML file.

    It holds the graph, its certificate, centralities, bootstrap ranges, stability and methods.

    \b
    Examples:
      cvxgrad report survey.sav --by sex -o network.html
      cvxgrad report items.csv --scale mood=q1,q2,q3 --scale sleep=q4,q5 --jobs 4 -o items.html
    """
    require_distinct(output)
    data, arguments = source.including(by).with_count_column().rows()
    grouping = spelled(data, [by] if by else [])
    missing = "keep" if source.missing == "pairwise" else source.missing
    weights = arguments["weights"]
    if weights is None and (count := count_column(data)):
        weights = cg.FrequencyWeights(count)
    rows = as_table(data.whole().without(grouping), missing=missing, weights=weights)
    if rows.p > MAX_COLUMNS or rows.p < 2:
        raise cg.InputError(
            f"A report takes 2 to {MAX_COLUMNS} columns; got {rows.p:,}. Choose with --columns."
        )
    binary = all(len(column.levels) == 2 for column in rows.columns)
    model = model or ("ising" if binary and not correlation else "glasso")
    if model == "ising" and correlation:
        raise click.UsageError("The Ising model uses the answers, and takes no --correlation.")
    rule = "drop" if model == "ising" and source.missing == "pairwise" else source.missing
    estimator = Estimator(model, correlation or "polychoric", rule, gamma)
    seed = secrets.randbelow(10**6) if seed is None else seed
    shared: dict[str, Any] = {"draws": draws, "rng": seed, "n_jobs": jobs}

    fit = estimator(rows)
    notices = list(dict.fromkeys([*rows.notices, *estimator.sample(rows).notices]))
    notify(notices)
    groups = _scales(scales, fit.names) if scales else fit.communities(seed)
    comparison = None
    if by:
        # Rows that belong to no group count in all but the comparison.
        used = data.whole().select(
            [*rows.names, *grouping, *filter(None, [weight_column(weights)])]
        )
        grouped = used.take(~used.select(grouping).missing[:, 0])
        if ungrouped := len(used) - len(grouped):
            notices.append(f"The comparison leaves out the rows that have no {by}: {ungrouped:,}.")
        click.echo(f"Comparing groups, by {draws} permutations", err=True)
        comparison = cg.compare_groups(
            estimator, grouped, grouping[0], missing=rule, weights=weights, **shared
        )
    click.echo(f"Bootstrapping, with {draws} samples", err=True)
    refits = cg.bootstrap(estimator, rows, **shared)
    click.echo("Dropping rows, for stability", err=True)
    stability = cg.stability(estimator, rows, **shared)
    click.echo("Drawing", err=True)
    study = Study(estimator, seed, fit, groups, not scales, refits, stability, by, comparison)
    lead = f"{rows.p} columns and {len(fit.edges):,} edges, from n = {fit.nobs:,.0f} rows."
    text = page(f"Network of {source.path.name}", lead, study.sections(notices))
    with replacing(output) as draft:
        draft.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {printable(output)}")


def _scales(scales: tuple[str, ...], names: tuple[Any, ...]) -> dict[str, list[Any]]:
    """Each scale's columns. Those in no scale form one more group."""
    found: dict[str, list[Any]] = {}
    for label, _, members in (scale.partition("=") for scale in scales):
        if not members:
            raise click.BadParameter("Write it as NAME=A,B,C.", param_hint="--scale")
        chosen = loose_positions(names, Names().convert(members, None, None))
        found.setdefault(label.strip(), []).extend(names[j] for j in chosen)
    placed = {name for members in found.values() for name in members}
    found.setdefault("other", []).extend(name for name in names if name not in placed)
    group_labels(found, names)  # A column in two scales is refused before the long work.
    return found
