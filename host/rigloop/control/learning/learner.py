"""From the trials so far to the next policy."""

import logging
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from rigloop.control.learning.belief import Belief
from rigloop.control.learning.learnt import PolynomialDynamics, SmoothDynamics
from rigloop.control.learning.particles import Particles
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.problem import Problem
from rigloop.control.learning.search import Search
from rigloop.control.learning.trials import Trial
from rigloop.models.gp import Kernel
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Pacing:
    wide_start_rad: float = 1.0  # deviation of a start angle, beyond which learning is slow
    model_rounds: int = 3  # of the search on a given model
    safe_trials: int = 2  # that must last before the task's cost counts in full


PACING = Pacing()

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
        self, problem: Problem, model: Belief | None = None, jobs: int = 1, restarts: int = 0
    ) -> None:
        self.problem = problem
        self.policy = Policy(problem)
        self.model = model
        self.trials: list[Trial] = []
        self.found: list[Array] = []  # every policy so far; each new model judges them all again
        self._jobs = jobs
        self._restarts = restarts
        self._kernels: list[Kernel | None] = [None] * len(problem.task.names)
        self._particles: Particles | None = None  # on the latest model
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
        """Nothing is learnt after a final plan, so once trials last it only refines the best policy."""
        if self._has_data:
            return self.assess(self._search_on_trials(rng, is_final))
        if not self.model:
            raise UserError("The trials ended before two steps were logged. Check the limits and [start].")
        self._particles = Particles(self.policy, self.model, rng)
        states = self._particles.wander(rng)
        for done in range(PACING.model_rounds):
            search = Search(self._particles, states, 2 if done else 1)
            values = self._improve(search, rng, explores=True, must_be_new=False)
        return self.assess(values)

    def assess(self, values: Array) -> Plan:
        """What the latest model expects of a policy."""
        assert self._particles
        run = self._particles.predict(values)
        costs = run["cost"][..., 0]
        bands = (np.percentile(each, [5, 50, 95], axis=0) for each in (costs, run["state"]))
        return Plan(values, float(costs.mean()), float(run["alive"][:, -1].mean()), *bands)

    def _search_on_trials(self, rng: np.random.Generator, is_final: bool) -> Array:
        settings = self.problem.settings
        smooth = None
        if self.problem.is_polynomial:
            belief = PolynomialDynamics(self.problem, self.trials, rng, self.model).belief()
        else:
            smooth = SmoothDynamics(self.problem, self.trials, self._kernels, rng, self.model)
            self._kernels = [process.kernel for process in smooth.processes]
            belief = smooth.belief()
        self._check_start(belief.start_std)
        is_timid = self._is_timid()
        self._particles = Particles(self.policy, belief, rng, is_timid)
        states = np.vstack([trial.states for trial in self.trials])
        degree = 2 if sum(trial.from_start for trial in self.trials) >= settings.affine_trials else 1
        search = Search(self._particles, states, degree, smooth if settings.method == "moments" else None)
        return self._improve(search, rng, explores=not is_final or is_timid, must_be_new=not is_final)

    def _improve(
        self, search: Search, rng: np.random.Generator, *, explores: bool, must_be_new: bool
    ) -> Array:
        """A poor policy gets a rival from a fresh start. With `must_be_new`, it is not repeated either."""
        loss = search.particles.loss
        best = min(self.found, key=loss, default=None)
        has_rival = best is None or (explores and search.is_poor(best))
        starts = [*([] if best is None else [best]), *[None] * (self._restarts + has_rival)]
        results = Parallel(n_jobs=self._jobs)(map(delayed(search), starts, rng.spawn(len(starts))))
        if best is not None and not (has_rival and must_be_new):
            results = [best, *results]
        self.found.append(min(results, key=loss))
        return self.found[-1]

    def _is_timid(self) -> bool:
        """Until trials stop ending at a limit, staying up comes first: it is what brings in data."""
        ended_early = [len(t.actions) < self.problem.trial_steps for t in self.trials if t.from_start]
        return any(ended_early) and ended_early.count(False) < PACING.safe_trials

    def _check_start(self, start_std: Array) -> None:
        task = self.problem.task
        spreads_rad = zip(task.angles, start_std[task.angles] * task.radians_a_unit, strict=True)
        wide = [task.names[i] for i, spread_rad in spreads_rad if spread_rad > PACING.wide_start_rad]
        if wide and not self._warned:
            self._warned = True
            logger.warning(
                f"The trials start at widely spread angles ({', '.join(wide)}), so one policy must cover "
                "them all and learning will be slow. Start each trial near [start]."
            )
