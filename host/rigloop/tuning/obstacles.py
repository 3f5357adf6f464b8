"""Why no controller can meet a goal, named as soon as the rig shows it."""

import math
from collections.abc import Sequence

import numpy as np

from rigloop.control.lqg.law import Plant
from rigloop.logs import Log
from rigloop.loop.task import Task, ranges
from rigloop.system.local import LocalModel
from rigloop.tuning.session import Session
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

MOST_GROWTH = 4.0
TICKS_A_DOUBLING = 10
OFTEN = 0.1  # share of the ticks
LONG_STEP = 0.08  # share of the way between a sensor's limits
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


def refuse_fast_fall(model: LocalModel, task: Task) -> None:
    """The peak sensitivity is at least what an unstable mode grows by before a command can answer it."""
    growth = float(np.abs(1 + np.linalg.eigvals(model.change)).max())
    if growth ** (model.delay + 1) > MOST_GROWTH:
        doubling_s = model.dt_s * math.log(2) / math.log(growth)
        raise CheckError(
            f"The tick is too slow: the rig falls twice as far every {doubling_s:.3g} s, and a tick takes "
            f"{task.tick_s:.3g} s. Raise rate_hz to {TICKS_A_DOUBLING / doubling_s:.3g} or more."
        )


def refuse_slow_tick(task: Task, logs: Sequence[Log]) -> None:
    """For a tuning that is failing: if a sensor crosses much of its range in a tick, often or as runs end."""
    for sensor in task.sensors:
        runs = [np.abs(np.diff(log[sensor.name], prepend=log[sensor.name][0])) for log in logs] or [
            np.zeros(1)
        ]
        usual = np.nanquantile(np.concatenate(runs), 1 - OFTEN)
        step = float(max(usual, np.median([run[-1] for run in runs])))
        if step > LONG_STEP * (sensor.high - sensor.low):
            raise CheckError(
                f"The tick is too slow: {sensor.name} moves by {step:.3g} in a tick of {task.tick_s:.3g} s, "
                f"and its limits are {sensor.high - sensor.low:.3g} apart. Raise rate_hz tenfold."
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
