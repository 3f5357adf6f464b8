"""A network from Stable-Baselines3, torch or ONNX, as a function from observations to an action."""

from dataclasses import dataclass
from typing import Any

from rigloop.policies.interface import Interface, Updates
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph
    action_range: tuple[Array | float, Array | float]  # the outputs that stand for the ends of the actuators'
    output: str | None = None  # that holds the action; by default the first
    normalisation: Any = None  # a VecNormalize
    indices: tuple[str, ...] = ()  # the outputs that are integers

    def __call__(self, observations: Node, interface: Interface) -> tuple[Node, Updates]:
        if observations.size != self.graph.input_size:
            raise UserError(
                f"The policy takes {self.graph.input_size} observations, and is given {observations.size}: "
                f"{', '.join(interface.observations)}. List those that it was trained on with --observations."
            )
        outputs, updates = self.graph.inline(self._normalised(observations), "policy.")
        name = self.output or next(iter(outputs))
        if name not in outputs:
            raise UserError(f"The policy has no output {name!r}. {suggest(name, outputs)}")
        action = outputs[name]
        if interface.levels is not None and action.size == len(interface.levels):
            return _best(action), updates
        if action.size != interface.action_size or not action.args:
            raise UserError(
                f"The policy's output {name!r} has {action.size} values, and an action is "
                f"{interface.action_size} that depend on the observations. Choose from {', '.join(outputs)} "
                "with --action, or give a discrete policy's commands with --levels."
            )
        if interface.levels is not None:
            return action, updates
        if name in self.indices:
            raise UserError(
                f"The policy's output {name!r} is an index. Give each one's command with --levels."
            )
        low, high = self.action_range
        return (action - (high + low) / 2) * (2 / (high - low)), updates

    def _normalised(self, observations: Node) -> Node:
        scaler = self.normalisation
        if scaler is None or not scaler.norm_obs:
            return observations
        standard = (observations - scaler.obs_rms.mean) * (scaler.obs_rms.var + scaler.epsilon) ** -0.5
        return ops.clip(standard, -scaler.clip_obs, scaler.clip_obs)


def _best(scores: Node) -> Node:
    """The index of the first of the largest."""
    top = scores[0]
    index = ops.constant(0)
    for k in range(1, scores.size):
        index = ops.select(scores[k] > top, k, index)
        top = ops.maximum(top, scores[k])
    return index + 0 * top
