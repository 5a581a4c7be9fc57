import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import cvxgrad as cg
from cvxgrad.discrete.ising.pseudo import PseudoLikelihood


def has_recession(rows, ferromagnetic, method, spins):
    """Ask a linear program for a θ under which no observed pattern is beaten, and some other is."""
    s, p = 2.0 * rows - 1, rows.shape[1]
    i, j = np.triu_indices(p, k=1)

    def statistics(x):
        return np.hstack([x, x[:, i] * x[:, j]])

    if method == "exact":
        gains = (statistics(s)[:, None] - statistics(spins(p))).reshape(-1, p + len(i))
    else:
        gains = np.vstack([statistics(s) - statistics(s * flip) for flip in 1 - 2 * np.eye(p)])
    bounds = [(None, None)] * p + [(0 if ferromagnetic else None, None)] * len(i)
    zeros = np.zeros(len(gains))
    return linprog(zeros[: len(bounds)], -gains, zeros, [gains.sum(axis=0)], [1], bounds).success


@pytest.mark.parametrize("method", ["exact", "pseudo", "wide pseudo"])
@pytest.mark.parametrize("ferromagnetic", [True, False])
def test_existence_agrees_with_a_linear_program(truth, ferromagnetic, method, monkeypatch):
    if method == "wide pseudo":
        monkeypatch.setattr(PseudoLikelihood, "is_wide", True)
        method = "pseudo"
    outcomes = set()
    for seed in range(20):
        rows = truth.answers(8 + seed // 2, 4, correlation=0.1, seed=seed)
        try:
            exists = cg.Ising(ferromagnetic, method=method).fit(rows).certificate.ok
        except cg.NoMLEError:
            exists = False
        assert exists != has_recession(rows, ferromagnetic, method, truth.spins)
        outcomes.add(exists)
    assert outcomes == {True, False}


@pytest.fixture
def nested(items):
    """Nobody has 'b' without 'a'."""
    frame = pd.DataFrame(items[:, :3], columns=list("abc"))
    return frame.assign(b=frame.a & frame.b)


def test_a_pair_that_never_shows_0_1_is_named(nested):
    with pytest.raises(cg.NoMLEError, match="0 to item 'a' and 1 to item 'b'") as error:
        cg.Ising().fit(nested)
    assert error.value.columns == ("a", "b")


def test_each_remedy_for_it_works(nested):
    assert cg.Ising(graph=[("a", "c"), ("b", "c")]).fit(nested).certificate.ok
    assert not cg.DiscreteMTP2().fit(nested).probabilities[0, 1].any()
    capped = cg.Ising().subject_to(lambda p: [p["coupling"] <= 1]).fit(nested)
    assert capped.params["coupling"][0, 1] == pytest.approx(1)
    assert cg.Ising().subject_to(lambda p: [p["coupling"] <= 20]).fit(nested).certificate.ok


def test_a_penalty_elsewhere_is_no_remedy(nested):
    with pytest.raises(cg.NoMLEError) as error:
        cg.Ising().penalized(lambda p: cp.square(p["coupling"][0, 2])).fit(nested)
    assert error.value.columns == ("a", "b")


def test_a_constant_item_is_named(nested):
    with pytest.raises(cg.NoMLEError, match="same answer to 'c'"):
        cg.Ising().fit(nested.assign(c=1))


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_three_items_that_never_all_agree_have_no_free_maximum(method):
    rows = [row for row in itertools.product([0, 1], repeat=4) if 0 < sum(row[1:]) < 3]
    with pytest.raises(cg.NoMLEError) as error:
        cg.Ising(ferromagnetic=False, method=method).fit(rows)
    assert error.value.columns == (1, 2, 3)
    assert cg.Ising(method=method).fit(rows).edges == []


def test_a_ferromagnetic_cycle_can_lack_a_pseudo_maximum_only():
    rows = [np.roll([1, 1, 0, 0], k) for k in range(4)] + [[0] * 4, [1] * 4]
    assert cg.Ising().fit(rows).certificate.ok
    with pytest.raises(cg.NoMLEError):
        cg.Ising(method="pseudo").fit(rows)


def test_many_items_that_predict_each_other_perfectly(truth):
    with pytest.raises(cg.NoMLEError, match="Too few patterns"):
        cg.Ising(ferromagnetic=False, method="pseudo").fit(truth.answers(55, 50, correlation=0))


def test_three_items_that_never_all_agree_are_found_among_many(truth):
    rows = truth.answers(1500, 33, correlation=0.1)
    rows = rows[rows[:, :3].sum(axis=1) % 3 > 0]
    with pytest.raises(cg.NoMLEError) as error:
        cg.Ising(ferromagnetic=False, method="pseudo").fit(rows)
    assert error.value.columns == (0, 1, 2)


def test_capped_couplings_have_a_maximum_however_rare_some_patterns_are():
    rows = np.array([[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 1], [1, 1, 0, 0]])
    free = cg.Ising(ferromagnetic=False, method="pseudo")
    capped = free.subject_to(lambda p: [p["coupling"] <= 1.68, p["coupling"] >= -1.68])
    fit = capped.fit(rows, weights=[15, 5, 71_809, 928_463])
    assert np.abs(fit.params["coupling"]).max() == pytest.approx(1.68)
