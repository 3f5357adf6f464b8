"""Exact Jacobians on the tape: a graph carries one direction's derivative beside its values."""

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.passes.derive import forward
from rigloop_codegen.passes.simplify import simplify


def with_tangents(graph: Graph, *, of_inputs: bool) -> Graph:
    """The outputs become their tangents. The states' tangents follow the states, and likewise the inputs'.

    A batch with a unit tangent in each lane gives a Jacobian. Delay lines must be expanded first.
    """
    of_states = {old: ops.state(f"{old.name}.tangent", np.zeros(old.size)) for old in graph.states}
    moved = {old: ops.input(f"{old.name}.tangent", old.size) for old in graph.inputs if of_inputs}
    tangents = iter(forward([*graph.outputs.values(), *graph.updates.values()], {**of_states, **moved}))
    outputs = {name: next(tangents) for name in graph.outputs}
    updates = graph.updates | {state: next(tangents) for state in of_states.values()}
    return simplify(Graph([*graph.inputs, *moved.values()], outputs, updates))
