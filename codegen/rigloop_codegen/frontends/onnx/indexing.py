"""Operators that give or take indices. An index that is computed is a whole number, held as a float."""

import operator

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.call import Call, Converter, UnsupportedError, constant_tensor
from rigloop_codegen.frontends.onnx.layout import rearranged, run_reference
from rigloop_codegen.frontends.onnx.tensor import Tensor, each
from rigloop_codegen.node import Node


def _arg_extreme(call: Call) -> Tensor:
    axis = call.attribute("axis", 0)
    x = Tensor(call[0].node, np.moveaxis(call[0].index, axis, 0))
    x = each(operator.neg, x) if call.node.op_type == "ArgMin" else x
    beats = operator.ge if call.attribute("select_last_index") else operator.gt
    best = x[0]
    place = constant_tensor(np.zeros(best.shape))
    for k in range(1, x.shape[0]):
        place = each(ops.select, each(beats, x[k], best), constant_tensor(k), place)
        best = each(ops.maximum, best, x[k])
    place = each(lambda index, value: index + 0 * value, place, best)  # a NaN must not become an action
    return Tensor(place.node, np.expand_dims(place.index, axis)) if call.attribute("keepdims", 1) else place


def _row(table: Tensor, index: Node) -> Node:
    """table[index], where a negative index counts from the end."""
    count = table.shape[0]
    return (
        ops.lookup(table.flat, ops.select(index < 0, index + count, index), table.index.size // count)
        + 0 * index
    )


def _gather(call: Call) -> Tensor | list[Tensor]:
    if call.is_static(1):
        return rearranged(call)
    axis = call.attribute("axis", 0) % len(call[0].shape)
    table = Tensor(call[0].node, np.moveaxis(call[0].index, axis, 0))
    rank = len(call[1].shape)
    rows = Tensor.of(
        ops.concat(_row(table, index) for index in call[1].flat), call[1].shape + table.shape[1:]
    )
    return Tensor(rows.node, np.moveaxis(rows.index, range(rank), range(axis, axis + rank)))


def _gather_elements(call: Call) -> Tensor:
    axis = call.attribute("axis", 0) % len(call[0].shape)
    indices = call[1]
    picked = [
        _row(call[0][*at[:axis], :, *at[axis + 1 :]], indices[at].flat) for at in np.ndindex(indices.shape)
    ]
    return Tensor.of(ops.concat(picked), indices.shape)


def _gather_nd(call: Call) -> Tensor | list[Tensor]:
    if call.is_static(1):
        return rearranged(call)
    call.require(batch_dims=0)
    indices = call[1]
    picked = []
    for at in np.ndindex(indices.shape[:-1]):
        table = call[0]
        for index in indices[at].flat:
            table = Tensor.of(_row(table, index), table.shape[1:])
        picked.append(table.flat)
    return Tensor.of(ops.concat(picked), indices.shape[:-1] + call[0].shape[indices.shape[-1] :])


def _scatter_nd(call: Call) -> Tensor:
    call.require(reduction="none")
    x, given = call[0], call[2]
    index = run_reference(call, {0: x.index, 2: given.index + x.node.size})[0]
    return Tensor(ops.concat([x.node, given.node]), index)


def _resize(call: Call) -> Tensor:
    call.require(mode="nearest")
    if call.opset < 11 or call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise UnsupportedError("it needs opset 11 or later, and no cropping")
    return Tensor(call[0].node, run_reference(call, {0: call[0].index.astype(float)})[0].round().astype(int))


def _triangle(call: Call) -> Tensor:
    return Tensor(ops.concat([0, call[0].node]), run_reference(call, {0: call[0].index + 1})[0])


CONVERTERS: dict[str, Converter] = {
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Resize": _resize,
    "ScatterND": _scatter_nd,
    "Trilu": _triangle,
}
