"""The pins of the AVR boards, from the Arduino AVR core's variants."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rigloop.boards.pinout import SERIAL, Output, Pinout, analog_names

AVR_CLOCK_HZ = 16_000_000
TIMER0_HZ = 976  # it is the clock
TIMER2_RATES_HZ = tuple(AVR_CLOCK_HZ // (510 * divider) for divider in (1, 8, 32, 64, 128, 256, 1024))


@dataclass(frozen=True)
class AvrPins:
    """By Arduino pin number, with what the emulator needs."""

    ports: tuple[str, ...]  # such as "B5"
    analog: range
    timers: Mapping[int, str]  # of the PWM pins, such as "1A"
    interrupts: tuple[int, ...]
    change_interrupts: tuple[int, ...]
    i2c: tuple[int, int]

    @property
    def pinout(self) -> Pinout:
        return Pinout(
            digital=tuple(range(len(self.ports))),
            pwm={pin: Output(timer[0], timer[1]) for pin, timer in self.timers.items()},
            interrupts={pin: pin for pin in self.interrupts + self.change_interrupts},
            analog=tuple(self.analog),
            i2c=self.i2c,
            names=analog_names(tuple(self.analog)),
            volts=5.0,
            analog_bits=(10,),
            fixed_rates_hz={"0": (TIMER0_HZ,), "2": TIMER2_RATES_HZ},
            beat_timer="2",
            reserved=dict.fromkeys((0, 1), SERIAL),
            no_outputs={13: "the bootloader blinks it at every reset"},
            awkward=(13,),
        )


def _bits(port: str, bits: str = "01234567") -> list[str]:
    return [port + bit for bit in bits]


UNO_PINS = AvrPins(
    (*_bits("D"), *_bits("B", "012345"), *_bits("C", "012345")),
    range(14, 20),
    {3: "2B", 5: "0B", 6: "0A", 9: "1A", 10: "1B", 11: "2A"},
    (2, 3),
    tuple(range(4, 20)),
    (18, 19),
)
MEGA_PINS = AvrPins(
    (
        *_bits("E", "0145"), "G5", "E3", *_bits("H", "3456"), *_bits("B", "4567"), "J1", "J0", "H1", "H0",
        *_bits("D", "3210"), *_bits("A"), *_bits("C", "76543210"), "D7", *_bits("G", "210"),
        *_bits("L", "76543210"), *_bits("B", "3210"), *_bits("F"), *_bits("K"),
    ),
    range(54, 70),
    {
        2: "3B", 3: "3C", 4: "0B", 5: "3A", 6: "4A", 7: "4B", 8: "4C", 9: "2B", 10: "2A", 11: "1A", 12: "1B",
        13: "0A", 44: "5C", 45: "5B", 46: "5A",
    },
    (2, 3, 18, 19, 20, 21),
    (*range(10, 14), *range(50, 54), *range(62, 70)),
    (20, 21),
)  # fmt: skip
NANO_PINS = replace(UNO_PINS, analog=range(14, 22))
LEONARDO_PINS = AvrPins(
    (
        *_bits("D", "23104"), "C6", "D7", "E6", *_bits("B", "4567"), "D6", "C7", *_bits("B", "3120"),
        *_bits("F", "765410"),
    ),
    range(18, 30),
    {3: "0B", 5: "3A", 6: "4D", 9: "1A", 10: "1B", 11: "0A", 13: "4A"},
    (2, 3, 7, 0, 1),
    (*range(8, 12), *range(14, 17)),
    (2, 3),
)  # fmt: skip
LEONARDO = replace(
    LEONARDO_PINS.pinout,
    fixed_rates_hz={"0": (TIMER0_HZ,), "4": (490,)},
    beat_timer="3",
    twins=dict(zip(range(24, 30), (4, 6, 8, 9, 10, 12), strict=True)),
    reserved={17: "the core drives the RX light with it"},
    awkward=(0, 1, 13, 14, 15, 16),
)
