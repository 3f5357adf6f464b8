"""The position of a stepper motor, from the steps sent to it."""

from dataclasses import replace
from typing import ClassVar, Literal

from rigloop.parts._part import Neighbours, require_known
from rigloop.parts._sensor import Counting
from rigloop.parts._wiring import Wiring
from rigloop.parts.stepper import Stepper
from rigloop.schema import Name
from rigloop_codegen.channels import Channel


class Steps(Counting):
    kind: Literal["steps"]
    actuator: Name
    zero: Name | None = "rest"

    is_position: ClassVar[bool] = True

    def count_size(self, rig: Neighbours) -> float:
        return self.scale * _steppers(rig)[self.actuator].scale

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        position, *speed = super().own_channels(name, rig)
        return [replace(position, top_rate=_steppers(rig)[self.actuator].top_speed), *speed]

    def check(self, name: str, rig: Neighbours) -> None:
        require_known(f"sensors.{name}.actuator", self.actuator, "stepper", list(_steppers(rig)))
        super().check(name, rig)

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        stepper = f"stepper_{code.index[self.actuator]}"
        self.counted(code, name, f"rl_stepper_read(&{stepper})", exact_speed=f"{stepper}.speed")


def _steppers(rig: Neighbours) -> dict[str, Stepper]:
    return {name: part for name, part in rig.parts.items() if isinstance(part, Stepper)}
