"""A model matched to a rig's sensors, as the Kalman filter that a user asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.linear import hidden_mode
from rigloop.control.pairing import matched
from rigloop.control.settings import Settings
from rigloop.control.setup import delay_of, start_of, step_of, trim
from rigloop.estimation.augmented import ByEuler, for_filter, undriven, unseen, with_parameter_states
from rigloop.estimation.extended import Filter, Noise, about
from rigloop.estimation.noise import assumed_sources
from rigloop.estimation.observed import MOST_STATES, Observed
from rigloop.loop.task import Task
from rigloop.plants import Designable
from rigloop.rig import Apparatus
from rigloop.system.dynamics import Dynamics, Origin
from rigloop.system.equations import Equations
from rigloop.system.linear import Linear
from rigloop.system.matching import Matched
from rigloop.system.motion import DynamicModel
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.operations import Array

METHODS = ("linear", "extended")


@dataclass(frozen=True)
class Doubts:
    """Standard deviations at the start."""

    parameter: float = 0.5  # share of its value
    load: float = 0.3  # share of half the actuator's range
    bias: float = 0.2  # share of the sensor's scale
    sensor: float = 1e-3  # likewise: its noise, where the rig gives none
    state_steps: float = 30.0  # times what the assumed disturbances do to a state in a step
    drift_steps: int = 300_000  # in which a parameter, load or bias may change by its doubt
    least_parameter: float = 0.05  # share of its value; it keeps its sign
    most_linear_states: int = 80


DOUBTS = Doubts()


@dataclass(frozen=True)
class Request:
    method: str | None
    follow: Sequence[str]  # parameters
    loads: Sequence[str]  # actuators
    biases: Sequence[str]  # sensors
    sensors: Sequence[str]  # all that the model has, if empty
    drift_s: float | None


def observed(source: Designable, rig: Apparatus, settings: Settings, request: Request) -> Observed:
    """With assumed noise levels."""
    model, followed = _with_followed(source, request)
    if model.inputs and not rig.actuators and isinstance(model, Equations):
        model = undriven(model)
    sensors = [replace(each, noise=settings.noise.get(each.name, each.noise)) for each in rig.sensor_channels]
    task = Task(tuple(sensors), tuple(rig.actuator_channels), rig.dt_s, rig.start, {})
    paired = matched(model, task, settings.channels) if model.inputs else _unforced(model, task, settings)
    names = _sensors(paired, task, request)
    task = replace(task, goal={name: value for name, value in rig.goal.items() if name in names})
    extra = len(followed) + len(request.loads) + len(request.biases)
    whole, rough = _dynamics(paired, step_of(paired, task), names, request, extra)
    dynamics = whole.measuring(names)
    own = len(dynamics.states) - extra

    plain = dynamics.without(range(own, own + extra))
    start = start_of(plain, task)
    rest, holding = trim(plain, task, task.goal) if task.goal else (start, np.zeros(len(plain.inputs)))
    rest = np.append(rest, np.zeros(extra))
    linear = dynamics.linearise(rest, holding)
    # Away from rest, where a slope may vanish by symmetry.
    elsewhere = dynamics.linearise(rest + 0.1, holding + [0.3 * (c.high - c.low) for c in dynamics.inputs])
    is_linear = np.allclose(linear.a, elsewhere.a, 1e-4) and np.allclose(linear.c, elsewhere.c, 1e-4)
    method = _method(request, own + extra, is_linear=is_linear)
    _require_seen([linear] if method == "linear" else [linear, elsewhere], dynamics, [*followed])
    if method == "linear" and not is_linear and dynamics.origin is not Origin.FITTED:
        dynamics = rough = about(dynamics, rest, holding)

    steering = replace(linear, b=np.where(np.abs(linear.b) > np.abs(elsewhere.b), linear.b, elsewhere.b))
    noise, start_variances = _assumed(dynamics, steering, task, request, delay_of(whole, settings))
    lowest = np.where(np.isin(dynamics.state_names, [*followed]), DOUBTS.least_parameter - 1, -np.inf)
    design = Filter(dynamics, rough.step, np.append(start, np.zeros(extra)), start_variances, lowest, noise)
    return Observed(method, design, linear, whole, followed, extra - len(followed))


def _dynamics(
    model: Matched, dt_s: float, sensors: Sequence[str], request: Request, extra: int
) -> tuple[Dynamics, Dynamics]:
    """For the estimate, and a cheaper one for the covariance."""
    twin = replace(model, model=ByEuler.of(model.model)) if isinstance(model.model, Equations) else model
    whole, rough = (
        for_filter(each, dt_s, len(request.follow), request.loads, request.biases) for each in (model, twin)
    )
    if len(whole.states) > DOUBTS.most_linear_states:
        raise UserError(
            f"The model has {len(whole.states)} states, and a filter takes {DOUBTS.most_linear_states}. Fit "
            "one with --model ss."
        )
    dropped = unseen(whole, sensors, extra)
    return whole.without(dropped), rough.without(dropped)


def _assumed(
    dynamics: Dynamics, linear: Linear, task: Task, request: Request, delay: float
) -> tuple[Noise, Array]:
    """The noise, and each state's variance at the start."""
    loaded = [task.channels[name] for name in request.loads]
    doubts = [DOUBTS.parameter] * len(request.follow)
    doubts += [DOUBTS.load * (each.high - each.low) / 2 for each in loaded]
    doubts += [DOUBTS.bias * task.scale(name) for name in request.biases]
    own = len(dynamics.states) - len(doubts)
    scales = np.array([task.scale(name) for name in dynamics.output_names])
    deviations = np.array([each.deviation for each in dynamics.outputs])
    deviations = np.where(deviations > 0, deviations, DOUBTS.sensor * scales)
    sources, variances = assumed_sources(dynamics, linear, deviations, own)
    start_variances = DOUBTS.state_steps**2 * sources[:own] ** 2 @ variances
    start_variances += np.linalg.pinv(linear.c[:, :own]) ** 2 @ scales**2
    drift = min(dynamics.dt_s / request.drift_s, 1) if request.drift_s else 1 / DOUBTS.drift_steps
    drifts = np.append(np.zeros(own), np.full(len(doubts), drift))
    return Noise(sources, variances, deviations**2, drifts, delay), np.append(
        start_variances, np.square(doubts)
    )


def _with_followed(source: Designable, request: Request) -> tuple[DynamicModel, dict[str, float]]:
    if request.method not in (None, *METHODS):
        raise UserError(f"There is no filter {request.method!r}. {suggest(request.method or '', METHODS)}")
    if request.drift_s is not None and not 0 < request.drift_s < math.inf:
        raise UserError(f"--drift is a time in seconds, above 0, and not {request.drift_s:g}.")
    if not request.follow:
        return source.model, {}
    if not source.equations:
        raise UserError("--follow takes a model made of equations. For a fitted one, use --load.")
    model = with_parameter_states(source.equations, request.follow)
    return model, {name: source.equations.parameters[name] for name in request.follow}


def _unforced(model: DynamicModel, task: Task, settings: Settings) -> Matched:
    return Matched(model, {theirs: ours for ours, theirs in settings.channels.items()}, task.channels)


def _sensors(model: Matched, task: Task, request: Request) -> list[str]:
    """By default all that the model has, but for a speed that only repeats its position's readings."""
    known = [name for name in model.output_names if name in task.names]
    if not known:
        raise UserError(
            f"The model's outputs are {model.output_names}, and the rig's sensors {task.names}. Pair them in "
            'rig.toml: [design] channels = { rig_name = "model_name" }.'
        )
    repeats = [each.name for each in task.sensors if each.is_difference and each.rate_of in known]
    names = list(request.sensors) or [name for name in known if name not in repeats]
    for given, choices, what in (
        (names, known, "sensor of both the rig and the model"),
        (request.biases, names, "sensor that the filter reads"),
        (request.loads, model.input_names, "actuator of the model"),
    ):
        for name in given:
            if name not in choices:
                raise UserError(f"{name!r} is no {what}. {suggest(name, choices)}")
    return names


def _method(request: Request, states: int, *, is_linear: bool) -> str:
    if request.follow and request.method == "linear":
        raise UserError("A linear filter cannot follow a parameter. Leave out --method, or use --load.")
    is_large = states > MOST_STATES
    method = request.method or ("linear" if (is_linear or is_large) and not request.follow else "extended")
    if is_large and method == "extended":
        raise UserError(
            f"The filter has {states} states, and an extended one takes {MOST_STATES}. Use --method "
            "linear, or a smaller model."
        )
    return method


def _require_seen(linears: Sequence[Linear], dynamics: Dynamics, followed: Sequence[str]) -> None:
    """At one of the points at least. A parameter shows only in motion, so it is left out."""
    kept = [i for i, name in enumerate(dynamics.state_names) if name not in followed]
    names = [dynamics.state_names[i] for i in kept]
    modes = [
        hidden_mode(each.a[np.ix_(kept, kept)].T, each.c[:, kept].T, names, each.dt_s) for each in linears
    ]
    if all(modes):
        raise CheckError(
            f"No sensor sees {modes[0]}, so it cannot be estimated. Add a sensor, or leave out a "
            "--bias or --load."
        )
