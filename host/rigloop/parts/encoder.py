"""A quadrature encoder, at four counts a cycle."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Role
from rigloop.parts._sensor import Counting
from rigloop.parts._wiring import Wiring
from rigloop.schema import Name, Pins, Scale


class Encoder(Counting):
    kind: Literal["encoder"]
    pins: Annotated[Pins, Field(min_length=2, max_length=2)]
    scale: Scale
    zero: Name | None = "rest"

    is_position: ClassVar[bool] = True

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.INTERRUPT), (self.pins[1], Role.INPUT)]

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        reading = f"rl_encoder_read(&{code.on_edges('encoder', i, self)})"
        code.start.append(f"counter_{i}.raw = {reading};")
        self.counted(code, name, reading)

    def emulate(self, harness: Harness, name: str) -> None:
        a, b = harness.pins(name, self)
        harness.to_board[Wire(Kind.QUADRATURE, a.a, b.a)] = self.emulated_counts(harness, name) + 0.5
