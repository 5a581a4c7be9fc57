import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import cvxgrad as cg
from cvxgrad.discrete.ising.sampler import coupled_draws


def test_lsat(shared):
    fit = cg.Ising().fit(cg.read_table(shared("lsat6.csv")))
    assert fit.loglik == pytest.approx(-2464.28081, abs=1e-5)


def test_reinis(reinis):
    fit = cg.Ising().fit(reinis)
    assert (fit.loglik, len(fit.edges)) == (pytest.approx(-7022.88768, abs=1e-5), 10)
    assert "'mental' and 'phys'" in fit.summary() and "SignedIsing" in fit.summary()
    assert cg.Ising(ferromagnetic=False).fit(reinis).loglik == pytest.approx(-6666.80914, abs=1e-5)


def test_ability(shared):
    items = cg.read_table(shared("ability.csv"))
    fit = cg.Ising().fit(items, missing="drop")
    assert (fit.nobs, len(fit.edges), fit.df) == (1248, 105, 121)
    assert fit.loglik == pytest.approx(-10561.97366, abs=1e-5)
    assert "277" in fit.summary()
    free = cg.Ising(ferromagnetic=False).fit(items, missing="drop")
    assert free.loglik == pytest.approx(-10558.57119, abs=1e-5)


@pytest.mark.parametrize("method", ["exact", "pseudo"])
@pytest.mark.parametrize("table", [[[30, 10], [5, 20]], [[10**10, 3], [2, 10**9]]])
def test_two_items_have_the_samples_log_odds_ratio(table, method):
    (a, b), (c, d) = table
    fit = cg.Ising(method=method).fit(cg.Counts(table))
    assert fit.log_odds[0, 1] == pytest.approx(np.log(a * d / (b * c)), rel=1e-4)


def test_items_that_disagree_get_no_edge():
    fit = cg.Ising().fit(cg.Counts([[10, 30], [20, 5]]))
    assert fit.edges == []
    assert fit.probabilities == pytest.approx(np.outer([40, 25], [30, 35]) / 65**2)


def test_the_fit_meets_the_conditions_by_plain_sums(items, truth):
    fit, s, sample = cg.Ising().fit(items), truth.spins(5), 2.0 * items - 1
    h, J = fit.params["field"], fit.params["coupling"]
    energies = s @ h + np.einsum("ni,ij,nj->n", s, J, s) / 2
    p = np.exp(energies - logsumexp(energies))
    excess = (s.T * p) @ s - sample.T @ sample / len(sample)
    assert fit.probabilities.ravel() == pytest.approx(p)
    assert p @ s == pytest.approx(sample.mean(axis=0))
    assert fit.multipliers["coupling"] == pytest.approx(excess, abs=1e-12)
    assert excess.min() > -1e-9 and np.abs(J * excess).max() < 1e-9 and not J[4].any()
    assert fit.logpdf(items).sum() == pytest.approx(fit.loglik)
    assert cg.check_mtp2(fit) and cg.check_mtp2(fit.to_counts())


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2), (False, True), ("n", "y")])
def test_every_coding_gives_the_same_fit(items, labels):
    frame = pd.DataFrame(np.array(labels)[items], columns=list("abcde"))
    fit = cg.Ising().fit(frame)
    assert fit.params["coupling"] == pytest.approx(cg.Ising().fit(items).params["coupling"])
    assert fit.levels[0] == labels and set(fit.sample(50, rng=0).ravel()) == set(labels)
    assert ["a", *map(str, labels)] in [line.split()[:3] for line in fit.summary().splitlines()]
    assert fit.logpdf(frame[list("edcba")]).sum() == pytest.approx(fit.loglik)


def test_a_weight_is_a_repeated_row(items):
    weights = np.arange(len(items)) % 3
    repeated = cg.Ising().fit(items.repeat(weights, axis=0))
    assert cg.Ising().fit(items, weights=weights).loglik == pytest.approx(repeated.loglik)


def test_a_free_tree_matches_each_edges_own_table(items):
    fit = cg.Ising(ferromagnetic=False, graph=[(0, 1), (1, 4)]).fit(items)
    (a, b), (c, d) = cg.Counts.from_rows(items[:, [1, 4]]).table
    assert fit.edges == [(0, 1), (1, 4)]
    assert fit.log_odds[1, 4] == pytest.approx(np.log(a * d / (b * c)))


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_the_search_finds_the_best_of_all_signs(truth, method):
    rows = truth.answers(80, 5, correlation=0.05, seed=4)
    every = [(1, *rest) for rest in itertools.product([1, -1], repeat=4)]
    best = max(cg.Ising(method=method, signs=signs).fit(rows).objective for signs in every)
    fit = cg.SignedIsing(method=method).fit(rows)
    assert fit.signs_optimal and fit.objective == pytest.approx(best, abs=1e-9)
    assert cg.SignedIsing(method=method, signs="chow-liu").fit(rows).objective <= best + 1e-9


def test_a_sign_is_a_reversed_item(items):
    fit = cg.SignedIsing().fit(items)
    assert fit.signs.tolist() == [1, 1, 1, 1, -1]
    assert fit.loglik == pytest.approx(cg.Ising().fit(items ^ [0, 0, 0, 0, 1]).loglik)
    assert fit.loglik == pytest.approx(cg.Ising(signs={4: -1}).fit(items).loglik)
    assert not cg.check_mtp2(fit) and cg.check_mtp2(fit, signed=True)


def test_draws_follow_the_fit(items):
    fit = cg.Ising(ferromagnetic=False).fit(items)
    spins = coupled_draws(*fit.params.values(), 20_000, np.random.default_rng(0))
    for draws in fit.sample(20_000, rng=0), (spins > 0).astype(int):
        expected = 20_000 * fit.probabilities
        assert ((cg.Counts.from_rows(draws).table - expected) ** 2 / expected).sum() < 61  # χ²₃₁


def test_a_model_with_two_modes_is_not_sampled_wrongly():
    with pytest.raises(cg.InputError, match="too strong"):
        coupled_draws(np.zeros(6), 3 - 3 * np.eye(6), 5, np.random.default_rng(0))


def test_the_pseudo_likelihood_recovers_a_chain_of_200_items():
    flips = np.random.default_rng(0).random((600, 200)) < 1 / (1 + np.exp(2 * 0.5))
    flips[::2, 0] ^= True
    fit = cg.Ising(method="pseudo").fit(flips.cumsum(axis=1) % 2)
    assert np.diag(fit.params["coupling"], 1).mean() == pytest.approx(0.5, abs=0.08)
    assert np.triu(fit.params["coupling"], 2).max() < 0.25
    assert "pseudo" in fit.certificate.claim and "pseudo" in fit.summary().splitlines()[0]
    assert fit.loglik is None
    with pytest.raises(cg.InputError, match="24 items"):
        fit.logpdf(np.zeros((1, 200)))
    chain = cg.Ising(graph=itertools.pairwise(range(200)), method="pseudo")
    draws = chain.fit(flips.cumsum(axis=1) % 2).sample(30, rng=0)
    assert np.mean(draws[:, 1:] != draws[:, :-1]) == pytest.approx(flips.mean(), abs=0.03)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: cg.Ising().fit(np.tile(x, 5)), 'method="pseudo"'),
        (lambda x: cg.Ising().primal(np.tile(x, 4)), "solver='auto'"),
        (lambda x: cg.Ising().fit(x + x[:, ::-1] * [1, 0, 0, 0, 0]), "0 has 3"),
        (lambda x: cg.Ising(graph=[(0, "z")]).fit(x), "'z'"),
        (lambda x: cg.Ising(signs=[1, -1]).fit(x), "2 signs for 5"),
        (lambda x: cg.Ising(signs="best"), "SignedIsing"),
        (lambda x: cg.Ising(ferromagnetic=[(0, 1)]), "graph="),
        (lambda x: cg.Ising(method="mcmc"), "'exact'"),
        (lambda x: cg.Ising().certify(x, field=np.zeros(4), coupling=0), "shape"),
        (lambda x: cg.Ising().fit(np.where(x, np.inf, 0)), "inf"),
        (lambda x: cg.Ising().fit(np.where(x, np.nan, 0)), "missing"),
        (lambda x: cg.Ising().fit(x[:1]), "row"),
        (lambda x: cg.Ising().fit(x[:0]), "row"),
        (lambda x: cg.Ising().fit(pd.DataFrame(x, columns=list("aabcd"))), "'a'"),
    ],
)
def test_bad_input_is_named(items, attempt, message):
    with pytest.raises(cg.InputError, match=message):
        attempt(items)


@pytest.mark.parametrize("model", [cg.Ising(signs={4: -1}), cg.SignedIsing(), cg.DiscreteMTP2()])
def test_fits_survive_saving_and_pickling(items, model, tmp_path):
    fit = model.fit(items)
    fit.save(tmp_path / "fit.json")
    for copy in cg.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert copy.summary() == fit.summary()
        assert np.array_equal(copy.sample(20, rng=1), fit.sample(20, rng=1))


def test_a_series_of_signs_matches_by_name():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 3)), columns=list("abc"))
    signs = pd.Series({"c": -1, "a": 1, "b": 1})
    assert cg.Ising(signs=signs).fit(rows).signs.tolist() == [1, 1, -1]


@pytest.mark.parametrize("model", [cg.Ising(), cg.Ising(method="pseudo"), cg.SignedIsing()])
def test_a_pickled_fit_holds_no_rows(truth, model):
    few, many = (len(pickle.dumps(model.fit(truth.answers(n, 12)))) for n in (200, 5000))
    assert abs(many - few) < 100


@pytest.mark.parametrize("model", [cg.Ising(), cg.DiscreteMTP2()])
def test_survey_weights_count_as_their_effective_size(items, model):
    weights = np.random.default_rng(0).uniform(500, 1500, len(items))
    fit = model.fit(items, weights=weights)
    assert fit.nobs == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert fit.loglik == pytest.approx(fit.nobs * np.average(fit.logpdf(items), weights=weights))


def test_levels_in_no_plain_order_matter_only_to_a_ferromagnet(items):
    frame = pd.DataFrame(items[:, :3], columns=list("abc"))
    worded = frame.assign(c=np.where(frame.c, "cats", "dogs"))
    for model in cg.Ising(), cg.DiscreteMTP2():
        with pytest.raises(cg.InputError, match="levels="):
            model.fit(worded)
    for model in cg.Ising(ferromagnetic=False), cg.SignedIsing():
        assert model.fit(worded).loglik == pytest.approx(model.fit(frame).loglik)


@pytest.mark.parametrize("model", [cg.Ising(), cg.SignedIsing(), cg.DiscreteMTP2()])
def test_a_sample_as_a_frame_has_the_columns_own_types(items, model):
    grade = pd.Categorical.from_codes(items[:, 2], ["fail", "pass"], ordered=True)
    frame = pd.DataFrame({"a": items[:, 0] > 0, "b": items[:, 1] + 1, "c": grade})
    fit = model.fit(frame)
    drawn = fit.sample(200, rng=0, as_frame=True)
    assert drawn.dtypes.equals(frame.dtypes) and set(drawn.b) == {1, 2}
    assert fit.logpdf(drawn) == pytest.approx(fit.logpdf(fit.sample(200, rng=0)))


def test_worded_scales_are_pointed_to_the_table_model():
    answers = pd.DataFrame(
        np.random.default_rng(0).choice(["never", "sometimes", "always"], (50, 2))
    )
    with pytest.raises(cg.InputError, match="DiscreteMTP2"):
        cg.Ising().fit(answers)
    assert cg.DiscreteMTP2().fit(answers).levels[0] == ("never", "sometimes", "always")
