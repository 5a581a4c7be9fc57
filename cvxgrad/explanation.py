"""What `model.explain()` returns: a model's primal, dual and optimality conditions."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from cvxgrad.certificate import Rule
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Displayed

# LaTeX calls these letters what Unicode does, but for its spelling of lambda.
_WORDS = {
    c: unicodedata.name(c).split()[-1].replace("LAMDA", "LAMBDA")
    for c in "αβγδεηθκλμνξπρστφψωΓΔΘΛΞΠΣΦΨΩ"
}
_GREEK = {c: f"\\{word.title() if c.isupper() else word.lower()} " for c, word in _WORDS.items()}

# What LaTeX cannot take inside \text, spelled as mathematics.
_SYMBOLS = (
    {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", "<": "<", ">": ">"}
    | {c: "\\" + c for c in "#$%&_{}"}
    | {small: f"{{}}_{letter}" for small, letter in zip("ₐᵢⱼₖ₀", "aijk0", strict=True)}
    | _GREEK
)

# The signs of a formula.
_SIGNS = (
    _GREEK
    | {"−": "-", "±": r"\pm ", "·": r"\cdot ", "∘": r"\circ ", "∧": r"\wedge ", "∨": r"\vee "}
    | {"≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "⪰": r"\succeq ", "≻": r"\succ ", "∈": r"\in "}
    | {"Σ": r"\sum ", "∇": r"\nabla ", "‖": r"\|", "‖∞": r"\|_\infty ", "∞": r"\infty "}
    | {"ᵀ": r"^\top ", "…": r"\dots ", "{": r"\{", "}": r"\}", "   ": r"\quad "}
)
_OPERATORS = ("log", "det", "exp", "tanh", "max", "min")

_TOKENS = (
    r"(?P<power>(?<=\d)e[-+]\d+)",
    r"(?P<name>{names})(?![A-Za-z0-9_])",
    r"(?P<word>[A-Za-z][A-Za-z0-9_]*)",
    r"(?P<lower>[₀-₉ₐ-ₜᵢ-ᵥⱼ]+(<[ₐ-ₜᵢ-ᵥⱼ])?|_(\*|[\d.]+))",
    r"(?P<upper>[⁻⁰¹²³⁴-⁹]+|\^-?[\d.]+)",
    r"(?P<sign>‖∞|   |.)",
)


def formula(name: str, text: str, names: Iterable[str] = ()) -> Rule:
    """A rule whose LaTeX follows from its text. `names` in it may hold any characters."""
    given = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    latex = re.sub("|".join(_TOKENS).format(names=given), _token, text)
    # Mathematics ignores spaces, so those beside words go inside them.
    latex = re.sub(r"( ?)\\text\{([^}]*)\}( ?)", r"\\text{\1\2\3}", latex)
    return Rule(name, text, latex)


def _token(match: re.Match[str]) -> str:
    text = match[0]
    match match.lastgroup:
        case "name" | "word":
            return _name(text)
        case "lower" | "upper":
            plain = unicodedata.normalize("NFKC", text).lstrip("_^").replace("−", "-")
            return ("_" if match.lastgroup == "lower" else "^") + f"{{{plain}}}"
        case "power":
            return rf"\cdot 10^{{{int(text[1:])}}}"
    return _SIGNS.get(text, text)


def _name(name: str) -> str:
    """A letter, or the name of a Greek one, may have a subscript. Other names are upright."""
    stem, _, rest = name.partition("_")
    if name in _OPERATORS:
        return f"\\{name} "
    if f"\\{stem} " in _GREEK.values():
        stem = f"\\{stem} "
    elif not re.fullmatch("[A-Za-z]", stem):
        return latex_text(name)
    return f"{stem}_{{{latex_text(rest)}}}" if rest else stem


def latex_text(text: str) -> str:
    """`text` as upright words inside a formula, whatever characters it holds."""
    runs = ("".join(run) for _, run in groupby(text, _SYMBOLS.__contains__))
    return "".join(
        "".join(map(_SYMBOLS.__getitem__, run)) if run[0] in _SYMBOLS else rf"\text{{{run}}}"
        for run in runs
    )


def in_words(name: str, words: str) -> Rule:
    """The meaning of a symbol, where it needs no formula."""
    return Rule(name, words, latex_text(words))


def subject_to(*conditions: Rule) -> tuple[Rule, ...]:
    """Optimality conditions, restated as the constraints of a program."""
    return tuple(
        Rule("" if k else "subject to", rule.formula, rule.latex)
        for k, rule in enumerate(conditions)
    )


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """A model's mathematics. `print` it for text; `latex()` gives it for slides.

    In `primal` and `dual` a rule's name is the word on the left: "maximise", "subject to" or "".
    `conditions` are the very rules that the certificate measures; `symbols` define the letters.
    """

    title: str
    primal: tuple[Rule, ...]
    dual: tuple[Rule, ...]
    conditions: tuple[Rule, ...]
    symbols: tuple[Rule, ...] = ()
    lagrangian: tuple[Rule, ...] = ()

    def _sections(self) -> list[tuple[str, tuple[Rule, ...]]]:
        sections = [
            ("Primal", self.primal),
            ("Lagrangian", self.lagrangian),
            ("Dual", self.dual),
            ("Optimality (KKT)" if self.lagrangian else "Optimality", self.conditions),
            ("Where", self.symbols),
        ]
        return [(heading, rules) for heading, rules in sections if rules]

    def report(self) -> Report:
        tables = [
            Grid((heading, ""), [(rule.name, rule.formula) for rule in rules], most=len(rules))
            for heading, rules in self._sections()
        ]
        return Report(self.title, tables)

    def latex(self) -> str:
        """One `aligned` environment, to be placed in display mathematics."""
        lines = []
        for heading, rules in self._sections():
            lines.append(rf"&\textbf{{{heading}}} &&")
            lines += [rf"&\quad {latex_text(rule.name)} && {{{rule.latex}}}" for rule in rules]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def _repr_html_(self) -> None:  # type: ignore[override]
        """Notebooks prefer HTML when there is any, and would not show the LaTeX."""

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"
