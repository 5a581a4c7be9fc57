"""The structured Gaussians, and likelihoods of a user's own."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

import cvxgrad as cg

from .judge import Case, require
from .rows import Rows, chance, pick, power, real_rows, row_count

# Rows this flat, or columns this close, leave a maximum beyond double precision.
FLAT = 1e-6


@dataclass
class StructuredCase(Case):
    def data(self):
        if isinstance(self.model, cg.JointLasso):
            return {"first": self.rows.values[::2], "second": self.rows.values[1::2]}
        return self.rows.values

    def parts(self):
        data = self.data()
        return [Rows(x) for x in (data.values() if isinstance(data, dict) else [data])]

    def fit(self):
        return self.model.fit(self.data())

    def program(self, fit, side):
        return getattr(self.model, side)(self.data())

    def inspect(self, fit):
        require(fit.certificate.ok, "the fit is not certified")
        require(all(np.isfinite(v).all() for v in fit.params.values()), "a parameter is not finite")
        require("nan" not in str(fit).split(), "the summary shows NaN")

    def is_tame(self, fit):
        return max(np.abs(value).max() for value in fit.params.values()) < 1e3

    def is_bad_input(self, error):
        return any(Case(self.model, part).is_bad_input(error) for part in self.parts())

    def has_no_maximum(self, error):
        columns = list(error.columns)
        if all(any(part.is_constant(j) for part in self.parts()) for j in columns):
            return bool(columns)
        return isinstance(self.model, cg.Laplacian) and self.rows.among(columns).flatness() < FLAT

    def is_beyond_doubles(self, error):
        return isinstance(self.model, cg.Laplacian) and self.rows.flatness() < FLAT


def structured(rng):
    p = pick(rng, 2, 3, 4, 5, 8, 20)
    rows = real_rows(rng, max(row_count(rng, p, 300), 4), p)
    alpha, beta, positive = power(rng, -3, 0), power(rng, -3, 0), chance(rng, 0.3)
    model = pick(
        rng,
        cg.LatentLasso(alpha, 10 * beta, positive=positive),
        cg.JointLasso(alpha, beta, pick(rng, "group", "fused"), positive=positive),
        cg.Laplacian(),
    )
    return StructuredCase(model, Rows(rows.values, None, rows.traits), small=p <= 5)


@cg.Likelihood
def logistic(rows):
    z = cp.Variable(name="intercept") + rows[:, 1:] @ cp.Variable(rows.shape[1] - 1, name="slopes")
    return cp.multiply(rows[:, 0], z) - cp.logistic(z)


@dataclass
class LogisticCase(Case):
    """The first column is the outcome."""

    def inspect(self, fit):
        require(fit.certificate.ok, "the fit is not certified")
        require(np.isfinite(fit.logpdf(self.rows.values)).all(), "a log-density is not finite")
        require(self.separation() < 0.5 or self.is_flat(), "the classes are separated")

    def separation(self):
        """1 if a hyperplane has the classes on its two sides, and otherwise 0."""
        y, x = np.hsplit(self.rows.values, [1])
        x = x - np.median(x, axis=0)
        spread = np.median(np.abs(x), axis=0)
        rows = np.column_stack(
            [np.ones(len(x)), x / np.where(spread, spread, np.ptp(x, axis=0) + 1)]
        )
        margins = (2 * y - 1) * np.linalg.qr(rows / np.abs(rows).max(axis=1, keepdims=True))[0]
        total = margins.sum(axis=0)
        limits = np.vstack([-margins, total]), np.r_[np.zeros(len(x)), 1]
        return -(linprog(-total, *limits, bounds=(None, None)).fun or 0)

    def is_flat(self):
        return self.rows.among(range(1, self.rows.p)).flatness() < FLAT

    def is_tame(self, fit):
        sizes = np.abs(self.rows.values[:, 1:]).max(axis=0)
        return ((sizes > 0.01) & (sizes < 100)).all() and not self.is_flat()

    def has_no_maximum(self, error):
        return self.separation() > 0.5

    def is_beyond_doubles(self, error):
        x = self.rows.values[:, 1:]
        is_far = any(np.abs(c).max() > 1e4 * np.median(np.abs(c - np.median(c))) for c in x.T)
        return "ouble precision" in str(error) and (self.is_flat() or is_far)


def own_likelihood(rng):
    p = pick(rng, 1, 2, 3, 5, 10)
    rows = real_rows(rng, max(row_count(rng, p, 1000), 3), p)
    ranks = rows.values[:, 0].argsort().argsort() / len(rows.values) - 0.5
    y = rng.logistic(size=len(ranks)) < pick(rng, 0, 3, 30) * ranks
    both = Rows(np.column_stack([y, rows.values]), None, rows.traits)
    return LogisticCase(logistic, both, small=len(y) <= 100)
