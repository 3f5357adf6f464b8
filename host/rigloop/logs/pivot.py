"""Tables with a row for each joint or signal, as tables with a column for each."""

import re
from dataclasses import replace

import numpy as np

from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.streams import Stream, merged
from rigloop.logs.table import Column, Table, name_and_unit
from rigloop.logs.timebase import time_column
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

KINDS = "joint|signal|channel|variable|sensor|topic|motor|servo|axis|field|metric|series|tag|key|quantity"
KEY_HEADER = re.compile(rf"(?:{KINDS})?(?:name|id|index)?")
FEWEST_ROWS = 3  # for each label, on average


def pivoted(table: Table, options: LogOptions) -> Table:
    if not (keys := _keys(table, options)):
        return table
    labels = [".".join(parts) for parts in zip(*map(_labels, keys), strict=True)]
    names, firsts, owners = np.unique(labels, return_index=True, return_inverse=True)
    check_size(table.source, 1, len(names))
    rows = {str(names[i]): np.flatnonzero(owners == i) for i in np.argsort(firsts)}
    units = next((each.words for each in table.columns if _word(each) in ("unit", "units")), ())
    numbers = [c for c in table.columns if not c.words and not any(c is key for key in keys)]
    # Within one label the time rises, as a time column must.
    one = Table(table.source, [replace(c, values=c.values[max(rows.values(), key=len)]) for c in numbers])
    time = time_column(one, None if options.time == "none" else options.time)
    stamps = next((c.values for c, part in zip(numbers, one.columns, strict=True) if part is time), None)
    values = [c for c, part in zip(numbers, one.columns, strict=True) if part is not time]

    streams = []
    for label, own in rows.items():
        columns = []
        for column in values:
            name, unit = name_and_unit(column.header)
            unit = column.unit or unit or (units[own[0]] if units and not values[1:] else "")
            columns.append(Column(f"{label}.{name}" if values[1:] else label, column.values[own], unit))
        streams.append(Stream(np.arange(len(own)) if stamps is None else stamps[own], columns))
    if stamps is None and np.ptp([len(own) for own in rows.values()]) > 1:
        raise UserError(
            f"{table.source}: its signals have different numbers of rows, and no time. Name it with --time."
        )
    wide = merged(table.source, streams, time)
    note = f"Each {' and '.join(repr(key.header) for key in keys)} has channels of its own; see --pivot."
    columns = wide.columns[time is None :]
    return Table(table.source, columns, None, [*table.notes, note, *wide.notes], table.constants)


def _keys(table: Table, options: LogOptions) -> list[Column]:
    headers = [column.header for column in table.columns]
    if options.pivot is None:
        return [c for c in table.columns if c.header != options.split and _is_key(c, table)]
    if options.pivot not in (*headers, "none"):
        raise UserError(f"{table.source} has no column {options.pivot!r}. {suggest(options.pivot, headers)}")
    return [column for column in table.columns if column.header == options.pivot]


def _is_key(column: Column, table: Table) -> bool:
    """Whether its labels take turns. A mode or a state stays the same for many rows, and is none."""
    is_named = bool(_word(column) and KEY_HEADER.fullmatch(_word(column)))
    if not (column.words or is_named) or _word(column) in ("unit", "units"):
        return False
    labels = np.asarray(column.words or column.values)
    count = len(np.unique(labels))
    if not 1 < count <= len(labels) / FEWEST_ROWS or (column.words and "" in labels):
        return False
    changes = labels[1:] != labels[:-1]
    time = time_column(table, None)
    stalls = np.zeros_like(changes) if time is None else np.diff(time.values) <= 0
    if column.words and not is_named:
        return _are_in_turn(labels, count) or (stalls.mean() > 0.25 and changes[stalls].all())
    if column.words:
        return bool(changes.mean() > 0.1 or (stalls & changes).any())
    return _are_in_turn(labels, count) and bool(stalls.mean() > 0.25 or _word(column).endswith("id"))


def _are_in_turn(labels: Array, count: int) -> bool:
    return bool(np.mean(labels[1:] != labels[:-1]) > 0.9 and np.mean(labels[count:] == labels[:-count]) > 0.9)


def _word(column: Column) -> str:
    return re.sub(r"[\W_]", "", column.header.lower())


def _labels(key: Column) -> list[str]:
    return list(key.words) or [f"{key.header}{value:g}" for value in key.values]
