"""Why no controller can meet a goal, named as soon as the rig shows it."""

import numpy as np

from rigloop.control.lqg.law import Plant
from rigloop.loop.task import Task, ranges
from rigloop.tuning.session import Session
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

MOST_NOISE = 1.5  # tolerances
SATURATED_SHARE = 0.12  # of the range, from its end: what dither may take off
SETTLED_SHARE = 0.25  # of the error that is left, by which the rig moved in the last half of its saturation


def refuse_coarse_sensor(task: Task) -> None:
    for name in task.goal:
        sensor = task.channels[name]
        tolerance = task.tolerance(name)
        if sensor.quantum > 2 * tolerance and not sensor.noise > sensor.quantum / 3:
            cause = f"too coarse: one count is {sensor.quantum:.3g}"
        elif sensor.deviation > MOST_NOISE * tolerance:
            cause = f"too noisy: it scatters by {sensor.deviation:.3g}"
        else:
            continue
        raise CheckError(
            f"The sensor {name} is {cause}, and the tolerance is {tolerance:.3g}. Use a better one, or widen "
            "the tolerance in [design]."
        )


def refuse_saturation(plant: Plant, session: Session, spare: Array) -> None:
    """If an actuator has long been at the end of its range, and the rig has stopped short of the goal.

    The model must agree, or it may be only the controller that is wrong.
    """
    task = plant.task
    spans = plant.high - plant.low
    is_within = (plant.holding > plant.low + 0.1 * spans) & (plant.holding < plant.high - 0.1 * spans)
    if not session.tick or is_within.all():
        return
    readings, commands = session.recent(session.tick)
    low, high = ranges(task.actuators)
    margins = 2 * spare + SATURATED_SHARE * (high - low)
    for actuator, column, bottom, top, margin in zip(
        task.actuators, commands.T, low, high, margins, strict=True
    ):
        end = top if column[-1] > (bottom + top) / 2 else bottom
        ticks = int(np.argmax(np.append(np.abs(column[::-1] - end) > margin, True)))
        if ticks < max(len(column) / 3, 40):
            continue
        middle, last = (
            part.mean(axis=0)
            for part in (readings[-ticks * 5 // 8 : -ticks * 3 // 8], readings[-ticks // 8 :])
        )
        for name, goal in task.goal.items():
            i = task.names.index(name)
            if (
                abs(goal - last[i]) > task.tolerance(name)
                and (last[i] - middle[i]) / (goal - last[i]) < SETTLED_SHARE
            ):
                raise CheckError(
                    f"The goal is out of reach: with {actuator.name} at {end:g}, the end of its range, "
                    f"{name} stays near {last[i]:.4g}, and not {goal:g}. The actuator is too weak, or cannot "
                    "drive that way."
                )
