"""Logs as evenly spaced samples, with their noise measured and their spikes found."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.ndimage import median_filter

from rigloop.logs import Log
from rigloop.units import conversion
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

FEWEST_ROWS = 80  # in a stretch between gaps
NOISE_ORDER = 6  # of the differences that measure noise
LARGEST_STEP_RAD = 0.5  # typical step of an angle, above which it cannot be in radians


@dataclass(frozen=True)
class Samples:
    """Recordings laid end to end. Arrays are [channel, sample]."""

    dt_s: float
    positions: Array
    inputs: Array
    spikes: Array  # what was taken out of the inputs
    stretches: list[slice]
    position_noise: Array  # standard deviations
    input_noise: Array
    unit_sizes: Array  # of the logs' positions, in the model's: for an angle, radians a unit


def sample(
    logs: Sequence[Log],
    positions: Sequence[str],
    inputs: Sequence[str],
    slides: Sequence[bool],
    *,
    may_rest: bool = False,
) -> Samples:
    logs = [log.in_units(logs[0].sources([*positions, *inputs]), logs[0].source) for log in logs]
    pieces = [
        piece for log in logs for piece in log.stretches([*positions, *inputs]) if len(piece) >= FEWEST_ROWS
    ]
    if not pieces:
        raise UserError(
            f"{logs[0].source} has no {FEWEST_ROWS} rows in a row without a gap. Record for longer."
        )
    dt_s = min(float(piece.time_s[-1] - piece.time_s[0]) / (len(piece) - 1) for piece in pieces)
    pairs = zip(positions, slides, strict=True)
    unit_sizes = np.array([1.0 if is_length else _radians_a_unit(logs[0], name) for name, is_length in pairs])
    angles = np.logical_not(slides)
    parts = []
    commands = []
    for piece in pieces:
        q = piece.columns(positions).T * unit_sizes[:, None]
        q[angles] = np.unwrap(q[angles])
        q -= _spikes(q, 0.05)
        parts.append(_evenly(piece.time_s, q, dt_s, smooth=True))
        commands.append(_evenly(piece.time_s, piece.columns(inputs).T, dt_s, smooth=False))
    q = np.hstack(parts)
    u = np.hstack(commands)
    for name, values, is_angle in zip(positions, q, angles, strict=True):
        if is_angle and np.quantile(np.abs(np.diff(values)), 0.9) > 2 * LARGEST_STEP_RAD:
            raise UserError(
                f"{name} moves over {2 * LARGEST_STEP_RAD:g} rad a row, so it is no angle in radians. "
                f"List it under --prismatic if it slides, or convert it: --derive 'angle=radians({name})'."
            )
    for name, values in zip([*positions, *inputs], [*q, *u], strict=True):
        if np.ptp(values) == 0 and not may_rest:
            raise UserError(
                f"{name} never changes, so nothing about it can be found. Excite it, or leave it out."
            )
    ends = np.cumsum([part.shape[1] for part in parts]).tolist()
    stretches = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    spikes = _spikes(u, 1.0)
    cleaned = u - spikes
    return Samples(
        dt_s,
        q,
        cleaned,
        spikes,
        stretches,
        white_noise(q, stretches),
        white_noise(cleaned, stretches),
        unit_sizes,
    )


def _radians_a_unit(log: Log, name: str) -> float:
    if found := conversion(log.unit(name), "rad"):
        return found.gain
    raise UserError(
        f"{log.source} has {name} in {log.unit(name)}, which is no unit of angle. List it under --prismatic "
        f"if it slides, or convert it: --derive 'angle={name}*RADIANS_A_UNIT'."
    )


def _evenly(time_s: Array, values: Array, dt_s: float, *, smooth: bool) -> Array:
    grid_s = time_s[0] + dt_s * np.arange(int((time_s[-1] - time_s[0]) / dt_s + 1e-6) + 1)
    if len(grid_s) == len(time_s) and np.abs(grid_s - time_s).max() < 1e-3 * dt_s:
        return values
    joined = np.array([np.interp(grid_s, time_s, row) for row in values]).reshape(len(values), len(grid_s))
    if not smooth or np.diff(time_s).min() < 0.3 * dt_s:  # a spline through close neighbours magnifies noise
        return joined
    from scipy.interpolate import CubicSpline

    return np.asarray(CubicSpline(time_s, values, axis=1)(grid_s))


def _spikes(values: Array, least_share: float) -> Array:
    """Departures from the running median that stand out from the others, and from the signal's own spread."""
    spikes = np.zeros_like(values)
    for row, found in zip(values, spikes, strict=True):
        departure = row - median_filter(row, 5, mode="nearest")
        usual, high = np.quantile(np.abs(departure), 0.9), np.quantile(row, [0.16, 0.84])
        found[:] = np.where(np.abs(departure) > max(5 * usual, least_share * np.ptp(high) / 2), departure, 0)
    return spikes


def white_noise(values: Array, stretches: Sequence[slice]) -> Array:
    """White noise is all that is left in a high difference, but for a few rows at kinks and jumps."""
    squares = np.hstack([np.diff(values[:, stretch], NOISE_ORDER) for stretch in stretches]) ** 2
    for _ in range(3):
        squares = np.minimum(squares, 25 * squares.mean(axis=1, keepdims=True))
    deviation = np.sqrt(squares.mean(axis=1) / comb(2 * NOISE_ORDER, NOISE_ORDER))
    return np.asarray(np.maximum(deviation, 1e-10 * values.std(axis=1)))
