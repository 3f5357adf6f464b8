"""Gives a rig's pins their numbers on a board, and refuses wiring that cannot work there."""

import re
from collections.abc import Iterator
from typing import NoReturn

from rigloop.boards.board import AVR_CLOCK_HZ, AvrPins, Board
from rigloop.parts import Part, Role
from rigloop.rig import Rig
from rigloop_codegen.errors import UserError

PinNumbers = dict[tuple[int | str, Role], int | str]  # a name stays a name where only the core knows it
TIMER2_RATES_HZ = [AVR_CLOCK_HZ // (510 * divider) for divider in (1, 8, 32, 64, 128, 256, 1024)]
TIMER0_HZ = 976
RATE_TOLERANCE = 0.05
MAX_PWM_OUTPUTS = 8


def assign_pins(rig: Rig, board: Board) -> PinNumbers:
    numbers: PinNumbers = {}
    owners: dict[int | str, str] = {}
    if board.pins and _check_bus(rig):
        owners = dict.fromkeys(board.pins.i2c, "the I2C bus")
    for place, part in _parts(rig):
        for pin, role in part.claims():
            number = _on_avr(place, pin, role, board, board.pins) if board.pins else pin
            _check_ability(place, pin, role, board)
            if number in owners:
                _refuse(place, pin, f"{owners[number]} uses it too", "Give each its own pin.")
            forbidden = {**(board.no_outputs if role in (Role.OUTPUT, Role.PWM) else {}), **board.reserved}
            if isinstance(number, int) and number in forbidden:
                _refuse(place, pin, forbidden[number], "Use another pin.")
            numbers[pin, role] = len(numbers) if board.is_virtual else number
            owners[number] = place
    _check_bus(rig)
    if sum(role is Role.PWM for _, role in numbers) > MAX_PWM_OUTPUTS:
        raise UserError(f"A rig may have {MAX_PWM_OUTPUTS} PWM pins at most.")
    if board.pins:
        _check_timers(rig, board.pins, numbers)
    _check_shared_rates(rig, board, numbers)
    for place, part in _parts(rig):
        if board.pins and part.converter_bits not in (None, 10):
            raise UserError(f"{place}: the {board.name}'s converter has 10 bits. Remove `bits`.")
        if board.analog_bits and (part.converter_bits or 0) > board.analog_bits:
            raise UserError(f"{place}: the {board.name}'s converter has {board.analog_bits} bits at most.")
    return numbers


def _parts(rig: Rig) -> Iterator[tuple[str, Part]]:
    yield from ((f"sensors.{name}", part) for name, part in rig.sensors.items())
    yield from ((f"actuators.{name}", part) for name, part in rig.actuators.items())


def _refuse(place: str, pin: int | str, cause: str, remedy: str) -> NoReturn:
    raise UserError(f"{place} cannot use pin {pin}: {cause}. {remedy}")


def _listed(pins: object) -> str:
    return str(pins).strip("[]")


def _check_bus(rig: Rig) -> bool:
    """Whether anything is on the I2C bus."""
    addresses = [part.i2c_address for part in rig.parts.values() if part.i2c_address]
    for address in addresses:
        if addresses.count(address) > 1:
            raise UserError(f"Two sensors have the I2C address {address:#x}. Only one can be on the bus.")
    return bool(addresses)


def _check_ability(place: str, pin: int | str, role: Role, board: Board) -> None:
    pwm_pins = sorted(number for timer in board.pwm_timers for number in timer)
    needs = {Role.PWM: ("PWM", pwm_pins), Role.INTERRUPT: ("an interrupt", list(board.interrupts))}
    what, able = needs.get(role, ("", []))
    if able and pin not in able:
        _refuse(place, pin, f"it needs {what} on the {board.name}", f"Use one of {_listed(able)}.")


def _on_avr(place: str, pin: int | str, role: Role, board: Board, pins: AvrPins) -> int:
    named = re.fullmatch(r"([AD]?)(\d+)", str(pin).upper())
    number = int(named[2]) if named else -1
    if named and (named[1] == "A" or (role is Role.ANALOG and not named[1] and number < len(pins.analog))):
        number = pins.analog[number] if number < len(pins.analog) else -1
    if role is Role.ANALOG:
        if number not in pins.analog:
            _refuse(place, pin, "it is no analog input", f'Use "A0" to "A{len(pins.analog) - 1}".')
    elif not 0 <= number < len(pins.ports):
        advice = "Check the board, or simulate another board's pins on sim:native."
        _refuse(place, pin, f"the {board.name} has no such digital pin", advice)
    elif number in board.reserved:
        pass
    elif role is Role.PWM and number not in pins.timers:
        _refuse(place, pin, f"it has no PWM on the {board.name}", f"Use one of {_listed(list(pins.timers))}.")
    elif role is Role.INTERRUPT and number not in (able := pins.interrupts + pins.change_interrupts):
        advice = f"The first pin must be one of {_listed(sorted(able))}."
        _refuse(place, pin, f"it has no interrupt on the {board.name}", advice)
    return number


def _pwm_outputs(rig: Rig) -> Iterator[tuple[str, int | str, int | None]]:
    """The place, the pin and the rate of each."""
    for place, part in _parts(rig):
        yield from ((place, pin, part.pwm_rate_hz) for pin, role in part.claims() if role is Role.PWM)


def _check_shared_rates(rig: Rig, board: Board, numbers: PinNumbers) -> None:
    timers = {pin: f"the timer of pins {_listed(list(group))}" for group in board.pwm_timers for pin in group}
    if board.pins:
        timers = {pin: f"timer {timer[0]}" for pin, timer in board.pins.timers.items()}
    rates: dict[str, tuple[str, int | None]] = {}
    for place, pin, hz in _pwm_outputs(rig) if timers else ():
        timer = timers[int(numbers[pin, Role.PWM])]
        other, other_hz = rates.setdefault(timer, (place, hz))
        if other_hz != hz:
            _refuse(place, pin, f"it shares {timer} with {other}, at another rate", "Move one of them.")


def _check_timers(rig: Rig, pins: AvrPins, numbers: PinNumbers) -> None:
    """Timer 0 is the clock, and timer 2 beats for steppers."""
    steppers = [name for name, part in rig.actuators.items() if part.takes_beat]
    free = (
        f"Use one of the pins {_listed([pin for pin, timer in pins.timers.items() if timer[0] not in '02'])}"
    )
    for place, pin, hz in _pwm_outputs(rig):
        timer = pins.timers[int(numbers[pin, Role.PWM])][0]
        offered = {"0": [TIMER0_HZ], "2": TIMER2_RATES_HZ}.get(timer)
        if timer == "2" and steppers:
            _refuse(place, pin, f"its timer makes the steps of actuators.{steppers[0]}", f"{free}.")
        if hz and offered and all(abs(hz / rate - 1) > RATE_TOLERANCE for rate in offered):
            _refuse(place, pin, f"its timer gives {_listed(offered)} Hz, not {hz}", f"{free}.")
