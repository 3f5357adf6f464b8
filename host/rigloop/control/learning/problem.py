"""What is to be learnt: the `[learn]` table, and the task and the features that follow from it."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rigloop.loop.task import Task, ranges
from rigloop.rig import Apparatus
from rigloop.schema import NotNegative, Positive, Range, Table
from rigloop_codegen import ops
from rigloop_codegen.channels import names_of
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.derive import jacobian

MAX_STEPS = 5000
MAX_TERMS = 2000
DEFAULT_RATE_HZ = 20


class Settings(Table):
    """Each key is explained in the manual's page on learning."""

    states: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    limits: dict[str, Range] = {}
    rate_hz: Positive | None = None
    trial_s: Positive = 3.0
    horizon_s: Positive | None = None
    random_trials: Annotated[int, Field(ge=0)] = 1
    exploration: Annotated[float, Field(gt=0, le=1)] = 0.3
    policy: Literal["affine", "quadratic", "rbf"] = "rbf"
    centres: Annotated[int, Field(ge=1, le=1000)] = 50
    affine_trials: Annotated[int, Field(ge=0)] = 0
    method: Literal["particles", "moments"] = "particles"
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0
    smooth: bool = True
    degree: Annotated[int, Field(ge=0, le=3)] = 1
    max_samples: Annotated[int, Field(ge=10, le=5000)] = 600
    start_std: dict[str, NotNegative] = {}
    noise: dict[str, NotNegative] = {}
    bias_std: dict[str, NotNegative] = {}
    delay_s: NotNegative = 0.0
    smoothness: NotNegative = 0.0
    caution: Annotated[float, Field(ge=0.1, le=12)] = 1.0


@dataclass(frozen=True)
class Problem:
    task: Task  # its sensors are the state
    settings: Settings

    @staticmethod
    def of(rig: Apparatus, settings: Settings) -> "Problem":
        whole = Task.of(rig)
        _check_rig(rig, whole, settings)
        task = replace(
            whole.sensing(settings.states or whole.names),
            constraints=settings.limits,
            formulas=settings.errors,
        )
        problem = Problem(replace(task, scales=_scales(task)), settings)
        if not (problem.trial_steps >= 2 and 2 <= problem.horizon_steps <= MAX_STEPS):
            raise UserError(f"[learn] trial_s and horizon_s must last from 2 to {MAX_STEPS} policy steps.")
        inputs = len(problem.feature_indices) + len(task.actuators)
        if (terms := math.comb(inputs + settings.degree, inputs)) > MAX_TERMS:
            raise UserError(
                f"[learn] degree: a polynomial of {inputs} inputs has {terms:,} terms, and the limit is "
                f"{MAX_TERMS:,}. Lower the degree, or choose fewer states."
            )
        problem.task.errors  # noqa: B018  (a bad formula is refused before any motor turns)
        return problem

    @property
    def is_polynomial(self) -> bool:
        """Whether the model has no smooth part."""
        settings = self.settings
        return not settings.smooth and settings.degree > 0 and settings.method != "moments"

    @property
    def ticks(self) -> int:
        """Of the device, for each step of the policy."""
        return max(round(round(1 / self.task.tick_s, 9) / (self.settings.rate_hz or DEFAULT_RATE_HZ)), 1)

    @property
    def dt_s(self) -> float:
        return self.ticks * self.task.tick_s

    @property
    def trial_steps(self) -> int:
        return round(self.settings.trial_s / self.dt_s)

    @property
    def horizon_steps(self) -> int:
        return round((self.settings.horizon_s or self.settings.trial_s) / self.dt_s)

    @property
    def actuator_names(self) -> list[str]:
        return names_of(self.task.actuators)

    @cached_property
    def authority(self) -> Array:
        """Half of each actuator's range."""
        low, high = ranges(self.task.actuators)
        return np.asarray((high - low) / 2)

    @cached_property
    def middle(self) -> Array:
        """Of each actuator's range."""
        return np.asarray(np.mean(ranges(self.task.actuators), axis=0))

    def random_actions(self, rng: np.random.Generator) -> Array:
        """For a trial's steps, from the share `exploration` of each range that is nearest to no drive."""
        idle = np.clip(0, *ranges(self.task.actuators))
        anywhere = self.middle + self.authority * rng.uniform(-1, 1, (self.trial_steps + 1, idle.size))
        return np.asarray(idle + self.settings.exploration * (anywhere - idle))

    @cached_property
    def speeds(self) -> dict[int, int]:
        """For each position, its speed."""
        names = self.task.names
        return {
            names.index(each.rate_of): i for i, each in enumerate(self.task.sensors) if each.rate_of in names
        }

    @cached_property
    def feature_indices(self) -> list[int]:
        """What models and policies see of the expanded state: an angle only as its sine and cosine."""
        task = self.task
        origins = [*range(len(task.names)), *task.angles, *task.angles]
        seen = [i for i, origin in enumerate(origins) if task.names[origin] not in self.settings.ignore]
        return [i for i in seen if i not in task.angles]

    @property
    def goal(self) -> Array:
        return self.task.vector({**self.task.start, **self.task.goal})

    @property
    def origin(self) -> Array:
        """The features at the goal."""
        return np.asarray(self.feature_rows(self.goal[None])[0])

    def features(self, state: Node) -> Node:
        return self.task.expanded(state)[self.feature_indices]

    def feature_rows(self, states: Array) -> Array:
        angles = states[:, self.task.angles] * self.task.radians_a_unit
        return np.hstack([states, np.sin(angles), np.cos(angles)])[:, self.feature_indices]

    @cached_property
    def tolerated_features(self) -> Array:
        """The change in each feature that the cost begins to mind, or 0 if it minds none."""
        (x,) = self.task.errors.inputs
        slopes = Graph([x], {"slopes": jacobian(self.task.errors.outputs["errors"], x)})
        at_goal = slopes(self.task.expanded(ops.constant(self.goal))).data
        steepness = np.linalg.norm(at_goal.reshape(-1, x.size), axis=0)[self.feature_indices]
        return np.where(steepness > 0, 1 / np.maximum(steepness, 1), 0)


def _check_rig(rig: Apparatus, task: Task, settings: Settings) -> None:
    chosen = settings.states or task.names
    for key in ("states", "ignore", "limits", "noise", "bias_std"):
        among = task.names if key == "states" else chosen
        if unknown := [name for name in getattr(settings, key) if name not in among]:
            raise UserError(f"[learn] {key}: there is no state {unknown[0]!r}. {suggest(unknown[0], among)}")
    if not task.actuators or not (settings.errors or task.goal):
        raise UserError("Learning needs an actuator, and a [goal] or [learn] errors. Add them to the rig.")
    has_speed = {sensor.rate_of for sensor in task.sensors}
    for name, sensor in rig.sensors.items():
        if sensor.is_position and name not in has_speed and not settings.states:
            raise UserError(
                f"A policy cannot tell from {name} alone how fast it moves. Add speed = true to "
                f"[sensors.{name}], or list what it should read as states = [..] in [learn]."
            )


def _scales(task: Task) -> dict[str, float]:
    """The cost saturates, so its scales must be wide enough to give it a slope at the start."""
    scales = {}
    for i, (sensor, (low, high)) in enumerate(zip(task.sensors, task.bounds.T, strict=True)):
        name = sensor.name
        if name in task.goal and i in task.angles:
            scales[name] = sensor.turn / math.tau  # a radian
        elif name in task.goal:
            width = (high - low) / 4 if np.isfinite(high - low) else 1.0
            scales[name] = max(width, abs(task.goal[name] - task.start.get(name, 0)) / 2)
        elif np.isfinite(high - low):
            scales[name] = (high - low) / 2
    return scales
