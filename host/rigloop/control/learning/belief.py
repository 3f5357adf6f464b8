"""What a policy is tried on in imagination, and its simplest form: a model that is taken as it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.learning.problem import Problem
from rigloop.system.dynamics import Dynamics
from rigloop.system.matching import Matched
from rigloop.system.motion import DynamicModel
from rigloop_codegen.errors import UserError
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

DEFAULT_START_STD = 0.01


def no_draws(rng: np.random.Generator, count: int) -> Array:
    return np.empty((count, 0))


@dataclass(frozen=True)
class Belief:
    dynamics: Dynamics  # from the rig's actuators to the task's sensors; it starts at its default state
    start_std: Array
    sensor_noise: Array
    scales: Array  # a typical change in each state
    draw: Callable[[np.random.Generator, int], Array] = no_draws  # [count, size] of plausible parameters

    @staticmethod
    def of(problem: Problem, model: DynamicModel) -> "Belief":
        task = problem.task
        settings = problem.settings
        if missing := {*task.names} - {*model.output_names} | {*model.input_names} ^ {
            *problem.actuator_names
        }:
            raise UserError(f"The model and the rig do not both have {', '.join(sorted(missing))}.")
        own = Matched(model, {}, task.channels).dynamics(problem.dt_s).measuring(task.names).frozen()
        order = [problem.actuator_names.index(name) for name in own.input_names]
        dynamics = replace(
            own,
            step=lambda x, u: own.step(x, u[order]),
            measure=lambda x, u: own.measure(x, u[order]),
            inputs=task.actuators,
            default_state=own.posed(task.start),
        )
        start_std = [settings.start_std.get(name, DEFAULT_START_STD) for name in own.state_names]
        return Belief(dynamics, np.array(start_std), task.vector(settings.noise), np.ones(len(start_std)))

    @property
    def is_fully_sensed(self) -> bool:
        return set(self.dynamics.state_names) == set(self.dynamics.output_names)

    def change(self, sensed: Node, action: Node) -> Node:
        """Of the sensors over a step, where they are the whole state."""
        dynamics = self.dynamics
        x = sensed[[dynamics.output_names.index(name) for name in dynamics.state_names]]
        return dynamics.measure(dynamics.step(x, action), action) - sensed
