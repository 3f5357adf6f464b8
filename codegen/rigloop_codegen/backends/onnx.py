"""A graph as ONNX: one step, on a batch, with explicit state."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph, in_order, rewrite, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op
from rigloop_codegen.passes.delays import expand_delays
from rigloop_codegen.passes.integers import expand_fixed_point
from rigloop_codegen.passes.simplify import merging_rule
from rigloop_codegen.passes.solvers import refuse_solvers

OPSET, IR_VERSION = 17, 8
SAME_NAME = "NEG ABS SIGN FLOOR SQRT EXP LOG SIN COS TANH SIGMOID ADD SUB MUL DIV MIN MAX"
ELEMENTWISE = {Op[name]: name.capitalize() for name in SAME_NAME.split()} | {Op.CLIP_GRADIENT: "Identity"}
COMPARISONS = {Op.LESS: "Less", Op.LESS_EQUAL: "LessOrEqual", Op.EQUAL: "Equal"}


def to_onnx(
    graph: Graph, inputs: Sequence[Channel], outputs: Sequence[Channel], dt_s: float | None = None
) -> onnx.ModelProto:
    """input[batch, n] gives output[batch, m]. A model with memory also takes `state` and gives `next_state`.

    The state is counted from its default, so a run starts from zeros.
    """
    refuse_solvers(graph, "ONNX")
    graph = expand_fixed_point(expand_delays(graph.frozen(tunables=True)))
    leaves, results = [ops.input("input", graph.input_size)], {"output": ops.concat(graph.outputs.values())}
    given = {graph.by_name[name]: leaves[0][span] for name, span in spans(graph.inputs).items()}
    if graph.states:
        leaves.append(ops.input("state", graph.initial_state.size))
        for state, span in zip(graph.states, spans(graph.states).values(), strict=True):
            given[state] = leaves[1][span] + state.data
        results["next_state"] = ops.concat(new - state.data for state, new in graph.updates.items())
    roots = rewrite(list(results.values()), given, merging_rule())
    writer = _Writer()
    for node in in_order(roots):
        if node.op is not Op.CONSTANT:
            writer.names[node] = node.name if node.op is Op.INPUT else writer.convert(node)
    for name, root in zip(results, roots, strict=True):
        writer.nodes.append(helper.make_node("Identity", [writer.batched(root)], [name]))

    def declare(name: str, node: Node) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", node.size])

    declared = [declare(leaf.name, leaf) for leaf in leaves], [declare(*each) for each in results.items()]
    body = helper.make_graph(writer.nodes, "step", *declared, writer.initialisers)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(body, producer_name="rigloop", ir_version=IR_VERSION, opset_imports=opsets)
    metadata = {"inputs": [c.name for c in inputs], "outputs": [c.name for c in outputs], "dt_s": dt_s}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model


class _Writer:
    """Every value is [batch, size], but for constants, which are [1, size] and broadcast."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initialisers: list[onnx.TensorProto] = []
        self.names: dict[Node, str] = {}

    def emit(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [f"v{len(self.nodes)}"], **attributes))
        return f"v{len(self.nodes) - 1}"

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        self.initialisers.append(
            numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.initialisers)}")
        )
        return self.initialisers[-1].name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def value(self, node: Node) -> str:
        if node not in self.names:
            self.names[node] = self.constant(node.data[None])
        return self.names[node]

    def over_batch(self, name: str) -> str:
        return self.emit(
            "Expand", name, self.emit("Concat", self.emit("Shape", "input", end=1), self.integers(1), axis=0)
        )

    def batched(self, node: Node) -> str:
        return self.over_batch(self.value(node)) if node.op is Op.CONSTANT else self.value(node)

    def convert(self, node: Node) -> str:
        emit, first = self.emit, node.args[0]
        if node.op in ELEMENTWISE:
            return emit(ELEMENTWISE[node.op], *map(self.value, node.args))
        if node.op in COMPARISONS:
            return emit("Cast", emit(COMPARISONS[node.op], *map(self.value, node.args)), to=TensorProto.FLOAT)
        match node.op:
            case Op.SELECT:
                return emit(
                    "Where",
                    emit("Cast", self.value(first), to=TensorProto.BOOL),
                    *map(self.value, node.args[1:]),
                )
            case Op.ATAN2:
                return self._atan2(*map(self.value, node.args))
            case Op.GATHER:
                return emit("Gather", self.value(first), self.integers(*node.data), axis=1)
            case Op.CONCAT:
                return emit("Concat", *map(self.batched, node.args), axis=1)
            case Op.SUM:
                return emit("ReduceSum", self.value(first), self.integers(1))
            case Op.MATMUL:
                return self._product(node)
            case Op.LOOKUP:
                return emit("GatherElements", self.batched(first), self._row(node), axis=1)
        at = (
            self._row(node)
            if node.op is Op.DEPOSIT
            else self.over_batch(self.constant([node.data], np.int64))
        )
        zeros = self.over_batch(self.constant(np.zeros((1, node.size))))
        return emit("ScatterElements", zeros, at, self.batched(first), axis=1, reduction="add")

    def _product(self, node: Node) -> str:
        (a, b), (rows, inner, columns) = node.args, node.dims
        if a.op is Op.CONSTANT and columns == 1:
            return self.emit("MatMul", self.value(b), self.constant(a.data.reshape(rows, inner).T))
        left = self.emit("Reshape", self.value(a), self.integers(-1, rows, inner))
        right = self.emit("Reshape", self.value(b), self.integers(-1, inner, columns))
        return self.emit("Flatten", self.emit("MatMul", left, right))

    def _row(self, node: Node) -> str:
        emit, (width, size) = self.emit, sorted([node.size, node.args[0].size])
        position, zero = self.batched(node.args[1]), self.constant(0)
        clamped = emit(
            "Min",
            emit("Where", emit("Greater", position, zero), position, zero),
            self.constant(size // width - 1),
        )
        start = emit("Mul", emit("Cast", clamped, to=TensorProto.INT64), self.integers(width))
        return emit("Add", start, self.integers(*range(width)))

    def _atan2(self, y: str, x: str) -> str:
        emit, zero = self.emit, self.constant(0)
        slope = emit("Where", emit("Equal", y, zero), zero, emit("Div", y, emit("Abs", x)))
        angle = emit("Atan", slope)
        half_turn = emit("Where", emit("Less", y, zero), self.constant(-math.pi), self.constant(math.pi))
        return emit("Where", emit("Less", x, zero), emit("Sub", half_turn, angle), angle)
