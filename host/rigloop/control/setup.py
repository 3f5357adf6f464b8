"""A model matched to a rig, trimmed and linearised at the goal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.linear import Linear
from rigloop.control.objective import Objective
from rigloop.control.sampled import Sampled
from rigloop.system import Channel, System
from rigloop.system.plant import Plant
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

TRIM_ITERATIONS = 40
GOAL_WEIGHT = 1e-3  # against being at rest: a goal is typed, and may miss the equilibrium a little
DEFAULT_DELAY = 0.5  # samples, where none was identified: the time that the controller takes to compute
WHOLE = 0.05  # samples; a delay this near a whole number is taken as that


@dataclass(frozen=True)
class Setup:
    objective: Objective
    source: Plant | System  # with the rig's names
    prompt: Sampled  # without the delay
    model: Sampled  # its outputs are the sensors that the controller reads
    delay: float  # samples
    start: Array  # states
    goal: Array
    holding: Array  # the inputs at the goal
    linear: Linear

    @staticmethod
    def of(source: Plant | System, objective: Objective) -> "Setup":
        rig, settings, source = objective.rig, objective.settings, matched(source, objective)
        dt_s = rig.dt_s if isinstance(source, Plant) else source.dt_s or rig.dt_s
        if abs((ticks := dt_s * rig.rate_hz) / max(round(ticks), 1) - 1) > 0.01:
            raise UserError(
                f"The model's step of {dt_s:g} s is no whole number of the rig's ticks of {rig.dt_s:g} s. "
                f"Fit it again with --resample {rig.rate_hz:g}."
            )
        dt_s = round(ticks) * rig.dt_s
        prompt, has_direct_term = _reduced(replace(Sampled.of(source, dt_s), dt_s=dt_s), objective)
        is_identified = not isinstance(source, Plant) or source.covariance is not None
        delay = getattr(source, "delay_s", 0.0) / dt_s if is_identified else DEFAULT_DELAY
        delay = delay if settings.delay_s is None else settings.delay_s / dt_s
        delay = round(delay) if abs(delay - round(delay)) < WHOLE else delay
        model = prompt.delayed(delay, int(has_direct_term))
        goal, holding = trim(model, objective, {**_limited(model, objective), **rig.goal})
        _check_trim(model, objective, goal, holding)
        start = (
            _posed(model, rig.start) if isinstance(source, Plant) else trim(model, objective, rig.start)[0]
        )
        return Setup(
            objective, source, prompt, model, delay, start, goal, holding, model.linear(goal, holding)
        )

    @property
    def limits(self) -> Array:
        return self.objective.input_limits(self.model.inputs)

    @property
    def scales(self) -> Array:
        return np.array([self.objective.scale(name) for name in self.model.outputs])

    @property
    def noise(self) -> Array:
        deviations = np.array([self.objective.readings[name].deviation for name in self.model.outputs])
        return np.asarray(np.where(deviations > 0, deviations, 1e-3 * self.scales))

    @property
    def goal_outputs(self) -> Array:
        return np.asarray(self.model(self.goal[None], self.holding[None])[1][0])

    @property
    def must_travel(self) -> bool:
        return not np.allclose(self.start, self.goal, atol=1e-3)

    @property
    def wrapping(self) -> list[int]:
        """The states that are angles, and mean the same after a turn."""
        readings = self.objective.readings
        return [
            i
            for i, name in enumerate(self.model.states)
            if name in self.model.outputs and readings[name].wraps
        ]


def matched(source: Plant | System, objective: Objective) -> Plant | System:
    """With the rig's names for its channels: as `[design] channels` says, or in order if no name agrees."""
    rig = objective.rig
    names = {theirs: ours for ours, theirs in objective.settings.channels.items()}
    positions = (
        source.output_names[: len(source.states) // 2] if isinstance(source, Plant) else source.output_names
    )
    sensors = [name for name, reading in objective.readings.items() if not reading.speed_of]
    for theirs, ours in ((source.input_names, rig.actuator_names), (positions, sensors)):
        agrees = any(names.get(name, name) in (*objective.readings, *ours) for name in theirs)
        if len(theirs) == len(ours) and not agrees:
            names |= dict(zip(theirs, ours, strict=True))
    if isinstance(source, Plant):
        names = {f"d{theirs}": f"d{ours}" for theirs, ours in names.items()} | names

    def renamed(channels: Sequence[Channel]) -> tuple[Channel, ...]:
        return tuple(replace(channel, name=names.get(channel.name, channel.name)) for channel in channels)

    source = replace(source, inputs=renamed(source.inputs), outputs=renamed(source.outputs))
    source = replace(source, states=renamed(source.states)) if isinstance(source, Plant) else source
    remedy = 'Pair them in rig.toml: [design] channels = { rig_name = "model_name" }.'
    if not source.inputs or not set(source.input_names) <= set(rig.actuators):
        raise UserError(
            f"The model's inputs are {source.input_names}, and the rig's actuators "
            f"{rig.actuator_names}. {remedy}"
        )
    if missing := [name for name in rig.goal if name not in source.output_names]:
        raise UserError(
            f"[goal] names {missing[0]}, and the model's outputs are {source.output_names}. {remedy}"
        )
    return source


def trim(model: Sampled, objective: Objective, wanted: Mapping[str, float]) -> tuple[Array, Array]:
    """The state and inputs at rest that come nearest to the wanted outputs, by Gauss-Newton."""
    n, names = len(model.states), [name for name in wanted if name in model.outputs]
    rows = [*range(n), *(n + model.outputs.index(name) for name in names)]
    weights = np.array([1 / model.dt_s] * n + [GOAL_WEIGHT / objective.scale(name) for name in names])
    point = np.append(_posed(model, wanted), np.zeros(len(model.inputs)))
    fractions = np.array([[0], [1], [0.5], [0.2], [0.05]])

    def errors(points: Array) -> Array:
        values = np.hstack(model(points[:, :n], points[:, n:]))[:, rows]
        targets = np.hstack([points[:, :n], np.tile([wanted[k] for k in names], (len(points), 1))])
        return np.asarray((values - targets) * weights)

    for _ in range(TRIM_ITERATIONS):
        slopes = model.jacobians(point[None, :n], point[None, n:])[0, rows]
        slopes[:n, :n] -= np.eye(n)
        step = np.linalg.lstsq(np.nan_to_num(slopes) * weights[:, None], errors(point[None])[0], 1e-10)[0]
        trials = point - fractions * step
        if not (best := int(np.nan_to_num(np.sum(errors(trials) ** 2, axis=1), nan=np.inf).argmin())):
            break
        point = trials[best]
    return point[:n], point[n:]


def _posed(model: Sampled, values: Mapping[str, float]) -> Array:
    return np.array(
        [values.get(name, default) for name, default in zip(model.states, model.default_state, strict=True)]
    )


def _limited(model: Sampled, objective: Objective) -> dict[str, float]:
    """A position that the goal leaves open stays where it starts."""
    return {
        name: objective.rig.start.get(name, 0.0)
        for name in model.outputs
        if objective.readings[name].is_bounded and name in model.states
    }


def _reduced(model: Sampled, objective: Objective) -> tuple[Sampled, bool]:
    """Keeps the useful sensors, and drops positions that run freely under a goal for a speed."""
    readings, goal = objective.readings, objective.rig.goal
    linear = model.linear(
        _posed(model, goal) + 0.1, np.full(len(model.inputs), 0.9) * objective.input_limits(model.inputs)
    )
    seen = dict(zip(model.outputs, linear.c != 0, strict=True))
    direct = {name for name, row in zip(model.outputs, linear.d, strict=True) if row.any()}
    is_inert = np.abs(linear.a - np.eye(len(linear.a))).max(axis=0) < 1e-8
    speeds = {readings[name].speed_of for name in goal}
    dropped = [
        i for i, name in enumerate(model.states) if is_inert[i] and name in speeds and name not in goal
    ]
    usable = [name for name in model.outputs if name in readings and not seen[name][dropped].any()]
    sensors = [
        name for name in usable if name in goal or not (name in direct or readings[name].speed_of in usable)
    ]
    return model.without(dropped).measuring(sensors), bool(direct & set(sensors))


def _check_trim(model: Sampled, objective: Objective, state: Array, inputs: Array) -> None:
    following, outputs = (rows[0] for rows in model(state[None], inputs[None]))
    for name, value in zip(model.outputs, outputs, strict=True):
        has_goal = name in objective.rig.goal
        is_off = has_goal and not abs(objective.errors(name, value)) < objective.tolerance(name)
        if is_off or not np.allclose(following, state, 1e-5, 1e-5):
            raise CheckError(
                f"The model cannot rest at the goal: it would have {name} at {value:.4g}. Change [goal], "
                "or check that the log and the rig share their zeros."
            )
    for name, value, limit in zip(model.inputs, inputs, objective.input_limits(model.inputs), strict=True):
        if abs(value) >= limit:
            raise CheckError(
                f"Holding the goal takes {name} = {value:.4g}, and its limit is {limit:g}. Change [goal]."
            )
