"""Any CVXPY solver is taken, and each way in which one fails gives an error of ours."""

import cvxpy as cp
import pytest
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS

import cvxgrad as cg


class Renamed(SCS):
    def name(self):
        return "MINE"


class Unlicensed(Renamed):
    def solve_via_data(self, *arguments):
        raise type("LicenceError", (Exception,), {})("the licence has expired")


@pytest.mark.parametrize("solver", [SCS(), Renamed(), "scs", cp.CLARABEL])
def test_a_solver_is_a_name_or_an_object(solver):
    data = cg.datasets.math_grades()
    fit = cg.MTP2().fit(data, solver=solver)
    assert fit.solver_stats.solver != "native"
    assert fit.objective == pytest.approx(cg.MTP2().fit(data).objective, abs=1e-7)


@pytest.mark.parametrize(
    ("solver", "error", "message"),
    [
        (Unlicensed(), cg.NotCertifiedError, "MINE broke down.*licence has expired"),
        ("OSQP", cg.InputError, "OSQP cannot take this model.*'CLARABEL'"),
        ("NO_SUCH", cg.InputError, "not installed.*'CLARABEL'"),
    ],
)
def test_a_solver_that_fails_is_named(solver, error, message):
    with pytest.raises(error, match=message):
        cg.MTP2().fit(cg.datasets.math_grades(), solver=solver)
