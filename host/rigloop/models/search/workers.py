"""Shares a budget of work among trials, on all cores or on the joblib backend in use."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rigloop.models.data import Block, Data
from rigloop.models.search.candidate import Outcome, Recipe, trial
from rigloop.models.training import Effort
from rigloop.system import System
from rigloop_codegen.errors import UserError

CORES = 2  # that a parallel budget is counted on, so that more cores give the same model sooner
WAVE = 10  # trials that are given their work together


class Job(NamedTuple):
    recipe: Recipe
    data: Data
    blocks: Sequence[Block]
    start: System | None


class Workers:
    """What one wave of trials leaves of its work goes to the next. Nothing depends on the time."""

    def __init__(self, budget_s: float, jobs: int, progress: Callable[[float], None] | None) -> None:
        self.failure: UserError | None = None
        self._left_s = budget_s
        self._jobs = jobs
        self._cores = 1 if jobs == 1 else CORES
        self._progress = progress or (lambda share: None)
        self._done = 0.0
        self._has_result = False

    def run(
        self, jobs: Sequence[Job], group: int, share: float, iterations: int | None
    ) -> list[Outcome | None]:
        """In `share` of the work that is left. None for a job that failed, or for which none was left.

        The jobs are of use only in whole groups of this size.
        """
        seconds = share * max(self._left_s, 0)
        part = share * (1 - self._done)
        size = group if self._cores == 1 else max(WAVE // group, 1) * group
        outcomes: list[Outcome | None] = []

        def report(within_job: float) -> None:
            self._progress(self._done + part * min(len(outcomes) + within_job, len(jobs)) / len(jobs))

        for first in range(0, len(jobs), size):
            if seconds <= 0 and self._has_result:
                break
            allowed_s = seconds * min(self._cores / (len(jobs) - first), 1)
            busy_s = [0.0] * self._cores
            for outcome, spent_s in self._trials(jobs[first : first + size], iterations, allowed_s, report):
                busy_s[busy_s.index(min(busy_s))] += spent_s
                if isinstance(outcome, UserError):
                    self.failure = self.failure or outcome
                outcomes.append(None if isinstance(outcome, UserError) else outcome)
                report(0)
            self._has_result |= any(all(outcomes[k : k + group]) for k in range(first, len(outcomes), group))
            seconds -= max(busy_s)
            self._left_s -= max(busy_s)
        self._done += part
        return outcomes + [None] * (len(jobs) - len(outcomes))

    def _trials(
        self, jobs: Sequence[Job], iterations: int | None, allowed_s: float, report: Callable[[float], None]
    ) -> Iterable[tuple[Outcome | UserError, float]]:
        if self._jobs == 1 or len(jobs) == 1:
            return (trial(*job, Effort(iterations, allowed_s, progress=report)) for job in jobs)
        from joblib import Parallel, delayed

        calls = (delayed(trial)(*job, Effort(iterations, allowed_s)) for job in jobs)
        results: Iterable[tuple[Outcome | UserError, float]] = Parallel(self._jobs, batch_size=1)(calls)
        return results
