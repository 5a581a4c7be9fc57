"""What `model.explain()` returns: a model's primal, dual and optimality conditions."""

from dataclasses import dataclass

from cvxgrad.certificate import Rule
from cvxgrad.conic import form
from cvxgrad.display import Displayed, Grid, Report

_SPECIAL = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim "}


def latex_text(text: str) -> str:
    """`text` as upright words inside a formula, whatever characters it holds."""

    def escaped(c: str) -> str:
        if c in _SPECIAL or c in "#$%&_{}<>":
            symbol = _SPECIAL.get(c, c if c in "<>" else "\\" + c)
            return "}" + symbol + r"\text{"
        return c

    return (r"\text{" + "".join(map(escaped, text)) + "}").replace(r"\text{}", "")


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

    def _sections(self) -> list[tuple[str, tuple[Rule, ...]]]:
        extended = any(rule in self.conditions for rule in form.rules())
        sections = [
            ("Primal", self.primal),
            ("Dual", self.dual),
            ("Optimality", self.conditions),
            ("Where", self.symbols + (form.LETTERS,) * extended),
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
            lines += [rf"&\quad {latex_text(rule.name)} && {rule.latex}" for rule in rules]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def _repr_html_(self) -> None:  # type: ignore[override]
        """Notebooks prefer HTML when there is any, and would not show the LaTeX."""

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"
