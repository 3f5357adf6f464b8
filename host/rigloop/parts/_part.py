"""What sensors and actuators have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import ClassVar

from rigloop.schema import Table, Unit
from rigloop_codegen.errors import suggest


class Role(StrEnum):
    """What a part needs of a pin."""

    INPUT = auto()
    INTERRUPT = auto()
    ANALOG = auto()
    OUTPUT = auto()
    PWM = auto()


Claim = tuple[int | str, Role]


class Part(Table):
    """A sensor or an actuator. Its fields are its keys in `rig.toml`."""

    kind: str
    unit: Unit = ""

    avr_cycles: ClassVar[int] = 0  # that it adds to a tick, beyond its channels
    needs_pull_up: ClassVar[bool] = False
    has_hook: ClassVar[bool] = False  # the user's hooks.cpp serves it

    def claims(self) -> list[Claim]:
        return []

    @property
    def i2c_address(self) -> int | None:
        return None

    @property
    def pwm_rate_hz(self) -> int | None:
        """None for the board's usual rate."""
        return None

    @property
    def converter_bits(self) -> int | None:
        return None

    def reversed_keys(self) -> dict[str, object]:
        """The keys that would turn it round, if any can."""
        return {}

    def check(self, name: str, rig: "Neighbours") -> None:
        """Raises `ValueError` if it names another part wrongly."""


@dataclass(frozen=True)
class Neighbours:
    """What a part may know of the rig around it."""

    rate_hz: float
    start: Mapping[str, float]
    parts: Mapping[str, Part]


def require_known(place: str, name: str, what: str, known: Sequence[str]) -> None:
    if name not in known:
        advice = suggest(name, known) if known else "Add one."
        raise ValueError(f"{place}: there is no {what} {name!r}. {advice}")
