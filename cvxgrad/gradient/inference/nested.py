"""The law of the likelihood ratio between nested g-models.

It is χ² only if the smaller model is right in every respect: heavy tails alone make that test
reject true independence several times too often. So by default each log-likelihood is replaced by
its quadratic expansion at the smaller fit, and maximised under the model's own constraints, for
normal scores with the covariance that the rows show (Chernoff, 1954; Vuong, 1989).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.convex.solver.newton import newton_step
from cvxgrad.convex.solver.quadratic import Quadratic, psd_solver
from cvxgrad.data.names import positions
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import Table, as_table
from cvxgrad.errors import InputError
from cvxgrad.gradient.inference.sandwich import RowScores
from cvxgrad.gradient.problem import Problem
from cvxgrad.gradient.sample import row_by_row, standardized
from cvxgrad.gradient.solver.native import with_witnesses
from cvxgrad.inference.nested import NOT_NESTED, PENALIZED, Nesting
from cvxgrad.inference.ratio_test import Law
from cvxgrad.inference.sandwich import Spread, covariance_root
from cvxgrad.util.aliases import Array

# Relative. Least squares leaves about 1e-13 of a map that the larger model's terms do span.
SPANNED = 1e-6
# Rows on which the two models' maps are compared, beyond one for each weight.
COMPARED_ROWS = 200

OBSTACLE = "it needs the smaller model to be right in every respect, and no constraint to bind"


def nesting(smaller: Any, larger: Any, data: Any, weights: Any) -> Nesting:
    """For fits of a `GModel` or a `Regression`. Raises InputError unless they are nested."""
    if not hasattr(larger, "fitted"):
        raise InputError(NOT_NESTED)
    fits, rows = zip(smaller.fitted(data, weights), larger.fitted(data, weights), strict=True)
    small, large = fits
    if any("penalty" in fit.active for fit in fits):
        raise InputError(PENALIZED)
    few = [each.thinned(COMPARED_ROWS + len(large.distribution.theta)) for each in rows]
    same = small.variables == large.variables and small.nobs == large.nobs
    if not same or not np.array_equal(few[0][small.variables], few[1][small.variables]):
        raise InputError("The two fits must be to the same columns of the same rows.")
    if small.reference != large.reference:
        raise InputError("Models with different references are not nested. Compare their AIC.")
    null = small.distribution.theta, _weights_for(large, few[1], small.transform(few[0]))
    laws: dict[str, Law] = {}
    if small.model.standardize == large.model.standardize:
        laws["sandwich"] = _expansions(fits, rows, null)
    return Nesting(laws | {"bootstrap": partial(_refitted, fits, rows)}, OBSTACLE)


def _weights_for(fit: Any, rows: Table, target: Array) -> Array:
    """The weights, nearest to the fit's own, with which its terms map the rows to `target`."""
    layout, theta = fit.distribution.layout, fit.distribution.theta
    basis = layout.basis(standardized(rows.values, fit.center, fit.scale))
    maps = basis.each_gradient().reshape(layout.size, target.size).T
    wanted = (target.T - basis.gradient(theta)).ravel()
    change = np.linalg.lstsq(maps, wanted)[0]
    if np.linalg.norm(wanted - maps @ change) > SPANNED * np.linalg.norm(target):
        raise InputError(NOT_NESTED)
    return theta + change


def _expansions(fits: Sequence[Any], rows: Sequence[Rows], null: Sequence[Array]) -> Law:
    """Draws the statistic from the two quadratic expansions at the weights `null`."""
    problems = [fit.model.bind(each).problem for fit, each in zip(fits, rows, strict=True)]
    problems[0] = _tightened(problems[0], null[0])
    small, large = (
        RowScores(problem.likelihood, problem.sample, theta, fits[0].model.standardize)
        for problem, theta in zip(problems, null, strict=True)
    )
    both, (first, second) = _side_by_side(rows)
    solve, n = psd_solver(large.information), both.n

    def spreads(values: Array, weights: Array) -> tuple[Spread, Spread]:
        scores = large(values[:, second])
        lengths = np.sqrt((scores * solve(scores)).sum(axis=0, keepdims=True).clip(0))
        stacked = np.vstack([small(values[:, first]), scores])
        return large.spread(stacked, weights), large.spread(lengths, weights)

    of_scores, of_lengths = both.reduce(spreads)
    root = covariance_root(of_scores.covariance) / n
    freedom = of_lengths.freedom.item()  # Under heavy tails a few rows decide the covariance.

    def draw(rng: np.random.Generator) -> float:
        gradients = np.split(root @ rng.standard_normal(len(root)), [len(small.theta)])
        gains = list(map(_gain, problems, (small, large), gradients))
        return 2 * n * (gains[1] - gains[0]) * freedom / rng.chisquare(freedom)

    return draw


def _tightened(problem: Problem, theta: Array) -> Problem:
    """The problem with the slack of the user's constraints at θ divided by log n.

    A fit leaves about half of the truly tight inequalities slack by a standard error or so, and a
    law simulated with that slack would reject too often (Andrews and Soares, 2010).
    """
    if (form := problem.user) is None:
        return problem
    slack = form.slack(theta, with_witnesses(problem, theta).witnesses[-1].auxiliaries)
    kept = 1 / max(math.log(problem.sample.n), 1.0)
    return replace(problem, user=replace(form, b=form.b - (1 - kept) * slack))


def _side_by_side(rows: Sequence[Rows]) -> tuple[Rows, list[Any]]:
    """Rows that hold the columns of both fits, whose covariates may differ, and where each is."""
    if not isinstance(rows[0], Table) or not isinstance(rows[1], Table):
        return rows[1], [positions(rows[1].names, each.names) for each in rows]
    both = replace(rows[0], values=np.hstack([rows[0].values, rows[1].values]), names=())
    return both, [slice(rows[0].p), slice(rows[0].p, None)]


def _gain(problem: Problem, scores: RowScores, gradient: Array) -> float:
    local = Quadratic(0.0, gradient, scores.information)
    step, _ = newton_step(scores.theta, local, problem.domain.nonnegative, problem.forms)
    return float(step @ (gradient - scores.information @ step / 2))


def _refitted(fits: Sequence[Any], rows: Sequence[Rows], rng: np.random.Generator) -> float:
    """The statistic for responses drawn from the smaller fit, at the same covariates."""
    tables = [row_by_row(as_table(each)) for each in rows]
    given = fits[0].distribution.layout.covariate_rows
    drawn = fits[0].sample(len(tables[0]), rng, tables[0].values[:, given] if given else None)
    logliks = []
    for fit, table in zip(fits, tables, strict=True):
        values = table.values.copy()
        values[:, fit.distribution.layout.variable_rows] = drawn
        logliks.append(fit.model.fit(replace(table, values=values), start=fit).loglik)
    return 2 * (logliks[1] - logliks[0])
