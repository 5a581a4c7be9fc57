"""The time that a search may take, and the bar that shows it going."""

import time
from dataclasses import dataclass
from typing import Any


class OutOfTime(Exception):
    """Raised inside a search, and caught where the best answer so far is known."""


@dataclass
class Budget:
    """A deadline on `time.monotonic`, and a progress bar that counts the stages."""

    deadline: float
    bar: Any
    spent: bool = False

    def check(self) -> None:
        """Raise `OutOfTime` if the deadline has passed."""
        self.spent = time.monotonic() > self.deadline
        if self.spent:
            raise OutOfTime
