"""A table's whole rows. Messages and cut lines are skipped, and other damage is refused."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rigloop.logs.cells import is_text
from rigloop.logs.layout import COMMENT, SPACE, Layout, sample_of
from rigloop.logs.options import LogOptions
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

FEWEST_TO_COMPARE = 10  # rows, to tell that a column has a fixed count of decimals
FEWEST_FOR_ARROW = 50_000  # values; fewer are read in the time that importing it takes
Line = tuple[int, list[str]]  # its number and its fields


@dataclass
class Rows:
    """Each row is `width` cells joined by the delimiter. Inside a cell, a NUL stands for that character."""

    width: int
    delimiter: str
    texts: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # of the rows' lines
    skipped: list[int] = field(default_factory=list)

    def add(self, number: int, fields: list[str]) -> None:
        cells = (fields + [""] * self.width)[: self.width]
        self.texts.append(self.delimiter.join(cell.replace(self.delimiter, "\0") for cell in cells))
        self.numbers.append(number)

    def columns(self, stop: int | None = None) -> list[list[str]]:
        joined = self.delimiter.join(self.texts[:stop])
        cells = list(map(str.strip, joined.split(self.delimiter)))
        cells = [cell.replace("\0", self.delimiter) for cell in cells] if "\0" in joined else cells
        return [cells[i :: self.width] for i in range(self.width)]

    def plain_numbers(self, mark: str | None) -> list[Array] | None:
        """The quick way, for many rows in which every cell is a bare number or empty."""
        if len(self.texts) * self.width < FEWEST_FOR_ARROW or not self.delimiter.isascii():
            return None
        import pyarrow
        from pyarrow import csv

        names = [str(i) for i in range(self.width)]
        types = dict.fromkeys(names, pyarrow.float64())
        try:
            table = csv.read_csv(
                pyarrow.py_buffer("\n".join(self.texts).encode()),
                csv.ReadOptions(column_names=names, use_threads=False),
                csv.ParseOptions(delimiter=self.delimiter, quote_char=False, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=mark or "."),
            )
        except pyarrow.ArrowInvalid:
            return None
        tensors = [batch.to_tensor(null_to_nan=True, row_major=False) for batch in table.to_batches()]
        return list(np.concatenate([tensor.to_numpy().T for tensor in tensors], axis=1))


def whole_rows(
    source: str, lines: Sequence[str], first: int, layout: Layout, header_width: int, options: LogOptions
) -> Rows:
    """From the index `first` on. Only the odd lines are judged one by one; the rest pass in bulk."""
    rows = Rows(max(layout.width, header_width), layout.delimiter)
    filled = (i for i in range(len(lines) - 1, first - 1, -1) if _has_fields(layout.fields(lines[i])))
    last = next(filled, first)
    tail = None if header_width else _tail_of_a_number(lines[first:], layout)
    is_usual = _usual_row(layout.delimiter, rows.width, tail).fullmatch
    odd = [
        i
        for i, line in enumerate(lines[first:last], first)
        if options.reflow or '"' in line or not is_usual(line)
    ]
    found = [(i + 1, layout.fields(lines[i])) for i in (*odd, last)]
    if options.reflow:
        found = _reflowed([line for line in found if _has_fields(line[1])], rows.width)
    done = len(lines) if options.reflow else first
    for index, (number, fields) in enumerate(found):
        if run := lines[done : number - 1]:
            rows.texts += [SPACE.join(line.split()) for line in run] if layout.delimiter == SPACE else run
            rows.numbers += range(done + 1, number)
        done = max(done, number)
        if not _has_fields(fields):
            continue
        is_first, is_last = not (rows.numbers or rows.skipped), index == len(found) - 1
        is_short = len(fields) < layout.required
        is_total = is_last and 0 in layout.numeric and is_text(fields[0])
        is_cut = (is_short and (is_first or is_last)) or (tail and not is_short and tail.fullmatch(fields[0]))
        is_whole = not (is_short or is_cut or is_total or any(fields[rows.width :]))
        if is_whole and (fields[0][-1:].isdigit() or not layout.is_message(fields)):
            rows.add(number, fields)
            continue
        if is_first and header_width and is_short and sum(map(bool, fields + found[-1][1])) == layout.width:
            raise UserError(
                f"{source}, line {number} has {len(fields)} of the header's {rows.width} fields; the last "
                "line has the rest, so the lines break in mid-row and the columns are shifted. Pass --reflow "
                "to fill the rows field by field."
            )
        if not (is_cut or is_total or options.skip_bad_lines or layout.is_message(fields)):
            raise UserError(
                f"{source}, line {number} has {len(fields)} fields, where most lines have "
                f"{layout.width}: {lines[number - 1][:60]!r}. Repair it, or pass --skip-bad-lines."
            )
        rows.skipped.append(number)
    return rows


def last_value_is_cut(lines: Sequence[str], layout: Layout) -> bool:
    """Whether the lines stop inside a number: with no line end, and with fewer decimals than all before."""
    if not lines[-1].strip() or len(lines) < FEWEST_TO_COMPARE:
        return False
    *before, last = (len(_fraction("".join(layout.fields(line)[-1:]))) for line in lines[-200:])
    return len(set(before)) == 1 and last < before[0]


def _tail_of_a_number(lines: Sequence[str], layout: Layout) -> re.Pattern[str] | None:
    """What is left of a row's first number if a serial link lost its start, as 91 of -43.91.

    It shows only in a column that is padded with zeros to a fixed count of decimals.
    """
    starts = (fields[0] for line in sample_of(lines) if layout.is_row(fields := layout.fields(line)))
    fractions = [fraction for cell in starts if (fraction := _fraction(cell))]
    sizes, is_padded = {len(each) - 1 for each in fractions}, any(each[-1] == "0" for each in fractions)
    if len(fractions) < FEWEST_TO_COMPARE or len(sizes) > 1 or not is_padded or (decimals := sizes.pop()) < 2:
        return None
    return re.compile(rf"(?!0\b)\d{{1,{decimals}}}")


def _fraction(cell: str) -> str:
    """The decimal mark and all after it."""
    return match[0] if (match := re.search(r"[.,].*", cell)) else ""


def _usual_row(delimiter: str, width: int, tail: re.Pattern[str] | None) -> re.Pattern[str]:
    """A line of `width` fields, whose first field starts and ends as a number does."""
    gap = r"[ \t]++" if delimiter == SPACE else re.escape(delimiter)
    inside = r"\S" if delimiter == SPACE else f"[^{gap}]"
    uncut = rf"(?!{tail.pattern} *(?:{gap}|$))" if tail else ""
    rest = f"(?:{gap}{inside}{'++' if delimiter == SPACE else '*+'}){{{width - 1}}}"
    return re.compile(rf" *+{uncut}(?=[-+.\d]){inside}++(?<=\d){rest} *")


def _has_fields(fields: Sequence[str]) -> bool:
    return any(fields) and not COMMENT.match(fields[0])


def _reflowed(found: Sequence[Line], width: int) -> list[Line]:
    cells = [(number, cell) for number, fields in found for cell in fields if cell]
    return [(cells[i][0], [cell for _, cell in cells[i : i + width]]) for i in range(0, len(cells), width)]
