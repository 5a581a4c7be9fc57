"""A g-model's primal, dual and optimality conditions, in words and in LaTeX."""

from collections.abc import Sequence

from cvxgrad.certificate import Rule
from cvxgrad.convex import own_terms
from cvxgrad.convex.extension import Extension
from cvxgrad.explanation import Explanation, formula, in_words, subject_to
from cvxgrad.gradient import check
from cvxgrad.gradient.penalties import split_smooth
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.terms.base import Term

MEANINGS = (
    in_words("Θ", "the domains in those brackets"),
    in_words("m", "the number of variables"),
    formula("g, G", "g = ∇ψ = g₀ + Σₐ θₐgₐ,   G = ∇²ψ = G₀ + Σₐ θₐGₐ; g₀, G₀ are the held terms"),
    formula("M", "G(x) ⪰ M(θ) = M₀ + Σₐ θₐMₐ for every x, with θ split by sign where it matters"),
    in_words("floor", "the least curvature allowed anywhere, which makes g onto"),
    in_words("Λ", "the multiplier of the convexity constraint"),
    formula("u, Z", "at the optimum uᵢ = ∇h(g(xᵢ)), Zᵢ = G(xᵢ)⁻¹; θ multiplies Stein's identity"),
    formula("multipliers", "tr(ΛMₐ), plus those of Θ, less the slope of any penalty"),
)


def explain(terms: Sequence[Term], reference: Reference, extension: Extension) -> Explanation:
    """The problem that these terms make, with the very rules that the check measures."""
    held = any(term.held is not None for term in terms)
    offsets = extension or any(term.weight_domain == "simplex" for term in terms)
    objective = "meanᵢ [log q(g(xᵢ)) + log det G(xᵢ)]" + " − r(θ)" * bool(extension)
    each_row = "h*(uᵢ) − log det Zᵢ" + " + tr(ZᵢG₀) − uᵢᵀg₀" * held
    bound = f"meanᵢ [{each_row}] − m + tr(Λ (M₀ − floor · I))" + " + bᵀy" * bool(offsets)
    parts = ", ".join(
        f"{term.label} ({'held' if term.held is not None else term.weight_domain})"
        for term in terms
    )
    symbols = [
        in_words("θ", f"the weights of {parts}"),
        *MEANINGS,
        _starred("h", f"h = −log q for q = {reference}, and h* is its conjugate", [str(reference)]),
    ]
    if extension:
        symbols.append(in_words("r", "your penalties, and infinite outside your constraints"))
    if offsets:
        symbols.append(in_words("b, y", "the other constraints' constants and multipliers"))
    conic = bool(split_smooth(extension, terms)[1])
    return Explanation(
        "g-model",
        (formula("maximise", objective), *subject_to(check.CONVEXITY, check.WEIGHTS)),
        (_starred("minimise", bound), *subject_to(check.STEIN, check.MULTIPLIERS)),
        check.RULES + own_terms.RULES * conic,
        (*symbols, *extension.rules()),
    )


def _starred(name: str, text: str, names: Sequence[str] = ()) -> Rule:
    """`formula`, with the star of the conjugate h* raised."""
    return Rule(name, text, formula(name, text, names).latex.replace("h*", "h^*"))
