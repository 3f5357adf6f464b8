"""One ONNX node, as its converter sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.tensor import Tensor
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

Value = Tensor | Array  # an array is known before the graph runs


class UnsupportedError(Exception):
    """Why a node cannot be converted, as the end of a sentence."""


@dataclass
class Scope:
    opsets: dict[str, int]
    values: dict[str, Value] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)  # initialisers, which stay trainable
    integers: set[str] = field(default_factory=set)  # the values whose type is an integer's
    updates: dict[Node, Node] | None = None  # the states, when the time axis is streamed


class Call:
    def __init__(self, node: onnx.NodeProto, scope: Scope) -> None:
        self.node, self.scope, self.opset = node, scope, scope.opsets.get("", 0)
        self._attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}

    def attribute(self, name: str, default: Any = None) -> Any:
        value = self._attributes.get(name, default)
        return value.decode() if isinstance(value, bytes) else value

    def require(self, **values: Any) -> None:
        """Refuses a node whose attributes differ from these."""
        for name, value in values.items():
            if self.attribute(name, value) != value:
                raise UnsupportedError(f"{name}={self.attribute(name)} is not supported")

    def has(self, position: int) -> bool:
        return position < len(self.node.input) and bool(self.node.input[position])

    def __getitem__(self, position: int) -> Tensor:
        name = self.node.input[position]
        value = self.scope.weights.get(name, self.scope.values[name])
        return value if isinstance(value, Tensor) else constant_tensor(value)

    def optional(self, position: int, default: Any) -> Tensor:
        return self[position] if self.has(position) else constant_tensor(default)

    def tensors(self) -> list[Tensor]:
        return [self[position] for position in range(len(self.node.input))]

    def is_static(self, position: int) -> bool:
        return not isinstance(self.scope.values[self.node.input[position]], Tensor)

    def static(self, position: int) -> Array:
        value = self.scope.values[self.node.input[position]]
        if isinstance(value, Tensor):
            raise UnsupportedError(f"its input {self.node.input[position]!r} must be a constant")
        return value


def constant_tensor(values: Any) -> Tensor:
    return Tensor.of(ops.constant(values), np.shape(values))


Converter = Callable[[Call], Value | list[Tensor]]
