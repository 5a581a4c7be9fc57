import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvxgrad as cg

FRUSTRATED = np.array(
    [[1, 0.4, 0.56, -0.38], [0.4, 1, -0.21, 0.42], [0.56, -0.21, 1, -0.36], [-0.38, 0.42, -0.36, 1]]
)


def best_by_enumeration(data, p, **model):
    choices = ((1, *rest) for rest in itertools.product((1, -1), repeat=p - 1))
    return max(cg.MTP2(signs=signs, **model).fit(data).objective for signs in choices)


def test_the_chow_liu_signs_are_not_always_the_best():
    rule = cg.SignedMTP2(signs="chow-liu").fit(cg.Covariance(FRUSTRATED))
    assert rule.signs.tolist() == [1, 1, 1, 1]
    assert rule.objective == pytest.approx(-3.255282, abs=1e-6)
    assert not rule.signs_optimal
    assert "others may fit better" in " ".join(rule.summary().split())
    best = cg.SignedMTP2().fit(cg.Covariance(FRUSTRATED))
    assert best.signs.tolist() == [1, -1, 1, -1]
    assert best.objective == pytest.approx(-3.231255, abs=1e-6)
    assert best.signs_optimal


def test_the_spanning_tree_need_not_lie_in_the_mtp2_graph():
    R = np.full((5, 5), 0.65)
    R[0], R[:, 0] = 0.8, 0.8
    R[4], R[:, 4] = 0.32, 0.32
    R[0, 4] = R[4, 0] = 0.33
    np.fill_diagonal(R, 1)
    assert (0, 4) in cg.ChowLiu().fit(cg.Covariance(R)).edges
    fit = cg.MTP2().fit(cg.Covariance(R))
    assert fit.precision[0, 4] == 0
    assert fit.covariance[0, 4] == pytest.approx(0.333913, abs=1e-6)


@settings(max_examples=12)
@given(st.integers(0, 10_000), st.integers(1, 6), st.sampled_from([3, 5, 12, 80]))
def test_the_search_agrees_with_enumeration_even_with_few_rows(seed, p, n):
    rows = np.random.default_rng(seed).normal(size=(n, p))
    fit = cg.SignedMTP2().fit(rows)
    assert fit.signs_optimal
    assert fit.objective == pytest.approx(best_by_enumeration(rows, p), abs=1e-6)
    assert cg.MTP2().fit(rows * fit.signs).objective == pytest.approx(fit.objective, abs=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        {"alpha": 0.08},
        {"alpha": 0.3, "standardize": False},
        {"mean": 0.5},
        {"graph": [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4), (4, 1)]},
    ],
)
def test_options_reach_the_search(model):
    rows = np.random.default_rng(3).normal(size=(15, 5)) * [1, 2, 3, 4, 5]
    expected = best_by_enumeration(rows, 5, **model)
    assert cg.SignedMTP2(**model).fit(rows).objective == pytest.approx(expected, abs=1e-6)


def test_twelve_columns_are_proven_and_a_spent_budget_is_not():
    rows = np.random.default_rng(0).normal(size=(100, 20))
    assert cg.SignedMTP2(budget=1).fit(rows[:, :12]).signs_optimal
    fit = cg.SignedMTP2(budget=40).fit(rows)
    assert not fit.signs_optimal
    assert fit.objective >= cg.SignedMTP2(signs="chow-liu").fit(rows).objective


def test_the_fit_exposes_the_convex_model_that_it_chose():
    data = cg.Covariance(FRUSTRATED, n=50)
    fit = pickle.loads(pickle.dumps(cg.SignedMTP2().fit(data)))
    assert fit.model.dual(data).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-6)
    assert cg.check_mtp2(fit, signed=True).signs.tolist() == fit.signs.tolist()
    with pytest.raises(AttributeError, match=r"fit\.model\.primal"):
        cg.SignedMTP2().primal(data)


def test_a_column_and_its_negative_have_no_signed_maximum():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    rows = {"a": x, "b": y, "c": -x}
    with pytest.raises(cg.NoMLEError, match="'a' and 'c' have correlation -1"):
        cg.SignedMTP2().fit(rows)
    assert cg.SignedMTP2(alpha=0.1).fit(rows).signs[2] == -1


@pytest.mark.parametrize("bad", [{"signs": [1, -1]}, {"budget": 0}, {"alpha": -1}, {"mean": "x"}])
def test_bad_options_are_refused(bad):
    with pytest.raises(cg.InputError):
        cg.SignedMTP2(**bad)


@pytest.mark.parametrize(
    ("name", "signs", "objective", "edges"),
    [
        ("carcass", "best", -0.186214, 10),
        ("bodyfat241", "chow-liu", 8.108382, 35),
        ("personality", "chow-liu", -17.264308, 124),
    ],
)
def test_reference_values(shared, name, signs, objective, edges):
    fit = cg.SignedMTP2(signs).fit(cg.read_table(shared(f"{name}.csv")))
    assert (fit.objective, len(fit.edges)) == (pytest.approx(objective, abs=1e-6), edges)


def test_the_personality_traits_have_better_signs_than_the_tree_gives(shared):
    fit = cg.SignedMTP2().fit(cg.read_table(shared("personality.csv")))
    assert fit.signs_optimal
    assert fit.objective > -17.264308 + 0.1
