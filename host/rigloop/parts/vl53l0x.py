"""The VL53L0X time-of-flight distance sensor, over I2C. A count is a millimetre."""

from typing import ClassVar, Literal

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._paced import Ranger, emulated_hold, held
from rigloop.parts._wiring import Wiring
from rigloop.schema import Scale, Unit
from rigloop_codegen import ops

RANGING_S = 0.033
SYSRANGE_START, RANGE_STATUS, RANGE_MM = 0x00, 0x14, 0x1E
REACH_MM, NO_TARGET_MM = 2000, 8190


class Vl53l0x(Ranger):
    kind: Literal["vl53l0x"]
    scale: Scale = 1e-3
    unit: Unit = "m"
    address: Literal[0x29] = 0x29

    avr_cycles: ClassVar[int] = 10_000

    @property
    def i2c_address(self) -> int:
        return self.address

    @property
    def period_s(self) -> float:
        return RANGING_S

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        poll = f"rl_vl53l0x_poll(&{code.declare('vl53l0x', i)}, &held_{i}.counts)"
        self.counted(code, name, f"(uint16_t){held(code, i, poll, RANGING_S)}")

    def emulate(self, harness: Harness, name: str) -> None:
        """It has a result once it has been started."""
        started = harness.read(Wire(Kind.I2C_BYTE, self.address, SYSRANGE_START, 0))
        counts = ops.floor(emulated_hold(harness, name, self.emulated_counts(harness, name), RANGING_S) + 0.5)
        harness.to_board[Wire(Kind.I2C_WORD, self.address, RANGE_STATUS)] = 256 * started
        harness.to_board[Wire(Kind.I2C_WORD, self.address, RANGE_MM)] = ops.select(
            counts > REACH_MM, NO_TARGET_MM, ops.maximum(counts, 0)
        )
