"""Policies: from the state's features to saturated actions. All their numbers are tunables."""

from dataclasses import dataclass

import numpy as np

from rigloop.control.learning.task import Task
from rigloop.models.gp.graphs import bumps, monomial_factors, monomials
from rigloop.models.gp.regression import Scaling
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Policy:
    """A form of policy. Its values are one flat vector, in the order of its tunables' names."""

    task: Task

    @property
    def is_rbf(self) -> bool:
        return self.task.settings.policy == "rbf"

    @property
    def degree(self) -> int:
        return 2 if self.task.settings.policy == "quadratic" else 1

    def tunables(self) -> list[Node]:
        inputs, outputs = len(self.task.feature_indices), self.task.action_limits.size
        if self.is_rbf:
            count = self.task.settings.centres
            sizes = {"centres": count * inputs, "log_lengths": inputs, "weights": outputs * count}
        else:
            sizes = {"weights": outputs * monomials(ops.input("x", inputs), self.degree).size}
        return [ops.tunable(f"policy.{name}", np.zeros(size)) for name, size in sizes.items()]

    def action(self, state: Node, tunables: list[Node], dropout: Node | float = 1.0) -> Node:
        features = self.task.features(state)
        if self.is_rbf:
            centres, log_lengths, weights = tunables
            drive = weights @ (bumps(features, centres, ops.exp(-log_lengths)) * dropout)
        else:
            drive = tunables[0] @ monomials(features - self.task.origin, self.degree)
        if self.task.settings.method == "moments":  # the one saturation whose moments are exact
            return (9 * ops.sin(drive) + ops.sin(3 * drive)) * (self.task.action_limits / 8)
        return ops.tanh(drive) * self.task.action_limits

    def units(self, states: Array, degree: int = 2) -> Array:
        """The change in each value that matters about equally on such states. 0 for terms past `degree`."""
        features, outputs = self.task.feature_rows(states), self.task.action_limits.size
        if self.is_rbf:
            count = self.task.settings.centres
            return np.concatenate(
                [np.tile(Scaling.of(features).scale, count), np.ones(features.shape[1] + outputs * count)]
            )
        # Short trials stay put, so the cost's own scale is the least.
        typical = np.maximum(
            Scaling.about(self.task.origin, features).scale, self.task.tolerated_features / 2
        )
        sizes = monomials(ops.constant(typical), self.degree).data
        orders = np.array([len(factors) for factors in monomial_factors(typical.size, self.degree)])
        return np.tile((orders <= degree) / sizes * np.where(orders == 2, 0.2, 1), outputs)

    def random(self, rng: np.random.Generator, states: Array) -> Array:
        """A start for the search. Bumps are spread over where the rig has been, and over the goal."""
        if not self.is_rbf:
            return np.zeros(self.tunables()[0].size)
        features, count = self.task.feature_rows(states), self.task.settings.centres
        is_trig = np.array(self.task.feature_indices) >= len(self.task.names)
        spread = np.where(is_trig, 0.7, Scaling.of(features).scale)  # 0.7: a sine's, round the circle
        shares = rng.random((count, 1))
        centres = (
            shares * self.task.origin
            + (1 - shares) * features.mean(axis=0)
            + spread * rng.normal(size=(count, spread.size))
        )
        weights = 0.3 * rng.normal(size=self.task.action_limits.size * count)
        return np.concatenate([centres.ravel(), np.log(1.5 * spread), weights])

    def controller(self, values: Array | None = None) -> System:
        task = self.task
        state = ops.input("sensors", len(task.names))
        graph = Graph([state], {"actuators": self.action(state, self.tunables())})
        graph = graph if values is None else graph.with_values(values)
        return System(graph, task.channels, tuple(task.rig.actuator_channels), task.dt_s, "policy")
