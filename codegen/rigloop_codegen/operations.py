"""The operations of a graph, and what each one means in NumPy."""

from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop_codegen import active_set

Array = NDArray[Any]


class Op(StrEnum):
    # Leaves. `data` is the value, or a state's value after a reset.
    INPUT = auto()
    STATE = auto()
    CONSTANT = auto()
    PARAMETER = auto()  # trained, then frozen on export
    TUNABLE = auto()  # stays changeable after export

    # Element-wise. An operand of size 1 is broadcast. Comparisons give 0 or 1.
    NEG = auto()
    ABS = auto()
    SIGN = auto()
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    TANH = auto()
    SIGMOID = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MIN = auto()  # NaN passes through MIN and MAX, so that a clamp cannot hide it
    MAX = auto()
    ATAN2 = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    SELECT = auto()

    GATHER = auto()  # out[i] = x[data[i]]
    SCATTER = auto()  # out[data[i]] += x[i]
    CONCAT = auto()
    SUM = auto()
    MATMUL = auto()  # row-major; `dims` is (rows, inner, columns)
    LOOKUP = auto()  # row floor(index) of a table, clamped to the table; NaN reads row 0
    DEPOSIT = auto()  # a table of zeros but for that row: the transpose of LOOKUP
    DELAY = auto()  # x now, one step ago, two steps ago..; starts filled with the first x
    QP = auto()  # a quadratic programme that remembers its active set; see active_set.py
    CLIP_GRADIENT = auto()  # x, whose adjoint is scaled to a norm of at most data[0]

    # Fixed point. Each gives 16-bit integers; the first two saturate, which C reports in a flag.
    TO_INT16 = auto()  # x * 2^exponent - offset, ties to even; `data` is the exponents, then the offsets
    NARROW = auto()  # floor(x / 2^dims[0]), of 32-bit integers
    CURVE = auto()  # the 257 points in `data`, spread evenly over x's 16-bit range and interpolated


INT16_MIN, INT16_MAX = -(2**15), 2**15 - 1
CURVE_SEGMENTS = 256

FIXED_POINT = frozenset({Op.TO_INT16, Op.NARROW, Op.CURVE})
WITH_MEMORY = frozenset({Op.DELAY, Op.QP})
LEAVES = frozenset({Op.INPUT, Op.STATE, Op.CONSTANT, Op.PARAMETER, Op.TUNABLE})

ELEMENTWISE: dict[Op, Callable[..., Any]] = {
    Op.NEG: np.negative,
    Op.ABS: np.abs,
    Op.SIGN: np.sign,
    Op.FLOOR: np.floor,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.TANH: np.tanh,
    Op.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.ATAN2: np.arctan2,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.EQUAL: np.equal,
    Op.SELECT: lambda condition, a, b: np.where(condition != 0, a, b),
}


def compute(op: Op, args: Sequence[Array], size: int, data: Array, dims: tuple[int, ...]) -> Array:
    """The value of one stateless operation."""
    with np.errstate(all="ignore"):
        match op:
            case Op.GATHER:
                return np.take(args[0], data)
            case Op.SCATTER:
                return np.bincount(data, args[0], size)
            case Op.CONCAT:
                return np.concatenate(args)
            case Op.SUM:
                return np.array([args[0].sum()])
            case Op.MATMUL:
                return np.ravel(args[0].reshape(dims[:2]) @ args[1].reshape(dims[1:]))
            case Op.LOOKUP:
                return args[0][_row(args[1], args[0].size, size)]
            case Op.DEPOSIT:
                table = np.zeros(size)
                table[_row(args[1], size, args[0].size)] = args[0]
                return table
            case Op.QP:
                return active_set.solve(active_set.Shape(*dims), *args)
            case Op.CLIP_GRADIENT:
                return args[0]
            case Op.TO_INT16:
                return _saturate(np.rint(args[0] * 2.0 ** data[:size] - data[size:]))
            case Op.NARROW:
                return _saturate(np.floor(args[0] / 2 ** dims[0]))
            case Op.CURVE:
                return np.floor(np.interp(args[0], np.linspace(INT16_MIN, -INT16_MIN, data.size), data))
        return np.asarray(ELEMENTWISE[op](*args), dtype=np.float64)


def _saturate(x: Array) -> Array:
    return np.clip(x, INT16_MIN, INT16_MAX)


def _row(index: Array, table_size: int, width: int) -> slice:
    start = width * int(np.clip(np.nan_to_num(index[0]), 0, table_size // width - 1))
    return slice(start, start + width)


def is_legal(op: Op, sizes: Sequence[int], size: int, data: Array, dims: tuple[int, ...]) -> bool:
    """Whether operands of these sizes give a result of this size. Back ends rely on it for memory safety."""
    if size < 1:
        return False
    if op in ELEMENTWISE:
        arity = 3 if op is Op.SELECT else getattr(ELEMENTWISE[op], "nin", 1)
        return len(sizes) == arity and max(sizes) == size and all(each in (1, size) for each in sizes)
    match op, sizes:
        case Op.INPUT, []:
            return True
        case _, []:
            return op in LEAVES and data.shape == (size,)
        case Op.GATHER, [source]:
            return _are_indices(data, size, source)
        case Op.SCATTER, [source]:
            return _are_indices(data, source, size)
        case Op.CONCAT, _:
            return sum(sizes) == size
        case Op.SUM, [_]:
            return size == 1
        case Op.MATMUL, [a, b] if len(dims) == 3:
            rows, inner, columns = dims
            return min(dims) > 0 and (a, b, size) == (rows * inner, inner * columns, rows * columns)
        case Op.LOOKUP, [table, 1]:
            return table % size == 0
        case Op.DEPOSIT, [width, 1]:
            return size % width == 0
        case Op.DELAY, [width]:
            return size % width == 0 and size > width
        case Op.QP, _ if len(dims) == len(active_set.Shape._fields):
            return active_set.Shape(*dims).takes(sizes, size)
        case Op.CLIP_GRADIENT, [source]:
            return source == size and data.shape == (1,)
        case Op.TO_INT16, [source]:
            return source == size and data.shape == (2 * size,)
        case Op.NARROW, [source]:
            return source == size and len(dims) == 1 and 0 <= dims[0] <= 16
        case Op.CURVE, [source]:
            return source == size and data.shape == (CURVE_SEGMENTS + 1,)
    return False


def _are_indices(data: Array, count: int, bound: int) -> bool:
    return data.shape == (count,) and data.dtype.kind == "i" and bool(data.min() >= 0 and data.max() < bound)
