"""The one observer: a Kalman filter with its steady gain, around any dynamics."""

from dataclasses import dataclass

import numpy as np

from rigloop.estimation.riccati import lqr
from rigloop.system.dynamics import Dynamics
from rigloop.system.linear import Linear
from rigloop_codegen import ops
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

NEGLIGIBLE = 1e-9  # of the largest entry in a matrix's column: what rounding leaves of a zero
DENSE_SHARE = 0.6  # of a matrix's entries, above which a loop is cheaper than skipping the zeros


@dataclass(frozen=True)
class Observer:
    """estimate = prediction + gain (y - measure(prediction)); the next prediction is step(estimate, u)."""

    gain: Array
    covariance: Array | None = None  # of the prediction's error

    @staticmethod
    def steady(linear: Linear, process_variances: Array, sensor_variances: Array) -> "Observer":
        """L = P c' (c P c' + R)^-1, where P solves the filter's Riccati equation.

        `process_variances` may be a whole covariance.
        """
        noise = np.diag(sensor_variances)
        process = np.diag(process_variances) if process_variances.ndim == 1 else process_variances
        covariance = lqr(linear.a.T, linear.c.T, process, noise)[1]
        gain = np.linalg.solve(linear.c @ covariance @ linear.c.T + noise, linear.c @ covariance).T
        return Observer(gain, covariance)

    def correct(
        self, dynamics: Dynamics, prediction: Node, readings: Node, inputs: Node, started: Node
    ) -> tuple[Node, Node]:
        """The estimate, and the innovation.

        Until `started`, a reading of a state is believed whole, so that a start in another place is not
        taken for a speed.
        """
        first = self.gain.copy()
        for j, name in enumerate(dynamics.output_names):
            if name in dynamics.state_names:
                first[:, j] = np.equal(dynamics.state_names, name)
        innovation = readings - dynamics.measure(prediction, inputs)
        correction = ops.select(
            started, sparse_product(self.gain, innovation), sparse_product(first, innovation)
        )
        return prediction + correction, innovation

    def linear(self, plant: Linear) -> Linear:
        """From the readings and then the inputs to the estimate. Its state is the prediction."""
        corrected = np.eye(len(plant.a)) - self.gain @ plant.c
        b = np.hstack([plant.a @ self.gain, plant.b])
        d = np.hstack([self.gain, np.zeros_like(plant.b)])
        return Linear(plant.a @ corrected, b, corrected, d, plant.dt_s)


def process_variances(plant: Linear, disturbances: Array) -> Array:
    """What each state's variance gains in a step, from white disturbances of these sizes at the inputs.

    The states' shares are independent, so that a filter's gain holds far from where it was computed too.
    """
    pushes = [plant.b * disturbances]
    for _ in plant.a:
        pushes.append(plant.a @ pushes[-1])
    # A little of what the push does in later steps keeps every state that it reaches uncertain.
    return np.asarray(np.sum(pushes[0] ** 2, axis=1) + 1e-2 * np.mean(np.square(pushes), axis=0).sum(axis=1))


def sparse_product(matrix: Array, vector: Node) -> Node:
    """A product that skips zeros, since a small chip pays for each."""
    kept = np.abs(matrix) > NEGLIGIBLE * np.abs(matrix).max(axis=0)
    if kept.mean() > DENSE_SHARE:
        return ops.constant(matrix) @ vector
    rows = [
        [row[j] * vector[j] for j in np.flatnonzero(keep).tolist()]
        for row, keep in zip(matrix.tolist(), kept, strict=True)
    ]
    return ops.concat(sum(row, ops.constant(0)) for row in rows)
