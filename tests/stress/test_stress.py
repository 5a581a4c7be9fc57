"""A slice of the stress run, the problems that it once failed, and proof that it can fail."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvxgrad as cg

from . import child, interrupts, jobs, limits, problems
from .discrete import IsingCase
from .doubles import is_too_coarse
from .gaussian import GaussianCase
from .gradient import GradientCase, RegressionCase
from .judge import judge
from .rows import Rows

ROWS = Rows(jobs.factor(30, 3))

# What each of these seeds needs, and how it must end.
REPAIRED = {
    "a search on complete rows with missing='em'": (136, "no maximum"),
    "EM along a curved ridge": (338, "certified"),
    "EM where a near copy is missing too": (9737, "certified"),
    "EM beside an outlier with a missing cell": (2735, "certified"),
    "EM toward a fit that doubles cannot hold": (4237, "beyond doubles"),
    "one row that sees a whole clique": (536, "no maximum"),
    "mixed bounds, where W runs out of digits before K is right": (615, "certified"),
    "mixed bounds on a singular S": (906, "certified"),
    "a gap that is relative to the objective in the data's units": (7618, "certified"),
    "a K that is definite only to rounding": (4519, "certified"),
    "fine sweeps that stall on a sparse graph": (8510, "certified"),
    "stepwise beside a graph that doubles cannot certify": (2931, "certified"),
    "a spline on a constant column, beside an outlier": (1349, "no maximum"),
    "a column of zeros, unstandardised": (5052, "no maximum"),
    "a covariate that varies in few of many rows": (8574, "certified"),
    "a steep term on unstandardised columns": (1758, "certified"),
    "unstandardised columns of unlike sizes": (1045, "certified"),
    "unstandardised columns of size 1e30": (2249, "bad input"),
    "a predicted response, where an outlier tilts the null space": (4366, "no maximum"),
    "a predicted response, along a very long direction": (6767, "no maximum"),
    "a predicted response, beside a steep atom": (7767, "no maximum"),
    "a curvature that is singular to rounding on the way": (7568, "certified"),
    "a dual point that needs correcting": (6862, "certified"),
    "a cone program with tiny curvatures": (8845, "certified"),
    "a cone program that full whitening spoils": (1047, "certified"),
    "covariates that only the curvature's root tells apart": (15164, "certified"),
    "a recession that only the solver's last point shows": (42869, "no maximum"),
    "a row far out in an exponential tail": (32549, "certified"),
    "a row of very little weight": (36965, "certified"),
    "a held term far out of scale": (10346, "certified"),
    "a multiplier whose eigenvalues span sixteen digits": (25153, "certified"),
    "a weight with no curvature in a binding constraint": (53443, "certified"),
    "a runaway on a constant column, unstandardised": (83255, "no maximum"),
    "a large multiplier, which magnifies the slack's rounding": (61057, "certified"),
    "a simplex that no box holds": (21660, "bad input"),
    "a far centre that outliers hide": (27646, "bad input"),
    "a far centre, and rows that are thin in one direction": (129058, "bad input"),
    "multipliers that must balance to rounding": (70664, "certified"),
    "a matrix slack whose eigenvalues span eighteen digits": (86059, "certified"),
    "near-ties at an outer knot, far from 0": (81648, "certified"),
    "knots that differ by rounding, in a predicted response": (86865, "no maximum"),
    "the dual of a steep atom": (80559, "agreed"),
    "a large weight that no row sees": (132753, "certified"),
    "a cone program on which Clarabel would panic": (166254, "certified"),
    "responses that a covariate predicts to six digits": (200074, "certified"),
    "a minimum in a bound, on a column of size 1e10": (233652, "certified"),
    "draws where two terms cancel to nine digits": (187544, "certified"),
    "collinear columns of size 1e-10, on which no term recedes": (109553, "certified"),
    "an atom that hardly bends, and moves the rows as much": (247759, "certified"),
    "light rows far out in an exponential tail": (254467, "certified"),
    "a constant beside a column that varies in its last bit": (184353, "no maximum"),
    "a bounded trace on columns that are constant but for rounding": (451362, "certified"),
    "a warning that SCS prints": (11919, "certified"),
    "a held term on columns of size 1e11": (93356, "beyond doubles"),
    "an atom that is all but linear on the rows": (263346, "beyond doubles"),
    "a multiplier of 1e11": (723947, "beyond doubles"),
    "a direction that leans on a flat one": (99851, "certified"),
    "a cone program whose multipliers start far too small": (256855, "certified"),
    "a light row on a node at the floor": (315168, "certified"),
    "a light outlier under a steep term": (513547, "certified"),
    "a constant of 1e158, unstandardised": (692051, "bad input"),
    "two rows that are symmetric by chance": (317464, "bad input"),
    "own statements on a nearly singular covariance": (19040, "certified"),
    "own statements on a covariance too nearly singular": (46741, "no maximum"),
}


@pytest.mark.parametrize("family", sorted(set(problems.ROTA)))
def test_a_problem_of_each_family_ends_well(family):
    assert problems.outcome(problems.ROTA.index(family)).complaint == ""


@pytest.mark.parametrize(("seed", "kind"), REPAIRED.values(), ids=REPAIRED)
def test_a_repaired_problem_stays_so(seed, kind):
    end = problems.outcome(seed)
    assert end.complaint == ""
    assert end.kind in (problems.CERTIFIED if kind == "certified" else [kind])


@pytest.mark.parametrize(
    "error",
    [
        cg.NoMLEError("No maximum.", [0, 1]),
        cg.NotCertifiedError("The terms are too large for double precision."),
        cg.InputError("The data has only one row."),
        RuntimeWarning("overflow"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "case",
    [
        GaussianCase(cg.MTP2(), ROWS, upper=np.inf),
        GradientCase(cg.GModel(cg.Quadratic()), ROWS, spans=True),
        RegressionCase(cg.Regression(responses=(0, 1)), ROWS),
        IsingCase(cg.Ising(), Rows(jobs.answers(200, 3) * 1.0)),
    ],
    ids=lambda case: type(case).__name__,
)
def test_an_untrue_error_is_a_fault(case, error):
    def fail():
        raise error

    case = replace(case)
    assert judge(case).kind == "certified"
    case.fit = fail
    assert judge(case).kind == "fault"


def test_a_spline_proves_no_maximum_only_on_a_constant_that_a_shift_cancels():
    x = np.column_stack([np.full(5, 3.0), np.arange(5.0)])
    case = GradientCase(cg.GModel(cg.Spline() + cg.Linear(), standardize=False), Rows(x))
    assert case.steepens_on_constants([0])
    assert not case.steepens_on_constants([1])
    assert not replace(case, shifted=False).steepens_on_constants([0])


@pytest.mark.parametrize(("mean", "coarse"), [(3e9, True), (3e8, False)])
def test_doubles_are_too_coarse_only_for_a_weight_above_1e9(mean, coarse):
    """The best shift is minus the mean, and the two alike terms may cancel at any size."""
    terms = cg.Quadratic().at(np.eye(1)) + cg.Linear() + cg.Ridge([[1e-3]], "linear")
    instance = cg.GModel(terms.terms[:2], standardize=False).bind(mean * np.array([[0.5], [1.5]]))
    assert is_too_coarse(instance) == coarse
    assert not is_too_coarse(cg.GModel(terms).bind(ROWS.values[:, :1]))


def test_light_rows_in_exponential_tails_are_fitted_within_a_box():
    case = problems.problem(254367)
    boxed = case.model.subject_to(lambda p: [cp.abs(p[name]) <= 1e3 for name in p])
    assert case.call(boxed.fit).certificate.ok


def test_stray_output_is_a_fault():
    case = GaussianCase(cg.MTP2(), ROWS, upper=np.inf)
    case.fit = lambda: os.write(2, b"panicked") and cg.MTP2().fit(ROWS.values)
    assert judge(case).complaint == "stray output: panicked"


def test_the_fit_of_another_model_is_a_fault():
    case = GaussianCase(cg.MTP2(), ROWS, upper=np.inf)
    case.fit = lambda: cg.GraphicalLasso(0.1).fit(ROWS.values)
    assert "optimality conditions" in judge(case).complaint


@pytest.fixture
def importable_by_children(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


def test_a_limit_is_tried_on_both_sides(importable_by_children, capsys):
    assert limits.run("item levels") == 0
    assert "1,001" in capsys.readouterr().out


def test_ctrl_c_in_a_newton_step_is_a_keyboard_interrupt(importable_by_children):
    end = child.run(partial(interrupts.prepare, "gaussian own"), interrupt_after=1.0)
    assert end.error.startswith("KeyboardInterrupt")


def test_a_title_may_take_sixty_lines():
    limits.prepare("title lines", 60)()
    with pytest.raises(cg.InputError):
        limits.prepare("title lines", 61)()


def test_clarabel_solves_thirty_columns():
    assert cg.MTP2().fit(jobs.markov(500, 30), solver="CLARABEL").certificate.ok
