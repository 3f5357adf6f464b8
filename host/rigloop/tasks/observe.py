"""From a model and a rig to a Kalman filter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.control.observer import Request, observed
from rigloop.control.settings import Settings
from rigloop.estimation.consistency import SETTLING_ROWS, Consistency, consistency
from rigloop.estimation.observed import Observed
from rigloop.files import MODEL, REPORT, PathLike, claim
from rigloop.logs import Log, LogKeywords, Sources, read_logs, sources_of, spell_out
from rigloop.logs.log import require_step
from rigloop.logs.lost_rows import even_stretches, interpolated
from rigloop.plants import PlantSource, load_designable
from rigloop.rig.load import RigSource, load_rig
from rigloop.system import System
from rigloop.system.calibration import calibration_rows
from rigloop.system.dynamics import Dynamics, Origin
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

FEWEST_ROWS = 100  # without a gap
MOST_ROWS = 20_000  # that the noise levels are fitted to
HELD_OUT = 0.3  # share of each piece, at its end


@spell_out
def observe(
    model: PlantSource,
    rig: RigSource,
    *,
    log: Sources | None = None,
    method: str | None = None,
    follow: Sequence[str] = (),
    load: Sequence[str] = (),
    bias: Sequence[str] = (),
    sensors: Sequence[str] = (),
    drift_s: float | None = None,
    deviations: bool = False,
    parameters: Mapping[str, float] | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **log_options: Unpack[LogKeywords],
) -> System:
    """A Kalman filter, from the rig's sensors and its last commands to an estimate of each state.

    `log` gives the noise levels and the delay. `method` is "linear" or "extended". `follow` names parameters,
    `load` actuators and `bias` sensors, each of which gets a state that may change by its own size in
    `drift_s`. `sensors` are those to read, where not all. `deviations` adds each estimate's standard
    deviation to the outputs. `parameters` are values for a known plant.
    """
    apparatus = load_rig(rig).apparatus
    settings = Settings.of(apparatus, {"parameters": parameters})
    logs = [] if log is None else read_logs(log, **log_options)
    if report and not logs:
        raise UserError("--report plots the filter on a log. Give one with --log.")
    claim((output, MODEL), (report, REPORT), inputs=[model, rig, *sources_of(logs)])
    request = Request(method, _names(follow), _names(load), _names(bias), _names(sensors), drift_s)
    with threadpool_limits(1):
        found = observed(load_designable(model, settings.parameters), apparatus, settings, request)
        pieces = _pieces(logs, found.filter.dynamics)
        if pieces:
            found = found.fitted(_training(pieces))
        step = found.step()
        checked = consistency(step, pieces, HELD_OUT) if pieces else None
    rows = calibration_rows(pieces) if pieces else found.typical_rows(seed)
    estimator = replace(found.system(step, deviations=deviations), calibration=rows)
    estimator = replace(estimator, info=_described(estimator, found, checked))
    if report and checked:
        from rigloop.report.estimation import estimator_page

        shown = found.system(step, deviations=found.whole.origin is not Origin.FITTED)
        estimator_page(estimator.info["summary"], shown, checked, pieces).save(report)
    if checked and checked.fault:
        raise CheckError(checked.fault, estimator.info["filter"])
    if output:
        estimator.save(output)
    return estimator


def _names(given: Sequence[str]) -> list[str]:
    """Each may be several, with commas."""
    entries = [given] if isinstance(given, str) else given
    return [*dict.fromkeys(name.strip() for entry in entries for name in entry.split(",") if name.strip())]


def _pieces(logs: Sequence[Log], dynamics: Dynamics) -> list[Array]:
    """The filter's inputs between gaps: each row's readings, and the commands of the row before."""
    channels = [*dynamics.outputs, *dynamics.inputs]
    pieces = []
    for log in logs:
        require_step(log, dynamics.dt_s, "the filter")
        for stretch in even_stretches(log.in_units(channels, "the rig"), [each.name for each in channels]):
            readings, commands = np.hsplit(interpolated(stretch.values), [len(dynamics.outputs)])
            pieces.append(np.hstack([readings, np.pad(commands[:-1], ((1, 0), (0, 0)))]))
    pieces = [piece for piece in pieces if len(piece) >= FEWEST_ROWS]
    if logs and not pieces:
        raise UserError(f"{logs[0].source} has no {FEWEST_ROWS} rows without a gap. Record for longer.")
    return pieces


def _training(pieces: Sequence[Array]) -> list[Array]:
    share = min(1 - HELD_OUT, MOST_ROWS / sum(map(len, pieces)))
    return [piece[: max(round(share * len(piece)), 2 * SETTLING_ROWS)] for piece in pieces]


def _described(estimator: System, found: Observed, checked: Consistency | None) -> dict[str, object]:
    dynamics = found.filter.dynamics
    noise = found.filter.noise
    sensor_noise = dict(zip(dynamics.output_names, np.sqrt(noise.sensor_variances).tolist(), strict=True))
    disturbances = np.sqrt(np.diag(found.filter.process_covariance()))
    facts: dict[str, object] = {
        "method": found.method,
        "states": dynamics.state_names,
        "sensor_noise": sensor_noise,
        "process_noise": dict(zip(dynamics.state_names, disturbances.tolist(), strict=True)),
        "delay": noise.delay,
        "noise_from": "log" if checked else "assumed",
    }
    path = f"from {', '.join(estimator.input_names)} to {', '.join(estimator.output_names)}"
    lines = [
        f"{'An extended' if found.method == 'extended' else 'A linear'} Kalman filter, {path}.",
        f"Sensor noise: {', '.join(f'{name} {each:.3g}' for name, each in sensor_noise.items())}. "
        f"Delay: {noise.delay:g} samples.",
    ]
    if checked:
        facts["held_out"] = checked.as_dict(dynamics.output_names)
        lines += checked.lines(dynamics.output_names)
    else:
        lines.append(
            "Its noise levels are assumed, and it has seen no data. Give a log of the rig with --log."
        )
    return {"filter": facts, "summary": "\n".join(lines)}
