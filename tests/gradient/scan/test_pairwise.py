import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gradient.scan import matching
from cvxgrad.gradient.scan.pairwise import PairwiseTest, two_sided
from cvxgrad.inference.uncertainty import holm


def statistic(rows, rng):
    return PairwiseTest(rows, np.ones(len(rows)), rng).statistics(np.array([[0, 1, 2]]))[0]


def rejected(draw, n, samples):
    rng = np.random.default_rng(0)
    return np.mean([two_sided(statistic(draw(n, rng), rng)) <= 0.05 for _ in range(samples)])


def skewed(n, rng):
    return np.exp(0.4 * (rng.standard_normal((n, 3)) + rng.standard_normal((n, 1))))


def clayton_chain(n, rng):
    u = rng.random((n, 3))
    for j in (1, 2):
        u[:, j] = (1 + (u[:, j] ** (-2 / 3) - 1) / u[:, j - 1] ** 2) ** -0.5
    return u


def counts(n, rng):
    group = rng.random(n) < 0.3
    return np.column_stack([group, *rng.binomial(4, 0.2 + 0.5 * group, (2, n))])


def mixed(n, rng):
    return counts(n, rng) + [0, 0, 1] * rng.standard_normal((n, 1))


def rounded_and_sorted(n, rng):
    rows = np.round(3 * rng.standard_normal((n, 3)))
    return rows[np.lexsort(rows.T)]


@pytest.mark.parametrize(
    ("draw", "n"),
    [(skewed, 40), (clayton_chain, 500), (counts, 300), (mixed, 200), (rounded_and_sorted, 200)],
)
def test_the_level_holds(draw, n):
    # Three standard errors above 5%; and a test that never rejects fails too.
    assert 0 < rejected(draw, n, 200) < 0.096


def test_rare_events_give_no_false_finding():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random((300, 20)) < 0.08, rng.standard_normal((300, 3))])
    triplets = np.array([(j, j + 1, k) for j in range(20) for k in range(j + 2, 23)])
    found = PairwiseTest(rows, np.ones(len(rows)), rng).statistics(triplets)
    assert holm(two_sided(found)).min() > 0.05


def test_seis_ratio_takes_a_clayton_chain_for_an_interaction():
    row = cg.scan_three_way(clayton_chain(2000, np.random.default_rng(0)))[0]
    assert row.delta_aic < -20
    assert row.pvalue > 0.05


@pytest.mark.parametrize("coarsen", [np.asarray, lambda x: np.round(x).clip(-2, 2)])
def test_the_power(coarsen):
    law = cg.GModel(cg.Quadratic() + cg.ThreeWay()).distribution(
        quadratic=np.eye(3), three_way=0.15
    )
    assert rejected(lambda n, rng: coarsen(law.sample(n, rng)), 500, 20) >= 0.8


def test_the_moments_give_the_statistic_of_the_definition(monkeypatch):
    monkeypatch.setattr(matching, "BLOCK", 32)
    test = PairwiseTest(skewed(70, rng := np.random.default_rng(0)), np.ones(70), rng)
    x, h = test.scores.T, 1e-4
    powers = [e for e in np.ndindex(4, 4, 4) if 0 < sum(e) <= 3 and 0 in e] + [(1, 1, 1)]

    def weight(x):
        return np.exp(-matching.TAPER / 2 * np.sum(x**2, axis=1))

    def gradients(x):
        stepped = x[:, None, None] + 1e-20j * np.eye(3)[:, None]
        return np.prod(stepped ** np.array(powers), axis=-1).imag / 1e-20

    def flow(x, j):
        return weight(x)[:, None] * gradients(x)[:, j]

    stein = sum(flow(x + h * e, j) - flow(x - h * e, j) for j, e in enumerate(np.eye(3))) / (2 * h)
    D = gradients(x)
    gram = np.einsum("n,nja,njb->ab", weight(x), D, D)
    field = np.append(-np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), 1)
    score = np.append(-np.linalg.solve(gram[:-1, :-1], stein.sum(axis=0)[:-1]), 0)
    terms = stein @ field + weight(x) * np.vecdot(D @ field, D @ score)
    expected = -terms.sum() / np.linalg.norm(terms) * np.sqrt(70 / (70 + 2 * 18))
    assert test.statistics(np.array([[0, 1, 2]])) == pytest.approx([expected], rel=1e-5)


def test_a_binary_table_gives_bartletts_statistic():
    """Moving 4 from each odd cell to each even one keeps the margins and equalises the odds."""
    cells = np.array(list(np.ndindex(2, 2, 2)))
    rows = cells.repeat(np.where(cells.sum(axis=1) % 2, 24, 16), axis=0)
    pearson = 8 * 4**2 / 20
    assert statistic(rows, np.random.default_rng(0)) ** 2 == pytest.approx(pearson * 160 / 166)


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])
