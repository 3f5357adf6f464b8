"""The AS5600 magnetic angle sensor, over I2C."""

import math
from typing import ClassVar, Literal

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._sensor import Counting
from rigloop.parts._wiring import Wiring
from rigloop.schema import Scale
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal

BITS = 12
COUNTS = 2**BITS  # a turn
STATUS = 0x0B
RAW_ANGLE = 0x0C
MAGNET_DETECTED = 0x20


class As5600(Counting):
    kind: Literal["as5600"]
    scale: Scale = math.tau / COUNTS
    angle: bool = True
    address: Literal[0x36] = 0x36

    avr_cycles: ClassVar[int] = 5000
    is_position: ClassVar[bool] = True

    @property
    def i2c_address(self) -> int:
        return self.address

    @property
    def loses_place(self) -> bool:
        return True  # its count of whole turns

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        code.include("as5600")
        code.read += [
            f"uint16_t angle_{i} = counter_{i}.raw;",
            f"if (!rl_as5600_read(&angle_{i})) rl_end(RL_REASON_SENSOR_LOST, {i});",
        ]
        self.counted(code, name, f"angle_{i}", BITS)
        if not self.zero:  # it is absolute within a turn, and the turn nearest to [start] is meant
            start = literal(code.rig.start.get(name, 0))
            turn = literal(self.sign * self.scale * COUNTS)
            counts = f"{COUNTS} * floorf(({start} - rl_values[{i}]) / {turn} + 0.5f)"
            code.zero.append(f"if (first) rl_counter_shift(&counter_{i}, {counts}), show_{i}();")

    def emulate(self, harness: Harness, name: str) -> None:
        counts = ops.floor(self.emulated_counts(harness, name) + 0.5)
        harness.to_board[Wire(Kind.I2C_WORD, self.address, STATUS - 1)] = ops.constant(MAGNET_DETECTED)
        harness.to_board[Wire(Kind.I2C_WORD, self.address, RAW_ANGLE)] = counts - COUNTS * ops.floor(
            counts / COUNTS
        )
