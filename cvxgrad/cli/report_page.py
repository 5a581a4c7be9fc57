"""One HTML page that needs no other file, runs no script, and keeps users' text as text."""

import base64
import html
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from cvxgrad.report.blocks import Grid
from cvxgrad.report.text import printable

# A table with more rows than this starts folded.
MAX_OPEN_ROWS = 32

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #22262b; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1.2rem; overflow-wrap: break-word; }
h1 { font-size: 1.7rem; line-height: 1.25; }
h2 { font-size: 1.25rem; margin-top: 2.5rem; border-bottom: 1px solid #e3e6ea; }
nav a { margin-right: 1rem; color: #2166ac; }
p { max-width: 48rem; }
img { display: block; max-width: 100%; margin: 1.2rem auto; }
summary { cursor: pointer; color: #2166ac; }
details, .scroll { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: 0.85rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #e3e6ea; }
th { border-bottom-color: #8a9099; vertical-align: bottom; }
"""


@dataclass(frozen=True)
class Html:
    """Markup. Any other part of a page is text."""

    markup: str


def page(title: str, lead: str, sections: Mapping[str, Sequence[Html | str]]) -> str:
    """The whole document, with a link to each section."""
    links = " ".join(f'<a href="#s{k}">{_text(name)}</a>' for k, name in enumerate(sections))
    body = "\n".join(
        f'<h2 id="s{k}">{_text(name)}</h2>\n{_markup(parts)}'
        for k, (name, parts) in enumerate(sections.items())
    )
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(title)}</title>\n<style>{STYLE}</style>\n</head>\n<body>\n"
        f"<h1>{_text(title)}</h1>\n<p>{_text(lead)}</p>\n<nav>{links}</nav>\n{body}\n"
        "</body>\n</html>\n"
    )


def picture(figure: Any, description: str) -> Html:
    """A matplotlib figure as vector graphics, which a reader can save. The figure is closed."""
    import matplotlib.pyplot as plt

    svg = io.BytesIO()
    with plt.rc_context({"svg.hashsalt": "cvxgrad"}):  # The same seed then gives the same file.
        figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    plt.close(figure)
    data = base64.b64encode(svg.getvalue()).decode()
    return Html(f'<img alt="{_text(description)}" src="data:image/svg+xml;base64,{data}">')


def table(columns: dict[str, Any]) -> Html:
    """All the rows of these columns, with numbers rounded for reading."""
    rows = [list(map(_rounded, row)) for row in zip(*columns.values(), strict=True)]
    markup = Grid([name.replace("_", " ") for name in columns], rows, most=len(rows)).html()
    if len(rows) > MAX_OPEN_ROWS:
        return Html(f"<details><summary>All {len(rows):,} rows</summary>{markup}</details>")
    return Html(f'<div class="scroll">{markup}</div>')


def _rounded(cell: Any) -> Any:
    """Three decimals, or three digits of a small number."""
    if not isinstance(cell, Real) or isinstance(cell, Integral):
        return cell
    return round(float(cell), 3) if abs(float(cell)) >= 0.01 else float(f"{cell:.3g}")


def _markup(parts: Iterable[Html | str]) -> str:
    return "\n".join(x.markup if isinstance(x, Html) else f"<p>{_text(x)}</p>" for x in parts)


def _text(text: str) -> str:
    return html.escape(printable(text))
