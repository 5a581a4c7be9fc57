"""A g-model's primal, dual and optimality conditions, in words and in LaTeX."""

from collections.abc import Sequence

from cvxgrad.certificate import Rule
from cvxgrad.convex.conic import form
from cvxgrad.convex.extension import Extension
from cvxgrad.explanation import Explanation, in_words, latex_text, subject_to
from cvxgrad.gradient import check
from cvxgrad.gradient.penalties import split_smooth
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.terms.base import Term

MEAN = r"\operatorname{mean}_i"
MAP = Rule(
    "g, G",
    "g = ∇ψ = g₀ + Σₐ θₐgₐ,  G = ∇²ψ = G₀ + Σₐ θₐGₐ; g₀ and G₀ are the held terms",
    r"g = \nabla\psi = g_0 + \sum_a \theta_a g_a, \quad "
    r"G = \nabla^2\psi = G_0 + \sum_a \theta_a G_a",
)
BOUND = Rule(
    "M",
    "M(θ) = M₀ + Σₐ θₐMₐ ⪯ G(x) for every x, with θ split by sign where it matters",
    r"M(\theta) = M_0 + \sum_a \theta_a M_a \preceq G(x) \text{ for every } x",
)
OPTIMUM = Rule(
    "u, Z",
    "at the optimum uᵢ = ∇h(g(xᵢ)), Zᵢ = G(xᵢ)⁻¹, and θ multiplies Stein's identity",
    r"u_i = \nabla h(g(x_i)), \; Z_i = G(x_i)^{-1} \text{ at the optimum, where } \theta"
    r" \text{ multiplies Stein's identity}",
)
PULL = Rule(
    "multipliers",
    "tr(ΛMₐ), plus those of the weights' domains, less the slope of any penalty",
    r"\operatorname{tr}(\Lambda M_a) + \text{those of } \Theta - \text{the slope of any penalty}",
)


def explain(terms: Sequence[Term], reference: Reference, extension: Extension) -> Explanation:
    """The problem that these terms make, with the very rules that the check measures."""
    penalty = (" − r(θ)", r" - r(\theta)") if extension else ("", "")
    held = any(term.held is not None for term in terms)
    objective = Rule(
        "maximise",
        "meanᵢ [log q(g(xᵢ)) + log det G(xᵢ)]" + penalty[0],
        MEAN + r" [\log q(g(x_i)) + \log\det G(x_i)]" + penalty[1],
    )
    offsets = extension or any(term.weight_domain == "simplex" for term in terms)
    bound = Rule(
        "minimise",
        "meanᵢ [h*(uᵢ) − log det Zᵢ"
        + " + tr(ZᵢG₀) − uᵢᵀg₀" * held
        + "] − m + tr(Λ (M₀ − floor · I))"
        + " + bᵀy" * bool(offsets),
        MEAN
        + r" [h^*(u_i) - \log\det Z_i"
        + r" + \operatorname{tr}(Z_i G_0) - u_i^\top g_0" * held
        + r"] - m + \operatorname{tr}(\Lambda (M_0 - \mathrm{floor} \cdot I))"
        + r" + b^\top y" * bool(offsets),
    )
    parts = ", ".join(
        f"{term.label} ({'held' if term.held is not None else term.weight_domain})"
        for term in terms
    )
    symbols = [
        in_words("θ", f"the weights of {parts}"),
        in_words("Θ", "the domains in those brackets"),
        in_words("m", "the number of variables"),
        MAP,
        BOUND,
        in_words("floor", "the least curvature allowed anywhere, which makes g onto"),
        in_words("Λ", "the multiplier of the convexity constraint"),
        Rule(
            "h",
            f"h = −log q for q = {reference}, and h* is its conjugate",
            rf"h = -\log q, \; q = {latex_text(str(reference))}, \; h^* \text{{ is its conjugate}}",
        ),
        OPTIMUM,
        PULL,
    ]
    if extension:
        symbols.append(in_words("r", "your penalties, and infinite outside your constraints"))
    if offsets:
        symbols.append(in_words("b, y", "the other constraints' constants and multipliers"))
    conic = bool(split_smooth(extension, terms)[1])
    return Explanation(
        "g-model",
        (objective, *subject_to(check.CONVEXITY, check.WEIGHTS)),
        (bound, *subject_to(check.STEIN, check.MULTIPLIERS)),
        check.RULES + form.rules() * conic,
        (*symbols, *extension.rules(), *[form.LETTERS] * conic),
    )
