"""A firmware's sources, with all that a build needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass

import rigloop_firmware
from rigloop.boards.board import Board
from rigloop_codegen.backends.c import text
from rigloop_codegen.message_codec import generate_codec
from rigloop_codegen.templating import render
from rigloop_proto import PROTOCOL_HASH, messages

PORTS = {
    "avr": ["ports/arduino/main.cpp"],
    "other": ["ports/arduino/main.cpp"],
    "cortex-m": ["ports/virtual/virtual.?", "emulator/bench.h", "ports/m4/*"],
    "native": ["ports/virtual/virtual.?", "emulator/bench.h"],
}


@dataclass(frozen=True)
class Project:
    board: Board
    sources: Mapping[str, str]  # by their path in `src`
    description: messages.Description
    flags: tuple[str, ...] = ()
    lib_deps: tuple[str, ...] = ()
    build_flags: tuple[str, ...] = ()  # for the core and the libraries too
    upload_protocol: str | None = None


def fill_in(template: str, /, **values: object) -> str:
    return render("rigloop_firmware", f"{template}.j2", text=text, **values)


def core_sources(
    board: Board, description: messages.Description, settings: Mapping[str, object]
) -> dict[str, str]:
    """What every application has: the link, its codec, the board's port, and `rl_config.h`."""
    encoded = description.SerializeToString()
    controller_hash = description.structure_hash ^ description.tunables_hash
    own = {"PROTOCOL_HASH": f"{PROTOCOL_HASH:#x}UL", "DESCRIPTION_BYTES": len(encoded)}
    return {
        **rigloop_firmware.sources("core/*", *PORTS[board.family]),
        **generate_codec(messages.ToDevice.DESCRIPTOR, messages.ToHost.DESCRIPTOR),
        "rl_config.h": fill_in("rl_config.h", settings=own | dict(settings)),
        "description.c": fill_in("description.c", description=encoded, controller_hash=controller_hash),
    }


def model_sources(files: Mapping[str, str]) -> dict[str, str]:
    """A C library in a folder of its own, where its names meet none of the firmware's."""
    return {f"models/{name}": source for name, source in files.items() if not name.startswith("library.")}
