"""A run with changing set-points, tried on the controller's own model."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.link.reference import Following, Reference
from rigloop.link.setpoints import Setpoints
from rigloop.logs import Log
from rigloop.loop import closed
from rigloop.loop.monte_carlo import Trials, design_of
from rigloop.loop.task import Task
from rigloop.system import System
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph, rewrite, spans
from rigloop_codegen.operations import Array

JOINED = 0.02  # of a reference's range: an error below this is on it
JOINED_S = 0.25  # for which it must stay so, or for JOINED_STEPS if that is longer
JOINED_STEPS = 25
FAR = 1e30  # stands for a run that has diverged


@dataclass(frozen=True)
class Rehearsal:
    setpoints: Setpoints  # whose reference says from when the model is on it
    following: Following | None
    error: float  # the largest RMS, as a share of its reference's range
    passed_limit: str  # a sensor that did

    @property
    def rank(self) -> tuple[bool, float]:
        """Lower is better."""
        return bool(self.passed_limit), self.error


def rehearse(controller: System, task: Task, setpoints: Setpoints, reference: Reference) -> Rehearsal:
    trials = Trials.of(controller, task)
    task = trials.task
    time_s = np.arange(0, len(reference.rows) * reference.dt_s, trials.dt_s)
    outputs, passed = _run(trials, setpoints, time_s)
    log = Log("the model", dict(zip(task.names, outputs.T, strict=True)), time_s)

    design = design_of(controller)
    rows = reference.rows
    if not reference.is_moving:
        rows = np.vstack([rows, [task.start.get(name, 0.0) for name in setpoints.names]])
    ranges = np.ptp(rows, axis=0)
    ranges = np.where(ranges > 0, ranges, [task.scale(name) for name in setpoints.names])
    if reference.is_moving:
        is_given = np.isin(setpoints.names, setpoints.given)
        shares = np.abs(reference.errors(time_s, log.columns(setpoints.names)) / ranges)[:, is_given]
        joined_s = _joined_s(shares.max(axis=1), trials.dt_s)
        reference = replace(reference, from_s=joined_s if joined_s < design.seconds else design.manoeuvre_s)

    following = reference.following(log)
    errors = following.errors if following else {}
    worst = max((each.rms / ranges[setpoints.names.index(name)] for name, each in errors.items()), default=0)
    return Rehearsal(replace(setpoints, reference=reference), following, worst, next(iter(passed), ""))


def _run(trials: Trials, setpoints: Setpoints, time_s: Array) -> tuple[Array, list[str]]:
    """The sensors' true values, and the names of those that pass a limit."""
    loop = trials.graph
    task = trials.task
    tunables = {SETPOINT: setpoints.values, **setpoints.tunables}
    sent = {
        loop.by_name[closed.CONTROLLER + name]: ops.input(f"sent {name}", rows.shape[1])
        for name, rows in tunables.items()
    }
    quiet = {each: ops.constant(np.zeros(each.size)) for each in loop.inputs}
    values, *updates = rewrite([loop.outputs["values"], *loop.updates.values()], sent | quiet)
    graph = Graph([*sent.values()], {"values": values}, dict(zip(loop.states, updates, strict=True)))
    tape = Tape(graph, lanes=1)
    due = np.searchsorted(setpoints.times_s, time_s + 1e-9) - 1
    run = tape.run(np.hstack([*tunables.values()])[None, due])

    outputs = np.nan_to_num(run["values"][0], nan=FAR).clip(-FAR, FAR)
    low, high = task.bounds
    passed = np.compress(((outputs < low) | (outputs > high)).any(axis=0), task.names).tolist()
    if limited := [each.name for each in task.sensors if each.has_limit]:
        passed += np.compress(run.state[0, spans(tape.graph.states)[closed.AT_LIMIT]] > 0, limited).tolist()
    return outputs, passed


def _joined_s(shares: Array, dt_s: float) -> float:
    """When the errors first stay small for a while. Infinite if they never do."""
    window = max(round(JOINED_S / dt_s), JOINED_STEPS)
    misses = np.cumsum(np.append(0, shares > JOINED))
    clear = np.flatnonzero(misses[window:] == misses[:-window])
    return round(float(clear[0]) * dt_s, 6) if len(clear) else np.inf
