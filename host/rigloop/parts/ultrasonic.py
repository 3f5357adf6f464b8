"""An HC-SR04 ultrasonic distance sensor. A count is a microsecond of its echo pulse."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._paced import Ranger, held
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring
from rigloop.schema import Pins, Scale, Unit
from rigloop_codegen import ops

SOUND_M_S = 343.0  # in air at 20 degrees
NO_ECHO_US = 38_000


class Ultrasonic(Ranger):
    """Its pins are echo and trigger."""

    kind: Literal["ultrasonic"]
    pins: Annotated[Pins, Field(min_length=2, max_length=2)]
    scale: Scale = SOUND_M_S / 2 * 1e-6
    unit: Unit = "m"
    ping_s: Annotated[float, Field(ge=0.01, le=10)] = 0.06  # time for the last ping's echoes to die away

    avr_cycles: ClassVar[int] = 800

    @property
    def period_s(self) -> float:
        return self.ping_s

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.INTERRUPT), (self.pins[1], Role.OUTPUT)]

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        sensor = code.on_edges("ultrasonic", i, self)
        ticks = math.ceil(round(self.ping_s * code.rig.rate_hz, 6))
        poll = f"rl_ultrasonic_poll(&{sensor}, {ticks}UL, &held_{i}.counts)"
        self.counted(code, name, f"(uint16_t){held(code, i, poll, self.ping_s)}")

    def emulate(self, harness: Harness, name: str) -> None:
        echo, trigger = harness.pins(name, self)
        pulse_us = ops.clip(self.emulated_counts(harness, name) + 0.5, 1, NO_ECHO_US)
        harness.to_board[Wire(Kind.ECHO, echo.a, trigger.a)] = pulse_us * harness.is_plugged(name)
