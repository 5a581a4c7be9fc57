"""CVXPY expressions and constraints as formulas."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.certificate import Rule
from cvxgrad.convex.affine import stored
from cvxgrad.convex.linear import positions
from cvxgrad.convex.recognition import atom_name
from cvxgrad.explanation import formula, latex_text

# {0} is the first argument, and {1} the second.
FORMULAS = {
    "abs": "|{0}|",
    "norm1": "‖{0}‖₁",
    "norm_inf": "‖{0}‖∞",
    "nuclear": "‖{0}‖_*",
    "sum_squares": "‖{0}‖²",
    "trace": "tr({0})",
    "log_det": "log det({0})",
    "inequality": "{0} ≤ {1}",
    "equality": "{0} = {1}",
    "nonneg": "{0} ≥ 0",
    "zero": "{0} = 0",
    "psd": "{0} ⪰ 0",
    "soc": "‖{1}‖₂ ≤ {0}",
}
RENAMED = {"diag_vec": "diag", "diag_mat": "diag", "maximum": "max", "minimum": "min"}

# The number that an atom takes beside its arguments.
SETTINGS = {"huber": "M", "norm": "p", "sum_largest": "k", "lambda_sum_largest": "k"}

# These change an array's shape or what CVXPY knows of it, and not its entries.
TRANSPARENT = {"promote", "broadcast_to", "reshape", "conj", "symmetric_wrap", "psd_wrap"}
TRANSPARENT |= {"nonneg_wrap", "nonpos_wrap"}

# An array with more entries than this gets a letter.
LONGEST = 4

MOST_SUMMANDS = 12

SUM, PRODUCT, POWER, ATOM = range(4)


class Printer:
    """Constant `arrays` have the user's own names, or letters that no variable has."""

    def __init__(self, sources: Sequence[Any]) -> None:
        leaves = [
            each for source in sources for each in (*source.parameters(), *source.constants())
        ]
        self.arrays = {each.name(): stored(each) for each in leaves if _has_name(each)}
        self.names = {*self.arrays, *(v.name() for source in sources for v in source.variables())}
        self.positions: set[str] = set()

    def __call__(self, node: Any, level: int = SUM) -> str:
        """The formula, in brackets if it binds less tightly than `level`."""
        text, own = self._formula(node)
        return text if own >= level else f"({text})"

    def rule(self, name: str, text: str, label: str = "") -> Rule:
        """Some text that this printer made, with its LaTeX."""
        rule = formula(name, text, self.names)
        if not label:
            return rule
        return Rule(name, f"{text}   [{label}]", rf"{rule.latex} \quad [{latex_text(label)}]")

    def _formula(self, node: Any) -> tuple[str, int]:
        if _has_name(node):
            self.names.add(node.name())
            return node.name(), ATOM
        if isinstance(node, cp.Constant):
            return self._constant(node.value)
        kind, first = atom_name(node), node.args[0]
        if kind in TRANSPARENT:
            return self._formula(first)
        if kind in ("addexpression", "negexpression") or _negative_factor(node):
            return self._sum(node)
        match kind:
            case "multiply":
                return self._multiple(*node.args)
            case "mulexpression":
                return self._product(*node.args), PRODUCT
            case "divexpression":
                return f"{self(first, PRODUCT)} / {self(node.args[1], POWER)}", PRODUCT
            case "transpose" if first.ndim < 2 or first.is_symmetric():
                return self._formula(first)
            case "transpose":
                return f"{self(first, ATOM)}ᵀ", POWER
            case "index" | "special_index":
                return f"{self(first, ATOM)}[{self._key(node)}]", ATOM
            case "square":
                return f"{self(first, ATOM)}²", POWER
            case "power":
                return f"{self(first, ATOM)}^{float(node.p.value):g}", POWER
            case "norm" if node.axis is None:
                return f"‖{self(first)}‖" + ("₂" if node.p == 2 else f"_{float(node.p):g}"), ATOM
            case "inequality" if first.is_constant():  # CVXPY stores x ≥ b as b ≤ x.
                return f"{self(node.args[1])} ≥ {self(first)}", SUM
            case "sum" if node.axis is None:
                return self._total(first)
        return self._call(node, kind), POWER if kind == "sum_squares" else ATOM

    def _total(self, node: Any) -> tuple[str, int]:
        """CVXPY writes tr(AB) as the sum of A ∘ Bᵀ."""
        if atom_name(node) == "multiply" and atom_name(node.args[1]) == "transpose":
            return f"tr({self._product(node.args[0], node.args[1].args[0])})", ATOM
        return f"Σ {self(node, POWER)}", PRODUCT

    def _call(self, node: Any, kind: str) -> str:
        arguments, axis = [self(each) for each in node.args], getattr(node, "axis", None)
        if kind == "sum_squares" and arguments.pop() != "1":
            kind, arguments = "quad_over_lin", [self(each) for each in node.args]
        if kind in FORMULAS and (axis is None or kind == "soc"):
            return FORMULAS[kind].format(*arguments)
        if kind in SETTINGS:
            setting = getattr(node, SETTINGS[kind])
            arguments.append(_number(getattr(setting, "value", setting)))
        if axis is not None and not isinstance(node, cp.Constraint):
            arguments.append(f"axis={axis}")
        name = type(node).__name__ if isinstance(node, cp.Constraint) else RENAMED.get(kind, kind)
        return f"{name}({', '.join(arguments)})"

    def _sum(self, node: Any) -> tuple[str, int]:
        summands, parts = list(_summands(node, 1)), []
        for sign, each in summands[:MOST_SUMMANDS]:
            text, level = self._formula(each)
            if level == SUM:
                text, level = f"({text})", ATOM
            if text.startswith("−"):
                sign, text = -sign, text[1:]
            if text != "0":
                parts.append((sign, text, level))
        if len(summands) > MOST_SUMMANDS:
            parts.append((1, "…", ATOM))
        (sign, first, level), *rest = parts or [(1, "0", ATOM)]
        others = "".join(f" {'+' if k > 0 else '−'} {text}" for k, text, _ in rest)
        return "−" * (sign < 0) + first + others, SUM if rest or sign < 0 else level

    def _multiple(self, first: Any, second: Any) -> tuple[str, int]:
        """A product entry by entry."""
        if _is_number(second) and not _is_number(first):
            first, second = second, first
        left, right = self._factor(first), self(second, PRODUCT)
        if "1" in (left, right):
            return self._formula(second if left == "1" else first)
        between = " " if _is_number(first) or first.size == 1 else " ∘ "
        return left + between + right, PRODUCT

    def _product(self, first: Any, second: Any) -> str:
        """A product of matrices."""
        left = self._factor(first)
        if first.ndim == 1:
            left = "Σ" if left == "1" else f"{self(first, ATOM)}ᵀ"
        return f"{left} {self(second, POWER)}"

    def _factor(self, node: Any) -> str:
        """A sum would seem to run over the next factor too."""
        text = self(node, PRODUCT)
        return f"({text})" if text.startswith("Σ") else text

    def _constant(self, value: Any) -> tuple[str, int]:
        if not sparse.issparse(value):
            value = np.asarray(value)
            if value.size and value.min() == value.max():
                return _number(value.max()), ATOM
            is_short = value.ndim == 1 and value.size <= LONGEST
            if is_short and all(float(f"{each:.3g}") == each for each in value):
                return f"({', '.join(map(_number, value))})", ATOM
        if value.ndim == 2 and value.shape[0] == value.shape[1]:
            level = float(value.diagonal()[0])
            if level and _equal(value, level * sparse.eye_array(value.shape[0])):
                return ("I", ATOM) if level == 1 else (f"{_number(level)} I", PRODUCT)
        return self._letter(value)

    def _key(self, node: Any) -> str:
        if atom_name(node) == "index":
            return node.name().rpartition("[")[2][:-1]
        keys = [np.asarray(k) for k in (node.key if isinstance(node.key, tuple) else (node.key,))]
        if all(key.dtype != object and key.size <= LONGEST for key in keys):
            return ", ".join(str(key.tolist()) for key in keys)
        name, _ = self._letter(positions(node.args[0].shape)[node.key], are_positions=True)
        self.positions.add(name)
        return name

    def _letter(self, value: Any, are_positions: bool = False) -> tuple[str, int]:
        for name, known in self.arrays.items():
            if (name in self.positions) != are_positions:
                continue
            if _equal(known, value):
                return name, ATOM
            if _equal(np.transpose(known), value):
                return f"{name}ᵀ", POWER
        letters = "ABCDEFGHMNPQR" if value.ndim > 1 else "abcdeghmnpqr"
        alphabet = chain(letters, (f"{letters[0]}_{k}" for k in count(1)))
        self.names.add(name := next(each for each in alphabet if each not in self.names))
        self.arrays[name] = value
        return name, ATOM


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


def _number(value: Any) -> str:
    text = f"{abs(float(value)):.6g}".replace("inf", "∞")
    return "−" + text if value < 0 else text


def _has_name(node: Any) -> bool:
    return isinstance(node, cp.Variable | cp.Parameter) or bool(getattr(node, "_name", None))


def _is_number(node: Any) -> bool:
    if type(node).__name__ == "Promote":
        return True
    value = node.value if isinstance(node, cp.Constant | cp.Parameter) else None
    return value is not None and not sparse.issparse(value) and np.ptp(value) == 0


def _equal(first: Any, second: Any) -> bool:
    if np.shape(first) != second.shape:
        return False
    if sparse.issparse(first) or sparse.issparse(second):
        return not (sparse.coo_array(first) - sparse.coo_array(second)).count_nonzero()
    return bool(np.allclose(first, second, rtol=1e-12, atol=0))
