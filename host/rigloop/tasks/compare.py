"""Scores models side by side on a log that they were not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from rigloop.files import REPORT, PathLike, claim
from rigloop.logs import Log, LogKeywords, Sources, read_logs, sources_of, spell_out
from rigloop.models import scores
from rigloop.models.free_run import FreeRun, free_runs
from rigloop.system import System, load
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

Scores = dict[str, dict[str, float]]  # by output, and then by name
Model = System | PathLike
SENSITIVITY_ROWS = 20_000
ASTRAY_RANGES = 10  # a run further off than this would flatten the plots, and is not drawn


class Assessment(TypedDict):
    rows: int
    free_run: Scores
    one_step: Scores | None  # of a model that feeds its outputs back
    sensitivity: Scores  # to each input
    coverage: Scores  # of each interval


class Comparison(TypedDict):
    warmup: int
    models: dict[str, Assessment]


@spell_out
def compare(
    models: Model | Sequence[Model] | Mapping[str, Model],
    log: Sources,
    *,
    warmup: int = 0,
    band_hz: tuple[float, float] | None = None,
    report: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> Comparison:
    """Rows that set the state are not scored: the first `warmup` of a recording, and those after a gap."""
    logs = read_logs(log, **log_options)
    if band_hz and not 0 <= band_hz[0] < band_hz[1]:
        raise UserError(
            f"--band takes LOW,HIGH in Hz, with LOW under HIGH, not {band_hz[0]:g},{band_hz[1]:g}."
        )
    if not isinstance(models, Mapping):
        listed: Any = models if isinstance(models, list | tuple) else [models]
        models = {f"{i}: {m.kind}" if isinstance(m, System) else str(m): m for i, m in enumerate(listed, 1)}
    claim((report, REPORT), inputs=[*models.values(), *sources_of(logs)])
    results = {}
    traces = {}
    for label, model in models.items():
        results[label], traces[label] = _assess(load(model), logs, warmup, band_hz)
    if report:
        from rigloop.report.compare import comparison_page

        comparison_page(results, traces, ", ".join(sources_of(logs)), warmup).save(report)
    return {"warmup": warmup, "models": results}


def _scored_rows(run: FreeRun) -> list[Array]:
    """The inputs, the measured outputs, the free run and the one-step prediction."""
    system = run.system
    present = run.log.take(run.rows).span(system.output_names)
    steps = run.steps[present]
    if not steps.size:
        return []
    first = run.rows.start + present.start
    inputs = run.inputs[steps[0] : steps[-1] + 1]
    measured = replace(run, rows=slice(first, first + len(steps)), steps=steps - steps[0]).measured(
        len(steps)
    )
    ahead = system.one_step(inputs, measured) if system.feedback else measured
    scored = slice(max(run.warmup - present.start, 0), None)
    at_rows = (steps - steps[0])[scored]
    return [inputs[at_rows], measured[at_rows], run.outputs[present][scored], ahead[at_rows]]


def _assess(
    system: System, logs: Sequence[Log], warmup: int, band_hz: tuple[float, float] | None
) -> tuple[Assessment, dict[str, Any]]:
    parts = [part for log in logs for run in free_runs(system, log, warmup) if (part := _scored_rows(run))]
    inputs, measured, predicted, ahead = map(np.concatenate, zip(*parts, strict=True))
    if len(measured) < 8:
        raise UserError(f"{logs[0].source} has {len(measured)} rows after the warm-up. Lower --warmup.")
    names = system.output_names
    dt_s = logs[0].dt_s if logs[0].has_time else system.dt_s or 1.0
    with np.errstate(all="ignore"):
        errors = predicted - measured
        own = scores.correlations(errors, errors)
        crossed = scores.correlations(errors, inputs)
        found = scores.error_scores(measured, predicted) | {
            "spectral_error": scores.spectral_error(measured, predicted, dt_s, band_hz or (0, np.inf)),
            "residual_autocorrelation": np.abs(np.einsum("lii->li", own[1:])).max(axis=0),
            "residual_input_correlation": np.abs(crossed).max(axis=(0, 2), initial=0),
        }
    sensitivity = scores.sensitivities(system, max(parts, key=lambda p: len(p[0]))[0][:SENSITIVITY_ROWS])
    widths = system.validation.half_widths if system.validation else {}
    result: Assessment = {
        "rows": len(measured),
        "free_run": scores.by_output(names, found),
        "one_step": scores.by_output(names, scores.error_scores(measured, ahead))
        if system.feedback
        else None,
        "sensitivity": scores.by_output(names, dict(zip(system.input_names, sensitivity, strict=True))),
        "coverage": scores.by_output(
            names,
            {str(level): np.mean(np.abs(errors) <= w, axis=0) for level, w in widths.items()},
        ),
    }
    trace = {
        "names": names,
        "channels": system.outputs,
        "dt_s": dt_s,
        "measured": measured,
        "predicted": np.where(np.abs(errors) <= ASTRAY_RANGES * np.ptp(measured, axis=0), predicted, np.nan),
        "own": own,
        "crossed": crossed,
    }
    return result, trace
