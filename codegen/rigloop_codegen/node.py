"""A node: one flat vector of fixed length, and how it is computed. Nodes never change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import LEAVES, WITH_MEMORY, Array, Op, compute, is_legal

Operand: TypeAlias = "Node | float | Sequence[float] | Array"

MAX_NODE_SIZE = 2**27
NO_DATA = np.empty(0)


class Node:
    """Arithmetic, `<`, `@` and indexing build new nodes. `==` is identity, so that nodes can be keys."""

    __slots__ = ("args", "data", "dims", "name", "op", "size")
    size: int
    __array_ufunc__ = None  # makes `array * node` call our reflected operator

    def __init__(
        self,
        op: Op,
        args: tuple[Node, ...],
        size: int,
        data: Array = NO_DATA,
        dims: tuple[int, ...] = (),
        name: str = "",
    ) -> None:
        if size > MAX_NODE_SIZE:
            raise UserError(f"A value in the graph has {size:,} elements; the limit is {MAX_NODE_SIZE:,}.")
        sizes = [arg.size for arg in args]
        if not is_legal(op, sizes, size, data, dims):
            raise ValueError(f"{op} {name} cannot take operands of sizes {sizes} to a size of {size}")
        self.op, self.args, self.size, self.data, self.dims, self.name = op, args, size, data, dims, name

    def with_args(self, args: Sequence[Node]) -> Node:
        """The same operation on other operands, simplified."""
        if all(new is old for new, old in zip(args, self.args, strict=True)):
            return self
        if self.op is Op.GATHER:
            return gather(args[0], self.data)
        if self.op is Op.CONCAT:
            return concat(args)
        return apply(self.op, args, self.size, self.data, self.dims, self.name)

    def is_constant(self, value: float) -> bool:
        return self.op is Op.CONSTANT and bool((self.data == value).all())

    def __repr__(self) -> str:
        return f"<{self.op}{' ' + self.name if self.name else ''}[{self.size}]>"

    def __bool__(self) -> bool:
        raise TypeError("a node has no value while the graph is built: use select(condition, a, b)")

    def __iter__(self) -> Iterator[Node]:
        return (self[i] for i in range(self.size))

    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> Node:
        return gather(self, np.arange(self.size)[index])

    def __neg__(self) -> Node:
        return elementwise(Op.NEG, self)

    def __abs__(self) -> Node:
        return elementwise(Op.ABS, self)

    def __add__(self, other: Operand) -> Node:
        return elementwise(Op.ADD, self, other)

    def __radd__(self, other: Operand) -> Node:
        return elementwise(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> Node:
        return elementwise(Op.SUB, self, other)

    def __rsub__(self, other: Operand) -> Node:
        return elementwise(Op.SUB, other, self)

    def __mul__(self, other: Operand) -> Node:
        return elementwise(Op.MUL, self, other)

    def __rmul__(self, other: Operand) -> Node:
        return elementwise(Op.MUL, other, self)

    def __truediv__(self, other: Operand) -> Node:
        return elementwise(Op.DIV, self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return elementwise(Op.DIV, other, self)

    def __lt__(self, other: Operand) -> Node:
        return elementwise(Op.LESS, self, other)

    def __le__(self, other: Operand) -> Node:
        return elementwise(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Operand) -> Node:
        return elementwise(Op.LESS, other, self)

    def __ge__(self, other: Operand) -> Node:
        return elementwise(Op.LESS_EQUAL, other, self)

    def __pow__(self, exponent: float) -> Node:
        if exponent < 0:
            return 1 / self**-exponent
        if exponent == 0:
            return constant(np.ones(self.size))
        if exponent == 1:
            return self
        if exponent % 1 == 0:
            root = self ** (exponent // 2)
            return root * root * self if exponent % 2 else root * root
        if exponent % 1 == 0.5:
            return elementwise(Op.SQRT, self) ** (2 * exponent)
        return elementwise(Op.EXP, exponent * elementwise(Op.LOG, self))

    def __matmul__(self, vector: Operand) -> Node:
        """Matrix times vector; the matrix is row-major, and its number of rows follows from the sizes."""
        vector = as_node(vector)
        return matmul(self, vector, self.size // vector.size, vector.size, 1)

    def __rmatmul__(self, matrix: Operand) -> Node:
        return as_node(matrix) @ self


def leaf(op: Op, name: str, value: ArrayLike) -> Node:
    data = np.array(value, dtype=np.float64).ravel()
    data.flags.writeable = False
    return Node(op, (), data.size, data, name=name)


def constant(value: ArrayLike) -> Node:
    return leaf(Op.CONSTANT, "", value)


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else constant(value)


def apply(
    op: Op, args: Sequence[Node], size: int, data: Array = NO_DATA, dims: tuple[int, ...] = (), name: str = ""
) -> Node:
    """A new node, or a simpler one with the same value."""
    node = Node(op, tuple(args), size, data, dims, name)
    if op not in LEAVES and op not in WITH_MEMORY and all(arg.op is Op.CONSTANT for arg in args):
        return constant(compute(op, [arg.data for arg in args], size, data, dims))
    simpler = _without_identity(node)
    return node if simpler is None else broadcast(simpler, size)


def _without_identity(node: Node) -> Node | None:
    """Rules that hold for every value. x * 0 is not among them: it would hide a NaN."""
    match node.op, node.args:
        case Op.ADD, (zero, x) if zero.is_constant(0):
            return x
        case Op.ADD | Op.SUB, (x, zero) if zero.is_constant(0):
            return x
        case Op.MUL | Op.DIV, (x, one) if one.is_constant(1):
            return x
        case Op.MUL, (one, x) if one.is_constant(1):
            return x
        case Op.MUL, (minus_one, x) if minus_one.is_constant(-1):
            return -x
        case Op.ADD, (x, y) if y.op is Op.NEG:
            return x - y.args[0]
        case Op.ADD, (x, y) if x.op is Op.NEG:
            return y - x.args[0]
        case Op.SUB, (x, y) if y.op is Op.NEG:
            return x + y.args[0]
        case Op.NEG, (x,) if x.op is Op.NEG:
            return x.args[0]
        case Op.SUM, (x,) if x.size == 1:
            return x
        case Op.SELECT, (condition, a, b) if condition.op is Op.CONSTANT and condition.size == 1:
            return b if condition.is_constant(0) else a
    return None


def elementwise(op: Op, *operands: Operand) -> Node:
    args = [as_node(operand) for operand in operands]
    return apply(op, args, max(arg.size for arg in args))


def broadcast(x: Node, size: int) -> Node:
    if x.size not in (1, size):
        raise ValueError(f"a value of size {x.size} cannot stand for one of size {size}")
    return x if x.size == size else gather(x, np.zeros(size, dtype=int))


def gather(x: Node, indices: ArrayLike) -> Node:
    picked = np.asarray(indices, dtype=np.int64).ravel()
    if x.op is Op.GATHER:
        return gather(x.args[0], x.data[picked])
    if picked.size == x.size and (picked == np.arange(x.size)).all():
        return x
    if x.op is Op.CONCAT and picked.size:
        start, low, high = 0, picked.min(), picked.max()
        for part in x.args:
            if start <= low and high < start + part.size:
                return gather(part, picked - start)
            start += part.size
    return apply(Op.GATHER, [x], picked.size, picked)


def concat(operands: Iterable[Operand]) -> Node:
    parts: list[Node] = []
    for node in map(as_node, operands):
        parts += node.args if node.op is Op.CONCAT else [node]
    if len(parts) == 1:
        return parts[0]
    if parts and all(part.op is Op.GATHER and part.args[0] is parts[0].args[0] for part in parts):
        return gather(parts[0].args[0], np.concatenate([part.data for part in parts]))
    return apply(Op.CONCAT, parts, sum(part.size for part in parts))


def matmul(a: Operand, b: Operand, rows: int, inner: int, columns: int) -> Node:
    """a[rows, inner] @ b[inner, columns], all row-major."""
    return apply(Op.MATMUL, [as_node(a), as_node(b)], rows * columns, dims=(rows, inner, columns))
