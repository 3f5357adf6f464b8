"""Ways from the start to the goal within the rig's limits, each with the time-varying LQR that tracks it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rigloop.control.ilqr import Cost, Optimiser
from rigloop.control.regulator import Feedback
from rigloop.control.setup import Setup
from rigloop_codegen.operations import Array
from rigloop_kernels.riccati import backward_pass


@dataclass(frozen=True)
class Planning:
    periods: tuple[float, ...] = (2, 1.5, 3, 4.5, 7, 10)  # durations to try, in the plant's own time scale
    knots_in_period: int = 60
    input_shares: tuple[float, ...] = (0.7, 0.85)  # of the actuators' ranges; feedback needs the rest
    range_share: float = 2 / 3  # of a sensor's range
    speed_share: float = 0.7  # of a stepper's top speed
    constraint_weight: float = 30.0
    final_weight: float = 10.0
    guesses: int = 4
    arrived: float = 0.1  # of a channel's scale
    most_violation: float = 0.15  # of half a constraint's range
    table_values: int = 1500  # 6 kB of flash


PLANNING = Planning()


@dataclass(frozen=True)
class Manoeuvre:
    """Rows that are `stride` samples apart, and end at the goal."""

    states: Array
    inputs: Array
    gains: Array  # [row, input, state]
    stride: int

    @property
    def samples(self) -> int:
        return (len(self.states) - 1) * self.stride


def period_s(setup: Setup) -> float:
    """Of the slowest swing at the start; failing that, the same of the slowest pole at the goal."""
    at_start = setup.dynamics.linearise(setup.start, 0 * setup.holding)
    start_poles, goal_poles = (
        np.log(np.linalg.eigvals(each.a) + 1e-30 + 0j) / setup.dt_s for each in (at_start, setup.linear)
    )
    swings = start_poles.imag[start_poles.imag > np.abs(start_poles.real)]
    rates = swings if swings.size else np.abs(goal_poles)[np.abs(goal_poles) > 1e-3]
    return float(np.clip(math.tau / min(rates, default=np.pi), 10 * setup.dt_s, 1e4 * setup.dt_s))


def manoeuvres(setup: Setup, feedback: Feedback, seed: int) -> Iterator[Manoeuvre]:
    """For one duration after another, the cheapest way that arrives."""
    n = len(setup.delay_free.states)
    period = period_s(setup)
    rng = np.random.default_rng(seed)
    stride = max(int(period / setup.dt_s / PLANNING.knots_in_period), 1)
    knot_s = stride * setup.dt_s
    optimiser = Optimiser(setup.coarse(stride).step, n, len(setup.holding))
    given_s = setup.settings.duration_s
    for share in PLANNING.input_shares:
        costs = [swing_cost(setup, share, period, turn) for turn in (0, 1)]
        for duration_s in [given_s] if given_s else period * np.array(PLANNING.periods):
            swings = knot_s * np.arange(max(round(duration_s / knot_s), 2)) / period
            found = []
            for guess in range(PLANNING.guesses):
                cost = costs[guess % 2]
                states, inputs, value = optimiser.optimise(cost, setup.start[:n], pumping(cost, swings, rng))
                if arrives(cost, states):
                    found.append((value, states, inputs))
            if found:
                _, states, inputs = min(found, key=lambda each: each[0])
                yield _tracked(setup, feedback, states, inputs, stride)


def pumping(cost: Cost, swings: Array, rng: np.random.Generator) -> Array:
    """A guess of the inputs, at these times in periods: waves near the plant's own swing."""
    m = len(cost.lowest)
    waves = np.sin(math.tau * swings[:, None] * rng.uniform(0.7, 1.1, m) + rng.uniform(0, math.tau, m))
    return np.asarray((cost.highest + cost.lowest + 0.3 * (cost.highest - cost.lowest) * waves) / 2)


@np.errstate(over="ignore", invalid="ignore")  # a plan that diverged does not
def arrives(cost: Cost, states: Array) -> bool:
    final_error = np.abs(cost.final @ (states[-1] - cost.goal)).max() / PLANNING.final_weight
    violation = np.abs(cost.violation(states)).max(initial=0) / PLANNING.constraint_weight
    return bool(final_error < PLANNING.arrived and violation < PLANNING.most_violation)


def swing_cost(setup: Setup, input_share: float, period: float, turn: int) -> Cost:
    """The task, as iLQR takes it. With `turn`, the angle that has furthest to go goes the other way round."""
    n = len(setup.delay_free.states)
    ends = np.array([setup.dynamics(setup.start[None], setup.holding[None])[1][0], setup.goal_outputs])
    return move_cost(setup, input_share, period, _goal_state(setup, turn)[:n], ends)


def move_cost(
    setup: Setup,
    input_share: float,
    period: float,
    goal: Array,
    visited: Array,
    range_share: float = PLANNING.range_share,
) -> Cost:
    """Of a move to the state `goal`. The room that it may use includes the outputs `visited`[row, output]."""
    plant = setup.delay_free_linear
    n = len(plant.a)
    # An entry of a - I that is about the step makes a position of a speed; smaller ones are dynamics.
    change = plant.a - np.eye(n)
    speeds = plant.c @ np.where(np.abs(change) > 0.5 * plant.dt_s, change, 0) / plant.dt_s
    constraints = _constraints(setup, plant.c, speeds, visited.T, range_share)
    rows, lows, highs = (
        PLANNING.constraint_weight * np.array([each[k] for each in constraints]) for k in range(3)
    )
    final = np.vstack([plant.c, speeds * period / math.tau]) / np.tile(setup.scales, 2)[:, None]
    idle = np.clip(0, *setup.ranges)
    lowest, highest = (idle + input_share * (end - idle) for end in setup.ranges)
    return Cost(lowest, highest, rows.reshape(-1, n), lows, highs, PLANNING.final_weight * final, goal)


def _goal_state(setup: Setup, turn: int) -> Array:
    goal = setup.goal.copy()
    angles = list(setup.turns)
    turns = np.array(list(setup.turns.values()))
    travel = ((goal - setup.start)[angles] / turns + 0.5) % 1 - 0.5
    if turn and angles:
        furthest = np.abs(travel).argmax()
        travel[furthest] -= math.copysign(1, travel[furthest])
    goal[angles] = setup.start[angles] + travel * turns
    return goal


def _constraints(
    setup: Setup, outputs: Array, speeds: Array, ends: Array, range_share: float
) -> list[tuple[Array, float, float]]:
    """Rows on the state with their bounds, in half ranges. A limit counts with the device's look-ahead."""
    offsets = setup.goal_outputs - outputs @ setup.goal[: outputs.shape[1]]
    found: list[tuple[Array, float, float]] = []
    for i, (sensor, (low, high)) in enumerate(zip(setup.task.sensors, setup.task.bounds.T, strict=True)):
        if np.isfinite(high - low):
            reach = range_share * (high - low) / 2
            lowest = min((high + low) / 2 - reach, *ends[i]) - offsets[i]
            highest = max((high + low) / 2 + reach, *ends[i]) - offsets[i]
            found.append(
                ((outputs[i] + sensor.lookahead_s * speeds[i]) / reach, lowest / reach, highest / reach)
            )
        if np.isfinite(sensor.top_rate):
            found.append((speeds[i] / (PLANNING.speed_share * sensor.top_rate), -1, 1))
    return found


def _tracked(setup: Setup, feedback: Feedback, states: Array, inputs: Array, stride: int) -> Manoeuvre:
    """The plan at the full rate and behind the delay, with its gains, thinned out to fit a small flash."""
    steps, m = inputs.shape
    n = len(setup.goal)
    taps = (n - states.shape[1]) // m
    total = steps * stride + math.ceil(setup.delay)
    thinning = math.ceil(total * (n + m + n * m) / PLANNING.table_values)
    samples = np.arange(math.ceil(total / thinning) * thinning + 1)

    def commands(at: Array) -> Array:
        knots = (np.arange(steps) + 0.5) * stride - 0.5
        values = np.column_stack([np.interp(at, knots, column) for column in inputs.T])
        return np.where(at[:, None] < 0, 0, np.where(at[:, None] >= steps * stride, setup.holding, values))

    moved = [np.interp(samples - setup.delay, np.arange(steps + 1) * stride, column) for column in states.T]
    path = np.column_stack([*moved, *(commands(samples - k - 1) for k in range(taps))])
    slopes = setup.dynamics.jacobians(path, commands(samples))[:, :n]
    gains = gains_along(slopes, feedback.state_weights, feedback.input_weights, feedback.cost_to_go)
    return Manoeuvre(path[::thinning], commands(samples)[::thinning], gains[::thinning], thinning)


def gains_along(slopes: Array, state_weights: Array, input_weights: Array, cost_to_go: Array) -> Array:
    """Time-varying LQR: K[row] of u = -K x, for x+ = slopes[row] @ (x, u) and that cost at the last row."""
    rows, n, size = slopes.shape
    hessians = np.zeros((rows, size, size))
    hessians[:, :n, :n] = state_weights
    hessians[:, n:, n:] = input_weights
    hessians[-1, :n, :n] = cost_to_go
    free = np.full((rows - 1, size - n), np.inf)
    slopes = np.ascontiguousarray(slopes[:-1])
    gains = -backward_pass(slopes, hessians, np.zeros((rows, size)), -free, free)[0]
    return np.concatenate([gains, gains[-1:]])
