import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg

RING = {(j, j + 1) for j in range(11)} | {(0, 11)}


def ring(truth, coupling, seed):
    s = truth.spins(12)
    weights = np.exp(coupling * (s * np.roll(s, 1, axis=1)).sum(axis=1))
    return s[np.random.default_rng(seed).choice(len(s), 1000, p=weights / weights.sum())]


@pytest.mark.parametrize(("method", "times"), [("exact", 1), ("pseudo", 2)])
@pytest.mark.parametrize("sign", [1, -1])
def test_two_balanced_items_are_soft_thresholded(method, times, sign):
    counts = cg.Counts(np.array([[35, 15], [15, 35]])[::sign])  # The mean of s₁s₂ is ±0.4.
    fit = cg.Ising(False, method=method, alpha=0.1 * times).fit(counts)
    assert fit.params["coupling"][0, 1] == pytest.approx(sign * np.arctanh(0.3))
    empty = cg.Ising(False, method=method, alpha=0.41 * times).fit(counts)
    assert (empty.edges, empty.df) == ([], 2)


def test_the_loglik_leaves_out_the_penalty(items):
    fit = cg.Ising(False, alpha=0.05).fit(items)
    assert fit.loglik == pytest.approx(fit.logpdf(items).sum())
    assert not cg.Ising(False, alpha=0.06).certify(items, **fit.params)


@pytest.mark.parametrize("missing", ["drop", "em"])
def test_alpha_is_the_penalty_that_a_user_would_write(items, missing):
    rows = np.where(np.random.default_rng(0).random(items.shape) < 0.1, np.nan, items)
    written = cg.Ising(False).penalized(lambda p: 0.06 * cp.sum(cp.abs(p["coupling"])))
    theirs = written.fit(rows, missing=missing)
    fit = cg.Ising(False, alpha=0.12).fit(rows, missing=missing)
    assert fit.strengths == pytest.approx(theirs.strengths, abs=1e-6)
    assert (fit.loglik, fit.df) == (pytest.approx(theirs.loglik), theirs.df)


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_a_penalty_gives_a_maximum_where_there_was_none(items, method):
    doubled = items[:, [0, 0, 1]]
    with pytest.raises(cg.NoMLEError, match="alpha="):
        cg.Ising(method=method).fit(doubled)
    assert (0, 1) in cg.Ising(method=method, alpha=1e-4).fit(doubled).edges


def test_more_items_than_rows(truth):
    fit = cg.Ising(False, method="pseudo", alpha=0.02).fit(truth.answers(40, 60))
    assert np.abs(fit.multipliers["coupling"]).max() == pytest.approx(0.02)


@pytest.mark.parametrize(("method", "p"), [("exact", 8), ("pseudo", 8), ("pseudo", 34)])
@pytest.mark.parametrize("alpha", [3e-3, 1e-5])
def test_a_copy_of_an_item_leaves_flat_directions(truth, method, p, alpha):
    """The two can trade their couplings with any third, and the best fit treats them alike."""
    rows = truth.answers(40, p, correlation=0.9)
    rows[:, 1] = rows[:, 0]
    model = cg.Ising(False, method=method, alpha=alpha)
    h, J = model.fit(rows).params.values()
    swap = [1, 0, *range(2, p)]
    assert model.certify(rows, field=h[swap], coupling=J[np.ix_(swap, swap)])


@pytest.mark.parametrize("method", ["exact", "pseudo"])
@pytest.mark.parametrize("ferromagnetic", [True, False])
def test_the_path_finds_a_ring(truth, method, ferromagnetic):
    model, errors = cg.Ising(ferromagnetic, method=method), 0
    for seed, coupling in enumerate([0.25, 0.4, 0.6]):
        path = cg.penalty_path(model, ring(truth, coupling, seed))
        assert path.edge_counts[0] == 0 < path.edge_counts[1]
        errors += len(RING ^ set(path.best.edges))
    assert errors <= 1


@pytest.mark.parametrize(("method", "times"), [("exact", 1), ("pseudo", 2)])
def test_the_criterion_is_that_of_the_graph_without_the_penalty(items, method, times):
    path = cg.penalty_path(cg.Ising(False, method=method), items, [0.15 * times], gamma=0.25)
    edges = path.best.edges
    refit = cg.Ising(False, edges, method).fit(items)
    price = (5 + times * len(edges)) * np.log(400) + len(edges) * np.log(5)
    assert 0 < len(edges) < 10
    assert path.scores[0] == pytest.approx(price - 2 * 400 * refit.objective)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, cg.Counts.from_rows])
def test_cross_validation_takes_words_and_counts(items, form):
    rows = form(np.array(["no", "yes"])[items])
    path = cg.penalty_path(cg.Ising(), rows, [1.0, 0.01], criterion="cv", rng=0)
    independent = -cg.Ising(graph=[]).fit(items).objective
    assert path.scores[0] == pytest.approx(independent, abs=0.03) and path.alpha == 0.01


def test_cross_validation_takes_survey_weights_and_gaps(items):
    rng = np.random.default_rng(0)
    rows, weights = np.where(rng.random(items.shape) < 0.1, np.nan, items), rng.uniform(1, 2, 400)
    given = {"missing": "em", "weights": weights}
    path = cg.penalty_path(cg.Ising(), rows, [1.0, 0.01], criterion="cv", rng=0, **given)
    assert path.scores[0] == pytest.approx(-path.fits[0].objective, abs=0.05)


def test_predictability_is_the_variance_that_the_others_explain():
    counts = cg.Counts([[30, 10], [5, 20]])
    squared_correlation = (30 * 20 - 10 * 5) ** 2 / (40 * 25 * 35 * 30)
    for method in "exact", "pseudo":
        table = cg.Ising(method=method).fit(counts).centrality().to_frame()
        assert table["predictability"].tolist() == pytest.approx([squared_correlation] * 2)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "0.1", np.ones((2, 2))])
def test_alpha_must_be_a_number(alpha):
    with pytest.raises(cg.InputError, match="alpha must"):
        cg.Ising(alpha=alpha)
