"""An AVR board in simavr, which counts cycles. It is a process of its own, since simavr is GPL."""

import ctypes
import mmap
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryFile

import rigloop_firmware
from rigloop.boards.board import AvrBuild
from rigloop.boards.build import Image
from rigloop.boards.platformio import ARDUINO_AVR
from rigloop.boards.tools import (
    BuildError,
    cached,
    find_program,
    missing,
    run_program,
    stamp,
    warning_flags,
    write_files,
)
from rigloop.sim.bench import Bench, Emulator
from rigloop_codegen.errors import CheckError

ERASED = b"\xff"
EMPTY_SKETCH = b"\xff\xcf"  # rjmp to itself
OPTIBOOT_FLAGS = "-Os -mmcu=atmega328p -DF_CPU=16000000L -DBAUD_RATE=115200 -DLED_START_FLASHES=3"


class AvrEmulator(Emulator):
    """With `bootloader`, resets go through the real one. With `blank`, the image is not in flash yet."""

    def __init__(
        self, image: Image, counted: str | None = None, bootloader: bool = False, blank: bool = False
    ) -> None:
        super().__init__(image)
        self._program, self._request = _emulator_program(), 0
        self._process: subprocess.Popen[bytes] | None = None
        assert image.board.avr
        flash = bytearray(ERASED * image.board.avr.chip_flash_bytes)
        boot = [_bootloader(image.board.avr)] if bootloader else []
        for address, content in [*([(0, EMPTY_SKETCH)] if blank else image.segments()), *boot]:
            if address + len(content) > len(flash):
                raise CheckError(
                    f"{len(content):,} bytes at {address:#x} do not fit the {image.board.name}'s flash."
                )
            flash[address : address + len(content)] = content
        self._file = TemporaryFile()  # noqa: SIM115
        self._file.write(bytes(ctypes.sizeof(Bench)) + flash)
        self._file.flush()
        self.bench = bench = Bench.from_buffer(mmap.mmap(self._file.fileno(), 0))
        bench.boot_address = boot[0][0] if boot else 0
        bench.clock_address = image.address("timer0_overflow_count")
        bench.heap_address = image.address("_end")
        bench.step_address = image.address(counted) if counted else 0

    def step(self) -> None:
        if not self._process:  # only now are the wires known
            shared = self._file.fileno()
            command = [str(self._program), self.image.board.chip, str(shared)]
            self._process = subprocess.Popen(
                command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[shared]
            )
            assert self._process.stdin and self._process.stdout
            self._requests, self._answers = self._process.stdin.fileno(), self._process.stdout.fileno()
        self._request = (self._request + 1) % 256  # numbered, so that Ctrl-C within a step does no harm
        os.write(self._requests, request := bytes([self._request]))
        while (answer := os.read(self._answers, 1)) != request:
            if not answer:
                raise CheckError(
                    f"The emulator of the {self.image.board.name} ended with code {self._process.wait()}."
                )

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._file.close()


def _emulator_program() -> Path:
    compiler, sources = find_program("cc"), rigloop_firmware.sources("emulator/*")

    def make(folder: Path) -> Path:
        write_files(folder, sources)
        units = [name for name in sources if name.endswith(".c")]
        try:
            run_program(
                "The emulator's build",
                [compiler, "-O2", *warning_flags(), *units, "-o", "avr", "-lsimavr"],
                folder,
            )
        except BuildError as error:
            if "simavr/sim_avr.h" in error.output or "-lsimavr" in error.output:
                raise missing("simavr's library", "simavr libsimavr-dev libelf-dev") from error
            raise
        return folder / "avr"

    return cached((sources, stamp(compiler)), make)


def _bootloader(avr: AvrBuild) -> tuple[int, bytes]:
    """From the installed Arduino core. Optiboot is built anew: its hex file there overruns the flash."""
    compiler, root = find_program("avr-gcc"), ARDUINO_AVR / "bootloaders"
    address = avr.boot_address
    name = avr.bootloader
    if not (root / name).is_file():
        raise missing("The Arduino AVR core", "arduino-core-avr")

    def make(folder: Path) -> Path:
        source: list[object] = ["-I", "ihex", root / name]
        if name.endswith(".c"):
            place = ["-nostartfiles", f"-Wl,--section-start=.text={address:#x}"]
            run_program(
                "Optiboot's build",
                [compiler, *OPTIBOOT_FLAGS.split(), *place, root / name, "-o", "boot.elf"],
                folder,
            )
            source = ["-j", ".text", "boot.elf"]
        run_program("Reading the bootloader", ["avr-objcopy", "-O", "binary", *source, "boot.bin"], folder)
        return folder / "boot.bin"

    return address, cached((stamp(root / name), stamp(compiler), address), make).read_bytes()
