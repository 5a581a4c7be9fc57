"""The form of the lessons. The manual's build runs them, with the assertions in their answers."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LESSONS = sorted((ROOT / "examples" / "lessons").glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)


def read(lesson):
    return json.loads(lesson.read_text(encoding="utf-8"))


def source(cell):
    return "".join(cell["source"])


def test_the_guide_links_to_each_lesson_in_order():
    guide = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
    assert re.findall(r"lessons/(\d\S+\.ipynb)\)", guide) == [lesson.name for lesson in LESSONS]


@each_lesson
def test_every_exercise_has_an_answer_that_checks_itself(lesson):
    cells = read(lesson)["cells"]
    exercises = re.findall(r"\*\*Exercise (\d+)\.", "\n".join(map(source, cells)))
    answers = {
        found[1]: code
        for text, code in pairwise(cells)
        if (found := re.search(r"\*\*Answer (\d+)\.", source(text)))
    }
    assert exercises and list(answers) == exercises
    for code in answers.values():
        assert code["cell_type"] == "code" and "assert " in source(code)


@each_lesson
def test_the_answers_come_last_and_are_tagged_for_removal(lesson):
    cells = read(lesson)["cells"]
    (first,) = (k for k, cell in enumerate(cells) if source(cell).startswith("## Answers"))
    tagged = [k for k, cell in enumerate(cells) if "answer" in cell["metadata"].get("tags", ())]
    assert tagged == list(range(first, len(cells)))


@each_lesson
def test_no_trace_of_a_run_is_kept(lesson):
    notebook = read(lesson)
    assert notebook["metadata"] == {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    for cell in notebook["cells"]:
        assert not cell.get("outputs") and cell.get("execution_count") is None
        assert set(cell["metadata"]) <= {"tags"}
