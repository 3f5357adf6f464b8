"""The boards that Rigloop knows. Any other PlatformIO id builds through the Arduino port."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from rigloop.boards import pinouts
from rigloop.boards.avr_pins import AVR_CLOCK_HZ, LEONARDO, MEGA_PINS, NANO_PINS, UNO_PINS, AvrPins
from rigloop.boards.pinout import Pinout
from rigloop_codegen.errors import UserError, suggest

ESPRESSIF_USB, RASPBERRY_PI_USB, TEENSY_USB = 0x303A, 0x2E8A, 0x16C0  # vendor ids
ARDUINO_PICO = "https://github.com/maxgerhardt/platform-raspberrypi.git"  # the official one has no Pico 2


@dataclass(frozen=True)
class AvrBuild:
    """What the Arduino core's boards.txt says of a board, for the offline build and the emulator."""

    variant: str
    defines: str
    protocol: str  # avrdude's
    upload_baud: int
    chip_flash_bytes: int
    bootloader: str  # in the core's folder of them
    boot_address: int
    stops_watchdog: bool = True  # if the bootloader does not, a watchdog reset repeats for ever


@dataclass(frozen=True)
class Board:
    name: str
    family: Literal["avr", "cortex-m", "native", "other"]  # of its emulator
    platformio_id: str = ""
    platform: str = ""
    chip: str = ""
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    clock_hz: int = AVR_CLOCK_HZ
    pinout: Pinout | None = None
    pins: AvrPins | None = None  # for the emulator
    avr: AvrBuild | None = None
    stand_in: str = ""  # the emulated board with the same processor, on which `verify` counts
    usb_vendor: int | None = None  # where the serial port is the chip's own USB
    loads_without_port: bool = False  # its bootloader is no serial port

    @property
    def is_emulated(self) -> bool:
        return self.family != "other"

    @property
    def is_virtual(self) -> bool:
        return self.family in ("cortex-m", "native")

    @property
    def environment(self) -> str:
        return re.sub(r"\W", "_", self.name)


def _avr(
    name: str, platformio_id: str, chip: str, flash: int, ram: int, pins: AvrPins, build: AvrBuild
) -> Board:
    return Board(
        name, "avr", platformio_id, "atmelavr", chip, flash, ram, pinout=pins.pinout, pins=pins, avr=build
    )


def _other(name: str, platform: str, pinout: Pinout) -> Board:
    return Board(name, "other", name, platform, pinout=pinout)


def _own_usb(board: Board, vendor: int) -> Board:
    return replace(board, usb_vendor=vendor, loads_without_port=vendor != ESPRESSIF_USB)


# Today's compilers need a little more than Optiboot's usual 512 bytes, so its emulated copy starts lower.
UNO_BUILD = AvrBuild("standard", "ARDUINO_AVR_UNO", "arduino", 115_200, 2**15, "optiboot/optiboot.c", 0x7C00)
NANO_BUILD = replace(UNO_BUILD, variant="eightanaloginputs", defines="ARDUINO_AVR_NANO")
OLD_NANO_BUILD = replace(
    NANO_BUILD,
    upload_baud=57_600,
    bootloader="atmega/ATmegaBOOT_168_atmega328.hex",
    boot_address=0x7800,
    stops_watchdog=False,
)
PRO_MINI_BUILD = replace(OLD_NANO_BUILD, defines="ARDUINO_AVR_PRO")
MEGA_BUILD = AvrBuild(
    "mega", "ARDUINO_AVR_MEGA2560", "wiring", 115_200, 2**18, "stk500v2/stk500boot_v2_mega2560.hex", 0x3E000
)
LEONARDO_BUILD = AvrBuild(
    "leonardo", "ARDUINO_AVR_LEONARDO USB_VID=0x2341 USB_PID=0x8036", "avr109", 57_600, 2**15, "", 0x7000
)
NANO = _avr("nano", "nanoatmega328new", "atmega328p", 30_720, 2048, NANO_PINS, NANO_BUILD)
PICO = _own_usb(_other("pico", "raspberrypi", pinouts.PICO), RASPBERRY_PI_USB)
KNOWN = [
    _avr("uno", "uno", "atmega328p", 32_256, 2048, UNO_PINS, UNO_BUILD),
    NANO,
    replace(NANO, name="nano-old", platformio_id="nanoatmega328", avr=OLD_NANO_BUILD),
    replace(NANO, name="pro-mini", platformio_id="pro16MHzatmega328", avr=PRO_MINI_BUILD),
    _avr("mega", "megaatmega2560", "atmega2560", 253_952, 8192, MEGA_PINS, MEGA_BUILD),
    replace(
        _other("leonardo", "atmelavr", LEONARDO),
        chip="atmega32u4",
        flash_bytes=28_672,
        ram_bytes=2560,
        avr=LEONARDO_BUILD,
    ),
    Board("m4", "cortex-m", "m4", "", "cortex-m4", 2**20, 2**17, 168_000_000),
    Board("m0", "cortex-m", "m0", "", "cortex-m0plus", 2**21, 2**18, 125_000_000),
    Board("native", "native", "native"),
    replace(PICO, stand_in="m0"),
    replace(PICO, name="rpipico", platformio_id="rpipico", platform=ARDUINO_PICO, stand_in="m0"),
    replace(PICO, name="pico2", platformio_id="rpipico2", platform=ARDUINO_PICO),
    _other("esp32dev", "espressif32", pinouts.ESP32),
    _own_usb(_other("esp32-s3-devkitc-1", "espressif32", pinouts.ESP32_S3), ESPRESSIF_USB),
    _own_usb(_other("esp32-c3-devkitm-1", "espressif32", pinouts.ESP32_C3), ESPRESSIF_USB),
    _other("bluepill_f103c8", "ststm32", pinouts.BLUE_PILL),
    _other("blackpill_f411ce", "ststm32", pinouts.BLACK_PILL),
    _other("nucleo_f446re", "ststm32", pinouts.NUCLEO_F446RE),
    _own_usb(_other("teensy40", "teensy", pinouts.TEENSY_40), TEENSY_USB),
    _own_usb(_other("teensy41", "teensy", pinouts.TEENSY_41), TEENSY_USB),
    _other("uno_r4_minima", "renesas-ra", pinouts.UNO_R4_MINIMA),
    _other("uno_r4_wifi", "renesas-ra", pinouts.UNO_R4_WIFI),
]
NICKNAMES = {
    "esp32": "esp32dev",
    "esp32-s3": "esp32-s3-devkitc-1",
    "esp32-c3": "esp32-c3-devkitm-1",
    "bluepill": "bluepill_f103c8",
    "blackpill": "blackpill_f411ce",
}
PLATFORMS = {
    r".*esp32.*": "espressif32",
    r"teensy\w+": "teensy",
    r"(nucleo|blackpill|bluepill|disco)_\w+": "ststm32",
    r"micro": "atmelavr",
}


def emulated_names() -> list[str]:
    return [board.name for board in KNOWN if board.is_emulated]


def find_board(name: str, platform: str | None = None) -> Board:
    """By Rigloop's name or PlatformIO's id. `platform` is PlatformIO's, for a board of another family."""
    for board in KNOWN:
        if NICKNAMES.get(name.lower(), name.lower()) in (board.name, board.platformio_id.lower()):
            return replace(board, platform=platform) if platform and not board.is_virtual else board
    platform = platform or next((p for ids, p in PLATFORMS.items() if re.fullmatch(ids, name)), None)
    if not platform or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise UserError(
            f"There is no board {name!r}. {suggest(name, [board.name for board in KNOWN])} For another "
            'PlatformIO board, name its platform too: platform = "..." in rig.toml, or --platform.'
        )
    return Board(name, "other", name, platform)
