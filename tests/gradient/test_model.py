"""Fits: known values, invariances, domains, penalties and hard inputs."""

import pickle
import subprocess
import sys
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

import cvxgrad as cg

NORMAL = cg.GModel(cg.Quadratic() + cg.Linear())


def test_math_marks(sei, shared):
    marks = pd.read_csv(shared("mathmarks.csv"))[["mechanics", "algebra", "analysis"]]
    fit = sei.fit(marks)
    found = fit.params["three_way"], fit.params["quadratic"][0, 0], fit.objective
    assert found == pytest.approx((0.096265, 1.155385, -3.700189), abs=1e-6)
    assert fit.aic - cg.GModel(cg.Quadratic()).fit(marks).aic == pytest.approx(-2.6782, abs=1e-4)
    assert "mechanics, algebra" in fit.summary()


def test_a_strong_interaction_ends_on_the_boundary(sei, eight_points):
    fit = sei.fit(eight_points)
    assert fit.params["quadratic"] == pytest.approx(1.155272 * np.eye(3), abs=1e-6)
    assert (fit.params["three_way"], fit.objective) == pytest.approx(
        (0.444664, -2.607754), abs=1e-6
    )
    assert fit.active == ("convexity",)
    assert "boundary" in fit.summary()


@pytest.mark.parametrize("standardize", [True, False])
def test_the_normal_model_has_its_closed_form(triplet, standardize):
    fit = cg.GModel(NORMAL.terms, standardize=standardize).fit(triplet)
    S = np.cov(triplet.T, bias=True)
    assert fit.logpdf(triplet) == pytest.approx(
        stats.multivariate_normal(triplet.mean(axis=0), S).logpdf(triplet)
    )
    root = linalg.sqrtm(np.corrcoef(triplet.T) if standardize else S)
    assert fit.params["quadratic"] == pytest.approx(np.linalg.inv(root))
    assert (fit.df, fit.nobs, len(fit.to_frame())) == (9, 300, 9)


def test_blocks_are_independent(triplet):
    frame = pd.DataFrame(triplet, columns=["a", "b", "c"])
    pair, single = cg.Quadratic() + cg.Curtain(0.5), cg.Quadratic(name="rest")
    joint = cg.GModel(pair.on("a", "c") + single.on("b")).fit(frame)
    parts = cg.GModel(pair).fit(frame[["a", "c"]]), cg.GModel(single).fit(frame[["b"]])
    assert joint.logpdf(frame) == pytest.approx(sum(part.logpdf(frame) for part in parts))


def test_a_large_fit_recovers_the_truth_in_few_passes_and_flat_memory():
    model = cg.GModel(cg.Quadratic() + cg.ThreeWay(), standardize=False)
    truth = cg.datasets.decathlon_potential()
    rows = model.distribution(**truth).sample(400_000, rng=0)
    tracemalloc.start()
    fit = model.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert fit.solver_stats.iterations <= 3
    for name, value in truth.items():
        assert fit.params[name] == pytest.approx(value, abs=0.005)


def test_dask_gives_the_same_fit_and_lazy_densities(sei, triplet):
    array = pytest.importorskip("dask.array").from_array(triplet, chunks=(70, 3))
    lazy, eager = sei.fit(array), sei.fit(triplet)
    assert lazy.distribution.theta == pytest.approx(eager.distribution.theta, abs=1e-9)
    assert lazy.logpdf(array).compute() == pytest.approx(eager.logpdf(triplet))
    assert lazy.transform(array).compute() == pytest.approx(eager.transform(triplet))


@given(st.permutations(range(3)), st.lists(st.integers(-8, 8), min_size=3, max_size=3))
def test_order_and_units_do_not_matter(sei, triplet, order, powers):
    units = 10.0 ** np.array(powers)
    moved = (triplet * units)[:, order]
    expected = sei.fit(triplet).logpdf(triplet) - np.log(units).sum()
    assert sei.fit(moved).logpdf(moved) == pytest.approx(expected, abs=1e-7)


def test_values_near_1e9(sei, triplet):
    theta = sei.fit(triplet).distribution.theta
    assert sei.fit(triplet + 1e9).distribution.theta == pytest.approx(theta, abs=1e-5)


def test_a_weight_of_two_is_the_row_twice(triplet):
    model = cg.GModel(cg.Quadratic() + cg.Linear() + cg.ThreeWay() + cg.Spline(3))
    weights = np.random.default_rng(0).integers(0, 4, len(triplet))
    weighted, repeated = model.fit(triplet, weights=weights), model.fit(triplet.repeat(weights, 0))
    assert weighted.logpdf(triplet) == pytest.approx(repeated.logpdf(triplet), abs=1e-6)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_a_warm_start_needs_one_step_and_a_bad_one_does_no_harm(sei, triplet, eight_points):
    fit = sei.fit(triplet)
    assert sei.fit(triplet, start=fit).solver_stats.iterations == 1
    for start in (sei.fit(eight_points), NORMAL.fit(triplet)):
        assert sei.fit(triplet, start=start).objective == pytest.approx(fit.objective)


def test_the_conic_extension_frees_scale_and_location(triplet):
    held = cg.GModel(cg.Quadratic().at(np.eye(3)) + cg.ThreeWay(), standardize=False)
    free = cg.GModel(cg.Quadratic() + cg.Linear() + cg.ThreeWay(), standardize=False)
    spherical = free.subject_to(lambda p: [p["quadratic"] == p["quadratic"][0, 0] * np.eye(3)])
    fit, same = held.conic().fit(triplet), spherical.fit(triplet)
    assert fit.objective == pytest.approx(same.objective)
    assert fit.params["scale"] == pytest.approx(same.params["quadratic"][0, 0])
    assert fit.df == same.df == 5


def test_the_conic_extension_of_a_simplex_is_the_orthant(triplet):
    potentials = [cg.Quadratic().at(np.diag(d)) for d in ([1, 2, 9], [3, 1, 1], [1, 9, 1])]
    simplex = cg.GModel(cg.Fixed(potentials, domain="simplex"))
    assert simplex.fit(triplet).params["fixed"].sum() == pytest.approx(1)
    fit, orthant = simplex.conic().fit(triplet), cg.GModel(cg.Fixed(potentials) + cg.Linear())
    assert fit.params["fixed"] == pytest.approx(orthant.fit(triplet).params["fixed"], abs=1e-7)
    assert fit.params["scale"] == pytest.approx(fit.params["fixed"].sum())


def test_overlapping_terms_are_counted_once(triplet):
    fit = cg.GModel(cg.Quadratic() + cg.Linear() + cg.Spline(1) + cg.Linear(name="b")).fit(triplet)
    assert fit.aic == pytest.approx(NORMAL.fit(triplet).aic)
    assert "The terms overlap: 6" in fit.summary()


@pytest.mark.parametrize("seed", range(6))
def test_weights_at_zero_are_not_counted_where_convexity_binds(seed):
    """A cone program leaves traces of them. The model without those atoms has the same fit."""
    rng = np.random.default_rng(seed)
    rows = np.cumsum(rng.gamma(1, size=(200, 1)) + rng.standard_normal((200, 5)), axis=0)
    vectors, offsets = rng.standard_normal((8, 5)) / 2, rng.standard_normal(8)

    def fit_of(kept):
        atoms = cg.Ridge(vectors[kept], offsets=offsets[kept])
        return cg.GModel([NORMAL.terms, atoms], cg.Logistic()).fit(rows)

    fit = fit_of(np.arange(8))
    fewer = fit_of(fit.params["ridge"] > 1e-4)
    assert fit.objective == pytest.approx(fewer.objective)
    assert fit.df == fewer.df


def test_a_model_with_every_term_held_is_only_scored(triplet):
    fit = cg.GModel(cg.Quadratic().at(np.eye(3))).fit(triplet)
    assert (fit.objective, fit.df) == (pytest.approx(-1.5 * np.log(2 * np.pi * np.e)), 0)


@pytest.mark.parametrize(
    ("ready", "written"),
    [
        (cg.LassoPenalty(0.01, "ridge"), lambda p: 0.01 * cp.sum(p["ridge"])),
        (cg.LassoPenalty(0.1, "quadratic"), lambda p: 0.1 * cp.sum(cp.abs(p["quadratic"]))),
        (cg.RidgePenalty(0.1, "quadratic"), lambda p: 0.1 * cp.sum_squares(p["quadratic"])),
        (
            cg.GroupPenalty(0.01, "ridge", groups=[0, 1, 0]),
            lambda p: 0.01 * (cp.norm(p["ridge"][::2]) + p["ridge"][1]),
        ),
    ],
)
def test_ready_made_penalties_are_their_formulas(ready, written, triplet):
    model = cg.GModel(cg.Quadratic() + cg.Linear() + cg.Ridge(-3 * np.eye(3), offsets=2))
    skewed = np.exp(stats.zscore(triplet) / 2)
    fit, same = model.penalized(ready).fit(skewed), model.penalized(written).fit(skewed)
    assert fit.objective == pytest.approx(same.objective, abs=1e-9)
    assert fit.distribution.theta == pytest.approx(same.distribution.theta, abs=1e-5)
    assert fit.objective < model.fit(skewed).objective - 1e-3


@pytest.mark.parametrize("penalty", [cg.LassoPenalty, cg.GroupPenalty])
def test_a_strong_penalty_gives_an_exact_zero(sei, triplet, penalty):
    fit = sei.penalized(penalty(5, "three_way")).fit(triplet)
    assert (fit.params["three_way"], fit.df) == (0, 6)
    assert fit.loglik == pytest.approx(NORMAL.fit(triplet).loglik)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: cg.Regression(model, responses=[0, 1]),
        lambda model: cg.Chain(cg.Quadratic(), model),
        lambda model: cg.DAG({(0, 1): [2]}, model),
    ],
    ids=["GModel", "Regression", "Chain", "DAG"],
)
def test_a_fit_keeps_the_statements_that_it_was_made_with(wrap, triplet):
    cap, entries = cp.Parameter(value=0.5), zip([0], [0], strict=True)
    model = NORMAL.subject_to(lambda p: [p["quadratic"][j, k] <= cap for j, k in entries])
    fit = wrap(model).fit(triplet)
    cap.value = 5.0
    for kept in (fit, pickle.loads(pickle.dumps(fit))):
        assert kept.model.fit(triplet).loglik == pytest.approx(fit.loglik)
    assert wrap(model).fit(triplet).loglik > fit.loglik + 10


def test_a_users_variable_is_among_the_parameters(triplet):
    common = cp.Variable(name="common")
    model = NORMAL.subject_to(lambda p: [cp.diag(p["quadratic"]) == common])
    fit = model.fit(triplet)
    assert fit.params["quadratic"].diagonal() == pytest.approx(float(fit.params["common"]))
    assert fit.logpdf(triplet).sum() == pytest.approx(fit.loglik)
    assert model.certify(triplet, **fit.params).ok
    assert "common" in str(fit.model.explain())


def test_bad_penalties_are_named(sei, triplet):
    with pytest.raises(cg.InputError, match="no parameter 'theta'"):
        sei.penalized(cg.RidgePenalty(1, "theta")).fit(triplet)
    with pytest.raises(cg.InputError, match="not convex"):
        sei.penalized(lambda p: -cp.abs(p["three_way"])).fit(triplet)
    with pytest.raises(cg.InputError, match="not negative"):
        cg.LassoPenalty(-1, "three_way")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("standardize", [True, False])
def test_collinear_columns_have_no_maximum(seed, standardize):
    a, b, d = np.random.default_rng(seed).standard_normal((3, 50))
    frame = pd.DataFrame({"a": a, "b": 1e3 * b, "c": 0.3 * a - b + 7, "d": d})
    with pytest.raises(cg.NoMLEError, match="collinear") as error:
        cg.GModel(NORMAL.terms, standardize=standardize).fit(frame)
    assert error.value.columns == ("a", "b", "c")


def test_constant_columns_and_too_few_rows_have_no_maximum(sei, triplet):
    with pytest.raises(cg.NoMLEError, match="1 is constant"):
        sei.fit(triplet * [1, 0, 1] + 0.1)
    with pytest.raises(cg.NoMLEError, match="too few rows"):
        sei.fit(triplet[:3])
    assert sei.fit(triplet[:4]).certificate.ok


def test_existence_follows_the_terms_and_the_users_statements(sei, triplet):
    rows = triplet[:, [0, 0, 1]]
    bounded = [
        sei.penalized(cg.RidgePenalty(0.01, "quadratic")),
        sei.penalized(cg.LassoPenalty(0.01, "quadratic")),
        sei.subject_to(lambda p: [p["quadratic"][0, 1] >= 0]),
        cg.GModel(cg.Quadratic().on(0) + cg.Quadratic(name="rest").on(1, 2)),
    ]
    unbounded = [
        sei.penalized(cg.LassoPenalty(0.1, "three_way")),
        sei.subject_to(lambda p: [p["quadratic"][0, 1] <= 0]),
        cg.GModel(cg.Quadratic().at(np.eye(3)) + cg.Ridge([[1, -1, 0]]) + cg.Linear()),
    ]
    assert all(model.fit(rows).certificate.ok for model in bounded)
    for model in unbounded:
        with pytest.raises(cg.NoMLEError) as error:
            model.fit(rows)
        assert error.value.columns == (0, 1)


def test_a_response_that_covariates_predict_exactly_has_no_maximum(triplet):
    frame = pd.DataFrame({"x": triplet[:, 0], "y": 2 * triplet[:, 1] + 1, "z": triplet[:, 1]})
    with pytest.raises(cg.NoMLEError, match="'y' can be predicted"):
        cg.GModel(cg.Quadratic() + cg.Linear() + cg.Linear().by("z")).fit(frame)


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6])
def test_nearly_collinear_columns_are_certified(sei, triplet, noise):
    rows = triplet @ np.array([[1, 1, 0], [0, 0.1 * noise, 0], [0, 0, 1]])
    assert sei.fit(rows).loglik >= NORMAL.fit(rows).loglik - 1e-6


def test_the_summary_shows_a_misfit_that_the_certificate_cannot(triplet):
    fit = NORMAL.fit(np.column_stack([triplet[:, :2], np.exp(5 * triplet[:, 2])]))
    assert fit.certificate.ok
    assert fit.misfit.z > 5
    assert "column 2" in fit.misfit.moment
    assert fit.misfit.moment in " ".join(fit.summary().split())


def test_fits_survive_pickling_and_saving(sei, triplet, tmp_path):
    fit = sei.penalized(cg.LassoPenalty(0.01, "three_way")).conic().fit(triplet)
    fit.save(tmp_path / "fit.json")
    constrained = sei.subject_to(lambda p: [p["three_way"] <= 0.1]).fit(triplet)
    pairs = (
        (fit, cg.load(tmp_path / "fit.json")),
        (constrained, pickle.loads(pickle.dumps(constrained))),
    )
    for original, copy in pairs:
        assert (copy.sample(5, rng=0) == original.sample(5, rng=0)).all()
        assert copy.summary() == original.summary()


@pytest.mark.parametrize(
    "model",
    [
        NORMAL,
        cg.Regression(responses=["score", "mood"], location="year"),
        cg.Chain(
            cg.Regression(responses=["score", "mood"], location="year"),
            cg.Regression(responses=["score", "mood"], location=()),
        ),
        cg.DAG({"score": ["mood"], "mood": ["year"]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ordered_words_go_in_and_come_out(model):
    rng, words = np.random.default_rng(0), ["sad", "calm", "glad"]
    codes = rng.integers(3, size=80)
    mood = pd.Categorical.from_codes(codes, words, ordered=True)
    frame = pd.DataFrame({"score": rng.normal(codes), "mood": mood, "year": 1900 + np.arange(80)})
    fit = model.fit(frame)
    assert model is NORMAL or "year" in fit.names
    assert fit.logpdf(frame).sum() == pytest.approx(fit.loglik)
    assert fit.logpdf(frame.assign(mood=codes + 1)) == pytest.approx(fit.logpdf(frame))
    given = {"covariates": {"year": 1950}} if fit.variables != fit.names else {}
    assert set(fit.sample(200, rng=0, as_frame=True, **given)["mood"]) == set(words)
    assert len(fit.qq(frame).rows) == 80


def test_an_ordered_covariate_is_given_in_words():
    dose = pd.Categorical(["low", "high"] * 20, ["low", "high"], ordered=True)
    frame = pd.DataFrame({"dose": dose, "y": np.random.default_rng(0).normal(size=40)})
    fit = cg.Regression(responses="y").fit(frame)
    assert fit.predict({"dose": "high"})[0, 0] == pytest.approx(frame["y"][1::2].mean())
    assert fit.uncertainty(frame).errors == pytest.approx(fit.uncertainty().errors)


def test_too_many_weights_are_refused():
    with pytest.raises(cg.InputError, match="limit is 3000"):
        NORMAL.fit(np.random.default_rng(0).standard_normal((10, 2000)))


def test_a_small_fit_imports_no_solver_and_no_compiler():
    script = (
        "import sys, numpy as np, cvxgrad as cg\n"
        "rows = np.random.default_rng(0).standard_normal((88, 3))\n"
        "cg.GModel(cg.Quadratic() + cg.ThreeWay()).fit(rows).sample(5)\n"
        "print({'cvxpy', 'clarabel', 'numba', 'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_summary_names_heavily_tied_columns():
    rng = np.random.default_rng(0)
    rows = {"smooth": rng.normal(size=200), "inflated": np.maximum(rng.normal(size=200), 0)}
    (notice,) = cg.GModel(cg.Spline() + cg.Linear()).fit(rows).notices
    assert "'inflated' has one value" in notice and "smooth" not in notice
