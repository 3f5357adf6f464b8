"""From the trials so far to the next policy."""

import logging
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from rigloop.control.learning.dynamics import KnownDynamics
from rigloop.control.learning.learnt import PolynomialDynamics, SmoothDynamics
from rigloop.control.learning.particles import Particles
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.search import Search
from rigloop.control.learning.task import Task
from rigloop.control.learning.trials import Trial
from rigloop.models.gp import Kernel
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

WIDE_START_RAD = 1.0
MODEL_ROUNDS = 3
SAFE_TRIALS = 2

logger = logging.getLogger("rigloop.learn")


@dataclass(frozen=True)
class Plan:
    """A policy's values, and what the model expects of it. Bands are the 5th, 50th and 95th centiles."""

    values: Array
    loss: float  # the mean cost of a step, with 1 after a fall
    upright: float  # the share of particles that never fall
    costs: Array
    states: Array


class Learner:
    def __init__(
        self, task: Task, model: KnownDynamics | None = None, jobs: int = 1, restarts: int = 0
    ) -> None:
        self.task, self.policy, self.model = task, Policy(task), model
        self.trials: list[Trial] = []
        self.tried: list[Array] = []  # every policy so far; each new model judges them all again
        self._jobs, self._restarts = jobs, restarts
        self._kernels: list[Kernel | None] = [None] * len(task.names)
        self._warned = False

    @property
    def needs_random_trial(self) -> bool:
        """After a trial that failed at once, the model is as it was, and would repeat its mistake."""
        was_empty = bool(self.trials) and self.trials[-1].from_start and not len(self.trials[-1].actions)
        return was_empty or not (self._has_data or self.model)

    @property
    def _has_data(self) -> bool:
        return sum(int(trial.is_whole.sum()) for trial in self.trials) >= 2

    def plan(self, rng: np.random.Generator, is_final: bool = False) -> Plan:
        """No trial follows a final plan, so once trials last it only refines a policy that has been tried."""
        if not (self._has_data or self.model):
            raise UserError("The trials ended before two steps were logged. Check the limits and [start].")
        if self._has_data:
            dynamics = self._fit(rng)
            self._check_start(dynamics.start_std)
            particles = Particles(self.policy, dynamics, rng, is_timid := self._is_timid())
            states = np.vstack([trial.states for trial in self.trials])
            bends = sum(trial.from_start for trial in self.trials) >= self.task.settings.affine_trials
            search = Search(particles, states, 2 if bends else 1)
            values = self._improve(search, rng, explores=not is_final or is_timid, is_tried=not is_final)
        else:
            assert self.model
            particles = Particles(self.policy, self.model, rng)
            states = particles.wander(rng)
            for done in range(MODEL_ROUNDS):
                search = Search(particles, states, 2 if done else 1)
                values = self._improve(search, rng, explores=True, is_tried=False)
        run = particles.predict(values)
        costs, alive = run["cost"][..., 0], run["alive"][..., 0]
        bands = (np.percentile(each, [5, 50, 95], axis=0) for each in (costs, run["state"]))
        return Plan(values, float(costs.mean()), float(alive[:, -1].mean()), *bands)

    def _fit(self, rng: np.random.Generator) -> PolynomialDynamics | SmoothDynamics:
        if self.task.is_polynomial:
            return PolynomialDynamics(self.task, self.trials, rng, self.model)
        dynamics = SmoothDynamics(self.task, self.trials, self._kernels, rng, self.model)
        self._kernels = [process.kernel for process in dynamics.processes]
        return dynamics

    def _improve(self, search: Search, rng: np.random.Generator, *, explores: bool, is_tried: bool) -> Array:
        """A poor policy gets a rival from a fresh start. If a trial follows, it is not repeated either."""
        loss = search.particles.loss
        best = min(self.tried, key=loss, default=None)
        has_rival = best is None or (explores and search.is_poor(best))
        starts = [*([] if best is None else [best]), *[None] * (self._restarts + has_rival)]
        found = Parallel(n_jobs=self._jobs)(map(delayed(search), starts, rng.spawn(len(starts))))
        self.tried.append(
            min(found if best is None or (has_rival and is_tried) else [best, *found], key=loss)
        )
        return self.tried[-1]

    def _is_timid(self) -> bool:
        """Until trials stop ending at a limit, staying up comes first: it is what brings in data."""
        ended_early = [len(t.actions) < self.task.trial_steps for t in self.trials if t.from_start]
        return any(ended_early) and ended_early.count(False) < SAFE_TRIALS

    def _check_start(self, start_std: Array) -> None:
        wide = [self.task.names[i] for i in self.task.angles if start_std[i] > WIDE_START_RAD]
        if wide and not self._warned:
            self._warned = True
            logger.warning(
                f"The trials start at widely spread angles ({', '.join(wide)}), so one policy must cover "
                "them all and learning will be slow. Start each trial near [start]."
            )
