"""The ways in which a simulated rig can be pushed."""

from collections.abc import Callable
from functools import partial

from rigloop.loop.task import Task
from rigloop.sim.simulated_rig import SimulatedRig

KNOCK_SCALES_PER_S = 2.0  # the speed that a knock adds, in its position's scale
LOAD_SHARE = 0.25  # of an actuator's range
LOAD_S = 0.2
LOAD_TICKS = 20  # on a slow rig


def pushes(rig: SimulatedRig, task: Task) -> dict[str, Callable[[float], None]]:
    """By channel: a knock for a goal whose speed the plant has, and a brief load for an actuator.

    Each takes its direction, 1 or -1.
    """
    found: dict[str, Callable[[float], None]] = {}
    speeds = {state.rate_of: state.name for state in rig.states}
    for name in task.goal:
        if speed := speeds.get(rig.source(name)):
            size = rig.in_plant_unit(name, KNOCK_SCALES_PER_S * task.scale(name))
            found[name] = partial(_knock, rig, speed, size)
    seconds = max(LOAD_S, LOAD_TICKS * task.tick_s)
    for actuator in task.actuators:
        size = rig.in_plant_unit(actuator.name, LOAD_SHARE * (actuator.high - actuator.low))
        found[actuator.name] = partial(_load, rig, rig.source(actuator.name), size, seconds)
    return found


def _knock(rig: SimulatedRig, speed: str, size: float, direction: float) -> None:
    rig.push(**{speed: direction * size})


def _load(rig: SimulatedRig, plant_input: str, size: float, seconds: float, direction: float) -> None:
    rig.push()
    rig.disturb(**{plant_input: direction * size})
    rig.after(seconds, lambda: rig.disturb(**{plant_input: 0.0}))
