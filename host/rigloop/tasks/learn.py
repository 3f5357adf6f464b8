"""Policy search on a device: run a trial, fit a model, improve the policy, send it, and repeat."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.boards.board import find_board
from rigloop.boards.program import Program
from rigloop.control.learning.checkpoints import Checkpoints
from rigloop.control.learning.dynamics import KnownDynamics
from rigloop.control.learning.learner import Learner, Plan
from rigloop.control.learning.task import Settings, Task
from rigloop.control.learning.trials import Trial
from rigloop.files import PathLike, not_a_log
from rigloop.link.device import Device
from rigloop.logs import Sources, read_log, read_logs
from rigloop.plants import load_plant
from rigloop.rig import RigSource, load_rig
from rigloop.rig.load import validate
from rigloop.system import System, load
from rigloop.system.plant import Plant
from rigloop.tasks.connect import connect, is_simulated
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

DEFAULT_TRIALS, MAX_TRIALS = 10, 1000
NEAR_START, LOOK_S = 0.2, 0.2  # the first is a share of the way to a limit


@dataclass(frozen=True)
class Attempt:
    """One trial on the device. `plan` is None for a random one, and for one from before a resume."""

    trial: Trial
    costs: Array
    plan: Plan | None = None

    def as_dict(self) -> dict[str, float | None]:
        predicted = self.plan.loss if self.plan else None
        return {"seconds": self.trial.seconds, "loss": float(self.costs.mean()), "predicted_loss": predicted}


@dataclass(frozen=True)
class Learnt:
    controller: System
    task: Task
    plan: Plan  # of the controller
    attempts: list[Attempt]
    folder: Path | None

    @property
    def experience_s(self) -> float:
        return round(sum(attempt.trial.seconds for attempt in self.attempts), 9)

    def as_dict(self) -> dict[str, Any]:
        return {
            "trials": len(self.attempts),
            "experience_s": self.experience_s,
            "predicted_loss": self.plan.loss,
            "predicted_upright": self.plan.upright,
            "history": [attempt.as_dict() for attempt in self.attempts],
            "checkpoints": self.folder,
        }

    def __str__(self) -> str:
        return (
            f"After {len(self.attempts)} trials and {self.experience_s:g} s on the rig, the model expects a "
            f"loss of {self.plan.loss:.3f} a step, and {self.plan.upright:.0%} of trials to stay in limits."
        )


def learn(
    rig: RigSource,
    port: str | None = None,
    *,
    trials: int = DEFAULT_TRIALS,
    output: PathLike | None = None,
    logs: Sources = None,
    model: Plant | System | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    restarts: int = 0,
    jobs: int = 1,
    seed: int = 0,
    report: PathLike | None = None,
    notify: Callable[[str], object] = lambda text: None,
) -> Learnt:
    """`trials` counts the random ones too, and the result has learnt from them all.

    `logs` or a `model` take the place of random trials; with `trials=0` they are all that is used.
    `settings` override the rig's `[learn]` table.
    """
    rig = load_rig(rig)
    if not (logs is None and model is None) <= trials <= MAX_TRIALS:
        raise UserError(f"--trials is from 1 to {MAX_TRIALS}, or 0 with --log or --model, not {trials}.")
    chosen = validate(Settings, rig.table("learn") | dict(settings or {}), "[learn]")
    task = Task.of(rig, chosen, Program(rig, find_board("native")).sensors)
    learner = Learner(task, None if model is None else KnownDynamics(task, _plant(model)), jobs, restarts)
    if logs is not None:
        learner.trials += [Trial.of(task, log, from_start=False) for log in read_logs(logs)]
    random_trials = max(chosen.random_trials, 1) if logs is None and model is None else 0
    identity = {
        "rig": rig.model_dump_json(exclude={"folder"}),
        "learn": chosen.model_dump_json(),
        "seed": seed,
    }
    checkpoints = Checkpoints.open(not_a_log(output), identity, resume) if output and trials else None
    attempts = _resumed(learner, checkpoints, notify)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # these matrices are too small for threads to pay
        if len(attempts) < trials:
            device = stack.enter_context(
                _open(task, port, learner.policy.controller(), seed + 1000 * len(attempts))
            )
            device.notify = notify  # type: ignore[assignment]
        for number in range(len(attempts) + 1, trials + 1):
            rng = np.random.default_rng([seed, number])
            plan = None if number <= random_trials or learner.needs_random_trial else learner.plan(rng)
            if attempts and not (is_simulated(port or "") or rig.arming.release):
                await_return(device, task, attempts[0].trial.states[0])
            trial = _try(device, learner, plan, rng, checkpoints, number)
            attempts.append(Attempt(trial, trial.costs(task), plan))
            expected = f"expected {plan.loss:.3f}" if plan else "random"
            notify(
                f"Trial {number}: {trial.seconds:.2f} s, loss {attempts[-1].costs.mean():.3f} ({expected})"
            )
        plan = learner.plan(np.random.default_rng([seed, len(attempts) + 1]), is_final=True)
    result = Learnt(
        learner.policy.controller(plan.values),
        task,
        plan,
        attempts,
        checkpoints.folder if checkpoints else None,
    )
    info = {
        "summary": f"A {chosen.policy} policy. {result}",
        "learning": result.as_dict() | {"checkpoints": None},
    }
    typical = np.vstack([trial.states for trial in learner.trials] or [plan.states[1]])
    result = replace(
        result, controller=replace(result.controller, info=info, arrays={"calibration": typical})
    )
    if output:
        result.controller.save(output)
    if checkpoints:
        checkpoints.mark(finished=True)
    if report:
        from rigloop.report.learning import learning_page

        learning_page(task, [(a.trial, a.costs, a.plan) for a in attempts], plan, str(result)).save(report)
    return result


def _plant(model: Plant | System | PathLike) -> Plant:
    found = (
        model
        if isinstance(model, Plant)
        else Plant.of(model)
        if isinstance(model, System)
        else load_plant(model)
    )
    if not isinstance(found, Plant):
        raise UserError(
            f"{model} has no equations of motion. Give a discovered model or a plant, or use --log."
        )
    return found


def _resumed(
    learner: Learner, checkpoints: Checkpoints | None, notify: Callable[[str], object]
) -> list[Attempt]:
    attempts: list[Attempt] = []
    while checkpoints and (log := checkpoints.path(len(attempts) + 1, ".csv")).exists():
        if len(log.read_bytes().splitlines()) < 2:  # the crash came before the first sample
            log.unlink()
            break
        learner.trials.append(trial := Trial.of(learner.task, read_log(log)))
        attempts.append(Attempt(trial, trial.costs(learner.task)))
        if log.with_suffix(".rlm").exists():
            values = load(log.with_suffix(".rlm")).graph.parameter_values
            learner.tried += [values] * (
                values.size == learner.policy.controller().graph.parameter_values.size
            )
    if attempts and checkpoints:
        notify(f"Resuming after trial {len(attempts)}, from {checkpoints.folder}.")
    return attempts


def _open(task: Task, port: str | None, idle: System, seed: int) -> Device:
    """With firmware that holds this form of policy."""
    if not (port and is_simulated(port)):
        from rigloop.tasks.flash import flash

        flash(task.rig, port, controller=idle)
    return connect(task.rig, port, controller=idle, seed=seed)


def await_return(device: Device, task: Task, start: Array) -> None:
    """A trial may leave the rig near a limit, from where the next would fail at once. The motors stay off."""

    def reach(state: Array) -> float:
        return float(task.reach(ops.constant(state)).data[0])

    def is_back() -> bool:
        device.wait(LOOK_S)
        if not device.is_running:
            raise CheckError(f"The rig was not put back at its start. {device.stop().message}")
        return bool(device.values) and reach(task.vector(device.values)) < reach(start) + NEAR_START

    device.start(task.rig.arming.timeout_s, watch=True)
    if not is_back():
        device.notify("Put the rig back at its start, and let go. The next trial begins once it is at rest.")
        while not is_back():
            pass
    device.stop()


def _try(
    device: Device,
    learner: Learner,
    plan: Plan | None,
    rng: np.random.Generator,
    checkpoints: Checkpoints | None,
    number: int,
) -> Trial:
    task = learner.task
    options: dict[str, Any] = {
        "every": task.ticks,
        "output": checkpoints and checkpoints.path(number, ".csv"),
    }
    if plan:
        controller = learner.policy.controller(plan.values)
        if checkpoints:
            controller.save(checkpoints.path(number, ".rlm"))
        device.set_tunables(controller)
    else:
        sizes = task.settings.exploration * task.action_limits
        actions = sizes * rng.uniform(-1, 1, (task.trial_steps + 1, sizes.size))
        options |= {"controller": False, "excite": np.repeat(actions, task.ticks, axis=0)}
    # One more tick logs the state that the last action leads to.
    recording = device.run(task.trial_steps * task.dt_s + task.rig.dt_s, **options)
    if recording.reason != "limit":
        recording.check()
    if not len(recording.rows):
        raise UserError(f"Trial {number} ended before its first sample. {recording.message}")
    learner.trials.append(Trial.of(task, recording.log))
    return learner.trials[-1]
