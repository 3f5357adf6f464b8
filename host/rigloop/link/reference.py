"""What a rig should do at each tick of a run, and how near it kept to that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from rigloop.logs import Log
from rigloop_codegen.channels import Channel
from rigloop_codegen.operations import Array

CLOSE_ROWS_S = 0.25  # rows of a log that are no further apart, or no more ticks, are samples of a curve
CLOSE_ROWS_TICKS = 10
JUMP = 4.0  # times the changes before and after it
LEAST_JUMP = 0.05  # of the column's range; a smaller one is rounding or noise
SETTLED_SHARE = 0.15  # of the time for which a step holds, at its end


@dataclass(frozen=True)
class ChannelError:
    rms: float
    largest: float
    relative: float | None  # the RMS over that of a moving reference about its mean


@dataclass(frozen=True)
class Following:
    """A moving reference is scored from `from_s` on. Steps are scored at the end of each."""

    reference: "Reference"
    errors: Mapping[str, ChannelError]

    def as_dict(self) -> dict[str, object]:
        errors = {name: asdict(error) for name, error in self.errors.items()}
        return {"from_s": self.reference.from_s, "errors": errors}

    def __str__(self) -> str:
        units = {each.name: f" {each.unit}".rstrip() for each in self.reference.channels}
        parts = [
            f"{name} {error.rms:.3g}{units[name]}"
            + ("" if error.relative is None else f" ({error.relative:.1%} of its reference)")
            for name, error in self.errors.items()
        ]
        when = f"from {self.reference.from_s:.3g} s on" if self.reference.is_moving else "as each step ends"
        return f"RMS error {when}: {', '.join(parts)}."


@dataclass(frozen=True)
class Reference:
    channels: Sequence[Channel]
    given: Sequence[str]  # the channels that the user gave values for; the others keep their defaults
    dt_s: float
    rows: Array  # for each tick; the last holds on
    jumps: Sequence[int]  # the rows that are steps from the one before
    is_moving: bool  # between the jumps
    from_s: float = 0.0  # when the rig has had the time to get to it

    def at(self, ticks: Array | int) -> Array:
        return np.asarray(self.rows[np.minimum(ticks, len(self.rows) - 1)])

    def errors(self, time_s: Array, values: Array) -> Array:
        """Of values[row, channel], by the shorter way round."""
        errors = values - self.at(np.round(time_s / self.dt_s).astype(int))
        for i, channel in enumerate(self.channels):
            if channel.wraps:
                errors[:, i] -= channel.turn * np.round(errors[:, i] / channel.turn)
        return np.asarray(errors)

    def is_scored(self, time_s: Array) -> Array:
        if self.is_moving:
            return np.asarray(time_s >= self.from_s - 1e-9)
        jumps_s = self.dt_s * np.array([0, *self.jumps])
        edges_s = np.append(jumps_s[jumps_s <= time_s[-1]], time_s[-1] + self.dt_s)
        step = np.searchsorted(edges_s, time_s + 1e-9) - 1
        left_s = edges_s[step + 1] - time_s
        is_late = left_s <= np.maximum(SETTLED_SHARE * np.diff(edges_s)[step], 1.5 * self.dt_s)
        return np.asarray(is_late)

    def following(self, log: Log) -> Following | None:
        """None if the log ends before anything is scored."""
        if not len(log) or not (scored := self.is_scored(log.time_s)).any():
            return None
        time_s = log.time_s[scored]
        errors = self.errors(time_s, log.columns([each.name for each in self.channels])[scored])
        wanted = self.at(np.round(time_s / self.dt_s).astype(int))
        found = {}
        for channel, error, column in zip(self.channels, errors.T, wanted.T, strict=True):
            if channel.name in self.given:
                rms = math.sqrt(np.mean(error**2))
                relative = rms / float(column.std()) if self.is_moving and np.ptp(column) else None
                found[channel.name] = ChannelError(rms, float(np.abs(error).max()), relative)
        return Following(self, found)


def sampled(
    times_s: Array, values: Array, channels: Sequence[Channel], dt_s: float, ticks: int, *, is_log: bool
) -> tuple[Array, list[int], bool]:
    """A reference's rows, its jumps and whether it moves between them.

    A log's rows are joined by a curve, unless they are far apart or one change stands out.
    """
    values = values.copy()
    is_close = is_log & (np.diff(times_s) <= max(CLOSE_ROWS_S, CLOSE_ROWS_TICKS * dt_s) + 1e-9)
    for i, channel in enumerate(channels):
        if channel.wraps:
            laps = np.round(np.diff(values[:, i]) / channel.turn) * is_close
            values[1:, i] -= channel.turn * np.cumsum(laps)
    changes = np.abs(np.diff(values, axis=0))
    around = np.pad(changes, ((1, 1), (0, 0)))
    is_large = changes > LEAST_JUMP * np.ptp(values, axis=0)
    stands_out = (is_large & (changes > JUMP * np.maximum(around[:-2], around[2:]))).any(axis=1)
    is_jump = np.where(is_close, stands_out, changes.any(axis=1))

    at_s = dt_s * np.arange(ticks)
    rows = values[np.searchsorted(times_s, at_s + 1e-9) - 1]
    is_moving = False
    for part in np.split(np.arange(len(times_s)), 1 + np.flatnonzero(is_jump | ~is_close)):
        if np.ptp(values[part], axis=0).any():
            from scipy.interpolate import CubicSpline

            inside = slice(*np.searchsorted(at_s, times_s[part[[0, -1]]] - 1e-9))
            curve = CubicSpline(times_s[part], values[part])(at_s[inside])
            # A spline rings at a corner, and a set-point that was meant to stay within limits must.
            rows[inside] = curve.clip(values[part].min(axis=0), values[part].max(axis=0))
            is_moving = True
    jumps = np.unique(np.searchsorted(at_s, times_s[1:][is_jump] - 1e-9))
    return rows, jumps[(jumps > 0) & (jumps < ticks)].tolist(), is_moving
