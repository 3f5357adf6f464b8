"""Refines a known plant's rough parameters from logs, which may have been recorded in closed loop.

It minimises the innovations of a Kalman predictor, which stays stable when the plant is not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import Observer, process_variances
from rigloop.logs import Log
from rigloop.logs.log import require_step
from rigloop.loop.task import Task
from rigloop.models.data import Data
from rigloop.models.predictor import Predictor
from rigloop.models.training import Piece
from rigloop.plants import Plant
from rigloop.system.dynamics import Dynamics
from rigloop_codegen.errors import CheckError, UserError


@dataclass(frozen=True)
class Refitting:
    doubt: float = 0.4  # deviation of each rough parameter's logarithm
    disturbances: tuple[float, ...] = (0.03, 0.008, 0.002)  # of the inputs: each fit trusts the model more
    longest_delay: int = 2  # samples beyond the present estimate
    skipped_rows: int = 30  # while the predictor settles
    fewest_rows: int = 200
    iterations: int = 25
    worst_misfit: float = 0.3  # of a sensor's spread


REFITTING = Refitting()


def refit(rough: Plant | None, task: Task, settings: Settings, logs: Sequence[Log]) -> Plant:
    """The plant with fitted parameters and delay, and the covariance of what the logs determine."""
    setup = Setup.of(rough, task, settings) if rough else None
    if not (rough and setup) or setup.dropped:
        raise UserError(
            "--refit takes a plant made of equations, and a goal for its positions. Otherwise use `fit`."
        )
    # Accelerations mislead an IMU's tilt, in step with the commands. Its rate is sound.
    has_rate = {sensor.rate_of for sensor in setup.task.sensors}
    sensors = [each.name for each in setup.task.sensors if not (each.drifts and each.name in has_rate)]
    dynamics = setup.model.dynamics(setup.dt_s).measuring(sensors)
    pieces = _pieces(logs, dynamics)
    taps = math.ceil(setup.delay) + REFITTING.longest_delay
    free = dynamics.parameters.is_free
    if not free.any():
        raise UserError(f"{rough.name} has no parameter to refit. Give it some, or use `fit`.")

    start = setup.goal[: len(dynamics.states)]
    predictor = Predictor(rough, dynamics, start, pieces, taps, REFITTING.doubt, skip=REFITTING.skipped_rows)
    plant = rough
    factors = np.zeros(free.sum())
    for disturbance in REFITTING.disturbances:
        observer = _observer(Setup.of(plant, task, settings), sensors, disturbance)
        fitted = predictor.fit(observer, factors, REFITTING.iterations)
        plant = fitted.plant
        factors = fitted.factors

    moved = np.vstack([piece.outputs for piece in pieces]).std(axis=0)
    for name in np.compress(~(fitted.spread < REFITTING.worst_misfit * moved), sensors):
        raise CheckError(
            f"{rough.name} cannot predict {name} in this log. Record with --excite, and check the signs "
            "with `check`."
        )
    return plant


def _pieces(logs: Sequence[Log], dynamics: Dynamics) -> list[Piece]:
    """The predictor reads the sensors and the commands, and should give the sensors."""
    for log in logs:
        require_step(log, dynamics.dt_s, "the rig")
    logs = [log.in_units([*dynamics.inputs, *dynamics.outputs], "the rig") for log in logs]
    data = Data.of(logs, dynamics.input_names, dynamics.output_names)
    pieces = [Piece(np.hstack([y, u]), y) for u, y in data.pieces if len(y) >= REFITTING.fewest_rows]
    if not pieces:
        raise UserError(f"{logs[0].source} has no {REFITTING.fewest_rows} rows in a row. Record for longer.")
    return pieces


def _observer(setup: Setup, sensors: list[str], disturbance: float) -> Observer:
    rows = [setup.task.names.index(name) for name in sensors]
    plant = setup.delay_free_linear
    variances = process_variances(plant, disturbance * setup.authority)
    return Observer.steady(replace(plant, c=plant.c[rows]), variances, setup.noise[rows] ** 2)
