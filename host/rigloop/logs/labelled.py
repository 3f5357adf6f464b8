"""Captures whose values carry labels: `Current: 2.9 A, RPM: 0`, `x:1 y:2`, `a=1`, or one to a line."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rigloop.logs.cells import SUFFIX, decimal_mark, read_column
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.table import Table, skipped_note
from rigloop_codegen.errors import UserError

Pairs = list[tuple[str, str]]

VALUE = r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?|-?(?i:inf|nan|ovf)\b"
# A word after the number is its unit only if a separator or the line's end follows.
PAIR = re.compile(
    rf"[\s,;|>]*([^\W\d][^:=,;|\t]{{0,60}}?)\s*[:=]\s*((?:{VALUE})"
    rf"(?:(?:{SUFFIX})(?=[\s,;|]|$)| (?:{SUFFIX})(?= *(?:[,;|\t]|$)|  ))?)(?=[\s,;|]|$)"
)
FURTHER = re.compile(rf"[,;]?\s+({VALUE})(?=[\s,;|]|$)")  # of a vector, as in `acc: 1, 2, 3`
HEADING = re.compile(r"\s*([^\W\d][^:=,;|\t]{0,60}?)\s*:\s*")


def pairs_of(line: str) -> Pairs:
    """The line's labels and values, or nothing if it holds anything else."""
    pairs, end = [], 0
    while match := PAIR.match(line, end):
        label, values, end = match[1], [match[2]], match.end()
        while match := FURTHER.match(line, end):
            values.append(match[1])
            end = match.end()
        pairs += [(f"{label}[{i}]" if values[1:] else label, value) for i, value in enumerate(values)]
    return [] if line[end:].strip(" \t,;|") else pairs


def _qualified(parsed: list[tuple[int, Pairs]]) -> list[tuple[int, Pairs]]:
    """After `Gyro X: 1`, the label `Y` is `Gyro Y` if it also follows another, such as `Accel X`."""
    follows = Counter((pairs[0][0], label) for _, pairs in parsed for label, _ in pairs[1:])
    groups = {key: key[0].rpartition(" ")[0] for key, count in follows.items() if count > 2 and " " in key[0]}
    uses = Counter(label for _, label in groups)
    names = {key: f"{group} {key[1]}" for key, group in groups.items() if uses[key[1]] > 1}
    if not names:
        return parsed
    return [(n, [(names.get((pairs[0][0], label), label), x) for label, x in pairs]) for n, pairs in parsed]


def _nested(lines: Sequence[str]) -> list[tuple[int, Pairs]]:
    """Each line's number and pairs. A label that stands under several headings takes their names."""
    headings: list[tuple[int, str]] = []  # with their indents
    parsed = []
    for number, line in enumerate(lines, 1):
        indent = len(line) - len(line.lstrip())
        if heading := HEADING.fullmatch(line):
            headings = [*(each for each in headings if each[0] < indent), (indent, heading[1])]
        elif line.strip():
            headings = [each for each in headings if each[0] <= indent]
            parsed.append((number, "".join(f"{name}." for _, name in headings), pairs_of(line)))
    places = Counter((group, label) for _, group, pairs in parsed if group for label, _ in pairs)
    # A heading that is printed once is a start-up message.
    repeats = Counter(heading[1] for heading in map(HEADING.fullmatch, lines) if heading) if places else {}
    uses = Counter(label for group, label in places if repeats.get(group.split(".")[-2], 0) > 2)
    return [(n, [(group * (uses[label] > 1) + label, x) for label, x in pairs]) for n, group, pairs in parsed]


def read_labelled(source: str, lines: Sequence[str], options: LogOptions) -> Table:
    parsed = _qualified(_nested(lines))
    counts = Counter(label for _, pairs in parsed for label, _ in pairs)
    usual = {label for label, count in counts.items() if count >= max(counts.values()) / 2}
    # A label that is seen once or twice belongs to a start-up message or to a cut line.
    labels = [label for label, count in counts.items() if label in usual or count > 2]
    check_size(source, max(counts.values()), len(labels))
    records: list[dict[str, str]] = []
    starts: list[int] = []
    skipped = []
    for number, pairs in parsed:
        if not pairs or any(label not in labels for label, _ in pairs):
            skipped.append(number)
            continue
        if len(dict(pairs)) < len(pairs) and not options.skip_bad_lines:
            raise UserError(
                f"{source}, line {number} has the same label twice. Repair it, or pass --skip-bad-lines."
            )
        if not records or any(label in records[-1] for label, _ in pairs):
            records.append({})
            starts.append(number)
        records[-1].update(pairs)
    whole = [i for i, record in enumerate(records) if usual <= record.keys()] or [0, len(records) - 1]
    kept = slice(whole[0], whole[-1] + 1)
    skipped += starts[: kept.start] + starts[kept.stop :]
    records, starts = records[kept], starts[kept]
    cells = {label: [record.get(label, "") for record in records] for label in labels}
    mark = options.decimal or decimal_mark([cell for column in cells.values() for cell in column[:100]])
    columns = [
        read_column(label, column, mark, lambda row: f"{source}, line {starts[row]}")
        for label, column in cells.items()
    ]
    return Table(source, columns, np.array(starts), skipped_note(sorted(skipped)))
