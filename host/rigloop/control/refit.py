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
from rigloop.models.training import Effort, Piece, Problem, solve
from rigloop.plants import Plant
from rigloop.system.delay import tap
from rigloop.system.dynamics import Dynamics
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Refitting:
    doubt: float = 0.4  # deviation of each rough parameter's logarithm
    disturbances: tuple[float, ...] = (0.03, 0.008, 0.002)  # of the inputs: each fit trusts the model more
    longest_delay: int = 2  # samples beyond the present estimate
    delay_step: float = 0.25  # samples; a wrong delay has minima of its own, so each fit starts from the best
    skipped_rows: int = 30  # while the predictor settles
    fewest_rows: int = 200
    iterations: int = 25
    determined: float = 100.0  # times the prior's information
    worst_misfit: float = 0.3  # of a sensor's spread


REFITTING = Refitting()
FACTORS = "logarithms of the factors, in doubts"
DELAY = "delay"
INSIDE = 1e-3  # samples from a whole delay, at which its slope has a kink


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

    plant = rough
    factors = np.zeros(free.sum())
    for disturbance in REFITTING.disturbances:
        observer = _observer(Setup.of(plant, task, settings), sensors, disturbance)
        graph = _predictor(dynamics, observer, setup.goal[: len(dynamics.states)], factors, taps)
        delay, spread = _best_delay(_problem(graph, pieces, 1.0, taps), taps)
        problem = _problem(graph.with_values({DELAY: delay}), pieces, 1 / spread, taps)
        solution = solve(problem, Effort(REFITTING.iterations), "lm")
        factors = solution.graph.by_name[FACTORS].data
        values = rough.graph.parameter_values
        values[free] *= np.exp(REFITTING.doubt * factors)
        assert solution.information is not None
        place = spans(solution.graph.parameters)[FACTORS]
        plant = replace(
            rough,
            graph=rough.graph.with_values(values),
            delay_s=float(solution.graph.by_name[DELAY].data[0]) * setup.dt_s,
            covariance=_covariance(values, free, solution.information[place, place]),
        )

    left = _spread(problem, solution.graph.parameter_values) * spread
    moved = np.vstack([piece.outputs for piece in pieces]).std(axis=0)
    for name in np.compress(~(left < REFITTING.worst_misfit * moved), sensors):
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


def _predictor(dynamics: Dynamics, observer: Observer, start: Array, factors: Array, taps: int) -> Graph:
    """From the readings and the commands to the readings that were expected."""
    readings = ops.input("readings", len(dynamics.outputs))
    commands = ops.input("commands", len(dynamics.inputs))
    prediction = ops.state("prediction", start)
    started = ops.state("started", 0)
    estimate, innovation = observer.correct(dynamics, prediction, readings, commands, started)
    acting = tap(ops.delay(commands, taps + 1, "past"), commands.size, ops.parameter(DELAY, 0), (0, taps))
    updates = {prediction: dynamics.step(estimate, acting), started: ops.constant(1)}
    graph = Graph([readings, commands], {"expected": readings - innovation}, updates)

    scaled = iter(ops.exp(REFITTING.doubt * ops.parameter(FACTORS, factors)))
    pairs = zip(dynamics.parameters.nodes, dynamics.parameters.is_free, strict=True)
    return graph.rewritten(
        {node: node.data * (next(scaled) if is_free else ops.constant(1)) for node, is_free in pairs}
    )


def _problem(graph: Graph, pieces: list[Piece], weights: Array | float, taps: int) -> Problem:
    bounds = {FACTORS: (-5.0, 5.0), DELAY: (INSIDE, taps - INSIDE)}
    return Problem(graph, pieces, weights, skip=REFITTING.skipped_rows, bounds=bounds, prior={FACTORS: 1.0})


def _spread(problem: Problem, parameters: Array) -> Array:
    """The RMS of each sensor's residuals."""
    with np.errstate(all="ignore"):
        squares = np.square(problem.residuals(parameters, problem.starts)).sum(axis=(0, 1))
    return np.asarray(np.sqrt(np.nan_to_num(squares, nan=np.inf) / problem.rows).clip(1e-12, 1e12))


def _best_delay(problem: Problem, taps: int) -> tuple[float, Array]:
    """With the spread that it leaves. The likelihood falls with the sum of the spreads' logarithms."""
    tried = []
    for delay in np.arange(INSIDE, taps, REFITTING.delay_step).tolist():
        values = problem.graph.parameter_values
        values[spans(problem.graph.parameters)[DELAY]] = delay
        tried.append((delay, _spread(problem, values)))
    return min(tried, key=lambda each: np.log(each[1]).sum())


def _covariance(values: Array, free: Array, information: Array) -> Array:
    """Parameters that trade against one another leave the motion unchanged, so they add no doubt about it."""
    strengths, directions = np.linalg.eigh(information + np.eye(len(information)))
    root = np.zeros((len(values), len(strengths)))
    root[free] = REFITTING.doubt * values[free, None] * directions
    root *= (strengths > REFITTING.determined) / np.sqrt(np.maximum(strengths, 1))
    return root @ root.T
