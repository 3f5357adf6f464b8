"""Teleplot's lines with times: `>name:milliseconds:value`, with more after `;` and a unit after `§`."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rigloop.logs.labelled import VALUE
from rigloop.logs.layout import sample_of
from rigloop.logs.streams import Stream, merged
from rigloop.logs.table import Column, Table, skipped_note

POINT = rf"\d+(?:\.\d+)?:(?:{VALUE})"
# With the flag xy, the two numbers are coordinates.
LINE = re.compile(rf">?([^\W\d][^:|]*):({POINT}(?:;{POINT})*);?(?:§([^|]*))?(?:\|(?!.*xy).*)?")


def read_teleplot(source: str, lines: Sequence[str]) -> Table | None:
    """None for any other text. Lines without times are labelled values."""
    sample = [line.strip() for line in sample_of(lines) if line.strip()]
    if 2 * sum(bool(LINE.fullmatch(line)) for line in sample) <= len(sample):
        return None
    points: dict[str, list[list[str]]] = defaultdict(list)
    units = {}
    skipped = []
    is_marked = 2 * sum(line.startswith(">") for line in sample) > len(sample)
    for number, line in enumerate(map(str.strip, lines), 1):
        if (match := LINE.fullmatch(line)) and line.startswith(">") == is_marked:
            points[match[1]] += [point.split(":") for point in match[2].replace(",", ".").split(";")]
            units[match[1]] = match[3] or ""
        elif line:
            skipped.append(number)
    streams = []
    for name, pairs in points.items():
        stamps_ms, values = np.char.replace(np.char.lower(pairs), "ovf", "nan").astype(float).T
        streams.append(Stream(stamps_ms, [Column(name, values, units[name])]))
    table = merged(source, streams, Column("time", np.empty(0), "ms"))
    table.notes += skipped_note(skipped)
    return table
