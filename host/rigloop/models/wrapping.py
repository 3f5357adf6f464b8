"""Outputs that wrap around, as an angle or a counter does."""

import math

import numpy as np

from rigloop_codegen.operations import Array

ANGLE_TURNS = (math.tau, 360.0)
SMALL = 0.25  # of the range: each step is under this, or within this of the whole range
NEAR = 0.02  # share by which an estimate may miss a usual turn


def turn_of(runs: list[Array]) -> float:
    """The amount by which a signal wraps, or 0 if it does not."""
    values = np.concatenate(runs)
    span = float(np.ptp(values))
    steps = np.concatenate([np.diff(run) for run in runs])
    is_jump = np.abs(steps) > SMALL * span
    if not 0 < is_jump.mean() < 0.5 or np.abs(steps[is_jump]).min() < (1 - SMALL) * span:
        return 0.0
    rows = np.arange(len(steps))
    motion = np.interp(rows[is_jump], rows[~is_jump], steps[~is_jump])
    turn = float(np.median(np.abs(steps[is_jump] - motion)))
    for usual in ANGLE_TURNS:
        if abs(turn / usual - 1) < NEAR and span < (1 + NEAR) * usual:
            return usual
    # A switch also jumps by its range, but never passes through the middle.
    if np.mean(np.abs(values - values.min() - span / 2) < SMALL * span) < NEAR:
        return 0.0
    counter = 2.0 ** round(math.log2(turn))
    return counter if abs(turn / counter - 1) < NEAR / 4 else turn


def unwrapped(values: Array, turns: list[float]) -> Array:
    """values[rows, channels], without the jumps of those that have a turn."""
    if not any(turns):
        return values
    pairs = zip(values.T, turns, strict=True)
    return np.column_stack([np.unwrap(column, period=turn) if turn else column for column, turn in pairs])
