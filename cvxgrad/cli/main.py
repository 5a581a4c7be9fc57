"""The `cvxgrad` command, and the one place where an error becomes a message."""

import io
import itertools
import re
import sys
import warnings
from typing import Any

import click

from cvxgrad.cli import checks, demo, densities, graphs, report, saved, structured
from cvxgrad.cli.wording import in_options
from cvxgrad.errors import CvxgradError
from cvxgrad.report.text import printable

NUMBERED = {"--header": "--header-lines", "--edges": "--edge-count"}


class Refusal(click.ClickException):
    """Exits as a usage error does, which leaves the status 1 to mean a failed certificate."""

    exit_code = 2


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--header` is a switch and `--edges` names a file, unless numbers follow them."""
        args = list(args)
        for i, (arg, following) in enumerate(itertools.pairwise([*args, ""])):
            flag, equals, value = arg.partition("=")
            if flag in NUMBERED and re.fullmatch(r"\d+(,\d+)*", value if equals else following):
                args[i] = NUMBERED[flag] + equals + value
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # Its encoding may lack Greek letters.
                stream.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except CvxgradError as error:
            raise Refusal(printable(in_options(str(error)))) from error
        except MemoryError as error:
            raise Refusal("There is not enough memory. Use fewer rows or columns.") from error


def _show_warning(message: Any, *args: Any, **kwargs: Any) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)


@click.group(
    cls=Commands,
    commands=[
        graphs.mtp2,
        graphs.glasso,
        graphs.stepwise,
        structured.latent,
        structured.joint,
        structured.laplacian,
        graphs.ising,
        report.report,
        checks.check,
        checks.certify,
        densities.gmodel,
        densities.scan,
        densities.density,
        saved.sample,
        saved.score,
        demo.demo,
    ],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
)
@click.version_option(package_name="cvxgrad")
def main() -> None:
    """Maximum likelihood, with a certificate that the fit is the maximum.

    A FILE is CSV, TSV, a workbook, Parquet, or from SPSS, Stata or SAS; - is standard input.
    Results go to standard output, and notices to standard error.

    \b
    Examples:
      cvxgrad demo
      cvxgrad mtp2 marks.csv --plot graph.png
      cvxgrad density athletes.xlsx --save fit.json
      cvxgrad sample fit.json -n 1000 > synthetic.csv
    """
