"""Keeps one bad sample from staying in a graph's state for good."""

from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op

LARGEST_FLOAT32 = 3e38


def skipping_non_finite(graph: Graph) -> Graph:
    """A step that would leave a NaN or an infinity in the state leaves the state as it was.

    The outputs of that step are untouched, so the fault still shows.
    """
    # One NaN or infinity spoils the sum, and NaN fails every comparison.
    is_finite = abs(ops.total(ops.concat(graph.updates.values()))) < LARGEST_FLOAT32
    updates = {old: ops.select(is_finite, new, old) for old, new in graph.updates.items()}
    return Graph(graph.inputs, graph.outputs, updates, graph.parameters)


def without_skipping(graph: Graph) -> Graph:
    """Undoes `skipping_non_finite`, for a caller that stops at the first NaN and then resets the state."""
    selects = {old: new for old, new in graph.updates.items() if _is_skip(old, new)}
    updates = dict(graph.updates) | {old: new.args[1] for old, new in selects.items()}
    return Graph(graph.inputs, graph.outputs, updates, graph.parameters) if selects else graph


def _is_skip(old: Node, new: Node) -> bool:
    is_kept = new.op is Op.SELECT and new.args[2] is old
    return is_kept and any(each.is_constant(LARGEST_FLOAT32) for each in new.args[0].args)
