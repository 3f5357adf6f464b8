"""Forward and reverse derivatives, as new nodes. Delay lines must be expanded first."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import in_order
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.operations import ELEMENTWISE, FIXED_POINT, Op

# For each operand of an element-wise y = f(a, b): (d, y, a, b) -> d times the partial derivative.
# A diagonal Jacobian is its own transpose, so one table serves both modes. None: no derivative.
Partial = Callable[..., Node] | None
PARTIALS: dict[Op, tuple[Partial, ...]] = {
    Op.NEG: (lambda d, y, a: -d,),
    Op.ABS: (lambda d, y, a: d * ops.sign(a),),
    Op.SQRT: (lambda d, y, a: ops.select(y, d * (0.5 / y), 0),),  # 0 at 0, where the slope is infinite
    Op.EXP: (lambda d, y, a: d * y,),
    Op.LOG: (lambda d, y, a: d / a,),
    Op.SIN: (lambda d, y, a: d * ops.cos(a),),
    Op.COS: (lambda d, y, a: -(d * ops.sin(a)),),
    Op.TANH: (lambda d, y, a: d * (1 - y * y),),
    Op.SIGMOID: (lambda d, y, a: d * (y - y * y),),
    Op.ADD: (lambda d, y, a, b: d, lambda d, y, a, b: d),
    Op.SUB: (lambda d, y, a, b: d, lambda d, y, a, b: -d),
    Op.MUL: (lambda d, y, a, b: d * b, lambda d, y, a, b: d * a),
    Op.DIV: (lambda d, y, a, b: d / b, lambda d, y, a, b: -(d * (y / b))),
    Op.MIN: (lambda d, y, a, b: ops.select(a < b, d, 0), lambda d, y, a, b: ops.select(a < b, 0, d)),
    Op.MAX: (lambda d, y, a, b: ops.select(a > b, d, 0), lambda d, y, a, b: ops.select(a > b, 0, d)),
    Op.ATAN2: (
        lambda d, y, a, b: d * (b / (a * a + b * b)),
        lambda d, y, a, b: -(d * (a / (a * a + b * b))),
    ),
    Op.SELECT: (
        None,
        lambda d, y, c, a, b: ops.select(c, d, 0),
        lambda d, y, c, a, b: ops.select(c, 0, d),
    ),
}


def forward(outputs: Sequence[Node], tangents: Mapping[Node, Operand]) -> list[Node]:
    """How the outputs change when some nodes change by the given tangents: Jacobian times vector."""
    seeds = {node: ops.broadcast(ops.as_node(d), node.size) for node, d in tangents.items()}
    found = {node: d for node, d in seeds.items() if not d.is_constant(0)}
    for node in in_order(outputs, seeds):
        moving = [i for i, arg in enumerate(node.args) if arg in found and _is_smooth(node, i)]
        if not moving:
            continue
        if node.op is Op.CONCAT:
            change = ops.concat(found.get(arg, np.zeros(arg.size)) for arg in node.args)
        else:
            change = sum((_push(node, i, found[node.args[i]]) for i in moving), ops.constant(0))
        if not change.is_constant(0):
            found[node] = ops.broadcast(change, node.size)
    return _or_zero(found, outputs)


def reverse(adjoints: Sequence[tuple[Node, Operand]], sources: Sequence[Node]) -> list[Node]:
    """The gradient of sum(node * adjoint) over the pairs, for each source: vector times Jacobian."""
    nodes = in_order(node for node, _ in adjoints)
    dependent = set(sources)
    dependent.update(node for node in nodes if any(arg in dependent for arg in node.args))
    found: dict[Node, Node] = {}

    def add(node: Node, adjoint: Node) -> None:
        if not adjoint.is_constant(0):
            found[node] = found[node] + adjoint if node in found else adjoint

    for node, adjoint in adjoints:
        add(node, ops.broadcast(ops.as_node(adjoint), node.size))
    for node in reversed(nodes):
        for i, arg in enumerate(node.args):
            if node in found and arg in dependent and _is_smooth(node, i):
                add(arg, _pull(node, i, found[node]))
    return _or_zero(found, sources)


def gradient(value: Node, sources: Sequence[Node]) -> list[Node]:
    """The gradient of the sum of a value's elements."""
    return reverse([(value, 1.0)], sources)


def jacobian(output: Node, source: Node) -> Node:
    """d output / d source, row-major [output.size, source.size], by the mode that takes fewer passes."""
    if output.size < source.size:
        return ops.concat(reverse([(output, row)], [source])[0] for row in np.eye(output.size))
    columns = ops.concat(forward([output], {source: column})[0] for column in np.eye(source.size))
    return ops.transpose(columns, source.size, output.size)


def _or_zero(found: Mapping[Node, Node], nodes: Sequence[Node]) -> list[Node]:
    return [found[node] if node in found else ops.constant(np.zeros(node.size)) for node in nodes]


def _is_smooth(node: Node, operand: int) -> bool:
    if node.op is Op.DELAY:
        raise ValueError("call expand_delays() before taking derivatives")
    if node.op is Op.QP:
        raise UserError("The QP operation, which MPC solves at each step, has no derivative.")
    if node.op in ELEMENTWISE or node.op in FIXED_POINT:
        return node.op in PARTIALS and PARTIALS[node.op][operand] is not None
    if node.op is Op.CLIP_GRADIENT:
        return bool(node.data[0] > 0)
    return operand == 0 or node.op not in (Op.LOOKUP, Op.DEPOSIT)


def _push(node: Node, operand: int, d: Node) -> Node:
    if node.op in PARTIALS and (partial := PARTIALS[node.op][operand]):
        return partial(d, node, *node.args)
    # Every other operation is linear in each operand.
    return node.with_args([d if i == operand else arg for i, arg in enumerate(node.args)])


def _pull(node: Node, operand: int, d: Node) -> Node:
    arg = node.args[operand]
    match node.op:
        case Op.GATHER:
            return ops.scatter(d, node.data, arg.size)
        case Op.SCATTER:
            return ops.gather(d, node.data)
        case Op.CONCAT:
            start = sum(part.size for part in node.args[:operand])
            return d[start : start + arg.size]
        case Op.SUM:
            return ops.broadcast(d, arg.size)
        case Op.MATMUL:
            (rows, inner, columns), (a, b) = node.dims, node.args
            if operand == 0:
                return ops.matmul(d, ops.transpose(b, inner, columns), rows, columns, inner)
            return ops.matmul(ops.transpose(a, rows, inner), d, inner, rows, columns)
        case Op.LOOKUP:
            return Node(Op.DEPOSIT, (d, node.args[1]), arg.size)
        case Op.DEPOSIT:
            return ops.lookup(d, node.args[1], arg.size)
        case Op.CLIP_GRADIENT:
            return d * (float(node.data[0]) / ops.maximum(ops.sqrt(ops.total(d * d)), node.data))
    scaled = _push(node, operand, d)
    return scaled if scaled.size == arg.size else ops.total(scaled)
