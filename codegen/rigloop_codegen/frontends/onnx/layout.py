"""Operators that only move elements, and nodes whose inputs are all known.

Both run on ONNX's own reference implementation: the first kind on indices, the second on values.
"""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.call import Call, Converter, UnsupportedError
from rigloop_codegen.frontends.onnx.tensor import Tensor
from rigloop_codegen.operations import Array

REARRANGING = ["Expand", "Flatten", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"]
REARRANGING += ["Transpose", "Unsqueeze"]


def run_reference(call: Call, given: dict[int, Array]) -> list[Array]:
    """The node's results, with the inputs at some positions given and the others constant."""
    node = onnx.NodeProto()
    node.CopyFrom(call.node)
    feeds: dict[str, Any] = {}
    for position in filter(call.has, range(len(node.input))):
        node.input[position] = f"input {position}"
        feeds[node.input[position]] = given[position] if position in given else call.static(position)
    results = ReferenceEvaluator(node, opsets=call.scope.opsets).run(None, feeds)
    return [np.asarray(result) for result in results]


def rearranged(call: Call) -> list[Tensor]:
    return [Tensor(call[0].node, index) for index in run_reference(call, {0: call[0].index})]


def _concat(call: Call) -> Tensor:
    tensors = call.tensors()
    starts = np.cumsum([0, *(tensor.node.size for tensor in tensors)])
    indices = [tensor.index + start for tensor, start in zip(tensors, starts, strict=False)]
    return Tensor(
        ops.concat(tensor.node for tensor in tensors), np.concatenate(indices, call.attribute("axis"))
    )


def _pad(call: Call) -> Tensor:
    if call.opset < 11:
        raise UnsupportedError("it needs opset 11 or later")
    x = call[0]
    # Shifted by one, so that the default padding of zero points at the fill value.
    index = run_reference(call, {0: x.index + 1, 2: np.array(0)})[0]
    return Tensor(ops.concat([call.optional(2, 0.0).flat, x.node]), index)


def _scatter(call: Call) -> Tensor:
    if call.attribute("reduction") != "add":
        raise UnsupportedError('it needs reduction="add"')
    x, given, axis = call[0], call.static(1), call.attribute("axis", 0)
    places = list(np.indices(given.shape))
    places[axis] = given % x.shape[axis]
    added = ops.scatter(call[2].flat, np.ravel_multi_index(places, x.shape), x.index.size)
    return Tensor.of(x.flat + added, x.shape)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(REARRANGING, rearranged),
    "Concat": _concat,
    "Pad": _pad,
    "ScatterElements": _scatter,
    "Shape": lambda call: np.array(call[0].shape, np.int64)[call.attribute("start") : call.attribute("end")],
    "Size": lambda call: np.array(call[0].index.size, np.int64),
}
