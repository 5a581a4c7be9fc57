"""Likelihood-ratio tests between nested g-models."""

from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.table import Table, as_table
from cvxgrad.errors import InputError
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.inference.uncertainty import fitted_rows, irregularity, nonnegative_weights
from cvxgrad.gradient.references.products import Normal
from cvxgrad.gradient.regression.fit import RegressionFit
from cvxgrad.gradient.repeated import row_by_row
from cvxgrad.gradient.sample import standardized
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.inference.ratio_test import Null, RatioTest
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import require_choice
from cvxgrad.util.threads import one_thread

# Relative. Least squares leaves about 1e-13 of a map that the larger model's terms do span.
SPANNED = 1e-6
# Rows on which the two models' maps are compared, beyond one for each weight.
COMPARED_ROWS = 200
HYPOTHESIS = "the smaller model"


@one_thread()
def likelihood_ratio_test(
    smaller: GFit | RegressionFit,
    larger: GFit | RegressionFit,
    *,
    method: str = "auto",
    draws: int = 199,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> RatioTest:
    """Test the model of the fit `smaller` against that of `larger`, fitted to the same rows.

    The χ² law fails when the smaller model is on the edge of the larger, when a constraint binds,
    and when standardising changes what the smaller model says. "auto" then simulates `draws` data
    sets from the smaller fit; `method` may also be "chi-square" or "bootstrap". Either way, the
    hypothesis is the whole of the smaller model, so any way in which that is wrong can reject it.

    Raises:
        InputError: if the fits are penalised, are to different rows, or are not nested.
    """
    require_choice("method", method, ("auto", "chi-square", "bootstrap"))
    small, large = _g_fit(smaller), _g_fit(larger)
    _require_nested(small, large)
    statistic, df = max(_statistic(small, large), 0.0), large.df - small.df
    obstacle = _obstacle(small, large)
    notes = (f"The χ² law may not hold, as {obstacle}.",) * bool(obstacle)
    if method == "chi-square" or (method == "auto" and not obstacle):
        return RatioTest(statistic, None, HYPOTHESIS, notes, df)
    tables = [row_by_row(as_table(fit.data)) for fit in (small, large)]
    null = Null(statistic, partial(_simulate, (small, large), tables), notes, df)
    return null.test(HYPOTHESIS, draws=draws, rng=rng, n_jobs=n_jobs, progress=progress)


def _g_fit(fit: Any) -> GFit:
    fit = fit.on_features if isinstance(fit, RegressionFit) else fit
    if not isinstance(fit, GFit):
        raise InputError(f"The test takes fits of a GModel or a Regression, not {fit!r}.")
    if "penalty" in fit.active:
        raise InputError(
            "A penalised fit is no maximum of the likelihood. Compare held-out scores."
        )
    if fit.data is None:
        raise InputError("A saved fit does not hold its rows, which the test needs. Fit it again.")
    return fit


def _statistic(small: GFit, large: GFit) -> float:
    return 2 * ((large.loglik or 0.0) - (small.loglik or 0.0))


def _require_nested(small: GFit, large: GFit) -> None:
    count = COMPARED_ROWS + len(large.distribution.theta)
    rows = [fitted_rows(fit).thinned(count) for fit in (small, large)]
    same = small.variables == large.variables and small.nobs == large.nobs
    if not same or not np.array_equal(rows[0][small.variables], rows[1][small.variables]):
        raise InputError("The two fits must be to the same columns of the same rows.")
    if small.reference != large.reference:
        raise InputError("Models with different references are not nested. Compare their AIC.")
    slack = 2 * (large.nobs or 0) * large.certificate.gap + SPANNED
    if not _spans(large, rows[1], small.transform(rows[0])) or _statistic(small, large) < -slack:
        raise InputError(
            "The second model does not contain the first. Give the smaller one first, or compare "
            "models that are not nested by their AIC."
        )


def _spans(fit: GFit, rows: Table, target: Array) -> bool:
    """Whether some weights of this fit's terms map the rows to `target`."""
    layout = fit.distribution.layout
    basis = layout.basis(standardized(rows.values, fit.center, fit.scale))
    maps = basis.each_gradient().reshape(layout.size, target.size).T
    wanted = (target.T - basis.gradient(np.zeros(layout.size))).ravel()
    missed = wanted - maps @ np.linalg.lstsq(maps, wanted)[0]
    return bool(np.linalg.norm(missed) <= SPANNED * np.linalg.norm(target))


def _obstacle(small: GFit, large: GFit) -> str:
    """Why the statistic may not be χ², or ""."""
    if small.model.extension or large.model.extension:
        return "a model has constraints of your own"
    if found := irregularity(small) or irregularity(large):
        return found
    if nonnegative_weights(large).sum() > nonnegative_weights(small).sum():
        return "the smaller model is on the edge of the larger"
    affine = all(isinstance(term, Quadratic | Linear) and term.held is None for term in small.terms)
    centred = _shifts(small) or (small.reference == Normal() and not _shifts(large))
    if small.model.standardize and not (affine and centred):
        return "the smaller model changes with the estimated means and scales"
    return ""


def _shifts(fit: GFit) -> bool:
    return any(isinstance(term, Linear) for term in fit.terms)


def _simulate(fits: tuple[GFit, GFit], tables: list[Table], rng: np.random.Generator) -> float:
    """The statistic for responses drawn from the smaller fit, at the same covariates."""
    given = fits[0].distribution.layout.covariate_rows
    drawn = fits[0].sample(len(tables[0]), rng, tables[0].values[:, given] if given else None)
    refits = []
    for fit, table in zip(fits, tables, strict=True):
        values = table.values.copy()
        values[:, fit.distribution.layout.variable_rows] = drawn
        refits.append(fit.model.fit(Table(values, table.names), start=fit))
    return _statistic(*refits)
