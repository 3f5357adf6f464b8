"""A brushless motor's speed controller, on servo pulses. The shortest pulse is off, and also arms it."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rigloop.parts._actuator import SERVO_HZ, Actuator, PulseRange
from rigloop.parts._harness import Harness, Kind
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring
from rigloop.schema import OnePin
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.node import Node

EMULATED_ARMING_S = 1.0  # of pulses at off, before which an emulated one ignores its throttle
OFF_US = 1.5  # above the shortest pulse, which the timer's counts may round up to


class Esc(Actuator):
    kind: Literal["esc"]
    pins: OnePin
    pulse_us: PulseRange = (1000, 2000)  # off, and full throttle
    arming_s: Annotated[float, Field(ge=0, le=30)] = 3.0  # of pulses at off after a reset, before any run

    is_one_way: ClassVar[bool] = True
    is_pulsed: ClassVar[bool] = True

    @property
    def pwm_rate_hz(self) -> int:
        return SERVO_HZ

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.PWM)]

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[name]
        esc = code.declare("esc", i)
        off_us, full_us = self.pulse_us
        pulse_us = self.command(i, (full_us - off_us) / self.full, off_us)
        ticks = math.ceil(self.arming_s * code.rig.rate_hz) + 1
        code.start.append(f"rl_esc_start(&{esc}, {code.pins(self)[0]}, {literal(off_us)}, {ticks}UL);")
        code.read.append(f"rl_esc_tick(&{esc});")
        code.ready.append(f"rl_esc_is_armed(&{esc})")
        code.write.append(f"rl_esc_write(&{esc}, {pulse_us}, {literal(full_us)});")
        code.safe.append(f"rl_esc_off(&{esc});")

    def emulate(self, harness: Harness, name: str) -> Node:
        (pin,) = harness.pins(name, self)
        pulse_us = harness.read(pin._replace(kind=Kind.PULSE_US))
        off_us, full_us = self.pulse_us
        needed_s = min(EMULATED_ARMING_S, self.arming_s)
        missing_s = ops.state(f"arming {name}", 0)  # it is disarmed whenever the pulses stop
        is_off = pulse_us < off_us + OFF_US
        harness.updates[missing_s] = ops.select(pulse_us > 0, missing_s - is_off * harness.step_s, needed_s)
        throttle = ops.minimum((pulse_us - off_us) / (full_us - off_us), 1)
        return ops.select(ops.maximum(is_off, missing_s > 0), 0, self.full * throttle)
