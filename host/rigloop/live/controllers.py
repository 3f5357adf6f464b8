"""The controllers that a bench offers, and the knobs of the one in use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rigloop.control.methods.pid import Pid, pid_law
from rigloop.control.segments import SEGMENT
from rigloop.files import CONTROLLER
from rigloop.loop.task import Task, ranges
from rigloop.system import System
from rigloop.system.system import SETPOINT
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

FILTER_TICKS = 4  # of a new PID's derivative
PID_GAINS = ("kp", "ki", "kd")  # in their usual order
MOST_KNOBS = 24  # in one tunable; the weights of a network are not turned by hand
HAND_TUNED = "It was set by hand on the live bench, and its margins have not been checked."


def stored_controllers(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(folder.glob("*.rlm")) if CONTROLLER.is_own(path)}


def new_pids(task: Task) -> dict[str, tuple[Channel, Channel]]:
    """By title: each goal, or else each sensor, with each actuator."""
    return {
        f"New PID: {name} by {actuator.name}": (task.channels[name], actuator)
        for name in task.goal or task.names
        for actuator in task.actuators
    }


def new_pid(task: Task, sensor: Channel, actuator: Channel) -> System:
    """With no gain, so it gives no drive until it is tuned."""
    pid = Pid(0.0, 0.0, 0.0, FILTER_TICKS * task.tick_s, 1.0, task.tick_s)
    goal = {**task.start, **task.goal}.get(sensor.name, 0.0)
    low, high = ranges([actuator])
    graph = pid_law(pid, sensor, goal, (low, high), np.clip(0, low, high))
    return System(graph, (sensor,), (actuator,), task.tick_s, "controller", setpoints=(sensor.name,))


@dataclass(frozen=True)
class Knob:
    """One number of a tunable."""

    tunable: str
    index: int


class Knobs:
    """A controller, with its tunables as they have been set. `gains` and `setpoints` go by their labels."""

    def __init__(self, title: str, controller: System) -> None:
        self.title = title
        self.controller = controller
        self.values = {node.name: node.data for node in controller.graph.tunables}
        self._original = self.values
        self._saved = self.values
        named = controller.setpoints if SETPOINT in self.values else ()
        self.setpoints = {name: Knob(SETPOINT, i) for i, name in enumerate(named)}
        self.gains = {
            name if values.size == 1 else f"{name}[{i}]": Knob(name, i)
            for name, values in (dict.fromkeys(PID_GAINS, np.empty(0)) | self.values).items()
            if values.size <= MOST_KNOBS and name != SEGMENT and not (named and name == SETPOINT)
            for i in range(values.size)
        }

    def read(self, knobs: Mapping[str, Knob]) -> dict[str, float]:
        return {label: float(self.values[knob.tunable][knob.index]) for label, knob in knobs.items()}

    def turned(self, knobs: Mapping[str, Knob], label: str, value: float) -> dict[str, Array]:
        """The values with one knob changed. They are not yet kept, since the device may refuse them."""
        if label not in knobs:
            raise UserError(f"The controller has no {label!r} to set. {suggest(label, knobs)}")
        knob = knobs[label]
        changed = self.values[knob.tunable].copy()
        changed[knob.index] = value
        return self.values | {knob.tunable: changed}

    def system(self) -> System:
        """What was measured of the controller goes once a knob has been turned."""
        if self._has(self._original):
            return self.controller
        tuned = self.controller.retrained(self.controller.graph.with_values(self.values))
        knobs = [*self.read(self.gains).items(), *self.read(self.setpoints).items()]
        listed = ", ".join(f"{label} = {value:.4g}" for label, value in knobs)
        return replace(tuned, info={**tuned.info, "summary": f"A controller with {listed}.\n{HAND_TUNED}"})

    def save(self, path: Path) -> None:
        self.system().save(path)
        self._saved = self.values
        self.title = path.name

    def view(self) -> dict[str, object]:
        return {
            "title": self.title,
            "setpoints": list(self.read(self.setpoints).items()),
            "gains": list(self.read(self.gains).items()),
            "is_saved": self._has(self._saved),
        }

    def _has(self, other: Mapping[str, Array]) -> bool:
        return all(np.array_equal(values, other[name]) for name, values in self.values.items())
