"""Loop and If, where the path through them is known before the graph runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.call import Call, Scope, UnsupportedError, Value, constant_tensor
from rigloop_codegen.frontends.onnx.recurrent import MAX_UNROLLED_STEPS
from rigloop_codegen.frontends.onnx.tensor import Tensor
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op

Walk = Callable[[onnx.GraphProto, Scope], list[Value]]


def convert(call: Call, walk: Walk) -> list[Value]:
    if call.node.op_type == "Loop":
        return _loop(call, walk)
    return _run(call, walk, call.attribute("then_branch" if call.static(0) else "else_branch"), [])


def _run(call: Call, walk: Walk, body: onnx.GraphProto, arguments: Sequence[Value]) -> list[Value]:
    given = {declared.name: value for declared, value in zip(body.input, arguments, strict=True)}
    weights = {name: tensor for name, tensor in call.scope.weights.items() if name not in given}
    return walk(body, replace(call.scope, values=call.scope.values | given, weights=weights))


def _loop(call: Call, walk: Walk) -> list[Value]:
    limit = call.static(0).item() if call.has(0) else np.inf
    condition: Value = call.static(1) if call.has(1) else np.array(True)
    carried = [call.scope.weights.get(name, call.scope.values[name]) for name in call.node.input[2:]]
    if call.scope.updates is not None:
        return _streamed(call, walk, carried, call.scope.updates)
    scanned: list[list[Value]] = []
    while len(scanned) < limit:
        if isinstance(condition, Tensor):
            raise UnsupportedError("its number of steps depends on the inputs")
        if not condition:
            break
        if len(scanned) == MAX_UNROLLED_STEPS:
            raise UnsupportedError(f"it would be unrolled over more than {MAX_UNROLLED_STEPS:,} steps")
        arguments = [np.array(len(scanned)), condition, *carried]
        goes_on, *results = _run(call, walk, call.attribute("body"), arguments)
        condition = goes_on if call.has(1) else condition
        scanned.append(results[len(carried) :])
        carried = results[: len(carried)]
    return [*carried, *map(_stacked, zip(*scanned, strict=True))]


def _streamed(call: Call, walk: Walk, start: list[Value], updates: dict[Node, Node]) -> list[Value]:
    """One pass of the body. What it starts from as a constant, and then computes, is a state."""
    body = call.attribute("body")
    first = [np.array(0), np.array(True)]
    trial = _run(call, walk, body, [*first, *start])[1:]
    carried = list(start)
    states = {}
    for i, (before, after) in enumerate(zip(start, trial, strict=False)):
        if isinstance(after, Tensor) and not (isinstance(before, Tensor) and before.node.op is Op.PARAMETER):
            if isinstance(before, Tensor):
                raise UnsupportedError("its first state must be a constant")
            states[i] = ops.state(f"loop{len(updates) + i}", before)
            carried[i] = Tensor.of(states[i], before.shape)
    results = _run(call, walk, body, [*first, *carried])[1:]
    updates |= {state: _tensor(results[i]).flat for i, state in states.items()}
    steps = call.static(0).item()
    scanned = [_tensor(value).broadcast((steps, *value.shape)) for value in results[len(start) :]]
    return [*results[: len(start)], *scanned]


def _tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else constant_tensor(value)


def _stacked(values: Sequence[Value]) -> Tensor:
    return Tensor.of(ops.concat(_tensor(value).flat for value in values), (len(values), *values[0].shape))
