"""What kind of experiment a log is: one under feedback, or one that does not determine its plant."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import periodogram

from rigloop.models.data import Data
from rigloop_codegen.operations import Array

LAGS = 8
MOST_ROWS = 6000
FEWEST_ROWS = 25 * LAGS
FEEDBACK_SHARE = 0.8  # of an input's surprise, below which the outputs' noise has explained some of it
EXACT_SHARE = 0.03  # of it, below which the outputs have explained it all
CONTROLLER_LAGS = 3
LEVEL = 10.0  # deviations from 0
SINE_POWER = 0.998  # share of the input's power in one line
SINE_BINS = 3  # on each side of that line, which a Hann window fills


def is_under_feedback(data: Data) -> bool:
    """Whether the outputs' surprises reach the inputs, which in an open loop they cannot."""
    u, y = _longest(data)
    if len(u) < FEWEST_ROWS:
        return False
    surprises = _residuals(y[LAGS:], np.hstack([_past(u, LAGS), _past(y, LAGS)]))
    own_past = _past(u, 2 * LAGS)
    alone = _typical_miss(u[2 * LAGS :], own_past)
    helped = _typical_miss(u[2 * LAGS :], np.hstack([own_past, _past(surprises, LAGS)]))
    return (
        bool(((helped < FEEDBACK_SHARE * alone) & (alone > 1e-6)).any())
        or _unexplained(data) < FEEDBACK_SHARE
    )


def is_only_feedback(data: Data) -> bool:
    """Whether the inputs are a short, exact function of the outputs. A fit is then its inverse."""
    return _unexplained(data) < EXACT_SHARE


def _unexplained(data: Data) -> float:
    """The share of the inputs' surprise that a controller of the present outputs leaves.

    A plant that answers at once looks the same, so the outputs must also look regulated: the inputs oppose
    them, or they stay close to a level.
    """
    u, y = _longest(data)
    opposes = (np.diff(u, axis=0).T @ np.diff(y, axis=0) < 0).any(axis=1).all()
    is_level = (np.abs(data.output_scale.mean) > LEVEL * data.output_scale.deviation).all()
    if len(u) < FEWEST_ROWS or not (opposes or is_level):
        return 1.0
    lags = CONTROLLER_LAGS
    past = np.hstack([_past(u, lags), _past(y, lags)])
    alone = _residuals(u[lags:], past).std(axis=0)
    helped = _residuals(u[lags:], np.hstack([past, y[lags:]])).std(axis=0)
    return float(np.max((helped + 1e-9) / (alone + 1e-9)))


def is_single_sine(data: Data) -> bool:
    """One frequency gives two numbers, a gain and a phase."""
    if len(data.inputs) > 1 or len(data.pieces) > 1 or data.rows < FEWEST_ROWS:
        return False
    power = periodogram(data.pieces[0].inputs[:, 0], window="hann")[1]
    line = int(power.argmax())
    inside = power[max(line - SINE_BINS, 0) : line + SINE_BINS + 1].sum()
    return bool(line > 2 * SINE_BINS and inside > SINE_POWER * power.sum())


def _longest(data: Data) -> tuple[Array, Array]:
    u, y = max(data.pieces, key=lambda piece: len(piece.inputs))
    return data.input_scale.apply(u[:MOST_ROWS]), data.output_scale.apply(y[:MOST_ROWS])


def _past(values: Array, lags: int) -> Array:
    """For each row from `lags` on, the rows before it."""
    return sliding_window_view(values[:-1], lags, axis=0).reshape(len(values) - lags, -1)


def _residuals(targets: Array, regressors: Array, kept: Array | slice = slice(None)) -> Array:
    regressors = np.column_stack([regressors, np.ones(len(regressors))])
    return np.asarray(targets - regressors @ np.linalg.lstsq(regressors[kept], targets[kept])[0])


def _typical_miss(targets: Array, regressors: Array) -> Array:
    """Without the rows of an experimenter's steps, which nothing predicts."""
    misses = np.abs(_residuals(targets, regressors)).max(axis=1)
    kept = misses <= np.quantile(misses, 0.8)
    return np.asarray(np.median(np.abs(_residuals(targets, regressors, kept)), axis=0))
