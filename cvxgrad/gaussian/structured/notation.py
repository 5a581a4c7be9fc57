"""The structured models in words, for `explain` and the check."""

from functools import cache

from cvxgrad.certificate import Rule
from cvxgrad.explanation import Explanation, formula, in_words, subject_to

NORM = formula("|A|₁", "Σ |Aᵢⱼ| over i ≠ j")


def _conditions(*formulas: str) -> tuple[Rule, ...]:
    """Uhler's conditions (a), (b) and (c)."""
    names = "(a) primal feasibility", "(b) dual feasibility", "(c) complementary slackness"
    return tuple(map(formula, names, formulas))


@cache
def lasso_conditions(kind: str, positive: bool) -> tuple[Rule, ...]:
    if kind == "latent":
        near = "Wᵢⱼ ≥ Sᵢⱼ − α" if positive else "|Wᵢⱼ − Sᵢⱼ| ≤ α"
        return _conditions(
            "T − L ≻ 0, L ⪰ 0" + ", Tᵢⱼ ≤ 0" * positive,
            f"Wᵢᵢ = Sᵢᵢ, {near}, W − S + βI ⪰ 0",
            "(Wᵢⱼ − Sᵢⱼ) Tᵢⱼ = α |Tᵢⱼ|, (W − S + βI) L = 0",
        )
    first = "u ≥ −α" if positive else "|u| ≤ α"
    coupled, second = ("Dᵀv", "|v| ≤ β") if kind == "fused" else ("v", "‖v‖₂ ≤ β")
    return _conditions(
        "K_g ≻ 0" + ", K_gij ≤ 0" * positive,
        f"rᵢᵢ = 0, rᵢⱼ = u + {coupled} with {first}, {second}",
        "rᵢⱼᵀkᵢⱼ = α ‖kᵢⱼ‖₁ + β P(kᵢⱼ)",
    )


def latent(title: str, positive: bool, letters: tuple[Rule, ...]) -> Explanation:
    objective = "log det(T − L) − tr(S(T − L)) − α |T|₁ − β tr L"
    own = (
        in_words("T", "the sparse precision of the columns, given the factors"),
        in_words("L", "what the factors take from it, so that K = T − L"),
        NORM,
    )
    conditions = lasso_conditions("latent", positive)
    return _explanation(title, objective, "−log det W − p", conditions, letters + own)


def joint(title: str, kind: str, positive: bool, letters: tuple[Rule, ...]) -> Explanation:
    objective = "Σ w_g [log det K_g − tr(S_g K_g)] − α Σ |K_g|₁ − β Σ P(kᵢⱼ) over i ≠ j"
    spread = "‖D k‖₁, where D takes each group from the next" if kind == "fused" else "‖k‖₂"
    own = (
        in_words("w_g", "the size of group g, over the mean size"),
        in_words("kᵢⱼ, rᵢⱼ", "that entry of each K_g, and of each w_g (W_g − S_g), as vectors"),
        formula("P(k)", spread),
        NORM,
    )
    conditions = lasso_conditions(kind, positive)
    return _explanation(title, objective, "−Σ w_g (log det W_g + p)", conditions, letters + own)


LAPLACIAN = _conditions("K 1 = 0, Kᵢⱼ ≤ 0", "W 1 = 0, Γᵢⱼ(W) ≤ Γᵢⱼ(S)", "(Γᵢⱼ(W) − Γᵢⱼ(S)) Kᵢⱼ = 0")


def laplacian(title: str, statements: tuple[Rule, ...]) -> Explanation:
    objective, entropy = "log det(K + 11ᵀ/p) − tr(S K)", "−log det(W + 11ᵀ/p) − (p − 1)"
    letters = (
        in_words("S", "the sample matrix, of p columns; for a variogram Γ, −Γ/2"),
        in_words("K", "the Laplacian: minus the weights of the edges, off its diagonal"),
        in_words("W", "at the optimum, the pseudo-inverse of K"),
        formula("Γᵢⱼ(A)", "Aᵢᵢ + Aⱼⱼ − 2Aᵢⱼ, the variogram"),
    )
    return _explanation(title, objective, entropy, LAPLACIAN, letters + statements)


def _explanation(
    title: str, objective: str, entropy: str, rules: tuple[Rule, ...], symbols: tuple[Rule, ...]
) -> Explanation:
    primal = formula("maximise", objective), *subject_to(rules[0])
    dual = formula("minimise", entropy), *subject_to(rules[1])
    return Explanation(title, primal, dual, rules, symbols)
