"""Ising models and MTP2 tables. Whether a maximum exists is decided by a linear program."""

from dataclasses import dataclass, replace
from itertools import combinations, product

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp

import cvxgrad as cg

from .judge import Case, require
from .rows import chance, item_rows, pick, power, row_count, some_pairs, with_gaps

# Patterns with a smaller share may be overlooked, as the manual says of gains below 1e-10.
UNRESOLVED = 1e-9


@dataclass
class IsingCase(Case):
    """`confined` tells that a penalty or a constraint bounds all the couplings."""

    confined: bool = False

    def has_no_maximum(self, error):
        if error.columns and all(map(self.rows.is_constant, error.columns)):
            return True
        if self.confined:
            return False
        runs = self._em_runs_away if np.isnan(self.rows.values).any() else self._recedes
        if not isinstance(self.model, cg.SignedIsing):
            return runs(np.array(self.model.signs or [int(self.model.ferromagnetic)] * self.rows.p))
        return any(runs(np.array((1, *s))) for s in product((1, -1), repeat=self.rows.p - 1))

    def _design(self, signs):
        """A function from spins to their statistics, signed so that bounds are lower bounds."""
        graph, p = self.model.graph, self.rows.p
        i, j = (
            np.array(list(combinations(range(p), 2) if graph is None else graph), int)
            .reshape(-1, 2)
            .T
        )
        sign = signs[i] * signs[j]
        bounds = [(None, None)] * p + [(0 if s else None, None) for s in sign]
        return lambda s: np.hstack([s, s[:, i] * s[:, j] * np.where(sign, sign, 1)]), bounds

    def _recedes(self, signs):
        """Whether some direction ranks each pattern seen at least as high as its rivals."""
        statistics, bounds = self._design(signs)
        shares = self.rows.frequencies / self.rows.frequencies.sum()
        seen = np.unique(2 * self.rows.values[shares > UNRESOLVED] - 1, axis=0)
        if self.model.method == "pseudo":
            flips = 1 - 2 * np.eye(self.rows.p)
            leads = np.vstack([statistics(seen) - statistics(seen * flip) for flip in flips])
        else:
            first, every = statistics(seen[:1]), _all_spins(self.rows.p)
            leads = np.vstack([first - statistics(every), statistics(seen) - first])
        total = leads.sum(axis=0)
        found = linprog(-total, np.vstack([-leads, total]), [0] * len(leads) + [1], bounds=bounds)
        return -found.fun > 0.5

    def _em_runs_away(self, signs):
        """Whether a second method, climbing the observed likelihood, also empties some cell."""
        (statistics, bounds), every = self._design(signs), _all_spins(self.rows.p)
        T, spins = statistics(every), 2 * self.rows.values[:, None] - 1
        fits = np.where(((spins == every) | np.isnan(spins)).all(axis=2), 0, -np.inf)
        shares = self.rows.frequencies / self.rows.frequencies.sum()

        def loss(theta):
            log_p = T @ theta - logsumexp(T @ theta)
            seen = logsumexp(log_p + fits, axis=1)
            return -shares @ seen, (
                np.exp(log_p) - shares @ np.exp(log_p + fits - seen[:, None])
            ) @ T

        exact = {"ftol": 0, "gtol": 1e-13}
        end = minimize(loss, np.zeros(T.shape[1]), jac=True, bounds=bounds, options=exact).x
        return (T @ end).min() - logsumexp(T @ end) < np.log(UNRESOLVED)


def _all_spins(p):
    return np.array(list(product((-1.0, 1.0), repeat=p)))


def ising(rng):
    p = pick(rng, 1, 2, 3, 3, 4, 5, 6, 8)
    model = _ising_model(rng, p, pick(rng, "exact", "exact", "pseudo"))
    return IsingCase(model, _answers(rng, [2] * p), {}, p <= 4)


def incomplete(rng):
    p = pick(rng, 2, 3, 4, 5)
    rows = with_gaps(rng, _answers(rng, [2] * p))
    return IsingCase(_ising_model(rng, p, "exact"), rows, {"missing": "em"})


def table(rng):
    levels = rng.integers(2, pick(rng, 3, 4, 6), size=pick(rng, 1, 2, 2, 3, 3, 4))
    levels = [2] * pick(rng, 5, 6, 7) if chance(rng, 0.15) else levels
    return TableCase(cg.DiscreteMTP2(), _answers(rng, levels), {}, np.prod(levels) <= 30)


class TableCase(Case):
    def inspect(self, fit):
        """The definition of MTP2, on random pairs of cells."""
        super().inspect(fit)
        table = fit.probabilities
        x, y = np.random.default_rng(0).integers(table.shape, size=(2, 500, table.ndim))
        a, b, low, high = (table[*c.T] for c in (x, y, np.minimum(x, y), np.maximum(x, y)))
        require((a * b <= low * high * (1 + 1e-5)).all(), "the table is not MTP2")
        require(abs(table.sum() - 1) < 1e-9, "the table does not sum to 1")


def extended(rng):
    p, size = pick(rng, 2, 3, 4), power(rng, -3, 0)
    model = cg.Ising(chance(rng, 0.5), method=pick(rng, "exact", "pseudo"))
    kinds = {
        "l1": model.penalized(lambda p: size * cp.norm1(p["coupling"])),
        "alpha": replace(model, alpha=size),
        "ridge": model.penalized(lambda p: size * cp.sum_squares(p["coupling"])),
        "box": model.subject_to(lambda p: [cp.abs(p["coupling"]) <= 3 * size]),
        "smooth": cg.DiscreteMTP2().penalized(lambda p: size * cp.sum_squares(p["log_ratios"])),
        "capped": cg.DiscreteMTP2().subject_to(lambda p: [p["log_ratios"] <= size]),
    }
    kind, rows = pick(rng, *kinds), _answers(rng, [2] * p)
    rows = replace(rows, traits=(*rows.traits, f"{kind}({size:.0e})"))
    if kind in ("smooth", "capped"):
        return TableCase(kinds[kind], rows, {}, True)
    return IsingCase(kinds[kind], rows, {}, True, confined=True)


def _answers(rng, levels):
    return item_rows(rng, row_count(rng, len(levels), 3000), levels)


def _ising_model(rng, p, method):
    graph = some_pairs(rng, p)[1] if chance(rng, 0.3) else None
    return pick(
        rng,
        cg.Ising(True, graph, method),
        cg.Ising(True, graph, method),
        cg.Ising(False, graph, method),
        cg.Ising(True, graph, method, signs=rng.choice([1, -1], p)),
        cg.SignedIsing(graph=graph, method=method, signs=pick(rng, "best", "chow-liu")),
    )
