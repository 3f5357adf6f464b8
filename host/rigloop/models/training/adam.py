"""Adam (Kingma and Ba, 2015)."""

import math

import numpy as np

from rigloop_codegen.operations import Array

MEAN_MEMORY = 0.9
SQUARE_MEMORY = 0.99


class Adam:
    """Turns noisy gradients into steps whose elements are of size 1 at most, roughly."""

    def __init__(self, like: Array, epsilon: float) -> None:
        self._mean = np.zeros_like(like)
        self._square = np.zeros_like(like)
        self._epsilon = epsilon
        self._count = 0

    def step(self, gradient: Array, rate: float) -> Array:
        """What to subtract from the parameters."""
        self._count += 1
        self._mean += (1 - MEAN_MEMORY) * (gradient - self._mean)
        self._square += (1 - SQUARE_MEMORY) * (gradient * gradient - self._square)
        unbiased = math.sqrt(1 - SQUARE_MEMORY**self._count) / (1 - MEAN_MEMORY**self._count)
        return np.asarray(rate * unbiased * self._mean / (np.sqrt(self._square) + self._epsilon))
