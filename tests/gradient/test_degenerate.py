"""Nearly degenerate fits: what rounding spoils, and what counts as having no maximum."""

import numpy as np
import pytest

import cvxgrad as cg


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


def test_values_that_differ_by_rounding_make_no_spike():
    tenths = np.repeat([0.1, 0.2, 0.3, 0.3], 5)[:, None]
    summed = np.repeat([0.1, 0.2, 0.3, 0.1 + 0.2], 5)[:, None]
    model = cg.GModel(cg.Spline() + cg.Linear())
    assert model.fit(summed).loglik == pytest.approx(model.fit(tenths).loglik)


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
