"""One PWM pin on a transistor: a heater, pump, fan, lamp or coil. Low is off."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rigloop.parts._actuator import Actuator
from rigloop.parts._harness import Harness
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring
from rigloop.schema import OnePin
from rigloop_codegen.node import Node


class Pwm(Actuator):
    kind: Literal["pwm"]
    pins: OnePin
    pwm_hz: Annotated[int, Field(ge=30, le=100_000)] | None = None

    is_one_way: ClassVar[bool] = True

    @property
    def pwm_rate_hz(self) -> int | None:
        return self.pwm_hz

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.PWM)]

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[name]
        load = code.declare("load", i)
        code.start.append(f"rl_load_start(&{load}, {code.pins(self)[0]}, {self.pwm_hz or 0});")
        code.write.append(f"rl_load_write(&{load}, {self.command(i, 1 / self.full)});")
        code.safe.append(f"rl_load_write(&{load}, 0);")

    def emulate(self, harness: Harness, name: str) -> Node:
        (pin,) = harness.pins(name, self)
        return self.full * harness.read(pin)
