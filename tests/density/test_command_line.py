"""From a file to a synthetic file, and the plot that compares them."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cvxgrad as cg
from cvxgrad.cli.main import main


@pytest.fixture
def real():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "case": [f"case {k:03}" for k in rng.permutation(300)],
            "town": rng.choice(["Århus", "Lyon", "$x$"], 300),
            "visits": rng.poisson(4, 300),
            "fever": np.where(rng.random(300) < 0.1, np.nan, rng.normal(38, 1, 300).round(1)),
        }
    )


def test_a_synthetic_file_has_the_headers_labels_and_types_of_the_real_one(real, tmp_path):
    rows, fit = str(tmp_path / "real.csv"), str(tmp_path / "fit.json")
    real.to_csv(rows, index=False)
    assert CliRunner().invoke(main, ["density", rows, "--seed", "0", "--save", fit]).exit_code == 0
    text = CliRunner().invoke(main, ["sample", fit, "-n", "2000", "--seed", "0"]).stdout
    made = pd.read_csv(io.StringIO(text))
    assert made.dtypes.to_dict() == real.drop(columns="case").dtypes.to_dict()
    assert set(made.town) == set(real.town)
    assert made.fever.isna().mean() == pytest.approx(real.fever.isna().mean(), abs=0.03)
    assert made.fever.dropna().astype(str).str.fullmatch(r"\d\d\.\d").all()


def test_the_plot_mirrors_each_real_pair_with_a_made_one(real):
    figure = cg.AutoDensity(rng=0).fit(real).plot(data=real)
    axes = np.reshape(figure.axes, (3, 3))
    below, above = axes[2, 1], axes[1, 2]
    assert (below.get_xlabel(), below.get_ylabel()) == ("visits", "fever")
    assert (below.get_xlim(), below.get_ylim()) == (above.get_xlim(), above.get_ylim())
    shown, made = (
        set(map(tuple, ax.collections[0].get_offsets().tolist())) for ax in (below, above)
    )
    assert set(real[["visits", "fever"]].dropna().itertuples(index=False)) <= shown != made
    assert {label.get_text() for label in axes[0, 0].get_xticklabels()} == set(real.town)
    plt.close(figure)
