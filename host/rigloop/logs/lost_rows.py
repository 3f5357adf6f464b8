"""Logs on an even grid of time, with the rows that were lost filled in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigloop.logs.log import Log
from rigloop_codegen.operations import Array

CATCH_UP_ROWS = 4  # in which a late stamp is made up for, if no row was lost
MOST_LAGS = 4
ROWS_A_WEIGHT = 10  # that the autoregression needs
MOST_WINDOWS = 100_000
LEAST_VARIANCE = 1e-8  # of an innovation, in units of its channel's variance


@dataclass(frozen=True)
class Stretch:
    """The part of a log between two gaps."""

    values: Array  # [steps, channels], NaN where a row was lost, or a formula reads one that was
    rows: slice  # of the log
    steps: Array  # where each of those rows lies in `values`


def even_stretches(log: Log, names: Sequence[str]) -> list[Stretch]:
    stretches = []
    for between, rows in log.between_gaps(names):
        part = log.take(between)
        places = _places(part.time_s, log.dt_s) if part.has_time else np.arange(len(part))
        kept = places[rows.start - between.start : rows.stop - between.start]
        values = log.columns(names, rows)
        if kept[-1] - kept[0] >= len(kept):
            values = _spread(values, kept - kept[0])
            holed = _with_holes(part, places)
            values[np.isnan([holed[name][kept[0] : kept[-1] + 1] for name in names]).T] = np.nan
        stretches.append(Stretch(values, rows, kept - kept[0]))
    return stretches


def _places(time_s: Array, dt_s: float) -> Array:
    """Each row's step on the grid. Rows were lost where the stamps jump ahead, and stay ahead."""
    steps = np.diff(time_s) / dt_s
    if steps.max() < 1.5:
        return np.arange(len(time_s))
    lead = np.pad((time_s - time_s[0]) / dt_s - np.arange(len(time_s)), (0, CATCH_UP_ROWS), "edge")
    lasting = sliding_window_view(lead, CATCH_UP_ROWS + 1).min(axis=1)
    lost = np.rint(np.minimum(np.diff(lasting), steps - 1)).clip(0).astype(int)
    return np.append(0, np.cumsum(1 + lost))


def _spread(values: Array, places: Array) -> Array:
    spread = np.full((places[-1] + 1, *values.shape[1:]), np.nan)
    spread[places] = values
    return spread


def _with_holes(log: Log, places: Array) -> Log:
    channels = {name: _spread(values, places) for name, values in log.channels.items()}
    stamps_s = np.interp(np.arange(places[-1] + 1), places, log.time_s)
    return replace(log, channels=channels, stamps_s=stamps_s, lines=None).rederived()


def interpolated(values: Array) -> Array:
    """Each channel's holes filled along straight lines, from that channel alone."""
    if not np.isnan(values).any():
        return values
    filled = values.copy()
    for column in filled.T:
        holes = np.isnan(column)
        if not holes.all():
            column[holes] = np.interp(np.flatnonzero(holes), np.flatnonzero(~holes), column[~holes])
    return filled


def reconstructed(tables: Sequence[Array]) -> list[Array]:
    """The holes of each table filled with their most likely values, given all the channels around them.

    Straight lines would smooth the inputs and so bias a fit. Here z[k] = A1 z[k-1] + .. + Ap z[k-p] + c + e
    is fitted to the unbroken windows, and the holes get the values that minimise its whitened e (Janssen,
    Veldhuis and Vries, 1986).
    """
    if not any(np.isnan(table).any() for table in tables):
        return list(tables)
    mean = np.nanmean(np.vstack(tables), axis=0)
    deviation = np.nanstd(np.vstack(tables), axis=0)
    deviation[~(deviation > 0)] = 1
    scaled = [(table - mean) / deviation for table in tables]
    for lags in range(MOST_LAGS, 0, -1):
        windows = _unbroken_windows(scaled, lags)
        if len(windows) >= ROWS_A_WEIGHT * windows.shape[1]:
            innovation = _innovation_filter(windows, len(mean))
            filled = [_most_likely(table, innovation) * deviation + mean for table in scaled]
            return [np.where(np.isnan(old), new, old) for old, new in zip(tables, filled, strict=True)]
    return [interpolated(table) for table in tables]


def _unbroken_windows(tables: Sequence[Array], lags: int) -> Array:
    """[window, (lags + 1) * channels], with the oldest row first."""
    width = (lags + 1) * tables[0].shape[1]
    found = [np.empty((0, width))]
    for table in tables:
        if len(table) > lags:
            windows = sliding_window_view(table.ravel(), width)[:: table.shape[1]][:MOST_WINDOWS]
            found.append(windows[~np.isnan(windows).any(axis=1)])
    return np.vstack(found)


def _innovation_filter(windows: Array, channels: int) -> Array:
    """[channels, window and 1]: gives the innovation e at unit variance."""
    past = np.column_stack([windows[:, :-channels], np.ones(len(windows))])
    weights = np.linalg.lstsq(past, windows[:, -channels:], rcond=1e-6)[0].T
    errors = windows[:, -channels:] - past @ weights.T
    covariance = errors.T @ errors / len(errors) + LEAST_VARIANCE * np.eye(channels)
    plain = np.hstack([-weights[:, :-1], np.eye(channels), -weights[:, -1:]])
    return np.asarray(np.linalg.solve(np.linalg.cholesky(covariance), plain))


def _most_likely(table: Array, innovation: Array) -> Array:
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    blocks = np.split(innovation[:, :-1], (innovation.shape[1] - 1) // len(innovation), axis=1)
    count = len(table) - len(blocks) + 1
    holes = np.flatnonzero(np.isnan(table))
    filled = np.nan_to_num(interpolated(table))
    if count < 1 or not holes.size:
        return filled
    bands = [sparse.kron(sparse.eye(count, len(table), k), block, "csc") for k, block in enumerate(blocks)]
    operator = sum(bands[1:], bands[0])
    errors = operator @ filled.ravel() + np.tile(innovation[:, -1], count)
    slopes = operator[:, holes]
    # The ridge leaves on its straight line a value of which the neighbours say nothing.
    normal = (slopes.T @ slopes + 1e-2 * sparse.eye(len(holes))).tocsc()
    filled.flat[holes] -= spsolve(normal, slopes.T @ errors)
    return filled
