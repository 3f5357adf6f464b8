"""Ways from the start to the goal within the rig's limits, each with the time-varying LQR that tracks it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.ilqr import Cost, Optimiser
from rigloop.control.regulator import Regulator
from rigloop.control.sampled import Sampled
from rigloop.control.setup import Setup
from rigloop.system.plant import Plant
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_kernels.riccati import backward_pass

PERIODS = (2, 1.5, 3, 4.5, 7, 10)  # durations to try, in the plant's own time scale
KNOTS_IN_PERIOD = 60
INPUT_SHARES = (0.7, 0.85)  # of the limits; feedback needs the rest
RANGE_SHARE, SPEED_SHARE = 2 / 3, 0.7
FENCE_WEIGHT, FINAL_WEIGHT = 30.0, 10.0
GUESSES = 4
ARRIVED = 0.1  # of a channel's scale
TABLE_VALUES = 1500  # 6 kB of flash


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
    at_start = setup.model.linear(setup.start, 0 * setup.holding)
    swings, others = (
        np.log(np.linalg.eigvals(each.a) + 1e-30 + 0j) / each.dt_s for each in (at_start, setup.linear)
    )
    rates = (
        swings.imag[swings.imag > np.abs(swings.real)].tolist()
        or np.abs(others)[np.abs(others) > 1e-3].tolist()
    )
    return float(np.clip(2 * np.pi / min(rates, default=np.pi), 10 * at_start.dt_s, 1e4 * at_start.dt_s))


def manoeuvres(setup: Setup, regulator: Regulator, seed: int) -> Iterator[Manoeuvre]:
    """For one duration after another, the cheapest way that arrives."""
    n, m, dt_s = len(setup.prompt.states), len(setup.holding), setup.model.dt_s
    period, rng = period_s(setup), np.random.default_rng(seed)
    stride = max(int(period / dt_s / KNOTS_IN_PERIOD), 1)
    optimiser = Optimiser(_coarse(setup, stride).step, n, m)
    given_s = setup.objective.settings.duration_s
    for share in INPUT_SHARES:
        for duration_s in [given_s] if given_s else period * np.array(PERIODS):
            time_s = np.arange(max(round(duration_s / (stride * dt_s)), 2))[:, None] * stride * dt_s
            found = []
            for guess in range(GUESSES):
                cost = swing_cost(setup, share, period, turn=guess % 2)
                waves = np.sin(
                    2 * np.pi * time_s / period * rng.uniform(0.7, 1.1, m) + rng.uniform(0, 2 * np.pi, m)
                )
                states, inputs, value = optimiser.optimise(cost, setup.start[:n], 0.3 * cost.limits * waves)
                missed = np.abs(cost.final @ (states[-1] - cost.goal)).max() / FINAL_WEIGHT
                if missed < ARRIVED and np.abs(cost.excess(states)).max(initial=0) < 0.15 * FENCE_WEIGHT:
                    found.append((value, states, inputs))
            if found:
                yield _tracked(setup, regulator, *min(found, key=lambda each: each[0])[1:], stride)


def swing_cost(setup: Setup, input_share: float, period: float, turn: int) -> Cost:
    """With `turn`, the angle that has furthest to go goes the other way round."""
    n, readings = len(setup.prompt.states), [setup.objective.readings[name] for name in setup.model.outputs]
    plant, goal = setup.prompt.linear(setup.goal[:n], setup.holding), setup.goal[:n].copy()
    angles = setup.wrapping
    travel = (goal - setup.start[:n] + np.pi)[angles] % (2 * np.pi) - np.pi
    if turn and angles:
        travel[np.abs(travel).argmax()] -= math.copysign(2 * np.pi, travel[np.abs(travel).argmax()])
    goal[angles] = setup.start[angles] + travel
    rates = np.where(np.abs(plant.a - np.eye(n)) > 0.5 * plant.dt_s, plant.a - np.eye(n), 0) / plant.dt_s
    speeds, offsets = plant.c @ rates, setup.goal_outputs - plant.c @ setup.goal[:n]
    ends = np.array([setup.model(setup.start[None], setup.holding[None])[1][0], setup.goal_outputs]).T
    fences: list[tuple[Array, float, float]] = []
    for reading, row, speed, offset, poses in zip(readings, plant.c, speeds, offsets, ends, strict=True):
        if reading.is_bounded:
            middle, reach = (reading.high + reading.low) / 2, RANGE_SHARE * (reading.high - reading.low) / 2
            low, high = min(middle - reach, *poses), max(middle + reach, *poses)
            fences.append(
                ((row + reading.lookahead_s * speed) / reach, (low - offset) / reach, (high - offset) / reach)
            )
        if np.isfinite(reading.top_speed):
            fences.append((speed / (SPEED_SHARE * reading.top_speed), -1, 1))
    rows, lows, highs = (FENCE_WEIGHT * np.array([fence[k] for fence in fences]) for k in range(3))
    final = (
        FINAL_WEIGHT * np.vstack([plant.c, speeds * period / (2 * np.pi)]) / np.tile(setup.scales, 2)[:, None]
    )
    return Cost(input_share * setup.limits, rows.reshape(-1, n), lows, highs, final, goal)


def _coarse(setup: Setup, stride: int) -> Sampled:
    prompt = setup.prompt
    if isinstance(setup.source, Plant) and prompt.states == setup.source.state_names:
        return Sampled.of(setup.source, stride * prompt.dt_s)

    def step(x: Node, u: Node) -> Node:
        for _ in range(stride):
            x = prompt.step(x, u)
        return x

    return replace(prompt, step=step)


def _tracked(setup: Setup, regulator: Regulator, states: Array, inputs: Array, stride: int) -> Manoeuvre:
    """The plan at the full rate and behind the delay, with its gains, thinned out to fit a small flash."""
    model, (steps, m), n = setup.model, inputs.shape, len(setup.model.states)
    taps, total = (n - states.shape[1]) // m, steps * stride + math.ceil(setup.delay)
    thinning = math.ceil(total * (n + m + n * m) / TABLE_VALUES)
    samples = np.arange(math.ceil(total / thinning) * thinning + 1)

    def commands(at: Array) -> Array:
        knots = (np.arange(steps) + 0.5) * stride - 0.5
        values = np.column_stack([np.interp(at, knots, column) for column in inputs.T])
        return np.where(at[:, None] < 0, 0, np.where(at[:, None] >= steps * stride, setup.holding, values))

    moved = [np.interp(samples - setup.delay, np.arange(steps + 1) * stride, column) for column in states.T]
    path = np.column_stack([*moved, *(commands(samples - k - 1) for k in range(taps))])
    hessians = np.zeros((len(samples), n + m, n + m))
    hessians[:, :n, :n], hessians[:, n:, n:] = regulator.state_weights, regulator.input_weights
    hessians[-1, :n, :n] = regulator.cost
    slopes = np.ascontiguousarray(model.jacobians(path, commands(samples))[:-1, :n])
    free = np.full((len(path) - 1, m), np.inf)
    gains = -backward_pass(slopes, hessians, np.zeros((len(path), n + m)), -free, free)[0]
    gains = np.concatenate([gains, gains[-1:]])
    return Manoeuvre(path[::thinning], commands(samples)[::thinning], gains[::thinning], thinning)
