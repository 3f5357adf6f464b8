"""Whether runs keep the constraints and rate limits of `[design]`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rigloop.loop.task import Task
from rigloop.system.dynamics import Dynamics, Origin
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

SLACK = 0.01  # of the way from the goal, or else from the middle, to a bound
READING_DEVIATIONS = 4.0  # by which noise may take a reading past a bound
BREAKS = "breaks its"  # in the cause of such a failure


def quantities(dynamics: Dynamics, state: Node, inputs: Node) -> dict[str, Node]:
    """What may be constrained: a model's outputs, and its states unless they mean nothing."""
    states = {} if dynamics.origin is Origin.FITTED else dict(zip(dynamics.state_names, state, strict=True))
    return states | dict(zip(dynamics.output_names, dynamics.measure(state, inputs), strict=True))


def check_names(task: Task, dynamics: Dynamics) -> None:
    state = ops.input("state", len(dynamics.states))
    known = [*quantities(dynamics, state, ops.input("inputs", dynamics.input_size)), *dynamics.input_names]
    for name in task.envelope:
        if name not in known:
            raise UserError(
                f"[design] constraints names {name!r}, which is no output, state or input of the model. "
                f"{suggest(name, known)}"
            )


@np.errstate(invalid="ignore", over="ignore")
def breaches(
    task: Task, runs: Mapping[str, Array], times_s: Array, step_s: float, *, are_readings: bool = False
) -> dict[str, Array]:
    """For runs[name][run, row]: by each cause, how far each run goes past what is allowed. 0 if it does not.

    `step_s` is the controller's. A run that starts outside a constraint counts from when it first gets in.
    """
    found = {}
    for name in [name for name in task.envelope if name in runs]:
        excess = excesses(task, name, runs[name])
        if are_readings and (channel := task.channels.get(name)):
            blur = READING_DEVIATIONS * channel.noise + channel.quantum / 2
            excess = np.minimum(*(excesses(task, name, runs[name] + each) for each in (-blur, blur)))
        has_been_inside = np.logical_or.accumulate(excess <= 0, axis=1)
        has_been_inside[:, -1] = True
        worst = np.nan_to_num(excess, nan=np.inf).max(axis=1, where=has_been_inside, initial=0)
        found[f"{name} {BREAKS} constraint"] = np.where(worst > SLACK, worst, 0)
    steps = np.ceil(np.diff(times_s) / step_s - 0.01)  # a log may have lost rows
    for name in [name for name in task.rate_limits if name in runs]:
        shares = np.abs(np.diff(runs[name])) / (task.rate_limits[name] * step_s * steps)
        worst = np.nan_to_num(shares, nan=np.inf).max(axis=1, initial=0) - 1
        found[f"{name} {BREAKS} rate limit"] = np.where(worst > SLACK, worst, 0)
    return found


def judge_run(
    task: Task, log: Mapping[str, Array], truths: Mapping[str, Sequence[float]], step_s: float, until_s: float
) -> tuple[str, str]:
    """Why a device's run fails, if it does, and in words how far each constrained quantity went.

    `truths` are of those that `log` lacks. What follows `until_s` is not judged, since a push comes there.
    """
    runs = {name: values[None, log["time"] - log["time"][0] < until_s] for name, values in log.items()}
    runs |= {name: np.array([values]) for name, values in truths.items() if values}
    found = breaches(task, runs, runs["time"][0], step_s, are_readings=True)
    words = ""
    for name in task.envelope:
        values = log.get(name, truths.get(name, ()))
        span = (
            f"from {min(values):.4g} to {max(values):.4g}" if len(values) else "was not seen, so not checked"
        )
        words += f"; {name} {span}"
    if words and runs["time"].size < log["time"].size - 1:
        words += ", judged up to the push"
    return next((cause for cause, excess in found.items() if excess.any()), ""), words


def excesses(task: Task, name: str, values: Array) -> Array:
    """How far past its constraint each value is, as a share of the room on that side."""
    low, high = task.envelope[name]
    is_bounded = math.isfinite(high - low)
    home = task.goal.get(name, (low + high) / 2 if is_bounded else task.start.get(name, 0.0))
    channel = task.channels.get(name)
    if channel and channel.wraps and high - low < channel.turn:
        values = values - channel.turn * np.round((values - (low + high) / 2) / channel.turn)
    pasts = [
        side * (values - end) / (abs(end - home) or 1)
        for side, end in ((-1, low), (1, high))
        if math.isfinite(end)
    ]
    return np.asarray(np.max(pasts, axis=0))
