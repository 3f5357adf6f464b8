"""`[simulation]`: the physical truth that a simulated device is wired to."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

from typing import Annotated, Any

from pydantic import Field

from rigloop.parts.imu import ImuErrors
from rigloop.schema import NotNegative, Number, Pins, Table


class Simulation(Table):
    plant: str | None = None
    parameters: dict[str, Any] = {}
    delay_s: Annotated[NotNegative, Field(le=1000)] = 0.0  # from an actuator's pins to the plant

    # By the plant's states.
    start: dict[str, Number] = {}  # where the rig really is when it is believed to be at [start]
    start_std: dict[str, NotNegative] = {}

    # By the rig's sensors and actuators.
    wiring: dict[str, str] = {}  # the plant's name for it, where that differs
    pins: dict[str, Pins] = {}  # where it is really plugged in
    noise: dict[str, NotNegative] = {}
    glitches: dict[
        str, tuple[Annotated[float, Field(gt=0, lt=0.5)], Number]
    ] = {}  # share of readings, and size
    bias: dict[str, Number] = {}
    gain: dict[str, Number] = {}  # -1 is a reversed part, and 0 a dead one
    unplugged: tuple[str, ...] = ()

    imu: ImuErrors = ImuErrors()

    def source(self, name: str, actuators: list[str], inputs: list[str]) -> str:
        """The plant's name for a sensor or an actuator. A lone actuator drives a lone input."""
        return self.wiring.get(name, inputs[0] if actuators == [name] and len(inputs) == 1 else name)
