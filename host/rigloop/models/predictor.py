"""Fits a known plant's parameters and delay by the errors of a Kalman predictor.

The predictor stays stable when the plant is not, and its errors are consistent under feedback.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.estimation.kalman import Observer
from rigloop.models.training import Effort, Piece, Problem, solve
from rigloop.models.training.levenberg import correlation_rows
from rigloop.system.delay import tap
from rigloop.system.dynamics import Dynamics
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

FACTORS = "logarithms of the factors, in doubts"
DELAY = "delay"
PREDICTION = "prediction"
FARTHEST = 5.0  # doubts from a rough value
INSIDE = 1e-3  # samples from a whole delay, at which its slope has a kink
DELAY_STEP = 0.25  # samples; a wrong delay has minima of its own, so each fit starts from the best
DETERMINED = 100.0  # times the prior's information


@dataclass(frozen=True)
class Fitted:
    plant: Plant  # with the covariance of what the logs determine
    factors: Array
    spread: Array  # the RMS of each output's errors
    information: Array  # about the factors, if the errors are white
    correlation_rows: float  # of the errors

    @property
    def deviations(self) -> Array:
        """Of the factors. One that the logs say nothing of keeps the prior's 1."""
        information = self.information / self.correlation_rows + np.eye(len(self.factors))
        return np.asarray(np.sqrt(np.diag(np.linalg.inv(information))))


@dataclass(frozen=True)
class Predictor:
    """A free parameter is its rough value times exp(doubt * factor), and each factor has the prior N(0, 1).

    The inputs of a piece are the readings and then the commands. The first `skip` rows let the predictor
    settle. With a `horizon`, segments of that many rows each get a fitted start instead.
    """

    rough: Plant
    dynamics: Dynamics
    start: Array
    pieces: Sequence[Piece]
    taps: int  # the longest delay, in samples
    doubt: float
    skip: int = 0
    horizon: int | None = None

    def fit(self, observer: Observer, factors: Array, iterations: int) -> Fitted:
        graph = self._graph(observer, factors)
        delay, spread = self._best_delay(self._problem(graph, 1.0))
        problem = self._problem(graph.with_values({DELAY: delay}), 1 / spread)
        solution = solve(problem, Effort(iterations), "lm")
        factors = solution.graph.by_name[FACTORS].data
        free = self.dynamics.parameters.is_free
        values = self.rough.graph.parameter_values
        values[free] *= np.exp(self.doubt * factors)
        assert solution.information is not None
        place = spans(solution.graph.parameters)[FACTORS]
        information = solution.information[place, place]
        plant = replace(
            self.rough,
            graph=self.rough.graph.with_values(values),
            delay_s=float(solution.graph.by_name[DELAY].data[0]) * self.dynamics.dt_s,
            covariance=self._covariance(values, free, information),
        )
        starts = problem.starts.copy()
        starts[:, problem.estimated] = solution.starts
        errors = problem.residuals(solution.graph.parameter_values, starts)
        return Fitted(
            plant, factors, _spread(errors, problem.rows) * spread, information, correlation_rows(errors)
        )

    def spread(self, observer: Observer, factors: Array, delay_s: float) -> Array:
        """The RMS of each output's errors, with no fit."""
        graph = self._graph(observer, factors).with_values({DELAY: delay_s / self.dynamics.dt_s})
        problem = self._problem(graph, 1.0)
        return _spread(problem.residuals(graph.parameter_values, problem.starts), problem.rows)

    def _graph(self, observer: Observer, factors: Array) -> Graph:
        """From the readings and the commands to the readings that were expected."""
        dynamics = self.dynamics
        readings = ops.input("readings", len(dynamics.outputs))
        commands = ops.input("commands", dynamics.input_size)
        prediction = ops.state(PREDICTION, self.start)
        started = ops.state("started", 0)
        estimate, innovation = observer.correct(dynamics, prediction, readings, commands, started)
        delay = ops.parameter(DELAY, 0)
        acting = tap(ops.delay(commands, self.taps + 1, "past"), commands.size, delay, (0, self.taps))
        updates = {prediction: dynamics.step(estimate, acting), started: ops.constant(1)}
        graph = Graph([readings, commands], {"expected": readings - innovation}, updates, [delay])

        scaled = iter(ops.exp(self.doubt * ops.parameter(FACTORS, factors)))
        pairs = zip(dynamics.parameters.nodes, dynamics.parameters.is_free, strict=True)
        return graph.rewritten(
            {node: node.data * (next(scaled) if is_free else ops.constant(1)) for node, is_free in pairs}
        )

    def _problem(self, graph: Graph, weights: Array | float) -> Problem:
        problem = Problem(
            graph,
            self.pieces,
            weights,
            estimated=[PREDICTION] * bool(self.horizon),
            horizon=self.horizon,
            skip=self.skip,
            bounds={DELAY: (INSIDE, self.taps - INSIDE)},
            prior={FACTORS: 1.0},
        )
        parameters = self.dynamics.parameters
        ends = [
            np.divide(parameters.bounds.get(node.name, (-np.inf, np.inf)), node.data)
            for node in self._free_nodes
        ]
        logarithms = np.log(np.sort(ends, axis=1).clip(1e-300)) / self.doubt
        place = spans(graph.parameters)[FACTORS]
        problem.lower[place], problem.upper[place] = logarithms.clip(-FARTHEST, FARTHEST).T
        return problem

    @property
    def _free_nodes(self) -> list[Node]:
        parameters = self.dynamics.parameters
        return [node for node, is_free in zip(parameters.nodes, parameters.is_free, strict=True) if is_free]

    def _best_delay(self, problem: Problem) -> tuple[float, Array]:
        """With the spread that it leaves. The likelihood falls with the sum of the spreads' logarithms."""
        tried = []
        for delay in np.arange(INSIDE, self.taps, DELAY_STEP).tolist():
            values = problem.graph.parameter_values
            values[spans(problem.graph.parameters)[DELAY]] = delay
            tried.append((delay, _spread(problem.residuals(values, problem.starts), problem.rows)))
        return min(tried, key=lambda each: np.log(each[1]).sum())

    def _covariance(self, values: Array, free: Array, information: Array) -> Array:
        """Parameters that trade against one another leave the motion as it is, and add no doubt of it."""
        strengths, directions = np.linalg.eigh(information + np.eye(len(information)))
        root = np.zeros((len(values), len(strengths)))
        root[free] = self.doubt * values[free, None] * directions
        root *= (strengths > DETERMINED) / np.sqrt(np.maximum(strengths, 1))
        return root @ root.T


@np.errstate(all="ignore")
def _spread(errors: Array, rows: int) -> Array:
    squares = np.square(errors).sum(axis=(0, 1))
    return np.asarray(np.sqrt(np.nan_to_num(squares, nan=np.inf) / rows).clip(1e-12, 1e12))
