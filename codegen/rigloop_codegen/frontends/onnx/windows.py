"""Convolution and pooling, in one dimension or more."""

import operator
from math import prod

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.call import Call, Converter, UnsupportedError, constant_tensor
from rigloop_codegen.frontends.onnx.tensor import MAX_TENSOR_ELEMENTS, Tensor, each, matmul, reduce
from rigloop_codegen.node import Operand
from rigloop_codegen.operations import Array


def _taps(call: Call, kernel: tuple[int, ...]) -> list[Array]:
    """For each spatial axis, the place [tap, position] that is read. It lies outside in the padding."""
    lengths = call[0].shape[2:]
    automatic = call.attribute("auto_pad", "NOTSET")
    pads = np.reshape(call.attribute("pads", [0, 0] * len(lengths)), (2, -1)).T
    places = []
    for length, taps, stride, dilation, (before, after) in zip(
        lengths, kernel, *_steps(call), pads, strict=True
    ):
        reach = dilation * (taps - 1) + 1
        if automatic.startswith("SAME"):
            total = max((length - 1) // stride * stride + reach - length, 0)
            before = (total + (automatic == "SAME_LOWER")) // 2
            after = total - before
        stop = length + after - reach + 1
        if call.attribute("ceil_mode"):  # a last window may overhang, if it starts in the data
            stop = min(stop + stride - 1, length)
        places.append(dilation * np.arange(taps)[:, None] + np.arange(-before, stop, stride))
    return places


def _transposed_taps(call: Call, kernel: tuple[int, ...]) -> list[Array]:
    """Input i reaches the output i * stride + tap * dilation - before. Any other place is padding."""
    call.require(output_shape=None, auto_pad="NOTSET")
    lengths = call[0].shape[2:]
    pads = np.reshape(call.attribute("pads", [0, 0] * len(lengths)), (2, -1)).T
    extras = call.attribute("output_padding", [0] * len(lengths))
    places = []
    for length, taps, stride, dilation, (before, after), extra in zip(
        lengths, kernel, *_steps(call), pads, extras, strict=True
    ):
        size = stride * (length - 1) + extra + dilation * (taps - 1) + 1 - before - after
        scaled = np.arange(size) + before - dilation * np.arange(taps)[:, None]
        places.append(np.where(scaled % stride, -1, scaled // stride))
    return places


def _steps(call: Call) -> list[list[int]]:
    return [call.attribute(name, [1] * (len(call[0].shape) - 2)) for name in ("strides", "dilations")]


def _windows(x: Tensor, places: list[Array], fill: float = 0.0) -> Tensor:
    """x[batch, channel, *space] as [batch, channel, tap, *positions]."""
    if prod(x.shape[:2]) * prod(axis.size for axis in places) > MAX_TENSOR_ELEMENTS:
        raise UnsupportedError(f"its windows hold more than {MAX_TENSOR_ELEMENTS:,} values")
    count = len(places)
    grids = [
        np.expand_dims(axis, [k for k in range(2 * count) if k % count != i]) for i, axis in enumerate(places)
    ]
    margins = [
        (max(-axis.min(), 0), max(axis.max() + 1 - n, 0)) for axis, n in zip(places, x.shape[2:], strict=True)
    ]
    if np.any(margins):  # written out once, so that each window is a run of neighbours
        index = np.pad(x.index + 1, [(0, 0), (0, 0), *margins])
        x = Tensor.of(ops.concat(_runs(x, index.ravel() - 1, fill)), index.shape)
    windows = x[:, :, *(grid + before for grid, (before, _) in zip(grids, margins, strict=True))]
    return windows.reshape(*x.shape[:2], -1, *(axis.shape[1] for axis in places))


def _runs(x: Tensor, index: Array, fill: float) -> list[Operand]:
    """The elements at these places, where -1 stands for the fill."""
    parts = np.split(index, 1 + np.flatnonzero(np.diff(index < 0)))
    return [np.full(len(part), fill) if part[0] < 0 else x.node[part] for part in parts]


def _convolution(call: Call) -> Tensor:
    weights, groups = call[1], call.attribute("group", 1)
    by_group = weights.reshape(groups, weights.shape[0] // groups, weights.shape[1], -1)
    if call.node.op_type == "ConvTranspose":
        by_group = by_group.transpose(0, 2, 1, 3)
        windows = _windows(call[0], _transposed_taps(call, weights.shape[2:]))
    else:
        windows = _windows(call[0], _taps(call, weights.shape[2:]))
    batch, positions = windows.shape[0], windows.shape[3:]
    products = matmul(
        by_group.reshape(*by_group.shape[:2], -1), windows.reshape(batch, groups, -1, prod(positions))
    )
    bias = call.optional(2, 0.0).reshape(-1, *[1] * len(positions))
    return each(operator.add, products.reshape(batch, -1, *positions), bias)


def _max_pool(call: Call) -> Tensor:
    return reduce(_windows(call[0], _taps(call, call.attribute("kernel_shape")), -np.inf), [2], "max")[
        :, :, 0
    ]


def _average_pool(call: Call) -> Tensor:
    places = _taps(call, call.attribute("kernel_shape"))
    padding_counts = call.attribute("count_include_pad", 0)
    if padding_counts:
        call.require(ceil_mode=0)
    counts = _windows(constant_tensor(np.ones(call[0].shape)), places, padding_counts)
    return each(operator.truediv, reduce(_windows(call[0], places), [2]), reduce(counts, [2]))[:, :, 0]


CONVERTERS: dict[str, Converter] = {
    "AveragePool": _average_pool,
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "GlobalAveragePool": lambda call: reduce(call[0], range(2, len(call[0].shape)), "mean"),
    "GlobalMaxPool": lambda call: reduce(call[0], range(2, len(call[0].shape)), "max"),
    "MaxPool": _max_pool,
}
