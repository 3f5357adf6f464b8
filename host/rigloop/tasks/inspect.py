"""What a log holds, and what looks wrong in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict, Unpack

import numpy as np

from rigloop.files import REPORT, PathLike, claim
from rigloop.logs import Log, LogKeywords, Sources, sources_of, spell_out
from rigloop.logs.log import median_step_s
from rigloop.logs.read import read_quietly
from rigloop.logs.write import LOST_BEFORE, write_csv
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

UNEVEN_SHARE = 0.1  # of the steps, that are off by over half
MAY_WRAP = re.compile(r"(rad|deg|°|count|tick|step|turn|rev).*|", re.IGNORECASE)  # units


class Statistics(TypedDict):
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    unit: str
    missing: int


class Inspection(TypedDict):
    rows: int
    recordings: int
    dt: float | None  # the median step, in seconds
    duration_s: float | None
    channels: dict[str, Statistics]
    warnings: list[str]


@spell_out
def inspect(
    log: Sources,
    *,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> Inspection:
    """`output` gets the log as plain CSV, which every command reads with no options."""
    logs = read_quietly(log, **log_options)
    claim((report, REPORT), inputs=sources_of(logs))
    units = {name: unit for each in logs for name, unit in each.units.items()}
    timed = [each for each in logs if each.has_time]
    result: Inspection = {
        "rows": sum(map(len, logs)),
        "recordings": len(logs),
        "dt": median_step_s(timed) if timed else None,
        "duration_s": sum(float(np.ptp(each.time_s)) for each in timed) if timed else None,
        "channels": {name: _statistics(_joined(logs, name), unit) for name, unit in units.items()},
        "warnings": list(dict.fromkeys(_warnings(logs, units))),
    }
    if output:
        _save(logs, output)
    if report:
        from rigloop.report.logs import log_page

        log_page(logs, result).save(report)
    return result


def _save(logs: Sequence[Log], output: PathLike) -> None:
    from rigloop.link.recording import check_new_log

    if len(logs) > 1:
        raise UserError(f"-o takes one recording, and there are {len(logs)}. Pick one with --rows.")
    (log,) = logs
    names = ["time [s]"] * log.has_time + [str(log.channel(name)) for name in log.names]
    columns = [log.time_s] if log.has_time else []
    write_csv(check_new_log(output), names, np.column_stack([*columns, *log.channels.values()]))


def _joined(logs: Sequence[Log], name: str) -> Array:
    return np.concatenate([log.channels[name] for log in logs if name in log.channels])


def _statistics(values: Array, unit: str) -> Statistics:
    known = values[np.isfinite(values)]
    low, high, mean, std = (
        float(f(known)) if known.size else None for f in (np.min, np.max, np.mean, np.std)
    )
    return {
        "min": low,
        "max": high,
        "mean": mean,
        "std": std,
        "unit": unit,
        "missing": len(values) - len(known),
    }


def _warnings(logs: Sequence[Log], units: Mapping[str, str]) -> Iterator[str]:
    for log in logs:
        yield from log.notes
        yield from _time_warnings(log)
    for name, unit in units.items():
        values = _joined(logs, name)
        known = values[np.isfinite(values)]
        if len(known) < len(values):
            log = next(log for log in logs if not np.isfinite(log.channels.get(name, 0)).all())
            first = log.place(int(np.isfinite(log[name]).argmin()))
            count = len(values) - len(known)
            yield f"{name!r} is missing (NaN) or infinite in {count:,} rows, first at {first}."
        if name == LOST_BEFORE:
            yield from [f"The link lost {known.sum():,.0f} rows."] * bool(known.any())
        elif len(known) > 1 and not np.ptp(known):
            yield f"{name!r} is constant."
        elif len(logs) == 1 and len(known) > 20:
            yield from _shape_warnings(name, unit, known)


def _time_warnings(log: Log) -> Iterator[str]:
    if not log.has_time:
        yield "There is no time column. Name it with --time, or give the step with --dt."
        return
    steps = np.diff(log.time_s)
    if (gaps := log.gaps()).size:
        yield f"Gaps in time: {len(gaps):,}, of up to {steps.max():.3g} s, from {log.place(gaps[0])}."
    if np.mean(np.abs(steps / log.dt_s - 1) > 0.5) > UNEVEN_SHARE:
        yield f"The steps are uneven, from {steps.min():.3g} to {steps.max():.3g} s. Consider --resample."


def _shape_warnings(name: str, unit: str, values: Array) -> Iterator[str]:
    span, steps = np.ptp(values), np.abs(np.diff(values))
    if MAY_WRAP.fullmatch(unit) and steps.max() > 0.9 * span and 0 < np.median(steps) < 0.05 * span:
        yield f"{name!r} wraps around. If it is an angle in radians, use unwrap({name})."
    levels = len(np.unique(values[:: len(values) // 5000 + 1]))
    for end in (values.min(), values.max()):
        if end != 0 and levels > 50 and (share := np.mean(values == end)) > 0.02:
            yield f"{name!r} sits at its extreme, {end:.6g}, in {share:.0%} of the rows. It may be saturated."
