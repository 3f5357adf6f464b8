"""Vectors of nodes as single numbers, so that a zero in a Jacobian or a covariance costs a chip nothing."""

from collections.abc import Iterable, Sequence

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.graph import in_order
from rigloop_codegen.node import Node, Operand, elementwise
from rigloop_codegen.operations import ELEMENTWISE, Op
from rigloop_codegen.passes.derive import forward
from rigloop_codegen.passes.simplify import merging_rule

MOST_SPELT_OUT = 64  # multiplications of a matrix product; a larger one, as in a network, stays a loop
ZERO = ops.constant(0)


def dot(a: Iterable[Operand], b: Iterable[Operand]) -> Node:
    pairs = zip(map(ops.as_node, a), map(ops.as_node, b), strict=True)
    return sum((x * y for x, y in pairs if not (x.is_constant(0) or y.is_constant(0))), ZERO)


def scalars(vector: Node, known: Sequence[Node]) -> list[Node]:
    """Its elements, as functions of the `known` scalars with no vector in between."""
    merge = merging_rule()
    found = {each: [each] for each in known}
    for node in in_order([vector], found):
        found[node] = [merge(each) for each in _elements(node, [found[arg] for arg in node.args])]
    return found[vector]


def slopes(values: Sequence[Node], sources: Sequence[Node]) -> list[list[Node]]:
    """[value][source], of scalars."""
    columns = [forward(values, {source: 1.0}) for source in sources]
    return [[_if_finite_zero(column[i]) for column in columns] for i in range(len(values))]


def _elements(node: Node, args: list[list[Node]]) -> list[Node]:
    if node.op is Op.GATHER:
        return [args[0][i] for i in node.data]
    if node.op is Op.CONCAT:
        return [each for arg in args for each in arg]
    if node.op is Op.SUM:
        return [sum(args[0], ZERO)]
    if node.op is Op.MATMUL and np.prod(node.dims) <= MOST_SPELT_OUT:
        rows, inner, columns = node.dims
        a, b = args
        return [
            dot(a[i * inner : (i + 1) * inner], b[j::columns]) for i in range(rows) for j in range(columns)
        ]
    if node.op in ELEMENTWISE and node.size <= MOST_SPELT_OUT:
        operands = ([arg[i % len(arg)] for arg in args] for i in range(node.size))
        return [_if_finite_zero(elementwise(node.op, *each)) for each in operands]
    if node.op is Op.CLIP_GRADIENT:
        return [each if each.op is Op.CONSTANT else ops.clip_gradient(each, node.data[0]) for each in args[0]]
    return list(node.with_args([ops.concat(arg) for arg in args]))


def _if_finite_zero(node: Node) -> Node:
    """0 * x is 0 here. A NaN in x shows all the same, since every state is an output of the filter."""
    return ZERO if node.op is Op.MUL and any(arg.is_constant(0) for arg in node.args) else node
