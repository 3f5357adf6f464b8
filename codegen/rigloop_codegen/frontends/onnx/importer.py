"""Walks an ONNX graph. Its inputs are laid end to end in order, and so are its outputs."""

import copy
import logging
import os
from collections.abc import Collection, Mapping
from math import prod

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.evaluate import evaluate
from rigloop_codegen.frontends.onnx import flow, indexing, layout, maths, recurrent, sklearn, windows
from rigloop_codegen.frontends.onnx.call import Call, Scope, UnsupportedError, Value, constant_tensor
from rigloop_codegen.frontends.onnx.tensor import MAX_TENSOR_ELEMENTS, Tensor
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node

OPERATORS = {
    name: converter
    for module in (indexing, layout, maths, recurrent, sklearn, windows)
    for name, converter in module.CONVERTERS.items()
}
RANDOM = ("Random", "Bernoulli", "Multinomial")
NEVER_CONSTANT = (*RANDOM, "Dropout", "Scan")
INPUT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL)
OLDEST_OPSET = 7  # older ones broadcast by other rules
PROBE_STEPS = 5  # the length given to a symbolic time axis, to check its streamed form

Shapes = Mapping[str, tuple[int, ...]]

logger = logging.getLogger("rigloop.onnx")


def from_onnx(source: onnx.ModelProto | str | os.PathLike[str], *, stream: bool = False) -> Graph:
    """With `stream`, a recurrent net takes one time step for each call and keeps its state."""
    name = "The model" if isinstance(source, onnx.ModelProto) else source
    try:
        model = source if isinstance(source, onnx.ModelProto) else onnx.load(source, format="protobuf")
        onnx.checker.check_model(_standard(model))
        model = _deterministic(model, str(name))
        return _stream(model) if stream else _convert(model, _input_shapes(model))[0]
    except (UserError, OSError):
        raise
    except Exception as error:  # damage that the checker lets through fails in any way at all
        raise UserError(f"{name} is not valid ONNX, or its weight file is not beside it: {error}") from error


def _standard(model: onnx.ModelProto) -> onnx.ModelProto:
    """As the checker must see it: with Erf for Erfc, which tf2onnx writes though ONNX has none."""
    if not any(node.op_type == "Erfc" for node in model.graph.node):
        return model
    model = copy.deepcopy(model)
    for node in model.graph.node:
        node.op_type = "Erf" if node.op_type == "Erfc" else node.op_type
    return model


def _deterministic(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """Without the outputs that are drawn at random, and the nodes that only they need."""
    drawn: set[str] = set()
    for node in model.graph.node:
        if node.op_type.startswith(RANDOM) or drawn & _read_by(node):
            drawn.update(filter(None, node.output))
    kept = [output for output in model.graph.output if output.name not in drawn]
    if not drawn or not kept:
        return model
    if left_out := [repr(output.name) for output in model.graph.output if output.name in drawn]:
        logger.warning("%s: left out, as drawn at random: %s.", name, ", ".join(left_out))
    needed = {output.name for output in kept}
    nodes = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed |= _read_by(node)
            nodes.append(node)
    graph = onnx.helper.make_graph(nodes[::-1], name, model.graph.input, kept, model.graph.initializer)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import)


def _read_by(node: onnx.NodeProto) -> set[str]:
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return set(filter(None, node.input)).union(*map(_read_by, inner))


def _input_shapes(model: onnx.ModelProto, time_axis: int | None = None) -> Shapes:
    weights = {tensor.name for tensor in model.graph.initializer}
    dims = {
        each.name: each.type.tensor_type.shape.dim for each in model.graph.input if each.name not in weights
    }
    batch_names = {shape[0].dim_param for shape in dims.values() if shape} - {""}
    shapes: dict[str, tuple[int, ...]] = {}
    for name, shape in dims.items():
        lengths = []
        for axis, dim in enumerate(shape):
            if dim.HasField("dim_value"):
                lengths.append(dim.dim_value)
            elif axis == time_axis and not shapes:
                lengths.append(PROBE_STEPS)
            elif (
                axis == 0
                or dim.dim_param in batch_names
                or "batch" in dim.dim_param.lower()
                or (time_axis is not None and axis < len(shape) - 1)
            ):
                lengths.append(1)
            else:
                raise UserError(
                    f"Axis {axis} of the input {name!r} has the unknown size {dim.dim_param or '?'!r}. "
                    "Export with a fixed size, or pass --stream if it is a recurrent net's time axis."
                )
        if not 0 < prod(lengths) <= MAX_TENSOR_ELEMENTS:
            raise UserError(
                f"The input {name!r} of shape {lengths} must hold 1 to {MAX_TENSOR_ELEMENTS:,} values."
            )
        shapes[name] = tuple(lengths)
    return shapes


def _convert(
    model: onnx.ModelProto, shapes: Shapes, time_axis: int | None = None
) -> tuple[Graph, list[Tensor]]:
    """With `time_axis`, the first input holds one sample, which stands at every position on that axis."""
    scope = Scope({each.domain.removesuffix("ai.onnx"): each.version for each in model.opset_import})
    scope.updates = None if time_axis is None else {}
    typed = onnx.shape_inference.infer_shapes(model).graph
    scope.integers = {
        each.name for each in typed.value_info if each.type.tensor_type.elem_type in maths.INTEGER_TYPES
    }
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.dtype.kind == "f" and array.size > 1:
            scope.weights[tensor.name] = Tensor.of(ops.parameter(tensor.name, array), array.shape)
        elif array.dtype.kind == "i":
            scope.integers.add(tensor.name)
    inputs: list[Node] = []
    for name, shape in shapes.items():
        given = [1 if axis == time_axis and not inputs else length for axis, length in enumerate(shape)]
        inputs.append(ops.input(name, prod(given)))
        scope.values[name] = Tensor.of(inputs[-1], given).broadcast(shape)
    refused = {each.name for each in model.graph.input if each.type.tensor_type.elem_type not in INPUT_TYPES}
    values = _walk(model.graph, scope, refused & shapes.keys())
    results = [value if isinstance(value, Tensor) else constant_tensor(value) for value in values]
    outputs = {
        output.name: (result if time_axis is None else result.without_repeats(range(len(result.shape)))).flat
        for output, result in zip(model.graph.output, results, strict=True)
    }
    return Graph(inputs, outputs, scope.updates), results


def _walk(graph: onnx.GraphProto, scope: Scope, refused: Collection[str] = ()) -> list[Value]:
    """The values of a graph's outputs. `refused` are inputs of a type that no node may read."""
    scope.values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    output_names = {output.name for output in graph.output}
    for position, node in enumerate(graph.node):
        try:
            if names := set(node.input).intersection(refused):
                raise UnsupportedError(f"its input {names.pop()!r} must be a float tensor or a constant")
            scope.values.update(_results(Call(node, scope)))
            if any(not prod(scope.values[name].shape) for name in output_names & set(node.output)):
                raise UnsupportedError("it gives an empty tensor")
        except (UnsupportedError, ValueError, IndexError, NotImplementedError) as error:
            raise UserError(
                f"Node {node.name or position!r} ({node.op_type}) cannot be imported: {error}."
            ) from error
    return [scope.values[output.name] for output in graph.output]


def _results(call: Call) -> dict[str, Value]:
    node, values = call.node, call.scope.values
    if node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
        raise UnsupportedError(f"operators of the domain {node.domain!r} are not supported")
    if node.domain != "ai.onnx.ml" and call.opset < OLDEST_OPSET:
        raise UnsupportedError(f"it has opset {call.opset}; export with {OLDEST_OPSET} or later")
    known = not any(isinstance(values.get(name), Tensor) for name in node.input)
    results: list[Value]
    if node.op_type in ("Loop", "If"):
        results = flow.convert(call, _walk)
    elif node.op_type.startswith(RANDOM):
        raise UnsupportedError("every output is drawn at random; export the deterministic action too")
    elif known and not node.op_type.startswith(NEVER_CONSTANT):
        if node.op_type in ("ConstantOfShape", "Expand") and call.static(-1).prod() > MAX_TENSOR_ELEMENTS:
            raise UnsupportedError(f"it makes more than {MAX_TENSOR_ELEMENTS:,} values")
        results = list(layout.run_reference(call, {}))
    elif node.op_type in OPERATORS:
        result = OPERATORS[node.op_type](call)
        results = list(result) if isinstance(result, list) else [result]
    else:
        raise UnsupportedError(
            "this operator is not supported. The manual's page on code generation lists those that are"
        )
    if any(node.output[len(results) :]):
        raise UnsupportedError(f"its output {node.output[-1]!r} is not supported")
    return {name: result for name, result in zip(node.output, results, strict=False) if name}


def _stream(model: onnx.ModelProto) -> Graph:
    """Tries each axis as time, and keeps the one on which stepping reproduces the whole graph."""
    if not any(node.op_type in (*recurrent.GATES, "Loop") for node in model.graph.node):
        raise UserError(
            "--stream needs a GRU, LSTM, RNN or Loop node, and this model has none. Leave it out."
        )
    problem = "its outputs depend on more than the latest sample and the recurrent state"
    for axis in (0, 1, 2):
        try:
            shapes = _input_shapes(model, axis)
            first = next(iter(shapes.values()))
            if axis < len(first) and (first[axis] > 1 or prod(first[:-1]) == 1):
                graph, results = _convert(model, shapes, axis)
                if _steps_agree(graph, results, _convert(model, shapes)[0], first, axis):
                    return graph
        except UserError as error:
            problem = str(error).rstrip(".")
    raise UserError(f"This model cannot be streamed: {problem}. Leave out --stream.")


def _steps_agree(
    streamed: Graph, results: list[Tensor], whole: Graph, shape: tuple[int, ...], axis: int
) -> bool:
    given = np.random.default_rng(0).normal(size=whole.input_size)
    sequence = np.moveaxis(given[: prod(shape)].reshape(shape), axis, 0).reshape(shape[axis], -1)
    rows = np.hstack([sequence, np.tile(given[prod(shape) :], (len(sequence), 1))])
    expected = np.split(evaluate(whole, given[None])[0], np.cumsum([result.index.size for result in results]))
    latest = []
    for result, values in zip(results, expected, strict=False):
        kept = result.without_repeats(range(len(result.shape))).shape
        latest.append(values.reshape(result.shape)[tuple(slice(-length, None) for length in kept)].ravel())
    return np.allclose(evaluate(streamed, rows)[-1], np.concatenate(latest), rtol=1e-9, atol=1e-12)
