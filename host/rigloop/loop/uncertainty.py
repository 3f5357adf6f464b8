"""How a rig may differ from its model."""

from dataclasses import dataclass

import numpy as np

from rigloop.system.dynamics import Origin, Parameters
from rigloop_codegen.operations import Array

# Each parameter's relative error beyond the model's own covariance; for a black box, that of its gain.
DEFAULT_UNCERTAINTY = {Origin.IDENTIFIED: 0.02, Origin.KNOWN: 0.05, Origin.FITTED: 0.1}


@dataclass(frozen=True)
class Spread:
    """What varies from run to run, besides the model."""

    lateness: float = 0.5  # samples of extra delay, at most
    start: float = 0.2  # deviation of a start, as a share of its channel's tolerance
    tilt_rad: float = 0.02  # deviation of an IMU's zero


SPREAD = Spread()


def draw_model(
    parameters: Parameters, uncertainty: float, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Parameters[count, size], and gains[count] on the drive, which stand in for meaningless parameters.

    Parameters come from their covariance, and each is off by a share `uncertainty` besides.
    """
    values = np.tile(parameters.values, (count, 1))
    if parameters.draws is not None:
        values = parameters.draws[rng.integers(len(parameters.draws), size=count)]
    if parameters.draws is not None or not parameters.is_free.any():
        return values, np.exp(uncertainty * rng.standard_normal(count))
    if parameters.covariance is not None:
        deviations = np.sqrt(np.diag(parameters.covariance)) + 1e-150
        correlation = parameters.covariance / np.outer(deviations, deviations)
        values += deviations * rng.multivariate_normal(
            0 * deviations, correlation, count, method="eigh", check_valid="ignore"
        )
    values *= np.exp(uncertainty * parameters.is_free * rng.standard_normal(values.shape))
    bounds = [
        parameters.bounds.get(node.name, (-np.inf, np.inf)) for node in parameters.nodes for _ in node.data
    ]
    return values.clip(*np.transpose(bounds)), np.ones(count)
