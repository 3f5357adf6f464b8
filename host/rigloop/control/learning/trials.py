"""Trials, as the steps of a log that may be learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigloop.control.learning.task import Task
from rigloop.logs import Log
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

STEP_TOLERANCE = 0.05  # of a step, in a log's time stamps


@dataclass(frozen=True)
class Trial:
    """states[steps + 1, n], and the actions[steps, m] between them, up to the first fall."""

    states: Array
    actions: Array
    is_whole: Array  # for each step: no sample was lost in it
    seconds: float  # that the rig ran for, with whatever followed a fall
    from_start: bool = True

    @staticmethod
    def of(task: Task, log: Log, *, from_start: bool = True) -> "Trial":
        """A faster log is read at the policy's rate, with the mean action over each step."""
        rows, row_s = len(log), log.dt_s if len(log) > 1 and not from_start else task.dt_s
        stride = round(task.dt_s / row_s)
        if not stride or abs(stride * row_s / task.dt_s - 1) > STEP_TOLERANCE:
            raise UserError(
                f"{log.source} has a step of {row_s:g} s, which does not divide {task.dt_s:g} s. "
                "Record at the rig's rate, or set rate_hz in [learn]."
            )
        states, actions = log.columns(task.names), log.columns(task.rig.actuator_names)
        states[:, task.angles] = np.unwrap(states[:, task.angles], axis=0)
        inside = ((states >= task.bounds[0]) & (states <= task.bounds[1])).all(axis=1)
        steps = max((rows if inside.all() else int(inside.argmin())) - 1, 0) // stride
        kept = slice(0, steps * stride + 1, stride)
        is_whole = np.abs(np.diff(log.time_s[kept]) / task.dt_s - 1) <= STEP_TOLERANCE
        held = actions[: steps * stride].reshape(steps, stride, actions.shape[1]).mean(axis=1)
        return Trial(states[kept], held, is_whole, float(np.ptp(log.time_s)), from_start)

    def costs(self, task: Task) -> Array:
        """For each step of a full trial; 1 after a fall."""
        x, costs = ops.input("state", len(task.names)), np.ones(max(task.trial_steps, len(self.actions)))
        costs[: len(self.actions)] = Tape(Graph([x], {"cost": task.cost(x)})).map(self.states)[1:, 0]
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
            numbers, last = np.arange(len(trial.actions)), np.pad(trial.actions, ((1, 0), (0, 0)))[:-1]
            is_first, ends = np.r_[True, ~trial.is_whole][:-1], np.minimum(numbers, numbers[::-1])
            every = Steps(trial.states[:-1], trial.actions, trial.states[1:], last, is_first, ends)
            parts.append(every.rows(trial.is_whole))
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, chosen: Array | slice) -> "Steps":
        return Steps(*(column[chosen] for column in self))
