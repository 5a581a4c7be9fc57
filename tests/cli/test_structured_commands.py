import json

import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg


def objective(result):
    return json.loads(result.stdout)["objective"]


def test_each_command_gives_the_fit_of_its_model(run):
    rows = pd.read_csv("rows.csv")
    found = run("latent rows.csv --alpha 0.05 --beta 0.2 --positive --json")
    assert objective(found) == pytest.approx(
        cg.LatentLasso(0.05, 0.2, positive=True).fit(rows).objective
    )
    found = run("laplacian rows.csv --threshold 0.8 --json")
    assert objective(found) == pytest.approx(cg.Laplacian(0.8).fit(rows).objective)
    plain = cg.Laplacian().fit(rows)
    pd.DataFrame(plain.variogram, rows.columns, rows.columns).to_csv("variogram.csv")
    assert objective(run("laplacian variogram.csv --variogram --json")) == pytest.approx(
        plain.objective
    )


def test_penalties_that_are_left_out_are_chosen(run):
    pd.read_csv("rows.csv").assign(side=np.tile(["left", "right"], 60)).to_csv(
        "sides.csv", index=False
    )
    found = run(
        "joint sides.csv --by side --penalty fused --alpha 0.05 --edges e.csv --save f.json"
    )
    assert "Extended BIC chose alpha = 0.05" in found.stderr
    assert list(cg.load("f.json").groups) == ["left", "right"]
    assert len(pd.read_csv("e.csv")) == 6
