"""The vocabulary that graphs are written in: `from rigloop_codegen import ops`."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rigloop_codegen.active_set import Shape
from rigloop_codegen.node import Node, Operand, apply, elementwise, leaf
from rigloop_codegen.node import as_node as as_node
from rigloop_codegen.node import broadcast as broadcast
from rigloop_codegen.node import concat as concat
from rigloop_codegen.node import constant as constant
from rigloop_codegen.node import gather as gather
from rigloop_codegen.node import matmul as matmul
from rigloop_codegen.operations import Op


def input(name: str, size: int = 1) -> Node:
    return Node(Op.INPUT, (), size, name=name)


def state(name: str, initial: ArrayLike) -> Node:
    return leaf(Op.STATE, name, initial)


def parameter(name: str, value: ArrayLike) -> Node:
    return leaf(Op.PARAMETER, name, value)


def tunable(name: str, value: ArrayLike) -> Node:
    return leaf(Op.TUNABLE, name, value)


def _unary(op: Op) -> Callable[[Operand], Node]:
    return lambda x: elementwise(op, x)


def _binary(op: Op) -> Callable[[Operand, Operand], Node]:
    return lambda a, b: elementwise(op, a, b)


sign, floor, sqrt, exp, log = map(_unary, [Op.SIGN, Op.FLOOR, Op.SQRT, Op.EXP, Op.LOG])
sin, cos, tanh, sigmoid = map(_unary, [Op.SIN, Op.COS, Op.TANH, Op.SIGMOID])
minimum, maximum, atan2, equal = map(_binary, [Op.MIN, Op.MAX, Op.ATAN2, Op.EQUAL])


def select(condition: Operand, if_true: Operand, if_false: Operand) -> Node:
    return elementwise(Op.SELECT, condition, if_true, if_false)


def round_to_even(x: Node) -> Node:
    """The nearest integer; a tie goes to the even one."""
    below = floor(x)
    return select(equal(x - below, 0.5), 2 * floor(0.5 * below + 0.5), below + (x - below > 0.5))


def clip(x: Operand, low: Operand, high: Operand) -> Node:
    return minimum(maximum(x, low), high)


def relu(x: Node) -> Node:
    return maximum(x, 0)


def softplus(x: Node) -> Node:
    return 0.5 * (x + abs(x)) + log(1 + exp(-abs(x)))


def wrap_angle(angle: Node, turn: float = math.tau) -> Node:
    """The same angle in [-turn / 2, turn / 2)."""
    return angle - turn * floor(angle * (1 / turn) + 0.5)


def total(x: Node) -> Node:
    return apply(Op.SUM, [x], 1)


def scatter(x: Node, indices: ArrayLike, size: int) -> Node:
    """A vector of zeros to which x[i] is added at indices[i]."""
    return apply(Op.SCATTER, [x], size, np.asarray(indices, dtype=np.int64).ravel())


def tile(x: Node, times: int) -> Node:
    return gather(x, np.tile(np.arange(x.size), times))


def split(x: Node, sizes: Sequence[int]) -> list[Node]:
    ends = np.cumsum(sizes)
    return [x[end - size : end] for size, end in zip(sizes, ends, strict=True)]


def transpose(matrix: Node, rows: int, columns: int) -> Node:
    """The transpose of matrix[rows, columns]."""
    return gather(matrix, np.arange(rows * columns).reshape(rows, columns).T)


def lookup(table: Operand, index: Node, width: int = 1) -> Node:
    """Row floor(index) of a row-major table, clamped to its first and last rows."""
    return apply(Op.LOOKUP, [as_node(table), index], width)


def interpolate(table: Operand, position: Node, width: int = 1) -> Node:
    """Linear interpolation between a table's rows, at a position counted in rows. The ends are held."""
    table = as_node(table)
    rows = table.size // width
    position = clip(position, 0, rows - 1)
    row = minimum(floor(position), max(rows - 2, 0))
    below = lookup(table, row, width)
    return below + (position - row) * (lookup(table, row + 1, width) - below)


def delay(x: Node, taps: int, name: str) -> Node:
    """x now, then its `taps - 1` earlier values, newest first. The line starts filled with the first x."""
    return x if taps == 1 else apply(Op.DELAY, [x], taps * x.size, name=name)


def qp(free: Node, gram: Operand, priorities: Operand, shape: Shape, name: str) -> Node:
    """The first rows of y = free - gram @ m, with the least m' gram m that keeps every |y| within 1.

    `gram` is positive definite, and it and `priorities` are constants or parameters. The row whose priority
    times its violation is largest is held first. A step that runs out of pivots goes on in the next.
    """
    return apply(Op.QP, [free, concat([gram, priorities])], shape.shown, dims=tuple(shape), name=name)


def clip_gradient(x: Node, max_norm: float) -> Node:
    """x itself. In reverse mode its adjoint is scaled down to `max_norm`; 0 stops derivatives altogether."""
    return apply(Op.CLIP_GRADIENT, [x], x.size, np.array([float(max_norm)]))


def solve_positive_definite(matrix: Sequence[Sequence[Node]], rhs: Sequence[Node]) -> list[Node]:
    """x with matrix @ x = rhs, by unrolled elimination of a small symmetric matrix of scalars."""
    count = len(rhs)
    rows = [[*row, b] for row, b in zip(matrix, rhs, strict=True)]
    inverse_pivots = []
    for k in range(count):
        inverse_pivots.append(1 / rows[k][k])
        for i in range(k + 1, count):
            if not rows[k][i].is_constant(0):
                factor = rows[k][i] * inverse_pivots[k]
                for j in range(i, count + 1):
                    rows[i][j] = rows[i][j] - factor * rows[k][j]
    solution = [row[count] for row in rows]
    for k in reversed(range(count)):
        for j in range(k + 1, count):
            if not rows[k][j].is_constant(0):
                solution[k] = solution[k] - rows[k][j] * solution[j]
        solution[k] = solution[k] * inverse_pivots[k]
    return solution
