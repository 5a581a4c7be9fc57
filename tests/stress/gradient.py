"""g-models and what is built on them.

Without covariates, a likelihood is unbounded only if the rows lie in a hyperplane, and a free
`Quadratic` makes that sufficient. Other claims are tested by confining the weights to ever larger
boxes: the certified maximum must go on rising.
"""

import re
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
from scipy.optimize import nnls
from scipy.stats import norm, rankdata

import cvxgrad as cg

from .judge import Case, require
from .rows import Rows, chance, pick, power, real_rows, row_count

# "Collinear to seven digits" is an eigenvalue of 1e-13 times the largest, which is at most p.
COLLINEAR = 1.1e-13

# The curvature squares this, which leaves it under four digits.
DEPENDENT = 1e-6

# An unbounded likelihood gains at least a row's share of log 10 between these boxes.
BOXES, BOXED_TOL = (1e3, 1e4), 1e-5


@dataclass
class GradientCase(Case):
    """`spans` tells that an unpenalised `Quadratic` covers all the columns.

    It can then grow along the normal of a hyperplane that holds the rows. Unless the model is
    `shifted`, by centring or by `Linear`, that hyperplane must hold the origin too.
    """

    spans: bool = False
    shifted: bool = True
    infeasible: bool = False

    def is_flat_at_origin(self):
        rows = self.rows.among(range(self.rows.p))
        sizes = np.where(rows.deviations() > 0, rows.deviations(), rows.deviations(0.0))
        if not sizes.all() or len(rows.values) < rows.p:
            return True
        least = np.linalg.svd((rows.centred(0.0) / sizes).astype(float), compute_uv=False)[-1]
        return least**2 <= COLLINEAR * rows.p

    def is_flat(self, columns):
        return self.rows.among(columns).flatness() <= COLLINEAR * self.rows.p

    def has_no_maximum(self, error):
        everything = range(self.rows.p)
        if "constant" in str(error) and not all(map(self.rows.is_constant, error.columns)):
            return False
        if isinstance(self.model, cg.GModel) and not self.is_flat(everything):
            return False
        if self.spans and self.is_flat(everything) and (self.shifted or self.is_flat_at_origin()):
            return True
        return self.steepens_on_constants(error.columns) or self.keeps_rising()

    def steepens_on_constants(self, columns):
        """On a constant c a `Spline` has one knot, so it adds θx to the map, for any θ ≥ 0.

        A free shift of −θc then leaves the map in place, and log det G grows as log θ.
        """
        if not isinstance(self.model, cg.GModel) or self.model.extension or not self.shifted:
            return False
        splined = any(type(term) is cg.Spline and term.held is None for term in self.model.terms)
        ranges = np.ptp(self.rows.among(columns).values, axis=0)
        return splined and bool(columns) and not ranges.any()

    def keeps_rising(self):
        def best(size):
            boxed = self.model.subject_to(lambda p: [cp.abs(p[name]) <= size for name in p])
            return self.call(partial(boxed.fit, tol=BOXED_TOL)).objective

        shares = self.rows.frequencies / self.rows.frequencies.sum()
        return best(BOXES[1]) - best(BOXES[0]) > shares[shares > 0].min() / 10

    def is_bad_input(self, error):
        if "No parameters satisfy" in str(error):
            return self.infeasible
        if "standardize=False" in str(error):
            columns = [self.rows.among([j]) for j in range(self.rows.p)]
            sizes = [(each.deviations(0.0)[0], each.deviations()[0]) for each in columns]
            extreme = any(
                not 1e-12 <= size <= 1e12 or size > 1e6 * sd > 0 for size, sd in sizes if size
            )
            return extreme and not self.model.standardize
        return super().is_bad_input(error)

    def is_beyond_doubles(self, error):
        """The error must say so, and its attempt show vast weights or nearly dependent terms."""
        if "double precision" not in str(error) or error.fit is None:
            return False
        fit = getattr(error.fit, "on_features", error.fit)
        law, rows = fit.distribution, fit.data.values
        basis = law.layout.basis(((rows - law.center) / law.scale).T)
        maps = (basis.each_gradient() * np.sqrt(fit.data.frequencies)).reshape(len(law.theta), -1)
        lengths = np.linalg.norm(maps, axis=1, keepdims=True)
        values = np.linalg.svd(maps / np.where(lengths > 0, lengths, 1.0), compute_uv=False)
        sizes = basis.gradient_size(law.theta), law.theta, basis.gradient(0 * law.theta)
        return values[-1] < DEPENDENT or max(np.abs(size).max() for size in sizes) > 1 / DEPENDENT

    def is_tame(self, fit):
        rows = self.rows.among(range(self.rows.p))
        largest = max(np.abs(value).max() for value in fit.params.values())
        return rows.flatness() > 1e-3 and largest < 100 and np.abs(rows.values).max() < 1e3


def plain(rng):
    m = pick(rng, 1, 2, 2, 3, 3, 4)
    rows = _rows(rng, m)
    model, spans, shifted = _model(rng, m)
    if chance(rng, 0.1):
        model = model.conic()
    return GradientCase(model, rows, {}, _is_small(rows), spans, shifted)


def extended(rng):
    m = pick(rng, 1, 2, 3)
    rows, size = _rows(rng, m), power(rng, -3, 0)
    extra = pick(rng, cg.Linear(), _bend(rng, m))
    model, name = cg.GModel(cg.Quadratic() + extra, _reference(rng)), extra.label
    kinds = {
        "ridge": model.penalized(cg.RidgePenalty(size, ("quadratic", name))),
        "lasso": model.penalized(cg.LassoPenalty(size, name)),
        "group": model.penalized(cg.GroupPenalty(size, name)),
        "own": model.penalized(lambda p: size * cp.norm1(p["quadratic"])),
        "box": model.subject_to(lambda p: [cp.abs(p[name]) <= size]),
        "trace": model.subject_to(lambda p: [cp.trace(p["quadratic"]) <= 1 / size]),
        "equal": model.subject_to(lambda p: [p["quadratic"][0, 0] == p["quadratic"][-1, -1]]),
    }
    kind = pick(rng, *kinds)
    rows = replace(rows, traits=(*rows.traits, f"{kind}({size:.0e})"))
    spans = kind in ("lasso", "group", "box")
    # The three weights of a simplex cannot all be below a third.
    infeasible = kind == "box" and extra.weight_domain == "simplex" and 3 * size < 1
    return GradientCase(kinds[kind], rows, {}, _is_small(rows), spans, infeasible=infeasible)


def regression(rng):
    m, k = pick(rng, 1, 1, 2), pick(rng, 1, 2)
    rows = _rows(rng, m + k)
    terms = cg.Quadratic() + _bend(rng, m) if chance(rng, 0.3) else cg.Quadratic()
    shape = (m,) if chance(rng, 0.4) else ()
    model = cg.Regression(
        cg.GModel(terms, _reference(rng)), tuple(range(m)), shape=shape, knots=pick(rng, 2, 3)
    )
    return RegressionCase(model, rows, {}, _is_small(rows))


class RegressionCase(GradientCase):
    """A regression, or a graph of them."""

    @property
    def blocks(self):
        """Each regression with its covariates."""
        if isinstance(self.model, cg.DAG):
            return [(block, block.location) for block in self.model.blocks]
        return [(self.model, range(len(self.model.responses), self.rows.p))]

    def draws(self, fit):
        if isinstance(self.model, cg.DAG):
            return super().draws(fit)
        given = {j: self.rows.values[0, j] for j in self.blocks[0][1]}
        return fit.sample(20, rng=0, covariates=given)

    def is_bad_input(self, error):
        if constant := re.search(r"(\d+).* never var", str(error)):
            return self.rows.is_constant(int(constant[1]))
        if "linear function of the ones before" in str(error):
            return any(self.is_flat(covariates) for _, covariates in self.blocks if covariates)
        if "No rows settle the shape" in str(error):
            blends = [_blends(self.rows, block) for block, _ in self.blocks]
            return any(np.linalg.matrix_rank(b, rtol=1e-6) < b.shape[1] for b in blends)
        return super().is_bad_input(error)

    def has_no_maximum(self, error):
        block, covariates = next(b for b in self.blocks if error.columns[0] in b[0].responses)
        if all(map(self.rows.is_constant, error.columns)):
            return True
        predicted = _is_predicted(self.rows, block, covariates)
        return predicted or GradientCase(block, self.rows).keeps_rising()


def _blends(rows, block):
    """The (n, nodes) weights that interpolate between the quantiles of the shape covariates."""
    rows, levels = rows.among(range(rows.p)), np.linspace(0, 1, block.knots)
    blends = np.ones((len(rows.values), 1))
    for z in rows.values.T[list(block.shape)]:
        knots = np.unique(np.quantile(z, levels, weights=rows.weights, method="inverted_cdf"))
        blends = np.hstack([blends * np.interp(z, knots, e)[:, None] for e in np.eye(len(knots))])
    return blends


def _is_predicted(rows, block, covariates):
    """Whether shifts cancel, to six digits, a map that has some curvature."""
    blends, rows = _blends(rows, block), rows.among(range(rows.p))
    root = np.sqrt(rows.frequencies / rows.frequencies.sum())[:, None]
    x, z = (
        (b.centred() / b.deviations()).astype(float)
        for b in map(rows.among, (block.responses, covariates))
    )
    shifts = np.hstack([blends * column[:, None] for column in np.hstack([root, z]).T])

    def left(columns):
        return columns - shifts @ np.linalg.lstsq(shifts, columns)[0]

    if len(x) < x.shape[1] or np.linalg.svd(left(x), compute_uv=False)[-1] < 1e-6:
        return True
    # One response alone, with a curvature at each node. They are not negative, and sum to 1.
    systems = (np.vstack([left(blends * y[:, None]), np.ones(blends.shape[1])]) for y in x.T)
    return any(nnls(A, np.eye(len(A))[-1])[1] < 1e-6 for A in systems)


def dag(rng):
    p = pick(rng, 2, 3, 4)
    parents = {j: [i for i in range(j) if chance(rng, 0.6)] for j in range(p)}
    model = cg.DAG(parents, cg.GModel(cg.Quadratic(), _reference(rng)), shape=chance(rng, 0.2))
    rows = _rows(rng, p)
    return RegressionCase(model, rows, {}, _is_small(rows))


def chain(rng):
    m = pick(rng, 1, 2, 3)
    first = cg.Spline(knots=pick(rng, 3, 8)) + cg.Linear()
    return ChainCase(cg.Chain(first, cg.GModel(cg.Quadratic(), _reference(rng))), _rows(rng, m))


class ChainCase(GradientCase):
    """The first layer maps each column alone, and the second needs its output to be regular."""

    def has_no_maximum(self, error):
        if all(map(self.rows.is_constant, error.columns)):
            return True
        try:
            first = self.call(self.model.models[0].fit)
        except cg.NoMLEError:
            return GradientCase(self.model.models[0], self.rows).has_no_maximum(error)
        mapped = Rows(first.transform(self.rows.values), self.rows.weights)
        return mapped.among(range(mapped.p)).flatness() <= COLLINEAR * mapped.p


def scan(rng):
    rows = _rows(rng, pick(rng, 3, 3, 4, 5))
    if rows.weights is not None and rows.weights.max() > 5:
        rows = replace(rows, weights=np.minimum(rows.weights, 5))
    return ScanCase("scan_three_way", rows, {"margins": pick(rng, "normal", "raw")})


class ScanCase(GradientCase):
    def fit(self):
        return self.call(cg.scan_three_way)

    def inspect(self, found):
        for row in found:
            figures = [row.delta_aic, row.theta, row.statistic, row.pvalue, row.adjusted_pvalue]
            require(np.isfinite(figures).all(), f"a figure is not finite: {figures}")
        require(str(found) and found[0].fit.certificate.ok, "the first fit is not certified")
        require(all(map(self.is_flat, found.skipped)), "a regular triplet was skipped")

    def is_flat(self, columns):
        rows = self.rows.among(columns)
        if self.options["margins"] == "normal":
            ranks = rankdata(np.repeat(rows.values, rows.weights.astype(int), axis=0), axis=0)
            rows = Rows(norm.ppf(ranks / (len(ranks) + 1)))
        return rows.flatness() <= COLLINEAR * 3

    def has_no_maximum(self, error):
        return all(map(self.rows.is_constant, error.columns)) or self.is_flat(error.columns)

    def is_bad_input(self, error):
        fractional = "whole numbers" in str(error) and np.any(self.rows.frequencies % 1)
        return fractional or super().is_bad_input(error)


def auto(rng):
    p = pick(rng, 1, 2, 2, 3)
    covariates = (p - 1,) if p > 1 and chance(rng, 0.2) else ()
    model = cg.AutoDensity(pick(rng, None, None, None, 1, 2), covariates=covariates, rng=0)
    return AutoCase(model, real_rows(rng, row_count(rng, p, 150), p))


class AutoCase(GradientCase):
    def draws(self, fit):
        given = {j: self.rows.values[0, j] for j in self.model.covariates}
        return fit.sample(20, rng=0, **({"covariates": given} if given else {}))

    def has_no_maximum(self, error):
        return self.is_flat(error.columns)


def _rows(rng, p):
    return real_rows(rng, row_count(rng, p, 500), p)


def _is_small(rows):
    return len(rows.values) <= 12


def _reference(rng):
    return pick(rng, cg.Normal, cg.Normal, cg.Logistic, cg.HyperbolicSecant, cg.Hyperbolic)()


def _bend(rng, m):
    """A term that adds to a `Quadratic`, in any domain that suits it."""
    vectors, offsets = rng.normal(size=(3, m)), rng.normal(size=3)
    convex = pick(rng, "softplus", "logcosh", "hyperbola", "square")
    wavy = pick(rng, "arctan", "tanh", "sin")
    terms = [
        cg.Ridge(vectors, convex, offsets, domain=pick(rng, "nonnegative", "free", "simplex")),
        cg.Ridge(vectors, pick(rng, wavy, "cos", "linear"), offsets),
        cg.Spline(knots=pick(rng, 2, 4, 8)),
        cg.Radial(),
        cg.Radial([0.7, 2], power=pick(rng, 1, 3, 4)),
        cg.LogSumExp(vectors, offsets),
        cg.Fixed(cg.Quadratic().at(np.eye(m)) + cg.Ridge(vectors, convex).at([1, 0.5, 2])),
    ]
    terms += [cg.Curtain(t=pick(rng, 0.05, 0.5)).on(0, 1)] if m > 1 else []
    terms += [cg.ThreeWay(wavy).on(0, 1, 2)] * 4 if m > 2 else []
    return pick(rng, *terms)


def _model(rng, m):
    """A g-model, whether a free `Quadratic` covers its columns, and whether it is shifted."""
    kind, standardize = (
        pick(rng, "free", "free", "free", "psd", "held", "spline"),
        chance(rng, 0.85),
    )
    terms = {
        "free": cg.Quadratic(),
        "psd": cg.Quadratic(domain="psd"),
        "held": cg.Quadratic().at(np.eye(m)),
        "spline": cg.Spline(name="margins"),
    }[kind]
    if kind == "held" or chance(rng, 0.8):
        terms = terms + _bend(rng, m)
    shifted = chance(rng, 0.5)
    model = cg.GModel(
        terms + cg.Linear() if shifted else terms, _reference(rng), standardize=standardize
    )
    return model, kind in ("free", "psd"), standardize or shifted
