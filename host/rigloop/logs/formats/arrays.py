"""Parquet and NumPy files."""

import zipfile
from pathlib import Path

import numpy as np

from rigloop.logs.binary import from_array, from_frame, from_variables
from rigloop.logs.options import MAX_FILE_BYTES, LogOptions, check_size
from rigloop.logs.table import Table
from rigloop_codegen.errors import UserError


def read(path: Path, options: LogOptions) -> list[Table]:
    source = str(path)
    if path.suffix.lower() == ".npy":
        return [from_array(source, np.load(path, mmap_mode="r"))]
    if path.suffix.lower() == ".npz":
        check_unpacked_size(path)
        with np.load(path) as arrays:
            return from_variables(source, dict(arrays), options)
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    check_size(source, file.metadata.num_rows, file.metadata.num_columns)
    return [from_frame(source, file.read().to_pandas())]


def check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise UserError(f"{path} unpacks to over {MAX_FILE_BYTES:,} bytes. Split it.")
