"""A hobby servo."""

from typing import ClassVar, Literal

from rigloop.parts._actuator import SERVO_HZ, Directed, PulseRange
from rigloop.parts._harness import Harness, Kind
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring
from rigloop.schema import OnePin
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.node import Node


class Servo(Directed):
    kind: Literal["servo"]
    pins: OnePin
    pulse_us: PulseRange = (1000, 2000)  # at the two ends of its range

    holds: ClassVar[bool] = True
    is_pulsed: ClassVar[bool] = True

    @property
    def pwm_rate_hz(self) -> int:
        return SERVO_HZ

    @property
    def _slope_us(self) -> float:
        return (self.pulse_us[1] - self.pulse_us[0]) / (self.range[1] - self.range[0])

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.PWM)]

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[name]
        servo = code.declare("servo", i)
        slope_us = self.sign * self._slope_us
        pulse_us = self.command(i, slope_us, (sum(self.pulse_us) - slope_us * sum(self.range)) / 2)
        code.start.append(f"rl_servo_start(&{servo}, {code.pins(self)[0]});")
        code.write.append(f"rl_servo_write(&{servo}, {pulse_us}, {', '.join(map(literal, self.pulse_us))});")
        if self.safe == "coast":  # otherwise its pulses go on, and it holds its place
            code.safe.append(f"rl_servo_release(&{servo});")

    def emulate(self, harness: Harness, name: str) -> Node:
        (pin,) = harness.pins(name, self)
        pulse_us = harness.read(pin._replace(kind=Kind.PULSE_US))
        angle = ops.state(f"angle {name}", 0)
        asked = (pulse_us - sum(self.pulse_us) / 2) / self._slope_us + self.sign * sum(self.range) / 2
        harness.updates[angle] = ops.select(pulse_us > 0, asked, angle)
        return harness.updates[angle]
