"""A rig that keeps running, under its controller, while the host looks on and thinks."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from rigloop.link.device import Device
from rigloop.link.excitation import Excitation
from rigloop.link.recording import Recording
from rigloop.logs import Log
from rigloop.loop.task import Task
from rigloop.system.system import SETPOINT
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

Result = TypeVar("Result")

LOOK_S = 0.02  # between looks at a fast rig
PAUSE_STEP_S = 0.25  # a simulated pause is rounded up to these, so that a seed mostly repeats


class LimitError(Exception):
    """The device stopped the run, since a sensor neared its limit."""


@dataclass
class Diary:
    """What all the runs of one tuning have in common."""

    most_s: float  # on the rig
    notify: Callable[[str], object]
    next_log: Callable[[], Path | None]
    logs: list[Log] = field(default_factory=list)
    seconds: float = 0.0  # of the runs that have ended
    trips: int = 0


class Session:
    def __init__(self, device: Device, task: Task, diary: Diary, is_simulated: bool) -> None:
        self.device = device
        self.task = task
        self.diary = diary
        self.quieten()
        self.watch: Callable[[], object] = lambda: None  # is called after each look
        self.tick = 0
        self.readings = task.vector(task.start)
        self.commands = np.zeros(len(task.actuators))
        self._is_simulated = is_simulated
        self._is_open = False

    @property
    def seconds(self) -> float:
        """On the rig, in all."""
        return self.diary.seconds + self.tick * self.task.tick_s

    @property
    def logs(self) -> list[Log]:
        """With the run so far."""
        rows = self.device.rows
        if len(rows) < 2:
            return self.diary.logs
        return [*self.diary.logs, Recording([*self.device.sensors, *self.device.actuators], rows, "").log]

    def recent(self, ticks: int) -> tuple[Array, Array]:
        """The last readings and commands of this run, as [row, channel]."""
        log = self.logs[-1].take(slice(-max(ticks, 1), None))
        return log.columns(self.task.names), log.columns(each.name for each in self.task.actuators)

    def start(self, excitation: Excitation | None = None) -> None:
        self.quieten()
        self._is_open = True
        self.device.start(excite=excitation or self._stream, output=self.diary.next_log())

    def stop(self) -> Recording | None:
        if not self._is_open:
            return None
        self._is_open = False
        recording = self.device.stop()
        self.diary.logs += [recording.log] * (len(recording.rows) > 1)
        self.diary.seconds += recording.seconds
        self.tick = 0
        return recording

    def play(self, pattern: Array, step_ticks: int) -> None:
        """Adds these rows to the controller's commands, one after another and over again."""
        self._pattern: list[list[float]] = pattern.tolist()
        self._step_ticks = step_ticks

    def add(self, commands: Array) -> None:
        self.play(commands[None], 1)

    def quieten(self) -> None:
        self.add(np.zeros(len(self.task.actuators)))

    def aim(self, setpoints: Mapping[str, float]) -> None:
        if names := self.device.controller and self.device.controller.setpoints:
            self.device.set_tunables({SETPOINT: [setpoints.get(name, 0.0) for name in names]})

    def advance(self, ticks: float, until: Callable[[], object] = lambda: False) -> bool:
        """Lets the rig run for these ticks, and says whether `until` cut that short."""
        end = self.tick + math.ceil(ticks)
        tick_s = self.task.tick_s
        while self.tick < end:
            self.device.wait(min(max(round(LOOK_S / tick_s), 1), end - self.tick) * tick_s)
            self._look()
            self.watch()
            if until():
                return True
        return False

    def meanwhile(self, work: Callable[[], Result]) -> Result:
        """The rig runs on for as long as the work takes. A simulated one does so afterwards."""
        if not self._is_open:
            return work()
        tripped = None
        with ThreadPoolExecutor(1) as pool:
            began_s = time.process_time()
            future = pool.submit(work)
            try:
                if self._is_simulated:
                    future.result()
                    pause_s = math.ceil((time.process_time() - began_s) / PAUSE_STEP_S) * PAUSE_STEP_S
                    self.advance(pause_s / self.task.tick_s)
                while not future.done():
                    self.advance(1)
            except LimitError as error:
                tripped = error
        if tripped:
            raise tripped
        return future.result()

    def _look(self) -> None:
        if values := self.device.values:
            self.tick = round(values["time"] / self.task.tick_s) + 1
            self.readings = self.task.vector(values)
            self.commands = np.array([values[each.name] for each in self.task.actuators])
        if not self.device.is_running:
            recording = self.stop()
            assert recording
            if recording.reason == "limit":
                self.diary.trips += 1
                self.diary.notify(f"{recording.channel} neared its limit, and the device stopped.")
                raise LimitError(recording.channel)
            raise CheckError(f"The run ended early. {recording.message}", recording.as_dict())
        if self.seconds > self.diary.most_s:
            self.stop()
            raise CheckError(f"The {self.diary.most_s:g} s on the rig are used up. Raise --seconds.")

    def _stream(self, ticks: range, recent: list[list[float]]) -> list[float]:
        return [
            value for tick in ticks for value in self._pattern[tick // self._step_ticks % len(self._pattern)]
        ]
