"""Policies: from the state's features to saturated actions. All their numbers are tunables."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.learning.problem import Problem
from rigloop.models.gp.graphs import bumps, monomial_factors, monomials
from rigloop.models.gp.regression import Scaling
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

DROPOUT = "dropout"


@dataclass(frozen=True)
class Policy:
    """A form of policy. Its values are one flat vector, in the order of its tunables' names."""

    problem: Problem

    @property
    def is_rbf(self) -> bool:
        return self.problem.settings.policy == "rbf"

    @property
    def degree(self) -> int:
        return 2 if self.problem.settings.policy == "quadratic" else 1

    def tunables(self) -> list[Node]:
        inputs = len(self.problem.feature_indices)
        outputs = self.problem.authority.size
        if self.is_rbf:
            count = self.problem.settings.centres
            sizes = {"centres": count * inputs, "log_lengths": inputs, "weights": outputs * count}
        else:
            sizes = {"weights": outputs * monomials(ops.input("x", inputs), self.degree).size}
        return [ops.tunable(f"policy.{name}", np.zeros(size)) for name, size in sizes.items()]

    def action(self, state: Node, tunables: list[Node], dropout: Node | float = 1.0) -> Node:
        features = self.problem.features(state)
        if self.is_rbf:
            centres, log_lengths, weights = tunables
            drive = weights @ (bumps(features, centres, ops.exp(-log_lengths)) * dropout)
        else:
            drive = tunables[0] @ monomials(features - self.problem.origin, self.degree)
        if self.problem.settings.method == "moments":  # the one saturation whose moments are exact
            return (9 * ops.sin(drive) + ops.sin(3 * drive)) * (
                self.problem.authority / 8
            ) + self.problem.middle
        return ops.tanh(drive) * self.problem.authority + self.problem.middle

    def units(self, states: Array, degree: int = 2) -> Array:
        """The change in each value that matters about equally on such states. 0 for terms past `degree`."""
        features = self.problem.feature_rows(states)
        outputs = self.problem.authority.size
        if self.is_rbf:
            count = self.problem.settings.centres
            return np.concatenate(
                [np.tile(Scaling.of(features).scale, count), np.ones(features.shape[1] + outputs * count)]
            )
        # Short trials stay put, so the cost's own scale is the least.
        typical = np.maximum(
            Scaling.about(self.problem.origin, features).scale, self.problem.tolerated_features / 2
        )
        sizes = monomials(ops.constant(typical), self.degree).data
        orders = np.array([len(factors) for factors in monomial_factors(typical.size, self.degree)])
        return np.tile((orders <= degree) / sizes * np.where(orders == 2, 0.2, 1), outputs)

    def random(self, rng: np.random.Generator, states: Array) -> Array:
        """A start for the search. Bumps are spread over where the rig has been, and over the goal."""
        if not self.is_rbf:
            return np.zeros(self.tunables()[0].size)
        features = self.problem.feature_rows(states)
        count = self.problem.settings.centres
        is_trig = np.array(self.problem.feature_indices) >= len(self.problem.task.names)
        spread = np.where(is_trig, 0.7, Scaling.of(features).scale)  # 0.7: a sine's, round the circle
        shares = rng.random((count, 1))
        centres = (
            shares * self.problem.origin
            + (1 - shares) * features.mean(axis=0)
            + spread * rng.normal(size=(count, spread.size))
        )
        weights = 0.3 * rng.normal(size=self.problem.authority.size * count)
        return np.concatenate([centres.ravel(), np.log(1.5 * spread), weights])

    def controller(self, values: Array | None = None) -> System:
        problem = self.problem
        state = ops.input("sensors", len(problem.task.names))
        graph = Graph([state], {"actuators": self.action(state, self.tunables())})
        graph = graph if values is None else graph.with_values(values)
        return System(graph, problem.task.sensors, problem.task.actuators, problem.dt_s, "policy")

    def with_dropout(self) -> System:
        """For the search: its state "dropout" multiplies an RBF policy's bumps."""
        plain = self.controller()
        (state,) = plain.graph.inputs
        mask = ops.state(DROPOUT, np.ones(self.problem.settings.centres if self.is_rbf else 1))
        return replace(
            plain,
            graph=Graph([state], {"actuators": self.action(state, self.tunables(), mask)}, {mask: mask}),
        )
