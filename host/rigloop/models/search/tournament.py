"""Runs rounds of candidates within a budget, on all cores or on the joblib backend in use."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rigloop.models.data import FOLDS, Data
from rigloop.models.ensemble import median_of
from rigloop.models.families import FAMILIES
from rigloop.models.search.candidate import Candidate, Recipe, trial
from rigloop.models.training import Effort
from rigloop.system import System
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

SHORT_ROWS = 3000  # a record below this is cross-validated
# How many candidates form an ensemble, and how far above the best error they may be. A short record's
# scores tell similar candidates apart poorly, so there a wider ensemble does better.
PEERS, SHORT_PEERS = (3, 2.0), (6, 3.0)
WORST_REFIT = 1.5
SIZE_POWER = 0.01  # ten times the parameters must gain over 2%
Entry = tuple[Recipe, Candidate | None]  # with the candidate to go on from


class Tournament:
    def __init__(
        self, data: Data, budget_s: float, jobs: int = 1, progress: Callable[[float], None] | None = None
    ) -> None:
        self.data = data = data.with_stops()
        self.is_short = data.rows < SHORT_ROWS
        self.folds = [data.fold(i) for i in range(FOLDS if self.is_short else 1)]
        self.candidates: dict[str, Candidate] = {}
        self.failure: UserError | None = None
        self.deadline, self._jobs, self._progress, self._done = time.time() + budget_s, jobs, progress, 0.0

    @property
    def measured(self) -> Array:
        """The held-out outputs, in the order of a candidate's errors."""
        return np.concatenate([b.piece.outputs[b.lead :] for _, blocks in self.folds for b in blocks])

    def ranking(self) -> list[Candidate]:
        """Bounded candidates first. Of two with nearly the same error, the smaller one leads."""

        def order(candidate: Candidate) -> tuple[bool, float]:
            # A short record's ensemble also gains from its folds, which their scores cannot show.
            size = 1 if candidate.members and self.is_short else candidate.size
            return not candidate.is_bounded, candidate.score * size**SIZE_POWER

        return sorted(self.candidates.values(), key=order)

    def round(
        self,
        entries: Sequence[Entry],
        share: float,
        *,
        rows: int | None = None,
        iterations: int | None = None,
    ) -> list[Candidate]:
        """Fits each entry to each fold, in `share` of the time that is left. Gives them best first."""
        folds = [(data.at_most(rows) if rows else data, blocks) for data, blocks in self.folds]
        jobs = [
            (recipe, data, blocks, start.systems[i] if start else None)
            for recipe, start in entries
            for i, (data, blocks) in enumerate(folds)
        ]
        results = iter(self._run(jobs, share, iterations))
        found = []
        for recipe, _ in entries:
            outcomes = [next(results) for _ in folds]
            if all(outcomes):
                systems, by_fold, bounded = zip(*outcomes, strict=True)
                errors = np.concatenate(by_fold)
                found.append(Candidate(recipe, systems, errors, self._score(errors), bounded))
                key = f"{recipe} {recipe.settings.seed}"
                if key not in self.candidates or found[-1].score < self.candidates[key].score:
                    self.candidates[key] = found[-1]
        return sorted(found, key=lambda candidate: (not candidate.is_bounded, candidate.score))

    def add_ensembles(self) -> None:
        """Enters the median of the best few nonlinear candidates. A warm-up treats those that feed their
        outputs back differently, so they have an ensemble of their own."""
        ranking = [c for c in self.ranking() if c.is_bounded and not FAMILIES[c.recipe.kind].is_linear]
        count, ratio = SHORT_PEERS if self.is_short else PEERS
        for feeds_back in (False, True):
            alike = [c for c in ranking if bool(c.systems[0].feedback) == feeds_back][:count]
            members = [c for c in alike if c.score <= ratio * alike[0].score]
            if len(members) * len(self.folds) > 1:
                errors = np.median([member.errors for member in members], axis=0)
                name = f"ensemble of {len(members)}, led by {members[0].recipe}"
                score = self._score(errors)
                self.candidates[name] = replace(
                    members[0], recipe=Recipe(name), errors=errors, score=score, members=members
                )

    def finish(self, best: Candidate) -> System:
        """Fits a candidate to all rows; an ensemble does so from each of its members' folds.

        A refit that strays, or that does clearly worse on rows that it has now seen, gives way to its fold.
        """
        chosen = [(member, fold) for member in best.members for fold in range(len(self.folds))]
        chosen = chosen or [(best, int(np.argmax(best.bounded)))]
        jobs: list[Any] = [
            (c.recipe.reseeded(i), self.data, self.folds[i][1], c.systems[i]) for c, i in chosen
        ]
        members = []
        for (candidate, fold), outcome in zip(chosen, self._run(jobs, 1.0, None), strict=True):
            before = self._by_fold(candidate.errors)[fold].sum()
            is_sound = outcome and (outcome[2] or not candidate.is_bounded)
            if is_sound and self._squares(outcome[1]).sum() <= WORST_REFIT * before:
                members.append(outcome[0])
            elif candidate.bounded[fold] or not candidate.is_bounded:
                members.append(candidate.systems[fold])
        distinct = {member.graph.parameter_values.tobytes(): member for member in members}
        return median_of(list(distinct.values()))

    def _squares(self, errors: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.square(errors * self.data.output_scale.gain).mean(axis=1))

    def _by_fold(self, errors: Array) -> list[Array]:
        rows = [sum(len(b.piece.inputs) - b.lead for b in blocks) for _, blocks in self.folds]
        return np.split(self._squares(errors), np.cumsum(rows)[:-1])

    def _score(self, errors: Array) -> float:
        """An event that a short record holds once cannot be learnt while it is held out. The geometric
        mean keeps that one fold from deciding alone."""
        with np.errstate(all="ignore"):
            means = np.array([part.mean() for part in self._by_fold(errors) if part.size])
            score = float(np.exp(np.log(np.maximum(means, 0.1 * means.mean()) + 1e-300).mean()))
        return score if score < math.inf else math.inf

    def _run(self, jobs: Sequence[tuple[Any, ...]], share: float, iterations: int | None) -> list[Any]:
        """Each job's outcome, or None if it failed or its turn came after the deadline."""
        began, seconds = time.time(), share * max(self.deadline - time.time(), 0)
        workers = self._workers() if len(jobs) > 1 else 1
        done, part = self._done, share * (1 - self._done)
        outcomes: list[Any] = []

        def report(within_job: float) -> None:
            if self._progress:
                self._progress(done + part * min(len(outcomes) + within_job, len(jobs)) / len(jobs))

        def calls() -> Iterable[tuple[Any, ...]]:
            for i, (recipe, data, blocks, start) in enumerate(jobs):
                left = began + seconds - time.time()
                if left <= 0 and self.candidates and i % len(self.folds) == 0:
                    return
                effort = Effort(iterations, began + seconds, progress=report if workers == 1 else None)
                yield (
                    trial,
                    (recipe, data, blocks, effort, left * min(workers / (len(jobs) - i), 1), start),
                    {},
                )

        if workers == 1:
            results = (function(*arguments) for function, arguments, _ in calls())
        else:
            from joblib import Parallel

            results = Parallel(self._jobs, return_as="generator", batch_size=1, pre_dispatch="n_jobs")(
                calls()
            )
        for outcome in results:
            self.failure = self.failure or (outcome if isinstance(outcome, UserError) else None)
            outcomes.append(None if isinstance(outcome, UserError) else outcome)
            report(0)
        self._done += part
        return outcomes + [None] * (len(jobs) - len(outcomes))

    def _workers(self) -> int:
        if self._jobs == 1:
            return 1
        from joblib import effective_n_jobs

        return int(effective_n_jobs(self._jobs))
