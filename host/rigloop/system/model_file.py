"""The model file: one zip of JSON and `.npy` arrays. Loading it runs no code."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, get_origin

import numpy as np
from cattrs import BaseConverter

from rigloop.files import MANIFEST, SYSTEM, PathLike, writing
from rigloop.system.format1 import from_format_1
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2**30
BARE_CHANNEL = asdict(Channel(""))

Record = TypeVar("Record")


def write(record: object, info: object, path: PathLike) -> None:
    """Any tree of dataclasses. An array becomes the name of its member, and a graph its layout."""
    arrays: dict[str, Array] = {}

    def stored(array: Array) -> str:
        arrays[name := f"arrays/{len(arrays)}"] = array
        return name

    def plain(value: Any) -> object:
        if isinstance(value, np.ndarray):
            return stored(value)
        if isinstance(value, Graph):
            layout, pools = value.to_plain()
            return layout | {name: stored(pool) for name, pool in pools.items()}
        if isinstance(value, Channel):
            return {
                key: each for key, each in asdict(value).items() if key == "name" or each != BARE_CHANNEL[key]
            }
        if isinstance(value, np.generic):
            return value.item()
        return {name: getattr(value, name) for name in value.__dataclass_fields__}

    fields: Any = plain(record)
    view = json.loads(json.dumps(info, default=lambda array: array.tolist()))
    text = json.dumps({"format": FORMAT_VERSION, **fields, "info": view}, default=plain)
    # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
    with writing(path, SYSTEM) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


def read(path: PathLike, kind: type[Record]) -> Record:
    if not Path(path).is_file():
        raise UserError(f"{path}: there is no such model file. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
                raise UserError(f"{path} unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}.")
            return _read(archive, kind)
    except UserError:
        raise
    except Exception as error:  # damage can fail the unpacking, the parsing or any check
        raise UserError(
            f"{path} is damaged or is not a Rigloop model ({error}). Restore it, or make it again."
        ) from error


def _read(archive: zipfile.ZipFile, kind: type[Record]) -> Record:
    def array(name: str) -> Array:
        with archive.open(f"{name}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reading to the end also checks the CRC
                raise ValueError(f"{name} is longer than its header says")
            return values

    def graph(layout: dict[str, Any]) -> Graph:
        return Graph.from_plain(layout, {pool: array(layout[pool]) for pool in ("reals", "indices")})

    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] > FORMAT_VERSION:
        raise UserError(
            f"{archive.filename} has format {manifest['format']}, and this Rigloop reads up to "
            f"{FORMAT_VERSION}. Upgrade Rigloop."
        )
    if manifest["format"] == 1:
        manifest = from_format_1(manifest, graph)
    return _converter(array, graph).structure(manifest, kind)


def _converter(array: Callable[[str], Array], graph: Callable[[dict[str, Any]], Graph]) -> BaseConverter:
    converter = BaseConverter(detailed_validation=False)
    converter.register_structure_hook_func(
        lambda t: get_origin(t) == get_origin(Array), lambda name, _: array(name)
    )
    converter.register_structure_hook(Graph, lambda layout, _: graph(layout))
    return converter
