"""Logs saved as text: CSV and its kin, and serial captures."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rigloop.logs.capture import row_times, unwrapped
from rigloop.logs.cells import COULD_BE_THOUSANDS, ambiguous, decimal_mark, is_text, is_value, read_column
from rigloop.logs.documents import read_documents
from rigloop.logs.formats import lvm
from rigloop.logs.labelled import pairs_of, read_labelled
from rigloop.logs.layout import COMMENT, Layout, fill_headers, find_header, find_layout, sample_of
from rigloop.logs.options import MAX_LINE_CHARACTERS, LogOptions, check_size
from rigloop.logs.rows import Rows, last_value_is_cut, whole_rows
from rigloop.logs.table import Column, Table, is_unit, skipped_note
from rigloop.logs.teleplot import read_teleplot
from rigloop_codegen.errors import UserError

MARK_ROWS = 100  # that show the decimal mark


def read_text(path: Path, options: LogOptions) -> list[Table]:
    source = str(path)
    lines = _lines(path, options)
    if lines[0].lower().startswith(lvm.TITLE):
        return lvm.read_lvm(source, lines)
    if tables := read_documents(source, lines, options):
        return tables
    if max(map(len, lines)) > MAX_LINE_CHARACTERS:
        raise UserError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters. Save a row a line.")
    lines, clock = unwrapped(lines)
    table = read_teleplot(source, lines) or read_lines(source, lines, options)
    if any("\ufffd" in column.header + column.unit for column in table.columns) and not options.names:
        raise _not_decoded(path)
    if clock and table.lines is not None:
        table.stamps_s = row_times([clock[line - 1] for line in table.lines])
    return [table]


def read_lines(source: str, lines: list[str], options: LogOptions, delimiter: str | None = None) -> Table:
    sample = [line for line in sample_of(lines) if re.search(r"\d", line) and not COMMENT.match(line)]
    if not sample:
        raise UserError(f"{source} holds no rows of numbers. Check that the recording was saved.")
    if 2 * sum(bool(pairs_of(line)) for line in sample) > len(sample):
        return read_labelled(source, lines, options)
    options = replace(options, delimiter=delimiter or options.delimiter)
    return _read_table(source, lines, find_layout(source, sample, options), options)


def _lines(path: Path, options: LogOptions) -> list[str]:
    try:
        text = path.read_bytes().decode(options.encoding, errors="replace")
    except LookupError as error:
        raise UserError(f"--encoding: {error}. Try utf-8, utf-16 or cp1252.") from error
    if text[:1000].count("\0") > len(text[:1000]) / 4:
        raise _not_decoded(path)
    text = text.replace("\0", "").rstrip("\x1a")
    if not text or text.isspace():
        raise UserError(f"{path} is empty. Check that the recording was saved.")
    for line_end in ("\r\r\n", "\r\n", "\r") if "\r" in text else ():
        text = text.replace(line_end, "\n")
    return text.split("\n")


def _not_decoded(path: Path) -> UserError:
    return UserError(
        f"{path} is not UTF-8 text. Save it as UTF-8 CSV, or pass --encoding utf-16 or --encoding cp1252."
    )


def _read_table(source: str, lines: list[str], layout: Layout, options: LogOptions) -> Table:
    check_size(source, len(lines), layout.width)
    is_row = (not COMMENT.match(line) and layout.is_row(layout.fields(line)) for line in lines)
    first = next((i for i, found in enumerate(is_row) if found), None)
    if first is None:
        raise UserError(f"{source} holds no rows of numbers. Check the file, or pass --delimiter.")
    while first and _is_data(lines, first - 1, layout):
        first -= 1
    headers, units = find_header(source, lines[:first], layout, bool(options.names))
    numbered = [first + 1] if not headers and _is_numbering(lines[first : first + 2], layout) else []
    first += len(numbered)
    if layout.delimiter == ";" and not options.decimal:
        _require_decimal_mark(source, lines, first, layout)
    cut = [len(lines)] * last_value_is_cut(lines[first:], layout)
    rows = whole_rows(source, lines[: len(lines) - len(cut)], first, layout, len(headers), options)
    if not rows.numbers:
        raise UserError(f"{source} holds no whole row of numbers. Check the file, or pass --delimiter.")
    table = Table(source, [], np.array(rows.numbers), skipped_note(numbered + rows.skipped + cut))
    _read_columns(table, rows, headers, units, options)
    if units and {"Start", "Increment"} <= set(headers):  # Rigol oscilloscopes
        settings = dict(zip(headers, units, strict=False))
        with suppress(KeyError, ValueError):  # or channels that only share their names
            start_s, step_s = float(settings["Start"]), float(settings["Increment"])
            table.stamps_s = start_s + step_s * np.arange(len(rows.numbers))
    return table


def _is_data(lines: Sequence[str], index: int, layout: Layout) -> bool:
    """Whether a line above the first whole row is a damaged row, and not a header such as `time,1,2`."""
    fields = layout.fields(lines[index])
    cells = [cell for i, cell in enumerate(fields) if i in layout.numeric]
    if not any(map(is_value, cells)) or layout.is_message(fields) or COMMENT.match(lines[index]):
        return False
    above = (layout.fields(line) for line in lines[max(index - 3, 0) : index])
    return is_value(cells[0]) or any(
        all(map(is_text, row[: layout.required])) and len(row) >= layout.required for row in above
    )


def _is_numbering(lines: Sequence[str], layout: Layout) -> bool:
    """Whether the first line is 0,1,2 above rows of fractions: what pandas writes for unnamed columns."""
    names, below = layout.fields(lines[0]), layout.fields(lines[-1])
    numbers = [str(i) for i in range(len(names))]
    is_counted = names in (numbers, ["", *numbers[:-1]]) and len(names) > 2
    return is_counted and not any(cell.isdigit() for cell in below[names[0] == "" :])


def _require_decimal_mark(source: str, lines: Sequence[str], first: int, layout: Layout) -> None:
    """Where fields end in semicolons, a point may group thousands."""
    cells = [cell for line in sample_of(lines[first:]) for cell in layout.fields(line)]
    doubtful = next((cell for cell in cells if "." in cell and COULD_BE_THOUSANDS.fullmatch(cell)), None)
    if doubtful and decimal_mark(cells) is None:
        number = next(n for n, line in enumerate(lines, 1) if n > first and doubtful in line)
        raise ambiguous(f"{source}, line {number}", doubtful)


def _read_columns(
    table: Table, rows: Rows, headers: list[str], units: list[str], options: LogOptions
) -> None:
    mark = options.decimal or decimal_mark([cell for cells in rows.columns(MARK_ROWS) for cell in cells])
    plain = rows.plain_numbers(mark)
    columns = rows.columns(1 if plain else None)
    if columns[0][0] == "Record Length" and len(columns) > 4:  # Tektronix: settings stand beside the data
        settings = dict(zip(columns[0], columns[1], strict=True))
        headers = ["time (s)", f"{settings.get('Source', 'CH1')} ({settings.get('Vertical Units', 'V')})"]
        columns = columns[3:5]
    elif not (headers or options.names):
        labels, values = columns[::2], columns[1::2]
        if len(labels) == len(values) > 1 and all(map(_is_one_word, labels)):  # x 1 y 2
            headers, columns = [cells[0] for cells in labels], values
        else:
            table.notes.insert(
                0, "There is no header, so the columns are c1, c2, ..; name them with --names."
            )
    names = fill_headers(headers, len(columns))
    for i, (name, cells) in enumerate(zip(names, columns, strict=True)):
        unit = units[i] if i < len(units) and is_text(units[i]) else ""
        if plain:
            column = Column(name, plain[i], unit, is_count=cells[0].isdigit())
            table.columns += [] if np.isnan(plain[i]).all() else [column]
        elif table.columns and is_unit(cells[0]) and _is_one_word(cells):
            table.columns[-1].unit = cells[0]
        elif any(cells):
            column = read_column(name, cells, mark, lambda row: f"{table.source}, line {rows.numbers[row]}")
            column.unit = column.unit or unit
            table.columns.append(column)
            missing = np.isnan(column.values)
            words = (row for row in np.flatnonzero(missing).tolist() if cells[row] and is_text(cells[row]))
            if not missing.all() and (row := next(words, None)) is not None:
                table.notes.append(
                    f"Line {rows.numbers[row]}: {cells[row]!r} in {name!r} is read as missing."
                )


def _is_one_word(cells: list[str]) -> bool:
    return is_text(cells[0]) and cells.count(cells[0]) == len(cells)
