"""From the text of one column's cells to numbers."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from rigloop.logs.table import Column
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

NUMBER = r"[-+−]?(?:(?:\d+(?:[.,'’ \xa0\u202f]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?|(?i:inf|nan)\b)"  # noqa: RUF001
SUFFIX = r"[^\W\d_][\w/^²³]{0,7}|%|°[CF]?"
QUANTITY = re.compile(rf"({NUMBER})\s?({SUFFIX})?")
CLOCK = re.compile(r"(?:0 days )?(?:(\d+):)?(\d\d?):(\d\d(?:[.,]\d+)?)(?: ?([AaPp])[Mm])?")
DATE = re.compile(
    r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"(?:,?[ T]\d\d?:\d\d.*)?"
)
HEXADECIMAL = re.compile(r"0[xX][\da-fA-F]{1,16}")
LEDGER_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")  # (1.5) or 1.5-
MISSING = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "null", "none", "nat"})
TRUTH = {"true": 1.0, "false": 0.0}
COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WITHOUT_GROUPING = str.maketrans({"−": "-"} | dict.fromkeys("'’ \xa0\u202f"))  # noqa: RUF001
OTHER_MARK = {".": ",", ",": "."}
DAY_S = 86_400
BLOCK_CELLS = 2048  # an odd cell sends only its own block the slow way


def _plain(cell: str) -> str:
    if HEXADECIMAL.fullmatch(cell):
        return str(int(cell, 16))
    negative = LEDGER_NEGATIVE.fullmatch(cell)
    return (
        f"-{negative[1] or negative[2]}" if negative else cell.replace("\uff0e", ".").replace("\uff0d", "-")
    )


def is_value(cell: str) -> bool:
    cell, patterns = _plain(cell), (QUANTITY, CLOCK, DATE)
    return len(cell) < 64 and (any(p.fullmatch(cell) for p in patterns) or cell.lower() in TRUTH)


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_value(cell)


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that these numbers show to be the decimal one. 1,234 and 1.234 show nothing."""
    votes: Counter[str] = Counter()
    for cell in cells:
        match = QUANTITY.fullmatch(cell)
        if match and not COULD_BE_THOUSANDS.fullmatch(match[1]) and (marks := re.findall("[.,]", match[1])):
            votes[OTHER_MARK[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]] += 1
    return max(votes, key=votes.__getitem__, default=None)


def ambiguous(place: str, cell: str) -> UserError:
    return UserError(
        f"{place}: {cell!r} could have a decimal mark or a thousands separator. "
        "Name the decimal mark, a comma or a point, with --decimal."
    )


def read_column(header: str, cells: Sequence[str], mark: str | None, place: Callable[[int], str]) -> Column:
    """`mark` is the file's decimal mark, if it is known. Cells that hold no number become NaN."""
    first = cells[0] if cells and is_value(cells[0]) else next(filter(is_value, dict.fromkeys(cells)), "")
    if not first:
        return Column(header, np.full(len(cells), np.nan), words=cells)
    if CLOCK.fullmatch(first):
        return Column(header, clock_seconds(cells), "s", is_clock=True)
    if DATE.fullmatch(first) and not QUANTITY.fullmatch(first):
        return Column(header, _date_seconds(cells, place), "s", is_clock=True)
    mark = decimal_mark(cells[:: len(cells) // 200 + 1]) or mark
    values, unit = np.full(len(cells), np.nan), None
    for start in range(0, len(cells), BLOCK_CELLS):
        block = slice(start, start + BLOCK_CELLS)
        if unit or (plain := _plain_numbers(cells[block], mark)) is None:
            unit = _read_each(header, cells, block, values, mark, unit, place)
        else:
            values[block], unit = plain, unit if np.isnan(plain).all() else ""
    return Column(header, values, unit or "", is_count=first.isdigit())


def _plain_numbers(cells: Sequence[str], mark: str | None) -> Array | None:
    joined = "\n".join(cells)
    if "_" in joined or (mark == "," and "." in joined):
        return None
    cells = joined.replace(",", ".").split("\n") if mark == "," else cells
    try:
        return np.array([cell or "nan" for cell in cells], dtype=np.float64)
    except ValueError:
        return None


def _read_each(
    header: str,
    cells: Sequence[str],
    rows: slice,
    values: Array,
    mark: str | None,
    unit: str | None,
    place: Callable[[int], str],
) -> str | None:
    """Fills in the values of these rows, and gives the column's unit so far."""
    for row, cell in enumerate(map(_plain, cells[rows]), rows.start):
        if not (match := QUANTITY.fullmatch(cell)):
            values[row] = TRUTH.get(cell.lower(), np.nan)
            continue
        number = match[1].translate(WITHOUT_GROUPING)
        # A lone mark can speak for itself. Several that go against the column's are two numbers run together.
        own_mark = decimal_mark([number])
        own_mark = (own_mark or mark) if own_mark and own_mark in number else (mark or own_mark)
        if own_mark is None and "," in number:
            raise ambiguous(place(row), cell)
        if unit is not None and unit != (match[2] or "") and number.lower().strip("+-") not in ("nan", "inf"):
            raise UserError(
                f"{place(row)}: {header!r} changes its unit from {unit!r} at {cell!r}. "
                "Write the whole column in one unit."
            )
        unit = (match[2] or "") if unit is None else unit
        try:
            values[row] = float(number.replace(OTHER_MARK[own_mark or "."], "").replace(",", "."))
        except ValueError:
            continue
    return unit


def clock_seconds(cells: Sequence[str]) -> Array:
    """Times of day, as seconds from the first. They may pass midnight."""
    seconds = np.full(len(cells), np.nan)
    period_s = DAY_S
    for row, cell in enumerate(cells):
        if match := CLOCK.fullmatch(cell):
            hours = int(match[1] or 0)
            if match[4]:
                hours = hours % 12 + 12 * (match[4] in "Pp")
            period_s = DAY_S if match[1] else 3600
            seconds[row] = 3600 * hours + 60 * int(match[2]) + float(match[3].replace(",", "."))
    known = ~np.isnan(seconds)
    seconds[known] += period_s * np.cumsum(np.diff(seconds[known], prepend=0) < -period_s / 2)
    return np.asarray(np.round(seconds - seconds[known][0], 9))


def _date_seconds(cells: Sequence[str], place: Callable[[int], str]) -> Array:
    import pandas as pd

    text = pd.Series(cells).str.replace(r"(?<=:\d\d),", ".", regex=True)
    is_iso = bool(text.str.match(r"\d{4}-").any())
    readings = []
    with warnings.catch_warnings(action="ignore"):
        for day_first in (False,) if is_iso else (False, True):
            form = "ISO8601" if is_iso else None
            dates = pd.to_datetime(text, format=form, dayfirst=day_first, utc=True, errors="coerce")
            readings.append((dates - dates.min()).dt.total_seconds().to_numpy())
    best = min(readings, key=lambda seconds: (np.isnan(seconds).sum(), np.nanmax([0, *seconds])))
    return np.array(best)
