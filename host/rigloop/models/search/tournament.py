"""Runs rounds of candidates, and ranks them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from rigloop.models.data import FOLDS, Data
from rigloop.models.ensemble import median_of
from rigloop.models.families import LINEAR
from rigloop.models.families.statespace import integrates
from rigloop.models.search.candidate import Candidate, Recipe
from rigloop.models.search.workers import Job, Workers
from rigloop.system import System
from rigloop_codegen.operations import Array

SHORT_ROWS = 3000  # a record below this is cross-validated
# How many candidates form an ensemble, and how far above the best error they may be. A short record's
# scores tell similar candidates apart poorly, so there a wider ensemble does better.
PEERS, SHORT_PEERS = (3, 2.0), (6, 3.0)
WORST_REFIT = 1.5
SIZE_POWER = 0.01  # ten times the parameters must gain over 2%
DRIFTING_SIZE_POWER = 0.5
CUBIC_FAVOUR = 0.98  # held-out rows cannot show that a model goes on better beyond them
Entry = tuple[Recipe, Candidate | None]  # with the candidate to go on from


class Tournament:
    def __init__(
        self, data: Data, budget_s: float, jobs: int = 1, progress: Callable[[float], None] | None = None
    ) -> None:
        self.data = data = data.with_stops()
        self.is_short = data.rows < SHORT_ROWS
        self.folds = [data.fold(i) for i in range(FOLDS if self.is_short else 1)]
        self.candidates: dict[str, Candidate] = {}
        self.workers = Workers(budget_s, jobs, progress)

    @property
    def measured(self) -> Array:
        """The held-out outputs, in the order of a candidate's errors."""
        return np.concatenate([b.piece.outputs[b.lead :] for _, blocks in self.folds for b in blocks])

    @property
    def block_starts(self) -> Array:
        """Among those rows, of each block after the first."""
        return np.cumsum([len(b.piece.inputs) - b.lead for _, blocks in self.folds for b in blocks])[:-1]

    def ranking(self) -> list[Candidate]:
        """Bounded candidates first. Of two with nearly the same error, the smaller one leads."""
        best = min(self.candidates.values(), key=lambda each: (not each.is_bounded, each.score), default=None)
        # A drift is one random error a block, too few to tell models apart, so size then counts for more.
        power = DRIFTING_SIZE_POWER if best and integrates(best.systems[0]) else SIZE_POWER

        def order(candidate: Candidate) -> tuple[bool, float]:
            # A short record's ensemble also gains from its folds, which their scores cannot show.
            size = 1 if candidate.members and self.is_short else candidate.size
            favour = CUBIC_FAVOUR if candidate.recipe.settings.activation == "mixed" else 1
            return not candidate.is_bounded, favour * candidate.score * size**power

        return sorted(self.candidates.values(), key=order)

    def round(
        self,
        entries: Sequence[Entry],
        share: float,
        *,
        rows: int | None = None,
        iterations: int | None = None,
    ) -> list[Candidate]:
        """Fits each entry to each fold, in `share` of the work that is left. Gives them best first."""
        folds = [(data.at_most(rows) if rows else data, blocks) for data, blocks in self.folds]
        jobs = [
            Job(recipe, data, blocks, start.systems[i] if start else None)
            for recipe, start in entries
            for i, (data, blocks) in enumerate(folds)
        ]
        results = iter(self.workers.run(jobs, len(folds), share, iterations))
        found = []
        for recipe, _ in entries:
            outcomes = [outcome for outcome in islice(results, len(folds)) if outcome]
            if len(outcomes) == len(folds):
                systems, by_fold, bounded = zip(*outcomes, strict=True)
                errors = np.concatenate(by_fold)
                found.append(Candidate(recipe, systems, errors, self._score(errors, systems[0]), bounded))
                key = f"{recipe} {recipe.settings.seed}"
                if key not in self.candidates or found[-1].score < self.candidates[key].score:
                    self.candidates[key] = found[-1]
        return sorted(found, key=lambda candidate: (not candidate.is_bounded, candidate.score))

    def add_ensembles(self) -> None:
        """Enters the median of the best few nonlinear candidates. A warm-up treats those that feed their
        outputs back differently, so they have an ensemble of their own."""
        ranking = [c for c in self.ranking() if c.is_bounded and c.recipe.kind not in LINEAR]
        ranking = [c for c in ranking if not c.systems[0].equations]  # a median of them has none
        count, ratio = SHORT_PEERS if self.is_short else PEERS
        for feeds_back in (False, True):
            alike = [c for c in ranking if bool(c.systems[0].feedback) == feeds_back][:count]
            members = [c for c in alike if c.score <= ratio * alike[0].score]
            if len(members) * len(self.folds) > 1:
                errors = np.median([member.errors for member in members], axis=0)
                name = f"ensemble of {len(members)}, led by {members[0].recipe}"
                score = self._score(errors, members[0].systems[0])
                self.candidates[name] = replace(
                    members[0], recipe=Recipe(name), errors=errors, score=score, members=members
                )

    def finish(self, best: Candidate) -> System:
        """Fits a candidate to all rows; an ensemble does so from each of its members' folds.

        A refit that strays, or that does clearly worse on rows that it has now seen, gives way to its fold.
        """
        chosen = [(member, fold) for member in best.members for fold in range(len(self.folds))]
        chosen = chosen or [(best, int(np.argmax(best.bounded)))]
        jobs = [Job(c.recipe.reseeded(i), self.data, self.folds[i][1], c.systems[i]) for c, i in chosen]
        members = []
        for (candidate, fold), outcome in zip(chosen, self.workers.run(jobs, 1, 1.0, None), strict=True):
            before = self._by_fold(candidate.errors)[fold].sum()
            is_sound = outcome and (outcome.is_bounded or not candidate.is_bounded)
            if outcome and is_sound and self._squares(outcome.errors).sum() <= WORST_REFIT * before:
                members.append(outcome.system)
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

    def _score(self, errors: Array, system: System) -> float:
        """An event that a short record holds once cannot be learnt while it is held out. The geometric
        mean keeps that one fold from deciding alone.

        An integrator's drift before a block is left out, since it came about on rows that were trained on.
        """
        if integrates(system):
            blocks = np.split(errors, self.block_starts)
            errors = np.concatenate([block - block[: self.data.warmup_rows].mean(axis=0) for block in blocks])
        with np.errstate(all="ignore"):
            means = np.array([part.mean() for part in self._by_fold(errors) if part.size])
            score = float(np.exp(np.log(np.maximum(means, 0.1 * means.mean()) + 1e-300).mean()))
        return score if score < math.inf else math.inf
