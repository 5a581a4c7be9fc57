import csv
import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvxgrad as cg
from cvxgrad.cli.main import main


def parsed(result):
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", main.commands)
def test_each_help_has_examples_whose_options_exist(run, name):
    lines = run([name, "--help"]).stdout.splitlines()
    examples = [shlex.split(line) for line in lines if line.strip().startswith("cvxgrad ")]
    known = {
        flag for param in main.commands[name].params for flag in param.opts + param.secondary_opts
    }
    assert examples
    assert {word for words in examples for word in words if word[0] == "-"} <= known


def test_the_demo_certifies_three_fits_and_recovers_the_potential(run):
    assert run("demo").stdout.count("Certificate passed") == 3
    found = parsed(run("demo --json"))
    assert found["math_grades"]["objective"] == pytest.approx(-2.698695, abs=1e-6)
    assert len(found["carcass"]["edges"]) == 7
    assert found["decathlon"]["params"]["three_way"] == pytest.approx(0.186, abs=0.015)


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("mtp2 personality.csv", "objective", -19.638658),
        ("mtp2 mathmarks.csv --solver clarabel", "loglik", -1695.06252),
        ("mtp2 carcass.csv --signed", "objective", -0.186214),
        ("glasso mathmarks.csv --alpha 0.3", "objective", -4.431569),
        ("gmodel mathmarks.csv --columns mechanics,algebra,analysis", "objective", -3.700189),
        ("ising lsat6.csv", "loglik", -2464.28081),
        ("ising lsat6.csv --table", "loglik", -2460.29880),
        ("ising reinis_counts.csv", "loglik", -7022.88768),
        ("ising reinis_counts.csv --free", "loglik", -6666.80914),
        ("ising reinis_counts.csv --columns smoke,mental", "nobs", 1841),
        ("mtp2 raw/airquality.csv --missing drop", "nobs", 111),
        ("mtp2 raw/airquality.csv --missing em", "nobs", 153),
        ("stepwise raw/pima_correlation_matrix.csv --covariance --n 768", "nobs", 768),
    ],
)
def test_published_values(run, shared, line, field, value):
    command, file, *options = line.split()
    found = parsed(run([command, str(shared(file)), *options, "--json"]))
    assert found[field] == pytest.approx(value, abs=1e-5)
    assert found["certificate"]["ok"]


@pytest.mark.parametrize(
    ("line", "fit"),
    [
        ("mtp2 rows.csv --alpha 0.1", lambda rows: cg.MTP2(0.1).fit(rows)),
        ("glasso rows.csv", lambda rows: cg.penalty_path(cg.GraphicalLasso(), rows).best),
        ("stepwise rows.csv --criterion AIC", lambda rows: cg.stepwise(rows, "aic")),
        (
            "mtp2 rows.csv --correlation spearman",
            lambda rows: cg.MTP2().fit(cg.Covariance.from_rows(rows, "spearman")),
        ),
        ("ising items.csv --method pseudo", lambda rows: cg.Ising(method="pseudo").fit(rows > 0)),
        ("ising items.csv --signed", lambda rows: cg.SignedIsing().fit(rows > 0)),
    ],
)
def test_a_command_gives_what_the_library_gives(run, line, fit):
    found, expected = parsed(run(f"{line} --json")), fit(pd.read_csv("rows.csv"))
    assert found["objective"] == pytest.approx(expected.objective)
    assert list(map(tuple, found["edges"])) == expected.edges


def test_notices_go_to_standard_error_and_input_may_be_piped(run):
    text = "A title\n" + pd.read_csv("rows.csv", dtype=str).assign(who="x").to_csv()
    result = run("mtp2 -", input=text)
    assert result.stdout == run("mtp2 rows.csv").stdout
    assert "'who'" in result.stderr
    assert "A title" in result.stderr


def test_check_and_scan(run):
    Path("counts.csv").write_text("a,b,Freq\n0,0,1\n0,1,50\n1,0,50\n1,1,1\n")
    assert not parsed(run("check counts.csv --json"))["ok"]
    assert parsed(run("check counts.csv --signed --json"))["ok"]
    assert parsed(run("check counts.csv --test --draws 19 --seed 0 --json"))["pvalue"] == 0.05
    assert "cvxgrad check --test" in " ".join(run("check counts.csv").stdout.split())
    assert "covariance" in run("check rows.csv").stdout
    triplets = parsed(run("scan rows.csv --margins raw --json"))["triplets"]
    expected = cg.scan_three_way(pd.read_csv("rows.csv"), margins="raw")
    assert_allclose([row["delta_aic"] for row in triplets], [row.delta_aic for row in expected])


@pytest.mark.parametrize(
    "line",
    [
        "mtp2 rows.csv",
        "ising items.csv",
        "ising items.csv --table",
        "gmodel rows.csv --columns D,b,a",
        "density rows.csv --columns a,b --layers 1 --seed 0",
    ],
)
def test_a_saved_fit_samples_and_scores(run, line):
    loglik = parsed(run(f"{line} --save fit.json --json"))["loglik"]
    file = line.split()[1]
    assert parsed(run(f"score fit.json {file} --json"))["loglik"] == pytest.approx(loglik)
    assert "least likely" in run(f"score fit.json {file}").stdout
    run("sample fit.json -n 30 --seed 3 -o draws.csv")
    fit, draws = cg.load("fit.json"), pd.read_csv("draws.csv")
    pd.testing.assert_frame_equal(draws, pd.DataFrame(fit.sample(30, 3), columns=fit.names))
    scores = pd.read_csv(io.StringIO(run("score fit.json draws.csv --each").stdout))
    assert_allclose(scores["logpdf"], fit.logpdf(draws))


def test_sampling_given_covariates(run):
    run("density rows.csv --columns a,b --covariates c --layers 1 --seed 0 --save fit.json")
    low, high = (parsed(run(f"sample fit.json --given c={c} --seed 0 --json")) for c in (-2, 2))
    assert low["names"] == ["a", "b"]
    assert np.mean(high["rows"]) > np.mean(low["rows"]) + 1
    assert "NAME=VALUE for 'c'" in run("sample fit.json", 2).stderr


def test_certify_passes_the_optimum_and_fails_anything_else(run):
    rows = pd.read_csv("rows.csv")
    K = pd.DataFrame(cg.MTP2().fit(rows).precision, index=rows.columns, columns=rows.columns)
    K.iloc[::-1, ::-1].to_csv("labelled.csv")
    np.savetxt("bare.txt", K)
    np.savetxt("wrong.txt", 1.01 * K)
    np.savetxt("indefinite.txt", -K)
    np.savetxt("lasso.txt", cg.GraphicalLasso(0.2, standardize=False).fit(rows).precision)
    for name in ("labelled.csv", "bare.txt"):
        assert "passed" in run(f"certify rows.csv {name}").stdout
    for name in ("wrong.txt", "indefinite.txt", "lasso.txt"):
        assert not parsed(run(f"certify rows.csv {name} --json", 1))["ok"]
    run("certify rows.csv lasso.txt --model glasso --alpha 0.2 --no-standardize")


@pytest.mark.parametrize(
    "line", ["mtp2 rows.csv", "ising items.csv --table", "check items.csv", "scan rows.csv"]
)
def test_plot_writes_a_picture(run, line):
    run(f"{line} --plot picture.SVG")
    assert "<svg" in Path("picture.SVG").read_text()


def test_names_stay_text(run):
    names = ["=1+1", "<b>&", "\x1b[31mred", "@x"]
    pd.read_csv("rows.csv").set_axis(names, axis=1).to_csv("odd.csv", index=False)
    result = run("mtp2 odd.csv --edges e.csv --graphml g.graphml --save fit.json", color=True)
    assert "\x1b" not in result.output
    assert "\\x1b[31mred" in result.stdout
    labels = nx.get_node_attributes(nx.read_graphml("g.graphml"), "label")
    assert labels == {"n0": "=1+1", "n1": "<b>&", "n2": "\\x1b[31mred", "n3": "@x"}
    inert = ["'=1+1", "<b>&", "\\x1b[31mred", "'@x"]
    edges = list(csv.reader(Path("e.csv").read_text().splitlines()))[1:]
    assert {cell for row in edges for cell in row[:2]} == set(inert)
    assert run("sample fit.json -n 1").stdout.splitlines()[0].split(",") == inert
    assert parsed(run("mtp2 odd.csv --json"))["names"] == names


def test_an_interrupted_write_leaves_the_old_file_whole(run, monkeypatch):
    def interrupted(graph, path):
        Path(path).write_text("<half")
        raise KeyboardInterrupt

    Path("g.graphml").write_text("old")
    monkeypatch.setattr(nx, "write_graphml", interrupted)
    run("mtp2 rows.csv --graphml g.graphml", 1)
    assert Path("g.graphml").read_text() == "old"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mtp2 absent.csv", "does not exist"),
        ("mtp2 rows.csv --columns a,bb", "no column 'bb'. Did you mean 'b'?"),
        ("mtp2 rows.csv --covariance", "120 rows and 4 columns"),
        ("mtp2 rows.csv --solver nothing", "CLARABEL"),
        ("mtp2 rows.csv --alpha nan", "not a finite number"),
        ("mtp2 rows.csv --save nowhere/fit.json", "no folder"),
        ("mtp2 rows.csv --edges rows.csv", "already in use"),
        ("mtp2 rows.csv --plot graph.doc", ".png"),
        ("mtp2 gap.csv", "line 3. To leave out such rows, use --missing drop."),
        ("mtp2 twice.csv", "'a' and 'b' have correlation 1"),
        ("stepwise matrix.csv", "--n"),
        ("gmodel rows.csv", "--columns"),
        ("gmodel rows.csv --terms cubic", "'cubic' is not one of"),
        ("density matrix.csv", "needs the rows"),
        ("ising rows.csv", "--table"),
        ("ising items.csv --signed --free", "cannot be used together"),
        ("sample rows.csv", "not a saved fit"),
        ("certify rows.csv matrix.csv", "has 2 columns, but the data has 4"),
    ],
)
def test_a_mistake_gives_one_clear_message(run, line, message):
    Path("gap.csv").write_text("a,b\n1,2\n3,\n5,7\n")
    Path("twice.csv").write_text("a,b\n1,2\n3,6\n4,8\n")
    Path("matrix.csv").write_text(",a,b\na,1,.5\nb,.5,1\n")
    result = run(line, 2)
    assert message in result.stderr
    assert result.stderr.count("Error:") == 1
    assert not result.stdout


def test_a_small_fit_imports_nothing_heavy_and_prints_in_any_locale(run, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-X", "importtime", "-m", "cvxgrad", "mtp2", "rows.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "Certificate passed" in result.stdout
    assert "numpy" in imported
    assert not imported & {"cvxpy", "numba", "pandas", "scipy.stats", "matplotlib", "networkx"}


def test_gmodel_gives_the_papers_comparison(run, shared):
    line = f"gmodel {shared('mathmarks.csv')} --columns mechanics,algebra,analysis"
    assert "ΔAIC of the three-way term is -2.6782" in run(line).stdout
    assert parsed(run(f"{line} --json"))["delta_aic"] == pytest.approx(-2.6782, abs=5e-5)
