"""The page of `inspect`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rigloop.logs import Log
from rigloop.report.page import Page, label, name_plot, new_figure
from rigloop_codegen.operations import Array

MOST_CHANNELS, MOST_RECORDINGS, MOST_POINTS = 24, 10, 4000


def log_page(logs: Sequence[Log], summary: Mapping[str, Any]) -> Page:
    page = Page(f"Log {logs[0].source}" + f" and {len(logs) - 1} more" * (len(logs) > 1))
    page.text(
        f"{summary['rows']:,} rows" + (f", median step {summary['dt']:.6g} s." if summary["dt"] else ".")
    )
    page.warnings(summary["warnings"])
    fields = ["unit", "min", "max", "mean", "std", "missing"]
    page.table(["channel", *fields], ([n, *(c[f] for f in fields)] for n, c in summary["channels"].items()))
    moving = [name for name, channel in summary["channels"].items() if channel["std"]]
    names = (moving or list(summary["channels"]))[:MOST_CHANNELS]
    figure, axes = new_figure(len(names), share_x=True)
    for name, axis in zip(names, axes[:, 0], strict=True):
        for log in logs[:MOST_RECORDINGS]:
            if name in log.channels:
                x = log.time_s - log.time_s[0] if log.has_time else np.arange(len(log))
                axis.plot(*envelope(x, log[name]), linewidth=0.8)
        name_plot(axis, name)
        axis.set_ylabel(label(summary["channels"][name]["unit"]))
    axes[-1, 0].set_xlabel("time [s]" if summary["dt"] else "row")
    caption = f"The first {MOST_CHANNELS} channels" if len(moving) > MOST_CHANNELS else "The channels"
    caption += " that move" + f", in the first {MOST_RECORDINGS} recordings" * (len(logs) > MOST_RECORDINGS)
    page.figure(figure, caption)
    if logs[0].has_time:
        figure, axes = new_figure()
        axes[0, 0].plot(
            *envelope(logs[0].time_s[1:] - logs[0].time_s[0], np.diff(logs[0].time_s)), linewidth=0.8
        )
        axes[0, 0].set(xlabel="time [s]", ylabel="step [s]", ylim=(0, 1.1 * np.diff(logs[0].time_s).max()))
        page.figure(figure, "The time step: jitter and gaps")
    return page


def envelope(x: Array, y: Array) -> tuple[Array, Array]:
    """A long trace as the lowest and highest value of each stretch, so that no spike is lost."""
    if len(x) <= MOST_POINTS:
        return x, y
    starts = np.linspace(0, len(x), MOST_POINTS // 2, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()
