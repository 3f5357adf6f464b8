"""What a board's pins can do."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Pin = int | str  # as the board's core names it in C++

SERIAL = "it carries the serial link"


class Output(NamedTuple):
    """Pins on one timer share a rate, and those on one channel of it share a duty too."""

    timer: str
    channel: str


@dataclass(frozen=True)
class Pinout:
    digital: tuple[Pin, ...]
    pwm: Mapping[Pin, Output]
    interrupts: Mapping[Pin, int | str]  # each pin's line, which serves one pin at a time
    analog: tuple[Pin, ...]
    i2c: tuple[Pin, Pin]  # SDA, SCL
    names: Mapping[str, Pin]  # other spellings, in capitals
    volts: float = 3.3
    analog_bits: tuple[int, ...] = (8, 10, 12)
    pwm_outputs: int = 8  # at most
    fixed_rates_hz: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by timer
    beat_timer: str = ""  # that a stepper takes
    twins: Mapping[Pin, Pin] = field(default_factory=dict)  # second numbers of the same pin
    # What a pin may not be, and why.
    reserved: Mapping[Pin, str] = field(default_factory=dict)
    no_outputs: Mapping[Pin, str] = field(default_factory=dict)
    no_inputs: Mapping[Pin, str] = field(default_factory=dict)
    no_pull_up: tuple[Pin, ...] = ()
    awkward: tuple[Pin, ...] = ()  # allowed, but the last that Rigloop would choose

    def find(self, written: Pin) -> Pin:
        """The core's name for a pin of `rig.toml`."""
        name = str(written).upper()
        if name in self.names:
            return self.names[name]
        number = re.fullmatch(r"(?:D|GP|GPIO|IO)?(\d+)", name)
        return self.names.get(number[1], int(number[1])) if number else name.replace("_", "")


def analog_names(analog: tuple[Pin, ...]) -> dict[str, Pin]:
    return {f"A{i}": pin for i, pin in enumerate(analog)}


def outputs(table: str) -> dict[Pin, Output]:
    """From words such as `9:1.A`: a pin, its timer and its channel."""
    rows = (re.split("[:.]", word) for word in table.split())
    return {int(pin) if pin.isdigit() else pin: Output(timer, channel) for pin, timer, channel in rows}
