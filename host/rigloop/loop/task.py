"""What a controller is asked to do. Design, learning and every verdict read it, and none sees the truth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rigloop.rig import Apparatus
from rigloop.rig.models import load_estimator, sensed_channels
from rigloop.system.dynamics import Jacobians
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Defaults:
    """A scale is an error that is worth a large command. A tolerance is one that still counts as the goal."""

    tilt_scale_rad: float = 0.25
    tilt_tolerance_rad: float = 0.1
    range_scale: float = 0.25  # shares of the span between a channel's limits
    range_tolerance: float = 0.1
    step_tolerance: float = 0.05  # share of the way from the start to the goal
    settled_share: float = 0.15  # of a run, at its end, that must be within tolerance


DEFAULTS = Defaults()


@dataclass(frozen=True)
class Task:
    sensors: tuple[Channel, ...]
    actuators: tuple[Channel, ...]
    tick_s: float
    start: Mapping[str, float]
    goal: Mapping[str, float]
    tolerances: Mapping[str, float] = field(default_factory=dict)  # where they differ from the defaults
    scales: Mapping[str, float] = field(default_factory=dict)  # likewise; these channels enter the cost
    constraints: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # in place of limits
    formulas: tuple[str, ...] = ()  # the errors of the cost, in place of the default ones
    envelope: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # `[design] constraints`
    rate_limits: Mapping[str, float] = field(default_factory=dict)  # of commands, a second
    board: str = "native"

    @staticmethod
    def of(rig: Apparatus) -> "Task":
        sensors = sensed_channels(rig, load_estimator(rig))
        return Task(
            tuple(sensors), tuple(rig.actuator_channels), rig.dt_s, rig.start, rig.goal, board=rig.board
        )

    @property
    def names(self) -> list[str]:
        """Of the sensors."""
        return names_of(self.sensors)

    @cached_property
    def channels(self) -> dict[str, Channel]:
        return {channel.name: channel for channel in (*self.sensors, *self.actuators)}

    def sensing(self, names: Sequence[str]) -> "Task":
        """With just these sensors, in this order."""
        return replace(self, sensors=tuple(self.channels[name] for name in names))

    def vector(self, values: Mapping[str, float]) -> Array:
        """Over the sensors, with 0 for those that are not named."""
        return np.array([values.get(name, 0.0) for name in self.names])

    def scale(self, name: str) -> float:
        channel = self.channels[name]
        if name in self.scales:
            return self.scales[name]
        if is_tilt(channel):
            return DEFAULTS.tilt_scale_rad * channel.turn / math.tau
        return (
            DEFAULTS.range_scale * (channel.high - channel.low) if channel.is_bounded else self._travel(name)
        )

    def tolerance(self, name: str) -> float:
        channel = self.channels[name]
        if name in self.tolerances:
            return self.tolerances[name]
        if is_tilt(channel):
            return DEFAULTS.tilt_tolerance_rad * channel.turn / math.tau
        if channel.is_bounded:
            return DEFAULTS.range_tolerance * (channel.high - channel.low)
        return DEFAULTS.step_tolerance * self._travel(name) + 3 * channel.deviation

    def _travel(self, name: str) -> float:
        goal = self.goal.get(name, 0.0)
        way = abs(goal - self.start.get(name, 0.0))
        return max(way, 0.2 * abs(goal), 100 * self.channels[name].deviation) or 1.0

    def error(self, name: str, values: Array) -> Array:
        """From the goal, by the shorter way round."""
        error = values - self.goal[name]
        turn = self.channels[name].turn
        return np.asarray((error + turn / 2) % turn - turn / 2 if self.channels[name].wraps else error)

    @np.errstate(invalid="ignore", over="ignore")
    def judge(self, runs: Mapping[str, Array]) -> tuple[Array, Array]:
        """For runs[name][run, row]: how far each ends from the goal, in tolerances, and why it failed."""
        count, rows = next(iter(runs.values())).shape
        distances = np.zeros(count)
        causes = np.full(count, "", dtype=object)
        for name in self.goal:
            errors = self.error(name, runs[name][:, -math.ceil(DEFAULTS.settled_share * rows) :])
            own = np.nan_to_num(np.abs(errors).max(axis=1) / self.tolerance(name), nan=np.inf)
            causes[own > np.maximum(distances, 1)] = f"{name} misses its goal"
            distances = np.maximum(distances, own)
        return distances, causes

    @cached_property
    def bounds(self) -> Array:
        """[2, sensors]: the lowest and highest allowed values."""
        return np.array([self.constraints.get(each.name, (each.low, each.high)) for each in self.sensors]).T

    def reach(self, values: Node) -> Node:
        """0 between the start and the goal, and 1 at a bound. Past 1, or NaN, the rig has fallen."""
        farthest = 1e-9 * ops.total(abs(values))
        homes = np.array([self.vector(self.start), self.vector({**self.start, **self.goal})]).T
        for value, (low, high), home in zip(values, self.bounds.T, homes, strict=True):
            inside = [each for each in home if low < each < high] or [_middle(low, high)]
            for bound, edge in ((low, min(inside)), (high, max(inside))):
                if np.isfinite(bound):
                    farthest = ops.maximum(farthest, (value - edge) * (1 / (bound - edge)))
        return farthest

    @cached_property
    def angles(self) -> list[int]:
        """The sensors that may turn past half a turn. Any other angle is like any other quantity."""
        spans = np.ptp(self.bounds, axis=0)
        return [i for i, channel in enumerate(self.sensors) if 0 < channel.turn / 2 < spans[i]]

    @property
    def radians_a_unit(self) -> Array:
        """For each of `angles`."""
        return np.array([math.tau / self.sensors[i].turn for i in self.angles])

    def expanded(self, values: Node) -> Node:
        """The sensors' values, then the sines of `angles`, then their cosines."""
        angles = [values[self.angles] * self.radians_a_unit] if self.angles else []
        return ops.concat([values, *map(ops.sin, angles), *map(ops.cos, angles)])

    @cached_property
    def errors(self) -> Graph:
        """The cost: from the expanded values to errors e that count alike.

        LQR minimises |e|^2, and policy search 1 - exp(-|e|^2 / 2). An angle's error is its chord.
        """
        count = len(self.sensors)
        x = ops.input("expanded", count + 2 * len(self.angles))
        sines = {self.names[i]: x[count + k] for k, i in enumerate(self.angles)}
        cosines = {self.names[i]: x[count + len(sines) + k] for k, i in enumerate(self.angles)}
        if self.formulas:
            from rigloop_codegen.frontends.sympy import from_text

            values = dict(zip(self.names, x, strict=False))
            for name in [name for name in sines if self.channels[name].turn == math.tau]:
                values |= {f"sin({name})": sines[name], f"cos({name})": cosines[name]}
            return Graph([x], {"errors": ops.concat(from_text(self.formulas, values))})
        errors = []
        for value, channel, (low, high) in zip(x, self.sensors, self.bounds.T, strict=False):
            name = channel.name
            is_bounded = np.isfinite(high - low)
            if not (name in self.goal or name in self.scales or is_bounded):
                continue
            target = self.goal.get(name, (low + high) / 2 if is_bounded else self.start.get(name, 0.0))
            if name in sines and (name in self.goal or not is_bounded):
                radians = math.tau / channel.turn
                chord = [sines[name] - np.sin(radians * target), cosines[name] - np.cos(radians * target)]
                errors += [each / (radians * self.scale(name)) for each in chord]
            else:
                errors.append((value - target) / self.scale(name))
        return Graph([x], {"errors": ops.concat(errors)})

    def error_slopes(self, values: Array) -> Array:
        """[errors, sensors] at these values."""
        x = ops.input("values", len(values))
        return np.asarray(Jacobians(Graph([x], {"errors": self.errors(self.expanded(x))}))(values[None])[0])

    def cost(self, values: Node) -> Node:
        """Of a step, from 0 at the goal to 1 far from it."""
        return 1 - ops.exp(-0.5 * ops.total(self.errors(self.expanded(values)) ** 2))


def is_tilt(channel: Channel) -> bool:
    return channel.wraps or channel.drifts


def ranges(actuators: Sequence[Channel]) -> tuple[Array, Array]:
    """The lowest and the highest commands."""
    return np.array([each.low for each in actuators]), np.array([each.high for each in actuators])


def _middle(low: float, high: float) -> float:
    """Of a range, or one unit inside a one-sided one."""
    return (low + high) / 2 if np.isfinite(high - low) else low + 1 if np.isfinite(low) else high - 1
