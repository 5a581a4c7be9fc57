"""`cvxgrad demo`: the main fits of the two papers, on the figures that they print."""

import click

import cvxgrad as cg
from cvxgrad.cli.documents import document
from cvxgrad.cli.outputs import JSON, print_json
from cvxgrad.report.blocks import Grid, Report

DRAWS = 20_000


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="For the decathlon sample.")
@JSON
def demo(seed: int, as_json: bool) -> None:
    """Fit the bundled data sets, and print the certificates.

    MTP2 is fitted to the math grades and carcass matrices of Uhler's talk. Then Sei's decathlon
    potential is sampled, and fitted back.

    \b
    Example:
      cvxgrad demo
    """
    fits = {
        "math_grades": cg.MTP2().fit(cg.datasets.math_grades()),
        "carcass": cg.MTP2().fit(cg.datasets.carcass()),
    }
    truth = cg.datasets.decathlon_potential()
    # The draws are on the potential's own scale, so its parameters come back as they are.
    model = cg.GModel((cg.Quadratic(), cg.ThreeWay()), standardize=False)
    draws = model.distribution(**truth).sample(DRAWS, rng=seed)
    decathlon = model.fit(cg.Table(draws, cg.datasets.DECATHLON_EVENTS))
    if as_json:
        print_json({name: document(fit) for name, fit in {**fits, "decathlon": decathlon}.items()})
        return
    K, fitted = truth["quadratic"], decathlon.params["quadratic"]
    rows = [
        (f"K[{i + 1},{j + 1}]", K[i, j], round(fitted[i, j], 3))
        for i in range(3)
        for j in range(i, 3)
    ]
    rows.append(("θ", truth["three_way"], round(decathlon.params["three_way"], 3)))
    sections = [
        Report("== Math grades of 88 students ==", [fits["math_grades"].report()]),
        Report("== Fat and meat in 344 pig carcasses ==", [fits["carcass"].report()]),
        Report(
            f"== Sei's decathlon potential, fitted back from {DRAWS:,} exact draws ==",
            [Grid(("parameter", "paper", "fitted"), rows), decathlon.report()],
        ),
    ]
    click.echo("\n\n\n".join(section.text() for section in sections))
