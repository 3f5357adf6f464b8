"""Integer arithmetic for affine values: sums that cannot overflow, and the nonlinearities."""

import math

import numpy as np
from scipy import sparse

from rigloop_codegen import ops
from rigloop_codegen.node import Node
from rigloop_codegen.operations import CURVE_SEGMENTS, ELEMENTWISE, INT16_MAX, INT16_MIN, Array, Op
from rigloop_codegen.passes.integers import INT32_MAX, IntegerBounds
from rigloop_codegen.passes.quantize.affine import Affine, Integers

HEADROOM = 0.5  # of a value's calibrated span, on each side
INPUT_SHARE = 0.5  # of that for an input, before its scale is rounded down to a power of two
MAX_SHIFT = 16
QUIET_LIMIT = 0x7F00  # nearly full scale, and an immediate operand on Arm
SHORT_VECTOR = 8  # shorter operands of one sum are joined, to share an inner loop
# Beyond these arguments tanh and the sigmoid are within 1e-4 of their limits, and exp of 0.
REACH = {Op.TANH: 5.0, Op.SIGMOID: 9.5, Op.EXP: 5.5}


def spread(samples: Array, headroom: float) -> tuple[Array, Array]:
    """The range to provide for. A value that never moved still gets a little."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    span = np.where(high > low, high - low, np.maximum(0.1 * np.abs(high), 1e-6))
    return low - headroom * span, high + headroom * span


class Sum:
    """An affine value as a 32-bit sum, in units of any scale that is at least `finest`."""

    def __init__(self, value: Affine, bounds: IntegerBounds) -> None:
        self.value, self.terms = value, _joined(value)
        # The worst case is taken over every possible integer, not over the calibration rows.
        above, below, largest = np.maximum(value.offset, 0), np.maximum(-value.offset, 0), 1e-30
        for integers, matrix in self.terms.items():
            low, high = bounds[integers.node]
            low, high = np.minimum(low, 0), np.maximum(high, 0)
            positive, negative = matrix.maximum(0), matrix.minimum(0)
            above, below = above + positive @ high + negative @ low, below - positive @ low - negative @ high
            largest = np.maximum(largest, abs(matrix).max(axis=1).toarray().ravel())
        count = sum(np.diff(matrix.indptr) for matrix in self.terms.values())
        room = INT32_MAX - (count + 4) * 2.0**15  # what rounding the weights and the bias may add
        self.finest: Array = np.maximum(np.maximum(above, below) / room, np.divide(largest, INT16_MAX))

    def node(self, scale: Array, extra: float = 0.0) -> Node:
        products, bias = [], self.value.offset / scale + extra
        for integers, matrix in self.terms.items():
            exact = sparse.csr_array(sparse.diags_array(1 / scale) @ matrix)
            weights = exact.rint()
            bias += (exact - weights) @ integers.samples.mean(axis=0)  # cancels the mean rounding error
            products.append(_times(weights, integers.node))
        total = ops.constant(np.rint(bias))
        for product in products:
            total = product + total
        return total


class Arithmetic:
    def __init__(self, headroom: float = HEADROOM) -> None:
        self.headroom = headroom
        self.bounds = IntegerBounds()

    def from_float(self, node: Node, samples: Array) -> Affine:
        low, high = spread(samples, INPUT_SHARE * self.headroom)
        # A float32 has 24 bits, so the offset must stay within 2^22 steps of zero.
        half = np.maximum((high - low) / 2, np.abs(high + low) / 2**7)
        exponents = np.clip(np.floor(np.log2(INT16_MAX / half)), -60, 60)
        scale = 2.0**-exponents
        offsets = np.rint((high + low) / 2 / scale)
        integers = Node(Op.TO_INT16, (node,), node.size, np.concatenate([exponents, offsets]))
        return Affine.of(Integers(integers, samples / scale - offsets), scale, offsets * scale)

    def to_float(self, value: Affine) -> Node:
        if not value.terms:
            return ops.constant(value.offset)
        if picked := value.selection():
            return picked[0].node[picked[1]] * picked[2] + value.offset
        total = Sum(value, self.bounds)
        centred = Sum(value.shifted(-value.offset), self.bounds)
        if (total.finest <= 2 * centred.finest).all():
            return total.node(total.finest) * total.finest
        return centred.node(centred.finest) * centred.finest + value.offset

    def narrowed(self, value: Affine, *, centre: bool = True) -> Affine:
        """The same value, with one integer for each element. Without `centre` it has no offset."""
        if value.selection() and (centre or not value.offset.any()):
            return value
        low, high = spread(value.samples, self.headroom)
        offset = (high + low) / 2 * centre
        return self._fitted(value.shifted(-offset), np.maximum(high - offset, offset - low)).shifted(offset)

    def relu(self, value: Affine) -> Affine:
        low, high = spread(value.samples, self.headroom)
        return self._fitted(value, np.maximum(high, (high - low) / 4), rectify=True)

    def at_scale(
        self, value: Affine, scale: Array | float, *, quiet: tuple[bool, bool] = (False, False)
    ) -> Node:
        """value / scale in 16 bits. On a `quiet` side (low, high), clamping is harmless and sets no flag."""
        total, scale = Sum(value, self.bounds), scale * np.ones(value.size)
        shift = min(math.floor(np.log2(scale / total.finest).min()), MAX_SHIFT)
        node = total.node(scale / 2.0**shift, 2.0 ** (shift - 1) if shift > 0 else 0)
        if shift < 0:  # steeper than 16-bit weights can express
            limit = np.ceil(2.0 ** (16 + shift))
            node, shift = ops.clip(node, -limit, limit) * 2.0 ** min(-shift, 16), 0
        node = ops.maximum(node, -QUIET_LIMIT * 2**shift) if quiet[0] else node
        node = ops.minimum(node, QUIET_LIMIT * 2**shift) if quiet[1] else node
        return _narrow(node, shift)

    def curve(self, op: Op, value: Affine) -> Affine:
        """tanh, the sigmoid or exp, from a table."""
        samples, reach, middle = value.samples, REACH[op], 0.0
        if op is Op.EXP:
            top = samples.max()
            middle = (max(top, 0) if top > -3 else top) + math.log(1 + self.headroom) - reach
        else:
            reach = min(reach, 2.0 ** math.ceil(math.log2(4 * np.abs(spread(samples, self.headroom)).max())))
        whole = reach == REACH[op]
        argument = self.at_scale(
            value.shifted(-middle), reach / -INT16_MIN, quiet=(whole, whole and op is not Op.EXP)
        )
        points = ELEMENTWISE[op](middle + reach * np.linspace(-1, 1, CURVE_SEGMENTS + 1))
        points[1:-1] -= np.diff(points, 2) / 12  # centres the chords' error on zero
        scale = np.abs(points).max() / (INT16_MAX - 1)
        node = Node(Op.CURVE, (argument,), value.size, np.rint(points / scale + 0.49))  # CURVE rounds down
        return Affine.of(Integers(node, ELEMENTWISE[op](samples) / scale), scale)

    def product(self, a: Affine, b: Affine, *, expand: bool) -> Affine:
        """With `expand`, (s x + c)^2 is multiplied out, so that copies of x share one square."""
        first, second = a.selection(), b.selection()
        if expand and first and second and first[0] is second[0] and (first[1] == second[1]).all():
            squares = self._multiplied(first[0], first[0]).gathered(first[1]).scaled(first[2] * second[2])
            return (squares + a.scaled(b.offset) + b.scaled(a.offset)).shifted(-a.offset * b.offset)
        same = a is b
        a = self.narrowed(a, centre=False)
        b = a if same else self.narrowed(b, centre=False)
        (x, x_scale), (y, y_scale) = self.unpacked(a), self.unpacked(b)
        return self._multiplied(x, y).scaled(x_scale * y_scale)

    def unpacked(self, value: Affine) -> tuple[Integers, Array]:
        """The integers and scales of a narrowed value."""
        picked = value.selection()
        assert picked, "the value was not narrowed"
        integers, indices, scales = picked
        return Integers(integers.node[indices], integers.samples[:, indices]), scales

    def convolved(self, weights: Array, value: Affine, columns: int) -> Affine:
        """weights @ value[inner, columns], keeping one copy of the weights for all columns."""
        rows, inner = weights.shape
        integers, scales = self.unpacked(value)
        worst = Integers(ops.input("any integers", inner), np.zeros((1, inner)))
        self.bounds.declare_int16(worst.node)
        matrix = weights * scales[::columns]
        finest = Sum(Affine({worst: sparse.csr_array(matrix)}, np.zeros(rows)), self.bounds).finest
        whole = np.rint(matrix / finest[:, None])
        samples = (whole @ integers.samples.reshape(-1, inner, columns)).reshape(-1, rows * columns)
        offset = (weights @ value.offset.reshape(inner, columns)).ravel()
        sums = ops.matmul(whole, integers.node, rows, inner, columns)
        return self._shortened(sums, samples).scaled(np.repeat(finest, columns)).shifted(offset)

    def uniform(self, value: Affine) -> Affine:
        """The same value with one scale for all its elements, and no offset."""
        scale = np.abs(spread(value.samples, self.headroom)).max() / INT16_MAX
        return Affine.of(Integers(self.at_scale(value, scale), value.samples / scale), scale)

    def _multiplied(self, x: Integers, y: Integers) -> Affine:
        samples = x.samples * y.samples
        # A square must cover all that its operand does, whose headroom it would otherwise halve.
        return self._shortened(x.node * y.node, samples, 15 if x.node is y.node else 0)

    def _shortened(self, wide: Node, samples: Array, least_shift: int = 0) -> Affine:
        needed = math.ceil(math.log2(np.abs(spread(samples, self.headroom)).max() / INT16_MAX))
        shift = min(max(needed, least_shift), MAX_SHIFT)
        # NARROW rounds down, by half a step on average.
        return Affine.of(
            Integers(_narrow(wide, shift), samples / 2**shift - 0.5), 2.0**shift, 2.0 ** (shift - 1)
        )

    def _fitted(self, value: Affine, reach: Array, *, rectify: bool = False) -> Affine:
        """In 16 bits that cover +-reach. Each element has its own scale, and all share a shift."""
        total, needed = Sum(value, self.bounds), reach / INT16_MAX
        shift = int(np.clip(np.rint(np.median(np.log2(needed / total.finest))), 0, MAX_SHIFT))
        scale = np.maximum(total.finest, needed / 2**shift)
        node, samples = total.node(scale, 2**shift // 2), value.samples
        if rectify:
            node, samples = ops.relu(node), np.maximum(samples, 0)
        return Affine.of(Integers(_narrow(node, shift), samples / (scale * 2**shift)), scale * 2**shift)


def _narrow(node: Node, shift: int) -> Node:
    if node.op is Op.CONSTANT:
        raise ArithmeticError("a value rounds to a constant in 16 bits")
    return Node(Op.NARROW, (node,), node.size, dims=(shift,))


def _joined(value: Affine) -> dict[Integers, sparse.csr_array]:
    short = [
        integers
        for integers, matrix in value.terms.items()
        if integers.node.size < SHORT_VECTOR and matrix.nnz == matrix.shape[0] * matrix.shape[1]
    ]
    if len(short) < 2 or value.size == 1:
        return value.terms
    joined = Integers(ops.concat(each.node for each in short), np.hstack([each.samples for each in short]))
    others = {integers: matrix for integers, matrix in value.terms.items() if integers not in short}
    return {joined: sparse.hstack([value.terms[each] for each in short], format="csr")} | others


def _times(weights: sparse.csr_array, x: Node) -> Node:
    """weights @ x: a dense block where that wastes little, and otherwise each row's own entries."""
    rows, counts = weights.shape[0], np.diff(weights.indptr)
    width, first, last = int(counts.max()), weights.indices.min(), weights.indices.max() + 1
    if width > 1 and last - first <= 2 * width:
        return ops.matmul(weights[:, first:last].toarray(), x[first:last], rows, int(last - first), 1)
    values, columns = np.zeros((rows, width)), np.zeros((rows, width), dtype=int)
    weights.sort_indices()
    filled = np.arange(width) < counts[:, None]
    values[filled], columns[filled] = weights.data, weights.indices
    products = x[columns.ravel()] * values.ravel()
    return ops.matmul(products, np.ones(width), rows, width, 1) if width > 1 else products
