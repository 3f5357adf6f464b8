"""The deterministic part of a Stable-Baselines3 agent, as a plain torch module."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array


class Actor(torch.nn.Module):
    """For continuous actions it gives them before they are clipped or scaled, and else a score for each."""

    def __init__(self, agent: Any) -> None:
        super().__init__()
        policy = getattr(agent, "policy", agent)
        if not isinstance(policy.observation_space, spaces.Box) or hasattr(policy, "lstm_actor"):
            raise UserError("The agent must take one vector of observations, and have no memory of its own.")
        space = policy.action_space
        if not isinstance(space, spaces.Box | spaces.Discrete):
            raise UserError(f"The agent's actions must be a Box or Discrete, not {space}.")
        self.example = torch.zeros(1, *policy.observation_space.shape)
        self.choices = int(space.n) if isinstance(space, spaces.Discrete) else 0
        self.action_range: tuple[Array | float, Array | float] = (-1.0, 1.0)
        if isinstance(space, spaces.Box) and not policy.squash_output:
            self.action_range = (space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel())
        self.layers = copy.deepcopy(torch.nn.Sequential(*_layers(policy))).cpu()

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.layers(observations)
        return result


def _layers(policy: Any) -> list[torch.nn.Module]:
    if hasattr(policy, "mlp_extractor"):  # PPO, A2C
        squash = [torch.nn.Tanh()] * policy.squash_output
        return [policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net, *squash]
    if hasattr(policy, "q_net"):  # DQN
        return [policy.q_net.features_extractor, policy.q_net.q_net]
    actor = getattr(policy, "actor", None)
    if actor and hasattr(actor, "latent_pi"):  # SAC
        return [actor.features_extractor, actor.latent_pi, actor.mu, torch.nn.Tanh()]
    if actor:  # TD3, DDPG
        return [actor.features_extractor, actor.mu]
    raise UserError(
        f"{type(policy).__name__} is no policy of A2C, DDPG, DQN, PPO, SAC or TD3. Give its torch module."
    )


def normalisation_of(agent: Any, given: Any) -> Any:
    """The VecNormalize that the agent was trained behind. A saved agent only remembers that it had one."""
    found = given or getattr(agent, "get_vec_normalize_env", lambda: None)()
    if found is None and getattr(agent, "_last_original_obs", None) is not None and _was_normalised(agent):
        raise UserError(
            "The agent was trained behind VecNormalize, whose statistics are saved apart. "
            "Pass normalisation=VecNormalize.load(..)."
        )
    return found


def _was_normalised(agent: Any) -> bool:
    return not np.array_equal(agent._last_original_obs, agent._last_obs)
