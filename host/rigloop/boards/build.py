"""From a project to its image, which is built once and then kept."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from rigloop.boards import platformio
from rigloop.boards.board import Board
from rigloop.boards.project import Project
from rigloop.boards.tools import (
    BuildError,
    cached,
    native_compiler,
    run_program,
    stamp,
    warning_flags,
    write_files,
)
from rigloop_codegen.errors import CheckError

AVR_RAM_OFFSET = 0x800000
AVR_NEAR_BYTES = 2**16
INTERRUPT_STACK_BYTES = 32  # an interrupt may yet come at the deepest point of a measured stack
SMALLER = "Use a smaller model or a larger board."


@dataclass(frozen=True)
class Image:
    board: Board
    path: Path

    @cached_property
    def _elf(self) -> ELFFile:
        return ELFFile(BytesIO(self.path.read_bytes()))

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        if self.board.family == "native":  # a library in this system's own format
            return self.path.stat().st_size, 0
        held = [
            s for s in self._elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC and s.name != ".eeprom"
        ]
        stored = sum(section["sh_size"] for section in held if section["sh_type"] != "SHT_NOBITS")
        return stored, sum(section["sh_size"] for section in held if section["sh_flags"] & SH_FLAGS.SHF_WRITE)

    @property
    def flash_bytes(self) -> int:
        return self._sizes[0]

    @property
    def static_ram_bytes(self) -> int:
        return self._sizes[1]

    @cached_property
    def _symbols(self) -> dict[str, int]:
        tables = (table for table in self._elf.iter_sections() if isinstance(table, SymbolTableSection))
        return {symbol.name: symbol["st_value"] for table in tables for symbol in table.iter_symbols()}

    def address(self, symbol: str) -> int:
        """0 if the image has no such symbol."""
        address = self._symbols.get(symbol, 0)
        return address % AVR_RAM_OFFSET if self.board.family == "avr" else address

    def segments(self) -> list[tuple[int, bytes]]:
        """What is written to flash, and where."""
        loaded = (segment for segment in self._elf.iter_segments("PT_LOAD") if segment["p_filesz"])
        return [(segment["p_paddr"], segment.data()) for segment in loaded]

    def shortfalls(self, stack_bytes: int) -> list[str]:
        """How the image exceeds its board, with this much stack."""
        board, found = self.board, []
        if board.flash_bytes and self.flash_bytes > board.flash_bytes:
            found.append(
                f"takes {self.flash_bytes:,} bytes of flash, and the {board.name} has {board.flash_bytes:,}"
            )
        # The linker puts all tables, Arduino's own too, just before this symbol.
        if board.family == "avr" and (tables_bytes := self.address("__ctors_start")) > AVR_NEAR_BYTES:
            found.append(f"has {tables_bytes:,} bytes of tables, and an AVR can read {AVR_NEAR_BYTES:,}")
        stack_bytes += INTERRUPT_STACK_BYTES
        if board.ram_bytes and self.static_ram_bytes + stack_bytes > board.ram_bytes:
            found.append(
                f"takes {self.static_ram_bytes:,} bytes of RAM and at least {stack_bytes:,} more for its "
                f"stack, and the {board.name} has {board.ram_bytes:,}"
            )
        return found

    def check_fit(self, stack_bytes: int, remedy: str = SMALLER) -> None:
        if found := self.shortfalls(stack_bytes):
            sizes = {
                "firmware_flash_bytes": self.flash_bytes,
                "firmware_ram_bytes": self.static_ram_bytes + stack_bytes,
            }
            raise CheckError(f"The firmware {'. It '.join(found)}. {remedy}", {**sizes})


def build(project: Project) -> Image:
    board = project.board
    if board.family == "native":
        return Image(board, _build_native(project))

    def make(folder: Path) -> Path:
        platformio.write_project(project, folder)
        return platformio.run_platformio(project, folder)

    try:
        return Image(
            board, cached((platformio.project_files(project), platformio.toolchain_key(project)), make)
        )
    except BuildError as error:
        if any(
            sign in error.output for sign in ("will not fit in region", "is not within region", "too large")
        ):
            raise CheckError(f"The firmware does not fit the {board.name}. {SMALLER} {error}") from error
        raise


def _build_native(project: Project) -> Path:
    """A shared library for this machine. No board is involved, so PlatformIO would only add its start-up."""
    compiler = native_compiler()
    macros = shlex.split(" ".join(project.build_flags))
    flags = ["-O1", "-I.", *["-fPIC"] * (sys.platform != "win32"), *warning_flags(), *project.flags, *macros]

    def compiled(sources: Mapping[str, str], *options: object) -> Path:
        def make(folder: Path) -> Path:
            write_files(folder, headers | dict(sources))
            command = [*compiler, *flags, *sources, *options, "-o", "output.bin"]
            run_program("The build for this machine", command, folder)
            return folder / "output.bin"

        return cached((headers, sources, flags, options, stamp(Path(compiler[0]))), make)

    # Controllers that differ only in their numbers share all but two small files.
    headers, own, shared = (dict[str, str]() for _ in range(3))
    for name, source in project.sources.items():
        is_own = name == "description.c" or name.startswith("models/")
        (headers if name.endswith(".h") else own if is_own else shared)[name] = source
    if sys.platform != "linux":  # only ELF has partial links
        return compiled(own | shared, "-shared")
    return compiled(
        own, compiled(shared, "-r", "-nostdlib"), "-shared", "-Wl,-Bsymbolic,--no-undefined", "-lm"
    )
