"""Trajectory optimisation by iterative LQR. The line search runs across the tape's lanes."""

from dataclasses import dataclass

import numpy as np

from rigloop.system.dynamics import Function, Jacobians
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_kernels.riccati import backward_pass

FRACTIONS = np.array([1, 0.7, 0.45, 0.25, 0.12, 0.05, 0.015, 0.003])  # of a step, in the line search
MOST_ITERATIONS = 150
CONVERGED = 1e-3  # predicted fall, as a share of the cost


@dataclass(frozen=True)
class Cost:
    """The mean over the steps of the squared effort and of the squared violation of
    `low` <= `constraints` @ x <= `high`, plus |final @ (x - goal)|^2 at the end.

    The inputs stay within `lowest` and `highest`, and effort is their distance from `idle` as a share of the
    larger of those. `low`, `high` and `idle` may have a row for each step, and where `low` equals `high` it
    is a reference to follow.
    """

    lowest: Array
    highest: Array
    constraints: Array
    low: Array
    high: Array
    final: Array
    goal: Array
    idle: Array | float = 0.0

    @property
    def input_sizes(self) -> Array:
        return np.asarray(np.maximum(-self.lowest, self.highest))

    def violation(self, states: Array) -> Array:
        values = states @ self.constraints.T
        return np.asarray(values - np.clip(values, self.low, self.high))

    def __call__(self, states: Array, inputs: Array) -> Array:
        """Of states[.., steps + 1, states] and inputs[.., steps, inputs]."""
        effort = np.sum(((inputs - self.idle) / self.input_sizes) ** 2, axis=(-2, -1))
        violation = np.sum(self.violation(states) ** 2, axis=(-2, -1))
        terminal = np.sum(((states[..., -1, :] - self.goal) @ self.final.T) ** 2, axis=-1)
        return np.asarray((effort + violation) / inputs.shape[-2] + terminal)

    def expansion(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """Gauss-Newton Hessians and gradients of half the cost, over states and inputs, at each step."""
        steps, m = inputs.shape
        n = states.shape[1]
        violation = self.violation(states)
        outer = (self.constraints[:, :, None] * self.constraints[:, None]).reshape(-1, n * n)
        hessians = np.zeros((steps + 1, n + m, n + m))
        is_active = (violation != 0) | (self.low == self.high)
        hessians[:, :n, :n] = (is_active @ outer / steps).reshape(-1, n, n)
        hessians[:, n:, n:] = np.diag(self.input_sizes**-2.0 / steps)
        hessians[-1, :n, :n] += self.final.T @ self.final
        gradients = np.zeros((steps + 1, n + m))
        gradients[:, :n] = violation @ self.constraints / steps
        gradients[:-1, n:] = (inputs - self.idle) / self.input_sizes**2 / steps
        gradients[-1, :n] += self.final.T @ self.final @ (states[-1] - self.goal)
        return hessians, gradients


class Optimiser:
    """One model, compiled for any number of problems."""

    def __init__(self, step: Function, states: int, inputs: int) -> None:
        x = ops.input("x", states)
        u = ops.input("u", inputs)
        function = Graph([x, u], {"next": step(x, u)})
        self._jacobians = Jacobians(function)

        state = ops.state("state", np.zeros(states))
        fraction = ops.input("fraction")
        ends = ops.input("range", 2 * inputs)
        offset = ops.input("offset", inputs)
        gain = ops.input("gain", inputs * states)
        command = ops.clip(u + fraction * offset + gain @ (state - x), ends[:inputs], ends[inputs:])
        rollout = Graph(
            [fraction, ends, x, u, offset, gain],
            {"state": state, "input": command},
            {state: function(state, command)},
        )
        self._rollout = Tape(rollout, lanes=len(FRACTIONS))

    def optimise(self, cost: Cost, start: Array, guess: Array) -> tuple[Array, Array, float]:
        """States, inputs and their cost, from a guess of inputs[steps, inputs]."""
        steps, m = guess.shape
        at_rest = np.tile(start, (steps + 1, 1))
        return self.improve(cost, *self.roll_out(cost, at_rest, guess, np.zeros((steps, m, len(start)))))

    def roll_out(self, cost: Cost, states: Array, inputs: Array, gains: Array) -> tuple[Array, Array, float]:
        """What happens from states[0] under u = inputs + gains (x - states), and its cost."""
        return self._best(cost, states, inputs, np.zeros_like(inputs), gains)

    @np.errstate(over="ignore", invalid="ignore")  # a step that diverges is rejected
    def improve(
        self,
        cost: Cost,
        states: Array,
        inputs: Array,
        value: float,
        iterations: int = MOST_ITERATIONS,
        converged: float = CONVERGED,
    ) -> tuple[Array, Array, float]:
        """From what `roll_out` gave."""
        n = states.shape[1]
        damping = 0.0
        for _ in range(iterations):
            hessians, gradients = cost.expansion(states, inputs)
            hessians[:, n:, n:] *= 1 + damping
            slopes = self._jacobians(np.hstack([states[:-1], inputs]))
            gains, offsets, fall = backward_pass(
                slopes, hessians, gradients, cost.lowest - inputs, cost.highest - inputs
            )
            if not 2 * fall * (1 + damping) > converged * value or damping > 1e8:
                break
            new_states, new_inputs, new_value = self._best(cost, states, inputs, offsets, gains)
            # As in Levenberg-Marquardt: trust the quadratic model as far as it has just proved right.
            if value - new_value > fall:
                damping /= 4
            elif value - new_value < 0.2 * fall:
                damping = max(4 * damping, 1)
            if new_value < value:
                states, inputs, value = new_states, new_inputs, new_value
        return states, inputs, value

    def _best(
        self, cost: Cost, states: Array, inputs: Array, offsets: Array, gains: Array
    ) -> tuple[Array, Array, float]:
        plan = np.hstack([states[:-1], inputs, offsets, gains.reshape(len(gains), -1)])
        ends = np.append(cost.lowest, cost.highest)
        run = self._rollout.run([FRACTIONS[:, None, None], ends[None, None], plan[None]], states[0])
        tried = np.concatenate([run["state"], run.state[:, None]], axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            values = cost(tried, run["input"])
        best = int(np.where(np.isnan(values), np.inf, values).argmin())
        return tried[best], run["input"][best], float(values[best])
