"""A model's free run on a log."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rigloop.files import PathLike
from rigloop.logs import Log, Sources, read_logs, write_csv
from rigloop.logs.log import require_step, require_units
from rigloop.logs.table import name_and_unit
from rigloop.logs.write import LOST_BEFORE, unguarded
from rigloop.system import System, load
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array


def predict(
    model: System | PathLike,
    log: Sources,
    *,
    warmup: int = 0,
    interval: float | None = None,
    output: PathLike | None = None,
    **log_options: Any,
) -> dict[str, Array]:
    """A column for each output, with a row for each row of the log, after "time" if the log has one.

    Measured outputs are read in the first `warmup` rows of each recording only. `interval` is a level such
    as 0.9, and adds the columns NAME_low and NAME_high.
    """
    system, logs = load(model), read_logs(log, **log_options)
    if output:
        _require_replaceable(Path(output), system, logs)
    widths = [] if interval is None else interval_width(system, interval)
    runs = [free_run(system, each, warmup) for each in logs]
    for each, run in zip(logs, runs, strict=True):
        rows = each.span(system.input_names)
        if not (finite := np.isfinite(run[rows]).all(axis=1)).all():
            row = rows.start + int(finite.argmin())
            when = f" ({each.time_s[row]:.6g} s)" if each.has_time else ""
            raise CheckError(f"The model diverges at {each.place(row)}{when}: its outputs are not finite.")
    values = np.concatenate(runs)
    columns = (
        {"time": np.concatenate([each.time_s for each in logs])} if all(e.has_time for e in logs) else {}
    )
    columns |= dict(zip(system.output_names, values.T, strict=True))
    for name, column, width in zip(system.output_names, values.T, widths, strict=False):
        columns |= {f"{name}_low": column - width, f"{name}_high": column + width}
    if output:
        write_csv(output, list(columns), np.column_stack(list(columns.values())))
    return columns


def _require_replaceable(path: Path, system: System, logs: Sequence[Log]) -> None:
    """An earlier prediction is. It has `write_csv`'s numbers, and neither inputs nor the mark of a run."""
    if not (path.is_file() and path.stat().st_size):
        return
    with path.open(encoding="utf-8", errors="replace") as file:
        header, row = (file.readline(100_000) for _ in range(2))
    names = {name_and_unit(unguarded(field))[0] for field in next(csv.reader([header]))}
    try:
        is_ours = all(repr(float(cell)) == cell for cell in row.strip().split(","))
    except ValueError:
        is_ours = False
    is_recording = LOST_BEFORE in names or (system.inputs and names.issuperset(system.input_names))
    if is_recording or not is_ours or path.resolve() in {Path(log.source).resolve() for log in logs}:
        raise UserError(f"{path} is no earlier prediction, and is never overwritten. Choose another name.")


def free_run(system: System, log: Log, warmup: int) -> Array:
    """outputs[rows, outputs]. They are NaN in the leading and trailing rows where an input has no value."""
    if warmup < 0:
        raise UserError(f"--warmup counts rows, and cannot be {warmup}.")
    require_units(log, (*system.inputs, *system.outputs), "the model")
    if system.dt_s and not system.is_static:
        require_step(log, system.dt_s, "the model")
    rows = log.span(system.input_names)
    inputs = log.columns(system.input_names, rows)
    leading = None
    if warmup > rows.start and (system.feedback or system.estimated):
        names, unmeasured = system.output_names, system.info.get("unmeasured", ())
        known = np.array([name not in unmeasured for name in names])
        head = log.columns([name for name in names if name not in unmeasured], slice(rows.start, warmup))
        leading = comparable(system, head @ np.eye(len(names))[known])
    outputs = np.full((len(log), len(system.outputs)), np.nan)
    outputs[rows] = system.simulate(inputs, leading)
    return outputs


def comparable(system: System, measured: Array) -> Array:
    """Measured outputs, through the filter that the model was fitted behind, if there was one."""
    if "measured" not in system.companions:
        return measured
    return Tape(system.companions["measured"], lanes=1).run(measured[None]).outputs[0, :]


def interval_width(system: System, level: float) -> list[float]:
    widths = system.info.get("intervals", {})
    if str(level) not in widths:
        known = f"The levels are {', '.join(widths)}." if widths else "Only `fit` gives a model intervals."
        raise UserError(f"The model has no interval at the level {level}. {known}")
    return list(widths[str(level)])
