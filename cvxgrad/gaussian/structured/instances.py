"""Each structured model with its data: whether it has a maximum, and its fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.instance import NO_MEAN, sample_fields
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.structured import check
from cvxgrad.gaussian.structured.fit import GroupFit, JointFit, LaplacianFit, LatentFit
from cvxgrad.gaussian.structured.groups import each_group
from cvxgrad.gaussian.structured.instance import StructuredInstance
from cvxgrad.gaussian.structured.problem import Lasso, Point
from cvxgrad.gaussian.structured.solver import laplacian, lasso
from cvxgrad.gaussian.structured.variogram import fitted_variogram
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array

# Relative to the largest entry. Two columns with a variogram below this are one.
SAME_COLUMN = 1e-12


def on_scale(sample: Covariance, model: Any) -> Array:
    """The matrix that is fitted."""
    return sample.correlation() if model.standardize else sample.matrix


@dataclass(frozen=True, eq=False)
class _LassoInstance(StructuredInstance):
    samples: Mapping[Any, Covariance]

    @classmethod
    def of(cls, model: Any, kind: str, samples: Mapping[Any, Covariance]) -> Self:
        S = np.array([on_scale(sample, model) for sample in samples.values()])
        sizes = np.array([sample.n or 1 for sample in samples.values()], dtype=float)
        names, penalties = next(iter(samples.values())).names, (model.alpha, model.beta)
        problem = Lasso(kind, S, sizes / sizes.mean(), *penalties, model.positive, names)
        return cls(model, problem, samples)

    def _solve(self, start: Point | None, settings: Settings) -> Point:
        found = lasso.ascend(self.problem, settings)
        return found or lasso.split(self.problem, self.primal(), self.variables, start, settings)

    def _check(self, X: Array, tol: float) -> Certificate:
        return check.lasso(self.problem, X, tol)

    def _gaussian_fields(self, sample: Covariance, S: Array, K: Array, free: int) -> dict[str, Any]:
        """What a `GaussianFit` holds, for the precision K with `free` parameters, fitted to S."""
        W, log_det = inverse_and_log_det(K)
        value = log_det - np.vdot(S, K) - 2 * np.log(sample.scale).sum() * self.model.standardize
        return {
            "multipliers": {"bounds": W - S},
            "notices": sample.notices + (NO_MEAN,) * (sample.mean is None),
            **sample_fields(sample, self.model, value, free),
        }


class LatentInstance(_LassoInstance):
    keys = ("sparse", "low_rank")

    @property
    def sample(self) -> Covariance:
        return next(iter(self.samples.values()))

    def require_maximum(self) -> None:
        """A W that is feasible without the factors is feasible with them, once moved toward S."""
        if not self.model.extension:
            self.model.sparse_model().bind(self.sample).require_maximum()

    def _report(self, X: Array, **fields: Any) -> LatentFit:
        (T, L), p = X, self.sample.p
        rank = lasso.factors(T, L, lasso.FAINT * fields["certificate"].tol / 2).shape[1]
        free = (np.count_nonzero(T) + p) // 2 + p * rank - rank * (rank - 1) // 2
        free = min(int(free), p * (p + 1) // 2)
        fields |= self._gaussian_fields(self.sample, self.problem.S[0], T - L, free)
        params = {"sparse": T, "low_rank": L, "scaled_precision": T - L}
        return LatentFit(params=params, rank=rank, **fields)


class JointInstance(_LassoInstance):
    keys = ("scaled_precision",)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.problem.S.shape

    @property
    def variables(self) -> Sequence[str]:
        return [f"precision_{g}" for g in range(len(self.samples))]

    def require_maximum(self) -> None:
        """Only a direction that no penalty charges for can run away.

        With the fused penalty alone, that direction has the same edges in every group. It is ruled
        out if one group has a maximum, and it exists if the pooled groups have none. Between those
        cases, the certificate of the fit decides.
        """
        problem = self.problem
        if problem.alpha or (problem.beta and problem.kind == "group") or self.model.extension:
            return
        alone = self.model.sparse_model()

        def with_maximum(sample: Covariance) -> Covariance:
            alone.bind(sample).require_maximum()
            return sample

        if not problem.beta:
            each_group(self.samples, with_maximum)
            return
        for sample in self.samples.values():
            with suppress(NoMLEError):
                with_maximum(sample)
                return
        with_maximum(Covariance.unchecked(problem.S.mean(axis=0), None, problem.names))

    def _report(self, X: Array, **fields: Any) -> JointFit:
        groups = {}
        for (label, sample), S, K in zip(self.samples.items(), self.problem.S, X, strict=True):
            parts = self._gaussian_fields(sample, S, K, (int(np.count_nonzero(K)) + sample.p) // 2)
            groups[label] = GroupFit(params={"scaled_precision": K}, **fields, **parts)
        fits = list(groups.values())
        fused = np.count_nonzero(np.triu((X[1:] == X[:-1]) & (X[1:] != 0), 1))
        return JointFit(
            params={"scaled_precision": X},
            multipliers={"bounds": np.array([fit.multipliers["bounds"] for fit in fits])},
            loglik=sum(fit.loglik or 0.0 for fit in fits),
            df=sum(fit.df for fit in fits) - int(fused) * (self.problem.kind == "fused"),
            nobs=sum(fit.nobs or 0 for fit in fits),
            notices=tuple(dict.fromkeys(notice for fit in fits for notice in fit.notices)),
            columns=fits[0].columns,
            groups=groups,
            **fields,
        )


class LaplacianInstance(StructuredInstance):
    keys = ("laplacian",)

    def require_maximum(self) -> None:
        """There is one unless two columns differ by a constant, however few the rows."""
        G = self.problem.matrix
        for pair in np.argwhere(np.triu(SAME_COLUMN * G.max() >= G, 1))[:1]:
            same = [self.problem.names[j] for j in pair]
            raise NoMLEError(
                f"{opening(same)} have a variogram of 0, so the weight of their edge grows for "
                "ever. Drop one of them.",
                same,
            )

    def _solve(self, start: Point | None, settings: Settings) -> Point:
        return laplacian.maximize(self.problem.matrix, start, settings)

    def _check(self, X: Array, tol: float) -> Certificate:
        return check.laplacian(self.problem, X[0], tol)

    def _report(self, X: Array, **fields: Any) -> LaplacianFit:
        (K,), sample = X, self.problem
        return LaplacianFit(
            params={"laplacian": K},
            multipliers={"variogram": sample.matrix - fitted_variogram(K)},
            loglik=None,
            df=int(np.count_nonzero(np.triu(K, 1))),
            nobs=sample.n,
            notices=sample.notices,
            **fields,
        )
