"""CSV whose names stay text in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence

import numpy as np

from rigloop.files import PathLike, replacing
from rigloop_codegen.operations import Array

FORMULA_START = re.compile(r"'*[-=+@\t\r]")
LOST_BEFORE = "lost_before"  # the last column of what `run` records: how many rows the link lost
BLOCK_ROWS = 65_536


def guarded(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    name = " ".join(name.splitlines())
    return f"'{name}" if FORMULA_START.match(name) else name


def unguarded(header: str) -> str:
    return header[1:] if header[:1] == "'" and FORMULA_START.match(header) else header


def write_csv(path: PathLike, names: Sequence[str], rows: Array) -> None:
    """Every number keeps all its digits."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(map(guarded, names))
        for start in range(0, len(rows), BLOCK_ROWS):
            columns: Iterable[list[float]] = np.transpose(rows[start : start + BLOCK_ROWS]).tolist()
            cells = zip(*(map(repr, column) for column in columns), strict=True)
            file.write("\n".join(map(",".join, cells)) + "\n")
