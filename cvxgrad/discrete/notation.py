"""The programs of the discrete models in words and symbols, for `model.explain()`."""

from cvxgrad.certificate import Rule
from cvxgrad.convex.conic.form import LETTERS, rules
from cvxgrad.convex.extension import Extension
from cvxgrad.discrete.ising.check import IsingRules
from cvxgrad.discrete.table.check import BALANCE, DIAMONDS, MASSES, TABLE_RULES
from cvxgrad.explanation import Explanation, subject_to

LIKELIHOOD = Rule(
    "maximise",
    "Σᵢ hᵢmᵢ + Σᵢ<ⱼ JᵢⱼTᵢⱼ − log Σₛ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ)",
    r"\sum_i h_i m_i + \sum_{i<j} J_{ij} T_{ij}"
    r" - \log \sum_s \exp\Big(\sum_i h_i s_i + \sum_{i<j} J_{ij} s_i s_j\Big)",
)
PSEUDO_LIKELIHOOD = Rule(
    "maximise",
    "−mean Σᵢ log(1 + exp(−2sᵢ(hᵢ + Σⱼ Jᵢⱼsⱼ)))",
    r"-\operatorname{mean} \sum_i \log\Big(1 + \exp\big(-2 s_i (h_i + \sum_j J_{ij} s_j)\big)\Big)",
)
ENTROPY = Rule("minimise", "Σ q log q, over distributions q", r"\sum_s q_s \log q_s")
BINARY_ENTROPIES = Rule(
    "minimise",
    "−mean Σᵢ H(uᵢ), over −1 ≤ u ≤ 1",
    r"-\operatorname{mean} \sum_i H(u_i), \quad -1 \le u \le 1",
)
SAMPLE_MOMENTS = Rule(
    "m, T",
    "the sample's means of sᵢ and of sᵢsⱼ",
    r"\text{the sample's means of } s_i \text{ and of } s_i s_j",
)
MODEL_MOMENTS = Rule(
    "μ, M",
    "the same means under q, which is the fitted law at the optimum",
    r"\text{the same means under } q, \text{ which is the fitted law at the optimum}",
)
PSEUDO_SYMBOLS = (
    Rule(
        "u",
        "a mean for each answer; at the optimum uᵢ = tanh(hᵢ + Σⱼ Jᵢⱼsⱼ)",
        r"\text{a mean for each answer; at the optimum } u_i = \tanh(h_i + \sum_j J_{ij} s_j)",
    ),
    Rule("H(u)", "the entropy of a spin with mean u", r"\text{the entropy of a spin with mean } u"),
    Rule(
        "m, T",
        "the sample's means of sᵢ and of 2sᵢsⱼ",
        r"\text{the sample's means of } s_i \text{ and of } 2 s_i s_j",
    ),
    Rule(
        "μ, M",
        "its means of uᵢ and of uᵢsⱼ + uⱼsᵢ",
        r"\text{its means of } u_i \text{ and of } u_i s_j + u_j s_i",
    ),
)
SIGNS = Rule("σ", "each item's sign, ±1", r"\text{each item's sign, } \pm 1")

TABLE_SYMBOLS = (
    Rule(
        "t, θ, p",
        "the sample's shares, and the log-probabilities and probabilities, on its lattice",
        r"\text{the sample's shares, and the log-probabilities and probabilities, on its lattice}",
    ),
    Rule(
        "Aθ",
        "θ(x ∧ y) + θ(x ∨ y) − θ(x) − θ(y), for each x, y that both cover x ∧ y",
        r"\theta_{x \wedge y} + \theta_{x \vee y} - \theta_x - \theta_y"
        r" \text{ for each } x, y \text{ that both cover } x \wedge y",
    ),
    Rule(
        "λ",
        "the mass moved from x and y to x ∧ y and x ∨ y",
        r"\text{the mass moved from } x, y \text{ to } x \wedge y, x \vee y",
    ),
)

EXTENDED = Rule(
    "r",
    "your penalties, and ∞ off your constraints; in the dual it tilts the sample's side",
    r"\text{your penalties, and } \infty \text{ off your constraints;"
    r" in the dual it tilts the sample's side}",
)


def ising(
    own: IsingRules, exact: bool, signed: bool, penalized: bool, extension: Extension
) -> Explanation:
    extended = bool(extension)
    objective = LIKELIHOOD if exact else PSEUDO_LIKELIHOOD
    objective = _less(objective, "α Σᵢ<ⱼ |Jᵢⱼ|", r"\alpha \sum_{i<j} |J_{ij}|", penalized)
    objective = _less(objective, "r(h, J)", "r(h, J)", extended)
    return Explanation(
        f"The Ising model, by maximum {'likelihood' if exact else 'pseudo-likelihood'}",
        primal=(objective, *subject_to(own.signs)),
        dual=(ENTROPY if exact else BINARY_ENTROPIES, *subject_to(own.means, own.moments)),
        conditions=(*own, *rules() * extended),
        symbols=(
            *((SAMPLE_MOMENTS, MODEL_MOMENTS) if exact else PSEUDO_SYMBOLS),
            *[SIGNS] * signed,
            *[EXTENDED, LETTERS] * extended,
            *extension.rules(),
        ),
    )


def table(extension: Extension) -> Explanation:
    extended = bool(extension)
    likelihood = Rule("maximise", "tᵀθ − log Σ exp θ", r"t^\top \theta - \log \sum_x e^{\theta_x}")
    entropy = Rule("minimise", "Σ p log p", r"\sum_x p_x \log p_x")
    return Explanation(
        "The MTP2 table of maximum likelihood",
        primal=(_less(likelihood, "r(θ)", r"r(\theta)", extended), *subject_to(DIAMONDS)),
        dual=(entropy, *subject_to(BALANCE, MASSES)),
        conditions=TABLE_RULES + rules() * extended,
        symbols=TABLE_SYMBOLS + (EXTENDED, LETTERS) * extended + extension.rules(),
    )


def _less(objective: Rule, text: str, latex: str, present: bool) -> Rule:
    """The objective less a term, if the model has that term."""
    if not present:
        return objective
    return Rule(objective.name, f"{objective.formula} − {text}", f"{objective.latex} - {latex}")
