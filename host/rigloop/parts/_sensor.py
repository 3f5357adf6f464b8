"""What the kinds of sensor share. A reading is `counts * scale + offset`, negated by `invert`."""

import math
from dataclasses import replace
from typing import ClassVar

from rigloop.parts._harness import Harness
from rigloop.parts._part import Neighbours, Part, require_known
from rigloop.parts._wiring import Wiring, affine
from rigloop.schema import Name, NotNegative, Number, Positive, Range, Scale
from rigloop.units import turn_in
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node

REST_COUNTS = 6.5
AT_REST = ("rest", "each_run")  # the zeroes that need no other sensor


class Sensor(Part):
    is_switch: ClassVar[bool] = False
    is_position: ClassVar[bool] = False  # of something with inertia, so that its speed is a state too

    def channels(self, name: str, rig: Neighbours) -> list[Channel]:
        return [Channel(name, self.unit)]

    def wire(self, code: Wiring, name: str) -> None:
        """Adds its calls of its driver."""

    def emulate(self, harness: Harness, name: str) -> None:
        """Adds what it puts on the board's pins."""

    def graph(self, dt_s: float) -> Graph | None:
        """From its raw values to its channels, if that takes more than a scale."""
        return None

    @property
    def model_file(self) -> tuple[str, str] | None:
        """Of a virtual sensor, with its precision."""
        return None

    @property
    def zeroed_by(self) -> str | None:
        return None

    @property
    def loses_place(self) -> bool:
        """Whether a reset of the board makes it forget where it is."""
        return self.zeroed_by is not None

    @property
    def mark(self) -> float | None:
        """Where a switch closes, on the sensor that it zeroes."""
        return None

    @property
    def can_zero_others(self) -> bool:
        return False


class Limited(Sensor):
    """A sensor whose channels may have limits."""

    limits: Range | dict[str, Range] | None = None  # a table names the channels of a sensor with several
    lookahead_s: NotNegative = 0.1

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        """Without their limits."""
        return [Channel(name, self.unit)]

    def channels(self, name: str, rig: Neighbours) -> list[Channel]:
        limits = self._limits(name)
        return [
            limited(each, limits.get(each.name), self.lookahead_s) for each in self.own_channels(name, rig)
        ]

    def check(self, name: str, rig: Neighbours) -> None:
        own = [channel.name for channel in self.own_channels(name, rig)]
        for channel in self._limits(name):
            require_known(f"sensors.{name}.limits", channel, "channel", own)

    def _limits(self, name: str) -> dict[str, tuple[float, float]]:
        return {name: self.limits} if isinstance(self.limits, tuple) else self.limits or {}


def limited(channel: Channel, limits: tuple[float, float] | None, lookahead_s: float) -> Channel:
    return replace(channel, low=limits[0], high=limits[1], lookahead_s=lookahead_s) if limits else channel


def with_speed(position: Channel, speed: bool | str | None, noise: float = 0.0) -> list[Channel]:
    """`speed` is the key of that name."""
    if not speed:
        return [position]
    name = f"d{position.name}" if speed is True else speed
    unit = position.unit and f"{position.unit}/s"
    return [position, Channel(name, unit, rate_of=position.name, is_difference=True, noise=noise)]


class Scalar(Limited):
    """A sensor that measures one quantity."""

    scale: Scale = 1.0
    offset: Number = 0.0
    invert: bool = False
    angle: bool = False
    rest: Positive | None = None  # arming waits until the reading stays within a band this wide
    rate_of: Name | None = None  # the channel whose rate of change it measures

    @property
    def sign(self) -> int:
        return -1 if self.invert else 1

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        unit = self.unit or "rad" * self.angle
        return [Channel(name, unit, turn_in(unit) if self.angle else 0.0, self.rate_of or "")]

    def reversed_keys(self) -> dict[str, object]:
        return {"invert": not self.invert}

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[name]
        if self.rest:
            code.rests[i] = self.rest
        self.wire_reading(code, name, i)

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        raise NotImplementedError

    def scaled(self, code: Wiring, i: int, counts: str) -> None:
        code.read.append(
            f"rl_values[{i}] = {affine(counts, self.sign * self.scale, self.sign * self.offset)};"
        )

    def emulated_counts(self, harness: Harness, name: str) -> Node:
        reading = harness.reading(name, self.sign, is_zeroed=self.zeroed_by is not None)
        return (reading - self.offset) / self.scale


class Counting(Scalar):
    """Its driver gives whole counts, so a speed is an exact difference."""

    speed: bool | Name = False
    zero: Name | None = None  # "rest", "each_run", or the switch or absolute sensor that sets it

    @property
    def zeroed_by(self) -> str | None:
        return self.zero

    @property
    def can_zero_others(self) -> bool:
        return self.zero is None

    def count_size(self, rig: Neighbours) -> float:
        """Without `invert`."""
        return self.scale

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        quantum = abs(self.count_size(rig))
        position = replace(super().own_channels(name, rig)[0], quantum=quantum)
        # Two roundings, each of variance quantum^2 / 12.
        return with_speed(position, self.speed, quantum * rig.rate_hz / math.sqrt(6))

    def check(self, name: str, rig: Neighbours) -> None:
        super().check(name, rig)
        if self.zero:
            others = [n for n, part in rig.parts.items() if isinstance(part, Sensor) and part.can_zero_others]
            what = "absolute sensor, or switch with `at`,"
            require_known(f"sensors.{name}.zero", self.zero, what, [*AT_REST, *others])

    def counted(self, code: Wiring, name: str, reading: str, bits: int = 16, exact_speed: str = "") -> None:
        """Follows a counter of this many bits."""
        i = code.index[name]
        counter = code.declare("counter", i)
        gain = self.sign * self.count_size(code.rig)
        start = code.rig.start.get(name, self.sign * self.offset)
        origin = start if self.zero else self.sign * self.offset
        shown = f"rl_values[{i}] = {affine(f'rl_counter_position(&{counter})', gain, origin)};"
        if self.speed:
            difference = affine(f"{counter}.change", gain * code.rig.rate_hz)
            shown += f" rl_values[{i + 1}] = {affine(exact_speed, gain) if exact_speed else difference};"
        code.declarations.append(f"static void show_{i}(void) {{ {shown} }}")
        code.read += [f"rl_counter_follow(&{counter}, {reading}, {bits});", f"show_{i}();"]
        if self.zero:
            code.rests.setdefault(i, REST_COUNTS * abs(gain))
            shift = f"rl_counter_shift(&{counter}, by / {literal(gain)}); show_{i}();"
            code.declarations.append(f"static void shift_{i}(float by) {{ {shift} }}")
            self._wire_zero(code, name, self.zero, start)

    def _wire_zero(self, code: Wiring, name: str, zero: str, start: float) -> None:
        i = code.index[name]
        if zero in AT_REST:
            shift = f"shift_{i}({literal(start)} - at_rest[{list(code.rests).index(i)}]);"
            code.zero.append(f"if (first) {shift}" if zero == "rest" else shift)
            return
        reference = code.rig.parts[zero]
        assert isinstance(reference, Sensor)
        value = f"rl_values[{code.index[zero]}]"
        if reference.mark is None:
            code.zero.append(f"if (first) shift_{i}({value} - rl_values[{i}]);")
            return
        code.declarations.append(f"static bool homed_{i}, was_open_{i};")
        code.after_read += [
            f"if (!homed_{i} && was_open_{i} && {value} != 0) {{",
            f"    shift_{i}({literal(reference.mark)} - rl_values[{i}]);",
            f"    homed_{i} = true;",
            "}",
            f"was_open_{i} = {value} == 0;",
        ]
        code.forget.append(f"homed_{i} = false;")
        code.ready.append(f"homed_{i} && was_open_{i}")
        if ends := self._limits(name).get(name):
            code.ready.append(f"rl_values[{i}] >= {literal(ends[0])} && rl_values[{i}] <= {literal(ends[1])}")
