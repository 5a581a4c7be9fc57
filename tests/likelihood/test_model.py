"""A user's function as a whole `Model`: its data, its proof, new rows, and saving."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import sparse, special

import cvxgrad as cg

RNG = np.random.default_rng(1)
TRIAL = pd.DataFrame({"dose": RNG.uniform(0, 3, 200), "age": RNG.normal(50, 10, 200)})
TRIAL["cured"] = RNG.binomial(1, special.expit(TRIAL["dose"] - 1.5))
DESIGN = sm.add_constant(TRIAL[["dose", "age"]].to_numpy())
TRUTH = sm.Logit(TRIAL["cured"].to_numpy(), DESIGN).fit(disp=0)


@cg.Likelihood
def dose_response(rows):
    beta = cp.Variable(3, name="beta")
    dose, age, cured = (np.asarray(rows[name]) for name in ("dose", "age", "cured"))
    z = beta[0] + np.column_stack([dose, age]) @ beta[1:]
    return cp.multiply(cured, z) - cp.logistic(z), [beta[1] >= 0]


@pytest.mark.parametrize(
    "data",
    [
        TRIAL,
        pl.from_dict({name: cells.to_numpy() for name, cells in TRIAL.items()}),
        cg.Table(TRIAL.to_numpy(), list(TRIAL)),
        TRIAL.to_records(),
        {**TRIAL, "age": TRIAL["age"].iloc[::-1]},
    ],
    ids=["pandas", "polars", "table", "records", "series in another order"],
)
def test_any_table_is_fitted_scored_and_resampled(data):
    fit = dose_response.fit(data)
    assert fit.params["beta"] == approx(TRUTH.params, abs=1e-8)
    assert fit.logpdf(data) == approx(TRUTH.model.loglikeobs(TRUTH.params), abs=1e-8)
    draws = cg.bootstrap(dose_response, data, draws=3, rng=0).params["beta"]
    assert draws == approx(cg.bootstrap(dose_response, TRIAL, draws=3, rng=0).params["beta"])
    assert len(np.unique(draws[:, 0])) == 3


def test_a_sparse_design_gives_the_same_fit(book):
    rows = sparse.csr_array(book.X), book.cured[1]
    fit = book.logistic.fit(rows)
    assert fit.params["beta"] == approx(book.plain.params["beta"])
    assert fit.standard_errors["beta"] == approx(book.plain.standard_errors["beta"])


def test_primal_dual_and_any_solver_agree():
    model = dose_response.subject_to(lambda p: [p["beta"][2] >= 0.05])
    fit = model.fit(TRIAL)
    assert (fit.active, fit.df) == (("constraint_1",), 2)
    primal = model.primal(TRIAL)
    assert primal.solve("CLARABEL") == approx(fit.objective, abs=1e-5)
    assert primal.constraints[1].dual_value == approx(fit.multipliers["constraint_1"], rel=1e-3)
    assert model.dual(TRIAL).solve("CLARABEL") == approx(fit.objective, abs=1e-5)
    assert model.from_solution(primal, TRIAL).loglik == approx(fit.loglik)
    assert model.fit(TRIAL, solver="SCS").params["beta"] == approx(fit.params["beta"], abs=1e-8)
    assert "logistic" in str(model.explain(TRIAL))
    assert "Fenchel" in str(model.explain())


def test_certify_accepts_the_maximum_alone():
    assert dose_response.certify(TRIAL, beta=TRUTH.params)
    assert not dose_response.certify(TRIAL, beta=TRUTH.params * 1.01)
    with pytest.raises(cg.InputError, match="shape"):
        dose_response.certify(TRIAL, beta=[1, 2])


@pytest.mark.parametrize("solver", ["auto", "CLARABEL"])
def test_separated_rows_have_no_maximum(solver):
    with pytest.raises(cg.NoMLEError, match="beta"):
        dose_response.fit(TRIAL.assign(cured=TRIAL["dose"] > 1), solver=solver)


def test_a_weight_of_two_is_the_row_twice():
    counts = RNG.integers(0, 4, len(TRIAL))
    long = dose_response.fit(TRIAL.loc[TRIAL.index.repeat(counts)])
    shuffled = pd.Series(counts).sample(frac=1, random_state=0)
    for fit in (
        dose_response.fit(TRIAL.assign(w=counts), weights="w"),
        dose_response.fit(TRIAL, weights=shuffled),
    ):
        assert (fit.loglik, fit.bic) == approx((long.loglik, long.bic))
        assert np.ravel(fit.intervals()["beta"]) == approx(np.ravel(long.intervals()["beta"]))


def test_a_row_without_a_weight_is_dropped_as_the_error_advises():
    weights = np.r_[np.nan, np.ones(199)]
    with pytest.raises(cg.InputError, match='missing="drop"'):
        dose_response.fit(TRIAL, weights=weights)
    fit = dose_response.fit(TRIAL, weights=weights, missing="drop")
    assert fit.loglik == approx(dose_response.fit(TRIAL[1:]).loglik)


def test_missing_cells_matter_only_in_the_columns_that_are_read():
    assert dose_response.fit(TRIAL.assign(note=None)).loglik == approx(TRUTH.llf)
    gaps = TRIAL.assign(note=np.nan, age=TRIAL["age"].where(TRIAL.index != 7))
    with pytest.raises(cg.InputError, match="'age' has a missing value in row 7"):
        dose_response.fit(gaps)
    fit = dose_response.fit(gaps, missing="drop")
    assert (fit.nobs, fit.loglik) == approx((199, dose_response.fit(TRIAL.drop(7)).loglik))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y: cp.square(y - cp.Variable(name="m")), "not concave"),
        (lambda y: y.sum(), "CVXPY expression"),
        (lambda y: (-cp.square(cp.Variable()), [True]), "CVXPY constraints"),
        (lambda y: -cp.square(cp.Variable((3, 2))), "one entry for each row"),
        (lambda y: -cp.square(cp.Variable(name="m") - cp.Variable(name="m")), "called 'm'"),
        (lambda y: -cp.square(y - cp.Variable(integer=True)), "integer"),
        (lambda y: (-cp.square(m := cp.Variable()), [m >= 1, m <= 0]), "constraints"),
    ],
)
def test_a_bad_function_is_named(function, message):
    with pytest.raises(cg.InputError, match=message):
        cg.Likelihood(function).fit(np.arange(3.0))


def test_what_needs_rows_says_so(book):
    for call in (
        lambda: book.bands.logpdf(book.series),
        lambda: book.bands.uncertainty(method="sandwich"),
        lambda: book.toeplitz.fit(book.series, weights=np.ones(300)),
    ):
        with pytest.raises(cg.InputError, match=r"an entry for each row.*one number"):
            call()


def test_a_variable_for_each_row_is_neither_scored_nor_resampled(book):
    for call in (
        lambda: book.isotonic.logpdf(book.response + 1),
        lambda: book.isotonic.uncertainty(method="sandwich"),
        lambda: cg.bootstrap(book.isotonic.model, book.response),
    ):
        with pytest.raises(cg.InputError, match="a variable for each row"):
            call()


@pytest.mark.parametrize(
    "coded",
    [lambda x: (x - x.mean()) / x.std(), lambda x: x / x.max(), lambda x: pd.factorize(x > 1)[0]],
)
def test_a_function_that_codes_its_own_columns_does_not_score_new_rows(coded):
    model = cg.Likelihood(
        lambda rows: dose_response.function(rows.assign(dose=coded(rows["dose"])))[0]
    )
    fit = model.fit(TRIAL)
    for each in fit, pickle.loads(pickle.dumps(fit)):
        with pytest.raises(cg.InputError, match="depends on the other rows"):
            each.logpdf(TRIAL[:1])


def test_degrees_of_freedom_count_what_the_data_decide(book):
    X, y = book.incomes
    squares = cg.Likelihood(lambda X: -cp.square(y - X @ cp.Variable(X.shape[1], name="b")) / 2)
    assert squares.fit(np.column_stack([X, X[:, 1] + X[:, 2]])).df == 5
    ridge = squares.penalized(lambda p: 50 * cp.sum_squares(p["b"])).fit(X)
    assert ridge.df == approx(np.trace(np.linalg.solve(X.T @ X + 100 * np.eye(5), X.T @ X)))
    assert ridge.objective == approx(ridge.loglik - 50 * np.sum(ridge.params["b"] ** 2))
    groups = squares.penalized(lambda p: cp.norm(p["b"][:3]) + 1e3 * cp.norm(p["b"][3:])).fit(X)
    assert (groups.df, np.count_nonzero(groups.params["b"])) == (3, 3)
    assert squares.subject_to(lambda p: [cp.norm(p["b"]) <= 0.1]).fit(X).df == 4


def test_a_fit_keeps_the_values_of_its_parameters(tmp_path):
    scale = cp.Parameter(nonneg=True, value=1.0)
    fit = cg.Likelihood(lambda y: -scale * cp.square(y - cp.Variable())).fit(y := np.arange(5.0))
    scale.value = 9.0
    assert fit.params == approx({"variable_0": 2})
    assert fit.logpdf(y) == approx(-((y - 2) ** 2))
    fit.save(tmp_path / "fit.json")
    assert str(cg.load(tmp_path / "fit.json")) == str(fit)


def test_data_that_changed_since_the_fit_is_noticed():
    fit = dose_response.fit(rows := TRIAL.copy())
    rows.loc[0, "dose"] += 1
    with pytest.raises(cg.InputError, match="changed since"):
        fit.uncertainty()


def test_a_saved_fit_holds_neither_code_nor_rows(tmp_path):
    fit = dose_response.fit(TRIAL)
    fit.save(tmp_path / "fit.json")
    loaded, unpickled = cg.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))
    assert str(loaded) == str(fit)
    assert loaded.data is unpickled.data is None
    with pytest.raises(cg.InputError, match="State the model again"):
        loaded.logpdf(TRIAL)
    assert loaded.logpdf(TRIAL, model=dose_response) == approx(fit.logpdf(TRIAL))
    assert unpickled.logpdf(TRIAL) == approx(fit.logpdf(TRIAL))
    for errors in loaded.uncertainty(TRIAL, model=dose_response), unpickled.uncertainty(TRIAL):
        assert errors.standard_errors["beta"] == approx(fit.standard_errors["beta"])


def test_cross_validation_shrinks_noise_and_keeps_signal(book):
    ridge = book.logistic.penalized(lambda p: cp.sum_squares(p["beta"][1:]))
    noise = book.X, RNG.permutation(book.cured[1])
    real, none = (
        cg.penalty_path(ridge, rows, [0.1, 1e4], criterion="cv", rng=0)
        for rows in (book.cured, noise)
    )
    assert (real.alpha, none.alpha) == (0.1, 1e4)


def test_compare_says_what_it_takes_for_granted(book):
    table = cg.compare([book.plain, book.signed], test=book.cured)
    assert table[0].held_out == approx(book.plain.loglik / 500)
    assert "include its constants" in " ".join(str(table).split())
