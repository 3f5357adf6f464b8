"""HDF5 files, through h5py. A dataset in a group is the variable `group.dataset`."""

from pathlib import Path
from typing import Any

import numpy as np

from rigloop.extras import import_extra
from rigloop.logs.binary import from_variables
from rigloop.logs.options import LogOptions, check_size
from rigloop.logs.table import Table
from rigloop_codegen.errors import UserError


def read(path: Path, options: LogOptions) -> list[Table]:
    datasets: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    with import_extra("h5py", "logs").File(path, "r") as file:
        variables |= {name: value for name, value in file.attrs.items() if np.size(value) == 1}

        def visit(name: str, item: Any) -> None:
            if "pandas_type" in item.attrs:  # whose blocks hold the columns in another order, without names
                raise UserError(f"{path} is pandas's own store. Save the table with to_parquet.")
            if hasattr(item, "dtype") and item.size:
                datasets[name.replace("/", ".")] = item

        file.visititems(visit)
        check_size(str(path), sum(each.size for each in datasets.values()), 1)
        units = {name: _unit(each) for name, each in datasets.items()}
        for name, dataset in datasets.items():
            fields = dataset.dtype.names
            variables[name] = {field: dataset[field] for field in fields} if fields else dataset[()]
    tables = from_variables(str(path), variables, options)
    for column in (column for table in tables for column in table.columns):
        column.unit = column.unit or units.get(column.variable, "")
    return tables


def _unit(dataset: Any) -> str:
    unit = dataset.attrs.get("units", dataset.attrs.get("unit", ""))
    return unit.decode() if isinstance(unit, bytes) else str(unit)
