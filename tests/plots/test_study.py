import cvxpy as cp
import numpy as np
import pytest

import cvxgrad as cg


@pytest.fixture(scope="module")
def refits():
    return cg.bootstrap(cg.GraphicalLasso(0.02), cg.datasets.carcass(), draws=12, rng=0)


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_centralities_are_drawn_in_order_of_strength_with_their_ranges(refits):
    table = refits.fit.centrality().to_frame().sort_values("strength", ascending=False)
    axes = cg.plots.centrality(refits).axes
    assert row_names(axes[0]) == table["column"].tolist()
    for ax in axes:
        measure = ax.get_xlabel().replace(" ", "_")
        assert ax.lines[0].get_xdata() == pytest.approx(table[measure].to_numpy())
        ends = np.array(ax.collections[0].get_segments())[..., 0]
        assert ends == pytest.approx(np.transpose(refits.intervals()[measure])[table.index])


def test_fits_with_columns_in_another_order_share_their_rows(rows):
    fits = [cg.MTP2().fit(rows), cg.MTP2().fit(rows.select(["c", "a", "b"]))]
    first, second = cg.plots.centrality(fits, measures="strength").axes[0].lines
    assert first.get_xdata() == pytest.approx(second.get_xdata())


def test_a_bootstrap_shows_its_strongest_edges_as_ranges(refits):
    table = refits.to_frame().sort_values("partial_correlation", key=abs).tail(5)
    table = table.sort_values("partial_correlation", ascending=False)
    ax = refits.plot(top=5).axes[0]
    assert row_names(ax) == (table.source + " – " + table.target).tolist()
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert ends == pytest.approx(table[["lower_95", "upper_95"]].to_numpy())
    assert "variability" in ax.get_title()
    assert "refits" in refits.plot(groups=[1, 2] * 3).axes[0].get_title()


def test_differences_are_dark_where_they_leave_out_zero(refits):
    found = refits.differences("strength")
    cells = found.plot().axes[0].collections[0].get_array()
    assert found.differs.any() and np.array_equal(cells.filled(0), found.differs)


def test_stability_shows_each_mean_correlation_and_coefficient(rows):
    result = cg.stability(cg.MTP2(), rows, draws=20, rng=0)
    ax = result.plot().axes[0]
    assert ax.lines[0].get_ydata() == pytest.approx(result.correlations["strength"].mean(axis=1))
    label = f"strength: {result.coefficients['strength']:.2f}"
    assert ax.get_legend().get_texts()[0].get_text() == label


def test_compared_groups_are_side_by_side(rows):
    result = cg.compare_groups(cg.MTP2(), rows, ["men", "women"] * 150, draws=5, rng=0)
    assert [ax.get_title().split()[0] for ax in result.plot().axes] == ["men", "women"]


def test_an_ising_path_shows_couplings(rows):
    path = cg.penalty_path(cg.Ising(), rows.values > rows.values.mean(axis=0), 5)
    ax = path.plot().axes[0]
    strongest = max(line.get_ydata()[-1] for line in ax.lines[2:])
    assert (ax.get_ylabel(), strongest) == ("coupling", path.fits[-1].strengths.max())


def test_a_likelihood_shows_intervals_or_else_its_estimates(rows):
    def means(size):
        def normal(x):
            mean = cp.Variable(size, name="mean")
            return -cp.square(x - mean[np.arange(len(x)) % size]) / 2

        return cg.Likelihood(normal)

    x = rows.values[:, 0]
    few, many = means(2).fit(x), means(50).fit(x)
    ends = np.array(few.plot().axes[0].collections[0].get_segments())[..., 0]
    assert ends == pytest.approx(np.transpose(few.intervals()["mean"]))
    assert many.plot().axes[0].lines[0].get_ydata() == pytest.approx(x.reshape(-1, 50).mean(axis=0))
    path = cg.penalty_path(means(2).penalized(lambda p: cp.norm1(p["mean"])), x, 4)
    assert "2 parameters" in path.plot().axes[0].get_title()


def test_structured_fits_have_graphs_residuals_and_paths(rows):
    groups = {"men": rows.take(np.arange(150)), "women": rows.take(np.arange(150, 300))}
    path = cg.penalty_path(cg.JointLasso(0.1, 0.1), groups, 3, betas=2)
    assert [ax.get_title().split()[0] for ax in path.best.plot().axes] == ["men", "women"]
    scores = path.plot().axes[1].lines[1].get_ydata()
    assert scores == pytest.approx(path.scores[path.betas == path.beta])
    (ax,) = cg.LatentLasso(0.1, 0.2).fit(rows).plot(kind="certificate").axes
    assert "residual" in ax.get_xlabel()
