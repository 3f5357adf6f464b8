"""Element-wise operators, products, reductions and normalisation."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.call import Call, Converter, UnsupportedError, constant_tensor
from rigloop_codegen.frontends.onnx.tensor import MAX_TENSOR_ELEMENTS, Tensor, each, matmul, reduce
from rigloop_codegen.node import Node

INTEGER_TYPES = (TensorProto.INT32, TensorProto.INT64)


def _erf(x: Node) -> Node:
    """Abramowitz and Stegun 7.1.26; within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return ops.sign(x) * (1 - series * ops.exp(-x * x))


def _elu(x: Node, alpha: float) -> Node:
    return ops.relu(x) + alpha * (ops.exp(ops.minimum(x, 0)) - 1)


def _gelu(x: Node, approximate: str) -> Node:
    if approximate == "tanh":
        return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + _erf(x * math.sqrt(0.5)))


def _truncated(x: Node) -> Node:
    return ops.sign(x) * ops.floor(abs(x))


def _leaky(x: Node, alpha: Node | float) -> Node:
    return ops.relu(x) * (1 - ops.as_node(alpha)) + x * alpha


# A function of the inputs and then the attributes, with the attributes' defaults.
ELEMENTWISE: dict[str, tuple[Callable[..., Node], dict[str, Any]]] = {
    "Abs": (abs, {}),
    "Add": (operator.add, {}),
    "And": (operator.mul, {}),
    "Acos": (lambda x: ops.atan2(ops.sqrt(1 - x * x), x), {}),
    "Asin": (lambda x: ops.atan2(x, ops.sqrt(1 - x * x)), {}),
    "Atanh": (lambda x: 0.5 * ops.log((1 + x) / (1 - x)), {}),
    "Atan": (lambda x: ops.atan2(x, 1), {}),
    "Ceil": (lambda x: -ops.floor(-x), {}),
    "Celu": (lambda x, alpha: alpha * _elu(x / alpha, 1), {"alpha": 1.0}),
    "Cos": (ops.cos, {}),
    "Cosh": (lambda x: 0.5 * (ops.exp(x) + ops.exp(-x)), {}),
    "Div": (operator.truediv, {}),
    "Elu": (_elu, {"alpha": 1.0}),
    "Equal": (ops.equal, {}),
    "Erf": (_erf, {}),
    "Erfc": (lambda x: 1 - _erf(x), {}),  # not in the standard, but tf2onnx writes it for a GELU
    "Exp": (ops.exp, {}),
    "Floor": (ops.floor, {}),
    "Gelu": (_gelu, {"approximate": "none"}),
    "Greater": (operator.gt, {}),
    "GreaterOrEqual": (operator.ge, {}),
    "HardSigmoid": (lambda x, alpha, beta: ops.clip(alpha * x + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda x: x * ops.clip(x * (1 / 6) + 0.5, 0, 1), {}),
    "IsNaN": (lambda x: 1 - ops.equal(x, x), {}),
    "LeakyRelu": (_leaky, {"alpha": 0.01}),
    "Less": (operator.lt, {}),
    "LessOrEqual": (operator.le, {}),
    "Log": (ops.log, {}),
    "Max": (lambda *xs: functools.reduce(ops.maximum, xs), {}),
    "Mean": (lambda *xs: functools.reduce(operator.add, xs) / len(xs), {}),
    "Min": (lambda *xs: functools.reduce(ops.minimum, xs), {}),
    "Mish": (lambda x: x * ops.tanh(ops.softplus(x)), {}),
    "Mul": (operator.mul, {}),
    "Neg": (operator.neg, {}),
    "Not": (lambda x: 1 - x, {}),
    "Or": (ops.maximum, {}),
    "PRelu": (_leaky, {}),
    "Reciprocal": (lambda x: 1 / x, {}),
    "Relu": (ops.relu, {}),
    "Round": (ops.round_to_even, {}),
    "Selu": (lambda x, alpha, gamma: gamma * _elu(x, alpha), {"alpha": 1.67326319, "gamma": 1.05070102}),
    "Sigmoid": (ops.sigmoid, {}),
    "Sign": (ops.sign, {}),
    "Sin": (ops.sin, {}),
    "Sinh": (lambda x: 0.5 * (ops.exp(x) - ops.exp(-x)), {}),
    "Softplus": (ops.softplus, {}),
    "Softsign": (lambda x: x / (1 + abs(x)), {}),
    "Sqrt": (ops.sqrt, {}),
    "Sub": (operator.sub, {}),
    "Sum": (lambda *xs: functools.reduce(operator.add, xs), {}),
    "Swish": (lambda x, alpha: x * ops.sigmoid(alpha * x), {"alpha": 1.0}),
    "Tan": (lambda x: ops.sin(x) / ops.cos(x), {}),
    "Tanh": (ops.tanh, {}),
    "Where": (ops.select, {}),
}


def _elementwise(call: Call) -> Tensor:
    function, defaults = ELEMENTWISE[call.node.op_type]
    attributes = [call.attribute(name, default) for name, default in defaults.items()]
    result = each(lambda *nodes: function(*nodes, *attributes), *call.tensors())
    is_whole = call.node.op_type == "Div" and call.node.input[0] in call.scope.integers
    return each(_truncated, result) if is_whole else result


def _power(call: Call) -> Tensor:
    exponents = call.static(1)
    if np.ptp(exponents):
        raise UnsupportedError("its exponents must all be the same")
    return each(lambda x, _: x ** float(exponents.flat[0]), call[0], call[1])


def _remainder(call: Call) -> Tensor:
    if not np.isfinite(call.static(1)).all():
        raise UnsupportedError("its divisor must be finite")
    whole = _truncated if call.attribute("fmod") else ops.floor
    return each(lambda a, b: a - b * whole(a / b), call[0], call[1])


def _clip(call: Call) -> Tensor:
    x = call[0]
    for position, name, limit in ((1, "min", ops.maximum), (2, "max", ops.minimum)):
        if call.has(position) or call.attribute(name) is not None:
            x = each(limit, x, call.optional(position, call.attribute(name)))
    return x


def _cast(call: Call) -> Tensor:
    if call.attribute("to") == TensorProto.BOOL:
        return each(lambda x: ops.select(x, 1, 0), call[0])
    if call.attribute("to") in INTEGER_TYPES:
        return call[0] if call.node.input[0] in call.scope.integers else each(_truncated, call[0])
    if call.attribute("to") not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise UnsupportedError("only casts to float, double, int32, int64 and bool are supported")
    return call[0]


def _dropout(call: Call) -> Tensor:
    if call.has(2) and call.static(2):
        raise UnsupportedError("it is in training mode; call eval() before exporting")
    return call[0]


def _gemm(call: Call) -> Tensor:
    a, b = (call[i].transpose() if call.attribute(f"trans{name}") else call[i] for i, name in enumerate("AB"))
    alpha, beta = call.attribute("alpha", 1.0), call.attribute("beta", 1.0)
    return each(lambda product, c: alpha * product + beta * c, matmul(a, b), call.optional(2, 0.0))


def _square(x: Tensor) -> Tensor:
    return each(lambda value: value * value, x)


def _log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    top = reduce(x, axes, "max")
    return each(
        lambda total, shift: ops.log(total) + shift,
        reduce(each(lambda a, b: ops.exp(a - b), x, top), axes),
        top,
    )


def _running_sum(call: Call) -> Tensor:
    axis = call.static(1).item()
    x = Tensor(call[0].node, np.moveaxis(call[0].index, axis, -1))
    weights = np.triu(np.ones((x.shape[-1],) * 2), call.attribute("exclusive", 0))
    sums = matmul(x, constant_tensor(weights.T if call.attribute("reverse") else weights))
    return Tensor(sums.node, np.moveaxis(sums.index, -1, axis))


def _einsum(call: Call) -> Tensor:
    """The product over all the letters, summed over those that the result lacks."""
    terms, arrow, result = call.attribute("equation").replace(" ", "").partition("->")
    if "." in terms or not arrow:
        raise UnsupportedError("its equation must name every axis, and the result")
    letters = result + "".join(sorted(set(terms) - set(result) - {","}))
    factors = []
    for term, x in zip(terms.split(","), call.tensors(), strict=True):
        index = np.einsum(f"{term}->{''.join(letter for letter in letters if letter in term)}", x.index)
        absent = [axis for axis, letter in enumerate(letters) if letter not in term]
        factors.append(Tensor(x.node, np.expand_dims(index, absent)))
    if math.prod(np.broadcast_shapes(*(x.shape for x in factors))) > MAX_TENSOR_ELEMENTS:
        raise UnsupportedError(f"it makes more than {MAX_TENSOR_ELEMENTS:,} products")
    products = each(lambda *nodes: functools.reduce(operator.mul, nodes), *factors)
    return reduce(products, range(len(result), len(letters))).reshape(*products.shape[: len(result)])


REDUCTIONS: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
    "ReduceL1": lambda x, axes: reduce(each(abs, x), axes),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMin": lambda x, axes: reduce(x, axes, "min"),
    "ReduceProd": lambda x, axes: reduce(x, axes, "product"),
    "ReduceL2": lambda x, axes: each(ops.sqrt, reduce(_square(x), axes)),
    "ReduceMax": lambda x, axes: reduce(x, axes, "max"),
    "ReduceMean": lambda x, axes: reduce(x, axes, "mean"),
    "ReduceSum": reduce,
    "ReduceSumSquare": lambda x, axes: reduce(_square(x), axes),
}


def _reduction(call: Call) -> Tensor:
    axes = call.static(1).tolist() if call.has(1) else call.attribute("axes", [])
    if not axes and not call.attribute("noop_with_empty_axes"):
        axes = list(range(len(call[0].shape)))
    result = REDUCTIONS[call.node.op_type](call[0], axes)
    return result if call.attribute("keepdims", 1) else Tensor(result.node, result.index.squeeze(tuple(axes)))


def _softmax(call: Call) -> Tensor:
    rank = len(call[0].shape)
    axes = [call.attribute("axis", -1)] if call.opset >= 13 else range(call.attribute("axis", 1) % rank, rank)
    shifted = each(operator.sub, call[0], reduce(call[0], axes, "max"))
    powers = each(ops.exp, shifted)
    if call.node.op_type == "LogSoftmax":
        return each(operator.sub, shifted, each(ops.log, reduce(powers, axes)))
    return each(operator.mul, powers, each(lambda total: 1 / total, reduce(powers, axes)))


def _inverse_deviation(call: Call, variance: Tensor) -> Tensor:
    return each(lambda value: 1 / ops.sqrt(value + call.attribute("epsilon", 1e-5)), variance)


def _standardised(call: Call, x: Tensor, first_axis: int) -> list[Tensor]:
    """x with zero mean and unit variance over its last axes, and that mean and inverse deviation."""
    axes = range(first_axis % len(x.shape), len(x.shape))
    mean = constant_tensor(0.0) if call.node.op_type == "RMSNormalization" else reduce(x, axes, "mean")
    centred = each(operator.sub, x, mean)
    inverse = _inverse_deviation(call, reduce(_square(centred), axes, "mean"))
    return [each(operator.mul, centred, inverse), mean, inverse]


def _scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return each(operator.add, each(operator.mul, x, scale), shift)


def _per_channel(call: Call, position: int) -> Tensor:
    return call[position].reshape(-1, *[1] * (len(call[0].shape) - 2))


def _layer_norm(call: Call) -> list[Tensor]:
    x, *moments = _standardised(call, call[0], call.attribute("axis", -1))
    return [_scale_and_shift(x, call[1], call.optional(2, 0.0)), *moments]


def _group_norm(call: Call) -> Tensor:
    shape = call[0].shape
    x = _standardised(call, call[0].reshape(shape[0], call.attribute("num_groups", shape[1]), -1), 2)[0]
    return _scale_and_shift(x.reshape(*shape), _per_channel(call, 1), _per_channel(call, 2))


def _batch_norm(call: Call) -> Tensor:
    call.require(training_mode=0, spatial=1)
    scale, bias, mean, variance = (_per_channel(call, position) for position in range(1, 5))
    gain = each(operator.mul, scale, _inverse_deviation(call, variance))
    return _scale_and_shift(each(operator.sub, call[0], mean), gain, bias)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduction),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "CumSum": _running_sum,
    "Dropout": _dropout,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _softmax,
    "MatMul": lambda call: matmul(call[0], call[1]),
    "Mod": _remainder,
    "Pow": _power,
    "RMSNormalization": _layer_norm,
    "Softmax": _softmax,
}
