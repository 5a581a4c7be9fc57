import itertools

import cvxpy as cp
import numpy as np
import pytest

import cvxgrad as cg


def test_lsat(shared):
    fit = cg.DiscreteMTP2().fit(cg.read_table(shared("lsat6.csv")))
    assert fit.loglik == pytest.approx(-2460.29880, abs=1e-5)


def test_reinis(reinis):
    assert cg.DiscreteMTP2().fit(reinis).loglik == pytest.approx(-7020.43690, abs=1e-5)


def test_a_table_that_is_mtp2_is_its_own_fit():
    counts = cg.datasets.eph_gestosis()
    fit = cg.DiscreteMTP2().fit(counts)
    assert fit.probabilities == pytest.approx(counts.table / counts.n, rel=1e-12)
    assert fit.df == 7 and fit.deviance < 1e-9


def test_negative_dependence_becomes_independence():
    table = np.array([[1, 2, 9], [3, 4, 3], [8, 2, 1]])
    fit = cg.DiscreteMTP2().fit(cg.Counts(table))
    assert fit.probabilities == pytest.approx(np.outer(table.sum(1), table.sum(0)) / 33**2)
    assert fit.df == 4


def test_the_diamonds_of_a_smaller_lattice_are_constrained():
    rows = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 1]]
    fit = cg.DiscreteMTP2().fit(rows, weights=[1, 4, 4, 1])
    assert fit.loglik == pytest.approx(10 * np.log(1 / 4))
    assert fit.multipliers["mtp2"] == pytest.approx([0.15])
    assert fit.cells[fit.diamonds[0]].tolist() == [rows[1], rows[2], rows[0], rows[3]]
    assert fit.logpdf([[0, 1, 0], [1, 1, 1]]) == pytest.approx([-np.inf, np.log(1 / 4)])
    assert set(map(tuple, fit.sample(100, rng=0))) == set(map(tuple, rows))


@pytest.mark.parametrize("seed", range(12))
def test_the_fit_is_the_best_table_that_meets_the_definition(truth, seed):
    rng = np.random.default_rng(seed)
    shape = [(2, 2, 2, 2), (3, 4), (3, 2, 3)][seed % 3]
    table = rng.multinomial(rng.integers(2, 14), np.ones(np.prod(shape)) / np.prod(shape))
    counts = cg.Counts(table.reshape(shape))
    fit = cg.DiscreteMTP2().fit(counts)
    cells = sorted(truth.closure(counts.patterns))
    assert list(map(tuple, np.argwhere(fit.probabilities).tolist())) == cells
    assert truth.is_mtp2(fit.probabilities, slack=1e-12) and cg.check_mtp2(fit)

    theta = cp.Variable(len(cells))
    pairs = itertools.product(cells, cells)
    corners = [(x, y, tuple(map(min, x, y)), tuple(map(max, x, y))) for x, y in pairs]
    x, y, meet, join = np.array([list(map(cells.index, four)) for four in corners]).T
    constraints = [cp.log_sum_exp(theta) <= 0, theta[x] + theta[y] <= theta[meet] + theta[join]]
    observed = np.array([counts.table[cell] for cell in cells])
    best = cp.Problem(cp.Maximize(observed @ theta), constraints).solve(solver="CLARABEL")
    assert fit.loglik == pytest.approx(best, abs=1e-5)


def test_nine_items_keep_their_margins_and_beat_the_ising_model(truth):
    rows = truth.answers(500, 9)
    fit = cg.DiscreteMTP2().fit(rows)
    assert fit.loglik > cg.Ising().fit(rows).loglik
    assert np.exp(fit.logpdf(fit.cells)) @ fit.cells == pytest.approx(rows.mean(axis=0))
    assert cg.check_mtp2(cg.Counts(fit.probabilities))

    x, y, meet, join = np.eye(512)[fit.diamonds.T]
    A = meet + join - x - y
    tight = A[A @ fit.params["log_ratios"] < 1e-5]
    assert fit.df == 511 - np.linalg.matrix_rank(tight.T @ tight, hermitian=True)


@pytest.mark.parametrize("seed", range(6))
def test_counts_of_very_different_sizes(seed):
    rng = np.random.default_rng(seed)
    table = np.round(10 ** rng.uniform(0, 15, (2,) * 6)) * (rng.random((2,) * 6) < 0.4)
    assert cg.DiscreteMTP2().fit(cg.Counts(table)).certificate.gap < 1e-9


def test_the_limit_is_on_the_lattice_not_on_the_items(truth):
    guttman = np.tri(65, 64, k=-1, dtype=int)
    assert cg.DiscreteMTP2().fit(guttman).loglik == pytest.approx(-65 * np.log(65))
    with pytest.raises(cg.InputError, match="16,384 cells"):
        cg.DiscreteMTP2().fit(truth.answers(300, 70))


def test_constant_and_duplicate_items_change_nothing(items):
    padded = np.column_stack([items, items[:, 0], np.ones(len(items))])
    plain = cg.DiscreteMTP2().fit(items)
    assert cg.DiscreteMTP2().fit(padded).loglik == pytest.approx(plain.loglik)
    assert plain.to_frame()["observed"].sum() == pytest.approx(len(items))


def test_a_constraint_names_cells_by_their_labels():
    counts = cg.Counts([[10, 0], [5, 20]], levels=[("no", "yes")] * 2)

    def equal(*labels):
        return cg.DiscreteMTP2().subject_to(lambda p: [p["log_ratios"][p.cell(*labels)] == 0])

    fit = equal("yes", "yes").fit(counts)
    assert fit.probabilities == pytest.approx(np.array([[15, 0], [5, 15]]) / 35)
    with pytest.raises(cg.InputError, match="exactly 0"):
        equal("no", "yes").fit(counts)


def test_the_test_rejects_a_reversed_item_unless_signed(items):
    counts = cg.Counts.from_rows(items[:, 2:])
    test = cg.mtp2_test(counts, draws=39, rng=0, n_jobs=1)
    assert test.statistic == pytest.approx(cg.DiscreteMTP2().fit(counts).deviance)
    assert test.pvalue == 1 / 40
    assert cg.mtp2_test(counts, signed=True, draws=39, rng=0, n_jobs=1).pvalue > 0.2


def test_the_null_of_a_weak_association_is_half_a_chi_square():
    simulated = cg.mtp2_test(
        cg.Counts([[260, 240], [240, 260]]), draws=200, rng=0, n_jobs=1
    ).simulated
    assert np.mean(simulated < 1e-9) == pytest.approx(0.5, abs=0.1)
    assert simulated.mean() == pytest.approx(0.5, abs=0.2)


def test_the_test_needs_counts():
    with pytest.raises(cg.InputError, match="whole counts"):
        cg.mtp2_test(cg.Counts([[0.4, 0.1], [0.1, 0.4]]))


def test_twelve_items_keep_their_margins(truth):
    """A table this wide is solved by conjugate gradients."""
    rows = truth.answers(3000, 12, correlation=0.2)
    fit = cg.DiscreteMTP2().fit(rows)
    assert np.exp(fit.logpdf(fit.cells)) @ fit.cells == pytest.approx(rows.mean(axis=0))
    assert fit.loglik > cg.Ising().fit(rows).loglik and cg.check_mtp2(fit)


def test_twelve_items_that_mostly_disagree(shared):
    """Many inequalities are then tight, and small violations of them are slow to go."""
    scores = np.genfromtxt(shared("personality.csv"), delimiter=",", skip_header=1)[:, :12]
    rows = (scores > np.median(scores, axis=0)).astype(int)
    fit = cg.DiscreteMTP2().fit(rows)
    assert np.exp(fit.logpdf(fit.cells)) @ fit.cells == pytest.approx(rows.mean(axis=0))
    assert cg.check_mtp2(fit)
