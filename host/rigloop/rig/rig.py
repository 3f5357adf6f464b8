"""The whole of `rig.toml`, and the rules that span its tables."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from rigloop.parts import AnyActuator, AnySensor, Neighbours, Part, require_known
from rigloop.rig.simulation import Simulation
from rigloop.schema import Name, NotNegative, Number, Positive, Range, Table
from rigloop.units import SAME, conversion
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import suggest

LOG_COLUMNS = ("time", "lost_before")
TASK_TABLES = ("design", "learn")
ONE_LINE = r"^[^\s;#$][^\r\n;$]*$"  # nothing that platformio.ini reads as a comment, a line or a variable
BUILD_FLAG = r"^-[^\r\n;$`]*$"  # PlatformIO runs a flag that starts with ! or has backquotes as a command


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


class Apparatus(Table):
    """A rig as its owner knows it. Tables for tasks, such as `[learn]`, are kept as they are: see `table`."""

    model_config = ConfigDict(extra="allow")

    board: Name
    rate_hz: Annotated[float, Field(ge=0.01, le=10_000)]
    sensors: Annotated[dict[Name, AnySensor], Field(min_length=1)]
    actuators: dict[Name, AnyActuator] = {}
    start: dict[str, Number] = {}
    goal: dict[str, Number] = {}
    safety: Safety = Safety()
    arming: Arming = Arming()
    estimator: Estimator | None = None
    baud: Annotated[int, Field(ge=9600, le=2_000_000)] = 500_000
    untethered_s: NotNegative = 0.0  # the longest trial that the device can log by itself
    platform: Annotated[str, Field(pattern=ONE_LINE)] | None = None
    lib_deps: tuple[Annotated[str, Field(pattern=ONE_LINE)], ...] = ()
    build_flags: tuple[Annotated[str, Field(pattern=BUILD_FLAG)], ...] | None = None
    upload_protocol: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    folder: Path = Path()  # where the files that it names are

    @property
    def dt_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def parts(self) -> dict[str, Part]:
        return {**self.sensors, **self.actuators}

    @property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.rate_hz, self.start, self.parts)

    @property
    def sensor_channels(self) -> list[Channel]:
        """In the log's order. An estimator's outputs follow these; only its model knows them."""
        around = self.neighbours
        return with_default_rates(
            [c for name, part in self.sensors.items() for c in part.channels(name, around)]
        )

    @property
    def actuator_channels(self) -> list[Channel]:
        return [actuator.channel(name) for name, actuator in self.actuators.items()]

    @property
    def sensor_names(self) -> list[str]:
        return names_of(self.sensor_channels)

    @property
    def actuator_names(self) -> list[str]:
        return list(self.actuators)

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        """By sensor channel."""
        found = {each.name: (each.low, each.high) for each in self.sensor_channels if each.has_limit}
        return found | (self.estimator.limits if self.estimator else {})

    @property
    def host_timeout_s(self) -> float:
        """By default two ticks, within 0.25 to 10 s."""
        is_given = "host_timeout_s" in self.safety.model_fields_set
        return (
            self.safety.host_timeout_s
            if is_given
            else min(max(self.safety.host_timeout_s, 2 * self.dt_s), 10.0)
        )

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
        around = self.neighbours
        for name, part in self.parts.items():
            part.check(name, around)
        channels = self.sensor_names
        for name, count in Counter([*LOG_COLUMNS, *channels, *self.actuators]).items():
            if count > 1:
                raise ValueError(f"two columns of the log would be named {name!r}. Rename one")
        if not self.estimator:
            _check_known("[start]", self.start, "sensor", channels)
            _check_known("[goal]", self.goal, "sensor", channels)
            rates = [channel.rate_of for channel in self.sensor_channels if channel.rate_of]
            _check_known("rate_of", rates, "sensor", channels)
        if self.arming.release:
            switches = [name for name, sensor in self.sensors.items() if sensor.is_switch]
            _check_known("arming.release", [self.arming.release], "switch", switches)
        return self

    @model_validator(mode="after")
    def _check_poses(self) -> Self:
        for table, pose in (("start", self.start), ("goal", self.goal)):
            for name, (low, high) in self.limits.items():
                if name in pose and not low <= pose[name] <= high:
                    raise ValueError(f"[{table}] puts {name} at {pose[name]:g}, outside its limits")
        return self


class Rig(Apparatus):
    """The whole of `rig.toml`, with the truth that a simulated device is wired to."""

    simulation: Simulation = Simulation()

    @property
    def apparatus(self) -> Apparatus:
        """All that design and learning may see."""
        known = {name: getattr(self, name) for name in Apparatus.model_fields}
        return Apparatus.model_construct(**known, **(self.model_extra or {}))

    @model_validator(mode="after")
    def _check_simulation(self) -> Self:
        for table in ("wiring", "pins", "noise", "glitches", "bias", "gain", "unplugged"):
            named = getattr(self.simulation, table)
            _check_known(f"simulation.{table}", named, "sensor or actuator", list(self.parts))
        return self


def with_default_rates(channels: Sequence[Channel]) -> list[Channel]:
    """The default of the key `rate_of`: dNAME is the rate of NAME, unless their units say otherwise."""
    positions = {f"d{channel.name}": channel for channel in channels}
    has_rate = {channel.rate_of for channel in channels}
    found = []
    for channel in channels:
        position = positions.get(channel.name)
        if position and not channel.rate_of and position.name not in has_rate:
            per_second = position.unit and f"{position.unit}/s"
            if conversion(channel.unit, per_second) == SAME:
                channel = replace(channel, rate_of=position.name)
        found.append(channel)
    return found


def _check_known(place: str, names: Iterable[str], what: str, known: list[str]) -> None:
    for name in names:
        require_known(place, name, what, known)
