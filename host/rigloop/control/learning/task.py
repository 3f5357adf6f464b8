"""What is to be learnt: the `[learn]` table, and the state, limits and cost that follow from a rig."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rigloop.rig import Rig
from rigloop.rig.part import NotNegative, Positive, Range, Table
from rigloop.rig.sensors import As5600, Encoder, Steps
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.derive import jacobian

MAX_STEPS, MAX_TERMS = 5000, 2000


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
class Task:
    rig: Rig
    settings: Settings
    channels: tuple[Channel, ...]  # of the state

    @staticmethod
    def of(rig: Rig, settings: Settings, sensors: Sequence[Channel]) -> "Task":
        known = {channel.name: channel for channel in sensors}
        chosen = settings.states or tuple(known)
        for key in ("states", "ignore", "limits", "noise", "bias_std"):
            among = tuple(known) if key == "states" else chosen
            if unknown := [name for name in getattr(settings, key) if name not in among]:
                raise UserError(
                    f"[learn] {key}: there is no state {unknown[0]!r}. {suggest(unknown[0], among)}"
                )
        if not rig.actuators or not (settings.errors or rig.goal):
            raise UserError(
                "Learning needs an actuator, and a [goal] or [learn] errors. Add them to the rig."
            )
        for name, sensor in rig.sensors.items() if not settings.states else ():
            if isinstance(sensor, Encoder | As5600 | Steps) and not sensor.speed:
                raise UserError(
                    f"A policy cannot tell from {name} alone how fast it moves. Add speed = true to "
                    f"[sensors.{name}], or list what it should read as states = [..] in [learn]."
                )
        task = Task(rig, settings, tuple(known[name] for name in chosen))
        if not (task.trial_steps >= 2 and 2 <= task.horizon_steps <= MAX_STEPS):
            raise UserError(f"[learn] trial_s and horizon_s must last from 2 to {MAX_STEPS} policy steps.")
        inputs = len(task.feature_indices) + len(rig.actuators)
        if (terms := math.comb(inputs + settings.degree, inputs)) > MAX_TERMS:
            raise UserError(
                f"[learn] degree: a polynomial of {inputs} inputs has {terms:,} terms, and the limit is "
                f"{MAX_TERMS:,}. Lower the degree, or choose fewer states."
            )
        task.errors  # noqa: B018  (a bad formula is refused before any motor turns)
        return task

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def is_polynomial(self) -> bool:
        """Whether the model has no smooth part."""
        settings = self.settings
        return not settings.smooth and settings.degree > 0 and settings.method != "moments"

    @property
    def ticks(self) -> int:
        """Of the device, for each step of the policy."""
        return max(round(self.rig.rate_hz / (self.settings.rate_hz or 20)), 1)

    @property
    def dt_s(self) -> float:
        return self.ticks * self.rig.dt_s

    @property
    def trial_steps(self) -> int:
        return round(self.settings.trial_s / self.dt_s)

    @property
    def horizon_steps(self) -> int:
        return round((self.settings.horizon_s or self.settings.trial_s) / self.dt_s)

    @cached_property
    def action_limits(self) -> Array:
        return np.array([actuator.limit for actuator in self.rig.actuators.values()])

    @cached_property
    def bounds(self) -> Array:
        """[2, states]: the lowest and highest allowed values."""
        limits = self.rig.limits | self.settings.limits
        return np.array([limits.get(name, (-np.inf, np.inf)) for name in self.names]).T

    @cached_property
    def angles(self) -> list[int]:
        """Those that may turn right round. One whose limits forbid that is like any other state."""
        spans = np.ptp(self.bounds, axis=0)
        return [i for i, name in enumerate(self.names) if name in self.rig.angles and spans[i] > np.pi]

    @cached_property
    def speeds(self) -> dict[int, int]:
        """For each position `q`, its speed `dq`."""
        return {
            i: self.names.index(f"d{name}") for i, name in enumerate(self.names) if f"d{name}" in self.names
        }

    @cached_property
    def feature_indices(self) -> list[int]:
        """What models and policies see of the expanded state: an angle only as its sine and cosine."""
        origins = [*range(len(self.names)), *self.angles, *self.angles]
        seen = [i for i, origin in enumerate(origins) if self.names[origin] not in self.settings.ignore]
        return [i for i in seen if i not in self.angles]

    @property
    def goal(self) -> Array:
        return self.vector(self.rig.start | self.rig.goal)

    @property
    def origin(self) -> Array:
        """The features at the goal."""
        return np.asarray(self.feature_rows(self.goal[None])[0])

    def vector(self, values: Mapping[str, float]) -> Array:
        return np.array([values.get(name, 0.0) for name in self.names])

    def expanded(self, state: Node) -> Node:
        """The state, then its angles' sines, then their cosines."""
        angles = [state[self.angles]] if self.angles else []
        return ops.concat([state, *map(ops.sin, angles), *map(ops.cos, angles)])

    def features(self, state: Node) -> Node:
        return self.expanded(state)[self.feature_indices]

    def feature_rows(self, states: Array) -> Array:
        angles = states[:, self.angles]
        return np.hstack([states, np.sin(angles), np.cos(angles)])[:, self.feature_indices]

    @cached_property
    def errors(self) -> Graph:
        """From the expanded state to the errors e, of which the cost is 1 - exp(-|e|^2 / 2)."""
        count, angles = len(self.names), self.angles
        x = ops.input("expanded", count + 2 * len(angles))
        trig = {self.names[i]: (x[count + k], x[count + len(angles) + k]) for k, i in enumerate(angles)}
        if self.settings.errors:
            from rigloop_codegen.frontends.sympy import from_text

            values = dict(zip(self.names, x, strict=False))
            values |= {
                f"{f}({n})": v for n, pair in trig.items() for f, v in zip(("sin", "cos"), pair, strict=True)
            }
            return Graph([x], {"errors": ops.concat(from_text(self.settings.errors, values))})
        errors = []
        for i, name in enumerate(self.names):
            goal, (low, high) = self.rig.goal.get(name), self.bounds[:, i]
            if goal is not None and name in trig:
                errors += [trig[name][0] - np.sin(goal), trig[name][1] - np.cos(goal)]
            elif goal is not None:
                width = (high - low) / 4 if np.isfinite(high - low) else 1.0
                errors.append((x[i] - goal) / max(width, abs(goal - self.rig.start.get(name, 0)) / 2))
            elif np.isfinite(high - low):
                errors.append((2 * x[i] - low - high) / (high - low))
        return Graph([x], {"errors": ops.concat(errors)})

    @cached_property
    def tolerated_features(self) -> Array:
        """The change in each feature that the cost begins to mind, or 0 if it minds none."""
        slopes = jacobian(self.errors.outputs["errors"], x := self.errors.inputs[0])
        at_goal = Graph([x], {"slopes": slopes})(self.expanded(ops.constant(self.goal))).data
        steepness = np.linalg.norm(at_goal.reshape(-1, x.size), axis=0)[self.feature_indices]
        return np.where(steepness > 0, 1 / np.maximum(steepness, 1), 0)

    def cost(self, state: Node) -> Node:
        return 1 - ops.exp(-0.5 * ops.total(self.errors(self.expanded(state)) ** 2))

    def reach(self, state: Node) -> Node:
        """0 between the start and the goal, and 1 at a limit. Past 1, or NaN, the rig has fallen."""
        farthest = 1e-9 * ops.total(abs(state))
        homes = np.array([self.vector(self.rig.start), self.goal]).T
        for value, (low, high), home in zip(state, self.bounds.T, homes, strict=True):
            inside = [each for each in home if low < each < high] or [_middle(low, high)]
            for limit, edge in ((low, min(inside)), (high, max(inside))):
                if np.isfinite(limit):
                    farthest = ops.maximum(farthest, (value - edge) * (1 / (limit - edge)))
        return farthest


def _middle(low: float, high: float) -> float:
    """Of a range, or one unit inside a one-sided one."""
    return (low + high) / 2 if np.isfinite(high - low) else low + 1 if np.isfinite(low) else high - 1
