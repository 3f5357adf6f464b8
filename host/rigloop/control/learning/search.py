"""Which optimisers improve a policy on one model, and for how long."""

# ruff: noqa: RUF009  (a Descent is immutable)

from dataclasses import dataclass

import numpy as np

from rigloop.control.learning.learnt import SmoothDynamics
from rigloop.control.learning.particles import Descent, Particles
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Schedule:
    """An evolution is CMA-ES's first spread, in the policy's units, and its generations."""

    safe_share: float = 0.75  # of the particles that stay up, below which a policy is poor
    good_cost: float = 0.35  # and the cost of a step above which it is
    rbf_rough: Descent = Descent(0.05, 400, 2.0, 1.0)
    rbf_fine: Descent = Descent(0.03, 600, 50.0, 0.5)
    fresh: Descent = Descent(0.02, 320, 300.0)
    rough: Descent = Descent(0.01, 400, 300.0)
    fine: Descent = Descent(0.003, 320, 300.0)
    fresh_evolution: tuple[float, int] = (0.04, 60)
    evolution: tuple[float, int] = (0.01, 30)


SCHEDULE = Schedule()


@dataclass(frozen=True)
class Search:
    particles: Particles
    states: Array  # where the rig has been
    degree: int  # up to which a polynomial policy's terms may change
    processes: SmoothDynamics | None = None  # whose moments are matched, in place of the particles' search

    def __call__(self, start: Array | None, rng: np.random.Generator) -> Array:
        """From a policy or from nothing."""
        particles = self.particles
        policy = particles.policy
        effort = policy.problem.settings.effort
        units = policy.units(self.states, self.degree)
        best = policy.random(rng, self.states) if start is None else start

        def better(*found: Array) -> Array:
            return min([best, *found], key=particles.loss)

        def descended(descent: Descent) -> Array:
            return particles.descend(best, units, descent, effort, rng)

        def evolved(spread: float, generations: int) -> Array:
            return particles.evolve(best, policy.units(self.states, 1), spread, generations * effort, rng)

        if self.processes:
            from rigloop.control.learning.moment_matching import MomentMatching

            return MomentMatching(policy, self.processes).descend(best, units, effort)
        if policy.is_rbf:
            best = descended(SCHEDULE.rbf_rough) if self.is_poor(best) else best
            return better(descended(SCHEDULE.rbf_fine))
        if start is None:
            best = better(descended(SCHEDULE.fresh), evolved(*SCHEDULE.fresh_evolution))
        best = better(descended(SCHEDULE.rough))
        best = better(evolved(*SCHEDULE.evolution))
        return best if start is None else better(descended(SCHEDULE.fine))

    def is_poor(self, values: Array) -> bool:
        """Too many particles fall, or the cost is high both on the whole and at the end."""
        run = self.particles.predict(values)
        cost = min(run["cost"].mean(), run["cost"][:, -1].mean())
        return bool(run["alive"][:, -1].mean() < SCHEDULE.safe_share or cost > SCHEDULE.good_cost)
