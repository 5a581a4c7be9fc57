"""Each model's primal, dual and optimality conditions in words, for `explain` and the check."""

from dataclasses import dataclass

from cvxgrad.certificate import Rule
from cvxgrad.explanation import Explanation, in_words

DEFINITE = Rule("definiteness", "K = Kᵀ ≻ 0", r"K = K^\top \succ 0")

LIKELIHOOD = "log det K − tr(SK)", r"\log\det K - \operatorname{tr}(SK)"
ENTROPY = Rule("minimise", "−log det W − p", r"-\log\det W - p")
VARIANCES = Rule("subject to", "Wᵢᵢ = Sᵢᵢ", r"W_{ii} = S_{ii}")

# What a user's constraints and penalties add.
USER_PRIMAL = Rule("less", "r(K)", "r(K)")
USER_DUAL = Rule(
    "with",
    "S + T in place of S, and c added to the objective",
    r"S + T \text{ in place of } S, \text{ and } c \text{ added to the objective}",
)
USER_SYMBOLS = (
    Rule(
        "r(K)",
        "your penalties, and ∞ outside your constraints",
        r"\text{your penalties, and } \infty \text{ outside your constraints}",
    ),
    Rule(
        "T, c",
        "dual variables with r(K) ≥ tr(TK) − c for all K; (b) and (c) hold for S + T",
        r"r(K) \ge \operatorname{tr}(TK) - c \text{ for all } K;"
        r"\text{ (b) and (c) hold for } S + T",
    ),
)


@dataclass(frozen=True)
class Notation:
    """One way to write the bounded problem, with Uhler's conditions (a), (b) and (c)."""

    primal: tuple[Rule, ...]
    dual: tuple[Rule, ...]
    conditions: tuple[Rule, Rule, Rule]


def _conditions(
    a: tuple[str, str], b: tuple[str, str], c: tuple[str, str]
) -> tuple[Rule, Rule, Rule]:
    return (
        Rule("(a) primal feasibility", *a),
        Rule("(b) dual feasibility", f"Wᵢᵢ = Sᵢᵢ, {b[0]}", rf"W_{{ii}} = S_{{ii}},\ {b[1]}"),
        Rule("(c) complementary slackness", *c),
    )


_SLACK = "(Wᵢⱼ − Sᵢⱼ) Kᵢⱼ = 0", r"(W_{ij} - S_{ij}) K_{ij} = 0"
_NONPOSITIVE = "Kᵢⱼ ≤ 0 for i ≠ j", r"K_{ij} \le 0 \quad (i \ne j)"
_ABOVE = "Wᵢⱼ ≥ Sᵢⱼ", r"W_{ij} \ge S_{ij}"
POSITIVE = Notation(
    (Rule("maximise", *LIKELIHOOD), Rule("subject to", *_NONPOSITIVE)),
    (ENTROPY, VARIANCES, Rule("", *_ABOVE)),
    _conditions(_NONPOSITIVE, _ABOVE, _SLACK),
)

_SHRUNK = "Wᵢⱼ ≥ Sᵢⱼ − αᵢⱼ", r"W_{ij} \ge S_{ij} - \alpha_{ij}"
PENALIZED = Notation(
    (
        Rule(
            "maximise",
            f"{LIKELIHOOD[0]} + Σ αᵢⱼ Kᵢⱼ over i ≠ j",
            LIKELIHOOD[1] + r" + \sum_{i \ne j} \alpha_{ij} K_{ij}",
        ),
        Rule("subject to", *_NONPOSITIVE),
    ),
    (ENTROPY, VARIANCES, Rule("", *_SHRUNK)),
    _conditions(
        _NONPOSITIVE,
        _SHRUNK,
        ("(Wᵢⱼ − Sᵢⱼ + αᵢⱼ) Kᵢⱼ = 0", r"(W_{ij} - S_{ij} + \alpha_{ij}) K_{ij} = 0"),
    ),
)

_ABSENT = "Kᵢⱼ = 0 off the edges", r"K_{ij} = 0 \quad (ij \notin E)"
_MATCHED = "Wᵢⱼ = Sᵢⱼ on the edges", r"W_{ij} = S_{ij} \quad (ij \in E)"
GRAPH = Notation(
    (Rule("maximise", *LIKELIHOOD), Rule("subject to", *_ABSENT)),
    (ENTROPY, VARIANCES, Rule("", *_MATCHED)),
    _conditions(_ABSENT, _MATCHED, _SLACK),
)

_NEAR = "|Wᵢⱼ − Sᵢⱼ| ≤ αᵢⱼ", r"|W_{ij} - S_{ij}| \le \alpha_{ij}"
LASSO = Notation(
    (
        Rule(
            "maximise",
            f"{LIKELIHOOD[0]} − Σ αᵢⱼ |Kᵢⱼ| over i ≠ j",
            LIKELIHOOD[1] + r" - \sum_{i \ne j} \alpha_{ij} |K_{ij}|",
        ),
    ),
    (ENTROPY, VARIANCES, Rule("", *_NEAR)),
    _conditions(
        ("Kᵢⱼ = 0 where αᵢⱼ = ∞", r"K_{ij} = 0 \quad (\alpha_{ij} = \infty)"),
        _NEAR,
        ("(Wᵢⱼ − Sᵢⱼ) Kᵢⱼ = αᵢⱼ |Kᵢⱼ|", r"(W_{ij} - S_{ij}) K_{ij} = \alpha_{ij} |K_{ij}|"),
    ),
)

_PRICE = "max(LᵢⱼKᵢⱼ, UᵢⱼKᵢⱼ)", r"\max(L_{ij} K_{ij}, U_{ij} K_{ij})"
_SIGNS = (
    "Kᵢⱼ ≤ 0 if Uᵢⱼ = ∞, ≥ 0 if Lᵢⱼ = −∞",
    r"K_{ij} \le 0 \ (U_{ij} = \infty),\quad K_{ij} \ge 0 \ (L_{ij} = -\infty)",
)
_BETWEEN = "Lᵢⱼ ≤ Wᵢⱼ − Sᵢⱼ ≤ Uᵢⱼ", r"L_{ij} \le W_{ij} - S_{ij} \le U_{ij}"
BOUNDED = Notation(
    (
        Rule(
            "maximise",
            f"{LIKELIHOOD[0]} − Σ {_PRICE[0]} over i ≠ j",
            LIKELIHOOD[1] + r" - \sum_{i \ne j} " + _PRICE[1],
        ),
        Rule("subject to", *_SIGNS),
    ),
    (ENTROPY, VARIANCES, Rule("", *_BETWEEN)),
    _conditions(
        _SIGNS,
        _BETWEEN,
        (f"(Wᵢⱼ − Sᵢⱼ) Kᵢⱼ = {_PRICE[0]}", "(W_{ij} - S_{ij}) K_{ij} = " + _PRICE[1]),
    ),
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
