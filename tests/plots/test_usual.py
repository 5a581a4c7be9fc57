"""Every result has a picture or a clear refusal, and names stay text in all of them."""

import io
import xml.etree.ElementTree as ET

import matplotlib.pyplot as plt
import numpy as np
import pytest

import cvxgrad as cg

# The first would stop matplotlib's typesetter, and the second would vanish from a legend.
NAMES = (r"$\x$", "_a", "<b>=1+1")
NORMAL = cg.GModel(cg.Quadratic() + cg.Linear())


def items(table):
    return cg.Table((table.values > table.values.mean(axis=0)).astype(float), NAMES)


def flipped(table):
    return cg.Table(table.values * [1, -1, 1], NAMES)


PICTURES = {
    "graph": lambda t: cg.SignedMTP2().fit(flipped(t)).plot(),
    "groups": lambda t: cg.MTP2().fit(t).plot(groups=NAMES, labels=False),
    "certificate": lambda t: cg.MTP2().fit(t).plot(kind="certificate"),
    "ising": lambda t: cg.Ising().fit(items(t)).plot(kind="certificate"),
    "table": lambda t: cg.DiscreteMTP2().fit(items(t)).plot(),
    "pairs": lambda t: cg.MTP2().fit(t).plot(data=t),
    "chain": lambda t: cg.Chain(NORMAL, NORMAL).fit(t).plot(columns=NAMES[:2]),
    "warp": lambda t: NORMAL.fit(t).plot(kind="warp"),
    "qq": lambda t: NORMAL.fit(t).qq(t).plot(),
    "gaussian qq": lambda t: cg.plots.qq(cg.MTP2().fit(t), t),
    "path": lambda t: cg.penalty_path(cg.MTP2(), t, 4, criterion="cv", rng=0).plot(),
    "gap": lambda t: cg.plots.gap(dict.fromkeys(NAMES, NORMAL.fit(t))),
    "scan": lambda t: cg.scan_three_way(t).plot(),
    "triplet": lambda t: cg.scan_three_way(t)[0].plot(),
    "uncertainty": lambda t: NORMAL.fit(t).uncertainty().plot(),
    "bootstrap": lambda t: cg.bootstrap(cg.MTP2(), t, draws=5, rng=0).plot(),
    "edge errors": lambda t: cg.MTP2().fit(t).uncertainty(t).plot(),
    "inclusion": lambda t: cg.bootstrap(cg.MTP2(), t, draws=5, rng=0).plot(kind="graph"),
    "differences": lambda t: cg.bootstrap(cg.MTP2(), t, draws=5, rng=0).differences().plot(),
    "centrality": lambda t: cg.MTP2().fit(t).centrality(NAMES).plot(measures="bridge_strength"),
    "verdict": lambda t: cg.check_mtp2(flipped(t)).plot(),
    "graphs": lambda t: cg.compare(dict.fromkeys(NAMES, cg.MTP2().fit(t))).plot(),
    "criteria": lambda t: cg.compare(dict.fromkeys(NAMES, NORMAL.fit(t)), test=t).plot(),
}


def words(figure):
    """The text that ends up in the picture."""
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return " ".join(ET.fromstring(svg.getvalue()).itertext())


@pytest.mark.parametrize("picture", PICTURES)
def test_names_stay_text(rows, picture):
    text = words(PICTURES[picture](cg.Table(rows.values, NAMES)))
    shown = NAMES[:2] if picture in ("chain", "warp") else NAMES
    assert [name for name in shown if name not in text] == []


def test_tests_show_their_statistic(rows):
    nested = cg.likelihood_ratio_test(
        cg.GModel(cg.Quadratic()).fit(rows), cg.GModel(cg.Quadratic() + cg.ThreeWay()).fit(rows)
    )
    for test in (nested, cg.mtp2_test(rows, draws=19, rng=0)):
        ax = test.plot().axes[0]
        heights, edges, _ = ax.patches[0].get_data()
        assert heights @ np.diff(edges) == pytest.approx(1, abs=2e-3)
        assert ax.lines[0].get_xdata()[0] == test.statistic


def test_the_scan_shows_its_lowest_triplets_and_every_pvalue():
    scan = cg.scan_three_way(np.random.default_rng(0).standard_normal((80, 5)))
    left, right = scan.plot(top=4).axes
    assert [bar.get_width() for bar in left.patches] == [row.delta_aic for row in scan[:4]]
    shown = 10 ** -np.asarray(right.collections[-1].get_offsets())[:, 1]
    np.testing.assert_allclose(shown, sorted(row.pvalue for row in scan))


def test_a_passed_check_says_so():
    assert "None fails" in words(cg.check_mtp2(cg.datasets.eph_gestosis()).plot())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.model.explain().plot(), "no picture"),
        (lambda fit: cg.check_term(cg.Quadratic()).plot(), "no picture"),
        (lambda fit: fit.plot(kind="pie"), "kind must be one of"),
        (lambda fit: fit.plot(colour="red"), "no option 'colour'"),
        (lambda fit: fit.plot(kind="warp"), "gradient map"),
        (lambda fit: fit.plot(kind="path"), "penalty_path"),
        (lambda fit: fit.plot(kind="qq"), "data="),
        (lambda fit: fit.certificate.plot(kind="graph"), "has no graph"),
        (lambda fit: cg.plots.side_by_side([]), "no fits"),
    ],
)
def test_a_refusal_is_clear_and_leaves_no_figure_open(carcass, call, message):
    with pytest.raises(cg.InputError, match=message):
        call(carcass)
    assert plt.get_fignums() == []
