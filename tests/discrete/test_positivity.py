import itertools

import numpy as np
import pytest
from scipy import stats

import cvxgrad as cg

SHAPES = [(2, 2, 2), (3, 4), (4, 4), (3, 2, 3), (2, 2, 2, 2), (3, 3, 3)]


def check(table, **options):
    return cg.check_mtp2(cg.Counts(table), **options)


def near_misses(truth, count):
    """MTP2 tables with and without zeros, half of them with one cell changed."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        table = truth.mtp2_table(rng, SHAPES[seed % len(SHAPES)], zeros=rng.random() < 0.7)
        if rng.random() < 0.5:
            table.flat[rng.integers(table.size)] = rng.integers(4)
        if table.any():
            yield rng, table


def test_eph_gestosis_is_mtp2():
    verdict = cg.check_mtp2(cg.datasets.eph_gestosis())
    assert verdict
    assert verdict.smallest_ratio == pytest.approx(1.767, abs=5e-4)


def test_about_two_percent_of_tables_of_three_items_are_mtp2():
    tables = np.random.default_rng(0).exponential(size=(200_000, 2, 2, 2))
    log_odds = [
        np.diff(np.diff(np.log(tables), axis=i), axis=j) for i, j in [(1, 2), (1, 3), (2, 3)]
    ]
    passes = np.all([(each >= 0).all(axis=(1, 2, 3)) for each in log_odds], axis=0)
    assert passes.mean() == pytest.approx(0.0210, abs=0.001)
    assert [check(table).ok for table in tables[:400]] == passes[:400].tolist()


def test_two_opposite_cells_pass_every_adjacent_minor_and_still_fail():
    table = np.zeros((2, 2, 2))
    table[1, 0, 0] = table[0, 1, 1] = 0.5
    (witness,) = check(table).violations
    assert witness.cells == ((0, 1, 1), (1, 0, 0), (0, 0, 0), (1, 1, 1))


def test_zeros_hide_no_violation_inside_the_lattice():
    table = np.zeros((2, 2, 2), dtype=int)
    table[0, 0, 0], table[1, 0, 0], table[0, 1, 1], table[1, 1, 1] = 1, 4, 4, 1
    (witness,) = check(table).violations
    assert "4 × 4 > 1 × 1" in str(witness)
    assert witness.size == pytest.approx(np.log(16))


@pytest.mark.parametrize("m", [10**4, 3 * 10**9, 2**60, 2**70, 10**200])
def test_huge_counts_and_ties_get_an_exact_verdict(m):
    assert check([[m, 3 * m], [m + 1, 3 * m + 3]])
    assert check([[m, m + 1], [m - 1, m]])
    assert not check([[m + 1, m], [m, m - 1]])
    assert check([[m + 1, m], [m, m - 1]], signed=True).signs.tolist() == [1, -1]


def test_the_verdict_is_the_definition_and_its_witnesses_are_true(truth):
    verdicts = []
    for _, table in near_misses(truth, 300):
        verdicts.append(verdict := check(table))
        assert verdict.ok == truth.is_mtp2(table)
        for x, y, meet, join in (witness.cells for witness in verdict.violations):
            assert (meet, join) == (tuple(map(min, x, y)), tuple(map(max, x, y)))
            assert table[x] * table[y] > table[meet] * table[join]
    assert 50 < sum(map(bool, verdicts)) < 250


def test_orders_are_found_exactly_when_some_exist(truth):
    refusals = 0
    for rng, table in near_misses(truth, 130):
        table = table[np.ix_(*map(rng.permutation, table.shape))]
        if verdict := check(table, signed=True):
            assert truth.is_mtp2(table[np.ix_(*verdict.orders.values())])
        else:
            refusals += 1
            every = itertools.product(*(itertools.permutations(range(k)) for k in table.shape))
            assert not any(truth.is_mtp2(table[np.ix_(*orders)]) for orders in every)
    assert refusals > 10


def test_a_frustrated_cycle_is_named():
    alike, unlike = [[2, 1], [1, 2]], [[1, 2], [2, 1]]
    edges = {("a", "b"): alike, ("b", "c"): alike, ("a", "c"): unlike, ("c", "d"): alike}
    (witness,) = cg.check_mtp2(cg.PairwiseModel(edges), signed=True).violations
    assert set(witness.columns) == {"a", "b", "c"}


def test_a_guttman_scale_of_many_items_needs_no_dense_table():
    rows = np.tri(81, 80, k=-1, dtype=int)
    assert cg.check_mtp2(cg.Counts.from_rows(rows))
    rows[40, 60] = 1
    assert not cg.check_mtp2(cg.Counts.from_rows(rows))


def test_all_violations_are_counted_and_the_worst_listed():
    heights = np.indices((2,) * 10).sum(axis=0)
    verdict = check(np.exp(-0.01 * heights**3))
    assert verdict.violated == verdict.checked == 45 * 2**8
    sizes = [witness.size for witness in verdict.violations]
    assert len(sizes) == 1000 and sizes == sorted(sizes, reverse=True)
    assert sizes[0] == pytest.approx(0.01 * (10**3 + 8**3 - 2 * 9**3))


@pytest.mark.parametrize("seed", range(12))
def test_mtp2_passes_to_marginals_and_conditionals_and_implies_association(truth, seed):
    rng = np.random.default_rng(seed)
    table = truth.mtp2_table(rng, (3, 2, 3, 2), zeros=seed % 2)
    counts = cg.Counts(table)
    for size in (2, 3):
        for kept in itertools.combinations(range(4), size):
            assert cg.check_mtp2(counts.marginal(kept))
    for item in range(4):
        assert cg.check_mtp2(counts.conditional({item: counts.patterns[-1, item].item()}))
    f, g = rng.integers(2, size=(2, *table.shape))
    for axis in range(4):
        f, g = f.cumsum(axis), g.cumsum(axis)
    assert table.sum() * (table * f * g).sum() >= (table * f).sum() * (table * g).sum()


@pytest.mark.parametrize("seed", range(8))
def test_binary_trees_latent_trees_and_two_classes_are_signed_mtp2(seed):
    rng = np.random.default_rng(seed)
    tree = cg.PairwiseModel({(int(rng.integers(k)), k): rng.random((2, 2)) for k in range(1, 8)})
    assert cg.check_mtp2(tree, signed=True)
    assert cg.check_mtp2(tree.to_counts().marginal([3, 4, 5, 6, 7]), signed=True)
    classes = cg.PairwiseModel({("class", k): rng.random((2, 2)) for k in range(5)})
    assert cg.check_mtp2(classes.to_counts().marginal(range(5)), signed=True)


def test_three_classes_and_trees_with_three_levels_need_not_be():
    assert not check(np.eye(3) + 1, signed=True)
    classes = {("class", k): 1 + 9 * np.eye(3)[:, [k]] * [0, 1] for k in range(3)}
    assert not cg.check_mtp2(cg.PairwiseModel(classes).to_counts().marginal(range(3)), signed=True)


@pytest.mark.parametrize("signed", [False, True])
def test_a_pairwise_model_is_mtp2_exactly_when_its_table_is(signed):
    answers = set()
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scores = [rng.permutation(3) if signed else np.arange(3) for _ in range(3)]
        edges = {
            (i, j): np.exp(rng.normal(0.2, 0.4) * np.outer(scores[i], scores[j]))
            for i, j in [(0, 1), (1, 2), (2, 0)]
        }
        model = cg.PairwiseModel(edges, {0: rng.random(3)})
        answers.add(verdict := cg.check_mtp2(model, signed=signed).ok)
        assert verdict == cg.check_mtp2(model.to_counts(), signed=signed).ok
    assert answers == {True, False}


def test_a_pairwise_model_has_its_probabilities():
    model = cg.PairwiseModel({("a", "b"): [[2, 1], [1, 2]]}, {"b": [1, 3]}, {"a": ["no", "yes"]})
    assert model.names == ("b", "a")
    assert model.probabilities == pytest.approx(np.array([[2, 1], [3, 6]]) / 12)
    assert model.logpdf({"a": ["yes"], "b": [1]}) == pytest.approx(np.log(0.5))
    assert np.mean(model.sample(4000, rng=0)[:, 1] == "yes") == pytest.approx(7 / 12, abs=0.03)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({("a", "b"): [[1, 0], [1, 1]]}, "positive"),
        ({("a", "b"): np.ones((2, 2)), ("b", "c"): np.ones((3, 2))}, "'b' has 3 levels"),
        ({("a", "b"): np.ones((2, 2)), ("b", "a"): np.ones((2, 2))}, "twice"),
        ([("a", "b")], "dictionaries"),
    ],
)
def test_bad_potentials_are_refused(edges, message):
    with pytest.raises(cg.InputError, match=message):
        cg.PairwiseModel(edges)


def test_a_normal_density_passes_when_its_precision_is_an_m_matrix():
    grid = [np.linspace(-40, 40, 9)] * 3  # So wide that the density underflows.
    precision = np.array([[2, -1, 0], [-1, 2, -1], [0, -1, 2]])
    verdict = cg.check_mtp2(stats.multivariate_normal(cov=np.linalg.inv(precision)).pdf, grid=grid)
    assert verdict and "evidence, not proof" in str(verdict)
    flipped = stats.multivariate_normal(cov=np.linalg.inv(precision * np.outer(*[[1, 1, -1]] * 2)))
    assert {each.columns for each in cg.check_mtp2(flipped, grid=grid).violations} == {(1, 2)}
    assert cg.check_mtp2(flipped, grid=grid, signed=True).signs.tolist() == [1, 1, -1]


def test_students_density_fails_under_all_signs():
    student, grid = stats.multivariate_t(shape=[[1, 0.5], [0.5, 1]], df=3), [np.arange(-5, 6)] * 2
    assert not cg.check_mtp2(student.logpdf, grid=grid, log=True, signed=True)


def test_a_function_of_one_point_needs_saying_so():
    def density(x):
        return np.exp(x[0] * x[1])

    grid = {"u": [0, 1, 2], "v": [0, 1]}
    with pytest.raises(cg.InputError, match="vectorized=False"):
        cg.check_mtp2(density, grid=grid)
    assert cg.check_mtp2(density, grid=grid, vectorized=False).smallest_ratio == pytest.approx(np.e)
    with pytest.raises(cg.InputError, match="needs a grid"):
        cg.check_mtp2(density)
    with pytest.raises(cg.InputError, match="log=True"):
        cg.check_mtp2(lambda x: -x.sum(axis=1), grid=grid)


def test_a_large_sparse_table_keeps_its_heaviest_witness(truth, monkeypatch):
    counts = cg.Counts.from_rows(truth.answers(400, 20))
    every = cg.check_mtp2(counts)
    monkeypatch.setattr("cvxgrad.discrete.positivity.MAX_OPEN_PAIRS", 3)
    few = cg.check_mtp2(counts)
    mass = dict(zip(map(tuple, counts.patterns.tolist()), counts.counts, strict=True))
    first, second = ([mass[cell] for cell in v.violations[0].cells[:2]] for v in (every, few))
    assert 0 < few.violated < every.violated and np.prod(first) == np.prod(second)
