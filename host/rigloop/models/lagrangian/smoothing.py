"""Positions and speeds from noisy positions, by weighted local polynomials whose width the data choose."""

from functools import cache

import numpy as np

from rigloop.models.lagrangian.samples import Samples
from rigloop_codegen.operations import Array

DEGREE, END_DEGREE = 7, 4
NARROWEST = 5  # half-width in samples
GROWTH = 1.25
SLOPE = np.array([-2, 25, -150, 600, -2100, 0, 2100, -600, 150, -25, 2]) / 2520  # tenth order
MOST_SAMPLES = 20_000  # that a width is judged on


@cache
def _filter(half_width: int) -> Array:
    s = np.arange(-half_width, half_width + 1) / (half_width + 1)
    root_weights = 1 - s**2
    fit = np.linalg.pinv(root_weights[:, None] * np.vander(s, DEGREE + 1, increasing=True))
    return np.asarray(fit[0] * root_weights)


@cache
def _mirror(length: int, extra: int) -> Array:
    """[extra, length]: twice the even part of a polynomial through a stretch's first samples.

    Taking the stretch's mirror image from that continues it with its value, slope and curvature.
    """
    fit = np.linalg.pinv(np.vander(np.arange(length) / length, END_DEGREE + 1, increasing=True))
    return np.asarray(2 * (fit[0] + (np.arange(extra, 0, -1)[:, None] / length) ** 2 * fit[2]))


class Smoother:
    def __init__(self, samples: Samples, narrowest: int = NARROWEST) -> None:
        """`narrowest` is a half-width in samples, for noise that is not white."""
        lengths = [stretch.stop - stretch.start for stretch in samples.stretches]
        widest = max(min(max(lengths) // 12, min(lengths) - len(SLOPE)), NARROWEST)
        self._dt_s, self._stretches = samples.dt_s, samples.stretches
        self._half_widths = [
            _least_risk([row[stretch] for stretch in samples.stretches], noise, widest)
            for row, noise in zip(samples.positions, samples.position_noise, strict=True)
        ]
        narrowest = min(narrowest, widest)
        self._half_widths = [max(half_width, narrowest) for half_width in self._half_widths]
        gains = [np.linalg.norm(np.convolve(_filter(half_width), SLOPE)) for half_width in self._half_widths]
        self.speed_noise: Array = samples.position_noise * gains / samples.dt_s

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        """Smooth positions, and their speeds."""
        q, dq, reach = np.empty(positions.shape), np.empty(positions.shape), len(SLOPE) // 2
        for i, half_width in enumerate(self._half_widths):
            extra = half_width + reach
            for stretch in self._stretches:
                row = positions[i, stretch]
                before, after = (
                    _mirror(extra, extra) @ end[:extra] - end[extra:0:-1] for end in (row, row[::-1])
                )
                smooth = np.correlate(np.concatenate([before, row, after[::-1]]), _filter(half_width))
                q[i, stretch], dq[i, stretch] = smooth[reach:-reach], np.correlate(smooth, SLOPE / self._dt_s)
        return q, dq


def _least_risk(stretches: list[Array], noise: float, widest: int) -> int:
    """The half-width with the least Stein's unbiased estimate of the squared error."""
    usable = [stretch for stretch in stretches if len(stretch) > 4 * widest]
    usable = [stretch[: max(MOST_SAMPLES // len(usable), 8 * widest)] for stretch in usable]
    best, lowest, half_width = NARROWEST, np.inf, NARROWEST
    while half_width <= min(widest, 2 * best):
        weights, skipped = _filter(half_width), widest - half_width
        errors = [
            np.correlate(row[skipped : len(row) - skipped], weights) - row[widest:-widest] for row in usable
        ]
        risk = np.mean(np.concatenate(errors) ** 2) + 2 * noise**2 * weights[half_width]
        if risk < lowest:
            best, lowest = half_width, risk
        half_width = round(half_width * GROWTH)
    return best
