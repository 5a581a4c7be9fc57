"""A slice of the stress run, and proof that it can fail."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cvxgrad as cg

from . import jobs, limits, problems
from .discrete import IsingCase
from .gaussian import GaussianCase
from .gradient import GradientCase, RegressionCase
from .judge import judge
from .rows import Rows

ROWS = Rows(jobs.factor(30, 3))


@pytest.mark.parametrize("family", sorted(set(problems.ROTA)))
def test_a_problem_of_each_family_ends_well(family):
    assert problems.outcome(problems.ROTA.index(family)).complaint == ""


@pytest.mark.parametrize("family", problems.LATER)
def test_a_problem_of_each_later_family_ends_well(family):
    assert problems.outcome(problems.MILLION * (1 + problems.LATER.index(family))).complaint == ""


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


def test_a_title_may_take_sixty_lines():
    limits.prepare("title lines", 60)()
    with pytest.raises(cg.InputError):
        limits.prepare("title lines", 61)()


def test_clarabel_solves_thirty_columns():
    assert cg.MTP2().fit(jobs.markov(500, 30), solver="CLARABEL").certificate.ok
