from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import cvxgrad as cg

HOSTILE = '<script>alert("x")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_holds_the_librarys_numbers_and_users_text_stays_text(run):
    items = pd.read_csv("rows.csv").round().clip(-2, 2).rename(columns={"a": HOSTILE})
    items.iloc[:5, 1] = np.nan
    items.assign(**{"<i>sex": ["<b>m", "f"] * 59 + [None] * 2}).to_csv("survey.csv", index=False)
    result = run("report survey.csv --by <i>sex --scale one=b,c --draws 10 --seed 7 -o out.html")
    page = Page("out.html")
    text = " ".join(page.texts)
    assert page.tags.isdisjoint({"script", "b", "i"}) and HOSTILE in page.texts
    assert all(link.startswith(("#", "data:image/svg+xml")) for link in page.links)
    assert sum(link.startswith("data:") for link in page.links) == 5
    for words in "Certificate passed", "Comparison by <i>sex", "seed 7", "no <i>sex: 2", "<b>m":
        assert words in text
    sample = cg.Covariance.from_rows(items, "polychoric", missing="pairwise")
    fit = cg.penalty_path(cg.GraphicalLasso(), sample, 100).best
    assert {f"{round(x, 3):g}" for x in fit.centrality()["strength"]} <= set(page.texts)
    assert "Bootstrapping" in result.stderr


def test_counts_of_binary_items_in_an_spss_file_get_an_ising_model_that_the_seed_repeats(run):
    items = (pd.read_csv("rows.csv")[list("abc")] > 0) * 1.0
    labels = {name: {0: "no", 1: "yes"} for name in items}
    pyreadstat.write_sav(
        items.value_counts().reset_index(), "items.sav", variable_value_labels=labels
    )
    run("report items.sav --draws 10 -o first.html")
    text = " ".join(Page("first.html").texts)
    seed = text.partition("with the seed ")[2].partition(".")[0]
    run(f"report items.sav --draws 10 --seed {seed} -o second.html")
    assert "an Ising model" in text and "3 columns" in text and "n = 120" in text
    assert Path("first.html").read_bytes() == Path("second.html").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by age", "no column 'age'"),
        ("--by a", "groups"),
        ("--columns a", "2 to 100 columns"),
        ("--scale a,b", "NAME=A,B,C"),
        ("--scale x=a,b --scale y=b,c", "two groups"),
        ("--model ising", "two levels"),
        ("--model ising --correlation kendall", "no --correlation"),
    ],
)
def test_a_mistake_is_refused_before_the_long_work(run, options, message):
    result = run(f"report rows.csv -o out.html {options}", status=2)
    assert message in result.stderr and "Bootstrapping" not in result.stderr
    assert not Path("out.html").exists()
