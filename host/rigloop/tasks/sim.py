"""Serves a simulated device on a pseudo-terminal."""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial

from rigloop.boards.rig_firmware import rig_project
from rigloop.files import PathLike
from rigloop.rig import RigSource, load_rig
from rigloop.sim.avr import AvrEmulator
from rigloop.sim.port import emulator_for
from rigloop.system import System
from rigloop.tasks.connect import SIMULATED, board_of, program_for, simulate, true_plant
from rigloop_codegen.errors import UserError


def sim(
    rig: RigSource,
    board: str | None = None,
    *,
    controller: System | PathLike | None = None,
    blank: bool = False,
    seconds: float = math.inf,
    seed: int = 0,
    announce: Callable[[str], None] = print,
) -> None:
    """Runs in real time, and gives the port's path to `announce`.

    An AVR board has its real bootloader, so it can be flashed. With `blank` it has nothing else.
    """
    if sys.platform == "win32":
        raise UserError("Windows has no pseudo-terminal to serve on. Give --port sim to any command instead.")
    from rigloop.sim.serve import serve

    rig = load_rig(rig)
    target = board_of(rig, SIMULATED + board.removeprefix(SIMULATED) if board else "sim")
    if blank and target.family != "avr":
        raise UserError(
            f"The simulated {target.name} has no bootloader. Leave out --blank, or use an AVR board."
        )
    program = program_for(rig, target, controller)
    emulator = partial(AvrEmulator, bootloader=True, blank=blank) if target.family == "avr" else emulator_for
    with closing(simulate(program, rig_project(program), true_plant(rig), seed, emulator)) as device:
        serve(device, announce, lambda: device.now_s() >= seconds)
