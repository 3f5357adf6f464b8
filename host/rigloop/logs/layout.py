"""How a table of text is laid out: its delimiter, its columns, and the header above them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rigloop.logs.cells import is_text, is_value
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.table import default_headers, is_unit
from rigloop_codegen.errors import UserError

COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?])(#+|%+|//)")  # but not a spreadsheet's #DIV/0!
SPACE = " "
SAMPLE_LINES = 120
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACE}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int  # fields in a usual row
    numeric: tuple[int, ...]  # the columns that usually hold a value
    required: int  # a row with fewer fields has lost some

    def fields(self, line: str) -> list[str]:
        return split(line, self.delimiter)

    def is_row(self, fields: Sequence[str]) -> bool:
        cells = [fields[i] for i in self.numeric if i < len(fields)]
        return len(fields) >= self.required and any(map(is_value, cells)) and not any(map(is_text, cells))

    def is_message(self, fields: Sequence[str]) -> bool:
        cells = [cell for i, cell in enumerate(fields) if i in self.numeric or i >= self.width]
        return sum(map(is_text, cells)) > sum(map(is_value, cells))


def sample_of(lines: Sequence[str]) -> list[str]:
    """Lines from all over the file, in pairs so that alternating kinds are both seen."""
    stride = max(2, 2 * len(lines) // SAMPLE_LINES)
    return [line for start in range(0, len(lines), stride) for line in lines[start : start + 2]]


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACE:
        line = line.strip().replace("\t", SPACE)
    if '"' in line:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split() if delimiter == SPACE else line.split(delimiter)
    return [field.strip() for field in fields]


def find_layout(source: str, sample: Sequence[str], options: LogOptions) -> Layout:
    delimiter = DELIMITER_NAMES.get(options.delimiter or "", options.delimiter) or _delimiter(sample, options)
    if len(delimiter) != 1:
        raise UserError(f"--delimiter takes one character, tab or space, not {delimiter!r}.")
    check_size(source, 1, len(split(sample[-1], delimiter)))
    rows = [fields for line in sample if any(map(is_value, fields := split(line, delimiter)))]
    if not rows:
        raise UserError(f"{source} holds no rows of numbers. Check the file, or pass --delimiter.")
    widths = Counter(map(len, rows))
    width = len(options.names) if len(options.names) in widths else max(widths, key=lambda w: (widths[w], w))
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    numeric = tuple(i for i, cells in enumerate(columns) if _mostly(map(is_value, filter(None, cells))))
    filled = [i for i, cells in enumerate(columns) if _mostly(map(bool, cells))]
    return Layout(delimiter, width, numeric, 1 + max(filled, default=0))


def _mostly(truths: Iterable[bool]) -> bool:
    counts = Counter(truths)
    return counts[True] >= max(counts[False], 1)


def _delimiter(sample: Sequence[str], options: LogOptions) -> str:
    lines = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in sample]
    lines = [re.sub(r"(?<=[,;])\t", "", line) for line in lines]
    for delimiter in "\t;|":
        if _mostly(delimiter in line for line in lines):
            return delimiter
    spaced_decimal_commas = re.compile(r"[-+\d,eE]*\d( +[-+\d,eE]*\d)+")
    if options.decimal == "," and not any('"' in line for line in sample):
        return SPACE
    if all(re.fullmatch(r"[-+]?\d+(,\d+)?|\D.*", x) for x in lines) and re.search(r"\d,0\d", " ".join(lines)):
        return SPACE  # one column with decimal commas, since no whole number is written as 05
    if _mostly("," in line and not spaced_decimal_commas.fullmatch(line) for line in lines):
        return ","
    return SPACE


def find_header(
    source: str, above: Sequence[str], layout: Layout, named: bool
) -> tuple[list[str], list[str]]:
    """The headers and the units row, from the lines above the data. Both are empty where there is none."""
    candidates: list[list[str]] = []
    misfit = None
    for number, line in reversed(list(enumerate(above, 1))):
        fields = _header_fields(line, layout)
        if not any(fields) or all(re.fullmatch(r"[-=_:+ ]*", field) for field in fields):
            continue
        if not any(map(is_text, fields)):
            continue
        count = len(fields) - next(i for i, field in enumerate(reversed(fields)) if field)
        fits = count == layout.width if layout.delimiter == SPACE else count >= layout.required
        if fits or (len(fields) >= layout.required > 1 and not candidates and _is_units_row(fields)):
            candidates.append(fields)
        elif candidates:
            break
        elif count > 1 and layout.delimiter != SPACE and not COMMENT.match(line):
            misfit = misfit or (number, count)
        if len(candidates) == 2:
            break
    if misfit and not candidates and not named:
        raise UserError(
            f"{source}, line {misfit[0]} has {misfit[1]} names, but the rows have {layout.required} fields. "
            "Name every column with --names, or pass --delimiter and --decimal."
        )
    if len(candidates) == 2 and _is_units_row(candidates[0]):
        return candidates[1], [unit.strip("()[] ") for unit in candidates[0]]
    return (candidates[0] if candidates else []), []


def _header_fields(line: str, layout: Layout) -> list[str]:
    if comment := COMMENT.match(line):
        line = line[comment.end() :]
    if line.startswith("DEF="):  # CASSY Lab: DEF="Zeit" t / s
        line = line.removeprefix("DEF=").replace('"', "")
    fields = layout.fields(line)
    if layout.delimiter == SPACE and len(fields) != layout.width:
        for pattern in (r"\s*[,;\t]\s*", r"\s{2,}", r"\s+(?![(\[])"):
            if len(other := re.split(pattern, line.strip())) == layout.width:
                return other
    return fields


def _is_units_row(fields: Sequence[str]) -> bool:
    return _mostly(is_unit(field) for field in fields if is_text(field))


def fill_headers(headers: Sequence[str], width: int) -> list[str]:
    padded = [*headers, *[""] * width]
    return [given or default for given, default in zip(padded, default_headers(width), strict=False)]
