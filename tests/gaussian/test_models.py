"""The models, against published values, closed forms and scikit-learn."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg

BUTTERFLY = [
    *itertools.combinations(["mechanics", "vectors", "algebra"], 2),
    *itertools.combinations(["algebra", "analysis", "statistics"], 2),
]


def test_math_marks(read):
    marks = read("mathmarks.csv")
    fit = cg.MTP2().fit(marks)
    assert fit.objective == pytest.approx(-2.698695, abs=1e-6)
    assert fit.loglik == pytest.approx(-1695.06252, abs=1e-5)
    assert set(itertools.combinations(marks, 2)) - set(fit.edges) == {("mechanics", "analysis")}
    assert fit.df == 5 + 5 + 9


@pytest.mark.parametrize(
    ("graph", "deviance", "df"),
    [
        (BUTTERFLY, 0.895712, 4),
        (
            nx.cycle_graph(["mechanics", "vectors", "algebra", "analysis", "statistics"]),
            20.271653,
            5,
        ),
    ],
)
def test_deviance_of_a_known_graph(read, graph, deviance, df):
    fit = cg.GraphicalModel(graph).fit(read("mathmarks.csv"))
    assert (fit.deviance, fit.residual_df) == (pytest.approx(deviance, abs=1e-5), df)


@pytest.mark.parametrize(
    ("name", "columns", "model", "objective", "edges"),
    [
        ("mathmarks.csv", 5, cg.GraphicalLasso(0.3), -4.431569, 8),
        ("carcass.csv", 6, cg.MTP2(), -0.212889, 7),
        ("bodyfat241.csv", 15, cg.MTP2(), 0.555199, 35),
        ("personality.csv", 32, cg.MTP2(), -19.638658, 118),
    ],
)
def test_real_data(read, name, columns, model, objective, edges):
    fit = model.fit(read(name).iloc[:, :columns])
    assert (fit.objective, len(fit.edges)) == (pytest.approx(objective, abs=1e-6), edges)


def test_stock_returns(read):
    returns = np.diff(np.log(read("stockdata.csv").to_numpy()), axis=0)
    for rows, objective, edges in [(returns, -251.209526, 7777), (returns[-60:], -4.704163, 3111)]:
        fit = cg.MTP2().fit(rows)
        assert (fit.objective, len(fit.edges)) == (pytest.approx(objective, abs=1e-6), edges)
    assert cg.GraphicalLasso(0.1).fit(returns).objective == pytest.approx(-319.721775, abs=1e-6)


def test_a_decomposable_graph_has_a_closed_form(grades):
    K = np.zeros((5, 5))
    for part, sign in [(slice(0, 3), 1), (slice(2, 5), 1), (slice(2, 3), -1)]:
        K[part, part] += sign * np.linalg.inv(grades.matrix[part, part])
    for model in (cg.GraphicalModel(BUTTERFLY), cg.MTP2(graph=BUTTERFLY)):
        np.testing.assert_allclose(model.fit(grades).precision, K, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "r", "fitted"),
    [
        (cg.MTP2(), 0.6, 0.6),
        (cg.MTP2(), -0.6, 0.0),
        (cg.MTP2(alpha=0.2), 0.6, 0.4),
        (cg.MTP2(signs=[1, -1]), -0.6, -0.6),
        (cg.MTP2(alpha=0.1, signs={1: -1, 0: 1}), 0.6, 0.0),
        (cg.GraphicalLasso(0.2), -0.6, -0.4),
        (cg.GraphicalLasso(0.0), -0.6, -0.6),
        (cg.BoundedGaussian(-0.1, 0.3), 0.6, 0.5),
        (cg.BoundedGaussian(-0.1, 0.3), -0.6, -0.3),
        (cg.BoundedGaussian(-np.inf, 0.0), 0.6, 0.0),
    ],
)
def test_two_columns_are_soft_thresholded(model, r, fitted):
    fit = model.fit(cg.Covariance([[1, r], [r, 1]]))
    np.testing.assert_allclose(fit.covariance, [[1, fitted], [fitted, 1]], atol=1e-7)


def test_unstandardized_lasso_is_scikit_learns(one_factor):
    from sklearn.covariance import GraphicalLasso

    rows = one_factor(200, 6) * [1, 2, 3, 1, 2, 3]
    theirs = GraphicalLasso(alpha=0.8, tol=1e-10, enet_tol=1e-12, max_iter=1000).fit(rows)
    fit = cg.GraphicalLasso(0.8, standardize=False).fit(rows)
    np.testing.assert_allclose(fit.precision, theirs.precision_, atol=1e-6)
    np.testing.assert_array_equal(fit.params["scaled_precision"], fit.precision)
    S = np.cov(rows.T, bias=True)
    np.testing.assert_allclose(fit.multipliers["bounds"], fit.covariance - S, atol=1e-10)


def test_a_labelled_penalty_matches_by_name(grades):
    alpha = np.add.outer(np.arange(5), np.arange(5)) / 20
    alpha[0, 1] = alpha[1, 0] = np.inf
    shuffled = pd.DataFrame(alpha, grades.names, grades.names).iloc[::-1, [2, 0, 1, 4, 3]]
    plain, labelled = (cg.GraphicalLasso(a).fit(grades) for a in (alpha, shuffled))
    np.testing.assert_array_equal(plain.precision, labelled.precision)
    assert plain.precision[0, 1] == 0


def test_a_weight_of_two_is_the_row_twice(one_factor):
    rows, weights = one_factor(30, 4), np.arange(30) % 3
    weighted = cg.MTP2().fit(rows, weights=weights)
    repeated = cg.MTP2().fit(np.repeat(rows, weights, axis=0))
    np.testing.assert_allclose(weighted.precision, repeated.precision, atol=1e-9)
    assert weighted.loglik == pytest.approx(repeated.loglik)


def test_a_known_mean(one_factor):
    rows = one_factor(2, 4) + 1
    fit = cg.MTP2(mean=1).fit(rows)
    np.testing.assert_allclose(fit.covariance.diagonal(), ((rows - 1) ** 2).mean(axis=0), rtol=1e-6)
    assert (fit.mean == 1).all() and fit.df == 4 + len(fit.edges)
    assert fit.loglik == pytest.approx(fit.logpdf(rows).sum())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cg.MTP2(alpha=-1), "at least 0"),
        (lambda: cg.MTP2(alpha=np.nan), "at least 0"),
        (lambda: cg.MTP2(alpha=[0.1, 0.2]), "square"),
        (lambda: cg.MTP2(signs=[1, 0]), r"\+1 or -1"),
        (lambda: cg.MTP2(signs=[1, 1]), "2 signs for 5 columns"),
        (lambda: cg.MTP2(mean=[1, 2]), "mean"),
        (lambda: cg.GraphicalLasso([[0, 1], [2, 0]]), "symmetric"),
        (lambda: cg.GraphicalLasso(np.ones((3, 3))), "3 columns, and the data has 5"),
        (lambda: cg.BoundedGaussian(0.1, 0.2), "at most 0"),
        (lambda: cg.GraphicalModel([("algebra", "geometry")]), "geometry"),
    ],
)
def test_a_bad_model_is_named(grades, make, message):
    with pytest.raises(cg.InputError, match=message):
        make().fit(grades)


def test_limits_on_columns(one_factor):
    with pytest.raises(cg.InputError, match="10,000"):
        cg.MTP2().fit(one_factor(3, 10_001))
    with pytest.raises(cg.InputError, match="CVXPY programs is 500"):
        cg.MTP2().primal(one_factor(3, 501))
    with pytest.raises(cg.InputError, match="Clarabel is 50"):
        cg.MTP2().fit(one_factor(9, 51), solver="CLARABEL")
    with pytest.raises(cg.InputError, match="own constraints"):
        cg.MTP2().subject_to(lambda p: []).fit(one_factor(9, 501))


@pytest.mark.parametrize(
    "model", [cg.MTP2(), cg.MTP2(0.1), cg.GraphicalLasso(), cg.GraphicalModel([])]
)
def test_explain_shows_the_conditions_that_are_checked(grades, model):
    explanation = model.explain()
    checked = [row.formula for row in model.fit(grades).certificate.conditions]
    assert [rule.formula for rule in explanation.conditions] == checked
    assert r"\log\det K" in explanation.latex()


def test_matrices_as_people_have_them(grades):
    R = grades.correlation()
    printed = cg.MTP2().fit(cg.Covariance(np.tril(R.round(2))))
    np.testing.assert_allclose(printed.covariance, R, atol=0.01)
    with pytest.raises(cg.InputError, match="Covariance"):
        cg.MTP2().fit(grades.matrix)
    with pytest.raises(cg.InputError, match="eigenvalue"):
        cg.MTP2().fit(cg.Covariance([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]))


@pytest.mark.parametrize("solver", ["SCIPY", "NO_SUCH"])
def test_an_unsuitable_solver_gets_the_list_of_those_that_work(grades, solver):
    with pytest.raises(cg.InputError, match="'CLARABEL'"):
        cg.MTP2().fit(grades, solver=solver)
