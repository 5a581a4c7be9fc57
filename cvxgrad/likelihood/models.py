"""`Likelihood`: a model from a function that states a concave log-likelihood in CVXPY."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from cvxgrad.certificate import Rule
from cvxgrad.convex.notation import explanation_of
from cvxgrad.data.counts import Counts
from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation, in_words
from cvxgrad.inference.tuning import Tunable
from cvxgrad.likelihood.fit import LikelihoodFit
from cvxgrad.likelihood.instance import LikelihoodInstance
from cvxgrad.likelihood.program import Program, Stated, state
from cvxgrad.likelihood.rows import Sample, as_sample
from cvxgrad.likelihood.scoring import require_shared_variables
from cvxgrad.likelihood.tuning import LikelihoodTuning
from cvxgrad.model import Model


@dataclass(frozen=True, eq=False)
class Likelihood(Model[LikelihoodFit], Tunable):
    """The model whose log-likelihood `function` states in CVXPY. Use it as a decorator.

    The function takes what was given to `fit`, or a resample of the same type. It returns `loglik`,
    a concave expression with an entry for each row or one number, or else `loglik` and a list of
    constraints. Its variables are the parameters, by their names. The objective is the sum of
    `loglik`, less any penalty.

    Rows are the first axis of an array, a sparse matrix, a frame or a `Table`, or of each of those
    in a tuple or a dictionary. `missing` concerns the columns that the function reads, and may also
    be "keep". A column that is named as the `weights` is not passed on.

    Args:
        name: by default the function's.
        alpha: multiplies the penalties given to `penalized`. `penalty_path` chooses it.
    """

    function: Callable[[Any], Any] | None = field(
        default=None, repr=False, metadata={"saved": False}
    )
    _: KW_ONLY
    name: str = ""
    alpha: float = 1.0
    settings: Mapping[int, Any] = field(default_factory=dict, repr=False, metadata={"saved": False})

    def __post_init__(self) -> None:
        if not callable(self.function) and (self.function is not None or not self.name):
            raise InputError(
                "Likelihood takes a function from the data to a CVXPY expression; "
                f"got a {type(self.function).__name__}."
            )
        if not 0 <= self.alpha < float("inf"):
            raise InputError(f"alpha must be finite and at least 0; got {self.alpha!r}.")
        name = getattr(self.function, "__name__", type(self.function).__name__)
        vars(self).update(name=self.name or name.strip("<>"))

    def state(self, data: Any) -> Stated:
        """What the function makes of the data."""
        if self.function is None:
            raise InputError(
                f"A saved fit does not hold the function {self.name}, which is code. State the "
                "model again, and pass it as in fit.logpdf(rows, model=model)."
            )
        return state(self.function, data, self.settings)

    def sample(self, data: Any, missing: str = "raise", weights: Any = None) -> Sample:
        """The data with its weights, and without the rows that `missing` drops."""
        return as_sample(data, missing, weights, lambda part: self.state(part).contents())

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> LikelihoodInstance:
        return LikelihoodInstance(Program.of(self, self.sample(data, missing, weights)))

    def rows(self, data: Any, missing: str, weights: Any) -> Any:
        """The data in the form in which it is resampled."""
        if isinstance(data, Covariance | Counts):
            return data
        program = self.bind(data, missing, weights).program
        if program.nobs is None:
            raise InputError("Resampling needs the rows, or a cg.Covariance with its n.")
        require_shared_variables(program, "Resampling")
        return program.sample

    def tuning(self, data: Any, missing: str, weights: Any) -> LikelihoodTuning:
        program = replace(self, alpha=1.0).bind(data, missing, weights).program
        if program.penalty is None:
            raise InputError("A path needs a penalty. Add one with model.penalized(lambda p: ...).")
        size = sum(variable.size for variable in program.penalty.variables())
        return LikelihoodTuning(program.model, program.sample, missing, program.nobs, size, program)

    def explain(
        self, data: Any = None, *, missing: str = "raise", weights: Any = None
    ) -> Explanation:
        """The primal, the Lagrangian, the dual and the KKT conditions.

        With `data` they are in the function's own terms. Without, they are in the general form.
        """
        title = f"Likelihood {self.name}"
        if data is not None:
            return explanation_of(self.bind(data, missing, weights).program.terms, title)
        return Explanation(title, _PRIMAL, _DUAL, _CONDITIONS, _SYMBOLS)


_BALANCE = Rule("stationarity", "c = Σₖ Aₖᵀyₖ", r"c = \sum_k A_k^\top y_k")
_PRIMAL = (Rule("maximise", "cᵀx − Σₖ fₖ(Aₖx + bₖ)", r"c^\top x - \sum_k f_k(A_k x + b_k)"),)
_DUAL = (
    Rule("minimise", "Σₖ [fₖ*(yₖ) − bₖᵀyₖ]", r"\sum_k [f_k^*(y_k) - b_k^\top y_k]"),
    replace(_BALANCE, name="subject to"),
)
_CONDITIONS = (
    _BALANCE,
    Rule("each term", "yₖ ∈ ∂fₖ(Aₖx + bₖ)", r"y_k \in \partial f_k(A_k x + b_k)"),
)
_SYMBOLS = (
    in_words("fₖ", "a convex term or a constraint; explain(data) shows those of this model"),
    in_words("fₖ*", "its Fenchel conjugate"),
)
