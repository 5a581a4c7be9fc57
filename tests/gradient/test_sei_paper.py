"""The claims of Sei's "Gradient modeling for multivariate quantitative data"."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import cvxgrad as cg

SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
MU = 3**1.5 / 8
K = np.array([[1.5, 0.3, 0.1], [0.3, 1.2, -0.2], [0.1, -0.2, 1.0]])
ROWS = np.random.default_rng(0).standard_normal((20, 3))
STEP = 0.22
GRID = STEP * (np.indices((61, 61, 61)).reshape(3, -1).T - 30)


@pytest.mark.parametrize(
    ("epsilon", "ratio"), [(0.01, 1.2367), (0.1, 1.2410), (0.2, 1.2541), (0.35, 1.2888)]
)
def test_the_third_cumulant(epsilon, ratio):
    density = np.exp(SEI.distribution(quadratic=np.eye(3), three_way=epsilon).logpdf(GRID))
    assert density @ GRID.prod(axis=1) * STEP**3 / epsilon == pytest.approx(ratio, abs=1e-4)


@pytest.mark.parametrize("reference", [cg.Normal(), cg.Logistic(), cg.Hyperbolic()], ids=str)
def test_table_1_the_log_density_is_concave_in_the_weights(reference):
    model = cg.GModel(SEI.terms, reference)
    path = [
        model.distribution(quadratic=(1 - t) * K + 2 * t * np.eye(3), three_way=0.3 - t).logpdf(
            ROWS
        )
        for t in np.linspace(0, 1, 9)
    ]
    assert np.all(np.diff(path, 2, axis=0) < 0)


def test_table_1_all_normal_laws_are_included():
    b = np.array([1.0, -2, 0.5])
    law = cg.GModel(cg.Quadratic() + cg.Linear()).distribution(quadratic=K, linear=b)
    normal = multivariate_normal(-np.linalg.solve(K, b), np.linalg.inv(K @ K))
    np.testing.assert_allclose(law.logpdf(ROWS), normal.logpdf(ROWS))


@pytest.mark.parametrize(
    ("reference", "independent"), [(cg.Logistic(), True), (cg.Hyperbolic(), False)]
)
def test_table_1_sums_give_independence_under_a_product_reference(reference, independent):
    def logpdf(terms, rows):
        return cg.GModel(terms, reference).distribution(rows.shape[1]).logpdf(rows)

    pair, single = cg.Curtain(t=0.3).at(1), cg.Radial(1, power=3).at(1)
    joint = logpdf(pair.on(0, 1) + single.on(2), ROWS)
    assert (
        np.allclose(joint, logpdf(pair, ROWS[:, :2]) + logpdf(single, ROWS[:, 2:])) == independent
    )


def test_table_1_conditional_independence_is_not_affine_in_the_map():
    def root(precision):
        values, vectors = np.linalg.eigh(precision)
        return vectors * np.sqrt(values) @ vectors.T

    def mixed_difference(quadratic):
        corners = [[0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 0]]
        law = cg.GModel(cg.Quadratic()).distribution(quadratic=quadratic)
        return law.logpdf(corners) @ [1, 1, -1, -1]

    ends = [root([[1, 0, r], [0, 1, r], [r, r, 1]]) for r in (0.6, -0.6)]
    np.testing.assert_allclose([mixed_difference(end) for end in ends], 0, atol=1e-12)
    assert abs(mixed_difference(np.mean(ends, axis=0))) > 0.05


@pytest.mark.parametrize("theta", [-0.3, 0.1])
def test_table_1_there_is_no_normalising_constant(theta):
    density = np.exp(SEI.distribution(quadratic=K, three_way=theta).logpdf(GRID))
    assert density.sum() * STEP**3 == pytest.approx(1, abs=1e-6)


def test_proposition_8_the_conic_extension_tends_to_any_point_mass():
    base = cg.GModel(cg.Quadratic().at(K) + cg.ThreeWay().at(0.3))
    point = np.array([1.0, -2, 0.5])
    image = base.distribution().transform(point)[0]
    for scale in 1e2, 1e4, 1e6:
        law = base.conic().distribution(scale=scale, linear=-scale * image)
        assert np.abs(law.sample(200, rng=0) - point).max() < 10 / scale


def least_curvature(quadratic, epsilon):
    """Over random points and those of the lemma's proof, whether or not they are in the domain."""
    x = np.vstack([ROWS, np.outer([-1, 1], np.ones(3)) / np.sqrt(3)]).T
    return np.linalg.eigvalsh(quadratic + epsilon * cg.ThreeWay().hessian(x)[0].T).min()


@pytest.mark.parametrize("sign", [-1, 1])
def test_lemma_9(sign):
    enough, *_, too_much = sign * np.linalg.eigvalsh(K) / (4 * MU)
    assert least_curvature(K, 0.999 * enough) > 0 > least_curvature(K, 1.001 * too_much)
    SEI.distribution(quadratic=K, three_way=0.999 * enough)
    with pytest.raises(cg.InputError, match="positive definite"):
        SEI.distribution(quadratic=K, three_way=1.001 * enough)


def test_corollary_10_the_bound_is_sharp_for_the_identity():
    edge = 1 / (4 * MU)
    assert edge == pytest.approx(0.3849, abs=1e-4)
    assert least_curvature(np.eye(3), edge) == pytest.approx(0, abs=1e-12)
    assert least_curvature(np.eye(3), 0.999 * edge) > 0 > least_curvature(np.eye(3), 1.001 * edge)


def test_corollary_10_at_equality_the_map_is_still_strictly_monotone():
    """So the corollary is about a positive definite Hessian, and not strict convexity."""
    direction = np.array([1.0, -1, 0])
    line = -np.ones((3, 1)) / np.sqrt(3) * [[[1]], [[-1]]] + np.outer(
        direction, np.linspace(-1, 1, 41)
    )
    for x in line:
        assert np.all(np.diff(direction @ (x + cg.ThreeWay().gradient(x)[0] / (4 * MU))) > 0)
