"""The few rows of the horizon that a QP keeps, and its matrices."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rigloop.control.mpc.law import Tables
from rigloop.control.mpc.problem import Problem
from rigloop_codegen.active_set import MAX_ACTIVE, MAX_ROWS, Shape, most_operations
from rigloop_codegen.operations import Array

LEAST_SOFTNESS = 1e-5  # keeps G positive definite in float32
HORIZON_STEPS = (8, 2000)
HORIZON_ENERGY = 0.98  # of a signal's answer to a move, that the horizon covers
WHOLE_ROWS = 24  # for each signal
NEAR_SHARE = 0.04  # of the horizon
LENIENT_SHARE = 0.96
GOVERNED_LEAD = 0.7  # with which LQR alone keeps the constraints, after any step of a set-point
NEVER = 1e30
HOPEFUL = 1.02  # a set-point may lie on a bound
NO_ANSWER = 1e-9  # of that answer's peak


@dataclass(frozen=True)
class Row:
    """A signal's mean about a step ahead, under a hat whose ends are `width` steps away. 1 gives one step."""

    signal: int
    step: int
    width: int = 1
    share: float = 1.0  # of the signal's room that it may use
    priority: float = 1.0
    softness: float = LEAST_SOFTNESS  # what it adds to its entry on G's diagonal, as a share of that


@dataclass(frozen=True)
class Thinning:
    """`rows` come after those of the present commands, which every QP has."""

    rows: tuple[Row, ...]
    most_active: int
    pivots: int
    hopeless: float = NEVER  # the size of a soft row under LQR at which a plant that can fall gives way
    lead: float = 3.0  # see `Tables`


UNCONSTRAINED = Thinning((), 1, 1)


class Horizon:
    def __init__(self, problem: Problem, steps: int | None = None) -> None:
        self.problem = problem
        self._free, self._forced = problem.responses(steps or HORIZON_STEPS[1])
        energies = np.sum(self._forced**2, axis=2)
        covered = np.argmax(np.cumsum(energies, axis=0) >= HORIZON_ENERGY * energies.sum(axis=0), axis=0)
        self.steps = steps or int(np.clip(covered.max(), *HORIZON_STEPS))
        # Behind a delay, nothing can be done about the first steps.
        self.firsts: list[int] = np.argmax(energies > NO_ANSWER**2 * energies.max(axis=0), axis=0).tolist()
        self.firsts[: problem.commands] = [1] * problem.commands
        self.movable = [signal for signal, energy in enumerate(energies.max(axis=0)) if energy > 0]
        self._mean = cache(self._hat_mean)

    def shape(self, thinning: Thinning) -> Shape:
        count = self.problem.commands + len(thinning.rows)
        return Shape(count, self.problem.commands, min(thinning.most_active, count), thinning.pivots)

    def operations(self, thinning: Thinning) -> int:
        """At most, for the free rows and the QP."""
        shape = self.shape(thinning)
        problem = self.problem
        width = len(problem.a) + problem.can_fall * (2 + len(problem.setpoints))
        return 2 * shape.rows * width + most_operations(shape)

    def flash_bytes(self, thinning: Thinning) -> int:
        """Of its tables."""
        rows = self.shape(thinning).rows
        return 4 * rows * (rows + len(self.problem.a) + 3)

    def tables(self, thinning: Thinning) -> Tables:
        rows = [*(Row(k, 0) for k in range(self.problem.commands)), *thinning.rows]
        means = [self._mean(row.signal, row.step, row.width) for row in rows]
        shares, priorities, softness = np.array([(row.share, row.priority, row.softness) for row in rows]).T
        rooms = self.problem.rooms[[row.signal for row in rows]]
        shares = 1 + (shares - 1) * rooms
        free, forced = (np.array(each) / shares[:, None] for each in zip(*means, strict=True))
        gram = forced @ forced.T
        sizes = np.diag(gram)
        is_soft = [row.signal >= self.problem.hard for row in rows]
        hopeless, hopeful = (
            np.where(is_soft, (1 + (each - 1) * rooms) / shares, NEVER)
            for each in (thinning.hopeless, HOPEFUL)
        )
        return Tables(
            free,
            gram + np.diag(softness * sizes),
            priorities / np.sqrt(sizes),
            hopeless,
            hopeful,
            thinning.lead,
        )

    def grid(self, count: int) -> list[Row]:
        """Up to `count` rows for each signal, further apart the further ahead."""
        rows = []
        for signal in self.movable:
            first = self.firsts[signal]
            span = max(self.steps - first, 0) + 1
            ahead = np.floor(np.geomspace(1, span - min(count, span) + 1, min(count, span))).astype(int)
            steps = first - 1 + ahead + np.arange(len(ahead))
            # A move could meet a bound on one command alone, and leave those beside it as they were.
            widths = np.diff(steps, prepend=first - 1) if signal < self.problem.hard else np.ones_like(steps)
            rows += [Row(signal, int(step), int(width)) for step, width in zip(steps, widths, strict=True)]
        return rows

    def whole(self) -> Thinning:
        """As near to the exact QP as the operation goes."""
        count = (MAX_ROWS - self.problem.commands) // len(self.movable)
        return Thinning(tuple(self.grid(min(count, WHOLE_ROWS))), MAX_ACTIVE, MAX_ACTIVE)

    def forms(self, thinning: Thinning) -> list[Thinning]:
        """As it is, and then ever more cautious."""
        lenient = self._lenient(thinning)
        has_lead = np.isfinite(self.problem.longest_steps).any()
        return [thinning, lenient, *[replace(lenient, lead=GOVERNED_LEAD)] * bool(has_lead)]

    def _lenient(self, thinning: Thinning) -> Thinning:
        """Without the nearest soft rows, and with a margin in their place.

        Holding a signal on its bound from step to step is unstable where it first answers the wrong way.
        """
        hard = [row for row in thinning.rows if row.signal < self.problem.hard]
        near = math.ceil(NEAR_SHARE * self.steps)
        soft = [
            replace(
                row, step=min(max(row.step, self.firsts[row.signal] + near), self.steps), share=LENIENT_SHARE
            )
            for row in thinning.rows[len(hard) :]
        ]
        return replace(thinning, rows=tuple(dict.fromkeys([*hard, *soft])))

    def _hat_mean(self, signal: int, step: int, width: int) -> tuple[Array, Array]:
        steps = np.arange(max(step - width + 1, min(self.firsts[signal], step)), step + width)
        steps = steps[steps <= max(self.steps, step)]
        weights = (width - np.abs(steps - step)) / np.sum(width - np.abs(steps - step))
        forced = np.zeros((max(self.steps, *self.firsts) + 1, self.problem.commands))
        for at, weight in zip(steps, weights, strict=True):
            forced[: at + 1] += weight * self._forced[at::-1, signal]
        return weights @ self._free[steps, signal], forced.ravel()
