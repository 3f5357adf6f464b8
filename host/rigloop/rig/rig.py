"""The whole of `rig.toml`, and the rules that span its tables."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from rigloop.rig.actuators import AnyActuator, Stepper
from rigloop.rig.part import Name, NotNegative, Number, Positive, Range, Table
from rigloop.rig.sensors import AnySensor, Counting, Imu, Scalar, Sensor, Steps, Switch
from rigloop.rig.simulation import Simulation
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import suggest

LOG_COLUMNS = ("time", "lost_before")
TASK_TABLES = ("design", "learn")
ONE_LINE = r"^[^\s;#$][^\r\n;$]*$"  # nothing that platformio.ini reads as a comment, a line or a variable


class Safety(Table):
    host_timeout_s: Annotated[float, Field(ge=0.05, le=10)] = 0.25
    missed_ticks: Annotated[int, Field(ge=0, le=60_000)] = 0  # that a run may have before it is stopped


class Arming(Table):
    rest_s: Annotated[NotNegative, Field(le=10)] = 1.0
    timeout_s: Positive = 180.0
    release: Name | None = None  # a switch: hold it down, and the run starts when you let go


class Estimator(Table):
    model: str  # a model file, or `file.py:function` or `module:function`, called with the tick in seconds
    limits: dict[str, Range] = {}
    lookahead_s: NotNegative = 0.1


class Rig(Table):
    """Tables that are not declared here, such as `[learn]`, are kept for their tasks: see `table`."""

    model_config = ConfigDict(extra="allow")

    board: Name
    rate_hz: Annotated[float, Field(ge=1, le=10_000)]
    sensors: Annotated[dict[Name, Annotated[AnySensor, Field(discriminator="kind")]], Field(min_length=1)]
    actuators: dict[Name, Annotated[AnyActuator, Field(discriminator="kind")]] = {}
    start: dict[str, Number] = {}
    goal: dict[str, Number] = {}
    safety: Safety = Safety()
    arming: Arming = Arming()
    estimator: Estimator | None = None
    simulation: Simulation = Simulation()
    baud: Annotated[int, Field(ge=9600, le=2_000_000)] = 500_000
    untethered_s: NotNegative = 0.0  # the longest trial that the device can log by itself
    platform: Annotated[str, Field(pattern=ONE_LINE)] | None = None
    lib_deps: tuple[Annotated[str, Field(pattern=ONE_LINE)], ...] = ()
    folder: Path = Path()  # where the files that it names are

    @property
    def dt_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def sensor_channels(self) -> list[Channel]:
        """In the log's order. An estimator's outputs follow these; only its model knows them."""
        return [channel for name, sensor in self.sensors.items() for channel in sensor.channels(name)]

    @property
    def actuator_channels(self) -> list[Channel]:
        return [Channel(name, actuator.unit) for name, actuator in self.actuators.items()]

    @property
    def sensor_names(self) -> list[str]:
        return [channel.name for channel in self.sensor_channels]

    @property
    def actuator_names(self) -> list[str]:
        return list(self.actuators)

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        """By sensor channel."""
        found: dict[str, tuple[float, float]] = {}
        for name, sensor in self.sensors.items():
            found |= sensor.channel_limits(name) if isinstance(sensor, Sensor) else {}
        return found | (self.estimator.limits if self.estimator else {})

    @property
    def angles(self) -> list[str]:
        """The channels that mean the same after a whole turn."""
        found = []
        for name, sensor in self.sensors.items():
            if isinstance(sensor, Scalar) and sensor.angle and sensor.kind != "tachometer":
                found.append(name)
            elif isinstance(sensor, Imu):
                found += [channel.name for channel in sensor.channels(name) if channel.unit == "rad"]
        return found

    def scale_of(self, sensor: Counting) -> float:
        """SI units a count, without `invert`."""
        stepper = self.actuators[sensor.actuator] if isinstance(sensor, Steps) else None
        return sensor.scale * (stepper.scale if isinstance(stepper, Stepper) else 1)

    def table(self, name: str) -> dict[str, Any]:
        return dict((self.model_extra or {}).get(name, {}))

    @model_validator(mode="before")
    @classmethod
    def _name_misspelt_keys(cls, given: Any) -> Any:
        known = sorted({*cls.model_fields, *TASK_TABLES} - {"folder"})
        for key in sorted(given.keys() - cls.model_fields.keys()):
            if key.lower() in ("limit", "limits"):  # left unread, it would protect nothing
                raise ValueError(f"{key} belongs in the table of its sensor or actuator")
            if key in TASK_TABLES and not isinstance(given[key], dict):
                raise ValueError(f"{key} must be a table: a line [{key}], and its keys below")
            is_misspelt = key not in TASK_TABLES and get_close_matches(key.lower(), known, 1, 0.8)
            if is_misspelt or not isinstance(given[key], dict):
                raise ValueError(f"there is no key or table {key!r}. {suggest(key, known)}")
        return given

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        channels = self.sensor_names
        for name, count in Counter([*LOG_COLUMNS, *channels, *self.actuators]).items():
            if count > 1:
                raise ValueError(f"two columns of the log would be named {name!r}. Rename one")
        if not self.estimator:
            _check_known("[start]", self.start, "sensor", channels)
            _check_known("[goal]", self.goal, "sensor", channels)
        for name, sensor in self.sensors.items():
            if isinstance(sensor, Sensor):
                own = [channel.name for channel in sensor.channels(name)]
                _check_known(f"sensors.{name}.limits", sensor.channel_limits(name), "channel", own)
            if isinstance(sensor, Steps):
                steppers = [n for n, actuator in self.actuators.items() if isinstance(actuator, Stepper)]
                _check_known(f"sensors.{name}.actuator", [sensor.actuator], "stepper", steppers)
            if isinstance(sensor, Counting) and sensor.zero not in (None, "rest", "each_run"):
                references = [n for n, other in self.sensors.items() if _can_zero(other) and n != name]
                what = "absolute sensor, or switch with `at`,"
                _check_known(
                    f"sensors.{name}.zero", [sensor.zero or ""], what, ["rest", "each_run", *references]
                )
        if self.arming.release:
            switches = [name for name, sensor in self.sensors.items() if isinstance(sensor, Switch)]
            _check_known("arming.release", [self.arming.release], "switch", switches)
        for table in ("wiring", "pins", "noise", "bias", "gain", "unplugged"):
            parts = [*self.sensors, *self.actuators]
            _check_known(f"simulation.{table}", getattr(self.simulation, table), "sensor or actuator", parts)
        return self

    @model_validator(mode="after")
    def _check_poses(self) -> Self:
        for table, pose in (("start", self.start), ("goal", self.goal)):
            for name, (low, high) in self.limits.items():
                if name in pose and not low <= pose[name] <= high:
                    raise ValueError(f"[{table}] puts {name} at {pose[name]:g}, outside its limits")
        return self


def _can_zero(sensor: AnySensor) -> bool:
    if isinstance(sensor, Switch):
        return sensor.at is not None
    return sensor.kind == "custom" or (isinstance(sensor, Counting) and sensor.zero is None)


def _check_known(place: str, names: Iterable[str], what: str, known: list[str]) -> None:
    for name in names:
        if name not in known:
            advice = suggest(name, known) if known else "Add one."
            raise ValueError(f"{place}: there is no {what} {name!r}. {advice}")
