"""The model file: one zip of JSON and `.npy` arrays. Loading it runs no code."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rigloop.files import PathLike, not_a_log, replacing
from rigloop.system.system import System
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**30
MANIFEST = "model.json"


def save(system: System, path: PathLike) -> None:
    arrays = {f"arrays/{name}": array for name, array in system.arrays.items()}

    def pack(folder: str, graph: Graph) -> dict[str, Any]:
        layout, pools = graph.to_plain()
        arrays.update({f"{folder}/{name}": pool for name, pool in pools.items()})
        return layout

    manifest = {
        "format": FORMAT_VERSION,
        "kind": system.kind,
        "dt_s": system.dt_s,
        "inputs": [[channel.name, channel.unit] for channel in system.inputs],
        "outputs": [[channel.name, channel.unit] for channel in system.outputs],
        "feedback": system.feedback,
        "estimated": system.estimated,
        "info": system.info,
        "arrays": list(system.arrays),
        "graph": pack("graph", system.graph),
        "companions": {name: pack(f"companions/{name}", g) for name, g in system.companions.items()},
    }
    # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
    with replacing(not_a_log(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        text = json.dumps(manifest, default=lambda array: array.tolist())
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


def load(source: System | PathLike) -> System:
    """Reads a model or controller file. A `System` is returned as it is."""
    if isinstance(source, System):
        return source
    if not Path(source).is_file():
        raise UserError(f"{source}: there is no such model file. Check the path.")
    try:
        with zipfile.ZipFile(source) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
                raise UserError(f"{source} unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}.")
            return _read(archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        AttributeError,
        EOFError,
        LookupError,
        MemoryError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise UserError(
            f"{source} is damaged or is not a Rigloop model ({error}). Restore it, or make it again."
        ) from error


def _read(archive: zipfile.ZipFile) -> System:
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] > FORMAT_VERSION:
        raise UserError(
            f"{archive.filename} has format {manifest['format']}, and this Rigloop reads up to "
            f"{FORMAT_VERSION}. Upgrade Rigloop."
        )

    def array(name: str) -> Array:
        with archive.open(f"{name}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reading to the end also checks the CRC
                raise ValueError(f"{name} is longer than its header says")
            return values

    def unpack(folder: str, layout: dict[str, Any]) -> Graph:
        return Graph.from_plain(layout, {name: array(f"{folder}/{name}") for name in ("reals", "indices")})

    return System(
        unpack("graph", manifest["graph"]),
        tuple(Channel(*channel) for channel in manifest["inputs"]),
        tuple(Channel(*channel) for channel in manifest["outputs"]),
        manifest["dt_s"],
        manifest["kind"],
        manifest["feedback"],
        tuple(manifest["estimated"]),
        {name: unpack(f"companions/{name}", layout) for name, layout in manifest["companions"].items()},
        {name: array(f"arrays/{name}") for name in manifest["arrays"]},
        manifest["info"],
    )
