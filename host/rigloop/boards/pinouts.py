"""The pins of the 32-bit boards. docs/boards.md names the source of each table."""

from collections.abc import Iterable
from dataclasses import replace

from rigloop.boards.pinout import SERIAL, Output, Pin, Pinout, analog_names, outputs

FLASH = "it is wired to the flash chip"
USB = "it is wired to the USB socket"
BOOT_MODE = "its level at a reset chooses how the chip boots"
FLASH_VOLTAGE = "a high level at a reset chooses the wrong voltage for the flash chip"
PULLED_UP = "the chip drives it high or pulses it while it boots"

_PICO_PINS = (*range(23), 25, 26, 27, 28)
PICO = Pinout(
    digital=_PICO_PINS,
    pwm={pin: Output(str(pin // 2 % 8), "AB"[pin % 2]) for pin in _PICO_PINS},
    interrupts={pin: pin for pin in _PICO_PINS},
    analog=(26, 27, 28),
    i2c=(4, 5),
    names=analog_names((26, 27, 28)),
    reserved=dict.fromkeys((23, 24, 29), "it belongs to the board's power supply"),
    awkward=(25,),
)


def _esp32(digital: Iterable[int], analog: Iterable[int], i2c: tuple[int, int], timers: int) -> Pinout:
    """Any output can have PWM, and the firmware gives each a timer of its own."""
    pins = tuple(digital)
    return Pinout(
        digital=pins,
        pwm={pin: Output(str(pin), "") for pin in pins},
        interrupts={pin: pin for pin in pins},
        analog=tuple(analog),
        i2c=i2c,
        names=analog_names(tuple(analog)),
        pwm_outputs=timers,
    )


_ESP32_ANALOG = {
    0: 36, 3: 39, 4: 32, 5: 33, 6: 34, 7: 35, 10: 4, 11: 0, 12: 2, 13: 15, 14: 13, 15: 12, 16: 14, 17: 27,
    18: 25, 19: 26,
}  # fmt: skip
ESP32 = replace(
    _esp32((*range(20), 21, 22, 23, 25, 26, 27, *range(32, 40)), _ESP32_ANALOG.values(), (21, 22), 8),
    names={f"A{i}": pin for i, pin in _ESP32_ANALOG.items()},
    reserved={1: SERIAL, 3: SERIAL, **dict.fromkeys(range(6, 12), FLASH)},
    no_outputs={
        **dict.fromkeys(range(34, 40), "it is an input only"),
        **dict.fromkeys((0, 5, 14, 15), PULLED_UP),
    },
    no_inputs={0: BOOT_MODE, 12: FLASH_VOLTAGE},
    no_pull_up=tuple(range(34, 40)),
    awkward=(2, 5, 12, 15, 16, 17, 37, 38),  # straps, the RAM of some modules, and pins that modules hide
)
ESP32_S3 = replace(
    _esp32((*range(22), *range(26, 49)), range(1, 21), (8, 9), 4),
    reserved={19: USB, 20: USB, 43: SERIAL, 44: SERIAL, **dict.fromkeys(range(26, 33), FLASH)},
    no_outputs={0: PULLED_UP},
    no_inputs={0: BOOT_MODE, 45: FLASH_VOLTAGE, 46: BOOT_MODE},
    awkward=(3, *range(33, 39), 45, 46, 48),
)
ESP32_C3 = replace(
    _esp32(range(22), range(5), (8, 9), 3),
    reserved={18: USB, 19: USB, 20: SERIAL, 21: SERIAL, **dict.fromkeys(range(11, 18), FLASH)},
    no_outputs={9: PULLED_UP},
    no_inputs={9: BOOT_MODE},
    awkward=(2, 8),
)


def _stm32(numbered: str, pwm: str, analog: str, i2c: tuple[str, str], reserved: dict[Pin, str]) -> Pinout:
    """`numbered` is in the order of Arduino's numbers. The pins of one bit share an interrupt line."""
    order = numbered.split()
    pins = tuple(pin for pin in order if pin != "-")
    return Pinout(
        digital=pins,
        pwm=outputs(pwm),
        interrupts={pin: int(pin[2:]) for pin in pins},
        analog=tuple(analog.split()),
        i2c=i2c,
        names={str(i): pin for i, pin in enumerate(order)} | analog_names(tuple(analog.split())),
        reserved={
            **dict.fromkeys(("PA13", "PA14"), "it is the debug port, which uploads the firmware"),
            **dict.fromkeys(("PC14", "PC15", "PH0", "PH1"), "it belongs to a crystal"),
            **reserved,
        },
        awkward=("PA15", "PB2", "PB3", "PB4", "PC13"),  # pulled by JTAG at a reset, a strap, a light
    )


# The core takes the first timer that its table lists for a pin. A complement counts as its channel.
_STM32_PWM = (
    "PA0:2.1 PA1:2.2 PA2:2.3 PA3:2.4 PA6:3.1 PA7:1.1 PA8:1.1 PA9:1.2 PA10:1.3 PA11:1.4 PA15:2.1 PB0:1.2 "
    "PB1:1.3 PB3:2.2 PB4:3.1 PB5:3.2 PB6:4.1 PB7:4.2 PB10:2.3 PB13:1.1 PB14:1.2 PB15:1.3 "
)
_PILL_ANALOG = "PA0 PA1 PA2 PA3 PA4 PA5 PA6 PA7 PB0 PB1"
_PILL_RESERVED: dict[Pin, str] = {"PA9": SERIAL, "PA10": SERIAL, "PA11": USB, "PA12": USB}
BLUE_PILL = _stm32(
    "PB9 PB8 PB7 PB6 PB5 PB4 PB3 PA15 PA12 PA11 PA10 PA9 PA8 PB15 PB14 PB13 PB12 PC13 PC14 PC15 "
    f"{_PILL_ANALOG} PB10 PB11 PB2 PA13 PA14",
    _STM32_PWM + "PB8:4.3 PB9:4.4 PB11:2.4",
    _PILL_ANALOG,
    ("PB7", "PB6"),
    _PILL_RESERVED | {"PB2": "it is the BOOT1 jumper"},
)
BLACK_PILL = _stm32(
    "PA0 PA1 PA2 PA3 PA4 PA5 PA6 PA7 PA8 PA9 PA10 PA11 PA12 PA13 PA14 PA15 PB0 PB1 PB2 PB3 PB4 PB5 PB6 PB7 "
    "PB8 PB9 PB10 PB12 PB13 PB14 PB15 PC13 PC14 PC15 PH0 PH1",
    _STM32_PWM + "PA5:2.1 PB8:4.3 PB9:4.4",
    _PILL_ANALOG,
    ("PB7", "PB6"),
    _PILL_RESERVED,
)
NUCLEO_F446RE = _stm32(
    "PA3 PA2 PA10 PB3 PB5 PB4 PB10 PA8 PA9 PC7 PB6 PA7 PA6 PA5 PB9 PB8 PC10 PC12 - PA13 PA14 PA15 PB7 PC13 "
    "PC14 PC15 PH0 PH1 PC2 PC3 PC11 PD2 PC9 PC8 PC6 PC5 PA12 PA11 PB12 - PB2 PB1 PB15 PB14 PB13 PC4 "
    "PA0 PA1 PA4 PB0 PC1 PC0",
    # PA5 has a timer, but the core gives it to the DAC.
    _STM32_PWM + "PB2:2.4 PB8:2.1 PB9:2.2 PC6:3.1 PC7:3.2 PC8:3.3 PC9:3.4",
    "PA0 PA1 PA4 PB0 PC1 PC0 PA7 PA6 PA5 PC2 PC3 PC5 PB1 PC4 PA3 PA2",
    ("PB9", "PB8"),
    {"PA2": SERIAL, "PA3": SERIAL},
)


def _teensy(count: int, analog: tuple[int, ...]) -> Pinout:
    """A timer is a FlexPWM module and its submodule, or one channel of a quad timer."""
    return Pinout(
        digital=tuple(range(count)),
        pwm=outputs(
            "0:F11.X 1:F10.X 2:F42.A 3:F42.B 4:F20.A 5:F21.A 6:F22.A 7:F13.B 8:F13.A 9:F22.B 10:Q10.A "
            "11:Q12.A 12:Q11.A 13:Q20.A 14:Q32.A 15:Q33.A 18:Q31.A 19:Q30.A 22:F40.A 23:F41.A 24:F12.X "
            "25:F13.X 28:F31.B 29:F31.A 33:F20.B"
        ),
        interrupts={pin: pin for pin in range(count)},
        analog=analog,
        i2c=(18, 19),
        names=analog_names(analog),
        awkward=(13,),
    )


TEENSY_40 = _teensy(40, tuple(range(14, 28)))
TEENSY_41 = _teensy(55, (*range(14, 28), *range(38, 42)))


def _uno_r4(pwm: str, interrupts: dict[Pin, int]) -> Pinout:
    return Pinout(
        digital=tuple(range(20)),
        pwm=outputs(pwm),
        interrupts=interrupts | {8: 9, 0: 6, 1: 5, 15: 6, 16: 7, 17: 2, 18: 1, 19: 2},
        analog=tuple(range(14, 20)),
        i2c=(18, 19),
        names=analog_names(tuple(range(14, 20))),
        volts=5.0,
        analog_bits=(8, 10, 12, 14),
        awkward=(0, 1, 13),
    )


UNO_R4_MINIMA = _uno_r4("3:1.B 5:2.B 6:0.B 9:7.B 10:3.B 11:1.A", {2: 0, 3: 1, 12: 3, 13: 4})
UNO_R4_WIFI = _uno_r4("3:1.A 5:0.A 6:3.A 9:7.B 10:2.A 11:6.A", {2: 1, 3: 0, 6: 4, 11: 4, 12: 5})
