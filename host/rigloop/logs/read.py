"""From files, folders, DataFrames and arrays to logs."""

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rigloop.files import PathLike
from rigloop.logs import binary, formats
from rigloop.logs.log import Log
from rigloop.logs.options import MAX_FILE_BYTES, LogKeywords, LogOptions, spell_out
from rigloop.logs.pivot import pivoted
from rigloop.logs.resample import resample
from rigloop.logs.streams import held
from rigloop.logs.table import Table, name_and_unit
from rigloop.logs.text import read_text
from rigloop.logs.timebase import find_time
from rigloop.logs.write import unguarded
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array


class Frame(Protocol):
    """A pandas DataFrame."""

    @property
    def iloc(self) -> object: ...


Source: TypeAlias = PathLike | Log | Frame | Mapping[str, ArrayLike] | Array  # a path may be a folder's
Sources: TypeAlias = Source | Sequence[Source]
LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".dat", ".lvm", ".asc", ".jsonl", *formats.MODULES)
ARCHIVE_SUFFIXES = (".gz", ".zip", ".bz2", ".xz", ".7z")

logger = logging.getLogger("rigloop.logs")


@spell_out
def read_log(source: Source, **options: Unpack[LogKeywords]) -> Log:
    """One recording. The keywords are the fields of `LogOptions`."""
    logs = read_logs(source, **options)
    if len(logs) > 1:
        raise UserError(f"{source} holds {len(logs)} recordings, and one is needed here. Give one file.")
    return logs[0]


@spell_out
def read_logs(sources: Sources, **options: Unpack[LogKeywords]) -> list[Log]:
    """Separate recordings, in order. The keywords are the fields of `LogOptions`."""
    logs = read_quietly(sources, **options)
    told = {note for source in _listed(sources) if isinstance(source, Log) for note in source.notes}
    for log in logs:
        for note in log.notes:
            if note not in told:
                logger.warning("%s: %s", log.source, note)
        told.update(log.notes)
    return logs


def read_quietly(sources: Sources, **options: Unpack[LogKeywords]) -> list[Log]:
    """As `read_logs`, for a caller that shows the logs' notes itself."""
    settings = LogOptions.of(options)
    logs: list[Log] = []
    for source in _listed(sources):
        if isinstance(source, Log):
            logs += _prepared(source, settings)
        else:
            logs += [log for table in _tables(source, settings) for log in _from_table(table, settings)]
    if not logs:
        raise UserError("No log was given. Give a file, a folder or a DataFrame.")
    return logs


def _listed(sources: Sources) -> Sequence[Source]:
    return sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]


def _tables(source: Source, options: LogOptions) -> list[Table]:
    if isinstance(source, Mapping):
        return binary.from_variables("the arrays", source, options)
    if isinstance(source, np.ndarray):
        return [binary.from_array("the array", source)]
    if hasattr(source, "iloc"):
        return [binary.from_frame("the DataFrame", source)]
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"A log is a path, a DataFrame, a dict of arrays or an array, not {type(source)}.")
    path = Path(source)
    if (path / "metadata.yaml").is_file():  # a ROS 2 bag
        return formats.read_format(path, "ros", options)
    if path.is_dir():
        return [table for file in _files_in(path) for table in _tables(file, options)]
    if not path.is_file():
        raise UserError(f"{path}: there is no such log. Check the path.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise UserError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Split it into files.")
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
        raise UserError(f"{path} is an archive. Unpack it.")
    module = formats.MODULES.get(path.suffix.lower())
    return formats.read_format(path, module, options) if module else read_text(path, options)


def _files_in(folder: Path) -> list[Path]:
    """JSON beside other logs is taken for their settings, and Excel marks an open workbook with ~$."""
    shown = [file for file in folder.iterdir() if not file.name.startswith((".", "~$"))]
    files = [file for file in shown if file.suffix.lower() in LOG_SUFFIXES]
    files = files or [file for file in shown if file.suffix.lower() == ".json"]
    if not files:
        raise UserError(f"{folder} holds no logs. They end in {', '.join(sorted(LOG_SUFFIXES))}.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))


def _from_table(table: Table, options: LogOptions) -> list[Log]:
    _name_columns(table, options.names)
    table = pivoted(table, options)
    _keep_channels(table)
    time_column, stamps_s = find_time(table, options)
    columns = [column for column in table.columns if column is not time_column]
    if not columns:
        raise UserError(f"{table.source} has nothing but its time. Check the file, or pass --delimiter.")
    counts = Counter(name_and_unit(column.header)[0] for column in table.columns)
    channels, units, aliases = {}, {}, {}
    for column in table.columns:
        name, unit = name_and_unit(column.header)
        name = name if counts[name] == 1 else column.header
        aliases[column.header] = aliases[name] = "time" if column is time_column else name
        if column is not time_column:
            channels[name], units[name] = column.values, column.unit or unit
    aliases = {header: name for header, name in aliases.items() if header not in channels}
    log = Log(table.source, channels, stamps_s, units, aliases, table.lines, tuple(table.notes))
    return _prepared(_without_holes(log, options), options)


def _name_columns(table: Table, names: Sequence[str]) -> None:
    if names:
        if len(names) != len(table.columns):
            raise UserError(
                f"{table.source} has {len(table.columns)} columns, and --names gives {len(names)}. "
                "Name every column, with an empty name for one to leave out."
            )
        table.columns = [
            replace(c, header=name) for c, name in zip(table.columns, names, strict=True) if name
        ]


def _keep_channels(table: Table) -> None:
    kept = []
    for column in table.columns:
        column.header = unguarded(column.header)
        present = ~np.isnan(column.values)
        if not present.any():
            table.notes.append(f"{column.header!r} holds no numbers, and is left out.")
        elif len(present) > 2 and not present[1:].any() and column.header.lower() in ("dt", "ts", "fs"):
            table.constants[column.header] = float(column.values[0])
        else:
            kept.append(column)
    table.columns = kept
    if not kept:
        raise UserError(f"{table.source} holds no rows of numbers. Check that the recording was saved.")
    for header, count in Counter(column.header for column in kept).items():
        if count > 1:
            raise UserError(f"{table.source} has {count} columns named {header!r}. Rename them with --names.")


def _without_holes(log: Log, options: LogOptions) -> Log:
    """Fills sparse rows, where each row holds one topic's message, and applies `--missing`."""
    if options.missing == "drop" and log.stamps_s is not None:
        log = _kept(log, np.isfinite(log.stamps_s), "a time")
    missing = np.column_stack([~np.isfinite(values) for values in log.channels.values()])
    if not missing.any():
        return log
    is_sparse = log.stamps_s is not None and _is_sparse(missing)
    if options.missing == "hold":
        rows = np.maximum.accumulate(np.where(missing, 0, np.arange(len(log))[:, None]), axis=0)
        filled = {name: values[rows[:, i]] for i, (name, values) in enumerate(log.channels.items())}
    elif is_sparse:
        filled = {
            name: held(log.time_s, np.flatnonzero(~holes), values)
            for (name, values), holes in zip(log.channels.items(), missing.T, strict=True)
        }
    if is_sparse or options.missing == "hold":
        log = replace(
            log, channels=filled, notes=(*log.notes, "Each empty cell holds its channel's last value.")
        )
        # Messages that share a stamp make one row.
        log = log.take(np.diff(log.time_s, append=np.inf) != 0) if is_sparse else log
        missing = np.column_stack([~np.isfinite(values) for values in log.channels.values()])
    if options.missing == "drop":
        lacking = [name for name, holes in zip(log.names, missing.T, strict=True) if holes.any()]
        return _kept(log, np.asarray(~missing.any(axis=1)), " or ".join(lacking))
    return log


def _is_sparse(missing: Array) -> bool:
    """Whether two channels or more keep coming and going, and hardly a row is whole while they do.

    Each is judged from its first value to its last, since a topic may start late or stop early.
    """
    has_begun = np.logical_or.accumulate(~missing)
    goes_on = np.logical_or.accumulate(~missing[::-1])[::-1]
    spans = has_begun & goes_on
    returns = (missing[:-1] & ~missing[1:]).sum(axis=0)
    holes = missing & spans
    is_thin = (returns > 2) & (holes.sum(axis=0) > 0.1 * spans.sum(axis=0))
    # A fast topic lacks few rows: those of the slow ones.
    in_turn = (~missing[:, is_thin]).any(axis=1)
    sparse = is_thin | (
        (returns > 2) & in_turn.any() & (holes[in_turn].sum(axis=0) > 0.9 * holes.sum(axis=0))
    )
    shared = spans[:, sparse].sum(axis=1) > 1
    return bool(shared.any() and missing[shared][:, sparse].any(axis=1).mean() > 0.9)


def _kept(log: Log, rows: Array, lacking: str) -> Log:
    note = f"Dropped {np.sum(~rows):,} of {len(log):,} rows, which lack {lacking}."
    return log if rows.all() else replace(log.take(rows), notes=(*log.notes, note))


def _prepared(log: Log, options: LogOptions) -> list[Log]:
    if options.rows is not None:
        if not (match := re.fullmatch(r"(-?\d+)?:(-?\d+)?", str(options.rows))):
            raise UserError(f"--rows takes START:STOP, such as 100:5000, not {options.rows!r}.")
        log = log.take(slice(*(int(end) if end else None for end in match.groups())))
    if not len(log):
        raise UserError(f"{log.source} has no rows left. Check --rows and --missing.")
    starts: Array = np.empty(0, dtype=int)
    if options.split:
        steps = np.diff(log.time_s if options.split == "time" else log[options.split])
        starts = 1 + np.flatnonzero(steps < 0 if options.split == "time" else steps)
    logs = []
    for piece in log.cut(starts):
        _check_time(piece)
        piece = piece.derive(map(_definition, options.derive))
        logs += resample(piece, options.resample) if options.resample else [piece]
    return logs


def _definition(text: str) -> tuple[str, str]:
    name, equals, formula = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise UserError(f"--derive takes NAME=FORMULA, not {text!r}.")
    return name, formula


def _check_time(log: Log) -> None:
    if log.stamps_s is None:
        return
    if not (known := np.isfinite(log.stamps_s)).all():
        raise UserError(f"{log.place(int(known.argmin()))} has no time. Repair it, or pass --missing drop.")
    if (stalls := np.flatnonzero(np.diff(log.stamps_s) <= 0)).size:
        before, after = log.stamps_s[stalls[0] : stalls[0] + 2]
        repeated = (
            "If a column says which joint or signal each row is of, name it with --pivot. If each row is a "
            "later sample than the one before, and the clock is only coarse, pass --time none with --dt."
            if len(stalls) > len(log) / 4
            else "Remove the row, or pass --time none with --dt."
        )
        cause, remedy = (
            (f"repeats the time {after:.12g} s", repeated)
            if before == after
            else (
                f"goes back from {before:.12g} s to {after:.12g} s",
                "If a new run starts, pass --split time.",
            )
        )
        raise UserError(f"{log.place(int(stalls[0]) + 1)} {cause}. {remedy}")
