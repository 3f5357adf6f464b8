"""Gives a rig's pins their numbers on a board, and refuses wiring that cannot work there."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rigloop.boards.board import Board
from rigloop.boards.pinout import Pin, Pinout
from rigloop.parts import Part, Role
from rigloop.rig import Rig
from rigloop_codegen.errors import UserError

PinNumbers = dict[tuple[Pin, Role], Pin]  # a name stays a name where only the core knows it
RATE_TOLERANCE = 0.05
MAX_PWM_OUTPUTS = 8
SCARCEST_FIRST = (Role.PWM, Role.INTERRUPT, Role.ANALOG, Role.OUTPUT, Role.INPUT)


class Use(NamedTuple):
    place: str
    part: Part
    written: Pin
    role: Role


def assign_pins(rig: Rig, board: Board) -> PinNumbers:
    _check_bus(rig)
    uses = list(_uses(rig))
    _check_counts(uses, board)
    plan = _Plan(rig, board)
    for use in uses:
        pin = plan.find(use)
        if cause := plan.objection(use, pin):
            raise UserError(f"{use.place} cannot use pin {use.written}: {cause}. {plan.remedy(use, pin)}")
        plan.taken[pin] = use
    return {
        (use.written, use.role): i if board.is_virtual else pin
        for i, (pin, use) in enumerate(plan.taken.items())
    }


def choose_pins(rig: Rig, board: Board) -> dict[Pin, Pin]:
    """A pin of the board for each that the rig has now. Those that suit the board stay."""
    uses = sorted(_uses(rig), key=lambda use: SCARCEST_FIRST.index(use.role))
    _check_counts(uses, board)
    plan = _Plan(rig, board)
    if not plan.pinout:
        return {use.written: use.written for use in uses}
    wanted = [plan.find(use) for use in uses]
    for use, own in zip(uses, wanted, strict=True):
        if not (free := plan.free_pins(use)):
            raise UserError(f"The {board.name} has no pin left for {use.place}. Use a larger board.")
        ranks = {pin: (plan.is_awkward(use, pin), pin != own, pin in wanted) for pin in free}
        plan.taken[min(free, key=ranks.__getitem__)] = use
    return {
        use.written: use.written if pin == plan.find(use) and isinstance(pin, int) else pin
        for pin, use in plan.taken.items()
    }


def _uses(rig: Rig) -> Iterator[Use]:
    for table, parts in (("sensors", rig.sensors), ("actuators", rig.actuators)):
        for name, part in parts.items():
            yield from (Use(f"{table}.{name}", part, *claim) for claim in part.claims())


def _listed(pins: Iterable[object]) -> str:
    return ", ".join(map(str, pins))


def _check_bus(rig: Rig) -> None:
    addresses = [part.i2c_address for part in rig.parts.values() if part.i2c_address]
    for address in addresses:
        if addresses.count(address) > 1:
            raise UserError(f"Two sensors have the I2C address {address:#x}. Only one can be on the bus.")


def _check_counts(uses: list[Use], board: Board) -> None:
    most = board.pinout.pwm_outputs if board.pinout else MAX_PWM_OUTPUTS
    if sum(use.role is Role.PWM for use in uses) > most:
        raise UserError(f"On the {board.name} a rig may have {most} PWM pins at most.")
    for use in uses:
        if board.pinout and use.part.converter_bits not in (None, *board.pinout.analog_bits):
            *fewer, bits = board.pinout.analog_bits
            limit = "at most." if fewer else "only. Remove `bits`."
            raise UserError(f"{use.place}: the {board.name}'s converter has {bits} bits {limit}")


class _Plan:
    """The pins that are taken so far, and what they rule out."""

    def __init__(self, rig: Rig, board: Board) -> None:
        self.name = board.name
        self.pinout = board.pinout
        self.taken: dict[Pin, Use] = {}
        self._has_bus = any(part.i2c_address for part in rig.parts.values())
        self._stepper = next((name for name, part in rig.actuators.items() if part.takes_beat), None)

    def find(self, use: Use) -> Pin:
        if not self.pinout:
            return use.written
        analog = self.pinout.analog
        is_channel = use.role is Role.ANALOG and self.pinout.volts == 5  # an Uno's analogRead(0) reads A0
        if is_channel and isinstance(use.written, int) and use.written < len(analog):
            return analog[use.written]
        return self.pinout.find(use.written)

    def able_pins(self, use: Use) -> list[Pin]:
        assert self.pinout
        kinds = {Role.ANALOG: self.pinout.analog, Role.INTERRUPT: tuple(self.pinout.interrupts)}
        pins = kinds.get(use.role, self.pinout.digital)
        return [pin for pin in pins if not self._inability(self.pinout, use, pin)]

    def free_pins(self, use: Use) -> list[Pin]:
        return [pin for pin in self.able_pins(use) if not self.objection(use, pin)]

    def is_awkward(self, use: Use, pin: Pin) -> bool:
        assert self.pinout
        return pin in self.pinout.awkward or (pin in self.pinout.no_pull_up and use.role is not Role.ANALOG)

    def remedy(self, use: Use, pin: Pin) -> str:
        if not self.pinout:
            return "Give each its own pin."
        pins = self.able_pins(use) if self._inability(self.pinout, use, pin) else self.free_pins(use)
        return f"Use one of {_listed(pins)}." if pins else "Move another part, or use a larger board."

    def objection(self, use: Use, pin: Pin) -> str | None:
        """Why the pin cannot serve, if it cannot."""
        twins = self.pinout.twins if self.pinout else {}
        for other, owner in self.taken.items():
            if twins.get(other, other) == twins.get(pin, pin):
                return f"{owner.place} uses it too"
        if not self.pinout:
            return None
        if self._has_bus and pin in self.pinout.i2c:
            return "the I2C bus uses it too"
        return self._inability(self.pinout, use, pin) or self._clash(self.pinout, use, pin)

    def _inability(self, pinout: Pinout, use: Use, pin: Pin) -> str | None:
        barred = pinout.no_outputs if use.role in (Role.OUTPUT, Role.PWM) else pinout.no_inputs
        if cause := pinout.reserved.get(pin) or barred.get(pin):
            return cause
        if use.role is Role.ANALOG:
            return None if pin in pinout.analog else "it is no analog input"
        if pin not in pinout.digital:
            return f"the {self.name} has no such digital pin (sim:native simulates any board's pins)"
        if use.role is Role.PWM and pin not in pinout.pwm:
            return f"it has no PWM on the {self.name}"
        if use.role is Role.INTERRUPT and pin not in pinout.interrupts:
            return f"it has no interrupt on the {self.name}"
        if use.part.needs_pull_up and pin in pinout.no_pull_up:
            return "it has no pull-up, so an open switch would read at random"
        return None

    def _clash(self, pinout: Pinout, use: Use, pin: Pin) -> str | None:
        rivals = {other: owner for other, owner in self.taken.items() if owner.role is use.role}
        if use.role is Role.INTERRUPT:
            for other, owner in rivals.items():
                if pinout.interrupts[other] == pinout.interrupts[pin]:
                    return f"it shares an interrupt line with pin {other} of {owner.place}"
        if use.role is not Role.PWM:
            return None
        timer = pinout.pwm[pin].timer
        hz = use.part.pwm_rate_hz
        if self._stepper and timer == pinout.beat_timer:
            return f"its timer makes the steps of actuators.{self._stepper}"
        offered = pinout.fixed_rates_hz.get(timer)
        if hz and offered and all(abs(hz / rate - 1) > RATE_TOLERANCE for rate in offered):
            return f"its timer gives {_listed(offered)} Hz, not {hz}"
        for other, owner in rivals.items():
            if pinout.pwm[other] == pinout.pwm[pin]:
                return f"it is the same PWM output as pin {other} of {owner.place}"
            if pinout.pwm[other].timer == timer and owner.part.pwm_rate_hz != hz:
                return f"it shares timer {timer} with {owner.place}, at another rate"
        return None
