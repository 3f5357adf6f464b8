"""The trials of a learning run, on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rigloop.control.learning.checkpoints import Checkpoints
from rigloop.control.learning.learner import Plan
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.trials import Trial
from rigloop.link.device import Device
from rigloop.loop.task import Task
from rigloop.rig import Rig
from rigloop.tasks.connect import connect, is_simulated
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

NEAR_START = 0.2  # share of the way to a limit
LOOK_S = 0.2
SEEDS_A_TRIAL = 1000  # so that a resumed simulation does not repeat its first starts


@dataclass(frozen=True)
class Attempt:
    """One trial. A random one has no policy `values`, and one from before a resume has no `plan`."""

    trial: Trial
    costs: Array
    values: Array | None = None
    plan: Plan | None = None

    @property
    def loss(self) -> float:
        return float(self.costs.mean())

    def as_dict(self) -> dict[str, float | None]:
        predicted = self.plan.loss if self.plan else None
        return {"seconds": self.trial.seconds, "loss": self.loss, "predicted_loss": predicted}


@dataclass(frozen=True)
class TrialRunner:
    device: Device
    policy: Policy
    attempts: list[Attempt]
    checkpoints: Checkpoints | None

    @staticmethod
    def open(
        rig: Rig,
        port: str | None,
        policy: Policy,
        attempts: list[Attempt],
        checkpoints: Checkpoints | None,
        seed: int,
        notify: Callable[[str], object],
    ) -> "TrialRunner":
        """With firmware that holds this form of policy."""
        idle = policy.controller()
        if not is_simulated(port or ""):
            from rigloop.tasks.flash import flash

            flash(rig, port, controller=idle)
        device = connect(rig, port, controller=idle, seed=seed + SEEDS_A_TRIAL * len(attempts))
        device.notify = notify
        if checkpoints:
            checkpoints.mark(finished=False)
        return TrialRunner(device, policy, attempts, checkpoints)

    def explore(self, rng: np.random.Generator) -> Attempt:
        """The next trial, with random actions."""
        problem = self.policy.problem
        trial = self._run(self._next_log(), np.repeat(problem.random_actions(rng), problem.ticks, axis=0))
        return self._noted(Attempt(trial, trial.costs(problem)), "random")

    def attempt(self, plan: Plan) -> Attempt:
        """The next trial, with a policy."""
        return self._noted(self._try(plan, self._next_log()), f"expected {plan.loss:.3f}")

    def check(self, plan: Plan) -> Attempt:
        """A trial that is not learnt from."""
        self.device.notify("Checking the last policy.")
        return self._try(plan, self.checkpoints.new_check(len(self.attempts)) if self.checkpoints else None)

    def _next_log(self) -> Path | None:
        return self.checkpoints.path(len(self.attempts) + 1, ".csv") if self.checkpoints else None

    def _noted(self, attempt: Attempt, remark: str) -> Attempt:
        self.attempts.append(attempt)
        number = len(self.attempts)
        self.device.notify(
            f"Trial {number}: {attempt.trial.seconds:.2f} s, loss {attempt.loss:.3f} ({remark})"
        )
        return attempt

    def _try(self, plan: Plan, log: Path | None) -> Attempt:
        controller = self.policy.controller(plan.values)
        if log:
            controller.save(log.with_suffix(".rlm"))
        self.device.set_tunables(controller)
        trial = self._run(log)
        return Attempt(trial, trial.costs(self.policy.problem), plan.values, plan)

    def _run(self, log: Path | None, commands: Array | None = None) -> Trial:
        device = self.device
        problem = self.policy.problem
        if self.attempts and not (is_simulated(device.port.name) or device.rig.arming.release):
            await_return(device, problem.task, self.attempts[0].trial.states[0])
        seconds = (
            problem.trial_steps * problem.dt_s + device.rig.dt_s
        )  # a tick more logs the last action's effect
        recording = device.run(
            seconds, controller=commands is None, excite=commands, every=problem.ticks, output=log
        )
        if recording.reason != "limit":
            recording.check()
        if not len(recording.rows):
            raise UserError(
                f"Trial {len(self.attempts) + 1} ended before its first sample. {recording.message}"
            )
        return Trial.of(problem, recording.log)


def await_return(device: Device, task: Task, start: Array) -> None:
    """A trial may leave the rig near a limit, from where the next would fail at once. The motors stay off."""

    def reach(state: Array) -> float:
        return float(task.reach(ops.constant(state)).data[0])

    def is_back() -> bool:
        device.wait(LOOK_S)
        if not device.is_running:
            raise CheckError(f"The rig was not put back at its start. {device.stop().message}")
        return bool(device.values) and reach(task.vector(device.values)) < reach(start) + NEAR_START

    device.start(device.rig.arming.timeout_s, watch=True)
    if not is_back():
        device.notify("Put the rig back at its start, and let go. The next trial begins once it is at rest.")
        while not is_back():
            pass
    device.stop()
