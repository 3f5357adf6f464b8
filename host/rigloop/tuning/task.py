"""What tuning takes from a rig's description."""

from dataclasses import replace

import numpy as np

from rigloop.boards.board import Board
from rigloop.control.lqg.graph import Swappable
from rigloop.control.methods.lqg import MOST_TAPS
from rigloop.control.settings import Settings
from rigloop.loop.task import DEFAULTS, Task, is_tilt, ranges
from rigloop.rig import Apparatus
from rigloop.units import conversion
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError

CONTROLLER_SHARE = 1 / 1.2  # of a cap; the rest is for what is added, a tenth of the range at most
MOST_ORDER = 6
FIRMWARE_RAM_BYTES = 1150  # with the stack, and without tunables
TUNABLE_BYTES = 9  # two copies, and a share of the states


def tuning_task(rig: Apparatus, settings: Settings, amplitude: float) -> Task:
    """Where no tolerance is given, a goal is met within a twentieth of the way to it."""
    task = settings.task(rig)
    if not task.goal or not task.actuators:
        raise UserError("Tuning needs an actuator and a [goal], such as speed = 50. Add them to rig.toml.")
    tolerances = dict(task.tolerances)
    for name, goal in task.goal.items():
        way = abs(goal - task.start.get(name, 0.0))
        if name not in tolerances and way and not is_tilt(task.channels[name]):
            tolerances[name] = min(
                task.tolerance(name), DEFAULTS.step_tolerance * way + 3 * task.channels[name].deviation
            )
    share = CONTROLLER_SHARE * amplitude if amplitude < 1 else 1
    actuators = []
    for each in task.actuators:
        idle = min(max(0, each.low), each.high)
        actuators.append(
            replace(each, low=idle + share * (each.low - idle), high=idle + share * (each.high - idle))
        )
    return replace(task, tolerances=tolerances, actuators=tuple(actuators))


def modelled_sensors(task: Task) -> list[str]:
    """Those with a goal, a limit or a constraint. A speed from differences tells nothing new."""
    kept = [each for each in task.sensors if each.name in (*task.goal, *task.envelope) or each.has_limit]
    names = [each.name for each in kept]
    return [
        each.name
        for each in kept
        if each.name in (*task.goal, *task.envelope) or not (each.is_difference and each.rate_of in names)
    ]


def is_swing_up(task: Task) -> bool:
    """Whether an angle must go over a quarter of a turn, so that no one linear model covers the way."""
    ways = (
        (task.channels[name], task.error(name, np.array(task.start.get(name, 0.0)))) for name in task.goal
    )
    return any(channel.wraps and abs(way) > 0.3 * channel.turn for channel, way in ways)


def is_angle(channel: Channel) -> bool:
    return bool(channel.turn or (channel.unit and conversion(channel.unit, "rad")))


def firmwares_for(task: Task, board: Board) -> list[Swappable]:
    """Those that the board may have room for, from the highest order and the longest delay down."""
    sizes = np.abs(ranges(task.actuators)).max(axis=0)
    room = ((board.ram_bytes or np.inf) - FIRMWARE_RAM_BYTES) / TUNABLE_BYTES
    taps = max(MOST_TAPS // len(task.actuators), 4)
    shapes = [(order, taps if order > 3 else taps // 2) for order in range(MOST_ORDER, 1, -1)]
    *larger, smallest = (Swappable(task, sizes, *shape) for shape in [*shapes, (2, 2), (1, 2)])
    return [*(each for each in larger if sum(map(np.size, each.idle.values())) <= room), smallest]
