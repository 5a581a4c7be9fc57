"""Known potentials: their values, and the exact sampler."""

import numpy as np
import pytest

import cvxgrad as cg

EYE = np.eye(3)
CURTAIN = cg.GModel(cg.Curtain(t=0.05)).distribution(curtain=1.0)


def test_three_way_density(sei):
    law = sei.distribution(quadratic=EYE, three_way=0.35)
    assert law.logpdf([0.3, -0.5, 0.8]) == pytest.approx([-5.394839], abs=1e-6)


def test_curtain_values():
    assert CURTAIN.potential([[1, 1], [1, 2]]) == pytest.approx([1, 1.620873], abs=1e-6)
    assert CURTAIN.logpdf([[0.2, 0.5], [0.5, 0.2]]) == pytest.approx([-2.1094, -3.9873], abs=1e-4)


def test_curtain_inverts_at_its_kinks():
    points = np.array([[0, 0], [1, 1], [-2, 2], [1e-9, 1e-9], [0, 3], [1e3, -1e3]])
    assert CURTAIN.inverse_transform(CURTAIN.transform(points)) == pytest.approx(points, abs=1e-9)


@pytest.mark.parametrize("epsilon", [0.35, 0.3849])
def test_draws_are_exact_where_the_map_is_nearly_flat(sei, epsilon):
    law = sei.distribution(quadratic=EYE, three_way=epsilon)
    rng = np.random.default_rng(0)
    flat = law.transform(-(3**-0.5) + 1e-3 * rng.standard_normal((1000, 3)))
    ys = np.vstack([rng.standard_normal((100_000, 3)), flat, 1000 * rng.standard_normal((100, 3))])
    assert np.abs(law.transform(law.inverse_transform(ys)) - ys).max() < 1e-9


def test_draws_are_exact_across_walls_and_plateaus():
    atoms = cg.Ridge([[30.0], [1], [-100]], offsets=[0, 40, 300])
    law = cg.GModel(cg.Quadratic() + atoms).distribution(quadratic=1e-4, ridge=[0.05, 1e12, 1])
    ys = np.linspace(-6, 6, 5001)[:, None]
    assert np.abs(law.transform(law.inverse_transform(ys)) - ys).max() < 1e-9


def test_draws_stop_at_rounding_far_from_the_origin():
    K, mean = np.array([[2.0, 1.3], [1.3, 0.9]]), np.array([3e7, -1e-3])
    law = cg.GModel(cg.Quadratic() + cg.Linear()).distribution(quadratic=K, linear=-K @ mean)
    ys = np.random.default_rng(0).standard_normal((2000, 2))
    assert law.inverse_transform(ys) - mean == pytest.approx(ys @ np.linalg.inv(K), abs=1e-5)


def test_draws_follow_the_density(sei):
    draws = sei.distribution(quadratic=EYE, three_way=0.35).sample(200_000, rng=0)
    assert draws.prod(axis=1).mean() == pytest.approx(0.35 * 1.2888, abs=0.012)


def test_a_seed_fixes_the_draws_and_none_is_a_valid_count():
    assert (CURTAIN.sample(5, rng=3) == CURTAIN.sample(9, rng=3)[:5]).all()
    assert CURTAIN.sample(0).shape == (0, 2)


def test_columns_come_from_the_terms():
    model = cg.GModel(cg.Quadratic().on("a", "b") + cg.Quadratic(name="rest").on("c"))
    law = model.distribution(quadratic=np.eye(2), rest=2.0)
    assert law.transform({"c": [1], "b": [2], "a": [3]}) == pytest.approx(np.array([[3, 2, 2]]))


def test_covariates_shift_and_shape():
    terms = cg.Quadratic().by("low") + cg.Quadratic().by("high") + cg.Linear().by("z")
    params = {"quadratic:low": 1.0, "quadratic:high": 3.0, "linear:z": [2.0]}
    law = cg.GModel(terms).distribution(["x", "low", "high", "z"], **params)
    draws = law.sample(20_000, rng=0, covariates=[0.5, 0.5, -1])
    assert (draws.mean(), draws.std()) == pytest.approx((1, 0.5), abs=0.01)
    with pytest.raises(cg.InputError, match="non-negative"):
        law.logpdf([0, 2, -1, 0])
    with pytest.raises(cg.InputError, match="covariates="):
        law.sample(3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"quadratic": EYE}, "parameters are"),
        ({"quadratic": np.eye(2), "three_way": 0}, "shapes"),
        ({"quadratic": np.triu(np.ones((3, 3))), "three_way": 0}, "symmetric"),
        ({"quadratic": EYE, "three_way": np.nan}, "NaN"),
        ({"quadratic": np.diag([1, 1, 0]), "three_way": 0}, "positive definite"),
    ],
)
def test_bad_parameters_are_refused(sei, params, message):
    with pytest.raises(cg.InputError, match=message):
        sei.distribution(**params)
