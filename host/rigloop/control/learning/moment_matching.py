"""PILCO's search: carry a Gaussian over the state through time, and descend its expected cost."""

import math

import numpy as np
from scipy.optimize import minimize

from rigloop.control.learning.learnt import SmoothDynamics
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.problem import Problem
from rigloop.models.gp.moments import Gaussian, Moments, ProcessMoments, dense_pair_sum
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.derive import jacobian, reverse
from rigloop_kernels.gaussian import pair_sums

DRIVE_VARIANCE = 1e-6  # added to an RBF policy's, which rounding can leave negative
ITERATIONS = 100


class MomentMatching:
    """A step is three graphs: the kernel's arguments, the next Gaussian with its cost, and their adjoint."""

    def __init__(self, policy: Policy, dynamics: SmoothDynamics) -> None:
        problem = policy.problem
        tunables = policy.tunables()
        n = len(problem.task.names)
        self.steps = problem.horizon_steps
        belief = ops.input("belief", n + n * n)
        expanded = _expanded(problem, Gaussian(belief[:n], belief[n:]))
        seen = problem.feature_indices
        joint = expanded.joined(_action(policy, tunables, expanded[seen]), seen)
        inputs = [*seen, *range(expanded.mean.size, joint.mean.size)]
        processes = ProcessMoments(dynamics.processes, joint[inputs])
        noise = np.diag(dynamics.process_noise**2).ravel()
        changes = processes.moments._replace(covariance=processes.moments.covariance + noise)
        both = joint.joined(changes, inputs)[[*range(n), *range(joint.mean.size, joint.mean.size + n)]]
        after = both.mapped(np.hstack(dynamics.integration))
        following = ops.concat([after.mean, after.covariance])
        cost = _expected_cost(problem, after)

        sums = processes.sums
        arguments = processes.arguments
        slopes = ops.input("slopes", arguments.size)
        adjoint = ops.input("adjoint", belief.size)
        seeds = [(following, adjoint), (cost, ops.constant(1))]
        (on_sums,) = reverse(seeds, [sums])
        each = ops.split(slopes, [slopes.size // sums.size] * sums.size)
        seeds.append((arguments, ops.concat(row * weight for row, weight in zip(each, on_sums, strict=True))))
        gradients = ops.concat(reverse(seeds, [belief, *tunables]))
        self._arguments = Stepper(Graph([belief], {"arguments": arguments}, keep=tunables))
        self._forward = Stepper(Graph([belief, sums], {"belief": following, "cost": cost}, keep=tunables))
        self._backward = Stepper(Graph([belief, sums, slopes, adjoint], {"all": gradients}, keep=tunables))
        self._data, self._pairs = processes.data, sums.size
        self._start = np.concatenate([dynamics.start, np.diag(dynamics.start_std**2).ravel()])
        self._saved = np.empty((self.steps, self._backward.tape.graph.input_size))

    def __call__(self, values: Array) -> tuple[float, Array]:
        """The expected cost summed over the steps, and its gradient for the policy's values."""
        for stepper in (self._arguments, self._forward, self._backward):
            stepper.tape.set_parameters(values)
        belief = self._start
        size = belief.size
        pairs = self._pairs
        total = 0.0
        for row in self._saved:
            arguments = self._arguments.step(belief)
            slopes = row[size + pairs : -size]
            row[:size] = belief
            row[size : size + pairs] = pair_sums(
                arguments.reshape(pairs, -1), *self._data, slopes.reshape(pairs, -1)
            )
            result = self._forward.step(row[: size + pairs])
            belief, total = result[:size], total + result[size]
        adjoint, gradient = np.zeros(size), np.zeros(values.size)
        for row in self._saved[::-1]:
            row[-size:] = adjoint
            result = self._backward.step(row)
            adjoint, gradient = result[:size], gradient + result[size:]
        return total, gradient

    def descend(self, values: Array, units: Array, effort: float) -> Array:
        def objective(step: Array) -> tuple[float, Array]:
            value, gradient = self(values + units * step)
            if not (np.isfinite(value) and np.isfinite(gradient).all()):
                return 2.0 * self.steps, np.zeros(step.size)
            return value, gradient * units

        options = {"maxfun": math.ceil(ITERATIONS * effort), "maxcor": 50}
        found = minimize(objective, np.zeros(values.size), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(values + units * found.x)


def _expanded(problem: Problem, x: Gaussian) -> Gaussian:
    if not problem.task.angles:
        return x
    count = len(problem.task.angles)
    trig = x[problem.task.angles].sines(
        np.vstack([np.diag(problem.task.radians_a_unit)] * 2), np.repeat([0, np.pi / 2], count)
    )
    return x.joined(trig, problem.task.angles)


def _action(policy: Policy, tunables: list[Node], features: Gaussian) -> Moments:
    d, limits = features.mean.size, policy.problem.authority
    count = limits.size
    if policy.is_rbf:
        centres, log_lengths, flat = tunables
        points, weights = (
            ops.transpose(centres, centres.size // d, d),
            ops.split(flat, [flat.size // count] * count),
        )
        drive = features.bumps(
            points, [ops.exp(-2 * log_lengths)] * count, weights, dense_pair_sum(points, weights)
        )
        drive = drive._replace(covariance=drive.covariance + DRIVE_VARIANCE * np.eye(count).ravel())
    else:
        index = np.arange(count * (d + 1)).reshape(count, -1)
        gains = tunables[0][index[:, 1:].ravel()]
        drive = features.linear(gains, tunables[0][index[:, 0]] - gains @ policy.problem.origin)
    waves = Gaussian(*drive[:2]).sines(np.vstack([np.eye(count), 3 * np.eye(count)]), np.zeros(2 * count))
    mixing = np.hstack([np.diag(9 / 8 * limits), np.diag(limits / 8)])
    action = Gaussian(*waves[:2]).mapped(mixing)
    gain = ops.matmul(mixing, waves.slope, count, 2 * count, count)
    return Moments(
        action.mean + policy.problem.middle, action.covariance, ops.matmul(gain, drive.slope, count, count, d)
    )


def _expected_cost(problem: Problem, x: Gaussian) -> Node:
    """Exact for errors that are affine in the states, sines and cosines. Others are linearised."""
    expanded = _expanded(problem, x)
    (leaf,) = problem.task.errors.inputs
    errors = problem.task.errors.outputs["errors"]
    slope = Graph([leaf], {"slope": jacobian(errors, leaf)})(expanded.mean)
    return 1 - Gaussian(problem.task.errors(expanded.mean), expanded.linear(slope).covariance).expected_bump()
