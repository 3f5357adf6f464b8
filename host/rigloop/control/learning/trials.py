"""Trials, as the steps of a log that may be learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigloop.control.learning.problem import Problem
from rigloop.logs import Log
from rigloop.logs.log import RATE_TOLERANCE
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

STAMP_TOLERANCE = 0.05  # of a step, in a log's time stamps


@dataclass(frozen=True)
class Trial:
    """states[steps + 1, n], and the actions[steps, m] between them, up to the first fall."""

    states: Array
    actions: Array
    is_whole: Array  # for each step: no sample was lost in it
    seconds: float  # that the rig ran for, with whatever followed a fall
    from_start: bool = True

    @staticmethod
    def of(problem: Problem, log: Log, *, from_start: bool = True) -> "Trial":
        """A faster log is read at the policy's rate, with the mean action over each step."""
        task = problem.task
        row_s = log.dt_s if len(log) > 1 and not from_start else problem.dt_s
        stride = round(problem.dt_s / row_s)
        if not stride or abs(stride * row_s / problem.dt_s - 1) > RATE_TOLERANCE:
            raise UserError(
                f"{log.source} has a step of {row_s:g} s, which does not divide {problem.dt_s:g} s. "
                "Record at the rig's rate, or set rate_hz in [learn]."
            )
        log = log.in_units(task.channels.values(), "the rig")
        states = log.columns(task.names)
        actions = log.columns(problem.actuator_names)
        for i in task.angles:
            states[:, i] = np.unwrap(states[:, i], period=task.sensors[i].turn)
        inside = ((states >= task.bounds[0]) & (states <= task.bounds[1])).all(axis=1)
        rows = len(log) if inside.all() else int(inside.argmin())
        steps = max(rows - 1, 0) // stride
        kept = slice(0, steps * stride + 1, stride)
        # A lost row makes a step longer by 1 / stride.
        is_whole = np.abs(np.diff(log.time_s[kept]) / problem.dt_s - 1) <= min(STAMP_TOLERANCE, 0.5 / stride)
        held = actions[: steps * stride].reshape(steps, stride, actions.shape[1]).mean(axis=1)
        return Trial(states[kept], held, is_whole, float(np.ptp(log.time_s)), from_start)

    def costs(self, problem: Problem) -> Array:
        """For each step of a full trial; 1 after a fall."""
        x = ops.input("state", len(problem.task.names))
        costs = np.ones(max(problem.trial_steps, len(self.actions)))
        costs[: len(self.actions)] = Tape(Graph([x], {"cost": problem.task.cost(x)})).map(self.states)[1:, 0]
        return costs


class Steps(NamedTuple):
    """The whole steps of several trials, one a row."""

    states: Array
    actions: Array
    following: Array
    last_actions: Array
    is_first: Array  # of its trial, or after a gap
    from_either_end: Array  # of its trial, in steps

    @staticmethod
    def of(trials: Sequence[Trial]) -> "Steps":
        parts = []
        for trial in trials:
            numbers = np.arange(len(trial.actions))
            last = np.pad(trial.actions, ((1, 0), (0, 0)))[:-1]
            is_first = np.append(True, ~trial.is_whole)[:-1]
            ends = np.minimum(numbers, numbers[::-1])
            every = Steps(trial.states[:-1], trial.actions, trial.states[1:], last, is_first, ends)
            parts.append(every.rows(trial.is_whole))
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, chosen: Array | slice) -> "Steps":
        return Steps(*(column[chosen] for column in self))
