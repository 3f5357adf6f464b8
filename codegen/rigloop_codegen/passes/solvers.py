"""What the back ends do about a QP: the tape spells its memory out as a state, and others refuse it."""

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.active_set import Shape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, rewrite
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op


def expand_solvers(graph: Graph) -> Graph:
    """A QP called NAME gets the state NAME, after the others."""
    if not any(node.op is Op.QP for node in graph.nodes):
        return graph
    added: dict[Node, Node] = {}

    def expand(node: Node) -> Node:
        if node.op is not Op.QP or not node.name:
            return node
        memory = ops.state(node.name, np.zeros(Shape(*node.dims).memory))
        solved = Node(Op.QP, (*node.args, memory), node.size + memory.size, dims=node.dims)
        added[memory] = solved[node.size :]
        return solved[: node.size]

    roots = iter(rewrite([*graph.outputs.values(), *graph.updates.values()], rule=expand))
    outputs = {name: next(roots) for name in graph.outputs}
    updates = {state: next(roots) for state in graph.states}
    return Graph(graph.inputs, outputs, updates | added, graph.parameters)


def refuse_solvers(graph: Graph, form: str) -> None:
    if any(node.op is Op.QP for node in graph.nodes):
        raise UserError(
            f"The QP operation, which MPC solves at each step, has no form in {form}. Use C in float, or "
            "design with --method lqr."
        )
