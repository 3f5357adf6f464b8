"""What each kind of reader gives: columns of numbers under the headers that the source has."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rigloop.logs.options import LogOptions
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

SECONDS = {
    name: seconds
    for seconds, names in {
        1.0: "s sec secs second seconds sekunde sekunden",
        1e-3: "ms msec millis millisecond milliseconds",
        1e-6: "us µs μs usec micros microsecond microseconds",
        1e-9: "ns nsec nanos nanosecond nanoseconds",
        60.0: "min mins minute minutes minuten",
        3600.0: "h hr hour hours stunden",
        86400.0: "day days",
    }.items()
    for name in names.split()
}
UNIT = re.compile(
    r"(?:[kmcuµμn]?(?:s|m|g|V|A|W|N|Nm|Hz|Pa|rad|T|J)|deg|°[CF]?|degC|K|%|-|rpm|revs?|lbs?|bar|volts?|amps?"
    r"|counts?|ticks?|steps?|px)(?:[/*·]\w+)?(?:\^?[23²³])?",
    re.IGNORECASE,
)
# "x (m)", "x [m]" or "x / m". A number in brackets is an index.
HEADER_WITH_UNIT = re.compile(r"(.+?)\s*(?:\(([^()]*[^\d()][^()]*)\)|\[([^][]*[^\d\][][^][]*)\]| / (\S+))")


@dataclass
class Column:
    header: str
    values: Array
    unit: str = ""
    is_clock: bool = False  # read from dates or times of day, into seconds
    is_count: bool = False  # stored as integers, or written with no decimal mark
    words: Sequence[str] = ()  # its cells, if none is a number
    variable: str = ""  # the array that it is a column of


@dataclass
class Table:
    source: str
    columns: list[Column]
    lines: Array | None = None
    notes: list[str] = field(default_factory=list)
    constants: dict[str, float] = field(default_factory=dict)  # single numbers stored beside the columns
    stamps_s: Array | None = None  # from outside the columns, such as a serial monitor's clock


def chosen_parts(source: str, kind: str, names: Sequence[str], options: LogOptions) -> list[str]:
    """The variables, sheets or topics that `--variables` names, or all. `a` stands for `a.b` and `a.c`."""
    chosen = []
    for wanted in options.variables:
        inside = [name for name in names if name.startswith(f"{wanted}.")]
        if not (found := [wanted] if wanted in names else inside):
            raise UserError(f"{source} has no {kind} {wanted!r}. {suggest(wanted, names)}")
        chosen += found
    return chosen or list(names)


def one_kind(source: str, tables: list[Table], parts: Sequence[str]) -> list[Table]:
    """Parts of a file are recordings of one rig only if they have the same columns."""
    if not tables:
        raise UserError(f"{source} holds no rows of numbers. Check that the recording was saved.")
    if len({tuple(column.header for column in table.columns) for table in tables}) > 1:
        remedy = f"Choose with --variables from: {', '.join(parts)}." if parts else "Save them apart."
        raise UserError(f"{source} holds tables with different columns. {remedy}")
    return tables


def default_headers(count: int) -> list[str]:
    return [f"c{i + 1}" for i in range(count)]


def skipped_note(numbers: Sequence[int]) -> list[str]:
    listed = ", ".join(map(str, numbers[:8])) + (", .." if len(numbers) > 8 else "")
    if len(numbers) == 1:
        return [f"Skipped line {listed}, which holds no whole row."]
    return [f"Skipped {len(numbers):,} lines that hold no whole row: {listed}."] if numbers else []


def is_unit(text: str) -> bool:
    bracketed = text[:1] + text[-1:] in ("()", "[]")
    return bracketed or text.lower() in SECONDS or bool(UNIT.fullmatch(text))


def name_and_unit(header: str) -> tuple[str, str]:
    match = HEADER_WITH_UNIT.fullmatch(header) if len(header) < 200 else None
    return (match[1], match[match.lastindex or 0].strip()) if match else (header, "")
