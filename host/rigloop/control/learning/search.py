"""Which optimisers improve a policy on one model, and for how long."""

from dataclasses import dataclass

import numpy as np

from rigloop.control.learning.learnt import SmoothDynamics
from rigloop.control.learning.particles import Particles
from rigloop_codegen.operations import Array

# Fresh starts compete with the best policy until this share of particles stays up, at this cost a step.
SAFE_SHARE, GOOD_COST = 0.75, 0.35


@dataclass(frozen=True)
class Search:
    particles: Particles
    states: Array  # where the rig has been
    units: Array  # of the policy's values

    def __call__(self, start: Array | None, rng: np.random.Generator) -> Array:
        """From a policy or from nothing. It never gives a worse policy than it started with."""
        particles, policy = self.particles, self.particles.policy
        effort = policy.task.settings.effort
        best = policy.random(rng, self.states) if start is None else start

        def better(*found: Array) -> Array:
            return min([best, *found], key=particles.loss)

        def descended(rate: float, share: float) -> Array:
            return particles.descend(best, self.units, rate, share * effort, rng)

        def evolved(spread: float, share: float) -> Array:
            return particles.evolve(best, policy.units(self.states, 1), spread, share * effort, rng)

        if self._matches_moments:
            from rigloop.control.learning.moment_matching import MomentMatching

            assert isinstance(particles.dynamics, SmoothDynamics)
            return better(MomentMatching(policy, particles.dynamics).descend(best, self.units, effort))
        if policy.is_rbf:
            return better(descended(0.05, 1.0))
        if start is None:
            best = better(descended(0.02, 0.4), evolved(0.04, 0.6))
        best = better(descended(0.01, 0.5))
        best = better(evolved(0.01, 0.3))
        return best if start is None else better(descended(0.003, 0.4))

    def needs_rivals(self, values: Array) -> bool:
        if self.particles.policy.is_rbf or self._matches_moments:
            return False
        run = self.particles.predict(values)
        return bool(run["alive"][:, -1].mean() < SAFE_SHARE or run["cost"].mean() > GOOD_COST)

    @property
    def _matches_moments(self) -> bool:
        is_learnt = isinstance(self.particles.dynamics, SmoothDynamics)
        return is_learnt and self.particles.policy.task.settings.method == "moments"
