"""Finds a table's time column, and its unit."""

import re

import numpy as np

from rigloop.logs.options import LogOptions
from rigloop.logs.table import SECONDS, Column, Table, name_and_unit
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

TIME_WORDS = "time|timestamp|t|zeit|zeitt|temps|tiempo|tempo|elapsed|elapsedtime|xvalue"
UNIT_WORDS = "|".join(sorted(SECONDS, key=len, reverse=True))
TIME_NAME = re.compile(rf"(?:{TIME_WORDS})(?:in)?({UNIT_WORDS})?")
COUNTERS = ("millis", "micros", "ms", "us", "seconds", "secs", "sec", "milliseconds", "microseconds")
SPREADSHEET_DAYS = (36_500, 73_000)  # the years 2000 to 2099
EPOCH_S = (1e9, 4e9)  # Unix times from 2001 to 2096
SHORTEST_MICROS_STEP = 100


def find_time(table: Table, options: LogOptions) -> tuple[Column | None, Array | None]:
    """The column that holds the time, if one does, and the rows' times in seconds, if they are known."""
    column = None if options.time == "none" else time_column(table, options.time)
    if column is not None:
        return column, column.values * _seconds_a_unit(table, column, options)
    constants = {name.lower(): value for name, value in table.constants.items() if value > 0}
    stored_s = constants.get("dt") or constants.get("ts") or ("fs" in constants and 1 / constants["fs"])
    if table.stamps_s is not None and options.dt is None:
        return None, table.stamps_s
    step_s = options.dt or stored_s
    return None, step_s * np.arange(len(table.columns[0].values), dtype=np.float64) if step_s else None


def time_column(table: Table, wanted: str | None) -> Column | None:
    if wanted is None:
        ranked = [(rank, i) for i, column in enumerate(table.columns) if (rank := _rank(column)) is not None]
        return table.columns[min(ranked)[1]] if ranked else None
    for column in table.columns:
        if wanted in (column.header, name_and_unit(column.header)[0]):
            return column
    headers = [column.header for column in table.columns]
    raise UserError(f"{table.source} has no time column {wanted!r}. {suggest(wanted, headers)}")


def _rank(column: Column) -> int | None:
    """How surely a column is the time: 0 is surest."""
    name, unit = name_and_unit(column.header)
    unit, word = (column.unit or unit).lower(), _squeezed(name)
    # T is as often a temperature or a torque, and Ts a sample time, so these must also rise.
    doubtful = name in ("T", "Ts", "ts", "TS", "Th", "th") or word in COUNTERS
    if TIME_NAME.fullmatch(word) and not doubtful and (word != "t" or not unit or unit in SECONDS):
        return 0
    named = doubtful or "time" in word or "stamp" in word
    if (column.is_clock or unit in SECONDS or (named and not unit)) and (np.diff(column.values) > 0).all():
        return None if name.lower() == "th" else 1
    return 2 if column.is_clock and len(np.unique(column.values)) > len(column.values) / 100 + 2 else None


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _seconds_a_unit(table: Table, column: Column, options: LogOptions) -> float:
    name, unit = name_and_unit(column.header)
    match = TIME_NAME.fullmatch(_squeezed(name))
    last_word = re.split(r"[\W_]+", name.lower().rstrip("()"))[-1]
    in_name = (match and match[1]) or (last_word if last_word in SECONDS else "")
    if unit := "s" if column.is_clock else (options.time_unit or column.unit or unit or in_name):
        if unit.lower() not in SECONDS:
            raise UserError(
                f"{table.source}: the time unit {unit!r} is unknown. Pass --time-unit s, ms, us or ns."
            )
        return SECONDS[unit.lower()]
    stamps = column.values[np.isfinite(column.values)]
    if len(stamps) < 2:
        return 1.0
    steps = np.diff(stamps)
    step = np.median(steps)
    for seconds in (1.0, 1e-3, 1e-6, 1e-9):
        # After 17 minutes, micros() is as large as a Unix time, but it takes far larger steps.
        if EPOCH_S[0] < stamps[0] * seconds < EPOCH_S[1] and (seconds < 1 or step < SHORTEST_MICROS_STEP):
            return seconds
    if (
        SPREADSHEET_DAYS[0] < stamps[0] < SPREADSHEET_DAYS[1]
        and _is_round(86400 * step)
        and not _is_round(step)
    ):
        raise UserError(
            f"{table.source}: {column.header!r} starts at {stamps[0]:.9g}, as a spreadsheet's date does. "
            "Pass --time-unit days, or --time-unit s."
        )
    if (stamps % 1 == 0).all() and step > 0 and (step > 1 or stamps[0] > 1):
        is_free_running = step > 1 and (stamps[0] not in (0, step) or np.mean(steps != step) > 0.02)
        if options.dt and np.isclose(options.dt / step, [1.0, 1e-3, 1e-6], atol=0).any():
            return float(options.dt / step)
        if is_free_running or (column.is_count and step >= 5):  # as millis() gives
            raise UserError(
                f"{table.source}: {column.header!r} counts whole numbers, {step:g} a row, with no unit. "
                "Pass --time-unit s, ms, us or ns."
            )
        table.notes.append(f"{column.header!r} has no unit and is read as seconds; see --time-unit.")
    return 1.0


def _is_round(value: float) -> bool:
    return bool(abs(float(f"{value:.2g}") - value) < 1e-3 * value)
