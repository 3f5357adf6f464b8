"""From all that a rig has done so far to its model near the goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rigloop.logs import Log
from rigloop.logs.lost_rows import even_stretches, interpolated
from rigloop.loop.task import Task, ranges
from rigloop.models.armax import Hints, Identified, Record, identify
from rigloop.models.glitches import without_glitches
from rigloop.system.local import LocalModel
from rigloop_codegen.channels import names_of
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Focus:
    steps_a_time_scale: int = 64  # at most; a slower rig is modelled, and controlled, every few ticks
    far_weight: float = 0.03  # of a row far from the goal
    near: float = 0.4  # share of the way from the start
    gate: float = 6.0  # times the model's one-step error
    most_rows: int = 4000
    fewest_steps: int = 8
    most_recordings: int = 5
    spare_taps: float = 0.75  # share of the delay line that the estimate may fill


FOCUS = Focus()


@dataclass
class LocalFit:
    task: Task  # with the sensors' noise
    sizes: Array  # of the largest commands
    time_scale: float  # ticks
    most_order: int
    taps: int
    has_rest: bool = True
    stride: int = 0
    gates: Array | None = None  # for a law, once a sensor has shown glitches
    _has_glitches: bool = False
    _last: Identified | None = None

    def __call__(self, logs: Sequence[Log]) -> LocalModel:
        """About the start."""
        task = self.task
        tolerances = np.array([task.tolerance(name) for name in task.names])
        goal = task.vector({**task.start, **task.goal})
        if not self.stride:
            self.stride = 2 ** max(math.ceil(math.log2(self.time_scale / FOCUS.steps_a_time_scale)), 0)
        while True:
            record = self._record(logs, goal, tolerances)
            noise = np.array([sensor.deviation for sensor in task.sensors]) / tolerances
            steps = max(self.time_scale / self.stride, 2)
            most_delay = min(max(3 * steps, 6), len(record.weights) / 4)
            hints = Hints(noise, steps, most_delay, self.most_order, self.has_rest)
            self._last = identify(record, hints, self._last)
            if self._last.fits[0].delay < FOCUS.spare_taps * self.taps:
                break
            self.stride *= 2
            self._last = None
        if self._has_glitches:
            self.gates = FOCUS.gate * np.sqrt([fit.error for fit in self._last.fits])
        dt_s = self.stride * task.tick_s
        model = self._last.model(
            task.actuators, task.sensors, dt_s, self.sizes, goal, tolerances, min(1, 2 / steps)
        )
        starts = {name: task.start.get(name, 0.0) for name in task.goal}
        return model.about(starts, dict(zip(task.names, tolerances, strict=True)))

    def _record(self, logs: Sequence[Log], goal: Array, tolerances: Array) -> Record:
        task = self.task
        m = len(task.actuators)
        pieces = []
        left = FOCUS.most_rows
        usable = [log for log in logs if len(log) >= FOCUS.fewest_steps * self.stride]
        for log in reversed(usable[-FOCUS.most_recordings :]):
            for stretch in even_stretches(log, [*names_of(task.actuators), *task.names]):
                values = interpolated(stretch.values)
                steps = len(values) // self.stride
                commands = values[: steps * self.stride, :m].reshape(steps, self.stride, m).mean(axis=1)
                cleaned = without_glitches(values[:, m:])
                self._has_glitches |= bool((cleaned != values[:, m:]).sum() > 1)
                readings = cleaned[: steps * self.stride : self.stride]
                if min(steps, left) >= FOCUS.fewest_steps:
                    pieces.append((commands[-left:] / self.sizes, (readings[-left:] - goal) / tolerances))
                    left = max(left - steps, 0)
        if not pieces:
            raise CheckError(
                "The runs end too soon for a model of the rig and its delay. Check that the sensors read "
                "sensibly, with `rigloop check`, and that their limits leave it room."
            )
        errors = np.vstack([y for _, y in pieces])
        start = (task.vector(task.start) - goal) / tolerances
        has_goal = np.isin(task.names, list(task.goal))
        distances = np.abs(errors / np.maximum(FOCUS.near * np.abs(start), 10))[:, has_goal].max(axis=1)
        weights = FOCUS.far_weight + 1 / (1 + distances**4)
        if (ranges(task.actuators)[0] >= 0).all():  # with no drive such a rig may lie on a stop, and not obey
            noise = np.array([sensor.deviation for sensor in task.sensors]) / tolerances
            is_down = (np.abs(errors - start) < 4 * noise + 0.02 * np.abs(start))[:, has_goal].all(axis=1)
            weights[is_down] *= 0.05
        return Record.of(pieces, weights / weights.max())
