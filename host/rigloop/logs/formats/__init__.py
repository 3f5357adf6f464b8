"""Files that a library reads. Each module has a function `read(path, options)`, which gives tables."""

from importlib import import_module
from pathlib import Path

from rigloop.logs.options import LogOptions
from rigloop.logs.table import Table
from rigloop_codegen.errors import UserError

MODULES = {
    suffix: module
    for module, suffixes in {
        "arrays": ".parquet .pq .npz .npy",
        "hdf5": ".h5 .hdf5",
        "matlab": ".mat",
        "ros": ".bag .db3 .mcap",
        "sheets": ".xlsx .xlsm .xlsb .xls .ods",
        "tdms": ".tdms",
        "ulog": ".ulg",
    }.items()
    for suffix in suffixes.split()
}


def read_format(path: Path, module: str, options: LogOptions) -> list[Table]:
    try:
        tables: list[Table] = import_module(f"{__name__}.{module}").read(path, options)
    except UserError:
        raise
    except Exception as error:  # each library has many errors of its own for a damaged file
        kind = f"{path.suffix.lower()} file" if path.is_file() else "bag"
        raise UserError(f"{path} cannot be read as a {kind} ({error}). Save it again.") from error
    return tables
