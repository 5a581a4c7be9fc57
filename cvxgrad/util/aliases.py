"""The few type names that every module uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Name: TypeAlias = str | int
"""A column's name. Unnamed columns are 0, 1, 2, ..."""

Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
"""Whatever `numpy.random.default_rng` takes."""
