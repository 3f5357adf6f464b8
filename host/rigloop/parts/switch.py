"""A switch to ground, which reads 1 while it is pressed."""

from typing import ClassVar, Literal

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Neighbours, Role
from rigloop.parts._sensor import Sensor
from rigloop.parts._wiring import Wiring
from rigloop.schema import Number, OnePin
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.node import Node


class Switch(Sensor):
    """Unless it releases the rig, it is a limit switch, and pressing it is a fault."""

    kind: Literal["switch"]
    pins: OnePin
    invert: bool = False
    at: Number | None = None  # where it closes, on the sensor that it zeroes

    is_switch: ClassVar[bool] = True
    needs_pull_up: ClassVar[bool] = True

    @property
    def mark(self) -> float | None:
        return self.at

    @property
    def can_zero_others(self) -> bool:
        return self.at is not None

    def channels(self, name: str, rig: Neighbours) -> list[Channel]:
        return [Channel(name)]

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.INPUT)]

    def wire(self, code: Wiring, name: str) -> None:
        (pin,) = code.pins(self)
        code.start.append(f"rl_pin_input({pin});")
        code.read.append(f"rl_values[{code.index[name]}] = {'' if self.invert else '!'}rl_pin_read({pin});")

    def emulate(self, harness: Harness, name: str) -> None:
        (pin,) = harness.pins(name, self)
        pressed = ops.maximum(ops.tunable(f"pressed {name}", 0), self._is_reached(harness, name))
        harness.to_board[Wire(Kind.LEVEL, pin.a)] = pressed if self.invert else 1 - pressed

    def _is_reached(self, harness: Harness, name: str) -> Node:
        """By the axis that it zeroes."""
        for axis, part in harness.rig.parts.items():
            is_marked = isinstance(part, Sensor) and part.zeroed_by == name and harness.is_plugged(name)
            if is_marked and self.at is not None and (position := harness.truth(axis)) is not None:
                return (
                    position >= self.at if self.at > harness.rig.start.get(axis, 0) else position <= self.at
                )
        return ops.constant(0)
