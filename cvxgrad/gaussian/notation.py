"""Each model's primal, dual and optimality conditions in words, for `explain` and the check."""

from dataclasses import dataclass

from cvxgrad.certificate import Rule
from cvxgrad.explanation import Explanation, formula, in_words

DEFINITE = formula("definiteness", "K = Kᵀ ≻ 0")

LIKELIHOOD = "log det K − tr(SK)", r"\log\det K - \operatorname{tr}(SK)"
ENTROPY = formula("minimise", "−log det W − p")
VARIANCES = formula("subject to", "Wᵢᵢ = Sᵢᵢ")

# What a user's constraints and penalties add.
USER_PRIMAL = formula("less", "r(K)")
USER_DUAL = formula("with", "S + T in place of S, and c added to the objective")
USER_SYMBOLS = (
    formula("r(K)", "your penalties, and ∞ outside your constraints"),
    formula("T, c", "dual variables with r(K) ≥ tr(T K) − c for all K; (b) and (c) hold for S + T"),
)


@dataclass(frozen=True)
class Notation:
    """One way to write the bounded problem, with Uhler's conditions (a), (b) and (c)."""

    primal: tuple[Rule, ...]
    dual: tuple[Rule, ...]
    conditions: tuple[Rule, Rule, Rule]

    @classmethod
    def of(cls, penalty: str, a: str, b: str, c: str, *, constrained: bool = True) -> "Notation":
        """The `penalty` follows the likelihood. If `constrained`, the primal is subject to (a)."""
        rest = formula("", penalty)
        objective = Rule("maximise", LIKELIHOOD[0] + penalty, LIKELIHOOD[1] + rest.latex)
        conditions = (
            formula("(a) primal feasibility", a),
            formula("(b) dual feasibility", f"{VARIANCES.formula}, {b}"),
            formula("(c) complementary slackness", c),
        )
        primal = (objective, formula("subject to", a)) if constrained else (objective,)
        return cls(primal, (ENTROPY, VARIANCES, formula("", b)), conditions)


_NONPOSITIVE, _SLACK = "Kᵢⱼ ≤ 0 for i ≠ j", "(Wᵢⱼ − Sᵢⱼ) Kᵢⱼ = 0"
POSITIVE = Notation.of("", _NONPOSITIVE, "Wᵢⱼ ≥ Sᵢⱼ", _SLACK)
PENALIZED = Notation.of(
    " + Σ αᵢⱼ Kᵢⱼ over i ≠ j", _NONPOSITIVE, "Wᵢⱼ ≥ Sᵢⱼ − αᵢⱼ", "(Wᵢⱼ − Sᵢⱼ + αᵢⱼ) Kᵢⱼ = 0"
)
GRAPH = Notation.of("", "Kᵢⱼ = 0 off the edges", "Wᵢⱼ = Sᵢⱼ on the edges", _SLACK)
LASSO = Notation.of(
    " − Σ αᵢⱼ |Kᵢⱼ| over i ≠ j",
    "Kᵢⱼ = 0 where αᵢⱼ = ∞",
    "|Wᵢⱼ − Sᵢⱼ| ≤ αᵢⱼ",
    "(Wᵢⱼ − Sᵢⱼ) Kᵢⱼ = αᵢⱼ |Kᵢⱼ|",
    constrained=False,
)
BOUNDED = Notation.of(
    " − Σ max(LᵢⱼKᵢⱼ, UᵢⱼKᵢⱼ) over i ≠ j",
    "Kᵢⱼ ≤ 0 if Uᵢⱼ = ∞, ≥ 0 if Lᵢⱼ = −∞",
    "Lᵢⱼ ≤ Wᵢⱼ − Sᵢⱼ ≤ Uᵢⱼ",
    "(Wᵢⱼ − Sᵢⱼ) Kᵢⱼ = max(LᵢⱼKᵢⱼ, UᵢⱼKᵢⱼ)",
)


def symbols(standardize: bool) -> tuple[Rule, ...]:
    """What the letters stand for."""
    sample = "the sample correlation matrix" if standardize else "the sample covariance matrix"
    meanings = {
        "S": f"{sample}, of p columns",
        "K": "the precision matrix on that scale",
        "W": "the fitted covariance; at the optimum, the inverse of K",
    }
    return tuple(in_words(letter, words) for letter, words in meanings.items())


def explain(title: str, words: Notation, letters: tuple[Rule, ...], extended: bool) -> Explanation:
    """The problem in these words; if `extended`, with a user's constraints and penalties."""
    from cvxgrad.convex import own_terms

    (objective, *constraints), conditions = words.primal, (DEFINITE, *words.conditions)
    return Explanation(
        title,
        primal=(objective, *[USER_PRIMAL] * extended, *constraints),
        dual=words.dual + (USER_DUAL,) * extended,
        conditions=conditions + own_terms.RULES * extended,
        symbols=letters + USER_SYMBOLS * extended,
    )
