"""Builds the manual: `sphinx-build --fail-on-warning docs OUT`.

The pages are plain Markdown, so that they also read well on a git host. The hooks here derive what
only Sphinx needs: the navigation from index.md's tables, and the reference from api.md's. The build
also runs the lessons, to show their outputs, and fails if one of them does.
"""

import inspect
import os
import re
import shutil
from importlib.metadata import version as installed_version
from pathlib import Path
from pkgutil import resolve_name

from cvxgrad import Fit

project = "cvxgrad"
release = installed_version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
highlight_language = "text"
smartquotes_action = "De"  # No curly quotes: docstrings quote the strings that options take.

nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_merge_streams = True
os.environ.pop("MPLBACKEND", None)  # With a backend of its own, a lesson would show no figures.

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False

default_role = "literal"
toc_object_entries_show_parents = "hide"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]  # A line may describe several.

# Their members are described once, and not again under each subclass.
SHARED_BASES = "Model, Fit, Term, RidgeTerm, Reference, BaseException, Sequence, Mapping"

LESSONS = "../examples/lessons"

SECTION = re.compile(r"^(?=## )", re.MULTILINE)
PAGE_ROW = re.compile(r"^\| \[([^]]+)\]\(([\w-]+)\.md\)", re.MULTILINE)
NAME_ROW = re.compile(r"^\| `(cg|cvxgrad)\.([\w.]+)`", re.MULTILINE)


def navigation(section):
    """A section of index.md, followed by the sidebar entries for the pages in its table."""
    entries = "".join(f"{title} <{page}>\n" for title, page in PAGE_ROW.findall(section))
    caption = section.partition("\n")[0].removeprefix("## ")
    toctree = f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n\n"
    return section + toctree if entries else section


def reference(section):
    """A section of api.md, followed by the docstrings of the names in its table."""
    entries = "".join(autodoc(f"cvxgrad.{name}") for _, name in NAME_ROW.findall(section))
    linked = NAME_ROW.sub(r"| {py:obj}`\1.\2 <cvxgrad.\2>`", section)
    return f"{linked}\n```{{eval-rst}}\n{entries}```\n\n" if entries else section


def autodoc(path):
    target = resolve_name(path)
    if inspect.ismodule(target):
        imported = "   :imported-members:\n" if hasattr(target, "__all__") else ""
        return f".. automodule:: {path}\n   :members:\n{imported}\n"
    if inspect.isclass(target):
        options = f"   :members:\n   :inherited-members: {SHARED_BASES}\n"
        return f".. autoclass:: {path}\n{options}\n"
    return f".. autofunction:: {path}\n\n"


def lessons(section):
    """A section of teaching.md, with its lessons as pages of the manual."""
    linked = section.replace(f"]({LESSONS}/", "](lessons/")
    toctree = "```{toctree}\n:hidden:\n:glob:\n\nlessons/*\n```\n\n"
    return linked + toctree if linked != section else section


def copy_lessons(app, config):
    """Sphinx reads only its own folder."""
    shutil.rmtree(copies := Path(app.srcdir, "lessons"), ignore_errors=True)
    shutil.copytree(Path(app.srcdir, LESSONS), copies, ignore=shutil.ignore_patterns(".*"))


def expand_page(app, page, source):
    if expand := {"index": navigation, "api": reference, "teaching": lessons}.get(page):
        source[0] = "".join(map(expand, SECTION.split(source[0])))


def as_restructured_text(app, what, name, target, options, lines):
    """Keep a docstring's indented formulas as they are, and its | and * as mathematics."""
    paragraphs, in_section = [], False
    for paragraph in "\n".join(lines).split("\n\n"):
        indented = paragraph.startswith("    ")
        if not indented:
            in_section = bool(re.match(r"\w+:\n", paragraph))
        if indented and not in_section:
            paragraphs.append(f"::\n\n{paragraph}")
        else:
            paragraphs.append(re.sub(r"`[^`]+`\w?|[|*]", escaped, paragraph))
    lines[:] = "\n\n".join(paragraphs).split("\n")


def escaped(match):
    text = match[0]
    if not text.startswith("`"):
        return "\\" + text
    # reStructuredText needs a break between code and a letter that follows it, as in `Term`s.
    return text if text.endswith("`") else f"{text[:-1]}\\ {text[-1]}"


def public_signature(app, what, name, target, options, signature, returns):
    """Users construct no fit, and `subject_to` and `penalized` set a model's extension for them."""
    if not (signature and inspect.isclass(target)):
        return None
    if issubclass(target, Fit):
        return "", None
    own = re.sub(r"(, )?extension=Extension\(.*?\(\)\)", "", signature)
    return re.sub(r"(, )?\*\)$", ")", own), returns


def setup(app):
    app.connect("config-inited", copy_lessons)
    app.connect("autodoc-process-signature", public_signature)
    app.connect("source-read", expand_page)
    app.connect("autodoc-process-docstring", as_restructured_text, priority=400)  # Before napoleon.
