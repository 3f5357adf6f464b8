"""Builds a rig's firmware, checks it against its board, uploads it, and waits for its greeting."""

import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock

from rigloop.boards.build import Image, build
from rigloop.boards.platformio import run_platformio, write_project
from rigloop.boards.program import Program
from rigloop.boards.project import Project
from rigloop.boards.rig_firmware import HOOKS_FILE, rig_project, without_libraries, write_hooks
from rigloop.boards.upload import for_socket, is_blank, upload_to_blank
from rigloop.files import RECEIPTS, PathLike
from rigloop.link.port import LinkError, SerialPort, find_port
from rigloop.rig import Rig, RigSource, load_rig
from rigloop.sim.port import emulator_for
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.sim.standing import standing_still
from rigloop.system import System
from rigloop.tasks.connect import (
    FIT_REMEDY,
    LEAST_STACK_BYTES,
    board_of,
    is_simulated,
    open_device,
    program_for,
)
from rigloop_codegen.errors import CheckError, UserError
from rigloop_proto import messages

PROJECT_FOLDER = "firmware"
REHEARSAL_TICKS = 50
UNMEASURED_STACK_BYTES = 512
REOPEN_S = 5.0  # a board with its own USB comes back some time after an upload


@dataclass(frozen=True)
class Flashed:
    board: str
    project: Path
    flash_bytes: int
    ram_bytes: int  # with the stack, where an emulator measured it
    worst_tick_s: float | None = None
    port: str | None = None
    hooks: Path | None = None  # if the file is new

    def as_dict(self) -> dict[str, object]:
        return asdict(self)

    def __str__(self) -> str:
        tick = f", longest tick {1e3 * self.worst_tick_s:.2f} ms on the emulator" if self.worst_tick_s else ""
        memory = f"{self.flash_bytes:,} bytes of flash, {self.ram_bytes:,} of RAM"
        target = "this computer" if self.board == "native" else f"the {self.board}: {memory}{tick}"
        lines = [f"Built {self.project} for {target}."]
        lines += [f"Wrote {self.hooks}: fill it in, and flash again."] * bool(self.hooks)
        return "\n".join(lines + [f"The firmware on {self.port} has answered."] * bool(self.port))


def flash(
    rig: RigSource,
    port: str | None = None,
    *,
    controller: System | PathLike | None = None,
    standalone: bool = False,
    upload: bool = True,
) -> Flashed:
    """Leaves a PlatformIO project in the rig's folder. A `standalone` controller starts at power-up."""
    rig = load_rig(rig)
    is_real = upload and not is_simulated(port or "")
    blank = is_real and is_blank(board_of(rig, ""), port)
    port = "" if blank else port or (find_port() if upload else "")
    program = program_for(rig, board_of(rig, port), controller)
    board = program.board
    if board.is_virtual and is_real:
        raise UserError(
            f"The {board.name} exists only as an emulator. Use --port sim:{board.name}, or another board."
        )
    folder = rig.folder / PROJECT_FOLDER
    (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / RECEIPTS / "lock"):  # a second command on this rig waits its turn
        return _build_and_upload(program, folder, port, standalone=standalone, upload=upload)


def _build_and_upload(
    program: Program, folder: Path, port: str, *, standalone: bool, upload: bool
) -> Flashed:
    """An upload with no `port` is to a blank board."""
    board = program.board
    hooks = write_hooks(program)
    project = for_socket(rig_project(program, standalone=standalone), port)
    write_project(project, folder)
    if is_simulated(port):
        project = without_libraries(project)
    image = build(project) if board.is_emulated else Image(board, run_platformio(project, folder))
    image.check_fit(LEAST_STACK_BYTES, FIT_REMEDY)
    result = Flashed(board.name, folder, image.flash_bytes, image.static_ram_bytes, hooks=hooks)
    if is_simulated(port) or board.family == "avr":
        stack_bytes, worst_tick_s = _rehearse(program, project, image, must=is_simulated(port))
        image.check_fit(stack_bytes or UNMEASURED_STACK_BYTES, FIT_REMEDY)
        result = replace(result, ram_bytes=image.static_ram_bytes + stack_bytes, worst_tick_s=worst_tick_s)
    if upload and not is_simulated(port):
        if port:
            SerialPort(port, program.rig.baud).close()  # says why, if the port cannot be opened
            run_platformio(project, folder, port)
        else:
            port = upload_to_blank(project, folder)
        with open_device(reopen(port, program.rig.baud), program, project) as device:
            device.agent.demand(stop=messages.Stop())  # a stand-alone rig may take an upload for power-up
    return replace(result, port=port if upload else None)


def _rehearse(program: Program, project: Project, image: Image, must: bool) -> tuple[int, float | None]:
    """The stack and the longest tick of a short run on the emulator, with a plant that stands still.

    Where there can be no such run, the stack is 0.
    """
    rig = program.rig
    has_hooks = HOOKS_FILE in project.sources
    try:
        emulator = emulator_for(image)
    except UserError:
        if must:
            raise
        return 0, None
    with closing(emulator):
        standing, plant = standing_still(program)
        try:
            with open_device(SimulatedRig(emulator, standing, plant), program, project) as device:
                every = program.controller.every if program.controller else 1
                recording = device.run(max(REHEARSAL_TICKS, 3 * every) * rig.dt_s)
        except LinkError:  # a hook may be waiting for hardware that the emulator lacks
            if must or not has_hooks:
                image.check_fit(emulator.bench.stack_bytes, FIT_REMEDY)
                raise
            return 0, None
    if recording.reason == "overrun" or (recording.reason == "watchdog" and not has_hooks):
        image.check_fit(emulator.bench.stack_bytes, FIT_REMEDY)
        spent = f"{1e3 * recording.worst_tick_s:.3g} ms" if recording.worst_tick_s else "too long"
        raise CheckError(
            f"On the emulated {image.board.name} a tick takes {spent}, and {rig.rate_hz:g} Hz leaves "
            f"{1e3 * rig.dt_s:.3g} ms. Lower rate_hz, or use --precision fixed or a smaller controller.",
            recording.as_dict(),
        )
    return emulator.bench.stack_bytes, recording.worst_tick_s or None


def reopen(port: str, baud: int) -> SerialPort:
    """After an upload or a reset."""
    deadline_s = time.monotonic() + REOPEN_S
    while True:
        try:
            return SerialPort(port, baud)
        except UserError:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(REOPEN_S / 25)


def measure(rig: Rig, controller: System) -> None:
    """Raises `CheckError` if the firmware would not fit the rig's emulated board, or miss its tick."""
    program = program_for(rig, board_of(rig, "sim"), controller)
    project = without_libraries(rig_project(program))
    image = build(project)
    image.check_fit(LEAST_STACK_BYTES, FIT_REMEDY)
    image.check_fit(_rehearse(program, project, image, must=False)[0] or UNMEASURED_STACK_BYTES, FIT_REMEDY)
