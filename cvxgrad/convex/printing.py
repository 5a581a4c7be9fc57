"""CVXPY expressions and constraints as formulas, in text or in LaTeX."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.affine import stored
from cvxgrad.convex.decomposition import atom_name
from cvxgrad.explanation import latex_text

GREEK = (
    "alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi pi rho sigma tau phi psi omega"
)

# Each formula in text and in LaTeX. {0} is the first argument, and {1} the second.
FORMULAS = {
    "abs": ("|{0}|", r"\left|{0}\right|"),
    "norm1": ("‖{0}‖₁", r"\left\|{0}\right\|_1"),
    "norm_inf": ("‖{0}‖∞", r"\left\|{0}\right\|_\infty"),
    "nuclear": ("‖{0}‖_*", r"\left\|{0}\right\|_*"),
    "sum_squares": ("‖{0}‖²", r"\left\|{0}\right\|^2"),
    "trace": ("tr({0})", r"\operatorname{{tr}}\left({0}\right)"),
    "log_det": ("log det({0})", r"\log\det\left({0}\right)"),
    "inequality": ("{0} ≤ {1}", r"{0} \le {1}"),
    "reversed": ("{1} ≥ {0}", r"{1} \ge {0}"),
    "equality": ("{0} = {1}", "{0} = {1}"),
    "nonneg": ("{0} ≥ 0", r"{0} \ge 0"),
    "zero": ("{0} = 0", "{0} = 0"),
    "psd": ("{0} ⪰ 0", r"{0} \succeq 0"),
    "soc": ("‖{1}‖₂ ≤ {0}", r"\left\|{1}\right\|_2 \le {0}"),
}
RENAMED = {"diag_vec": "diag", "diag_mat": "diag", "maximum": "max", "minimum": "min"}

# These change an array's shape or what CVXPY knows of it, and not its entries.
TRANSPARENT = {"promote", "broadcast_to", "reshape", "conj", "symmetric_wrap", "psd_wrap"}
TRANSPARENT |= {"nonneg_wrap", "nonpos_wrap"}

# An array with more entries than this gets a letter.
LONGEST = 4

MOST_SUMMANDS = 12

SUM, PRODUCT, ATOM = range(3)


class Letters:
    """The names of constant arrays: the user's own, or letters that no variable has."""

    def __init__(self, sources: list[Any]) -> None:
        leaves = [
            each for source in sources for each in (*source.parameters(), *source.constants())
        ]
        named = [each for each in leaves if isinstance(each, cp.Parameter) or _own_name(each)]
        self.arrays = {each.name(): stored(each) for each in named}
        self.given = {*self.arrays, *(v.name() for source in sources for v in source.variables())}

    def __call__(self, value: Any) -> tuple[str, bool]:
        """An array's name, and whether that is its transpose's."""
        for name, known in self.arrays.items():
            for transposed, candidate in enumerate((known, np.transpose(known))):
                if _equal(candidate, value):
                    return name, bool(transposed)
        name = next(
            each for each in _alphabet(value.ndim) if each not in {*self.arrays, *self.given}
        )
        self.arrays[name] = value
        return name, False


class Printer:
    def __init__(self, letters: Letters, latex: bool) -> None:
        self.letters, self.latex = letters, latex

    def __call__(self, node: Any, level: int = SUM) -> str:
        """The formula, in brackets if it binds less tightly than `level`."""
        text, own = self._formula(node)
        return text if own >= level else self._bracketed(text)

    def name(self, name: str) -> str:
        if not self.latex:
            return name
        stem, _, rest = name.partition("_")
        if stem.lower() in GREEK.split() and (stem.islower() or stem[0] in "GDTLXPSO"):
            stem = "\\" + (stem if stem.islower() or stem == "Tau" else stem.title()).replace(
                "Tau", "tau"
            )
        elif not (len(stem) == 1 and stem.isascii() and stem.isalpha()):
            return latex_text(name)
        return f"{{{stem}}}" + (f"_{{{latex_text(rest)}}}" if rest else "")

    def _either(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def _bracketed(self, text: str) -> str:
        return self._either(f"({text})", rf"\left({text}\right)")

    def _formula(self, node: Any) -> tuple[str, int]:
        if isinstance(node, cp.Variable | cp.Parameter) or _own_name(node):
            return self.name(node.name()), ATOM
        if isinstance(node, cp.Constant):
            return self._constant(node.value)
        kind, first = atom_name(node), node.args[0]
        if kind in TRANSPARENT:
            return self._formula(first)
        if kind in ("addexpression", "negexpression") or _negative_factor(node):
            return self._sum(node)
        match kind:
            case "multiply" | "mulexpression":
                return self._product(first, node.args[1], entrywise=kind == "multiply")
            case "divexpression":
                return f"{self(first, PRODUCT)} / {self(node.args[1], ATOM)}", PRODUCT
            case "transpose" if first.ndim < 2 or first.is_symmetric():
                return self._formula(first)
            case "transpose":
                return self._either("{}ᵀ", r"{{{}}}^\top").format(self(first, ATOM)), ATOM
            case "index" | "special_index":
                return f"{self(first, ATOM)}[{self._key(node)}]", ATOM
            case "square" | "power":
                p = f"{float(node.p.value):g}"
                return self._either(
                    "{}" + ("²" if p == "2" else f"^{p}"), f"{{{{{{}}}}}}^{{{{{p}}}}}"
                ).format(self(first, ATOM)), ATOM
            case "sum" if node.axis is None:
                return self._total(first)
        return self._call(node, kind), ATOM

    def _total(self, node: Any) -> tuple[str, int]:
        """CVXPY writes tr(AB) as the sum of A ∘ Bᵀ."""
        if atom_name(node) == "multiply" and atom_name(node.args[1]) == "transpose":
            product = self._product(node.args[0], node.args[1].args[0], entrywise=False)[0]
            return FORMULAS["trace"][self.latex].format(product), ATOM
        return self._either("Σ ", r"\sum ") + self(node, ATOM), PRODUCT

    def _call(self, node: Any, kind: str) -> str:
        arguments, axis = [self(each) for each in node.args], getattr(node, "axis", None)
        if kind == "inequality" and _reads_backwards(node):
            kind = "reversed"
        if kind == "sum_squares" and float(node.args[1].value) != 1:
            kind = "quad_over_lin"
        if kind == "norm" and axis is None:
            p = f"{float(node.p):g}"
            text = f"‖{arguments[0]}‖" + ("₂" if p == "2" else f"_{p}")
            return self._either(text, rf"\left\|{arguments[0]}\right\|_{{{p}}}")
        if kind in FORMULAS and (axis is None or kind == "soc"):
            return FORMULAS[kind][self.latex].format(*arguments)
        arguments = arguments[:1] if kind == "sum_squares" else arguments
        arguments += [self._number(float(getattr(k, "value", k))) for k in _settings(node, kind)]
        if axis is not None and not isinstance(node, cp.Constraint):
            arguments.append(self._either(f"axis={axis}", latex_text(f"axis={axis}")))
        name = type(node).__name__ if isinstance(node, cp.Constraint) else RENAMED.get(kind, kind)
        return self._either(name, latex_text(name)) + self._bracketed(", ".join(arguments))

    def _sum(self, node: Any) -> tuple[str, int]:
        minus, parts = self._either("−", "-"), []
        summands = list(_summands(node, 1))
        for sign, each in summands[:MOST_SUMMANDS]:
            text = self(each, PRODUCT)
            if text.startswith(minus):
                sign, text = -sign, text[1:]
            if text != "0":
                parts.append(f"{'+' if sign > 0 else minus} {text}")
        parts += [self._either("+ …", r"+ \dots")] * (len(summands) > MOST_SUMMANDS)
        text = " ".join(parts).removeprefix("+ ") or "0"
        text = minus + text[2:] if text.startswith(f"{minus} ") else text
        if len(parts) == 1 and len(summands) > 1:  # The others were zeros.
            return text, SUM if " " in text or text.startswith(minus) else ATOM
        return text, PRODUCT if len(parts) < 2 and not text.startswith(minus) else SUM

    def _product(self, first: Any, second: Any, entrywise: bool) -> tuple[str, int]:
        if entrywise and _is_number(second) and not _is_number(first):
            first, second = second, first
        left, right = self(first, PRODUCT), self(second, PRODUCT if entrywise else ATOM)
        if not entrywise and first.ndim == 1:
            if _is_number(first) and left == "1":
                return self._either("Σ ", r"\sum ") + right, PRODUCT
            left = self._either("{}ᵀ", r"{{{}}}^\top").format(self(first, ATOM))
        if entrywise and "1" in (left, right):
            return self._formula(second if left == "1" else first)
        if left.startswith(("Σ", r"\sum")):
            left = self._bracketed(left)
        arrays = entrywise and not (_is_number(first) or _is_number(second) or first.size == 1)
        between = self._either(" ∘ ", r" \circ ") if arrays else self._either(" ", r"\,")
        return left + between + right, PRODUCT

    def _constant(self, value: Any) -> tuple[str, int]:
        if not sparse.issparse(value):
            value = np.asarray(value)
            if value.size and value.min() == value.max():
                return self._number(float(value.max())), ATOM
            if value.ndim == 1 and value.size <= LONGEST and _is_short(value):
                return self._bracketed(", ".join(map(self._number, value))), ATOM
        if value.ndim == 2 and value.shape[0] == value.shape[1]:
            level = float(value.diagonal()[0])
            if level and _equal(value, level * sparse.eye_array(value.shape[0])):
                return ("I", ATOM) if level == 1 else (f"{self._number(level)} I", PRODUCT)
        name, transposed = self.letters(value)
        return self.name(name) + self._either("ᵀ", r"^\top") * transposed, ATOM

    def _number(self, value: float) -> str:
        text = f"{value + 0.0:.6g}"
        if self.latex:
            return re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text).replace("inf", r"\infty")
        return "−" + text[1:] if value < 0 else text

    def _key(self, node: Any) -> str:
        if atom_name(node) == "index":
            return node.name().rpartition("[")[2][:-1]
        keys = [np.asarray(k) for k in (node.key if isinstance(node.key, tuple) else (node.key,))]
        if all(key.dtype != object and key.size <= LONGEST for key in keys):
            return ", ".join(str(key.tolist()) for key in keys)
        taken = np.arange(node.args[0].size).reshape(node.args[0].shape)[node.key]
        return self.name(self.letters(Positions(taken))[0])


class Positions(np.ndarray):
    """The flat positions of some entries of an array."""

    def __new__(cls, positions: Any) -> "Positions":
        return np.asarray(positions).view(cls)


def _summands(node: Any, sign: int) -> Iterator[tuple[int, Any]]:
    kind = type(node).__name__
    if kind in ("AddExpression", "Promote") or (kind == "Sum" and not node.args[0].ndim):
        for argument in node.args:
            yield from _summands(argument, sign)
    elif kind == "NegExpression":
        yield from _summands(node.args[0], -sign)
    elif _negative_factor(node):
        parts = [each for _, each in _summands(node.args[0], 1)]
        yield -sign, cp.sum(sum(parts[1:], parts[0]))
    else:
        yield sign, node


def _negative_factor(node: Any) -> bool:
    """Whether this is a sum of arrays that all have minus signs, which are better outside it."""
    if type(node).__name__ != "Sum" or node.axis is not None:
        return False
    return all(k < 0 and each.shape == node.args[0].shape for k, each in _summands(node.args[0], 1))


def _reads_backwards(inequality: Any) -> bool:
    """CVXPY stores x ≥ b as b ≤ x."""
    return inequality.args[0].is_constant()


def _settings(node: Any, kind: str) -> list[Any]:
    """The numbers that an atom takes beside its arguments."""
    names = {"huber": "M", "norm": "p", "sum_largest": "k", "lambda_sum_largest": "k"}
    return [getattr(node, names[kind])] if kind in names else []


def _own_name(node: Any) -> bool:
    return isinstance(node, cp.Constant) and bool(getattr(node, "_name", None))


def _is_number(node: Any) -> bool:
    if type(node).__name__ == "Promote":
        return True
    value = node.value if isinstance(node, cp.Constant | cp.Parameter) else None
    return value is not None and not sparse.issparse(value) and np.ptp(value) == 0


def _is_short(value: Any) -> bool:
    return all(float(f"{each:.3g}") == each for each in value)


def _equal(first: Any, second: Any) -> bool:
    if np.shape(first) != second.shape or isinstance(first, Positions) != isinstance(
        second, Positions
    ):
        return False
    if sparse.issparse(first) or sparse.issparse(second):
        return not (sparse.coo_array(first) - sparse.coo_array(second)).count_nonzero()
    return bool(np.allclose(first, second, rtol=1e-12, atol=0))


def _alphabet(ndim: int) -> Iterator[str]:
    letters = "ABCDEFGHMNPQR" if ndim > 1 else "abcdeghmnpqr"
    yield from letters
    yield from (f"{letters[0]}_{k}" for k in count(1))
