"""Nearly degenerate fits: the curvature's root, and what counts as having no maximum."""

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gradient import existence
from cvxgrad.gradient.root import row_root


@pytest.mark.parametrize("reference", [cg.Normal(), cg.Logistic(), cg.Hyperbolic()], ids=repr)
def test_the_root_squares_to_the_curvature(reference, sei, triplet):
    model = cg.GModel(sei.terms, reference).penalized(cg.RidgePenalty(0.3, "three_way"))
    instance = model.bind(triplet, weights=np.arange(len(triplet)) % 3)
    problem, theta = instance.problem, instance.start
    root = row_root(problem, theta)
    curvature = problem.means(theta)[2] + np.diag(problem.penalty.diagonal)
    assert root.T @ root == pytest.approx(curvature, abs=1e-12)


def test_a_line_has_no_maximum_only_if_the_map_can_reach_it():
    t = np.linspace(1, 2, 9)[:, None]
    through, beside = t * [1, 3], t * [1, 3] + [0, 1]
    plain = cg.GModel(cg.Quadratic(), standardize=False)
    with pytest.raises(cg.NoMLEError, match="collinear"):
        plain.fit(through)
    with pytest.raises(cg.NoMLEError, match="collinear"):
        cg.GModel(cg.Quadratic() + cg.Linear(), standardize=False).fit(beside)
    assert plain.fit(beside).certificate.ok


def test_a_shift_of_one_column_does_not_reach_a_line_on_two():
    t = np.linspace(-1, 1, 9)[:, None]
    model = cg.GModel(cg.Quadratic() + cg.Linear().on(0), standardize=False)
    assert model.fit(t * [1, 3] + [1, 0]).certificate.ok


@pytest.mark.parametrize(
    ("noise", "penalty", "runs_away"), [(1e-9, 0, True), (1e-5, 0, False), (1e-9, 1e-3, False)]
)
def test_large_weights_prove_a_recession_only_if_still_and_free(noise, penalty, runs_away):
    z, e = np.random.default_rng(0).standard_normal((2, 30))
    z = (z - z.mean()) / z.std()
    model = cg.GModel(cg.Quadratic() + cg.Linear().by(1))
    model = model.penalized(cg.RidgePenalty(penalty, "quadratic"))
    instance = model.bind(np.column_stack([z + noise * e, z]))
    arguments = instance.problem, instance.moments, np.array([1e12, -1e12])
    if runs_away:
        with pytest.raises(cg.NoMLEError, match="predicted"):
            existence.require_no_runaway(*arguments)
    else:
        existence.require_no_runaway(*arguments)


def test_values_that_differ_by_rounding_make_no_spike():
    tenths = np.repeat([0.1, 0.2, 0.3, 0.3], 5)[:, None]
    summed = np.repeat([0.1, 0.2, 0.3, 0.1 + 0.2], 5)[:, None]
    model = cg.GModel(cg.Spline() + cg.Linear())
    assert model.fit(summed).loglik == pytest.approx(model.fit(tenths).loglik)


def test_the_check_judges_without_a_curvature_that_it_can_factor(monkeypatch, triplet):
    def overflow(*_):
        raise cg.NotCertifiedError("The objective's curvature overflowed.")

    model = cg.GModel(cg.Quadratic())
    K = model.fit(triplet).params["quadratic"]
    monkeypatch.setattr("cvxgrad.gradient.check.bounded_step", overflow)
    assert model.certify(triplet, quadratic=K).ok
    assert not model.certify(triplet, quadratic=1.01 * K).ok


@pytest.mark.parametrize("value", [1e-94, 1e30, 1e158])
def test_a_constant_is_held_to_the_range_of_unstandardised_columns(value):
    with pytest.raises(cg.InputError, match="within 1e-12 to 1e"):
        cg.GModel(cg.Quadratic(), standardize=False).fit(np.full((3, 1), value))


def test_rounding_is_blamed_only_where_the_terms_are_large():
    model = cg.GModel(cg.Quadratic().at(np.eye(1)) + cg.Linear(), standardize=False)
    with pytest.raises(cg.NotCertifiedError, match="too large for double precision"):
        model.fit(np.array([[1e11], [2e11], [4e11]]))
    with pytest.raises(cg.NotCertifiedError, match=r"in this error's `fit`\.$"):
        cg.GModel(cg.Quadratic(), cg.Logistic()).fit(
            [[1], [2], [9]], solver_options={"max_iter": 1}
        )


def test_the_misfit_of_a_vast_map_is_finite():
    model = cg.GModel(cg.Radial(1.0, power=8).at([1.0]), standardize=False)
    assert np.isfinite(model.fit(np.linspace(-9e11, 9e11, 9)[:, None]).misfit.z)


@pytest.mark.parametrize("reach", [1e12, 1.0])
def test_only_a_vast_weight_on_a_centred_constant_is_a_runaway(reach):
    x = np.column_stack([np.full(4, 7.0), [0.0, 1, 0, 1]])
    instance = cg.GModel(cg.Spline()).bind(x)
    arguments = instance.problem, instance.moments, np.array([reach, 1.0, 1.0])
    if reach > 1:
        with pytest.raises(cg.NoMLEError, match="Column 0 is constant"):
            existence.require_no_runaway(*arguments)
    else:
        existence.require_no_runaway(*arguments)
