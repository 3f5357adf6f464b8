"""What the families share: the step from a graph to a `System`."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rigloop.models.data import Data
from rigloop.models.training import Solution
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

T = TypeVar("T")
LAST_OUTPUTS = "last outputs"


def default(value: T | None, otherwise: T) -> T:
    return otherwise if value is None else value


def input_history(data: Data, history: int, delay: int = 0) -> tuple[Node, Node]:
    """The graph's input, and the scaled window of it."""
    inputs = ops.input("inputs", len(data.inputs))
    line = ops.delay(data.input_scale.apply(inputs), delay + history + 1, "input history")
    return inputs, line[delay * inputs.size :]


def output_history(data: Data, rows: int) -> tuple[Node, Node]:
    """The state that holds the last outputs, and the scaled window of it."""
    first = np.mean([y[0] for _, y in data.pieces], axis=0) if data.starts_at_rest else data.output_scale.mean
    last = ops.state(LAST_OUTPUTS, first)
    return last, ops.delay(data.output_scale.apply(last), rows, "output history")


def row_text(lag: int) -> str:
    return f"k-{lag}" if lag else "k"


def window_text(history: int, delay: int, feedback: int = 0) -> str:
    def rows(first: int, last: int) -> str:
        return row_text(first) + f" to {row_text(last)}" * (last > first)

    return f"inputs {rows(delay, delay + history)}" + f" and outputs {rows(1, feedback)}" * (feedback > 0)


def as_system(
    data: Data,
    kind: str,
    graph: Graph,
    summary: Sequence[str],
    solution: Solution | None = None,
    arrays: dict[str, Array] | None = None,
    *,
    estimated: tuple[str, ...] = (),
    misfit: Graph | None = None,
) -> System:
    info = {"summary": "\n".join(summary), "solver": solution.solver if solution else "least squares"}
    feedback = {LAST_OUTPUTS: [c.name for c in data.outputs]} if LAST_OUTPUTS in graph.by_name else {}
    return System(
        graph,
        data.inputs,
        data.outputs,
        data.dt_s,
        kind,
        feedback,
        arrays=arrays or {},
        info=info | ({"losses": solution.losses} if solution else {}),
        estimated=estimated,
        misfit=misfit,
    )
