"""The bench's recordings, each a log with its notes beside it."""

import json
import math
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

import numpy as np

from rigloop.link.recording import Recorder
from rigloop.link.stream import Batch
from rigloop.logs import read_log
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

FOLDER = "logs"
NOTES = ".notes.jsonl"
MOST_SHOWN_ROWS = 100_000


class Take:
    """A recording in progress. It may span runs: the ticks between two count as lost rows."""

    def __init__(self, rig_folder: Path, channels: Sequence[Channel], rate_hz: float) -> None:
        stamp = f"{datetime.now():%Y-%m-%d-%H%M%S}"
        paths = (rig_folder / FOLDER / f"{stamp}{f'-{n}' * (n > 1)}.csv" for n in count(1))
        self.path = next(path for path in paths if not path.exists())
        self._recorder = Recorder(channels, rate_hz, 1, self.path, keeps_rows=False)
        self._first_tick: int | None = None

    @property
    def seconds(self) -> float:
        return self._recorder.next_tick / self._recorder.rate_hz

    def add(self, ticks: Sequence[int], values: Array) -> None:
        if self._first_tick is None:
            self._first_tick = ticks[0]
        own_ticks = [tick - self._first_tick for tick in ticks]
        self._recorder.add(zip(own_ticks, values.tolist(), strict=True))

    def note(self, text: str) -> None:
        with self.path.with_suffix(NOTES).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"time_s": self.seconds, "text": text}) + "\n")

    def close(self) -> None:
        self._recorder.close()


def stored_logs(rig_folder: Path) -> dict[str, Path]:
    """The latest first."""
    return {path.name: path for path in sorted((rig_folder / FOLDER).glob("*.csv"), reverse=True)}


def reopen(path: Path) -> tuple[Batch, list[dict[str, object]]]:
    """A log's samples and its notes."""
    log = read_log(path)
    rows = np.column_stack([log.time_s, *(log[name] for name in log.names)])
    return Batch([Channel(name) for name in log.names], _envelope(rows)), _notes(path.with_suffix(NOTES))


def _notes(path: Path) -> list[dict[str, object]]:
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.is_file() else []
    try:
        notes = [json.loads(line) for line in lines if line.strip()]
        return [{"time_s": float(note["time_s"]), "text": str(note["text"])} for note in notes]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f'Each line of {path} must be like {{"time_s": 1.5, "text": "a note"}}.') from error


def _envelope(rows: Array) -> Array:
    """Of a long log, the least and the greatest value in each stretch, so that no spike is hidden."""
    if len(rows) <= MOST_SHOWN_ROWS:
        return rows
    starts = np.arange(0, len(rows), math.ceil(2 * len(rows) / MOST_SHOWN_ROWS))
    ends = [np.fmin.reduceat(rows, starts), np.fmax.reduceat(rows, starts)]
    return np.stack(ends, axis=1).reshape(-1, rows.shape[1])
