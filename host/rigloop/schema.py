"""What the tables of `rig.toml` have in common."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rigloop_codegen.errors import suggest

LARGEST_NUMBER = 1e30  # the device computes in float32
PIN_NAME = r"^[A-Za-z][A-Za-z0-9_]{0,31}$"


def _check_pin(pin: object) -> int | str:
    if isinstance(pin, str) and pin.strip().isdecimal():
        pin = int(pin)
    if type(pin) is int and 0 <= pin < 255:
        return pin
    if isinstance(pin, str) and re.fullmatch(PIN_NAME, pin.strip()):
        return pin.strip()
    raise ValueError(f'a pin is a number from 0 to 254 or a name such as "A0", not {pin!r}')


def _check_pair(ends: object) -> object:
    if not isinstance(ends, dict) and len(as_list(ends)) != 2:
        raise ValueError("give two numbers as [lowest, highest], with decimal points")
    return ends


def _check_range(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError("give [lowest, highest], with the lowest first")
    return ends


def _check_not_zero(value: float) -> float:
    if abs(value) < 1 / LARGEST_NUMBER:
        raise ValueError("it cannot be 0")
    return value


def _check_text(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it must be one line of printable text")
    return text


def as_list(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


Pin = Annotated[int | str, BeforeValidator(_check_pin)]
Pins = Annotated[tuple[Pin, ...], BeforeValidator(as_list)]
OnePin = Annotated[Pins, Field(min_length=1, max_length=1)]
Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0), AfterValidator(_check_not_zero)]
NotNegative = Annotated[Number, Field(ge=0)]
Scale = Annotated[Number, AfterValidator(_check_not_zero)]
Range = Annotated[tuple[float, float], BeforeValidator(_check_pair), AfterValidator(_check_range)]
Unit = Annotated[str, Field(max_length=32), AfterValidator(_check_text)]
Name = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_check_text)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            for key in sorted(given.keys() - cls.model_fields.keys()):
                raise ValueError(f"there is no key {key!r}. {suggest(key, cls.model_fields)}")
        return given
