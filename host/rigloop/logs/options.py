"""How to read a log where the file does not say, and the limits on its size."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict, TypeVar, get_args, get_type_hints

from rigloop.logs.formulas import split_names
from rigloop_codegen.errors import UserError, suggest

MAX_FILE_BYTES = 2**32
MAX_VALUES = 2**29
MAX_RESAMPLED_VALUES = 2**25  # its filter holds several copies
MAX_CHANNELS = 10_000
MAX_LINE_CHARACTERS = 2**20

Function = TypeVar("Function", bound=Callable[..., object])


class LogKeywords(TypedDict, total=False):
    """The fields of `LogOptions`, as the keywords of any function that reads logs. None is the default."""

    time: str | None
    time_unit: str | None
    dt: float | None
    names: Sequence[str] | None
    variables: Sequence[str] | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    skip_bad_lines: bool | None
    reflow: bool | None
    missing: str | None
    pivot: str | None
    split: str | None
    rows: str | None
    derive: Sequence[str] | None
    resample: float | None


def spell_out(function: Function) -> Function:
    """Shows `**keywords: Unpack[..]` as the keywords themselves, in `help` and a notebook's completion."""
    signature = inspect.signature(function)
    *own, unpacked = signature.parameters.values()
    keywords = get_type_hints(get_args(unpacked.annotation)[0]).items()
    added = [
        inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=t) for n, t in keywords
    ]
    function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    return function


@dataclass(frozen=True)
class LogOptions:
    """Each field is a keyword of `read_logs`, and an option of the commands that read logs."""

    time: str | None = None  # the time column; "none" to have none
    time_unit: str | None = None
    dt: float | None = None  # seconds between rows, where there is no time column
    names: Sequence[str] = ()  # one for each column
    variables: Sequence[str] = ()  # the variables, sheets, groups or topics to read
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    skip_bad_lines: bool = False
    reflow: bool = False  # ignore line ends, and fill rows field by field
    missing: str = "refuse"  # or "hold" the last value, or "drop" the row
    pivot: str | None = None  # the column that says which joint or signal a row is of; "none" to have none
    split: str | None = None  # a new recording starts where this column changes, or where "time" restarts
    rows: str | None = None  # "START:STOP", as a Python slice
    derive: Sequence[str] = ()  # "NAME=FORMULA"
    resample: float | None = None  # Hz

    def __post_init__(self) -> None:
        for name, value in (("dt", self.dt), ("resample", self.resample)):
            if value is not None and not 0 < value < float("inf"):
                raise UserError(f"--{name} must be a positive number, not {value}.")
        if self.missing not in ("refuse", "hold", "drop"):
            raise UserError(f"--missing takes refuse, hold or drop, not {self.missing!r}.")
        if self.decimal not in (None, ".", ","):
            raise UserError(f"--decimal takes . or , and not {self.decimal!r}.")

    @staticmethod
    def of(options: Mapping[str, Any]) -> "LogOptions":
        known = [field.name for field in fields(LogOptions)]
        for name in options.keys() - known:
            raise UserError(f"There is no option {name!r}. {suggest(name, known)}")
        given = {name: value for name, value in options.items() if value is not None}
        for name in ("names", "variables", "derive"):
            if isinstance(given.get(name), str):
                given[name] = split_names(given[name])
        return LogOptions(**given)


def check_size(source: str, rows: int, channels: int) -> None:
    if channels > MAX_CHANNELS:
        raise UserError(f"{source} has {channels:,} columns; the limit is {MAX_CHANNELS:,}. Save fewer.")
    if rows * channels > MAX_VALUES:
        raise UserError(
            f"{source} holds {rows * channels:,} values; the limit is {MAX_VALUES:,}. Split it into files."
        )
