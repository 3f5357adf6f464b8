"""Which optimisers improve a policy on one model, and for how long."""

from dataclasses import dataclass

import numpy as np

from rigloop.control.learning.learnt import SmoothDynamics
from rigloop.control.learning.particles import Descent, Particles
from rigloop_codegen.operations import Array

SAFE_SHARE, GOOD_COST = 0.75, 0.35
RBF_ROUGH, RBF_FINE = Descent(0.05, 400, 2.0, 1.0), Descent(0.03, 600, 50.0, 0.5)
FRESH, ROUGH, FINE = Descent(0.02, 320, 300.0), Descent(0.01, 400, 300.0), Descent(0.003, 320, 300.0)


@dataclass(frozen=True)
class Search:
    particles: Particles
    states: Array  # where the rig has been
    degree: int  # up to which a polynomial policy's terms may change

    def __call__(self, start: Array | None, rng: np.random.Generator) -> Array:
        """From a policy or from nothing."""
        particles, policy = self.particles, self.particles.policy
        effort, units = policy.task.settings.effort, policy.units(self.states, self.degree)
        best = policy.random(rng, self.states) if start is None else start

        def better(*found: Array) -> Array:
            return min([best, *found], key=particles.loss)

        def descended(descent: Descent) -> Array:
            return particles.descend(best, units, descent, effort, rng)

        def evolved(spread: float, generations: int) -> Array:
            return particles.evolve(best, policy.units(self.states, 1), spread, generations * effort, rng)

        if policy.task.settings.method == "moments" and isinstance(particles.dynamics, SmoothDynamics):
            from rigloop.control.learning.moment_matching import MomentMatching

            return MomentMatching(policy, particles.dynamics).descend(best, units, effort)
        if policy.is_rbf:
            best = descended(RBF_ROUGH) if self.is_poor(best) else best
            return better(descended(RBF_FINE))
        if start is None:
            best = better(descended(FRESH), evolved(0.04, 60))
        best = better(descended(ROUGH))
        best = better(evolved(0.01, 30))
        return best if start is None else better(descended(FINE))

    def is_poor(self, values: Array) -> bool:
        """Too many particles fall, or the cost is high both on the whole and at the end."""
        run = self.particles.predict(values)
        cost = min(run["cost"].mean(), run["cost"][:, -1].mean())
        return bool(run["alive"][:, -1].mean() < SAFE_SHARE or cost > GOOD_COST)
