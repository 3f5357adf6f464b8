"""Sensors and actuators. Each public module here is one kind: its keys, channels, pins, C and emulation."""

import pkgutil
from functools import reduce
from importlib import import_module
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from rigloop.parts._actuator import Actuator
from rigloop.parts._harness import NO_PIN, Harness, Kind, Wire
from rigloop.parts._part import Neighbours, Part, Role, require_known
from rigloop.parts._sensor import Scalar, Sensor, limited
from rigloop.parts._wiring import Wiring

__all__ = [
    "NO_PIN",
    "Actuator",
    "AnyActuator",
    "AnySensor",
    "Harness",
    "Kind",
    "Neighbours",
    "Part",
    "Role",
    "Scalar",
    "Sensor",
    "Wire",
    "Wiring",
    "limited",
    "require_known",
]


def _any_kind(base: type[Part]) -> Any:
    """The table of parts: the subclasses that this package's public modules define."""
    kinds = []
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = import_module(f"{__name__}.{found.name}")
            own = (
                each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__
            )
            kinds += [each for each in own if isinstance(each, type) and issubclass(each, base)]
    return Annotated[reduce(or_, kinds), Field(discriminator="kind")]


if TYPE_CHECKING:
    AnySensor = Sensor
    AnyActuator = Actuator
else:
    AnySensor = _any_kind(Sensor)
    AnyActuator = _any_kind(Actuator)
