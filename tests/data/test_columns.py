"""The kinds of column, and what models make of them, from frames and from their files."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvxgrad as cg
from cvxgrad.data.counts import as_counts
from cvxgrad.data.levels import plain_order
from cvxgrad.data.table import as_table, split_off

N = 200
rng = np.random.default_rng(0)
Z = pd.DataFrame(rng.normal(size=(N, 1)) + rng.normal(size=(N, 3)), columns=list("abc")).round(2)
ITEMS = (Z + 3).round().clip(1, 5).astype(int)
BITS = (Z > 0).astype(int)
AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


@pytest.fixture(params=["frame", "csv"])
def given(request, tmp_path):
    """A frame, or its file, under the same declarations."""

    def given(frame, **declared):
        if request.param == "frame":
            return cg.Table(frame, **declared) if declared else frame
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return cg.read_table(tmp_path / "rows.csv", **declared)

    return given


def worded(frame, words, first=1):
    return frame.map(lambda k: words[k - first])


def assert_fits(data, numbers, **options):
    found = cg.Covariance.from_rows(data, **options)
    assert found.names == tuple(numbers)
    assert_allclose(found.matrix, numbers.cov(ddof=0))
    return " ".join(found.notices)


def test_each_column_has_a_kind(given):
    frame = pd.DataFrame(
        {
            "who": [f"P{k}" for k in range(N)],
            "height": Z["a"],
            "mark": rng.integers(100, size=N),
            "item": ITEMS["a"].astype(float),
            "smokes": np.where(BITS["a"], "yes", "no"),
            "town": rng.choice(["Ayr", "Bath", "Cork"], N),
        }
    )
    kinds = ["label", "measurement", "measurement", "ordered", "ordered", "category"]
    assert list(cg.Table(given(frame)).kinds.values()) == kinds
    table = as_table(given(frame), kinds=("measurement", "ordered", "category"))
    assert [column.levels for column in table.columns[2:]] == [
        (1, 2, 3, 4, 5),
        ("no", "yes"),
        ("Ayr", "Bath", "Cork"),
    ]
    assert_array_equal(table.codes("item"), ITEMS["a"] - 1)
    _, codes, towns = split_off(given(frame), "town")
    assert_array_equal(np.array(towns)[codes], frame["town"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("caseid", np.sort(rng.choice(10**6, N, replace=False))),
        ("SEQN", 83732 + rng.permutation(3 * N)[:N]),
        ("Unnamed: 0", np.arange(N) * 3),
        ("X", np.sort(rng.choice(2 * N, N, replace=False))),
        ("Teilnehmer", 100 + rng.permutation(N)),
        ("month", [100 * (2001 + k // 12) + k % 12 + 1 for k in range(N)]),
        ("subject", np.arange(N) // 4),
        ("day", pd.date_range("2020-01-01", periods=N)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_are_set_aside_unless_they_are_named(given, name, cells):
    frame = pd.DataFrame({name: cells}).join(Z)
    assert name in assert_fits(given(frame), Z)
    if name != "day":
        assert_fits(given(frame, kinds={name: "measurement"}), frame)
        assert_fits(cg.Table(given(frame)).select(list(frame)), frame)
        assert cg.Covariance.from_rows(frame.to_numpy()).p == 4


@pytest.mark.parametrize(
    "frame",
    [
        Z.assign(NO=rng.lognormal(size=N)),
        Z.assign(NO=rng.poisson(30, N), lipid=rng.poisson(150, N), case=BITS["a"]),
        Z.rank(method="first"),
        pd.DataFrame({"age": range(18, 81), "pulse": np.arange(63) + 5 * Z["a"][:63]}),
    ],
    ids=["gas", "whole", "ranks", "grid"],
)
def test_measurements_are_kept(given, frame):
    assert_fits(given(frame), frame)


def test_a_column_that_may_be_a_label_is_asked_about(given):
    frame = Z.assign(paid=rng.choice(10**6, N, replace=False))
    with pytest.raises(cg.InputError, match=r"'paid' may be a label .* kinds="):
        cg.MTP2().fit(given(frame))
    assert_fits(given(frame, kinds={"paid": "label"}), Z)


def with_code(frame, code, rows, column="b"):
    return frame.assign(**{column: frame[column].mask(frame.index < rows, code)})


@pytest.mark.parametrize(
    ("frame", "code", "rows"),
    [
        (Z, -99.99, 8),
        (Z, -999, 1),
        (Z.astype("float32"), -99.99, 3),
        (ITEMS, 9, 1),
        (ITEMS, 9, 30),
        (ITEMS, -1, 10),
        (BITS, 9, 2),
        ((40 + 8 * Z).round(), 99, 4),
        (np.exp(Z), 9999, 120),
        (np.exp(Z + 10).round(), -99, 8),
        (20 + 3 * Z, -200, 9),
    ],
)
def test_a_missing_code_is_asked_about(given, frame, code, rows):
    coded = with_code(frame, code, rows)
    with pytest.raises(cg.InputError, match=f"'b', {code} stands far .* missing_values="):
        cg.MTP2().fit(given(coded))
    found = cg.Covariance.from_rows(given(coded, missing_values=[code]), missing="drop")
    assert_allclose(found.matrix, frame[rows:].cov(ddof=0), rtol=1e-6)
    assert cg.Covariance.from_rows(given(coded, missing_values=[])).n == N


def test_declaring_one_code_hides_no_other():
    coded = with_code(with_code(Z, -99, 5), -999, 5, "c")
    with pytest.raises(cg.InputError, match="'c', -999"):
        as_table(cg.Table(coded, missing_values=[-99]), missing="drop")
    assert len(as_table(cg.Table(coded, missing_values={"b": -99, "c": []}), missing="drop")) == 195


def test_codes_are_found_in_every_part():
    parts = dd.from_pandas(with_code(Z, -999, 2)[::-1].reset_index(drop=True), 2)
    with pytest.raises(cg.InputError, match=r"part 1.* -999 .*stream_table"):
        cg.Covariance.from_rows(parts)
    declared = cg.stream_table(parts, missing_values=[-999])
    assert_fits(declared, Z[2:], missing="drop")


def test_skewed_counts_and_heavy_tails_seldom_raise_a_false_alarm():
    rng = np.random.default_rng(1)
    lone = rng.poisson(0.8, (N, 3))
    lone[0, 0] = 9
    as_table(lone)
    alarms = 0
    for _ in range(100):
        counts = rng.negative_binomial(1, rng.uniform(0.05, 0.7), (N, 15))
        tails = (rng.standard_t(3, (N, 15)) * rng.uniform(1, 20)).round()
        try:
            as_table(np.hstack([counts, tails]))
        except cg.InputError:
            alarms += 1
    assert alarms <= 3  # The search allows 1% of tables.
    as_table(np.column_stack([rng.choice([1, 3, 9], N), rng.choice([4, 6, 8], N)]))


@pytest.mark.parametrize(
    "levels",
    [
        ("Unchecked", "Checked"),
        ("unlikely", "likely"),
        ("(2) No", "(1) Yes"),
        ("Not selected", "Selected"),
        ("non-smoker", "smoker"),
        ("Very dissatisfied", "Dissatisfied", "Neutral", "Somewhat satisfied", "Very satisfied"),
        ("Not at all important", "Slightly important", "Very important", "Extremely important"),
        ("Not at all", "Several days", "More than half the days", "Nearly every day"),
        ("<18", "18-24", "25-64", "65+"),
        ("1 = poor", "2", "3", "4 = superb"),
    ],
    ids=lambda levels: levels[0],
)
def test_plain_orders(levels):
    assert plain_order(sorted(levels)) == plain_order(levels[::-1]) == levels


@pytest.mark.parametrize("levels", [("control", "case"), ("m", "f"), ("(2) Control", "(1) Case")])
def test_two_levels_in_no_plain_order_are_asked_about_where_it_matters(given, levels):
    frame = BITS.assign(a=worded(BITS, levels, 0)["a"])
    with pytest.raises(cg.InputError, match=r"'a' .* levels="):
        cg.Ising().fit(given(frame))
    fit = cg.Ising().fit(given(frame, levels={"a": levels}))
    assert_allclose(fit.strengths, cg.Ising().fit(BITS).strengths)
    assert as_counts(given(frame), ordered=False).p == 3


def test_worded_items_are_scored_from_1(given):
    frame = worded(ITEMS, AGREEMENT)
    assert "Strongly disagree = 1" in assert_fits(given(frame), ITEMS)
    fit = cg.MTP2().fit(given(frame))
    assert_allclose(fit.logpdf(frame[:5]), cg.MTP2().fit(ITEMS).logpdf(ITEMS[:5]))
    assert as_counts(given(frame)).levels == (tuple(AGREEMENT),) * 3
    with pytest.raises(cg.InputError, match="DiscreteMTP2"):
        cg.Ising().fit(given(frame))


def test_an_item_that_lacks_an_answer_keeps_the_scores_of_the_others(given):
    numbers = ITEMS.assign(b=ITEMS["b"].replace(3, 4))
    assert_fits(given(worded(numbers, AGREEMENT)), numbers)


def test_items_in_unknown_words_take_one_list_of_levels(given):
    words = ["nie", "selten", "manchmal", "oft", "immer"]
    frame = worded(ITEMS, words).assign(age=Z["a"])
    with pytest.raises(cg.InputError, match="levels="):
        cg.MTP2().fit(given(frame))
    assert_fits(given(frame, levels=words), ITEMS.assign(age=Z["a"]))


def test_an_answer_that_is_none_can_be_declared_missing(given):
    frame = worded(ITEMS, [*AGREEMENT[:4], "Don't know"])
    with pytest.raises(cg.InputError, match=r"missing_values=\[.Don't know"):
        cg.MTP2().fit(given(frame))
    table = cg.Table(given(frame), missing_values=["Don't know"])
    assert_fits(table, ITEMS[(ITEMS < 5).all(axis=1)], missing="drop")


def test_a_categorical_keeps_its_codes():
    towns = pd.Categorical(rng.choice(["Ayr", "Cork"], N), ["Cork", "Ayr"])
    assert cg.Table(Z.assign(town=towns)).levels["town"] == ("Cork", "Ayr")


def test_bins_are_ordered():
    assert as_counts(Z.apply(pd.cut, bins=[-9, 0, 9])).levels[0] == ("(-9, 0]", "(0, 9]")


def test_a_category_is_set_aside_or_if_it_is_named_refused_with_advice(given):
    frame = Z.assign(town=rng.choice(["Ayr", "Bath", "Cork"], N))
    assert "'town'" in assert_fits(given(frame), Z)
    with pytest.raises(cg.InputError, match=r"'town' .* Leave it out, or .* levels="):
        cg.MTP2().fit(cg.Table(given(frame))[["a", "town"]])


@pytest.mark.parametrize(
    "kind", ["pandas", "arrow", "arrow in pandas", "polars", "dask", "parquet"]
)
def test_a_declared_order_is_kept(kind, tmp_path):
    order = ["water", "tea", "beer", "wine", "gin"]
    frame = worded(ITEMS, order).astype(pd.CategoricalDtype(order, ordered=True))
    frame.to_parquet(tmp_path / "rows.parquet")
    data = {
        "pandas": lambda: frame,
        "arrow": lambda: pa.table(frame),
        "arrow in pandas": lambda: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        "polars": lambda: pl.DataFrame(frame.astype(str).to_dict("list")).cast(pl.Enum(order)),
        "dask": lambda: dd.from_pandas(frame, 3),
        "parquet": lambda: cg.read_table(tmp_path / "rows.parquet"),
    }[kind]()
    assert_fits(data, ITEMS)
    assert as_counts(data).levels == (tuple(order),) * 3


def test_parts_score_an_answer_that_the_first_one_lacks():
    numbers = ITEMS.sort_values("a").reset_index(drop=True)
    assert_fits(dd.from_pandas(worded(numbers, AGREEMENT), 8), numbers)


@pytest.mark.parametrize("at", [0, 30])
@pytest.mark.parametrize("label", ["Total", "France"])
def test_a_total_is_known_by_its_values(given, at, label):
    numbers = (Z[:30] + 5).round(2)
    rows = numbers.assign(place=[f"place {k}" for k in range(29)] + ["Somme"]).iloc[:, [3, 0, 1, 2]]
    total = pd.DataFrame([{"place": label, **numbers.sum().round(2)}])
    assert "sums up" in assert_fits(given(pd.concat([rows[:at], total, rows[at:]])), numbers)
    assert_fits(given(rows), numbers)
    assert_fits(given(rows.replace("Somme", "Total")), numbers)


def test_rows_of_statistics_are_skipped(given):
    statistics = pd.DataFrame({"Mean": Z.mean(), "SD": Z.std()}).T.round(2)
    assert_fits(given(pd.concat([Z.rename(index="P{}".format), statistics]).reset_index()), Z)


def test_dropping_every_row_names_the_column():
    with pytest.raises(cg.InputError, match=r"after 199 .* missing in 'b':"):
        cg.MTP2().fit(with_code(Z, np.nan, N - 1), missing="drop")


class TestCounts:
    ROWS = worded(BITS, ["low", "high"], 0)

    def assert_counts(self, data, names="abc"):
        expected = np.histogramdd(BITS[list(names)].to_numpy(), bins=2)[0]
        assert_array_equal(as_counts(data).table, expected)
        assert cg.check_mtp2(data).ok == cg.check_mtp2(cg.Counts(expected)).ok

    @pytest.mark.parametrize("name", ["total", "cases", "Freq", "n"])
    def test_a_long_table(self, given, name):
        self.assert_counts(given(self.ROWS.value_counts().reset_index(name=name)))
        self.assert_counts(given(BITS.value_counts().reset_index(name=name)))

    def test_value_counts(self):
        self.assert_counts(self.ROWS.value_counts())
        self.assert_counts(cg.Counts(self.ROWS.groupby(list("abc")).size()))
        assert_fits(ITEMS.value_counts(), ITEMS)

    @pytest.mark.parametrize("margins", [False, True])
    def test_a_two_way_table(self, tmp_path, margins):
        table = pd.crosstab(self.ROWS["a"], self.ROWS["b"], margins=margins)
        table.to_csv(tmp_path / "table.csv")
        table.rename_axis(None).to_csv(tmp_path / "corner.csv")
        files = (cg.read_table(tmp_path / name) for name in ("table.csv", "corner.csv"))
        for data in (table, cg.Counts(table), *files):
            self.assert_counts(data, "ab")

    def test_a_bare_two_way_table_is_asked_about(self):
        with pytest.raises(cg.InputError, match=r"cg.Counts\(table\)"):
            cg.check_mtp2(np.array([[50, 10], [12, 40]]))


@pytest.mark.parametrize("model", [cg.MTP2(), cg.GModel(cg.Quadratic() + cg.Linear())], ids=type)
def test_draws_have_the_columns_own_types_and_labels(model, tmp_path):
    frame = pd.DataFrame(
        {
            "height": Z["a"],
            "mark": (50 + 10 * Z["b"]).astype(int),
            "smokes": Z["c"] > 0,
            "view": worded(ITEMS, AGREEMENT)["a"],
            "size": pd.cut(Z["b"], 3, labels=["S", "M", "L"]),
        }
    )
    model.fit(frame).save(tmp_path / "fit.json")
    fit = cg.load(tmp_path / "fit.json")
    draws, scores = fit.sample(500, rng=0, as_frame=True), fit.sample(500, rng=0)
    pd.testing.assert_series_equal(draws.dtypes, frame.dtypes)
    assert_array_equal(draws["mark"], scores[:, 1].round())
    assert_array_equal(
        draws["view"], np.take(AGREEMENT, scores[:, 3].round().astype(int) - 1, mode="clip")
    )


def test_discrete_draws_have_the_columns_own_types_and_labels():
    frame = BITS.assign(b=BITS["b"] > 0, c=np.where(BITS["c"], "yes", "no"))
    draws = cg.Ising().fit(frame).sample(2000, rng=0, as_frame=True)
    pd.testing.assert_series_equal(draws.dtypes, frame.dtypes)
    assert (draws["c"] == "yes").mean() == pytest.approx(BITS["c"].mean(), abs=0.04)


def test_pairwise_correlations_use_every_pair():
    gaps = with_code(with_code(ITEMS, np.nan, 40), np.nan, 40, "c")
    found = cg.Covariance.from_rows(gaps, "polychoric", missing="pairwise")
    pair = cg.Covariance.from_rows(gaps[["b", "c"]], "polychoric", missing="drop")
    assert found.matrix[1, 2] == pytest.approx(pair.matrix[0, 1])
    assert (found.n, found.method) == (160, "polychoric")
    assert_allclose(cg.Covariance.from_rows(Z, missing="pairwise").matrix, Z.cov(ddof=0))


def test_a_later_declaration_leaves_a_doubt_open(given):
    frame = Z.assign(paid=rng.choice(10**6, N, replace=False))
    with pytest.raises(cg.InputError, match="'paid' may be a label"):
        cg.MTP2().fit(cg.Table(given(frame), missing_values=[-99]))


def test_an_infinity_beside_a_case_number_is_named(given):
    frame = with_code(Z, np.inf, 1).assign(X=np.sort(rng.choice(2 * N, N, replace=False)))
    with pytest.raises(cg.InputError, match="'b' has inf"):
        cg.MTP2().fit(given(frame))
