"""Files as other programs export them, and as papers print them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvxgrad as cg

rng = np.random.default_rng(0)
RETURNS = pd.DataFrame(rng.normal(size=(40, 3)).round(3), columns=["AAA", "BBB", "CCC"])
DAYS = pd.date_range("2024-01-01", periods=40, name="Date")
ANSWERS = pd.DataFrame(rng.integers(1, 6, (40, 3)), columns=["Q1", "Q2", "Q3"])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cg.read_table(tmp_path / "file", **options)

    return read


def assert_holds(table, frame):
    assert table.names == tuple(frame)
    assert_allclose(table.values, frame)


@pytest.mark.parametrize("dated", [True, False])
def test_a_header_of_numeric_tickers(read, dated):
    frame = RETURNS.set_axis(["1301", "8306", "4502"], axis=1)
    assert_holds(read(frame.set_index(DAYS).to_csv(index=dated)), frame)


def test_a_first_row_that_may_be_a_header_is_asked_about(read):
    text = "1301,8306,4502\n" + ANSWERS.to_csv(index=False, header=False)
    with pytest.raises(cg.InputError, match=r"header=False.* header=True"):
        read(text)
    assert [len(read(text, header=header)) for header in (True, 0, False)] == [40, 40, 41]


def test_skip_and_header_settle_any_layout(read):
    text = "1,2,3\n4,5,6\nx,y,z\n" + RETURNS.to_csv(index=False)
    for options in ({"skip": 3}, {"header": 3}, {"skip": 2, "header": 1}):
        assert_holds(read(text, **options), RETURNS)
    assert read("p,,q\nu,v,u\n1,2,3\n2,5,1\n4,4,9\n6,1,2\n", header=[0, 1]).names == (
        "p u",
        "p v",
        "q u",
    )


def test_rows_that_are_sorted_by_their_words_are_no_title(read):
    frame = RETURNS[["AAA"]].assign(
        kind=["gecko"] * 18 + ["skink"] * 22, home=["tree"] * 18 + ["sand"] * 22
    )
    assert_holds(read(frame.to_csv(index=False)), RETURNS[["AAA"]])


def test_text_that_seldom_repeats_does_not_move_the_header(read):
    frame = pd.DataFrame({"team": [f"T{k // 4}" for k in range(40)], "AAA": RETURNS["AAA"]})
    for name in ("who", "born", "town"):
        frame[name] = [f"{name}{min(k, 38)}" for k in range(40)]
    assert_holds(read(frame.to_csv(index=False)), RETURNS[["AAA"]])


def test_a_row_of_means_is_skipped_whichever_columns_are_chosen(read):
    rows = pd.concat([RETURNS.set_index(DAYS), RETURNS.mean().round(3).to_frame("Mean").T])
    assert_holds(read(rows.to_csv(), columns=["AAA", "CCC"]), RETURNS[["AAA", "CCC"]])


def test_qualtrics(read):
    ids = ["startDate", "progress", "_recordId", "QID7", "QID3", "QID9"]
    head = pd.DataFrame(
        [
            ["Start Date", "Progress", "Response ID", "I sleep well", "I eat well", "I feel calm"],
            [f'{{"ImportId":"{each}"}}' for each in ids],
        ],
        columns=["StartDate", "Progress", "ResponseId", *ANSWERS],
    )
    body = ANSWERS.assign(StartDate=DAYS, Progress=[100, 80] * 20, ResponseId=DAYS.strftime("R_%j"))
    assert_holds(read(pd.concat([head, body]).to_csv(index=False)), ANSWERS)


def test_yahoo(read):
    prices = pd.concat({"Close": RETURNS, "Open": RETURNS + 1}, axis=1, names=["Price", "Ticker"])
    prices.index = DAYS
    assert_holds(read(prices[["Close"]].to_csv()), RETURNS)
    assert_holds(read(prices.to_csv()), prices.set_axis(map(" ".join, prices), axis=1))
    assert read(prices.iloc[:, [0, 3]].to_csv()).names == ("Close", "Open")


@pytest.mark.parametrize("between", ["\nAnnual\n", "\n", ",,\n"])
def test_the_first_of_two_tables_is_read(read, between):
    table = read(between.join([RETURNS.to_csv(index=False), RETURNS[:9].to_csv(index=False)]))
    assert_holds(table, RETURNS)
    assert "Another starts in line 43" in table.notices[0]
    with pytest.raises(cg.InputError, match="second table starts in line 42"):
        read(2 * RETURNS.to_csv(index=False))


@pytest.mark.parametrize("genes", [30, 3000])
def test_variables_as_rows(read, genes):
    frame = pd.DataFrame(rng.normal(size=(6, genes)).round(2)).add_prefix("GENE")
    turned = frame.T.add_prefix("sample").rename_axis("gene")
    turned.insert(0, "family", "kinase")
    assert_holds(read(turned.to_csv(), transpose=True), frame)


def test_a_file_of_very_many_columns(read):
    frame = pd.DataFrame(rng.normal(size=(15, 25_000)).round(2)).add_prefix("gene")
    text = "\n".join(",".join(map(str, row)) for row in [list(frame), *frame.to_numpy().tolist()])
    assert_holds(read(text), frame)


@pytest.mark.parametrize("name", ["δ13C", "Δt", "PAR1", "größe"])
def test_a_small_file_keeps_its_first_name(read, name):
    text = f"{name},b\n1,2\n3,5\n4,4\n"
    for encoding in ("utf-8", "utf-16", "utf-32"):
        assert read(text.encode(encoding)).names == (name, "b")


def test_a_point_among_whole_numbers_is_asked_about(read):
    text = "a;b\n847;12\n1.042;15\n933;11\n1.210;19\n"
    with pytest.raises(cg.InputError, match=r"'1.042' in line 3.* decimal="):
        read(text)
    assert read(text, decimal=",")["a"].tolist() == [847, 1042, 933, 1210]
    assert read(text.replace(";12", ";12,5"))["a"][1] == 1042


def test_a_hidden_sheet_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        ANSWERS.to_excel(book, sheet_name="lists")
        RETURNS.to_excel(book, sheet_name="rows")
        book.sheets["lists"].sheet_state, book.book.active = "hidden", 1
    assert_holds(cg.read_table(tmp_path / "a.xlsx"), RETURNS)


def test_the_index_of_a_parquet_file_is_set_aside(tmp_path):
    RETURNS.set_index([ANSWERS["Q1"], ANSWERS["Q2"] / 2]).to_parquet(tmp_path / "a.parquet")
    assert_holds(cg.read_table(tmp_path / "a.parquet"), RETURNS)


@pytest.mark.parametrize(
    "text",
    [
        "Variable,1,2,3\n1. Worry,—,,\n2. Sleep,.45,—,\n3. Mood,.19,−.52,—\n",
        "Variable,1,2\n1. Worry,,\n2. Sleep,.45**,\n3. Mood,.19†,-.52***\nNote. *p < .05\n",
        "Table 2\n,M,SD,1,2,3\n1. Worry,3.1,.9,(.81),,\n2. Sleep,2.4,1.1,.45*,(.77),\n"
        "3. Mood,2.9,.8,.19,-.52*,(.90)\n",
        ",Mean,SD,Worry,Sleep,Mood\nWorry,3.1,.9,1,.45,.19\nSleep,2.4,1.1,.45,1,-.52\n"
        "Mood,2.9,.8,.19,-.52,1\n",
        ",(1),(2),(3)\n(1) Worry,.81,.45**,.19\n(2) Sleep,,.77,-.52**\n(3) Mood,,,.90\n"
        "M,3.1,2.4,2.9\nSD,.9,1.1,.8\n",
        "Variable,M (SD),1.,2.,3.\n1. Worry,3.1 (0.9),.81,,\n2. Sleep,2.4 (1.1),.45,.77,\n"
        "3. Mood,2.9 (0.8),.19,-.52,.90\n",
        "Variable\t1\t2\t3\n1. Worry\t—\n2. Sleep\t.45**\t—\n3. Mood\t.19\t−.52\t—\n",
        "No.,Variable,1,2,3\n1,Worry,-,,\n2,Sleep,.45,-,\n3,Mood,.19,-.52,-\n",
    ],
)
def test_a_matrix_as_a_paper_prints_it(read, text):
    found = read(text)
    assert found.names == ("Worry", "Sleep", "Mood")
    assert_allclose(found.matrix, [[1, 0.45, 0.19], [0.45, 1, -0.52], [0.19, -0.52, 1]])


def test_small_variances_are_no_reliabilities(read):
    assert read(",a,b\na,0.8,0.2\nb,0.2,0.7\n").matrix[0, 0] == 0.8
    assert read(",1,2\n1,0.8,0.2\n2,0.2,0.7\n").matrix[0, 0] == 0.8


@pytest.mark.parametrize("form", ["sav", "dta", "xport"])
def test_spss_stata_and_sas(tmp_path, form):
    frame = ANSWERS.assign(smokes=rng.integers(1, 3, 40)).astype(float)
    labels = {"Q1": dict(enumerate(["nie", "selten", "mal", "oft", "immer"], 1))}
    labels["smokes"] = {1: "Yes", 2: "No"}
    written = frame.assign(Q2=frame["Q2"].mask(frame.index < 3, 9 if form == "sav" else np.nan))
    options = {} if form == "xport" else {"variable_value_labels": labels}
    options |= {"missing_ranges": {"Q2": [9]}} if form == "sav" else {}
    getattr(pyreadstat, f"write_{form}")(written, tmp_path / "file", **options)
    fit = cg.GraphicalLasso(0.01).fit(cg.read_table(tmp_path / "file"), missing="drop")
    if form != "xport":
        frame["smokes"] = 3 - frame["smokes"]
        assert fit.columns[0].levels == tuple(labels["Q1"].values())
        assert fit.columns[3].levels == ("No", "Yes")
    assert_allclose(fit.precision, cg.GraphicalLasso(0.01).fit(frame[3:]).precision)


def test_a_labelled_code_that_is_not_declared_missing_is_asked_about(tmp_path):
    frame = ANSWERS.assign(Q1=ANSWERS["Q1"].mask(ANSWERS.index < 4, 9))
    labels = {"Q1": {**dict(enumerate("abcde", 1)), 9: "Refused"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    with pytest.raises(cg.InputError, match="'Q1', 9"):
        cg.MTP2().fit(cg.read_table(tmp_path / "a.sav"))
    table = cg.read_table(tmp_path / "a.sav", missing_values=[9])
    assert_array_equal(table.missing[:, 0], ANSWERS.index < 4)


def test_the_null_of_spss_is_missing(read):
    assert read("a,b\n1,#NULL!\n2, \n3,4\n5,6\n").missing[:, 1].tolist() == [
        True,
        True,
        False,
        False,
    ]
