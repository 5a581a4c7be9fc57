"""Contours, pair plots, warped grids and quantiles, against the normal law's closed forms."""

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from scipy import stats

import cvxgrad as cg


def squared_distances(points, table):
    """Mahalanobis's, from the mean of `table`."""
    centred = points - table.values.mean(axis=0)
    return np.sum(centred * np.linalg.solve(np.cov(table.values.T, bias=True), centred.T).T, axis=1)


@pytest.mark.parametrize(
    ("kind", "error"), [("gaussian", 0.04), ("two columns", 0.04), ("from draws", 0.2)]
)
def test_contours_hold_the_stated_mass(rows, normal, kind, error):
    model = cg.GraphicalLasso(0.0) if kind == "gaussian" else normal
    fit = model.fit(rows.select(["b", "c"]) if kind == "two columns" else rows)
    ax = cg.plots.density(fit, rows, columns=["c", "b"], levels=[0.5, 0.9]).axes[0]
    (lines,) = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    for mass, path in zip([0.9, 0.5], lines.get_paths(), strict=True):
        distances = squared_distances(path.vertices, rows.select(["c", "b"]))
        np.testing.assert_allclose(distances, stats.chi2.ppf(mass, 2), rtol=error)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), rows.values[:, [2, 1]])


def test_a_pair_plot_has_each_margin_on_its_diagonal(rows, normal):
    figure = normal.fit(rows).plot()
    assert [ax.get_xlabel() for ax in figure.axes] == ["", "", "", "a", "b", "c"]
    for k, column in zip([0, 2, 5], rows.values.T, strict=True):
        x, heights = figure.axes[k].lines[0].get_data()
        expected = stats.norm.pdf(x, column.mean(), column.std())
        np.testing.assert_allclose(heights, expected, atol=0.05 * expected.max())


def test_a_histogram_counts_weights(normal):
    fit = normal.fit(np.array([[0.0], [1.0], [2.0]]), weights=[1, 2, 5])
    heights, edges, _ = fit.plot().axes[0].patches[0].get_data()
    np.testing.assert_allclose((heights * np.diff(edges))[heights > 0], np.array([1, 2, 5]) / 8)


def test_one_wild_row_does_not_flatten_the_picture(rows, normal):
    wild = np.vstack([rows.values, [1e9, 0, 0], [np.nan, 0, 0]])
    assert cg.plots.density(normal.fit(rows), wild).axes[0].get_xlim()[1] < 20


def test_the_grid_is_straight_in_the_reference_and_its_rim_holds_99_percent(rows, normal):
    table = rows.select(["a", "b"])
    fit = cg.GModel(cg.Quadratic() + cg.Linear() + cg.Ridge([[1, 1]], "softplus")).fit(table)
    for k, family in enumerate(cg.plots.warp(fit).axes[0].collections[:2]):
        assert max(np.ptp(fit.transform(line)[:, k]) for line in family.get_segments()) < 1e-6
    rim = cg.plots.warp(normal.fit(table)).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(squared_distances(rim, table), stats.chi2.ppf(0.99, 2), rtol=1e-3)


def test_the_forward_grid_is_straight_in_the_data(rows, normal):
    fit = normal.fit(rows.select(["a", "b"]))
    for k, family in enumerate(cg.plots.warp(fit, direction="forward").axes[0].collections[:2]):
        assert max(np.ptp(fit.inverse_transform(y)[:, k]) for y in family.get_segments()) < 1e-6


def test_quantiles_in_one_column_pair_in_order(rows, normal):
    fit = normal.fit(rows.select(["b"]))
    points = np.asarray(cg.plots.qq(fit).axes[0].collections[0].get_offsets())
    np.testing.assert_allclose(points[points[:, 0].argsort(), 1], np.sort(stats.zscore(rows["b"])))


def test_a_regression_is_drawn_over_its_covariate(rows):
    fit = cg.Regression(cg.Quadratic(), responses=["b"], location=["a"]).fit(rows)
    ax = fit.plot(data=rows).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert "mean covariates" in fit.plot().axes[0].get_title()
    with pytest.raises(cg.InputError, match="given"):
        cg.plots.warp(fit, rows)


def test_an_automatic_conditional_density_needs_its_rows(rows):
    fit = cg.AutoDensity(covariates="a", rng=0).fit(rows.select(["b", "a"]))
    assert fit.plot(data=rows).axes[0].get_xlabel() == "a"
    with pytest.raises(cg.InputError, match="depends on 'a'"):
        fit.plot()


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("density", {"columns": ["a", "b", "c"]}, "Use pairs"),
        ("density", {"columns": ["a", "a"]}, "different columns"),
        ("density", {"levels": [50]}, "between 0 and 1"),
        ("pairs", {"levels": []}, "between 0 and 1"),
        ("pairs", {"data": np.ones((5, 2))}, "2 columns"),
        ("warp", {"direction": "back"}, "direction"),
        ("qq", {"columns": ["d"]}, "no column 'd'"),
    ],
)
def test_bad_options_are_named(rows, normal, plot, options, message):
    with pytest.raises(cg.InputError, match=message):
        normal.fit(rows).plot(kind=plot, **options)


def test_a_density_with_a_category_is_drawn_as_rows(rows):
    frame = rows.select(["a"]).to_frame().assign(town=["Ayr", "Bath", "Cork"] * 100)
    fit = cg.AutoDensity(rng=0).fit(frame)
    assert fit.plot(data=cg.Table(frame)).axes[-1].get_xlabel() == "town"
    assert cg.plots.density(fit, cg.Table(frame), columns="a").axes[0].get_xlabel() == "a"
    with pytest.raises(cg.InputError, match="kind='synthetic'"):
        fit.plot(kind="density")
