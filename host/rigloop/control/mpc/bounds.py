"""What the rig asks to be kept, as the signals of a problem."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from rigloop.control.mpc.offset_free import OffsetFree, most_changes
from rigloop.control.mpc.problem import Problem
from rigloop.control.setup import Setup
from rigloop.loop.envelope import check_names, quantities
from rigloop.system.dynamics import Jacobians
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

LIMIT_MARGIN = 0.08  # more than a constraint's, since the device stops at a sensor's limit
SETPOINT_MARGIN = 0.1  # more for a set-point: at rest on a bound, every ripple would meet it
FAR = 40  # times the way to a one-sided bound: where the other side is put


@dataclass(frozen=True)
class Bound:
    """low <= at_goal + slopes @ (the model's state, commands) <= high"""

    name: str
    slopes: Array
    at_goal: float
    at_start: float
    low: float
    high: float
    least_margin: float = 0.0

    def narrowed(self, margin: float) -> tuple[float, float]:
        """By a share of the way from each end to the start or the goal, whichever is nearer."""
        homes = [each for each in (self.at_goal, self.at_start) if self.low <= each <= self.high]
        finite = self.low if math.isfinite(self.low) else self.high
        far = FAR * max(abs(finite - self.at_goal), abs(finite - self.at_start))
        low = self.low if math.isfinite(self.low) else finite - far
        high = self.high if math.isfinite(self.high) else finite + far
        share = margin + self.least_margin
        return low + share * (min(homes) - low), high + share * (max(homes) - high)


def command_ranges(setup: Setup) -> tuple[Array, Array]:
    """The actuators', narrowed by any constraints on them."""
    own = np.array([setup.task.envelope.get(name, (-np.inf, np.inf)) for name in setup.dynamics.input_names])
    low = np.maximum(setup.ranges[0], own[:, 0])
    high = np.minimum(setup.ranges[1], own[:, 1])
    for name, holding, *ends in zip(setup.dynamics.input_names, setup.holding, low, high, strict=True):
        if name in setup.task.envelope and not (
            ends[0] - 1e-9 <= holding <= ends[1] + 1e-9 and ends[0] < ends[1]
        ):
            raise _outside(name, holding, *setup.task.envelope[name])
    return low, high


def bounds_of(setup: Setup, plant: OffsetFree) -> list[Bound]:
    """The constraints, and the sensors' limits with the device's look-ahead."""
    known = _linearised_quantities(setup, plant)
    size = len(plant.model.a)
    step = np.hstack([plant.model.a - np.eye(size), plant.model.b])
    found = []
    for name, (low, high) in setup.task.envelope.items():
        if name in setup.dynamics.input_names:
            continue
        if name not in known:
            raise UserError(f"{name} runs on freely at this goal, so it cannot be constrained.")
        slopes, at_goal, at_start = known[name]
        if not low < at_goal < high:
            raise _outside(name, at_goal, low, high)
        found.append(Bound(name, slopes, at_goal, at_start, low, high))
    for sensor in [each for each in setup.all_sensors if each.name in known]:
        slopes, at_goal, at_start = known[sensor.name]
        rate = slopes[:size] @ step / setup.dt_s
        if sensor.has_limit and sensor.low < at_goal < sensor.high:
            soon = slopes + sensor.lookahead_s * rate * (not slopes[size:].any())
            found.append(Bound(sensor.name, soon, at_goal, at_start, sensor.low, sensor.high, LIMIT_MARGIN))
        if math.isfinite(top := sensor.top_rate):
            found.append(Bound(f"the rate of {sensor.name}", rate, 0, 0, -top, top, LIMIT_MARGIN))
    return found


def problem_of(setup: Setup, plant: OffsetFree, bounds: list[Bound], margin: float) -> Problem:
    """Its state is the model's, the set-points and the number 1. Its commands are shares of their ranges."""
    low, high = command_ranges(setup)
    half = (high - low) / 2
    size, m = plant.model.b.shape
    points = plant.gain.shape[1]
    # From its states and commands to the model's point and commands.
    scaling = block_diag(np.eye(points, points + 1), np.diag(half))
    scaling[points:, points] = (low + high) / 2 - setup.holding
    step = np.eye(points + 1, points + 1 + m)
    to_model = np.delete(scaling, np.s_[size:points], axis=0)
    step[:size] = np.hstack([plant.model.a, plant.model.b]) @ to_model
    gain = np.column_stack([plant.gain, scaling[points:, points]]) / half[:, None]

    limited = plant.rate_limited
    changes = to_model[size:][limited] - to_model[size - len(limited) : size]
    signals = [*np.eye(m, points + 1 + m, points + 1), *(changes / most_changes(setup)[limited, None])]
    rooms = [1.0] * len(signals)
    for bound in bounds:
        lowest, highest = bound.narrowed(margin)
        reach = (highest - lowest) / 2
        signals.append(bound.slopes @ to_model / reach)
        offset = (bound.at_goal - (lowest + highest) / 2) / reach
        signals[-1][points] += offset
        rooms.append(1 - abs(offset))
    a, b = np.hsplit(step, [points + 1])
    cost_to_go = np.pad(plant.cost_to_go, (0, 1))
    ranges = _setpoint_ranges(setup, bounds, margin + SETPOINT_MARGIN)
    moves = (
        np.abs(plant.model.c[:, : len(setup.goal)] @ plant.rests[: len(setup.goal), size:])
        / setup.scales[:, None]
    )
    # An upright pole's angle is in the goal, but no set-point moves it.
    setpoints = {size + k: ranges[k] for k in np.flatnonzero(moves.max(axis=0) > 1e-6 * moves.max()).tolist()}
    return Problem(
        a,
        b,
        plant.errors @ scaling,
        gain,
        cost_to_go,
        np.array(signals),
        np.array(rooms),
        tuple(limited),
        setpoints,
    )


def _setpoint_ranges(setup: Setup, bounds: list[Bound], margin: float) -> list[tuple[float, float]]:
    """Counted from the goal."""
    found = []
    for name, goal in setup.task.goal.items():
        ends = np.array(
            [(-math.inf, math.inf), *(each.narrowed(margin) for each in bounds if each.name == name)]
        )
        found.append((ends[:, 0].max() - goal, ends[:, 1].min() - goal))
    return found


def _linearised_quantities(setup: Setup, plant: OffsetFree) -> dict[str, tuple[Array, float, float]]:
    """The slopes of each, and its values at the goal and at the start."""
    whole = setup.model.dynamics(setup.dt_s, smooth=True)
    check_names(setup.task, whole)
    kept = [i for i in range(len(whole.states)) if i not in setup.dropped]
    n = len(kept)
    x = ops.input("x", len(whole.states))
    u = ops.input("u", len(whole.inputs))
    graph = Graph([x, u], quantities(whole, x, u)).frozen(tunables=True)
    ends = np.zeros((2, graph.input_size))
    ends[:, kept] = setup.goal[:n], setup.start[:n]
    ends[0, x.size :] = setup.holding
    model = plant.model
    step = np.hstack([model.a, model.b])
    found = {}
    for name, row, values in zip(
        graph.outputs, Jacobians(graph)(ends[:1])[0], Tape(graph).map(ends).T, strict=True
    ):
        slopes = np.pad(row[kept], (0, step.shape[1] - n))
        if name in setup.task.names:  # as its sensor reads it
            slopes[: len(model.a)] = model.c[setup.task.names.index(name)]
        elif row[x.size :].any():  # a command shows in the next sample
            slopes = row[kept] @ step[:n] + np.pad(row[x.size :], (len(model.a), 0))
        if not row[setup.dropped].any():
            found[name] = slopes, float(values[0]), float(values[1])
    return found


def _outside(name: str, value: float, low: float, high: float) -> UserError:
    return UserError(
        f"At the goal {name} is {value:.4g}, which is not inside its constraint of {low:g} to {high:g}. "
        "Change [goal] or [design] constraints."
    )
