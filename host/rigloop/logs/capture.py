"""What terminals and print statements put around a log's rows: time stamps, colours and brackets."""

import re
from collections.abc import Sequence

import numpy as np

from rigloop.logs.cells import clock_seconds
from rigloop.logs.layout import sample_of
from rigloop_codegen.operations import Array

CLOCK = r"(\d\d:\d\d:\d\d\.\d+)"
STAMP = re.compile(
    rf"{CLOCK} -?>(?: |$)|\[(?:\d{{4}}-\d\d-\d\d )?{CLOCK}\] ?"
)  # Arduino, PlatformIO, Tera Term
COLOUR = re.compile(r"\x1b\[[\d;]*m")
PRINTED = re.compile(r"\s*(?:[(\[{]([^()\[\]{}]*,[^()\[\]{}]*)[)\]}],?|b'(.*?)(?:\\r)?(?:\\n)?')\s*")


def unwrapped(lines: list[str]) -> tuple[list[str], list[str]]:
    """The bare lines, and each one's stamp. A capture without stamps has an empty list of them."""
    clock: list[str] = []
    if any("\x1b" in line for line in sample_of(lines)):
        lines = [COLOUR.sub("", line) for line in lines]
    if any(map(STAMP.match, sample_of(lines))):
        stamps = [STAMP.match(line) for line in lines]
        clock = [stamp[1] or stamp[2] if stamp else "" for stamp in stamps]
        lines = [line[stamp.end() :] if stamp else line for line, stamp in zip(lines, stamps, strict=True)]
    sample = [line for line in sample_of(lines) if line]
    if 2 * sum(bool(PRINTED.fullmatch(line)) for line in sample) > len(sample):  # tuples, bytes or JSON
        lines = [_contents(line) for line in lines]
    return lines, clock


def _contents(line: str) -> str:
    printed = PRINTED.fullmatch(line)
    return re.sub("[\"']", "", printed[1] or printed[2]).replace("\\t", "\t") if printed else line


def row_times(clock: Sequence[str]) -> Array | None:
    """A serial monitor stamps a whole burst of lines alike, so the rows of a burst are spread out."""
    if not any(clock):
        return None
    seconds, rows = clock_seconds(clock), np.arange(len(clock))
    last = np.flatnonzero((np.diff(seconds, append=np.inf) != 0) & ~np.isnan(seconds))
    step_s = (seconds[last[-1]] - seconds[last[0]]) / max(last[-1] - last[0], 1)
    spread: Array = np.interp(rows, last, seconds[last]) + step_s * (rows - np.clip(rows, last[0], last[-1]))
    return spread
