"""The kinds of actuator. A command is clamped to `limit`, which is the value at full drive."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rigloop.rig.part import NotNegative, Number, Part, Pins, Positive, Range, Role, Scale, as_list

Circuit = Literal["pwm_direction", "enable_two_inputs", "two_pwm"]
ROLES: dict[Circuit, tuple[Role, ...]] = {
    "pwm_direction": (Role.PWM, Role.OUTPUT),
    "enable_two_inputs": (Role.PWM, Role.OUTPUT, Role.OUTPUT),
    "two_pwm": (Role.PWM, Role.PWM),
}
STEP_CLOCK_HZ = 20_000  # a step takes two beats
SERVO_HZ = 50


class Actuator(Part):
    limit: Positive
    offset: Number = 0.0  # added to every command
    safe: Literal["brake", "coast"] = "brake"


class Directed(Actuator):
    invert: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.invert else 1


def _as_motors(pins: object) -> object:
    return pins if isinstance(pins, list | tuple) and pins and isinstance(pins[0], list | tuple) else [pins]


class HBridge(Actuator):
    """One motor, or several that share a command: then `pins` and `invert` have an entry for each."""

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

    def claims(self) -> list[tuple[int | str, Role]]:
        return [claim for motor in self.pins for claim in zip(motor, ROLES[self.circuit], strict=True)]

    @model_validator(mode="after")
    def _check_circuit(self) -> Self:
        if any(len(motor) != len(ROLES[self.circuit]) for motor in self.pins):
            raise ValueError(
                'pins are [PWM, direction], [enable, input 1, input 2], or two PWMs with wiring = "two_pwm"'
            )
        if len(self.invert) not in (1, len(self.pins)):
            raise ValueError("invert takes one value, or one for each motor")
        if self.safe == "coast" and self.circuit == "pwm_direction":
            raise ValueError('a PWM and a direction pin cannot select safe = "coast"; the bridge decides')
        if self.dead_band >= self.limit:
            raise ValueError("dead_band must be less than limit")
        return self


class Stepper(Directed):
    """Commanded in acceleration. Its pins are step, direction and, optionally, an active-low enable."""

    kind: Literal["stepper"]
    pins: Annotated[Pins, Field(min_length=2, max_length=3)]
    scale: Scale  # SI units a step
    max_speed: Positive | None = None

    @property
    def top_speed(self) -> float:
        return self.max_speed or STEP_CLOCK_HZ / 2 * abs(self.scale)

    def claims(self) -> list[tuple[int | str, Role]]:
        return [(pin, Role.OUTPUT) for pin in self.pins]

    @model_validator(mode="after")
    def _check_speed(self) -> Self:
        if self.top_speed > (fastest := STEP_CLOCK_HZ / 2 * abs(self.scale)):
            raise ValueError(f"max_speed can be {fastest:.4g} with this scale. Use fewer microsteps for more")
        if self.safe == "coast" and len(self.pins) < 3:
            raise ValueError('safe = "coast" needs the enable pin as a third pin')
        return self


class Servo(Directed):
    kind: Literal["servo"]
    pins: Annotated[Pins, Field(min_length=1, max_length=1)]
    pulse_us: Range = (1000, 2000)  # at -limit and at +limit

    @property
    def pwm_hz(self) -> int:
        return SERVO_HZ

    def claims(self) -> list[tuple[int | str, Role]]:
        return [(self.pins[0], Role.PWM)]

    @model_validator(mode="after")
    def _check_pulse(self) -> Self:
        if self.pulse_us[0] < 400 or self.pulse_us[1] > 2600:
            raise ValueError("pulse_us must lie between 400 and 2600")
        return self


class CustomActuator(Directed):
    kind: Literal["custom"]


AnyActuator = HBridge | Stepper | Servo | CustomActuator
