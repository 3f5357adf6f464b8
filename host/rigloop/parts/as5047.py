"""The AS5047P or AS5048A magnetic angle sensor, over SPI on any four pins."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rigloop.parts._angle import AbsoluteAngle
from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring
from rigloop.schema import Pins, Scale
from rigloop_codegen import ops

BITS = 14
FRAME_BITS = 16  # even parity, an error flag, and the angle


class As5047(AbsoluteAngle):
    """Its pins are CS, SCK, MISO and MOSI."""

    kind: Literal["as5047"]
    pins: Annotated[Pins, Field(min_length=4, max_length=4)]
    scale: Scale = math.tau / 2**BITS

    avr_cycles: ClassVar[int] = 4500
    bits: ClassVar[int] = BITS

    def claims(self) -> list[Claim]:
        return list(zip(self.pins, (Role.OUTPUT, Role.OUTPUT, Role.INPUT, Role.OUTPUT), strict=True))

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        chip = code.declare("as5047", i)
        code.start.append(f"rl_as5047_start(&{chip}, {', '.join(code.pins(self))});")
        self.follow(code, name, f"rl_as5047_read(&{chip}, &angle_{i})")

    def emulate(self, harness: Harness, name: str) -> None:
        _, clock, data, _ = harness.pins(name, self)
        angle = self.emulated_angle(harness, name)
        ones = angle - ops.total(ops.concat(ops.floor(angle / 2**bit) for bit in range(1, BITS)))
        frame = angle + 2 ** (FRAME_BITS - 1) * (ones - 2 * ops.floor(ones / 2))
        pulled_up = ops.constant(2**FRAME_BITS - 1)
        harness.to_board[Wire(Kind.SHIFT, data.a, clock.a, FRAME_BITS)] = (
            frame if harness.is_plugged(name) else pulled_up
        )
