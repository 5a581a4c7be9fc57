"""Gaussian problems, judged by how definite a matrix within their bounds can be.

Call the greatest λmin(W) with S + L ≤ W ≤ S + U the *margin*. A maximum exists exactly when it is
positive, and the optimal K then has an eigenvalue of at least 1 / margin. Any D ⪰ 0 with the signs
that the model allows proves that the margin is at most (tr(SD) + penalty(D)) / tr D.
"""

import re
from dataclasses import dataclass
from itertools import combinations, product

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

import cvxgrad as cg

from .judge import Case, Fault, require
from .rows import chance, pick, power, real_rows, row_count, some_pairs, with_gaps

# The documented margins that count as none: of a pair or a clique, and for each column of a graph.
NO_MARGIN, NO_COMPLETION = 1.1e-11, 1e-8

# A fit may be refused below this margin. Its Hessian then has a condition number above 1e12.
THIN_MARGIN = 1e-6


@dataclass
class GaussianCase(Case):
    """`lower` and `upper` are L and U. For a search they are the tightest that it may choose."""

    lower: object = 0.0
    upper: object = 0.0

    def bounds(self, columns):
        """L and U on the correlation scale."""
        shape, block = (self.rows.p,) * 2, np.ix_(columns, columns)
        L, U = (np.broadcast_to(B, shape)[block].astype(float) for B in (self.lower, self.upper))
        if not self.model.standardize:
            scale = [float(self.rows.among([j]).deviations(self.model.mean)[0]) for j in columns]
            L, U = L / np.outer(scale, scale), U / np.outer(scale, scale)
        L[np.diag_indices_from(L)] = U[np.diag_indices_from(U)] = 0
        return L, U

    def margin_by(self, D, columns):
        """The bound on the margin that D proves, in extended precision."""
        S, (L, U) = self.rows.among(columns).correlation(self.model.mean), self.bounds(columns)
        penalty = (np.where(D < 0, L, U)[D != 0] * D[D != 0]).sum()
        return ((S * D).sum() + penalty) / D.trace()

    def has_margin_below(self, level, columns):
        """Whether some D proves it. It may come from anywhere, since the proof is checked here.

        Fits to S plus a shrinking ridge grow along the best D, so they are tried.
        """
        S, (L, U) = self.rows.among(columns).correlation(self.model.mean), self.bounds(columns)
        for ridge in level * np.array([1, 10, 0.1, 100, 1e-2, 1e-3]):
            shifted = cg.Covariance(S.astype(float) + ridge * np.eye(len(S)))
            try:
                D = cg.BoundedGaussian(L, U, standardize=False).fit(shifted, tol=0.1).precision
            except cg.CvxgradError as error:
                if getattr(error, "fit", None) is None:
                    continue
                D = error.fit.precision
            if np.linalg.eigvalsh(D)[0] > 0 and self.margin_by(D, columns) <= level:
                return True
        return False

    def has_no_maximum(self, error):
        columns, mean = list(error.columns), self.model.mean
        if columns and all(self.rows.is_constant(j, mean) for j in columns):
            return True
        if np.isnan(self.rows.values).any() and self._collapses_among(columns):
            return True
        rows = self.rows.among(columns)
        if not len(rows.values) or any(rows.is_constant(j, mean) for j in range(rows.p)):
            return False
        null = np.linalg.eigh(rows.correlation(mean).astype(float))[1][:, 0]
        if self.margin_by(np.outer(null, null), columns) <= NO_MARGIN:
            return True
        stated = re.search(r"eigenvalue below (\S+),", str(error))
        return bool(stated) and self.has_margin_below(
            min(float(stated[1]), self.rows.p * NO_COMPLETION), columns
        )

    def _collapses_among(self, columns):
        parts = (list(T) for k in range(len(columns)) for T in combinations(columns, k + 2))
        return any(map(self._collapses_on, parts))

    def _collapses_on(self, columns):
        """Whether K + t vvᵀ gains for ever, or far beyond doubles, for a v with just this support.

        A row that lacks one of these columns keeps a finite density. The others gain ½ log t if
        they lie in a hyperplane normal to v, so long as the bounds charge nothing for vvᵀ.
        """
        rows, mean = self.rows.among(columns), self.model.mean
        if not len(rows.values):
            return False
        scale = [self.rows.among([j]).deviations(mean)[0] for j in columns]
        z = (rows.centred(mean) / scale).astype(float)
        squares, axes = np.linalg.eigh(z.T @ z)
        null, (L, U) = axes[:, squares <= NO_MARGIN], self.bounds(columns)
        for signs in product([1, -1], repeat=len(columns)) if null.size else ():
            if np.where(np.outer(signs, signs) < 0, -L, U).max() <= NO_MARGIN:
                within = -np.array(signs)[:, None] * null, -np.ones(len(signs))
                if linprog(np.zeros(null.shape[1]), *within, bounds=(-1e8, 1e8)).success:
                    return True
        return False

    def is_beyond_doubles(self, error):
        """Whether the error says so, and the rows or a proven margin bear that out."""
        if error.fit is None or "double precision" not in str(error):
            return False
        K, everything = error.fit.standardized_precision, list(range(self.rows.p))
        if np.isnan(self.rows.values).any():
            # No convex bound applies. The rows that see all of K's large entries must be as flat.
            large = np.flatnonzero(K.diagonal() > 1e-6 * K.max())
            flat = self.rows.among(large).flatness(self.model.mean) < THIN_MARGIN
            return flat or self._collapses_among(large)
        if not isinstance(self.model, cg.Model):  # A search may choose any graph.
            return self.rows.flatness(self.model.mean) < THIN_MARGIN
        return self.margin_by(K, everything) < THIN_MARGIN or self.has_margin_below(
            THIN_MARGIN, everything
        )

    def is_tame(self, fit):
        scaled = self.model.standardize or np.abs(np.log10(fit.scale)).max() < 1.5
        return scaled and fit.standardized_precision.max() < 1e3

    def inspect(self, fit):
        super().inspect(fit)
        plain = isinstance(self.model, cg.Model) and not self.model.extension
        if plain and not self.options.get("missing"):
            scale = np.ones(fit.scale.shape) if self.model.standardize else fit.scale
            self._inspect_conditions(fit.params["scaled_precision"], scale)

    def _inspect_conditions(self, K, scale):
        """The optimality conditions again, from correlations and an inverse with more digits."""
        everything = range(self.rows.p)
        S, (L, U) = (
            self.rows.among(everything).correlation(self.model.mean),
            self.bounds(everything),
        )
        rest, powers = np.frexp(scale)
        K = np.ldexp(K, np.add.outer(powers, powers))
        W = fine_inverse(K) / np.outer(rest, rest)
        partial = np.abs(K) / np.sqrt(np.outer(K.diagonal(), K.diagonal()))
        slack = np.abs(W - S - np.where(K < 0, L, U))[K != 0] * partial[K != 0]
        worst = max((S + L - W).max(), (W - S - U).max(), slack.max())
        require(worst < 3e-7, f"the optimality conditions are off by {worst:.1e}")


def fine_inverse(K):
    """K⁻¹ by Newton's iteration in extended precision, where products of 27 bits sum exactly."""

    def split(A):
        unit = np.longdouble(2) ** (np.frexp(np.abs(A).max())[1] - 27)
        return np.rint(A / unit) * unit, A - np.rint(A / unit) * unit

    W, (high, low) = np.linalg.inv(K).astype(np.longdouble), split(K)
    for _ in range(8):
        head, tail = split(W)
        change = W @ ((np.eye(len(K)) - high @ head) - high @ tail - low @ W).astype(float)
        W += change
        if np.abs(change).max() < 1e-9:
            return W
    raise Fault("the inverse of K cannot be found")


def convex(rng):
    p = pick(rng, 1, 2, 3, 3, 4, 5, 6, 8, 12, 20, int(rng.integers(30, 70)))
    rows = real_rows(rng, row_count(rng, p, 1000), p)
    model, lower, upper = _convex_model(rng, rows)
    options = {"solver": pick(rng, "CLARABEL", "SCS")} if p < 6 and chance(rng, 0.05) else {}
    if options.get("solver") == "SCS":
        options["solver_options"] = {"max_iters": 2000}
    return GaussianCase(model, rows, options, p <= 5, lower, upper)


def wide(rng):
    p = int(power(rng, 2, np.log10(300)))
    rows = real_rows(rng, pick(rng, int(rng.integers(3, 10)), *[row_count(rng, p, 1000)] * 2), p)
    model, lower, upper = _convex_model(rng, rows, share=pick(rng, 3 / p, 10 / p, 1, 1))
    return GaussianCase(model, rows, {}, False, lower, upper)


def search(rng):
    p = pick(rng, 1, 2, 3, 4, 5, 6, 8, 10, 14)
    rows = real_rows(rng, row_count(rng, p, 1000), p)
    return GaussianCase(_search_model(rng, rows), rows, {}, p <= 4)


def path(rng):
    p = pick(rng, 1, 2, 3, 5, 8)
    rows = real_rows(rng, row_count(rng, p, 300), p)
    model = pick(rng, cg.MTP2, cg.GraphicalLasso)(**_shared(rng, rows))
    return PathCase(model, rows, {"alphas": 6, "criterion": pick(rng, "ebic", "aic", "cv")})


class PathCase(GaussianCase):
    def fit(self):
        found = self.call(lambda x, **options: cg.penalty_path(self.model, x, rng=0, **options))
        require(not np.isnan(found.scores).any(), "a score is NaN")
        return found.best

    def inspect(self, fit):
        Case.inspect(self, fit)

    def has_no_maximum(self, error):
        if "fold held out" in str(error) and "constant" in str(error):
            column = self.rows.among(error.columns[:1]).values
            fold = -(-len(column) // 5)
            return np.unique(column, return_counts=True)[1].max() >= len(column) - fold
        return super().has_no_maximum(error)

    def is_bad_input(self, error):
        if "folds" in str(error):
            return np.count_nonzero(self.rows.frequencies) < 5
        return super().is_bad_input(error)


def incomplete(rng):
    p = pick(rng, 2, 2, 3, 4, 5, 7)
    rows = with_gaps(rng, real_rows(rng, row_count(rng, p, 300), p))
    if chance(rng, 0.15):
        return GaussianCase(_search_model(rng, rows), rows, {"missing": "em"})
    model, lower, upper = _convex_model(rng, rows)
    return GaussianCase(model, rows, {"missing": "em"}, False, lower, upper)


def extended(rng):
    p = pick(rng, 2, 3, 3, 4, 5)
    rows = real_rows(rng, row_count(rng, p, 300), p)
    model, lower, upper = _convex_model(rng, rows, standardize=True)
    kind, size = pick(rng, *STATEMENTS), power(rng, -3, 0)
    rows = type(rows)(rows.values, rows.weights, (*rows.traits, f"{kind}({size:.0e})"))

    def statement(p):
        return STATEMENTS[kind](p["scaled_precision"], size)

    model = model.penalized(statement) if kind in PENALTIES else model.subject_to(statement)
    return ExtendedCase(model, rows, {}, True, lower, upper, kind)


# Each holds at K = I or a multiple of it, so no problem is infeasible.
PENALTIES = {
    "ridge": lambda K, size: size * cp.sum_squares(K),
    "l1": lambda K, size: size * cp.norm1(K),
    "group": lambda K, size: size * cp.norm(K[0, 1:]),
    "fused": lambda K, size: size * cp.abs(K[0, 0] - K[1, 1]),
}
STATEMENTS = PENALTIES | {
    "zero": lambda K, size: [K[0, 1] == 0],
    "equal": lambda K, size: [K[0, 0] == K[1, 1]],
    "trace": lambda K, size: [cp.trace(K) <= 1 / size],
    "spectrum": lambda K, size: [cp.lambda_max(K) <= 1 / size],
}


@dataclass
class ExtendedCase(GaussianCase):
    kind: str = ""

    @property
    def is_confined(self):
        return self.kind in ("ridge", "l1", "trace", "spectrum")

    def has_no_maximum(self, error):
        constant = error.columns and all(self.rows.is_constant(j) for j in error.columns)
        return (constant or not self.is_confined) and super().has_no_maximum(error)

    def is_beyond_doubles(self, error):
        return not self.is_confined and super().is_beyond_doubles(error)


def _shared(rng, rows):
    mean = {"mean": 0.0} if chance(rng, 0.1) else {}
    return {"standardize": chance(rng, 0.8), **mean}


def _convex_model(rng, rows, share=1, **fixed):
    """A model with its bounds L and U. A graph keeps only this `share` of its random edges."""
    p, shared = rows.p, _shared(rng, rows) | fixed
    alpha, (allowed, edges) = power(rng, -4, 0), some_pairs(rng, p)
    if share < 1:
        edges = [edge for edge in edges if chance(rng, share)]
        allowed = np.zeros((p, p), dtype=bool)
        for i, j in edges:
            allowed[i, j] = allowed[j, i] = True
    signs, half = rng.choice([1, -1], p), rng.choice([0, 0.01, 0.2, np.inf], (2, p, p))
    alike, (below, above) = np.outer(signs, signs) > 0, np.minimum(half, half.transpose(0, 2, 1))
    off = np.where(allowed, 0, np.inf)
    return pick(
        rng,
        (cg.MTP2(**shared), 0, np.inf),
        (cg.MTP2(**shared), 0, np.inf),
        (cg.MTP2(alpha, **shared), -alpha, np.inf),
        (cg.MTP2(graph=edges, **shared), -off, np.inf),
        (cg.MTP2(signs=signs, **shared), np.where(alike, 0, -np.inf), np.where(alike, np.inf, 0)),
        (cg.GraphicalLasso(alpha, **shared), -alpha, alpha),
        (cg.GraphicalLasso(alpha, **shared), -alpha, alpha),
        (cg.GraphicalModel(edges, **shared), -off, off),
        (cg.GraphicalModel(edges, **shared), -off, off),
        (cg.BoundedGaussian(-below, above, **shared), -below, above),
    )


def _search_model(rng, rows):
    shared, criterion = _shared(rng, rows), pick(rng, "aic", "bic", "ebic")
    return pick(
        rng,
        cg.SignedMTP2(**shared),
        cg.SignedMTP2(signs="chow-liu", **shared),
        cg.ChowLiu(**shared),
        cg.Stepwise(criterion, **shared),
        cg.Stepwise(criterion, pick(rng, "forward", "backward"), **shared),
    )
