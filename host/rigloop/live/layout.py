"""What the page shows of a rig: its plots, its drawing, and its sliders."""

import math
from collections.abc import Mapping, Sequence

from rigloop.live.prediction import Prediction
from rigloop.live.trace import setpoint_column
from rigloop.loop.task import Task, is_tilt
from rigloop.rig import Rig
from rigloop.rig.models import load_estimator
from rigloop.units import conversion
from rigloop_codegen.channels import Channel

STEP_SCALES = 0.4  # a first step's size, in its channel's scale
STEP_S = 2.0
STEP_TICKS = 200  # on a slow rig


def estimates_of(rig: Rig) -> dict[str, str]:
    """By output of the rig's estimator, the sensor that it is drawn over.

    That is the one whose name it has before "_estimate", or else the only sensor read that shares its unit.
    """
    estimator = load_estimator(rig)
    if not estimator:
        return {}
    found = {}
    for sensor in rig.sensor_channels:
        named = f"{sensor.name}_estimate"
        alike = [each.name for each in estimator.outputs if each.unit == sensor.unit]
        read = [each.name for each in estimator.inputs if each.unit == sensor.unit]
        if named in estimator.output_names:
            found[named] = sensor.name
        elif sensor.unit and len(alike) == 1 and read == [sensor.name]:
            found[alike[0]] = sensor.name
    return found


def plots(
    task: Task, estimates: Mapping[str, str], setpoints: Sequence[str], prediction: Prediction | None
) -> list[dict[str, object]]:
    """One for each channel, the goals first. A line is a column of the trace, its role, and its label."""
    found = []
    for channel in sorted(task.channels.values(), key=lambda each: each.name not in task.goal):
        name = channel.name
        if name in estimates and name not in (*task.goal, *setpoints) and not channel.has_limit:
            continue
        lines = [(name, "command" if channel in task.actuators else "measured", name)]
        if name in setpoints:
            lines.append((setpoint_column(name), "setpoint", "set-point"))
        on_board = [(estimate, "estimate", estimate) for estimate, of in estimates.items() if of == name]
        if prediction and name in prediction.sensors:
            lines.append((f"{name}: model", "model", "model"))
            lines += on_board or [(f"{name}: estimate", "estimate", "estimate")]
        else:
            lines += on_board
        plot: dict[str, object] = {
            **_described(channel),
            "lines": lines,
            "goal": task.goal.get(name),
            "tolerance": task.tolerance(name) if name in task.goal else None,
            "least_span": 20 * channel.deviation,
        }
        found.append(plot)
    return found


def drawing(task: Task) -> list[dict[str, object]]:
    """A shape for each sensor that has a natural one. It goes by what a channel is, not by the rig's name."""
    shapes = []
    for channel in task.sensors:
        goal = task.goal.get(channel.name)
        to_rad = conversion(channel.unit, "rad") if channel.unit else None
        turn = channel.turn or (math.tau / to_rad.gain if to_rad else 0.0)
        if channel.rate_of:
            continue
        if turn and goal is not None and (is_tilt(channel) or channel.is_bounded):
            # An angle is 0 where it hangs, unless it is kept at 0 within limits, as a lean is.
            shape = "upright" if goal == 0 and (channel.has_limit or channel.drifts) else "hanging"
        elif turn:
            shape = "wheel"
        elif channel.is_bounded:
            shape = "slide" if channel.low < 0 and channel.unit and conversion(channel.unit, "m") else "gauge"
        else:
            continue
        shapes.append({**_described(channel), "shape": shape, "turn": turn, "goal": goal})
    return shapes


def sliders(task: Task) -> list[dict[str, object]]:
    return [_described(actuator) for actuator in task.actuators]


def first_steps(task: Task, setpoints: Sequence[str]) -> list[dict[str, object]]:
    """A size and a length with which to try each set-point."""
    seconds = max(STEP_S, STEP_TICKS * task.tick_s)
    return [
        {**_described(task.channels[name]), "size": STEP_SCALES * task.scale(name), "seconds": seconds}
        for name in setpoints
    ]


def _described(channel: Channel) -> dict[str, object]:
    low, high = (end if math.isfinite(end) else None for end in (channel.low, channel.high))
    return {"name": channel.name, "unit": channel.unit, "low": low, "high": high}
