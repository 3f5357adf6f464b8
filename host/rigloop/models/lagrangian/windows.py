"""The weak form's test functions (1 - s^2)^6, on overlapping windows. Every window's weights add up to 1."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Polynomial

from rigloop_codegen.operations import Array

BUMP = Polynomial([1, 0, -1]) ** 6
SHAPES = {-1: BUMP.integ(), 0: BUMP, 1: BUMP.deriv(), 2: BUMP.deriv(2)}
AREA = 2 * SHAPES[-1](1)


class Windows:
    """Windows start on multiples of `stride`, and keep `margin` samples from the ends of their stretch."""

    def __init__(
        self, stretches: Sequence[slice], half_width: int, stride: int, margin: int, dt_s: float
    ) -> None:
        self.half_width, self.stride, self.length = half_width, stride, 2 * half_width + 1
        self.starts = np.concatenate(
            [
                np.arange(
                    -(-(each.start + margin) // stride) * stride, each.stop - margin - self.length + 1, stride
                )
                for each in stretches
            ]
        )
        self.samples = self.starts[:, None] + np.arange(self.length)
        self.centres = self.starts + half_width
        offsets = np.arange(-half_width, half_width + 1)
        self.weights, self.rates, self.curvatures = (self._shape(k, offsets) / dt_s**k for k in range(3))
        # A sum misses its integral by a share that would pass straight into the inertias, so it is made exact
        # for a ramp. What is left for other motions is smaller.
        ramp = -(self.rates @ offsets) * dt_s / self.weights.sum()
        self.rates, self.quadrature_error = self.rates / ramp, abs(ramp - 1)

    def __len__(self) -> int:
        return len(self.starts)

    def cut(self, signals: Array) -> Array:
        """[.., window, sample] from signals[.., sample]."""
        return np.asarray(np.take(signals, self.samples, axis=-1))

    def mean(self, signals: Array) -> Array:
        return np.asarray(self.cut(signals) @ self.weights)

    def delayed(self, signals: Array, lag: float, *, held: bool) -> tuple[Array, Array]:
        """The means of signals that act `lag` samples late, and their slopes for the lag.

        A held signal is constant for a sample, which accounts for half a sample of the lag.
        """
        whole = round(lag)
        offsets = np.arange(-self.half_width, self.half_width + 1) + (lag - whole)
        if held:
            weights, slopes = (self._shape(k, offsets + 0.5) - self._shape(k, offsets - 0.5) for k in (-1, 0))
        else:
            weights, slopes = self._shape(0, offsets), self._shape(1, offsets)
        pieces = self.cut(np.roll(signals, whole, axis=-1))
        return pieces @ weights, pieces @ slopes

    def _shape(self, order: int, offsets: Array) -> Array:
        s = np.clip(offsets / self.half_width, -1, 1)
        return np.asarray(SHAPES[order](s) / (AREA * self.half_width ** (order + 1)))
