"""A motion from rest to rest, within the joints' limits, that makes the parameters' errors small.

It is a quintic B-spline, which stays within its control points. The cost is the mean logarithm of the
variances of the base parameters and the friction, so no parameter's unit matters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize
from scipy.signal.windows import tukey

from rigloop.arms.dynamics import Regressor
from rigloop.arms.inertia import parameters_of
from rigloop.arms.tree import Arm
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.derive import gradient

DEGREE = 5
RESTING = 3  # equal control points at an end, which leave no speed and no acceleration
KNOTS_A_RAMP = 1.5
ROWS_A_KNOT = 6
CHECKS_A_KNOT = 200
MOST_KNOTS, FEWEST_KNOTS = 400, 12
ITERATIONS = 500
PENALTY = 100.0  # on the mean squared share by which a limit is passed
MARGIN = 0.98  # of a limit, at which that penalty starts
LEAST_NOISE = 0.05  # of the noisiest joint's
REVERSAL = 0.05  # share of the top speed within which dry friction's sign is in doubt


@dataclass(frozen=True)
class Limits:
    """One value for each joint."""

    low: Array
    high: Array
    speed: Array
    acceleration: Array


class Exciter:
    def __init__(self, arm: Arm, limits: Limits, home: Array, seconds: float) -> None:
        self._limits = limits
        self._home = home
        # A joint needs about this long to reach its top speed.
        ramp_s = float(np.median(limits.speed / limits.acceleration))
        knots = int(np.clip(KNOTS_A_RAMP * seconds / ramp_s, FEWEST_KNOTS, MOST_KNOTS))
        self._knots_s = np.pad(np.linspace(0, seconds, knots + 1), DEGREE, "edge")
        self._shape = (knots + DEGREE - 2 * RESTING, len(home))
        self._checked_s = np.linspace(0, seconds, CHECKS_A_KNOT * knots)
        basis = self.spline(np.eye(self._shape[0]))
        self._bases = np.array([basis(np.linspace(0, seconds, ROWS_A_KNOT * knots), k) for k in range(3)])
        self._build(arm)

    def spline(self, points: Array) -> BSpline:
        """Of the positions away from home."""
        return BSpline(self._knots_s, np.pad(points, ((RESTING, RESTING), (0, 0))), DEGREE)

    def random(self, seed: int) -> Array:
        """A smooth motion, at about the frequencies that use both the range and the speed, up to a limit."""
        limits = self._limits
        room = np.minimum(limits.high - self._home, self._home - limits.low)
        widths = room / limits.speed / np.diff(self._knots_s).max() / 2
        noise = np.random.default_rng(seed).normal(size=self._shape)
        points = np.transpose(list(map(gaussian_filter1d, noise.T, widths.clip(max=len(noise) / 8))))
        points *= tukey(len(points) + 2, 0.25)[1:-1, None]
        return self._within(points * room / np.abs(points).max(axis=0))

    def optimised(self, start: Array) -> Array:
        ends = np.column_stack([self._limits.low - self._home, self._limits.high - self._home])
        bounds = np.tile(ends, (self._shape[0], 1))
        found = minimize(self._cost, start.ravel(), jac=True, bounds=bounds, options={"maxiter": ITERATIONS})
        return self._within(found.x.reshape(self._shape))

    def errors(self, points: Array) -> Array:
        """The parameters' standard errors, up to one factor."""
        return np.asarray(np.sqrt(np.diag(self._covariance(self._matrix(self._motion(points))))))

    def _build(self, arm: Arm) -> None:
        regressor = Regressor(arm)
        count, size = regressor.shape
        inputs = regressor.graph.inputs
        links = zip(regressor.joints, regressor.parameters, regressor.graph.outputs["entries"], strict=True)
        rotors = [(i, size + i, inputs[2 * count + i]) for i in range(count)]
        places = {k: place for place, k in enumerate(regressor.base[0])}
        entries = [(i, places[k], entry) for i, k, entry in (*links, *rotors) if k in places]
        for i, speed in enumerate(inputs[count : 2 * count]):
            laws = [speed, ops.tanh(speed * float(1 / (REVERSAL * self._limits.speed[i]))), ops.constant(1)]
            entries += [(i, k, law) for k, law in enumerate(laws, len(places) + len(laws) * i)]
        self._joints, self._columns = np.array([entry[:2] for entry in entries]).T
        values = ops.concat(entry[2] for entry in entries)
        pulls = ops.input("pulls", values.size)
        self._entries = Tape(Graph(inputs, {"entries": values}))
        slopes = ops.concat(gradient(ops.total(pulls * values), inputs))
        self._slopes = Tape(Graph([*inputs, pulls], {"slopes": slopes}))
        # A joint's sensor is sized for its load, and so is its noise.
        inertias = np.concatenate([parameters_of(joint.inertia) for joint in arm.joints])
        noise = regressor.forces(regressor.entries(self._motion(self.random(0)).T), inertias).std(axis=1)
        self._weights = (1 / np.maximum(noise, LEAST_NOISE * noise.max()))[self._joints]

    def _motion(self, points: Array) -> Array:
        q, dq, ddq = self._bases @ points
        return np.hstack([q + self._home, dq, ddq])

    def _matrix(self, motion: Array) -> Array:
        """[row, joint, parameter]"""
        matrix = np.zeros((len(motion), len(self._home), self._columns.max() + 1))
        matrix[:, self._joints, self._columns] = self._entries.map(motion) * self._weights
        return matrix

    @staticmethod
    def _covariance(matrix: Array) -> Array:
        rows = matrix.reshape(-1, matrix.shape[2])
        information = rows.T @ rows
        return np.linalg.inv(information + np.diag(1e-10 * np.diag(information)))

    def _cost(self, flat: Array) -> tuple[float, Array]:
        """With C = (Y'Y)^-1 and D its diagonal, the slope of sum(log D) by Y is -2 Y C D^-1 C."""
        motion = self._motion(flat.reshape(self._shape))
        matrix = self._matrix(motion)
        covariance = self._covariance(matrix)
        variances = np.diag(covariance)
        pulls = matrix @ (covariance / variances @ covariance) * (-2 / len(variances))
        slopes = self._slopes.map(np.hstack([motion, pulls[:, self._joints, self._columns] * self._weights]))
        tops = MARGIN * np.concatenate(
            [np.inf * self._limits.speed, self._limits.speed, self._limits.acceleration]
        )
        excess = np.maximum(np.abs(motion) / tops - 1, 0)
        slopes = slopes + 2 * PENALTY / len(motion) * excess * np.sign(motion) / tops
        cost = np.log(variances).mean() + PENALTY * np.sum(excess**2) / len(motion)
        pairs = zip(self._bases, np.hsplit(slopes, 3), strict=True)
        return float(cost), np.ravel(sum(basis.T @ part for basis, part in pairs))

    def _within(self, points: Array) -> Array:
        """Each joint's motion shrinks towards home until it keeps its limits."""
        spline = self.spline(points)
        tops = (self._limits.speed, self._limits.acceleration)
        shares = [np.abs(spline(self._checked_s, k)).max(axis=0) / top for k, top in enumerate(tops, 1)]
        return np.asarray(points / np.maximum(1.0001 * np.max(shares, axis=0), 1))
