import contextlib
import io
import math
import pickle
import stat
import sys

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.certificate import Rule
from cvxgrad.explanation import latex_text
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.text import listing
from cvxgrad.util.atomic import replacing
from cvxgrad.util.frozen import freeze
from cvxgrad.util.parallel import parallel_map, spawn

RULE = Rule("sign", "x ≥ 0", r"x \ge 0")


def test_a_certificate_passes_only_if_every_condition_and_the_gap_do():
    assert cg.Certificate((RULE.measured(1e-9),), -2.0, -2.0 + 1e-9).ok
    assert not cg.Certificate((RULE.measured(1e-5),), -2.0, -2.0)
    assert not cg.Certificate((RULE.measured(math.nan),), -2.0, -2.0)
    for primal, dual in [(-2, -1.99), (-2, -2.01), (-2, math.inf), (-math.inf, 0), (math.nan, 0)]:
        certificate = cg.Certificate((RULE.measured(0),), primal, dual)
        assert [row.name for row in certificate.failures] == ["duality gap"]
        assert "FAILED" in str(certificate)


def test_users_text_stays_text():
    report = Report("<b>", ["\x1b[2J", Grid(["<i>"], [["<script>\n"]])])
    assert "\x1b" not in report.text()
    assert r"<script>\n" in report.text()
    assert not any(tag in report.html() for tag in ("<b>", "<i>", "<script>"))
    assert latex_text(r"a_$\x") == r"\text{a}\_\$\backslash \text{x}"


def test_long_lists_and_tables_are_shortened():
    assert listing(["a", 1, "c"]) == "'a', 1 and 'c'"
    assert listing(range(100), 3) == "0, 1 and 98 more"
    assert Grid(["k"], [[k] for k in range(50)], most=3).text().endswith("... and 47 more")


def test_frozen_values_refuse_changes_and_pickle():
    frozen = freeze({"a": np.zeros(2)})
    with pytest.raises(TypeError, match="cannot be changed"):
        frozen["b"] = 1
    with pytest.raises(ValueError, match="read-only"):
        frozen["a"][0] = 1
    assert list(pickle.loads(pickle.dumps(frozen))) == ["a"]


def test_an_interrupted_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "fit.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(cg.InputError, match="Cannot write"), replacing(tmp_path / "no" / "x"):
        pass


def test_seeded_work_does_not_depend_on_the_workers(capsys):
    def draws(n_jobs):
        seeds = spawn(0, 5)
        return parallel_map(
            lambda seed: np.random.default_rng(seed).random(), seeds, description="", n_jobs=n_jobs
        )

    assert draws(1) == draws(2)
    assert len(set(draws(1))) == 5
    assert capsys.readouterr().err == ""


def printed(result, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    with contextlib.redirect_stdout(stream):
        print(result, end="", flush=True)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_results_print_readably_where_the_encoding_is_not_unicode(encoding):
    rows = cg.Table(np.random.default_rng(0).normal(size=(60, 3)), names=("δ13C", "b", "c"))
    items = cg.Table(rows.values > 0)
    models = {cg.MTP2(0.1): rows, cg.GModel(cg.Quadratic() + cg.ThreeWay()): rows}
    for model, data in (models | {cg.Ising(): items, cg.DiscreteMTP2(): items}).items():
        for result in model.fit(data), model.explain():
            assert "\\u" not in printed(result, encoding)
    assert printed(cg.InputError("K⁻¹ᵢⱼ ≤ λ − 温"), encoding) == r"K^-1_ij <= lambda - \u6e29"


def test_text_is_left_alone_where_it_can_be_printed():
    assert printed(cg.InputError("Größe is 5 m²"), "cp1252") == "Größe is 5 m²"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes.")
def test_a_private_file_stays_private_while_it_is_replaced(tmp_path):
    path = tmp_path / "fit.json"
    path.touch(0o600)
    with replacing(path) as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
