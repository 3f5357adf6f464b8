"""Scores models side by side on a log that they were not fitted to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rigloop.files import PathLike, refuse_overwriting
from rigloop.logs import Log, Sources, read_logs
from rigloop.models import scores
from rigloop.system import System, load
from rigloop.tasks.predict import comparable, free_run
from rigloop_codegen.errors import UserError

Model = System | PathLike
SENSITIVITY_ROWS = 20_000
ASTRAY_RANGES = 10  # a run further off than this would flatten the plots, and is not drawn


def compare(
    models: Model | Sequence[Model] | Mapping[str, Model],
    log: Sources,
    *,
    warmup: int = 0,
    band: tuple[float, float] | None = None,
    report: PathLike | None = None,
    **log_options: Any,
) -> dict[str, Any]:
    """For each model: `free_run` scores, and `one_step` scores if it feeds its outputs back.

    The first `warmup` rows of each recording set the state and are not scored. `band` is in Hz.
    """
    logs = read_logs(log, **log_options)
    refuse_overwriting([report], [each.source for each in logs])
    if band and not 0 <= band[0] < band[1]:
        raise UserError(f"--band takes LOW,HIGH in Hz, with LOW under HIGH, not {band[0]:g},{band[1]:g}.")
    if not isinstance(models, Mapping):
        listed: Any = models if isinstance(models, list | tuple) else [models]
        models = {f"{i}: {m.kind}" if isinstance(m, System) else str(m): m for i, m in enumerate(listed, 1)}
    results, traces = {}, {}
    for label, model in models.items():
        results[label], traces[label] = _assess(load(model), logs, warmup, band)
    if report:
        from rigloop.report.compare import comparison_page

        comparison_page(results, traces, ", ".join(dict.fromkeys(each.source for each in logs)), warmup).save(
            report
        )
    return {"warmup": warmup, "models": results}


def _assess(
    system: System, logs: Sequence[Log], warmup: int, band_hz: tuple[float, float] | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    parts = []
    for log in logs:
        rows = log.span(system.input_names + system.output_names)
        u, y = (
            log.columns(system.input_names, rows),
            comparable(system, log.columns(system.output_names, rows)),
        )
        ahead = system.one_step(u, y) if system.feedback else y
        scored = slice(max(warmup - rows.start, 0), None)
        parts.append([values[scored] for values in (u, y, free_run(system, log, warmup)[rows], ahead)])
    inputs, measured, predicted, ahead = map(np.concatenate, zip(*parts, strict=True))
    if len(measured) < 8:
        raise UserError(f"{logs[0].source} has {len(measured)} rows after the warm-up. Lower --warmup.")
    names, dt_s = system.output_names, logs[0].dt_s if logs[0].has_time else system.dt_s or 1.0
    with np.errstate(all="ignore"):
        errors = predicted - measured
        own, crossed = scores.correlations(errors, errors), scores.correlations(errors, inputs)
        found = scores.error_scores(measured, predicted) | {
            "spectral_error": scores.spectral_error(measured, predicted, dt_s, band_hz or (0, np.inf)),
            "residual_autocorrelation": np.abs(np.einsum("lii->li", own[1:])).max(axis=0),
            "residual_input_correlation": np.abs(crossed).max(axis=(0, 2), initial=0),
        }
    sensitivity = scores.sensitivities(system, max(parts, key=lambda p: len(p[0]))[0][:SENSITIVITY_ROWS])
    result = {
        "rows": len(measured),
        "free_run": scores.by_output(names, found),
        "one_step": scores.by_output(names, scores.error_scores(measured, ahead))
        if system.feedback
        else None,
        "sensitivity": scores.by_output(names, dict(zip(system.input_names, sensitivity, strict=True))),
        "coverage": scores.by_output(
            names,
            {
                level: np.mean(np.abs(errors) <= w, axis=0)
                for level, w in system.info.get("intervals", {}).items()
            },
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
