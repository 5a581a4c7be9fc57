"""Each structured model with its data: its programs, its check, and its exact structure."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.gaussian.structured import check
from cvxgrad.gaussian.structured.fit import GroupFit, JointFit, LaplacianFit, LatentFit
from cvxgrad.gaussian.structured.groups import each_group
from cvxgrad.gaussian.structured.instance import (
    FAINT,
    Point,
    StructuredInstance,
    gaussian_fields,
    on_scale,
)
from cvxgrad.gaussian.structured.variogram import Variogram, variogram_of
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array

# Relative to the largest entry. Two columns with a variogram below this are one.
SAME_COLUMN = 1e-12


@dataclass(frozen=True, eq=False)
class LatentInstance(StructuredInstance):
    sample: Covariance

    keys = ("sparse", "low_rank")

    @cached_property
    def S(self) -> Array:
        return on_scale(self.sample, self.model)

    @property
    def _penalties(self) -> tuple[float, float, bool]:
        return self.model.alpha, self.model.beta, self.model.positive

    def require_maximum(self) -> None:
        """A W that is feasible without the factors is feasible with them, once moved toward S."""
        if not self.model.extension:
            self.model.sparse_model().bind(self.sample).require_maximum()

    def _statement(self) -> Any:
        from cvxgrad.gaussian.structured import program

        return program.latent(self.S, *self._penalties)

    def _dual(self) -> Any:
        from cvxgrad.gaussian.structured import program

        return program.latent_dual(self.S, *self._penalties)

    def _from_dual(self, problem: Any) -> dict[str, Array]:
        K = np.linalg.inv(problem.var_dict["scaled_covariance"].value)
        L = problem.constraints[-1].dual_value
        return {"sparse": K + L, "low_rank": L}

    def _check(self, params: dict[str, Array], tol: float) -> Certificate:
        T, L = params["sparse"], params["low_rank"]
        return check.latent(self.S, T, L, *self._penalties, self.names, tol)

    def _solve(self, start: Point | None, settings: Settings) -> Point:
        quick = self._ascend(self.S[None], np.ones(1), "latent", settings)
        return quick or self._split(start, settings)

    def _rounded(self, params: dict[str, Array], faint: float) -> dict[str, Array]:
        factors = _factors(params, faint)
        sparse = _without_faint(params["sparse"], faint, self.model.positive)
        return {"sparse": sparse, "low_rank": factors @ factors.T}

    def _report(self, point: Point, **fields: Any) -> LatentFit:
        T, L, p = point.params["sparse"], point.params["low_rank"], len(self.names)
        rank = _factors(point.params, FAINT * fields["certificate"].tol / 2).shape[1]
        free = (np.count_nonzero(T) + p) // 2 + p * rank - rank * (rank - 1) // 2
        free = min(int(free), p * (p + 1) // 2)
        fields |= gaussian_fields(self.sample, self.S, T - L, free, self.model)
        return LatentFit(params=point.params | {"scaled_precision": T - L}, rank=rank, **fields)


@dataclass(frozen=True, eq=False)
class JointInstance(StructuredInstance):
    samples: Mapping[Any, Covariance]

    keys = ("scaled_precision",)

    @cached_property
    def S(self) -> Array:
        return np.array([on_scale(sample, self.model) for sample in self.samples.values()])

    @cached_property
    def w(self) -> Array:
        sizes = np.array([sample.n for sample in self.samples.values()], dtype=float)
        return sizes / sizes.mean()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.S.shape

    @property
    def _penalties(self) -> tuple[float, float, bool, bool]:
        model = self.model
        return model.alpha, model.beta, model.penalty == "fused", model.positive

    def require_maximum(self) -> None:
        """Only a direction that no penalty charges for can run away.

        With the fused penalty alone, that direction has the same edges in every group. It is ruled
        out if one group has a maximum, and it exists if the pooled groups have none. Between those
        cases, the certificate of the fit decides.
        """
        alpha, beta, fused, _ = self._penalties
        if alpha or (beta and not fused) or self.model.extension:
            return
        alone = self.model.sparse_model()

        def with_maximum(sample: Covariance) -> Covariance:
            alone.bind(sample).require_maximum()
            return sample

        if not beta:
            each_group(self.samples, with_maximum)
            return
        for sample in self.samples.values():
            with suppress(NoMLEError):
                with_maximum(sample)
                return
        with_maximum(Covariance.unchecked(self.S.mean(axis=0), None, self.names))

    def _statement(self) -> Any:
        from cvxgrad.gaussian.structured import program

        return program.joint(self.S, self.w, *self._penalties)

    def _dual(self) -> Any:
        from cvxgrad.gaussian.structured import program

        return program.joint_dual(self.S, self.w, *self._penalties)

    def _variables(self, params: Mapping[str, Array]) -> dict[str, Array]:
        return {f"precision_{g}": K for g, K in enumerate(params["scaled_precision"])}

    def _params(self, variables: Mapping[str, Array]) -> dict[str, Array]:
        return {
            "scaled_precision": np.array([variables[f"precision_{g}"] for g in range(len(self.S))])
        }

    def _from_dual(self, problem: Any) -> dict[str, Array]:
        W = [problem.var_dict[f"covariance_{g}"].value for g in range(len(self.S))]
        return {"scaled_precision": np.linalg.inv(W)}

    def _check(self, params: dict[str, Array], tol: float) -> Certificate:
        K = params["scaled_precision"]
        return check.joint(self.S, self.w, K, *self._penalties, self.names, tol)

    def _solve(self, start: Point | None, settings: Settings) -> Point:
        quick = self._ascend(self.S, self.w, self.model.penalty, settings)
        return quick or self._split(start, settings)

    def _rounded(self, params: dict[str, Array], faint: float) -> dict[str, Array]:
        K = np.array(
            [
                _without_faint(each, faint, self.model.positive)
                for each in params["scaled_precision"]
            ]
        )
        if self.model.penalty == "fused":
            # A zero spreads to the entries that tie with it, on either side.
            for g, h in [*pairwise(range(len(K))), *pairwise(reversed(range(len(K))))]:
                tied = np.abs(scaled(K[h] - K[g], np.abs(K[h].diagonal()) ** -0.5)) < faint
                K[h] = np.where(tied & (K[h] != 0), K[g], K[h])
        return {"scaled_precision": K}

    def _report(self, point: Point, **fields: Any) -> JointFit:
        K, p = point.params["scaled_precision"], len(self.names)
        groups = {}
        for (label, sample), S, own in zip(self.samples.items(), self.S, K, strict=True):
            parts = gaussian_fields(
                sample, S, own, (int(np.count_nonzero(own)) + p) // 2, self.model
            )
            groups[label] = GroupFit(params={"scaled_precision": own}, **fields, **parts)
        fits = list(groups.values())
        fused = np.count_nonzero(np.triu((K[1:] == K[:-1]) & (K[1:] != 0), 1))
        return JointFit(
            params=point.params,
            multipliers={"bounds": np.array([fit.multipliers["bounds"] for fit in fits])},
            loglik=sum(fit.loglik or 0.0 for fit in fits),
            df=sum(fit.df for fit in fits) - int(fused) * (self.model.penalty == "fused"),
            nobs=sum(fit.nobs or 0 for fit in fits),
            notices=tuple(dict.fromkeys(notice for fit in fits for notice in fit.notices)),
            columns=fits[0].columns,
            groups=groups,
            **fields,
        )


@dataclass(frozen=True, eq=False)
class LaplacianInstance(StructuredInstance):
    variogram: Variogram

    keys = ("laplacian",)

    def require_maximum(self) -> None:
        """There is one unless two columns differ by a constant, however few the rows."""
        G = self.variogram.matrix
        for pair in np.argwhere(np.triu(SAME_COLUMN * G.max() >= G, 1))[:1]:
            same = [self.names[j] for j in pair]
            raise NoMLEError(
                f"{opening(same)} have a variogram of 0, so the weight of their edge grows for "
                "ever. Drop one of them.",
                same,
            )

    def _statement(self) -> Any:
        from cvxgrad.gaussian.structured import program

        return program.laplacian(self._centred)

    def _dual(self) -> Any:
        from cvxgrad.gaussian.structured import program

        return program.laplacian_dual(self._centred)

    @property
    def _centred(self) -> Array:
        """The covariance of the columns less their mean, which has the same variogram."""
        G = self.variogram.matrix
        return (G.mean(axis=0) + G.mean(axis=1)[:, None] - G.mean() - G) / 2

    def _from_dual(self, problem: Any) -> dict[str, Array]:
        share = 1 / len(self.names)
        return {
            "laplacian": np.linalg.inv(problem.var_dict["centred_covariance"].value + share) - share
        }

    def _solve(self, start: Point | None, settings: Settings) -> Point:
        from cvxgrad.gaussian.structured.solver.laplacian import maximize

        guess = None if start is None else start.params["laplacian"]
        K, steps = maximize(self.variogram.matrix, guess, settings)
        return Point({"laplacian": K}, steps)

    def _check(self, params: dict[str, Array], tol: float) -> Certificate:
        return check.laplacian(self.variogram.matrix, params["laplacian"], self.names, tol)

    def _report(self, point: Point, **fields: Any) -> LaplacianFit:
        K, sample = point.params["laplacian"], self.variogram
        fitted = variogram_of(np.pad(np.linalg.inv(K[1:, 1:]), (1, 0)))
        return LaplacianFit(
            params=point.params,
            multipliers={"variogram": sample.matrix - fitted},
            loglik=None,
            df=int(np.count_nonzero(np.triu(K, 1))),
            nobs=sample.n,
            notices=sample.notices,
            **fields,
        )


def _without_faint(K: Array, faint: float, positive: bool) -> Array:
    """Without the partial correlations below `faint`, or of the wrong sign."""
    partial = -scaled(K, np.abs(K.diagonal()) ** -0.5)
    kept = (partial if positive else np.abs(partial)) >= faint
    return np.where(kept | np.eye(len(K), dtype=bool), K, 0.0)


def _factors(params: Mapping[str, Array], faint: float) -> Array:
    """B (p, rank) with L = BBᵀ, leaving out eigenvalues below `faint` of T's diagonal."""
    root = np.sqrt(np.abs(params["sparse"].diagonal()))
    values, vectors = np.linalg.eigh(scaled(params["low_rank"], 1 / root))
    return root[:, None] * vectors[:, values > faint] * np.sqrt(values[values > faint])
