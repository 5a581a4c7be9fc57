"""Every model explains itself with the conditions that it is checked by, in LaTeX that parses."""

import re
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

import cvxgrad as cg
from cvxgrad.explanation import formula
from tests.convex.compositions import random_problem

ROWS = np.random.default_rng(0).normal(size=(80, 4)) @ np.vstack([np.eye(3), np.ones(3) / 2])
ITEMS = ROWS > 0
CHAIN = [(0, 1), (1, 2)]

# Each model, its data, and one of its parameters.
GAUSSIAN, ISING = (ROWS, "scaled_precision"), (ITEMS, "coupling")
MODELS = {
    "mtp2": (cg.MTP2(), *GAUSSIAN),
    "penalised mtp2": (cg.MTP2(0.1, standardize=False), *GAUSSIAN),
    "signed mtp2 on a graph": (cg.MTP2(graph=CHAIN, signs=[1, -1, 1]), *GAUSSIAN),
    "graph": (cg.GraphicalModel(CHAIN), *GAUSSIAN),
    "lasso": (cg.GraphicalLasso(0.1), *GAUSSIAN),
    "bounded": (cg.BoundedGaussian(-0.1, 0.2), *GAUSSIAN),
    "ising": (cg.Ising(), *ISING),
    "free ising": (cg.Ising(ferromagnetic=False), *ISING),
    "signed ising on a graph": (cg.Ising(graph=CHAIN, signs=[1, -1, 1]), *ISING),
    "pseudo ising": (cg.Ising(method="pseudo"), *ISING),
    "table": (cg.DiscreteMTP2(), ITEMS, "log_ratios"),
    "three-way": (cg.GModel(cg.Quadratic() + cg.ThreeWay()), ROWS, "three_way"),
    "held": (cg.GModel(cg.Quadratic().at(np.eye(3)) + cg.Linear(), cg.Logistic()), ROWS, "linear"),
}

parse = cache(MathTextParser("path").parse)


def as_mathtext(latex):
    """mathtext lacks LaTeX's commands for size, and the short \\le and \\ge."""
    latex = re.sub(r"\\([bB]igg?[lr]?|textstyle)(?![a-z])", "", latex)
    return "$" + re.sub(r"\\([lg]e)(?![a-z])", r"\\\1q", latex) + "$"


def assert_parses(explanation):
    rules = (*explanation.primal, *explanation.dual, *explanation.conditions, *explanation.symbols)
    for rule in rules:
        parse(as_mathtext(rule.latex))
        assert rule.latex in explanation.latex() and rule.formula in str(explanation)


@pytest.mark.parametrize("own_terms", [False, True], ids=["plain", "own terms"])
@pytest.mark.parametrize(("model", "data", "name"), MODELS.values(), ids=MODELS)
def test_the_explanation_is_the_certificates_and_parses(model, data, name, own_terms):
    if own_terms:
        model = model.subject_to(lambda p: [p[name] <= 5])
        model = model.penalized(lambda p: 0.01 * cp.sum(cp.abs(p[name])))
    explanation, certificate = model.explain(), model.fit(data).certificate
    stated = [(rule.name, rule.formula) for rule in explanation.conditions]
    assert stated == [(condition.name, condition.formula) for condition in certificate.conditions]
    assert_parses(explanation)
    assert explanation.latex().isascii()


def test_a_regression_parses():
    assert_parses(cg.Regression(cg.Quadratic(), location=[0], shape=[1]).explain())


def test_a_dag_explains_each_block():
    explanation = cg.DAG({"b": ["a"]}).explain()
    assert [rule.formula for rule in explanation.dual if rule.name == "block"] == ["a", "b"]
    assert_parses(explanation)


def test_a_terms_name_stays_text():
    latex = cg.GModel(cg.Quadratic(name=r"50% a_b & \oops")).explain().latex()
    assert r"\oops" not in latex and not re.search(r"(?<!\\)%", latex)


def test_the_parser_rejects_bad_latex():
    with pytest.raises(ValueError):
        parse(as_mathtext(r"\logdet K_{ij"))


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("Σᵢ<ⱼ Jᵢⱼ² ≤ 1e-07", r"\sum_{i<j}J_{ij}^{2}\le1\cdot10^{-7}"),
        ("−log det W − ‖Xᵀ beta‖∞", r"-\log\detW-\|X^\top\beta\|_\infty"),
        ("y_cap + 5% a_b", r"y_{\text{cap}}+\text{5}\%\text{a}\_\text{b}"),
    ],
)
def test_latex_follows_from_the_text(text, latex):
    made = formula("", text, ["5% a_b"]).latex
    assert made.replace(" ", "") == latex
    parse(as_mathtext(made))


@pytest.mark.parametrize("seed", range(6))
def test_any_problems_explanation_parses(seed):
    for rule in cg.explain(random_problem(seed)).dual:
        parse(as_mathtext(rule.latex))
