"""Decides which values are stored, and which are computed inside the loop that reads them.

A value is computed where it is read unless that would compute one of its elements twice. That fuses a
layer's product, bias and activation into one loop, and makes slices free.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import LEAVES, Array, Op
from rigloop_codegen.passes.simplify import simplify, without_unused_states

ALWAYS_STORED = frozenset({Op.SCATTER, Op.LOOKUP, Op.DEPOSIT, Op.DELAY, Op.QP})
JUMPS = frozenset({Op.FLOOR, Op.SIGN, Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.SELECT, Op.LOOKUP})
MAX_SCALAR_DEPTH, MAX_VECTOR_DEPTH = 6, 40


@dataclass(frozen=True)
class Access:
    """Which element of a value each pass of a nest of loops reads. `indices` has an axis for each loop."""

    loop: Hashable
    indices: Array
    depth: int = 0

    @property
    def key(self) -> Hashable:
        return self.loop, self.indices.tobytes()

    def at(self, indices: Array) -> "Access":
        return Access(self.loop, indices, self.depth + 1)


def whole(loop: Hashable, size: int) -> Access:
    return Access(loop, np.arange(size) if size > 1 else np.zeros((), dtype=int))


def parts(node: Node) -> tuple[Node, ...]:
    return node.args if node.op is Op.CONCAT else (node,)


def operands(node: Node, access: Access) -> list[tuple[Node, Access]]:
    """What is read to compute these elements of a node. A sum opens an inner loop."""
    indices = access.indices
    if node.op is Op.GATHER:
        return [(node.args[0], access.at(np.asarray(node.data[indices])))]
    if node.op in (Op.SUM, Op.MATMUL):
        _, inner, columns = node.dims or (1, node.args[0].size, 1)
        row, column = (np.expand_dims(each, -1) for each in np.divmod(indices, columns))
        k = np.arange(inner)
        reads = zip(node.args, (row * inner + k, k * columns + column), strict=False)
        return [(arg, Access((node, access.key), read, access.depth + 1)) for arg, read in reads]
    return [
        (arg, access.at(indices if arg.size == node.size else np.zeros_like(indices))) for arg in node.args
    ]


def is_dot(node: Node) -> bool:
    """Whether a product's weights are a table, which lets it call a tuned inner loop."""
    if node.op is not Op.MATMUL:
        return False
    return node.args[0].op is Op.CONSTANT and not node.args[0].is_constant(1)


class Plan:
    def __init__(self, graph: Graph) -> None:
        graph = without_unused_states(graph.frozen()).rewritten(rule=_canonical)
        if JUMPS.isdisjoint(node.op for node in graph.nodes):
            graph = graph.rewritten(rule=_without_division)
        graph = simplify(graph)
        # A state that takes another's value needs a copy from before the updates begin.
        updates = {state: _copy(new) if new.op is Op.STATE else new for state, new in graph.updates.items()}
        self.graph = graph = Graph(graph.inputs, graph.outputs, updates, graph.parameters)
        self.stored = {update for update in updates.values() if update.op not in LEAVES}
        reads: dict[Node, dict[Hashable, Access]] = defaultdict(dict)

        def read(node: Node, access: Access) -> None:
            if node.op not in LEAVES:
                reads[node][access.key] = access

        for name, output in graph.outputs.items():
            for i, part in enumerate(parts(output)):
                read(part, whole((name, i), part.size))
        for node in reversed(graph.nodes):
            accesses = list(reads.pop(node, {}).values())
            if node in self.stored or (accesses and _must_store(node, accesses)):
                self.stored.add(node)
                for arg, access in self._reads_of_statement(node):
                    read(arg, access)
            else:
                for arg, access in (pair for each in accesses for pair in operands(node, each)):
                    read(arg, access)
            if is_dot(node) or node.op is Op.LOOKUP:
                self._store_source(node.args[1] if is_dot(node) else node.args[0], node.op is Op.MATMUL)

    def _store_source(self, node: Node, through_gather: bool) -> None:
        source = node.args[0] if through_gather and node.op is Op.GATHER else node
        if source.op not in LEAVES:
            self.stored.add(source)

    def _reads_of_statement(self, node: Node) -> Iterator[tuple[Node, Access]]:
        if node.op is Op.CONCAT or node.op in ALWAYS_STORED:
            yield from ((arg, whole((node, i), arg.size)) for i, arg in enumerate(node.args))
        else:
            yield from operands(node, whole(node, node.size))


def _must_store(node: Node, accesses: list[Access]) -> bool:
    if node.op is Op.GATHER:
        return False
    if node.op is Op.CONCAT or node.op in ALWAYS_STORED:
        return True
    if max(access.depth for access in accesses) > (MAX_SCALAR_DEPTH if node.size == 1 else MAX_VECTOR_DEPTH):
        return True
    return bool(np.bincount(np.concatenate([access.indices.ravel() for access in accesses])).max() > 1)


def _copy(node: Node) -> Node:
    return Node(Op.GATHER, (node,), node.size, np.arange(node.size))


def _canonical(node: Node) -> Node:
    if node.op is Op.CLIP_GRADIENT:
        return node.args[0]
    if node.op is Op.MATMUL:
        (a, b), (rows, inner, columns) = node.args, node.dims
        if inner == 1:
            return a[np.repeat(np.arange(rows), columns)] * ops.tile(b, rows)
        if b.op is Op.CONSTANT:
            flipped = ops.transpose(b, inner, columns), ops.transpose(a, rows, inner)
            return ops.transpose(ops.matmul(*flipped, columns, inner, rows), columns, rows)
    return node


def _without_division(node: Node) -> Node:
    """Three times faster on an AVR, and different in the last bit, which only a jump could make matter."""
    if node.op is Op.DIV and node.args[1].op is Op.CONSTANT:
        sizes = np.abs(node.args[1].data)
        if 1e-30 < sizes.min() <= sizes.max() < 1e30:
            return node.args[0] * (1 / node.args[1])
    return node
