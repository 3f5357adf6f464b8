"""The shortest move that is found from a state onto a path, within the rig's limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rigloop.control.ilqr import Cost, Optimiser
from rigloop.control.manoeuvre import PLANNING, arrives, gains_along, move_cost, period_s, pumping
from rigloop.control.setup import Setup
from rigloop.system.dynamics import Dynamics
from rigloop.system.records import Weights
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Moving:
    longer: float = 1.4  # each duration that is tried, over the one before
    longest_periods: float = 12.0  # in the plant's own time scale
    most_knots: int = 150  # unless that time scale needs more
    left_share: float = 0.02  # of the way, that a move may leave to feedback
    most_final_factor: float = 10.0
    pumping_guesses: int = 2


MOVING = Moving()


@dataclass(frozen=True)
class Trajectory:
    """Of the delay-free model, with a row for each step. The last rows hold on."""

    states: Array
    inputs: Array

    def at(self, steps: Array | int) -> tuple[Array, Array]:
        return held(self.states, steps), held(self.inputs, steps)


class Mover:
    def __init__(self, setup: Setup, weights: Weights, shortest: int) -> None:
        """No move takes fewer steps than `shortest`."""
        self._setup = setup
        self._weights = weights
        self._shortest = shortest
        self._period_s = period_s(setup)
        self._rng = np.random.default_rng(0)
        self.compiled = cache(self._compile)

    def move(self, state: Array, onto: Trajectory) -> Trajectory:
        """Its last state is the one that `onto` has at that step."""
        period = self._period_s / self._setup.dt_s
        longest_stride = max(int(period / PLANNING.knots_in_period), 1)
        for share in PLANNING.input_shares:
            steps = self._shortest
            while steps <= max(MOVING.longest_periods * period, 4 * self._shortest):
                stride = min(math.ceil(steps / MOVING.most_knots), longest_stride)
                knots = steps // stride
                cost = self._cost(state, *onto.at(knots * stride), share)
                for states, inputs, _ in self._optima(cost, state, knots, stride):
                    if arrives(cost, states):
                        at = np.arange(knots * stride + 1) / stride
                        return Trajectory(between(states, at), between(inputs, at[:-1] + 0.5 / stride - 0.5))
                steps = math.ceil(MOVING.longer * steps)
        raise CheckError("No move to a set-point was found within the rig's limits.")

    def _cost(self, state: Array, end: Array, holding: Array, input_share: float) -> Cost:
        setup = self._setup
        visited = setup.delay_free(np.array([state, end]), np.array([holding, holding]))[1]
        cost = move_cost(setup, input_share, self._period_s, end, visited)
        lowest, highest = (holding + input_share * (limit - holding) for limit in setup.ranges)
        # `arrives` asks for a share of a scale, which a short move would meet by standing still.
        way = np.abs(cost.final @ (state - end)).max() / PLANNING.final_weight
        factor = np.clip(PLANNING.arrived / (MOVING.left_share * way + 1e-12), 1, MOVING.most_final_factor)
        return replace(cost, lowest=lowest, highest=highest, idle=holding, final=factor * cost.final)

    def _optima(
        self, cost: Cost, state: Array, knots: int, stride: int
    ) -> Iterator[tuple[Array, Array, float]]:
        """From feedback along a straight line, and then from swings."""
        dynamics, optimiser = self.compiled(stride)
        line = np.linspace(state, cost.goal, knots + 1)
        inputs = np.tile(cost.idle, (knots + 1, 1))
        yield optimiser.improve(cost, *self.under_feedback(cost, Trajectory(line, inputs), stride))
        swings = dynamics.dt_s * np.arange(knots) / self._period_s
        if swings[-1] > 1:
            for _ in range(MOVING.pumping_guesses):
                yield optimiser.optimise(cost, state, pumping(cost, swings, self._rng))

    def under_feedback(self, cost: Cost, guess: Trajectory, stride: int = 1) -> tuple[Array, Array, float]:
        """What LQR makes of a guess that need not obey the model, and the cost of that."""
        dynamics, optimiser = self.compiled(stride)
        n = len(dynamics.states)
        weights = self._weights.states[:n, :n]
        slopes = dynamics.jacobians(guess.states, guess.inputs)[:, :n]
        gains = gains_along(slopes, weights, self._weights.inputs, weights)
        return optimiser.roll_out(cost, guess.states, guess.inputs[:-1], -gains[:-1])

    def _compile(self, stride: int) -> tuple[Dynamics, Optimiser]:
        dynamics = self._setup.coarse(stride)
        return dynamics, Optimiser(dynamics.step, len(dynamics.states), len(dynamics.inputs))


def held(table: Array, steps: Array | int) -> Array:
    """These rows of a table whose last row holds on."""
    return np.asarray(table[np.minimum(steps, len(table) - 1)])


def between(table: Array, steps: Array) -> Array:
    return np.column_stack([np.interp(steps, np.arange(len(table)), column) for column in table.T])
