"""Frequencies and survey weights, from every kind of source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvxgrad as cg
from cvxgrad.data.table import as_rows
from cvxgrad.data.weights import FrequencyWeights, SurveyWeights

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(300, 1)) + rng.normal(size=(300, 3)), columns=list("abc"))
W = rng.uniform(500, 1500, 300)


def kish(w):
    return w.sum() ** 2 / (w**2).sum()


@pytest.mark.parametrize(
    ("weights", "n", "survey"),
    [
        (W, kish(W), True),
        (W * 1e-9, kish(W), True),
        (W.round(), W.round().sum(), False),
        (SurveyWeights(W.round()), kish(W.round()), True),
        (FrequencyWeights(W), W.sum(), False),
    ],
)
def test_the_kind_of_the_weights_decides_n(weights, n, survey):
    w = getattr(weights, "values", weights)
    by_name = "w" if w is weights else type(weights)("w")
    frame = FRAME.assign(w=w)
    parts = dd.from_pandas(frame, npartitions=3)
    for S in (
        cg.Covariance.from_rows(FRAME, weights=weights),
        cg.Covariance.from_rows(cg.Table(FRAME.to_numpy(), weights=weights)),
        cg.Covariance.from_rows(frame, weights=by_name),
        cg.Covariance.from_rows(parts, weights=by_name),
        cg.Covariance.from_chunks([frame[:70], frame[70:]], weights=by_name),
        cg.Covariance.from_rows(frame[:70], weights=by_name)
        + cg.Covariance.from_rows(frame[70:], weights=by_name),
    ):
        assert (S.n, S.survey) == (pytest.approx(n), survey)
        assert_allclose(S.matrix, np.cov(FRAME.T, aweights=w, ddof=0))
    assert as_rows(parts, weights=by_name).reduce(lambda _, w: w.sum()) == pytest.approx(n)


def test_the_summary_says_what_the_weights_are():
    assert "survey weights: 300 rows" in str(cg.MTP2().fit(FRAME, weights=W).summary())
    assert "n = 600" in str(cg.MTP2().fit(FRAME, weights=np.full(300, 2)).summary())


def test_counts_keep_each_patterns_squared_survey_weights():
    frame = (FRAME > 0).assign(w=W)
    w = pd.Series(W * kish(W) / W.sum())
    for counts in (
        cg.Counts.from_rows(frame, weights="w"),
        cg.Counts.from_chunks([frame[:70], frame[70:]], weights="w"),
        cg.Counts.from_rows(frame[:70], weights="w") + cg.Counts.from_rows(frame[70:], weights="w"),
    ):
        assert_allclose(counts.marginal("a").counts, w.groupby(frame["a"]).sum())
        assert_allclose(counts.marginal("a").squares, (w**2).groupby(frame["a"]).sum())
        assert counts.conditional(a=True).n == pytest.approx(kish(W[frame["a"]]))
    assert cg.Counts.from_long(frame, "w").n == pytest.approx(W.sum())


def test_weights_and_columns_are_matched_by_their_index():
    expected = np.cov(FRAME.T, aweights=W, ddof=0)
    shuffled = FRAME.sample(frac=1, random_state=0)
    columns = {"a": shuffled["a"], "b": FRAME["b"], "c": FRAME["c"][::-1]}
    for rows in (shuffled, columns):
        assert_allclose(cg.Covariance.from_rows(rows, weights=pd.Series(W)).matrix, expected)
    with pytest.raises(cg.InputError, match="index of the weights"):
        cg.MTP2().fit(FRAME, weights=pd.Series(W, index=range(1, 301)))


def test_a_masked_weight_is_missing():
    with pytest.raises(cg.InputError, match="weight of row 4"):
        cg.MTP2().fit(FRAME, weights=np.ma.masked_where(np.arange(300) == 4, W))
