"""One step of a Kalman filter around any dynamics: extended, or with its steady gain.

The extended filter keeps the upper half of its covariance and takes the sensors one at a time, so the
covariance is symmetric by construction and no matrix is inverted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from rigloop.estimation.kalman import Observer
from rigloop.estimation.scalars import ZERO, dot, scalars, slopes
from rigloop.system.delay import tap
from rigloop.system.dynamics import Dynamics, Function
from rigloop.system.linear import Linear
from rigloop_codegen import ops
from rigloop_codegen.graph import rewrite
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.recover import LARGEST_FLOAT32

# Each variance grows by this share in a step: more than float32 rounds off, so none can turn negative.
ROUNDING_MARGIN = 1e-6
UNREAD = 1e15  # the variance of a reading that is no number, so that the filter coasts

Matrix = list[list[Node]]


@dataclass(frozen=True)
class Noise:
    """x+ = step(x, u) + sources @ w and y = measure(x, u) + v, with independent w and v."""

    sources: Array  # [state, source]
    variances: Array  # of w
    sensor_variances: Array
    drifts: Array  # for each state that only wanders: the share of its first variance that a step adds
    delay: float  # samples


@dataclass(frozen=True)
class Filter:
    dynamics: Dynamics  # whose outputs are the sensors
    rough_step: Function  # whose Jacobian carries the covariance
    start: Array
    start_variances: Array
    lowest: Array  # of each state
    noise: Noise

    def process_covariance(self) -> Array:
        noise = self.noise
        wandering = np.diag(noise.drifts * self.start_variances)
        return np.asarray(noise.sources * noise.variances @ noise.sources.T + wandering)


@dataclass(frozen=True)
class Step:
    """Its inputs are this sample's readings, and the commands that were given at the sample before."""

    inputs: list[Node]
    acting: Node  # the commands, behind the delay
    estimate: Node
    variances: Node
    innovations: Node  # of each sensor, given those before it
    innovation_variances: Node
    updates: dict[Node, Operand]


def extended_step(design: Filter, levels: Node | None = None, most_delay: int = 0) -> Step:
    """`levels` stand in for the variances of the sources, those of the sensors, and the delay."""
    dynamics = design.dynamics
    noise = design.noise
    n = len(design.start)
    given = (
        ops.constant([*noise.variances, *noise.sensor_variances, noise.delay]) if levels is None else levels
    )
    *variances, delay = given
    sensor_variances = variances[len(noise.variances) :]
    inputs, readings, acting = _inputs(dynamics, noise.delay if levels is None else delay, most_delay)
    places = list(combinations_with_replacement(range(n), 2))
    last = [ops.state(f"estimate {i}", value) for i, value in enumerate(design.start)]
    upper = {
        (i, j): ops.state(f"covariance {i} {j}", design.start_variances[i] * (i == j)) for i, j in places
    }
    started = ops.state("started", 0)
    covariance = [[upper[min(i, j), max(i, j)] for j in range(n)] for i in range(n)]

    # A first reading far from the start is taken as it is, so that the model is linearised where the rig is.
    x = list(last)
    x_slopes = dynamics.linearise(design.start, np.zeros(len(dynamics.inputs))).c
    for reading, name, row in zip(readings, dynamics.output_names, x_slopes, strict=True):
        if name in dynamics.state_names and np.count_nonzero(row) == 1:
            i = dynamics.state_names.index(name)
            x[i] = ops.select(started, x[i], ops.select(_is_finite(reading), reading, x[i]))
    leaves = _leaves(n, acting)
    predicted = _linearised(dynamics.step(*leaves), leaves, x, acting)[0]
    transition = _linearised(design.rough_step(*leaves), leaves, x, acting)[1]
    covariance = _predicted(design, covariance, transition, variances[: len(noise.variances)])

    expected, seeing = _linearised(dynamics.measure(*leaves), leaves, predicted, acting)
    changes = [ZERO] * n
    innovations = []
    spreads = []
    for sensor, reading, value, row, variance in zip(
        dynamics.outputs, readings, expected, seeing, sensor_variances, strict=True
    ):
        miss = ops.wrap_angle(reading - value, sensor.turn) if sensor.wraps else reading - value
        is_read = _is_finite(reading)
        innovations.append(ops.select(is_read, miss - dot(row, changes), 0))
        gain, spread, covariance = _corrected(covariance, row, ops.select(is_read, variance, UNREAD))
        spreads.append(spread)
        changes = [change + dot([k], [innovations[-1]]) for change, k in zip(changes, gain, strict=True)]
    estimate = [
        ops.maximum(value + change, low) if np.isfinite(low) else value + change
        for value, change, low in zip(predicted, changes, design.lowest, strict=True)
    ]
    updates: dict[Node, Operand] = {**dict(zip(last, estimate, strict=True)), started: 1}
    updates |= {upper[i, j]: covariance[i][j] for i, j in places}
    diagonal = ops.concat(covariance[i][i] for i in range(n))
    return Step(
        inputs, acting, ops.concat(estimate), diagonal, ops.concat(innovations), ops.concat(spreads), updates
    )


def steady_step(design: Filter, linear: Linear) -> Step:
    """With the gain that the filter of this linear model settles at."""
    dynamics = design.dynamics
    observer = Observer.steady(linear, design.process_covariance(), design.noise.sensor_variances)
    inputs, readings, acting = _inputs(dynamics, design.noise.delay, 0)
    last = ops.state("estimate", design.start)
    started = ops.state("started", 0)
    prediction = dynamics.step(last, acting)
    expected = dynamics.measure(prediction, acting)
    readings = ops.select(_is_finite(readings), readings, expected)
    unwrapped = ops.concat(
        value + ops.wrap_angle(reading - value, sensor.turn) if sensor.wraps else reading
        for sensor, reading, value in zip(dynamics.outputs, readings, expected, strict=True)
    )
    estimate, innovations = observer.correct(
        dynamics, prediction, ops.select(started, unwrapped, readings), acting, started
    )
    assert observer.covariance is not None
    before = observer.covariance
    variances = np.diag(before - observer.gain @ linear.c @ before)
    spreads = np.diag(linear.c @ before @ linear.c.T) + design.noise.sensor_variances
    updates: dict[Node, Operand] = {last: estimate, started: 1}
    return Step(
        inputs, acting, estimate, ops.constant(variances), innovations, ops.constant(spreads), updates
    )


def about(dynamics: Dynamics, state: Array, inputs: Array) -> Dynamics:
    """Its first-order expansion there. A whole turn of an angle makes no difference."""
    linear = dynamics.linearise(state, inputs)
    following, outputs = (rows[0] for rows in dynamics(state[None], inputs[None]))
    turns = [each.turn if each.wraps else 0 for each in dynamics.states]

    def change(rows: Array, x: Node, u: Node, *, wraps: bool) -> Node:
        away = [
            ops.wrap_angle(e, turn) if turn and wraps else e for e, turn in zip(x - state, turns, strict=True)
        ]
        pushes = list(u - inputs) if len(inputs) else []
        return ops.concat(dot(row, [*away, *pushes]) for row in rows)

    moves = np.hstack([linear.a - np.eye(len(state)), linear.b])
    return replace(
        dynamics,
        step=lambda x, u: x + (following - state) + change(moves, x, u, wraps=True),
        measure=lambda x, u: outputs + change(np.hstack([linear.c, linear.d]), x, u, wraps=False),
    )


def _inputs(dynamics: Dynamics, delay: float | Node, most_delay: int) -> tuple[list[Node], Node, Node]:
    """The graph's inputs, the readings, and the commands that acted since the last sample."""
    readings = ops.input("readings", len(dynamics.outputs))
    if not dynamics.inputs:
        return [readings], readings, ZERO
    commands = ops.input("last commands", len(dynamics.inputs))
    span = (0, most_delay) if isinstance(delay, Node) else (delay, delay)
    line = ops.delay(
        ops.select(_is_finite(commands), commands, 0), int(np.ceil(span[1])) + 1, "past commands"
    )
    return [readings, commands], readings, tap(line, commands.size, delay, span)


def _is_finite(values: Node) -> Node:
    return abs(values) < LARGEST_FLOAT32  # NaN fails every comparison


def _leaves(states: int, acting: Node) -> tuple[Node, Node]:
    return ops.concat(ops.input(f"x {i}") for i in range(states)), ops.input("u", acting.size)


def _linearised(
    function: Node, leaves: tuple[Node, Node], x: Sequence[Node], u: Node
) -> tuple[list[Node], Matrix]:
    """A function of the leaves and its Jacobian, at x and u."""
    sources = list(leaves[0])
    values = scalars(function, sources)
    flat = [*values, *(slope for row in slopes(values, sources) for slope in row)]
    there = rewrite(flat, {**dict(zip(sources, x, strict=True)), leaves[1]: u})
    rows = there[len(values) :]
    return there[: len(values)], [rows[i : i + len(x)] for i in range(0, len(rows), len(x))]


def _predicted(design: Filter, covariance: Matrix, transition: Matrix, variances: Sequence[Node]) -> Matrix:
    """F P F' + Q. A wandering state's variance rises no further than where it began."""
    noise = design.noise
    n = len(covariance)
    moved = [[dot(row, column) for column in covariance] for row in transition]
    result = [[ZERO] * n for _ in range(n)]
    for i, j in combinations_with_replacement(range(n), 2):
        value = dot(moved[i], transition[j])
        if i == j and noise.drifts[i]:
            value = (1 - noise.drifts[i]) * value + noise.drifts[i] * design.start_variances[i]
        elif i == j:
            value = (1 + ROUNDING_MARGIN) * value
        result[i][j] = result[j][i] = value + dot(noise.sources[i] * noise.sources[j], variances)
    return result


def _corrected(covariance: Matrix, row: Sequence[Node], variance: Node) -> tuple[list[Node], Node, Matrix]:
    """For one sensor y = h x + v: the gain k = P h' / s, s = h P h' + r, and P - k h P."""
    n = len(row)
    shared = [dot(each, row) for each in covariance]
    spread = dot(row, shared) + variance
    inverse = 1 / spread
    gain = [each * inverse for each in shared]
    read = [i for i, each in enumerate(row) if not each.is_constant(0)]
    measured = read[0] if len(read) == 1 and row[read[0]].is_constant(1) else None
    result = [[ZERO] * n for _ in range(n)]
    for i, j in combinations_with_replacement(range(n), 2):
        if measured in (i, j):  # the same, without the difference of two numbers that are nearly equal
            value = gain[j if i == measured else i] * variance
        else:
            value = covariance[i][j] - gain[i] * shared[j]
        result[i][j] = result[j][i] = value
    return gain, spread, result
