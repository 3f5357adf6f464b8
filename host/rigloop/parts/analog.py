"""A voltage on the board's converter."""

from typing import ClassVar, Literal

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Role
from rigloop.parts._sensor import Counting
from rigloop.parts._wiring import Wiring
from rigloop.schema import OnePin
from rigloop_codegen import ops


class Analog(Counting):
    kind: Literal["analog"]
    pins: OnePin
    bits: Literal[8, 10, 12, 14] = 10

    avr_cycles: ClassVar[int] = 1800

    @property
    def converter_bits(self) -> int:
        return self.bits

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.ANALOG)]

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        self.counted(code, name, f"rl_analog_read({code.pins(self)[0]}, {self.bits})")

    def emulate(self, harness: Harness, name: str) -> None:
        (pin,) = harness.pins(name, self)
        counts = ops.floor(self.emulated_counts(harness, name) + 0.5)
        harness.to_board[Wire(Kind.ANALOG, pin.a)] = ops.clip(counts, 0, 2**self.bits - 1)
