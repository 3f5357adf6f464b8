"""A model run on a log, in the model's units and at its own step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rigloop.logs import Log
from rigloop.logs.log import require_step
from rigloop.logs.lost_rows import Stretch, even_stretches, interpolated
from rigloop.models.wrapping import unwrapped
from rigloop.system import System
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

DEFAULT_WARMUP_ROWS = 20  # after a gap, for a model that does not say how many it needs


@dataclass(frozen=True)
class FreeRun:
    """Over the rows of a log from one gap to the next."""

    system: System
    log: Log
    rows: slice
    steps: Array  # of the model, at each of those rows; it also steps through rows that were lost
    inputs: Array  # at every step
    warmup: int  # of the rows, that are not to be scored

    @property
    def outputs(self) -> Array:
        """At the log's rows."""
        is_set = self.warmup and (self.system.feedback or self.system.estimated)
        outputs = self.system.simulate(self.inputs, self.measured(self.warmup) if is_set else None)
        return outputs if len(outputs) == len(self.steps) else outputs[self.steps]

    def measured(self, count: int) -> Array:
        """The outputs at every step of the first `count` rows, as the model's are to be compared with."""
        system = self.system
        steps = self.steps[:count]
        known = [i for i, name in enumerate(system.output_names) if name not in system.unmeasured]
        rows = slice(self.rows.start, self.rows.start + len(steps))
        values = np.zeros((steps[-1] + 1, len(system.outputs)))
        values[:, known] = np.nan
        values[steps[:, None], known] = self.log.columns([system.output_names[i] for i in known], rows)
        values = unwrapped(interpolated(values), [each.turn for each in system.outputs])
        if system.output_filter is None:
            return values
        return np.asarray(Tape(system.output_filter, lanes=1).run(values[None]).outputs[0, :])


def as_model_reads(system: System, log: Log) -> Log:
    """In the model's units. A log at another rate is refused, unless that makes no difference."""
    if system.dt_s and _has_memory(system, log):
        require_step(log, system.dt_s, "the model")
    return log.in_units([*system.sources, *system.inputs, *system.outputs], "the model")


def free_runs(system: System, log: Log, warmup: int) -> Iterator[FreeRun]:
    """The model starts again after each gap, since nothing is known of what happened in it."""
    if warmup < 0:
        raise UserError(f"--warmup counts rows, and cannot be {warmup}.")
    log = as_model_reads(system, log)
    for number, stretch in enumerate(_stretches(system, log)):
        rows = stretch.rows
        count = max(warmup, _restart_rows(system, log, rows.start)) if number else max(warmup - rows.start, 0)
        inputs = interpolated(stretch.values)
        if system.lagged:
            inputs = np.where(
                np.isin(system.input_names, system.lagged), np.pad(inputs[:-1], ((1, 0), (0, 0))), inputs
            )
        yield FreeRun(system, log, rows, stretch.steps, inputs, count)


def _has_memory(system: System, log: Log) -> bool:
    return not system.is_static or log.depends_on_step(system.input_names + system.output_names)


def _stretches(system: System, log: Log) -> list[Stretch]:
    if _has_memory(system, log):
        return even_stretches(log, system.input_names)
    rows = log.span(system.input_names)
    return [Stretch(log.columns(system.input_names, rows), rows, np.arange(rows.stop - rows.start))]


def _restart_rows(system: System, log: Log, row: int) -> int:
    if system.is_static:
        return 0
    lacking = [name for name in system.output_names if name not in log and name not in system.unmeasured]
    if lacking and (system.feedback or system.estimated):
        raise UserError(
            f"{log.place(row)} follows a gap in time, after which the model's state is unknown, and the log "
            f"has no {lacking[0]!r} to set it from. Run each part by itself, with --rows."
        )
    return system.validation.warmup_rows if system.validation else DEFAULT_WARMUP_ROWS
