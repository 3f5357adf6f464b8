"""A model that runs beside the rig, on the rig's own commands."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import Observer, process_variances
from rigloop.rig import Apparatus
from rigloop.system.motion import DynamicModel
from rigloop.system.records import Design
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

DISTURBANCE = 0.1  # of half an actuator's range, that the filter expects
HORIZON_S = 1.0
LEAST_HORIZON_STEPS = 100  # on a slow rig
MOST_GROWTH = 2.0  # e-foldings of an unstable model's error within a horizon


class Prediction:
    """A Kalman filter estimates the state. From that estimate, once a horizon, the model runs on alone.

    If it never looked at the rig it would soon drift or fall, and if it always did it would hide its errors.
    """

    def __init__(self, model: DynamicModel, rig: Apparatus, design: Design | None = None) -> None:
        settings = Settings.of(rig)
        if design:
            names = {ours: theirs for theirs, ours in design.names.items()}
            settings = settings.model_copy(update={"delay_s": design.delay_s, "channels": names})
        setup = Setup.of(model, settings.task(rig), settings)
        steps = _horizon_steps(setup)
        self.horizon_s = steps * setup.dt_s
        self.sensors = setup.task.names
        self.channels = [
            Channel(f"{name}: {kind}") for kind in ("model", "estimate") for name in self.sensors
        ]
        self._inputs = [*self.sensors, *setup.dynamics.input_names]
        self._stride = round(setup.dt_s * rig.rate_hz)
        self._stepper = Stepper(_graph(setup, steps))
        self._last = np.full(len(self.channels), math.nan)

    def restart(self) -> None:
        self._stepper.reset()

    def follow(self, ticks: Sequence[int], columns: Mapping[str, Array]) -> Array:
        """[row, channel] for the next rows of a run."""
        rows = np.empty((len(ticks), len(self.channels)))
        for row, tick, inputs in zip(
            rows, ticks, np.column_stack([columns[n] for n in self._inputs]), strict=True
        ):
            if tick % self._stride == 0:
                self._last[:] = self._stepper.step(inputs)
            row[:] = self._last
        if not np.isfinite(self._stepper.state).all():
            self.restart()
        return rows


def _horizon_steps(setup: Setup) -> int:
    steps = max(HORIZON_S / setup.dt_s, LEAST_HORIZON_STEPS)
    radius = np.abs(np.linalg.eigvals(setup.delay_free_linear.a)).max()
    if radius > 1:
        steps = min(steps, MOST_GROWTH / math.log(radius))
    return math.ceil(steps)


def _graph(setup: Setup, horizon_steps: int) -> Graph:
    past = len(setup.dynamics.states) - len(setup.delay_free.states)  # commands in the delay line
    # The design's own dynamics are smoothed. These have the dry friction and the dead band.
    whole = setup.model.dynamics(setup.dt_s).frozen()
    dynamics = whole.without(setup.dropped).measuring(setup.task.names)
    dynamics = dynamics.with_delay_states(setup.delay, past // len(dynamics.inputs))
    variances = process_variances(setup.delay_free_linear, DISTURBANCE * setup.authority)
    observer = Observer.steady(setup.linear, np.append(variances, np.zeros(past)), setup.noise**2)

    readings = ops.input("readings", len(dynamics.outputs))
    commands = ops.input("commands", len(dynamics.inputs))
    started = ops.state("started", 0)
    clock = ops.state("clock", 0)
    expected = ops.state("expected", setup.start)
    last_alone = ops.state("alone", setup.start)
    estimate, _ = observer.correct(dynamics, expected, readings, commands, started)
    alone = ops.select(clock, last_alone, estimate)
    outputs = {"model": dynamics.measure(alone, commands), "estimate": dynamics.measure(estimate, commands)}
    updates = {
        started: ops.constant(1),
        clock: ops.select(clock < horizon_steps - 1, clock + 1, 0),
        expected: dynamics.step(estimate, commands),
        last_alone: dynamics.step(alone, commands),
    }
    return Graph([readings, commands], outputs, updates)
