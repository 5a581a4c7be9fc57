"""The structured models in words, for `explain` and the check."""

from typing import NamedTuple

from cvxgrad.certificate import Rule
from cvxgrad.explanation import Explanation, in_words, subject_to
from cvxgrad.gaussian.notation import ENTROPY


class Conditions(NamedTuple):
    """Uhler's conditions (a), (b) and (c)."""

    primal: Rule
    dual: Rule
    slackness: Rule

    @classmethod
    def of(cls, *formulas: tuple[str, str]) -> "Conditions":
        names = "(a) primal feasibility", "(b) dual feasibility", "(c) complementary slackness"
        return cls(*(Rule(name, *formula) for name, formula in zip(names, formulas, strict=True)))


NORM = Rule("|A|₁", "Σ |Aᵢⱼ| over i ≠ j", r"\sum_{i \ne j} |A_{ij}|")


def latent_conditions(positive: bool) -> Conditions:
    signs = (", Tᵢⱼ ≤ 0", r",\ T_{ij} \le 0") if positive else ("", "")
    near = (
        ("Wᵢⱼ ≥ Sᵢⱼ − α", r"W_{ij} \ge S_{ij} - \alpha")
        if positive
        else ("|Wᵢⱼ − Sᵢⱼ| ≤ α", r"|W_{ij} - S_{ij}| \le \alpha")
    )
    return Conditions.of(
        ("T − L ≻ 0, L ⪰ 0" + signs[0], r"T - L \succ 0,\ L \succeq 0" + signs[1]),
        (
            f"Wᵢᵢ = Sᵢᵢ, {near[0]}, W − S + βI ⪰ 0",
            rf"W_{{ii}} = S_{{ii}},\ {near[1]},\ W - S + \beta I \succeq 0",
        ),
        (
            "(Wᵢⱼ − Sᵢⱼ) Tᵢⱼ = α |Tᵢⱼ|, (W − S + βI) L = 0",
            r"(W_{ij} - S_{ij}) T_{ij} = \alpha |T_{ij}|,\ (W - S + \beta I) L = 0",
        ),
    )


def latent(title: str, positive: bool, letters: tuple[Rule, ...]) -> Explanation:
    objective = Rule(
        "maximise",
        "log det(T − L) − tr(S(T − L)) − α |T|₁ − β tr L",
        r"\log\det(T - L) - \operatorname{tr}(S(T - L)) - \alpha |T|_1 - \beta \operatorname{tr} L",
    )
    own = (
        in_words("T", "the sparse precision of the columns, given the factors"),
        in_words("L", "what the factors take from it, so that K = T − L"),
        NORM,
    )
    return _explanation(title, objective, ENTROPY, latent_conditions(positive), letters + own)


def joint_conditions(fused: bool, positive: bool) -> Conditions:
    signs = (", K_gij ≤ 0", r",\ K_{gij} \le 0") if positive else ("", "")
    first = ("u ≥ −α", r"u \ge -\alpha") if positive else ("|u| ≤ α", r"|u| \le \alpha")
    second = (
        ("Dᵀv", "|v| ≤ β", r"D^\top v", r"|v| \le \beta")
        if fused
        else ("v", "‖v‖₂ ≤ β", "v", r"\|v\|_2 \le \beta")
    )
    return Conditions.of(
        ("K_g ≻ 0" + signs[0], r"K_g \succ 0" + signs[1]),
        (
            f"rᵢᵢ = 0, rᵢⱼ = u + {second[0]} with {first[0]}, {second[1]}",
            rf"r_{{ii}} = 0,\ r_{{ij}} = u + {second[2]},\ {first[1]},\ {second[3]}",
        ),
        (
            "rᵢⱼᵀkᵢⱼ = α ‖kᵢⱼ‖₁ + β P(kᵢⱼ)",
            r"r_{ij}^\top k_{ij} = \alpha \|k_{ij}\|_1 + \beta P(k_{ij})",
        ),
    )


def joint(title: str, fused: bool, positive: bool, letters: tuple[Rule, ...]) -> Explanation:
    objective = Rule(
        "maximise",
        "Σ w_g [log det K_g − tr(S_g K_g)] − α Σ |K_g|₁ − β Σ P(kᵢⱼ) over i ≠ j",
        r"\sum_g w_g [\log\det K_g - \operatorname{tr}(S_g K_g)] - \alpha \sum_g |K_g|_1"
        r" - \beta \sum_{i \ne j} P(k_{ij})",
    )
    entropy = Rule("minimise", "−Σ w_g (log det W_g + p)", r"-\sum_g w_g (\log\det W_g + p)")
    own = (
        in_words("w_g", "the size of group g, over the mean size"),
        in_words("kᵢⱼ, rᵢⱼ", "that entry of each K_g, and of each w_g (W_g − S_g), as vectors"),
        Rule("P(k)", "‖Dk‖₁, where D takes each group from the next", r"\sum_g |k_{g+1} - k_g|")
        if fused
        else Rule("P(k)", "‖k‖₂", r"\|k\|_2"),
        NORM,
    )
    return _explanation(title, objective, entropy, joint_conditions(fused, positive), letters + own)


LAPLACIAN = Conditions.of(
    ("K1 = 0, Kᵢⱼ ≤ 0", r"K \mathbf{1} = 0,\ K_{ij} \le 0"),
    ("W1 = 0, Γᵢⱼ(W) ≤ Γᵢⱼ(S)", r"W \mathbf{1} = 0,\ \Gamma_{ij}(W) \le \Gamma_{ij}(S)"),
    ("(Γᵢⱼ(W) − Γᵢⱼ(S)) Kᵢⱼ = 0", r"(\Gamma_{ij}(W) - \Gamma_{ij}(S)) K_{ij} = 0"),
)


def laplacian(title: str, statements: tuple[Rule, ...]) -> Explanation:
    ones = r"\mathbf{1}\mathbf{1}^\top / p"
    objective = Rule(
        "maximise",
        "log det(K + 11ᵀ/p) − tr(SK)",
        rf"\log\det(K + {ones}) - \operatorname{{tr}}(SK)",
    )
    entropy = Rule("minimise", "−log det(W + 11ᵀ/p) − (p − 1)", rf"-\log\det(W + {ones}) - (p - 1)")
    letters = (
        in_words("S", "the sample matrix, of p columns; for a variogram Γ, −Γ/2"),
        in_words("K", "the Laplacian: minus the weights of the edges, off its diagonal"),
        in_words("W", "at the optimum, the pseudo-inverse of K"),
        Rule("Γᵢⱼ(A)", "Aᵢᵢ + Aⱼⱼ − 2Aᵢⱼ, the variogram", "A_{ii} + A_{jj} - 2 A_{ij}"),
    )
    return _explanation(title, objective, entropy, LAPLACIAN, letters + statements)


def _explanation(
    title: str, objective: Rule, entropy: Rule, conditions: Conditions, symbols: tuple[Rule, ...]
) -> Explanation:
    primal = objective, *subject_to(conditions.primal)
    return Explanation(
        title, primal, (entropy, *subject_to(conditions.dual)), (*conditions,), symbols
    )
