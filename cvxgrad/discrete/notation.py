"""The programs of the discrete models in words and symbols, for `model.explain()`."""

from cvxgrad.convex.extension import Extension
from cvxgrad.convex.own_terms import RULES
from cvxgrad.discrete.ising.check import IsingRules
from cvxgrad.discrete.table.check import BALANCE, DIAMONDS, MASSES, TABLE_RULES
from cvxgrad.explanation import Explanation, formula, in_words, subject_to

LIKELIHOOD = "Σᵢ hᵢmᵢ + Σᵢ<ⱼ JᵢⱼTᵢⱼ − log Σₛ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ)"
PSEUDO_LIKELIHOOD = "−mean Σᵢ log(1 + exp(−2sᵢ(hᵢ + Σⱼ Jᵢⱼsⱼ)))"

ENTROPY = formula("minimise", "Σ q log q, over distributions q")
BINARY_ENTROPIES = formula("minimise", "−mean Σᵢ H(uᵢ), over −1 ≤ u ≤ 1")

EXACT_SYMBOLS = (
    formula("m, T", "the sample means of sᵢ and of sᵢsⱼ"),
    formula("μ, M", "the same means under q, which is the fitted law at the optimum"),
)
PSEUDO_SYMBOLS = (
    formula("u", "the mean of each answer; at the optimum uᵢ = tanh(hᵢ + Σⱼ Jᵢⱼsⱼ)"),
    in_words("H(u)", "the entropy of a spin with mean u"),
    formula("m, T", "the sample means of sᵢ and of 2sᵢsⱼ"),
    formula("μ, M", "the sample means of uᵢ and of uᵢsⱼ + uⱼsᵢ"),
)
SIGNS = formula("σ", "the sign of each item, ±1")

TABLE_SYMBOLS = (
    in_words(
        "t, θ, p",
        "the sample's shares, and the log-probabilities and probabilities, on its lattice",
    ),
    formula("Aθ", "θ(x ∧ y) + θ(x ∨ y) − θ(x) − θ(y), for each x, y that both cover x ∧ y"),
    formula("λ", "the mass moved from x and y to x ∧ y and x ∨ y"),
)

EXTENDED = formula(
    "r", "your penalties, and ∞ off your constraints; in the dual it tilts the side of the sample"
)


def ising(
    own: IsingRules, exact: bool, signed: bool, penalized: bool, extension: Extension
) -> Explanation:
    extended = bool(extension)
    objective = LIKELIHOOD if exact else PSEUDO_LIKELIHOOD
    objective += " − α Σᵢ<ⱼ |Jᵢⱼ|" * penalized + " − r(h, J)" * extended
    symbols = EXACT_SYMBOLS if exact else PSEUDO_SYMBOLS
    return Explanation(
        f"The Ising model, by maximum {'likelihood' if exact else 'pseudo-likelihood'}",
        primal=(formula("maximise", objective), *subject_to(own.signs)),
        dual=(ENTROPY if exact else BINARY_ENTROPIES, *subject_to(own.means, own.moments)),
        conditions=(*own, *RULES * extended),
        symbols=symbols + (SIGNS,) * signed + (EXTENDED,) * extended + extension.rules(),
    )


def table(extension: Extension) -> Explanation:
    extended = bool(extension)
    objective = "tᵀθ − log Σ exp θ" + " − r(θ)" * extended
    return Explanation(
        "The MTP2 table of maximum likelihood",
        primal=(formula("maximise", objective), *subject_to(DIAMONDS)),
        dual=(formula("minimise", "Σ p log p"), *subject_to(BALANCE, MASSES)),
        conditions=TABLE_RULES + RULES * extended,
        symbols=TABLE_SYMBOLS + (EXTENDED,) * extended + extension.rules(),
    )
