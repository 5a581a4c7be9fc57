"""Every error about a file gives advice that works as it is written."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvxgrad as cg

rng = np.random.default_rng(0)
Z = pd.DataFrame(rng.normal(size=(99, 1)) + rng.normal(size=(99, 3)), columns=["a", "b b", "c"])
ITEMS = (Z + 3).round().clip(1, 5).astype(int)
GAP = Z.index < 5


def fitted(run, line):
    return json.loads(run(f"{line} --json").stdout)


@pytest.mark.parametrize(
    ("frame", "flag", "expected"),
    [
        (Z.assign(c=Z["c"].mask(GAP, -99.99)), "missing-values", Z[5:]),
        (ITEMS.assign(**{"b b": ITEMS["b b"].mask(GAP, 9)}), "missing-values", ITEMS[5:]),
        (ITEMS.assign(c=ITEMS["c"].mask(GAP, "Don't know")), "missing-values", ITEMS[5:]),
        (Z.assign(caseid=rng.choice(10**6, 99, replace=False)), "kinds", Z),
    ],
)
def test_the_advice_can_be_pasted(run, frame, flag, expected):
    frame.to_csv("file.csv", index=False)
    message = run("mtp2 file.csv", 2).stderr
    assert "cg." not in message
    advice = re.search(rf"--{flag} .*?(?=;|, or| if)", message)[0]
    found = fitted(run, f"mtp2 file.csv --missing drop {advice}")
    assert_allclose(found["precision"], cg.MTP2().fit(expected).precision)


def test_no_number_need_be_a_code(run):
    Z.assign(c=Z["c"].mask(GAP, -99)).to_csv("file.csv", index=False)
    for nothing in ("none", "''"):
        assert fitted(run, f"mtp2 file.csv --missing-values {nothing}")["nobs"] == 99


def test_levels_are_asked_for_where_their_order_matters(run):
    (Z > 0).replace({True: "case", False: "control"}).to_csv("file.csv", index=False)
    assert "--levels a=lowest,...,highest" in run("ising file.csv", 2).stderr
    expected = cg.Ising().fit(Z > 0).loglik
    for options in ("--levels control,case", "--free"):
        assert fitted(run, f"ising file.csv {options}")["loglik"] == pytest.approx(expected)


def test_layouts(run):
    Path("file.csv").write_text("1,2,3\n4,5,6\n" + Z.to_csv(index=False))
    Z.T.add_prefix("s").to_csv("turned.csv")
    for options in ("--skip 2", "--header 2", "--skip 1 --header=1", "--header --skip 2"):
        assert fitted(run, f"mtp2 {options} file.csv")["names"] == list(Z)
    assert fitted(run, "mtp2 turned.csv --transpose")["nobs"] == 99


def test_weights_of_either_kind(run):
    w = rng.integers(1, 9, 99)
    Z.assign(w=w).to_csv("file.csv", index=False)
    assert f"n = {w.sum()}" in run("mtp2 file.csv --weights w").stderr
    found = fitted(run, "mtp2 file.csv --survey-weights w")
    assert found["nobs"] == pytest.approx(w.sum() ** 2 / (w**2).sum())


def test_tables_of_counts(run):
    Path("two.csv").write_text(",no,yes\nno,50,10\nyes,12,40\n")
    Path("long.csv").write_text("a,b,total\nno,no,50\nno,yes,10\nyes,no,12\nyes,yes,40\n")
    for file in ("two.csv", "long.csv"):
        assert fitted(run, f"check {file}")["ok"]
        assert fitted(run, f"ising {file}")["nobs"] == 112


def test_advice_on_a_category_or_a_rare_item_is_in_options(run):
    Z.assign(town=rng.choice(["Ayr", "Bath", "Cork"], 99)).to_csv("file.csv", index=False)
    assert "--columns, or" in run("mtp2 file.csv --columns a,town", 2).stderr
    (Z > 0).assign(c=Z["a"] > 2).to_csv("rare.csv", index=False)
    message = run("ising rare.csv", 2).stderr
    assert "--" in message
    assert not re.search(r"\w\(\w*[=)]|cg\.", message)


def test_a_number_of_edges_of_a_wide_file(run):
    pd.DataFrame(rng.normal(size=(1200, 12)).round(2)).rename(index="g{}".format).to_csv(
        "genes.csv"
    )
    found = fitted(run, "glasso genes.csv --transpose --edges 20")
    assert len(found["edges"]) == len(found["partial_correlation"]) == 20
    assert "precision" not in found


def test_a_density_takes_categories_gaps_and_groups(run):
    frame = Z[["a"]].assign(c=Z["c"].mask(GAP), town=rng.choice(["Ayr", "Bath", "Cork"], 99))
    frame.assign(Patient=np.arange(99) // 3).to_csv("file.csv", index=False)
    run("density file.csv --groups patient --seed 0 --save fit.json")
    draws = pd.read_csv(io.StringIO(run("sample fit.json --seed 0").stdout))
    assert set(draws["town"]) == {"Ayr", "Bath", "Cork"}
    assert 0.01 < draws["c"].isna().mean() < 0.15
    assert_allclose(
        fitted(run, "score fit.json file.csv")["logpdf"], cg.load("fit.json").logpdf(frame)
    )


def test_a_penalty_on_items(run):
    assert not fitted(run, "ising items.csv --alpha 0.5")["edges"]
    items = pd.read_csv("items.csv", index_col=0)
    expected = cg.penalty_path(cg.Ising(), items).alpha
    assert fitted(run, "ising items.csv --select")["alpha"] == pytest.approx(expected)


def test_draws_keep_their_labels_and_read_back_in_any_locale(run):
    words = np.array(["never", "rarely", "sometimes", "often", "always"])
    ITEMS.assign(a=words[ITEMS["a"] - 1]).rename(columns={"c": "α"}).to_csv("file.csv", index=False)
    run("mtp2 file.csv --save fit.json")
    command = [sys.executable, *shlex.split("-m cvxgrad sample fit.json -n 50 --seed 0")]
    locale = os.environ | {"PYTHONIOENCODING": "cp1252"}
    written = subprocess.run(command, capture_output=True, env=locale, check=True).stdout
    fit = cg.load("fit.json")
    draws = fit.sample(50, rng=0, as_frame=True)
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(written)), draws)
    Path("draws.csv").write_bytes(written)
    assert_allclose(fitted(run, "score fit.json draws.csv")["logpdf"], fit.logpdf(draws))
