"""Chooses which nodes become integers, and converts them."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from rigloop_codegen import ops
from rigloop_codegen.graph import Graph, in_order
from rigloop_codegen.node import Node
from rigloop_codegen.operations import INT16_MAX, INT16_MIN, Array, Op
from rigloop_codegen.passes.quantize.affine import Affine, Integers
from rigloop_codegen.passes.quantize.arithmetic import REACH, Arithmetic, spread

CONVERTIBLE = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.GATHER, Op.CONCAT, Op.SUM, Op.DELAY, *REACH}
)


def has_weights(node: Node) -> bool:
    """Whether a node multiplies by a finite constant matrix."""
    constants = [arg for arg in node.args if arg.op is Op.CONSTANT]
    return node.op is Op.MATMUL and len(constants) == 1 and bool(np.isfinite(constants[0].data).all())


def _variables(node: Node) -> list[Node]:
    return [arg for arg in node.args if arg.op is not Op.CONSTANT]


def _is_convertible(node: Node) -> bool:
    constants = [arg.data for arg in node.args if arg.op is Op.CONSTANT]
    if node.op is Op.DIV:
        return node.args[1].op is Op.CONSTANT and bool(np.all(constants[0] != 0))
    return node.op in CONVERTIBLE and all(np.isfinite(values).all() for values in constants)


def integer_nodes(graph: Graph, layers: Collection[Node], bold: bool) -> set[Node]:
    """The given products, what follows from them alone, and what leads only to them.

    `bold` also takes in states, and what mixes a product's result with its input.
    """
    readers: dict[Node, list[Node | None]] = defaultdict(list)
    for node in graph.nodes:
        for arg in node.args:
            readers[arg].append(node)
    for result in [*graph.outputs.values(), *graph.updates.values()]:
        readers[result].append(None)
    converted = {arg for layer in layers for arg in layer.args} if bold else set()
    states = set(graph.states) if bold else set()
    while True:
        chosen = {*layers, *states}
        for node in filter(_is_convertible, graph.nodes):
            ready = [arg in chosen for arg in _variables(node) if arg in chosen or arg not in converted]
            if ready and all(ready):
                chosen.add(node)
        # A state that only elementwise maths touches, such as a filter or a timer, gains nothing.
        floats = set(graph.nodes) - chosen
        confirmed = {s for s in states if not set(in_order([graph.updates[s]], floats)).isdisjoint(layers)}
        if confirmed == states:
            break
        states = confirmed
    for node in reversed(graph.nodes):
        if _is_convertible(node) and readers[node] and all(reader in chosen for reader in readers[node]):
            chosen.add(node)
    return chosen


class Conversion:
    """`samples` holds every float node's values on the calibration rows."""

    def __init__(
        self,
        graph: Graph,
        samples: Mapping[Node, Array],
        layers: Collection[Node],
        bold: bool,
        headroom: float,
    ) -> None:
        self._samples = samples
        self._bold = bold
        self._arithmetic = Arithmetic(headroom)
        self._floats: dict[Node, Node] = {}
        self._affine: dict[Node, Affine] = {}
        chosen = integer_nodes(graph, layers, bold)
        reads = {node: np.zeros(node.size) for node in graph.nodes}
        for node in graph.nodes:
            for arg in set(node.args):
                reads[arg] += np.bincount(node.data, minlength=arg.size) if node.op is Op.GATHER else 1
        for result in [*graph.outputs.values(), *graph.updates.values()]:
            reads[result] += 1
        stored = {update: state for state, update in graph.updates.items() if state in chosen}
        for node in graph.nodes:
            if node not in chosen:
                self._floats[node] = node.with_args([self._as_float(arg) for arg in node.args])
                continue
            value = self._state(node) if node.op is Op.STATE else self._convert(node)
            if node in stored and stored[node] in self._affine:
                value = self._in_format_of(stored[node], value)
            elif reads[node].max() > 1 and value.multiplies > 2 * value.size:  # so that it is summed once
                value = self._arithmetic.narrowed(value)
            self._affine[node] = value
        updates = {}
        for state, update in graph.updates.items():
            if state in chosen:
                value = self._in_format_of(state, self._as_affine(update))
                old, new = (self._arithmetic.unpacked(each)[0].node for each in (self._affine[state], value))
                updates[old] = new
            else:
                updates[state] = self._as_float(update)
        outputs = {name: self._as_float(node) for name, node in graph.outputs.items()}
        self.graph = Graph(graph.inputs, outputs, updates, graph.parameters)

    def _as_float(self, node: Node) -> Node:
        if node not in self._floats:
            self._floats[node] = self._arithmetic.to_float(self._affine[node])
        return self._floats[node]

    def _as_affine(self, node: Node) -> Affine:
        if node.op is Op.CONSTANT:
            return Affine({}, node.data)
        if node not in self._affine:
            self._affine[node] = self._arithmetic.from_float(self._floats[node], self._samples[node])
        return self._affine[node]

    def _state(self, state: Node) -> Affine:
        ends = spread(np.vstack([self._samples[state], state.data]), self._arithmetic.headroom)
        scale = np.abs(ends).max(axis=0) / INT16_MAX
        node = ops.state(state.name, np.clip(np.rint(state.data / scale), INT16_MIN, INT16_MAX))
        self._arithmetic.bounds.declare_int16(node)
        return Affine.of(Integers(node, self._samples[state] / scale), scale)

    def _in_format_of(self, state: Node, value: Affine) -> Affine:
        scale, picked = self._arithmetic.unpacked(self._affine[state])[1], value.selection()
        if picked and np.array_equal(picked[2], scale) and not value.offset.any():
            return value
        return Affine.of(Integers(self._arithmetic.at_scale(value, scale), value.samples / scale), scale)

    def _convert(self, node: Node) -> Affine:
        arithmetic = self._arithmetic
        if node.op is Op.MATMUL:
            return self._layer(node)
        args = [self._as_affine(arg) for arg in node.args]
        a = args[0]
        match node.op:
            case Op.GATHER:
                return a.gathered(node.data)
            case Op.CONCAT:
                return Affine.stack(args)
            case Op.SUM:
                return a.mapped(sparse.csr_array(np.ones((1, a.size))))
            case Op.DELAY:
                a = arithmetic.narrowed(a)
                integers, scales = arithmetic.unpacked(a)
                taps = node.size // a.size
                line = ops.delay(integers.node, taps, node.name)
                scales, offset = np.tile(scales, taps), np.tile(a.offset, taps)
                return Affine.of(Integers(line, (self._samples[node] - offset) / scales), scales, offset)
            case Op.NEG:
                return a.scaled(-1.0)
            case Op.ABS:
                return arithmetic.relu(a).scaled(2.0) - a
            case op if op in REACH:
                return arithmetic.curve(op, a)
        a, b = (x if x.size == node.size else x.gathered(np.zeros(node.size, int)) for x in args)
        match node.op:
            case Op.ADD:
                return a + b
            case Op.SUB:
                return a - b
            case Op.DIV:
                return a.scaled(1 / b.offset)
            case Op.MUL if a.terms and b.terms:
                return arithmetic.product(a, b, expand=self._bold)
        a, b = (a, b) if a.terms else (b, a)
        if node.op is Op.MUL:
            return a.scaled(b.offset)
        return b + arithmetic.relu(a - b) if node.op is Op.MAX else b - arithmetic.relu(b - a)

    def _layer(self, node: Node) -> Affine:
        (rows, inner, columns), (a, b) = node.dims, node.args
        on_left = a.op is Op.CONSTANT
        operand, copies = (b, columns) if on_left else (a, rows)
        weights = a.data.reshape(rows, inner) if on_left else b.data.reshape(inner, columns).T
        if copies > 1 and len(weights) > 1:
            source = operand.args[0] if operand.op is Op.GATHER else operand
            order = operand.data if operand.op is Op.GATHER else np.arange(operand.size)
            order = order if on_left else order.reshape(rows, inner).T.ravel()
            value = self._arithmetic.uniform(self._as_affine(source)).gathered(order)
            result = self._arithmetic.convolved(weights, value, copies)
            return (
                result if on_left else result.gathered(np.arange(node.size).reshape(columns, rows).T.ravel())
            )
        pair = (weights, sparse.eye_array(copies))
        matrix, value = (
            sparse.kron(*(pair if on_left else pair[::-1]), format="csr"),
            self._as_affine(operand),
        )
        merged = value.mapped(matrix)
        if merged.multiplies <= matrix.nnz + value.multiplies:
            return merged
        return self._arithmetic.narrowed(value).mapped(matrix)
