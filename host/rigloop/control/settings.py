"""The `[design]` table."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from rigloop.loop.task import Task
from rigloop.rig import Apparatus
from rigloop.rig.load import validate
from rigloop.schema import NotNegative, Number, Positive, Range, Table
from rigloop_codegen.errors import UserError, suggest


class Settings(Table):
    """Channels go by the rig's names."""

    method: str | None = None
    integral: bool | None = None
    weights: dict[str, Positive] = Field(default_factory=dict)  # on squared errors and commands
    constraints: dict[str, Range] = Field(default_factory=dict)  # also on what only the model has
    rate_limits: dict[str, Positive] = Field(default_factory=dict)  # of commands, a second
    noise: dict[str, Positive] = Field(default_factory=dict)
    tolerance: dict[str, Positive] = Field(default_factory=dict)
    channels: dict[str, str] = Field(default_factory=dict)  # the model's name, where it differs
    parameters: dict[str, Number] = Field(default_factory=dict)
    delay_s: NotNegative | None = None
    duration_s: Annotated[float, Field(gt=0, le=120)] | None = None
    uncertainty: Annotated[float, Field(ge=0, le=1)] | None = None
    recover: bool = False  # after a fall, come to rest at the start and do the manoeuvre again

    @staticmethod
    def of(rig: Apparatus, overrides: Mapping[str, object] | None = None) -> "Settings":
        given = rig.table("design")
        for key, value in (overrides or {}).items():
            if value is not None:
                given[key] = {**given.get(key, {}), **value} if isinstance(value, Mapping) else value
        return validate(Settings, given, "[design]")

    def task(self, rig: Apparatus) -> Task:
        """The rig's task, with these noises, weights, tolerances and constraints."""
        task = Task.of(rig)
        for name in sorted(
            {*self.weights, *self.noise, *self.tolerance, *self.channels} - task.channels.keys()
        ):
            raise UserError(
                f"[design] names {name!r}, which the rig does not have. {suggest(name, task.channels)}"
            )
        actuators = rig.actuator_names
        for name in sorted(self.rate_limits.keys() - set(actuators)):
            raise UserError(
                f"[design] rate_limits names {name!r}, which is no actuator. {suggest(name, actuators)}"
            )
        envelope = {name: ends for name, ends in self.constraints.items() if any(map(math.isfinite, ends))}
        sensors = tuple(replace(each, noise=self.noise.get(each.name, each.noise)) for each in task.sensors)
        scales = {each.name: task.scale(each.name) for each in sensors if each.wraps}
        scales |= {name: weight**-0.5 for name, weight in self.weights.items()}
        return replace(
            task,
            sensors=sensors,
            scales=scales,
            tolerances=self.tolerance,
            envelope=envelope,
            rate_limits=self.rate_limits,
        )
