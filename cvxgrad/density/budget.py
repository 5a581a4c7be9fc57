"""The time that a search may take, and the bar that shows it going."""

import time
from dataclasses import dataclass
from typing import Any


class OutOfTime(Exception):
    """Raised inside a search, and caught where the best answer so far is known."""


@dataclass
class Budget:
    """A deadline on `time.monotonic`, and a progress bar."""

    deadline: float
    bar: Any
    spent: bool = False

    def check(self) -> None:
        """Raise `OutOfTime` if the deadline has passed."""
        if time.monotonic() > self.deadline:
            self.spent = True
            raise OutOfTime

    def begin(self, stage: str) -> None:
        """Count a stage of the search on the bar."""
        self.check()
        self.bar.set_postfix_str(stage, refresh=False)
        self.bar.update()
