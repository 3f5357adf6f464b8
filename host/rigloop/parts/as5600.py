"""The AS5600 magnetic angle sensor, over I2C."""

import math
from typing import ClassVar, Literal

from rigloop.parts._angle import AbsoluteAngle
from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._wiring import Wiring
from rigloop.schema import Scale
from rigloop_codegen import ops

BITS = 12
COUNTS = 2**BITS  # a turn
STATUS = 0x0B
RAW_ANGLE = 0x0C
MAGNET_DETECTED = 0x20


class As5600(AbsoluteAngle):
    kind: Literal["as5600"]
    scale: Scale = math.tau / COUNTS
    address: Literal[0x36] = 0x36

    avr_cycles: ClassVar[int] = 5000
    bits: ClassVar[int] = BITS

    @property
    def i2c_address(self) -> int:
        return self.address

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        code.include("as5600")
        self.follow(code, name, f"rl_as5600_read(&angle_{i})")

    def emulate(self, harness: Harness, name: str) -> None:
        harness.to_board[Wire(Kind.I2C_WORD, self.address, STATUS - 1)] = ops.constant(MAGNET_DETECTED)
        harness.to_board[Wire(Kind.I2C_WORD, self.address, RAW_ANGLE)] = self.emulated_angle(harness, name)
