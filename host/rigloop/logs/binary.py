"""Logs that already hold numbers: DataFrames, arrays and named variables."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rigloop.logs.cells import read_column
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.table import Column, Table, chosen_parts, default_headers
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array


def from_frame(source: str, frame: Any) -> Table:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    check_size(source, *frame.shape)
    columns = [column_of(source, str(name), series) for name, series in frame.items()]
    if frame.index.name is not None or frame.index.dtype.kind in "mM":
        columns.insert(0, column_of(source, str(frame.index.name or "time"), frame.index.to_series()))
    return Table(source, columns)


def from_array(source: str, array: Array) -> Table:
    if array.dtype.names:
        return Table(source, [column_of(source, name, array[name]) for name in array.dtype.names])
    if array.ndim not in (1, 2) or not array.size:
        raise UserError(f"{source} has the shape {array.shape}. A log is [rows, channels].")
    columns = array.reshape(len(array), -1).T
    check_size(source, len(array), len(columns))
    headers = default_headers(len(columns))
    return Table(source, [column_of(source, *pair) for pair in zip(headers, columns, strict=True)])


def from_variables(source: str, variables: Mapping[str, Any], options: LogOptions) -> list[Table]:
    """Vectors and matrices are channels, single numbers are constants, and cells are separate recordings."""
    flat = dict(_flattened(variables))
    names = chosen_parts(source, "variable", list(flat), options)
    constants = {name: float(x.item()) for name, x in flat.items() if x.size == 1 and x.dtype.kind in "fiu"}
    chosen = {name: flat[name] for name in names if flat[name].size > 1}
    lengths = {max(x.shape) for x in chosen.values() if not _is_words(x)}
    chosen = {name: x for name, x in chosen.items() if not lengths or max(x.shape) in lengths}  # not legends
    chosen = chosen or {
        name: x for name, x in flat.items() if x.shape == (1,) and x.dtype.kind != "U"
    }  # a single row
    cells = {name: x for name, x in chosen.items() if x.dtype == object and np.size(x.flat[0]) > 1}
    if cells:
        require_one_length(source, {name: x.size for name, x in cells.items()}, "cells")
        recordings = zip(*(x.flat for x in cells.values()), strict=True)
        return [
            _table(f"{source}[{i}]", dict(zip(cells, map(np.asarray, arrays), strict=True)), constants)
            for i, arrays in enumerate(recordings)
        ]
    return [_table(source, chosen, constants)]


def _is_words(array: Array) -> bool:
    return np.asarray(array.flat[0]).dtype.kind in "SU"


def _flattened(variables: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", np.asarray(value)


def _table(source: str, arrays: Mapping[str, Array], constants: dict[str, float]) -> Table:
    require_one_length(source, {name: max(x.shape) for name, x in arrays.items()}, "samples")
    columns = []
    for name, array in arrays.items():
        rows = np.moveaxis(array, int(np.argmax(array.shape)), 0).reshape(max(array.shape), -1)
        check_size(source, *rows.shape)
        for i, values in enumerate(rows.T):
            columns.append(column_of(source, name if rows.shape[1] == 1 else f"{name}[{i}]", values))
            columns[-1].variable = name
    return Table(source, columns, constants=constants)


def require_one_length(source: str, lengths: Mapping[str, int], what: str) -> None:
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise UserError(
            f"{source}: the variables have different numbers of {what} ({listed}). "
            "Choose those that belong together with --variables."
        )


def column_of(source: str, name: str, values: Any) -> Column:
    if values.dtype.kind in "mM":
        values = np.asarray(getattr(values, "values", values))
        return Column(name, (values - values[:1]) / np.timedelta64(1, "s"), "s", is_clock=True)
    if values.dtype.kind in "fiub":
        return Column(name, np.asarray(values, dtype=np.float64), is_count=values.dtype.kind in "iu")
    if values.dtype.kind == "c":  # its text would read as a number with the unit j
        return Column(name, np.full(len(values), np.nan))
    cells = [_text(cell) for cell in values]
    return read_column(name, cells, None, lambda row: f"{source}, row {row + 1}")


def _text(cell: object) -> str:
    cell = cell.item() if isinstance(cell, np.ndarray) and cell.size == 1 else cell
    return (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
