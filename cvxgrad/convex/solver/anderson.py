"""Anderson's acceleration of a fixed-point iteration s ↦ s + g(s)."""

import numpy as np

from cvxgrad.util.aliases import Array

MEMORY = 10

# The least-squares problem gets this share of its diagonal added, as the steps may be dependent.
RIDGE = 1e-7

# An extrapolated point is given up if its step is this many times the last one.
GROWTH = 2.0


class Anderson:
    """Extrapolates to where a linear model of the last few steps g is least.

    The differences are kept in single precision: they only steer, and they are most of the memory.
    """

    def __init__(self, size: int) -> None:
        self._step_changes = np.empty((MEMORY, size), np.float32)
        self._image_changes = np.empty((MEMORY, size), np.float32)
        self._products = np.empty((MEMORY, MEMORY))
        self.forget()

    def forget(self) -> None:
        self._count = 0
        self._last: tuple[Array, Array, float] | None = None

    def next(self, s: Array, step: Array) -> Array:
        """The point to try after s, at which the plain iteration would take `step`."""
        image, length = s + step, float(np.linalg.norm(step))
        last, self._last = self._last, (image, step, length)
        if last is None:
            return image
        last_image, last_step, last_length = last
        if self._count and not length <= GROWTH * last_length:
            self.forget()
            return last_image
        slot, self._count = self._count % MEMORY, self._count + 1
        used = min(self._count, MEMORY)
        steps, images = self._step_changes[:used], self._image_changes[:used]
        steps[slot], images[slot] = step - last_step, image - last_image
        self._products[slot, :used] = self._products[:used, slot] = steps @ steps[slot]
        G = self._products[:used, :used]
        G = G + np.diag(RIDGE * G.diagonal() + np.finfo(np.float32).tiny)
        weights = np.linalg.solve(G, steps @ step.astype(np.float32))
        return image - weights.astype(np.float32) @ images
