"""Three-vectors of numbers and nodes. An arm's frames are mostly zeros and ones, which cost no node here."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from rigloop_codegen.node import Node

Scalar: TypeAlias = Node | float
Vector: TypeAlias = Sequence[Scalar]
Matrix: TypeAlias = Sequence[Vector]

NULL: Vector = (0.0, 0.0, 0.0)


def product(a: Scalar, b: Scalar) -> Scalar:
    if a == 0 or b == 0:
        return 0.0
    return b if a == 1 else a if b == 1 else a * b


def total(terms: Iterable[Scalar]) -> Scalar:
    kept = [term for term in terms if term != 0]
    return reduce(lambda a, b: a + b, kept) if kept else 0.0


def dot(a: Vector, b: Vector) -> Scalar:
    return total(map(product, a, b))


def add(*vectors: Vector) -> Vector:
    return [total(terms) for terms in zip(*vectors, strict=True)]


def scaled(vector: Vector, factor: Scalar) -> Vector:
    return [product(each, factor) for each in vector]


def cross(a: Vector, b: Vector) -> Vector:
    return [_less(product(a[i], b[j]), product(a[j], b[i])) for i, j in ((1, 2), (2, 0), (0, 1))]


def times(matrix: Matrix, vector: Vector) -> Vector:
    return [dot(row, vector) for row in matrix]


def transposed(matrix: Matrix) -> Matrix:
    return list(zip(*matrix, strict=True))


def _less(a: Scalar, b: Scalar) -> Scalar:
    return a if b == 0 else -b if a == 0 else a - b
