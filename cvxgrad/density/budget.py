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

    @property
    def left(self) -> bool:
        """Whether there is time left."""
        self.spent = time.monotonic() > self.deadline
        return not self.spent

    def check(self) -> None:
        """Raise `OutOfTime` if the deadline has passed."""
        if not self.left:
            raise OutOfTime

    def begin(self, stage: str) -> None:
        """Count a stage of the search on the bar, if there is time for it."""
        self.check()
        self.show(stage)

    def show(self, stage: str) -> None:
        """The same, for a stage that must run however late it is."""
        self.bar.set_postfix_str(stage, refresh=False)
        self.bar.update()
