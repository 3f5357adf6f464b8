"""Feed-forward for any controller: the set-points with which its closed loop follows a reference."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.ilqr import Cost, Optimiser
from rigloop.control.tracking import is_firm
from rigloop.loop.closed import CONTROLLER
from rigloop.loop.monte_carlo import Trials, design_of
from rigloop.loop.task import Task
from rigloop.system import System
from rigloop.system.dynamics import Dynamics
from rigloop.system.recurrence import Recurrence
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.channels import channels_of
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph, rewrite
from rigloop_codegen.operations import Array, Op


@dataclass(frozen=True)
class Shaping:
    # An error of the reference's span over a weight costs as much as the most shaping. Each in turn.
    weights: tuple[float, ...] = (5.0, 15.0, 50.0, 200.0)
    reach: float = 4.0  # spans, by which a set-point may leave the reference's range
    iterations: int = 6  # for each weight
    most_values: float = 3e7  # of the Jacobians along the run
    tail_share: float = 0.2  # of the design's run, that is planned beyond the end


SHAPING = Shaping()


def shaped(controller: System, task: Task, reference: Array) -> Array:
    """By iLQR on the closed loop, whose input is the set-point. Both have a row for each step."""
    exact = replace(task, sensors=tuple(replace(each, noise=0.0, quantum=0.0) for each in task.sensors))
    trials = Trials.of(controller, exact)
    middle = reference.mean(axis=0)
    loop = _loop(trials, controller, middle)
    n = len(loop.states)
    steps, count = reference.shape
    if steps * (n + count) ** 2 > SHAPING.most_values:
        raise CheckError("The loop has too many states for feed-forward over so long a run.")

    reference = np.pad(reference, ((1, min(round(SHAPING.tail_share * trials.steps), steps)), (0, 0)), "edge")
    scales = np.array([task.scale(name) for name in controller.setpoints])
    spans = np.ptp(reference, axis=0)
    spans = np.where(spans > 0, spans, scales * (spans / scales).max())
    reach = (0.5 + SHAPING.reach) * spans
    plain = reference[1:] - middle
    nothing = np.zeros((0, n))
    effort = Cost(-reach, reach, nothing, np.zeros(0), np.zeros(0), nothing, np.zeros(n), plain)
    try:
        optimiser = Optimiser(loop.step, n, count)
    except UserError as error:  # an operation without a derivative
        raise CheckError(f"The controller gets no feed-forward. {error}") from error
    starts = np.tile(loop.default_state, (len(reference), 1))
    states, inputs, _ = optimiser.roll_out(effort, starts, plain, np.zeros((len(plain), count, n)))

    # Set-points wait for the manoeuvre, which may end a whole turn from the goal.
    first = min(round(design_of(controller).manoeuvre_s / trials.dt_s), steps)
    room = np.where(np.arange(len(reference)) < first, np.inf, 0)[:, None]
    for i, channel in enumerate(task.channels[name] for name in controller.setpoints):
        if channel.wraps and first:
            reference[:, i] += channel.turn * np.round(
                (states[first, i] - reference[first, i]) / channel.turn
            )
    for weight in SHAPING.weights:
        weights = np.where(is_firm(reference, len(controller.outputs)), weight / spans, 0)
        rows = weights[:, None] * np.eye(count, n)
        cost = replace(
            effort, constraints=rows, low=weights * reference - room, high=weights * reference + room
        )
        if not np.isfinite(states).all():
            raise CheckError("The loop diverges on the reference as it is.")
        states, inputs, _ = optimiser.improve(
            cost, states, inputs, float(cost(states, inputs)), SHAPING.iterations
        )
    return np.asarray(middle + inputs[:steps])


def _loop(trials: Trials, controller: System, middle: Array) -> Dynamics:
    """From the set-points, less `middle`. Its first states are their channels' values a step ago."""
    graph = trials.graph
    change = ops.input("shaping", len(middle))
    fixed = {each: ops.constant(np.zeros(each.size)) for each in graph.inputs}
    fixed[graph.by_name[CONTROLLER + SETPOINT]] = middle + change
    # A programme has no derivative. Within its constraints it passes its first rows on as they are.
    programmes = {node: node.args[0][: node.size] for node in graph.nodes if node.op is Op.QP}
    graph = graph.rewritten(programmes)
    values = graph.outputs["values"][[trials.task.names.index(name) for name in controller.setpoints]]
    seen = ops.state("last values", middle)
    updates = dict(zip([seen, *graph.states], rewrite([values, *graph.updates.values()], fixed), strict=True))
    loop = Graph([change], {"last values": seen}, updates)
    return Recurrence(loop, channels_of([change]), channels_of([seen])).dynamics(trials.dt_s)
