"""A load cell on an HX711's channel A, at a gain of 128."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._paced import emulated_hold, held
from rigloop.parts._part import Claim, Neighbours, Role
from rigloop.parts._sensor import Scalar
from rigloop.parts._wiring import Wiring
from rigloop.schema import Pins, Scale
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel

BITS = 24
PULSES = 25  # the last sets DOUT high


class Hx711(Scalar):
    """Its pins are DOUT and SCK."""

    kind: Literal["hx711"]
    pins: Annotated[Pins, Field(min_length=2, max_length=2)]
    scale: Scale
    sample_hz: Literal[10, 80] = 10  # as its RATE pin is wired

    avr_cycles: ClassVar[int] = 3000

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.INPUT), (self.pins[1], Role.OUTPUT)]

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        return [replace(super().own_channels(name, rig)[0], quantum=abs(self.scale))]

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        chip = code.declare("hx711", i)
        code.start.append(f"rl_hx711_start(&{chip}, {', '.join(code.pins(self))});")
        counts = held(code, i, f"rl_hx711_poll(&{chip}, &held_{i}.counts)", 1 / self.sample_hz)
        self.scaled(code, i, f"(float){counts}")

    def emulate(self, harness: Harness, name: str) -> None:
        data, clock = harness.pins(name, self)
        counts = emulated_hold(harness, name, self.emulated_counts(harness, name), 1 / self.sample_hz)
        counts = ops.clip(ops.floor(counts + 0.5), -(2 ** (BITS - 1)), 2 ** (BITS - 1) - 1)
        frame = 2 * (counts + 2**BITS * (counts < 0)) + 1
        never_ready = ops.constant(2**PULSES)
        harness.to_board[Wire(Kind.SHIFT, data.a, clock.a, PULSES)] = (
            frame if harness.is_plugged(name) else never_ready
        )
