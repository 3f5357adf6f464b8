"""What a policy is tried on in imagination, and its simplest form: a known plant."""

from typing import Protocol

import numpy as np

from rigloop.control.learning.task import Task
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

DEFAULT_START_STD = 0.01


class Dynamics(Protocol):
    start: Array
    start_std: Array
    sensor_noise: Array
    scales: Array  # a typical change in each element of x

    def observe(self, x: Node) -> Node:
        """The task's state."""

    def advance(self, x: Node, action: Node, noise: Node) -> Node:
        """`noise` is standard normal, and as long as x."""

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """[count, size]: a plausible value of `advance`'s parameters for each particle."""


class KnownDynamics:
    def __init__(self, task: Task, plant: Plant) -> None:
        missing = {*task.names} - {*plant.output_names} | {*plant.input_names} ^ {*task.rig.actuator_names}
        if missing:
            raise UserError(
                f"The model {plant.name} and the rig do not both have {', '.join(sorted(missing))}."
            )
        self.task, self.plant, settings = task, plant, task.settings
        self.start = np.array([task.rig.start.get(name, 0.0) for name in plant.state_names])
        self.start_std = np.array(
            [settings.start_std.get(name, DEFAULT_START_STD) for name in plant.state_names]
        )
        self.sensor_noise, self.scales = task.vector(settings.noise), np.ones(self.start.size)

    def observe(self, x: Node) -> Node:
        outputs = self.plant.part("outputs").frozen()(x, np.zeros(len(self.plant.inputs)))
        return outputs[[self.plant.output_names.index(name) for name in self.task.names]]

    def advance(self, x: Node, action: Node, noise: Node | None = None) -> Node:
        state, inputs = ops.input("state", x.size), ops.input("inputs", action.size)
        step = Graph([state, inputs], {"next": self.plant.advance(state, [inputs], self.task.dt_s)}).frozen()
        return step(x, action[[self.task.rig.actuator_names.index(name) for name in self.plant.input_names]])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.empty((count, 0))

    @property
    def is_fully_sensed(self) -> bool:
        return set(self.plant.state_names) == set(self.task.names)

    def change(self, state: Node, action: Node) -> Node:
        """The change in the task's state over a step, for a plant that is fully sensed."""
        x = state[[self.task.names.index(name) for name in self.plant.state_names]]
        return self.observe(self.advance(x, action)) - state
