import re
from pathlib import Path
from types import SimpleNamespace

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "cookbook.md"


@pytest.fixture(scope="session")
def book():
    """The models, data and fits of the cookbook, as its page makes them."""
    names = {"__name__": "cookbook"}
    for code in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S):
        exec(code, names)
    return SimpleNamespace(**names)
