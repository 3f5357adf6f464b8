"""Refines a known plant's rough parameters from logs, which may have been recorded in closed loop.

It minimises the errors of a Kalman predictor, which stays stable when the plant is not.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from rigloop.control.linear import kalman
from rigloop.control.regulator import process_noise
from rigloop.control.robustness import KNOWN_PARAMETERS, delay_weights
from rigloop.control.setup import Setup
from rigloop.logs import Log
from rigloop.logs.log import require_step, require_units
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array

DOUBT = 0.4  # of each rough parameter's logarithm
DISTURBANCES = (0.03, 0.008, 0.002)  # shares of the inputs' limits: each fit trusts the model more
LONGEST_DELAY = 2  # samples beyond the present estimate
SKIPPED_ROWS, FEWEST_ROWS = 30, 200
DETERMINED = 100.0  # times the prior's information
NUDGE = 1e-4
LANES = 16  # about as many as a plant has parameters
WORST_MISFIT = 0.3  # of a sensor's spread


def refit(setup: Setup, logs: Sequence[Log]) -> Plant:
    """The plant with fitted parameters and delay, and the covariance of what the logs determine."""
    plant, known = setup.source, setup.model.outputs
    # Accelerations mislead an IMU's tilt, in step with the commands. Its rate is sound.
    sensors = [name for name in known if not (setup.objective.readings[name].drifts and f"d{name}" in known)]
    if not isinstance(plant, Plant) or setup.prompt.states != plant.state_names:
        raise UserError(
            "--refit takes a plant made of equations, and a goal for its positions. Otherwise use `fit`."
        )
    pieces = [piece for log in logs for piece in log.cut(log.gaps()) if len(piece) >= FEWEST_ROWS]
    if not pieces:
        raise UserError(f"{logs[0].source} has no {FEWEST_ROWS} rows in a row. Record for longer.")
    rig, names = setup.objective.rig, [*sensors, *plant.input_names]
    channels = [*rig.sensor_channels, *rig.actuator_channels]
    for piece in pieces:
        require_step(piece, setup.model.dt_s, "the rig")
        require_units(piece, [each for each in channels if each.name in names], "the rig")
    tables = [piece.columns(names) for piece in pieces]
    fit = _Fit(plant, tables, math.ceil(setup.delay) + LONGEST_DELAY)
    for disturbance in DISTURBANCES:
        fit.improve(
            _predictor(Setup.of(fit.plant(setup.model.dt_s), setup.objective), sensors, fit.taps, disturbance)
        )
    moved = np.vstack(tables)[:, : len(sensors)].std(axis=0)
    for name, left, whole in zip(sensors, fit.spread, moved, strict=True):
        if not left < WORST_MISFIT * whole:
            raise CheckError(
                f"{plant.name} cannot predict {name} in this log. Record with --excite, and check the "
                "signs with `check`."
            )
    return fit.plant(setup.model.dt_s)


class _Fit:
    """A point has the logarithms of the free parameters' factors, in units of DOUBT, and then the delay."""

    def __init__(self, rough: Plant, tables: list[Array], taps: int) -> None:
        self._rough, self._tables, self.taps = rough, tables, taps
        self._free = (rough.graph.parameter_values != 0) & ~np.isin(list(rough.parameters), KNOWN_PARAMETERS)
        self._point = np.zeros(self._free.sum() + 1)
        self._information = np.eye(self._free.sum())
        self.spread = np.empty(0)  # of each sensor's surprises

    def improve(self, tape: Tape) -> None:
        """A wrong delay has minima of its own, so the first fit starts from several."""
        delays = [self._point[-1]] if self.spread.size else np.arange(0.02, self.taps, 0.5)
        fits = [self._from(tape, np.append(self._point[:-1], delay)) for delay in delays]
        self._point, self._information, self.spread = min(fits, key=lambda fit: np.log(fit[2]).sum())

    def _from(self, tape: Tape, start: Array) -> tuple[Array, Array, Array]:
        def spread(point: Array) -> Array:
            return np.asarray(self._surprises(tape, point[None])[0].std(axis=0) + 1e-12)

        @lru_cache(1)
        def residuals(point: tuple[float, ...]) -> tuple[Array, Array]:
            """With their slopes, which the tape's other lanes give for nothing."""
            points = point + NUDGE * np.eye(len(point) + 1, len(point), -1)
            surprises = (self._surprises(tape, points) / weights).reshape(len(points), -1)
            values = np.hstack([surprises, points[:, :-1]])
            return values[0], (values[1:] - values[0]).T / NUDGE

        weights = spread(start)
        bounds = np.array([[-5, 5]] * (len(start) - 1) + [[0, self.taps - 2 * NUDGE]]).T
        fit = least_squares(
            lambda x: residuals(tuple(x))[0],
            start,
            lambda x: residuals(tuple(x))[1],
            bounds,
            "dogbox",  # the default method only creeps towards a bound, where a delay of 0 lies
            ftol=1e-3,
            max_nfev=60,
        )
        return fit.x, fit.jac[:, :-1].T @ fit.jac[:, :-1], spread(fit.x)

    def plant(self, dt_s: float) -> Plant:
        # Parameters that trade against one another leave the motion unchanged, so they add no doubt about it.
        values = self._values(self._point[None])[0]
        information, directions = np.linalg.eigh(self._information)
        root = np.zeros((len(values), len(information)))
        root[self._free] = (
            DOUBT * values[self._free, None] * directions * (information > DETERMINED) / np.sqrt(information)
        )
        graph, delay_s = self._rough.graph.with_values(values), float(self._point[-1]) * dt_s
        return replace(self._rough, graph=graph, delay_s=delay_s, covariance=root @ root.T)

    def _values(self, points: Array) -> Array:
        values = np.tile(self._rough.graph.parameter_values, (len(points), 1))
        values[:, self._free] *= np.exp(DOUBT * points[:, :-1])
        return values

    def _surprises(self, tape: Tape, points: Array) -> Array:
        """[point, row, sensor]"""
        places = spans(tape.graph.parameters)
        parameters = np.tile(tape.graph.parameter_values, (len(points), 1))
        parameters[:, [places[name].start for name in self._rough.parameters]] = self._values(points)
        parameters[:, places["delay weights"]] = delay_weights(points[:, -1:], self.taps + 1)
        runs = [tape.run(rows[None], per_lane=parameters).outputs[:, SKIPPED_ROWS:] for rows in self._tables]
        return np.asarray(np.nan_to_num(np.concatenate(runs, axis=1), nan=1e6).clip(-1e6, 1e6))


def _predictor(setup: Setup, names: list[str], taps: int, disturbance: float) -> Tape:
    """From the sensors and the inputs to the sensors' surprises."""
    plant = setup.source
    assert isinstance(plant, Plant)
    n, m, rows = len(plant.states), len(plant.inputs), [setup.model.outputs.index(name) for name in names]
    prompt = setup.prompt.linear(setup.goal[:n], setup.holding)
    process, noise = process_noise(setup, disturbance)[:n], setup.noise[rows] ** 2
    gain = kalman(prompt.a, prompt.c[rows], np.diag(process), np.diag(noise))
    sensors, inputs = ops.input("sensors", len(names)), ops.input("inputs", m)
    state, started = ops.state("estimate", np.zeros(n)), ops.state("started", 0)
    first = [
        sensors[names.index(name)] if name in names else x
        for name, x in zip(plant.state_names, setup.goal, strict=False)
    ]
    predicted = ops.select(started, state, ops.concat(first))
    surprise = (
        sensors - plant.part("outputs")(predicted, inputs)[[plant.output_names.index(name) for name in names]]
    )
    weights, past = ops.parameter("delay weights", np.zeros(taps + 1)), ops.delay(inputs, taps + 1, "past")
    onward = plant.advance(
        predicted + gain @ surprise, [ops.matmul(weights, past, 1, taps + 1, m)], prompt.dt_s
    )
    graph = Graph(
        [sensors, inputs], {"surprise": surprise}, {state: onward, started: 1}, plant.graph.parameters
    )
    return Tape(graph, lanes=LANES, per_lane=[node.name for node in graph.parameters])
