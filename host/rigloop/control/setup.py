"""A model matched to a rig, trimmed and linearised at the goal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rigloop.control.pairing import matched
from rigloop.control.settings import Settings
from rigloop.loop.task import Task, ranges
from rigloop.loop.uncertainty import DEFAULT_UNCERTAINTY
from rigloop.system.dynamics import Dynamics, Origin
from rigloop.system.linear import Linear
from rigloop.system.local import Curve
from rigloop.system.matching import Matched
from rigloop.system.motion import DynamicModel
from rigloop.system.recurrence import STEP_TOLERANCE
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

MAX_STATES = 600
DEFAULT_DELAY = 0.5  # samples, where none was identified: the time that the controller takes to compute
WHOLE = 0.05  # samples; a delay this near a whole number is taken as that
TRIM_GUESSES = (0.5, 0.85, 0.15)  # shares of the actuators' ranges, after no drive at all


@dataclass(frozen=True)
class Setup:
    task: Task  # with the sensors that the controller reads
    settings: Settings
    model: Matched
    dropped: list[int]  # the model's states that the design leaves out
    delay_free: Dynamics
    dynamics: Dynamics  # with past commands as further states
    delay: float  # samples
    start: Array  # states
    goal: Array
    holding: Array  # the inputs at the goal
    linear: Linear
    curve: tuple[Array, Curve] | None = None  # of the commands over these sizes, which `command` undoes

    @staticmethod
    def of(source: DynamicModel, task: Task, settings: Settings) -> "Setup":
        model = matched(source, task, settings.channels)
        whole = model.dynamics(step_of(model, task), smooth=True)
        _check_size(len(whole.states))
        dropped, sensors, has_direct_term = _useful_parts(whole, task)
        delay_free = whole.without(dropped).measuring(sensors)
        delay = delay_of(whole, settings)
        _check_size(len(delay_free.states) + len(whole.inputs) * math.ceil(delay))
        dynamics = delay_free.with_delay_states(delay, int(has_direct_term))

        # A position that the goal leaves open stays where it starts.
        free = [
            each.name for each in dynamics.outputs if each.is_bounded and each.name in dynamics.state_names
        ]
        goal, holding = trim(
            dynamics, task, {name: task.start.get(name, 0.0) for name in free} | dict(task.goal)
        )
        if fault := _trim_fault(dynamics, task, task.goal, goal, holding):
            raise CheckError(fault)
        start = start_of(dynamics, task)
        linear = dynamics.linearise_moving(goal, holding, np.ptp(ranges(dynamics.inputs), axis=0) / 2)
        return Setup(
            task.sensing(sensors),
            settings,
            model,
            dropped,
            delay_free,
            dynamics,
            delay,
            start,
            goal,
            holding,
            linear,
        )

    @property
    def dt_s(self) -> float:
        return self.dynamics.dt_s

    @property
    def ranges(self) -> tuple[Array, Array]:
        """The lowest and the highest commands."""
        return ranges(self.dynamics.inputs)

    @property
    def authority(self) -> Array:
        """Half of each actuator's range."""
        low, high = self.ranges
        return np.asarray((high - low) / 2)

    @property
    def scales(self) -> Array:
        return np.array([self.task.scale(name) for name in self.task.names])

    @property
    def noise(self) -> Array:
        deviations = np.array([sensor.deviation for sensor in self.task.sensors])
        return np.asarray(np.where(deviations > 0, deviations, 1e-3 * self.scales))

    @property
    def goal_outputs(self) -> Array:
        return np.asarray(self.dynamics(self.goal[None], self.holding[None])[1][0])

    @property
    def delay_free_linear(self) -> Linear:
        return self.delay_free.linearise_moving(
            self.goal[: len(self.delay_free.states)], self.holding, self.authority
        )

    @property
    def all_sensors(self) -> tuple[Channel, ...]:
        """Of the rig, with those that the controller does not read."""
        return tuple(each for each in self.model.channels.values() if each not in self.task.actuators)

    @cached_property
    def whole_start(self) -> Array:
        """The model's own state at the start, with what the design leaves out."""
        if self.dropped:
            return start_of(self.model.dynamics(self.dt_s, smooth=True), self.task)
        return self.start[: len(self.delay_free.states)]

    @property
    def uncertainty(self) -> float:
        given = self.settings.uncertainty
        return DEFAULT_UNCERTAINTY[self.dynamics.origin] if given is None else given

    @property
    def must_travel(self) -> bool:
        return not np.allclose(self.start, self.goal, atol=1e-3)

    @property
    def turns(self) -> dict[int, float]:
        """For each sensed state that means the same after a whole turn, that turn."""
        sensed = self.dynamics.output_names
        return {
            i: each.turn for i, each in enumerate(self.dynamics.states) if each.name in sensed and each.wraps
        }

    def coarse(self, stride: int) -> Dynamics:
        """Free of the delay, and with steps that are this many samples long."""
        return self.model.dynamics(stride * self.dt_s, smooth=True).without(self.dropped)


def start_of(dynamics: Dynamics, task: Task) -> Array:
    """A black box has no state to name, so it starts at rest as near to `[start]` as it can."""
    return (
        trim(dynamics, task, task.start)[0]
        if dynamics.origin is Origin.FITTED
        else dynamics.settled(task.start)
    )


def trim(dynamics: Dynamics, task: Task, wanted: Mapping[str, float]) -> tuple[Array, Array]:
    """The state and the inputs at rest with these outputs.

    A force that goes as its command squared has no slope at 0, so other commands are tried after that.
    """
    low, high = ranges(dynamics.inputs)
    scales = {name: task.scale(name) for name in wanted if name in dynamics.output_names}
    first = dynamics.trim(wanted, scales, np.clip(0, low, high))
    if _trim_fault(dynamics, task, wanted, *first):
        for share in TRIM_GUESSES:
            other = dynamics.trim(wanted, scales, low + share * (high - low))
            if not _trim_fault(dynamics, task, wanted, *other):
                return other
    return first


def _trim_fault(
    dynamics: Dynamics, task: Task, wanted: Mapping[str, float], state: Array, inputs: Array
) -> str:
    following, outputs = (rows[0] for rows in dynamics(state[None], inputs[None]))
    is_at_rest = np.allclose(following, state, 1e-5, 1e-5)
    for name, value in zip(dynamics.output_names, outputs, strict=True):
        is_off = name in wanted and name in task.goal and not abs(value - wanted[name]) < task.tolerance(name)
        if is_off or not is_at_rest:
            return (
                f"The model cannot rest at the goal: it would have {name} at {value:.4g}. Change [goal], "
                "or check that the log and the rig share their zeros."
            )
    for actuator, value in zip(dynamics.inputs, inputs, strict=True):
        if not (actuator.low < value < actuator.high or abs(value) < 1e-9 * (actuator.high - actuator.low)):
            limit = actuator.high if value >= actuator.high else actuator.low
            return (
                f"Holding the goal takes {actuator.name} = {value:.4g}, and its limit is {limit:g}. "
                "Change [goal]."
            )
    return ""


def step_of(model: DynamicModel, task: Task) -> float:
    step_s = model.own_step_s or task.tick_s
    ticks = step_s / task.tick_s
    if abs(ticks / max(round(ticks), 1) - 1) > STEP_TOLERANCE:
        raise UserError(
            f"The model's step of {step_s:g} s is no whole number of the rig's ticks of {task.tick_s:g} s. "
            f"Fit it again with --resample {1 / task.tick_s:g}."
        )
    return round(ticks) * task.tick_s


def _check_size(states: int) -> None:
    if states > MAX_STATES:
        raise UserError(
            f"With its delay the model has {states} states, and design takes {MAX_STATES}. Fit one with "
            "--model ss, or lower the rate."
        )


def delay_of(dynamics: Dynamics, settings: Settings) -> float:
    delay = DEFAULT_DELAY if dynamics.origin is Origin.KNOWN else dynamics.delay_s / dynamics.dt_s
    if settings.delay_s is not None:
        delay = settings.delay_s / dynamics.dt_s
    return round(delay) if abs(delay - round(delay)) < WHOLE else delay


def _useful_parts(dynamics: Dynamics, task: Task) -> tuple[list[int], list[str], bool]:
    """The positions that run freely under a goal for their speed, and so are dropped; the sensors that tell
    something; and whether an input reaches one of those at once.
    """
    low, high = ranges(dynamics.inputs)
    # Away from rest, where a slope may vanish by symmetry.
    linear = dynamics.linearise(dynamics.posed(task.goal) + 0.1, low + 0.95 * (high - low))
    is_inert = np.abs(linear.a - np.eye(len(linear.a))).max(axis=0) < 1e-8
    running = {task.channels[name].rate_of for name in task.goal} - task.goal.keys()
    dropped = [i for i, name in enumerate(dynamics.state_names) if is_inert[i] and name in running]

    names = dynamics.output_names
    usable = [
        name
        for name, row in zip(names, linear.c, strict=True)
        if name in task.names and not row[dropped].any()
    ]
    direct = {name for name, row in zip(names, linear.d, strict=True) if row.any()}
    repeats = {each.name for each in task.sensors if each.is_difference and each.rate_of in usable}
    sensors = [name for name in usable if name in task.goal or name not in direct | repeats]
    return dropped, sensors, bool(direct & set(sensors))
