"""The Gymnasium environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rigloop.policies.episodes import LARGEST, Episodes, Simulation
from rigloop.policies.interface import Interface
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

Info = dict[str, Any]


class RigEnv(Env[Array, Any]):
    """An episode terminates where the device would stop at a limit, and is truncated when its time is up."""

    def __init__(self, simulation: Simulation, reward: str | None, start_spread: Mapping[str, float]) -> None:
        self.simulation = simulation
        self.observation_space, self.action_space = _spaces(simulation.interface)
        self._episodes = Episodes(simulation, 1, reward, start_spread)
        self._steps: int | None = None
        self._arguments = (simulation, reward, start_spread)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._steps = 0
        return _single(self._episodes.start(np.arange(1), self.np_random)[0]), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        if self._steps is None:
            raise UserError("Call reset() before step().")
        actions = _checked(action, 1, self.simulation.interface)
        observations, rewards, stops = self._episodes.step(actions, self.np_random)
        self._steps += 1
        return (
            _single(observations[0]),
            float(rewards[0]),
            bool(stops[0]),
            self._steps >= self._episodes.steps,
            {},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for another process, is a new environment."""
        return RigEnv, self._arguments


class VectorRigEnv(VectorEnv[Array, Array, Array]):
    """Many of `RigEnv` on the tape's lanes. An episode that has ended begins anew on the next step."""

    def __init__(
        self, simulation: Simulation, count: int, reward: str | None, start_spread: Mapping[str, float]
    ) -> None:
        self.simulation = simulation
        self.num_envs = count
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = _spaces(simulation.interface)
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self._episodes = Episodes(simulation, count, reward, start_spread)
        self._steps = np.zeros(count, dtype=int)
        self._ended: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._steps[:] = 0
        self._ended = np.empty(0, dtype=int)
        return _single(self._episodes.start(np.arange(self.num_envs), self.np_random)), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        if (ended := self._ended) is None:
            raise UserError("Call reset() before step().")
        actions = _checked(actions, self.num_envs, self.simulation.interface)
        observations, rewards, stops = self._episodes.step(actions, self.np_random)
        self._steps += 1
        if ended.size:
            observations[ended] = self._episodes.start(ended, self.np_random)
            rewards[ended] = stops[ended] = self._steps[ended] = 0
        is_late = self._steps >= self._episodes.steps
        self._ended = np.flatnonzero(stops | is_late)
        return _single(observations), rewards, stops, is_late, {}


def _spaces(interface: Interface) -> tuple[Space[Array], Space[Any]]:
    observations = spaces.Box(-LARGEST, LARGEST, (len(interface.observations),))
    if interface.levels is None:
        return observations, spaces.Box(-1, 1, (interface.action_size,))
    return observations, spaces.Discrete(len(interface.levels))


def _checked(actions: Any, count: int, interface: Interface) -> Array:
    values = np.asarray(actions, dtype=np.float64)
    if values.size != count * interface.action_size or not np.isfinite(values).all():
        raise UserError(f"A step takes {count} by {interface.action_size} finite actions, not {values}.")
    if interface.levels is not None and not 0 <= values.min() <= values.max() < len(interface.levels):
        raise UserError(f"An action is an index from 0 to {len(interface.levels) - 1}, not {values}.")
    return values.reshape(count, -1)


def _single(observations: Array) -> Array:
    return observations.astype(np.float32, order="C")
