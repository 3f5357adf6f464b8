"""One pulse train, which gives a speed without a sign."""

from typing import Literal

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Neighbours, Role
from rigloop.parts._sensor import Scalar
from rigloop.parts._wiring import Wiring
from rigloop.schema import OnePin, Scale
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel


class Tachometer(Scalar):
    kind: Literal["tachometer"]
    pins: OnePin
    scale: Scale

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        unit = self.unit or "rad/s" * self.angle
        return [Channel(name, unit, rate_of=self.rate_of or "", noise=abs(self.scale))]

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.INTERRUPT)]

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        self.scaled(code, i, f"rl_tachometer_read_hz(&{code.on_edges('tachometer', i, self)})")

    def emulate(self, harness: Harness, name: str) -> None:
        """A pulse is one cycle of a quadrature signal's A."""
        (pin,) = harness.pins(name, self)
        counts = ops.state(f"counts {name}", 0.5)
        pulses_hz = (1 - harness.held) * self.emulated_counts(harness, name)
        harness.updates[counts] = counts + 4 * harness.step_s * pulses_hz
        harness.to_board[Wire(Kind.QUADRATURE, pin.a)] = harness.updates[counts]
