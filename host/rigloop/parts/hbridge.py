"""A motor on an H-bridge, or several that share a command."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rigloop.parts._actuator import TwoWay
from rigloop.parts._harness import Harness
from rigloop.parts._part import Claim, Role
from rigloop.parts._wiring import Wiring
from rigloop.schema import NotNegative, Pins, as_list
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.node import Node

Circuit = Literal["pwm_direction", "enable_two_inputs", "two_pwm"]
ROLES: dict[Circuit, tuple[Role, ...]] = {
    "pwm_direction": (Role.PWM, Role.OUTPUT),
    "enable_two_inputs": (Role.PWM, Role.OUTPUT, Role.OUTPUT),
    "two_pwm": (Role.PWM, Role.PWM),
}


def _as_motors(pins: object) -> object:
    return pins if isinstance(pins, list | tuple) and pins and isinstance(pins[0], list | tuple) else [pins]


class HBridge(TwoWay):
    """`pins` and `invert` have an entry for each motor."""

    kind: Literal["hbridge"]
    pins: Annotated[tuple[Pins, ...], BeforeValidator(_as_motors)]
    invert: Annotated[tuple[bool, ...], BeforeValidator(as_list)] = (False,)
    wiring: Circuit | None = None
    pwm_hz: Annotated[int, Field(ge=30, le=100_000)] | None = None
    dead_band: NotNegative = 0.0  # the drive that is added to every command but 0

    @property
    def circuit(self) -> Circuit:
        return self.wiring or ("enable_two_inputs" if len(self.pins[0]) == 3 else "pwm_direction")

    @property
    def signs(self) -> list[int]:
        return [-1 if self.invert[i % len(self.invert)] else 1 for i in range(len(self.pins))]

    @property
    def sign(self) -> int:
        return self.signs[0]

    @property
    def pwm_rate_hz(self) -> int | None:
        return self.pwm_hz

    @property
    def compensation(self) -> float:
        return self.dead_band

    def claims(self) -> list[Claim]:
        return [claim for motor in self.pins for claim in zip(motor, ROLES[self.circuit], strict=True)]

    def reversed_keys(self) -> dict[str, object]:
        flipped = [sign > 0 for sign in self.signs]
        return {"invert": flipped if len(flipped) > 1 else flipped[0]}

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[name]
        width = len(self.pins[0])
        circuit = f".wiring = RL_{self.circuit.upper()}, .brakes = {int(self.safe == 'brake')}"
        for motor, sign in enumerate(self.signs):
            bridge = code.declare("hbridge", f"{i}_{motor}")
            pins = code.pins(self)[motor * width :][:width]
            code.start += [
                f"{bridge} = (rl_hbridge){{{circuit}, .pins = {{{', '.join(pins)}}}}};",
                f"rl_hbridge_start(&{bridge}, {self.pwm_hz or 0});",
            ]
            duty = self.command(i, sign / self.full)
            code.write.append(f"rl_hbridge_write(&{bridge}, {duty}, {literal(self.dead_band / self.full)});")
            code.safe.append(f"rl_hbridge_safe(&{bridge});")

    def emulate(self, harness: Harness, name: str) -> Node:
        """By its mean voltage."""
        levels = [harness.read(pin) for pin in harness.pins(name, self)]
        width = len(self.pins[0])
        shares = []
        for motor, sign in enumerate(self.signs):
            a, b, *c = levels[motor * width :][:width]
            share = a - b if self.circuit == "two_pwm" else a * (b - c[0]) if c else a * (2 * b - 1)
            shares.append(sign * self.sign * share)
        return self.full / len(shares) * ops.total(ops.concat(shares))

    @model_validator(mode="after")
    def _check_circuit(self) -> Self:
        if any(len(motor) != len(ROLES[self.circuit]) for motor in self.pins):
            raise ValueError(
                'pins are [PWM, direction], [enable, input 1, input 2], or two PWMs with wiring = "two_pwm". '
                'A heater, pump or fan on one pin is kind = "pwm"'
            )
        if len(self.invert) not in (1, len(self.pins)):
            raise ValueError("invert takes one value, or one for each motor")
        if self.safe == "coast" and self.circuit == "pwm_direction":
            raise ValueError('a PWM and a direction pin cannot select safe = "coast"; the bridge decides')
        if self.dead_band >= self.full:
            raise ValueError("dead_band must be less than limit")
        return self
