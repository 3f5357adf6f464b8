"""Opens a rig's device on any port."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

from rigloop.boards.board import Board, emulated_names, find_board
from rigloop.boards.build import Image, build
from rigloop.boards.program import Program
from rigloop.boards.project import Project
from rigloop.boards.rig_firmware import rig_project, without_libraries
from rigloop.files import PathLike
from rigloop.link.agent import FirmwareError
from rigloop.link.device import Device
from rigloop.link.port import Port, SerialPort, find_port
from rigloop.link.setpoints import Setpoints
from rigloop.plants import PlantSource, load_plant
from rigloop.rig import Rig, RigSource, load_rig
from rigloop.sim.bench import Emulator
from rigloop.sim.port import NEEDS_SIMAVR, emulator_for, has_emulator_here
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system import System
from rigloop.system.motion import DynamicModel
from rigloop.tasks.codegen import prepare_controller
from rigloop_codegen.errors import UserError, suggest
from rigloop_proto import messages

SIMULATED = "sim:"
LEAST_STACK_BYTES = 200  # of the core alone
FIT_REMEDY = "Use a smaller or fixed-point controller, a shorter untethered_s, or a larger board."
# Is given each device that `connect` opens, which lets the live bench follow and stop another task.
ON_CONNECT: ContextVar[Callable[[Device], object]] = ContextVar("on_connect", default=lambda device: None)


def connect(
    rig: RigSource,
    port: str | None = None,
    *,
    controller: System | PathLike | None = None,
    plant: PlantSource | None = None,
    seed: int = 0,
    standalone: bool = False,
) -> Device:
    """The device on a serial port, or a simulated one that is built for it. Use it in a `with` block.

    A real device must run this rig's firmware, and is given the controller's tunables. `plant` takes the
    place of the one in `[simulation]`.
    """
    rig = load_rig(rig)
    port = port or find_port()
    program = program_for(rig, board_of(rig, port), controller)
    project = rig_project(program, standalone=standalone)
    if is_simulated(port):
        device = open_device(simulate(program, project, true_plant(rig, plant), seed), program, project)
    else:
        device = open_device(SerialPort(port, rig.baud), program, project)
    ON_CONNECT.get()(device)
    return device


def program_for(rig: Rig, board: Board, controller: System | PathLike | None) -> Program:
    system = None if controller is None else prepare_controller(controller)
    program = Program(rig, board, system)
    if system and system.design and system.design.responses is None:
        from rigloop.control.responses import with_responses

        return Program(rig, board, with_responses(system, rig.apparatus))
    return program


def true_plant(rig: Rig, given: PlantSource | None = None) -> DynamicModel:
    """What a simulated device is wired to."""
    settings = rig.simulation
    if given is not None:
        return load_plant(given)
    if settings.plant is None:
        raise UserError('A simulated device needs a plant. Add [simulation] with plant = "..." to rig.toml.')
    return load_plant(settings.plant, settings.parameters, rig.folder)


def is_simulated(port: str) -> bool:
    return port == "sim" or port.startswith(SIMULATED)


def board_of(rig: Rig, port: str) -> Board:
    """A simulated port names its board. Plain "sim" is the rig's, or native if that has no emulator."""
    if not is_simulated(port) or port == "sim":
        board = find_board(rig.board, rig.platform)
        return find_board("native") if port == "sim" and not has_emulator_here(board) else board
    if (name := port.removeprefix(SIMULATED).lower()) not in emulated_names():
        known = [SIMULATED + each for each in emulated_names()]
        raise UserError(f"There is no simulated device {port!r}. {suggest(port, known)}")
    if (board := find_board(name)).family == "avr" and not has_emulator_here(board):
        raise UserError(NEEDS_SIMAVR)
    return board


def simulate(
    program: Program,
    project: Project,
    plant: DynamicModel,
    seed: int = 0,
    emulator: Callable[[Image], Emulator] = emulator_for,
) -> SimulatedRig:
    return simulate_image(program, emulated_image(project), plant, seed, emulator)


def emulated_image(project: Project) -> Image:
    image = build(without_libraries(project))
    image.check_fit(LEAST_STACK_BYTES, FIT_REMEDY)
    return image


def simulate_image(
    program: Program,
    image: Image,
    plant: DynamicModel,
    seed: int = 0,
    emulator: Callable[[Image], Emulator] = emulator_for,
) -> SimulatedRig:
    with ExitStack() as undo:
        board = emulator(image)
        undo.callback(board.close)
        simulated = SimulatedRig(board, program, plant, seed)
        undo.pop_all()
    return simulated


def open_device(port: Port, program: Program, project: Project) -> Device:
    """Closes the port unless the firmware on it is the project's."""
    controller = program.controller.system if program.controller else None
    with ExitStack() as undo:
        undo.callback(port.close)
        device = Device(port, program.rig, controller)
        _check_firmware(port, device.description, project.description)
        if controller and not isinstance(port, SimulatedRig):
            device.set_tunables(controller)
        device.planner = partial(_planned, device)
        undo.pop_all()
    return device


def _planned(device: Device, setpoints: Setpoints, seconds: float | None) -> Setpoints:
    from rigloop.tasks.track import planned

    assert device.controller
    live = replace(device.controller, graph=device.controller.graph.with_values(device.tunables.read()))
    return planned(live, device.rig.apparatus, setpoints, seconds, device.notify)


def _check_firmware(port: Port, found: messages.Description, wanted: messages.Description) -> None:
    if found.rig_hash != wanted.rig_hash:
        channels = ", ".join(channel.name for channel in [*found.sensors, *found.actuators]) or "no channels"
        raise FirmwareError(
            f"The firmware on {port.name} ({channels}, {found.rate_hz:g} Hz) was built from another "
            "rig.toml, or before this one was changed. Run `rigloop flash` again."
        )
    if wanted.structure_hash not in (0, found.structure_hash):
        raise FirmwareError(
            f"The firmware on {port.name} has {'another' if found.structure_hash else 'no'} controller. "
            "Run `rigloop flash RIG --controller FILE`."
        )
