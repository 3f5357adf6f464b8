"""The `rig.toml` of servos on a bus."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

import math
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rigloop.schema import Name, Number, Positive, Range, Table
from rigloop_codegen.errors import suggest

COUNTS = 4096  # a turn, of both makers' encoders
RAD_A_COUNT = math.tau / COUNTS


class Servo(Table):
    id: Annotated[int, Field(ge=0, le=252)]
    limits: Range  # rad
    zero: Annotated[int, Field(ge=0, lt=COUNTS)] = COUNTS // 2  # the count at 0 rad
    reversed: bool = False
    home: Number = 0.0  # about which it is excited
    top_speed: Positive = 2.0  # rad/s, of the goal
    max_error: Positive = 0.5  # rad behind the goal, from which it counts as blocked

    @property
    def sign(self) -> int:
        return -1 if self.reversed else 1

    def count(self, position_rad: float) -> int:
        return self.zero + round(self.sign * position_rad / RAD_A_COUNT)

    def position_rad(self, count: int) -> float:
        return self.sign * (count - self.zero) * RAD_A_COUNT

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not all(math.isfinite(end) and 0 <= self.count(end) < COUNTS for end in self.limits):
            raise ValueError(f"its limits, in rad, pass the encoder's one turn of 0 to {COUNTS - 1} counts")
        if not self.limits[0] <= self.home <= self.limits[1]:
            raise ValueError("home is outside its limits. Give it a home within them")
        return self


class BusSimulation(Table):
    parameters: dict[str, Number] = {}  # of the plant `servo`, which each one is
    unplugged: tuple[Name, ...] = ()


class ServoRig(Table):
    bus: Literal["dynamixel", "feetech"]
    servos: Annotated[dict[Name, Servo], Field(min_length=1, max_length=32)]
    baud: int = 1_000_000
    rate_hz: Annotated[float, Field(ge=10, le=1000)] = 100.0
    on_stop: Literal["off", "hold"] = "off"
    host_timeout_s: Annotated[float, Field(ge=0.2, le=2.5)] = 0.25
    simulation: BusSimulation = BusSimulation()

    @model_validator(mode="after")
    def _check_servos(self) -> Self:
        for number, count in Counter(servo.id for servo in self.servos.values()).items():
            if count > 1:
                raise ValueError(f"two servos have the id {number}. Give each its own")
        columns = {f"{kind}_{name}" for kind in ("goal", "duty", "current") for name in self.servos}
        for name in sorted({*columns, "time", "lost_before"} & self.servos.keys()):
            raise ValueError(f"two columns of the log would be named {name!r}. Rename that servo")
        for name in sorted({*self.simulation.unplugged} - self.servos.keys()):
            raise ValueError(
                f"simulation.unplugged: there is no servo {name!r}. {suggest(name, self.servos)}"
            )
        return self
