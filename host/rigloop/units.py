"""Matches channels across units. The unit library loads only when two units are spelt differently."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

Values = TypeVar("Values", float, Array, Node)

SPELLINGS = {  # as people who build rigs write them, and as Pint does
    r"(?:°|[Dd]eg(?:rees?)?)[ _]?C|C": "degC",
    r"(?:°|[Dd]eg(?:rees?)?)[ _]?F|F": "degF",
    r"°": "deg",
    r"Nm": "(N*m)",
    r"mNm": "(mN*m)",
    r"Ncm": "(N*cm)",
    r"[Rr]evs?|r|rot(?:ations?)?": "turn",
    r"dps": "(deg/s)",
    r"[Tt]icks?|[Ss]teps?|[Pp]ulses?": "count",
    r"RPM": "rpm",
}
PLAIN_UNIT = re.compile(r"(?:[^\W\d]|[°%/*·² ³]|\^-?\d(?![\d^*])){1,32}")  # Pint would evaluate arithmetic


@dataclass(frozen=True)
class Conversion:
    """value * gain + offset"""

    gain: float = 1.0
    offset: float = 0.0

    def __call__(self, values: Values) -> Values:
        if self == SAME:
            return values
        converted: Values = values * self.gain + self.offset
        return converted

    @property
    def inverse(self) -> "Conversion":
        return Conversion(1 / self.gain, -self.offset / self.gain)


SAME = Conversion()


def match(source: Channel, source_owner: str, target: Channel, target_owner: str) -> Conversion:
    """From a channel's values to those of its counterpart, or a refusal that names both."""
    if found := conversion(source.unit, target.unit):
        return found
    raise UserError(
        f"{source_owner} has {source.name!r} in {source.unit}, and {target_owner} has {target.name!r} in "
        f"{target.unit}, which measures something else. Correct the unit, or choose another channel."
    )


@cache
def conversion(source: str, target: str) -> Conversion | None:
    """None if they measure different things. A unit that is empty or unknown is taken to be the other."""
    if source == target or not source or not target:
        return SAME
    old = _parsed(source)
    new = _parsed(target)
    if old is None or new is None:
        return SAME
    # Pint holds angles and counts to be plain numbers, and would turn 1 Hz into 1 rad/s.
    if _registry().get_root_units(old)[1] != _registry().get_root_units(new)[1]:
        return None
    offset, one = (float(_registry().convert(value, old, new)) for value in (0.0, 1.0))
    gain = float(f"{one - offset:.12g}") if offset else one
    return Conversion(gain, offset)


def turn_in(unit: str) -> float:
    """One whole turn. An angle that names no angular unit is in radians."""
    return math.tau * (conversion("rad", unit) or SAME).gain


def _parsed(unit: str) -> Any:
    if not PLAIN_UNIT.fullmatch(unit):
        return None
    for ours, theirs in SPELLINGS.items():
        unit = re.sub(rf"(?<![\w°])(?:{ours})(?!\w)", theirs, unit)
    for text in (unit, unit.lower()):
        try:
            return _registry().parse_units(text)
        except Exception:  # its parser raises many kinds
            continue
    return None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
