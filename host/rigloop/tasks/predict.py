"""A model's free run on a log."""

from typing import Unpack

import numpy as np

from rigloop.files import PREDICTION, PathLike, claim, writing
from rigloop.logs import Log, LogKeywords, Sources, read_logs, sources_of, spell_out, write_csv
from rigloop.models.free_run import free_runs
from rigloop.system import Channel, System, load
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array


@spell_out
def predict(
    model: System | PathLike,
    log: Sources,
    *,
    warmup: int = 0,
    interval: float | None = None,
    output: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> dict[str, Array]:
    """A column for each output, with a row for each row of the log, after "time" if the log has one.

    Measured outputs are read only in the first `warmup` rows of a recording, and just after a gap.
    `interval` is a level such as 0.9, and adds the columns NAME_low and NAME_high.
    """
    system = load(model)
    logs = read_logs(log, **log_options)
    claim((output, PREDICTION), inputs=[model, *sources_of(logs)])
    widths = () if interval is None else _half_widths(system, interval)
    values = np.concatenate([_outputs(system, each, warmup) for each in logs])
    columns = {}
    if all(each.has_time for each in logs):
        columns["time"] = np.concatenate([each.time_s for each in logs])
    columns |= dict(zip(system.output_names, values.T, strict=True))
    for name, column, width in zip(system.output_names, values.T, widths, strict=False):
        columns |= {f"{name}_low": column - width, f"{name}_high": column + width}
    if output:
        headers = {each.name: str(each) for each in system.outputs if _is_in_other_unit(each, logs[0])}
        with writing(output, PREDICTION) as temporary:
            names = [headers.get(name, name) for name in columns]
            write_csv(temporary, names, np.column_stack(list(columns.values())))
    return columns


def _is_in_other_unit(channel: Channel, log: Log) -> bool:
    return log.unit(channel.name) not in ("", channel.unit)


def _outputs(system: System, log: Log, warmup: int) -> Array:
    """NaN in the rows, at the ends and around gaps, where an input has no value."""
    outputs = np.full((len(log), len(system.outputs)), np.nan)
    for run in free_runs(system, log, warmup):
        outputs[run.rows] = run.outputs
        if not (finite := np.isfinite(run.outputs).all(axis=1)).all():
            row = run.rows.start + int(finite.argmin())
            when = f" ({log.time_s[row]:.6g} s)" if log.has_time else ""
            raise CheckError(f"The model diverges at {log.place(row)}{when}: its outputs are not finite.")
    return outputs


def _half_widths(system: System, level: float) -> tuple[float, ...]:
    widths = system.validation.half_widths if system.validation else {}
    if level not in widths:
        levels = ", ".join(map(str, widths))
        known = f"The levels are {levels}." if widths else "Only `fit` gives a model intervals."
        raise UserError(f"The model has no interval at the level {level}. {known}")
    return widths[level]
