"""What the sizes of the sweeps' steps tell: how to over-relax them, and how long they will take.

Once the support has settled, a sweep is a Gauss-Seidel pass over the rows of W and another over
its columns. So over-relaxation takes the square root of the number of sweeps, and its best factor
follows from the rate that is observed, by Young's formula.
"""

import math

# Sweeps over which a rate of convergence is measured.
WINDOW = 2

# Beyond this, edges keep entering and leaving. What is still slow is left to `mixing`.
LARGEST_RELAXATION = 1.8

# Below this rate, over-relaxing saves less than it costs by disturbing the support.
FAST_ENOUGH = 0.45

# Steps have stalled if so many in a row fail to halve.
STALLED = 8


class Relaxation:
    """The factor ω. It rises toward its best value, and falls for good if the steps grow."""

    def __init__(self, factor: float = 1.0) -> None:
        self.factor, self.ceiling = factor, LARGEST_RELAXATION
        self.steps: list[float] = []

    def observe(self, step: float) -> float:
        """Take in the size of one sweep's steps under the present factor, and give the next."""
        self.steps.append(step)
        omega, settling = self.factor, round(3 / (2 - self.factor))
        if omega > 1 and len(self.steps) > 2 * settling and step > self.steps[-1 - settling]:
            self.factor = self.ceiling = max(1.0, 2 - 1.5 * (2 - omega))
        elif len(self.steps) > WINDOW:
            rate = (step / self.steps[-1 - WINDOW]) ** (0.5 / WINDOW)  # Of one pass.
            if max(FAST_ENOUGH, (omega - 1) ** 0.75) < rate < 1:
                jacobi = (rate + omega - 1) ** 2 / (rate * omega**2)
                self.factor = min(2 / (1 + (1 - jacobi) ** 0.5), 1 + omega / 2, self.ceiling)
        if self.factor != omega:
            self.steps.clear()
        return self.factor


def sweeps_left(steps: list[float], goal: float) -> float:
    """How many more it takes to reach `goal`, at the rate of the later half."""
    half = len(steps) // 2
    gained = math.log(steps[-1 - half] / steps[-1])
    return half * math.log(steps[-1] / goal) / gained if gained > 0 else math.inf


def has_stalled(steps: list[float], count: int = STALLED) -> bool:
    """Whether the last `count` steps are no better than those before."""
    return min(steps[-count:]) > min(steps[:-count], default=math.inf) / 2
