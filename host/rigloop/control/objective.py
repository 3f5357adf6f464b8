"""What a controller is asked to do, from a rig's description. It never reads `[simulation]`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rigloop.rig.actuators import Stepper
from rigloop.rig.load import validate
from rigloop.rig.part import NotNegative, Number, Positive, Table
from rigloop.rig.rig import Rig
from rigloop.rig.sensors import Counting, Imu, Sensor, Steps, Tachometer
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

ANGLE_SCALE_RAD, ANGLE_TOLERANCE_RAD = 0.25, 0.1
RANGE_SCALE, RANGE_TOLERANCE = 0.25, 0.1  # shares of the span between a channel's limits
STEP_TOLERANCE = 0.05  # share of the way from the start to the goal
IMU_NOISE = 0.003  # rad and rad/s, with a small robot's vibration


class Settings(Table):
    """The `[design]` table. Channels go by the rig's names."""

    method: Literal["lqr", "pid"] = "lqr"
    integral: bool | None = None
    weights: dict[str, Positive] = Field(default_factory=dict)  # on squared errors and commands
    noise: dict[str, Positive] = Field(default_factory=dict)
    tolerance: dict[str, Positive] = Field(default_factory=dict)
    channels: dict[str, str] = Field(default_factory=dict)  # the model's name, where it differs
    parameters: dict[str, Number] = Field(default_factory=dict)
    delay_s: NotNegative | None = None
    duration_s: Annotated[float, Field(gt=0, le=120)] | None = None
    uncertainty: Annotated[float, Field(ge=0, le=1)] | None = None

    @staticmethod
    def of(rig: Rig, overrides: Mapping[str, Any]) -> "Settings":
        given = rig.table("design")
        for key, value in overrides.items():
            if value is not None:
                given[key] = {**given.get(key, {}), **value} if isinstance(value, Mapping) else value
        settings = validate(Settings, given, "[design]")
        known = [*rig.sensor_names, *rig.actuator_names]
        named = {*settings.weights, *settings.noise, *settings.tolerance, *settings.channels}
        for name in sorted(named - set(known)):
            raise UserError(f"[design] names {name!r}, which the rig does not have. {suggest(name, known)}")
        return settings


@dataclass(frozen=True)
class Reading:
    """What is known of one of the rig's sensor channels."""

    name: str
    step: float = 0.0  # of its counts
    noise: float = 0.0  # standard deviation, beyond that of counting
    low: float = -np.inf
    high: float = np.inf
    lookahead_s: float = 0.0  # the device stops when the channel is this near to a limit
    top_speed: float = np.inf
    wraps: bool = False
    drifts: bool = False  # its zero is not to be trusted
    speed_of: str | None = None  # the channel whose difference it is

    @property
    def is_bounded(self) -> bool:
        """On both sides."""
        return math.isfinite(self.high - self.low)

    @property
    def deviation(self) -> float:
        return float(np.hypot(self.noise, self.step / np.sqrt(12)))


def readings(rig: Rig, settings: Settings) -> dict[str, Reading]:
    found = {}
    for name, sensor in rig.sensors.items():
        for k, channel in enumerate(sensor.channels(name)):
            facts: dict[str, Any] = {"wraps": channel.name in rig.angles and channel.name not in rig.limits}
            if isinstance(sensor, Sensor) and channel.name in rig.limits:
                low, high = rig.limits[channel.name]
                facts |= {"low": low, "high": high, "lookahead_s": sensor.lookahead_s}
            if isinstance(sensor, Counting):
                step = abs(rig.scale_of(sensor))
                facts |= {"noise": step * rig.rate_hz / np.sqrt(6), "speed_of": name} if k else {"step": step}
            if (
                isinstance(sensor, Steps)
                and isinstance(motor := rig.actuators[sensor.actuator], Stepper)
                and not k
            ):
                facts["top_speed"] = motor.top_speed
            if isinstance(sensor, Tachometer):
                facts["noise"] = abs(sensor.scale)
            if isinstance(sensor, Imu):
                facts |= {"noise": IMU_NOISE, "drifts": channel.unit == "rad"}
            facts["noise"] = settings.noise.get(channel.name, facts.get("noise", 0.0))
            found[channel.name] = Reading(channel.name, **facts)
    return found


@dataclass(frozen=True)
class Objective:
    rig: Rig
    settings: Settings
    readings: dict[str, Reading]

    @staticmethod
    def of(rig: Rig, overrides: Mapping[str, Any] | None = None) -> "Objective":
        settings = Settings.of(rig, overrides or {})
        found = readings(rig, settings)
        if estimator := rig.estimator:
            for name in [name for name in rig.goal if name not in found]:
                low, high = estimator.limits.get(name, (-np.inf, np.inf))
                found[name] = Reading(name, low=low, high=high, lookahead_s=estimator.lookahead_s)
        return Objective(rig, settings, found)

    def scale(self, name: str) -> float:
        """An error that is worth a large command."""
        reading = self.readings[name]
        if name in self.settings.weights:
            return float(self.settings.weights[name] ** -0.5)
        if self._is_tilt(name):
            return ANGLE_SCALE_RAD
        return RANGE_SCALE * (reading.high - reading.low) if reading.is_bounded else self._travel(name)

    def tolerance(self, name: str) -> float:
        reading = self.readings[name]
        if name in self.settings.tolerance:
            return self.settings.tolerance[name]
        if self._is_tilt(name):
            return ANGLE_TOLERANCE_RAD
        if reading.is_bounded:
            return RANGE_TOLERANCE * (reading.high - reading.low)
        return STEP_TOLERANCE * self._travel(name) + 3 * reading.deviation

    def errors(self, name: str, values: Array) -> Array:
        error = values - self.rig.goal[name]
        return np.asarray((error + np.pi) % (2 * np.pi) - np.pi if self.readings[name].wraps else error)

    def input_limits(self, names: Sequence[str]) -> Array:
        return np.array([self.rig.actuators[name].limit for name in names])

    def _is_tilt(self, name: str) -> bool:
        return self.readings[name].wraps or self.readings[name].drifts

    def _travel(self, name: str) -> float:
        goal, start = self.rig.goal.get(name, 0.0), self.rig.start.get(name, 0.0)
        return max(abs(goal - start), 0.2 * abs(goal), 100 * self.readings[name].deviation) or 1.0
