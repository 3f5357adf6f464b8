"""Gauss-Newton's normal equations, from sensitivities that run forward with the model."""

from dataclasses import dataclass

import numpy as np

from rigloop.models.training.problem import LANES, Problem
from rigloop_codegen import ops, work
from rigloop_codegen.backends.tape import LossGradient, Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op
from rigloop_codegen.passes.derive import reverse

CHUNK_VALUES = 2**18  # of the Jacobian at a time, so that it stays in the cache


@dataclass(frozen=True)
class Normal:
    """J'J and J'r, for parameters (p) that all segments share and start states (s) of each one's own."""

    pp: Array
    pr: Array
    ss: Array  # [segments, s, s]
    sp: Array  # [segments, s, p]
    sr: Array  # [segments, s]


class Projection:
    """J'v for any v of the residuals' shape, by one backward pass."""

    def __init__(self, problem: Problem) -> None:
        self._problem, core = problem, problem.core
        vector = ops.input("projected", problem.graph.output_size)
        graph = Graph(
            [*core.inputs, vector], {"loss": core.outputs["residual"] * vector}, core.updates, core.parameters
        )
        self._gradient = LossGradient(graph, dtype=problem.dtype, lanes=problem.lanes)

    def __call__(self, parameters: Array, starts: Array, vector: Array) -> tuple[Array, Array]:
        """For the parameters, and for each segment's start."""
        slope = self._gradient(parameters, [self._problem.data, vector], starts)[1]
        return slope, self._gradient.state_gradient[: len(starts), self._problem.estimated]


class NormalEquations:
    def __init__(self, problem: Problem, *, starts_only: bool = False) -> None:
        self._problem = problem
        self._shared = 0 if starts_only else problem.core.parameter_values.size
        self._width = self._shared + len(problem.estimated) + 1
        graph = _with_sensitivities(
            problem.core, () if starts_only else problem.core.parameters, problem.estimated
        )
        lanes = 32 if problem.is_static else LANES if len(problem.data) > 2 else 1
        self._tape = Tape(graph, dtype=problem.dtype, lanes=lanes)

    def __call__(self, parameters: Array, starts: Array) -> Normal:
        self._tape.set_parameters(parameters)
        p = self._shared
        values = self._problem.count * self._width
        work.spend(values * (2 * work.PRICES.value + self._width * work.PRICES.product))
        with np.errstate(all="ignore"):
            total, own = self._of_rows() if self._problem.is_static else self._of_segments(starts)
        return Normal(total[:p, :p], total[:p, -1], own[:, :, p:-1], own[:, :, :p], own[:, :, -1])

    def _of_rows(self) -> tuple[Array, Array]:
        data, width = self._problem.data, self._width
        total, rows = np.zeros((width, width)), max(CHUNK_VALUES // self._tape.graph.output_size, 256)
        for first in range(0, len(data), rows):
            jacobians = self._tape.run(data[first : first + rows]).outputs[:, 0].T.astype(float, copy=False)
            for jacobian in jacobians.reshape(-1, width, jacobians.shape[1]):
                total += jacobian @ jacobian.T
        return total, np.empty((1, 0, width))

    def _of_segments(self, starts: Array) -> tuple[Array, Array]:
        data, width, tape = self._problem.data, self._width, self._tape
        total, own = np.zeros((width, width)), np.zeros((len(data), len(self._problem.estimated), width))
        group = tape.lanes * max(1, CHUNK_VALUES // (tape.lanes * tape.graph.output_size * data.shape[1]))
        steps = max(CHUNK_VALUES // (group * tape.graph.output_size), 256)
        for first in range(0, len(data), group):
            segments = slice(first, first + group)
            state = np.tile(tape.graph.initial_state, (len(starts[segments]), 1))
            state[:, : starts.shape[1]] = starts[segments]
            for step in range(0, data.shape[1], steps):
                run = tape.run(data[segments, step : step + steps], state)
                state = run.state
                jacobians = np.ascontiguousarray(run.outputs, dtype=float).reshape(len(state), -1, width)
                stacked = jacobians.reshape(-1, width)
                total += stacked.T @ stacked
                own[segments] += jacobians[:, :, self._shared : -1].transpose(0, 2, 1) @ jacobians
        return total, own


def _with_sensitivities(core: Graph, parameters: tuple[Node, ...], estimated: list[int]) -> Graph:
    """Gives a row [dr/dparameters, dr/dstart, r] for each residual r.

    The state's sensitivity S is a further state: next S = df/dx S + df/dparameters, and likewise for r.
    """
    size, shared = core.initial_state.size, sum(node.size for node in parameters)
    width = shared + len(estimated) + 1
    residual = core.outputs["residual"]
    through_state: list[Node] = []
    direct: list[Node] = []
    sources: list[int] = []  # for each result, its row among those of S and then the computed ones
    for node in (residual, *core.updates.values()):
        for i, seed in enumerate(np.eye(node.size)):
            slopes = reverse([(node, seed)], [*core.states, *parameters])
            of_state, of_parameters = slopes[: len(core.states)], slopes[len(core.states) :]
            row = ops.concat([*of_parameters, np.zeros(width - shared)])
            if len(sources) < residual.size:
                row = ops.concat([*of_parameters, *[0] * len(estimated), node[i]])
            elif row.is_constant(0) and (copied := _copied_element(ops.concat(of_state))) is not None:
                sources.append(copied)
                continue
            sources.append(size + len(direct))
            direct.append(row)
            through_state += of_state
    rows = ops.concat(direct)
    if not size:
        return Graph(core.inputs, {"rows": rows}, keep=core.parameters)
    start = np.zeros((size, width))
    start[estimated, shared + np.arange(len(estimated))] = 1
    sensitivity = ops.state("sensitivity", start)
    rows = ops.matmul(ops.concat(through_state), sensitivity, len(direct), size, width) + rows
    picked = ops.concat([sensitivity, rows])
    places = np.array(sources)[:, None] * width + np.arange(width)
    updates = {**core.updates, sensitivity: picked[places[residual.size :].ravel()]}
    return Graph(core.inputs, {"rows": picked[places[: residual.size].ravel()]}, updates, core.parameters)


def _copied_element(slopes: Node) -> int | None:
    is_copy = slopes.op is Op.CONSTANT and np.count_nonzero(slopes.data) == 1 and slopes.data.sum() == 1
    return int(slopes.data.argmax()) if is_copy else None
