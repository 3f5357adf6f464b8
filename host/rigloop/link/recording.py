"""A run's samples as they come, their file, and how the run ended."""

import csv
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rigloop.files import PathLike
from rigloop.link.reference import Following
from rigloop.link.stream import Batch, Stream
from rigloop.logs import Log
from rigloop.logs.write import LOST_BEFORE, guarded
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array
from rigloop_kernels.samples import csv_lines, make_rows

GOOD_ENDS = ("finished", "stopped", "switch", "untethered")
ENDINGS = {
    "finished": "The run finished.",
    "stopped": "The host stopped the run.",
    "switch": "The release switch stopped the run.",
    "untethered": "The trial goes on without the cable. Fetch its log with `rigloop run RIG --download`.",
    "limit": "{channel} reached its limit, or was about to. Move the rig back, and drive it more gently.",
    "not_finite": "{channel} was not a finite number (NaN). Check the controller, or the hook that gives it.",
    "overrun": "The device missed a deadline (overrun). Lower rate_hz, or use --precision fixed.",
    "command_expired": "A streamed command expired, and no other came. Check the cable, and the host's load.",
    "host_silent": "The device stopped because the host was silent. Check the cable, and the host's load.",
    "sensor_lost": "{channel} stopped answering, or has nothing to measure. Check its wires, and its magnet "
    "or target.",
    "bad_pin": "A pin of {channel} lacks PWM or an interrupt of its own on this board. Use another pin.",
    "watchdog": "The firmware hung, and its watchdog reset the device. Check the hooks.",
    "brown_out": "The device was reset by a brown-out. Give the motors a supply of their own.",
    "reset": "The device was reset. Check its supply, and keep motor wires away from it.",
    "power_on": "The device was reset by a loss of power. Check its supply.",
    "no_response": "{channel} did not answer the drive, or went the wrong way. Check that it is plugged in, "
    "that nothing is stuck, and its sign with `rigloop check`.",
    "saturated": "The fixed-point model of {channel} left the range that it was calibrated for. Use float, "
    "or calibrate on a log with a wider range.",
    "link_lost": "The link was lost. The device stops its motors when it hears nothing. Check the cable.",
}


def names_a_channel(reason: str) -> bool:
    return "{channel}" in ENDINGS.get(reason, "")


def check_new_log(path: PathLike) -> Path:
    path = Path(path)
    if path.exists():
        raise UserError(f"{path} exists, and a recording is never overwritten. Give -o another name.")
    if path.suffix.lower() not in (".csv", ".txt", ".log", ""):
        raise UserError(f"A log is written as CSV while the rig runs. Name it {path.stem}.csv.")
    return path


class Recorder:
    """Keeps every sample, and with a path hands each batch to the system at once, so a crash loses none.

    The last column, `lost_before`, counts the samples that are missing before each row.
    Each batch is also published to `stream`. Without `keeps_rows`, only the last two stay in memory.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        rate_hz: float,
        every: int,
        path: PathLike | None = None,
        stream: Stream | None = None,
        keeps_rows: bool = True,
    ) -> None:
        self.channels, self.rate_hz, self.every = [*channels, Channel(LOST_BEFORE)], rate_hz, every
        self.lost = self.next_tick = 0
        self.recent: list[list[float]] = []  # the last two rows: the time, then the channels
        self._values = array("d")
        self._stream = stream
        self._keeps_rows = keeps_rows
        self._path = check_new_log(path) if path else None
        self._file = None
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("x", encoding="utf-8", newline="")
            csv.writer(self._file, lineterminator="\n").writerow(
                ["time", *(guarded(c.name) for c in self.channels)]
            )
            self._file.flush()  # the rows go straight to its buffer

    def add(self, samples: Iterable[tuple[int, list[float]]]) -> None:
        channels = len(self.channels) - 1
        rows, self.next_tick, lost = make_rows(samples, channels, self.next_tick, self.every, self.rate_hz)
        if not rows:
            return
        is_first = not self._values
        self._values.frombytes(rows)
        self.lost += lost
        width = channels + 2
        last = self._values[-2 * width :].tolist()
        self.recent = [last[:width], last[width:]] if len(last) > width else [last]
        if self._file:
            self._file.buffer.write(csv_lines(rows, channels))
            self._file.buffer.flush()
        if self._stream and self._stream.subscriptions:
            self._stream.publish(Batch(self.channels, np.frombuffer(rows).reshape(-1, width), is_first))
        if not self._keeps_rows:
            del self._values[: -2 * width]

    def rows(self) -> Array:
        return np.array(self._values).reshape(-1, 1 + len(self.channels))

    def close(self) -> Array:
        """All rows. A file without any is removed."""
        if self._file and self._path:
            self._file.close()
            if not self._values:
                self._path.unlink(missing_ok=True)
        return self.rows()


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    channels: Sequence[Channel]
    rows: Array  # the time, then the channels
    reason: str  # a key of ENDINGS
    channel: str = ""  # that the reason is about
    lost: int = 0  # samples
    missed_ticks: int = 0
    worst_tick_s: float = 0.0  # 0 on sim:native and sim:m4, whose code takes no time
    following: Following | None = None  # how near it kept to its set-points

    @property
    def ok(self) -> bool:
        return self.reason in GOOD_ENDS

    @property
    def message(self) -> str:
        return ENDINGS.get(self.reason, "The run ended.").format(channel=self.channel)

    @property
    def seconds(self) -> float:
        """The time of the last sample."""
        return float(self.rows[-1, 0]) if len(self.rows) else 0.0

    @cached_property
    def log(self) -> Log:
        columns = {channel.name: self.rows[:, 1 + i] for i, channel in enumerate(self.channels)}
        return Log("the recording", columns, self.rows[:, 0], {c.name: c.unit for c in self.channels})

    def as_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.rows),
            "seconds": self.seconds,
            "reason": self.reason,
            "fault": None if self.ok else self.reason,
            "channel": self.channel or None,
            "lost_frames": self.lost,
            "missed_ticks": self.missed_ticks,
            "worst_tick_s": self.worst_tick_s,
        } | ({"tracking": self.following.as_dict()} if self.following else {})

    def check(self) -> "Recording":
        """Raises if a fault ended the run."""
        if not self.ok:
            raise CheckError(
                f"After {self.seconds:g} s and {len(self.rows):,} samples: {self.message}", self.as_dict()
            )
        return self

    def __str__(self) -> str:
        counts = f"{len(self.rows):,} samples, {self.lost} lost, {self.missed_ticks} missed ticks"
        worst = f", longest tick {1e3 * self.worst_tick_s:.2f} ms" * bool(self.worst_tick_s)
        return f"{self.message} {counts}{worst}." + f" {self.following}" * bool(self.following)

    def __repr__(self) -> str:
        return f"<recording: {self}>"
