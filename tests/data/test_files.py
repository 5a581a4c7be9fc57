import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvxgrad as cg
from cvxgrad.data.counts import as_counts
from cvxgrad.data.files import records
from cvxgrad.data.files import text as delimited

NAMES = ["größe", "weight", "age"]
RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(12, 3)).round(2) * [1, 1, 4], columns=NAMES)
ANSWERS = pd.DataFrame(np.array(["n", "y"])[RNG.integers(2, size=(12, 3))], columns=NAMES)
MATRIX = NUMBERS.corr().round(3)
CLEAN = {
    "numbers": NUMBERS.to_csv(index=False),
    "bits": (ANSWERS == "y").astype(int).to_csv(index=False),
    "answers": ANSWERS.to_csv(index=False),
    "matrix": MATRIX.to_csv(),
}


def below_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "white space": lambda text: text.replace(",", "  \t "),
    "white space and decimal commas": lambda text: text.replace(",", " ").replace(".", ","),
    "markdown": lambda text: below_header(
        "".join(f"| {line.replace(',', ' | ')} |\n" for line in text.split()), "|---|---|---|"
    ),
    "stray spaces": lambda text: text.replace(",", " , ").replace("\n", "\u00a0\n"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "UTF-16 without BOM": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "title": lambda text: "Results of the survey, spring 2020\n\n" + text,
    "padded title": lambda text: "Survey,,\nYear,2020,\n,,\n" + text,
    "comments": lambda text: "# Exported 2020-01-01\n# n = 12\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "units": lambda text: below_header(text, "cm,kg,yr"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n", 3) + " \n",
    "many empty lines": lambda text: "\n" * 200 + text,
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "indented": lambda text: "".join(f",{line}\n" for line in text.split()),
    "notes": lambda text: text + "\nSource: our own survey\n",
    "totals": lambda text: text + "Total,3,4\n",
    "minus sign": lambda text: text.replace("-", "−"),
    "brackets": lambda text: re.sub(r"-([\d.]+)", r"(\1)", text),
}


@pytest.fixture
def read(tmp_path):
    def read(content, *columns, **options):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return cg.read_table(tmp_path / "file", *columns, **options)

    return read


def shorten(monkeypatch):
    """Let a few hundred lines count as a long file."""
    monkeypatch.setattr(delimited, "SHORT_TEXT", 10)
    monkeypatch.setattr(records, "PIECE_CELLS", 1)


def assert_is(found, kind):
    assert list(found.names) == NAMES
    if kind == "matrix":
        assert_allclose(found.matrix, MATRIX)
    else:
        assert_allclose(found.values, NUMBERS if kind == "numbers" else ANSWERS == "y")


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_read_as_the_clean_file(read, kind, form):
    assert_is(read(FORMS[form](CLEAN[kind])), kind)


@pytest.mark.parametrize("kind", ["numbers", "answers"])
@pytest.mark.parametrize("form", FORMS)
def test_the_same_forms_of_a_long_file(read, monkeypatch, kind, form):
    shorten(monkeypatch)
    header, rows = CLEAN[kind].split("\n", 1)
    found = read(FORMS[form](f"{header}\n{rows * 35}"))
    assert list(found.names) == NAMES
    assert_array_equal(found.values, np.tile(read(CLEAN[kind]).values, (35, 1)))


@pytest.mark.parametrize(
    ("kind", "frame"), [("numbers", NUMBERS), ("answers", ANSWERS == "y"), ("matrix", MATRIX)]
)
def test_workbooks_and_parquet(tmp_path, kind, frame):
    frame.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "a.parquet", index=True)
    assert_is(cg.read_table(tmp_path / "a.xlsx"), kind)
    assert_is(cg.read_table(tmp_path / "a.parquet"), kind)


def test_an_error_value_in_a_workbook_is_named(tmp_path):
    NUMBERS.assign(age=[1, "#N/A", *["#DIV/0!"] * 10]).to_excel(tmp_path / "a.xlsx")
    with pytest.raises(cg.InputError, match="Line 4, column 'age': '#DIV/0!' is not a number"):
        cg.read_table(tmp_path / "a.xlsx")


def test_parquet_keeps_gaps_in_half_floats_and_invents_no_order(tmp_path):
    words = pd.Categorical(
        ["high", "low", "medium", "low"], ["low", "medium", "high"], ordered=True
    )
    frame = pd.DataFrame({"a": np.array([1, np.nan, 3, 5], np.float16), "b": words})
    frame.to_parquet(tmp_path / "a.parquet", use_dictionary=False)
    table = cg.read_table(tmp_path / "a.parquet", items=True)
    assert_array_equal(table["a"], frame.a)
    assert table.levels["b"] == ("low", "medium", "high")


def test_an_empty_row_of_parquet_is_skipped_as_in_text(tmp_path):
    NUMBERS.reindex([0, 99, *range(1, 12)]).to_parquet(tmp_path / "a.parquet", index=False)
    table = cg.read_table(tmp_path / "a.parquet")
    assert_is(table, "numbers")
    assert table.lines[:2].tolist() == [2, 4]


def test_a_sheet_can_be_chosen(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Our survey": ["2020"]}).to_excel(book, sheet_name="cover")
        NUMBERS.to_excel(book, sheet_name="rows")
        MATRIX.to_excel(book, sheet_name="matrix")
    assert "Read the sheet 'rows'" in cg.read_table(tmp_path / "a.xlsx").notices[0]
    assert_is(cg.read_table(tmp_path / "a.xlsx", sheet="matrix"), "matrix")
    with pytest.raises(cg.InputError, match="no sheet 'x'"):
        cg.read_table(tmp_path / "a.xlsx", sheet="x")


@pytest.mark.parametrize(
    "labels",
    [
        {"": range(1, 13)},
        {"Unnamed: 0": range(5, 17)},
        {"student": range(1, 13)},
        {"Patient ID": RNG.permutation(1000)[:12]},
        {"name": [f"Ann {k}" for k in range(11)] + ["3M"]},
        {"day": pd.date_range("2020-01-01", periods=12)},
        {"Date": range(43831, 43915, 7)},
        {"sex": ["m", "f"] * 6},
    ],
    ids=lambda labels: next(iter(labels)),
)
def test_labels_are_set_aside_with_a_notice(read, labels):
    table = read(pd.DataFrame(labels).join(NUMBERS).to_csv(index=False))
    assert_is(table, "numbers")
    assert table.notices[0].startswith("Set aside")


def test_a_row_of_totals_needs_no_label(read):
    assert_is(read(CLEAN["numbers"] + ",".join(map(str, NUMBERS.sum().round(2)))), "numbers")


def test_row_names_with_no_header_cell_as_r_writes_them(read):
    assert_is(read(NUMBERS.to_csv(sep=" ", index_label=False)), "numbers")


def test_answers_beside_measurements_are_scored_with_a_notice(read):
    table = read(NUMBERS.assign(smoker=ANSWERS["age"]).to_csv(index=False))
    found = cg.Covariance.from_rows(table)
    assert_allclose(found.matrix, NUMBERS.assign(smoker=ANSWERS["age"] == "y").cov(ddof=0))
    assert "'smoker'" in found.notices[0]


@pytest.mark.parametrize(
    ("text", "names", "first"),
    [
        ("1.5,2\n3,4\n5,7\n", (0, 1), [1.5, 2]),
        ("1999,2005\n2001,NA\n2003,2010\n1995,2001\n", (0, 1), [1999, 2005]),
        ("1949.0,1844.0\n2130.0,1750.0\n1700.0,1900.0\n", (0, 1), [1949, 1844]),
        ("1,2,NA,3\n2,2,1,NA\n3,1,2,1\n", (0, 1, 2, 3), [1, 2, np.nan, 3]),
        ("0,1\n1,1\n0,0\n1,0\n", (0, 1), [0, 1]),
        ("y,n\nn,n\ny,y\nn,y\n", (0, 1), [1, 0]),
        ("x,y\n1,2\n3,5\n4,4\n", ("x", "y"), [1, 2]),
        ("a\n1.5\n2\n4\n", ("a",), [1.5]),
        ("# a b\n1 2\n3 5\n4 4\n", ("a", "b"), [1, 2]),
        ("# a\tb\n1\t2\n3\t5\n4\t4\n", ("a", "b"), [1, 2]),
        ("who\ta\tb\nplot 1\t1\t2\nplot 2\t3\t5\nplot 3\t4\t4\n", ("a", "b"), [1, 2]),
        ("who, a, b\nplot 1, 1, 2\nplot 2, 3, 5\nplot 3, 4, 4\n", ("a", "b"), [1, 2]),
        (
            "note\ta\n" + "".join(f"{'1, 2, ' * k}3 or 4\t{k}.5\n" for k in range(1, 9)),
            ("a",),
            [1.5],
        ),
        (
            "tags,a,b\n" + "".join(f"x;y{k},{k}.5,{k * k}.5\n" for k in range(1, 9)) + "x;y,7.5\n",
            ("a", "b"),
            [1.5, 1.5],
        ),
        ("0,1,2\n0.5,3,1\n2,2.5,7\n", ("0", "1", "2"), [0.5, 3, 1]),
        ("land,2019,2021\nPeru,1.5,2.5\nChad,3.5,1.5\nFiji,2,2\n", ("2019", "2021"), [1.5, 2.5]),
        ("400,410,420\n.1,.2,.4\n.3,.1,.2\n", ("400", "410", "420"), [0.1, 0.2, 0.4]),
        ('a,b\n"1,234.5",12%\n"2,000",$3\n7,1\n', ("a", "b"), [1234.5, 0.12]),
        ("a;b\n1.234,5;1.000\n2,5;2.500\n3;4\n", ("a", "b"), [1234.5, 1000]),
        ("a,b\nNA,NA\n1,2\n3,5\n4,4\n", ("a", "b"), [np.nan, np.nan]),
        ('"a\nb",c\n1,2\n3,5\n4,4\n', ("a b", "c"), [1, 2]),
        ("=1+1,<b>\x1b[31m\n1,2\n3,5\n4,4\n", ("=1+1", "<b>\x1b[31m"), [1, 2]),
        ("身長,体重\n1,2\n3,5\n4,4\n", ("身長", "体重"), [1, 2]),
    ],
)
def test_headers_and_numerals(read, text, names, first):
    table = read(text)
    assert table.names == names
    assert_allclose(table.values[0], first)


@pytest.mark.parametrize(
    "text",
    [
        "1,.5,.2\n.5,1,.4\n.2,.4,1\n",
        "a,b,c\n1,.5,.2\n.5,1,.4\n.2,.4,1\n",
        ",a,b,c\na,1,,\nb,.5,1,\nc,.2,.4,1\n",
        ",a,b,c\na,1,.5,.2\nb,,1,.4\nc,,,1\n",
        ",a,b,c\na,-\nb,.5,-\nc,.2,.4,-\n",
        ",a,b,c\nc,.2,.4,1\nA,1,.5,.2\nb,.5,1,.4\n",
        ",0,1,2\n0,1,.5,.2\n1,.5,1,.4\n2,.2,.4,1\n",
        "Variable,1,2,3\n1. a,1\n2. b,.5,1\n3. c,.2,.4,1\n",
        "a b c\na 1\nb .5 1\nc .2 .4 1\n",
        "a b c\na 1 .5 .2\nb 1 .4\nc 1\n",
        "a 1\nb .5 1\nc .2 .4 1\n",
        "1\n.5 1\n.2 .4 1\n",
    ],
)
def test_a_matrix_is_not_mistaken_for_rows(read, text):
    assert_allclose(read(text).matrix, [[1, 0.5, 0.2], [0.5, 1, 0.4], [0.2, 0.4, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n\n3,4x\n5,6\n", "Line 4, column 'b': '4x' is not a number"),
        ("a,b\nabc,2\n3,4\n5,6\n", "Line 2, column 'a': 'abc'"),
        ("a,b\n1,2\n3,4\n5,7\nabc,6\n", "Line 5, column 'a': 'abc'"),
        ("a,b\n1,2\n3,oops\n", "Line 3, column 'b': 'oops'"),
        ("a,b\n1,<0.1\n3,<0.1\n4,<0.1\n5,0.6\n", "Line 2, column 'b': '<0.1'"),
        ("a,b\n1,5 kg\n3,6 kg\n4,7 kg\n", "Line 2, column 'b': '5 kg'"),
        ("a,b\n1,2\n3,1_0\n5,6\n", "'1_0' is not a number"),
        ("a,b\ny,n\nn,y\ny,yse\nn,n\ny,y\n", "Line 4, column 'b': 'yse'"),
        ("1.5,x,3\n2,4,1\n3,5,7\n4,1,1\n", "Line 1 holds 'x'"),
        ("a;b\n1,234;2,500\n3,100;4,000\n5,250;1,000\n", "decimals or thousands"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "Line 3 has 3 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n5,5,6,5\n", "Line 2 has 4 cells"),
        ("a\n1,5\n2,25\n4,75\n", "Line 2 has 2 cells"),
        ("a b c\n1 2 3\n4 5\n6 7 9\n1 1 2\n", "Line 3 has 2 cells"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,7,z\n6,1,w\n', "Line 3 opens a quotation"),
        ("a,b,a\n1,2,3\n4,5,7\n", "'a' is repeated"),
        (",a,b\na,1,.2\nb,.5,1\n", "not symmetric"),
        (",a,b\na,1,.2\nb,.2,1\nc,.1,.1\n", "'c' is on one side only"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        (b"PK\x03\x04 cut short", "as a workbook"),
        (b"PAR1 cut short", "as Parquet"),
        (gzip.compress(b"a,b\n1,2\n" * 9, mtime=0)[:20], "Cannot read"),
        (bytes(range(256)) * 4, "text"),
    ],
)
def test_a_faulty_or_ambiguous_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(cg.InputError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    text = "a;b\n1,234;2,500\n3,100;4,000\n5,250;1,000\n"
    assert read(text, decimal=",").values[0, 0] == 1.234
    assert read(text, decimal=".").values[0, 0] == 1234
    assert read("a,b\n2,1\n1,2\n", covariance=False).shape == (2, 2)
    assert read("рост,вес\n1,2\n3,5\n4,4\n".encode("cp1251"), encoding="cp1251").names[0] == "рост"
    assert read(CLEAN["numbers"], ["AGE", "Weight"]).names == ("age", "weight")
    assert read(CLEAN["matrix"], ["age", "weight"], n=12).matrix[0, 1] == MATRIX["age"]["weight"]
    assert_is(cg.read_table(io.StringIO(CLEAN["numbers"])), "numbers")


def test_a_missing_cell_is_named_by_its_line(read):
    with pytest.raises(cg.InputError, match=r"'b' has a missing value .* line 5"):
        cg.Covariance.from_rows(read("Title\na,b\n1,2\n\n3,\n5,6\n"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_long_file_gives_the_same_result_in_batches(tmp_path, monkeypatch, suffix):
    shorten(monkeypatch)
    frame = pd.DataFrame(RNG.integers(3, size=(900, 2)) / 2, columns=["a", "b"])
    frame.loc[[300, 301, 899], "a"] = np.nan
    frame["note"] = ['said "hi",\nand left', "x", "z"] * 300
    frame["rating"] = ["high"] * 500 + ["low"] * 200 + ["medium"] * 200
    path = tmp_path / f"long.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    assert_array_equal(cg.read_table(path, ["a", "b"]).values, frame[["a", "b"]])
    assert cg.read_table(path).to_frame()["rating"].tolist() == frame["rating"].tolist()
    scored = frame.assign(rating=frame["rating"].map({"low": 1, "medium": 2, "high": 3}))
    found = cg.Covariance.from_rows(cg.stream_table(path), missing="drop")
    assert_allclose(found.matrix, scored[["a", "b", "rating"]].dropna().cov(ddof=0))
    assert found.notices[-1] == "Dropped 3 rows with missing values."
    expected = as_counts(frame.drop(columns="note"), missing="drop")
    assert_array_equal(as_counts(cg.stream_table(path), missing="drop").table, expected.table)


@pytest.mark.parametrize("separator, decimal", [(",", "."), (";", ","), (" ", ".")])
@pytest.mark.parametrize(
    "odd", ["NA", "nan", "-", " 2", '"3"', "1e-320", "5%", "1_0", "0x1", "inf"]
)
def test_the_shortcut_reads_as_the_careful_reader_does(read, monkeypatch, separator, decimal, odd):
    rng = np.random.default_rng(0)
    rows = [
        [*map(repr, rng.normal(size=2).tolist()), rng.choice(["no", "Yes"])] for _ in range(600)
    ]
    rows[200][1], rows[210][2], rows[400] = odd, "NA", ["NA"] * 3
    text = "\n".join(separator.join(row) for row in [["a", "b", "c"], *rows]).replace(".", decimal)

    def outcome():
        try:
            table = read(text)
        except cg.InputError as error:
            return str(error)
        return table.values.tobytes(), table.lines.tolist(), table.levels

    whole = outcome()
    shorten(monkeypatch)
    assert outcome() == whole


def test_a_bad_cell_deep_in_a_long_file_is_named(read, monkeypatch):
    shorten(monkeypatch)
    with pytest.raises(cg.InputError, match="Line 402, column 'b': 'x'"):
        read("a,b\n" + "1,2\n" * 400 + "1,x\n" + "1,2\n" * 400)


def test_a_streamed_file_reports_its_skipped_totals(tmp_path, monkeypatch):
    shorten(monkeypatch)
    (tmp_path / "long.csv").write_text("who,a,b\n" + "x,1,2\ny,2,5\n" * 300 + "Total,900,2100\n")
    found = cg.Covariance.from_rows(cg.stream_table(tmp_path / "long.csv"))
    assert found.n == 600
    assert "Skipped line 602" in found.notices[-1]


def test_the_files_that_users_saved(shared):
    wine = cg.read_table(shared("raw/winequality-red.csv"))
    assert_array_equal(wine.values, pd.read_csv(shared("wine_red.csv")))
    air = cg.read_table(shared("raw/airquality.csv"))
    assert_array_equal(air.values, pd.read_csv(shared("raw/airquality.csv"), index_col=0))
    pima = cg.read_table(shared("raw/pima_correlation_matrix.csv"), n=768)
    assert (pima.p, pima.n, pima.names[0]) == (9, 768, "Pregnancies")
    assert as_counts(cg.read_table(shared("ability.csv")), missing="drop").dropped == 1525 - 1248
    assert as_counts(cg.read_table(shared("reinis_counts.csv"))).n == 1841
