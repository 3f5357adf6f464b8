"""A plain NumPy interpreter: slow, and the definition that every back end is tested against."""

from collections.abc import Iterator

import numpy as np

from rigloop_codegen.active_set import Shape
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op, compute

FIXED_TOLERANCE = 0.01  # the relative error that fixed point may have by default


def relative_error(actual: Array, expected: Array, quantile: float = 1.0) -> float:
    """The largest error, or this quantile of the rows', as a share of its output's range.

    An output that never moved counts by its size.
    """
    span = np.ptp(expected, axis=0)
    span = np.where(span > 0, span, np.maximum(np.abs(expected).max(axis=0), 1e-30))
    errors = np.nan_to_num(np.abs(actual - expected) / span, nan=np.inf, posinf=np.inf)
    return float(np.quantile(errors, quantile, axis=0, method="higher").max())


def trace(graph: Graph, inputs: Array) -> Iterator[dict[Node, Array]]:
    """The value of every node at each step of a run over inputs[steps, input_size]."""
    memory = {state: state.data for state in graph.states}
    columns = spans(graph.inputs)
    for row in np.asarray(inputs, dtype=np.float64):
        values: dict[Node, Array] = {}
        for node in graph.nodes:
            args = [values[arg] for arg in node.args]
            if node.op is Op.INPUT:
                values[node] = row[columns[node.name]]
            elif node.op is Op.DELAY:
                earlier = memory.get(node, np.resize(args[0], node.size))
                values[node] = memory[node] = np.concatenate([args[0], earlier])[: node.size]
            elif node.op is Op.QP and node.name:
                earlier = memory.get(node, np.zeros(Shape(*node.dims).memory))
                solved = compute(node.op, [*args, earlier], node.size, node.data, node.dims)
                values[node], memory[node] = np.split(solved, [node.size])
            elif args:
                values[node] = compute(node.op, args, node.size, node.data, node.dims)
            else:
                values[node] = memory.get(node, node.data)
        memory.update({state: values[update] for state, update in graph.updates.items()})
        yield values


def evaluate(graph: Graph, inputs: Array) -> Array:
    """outputs[steps, output_size] of a run from the initial state."""
    outputs = graph.outputs.values()
    return np.array([np.concatenate([values[node] for node in outputs]) for values in trace(graph, inputs)])
