"""The network in a Stable-Baselines3 agent, a torch module or an ONNX file."""

import copy
import os
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
import onnx

from rigloop.extras import import_extra
from rigloop.files import PathLike
from rigloop.policies.interface import Interface
from rigloop.policies.networks import Network
from rigloop.system import System
from rigloop.tasks.codegen import load_any
from rigloop.tasks.exchange import from_torch
from rigloop_codegen.errors import UserError
from rigloop_codegen.frontends.onnx.maths import INTEGER_TYPES

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecNormalize
    from torch.nn import Module

PolicySource: TypeAlias = "BaseAlgorithm | Module | System | PathLike"


def load_network(
    network: PolicySource,
    interface: Interface,
    action: str | None,
    action_range: tuple[float, float] | None,
    normalisation: "VecNormalize | None",
) -> tuple[Network, Interface]:
    """The interface gains levels where a discrete agent was given none."""
    if action_range and not -np.inf < action_range[0] != action_range[1] < np.inf:
        raise UserError(f"The action range takes two different numbers, not {action_range}.")
    ends = action_range or (-1.0, 1.0)
    if isinstance(network, System | str | os.PathLike):
        if str(network).lower().endswith(".zip"):
            raise UserError(
                f"Load {network} with its algorithm, as in PPO.load, and give that to rigloop.policy."
            )
        system = load_any(network)
        return Network(system.graph, ends, action, normalisation, _integer_outputs(network)), interface
    torch = import_extra("torch", "torch")
    if not hasattr(network, "action_space"):
        module = cast("Module", network)
        example = torch.zeros(1, len(interface.observations))
        try:
            result = copy.deepcopy(module).eval()(example)
        except (RuntimeError, TypeError) as error:
            raise UserError(
                f"The module does not take one row of {example.shape[1]} observations ({error}). List those "
                "that it was trained on with --observations."
            ) from error
        graph = from_torch(module, example).graph
        results = result if isinstance(result, tuple) else (result,)
        indices = tuple(
            n for n, x in zip(graph.outputs, results, strict=False) if not torch.is_floating_point(x)
        )
        return Network(graph, ends, action, normalisation, indices), interface
    from rigloop.policies.baselines import Actor, normalisation_of

    actor = Actor(network)
    normalisation = normalisation_of(network, normalisation)
    if actor.choices and interface.levels is None:
        interface = interface.with_levels(actor.choices)
    if actor.choices != (0 if interface.levels is None else len(interface.levels)):
        raise UserError(f"The agent has {actor.choices or 'no'} discrete actions. Give --levels as many.")
    graph = from_torch(actor, actor.example).graph
    return Network(graph, action_range or actor.action_range, None, normalisation), interface


def _integer_outputs(network: System | PathLike) -> tuple[str, ...]:
    if isinstance(network, System) or not str(network).lower().endswith(".onnx"):
        return ()
    outputs = onnx.load(network, format="protobuf", load_external_data=False).graph.output
    return tuple(each.name for each in outputs if each.type.tensor_type.elem_type in INTEGER_TYPES)
