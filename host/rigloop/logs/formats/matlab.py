"""MATLAB files: up to v7 through SciPy, and v7.3, which is HDF5, through h5py."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat, matlab, whosmat

from rigloop.extras import import_extra
from rigloop.logs.binary import from_variables
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.table import SECONDS, Column, Table, one_kind
from rigloop_codegen.errors import UserError


@dataclass(frozen=True)
class Instance:
    """An object. Only those of MATLAB's older kind of class, such as iddata, show their fields."""

    class_name: str
    fields: dict[str, Any]


def read(path: Path, options: LogOptions) -> list[Table]:
    source = str(path)
    variables = _read_hdf5(path) if matlab.matfile_version(source)[0] == 2 else _read_v7(path)
    objects = dict(_take_objects(variables))
    sets = {name: each for name, each in objects.items() if each.class_name == "iddata" and each.fields}
    if chosen := [name for name in options.variables or sets if name in sets]:
        tables = [table for name in chosen for table in _experiments(f"{source}[{name}]", sets[name].fields)]
        return one_kind(source, tables, chosen)
    left_out = ", ".join(f"{name} ({each.class_name})" for name, each in objects.items())
    tables = from_variables(source, variables, options)
    if objects and not tables[0].columns:
        raise UserError(f"{source} holds only MATLAB objects: {left_out}. Save their columns as vectors.")
    for table in tables if objects else ():
        table.notes.append(f"MATLAB objects are left out: {left_out}.")
    return tables


def _take_objects(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Instance]]:
    for name, value in list(variables.items()):
        if isinstance(value, Instance):
            yield prefix + name, variables.pop(name)
        elif isinstance(value, dict):
            yield from _take_objects(value, f"{prefix}{name}.")


def _read_v7(path: Path) -> dict[str, Any]:
    with suppress(TypeError):  # whosmat cannot list an object; each table's size is checked later
        check_size(str(path), sum(int(np.prod(shape)) for _, shape, _ in whosmat(path)), 1)
    variables = {}
    for name, value in loadmat(path).items():
        if isinstance(value, matlab.MatlabOpaque) and name == "None":
            name = value[0][0].decode()
        if not name.startswith("__"):
            variables[name] = _plain(value)
    return variables


def _plain(value: Any) -> Any:
    """A struct as a dict, and a cell array as an array of objects. Matrices keep both their axes."""
    if isinstance(value, matlab.MatlabOpaque):
        return Instance(value[0][2].decode() if isinstance(value[0][2], bytes) else "object", {})
    if isinstance(value, matlab.MatlabFunction) or not isinstance(value, np.ndarray):
        return Instance("function or sparse matrix", {})
    if value.dtype.names:
        fields = {name: _joined([_plain(each) for each in value[name].flat]) for name in value.dtype.names}
        return Instance(value.classname, fields) if isinstance(value, matlab.MatlabObject) else fields
    return _cells([_plain(each) for each in value.flat]) if value.dtype == object else value


def _joined(items: list[Any]) -> Any:
    """One field of an array of structs: a vector if each holds a number."""
    if len(items) == 1:
        return items[0]
    is_vector = all(isinstance(each, np.ndarray) and each.size == 1 for each in items)
    return np.array([each.item() for each in items]) if is_vector else _cells(items)


def _cells(items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items))


def _read_hdf5(path: Path) -> dict[str, Any]:
    with import_extra("h5py", "logs").File(path, "r") as file:
        return {name: _from_hdf5(item) for name, item in file.items() if not name.startswith("#")}


def _from_hdf5(item: Any) -> Any:
    kind = np.bytes_(item.attrs.get("MATLAB_class", "")).decode()
    is_object = "MATLAB_object_decode" in item.attrs or "MATLAB_sparse" in item.attrs
    if not hasattr(item, "dtype"):
        fields = {name: _from_hdf5(each) for name, each in item.items()}
        return Instance(kind, fields) if is_object else fields
    if is_object:
        return Instance(kind, {})
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    check_size(item.file.filename, item.size, 1)
    values = np.transpose(item[()])  # MATLAB's order is by columns
    if kind == "char":
        return np.array(["".join(map(chr, values.flat))])
    if values.dtype == object:
        items = [_from_hdf5(item.file[reference]) for reference in values.flat]
        return _cells(items) if kind == "cell" else _joined(items)
    return values


def _experiments(source: str, fields: dict[str, Any]) -> Iterator[Table]:
    """Of an iddata, whose data and steps are cells with an entry for each experiment."""

    def entries(field: str) -> list[Any]:
        value = fields.get(field, np.empty(0, object))
        return list(value) if value.dtype == object else [value]

    def texts(field: str) -> dict[int, str]:
        return {i: str(each.item()) for i, each in enumerate(entries(field)) if each.size}

    if texts("Domain").get(0, "").lower() == "frequency":
        raise UserError(f"{source} is in the frequency domain. Save the experiment's time samples.")
    unit_s = SECONDS[texts("TimeUnit").get(0, "s").lower()]
    for k, step in enumerate(entries("Ts")):
        columns = []
        for side, letter in (("Input", "u"), ("Output", "y")):
            names = texts(f"{side}Name")
            units = texts(f"{side}Unit")
            data = entries(f"{side}Data")[k]
            for i, values in enumerate(data.T if data.size else ()):
                columns.append(
                    Column(names.get(i, f"{letter}{i + 1}"), values.astype(float), units.get(i, ""))
                )
        if step.size:
            yield Table(source, columns, constants={"dt": unit_s * step.item()})
        else:
            yield Table(source, columns, stamps_s=unit_s * entries("SamplingInstants")[k].ravel())
