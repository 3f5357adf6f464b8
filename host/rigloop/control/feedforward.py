"""What the host sends a controller, and when, for it to follow a reference."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.moves import held
from rigloop.control.segments import SEGMENT, fitted_segments
from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.control.shaping import shaped
from rigloop.control.state_feedback import GAIN
from rigloop.control.tracking import Planner
from rigloop.link.reference import Reference
from rigloop.link.setpoints import Setpoints
from rigloop.loop.monte_carlo import design_of
from rigloop.loop.task import Task
from rigloop.system import System
from rigloop.system.records import Weights
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Streaming:
    segment_s: float = 0.05  # between segments; each holds for twice that, which covers the link's latency
    setpoint_s: float = 0.02  # between shaped set-points
    move_segments: int = 6  # in the shortest move
    gain_change: float = 0.05  # share of a gain, below which it is not sent again
    near_goal_scales: float = 2.0  # a reference this near to the goal is reached by the designed manoeuvre


STREAMING = Streaming()


def with_feedforward(
    controller: System, task: Task, settings: Settings, given: Setpoints, reference: Reference
) -> Setpoints:
    """A path for an LQR that takes one, and shaped set-points for any other controller.

    Raises `CheckError` with the reason if there is no plan.
    """
    weights = design_of(controller).weights
    if weights and SEGMENT in controller.graph.by_name:
        setup = _setup(controller, weights, task, settings)
        return _as_segments(controller, weights, setup, given, reference)
    if not reference.is_moving:
        raise CheckError("Only an LQR with room on its board takes a planned move.")
    dt_s = controller.dt_s or task.tick_s
    rows = reference.rows[:: round(dt_s / reference.dt_s)]
    values = shaped(controller, task, rows)
    edges = np.append(np.arange(0, len(values), max(round(STREAMING.setpoint_s / dt_s), 1)), len(values))
    means = np.add.reduceat(values, edges[:-1]) / np.diff(edges)[:, None]
    return replace(given, times_s=dt_s * edges, values=np.vstack([means, rows[-1]]), is_planned=True)


def _setup(controller: System, weights: Weights, task: Task, settings: Settings) -> Setup:
    """As the controller was designed."""
    design = design_of(controller)
    goal = dict(zip(controller.setpoints, weights.goal.tolist(), strict=True))
    names = {ours: theirs for theirs, ours in design.names.items()}
    settings = settings.model_copy(update={"delay_s": design.delay_s, "channels": names})
    setup = Setup.of(design.model, replace(task, goal=goal), settings)
    if len(setup.goal) != len(weights.states) or setup.task.names != controller.input_names:
        raise CheckError("The controller was designed for another rig.toml. Design it again.")
    return setup


def _as_segments(
    controller: System, weights: Weights, setup: Setup, given: Setpoints, reference: Reference
) -> Setpoints:
    every = round(setup.dt_s / reference.dt_s)
    stride = max(round(STREAMING.segment_s / setup.dt_s), 1)
    rows = reference.rows[::every]
    first = _first_step(setup, rows, round(design_of(controller).manoeuvre_s / setup.dt_s))
    rows = rows[first:]
    jumps = sorted({math.ceil(tick / every) - first for tick in reference.jumps} & {*range(1, len(rows))})
    planner = Planner(setup, weights, STREAMING.move_segments * stride)
    path = planner.path(rows, jumps, setup.goal if first else setup.start)

    steps = np.union1d(np.arange(0, len(path.states) + stride, stride), jumps).astype(int)
    offsets = np.hstack([path.states - setup.goal, path.inputs - setup.holding])
    segments = fitted_segments(offsets, steps, 2 * stride)
    segments[:, 0] += first
    live = controller.graph.by_name[GAIN].data
    changes = held(path.gains, steps + stride) - weights.gain
    gains = _seldom_changed(live + changes.reshape(len(steps), -1))
    values = held(rows, steps)

    is_new = np.abs(np.diff(np.hstack([values, segments[:, 2:], gains]), axis=0)).max(axis=1) > 1e-9
    table = np.column_stack([setup.dt_s * (first + steps), values, segments, gains])[np.append(True, is_new)]
    if first:
        table = np.vstack([np.concatenate([[0], weights.goal, 0 * segments[0], live]), table])
    times_s, values, segments, gains = np.hsplit(table, np.cumsum([1, values.shape[1], segments.shape[1]]))
    tunables = {SEGMENT: segments, GAIN: gains}
    return replace(given, times_s=times_s[:, 0], values=values, tunables=tunables, is_planned=True)


def _first_step(setup: Setup, rows: Array, manoeuvre_steps: int) -> int:
    """Of the path. The designed manoeuvre has been through Monte Carlo, so it is kept where it helps."""
    if manoeuvre_steps >= len(rows):
        return 0
    task = setup.task
    pairs = zip(task.goal, rows[manoeuvre_steps], strict=True)
    away = max(abs(task.error(name, value)) / task.scale(name) for name, value in pairs)
    return manoeuvre_steps if away < STREAMING.near_goal_scales else 0


def _seldom_changed(gains: Array) -> Array:
    """The link skips what the device already has. A gain near 0 is held to a tenth of its largest size."""
    allowed = STREAMING.gain_change * (np.abs(gains) + 0.1 * np.abs(gains).max(axis=0))
    kept = gains.copy()
    for k in range(1, len(gains)):
        if (np.abs(gains[k] - kept[k - 1]) <= allowed[k]).all():
            kept[k] = kept[k - 1]
    return kept
