"""Where a command's result goes: standard output, and the files that were asked for."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from cvxgrad.cli.documents import document, plain
from cvxgrad.cli.options import Decorator, Destination, bundled
from cvxgrad.cli.wording import in_options
from cvxgrad.report.blocks import Report
from cvxgrad.report.text import printable
from cvxgrad.util.atomic import replacing

FORMULA_STARTS = ("=", "+", "-", "@")
PLOT_DPI = 150


@dataclass(frozen=True)
class Output:
    as_json: bool = False
    plot: Path | None = None
    save: Path | None = None
    edges: Path | None = None
    graphml: Path | None = None

    def __post_init__(self) -> None:
        require_distinct(self.plot, self.save, self.edges, self.graphml)

    def show(
        self,
        result: Any,
        notices: Sequence[str] = (),
        remark: str = "",
        rows: Any = None,
        **figures: float,
    ) -> None:
        """Write the files, and then print `result`, which is a fit or has a `report` like one.

        The text ends with `remark`, and the JSON holds the same in `figures`. The plot shows
        any `rows` beside the fit.
        """
        notices = list(dict.fromkeys([*notices, *getattr(result, "notices", ())]))
        notify(notices)
        if self.save:
            result.save(self.save)
        if self.edges:
            header = ("source", "target", result.strength_name)
            write_csv(self.edges, header, result.graph.edges(data="weight"))
        if self.graphml:
            _write_graphml(self.graphml, result.graph)
        if self.plot:
            with replacing(self.plot) as draft:
                figure = result.plot() if rows is None else result.plot(data=rows)
                figure.savefig(draft, dpi=PLOT_DPI, bbox_inches="tight")
        if self.as_json:
            print_json(document(result) | figures | {"notices": notices})
        else:
            click.echo(_for_terminal(result.report(), notices).text())
            if remark:
                click.echo(f"\n{remark}")


def require_distinct(*outputs: Path | None) -> None:
    """Refuse to write one file twice, or over a file that the command reads."""
    given = click.get_current_context().params
    read = [given[name] for name in ("path", "fit", "matrix") if given.get(name)]
    taken = [Path(path).resolve() for path in read]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise click.UsageError(f"{str(path)!r} is already in use by this command.")
        taken.append(path.resolve())


def notify(notices: Iterable[str]) -> None:
    for notice in notices:
        click.echo(f"Note: {printable(in_options(notice))}", err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(plain(value), allow_nan=False))


def _for_terminal(report: Report, notices: Sequence[str]) -> Report:
    """Without the notices, which went to standard error, and with advice given as options."""
    blocks = [block for block in report.blocks if not (isinstance(block, str) and block in notices)]
    return replace(report, blocks=[in_options(b) if isinstance(b, str) else b for b in blocks])


def write_csv(path: Path | None, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """UTF-8, to `path` or to standard output. A spreadsheet takes no text for a formula."""
    with ExitStack() as stack:
        file = sys.stdout
        if path is None and isinstance(file, io.TextIOWrapper) and not file.isatty():
            file.reconfigure(encoding="utf-8")  # As in a file that is named, in any locale.
        if path is not None:
            draft = stack.enter_context(replacing(path))
            file = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if len(text) > 1 and text.lstrip().startswith(FORMULA_STARTS) else text


def _write_graphml(path: Path, graph: Any) -> None:
    import networkx

    # An id may hold no spaces, and XML has no way to write most control characters.
    ids = {name: f"n{j}" for j, name in enumerate(graph)}
    graph = networkx.relabel_nodes(graph, ids)
    networkx.set_node_attributes(graph, {ids[name]: printable(name) for name in ids}, "label")
    with replacing(path) as draft:
        networkx.write_graphml(graph, draft)


JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
PLOT = click.option(
    "--plot",
    type=Destination(".png", ".pdf", ".svg", ".jpg", ".jpeg"),
    help="Draw the result in this PNG, PDF, SVG or JPEG file.",
)
SAVE = click.option("--save", type=Destination(), help="Save the fit, for sample and score.")
EDGES = click.option("--edges", type=Destination(), help="Write the graph as a CSV edge list.")
GRAPHML = click.option("--graphml", type=Destination(), help="Write the graph as GraphML.")


def writes(*, save: bool = False, graph: bool = False) -> Decorator:
    """Give a command the options for its result, as its argument `output`."""
    return bundled("output", Output, JSON, PLOT, *[SAVE] * save, *[EDGES, GRAPHML] * graph)
