"""A path of states and inputs that follows a reference within the rig's limits, and the gains along it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from rigloop.control.ilqr import Cost
from rigloop.control.manoeuvre import gains_along, move_cost, period_s
from rigloop.control.moves import Mover, Trajectory, between, held
from rigloop.control.regulator import pace, setpoint_map
from rigloop.control.setup import Setup, trim
from rigloop.estimation.riccati import lqr
from rigloop.system.records import Weights
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Tracking:
    """A pace is the time in which the loop's feedback takes up a step of its set-points."""

    # An error of one scale over a weight costs as much as the full drive. They are taken in turn, since the
    # last would saturate every input of a guess that lags, and an input at its bound has no feedback.
    weights: tuple[float, ...] = (2.0, 6.0, 20.0, 60.0)
    input_share: float = 0.9  # of the actuators' ranges; feedback needs the rest
    range_share: float = 0.9
    limit_factor: float = 10.0  # on a move's weight for the limits, so that they outweigh the reference
    guess_shares: tuple[float, ...] = (1.0, 0.5, 0.0)  # of the reference, that feedback alone is tried on
    iterations: int = 15  # for each weight
    converged: float = 1e-5  # predicted fall, as a share of the cost
    tail_paces: float = 8.0  # planned beyond the end, so that the path does not end in a fall
    shortest_move_paces: float = 2.0
    near_scales: float = 0.1  # a reference that starts this near is joined without a move


TRACKING = Tracking()


@dataclass(frozen=True)
class Path:
    """A row for each step, as the controller sees it: ahead of the delay, and with its past commands."""

    states: Array
    inputs: Array
    gains: Array  # [row, input, states and integrals]


class Planner:
    """A reference has a row for each step, and a column for each channel of the goal."""

    def __init__(self, setup: Setup, weights: Weights, shortest_move: int) -> None:
        task = setup.task
        self._setup = setup
        self._weights = weights
        self._rows = [task.names.index(name) for name in task.goal]
        self._scales = setup.scales[self._rows]
        loop_steps = 1 / pace(setup, weights.gain)
        self._tail = math.ceil(TRACKING.tail_paces * loop_steps)
        self._mover = Mover(
            setup, weights, max(shortest_move, round(TRACKING.shortest_move_paces * loop_steps))
        )

    def path(self, reference: Array, jumps: Sequence[int], start: Array) -> Path:
        """Each jump starts a move, which is not anticipated. Raises `CheckError` where there is none."""
        setup = self._setup
        state = start[: len(setup.delay_free.states)]
        reference = self._in_nearest_turn(reference, state)
        pieces = []
        for first, end in pairwise([0, *jumps, len(reference)]):
            piece = self._piece(reference[first:end], state, is_first=first == 0)
            length = end - first if end < len(reference) else max(end - first, len(piece.states) + self._tail)
            pieces.append(piece.at(np.arange(length)))
            state = piece.at(length)[0]
        states, inputs = (np.vstack(each) for each in zip(*pieces, strict=True))

        steps = np.arange(len(states))
        taps = (len(setup.goal) - len(state)) // len(setup.holding)
        commands, *past = (between(inputs, steps + setup.delay - k) for k in range(taps + 1))
        states = np.hstack([states, *past])
        return Path(states, commands, self._gains(states, commands))

    def _piece(self, reference: Array, state: Array, *, is_first: bool) -> Trajectory:
        """From one jump to the next."""
        is_constant = not np.ptp(reference, axis=0).any()
        rest, holding = self._rest(reference[0], state, must_hold=is_constant)
        if is_constant:
            onto = Trajectory(rest[None], holding[None])
        elif is_first and self._is_near(state, reference[0]):
            return self._follow(reference, state, rest, holding)
        else:
            onto = self._follow(reference, rest, rest, holding)
        if np.allclose(state, rest, atol=1e-6):
            return onto
        move = self._mover.move(state, onto)
        steps = len(move.inputs)
        states, inputs = onto.at(np.arange(steps, max(len(onto.states), steps + 1)))
        return Trajectory(np.vstack([move.states[:-1], states]), np.vstack([move.inputs, inputs]))

    def _rest(self, wanted: Array, state: Array, *, must_hold: bool) -> tuple[Array, Array]:
        """At these set-points. A position that the goal leaves open stays where it is."""
        dynamics = self._setup.delay_free
        task = self._setup.task
        now = dict(zip(dynamics.state_names, state.tolist(), strict=True))
        goal = dict(zip(task.goal, wanted.tolist(), strict=True))
        free = {
            each.name: now[each.name] for each in dynamics.outputs if each.is_bounded and each.name in now
        }
        rest, holding = trim(dynamics, replace(task, goal=goal), free | goal)
        is_in_range = np.allclose(holding, holding.clip(*self._setup.ranges), atol=1e-6)
        if must_hold and not (is_in_range and self._is_near(rest, wanted)):
            place = ", ".join(f"{name} = {value:.4g}" for name, value in goal.items())
            raise CheckError(f"The model cannot rest at {place} within the actuators' limits.")
        return rest, holding

    def _follow(self, reference: Array, state: Array, rest: Array, holding: Array) -> Trajectory:
        """By iLQR, from what feedback alone makes of as much of the reference as it can take."""
        dynamics, optimiser = self._mover.compiled(1)
        n = len(state)
        reference = _coasting(reference, self._tail)
        cost = self._cost(reference, TRACKING.weights[0])
        travel = (reference - reference[0]) @ setpoint_map(self._setup)[:n].T
        guesses = []
        for share in TRACKING.guess_shares:
            states = rest + share * travel
            inputs = np.tile(holding.clip(cost.lowest, cost.highest), (len(states), 1))
            # One Newton step towards the inputs that would hold each state.
            pushes = np.nan_to_num(dynamics.jacobians(states, inputs)[:, :n, n:])
            inputs += (np.linalg.pinv(pushes) @ (states - dynamics(states, inputs)[0])[..., None])[..., 0]
            states[0] = state
            guesses.append(self._mover.under_feedback(cost, Trajectory(states, inputs)))
        states, inputs, value = min(guesses, key=lambda guess: np.nan_to_num(guess[2], nan=np.inf))
        for weight in TRACKING.weights if math.isfinite(value) else ():
            cost = self._cost(reference, weight)
            value = float(cost(states, inputs))
            states, inputs, value = optimiser.improve(
                cost, states, inputs, value, TRACKING.iterations, TRACKING.converged
            )
        if not math.isfinite(value):
            raise CheckError("No path along the reference was found.")
        kept = len(inputs) - self._tail // 2
        return Trajectory(states[:kept], inputs[:kept])

    def _cost(self, reference: Array, weight: float) -> Cost:
        setup = self._setup
        plant = setup.delay_free_linear
        n = len(plant.a)
        visited = setup.goal_outputs[None]
        room = move_cost(
            setup, TRACKING.input_share, period_s(setup), setup.goal[:n], visited, TRACKING.range_share
        )
        weights = np.where(is_firm(reference, len(setup.holding)), weight, 1.0) / self._scales
        targets = weights * (reference - self._outputs(np.zeros(n)))
        low, high = (
            np.hstack([targets, np.tile(TRACKING.limit_factor * end, (len(targets), 1))])
            for end in (room.low, room.high)
        )
        rows = np.vstack([weights[:, None] * plant.c[self._rows], TRACKING.limit_factor * room.constraints])
        return replace(room, constraints=rows, low=low, high=high, final=np.zeros((0, n)))

    def _gains(self, states: Array, inputs: Array) -> Array:
        """The design's LQR, with its integrals, for the linearisation at each step."""
        design = self._weights
        n = states.shape[1]
        size = n + len(design.integrated)
        jacobians = self._setup.dynamics.jacobians(states, inputs)
        slopes = np.zeros((len(states), size, size + inputs.shape[1]))
        slopes[:, :n, :n] = jacobians[:, :n, :n]
        slopes[:, :n, size:] = jacobians[:, :n, n:]
        slopes[:, n:, :n] = design.integrated @ jacobians[:, n:, :n]
        slopes[:, n:, n:size] = np.eye(size - n)
        weights = block_diag(design.states, np.eye(size - n))
        cost_to_go = lqr(slopes[-1, :, :size], slopes[-1, :, size:], weights, design.inputs)[1]
        return gains_along(slopes, weights, design.inputs, cost_to_go)

    def _in_nearest_turn(self, reference: Array, state: Array) -> Array:
        sensors = [self._setup.task.sensors[row] for row in self._rows]
        ways = reference[0] - self._outputs(state)
        laps = [
            each.turn * round(0.999 * way / each.turn)
            if each.wraps
            else 0  # half a turn goes as it was typed
            for each, way in zip(sensors, ways, strict=True)
        ]
        return np.asarray(reference - laps)

    def _is_near(self, state: Array, wanted: Array) -> bool:
        return bool(np.abs((self._outputs(state) - wanted) / self._scales).max() < TRACKING.near_scales)

    def _outputs(self, state: Array) -> Array:
        """The goal's channels."""
        return np.asarray(self._setup.delay_free(state[None], self._setup.holding[None])[1][0, self._rows])


def is_firm(reference: Array, actuators: int) -> Array:
    """With more goals than actuators, those that stand still give way: a pole leans for its cart to move."""
    return np.asarray((np.ptp(reference, axis=0) > 0) | (reference.shape[1] <= actuators))


def _coasting(reference: Array, steps: int) -> Array:
    """With further rows in which it slows down. A plan would brake for a dead stop before the run's end."""
    speed = reference[-1] - held(reference, max(len(reference) - 2, 0))
    fading = np.exp(-TRACKING.tail_paces * np.arange(1, steps + 1) / steps)
    return np.vstack([reference, reference[-1] + np.outer(np.cumsum(fading), speed)])
