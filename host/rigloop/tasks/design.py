"""From a model to a controller, and how robust that controller is."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from rigloop.control.candidate import Candidate
from rigloop.control.description import describe, success_text
from rigloop.control.recovery import DOWN
from rigloop.control.segments import without_segments
from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.control.synthesis import synthesise
from rigloop.files import CONTROLLER, REPORT, PathLike, claim
from rigloop.logs import Sources, read_logs, sources_of
from rigloop.loop import monte_carlo as trials
from rigloop.loop.envelope import BREAKS
from rigloop.loop.monte_carlo import Robustness, design_of
from rigloop.loop.task import Task
from rigloop.loop.uncertainty import SPREAD
from rigloop.plants import Designable, PlantSource, load_designable
from rigloop.rig.load import RigSource, load_rig
from rigloop.rig.rig import Rig
from rigloop.system import System, load
from rigloop.system.calibration import calibration_rows
from rigloop.system.linear import Linear
from rigloop.tasks.budget import check_board
from rigloop.tasks.progress import progress_bar
from rigloop.units import match
from rigloop_codegen.errors import CheckError, UserError

LEAST_SUCCESS = 0.5
MOST_BREAKING = 0.1  # share of the runs that may break a constraint
TUNING_RUNS = 64


def design(
    model: PlantSource,
    rig: RigSource,
    *,
    method: str | None = None,
    integral: bool | None = None,
    weights: Mapping[str, float] | None = None,
    constraints: Mapping[str, tuple[float, float]] | None = None,
    rate_limits: Mapping[str, float] | None = None,
    noise: Mapping[str, float] | None = None,
    tolerance: Mapping[str, float] | None = None,
    channels: Mapping[str, str] | None = None,
    parameters: Mapping[str, float] | None = None,
    delay_s: float | None = None,
    duration_s: float | None = None,
    uncertainty: float | None = None,
    recover: bool | None = None,
    refit: Sources | None = None,
    runs: int = 256,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
) -> System:
    """A controller that takes the rig from `[start]` to `[goal]` and holds it there.

    `model` is a model, a plant or a built-in plant's name. The keywords from `method` to `recover`
    override the keys of `[design]`. `refit` are logs that a known plant's parameters are first fitted to.
    The result's `info["design"]` has its poles, margins and Monte Carlo success.
    """
    described = load_rig(rig)
    apparatus = described.apparatus
    overrides = {
        "method": method,
        "integral": integral,
        "weights": weights,
        "constraints": constraints,
        "rate_limits": rate_limits,
        "noise": noise,
        "tolerance": tolerance,
        "channels": channels,
        "parameters": parameters,
        "delay_s": delay_s,
        "duration_s": duration_s,
        "uncertainty": uncertainty,
        "recover": recover,
    }
    settings = Settings.of(apparatus, overrides)
    task = settings.task(apparatus)
    if not task.goal or not task.actuators:
        raise UserError("The rig needs an actuator and a [goal], such as theta = 3.14159265. Add them.")
    logs = [] if refit is None else read_logs(refit)
    claim((output, CONTROLLER), (report, REPORT), inputs=[model, rig, *sources_of(logs)])
    source = load_designable(model, settings.parameters)
    _refuse_extrapolation(source, task, settings)
    task = _with_logged_noise(task, source, settings)

    with threadpool_limits(1), progress_bar("Designing") as progress:
        if logs:
            from rigloop.control.refit import refit as refitted

            source = replace(source, equations=refitted(source.equations, task, settings, logs))
        controller, chosen, setup = synthesise(source, task, settings, seed, progress)
        if settings.recover and DOWN not in controller.graph.by_name:
            raise UserError("--recover is for --method lqr, where an angle is swung from [start] to [goal].")
        controller, robustness = assessed(
            controller, chosen, setup, described, runs, seed, was_refitted=bool(logs)
        )

    if report:
        from rigloop.report.control import design_page

        design_page(controller, chosen, robustness, task).save(report)
    _require_success(controller, robustness, LEAST_SUCCESS)
    if output:
        controller.save(output)
    return controller


def designed(
    source: Designable, rig: Rig, task: Task, settings: Settings, seed: int, least_success: float
) -> System:
    """As `design`, for a caller that will try the result on the rig."""
    controller, robustness = assessed(
        *synthesise(source, task, settings, seed, lambda share: None), rig, seed=seed
    )
    _require_success(controller, robustness, least_success)
    return controller


def assessed(
    controller: System,
    chosen: Candidate,
    setup: Setup,
    rig: Rig,
    runs: int = TUNING_RUNS,
    seed: int = 0,
    *,
    was_refitted: bool = False,
) -> tuple[System, Robustness]:
    """With its description and its typical inputs. It must fit the rig's board."""
    try:
        check_board(rig, controller)
    except CheckError:
        if (smaller := without_segments(controller)) is controller:
            raise
        check_board(rig, controller := smaller)
    task = replace(setup.task, sensors=setup.all_sensors)
    robustness = trials.monte_carlo(controller, task, runs, seed)
    info = describe(controller, chosen, setup, robustness, was_refitted=was_refitted)
    readings = np.column_stack([robustness.nominal[name] for name in controller.input_names])
    # The nominal run never surprises the observer, as a start that is a little off does.
    readings[0] += [SPREAD.start * task.tolerance(name) for name in controller.input_names]
    return replace(controller, info=info, calibration=calibration_rows([readings])), robustness


def _require_success(controller: System, robustness: Robustness, least: float) -> None:
    breaking = sum(count for cause, count in robustness.failures.items() if BREAKS in cause)
    if breaking > MOST_BREAKING * robustness.runs:
        is_mpc = "mpc" in controller.info["design"]
        raise CheckError(
            f"The best controller does not keep its constraints. {success_text(controller, robustness)} "
            + ("Widen them, or identify the rig better." if is_mpc else "Use --method mpc."),
            controller.info["design"],
        )
    if robustness.rate < least:
        raise CheckError(
            f"The best controller is not safe to use. {success_text(controller, robustness)} Identify the "
            "rig better, or ease the goal.",
            controller.info["design"],
        )


def monte_carlo(
    controller: System | PathLike,
    rig: RigSource,
    runs: int = 1000,
    *,
    seconds: float | None = None,
    uncertainty: float | None = None,
    seed: int = 0,
    jobs: int = -1,
) -> Robustness:
    """Closed-loop runs against the model that the controller was designed from.

    Inside `joblib.parallel_config(backend="dask")` they run on that cluster, with the same result.
    """
    apparatus = load_rig(rig).apparatus
    settings = Settings.of(apparatus, {"uncertainty": uncertainty})
    system = load(controller)
    tried = design_of(system)
    if settings.uncertainty is not None:
        tried = replace(tried, uncertainty=settings.uncertainty)
    if seconds:
        tried = replace(tried, seconds=seconds)
    return trials.monte_carlo(replace(system, design=tried), settings.task(apparatus), runs, seed, jobs)


def linearise(
    model: PlantSource,
    dt_s: float | None = None,
    state: ArrayLike | None = None,
    inputs: ArrayLike | None = None,
) -> Linear:
    """The sampled model about a state and inputs, less dry friction and dead bands."""
    source = load_designable(model).model
    if not (step_s := dt_s or source.own_step_s):
        raise UserError("This model has no sample time. Give dt_s.")
    dynamics = source.dynamics(step_s, smooth=True)
    x = dynamics.default_state if state is None else np.asarray(state, dtype=np.float64)
    u = np.zeros(len(dynamics.inputs)) if inputs is None else np.asarray(inputs, dtype=np.float64)
    if (x.shape, u.shape) != (dynamics.default_state.shape, (len(dynamics.inputs),)):
        raise UserError(
            f"The state needs a value for each of {dynamics.state_names}, and the inputs for "
            f"{dynamics.input_names}."
        )
    return dynamics.linearise(x, u)


def _with_logged_noise(task: Task, source: Designable, settings: Settings) -> Task:
    """For each sensor whose noise `[design]` does not give. What was logged includes the rounding."""
    logged = {own.name: (own, noise) for own, noise in zip(source.model.outputs, source.noise, strict=False)}
    sensors = []
    for sensor in task.sensors:
        name = settings.channels.get(sensor.name, sensor.name)
        if name in logged and sensor.name not in settings.noise:
            own, deviation = logged[name]
            noise = sensor.noise_within(deviation * match(own, "The model", sensor, "the rig").gain)
            sensors.append(replace(sensor, noise=max(noise, sensor.noise)))
        else:
            sensors.append(sensor)
    return replace(task, sensors=tuple(sensors))


def _refuse_extrapolation(source: Designable, task: Task, settings: Settings) -> None:
    """Over a small swing a wrong potential fits as well as the right one, and upright may look stable."""
    rig_names = {theirs: ours for ours, theirs in settings.channels.items()}
    for channel in source.model.outputs:
        name = rig_names.get(channel.name, channel.name)
        if channel.name not in source.unexcited or name not in task.goal:
            continue
        low, high = source.unexcited[channel.name]
        goal = match(task.channels[name], "The rig", channel, "the model")(task.goal[name])
        if not 2 * low - high <= goal <= 2 * high - low:
            raise CheckError(
                f"{channel.name} was too little excited in the log, so the model says nothing of the goal at "
                f"{goal:.3g}. Record again with a larger excitation."
            )
