"""The manual's index and API reference leave nothing out."""

import re
from pathlib import Path
from pkgutil import resolve_name

import cvxgrad as cg

DOCS = Path(__file__).parents[1] / "docs"


def first_column(page, pattern):
    return re.findall(rf"^\| {pattern}", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)


def test_the_reference_lists_every_public_name_once():
    assert sorted(first_column("api.md", r"`cg\.(\w+)`")) == sorted(cg.__all__)


def test_every_name_in_the_reference_has_a_docstring():
    names = first_column("api.md", r"`(?:cg|cvxgrad)\.([\w.]+)`")
    assert [name for name in names if not resolve_name(f"cvxgrad.{name}").__doc__] == []


def test_the_index_lists_every_page():
    listed = first_column("index.md", r"\[[^]]+\]\((\S+\.md)\)")
    assert sorted([*listed, "index.md"]) == sorted(page.name for page in DOCS.glob("*.md"))
