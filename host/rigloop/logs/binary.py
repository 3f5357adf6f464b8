"""Logs that already hold numbers: Parquet, MATLAB and NumPy files, DataFrames and arrays."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rigloop.logs.cells import read_column
from rigloop.logs.options import MAX_FILE_BYTES, LogOptions, check_size
from rigloop.logs.table import Column, Table, default_headers
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array


def read_binary(path: Path, options: LogOptions) -> list[Table]:
    source, suffix = str(path), path.suffix.lower()
    try:
        if suffix == ".mat":
            from scipy.io import loadmat, whosmat

            check_size(source, sum(int(np.prod(shape)) for _, shape, _ in whosmat(path)), 1)
            loaded = loadmat(path, simplify_cells=True)
            return from_variables(source, {k: v for k, v in loaded.items() if k[:2] != "__"}, options)
        if suffix == ".npy":
            return [from_array(source, np.load(path, mmap_mode="r"))]
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                    raise UserError(f"{source} unpacks to over {MAX_FILE_BYTES:,} bytes. Split it.")
            with np.load(path) as arrays:
                return from_variables(source, dict(arrays), options)
        from pyarrow import parquet

        file = parquet.ParquetFile(path)
        check_size(source, file.metadata.num_rows, file.metadata.num_columns)
        return [from_frame(source, file.read().to_pandas())]
    except UserError:
        raise
    except Exception as error:  # each library has many errors of its own for a damaged file
        remedy = "Save it again" + (", from MATLAB with -v7." if suffix == ".mat" else ".")
        raise UserError(f"{source} cannot be read as a {suffix} file ({error}). {remedy}") from error


def from_frame(source: str, frame: Any) -> Table:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    check_size(source, *frame.shape)
    columns = [_column(source, str(name), series) for name, series in frame.items()]
    if frame.index.name is not None or frame.index.dtype.kind in "mM":
        columns.insert(0, _column(source, str(frame.index.name or "time"), frame.index.to_series()))
    return Table(source, columns)


def from_array(source: str, array: Array) -> Table:
    if array.dtype.names:
        return Table(source, [_column(source, name, array[name]) for name in array.dtype.names])
    if array.ndim not in (1, 2) or not array.size:
        raise UserError(f"{source} has the shape {array.shape}. A log is [rows, channels].")
    columns = array.reshape(len(array), -1).T
    check_size(source, len(array), len(columns))
    headers = default_headers(len(columns))
    return Table(source, [_column(source, *pair) for pair in zip(headers, columns, strict=True)])


def from_variables(source: str, variables: Mapping[str, Any], options: LogOptions) -> list[Table]:
    """Vectors and matrices are channels, single numbers are constants, and cells are separate recordings."""
    flat = dict(_flattened(variables))
    for name in set(options.variables) - flat.keys():
        raise UserError(f"{source} has no variable {name!r}. {suggest(name, flat)}")
    constants = {name: float(x.item()) for name, x in flat.items() if x.size == 1 and x.dtype.kind in "fiu"}
    chosen = {name: flat[name] for name in options.variables or flat if flat[name].size > 1}
    chosen = chosen or {name: x for name, x in flat.items() if x.shape == (1,)}  # a single row
    cells = {name: x for name, x in chosen.items() if x.dtype == object and np.ndim(x.flat[0]) > 0}
    if cells:
        _require_one_length(source, {name: x.size for name, x in cells.items()}, "cells")
        recordings = zip(*(x.flat for x in cells.values()), strict=True)
        return [
            _table(f"{source}[{i}]", dict(zip(cells, map(np.asarray, arrays), strict=True)), constants)
            for i, arrays in enumerate(recordings)
        ]
    return [_table(source, chosen, constants)]


def _flattened(variables: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", np.asarray(value)


def _table(source: str, arrays: Mapping[str, Array], constants: dict[str, float]) -> Table:
    _require_one_length(source, {name: max(x.shape) for name, x in arrays.items()}, "samples")
    columns = []
    for name, array in arrays.items():
        rows = np.moveaxis(array, int(np.argmax(array.shape)), 0).reshape(max(array.shape), -1)
        check_size(source, *rows.shape)
        for i, values in enumerate(rows.T):
            columns.append(_column(source, name if rows.shape[1] == 1 else f"{name}[{i}]", values))
    return Table(source, columns, constants=constants)


def _require_one_length(source: str, lengths: Mapping[str, int], what: str) -> None:
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise UserError(
            f"{source}: the variables have different numbers of {what} ({listed}). "
            "Choose those that belong together with --variables."
        )


def _column(source: str, name: str, values: Any) -> Column:
    if values.dtype.kind in "mM":
        values = np.asarray(getattr(values, "values", values))
        return Column(name, (values - values[:1]) / np.timedelta64(1, "s"), "s", is_clock=True)
    if values.dtype.kind in "fiub":
        return Column(name, np.asarray(values, dtype=np.float64), is_count=values.dtype.kind in "iu")
    if values.dtype.kind == "c":  # its text would read as a number with the unit j
        return Column(name, np.full(len(values), np.nan))
    cells = [str(cell).strip() for cell in values]
    return read_column(name, cells, None, lambda row: f"{source}, row {row + 1}")
