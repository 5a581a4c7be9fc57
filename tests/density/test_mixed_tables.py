"""Columns of every kind: exact mass, possible rows and calibrated ranks."""

import itertools
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg


def fitted(rows, **options):
    return cg.AutoDensity(rng=0, progress=False).fit(rows, **options)


def customers(n, seed):
    rng = np.random.default_rng(seed)
    plan = rng.choice(["basic", "family", "trial"], n, p=[0.5, 0.3, 0.2])
    age = (18 + rng.gamma(5, 4, n) + 8 * (plan == "family")).round().astype(int)
    buys = (plan != "trial") & (rng.random(n) < 0.7)
    return pd.DataFrame(
        {
            "plan": plan,
            "age": age,
            "spend": buys * rng.lognormal(3 + age / 50, 0.7).round(2),
            "calls": rng.poisson(age / 10),
            "term": 6 * rng.integers(1, 13, n),
            "hours": np.minimum(rng.normal(38, 6, n).round(1), 45),
            "share": rng.beta(0.8, 2, n),
            "rating": np.where(buys & (rng.random(n) < 0.8), rng.integers(1, 6, n), np.nan),
            "member": rng.random(n) < 0.2 + 0.5 * buys,
        }
    )


@cache
def customer_fit():
    return fitted(customers(1500, 0))


def test_draws_are_possible_rows_of_the_same_types():
    real, made = customers(1500, 0), customer_fit().sample(20_000, 1, as_frame=True)
    assert made.dtypes.to_dict() == real.dtypes.to_dict()
    assert set(made.plan) == set(real.plan) and set(made.term) == set(real.term)
    assert made.spend.min() == 0 and made.hours.max() == 45 and made.calls.min() == 0
    assert made.share.between(0, 1).all()
    assert all(float(f"{x:.1f}") == x for x in made.hours)
    assert all(float(f"{x:.2f}") == x for x in made.spend)
    assert (made.spend[made.plan == "trial"] > 0).mean() < 0.02
    assert made.rating[made.spend == 0].notna().mean() < 0.02


def test_draws_have_the_spread_and_the_masses_of_the_data():
    real, made = customers(1500, 0), customer_fit().sample(20_000, 1, as_frame=True)
    assert (made.std(numeric_only=True) / real.std(numeric_only=True)).between(0.9, 1.1).all()
    for event in (lambda t: t.spend == 0, lambda t: t.hours == 45, lambda t: t.rating.isna()):
        assert event(made).mean() == pytest.approx(event(real).mean(), abs=0.015)
    masses = customer_fit().point_masses
    assert {name: list(points) for name, points in masses.items()} == {"spend": [0], "hours": [45]}


@pytest.mark.parametrize("sigma", [1.0, 1.5])
@pytest.mark.parametrize("decimals", [0, 12])
def test_skewed_amounts_keep_their_spread(sigma, decimals):
    rng = np.random.default_rng(1)
    z = rng.standard_normal((600, 2)) @ [[1, 0.6], [0, 0.8]]
    rows = (1000 * np.exp(sigma * z)).round(decimals)
    draws = fitted(rows).sample(50_000, 0)
    assert draws.min() >= 0
    # One row may make half of a sample's spread, so the law's own is as good a target.
    spreads = [rows.std(axis=0), np.full(2, stats.lognorm(sigma, scale=1000).std())]
    assert (0.7 * np.min(spreads, axis=0) < draws.std(axis=0)).all()
    assert (draws.std(axis=0) < 1.3 * rows.std(axis=0)).all()


def test_ranks_of_tied_rows_are_calibrated_and_the_map_inverts():
    fit, new = customer_fit(), customers(3000, 1)
    ranks = fit.ranks(new)
    for level in (0.1, 0.5, 0.9):
        assert np.mean(ranks < level) == pytest.approx(level, abs=0.04)
    assert np.array_equal(ranks, fit.ranks(new))
    draws = fit.sample(3000, 2)
    scores = fit.transform(draws, rng=5)
    assert min(stats.kstest(column, "norm").pvalue for column in scores.T) > 0.001
    assert np.abs(np.corrcoef(scores.T) - np.eye(9)).max() < 0.07
    assert fit.inverse_transform(scores) == pytest.approx(draws, rel=1e-8, nan_ok=True)


def test_probabilities_sum_to_one_and_draws_follow_them():
    rng = np.random.default_rng(0)
    rate = rng.gamma(2, 1, 1200)
    rows = pd.DataFrame(
        {
            "count": rng.poisson(1.5 * rate),
            "halves": np.where(rate > 4, np.nan, rng.poisson(rate + 2) / 2),
            "side": np.where(rng.random(1200) < rate / 5, "left", "right"),
        }
    )
    fit = fitted(rows)
    grid = itertools.product(range(-3, 120), [*np.arange(-3, 120) / 2, np.nan], ["left", "right"])
    cells = pd.DataFrame(grid, columns=rows.columns)
    cells["mass"] = np.exp(fit.logpdf(cells)) * np.where(cells.halves.isna(), 1, 0.5)
    assert cells.mass.sum() == pytest.approx(1, abs=1e-6)
    draws = fit.sample(40_000, 0, as_frame=True).value_counts(dropna=False).reset_index(name="n")
    both = cells[cells.mass > 0.001].merge(draws)
    assert stats.chisquare(both.n, both.mass * both.n.sum() / both.mass.sum()).pvalue > 0.001


def test_a_point_mass_and_a_density_share_the_mass():
    rng = np.random.default_rng(0)
    x = rng.gamma(5, size=600) * (rng.random(600) > 0.43)
    fit, grid = fitted(x[:, None]), np.linspace(1e-9, 60, 60_001)
    zero = np.exp(fit.logpdf([[0.0]])[0])
    assert zero == pytest.approx(np.mean(x == 0), abs=0.005)
    assert zero + np.trapezoid(np.exp(fit.logpdf(grid)), grid) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("exact", [False, True])
def test_finely_rounded_columns_sum_to_one(exact):
    """Where one is a function of the other, a density at the cell's centre would not do."""
    rng = np.random.default_rng(0)
    x = rng.normal(0, 90, 800).round()
    fit = fitted(np.column_stack([x, (x**2 / 60 + (not exact) * rng.normal(0, 20, 800)).round()]))
    assert (fit.distribution.joint is None) == exact
    x, offset = np.mgrid[-200:201, -50:51].reshape(2, -1)
    mass = np.exp(fit.logpdf(np.column_stack([x, (x**2 / 60).round() + offset]))).sum()
    x, y = fit.sample(20_000, 0).T
    assert (y % 1 == 0).all() and 0.5 < mass < 1
    assert mass == pytest.approx(
        np.mean((abs(x) <= 200) & (abs(y - (x**2 / 60).round()) <= 50)), abs=0.006
    )


def test_it_comes_close_to_a_known_law_of_counts():
    def rows(n, seed):
        rng = np.random.default_rng(seed)
        kind = rng.integers(3, size=n)
        first = rng.poisson(np.array([1, 8, 3])[kind])
        second = rng.binomial(first + 1, 0.4)
        truth = stats.poisson.logpmf(first, np.array([1, 8, 3])[kind]) - np.log(3)
        truth += stats.binom.logpmf(second, first + 1, 0.4)
        return pd.DataFrame({"kind": np.array(list("xqz"))[kind], "a": first, "b": second}), truth

    new, truth = rows(4000, 1)
    assert 0 < np.mean(truth - fitted(rows(2000, 0)[0]).logpdf(new)) < 0.06


@pytest.mark.parametrize(
    "change",
    [
        {"age": 40.5},
        {"term": 7},
        {"spend": -3.0},
        {"hours": 46.0},
        {"plan": "gold"},
        {"share": 2.0},
        {"age": np.nan},
        {"rating": 6},
        {"spend": 1e12},
        {"age": -1e200},
    ],
)
def test_an_impossible_row_gets_a_finite_low_score(change):
    fit, rows = customer_fit(), customers(20, 3)
    scores = fit.logpdf(rows.assign(**change))
    assert np.isfinite(scores).all() and (scores < fit.logpdf(rows) - 8).all()
    assert np.isfinite(fit.transform(rows.assign(**change))).all()


def test_totals_and_constants_are_kept():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"school": rng.integers(8, 20, 500), "work": rng.integers(40, size=500)})
    made = fitted(rows.assign(age=rows.school + rows.work + 6, year=1985)).sample(2000, 0)
    assert np.mean(made[:, 2] == made[:, 0] + made[:, 1] + 6) > 0.97
    assert (made[:, 3] == 1985).all()


def test_a_small_difference_of_large_columns_keeps_its_spread():
    rng = np.random.default_rng(0)
    cost = 10 * rng.lognormal(4, 0.8, 400).round()
    sales = cost + rng.normal(0, 20, 400).round(1)
    rows = np.column_stack([cost, sales.round(), (sales.round() - cost + rng.normal(0, 0.1, 400))])
    made = fitted(rows).sample(5000, 0)
    assert made.std(axis=0) == pytest.approx(rows.std(axis=0), rel=0.2)
    assert np.median(np.abs(made[:, 1] - made[:, 0] - made[:, 2])) < 1


def test_two_spellings_of_a_value_are_one():
    rng = np.random.default_rng(0)
    changes = np.diff(rng.integers(40, 46, 600) / 10)[:, None]
    fit = fitted(changes)
    assert fit.inverse_transform(fit.transform(changes)) == pytest.approx(changes, abs=1e-12)


def test_an_edge_is_a_bound_and_a_tail_is_not():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(20, 70, 200), rng.normal(170, 9, 200).round()])
    ages, heights = fitted(rows).sample(20_000, 0).T
    assert ages.min() >= 18 and ages.max() <= 71
    assert heights.min() < rows[:, 1].min() - 5 and heights.max() > rows[:, 1].max() + 5


def test_heaps_keep_their_share():
    rng = np.random.default_rng(0)
    weight = rng.normal(170, 30, 3000)
    weight = np.where(rng.random(3000) < 0.6, 10 * (weight / 10).round(), weight.round())
    draws = fitted(weight[:, None]).sample(20_000, 0)
    assert np.mean(draws % 10 == 0) == pytest.approx(np.mean(weight % 10 == 0), abs=0.025)


def test_a_table_of_counts_is_its_rows():
    cells, counts = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([500, 100, 100, 300])
    scores = fitted(cells, weights=counts).logpdf(cells)
    assert np.exp(scores) == pytest.approx(counts / 1000, rel=0.03)
    assert fitted(cells.repeat(counts, axis=0)).logpdf(cells) == pytest.approx(scores)
    assert np.exp(fitted(cells, weights=1e9 * counts).logpdf(cells)) == pytest.approx(
        counts / 1000, rel=0.01
    )


def test_survey_weights_tilt_the_law_whatever_their_unit():
    rows = customers(600, 0)[["plan", "age"]]
    weights = np.where(rows.plan == "trial", 4.5, 0.5)
    fit = fitted(rows, weights=weights)
    share = weights[rows.plan == "trial"].sum() / weights.sum()
    made = fit.sample(20_000, 0, as_frame=True)
    assert (made.plan == "trial").mean() == pytest.approx(share, abs=0.015)
    larger = fitted(rows, weights=cg.SurveyWeights(2048 * weights))
    assert larger.logpdf(rows) == pytest.approx(fit.logpdf(rows))


def test_covariates_may_be_categories_and_have_gaps():
    rows = customers(1500, 0)[["age", "plan", "rating", "spend"]]
    fit = cg.AutoDensity(covariates=["plan", "rating"], rng=0).fit(rows)
    given = {"plan": "family", "rating": 4}
    made = fit.sample(4000, 0, covariates=given, as_frame=True)
    assert list(made) == ["age", "spend"] and (made.spend > 0).mean() > 0.97
    assert made.age.mean() == pytest.approx(46, abs=1.5)
    back = fit.inverse_transform(fit.transform(rows), covariates=rows)
    assert np.array_equal(back, rows[["age", "spend"]])
    with pytest.raises(cg.InputError, match="'plan' has a missing cell"):
        fit.sample(2, covariates=rows[:2].assign(plan=[None, "basic"]))


def test_gaps_lose_no_rows_unless_asked():
    rows = customers(200, 0)[["age", "rating"]]
    assert fitted(rows).nobs == 200
    assert fitted(rows, missing="drop").nobs == rows.rating.count()
    with pytest.raises(cg.InputError, match="rating"):
        fitted(rows, missing="raise")


def test_the_labels_say_what_is_proven():
    fit = customer_fit()
    proven = sum(proof.df for proof in fit.proofs)
    assert proven < fit.df and fit.certificate.ok
    for text in (repr(fit), fit.certificate.claim):
        assert f"{proven:,} of {fit.df:,} parameters" in text and "search" in text
    assert "boosted trees have no certificate" in " ".join(str(fit.summary()).split())


def test_a_fit_survives_pickling_and_saving(tmp_path):
    fit, rows = customer_fit(), customers(50, 2)
    fit.save(tmp_path / "fit.json")
    for copy in (pickle.loads(pickle.dumps(fit)), cg.load(tmp_path / "fit.json")):
        assert copy.sample(50, 0, as_frame=True).equals(fit.sample(50, 0, as_frame=True))
        assert np.array_equal(copy.logpdf(rows), fit.logpdf(rows))
        assert str(copy.summary()) == str(fit.summary())


def test_a_spent_time_limit_still_gives_possible_rows():
    fit = cg.AutoDensity(time_limit=1e-9).fit(customers(300, 0))
    assert "time limit" in str(fit.summary()) and fit.logpdf(fit.sample(200, 0)).min() > -45


@pytest.mark.parametrize("seed", range(12))
def test_small_and_odd_tables(seed):
    rng = np.random.default_rng(seed)
    rows = customers(int(rng.choice([2, 3, 6, 15, 40])), seed).fillna(3)
    rows = rows[["age", *rng.choice(rows.columns[2:], 3, replace=False)]]
    fit = fitted(cg.Table(rows, missing_values=[]))
    draws = fit.sample(300, 0)
    assert np.isfinite(fit.loglik) and np.isfinite(fit.logpdf(draws)).all()
    assert fit.inverse_transform(fit.transform(draws)) == pytest.approx(draws, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("unit", [1e-160, 1e160])
@pytest.mark.parametrize("zeros", [0, 0.4])
def test_extreme_units(unit, zeros):
    rng = np.random.default_rng(0)
    rows = rng.lognormal(size=(150, 2)) * (rng.random((150, 2)) >= zeros)
    scores = fitted(unit * rows).logpdf(unit * rows) + (rows > 0).sum(axis=1) * np.log(unit)
    assert scores == pytest.approx(fitted(rows).logpdf(rows), abs=1e-3)
