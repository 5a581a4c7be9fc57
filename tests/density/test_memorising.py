"""A fit keeps no person, and its draws are no closer to its rows than new people are."""

import pickle
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial import KDTree

import cvxgrad as cg
from cvxgrad.density.visits import fixed_columns

FIXED = ["height", "weight", "born", "marker"]


def visits(people, each, seed, noise=0.0):
    rng = np.random.default_rng(seed)
    own = rng.standard_normal((people, 4)) @ (np.eye(4) + 0.3) * [9, 14, 12, 0.4]
    rows = (own + np.array([170, 75, 1960, 3])).repeat(each, axis=0)
    rows += noise * rng.standard_normal(rows.shape)
    frame = pd.DataFrame(rows, columns=FIXED)
    return frame.assign(pressure=90 + frame.weight / 2 + rng.normal(0, 8, len(frame)))


def numbers_in(value):
    """Every float that is reachable from a fit."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return np.concatenate([[], *map(numbers_in, value)])
    return np.ravel(value) if isinstance(value, float | np.ndarray) else np.empty(0)


def nearest(points, rows):
    scale = rows.std(axis=0)
    return KDTree(rows / scale).query(points / scale)[0]


@pytest.mark.parametrize("declared", [False, True])
def test_repeated_visits_give_nobody_away(declared):
    """Visits that differ in every column cannot be found, and must be declared."""
    rows, new = visits(30, 10, 0, 0.01 * declared), visits(500, 2, 1)
    groups = np.arange(300) // 10 if declared else None
    fit = cg.AutoDensity(rng=0).fit(rows, groups=groups)
    assert declared or "makes 30 people" in fit.notices[-1]
    normal = stats.multivariate_normal(rows.mean(), rows.cov())
    assert fit.logpdf(new).mean() > normal.logpdf(new).mean() - 0.1
    assert fit.logpdf(rows).mean() < fit.logpdf(new).mean() + 1.5
    own = rows[FIXED].to_numpy()
    made, real = nearest(fit.sample(1000, 0)[:, :4], own), nearest(new[FIXED].to_numpy(), own)
    assert (np.quantile(made, [0.05, 0.5]) > 0.8 * np.quantile(real, [0.05, 0.5])).all()
    assert not np.isin(own, numbers_in(fit)).any()


def test_visits_that_pass_through_a_value_make_no_heap_of_it():
    rows = visits(30, 10, 0).round()
    fit = cg.AutoDensity(rng=0).fit(rows[["pressure"]], groups=np.arange(300) // 10)
    assert not len(fit.distribution.margins[0].atoms)


@pytest.mark.parametrize("rounded", [False, True])
def test_unrelated_rows_are_not_memorised(rounded):
    rows, new = (visits(800, 1, seed).round(0 if rounded else 12).to_numpy() for seed in (0, 1))
    fit = cg.AutoDensity(rng=0).fit(rows)
    assert fit.logpdf(rows).mean() < fit.logpdf(new).mean() + 0.25
    assert np.median(nearest(fit.sample(800, 0), rows)) > 0.95 * np.median(nearest(new, rows))


@pytest.mark.parametrize("layers", [None, 1])
def test_a_pickle_holds_no_row_and_no_component_sits_on_an_outlier(layers):
    rows = np.random.default_rng(0).lognormal(size=(201, 3))
    rows[0] = 40.123, 0.00123, 55.321
    fit = cg.AutoDensity(layers, rng=0).fit(rows)
    content = pickle.dumps(fit)
    assert not any(value.tobytes() in content for value in rows.ravel())
    assert not np.isin(rows, numbers_in(fit)).any()
    assert np.mean(np.abs(fit.sample(20_000, 0) / rows[0] - 1).max(axis=1) < 0.2) < 0.001


def test_every_leaf_holds_several_people():
    rng = np.random.default_rng(0)
    x, person = rng.integers(30, size=(2, 600)), np.arange(600) // 3
    rows = np.column_stack([*x, (x[0] > 15) ^ (x[1] > 9), x[0] * (x[1] % 2)])
    law = cg.AutoDensity(rng=0).fit(rows, groups=person).distribution
    features, leaves = law._features(rows), 0
    for j, conditional in law._chained:
        for forest in (conditional.shape, conditional.tilt):
            marked = type(forest)(forest.roots, forest.nodes, np.eye(len(forest.leaves)))
            reached = marked(features.inputs.codes).reshape(200, 3, -1).any(axis=1)
            assert (reached.sum(axis=0) >= 5).all()
            leaves += len(forest.leaves)
        features.add(law.margins[j], rows[:, j], law.margins[j].cells(rows[:, j]))
    assert leaves > 100


def test_names_and_notes_are_set_aside(tmp_path):
    rows = visits(30, 10, 0).round(1)
    rows["patient"] = [f"Patient {chr(65 + k % 26)}{k}" for k in np.arange(300) // 10]
    rows["note"] = [f"Seen on round {k}, doing well" for k in range(300)]
    for groups in (None, "patient"):
        fit = cg.AutoDensity(rng=0).fit(rows, groups=groups)
        assert fit.names == (*FIXED, "pressure") and "'note'" in " ".join(fit.notices)
        fit.save(tmp_path / "fit.json")
        assert "Patient A0" not in (tmp_path / "fit.json").read_text(encoding="utf-8")
    assert not cg.AutoDensity(rng=0).fit(rows[FIXED], groups=False).notices


@pytest.mark.parametrize(("people", "each", "decimals"), [(30, 10, 0), (400, 3, 0), (12, 80, 2)])
def test_visits_are_found_however_they_are_rounded(people, each, decimals):
    rows = visits(people, each, 0).round(decimals).to_numpy()
    found = fixed_columns(rows)
    assert len(found) >= 2 and 4 not in found


def test_dependent_and_derived_columns_are_not_taken_for_visits():
    rng = np.random.default_rng(0)
    age, school = rng.integers(20, 60, 2000), rng.choice(14, 2000, p=np.r_[0.35, [0.05] * 13])
    twin = age + rng.integers(-1, 2, 2000)
    pay = rng.lognormal(3, 0.5, 2000).round() * (rng.random(2000) < 0.6)
    rows = np.column_stack([age, age**2, school, age - school, twin, pay, np.log1p(pay)])
    assert fixed_columns(rows.astype(float)) == []
