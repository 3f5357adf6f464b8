"""Text that a parser reads: JSON, and the YAML that `rostopic echo` and `ros2 topic echo` print."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rigloop.logs.binary import from_variables
from rigloop.logs.cells import read_column
from rigloop.logs.layout import sample_of
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.records import Record, flattened, take_stamp_s
from rigloop.logs.table import Column, Table, chosen_parts, one_kind, skipped_note
from rigloop_codegen.errors import UserError

YAML_LINE = re.compile(r"\s*(?:- )*(?:\w+:(?: [^:]*)?|- .*|-|---)\s*")


def read_documents(source: str, lines: Sequence[str], options: LogOptions) -> list[Table]:
    """No tables if the text is of another kind."""
    sample = [line for line in sample_of(lines) if line.strip()]
    if 2 * sum(bool(YAML_LINE.fullmatch(line)) for line in sample) > len(sample) and "---" in lines:
        return [_echoed(source, lines)]
    if 2 * sum(_record(line) is not None for line in sample) > len(sample) > 1:
        return [_json_lines(source, lines)]
    text = "\n".join(lines) if sample and sample[0].lstrip()[0] in "[{" else ""
    try:
        return _json(source, json.loads(text), options) if text else []
    except (json.JSONDecodeError, RecursionError) as error:
        if source.lower().endswith(".json") and not str(error).startswith("Extra data"):
            raise UserError(
                f"{source} is not valid JSON ({error}). Check that it was saved whole."
            ) from error
        return []


def _json(source: str, document: Any, options: LogOptions) -> list[Table]:
    if isinstance(document, dict) and {"columns", "data"} <= document.keys():  # pandas's orient="split"
        document = [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if isinstance(document, list):
        rows = [row if isinstance(row, dict) else {"c": row} for row in document]
        return [_table(source, [flattened(row, ".") for row in rows])]
    lists = _lists_of_records(document)
    if not lists:
        # pandas writes each column as an object, keyed by the rows' numbers.
        columns = {
            k: list(v.values()) if isinstance(v, dict) and "0" in v else v for k, v in document.items()
        }
        try:
            return from_variables(source, columns, options)
        except ValueError as error:
            raise UserError(f"{source} holds a list whose rows differ in length. Repair it.") from error
    names = chosen_parts(source, "list", list(lists), options)
    tables = [_table(source, [flattened(row, ".") for row in lists[name]]) for name in names]
    for table in tables:
        table.constants = {name: value for name, value in document.items() if type(value) in (int, float)}
    return one_kind(source, tables, names)


def _lists_of_records(document: dict[str, Any], prefix: str = "") -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name, value in document.items():
        if isinstance(value, dict):
            found |= _lists_of_records(value, f"{prefix}{name}.")
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            found[prefix + name] = value
    return found


def _json_lines(source: str, lines: Sequence[str]) -> Table:
    parsed = {number: _record(line) for number, line in enumerate(lines, 1) if line.strip()}
    records = {number: record for number, record in parsed.items() if record is not None}
    table = _table(source, list(records.values()))
    table.lines = np.array(list(records))
    table.notes += skipped_note([number for number in parsed if number not in records])
    return table


def _record(line: str) -> Record | None:
    try:
        return flattened(json.loads(line), ".") if line.lstrip().startswith("{") else None
    except (RecursionError, ValueError):
        return None


def _echoed(source: str, lines: Sequence[str]) -> Table:
    """Each message ends in three dashes. The text before the first and after the last may be cut."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # text only: YAML 1.1 takes 1e-05 for a word
    ends = [i for i, line in enumerate(lines) if line == "---"]
    records = {}
    skipped = []
    for start, end in zip([0, *(end + 1 for end in ends)], [*ends, len(lines)], strict=True):
        text = "\n".join(lines[start:end])
        try:
            # An alias can stand for a vast tree, and no message has one.
            message = None if re.search(r"[\s\[,]\*\w", text) else yaml.load(text, loader)
        except yaml.YAMLError:
            message = None
        if isinstance(message, dict):
            records[start + 1] = flattened(message, ".")
        elif text.strip():
            skipped.append(start + 1)
    numbers = list(records)
    for edge, inner in zip(numbers[:1] + numbers[-1:], numbers[1:2] + numbers[-2:-1], strict=False):
        if len(numbers) > 2 and records[edge].keys() != records[inner].keys():
            skipped.append(edge)
    records = {number: record for number, record in records.items() if number not in skipped}
    table = _table(source, list(records.values()))
    table.lines = np.array(list(records))
    table.notes += skipped_note(sorted(skipped))
    return table


def _table(source: str, records: list[Record]) -> Table:
    stamps_s = np.array([take_stamp_s(record, ".") for record in records])
    names = list(dict.fromkeys(name for record in records for name in record))
    check_size(source, len(records), len(names))
    columns = [Column("time", stamps_s, "s")] if stamps_s.any() and "time" not in names else []
    for name in names:
        cells = ["" if record.get(name) is None else str(record[name]) for record in records]
        columns.append(read_column(name, cells, ".", lambda row: f"{source}, record {row + 1}"))
    return Table(source, columns)
