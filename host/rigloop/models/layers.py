"""The layers of networks, as nodes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.node import Node

MAX_WEIGHTS = 5_000_000
MOST_GATES = 4
ACTIVATIONS: dict[str, Callable[[Node], Node]] = {
    "tanh": ops.tanh,
    "relu": ops.relu,
    "leaky_relu": lambda x: ops.maximum(x, 0.01 * x),
    "sigmoid": ops.sigmoid,
    "softplus": ops.softplus,
    "elu": lambda x: ops.relu(x) + ops.exp(ops.minimum(x, 0)) - 1,
    "ramp": lambda x: 0.5 * (x + ops.sqrt(x * x + 1)),  # a smooth ReLU that needs no exponential
    "cubic": lambda x: ops.clip(x, -6, 6) ** 3 * 0.1,
    "mixed": lambda x: _mixed(x),
}


def activation(name: str) -> Callable[[Node], Node]:
    if name not in ACTIVATIONS:
        raise UserError(f"There is no activation {name!r}. {suggest(name, ACTIVATIONS)}")
    return ACTIVATIONS[name]


def _mixed(x: Node) -> Node:
    """Ramps follow a sharp bend, and cubics carry a smooth one on beyond the log."""
    cubics = -(-x.size // 3)
    return ops.concat(
        [ACTIVATIONS["cubic"](x[:cubics]), ACTIVATIONS["ramp"](x[cubics:])] if x.size > 1 else [x]
    )


def check_size(inputs: int, widths: Sequence[int], recurrent_layers: int = 0) -> None:
    """Refuses a network whose training would not fit in memory. The recurrent layers come first."""
    weights = 0
    for i, (before, width) in enumerate(pairwise([inputs, *widths])):
        weights += MOST_GATES * (before + width) * width if i < recurrent_layers else before * width
    if weights > MAX_WEIGHTS:
        raise UserError(
            f"The network would have about {weights:,} weights; the limit is {MAX_WEIGHTS:,}. Use fewer or "
            "narrower --layers."
        )


def dense(x: Node, size: int, name: str, random: np.random.Generator, gain: float = 1.0) -> Node:
    limit = gain / np.sqrt(x.size)
    weights = ops.parameter(f"{name}.weights", random.uniform(-limit, limit, (size, x.size)))
    return weights @ x + ops.parameter(f"{name}.bias", random.uniform(-limit, limit, size))


def mlp(
    x: Node,
    hidden: Sequence[int],
    size: int,
    kind: str,
    name: str,
    random: np.random.Generator,
    gain: float = 1.0,
) -> Node:
    """`gain` scales the last layer's starting weights."""
    for i, width in enumerate(hidden, 1):
        x = activation(kind)(dense(x, width, f"{name}{i}", random))
    return dense(x, size, f"{name}{len(hidden) + 1}", random, gain)


def recurrent(
    x: Node, size: int, kind: str, name: str, random: np.random.Generator
) -> tuple[Node, dict[Node, Node]]:
    """One step of an rnn, gru or lstm cell, with torch's equations: its output and its state updates."""
    gates = {"rnn": 1, "gru": 3, "lstm": 4}
    if kind not in gates:
        raise UserError(f"There is no recurrent cell {kind!r}. {suggest(kind, gates)}")
    hidden = ops.state(f"{name}.hidden", np.zeros(size))
    seen = dense(x, gates[kind] * size, f"{name}.input", random)
    kept = dense(hidden, gates[kind] * size, f"{name}.recurrent", random)
    if kind == "rnn":
        output = ops.tanh(seen + kept)
    elif kind == "gru":
        reset, update = ops.split(ops.sigmoid(seen[: 2 * size] + kept[: 2 * size]), [size, size])
        candidate = ops.tanh(seen[2 * size :] + reset * kept[2 * size :])
        output = candidate + update * (hidden - candidate)
    else:
        cell = ops.state(f"{name}.cell", np.zeros(size))
        write, forget, value, read = ops.split(seen + kept, [size] * 4)
        new_cell = ops.sigmoid(forget + 1) * cell + ops.sigmoid(write) * ops.tanh(value)
        output = ops.sigmoid(read) * ops.tanh(new_cell)
        return output, {hidden: output, cell: new_cell}
    return output, {hidden: output}
