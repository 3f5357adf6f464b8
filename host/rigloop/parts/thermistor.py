"""An NTC thermistor from an analog pin to ground, with a resistor from that pin to the reference voltage."""

from dataclasses import replace
from typing import ClassVar, Literal

from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Claim, Neighbours, Role
from rigloop.parts._sensor import Scalar
from rigloop.parts._wiring import Wiring
from rigloop.schema import OnePin, Positive, Unit
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.channels import Channel

ZERO_CELSIUS_K = 273.15
NOMINAL_K = 298.15


class Thermistor(Scalar):
    """It follows R = nominal exp(beta (1 / T - 1 / 298.15 K)), and reads in degrees Celsius."""

    kind: Literal["thermistor"]
    pins: OnePin
    nominal_ohm: Positive  # at 25 degrees
    beta_k: Positive
    series_ohm: Positive
    bits: Literal[8, 10, 12, 14] = 10
    unit: Unit = "degC"

    avr_cycles: ClassVar[int] = 5500

    @property
    def converter_bits(self) -> int:
        return self.bits

    def claims(self) -> list[Claim]:
        return [(self.pins[0], Role.ANALOG)]

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        finest = 4 * NOMINAL_K**2 / self.beta_k / 2**self.bits  # dT a count, where the two resistances match
        return [replace(super().own_channels(name, rig)[0], quantum=abs(self.scale) * finest)]

    def wire_reading(self, code: Wiring, name: str, i: int) -> None:
        code.include("thermistor")
        full = 2**self.bits
        counts = f"counts_{i}"
        curve = f"{literal(self.series_ohm / self.nominal_ohm)}, {literal(1 / self.beta_k)}"
        code.read += [
            f"uint16_t {counts} = rl_analog_read({code.pins(self)[0]}, {self.bits});",
            f"if (!rl_thermistor_is_connected({counts}, {full})) rl_end(RL_REASON_SENSOR_LOST, {i});",
        ]
        self.scaled(code, i, f"rl_thermistor_celsius({counts}, {full}, {curve})")

    def emulate(self, harness: Harness, name: str) -> None:
        (pin,) = harness.pins(name, self)
        kelvin = self.emulated_counts(harness, name) + ZERO_CELSIUS_K
        ohm = self.nominal_ohm * ops.exp(self.beta_k * (1 / kelvin - 1 / NOMINAL_K))
        share = ohm / (ohm + self.series_ohm) if harness.is_plugged(name) else ops.constant(1)
        harness.to_board[Wire(Kind.ANALOG, pin.a)] = ops.clip(
            ops.floor(share * 2**self.bits), 0, 2**self.bits - 1
        )
