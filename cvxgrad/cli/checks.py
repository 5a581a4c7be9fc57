"""The commands that judge: whether data is MTP2, and whether a matrix is the optimum."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import cvxgrad as cg
from cvxgrad.cli import options
from cvxgrad.cli.inputs import Input, file_argument, reads
from cvxgrad.cli.options import Number, choice
from cvxgrad.cli.outputs import Output, writes
from cvxgrad.data.files.matrix import square_table
from cvxgrad.data.files.reading import TableFile
from cvxgrad.data.items import holds_items
from cvxgrad.data.matrices import mirrored
from cvxgrad.data.names import loose_key, loose_positions


@click.command()
@options.signed
@click.option(
    "--discrete/--gaussian",
    default=None,
    help="Check the table of items, or the covariance. By default binary items, answers in "
    "words and files with a count column are discrete.",
)
@click.option("--test", is_flag=True, help="Test whether chance explains the failures.")
@click.option("--draws", type=click.IntRange(1), default=999, help="For the test.")
@options.seed
@options.jobs
@writes()
@reads(matrix=True)
def check(
    source: Input,
    output: Output,
    signed: bool,
    discrete: bool | None,
    test: bool,
    draws: int,
    seed: int | None,
    jobs: int | None,
) -> None:
    """Check whether a covariance or a table is MTP2.

    The check is exact, and names the inequalities that fail. Samples usually fail it by chance
    alone, which --test allows for.

    \b
    Examples:
      cvxgrad check counts.csv
      cvxgrad check correlations.csv --signed
      cvxgrad check marks.csv --test --seed 1
    """
    if discrete is None:
        discrete = bool(source.levels) or _holds_items(source)
    data = source.counts(ordered=not signed) if discrete else source.gaussian()[0]
    if test:
        # Rows let the test allow for heavy tails, but it would count rows of items into a table.
        summarised = discrete or _holds_items(source)
        rows, arguments = (data, {}) if summarised else source.read(stream=True)
        result: Any = cg.mtp2_test(
            rows, signed=signed, draws=draws, rng=seed, n_jobs=jobs, **arguments
        )
    else:
        result = cg.check_mtp2(data, signed=signed)
    output.show(result, data.notices)


def _holds_items(source: Input) -> bool:
    data, arguments = source.with_count_column().read(stream=True)
    return not isinstance(data, cg.Covariance) and holds_items(data, arguments["weights"])


@click.command()
@click.option("--model", type=choice("mtp2", "glasso"), default="mtp2")
@click.option("--alpha", type=Number(0), help="The l1 penalty that the other tool used.")
@options.standardize
@click.option("--scaled", is_flag=True, help="PRECISION is that of the standardised columns.")
@options.tolerance
@writes()
@reads(matrix=True)
@file_argument("matrix", "PRECISION")
def certify(
    source: Input,
    output: Output,
    matrix: Path,
    model: str,
    alpha: float | None,
    standardize: bool,
    scaled: bool,
    tol: float,
) -> None:
    """Check a precision matrix from any other tool.

    FILE holds the rows or their covariance, and PRECISION the matrix in the data's units. From
    rows, the covariance has divisor n. The exit status is 1 if the certificate fails.

    \b
    Examples:
      cvxgrad certify marks.csv precision.csv --tol 1e-4
      cvxgrad certify S.csv K.csv --model glasso --alpha 0.1 --no-standardize
    """
    if model == "glasso" and alpha is None:
        raise click.UsageError("--model glasso needs the --alpha that the other tool used.")
    if scaled and not standardize:
        raise click.UsageError("--scaled and --no-standardize cannot be used together.")
    data, _ = source.gaussian()
    stated = (cg.MTP2 if model == "mtp2" else cg.GraphicalLasso)(
        alpha or 0.0, standardize=standardize
    )
    answer: Any = {"scaled_precision" if scaled else "precision": _precision(matrix, data.names)}
    certificate = stated.certify(data, tol=tol, **answer)
    output.show(certificate, [note for note in data.notices if "--n" not in note])
    if not certificate.ok:
        click.get_current_context().exit(1)


def _precision(path: Path, names: tuple[Any, ...]) -> Any:
    """The matrix as it is, right or wrong, in the order of `names` if it has the same ones."""
    square = square_table(TableFile.of(path).first_piece(whole=True), required=True)
    assert square is not None
    if square.p != len(names):
        raise cg.InputError(f"PRECISION has {square.p} columns, but the data has {len(names)}.")
    K = square.values
    if np.isnan(K).any():
        K, _ = mirrored(K)
    if set(map(loose_key, square.names)).isdisjoint(map(loose_key, names)):
        return K
    order = loose_positions(square.names, names)
    return K[order][:, order]
