"""One recording."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rigloop.logs.formulas import channels_read, evaluate, spans_rows
from rigloop.units import SAME, match
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

RATE_TOLERANCE = 0.01  # twice what a ceramic resonator may be off by
ROUND_STEP_SHARE, LOST_ROW_STEPS = 0.005, 1.9
FEWEST_WHOLE_ROWS = 20  # that show a step
GAP_STEPS = 5  # a step this many times the median is a gap in the recording


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Channels of equal length. A value that the source lacks is NaN, and `columns` refuses it."""

    source: str
    channels: Mapping[str, Array]
    stamps_s: Array | None = None
    units: Mapping[str, str] = field(default_factory=dict)  # of every channel; "" where it is not known
    aliases: Mapping[str, str] = field(default_factory=dict)  # the names that whole headers stand for
    lines: Array | None = None  # each row's line in a text file
    notes: tuple[str, ...] = ()  # what the reader skipped or assumed
    derived: tuple[tuple[str, str], ...] = ()  # the names and formulas of the channels that were added

    def __len__(self) -> int:
        return len(next(iter(self.channels.values())))

    def __repr__(self) -> str:
        return f"<log {self.source}: {len(self):,} rows of {', '.join(self.names)}>"

    def __getitem__(self, name: str) -> Array:
        """A channel, or a formula of channels, with NaN where it has no value."""
        if name in self.channels:
            return self.channels[name]
        known = {} if self.stamps_s is None else {"time": self.stamps_s}
        known |= self.channels
        known |= {header: known[channel] for header, channel in self.aliases.items()}
        values = known[name] if name in known else evaluate(name, known, lambda: self.time_s)
        if values is None:
            raise UserError(f"{self.source} has no column {name!r}. {suggest(name, self.channels)}")
        return values

    def __contains__(self, name: str) -> bool:
        try:
            self[name]
        except UserError:
            return False
        return True

    @property
    def names(self) -> list[str]:
        return list(self.channels)

    @property
    def has_time(self) -> bool:
        return self.stamps_s is not None and len(self) > 1

    @property
    def time_s(self) -> Array:
        if self.stamps_s is None:
            raise UserError(
                f"{self.source} has no time column. Name it with --time, or give the step with --dt."
            )
        return self.stamps_s

    @cached_property
    def dt_s(self) -> float:
        """The usual step. Coarse stamps bias the median, as `millis()` at 300 Hz gives 3, 3, 4."""
        if len(self.time_s) < 2:
            raise UserError(f"{self.source} has a single row, so it has no time step. Record for longer.")
        # A sparse log has fewer rows a second before a topic starts, and after it stops.
        if any(np.isnan(values[[0, -1]]).any() for values in self.channels.values()):
            whole = self.take(self.span(self.names))
            if FEWEST_WHOLE_ROWS <= len(whole) < len(self):
                return whole.dt_s
        steps = np.diff(self.time_s)
        median_s = median_step_s([self])
        shortest_s = float(np.quantile(steps, 0.1))
        if 0 < shortest_s < median_s / 1.5 and _are_multiples(steps / shortest_s):  # most rows were lost
            median_s = float(f"{np.median(steps[steps < 1.5 * shortest_s]):.6g}")
        mean_s = float(steps[steps < LOST_ROW_STEPS * median_s].mean()) if median_s > 0 else median_s
        return median_s if abs(mean_s - median_s) <= ROUND_STEP_SHARE * median_s else float(f"{mean_s:.4g}")

    def unit(self, name: str) -> str:
        """Of a channel, under either of its names. A formula has none."""
        return self.units.get(self.aliases.get(name, name), "")

    def channel(self, name: str) -> Channel:
        """A channel, or a formula."""
        is_logged = name in self.channels or name in self.aliases or name == "time"
        return Channel(name, self.unit(name), formula=dict(self.derived).get(name, "" if is_logged else name))

    def sources(self, names: Iterable[str]) -> list[Channel]:
        """The logged channels that these channels or formulas are computed from."""
        formulas = dict(self.derived)
        known = [*self.channels, *self.aliases]
        pending = list(names)
        found = []
        seen = set()
        while pending:
            name = pending.pop(0)
            if name not in seen:
                seen.add(name)
                if name in known and name not in formulas:
                    found.append(Channel(name, self.unit(name)))
                else:
                    pending += channels_read(formulas.get(name, name), known)
        return found

    def depends_on_step(self, names: Iterable[str]) -> bool:
        """Whether a formula among them, or a derived channel, reads other rows."""
        return any(map(spans_rows, self.formulas(names)))

    def formulas(self, names: Iterable[str]) -> list[str]:
        """These names, and the formulas of the derived channels that they use."""
        texts = list(names)
        for name, formula in reversed(self.derived):
            if any(name in channels_read(text, self.channels) for text in texts):
                texts.append(formula)
        return texts

    def in_units(self, channels: Iterable[Channel], owner: str) -> "Log":
        """With these channels in their owner's units, and the derived ones computed from that."""
        log = self
        for channel in channels:
            name = self.aliases.get(channel.name, channel.name)
            convert = match(Channel(name, log.unit(name)), self.source, channel, owner)
            if convert != SAME:
                converted = {**log.channels, name: convert(log[name])}
                log = replace(log, channels=converted, units={**log.units, name: channel.unit})
        return log if log is self else log.rederived()

    def rederived(self) -> "Log":
        """With its derived channels computed anew, from its rows as they now are."""
        names = [name for name, _ in self.derived]
        # One that took a logged channel's place cannot be computed again.
        again = [
            (n, f)
            for n, f in self.derived
            if n not in channels_read(f, self.channels) and names.count(n) == 1
        ]
        return replace(self.derive(again), derived=self.derived)

    def columns(self, names: Iterable[str], rows: slice = slice(None)) -> Array:
        """Finite values[rows, names]."""
        names, numbers = list(names), range(len(self))[rows]
        values = np.empty((len(numbers), len(names)))
        for i, name in enumerate(names):
            values[:, i] = column = self[name][rows]
            if not (finite := np.isfinite(column)).all():
                raise UserError(
                    f"{self.place(numbers[finite.argmin()])}: {name!r} is missing (NaN) or infinite, "
                    f"in {(~finite).sum():,} of {len(numbers):,} rows. Repair the log, or pass "
                    "--missing hold or --missing drop."
                )
        return values

    def place(self, row: int) -> str:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}, {where}"

    def derive(self, definitions: Iterable[tuple[str, str]]) -> "Log":
        """With a channel for each name and formula. A formula may use the channels before it."""
        log = self
        for name, formula in definitions:
            channels, units = {**log.channels, name: log[formula]}, {**log.units, name: ""}
            log = replace(log, channels=channels, units=units, derived=(*log.derived, (name, formula)))
        return log

    def take(self, rows: slice | Array) -> "Log":
        return replace(
            self,
            channels={name: values[rows] for name, values in self.channels.items()},
            stamps_s=None if self.stamps_s is None else self.stamps_s[rows],
            lines=None if self.lines is None else self.lines[rows],
        )

    def span(self, names: Iterable[str]) -> slice:
        """The rows from the first to the last in which all these channels have a value."""
        present = np.ones(len(self), dtype=bool)
        for name in names:
            present &= ~np.isnan(self[name])
        return slice(int(present.argmax()), len(self) - int(present[::-1].argmax()))

    def select(self, names: Iterable[str]) -> "Log":
        """Just these channels or formulas, over their `span`."""
        channels = {name: self[name] for name in names}
        units = {name: self.unit(name) for name in channels}
        chosen = Log(self.source, channels, self.stamps_s, units, lines=self.lines, notes=self.notes)
        return chosen.take(chosen.span(channels))

    def stretches(self, names: Sequence[str]) -> list["Log"]:
        """As `select`, between the gaps, and without the rows in which a formula reaches across one."""
        if not self.gaps().size:
            return [self.select(names)]
        # The values are the whole log's, so that an unwrapped angle keeps its turns.
        whole = replace(self, channels={**self.channels, **{name: self[name] for name in names}})
        return [whole.take(rows).select(names) for _, rows in self.between_gaps(names)] or [
            self.select(names)
        ]

    def between_gaps(self, names: Sequence[str]) -> Iterator[tuple[slice, slice]]:
        """The rows from each gap to the next, and those of them in which all the channels have a value."""
        edges = [0, *self.gaps().tolist(), len(self)]
        for start, stop in pairwise(edges):
            alone = self.take(slice(start, stop)).rederived() if len(edges) > 2 else self
            if len(edges) == 2 or not np.isnan([alone[name] for name in names]).any(axis=0).all():
                rows = alone.span(names)
                yield slice(start, stop), slice(start + rows.start, start + rows.stop)

    def gaps(self) -> Array:
        """The rows that follow a gap in time."""
        if not self.has_time:
            return np.empty(0, dtype=int)
        return 1 + np.flatnonzero(np.diff(self.time_s) > GAP_STEPS * self.dt_s)

    def cut(self, starts: Iterable[int]) -> list["Log"]:
        """Separate recordings, with a new one at each of these rows."""
        edges = [0, *starts, len(self)]
        return [self.take(slice(*ends)) for ends in pairwise(edges)] if len(edges) > 2 else [self]


def sources_of(logs: Iterable[Log]) -> list[str]:
    """The files that they came from, each once."""
    return list(dict.fromkeys(log.source for log in logs))


def median_step_s(logs: Sequence[Log]) -> float:
    """Rounded to the digits that the stamps hold, which for Unix times end at a microsecond."""
    steps = np.concatenate([log.time_s[1:] - log.time_s[:-1] for log in logs])
    middle = [(len(steps) - 1) // 2, len(steps) // 2]
    resolution_s = 4 * np.spacing(max(np.abs(log.time_s[[0, -1]]).max() for log in logs))
    median_s = float(np.partition(steps, middle)[middle].mean())
    return float(f"{round(median_s, -math.ceil(math.log10(resolution_s))) or median_s:.9g}")


def _are_multiples(steps: Array) -> bool:
    """Whether they are whole numbers, of more than the two sizes that coarse stamps give."""
    whole = np.rint(steps)
    return bool(np.mean(np.abs(steps - whole) < 0.1) > 0.95 and np.mean(whole >= 3) > 0.05)


def require_step(log: Log, dt_s: float, owner: str) -> None:
    if log.has_time and abs(log.dt_s / dt_s - 1) > RATE_TOLERANCE:
        raise UserError(
            f"{log.source} has a step of {log.dt_s:.4g} s, and {owner} one of {dt_s:.4g} s. "
            f"Pass --resample {1 / dt_s:.6g}, or check --time-unit."
        )
