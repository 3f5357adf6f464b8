"""The samples of one run after another on one time axis, with the set-points and the model beside them."""

from collections.abc import Sequence

import numpy as np

from rigloop.link.stream import Batch, Stream
from rigloop.live.logbook import Take
from rigloop.live.prediction import Prediction
from rigloop.live.steps import Step
from rigloop.loop.task import Task
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.operations import Array


def setpoint_column(sensor: str) -> str:
    return f"setpoint_{sensor}"


class Trace:
    """Pages read `stream`, and may fall behind. `take` and `step` get every sample."""

    def __init__(self, task: Task) -> None:
        self.stream = Stream()
        self.take: Take | None = None
        self.step: Step | None = None
        self.prediction: Prediction | None = None
        self.lost = 0  # samples, on the link
        self._tick_s = task.tick_s
        self._measured = [*task.sensors, *task.actuators]
        self._setpoint_channels: list[Channel] = []
        self._setpoints: list[tuple[int, Array]] = []  # each from a tick of the run on
        self._first_tick = 0  # of the run
        self._next_tick = 0
        self._heard_s = 0.0

    @property
    def time_s(self) -> float:
        return self._next_tick * self._tick_s

    @property
    def logged(self) -> list[Channel]:
        return [*self._measured, *self._setpoint_channels]

    def follow(self, setpoints: Sequence[str], prediction: Prediction | None) -> None:
        """From now on, with a column for the set-point of each of these sensors."""
        self._setpoint_channels = [Channel(setpoint_column(name)) for name in setpoints]
        self._setpoints = []
        self.prediction = prediction

    def aim(self, run_tick: int, setpoints: Array) -> None:
        self._setpoints.append((run_tick, setpoints))

    def add(self, batch: Batch, now_s: float) -> None:
        """`now_s` is the port's time, which gives the length of the pause before a run."""
        run_ticks = np.round(batch.rows[:, 0] / self._tick_s).astype(int)
        if batch.is_first:
            self._begin_run(round((now_s - self._heard_s) / self._tick_s) - len(run_ticks))
        ticks = self._first_tick + run_ticks
        self._next_tick = int(ticks[-1]) + 1
        self._heard_s = now_s
        self.lost += int(batch.rows[:, -1].sum())

        time_s = ticks * self._tick_s
        logged = np.hstack([batch.rows[:, 1 : 1 + len(self._measured)], self._setpoints_at(run_ticks)])
        columns = dict(zip(names_of(self.logged), logged.T, strict=True))
        if self.take:
            self.take.add(ticks.tolist(), logged)
        if self.step:
            name = self.step.sensor.name
            self.step.add(time_s, columns[name], columns[setpoint_column(name)])
        channels = self.logged
        rows = np.column_stack([time_s, logged])
        if self.prediction:
            channels += self.prediction.channels
            rows = np.hstack([rows, self.prediction.follow(run_ticks.tolist(), columns)])
        self.stream.publish(Batch(channels, rows, batch.is_first))

    def _begin_run(self, paused_ticks: int) -> None:
        self._first_tick = self._next_tick + max(paused_ticks, 1) if self._next_tick else 0
        self._setpoints = [(0, values) for _, values in self._setpoints[-1:]]
        if self.prediction:
            self.prediction.restart()

    def _setpoints_at(self, run_ticks: Array) -> Array:
        rows = np.full((len(run_ticks), len(self._setpoint_channels)), np.nan)
        for first, values in self._setpoints:
            rows[run_ticks >= first] = values
        while len(self._setpoints) > 1 and self._setpoints[1][0] <= run_ticks[-1]:
            del self._setpoints[0]
        return rows
