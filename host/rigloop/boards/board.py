"""The boards that Rigloop knows. Any other PlatformIO id builds through the Arduino port."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from rigloop_codegen.errors import UserError, suggest

AVR_CLOCK_HZ = 16_000_000
M4_CLOCK_HZ = 168_000_000


@dataclass(frozen=True)
class AvrPins:
    """By Arduino pin number."""

    ports: tuple[str, ...]  # such as "B5"
    analog: range
    timers: Mapping[int, str]  # of the PWM pins, such as "1A"
    interrupts: tuple[int, ...]
    change_interrupts: tuple[int, ...]
    i2c: tuple[int, int]


@dataclass(frozen=True)
class AvrBuild:
    """What the Arduino core's boards.txt says of a board, for the offline build and the emulator."""

    variant: str
    define: str
    protocol: str  # avrdude's
    upload_baud: int
    chip_flash_bytes: int
    bootloader: str  # in the core's folder of them
    boot_address: int


@dataclass(frozen=True)
class Board:
    name: str
    family: Literal["avr", "m4", "native", "other"]
    platformio_id: str = ""
    platform: str = ""
    chip: str = ""
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    pins: AvrPins | None = None
    reserved: Mapping[int, str] = field(default_factory=dict)  # pins that nothing may use, and why
    no_outputs: Mapping[int, str] = field(default_factory=dict)
    # Where only some pins can, and the core would ignore the rest. A timer is a group of pins with one rate.
    pwm_timers: tuple[tuple[int, ...], ...] = ()
    interrupts: tuple[int, ...] = ()
    analog_bits: int | None = None  # at most
    avr: AvrBuild | None = None

    @property
    def is_emulated(self) -> bool:
        return self.family != "other"

    @property
    def is_virtual(self) -> bool:
        return self.family in ("m4", "native")

    @property
    def environment(self) -> str:
        return re.sub(r"\W", "_", self.name)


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

SERIAL = "it carries the serial link"
AVR_RULES = dict.fromkeys((0, 1), SERIAL), {13: "the bootloader blinks it at every reset"}
# Today's compilers need a little more than Optiboot's usual 512 bytes, so its emulated copy starts lower.
UNO_BUILD = AvrBuild("standard", "ARDUINO_AVR_UNO", "arduino", 115_200, 2**15, "optiboot/optiboot.c", 0x7C00)
NANO_BUILD = replace(UNO_BUILD, variant="eightanaloginputs", define="ARDUINO_AVR_NANO")
OLD_NANO_BUILD = replace(
    NANO_BUILD, upload_baud=57_600, bootloader="atmega/ATmegaBOOT_168_atmega328.hex", boot_address=0x7800
)
MEGA_BUILD = AvrBuild(
    "mega", "ARDUINO_AVR_MEGA2560", "wiring", 115_200, 2**18, "stk500v2/stk500boot_v2_mega2560.hex", 0x3E000
)
UNO = Board("uno", "avr", "uno", "atmelavr", "atmega328p", 32_256, 2048, UNO_PINS, *AVR_RULES, avr=UNO_BUILD)
NANO = replace(
    UNO,
    name="nano",
    platformio_id="nanoatmega328new",
    flash_bytes=30_720,
    pins=replace(UNO_PINS, analog=range(14, 22)),
    avr=NANO_BUILD,
)
TEENSY_TIMERS = (
    (2, 3), (4, 33), (6, 9), (7, 8, 25), (28, 29),
    *((pin,) for pin in (0, 1, 5, *range(10, 16), 18, 19, 22, 23, 24)),
)  # fmt: skip
UNO_R4_TIMERS = tuple((pin,) for pin in UNO_PINS.timers)
KNOWN = [
    UNO,
    NANO,
    replace(NANO, name="nano-old", platformio_id="nanoatmega328", avr=OLD_NANO_BUILD),
    Board(
        "mega",
        "avr",
        "megaatmega2560",
        "atmelavr",
        "atmega2560",
        253_952,
        8192,
        MEGA_PINS,
        *AVR_RULES,
        avr=MEGA_BUILD,
    ),
    Board("m4", "m4", "m4", chip="cortex-m4", flash_bytes=2**20, ram_bytes=2**17),
    Board("native", "native", "native"),
    Board(
        "esp32dev",
        "other",
        "esp32dev",
        "espressif32",
        reserved=dict.fromkeys((1, 3), SERIAL) | dict.fromkeys(range(6, 12), "it is wired to the flash chip"),
        no_outputs=dict.fromkeys(range(34, 40), "it is an input only")
        | dict.fromkeys((0, 5, 14, 15), "the chip drives it high or pulses it while it boots"),
    ),
    *(
        Board(name, "other", name, "teensy", pwm_timers=TEENSY_TIMERS, analog_bits=12)
        for name in ("teensy40", "teensy41")
    ),
    *(
        Board(name, "other", name, "renesas-ra", pwm_timers=UNO_R4_TIMERS, interrupts=(2, 3))
        for name in ("uno_r4_minima", "uno_r4_wifi")
    ),
]
PLATFORMS = {
    r".*esp32.*": "espressif32",
    r"pico": "raspberrypi",
    r"teensy\w+": "teensy",
    r"(nucleo|blackpill|bluepill|disco)_\w+": "ststm32",
    r"leonardo|micro|pro16MHzatmega328": "atmelavr",
}


def emulated_names() -> list[str]:
    return [board.name for board in KNOWN if board.is_emulated]


def find_board(name: str, platform: str | None = None) -> Board:
    """By Rigloop's name or PlatformIO's id. `platform` is PlatformIO's, for a board of another family."""
    for board in KNOWN:
        if name.lower() in (board.name, board.platformio_id):
            return replace(board, platform=platform) if platform and not board.is_virtual else board
    platform = platform or next((p for ids, p in PLATFORMS.items() if re.fullmatch(ids, name)), None)
    if not platform or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise UserError(
            f"There is no board {name!r}. {suggest(name, emulated_names())} For another PlatformIO board, "
            'name its platform too: platform = "..." in rig.toml, or --platform.'
        )
    return Board(name, "other", name, platform)
