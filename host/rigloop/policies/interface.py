"""What a policy sees of a rig, and what its actions do to it."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rigloop.logs.formulas import Names, channels_read, interpret, split_names
from rigloop.loop.task import Task, ranges
from rigloop.system import System
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

FUNCTIONS: dict[str, Callable[..., Node]] = {
    "abs": abs,
    "cos": ops.cos,
    "exp": ops.exp,
    "radians": lambda x: x * (math.pi / 180),
    "sign": ops.sign,
    "sin": ops.sin,
    "sqrt": ops.sqrt,
    "tanh": ops.tanh,
    "wrap": ops.wrap_angle,
}
PREVIOUS_CHANNEL = re.compile(r"previous\(\s*\w+\s*(?:,\s*\d+\s*)?\)")
MOST_STEPS_BACK = 100
TICK_TOLERANCE = 1e-3

Updates = dict[Node, Node]
Policy = Callable[[Node], tuple[Node, Updates]]  # from observations to an action, and its own next state


@dataclass(frozen=True, eq=False)
class Interface:
    """An action is a number from -1 to 1 for each actuator's range, or the index of a row of `levels`."""

    task: Task
    observations: tuple[str, ...]
    dt_s: float
    levels: Array | None = None  # [actions, actuators], in the actuators' units

    @staticmethod
    def of(task: Task, observations: Names | None, dt_s: float, levels: ArrayLike | None) -> "Interface":
        ticks = dt_s / task.tick_s
        if abs(ticks / max(round(ticks), 1) - 1) > TICK_TOLERANCE:
            raise UserError(
                f"A policy at {1 / dt_s:g} Hz cannot run on a rig at {1 / task.tick_s:g} Hz. Make the rig's "
                "rate_hz a whole multiple of the policy's."
            )
        if not task.actuators:
            raise UserError("The rig has no actuator for a policy to drive. Add one.")
        formulas = _default_observations(task) if observations is None else split_names(observations)
        table = None if levels is None else _checked_levels(levels, task)
        return Interface(task, tuple(formulas), round(ticks) * task.tick_s, table)

    @property
    def action_size(self) -> int:
        return len(self.task.actuators) if self.levels is None else 1

    def commands(self, action: Node) -> Node:
        if self.levels is not None:
            return ops.lookup(self.levels, action, len(self.task.actuators)) + 0 * action
        low, high = ranges(self.task.actuators)
        return ops.as_node(ops.clip(action, -1, 1) * ((high - low) / 2) + (high + low) / 2)

    def controller(self, policy: Policy) -> System:
        """The policy knows one goal. Another set-point shifts the readings that it sees by as much."""
        task = self.task
        used = {name for formula in self.observations for name in channels_read(formula, task.channels)}
        sensors = tuple(each for each in task.sensors if each.name in used)
        if not sensors:
            raise UserError(f"The observations read no sensor. Write them with {', '.join(task.names)}.")
        inputs = ops.input("readings", len(sensors))
        values = {sensor.name: reading for sensor, reading in zip(sensors, inputs, strict=True)}
        goal = {name: value for name, value in task.goal.items() if name in values}
        setpoints = [ops.tunable(SETPOINT, list(goal.values()))] if goal else []
        for i, (name, value) in enumerate(goal.items()):
            values[name] -= setpoints[0][i] - value

        last = ops.state("last commands", np.zeros(len(task.actuators)))
        lagged = {each.name: command for each, command in zip(task.actuators, last, strict=True)}
        memory = _Memory(self.dt_s, list(lagged.values()))
        functions = FUNCTIONS | {"previous": memory.previous, "diff": memory.diff, "rate": memory.rate}
        for formula in self.observations:
            if channels_read(PREVIOUS_CHANNEL.sub("", formula), task.channels) & lagged.keys():
                raise UserError(
                    f"The observation {formula!r} reads a command that is not chosen yet. Use previous(NAME)."
                )
        known = dict.fromkeys(task.names, ops.constant(0)) | values | lagged  # all, for a mistake's message
        seen = [node_of(formula, known, functions) for formula in self.observations]
        action, updates = policy(ops.concat(seen))
        commands = self.commands(action)
        remembered = {last: commands} if used & lagged.keys() else {}
        graph = Graph([inputs], {"commands": commands}, updates | memory.updates | remembered, setpoints)
        return System(graph, sensors, task.actuators, self.dt_s, "controller", setpoints=tuple(goal))

    def with_levels(self, count: int) -> "Interface":
        """With this many actions spread evenly over the actuator's range."""
        if len(self.task.actuators) > 1:
            raise UserError(f"The policy chooses among {count} actions. Give their commands with --levels.")
        return replace(self, levels=np.linspace(*ranges(self.task.actuators), count))


def node_of(formula: str, values: Mapping[str, Node], functions: Mapping[str, Callable[..., Node]]) -> Node:
    node = interpret(formula, values, functions)
    if node is None:
        raise UserError(
            f"{formula!r} is no formula of the channels {', '.join(values)}. "
            f"It may use + - * / **, numbers, pi, and {', '.join(functions)}."
        )
    return ops.as_node(node)


class _Memory:
    """The functions that look back. Before the first step, a value is taken to have been as it is then."""

    def __init__(self, dt_s: float, last_commands: Sequence[Node]) -> None:
        self.dt_s = dt_s
        self.last_commands = last_commands
        self.updates: Updates = {}
        self._started = ops.state("started", 0)

    def previous(self, x: Node, steps: int = 1) -> Node:
        if not 1 <= steps <= MOST_STEPS_BACK:
            raise UserError(f"previous looks back 1 to {MOST_STEPS_BACK} steps, not {steps}.")
        for _ in range(steps - any(x is command for command in self.last_commands)):
            earlier = ops.state(f"earlier {len(self.updates)}", 0)
            self.updates |= {self._started: ops.constant(1), earlier: x}
            x = ops.select(self._started, earlier, x)
        return x

    def diff(self, x: Node) -> Node:
        return x - self.previous(x)

    def rate(self, x: Node) -> Node:
        return self.diff(x) * (1 / self.dt_s)


def _default_observations(task: Task) -> list[str]:
    """Each sensor, and its rate unless it is a speed or the rig senses that."""
    formulas = []
    with_speed = {sensor.rate_of for sensor in task.sensors}
    for sensor in task.sensors:
        angle = sensor.name if sensor.turn == math.tau else f"{sensor.name} * 2 * pi / {sensor.turn!r}"
        formulas += [f"cos({angle})", f"sin({angle})"] if sensor.wraps else [sensor.name]
        if not (sensor.rate_of or sensor.name in with_speed):
            formulas.append(f"rate({sensor.name})")
    return formulas


def _checked_levels(levels: ArrayLike, task: Task) -> Array:
    table = np.asarray(levels, dtype=np.float64)
    table = table[:, None] if table.ndim == 1 else table
    low, high = ranges(task.actuators)
    if table.shape[1:] != low.shape or len(table) < 2 or not ((low <= table) & (table <= high)).all():
        raise UserError(
            f"--levels takes two actions or more, each with a command from {low.tolist()} to {high.tolist()}."
        )
    return table
