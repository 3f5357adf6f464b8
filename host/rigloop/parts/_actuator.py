"""What the kinds of actuator share. A command is clamped to the range that `limit` gives."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, model_validator

from rigloop.parts._harness import Harness
from rigloop.parts._part import Part
from rigloop.parts._wiring import Wiring, affine
from rigloop.schema import LARGEST_NUMBER, Number, Positive, Range
from rigloop_codegen.channels import Channel
from rigloop_codegen.node import Node

SERVO_HZ = 50


def _check_finite(ends: tuple[float, float]) -> tuple[float, float]:
    if not max(map(abs, ends)) <= LARGEST_NUMBER:
        raise ValueError("both ends must be finite")
    return ends


def _check_pulse(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] < 400 or ends[1] > 2600:
        raise ValueError("pulse_us must lie between 400 and 2600")
    return ends


PulseRange = Annotated[Range, AfterValidator(_check_pulse)]


class Actuator(Part):
    limit: Positive | Annotated[Range, AfterValidator(_check_finite)]
    offset: Number = 0.0  # added to every command

    is_one_way: ClassVar[bool] = False  # its range starts at 0, which is off
    holds: ClassVar[bool] = False  # its command is a place, which it keeps when a run ends
    takes_beat: ClassVar[bool] = False  # it needs the step clock
    is_pulsed: ClassVar[bool] = False  # by servo pulses

    @property
    def range(self) -> tuple[float, float]:
        if isinstance(self.limit, tuple):
            return self.limit
        return 0.0 if self.is_one_way else -self.limit, self.limit

    @property
    def full(self) -> float:
        """The size of the command that gives full drive."""
        return max(map(abs, self.range))

    @property
    def sign(self) -> int:
        return 1

    @property
    def compensation(self) -> float | None:
        """The dead band that its driver makes up for, if it can."""
        return None

    def channel(self, name: str) -> Channel:
        return Channel(name, self.unit, low=self.range[0], high=self.range[1])

    def wire(self, code: Wiring, name: str) -> None:
        """Adds its calls of its driver."""
        raise NotImplementedError

    def emulate(self, harness: Harness, name: str) -> Node:
        """What its pins ask for, in its own unit."""
        raise NotImplementedError

    def command(self, i: int, gain: float, offset: float = 0.0) -> str:
        """C for gain * (its command + its own offset) + offset."""
        return affine(f"rl_values[{i}]", gain, gain * self.offset + offset)

    @model_validator(mode="after")
    def _check_way(self) -> Self:
        if self.is_one_way and self.range[0] < 0:
            raise ValueError(f"{self.kind} drives one way, so its limit cannot be below 0")
        return self


class TwoWay(Actuator):
    safe: Literal["brake", "coast"] = "brake"


class Directed(TwoWay):
    invert: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.invert else 1

    def reversed_keys(self) -> dict[str, object]:
        return {"invert": not self.invert}
