"""Excel and ODS workbooks, through calamine. Titles, headers and units are found as they are in text."""

import datetime
import zipfile
from collections.abc import Sequence
from pathlib import Path

from python_calamine import CalamineWorkbook

from rigloop.logs.cells import is_value
from rigloop.logs.formats.arrays import check_unpacked_size
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.table import Table, chosen_parts, one_kind
from rigloop.logs.text import read_lines


def read(path: Path, options: LogOptions) -> list[Table]:
    if zipfile.is_zipfile(path):
        check_unpacked_size(path)
    tables = {}
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    for name in chosen_parts(str(path), "sheet", book.sheet_names, options):
        source = f"{path}[{name}]" if len(book.sheet_names) > 1 else str(path)
        sheet = book.get_sheet_by_name(name)
        check_size(source, sheet.height, sheet.width)
        columns = [_texts(cells) for cells in zip(*sheet.to_python(skip_empty_area=False), strict=True)]
        if any(is_value(cell) for cells in columns for cell in cells):
            lines = ["\t".join(row) for row in zip(*filter(any, columns), strict=True)]
            tables[name] = read_lines(source, [*lines, ""], options, delimiter="\t")
    return one_kind(str(path), list(tables.values()), list(tables))


def _texts(cells: Sequence[object]) -> list[str]:
    are_whole = all(cell.is_integer() for cell in cells if isinstance(cell, float))

    def text(cell: object) -> str:
        if isinstance(cell, float):  # with an exponent, so that 1.234 is never taken for thousands
            return f"{cell:.0f}" if are_whole else f"{cell:.16e}"
        if isinstance(cell, datetime.timedelta):
            return f"{cell.total_seconds():.16e} s"
        if isinstance(cell, datetime.date) and not isinstance(cell, datetime.datetime):
            return f"{cell} 00:00:00"
        return " ".join(str(cell).replace('"', "'").split())

    return [text(cell) for cell in cells]
