"""An n-dimensional view of a flat node. Reshaping, slicing and broadcasting only move indices."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

MAX_TENSOR_ELEMENTS = 10_000_000
FOLDS: dict[str, Callable[..., Node]] = {"max": ops.maximum, "min": ops.minimum, "product": operator.mul}


@dataclass(frozen=True)
class Tensor:
    node: Node
    index: Array  # the element of `node` at each position

    @staticmethod
    def of(node: Node, shape: Sequence[int]) -> "Tensor":
        return Tensor(node, np.arange(node.size).reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def flat(self) -> Node:
        return self.node[self.index.ravel()]

    def __getitem__(self, key: Any) -> "Tensor":
        return Tensor(self.node, np.asarray(self.index[key]))

    def reshape(self, *shape: int) -> "Tensor":
        return Tensor(self.node, self.index.reshape(shape))

    def transpose(self, *axes: int) -> "Tensor":
        return Tensor(self.node, self.index.transpose(axes or None))

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        return Tensor(self.node, np.broadcast_to(self.index, shape))

    def without_repeats(self, axes: Iterable[int]) -> "Tensor":
        """Cuts to length 1 each of these axes along which it only repeats itself, as a streamed one does."""
        index = self.index
        for axis in axes:
            first = np.take(index, [0], axis)
            index = first if (index == first).all() else index
        return Tensor(self.node, index)


def each(function: Callable[..., Node], *tensors: Tensor) -> Tensor:
    """An element-wise function of broadcast tensors."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    compact = [tensor.without_repeats(range(tensor.index.ndim)) for tensor in tensors]
    needed = np.broadcast_shapes(*(tensor.shape for tensor in compact))
    result = function(*(t.flat if t.index.size == 1 else t.broadcast(needed).flat for t in compact))
    return Tensor.of(ops.broadcast(result, int(np.prod(needed))), needed).broadcast(shape)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As `numpy.matmul`."""
    if len(b.shape) == 1:
        return matmul(a, b[:, None])[..., 0]
    if len(a.shape) == 1:
        return matmul(a[None], b)[..., 0, :]
    inner, columns = b.shape[-2:]
    if len(b.shape) > 2:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
        products = ops.concat(matmul(a[i], b[i]).flat for i in np.ndindex(batch))
        return Tensor.of(products, (*batch, a.shape[-2], columns))
    rows = a.without_repeats(range(len(a.shape) - 1))
    if rows.index.size == inner:
        product = ops.matmul(b.transpose().flat, rows.flat, columns, inner, 1)
    else:
        product = ops.matmul(rows.flat, b.flat, rows.index.size // inner, inner, columns)
    return Tensor.of(product, (*rows.shape[:-1], columns)).broadcast((*a.shape[:-1], columns))


def reduce(x: Tensor, axes: Sequence[int], how: str = "sum") -> Tensor:
    """The "sum", "mean" or one of `FOLDS` over some axes, which keep a length of 1."""
    axes = [axis % len(x.shape) for axis in axes]
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    rows = x.transpose(*kept, *axes).reshape(*(x.shape[axis] for axis in kept), -1)
    count = rows.shape[-1]
    if how in FOLDS:
        result = rows[..., 0]
        for k in range(1, count):
            result = each(FOLDS[how], result, rows[..., k])
    else:
        result = matmul(rows, Tensor.of(ops.constant(np.ones(count)), [count]))
        result = each(lambda total: total * (1 / count), result) if how == "mean" else result
    return result.reshape(*(1 if axis in axes else length for axis, length in enumerate(x.shape)))
