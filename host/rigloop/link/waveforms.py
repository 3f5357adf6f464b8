"""Test signals with a peak of 1."""

import math
from collections.abc import Callable

import numpy as np

from rigloop_codegen.operations import Array

Band = tuple[float, float]  # the lowest and the highest frequency, in Hz
MULTISINE_LINES = 24
MULTISINE_DRAWS = 8
CREST_FACTOR_SAMPLES = 20_000
FEEDBACK_TAPS = {  # the middle powers of a primitive polynomial of each order
    5: (3,), 6: (5,), 7: (6,), 8: (7, 6, 1), 9: (5,), 10: (7,), 11: (9,), 12: (11, 10, 4), 13: (12, 11, 8),
    14: (13, 12, 2), 15: (14,), 16: (15, 13, 4), 17: (14,), 18: (11,),
}  # fmt: skip


def multisine(time_s: Array, band: Band, rng: np.random.Generator) -> Array:
    """Lines spread evenly in log frequency, with the random phases that give the most power."""
    omegas = math.tau * np.geomspace(*band, MULTISINE_LINES) * rng.uniform(0.97, 1.03, MULTISINE_LINES)
    draws = rng.uniform(0, math.tau, (MULTISINE_DRAWS, MULTISINE_LINES))
    peaks = [np.abs(_sines(time_s[:CREST_FACTOR_SAMPLES], omegas, phases)).max() for phases in draws]
    return _sines(time_s, omegas, draws[np.argmin(peaks)])


def _sines(time_s: Array, omegas: Array, phases: Array) -> Array:
    """The sum of sin(omega t + phase) at even times. sin(a + b) makes a matrix product of it."""
    block = math.isqrt(len(time_s))
    starts = np.outer(time_s[::block], omegas) + phases
    within = np.outer(omegas, time_s[:block] - time_s[0])
    return np.ravel(np.sin(starts) @ np.cos(within) + np.cos(starts) @ np.sin(within))[: len(time_s)]


def chirp(time_s: Array, band: Band, rng: np.random.Generator) -> Array:
    """One logarithmic sweep, upwards."""
    growth = math.log(band[1] / band[0]) / max(time_s[-1], 1e-9)
    return np.asarray(
        np.sin(math.tau * band[0] * np.expm1(growth * time_s) / growth + rng.uniform(0, math.tau))
    )


def maximum_length_sequence(order: int) -> Array:
    """As SciPy's `max_len_seq`, whose import takes longer than most simulated runs."""
    bits = [1] * order
    for start in range(2**order - 1 - order):
        bits.append(sum(bits[start + tap] for tap in (0, *FEEDBACK_TAPS[order])) % 2)
    return np.array(bits)


def prbs(time_s: Array, band: Band, rng: np.random.Generator) -> Array:
    """A maximum-length sequence, whose power has halved at the top of the band."""
    bit_s = 0.44 / band[1]
    order = int(np.clip(math.ceil(math.log2(time_s[-1] / bit_s + 2)), min(FEEDBACK_TAPS), max(FEEDBACK_TAPS)))
    bits = maximum_length_sequence(order)
    return np.asarray(2.0 * bits[((time_s / bit_s).astype(int) + rng.integers(len(bits))) % len(bits)] - 1)


def _random_knots(time_s: Array, band: Band, rng: np.random.Generator) -> tuple[Array, Array]:
    count = int(2 * band[1] * time_s[-1]) + 3
    gaps_s = 0.5 / np.exp(rng.uniform(math.log(band[0]), math.log(band[1]), count))
    return np.cumsum(gaps_s) - gaps_s, rng.uniform(-1, 1, count)


def steps(time_s: Array, band: Band, rng: np.random.Generator) -> Array:
    """Random levels, each held for half a period of a frequency in the band."""
    knots_s, levels = _random_knots(time_s, band, rng)
    return levels[np.searchsorted(knots_s, time_s, side="right") - 1]


def spline(time_s: Array, band: Band, rng: np.random.Generator) -> Array:
    """A smooth curve through random levels."""
    from scipy.interpolate import PchipInterpolator

    return np.asarray(PchipInterpolator(*_random_knots(time_s, band, rng))(time_s))


WAVEFORMS: dict[str, Callable[[Array, Band, np.random.Generator], Array]] = {
    wave.__name__: wave for wave in (multisine, chirp, prbs, steps, spline)
}
