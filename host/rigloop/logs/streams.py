"""Signals with times of their own, such as a bag's topics, as the columns of one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.logs.options import check_size
from rigloop.logs.table import Column, Table
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

SAME_ROW_STEPS = 0.25  # a value that is stamped this soon after a row was printed with it
SILENT_STEPS = 20  # a steady signal that pauses for this many of its steps has dropped out
STEADY_SHARE = 0.9  # of its steps are under twice the median


@dataclass(frozen=True)
class Stream:
    stamps: Array
    columns: Sequence[Column]


def merged(source: str, streams: Sequence[Stream], time: Column | None = None) -> Table:
    """The rows are those of the fastest stream. Each other one gives its latest value.

    `time` gives the header and the unit of the stamps, if they are not seconds.
    """
    streams = [stream for stream in streams if stream.columns and len(stream.stamps)]
    if not streams:
        raise UserError(f"{source} holds no rows of numbers. Check that the recording was saved.")
    time = time or Column("time", np.empty(0), "s")
    stamps = streams[0].stamps
    columns = [column for stream in streams for column in stream.columns]
    if all(np.array_equal(stream.stamps, stamps) for stream in streams):
        return Table(source, [replace(time, values=stamps), *columns])

    for stream in streams:
        if not (np.diff(stream.stamps) >= 0).all():
            raise UserError(
                f"{source}: the time of {stream.columns[0].header!r} goes back. Save each run apart."
            )
    stamps = max((np.unique(stream.stamps) for stream in streams), key=len)
    check_size(source, len(stamps), len(columns))
    slack = SAME_ROW_STEPS * np.median(np.diff(stamps)) if len(stamps) > 1 else 0
    filled = []
    for stream in streams:
        latest = np.searchsorted(stream.stamps, stamps + slack, side="right") - 1
        is_live = _is_live(stream.stamps, latest, stamps)
        filled += [replace(c, values=np.where(is_live, c.values[latest], np.nan)) for c in stream.columns]
    note = "The signals have times of their own. Each gives its latest value at the times of the fastest."
    return Table(source, [replace(time, values=stamps), *filled], notes=[note])


def held(stamps: Array, rows: Array, values: Array) -> Array:
    """A sparse channel, which has values in these rows, with each value held for as long as it stands."""
    if not len(rows):
        return values
    latest = np.searchsorted(rows, np.arange(len(values)), side="right") - 1
    return np.where(_is_live(stamps[rows], latest, stamps), values[rows][latest], np.nan)


def _is_live(own: Array, latest: Array, now: Array) -> Array:
    """Whether a signal's message `latest` still stands at each time. `own` are the times of its messages.

    A signal that is sent only when it changes stands until its next message, and its last one to the end.
    A steady one has no value once it has stopped or dropped out: holding it would invent a frozen robot.
    """
    steps = np.diff(own)
    steps = steps[steps > 0]
    step = np.median(steps) if len(steps) > 2 else 0
    if not step or np.mean(steps < 2 * step) < STEADY_SHARE:
        return np.asarray(latest >= 0)
    has_stopped = now[-1] - own[-1] > 1.5 * steps[steps < SILENT_STEPS * step].max()
    is_last = np.append(np.diff(own) >= SILENT_STEPS * step, has_stopped)
    is_stale = is_last[latest] & (now - own[latest] > (1 - SAME_ROW_STEPS) * step)
    return np.asarray((latest >= 0) & ~is_stale)
