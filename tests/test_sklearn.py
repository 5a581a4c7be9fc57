import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import covariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import cvxgrad as cg
from cvxgrad.sklearn import GradientDensity, GraphicalLasso, MTP2Covariance

NORMAL = cg.GModel(cg.Quadratic() + cg.Linear())


@pytest.fixture(scope="module")
def X():
    z = np.random.default_rng(0).standard_normal((120, 4))
    return pd.DataFrame(z.cumsum(axis=1) * [1, 2, 0.5, 1] + 1, columns=list("abcd"))


@parametrize_with_checks([MTP2Covariance(), GraphicalLasso(), GradientDensity()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [MTP2Covariance(), GraphicalLasso(), GradientDensity(NORMAL)])
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("options", [{}, {"assume_centered": True}, {"covariance": "precomputed"}])
def test_the_lasso_is_a_drop_in(X, options):
    data = X.cov() if "covariance" in options else X
    options = options | {"alpha": 0.4, "tol": 1e-10, "enet_tol": 1e-12, "max_iter": 1000}
    ours, theirs = (
        kind(**options).fit(data) for kind in (GraphicalLasso, covariance.GraphicalLasso)
    )
    assert ours.get_params() == theirs.get_params()
    for name in ("location_", "covariance_", "precision_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    assert ((ours.precision_ == 0) == (theirs.precision_ == 0)).all()
    assert ours.score(X) == pytest.approx(theirs.score(X))
    assert ours.costs_[-1][0] == pytest.approx(theirs.costs_[-1][0])
    np.testing.assert_allclose(ours.mahalanobis(X), theirs.mahalanobis(X), rtol=1e-5)
    assert ours.score_samples(X).mean() == pytest.approx(ours.score(X))


def test_a_precomputed_matrix_may_be_indefinite_by_rounding_alone():
    S = np.cov(np.random.default_rng(0).normal(size=(12, 4)))
    lasso = GraphicalLasso(0.2, covariance="precomputed", tol=np.inf)
    expected = lasso.fit(S).precision_
    np.testing.assert_allclose(lasso.fit(S.astype(np.float32)).precision_, expected, atol=1e-4)
    with pytest.raises(cg.InputError, match="semidefinite"):
        lasso.fit(S - 0.01 * np.eye(12))


def test_integer_labels_are_not_names(X):
    rows = X.set_axis([3, 2, 1, 0], axis=1)
    density = GradientDensity(NORMAL).fit(rows)
    white = pd.DataFrame(density.transform(rows), columns=rows.columns)
    np.testing.assert_allclose(density.inverse_transform(white), rows, atol=1e-7)


def test_mtp2_meets_its_conditions_with_fewer_rows_than_columns():
    rows = np.random.default_rng(1).standard_normal((6, 10))
    estimator = MTP2Covariance().fit(rows)
    K, excess = estimator.precision_, estimator.covariance_ - np.cov(rows.T, bias=True)
    assert np.triu(K, 1).max() == 0
    assert excess.min() > -1e-6
    assert np.abs(excess[K != 0]).max() < 1e-6


def test_names_reach_the_edges_and_the_errors(X):
    assert ("a", "b") in MTP2Covariance().fit(X).fit_.edges
    with pytest.raises(cg.NoMLEError, match="'d'"):
        MTP2Covariance().fit(X.assign(d=1.0))


@pytest.mark.parametrize("estimator", [MTP2Covariance(), GraphicalLasso()])
def test_a_search_in_a_pipeline_rejects_the_empty_graph(X, estimator):
    name = f"{type(estimator).__name__.lower()}__alpha"
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {name: [1.0, 0.02]}).fit(X)
    assert search.best_params_ == {name: 0.02}


def test_it_serves_as_the_covariance_of_a_classifier(X):
    y = np.arange(len(X)) % 2
    rows = X + np.outer(y, [4, 0, 0, 0])
    classifier = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=MTP2Covariance())
    assert classifier.fit(rows, y).score(rows, y) > 0.95


def test_the_normal_model_gives_the_normal_density(X):
    estimator = GradientDensity(NORMAL).set_output(transform="pandas").fit(X)
    law = stats.multivariate_normal(X.mean(), X.cov(ddof=0))
    np.testing.assert_allclose(estimator.score_samples(X), law.logpdf(X), atol=1e-5)
    white = estimator.transform(X)
    np.testing.assert_allclose(white[list("abcd")].cov(ddof=0), np.eye(4), atol=1e-5)
    np.testing.assert_allclose(estimator.inverse_transform(white), X, atol=1e-7)
    draws = estimator.sample(4000, random_state=0)
    assert stats.kstest(draws[:, 1], stats.norm(X.b.mean(), X.b.std(ddof=0)).cdf).pvalue > 0.01
    np.testing.assert_array_equal(draws, estimator.sample(4000, np.random.RandomState(0)))


def test_a_search_prefers_the_automatic_density_on_skewed_data():
    rows = np.random.default_rng(0).lognormal(size=(200, 2))
    pipeline = make_pipeline(StandardScaler(), GradientDensity(random_state=0))
    search = GridSearchCV(pipeline, {"gradientdensity__model": [NORMAL, None]}, cv=2).fit(rows)
    assert search.best_params_ == {"gradientdensity__model": None}


@pytest.mark.parametrize(
    "estimator",
    [
        MTP2Covariance(alpha=-1),
        GraphicalLasso(alpha=-1),
        GraphicalLasso(tol=None),
        GraphicalLasso(covariance="empirical"),
        GradientDensity(layers=0),
        GradientDensity(NORMAL, layers=1),
        GradientDensity(cg.Quadratic()),
        GradientDensity(cg.MTP2()),
    ],
)
def test_bad_parameters_are_refused_when_fitting(X, estimator):
    with pytest.raises(cg.InputError):
        estimator.fit(X)


def test_sampling_needs_a_fit():
    with pytest.raises(NotFittedError):
        GradientDensity().sample()


def test_without_scikit_learn_the_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import cvxgrad.sklearn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'cvxgrad[sklearn]'" in result.stderr


@pytest.mark.parametrize(
    "estimator",
    [
        MTP2Covariance(),
        GraphicalLasso(),
        GradientDensity(),
        GradientDensity(cg.GModel(cg.Quadratic())),
    ],
    ids=repr,
)
def test_a_pickled_estimator_holds_no_training_rows(estimator):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    kept = pickle.dumps(estimator.fit(X))
    assert len(kept) < X.nbytes / 2
    assert sum(value.tobytes() in kept for value in X[:100].ravel()) < 3
    np.testing.assert_array_equal(pickle.loads(kept).score_samples(X), estimator.score_samples(X))
