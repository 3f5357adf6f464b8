"""A stepper motor on a step and direction driver, commanded in acceleration."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rigloop.parts._actuator import Directed
from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring, affine
from rigloop.schema import Pins, Positive, Scale
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.node import Node

STEP_CLOCK_HZ = 20_000  # a step takes two beats
ROTOR_LAG_S = 0.002  # with which an emulated rotor follows its steps


class Stepper(Directed):
    """Its pins are step, direction and, optionally, an active-low enable."""

    kind: Literal["stepper"]
    pins: Annotated[Pins, Field(min_length=2, max_length=3)]
    scale: Scale  # SI units a step
    max_speed: Positive | None = None

    takes_beat: ClassVar[bool] = True

    @property
    def top_speed(self) -> float:
        return self.max_speed or STEP_CLOCK_HZ / 2 * abs(self.scale)

    def claims(self) -> list[Claim]:
        return [(pin, Role.OUTPUT) for pin in self.pins]

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[name]
        motor = code.declare("stepper", i)
        step, direction, *enables = code.pins(self)
        per_step = self.sign * self.scale
        top = literal(self.top_speed / abs(per_step))
        cut_off = f"rl_stepper_write(&{motor}, {self.command(i, 1 / per_step)}, {top})"
        code.start.append(f"rl_stepper_start(&{motor}, {step}, {direction});")
        code.write.append(f"rl_values[{i}] -= {affine(cut_off, per_step)};")
        code.safe.append(f"rl_stepper_safe(&{motor});")
        code.beat.append(f"rl_stepper_on_beat(&{motor});")
        for enable in enables:
            code.start.append(f"rl_pin_output({enable}, {int(self.safe == 'coast')});")
            if self.safe == "coast":
                code.write.append(f"rl_pin_write({enable}, 0);")
                code.safe.append(f"rl_pin_write({enable}, 1);")

    def emulate(self, harness: Harness, name: str) -> Node:
        step, direction, *enables = harness.pins(name, self)
        steps = harness.read(Wire(Kind.STEPS, step.a, direction.a))
        enabled = 1 - harness.read(enables[0]) if enables else 1
        speed = ops.state(f"speed {name}", 0)
        asked = enabled * steps * (self.scale / harness.step_s)
        acceleration = (asked - speed) / max(harness.step_s, ROTOR_LAG_S)
        harness.updates[speed] = speed + harness.step_s * acceleration
        return acceleration

    @model_validator(mode="after")
    def _check_speed(self) -> Self:
        if self.top_speed > (fastest := STEP_CLOCK_HZ / 2 * abs(self.scale)):
            raise ValueError(f"max_speed can be {fastest:.4g} with this scale. Use fewer microsteps for more")
        if self.safe == "coast" and len(self.pins) < 3:
            raise ValueError('safe = "coast" needs the enable pin as a third pin')
        return self
