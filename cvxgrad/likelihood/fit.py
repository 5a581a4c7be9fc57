"""The fit of a user's likelihood."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.fit import Density, Fit
from cvxgrad.inference.nested import NOT_NESTED, Nesting, Testable
from cvxgrad.inference.uncertainty import listed
from cvxgrad.likelihood.local import Local
from cvxgrad.likelihood.nested import nesting
from cvxgrad.likelihood.program import Program
from cvxgrad.likelihood.rows import Sample
from cvxgrad.likelihood.scoring import require_scorable
from cvxgrad.likelihood.uncertainty import LikelihoodErrors, uncertainty
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array
from cvxgrad.util.threads import one_thread

# Other rows would change the log-likelihood by a far larger share, and another order by far less.
SAME_LOGLIK = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodFit(Fit, Density, Testable):
    """A fitted `Likelihood`. `params` holds each variable, by its name.

    `df` counts the directions that the data decide and no constraint or kink of a penalty holds.
    Under a smooth penalty it is the effective number, which need not be whole.

    Attributes:
        penalty: what was taken off `loglik` to make the objective; None without a penalty.
        active: the labels of the inequalities that bind.
        data: the data, not copied. It is neither saved nor pickled, so this is then None.
        unscorable: in a saved fit, why it cannot score new rows; "" if it can.
    """

    df: float  # type: ignore[assignment]
    penalty: float | None = None
    active: tuple[str, ...] = ()
    unscorable: str | None = None
    data: Sample | None = field(default=None, metadata={"saved": False})

    is_users_own: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return f"Likelihood {self.model.name}".strip()

    def findings(self) -> Sequence[Block]:
        binding = [f"Binding: {listing(self.active)}."] if self.active else []
        return [Grid.of(self.to_dict()), *binding]

    def to_dict(self) -> dict[str, Any]:
        """A row for each entry of each parameter."""
        return listed(self.params)

    @one_thread()
    def logpdf(self, rows: Any, *, model: Any = None) -> Array:
        """The function's `loglik` of each of these rows, at the estimates.

        A loaded fit needs its `model` again.

        Raises:
            InputError: if `loglik` is one number, the function has a variable for each row, or a
                row's `loglik` depends on the other rows, as when columns are standardised inside.
        """
        model = self._model(model)
        if self._unscorable:
            raise InputError(self._unscorable)
        stated = model.state((sample := model.sample(rows)).data)
        if not stated.suits(self.params) or stated.loglik.size != sample.count:
            raise InputError(
                "On these rows the function has other variables than the fit has, or no loglik "
                "for each row. Give its variables sizes that do not depend on the data."
            )
        return np.nan_to_num(stated.at(self.params), nan=-np.inf, neginf=-np.inf, posinf=np.inf)

    @one_thread()
    def uncertainty(
        self, data: Any = None, *, model: Any = None, weights: Any = None, **options: Any
    ) -> LikelihoodErrors:
        """Standard errors and intervals, by a `method` that holds, or an error that says why not.

            "sandwich"      from the rows' scores; the model need not be exactly right
            "information"   from the curvature; loglik must be the true log-likelihood
            "profile"       where the likelihood has fallen by a cut-off; they keep to constraints
            "bootstrap"     from refits to resampled rows

        The default, "auto", is the sandwich if there are five rows for each parameter, and else the
        information. Where an inequality binds or nearly binds, it is the profile, with a simulated
        cut-off. Under a penalty, or with a loss that is not smooth, it is the bootstrap.

        A loaded fit needs its `model`, `data` and `weights` again, and an unpickled one the last
        two. The other options are `draws`, `rng`, `n_jobs` and `progress`.
        """
        program = self._program(data, weights, model)
        return uncertainty(self, program, **options)

    @property
    def standard_errors(self) -> Mapping[str, Any]:
        """Those of `uncertainty()`, keyed like `params`."""
        return self._errors.standard_errors

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """name → (lower, upper): the confidence intervals of `uncertainty()`."""
        return self._errors.intervals(level)

    def nested_in(self, larger: Any, data: Any, weights: Any) -> Nesting:
        if not isinstance(larger, LikelihoodFit):
            raise InputError(f"{NOT_NESTED} Both must be fits of a Likelihood.")
        return nesting(*(Local(fit._program(data, weights), fit.params) for fit in (self, larger)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimates and the certificate. The function is code, and is left out."""
        Fit.save(self._without_data(), path)

    def __getstate__(self) -> bytes:
        return Fit.__getstate__(self._without_data())

    def __repr__(self) -> str:
        verdict = "certified" if self.certificate.ok else "NOT certified"
        return f"<{self.title}: {listing(self.params)}, loglik {self.loglik:.6f}, {verdict}>"

    @cached_property
    def _errors(self) -> LikelihoodErrors:
        if self.penalty is not None or (found := self.uncertainty()).penalized:
            raise InputError(
                "A penalty, or a bound on a loss that is not smooth, biases the estimates, so they "
                "have no standard errors or confidence intervals. fit.uncertainty() shows how they "
                "vary."
            )
        return found

    @cached_property
    def _unscorable(self) -> str:
        if self.unscorable is not None:
            return self.unscorable
        try:
            require_scorable(self._program(None, None), self.params)
        except InputError as error:
            return str(error)
        return ""

    def _without_data(self) -> "LikelihoodFit":
        return replace(self, data=None, unscorable=self._unscorable)

    def _model(self, given: Any) -> Any:
        if given is not None and type(given) is not type(self.model):
            raise InputError(f"model must be the Likelihood that was fitted; got {given!r}.")
        if given is not None and given.name != self.model.name:
            raise InputError(f"This is a fit of {self.model.name}, and not of {given.name}.")
        return self.model if given is None else replace(given, alpha=self.model.alpha)

    def _program(self, data: Any, weights: Any, model: Any = None) -> Program:
        """The program again, if it is still the one that was fitted."""
        model = self._model(model)
        if data is None and self.data is None:
            raise InputError("A loaded or unpickled fit does not hold its data. Pass it again.")
        dropped = any(notice.startswith("Dropped") for notice in self.notices)
        missing = "drop" if dropped else "keep"
        program = model.bind(self.data if data is None else data, missing, weights).program
        if program.stated.suits(self.params):
            rows = program.stated.at(self.params)
            rows = rows if program.sample.weights is None else rows * program.sample.weights
            allowed = SAME_LOGLIK * (1 + np.abs(rows).sum() + abs(self.objective))
            if math.isclose(rows.sum(), self.loglik or 0.0, abs_tol=allowed):
                return program
        raise InputError(
            "These are not the data and weights that were fitted, or they or the function have "
            "changed since. Pass the original ones, or fit again."
        )
