"""Set-points that change during a run."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rigloop.files import PathLike
from rigloop.link.reference import Reference
from rigloop.logs import read_log
from rigloop.system import System
from rigloop.system.system import SETPOINT
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

SetpointSource = PathLike | Mapping[str, float | Mapping[float, float]]


@dataclass(frozen=True)
class Setpoints:
    """Each row of values holds from its time on. The first time is 0."""

    names: Sequence[str]
    times_s: Array
    values: Array
    given: Sequence[str] = ()  # the names that the user gave values for; the others keep their defaults
    is_log: bool = False

    # `values` are what the controller is sent, which a plan may have made other than the reference.
    tunables: Mapping[str, Array] = field(default_factory=dict)  # further ones, with a row for each time
    reference: Reference | None = None
    is_planned: bool = False

    def row(self, index: int) -> dict[str, Array]:
        """The tunables from that time on."""
        return {SETPOINT: self.values[index]} | {name: rows[index] for name, rows in self.tunables.items()}


def parse_setpoints(source: SetpointSource, controller: System, seconds: float | None = None) -> Setpoints:
    """From steps such as "speed=50,80@2.5", a log with a column for each, or {name: {time: value}}."""
    names = list(controller.setpoints)
    if not names or SETPOINT not in controller.graph.by_name:
        raise UserError(
            "The controller has no set-point. Leave out --setpoint, or make one with `rigloop design`."
        )
    is_log = not isinstance(source, Mapping) and os.path.isfile(source)  # noqa: PTH113  (Path's may raise)
    if isinstance(source, Mapping):
        steps = {n: dict(v) if isinstance(v, Mapping) else {0.0: float(v)} for n, v in source.items()}
    elif is_log:
        steps = _from_log(source, controller, seconds)
    else:
        steps = _from_text(str(source), names[0])
    for name, changes in steps.items():
        if name not in names:
            raise UserError(f"The controller has no set-point for {name!r}. {suggest(name, names)}")
        if not all(0 <= time_s < math.inf and math.isfinite(value) for time_s, value in changes.items()):
            raise UserError(f"The set-points of {name} need finite values, at times from 0 on.")
    times_s = np.unique([0.0, *(time_s for changes in steps.values() for time_s in changes)])
    columns = []
    for name, default in zip(names, controller.graph.by_name[SETPOINT].data, strict=True):
        when, what = np.transpose(sorted(({0.0: default} | steps.get(name, {})).items()))
        columns.append(what[np.searchsorted(when, times_s, side="right") - 1])
    return Setpoints(names, times_s, np.transpose(columns), list(steps), is_log)


def _from_log(path: PathLike, controller: System, seconds: float | None) -> dict[str, dict[float, float]]:
    log = read_log(path)
    names = controller.setpoints
    columns = {name: column for name in names for column in (name, f"setpoint_{name}") if column in log.names}
    if not columns:
        raise UserError(f"{path} has no column for a set-point. Name one {' or '.join(names)}.")
    wanted = [replace(each, name=columns[each.name]) for each in controller.inputs if each.name in columns]
    log = log.in_units(wanted, "the controller")
    times_s = log.time_s
    if not 0 <= times_s[0] < (seconds or np.ptp(times_s)):  # stamps of another clock than the run's
        times_s = np.round(times_s - times_s[0], 6)
    return {n: dict(zip(times_s, log.columns([c])[:, 0], strict=True)) for n, c in columns.items()}


def _from_text(text: str, name: str) -> dict[str, dict[float, float]]:
    steps: dict[str, dict[float, float]] = {}
    for entry in text.split(","):
        named, _, step = entry.rpartition("=")
        value, _, time_s = step.partition("@")
        name = named.strip() or name
        try:
            when, what = float(time_s or 0), float(value)
        except ValueError as error:
            raise UserError(
                f"--setpoint {text!r} is no file, and no list of steps such as speed=50,80@2.5 "
                "(NAME=VALUE@SECONDS)."
            ) from error
        if when in steps.setdefault(name, {}):
            raise UserError(
                f"--setpoint gives {name} two values at {when:g} s. Write VALUE@SECONDS, with decimal points."
            )
        steps[name][when] = what
    return steps
