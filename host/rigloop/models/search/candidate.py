"""One model under trial: how it is made, and how it is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.models.data import Block, Data
from rigloop.models.families import FAMILIES, LINEAR, statespace
from rigloop.models.settings import Settings
from rigloop.models.training import Effort
from rigloop.system import System
from rigloop_codegen import work
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array, Op

PROBE_ROWS = 2400
PROBE_GAIN = 1.3
STRAY_RANGES = 10
TRIAL_S = 0.003  # of work that no tape counts


@dataclass(frozen=True)
class Recipe:
    kind: str
    settings: Settings = field(default_factory=Settings)

    def reseeded(self, offset: int) -> "Recipe":
        return replace(self, settings=replace(self.settings, seed=self.settings.seed + offset))

    def __str__(self) -> str:
        return f"{self.kind} ({self.settings})" if str(self.settings) else self.kind


@dataclass(frozen=True)
class Candidate:
    """A recipe's model for each fold, and their free-run errors on all held-out rows."""

    recipe: Recipe
    systems: Sequence[System]
    errors: Array
    score: float  # the mean squared error over the outputs' variance; over several folds, a geometric mean
    bounded: Sequence[bool]
    members: Sequence["Candidate"] = ()  # of an ensemble

    @property
    def is_bounded(self) -> bool:
        return self.score < np.inf and 2 * sum(self.bounded) > len(self.bounded)

    @property
    def size(self) -> int:
        own = sum(node.size for node in self.systems[0].graph.parameters)
        return len(self.systems) * sum(member.size for member in self.members) or own

    @property
    def operations(self) -> int:
        """A rough count for one step, which orders candidates by their cost on a board."""
        costs = {Op.MATMUL: 0, Op.GATHER: 0, Op.CONCAT: 0, Op.TANH: 10, Op.SIGMOID: 10, Op.EXP: 10}
        nodes = (node for node in self.systems[0].graph.nodes if node.args)
        return sum(int(np.prod(node.dims)) + node.size * costs.get(node.op, 1) for node in nodes)


def train(recipe: Recipe, data: Data, effort: Effort, start: System | None = None) -> System:
    """A state-space recipe goes on from `start`, which for an `nlss` may be its linear model."""
    if start is None or recipe.kind not in ("ss", "nlss"):
        return FAMILIES[recipe.kind].fit(data, recipe.settings, effort)
    if start.kind != recipe.kind:
        return statespace.grow(start, data, recipe.settings, effort)
    return statespace.refine(start, data, recipe.settings, effort)


class Outcome(NamedTuple):
    system: System
    errors: Array  # on the held-out rows
    is_bounded: bool


def trial(
    recipe: Recipe, data: Data, blocks: Sequence[Block], start: System | None, effort: Effort
) -> tuple[Outcome | UserError, float]:
    """A worker's job: the model or why there is none, and the seconds of work that it took."""
    work.restart()
    outcome: Outcome | UserError
    try:
        with threadpool_limits(1), np.errstate(all="ignore"):
            system = train(recipe, data, effort, start)
            outcome = Outcome(
                system, held_out_errors(system, blocks, data.warmup_rows), is_bounded(system, data)
            )
    except UserError as error:
        outcome = error
    except np.linalg.LinAlgError as error:
        outcome = UserError(f"{recipe} cannot be fitted to these rows ({error}). Try a smaller model.")
    return outcome, TRIAL_S + work.spent_s()


def held_out_errors(system: System, blocks: Sequence[Block], warmup_rows: int) -> Array:
    """Each block ends a long free run, as on a fresh log. A state that was fitted just before a block would
    let a model with barely damped poles coast through it.
    """
    errors = [np.empty((0, len(system.outputs)))]
    for block in blocks:
        inputs, outputs = block.piece
        errors.append((system.simulate(inputs, outputs[:warmup_rows]) - outputs)[block.lead :])
    return np.concatenate(errors)


def is_bounded(system: System, data: Data) -> bool:
    """Whether the model stays bounded on inputs that are larger, reversed in time, or held still.

    It must stay near the data, or at least go no further when the same inputs come again. One that
    integrates may wander off, but not with ever longer steps.
    """
    # An arm that is driven too hard does go round and round.
    if not system.graph.states or system.kind == "mechanical" or system.equations:
        return bool(np.isfinite(system.graph.parameter_values).all())
    rows, mean = data.widest_stretch, data.input_scale.mean
    moving = np.resize(np.vstack([rows, rows[::-1]]), (PROBE_ROWS, len(mean)))
    still = np.repeat(np.quantile(rows, [0.5, 0.2, 0.8], axis=0), PROBE_ROWS // 6, axis=0)
    outputs = system.simulate(np.tile(np.vstack([mean + PROBE_GAIN * (moving - mean), still]), (2, 1)))
    integrates = statespace.integrates(system) or (system.kind in LINEAR and data.is_smooth)

    def reach(values: Array) -> Array:
        offsets = np.diff(values, axis=0) if integrates else values - data.output_scale.mean
        return np.asarray(np.abs(offsets).max(axis=0, initial=0))

    usual = np.max([reach(y) for _, y in data.at_most(20_000).pieces], axis=0)
    first, again = (reach(half) / usual for half in np.split(outputs, 2))
    is_near = np.maximum(first, again) <= STRAY_RANGES
    return bool((is_near | ((again <= 1.1 * first) & (first <= STRAY_RANGES**1.5))).all())
