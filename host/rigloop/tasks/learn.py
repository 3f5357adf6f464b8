"""Policy search on a device: run a trial, fit a model, improve the policy, send it, and repeat."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.control.learning.belief import Belief
from rigloop.control.learning.checkpoints import Checkpoints, Identity
from rigloop.control.learning.learner import Learner, Plan
from rigloop.control.learning.problem import Problem, Settings
from rigloop.control.learning.trials import Trial
from rigloop.files import CONTROLLER, REPORT, PathLike, claim
from rigloop.logs import Sources, read_log, read_logs, sources_of
from rigloop.plants import PlantSource, load_designable
from rigloop.rig import Rig, RigSource, load_rig
from rigloop.rig.load import validate
from rigloop.system import System, load
from rigloop.system.calibration import calibration_rows
from rigloop.tasks.connect import is_simulated
from rigloop.tasks.trials import Attempt, TrialRunner
from rigloop_codegen.errors import UserError

DEFAULT_TRIALS = 10
MAX_TRIALS = 1000
CLEARLY_WORSE = 0.05  # in the loss of a step, which lies from 0 to 1; starts and noise move it by less


@dataclass(frozen=True)
class Learnt:
    controller: System
    problem: Problem
    plan: Plan  # of the controller
    attempts: list[Attempt]  # that it was learnt from
    check: Attempt | None  # of the last policy found
    evidence: Attempt | None  # the controller's own trial
    folder: Path | None

    @property
    def experience_s(self) -> float:
        """Of the trials that it was learnt from."""
        return round(sum(attempt.trial.seconds for attempt in self.attempts), 9)

    def as_dict(self) -> dict[str, object]:
        return {
            "trials": len(self.attempts),
            "experience_s": self.experience_s,
            "tried": self.evidence is not None,
            "loss": self.evidence and self.evidence.loss,
            "check": self.check and self.check.as_dict(),
            "predicted_loss": self.plan.loss,
            "predicted_upright": self.plan.upright,
            "history": [attempt.as_dict() for attempt in self.attempts],
            "checkpoints": self.folder,
        }

    def __str__(self) -> str:
        expected = (
            f"After {len(self.attempts)} trials and {self.experience_s:g} s on the rig, the model expects a "
            f"loss of {self.plan.loss:.3f} a step, and {self.plan.upright:.0%} of trials to stay in limits."
        )
        if not (self.check and self.evidence):
            return f"{expected} The policy is untried: it has run only on that model."
        if self.evidence is self.check:
            seconds = self.check.trial.seconds
            return f"{expected} In one more trial, of {seconds:g} s, its loss was {self.check.loss:.3f}."
        return (
            f"{expected} This is the policy of an earlier trial, whose loss was {self.evidence.loss:.3f}: "
            f"the last one found had {self.check.loss:.3f} in one more trial."
        )


def learn(
    rig: RigSource,
    port: str | None = None,
    *,
    trials: int = DEFAULT_TRIALS,
    output: PathLike | None = None,
    logs: Sources | None = None,
    model: PlantSource | None = None,
    settings: Mapping[str, object] | None = None,
    resume: bool = False,
    restarts: int = 0,
    jobs: int = 1,
    seed: int = 0,
    report: PathLike | None = None,
    notify: Callable[[str], object] = lambda text: None,
) -> Learnt:
    """`trials` counts the random ones too. One more trial then checks the policy that they led to.

    `logs` or a `model` take the place of random trials; with `trials=0` they are all that is used, and the
    policy is untried. `settings` override the rig's `[learn]` table.
    """
    recordings = [] if logs is None else read_logs(logs)
    claim((output, CONTROLLER), (report, REPORT), inputs=[rig, model, *sources_of(recordings)])
    rig = load_rig(rig)
    knows_nothing = logs is None and model is None
    if not int(knows_nothing) <= trials <= MAX_TRIALS:
        raise UserError(f"--trials is from 1 to {MAX_TRIALS}, or 0 with --log or --model, not {trials}.")
    chosen = validate(Settings, rig.table("learn") | dict(settings or {}), "[learn]")
    problem = Problem.of(rig.apparatus, chosen)
    learner = Learner(problem, None if model is None else _belief(problem, model), jobs, restarts)
    learner.trials += [Trial.of(problem, log, from_start=False) for log in recordings]
    checkpoints = None
    if output and trials:
        checkpoints = Checkpoints.find(Path(output), _identity(rig, chosen, seed, port), resume)

    with threadpool_limits(1):  # these matrices are too small for threads to pay
        if trials:
            attempts = _resumed(learner, checkpoints, notify)
            runner = TrialRunner.open(rig, port, learner.policy, attempts, checkpoints, seed, notify)
            with runner.device:
                result = _learn_on(
                    runner, learner, trials, max(chosen.random_trials, 1) * knows_nothing, seed
                )
        else:
            plan = learner.plan(np.random.default_rng([seed, 1]), is_final=True)
            result = Learnt(learner.policy.controller(plan.values), problem, plan, [], None, None, None)

    info = {
        "summary": f"A {chosen.policy} policy. {result}",
        "learning": result.as_dict() | {"checkpoints": None},
    }
    seen = [*learner.trials, *([result.check.trial] if result.check else [])]
    typical = calibration_rows([trial.states for trial in seen] or list(result.plan.states))
    result = replace(result, controller=replace(result.controller, info=info, calibration=typical))
    if output:
        result.controller.save(output)
    if checkpoints:
        checkpoints.mark(finished=True)
    if report:
        from rigloop.report.learning import learning_page

        shown = [(each.trial, each.costs, each.plan) for each in result.attempts]
        learning_page(problem, shown, result.plan, str(result)).save(report)
    return result


def _learn_on(runner: TrialRunner, learner: Learner, trials: int, random_trials: int, seed: int) -> Learnt:
    attempts = runner.attempts
    for number in range(len(attempts) + 1, trials + 1):
        rng = np.random.default_rng([seed, number])
        if number <= random_trials or learner.needs_random_trial:
            learner.trials.append(runner.explore(rng).trial)
        else:
            learner.trials.append(runner.attempt(learner.plan(rng)).trial)

    plan = learner.plan(np.random.default_rng([seed, len(attempts) + 1]), is_final=True)
    evidence = check = runner.check(plan)
    best = _clearly_better(attempts, check, learner.problem)
    if best:  # one bad start must not cost a good policy its place
        evidence = check = runner.check(plan)
        best = _clearly_better(attempts, check, learner.problem)
    if best and best.values is not None:
        evidence = best
        plan = learner.assess(best.values)
    folder = runner.checkpoints.folder if runner.checkpoints else None
    return Learnt(
        learner.policy.controller(plan.values), learner.problem, plan, attempts, check, evidence, folder
    )


def _clearly_better(attempts: list[Attempt], check: Attempt, problem: Problem) -> Attempt | None:
    """The best earlier trial of a policy, if it beat the check. One that ended at a limit proves nothing."""
    whole = [a for a in attempts if a.values is not None and len(a.trial.actions) >= problem.trial_steps]
    best = min(whole, key=lambda each: each.loss, default=check)
    return best if check.loss > best.loss + CLEARLY_WORSE else None


def _belief(problem: Problem, model: PlantSource) -> Belief:
    if not (equations := load_designable(model).equations):
        raise UserError(
            f"{model} has no equations of motion. Give a discovered model or a plant, or use --log."
        )
    return Belief.of(problem, equations)


def _identity(rig: Rig, settings: Settings, seed: int, port: str | None) -> Identity:
    described = rig.model_dump_json(exclude={"folder"})
    return Identity(described, settings.model_dump_json(), seed, is_simulated(port or ""))


def _resumed(
    learner: Learner, checkpoints: Checkpoints | None, notify: Callable[[str], object]
) -> list[Attempt]:
    attempts: list[Attempt] = []
    policy_size = learner.policy.controller().graph.parameter_values.size
    while checkpoints and (log := checkpoints.path(len(attempts) + 1, ".csv")).exists():
        if len(log.read_bytes().splitlines()) < 2:  # the crash came before the first sample
            log.unlink()
            break
        trial = Trial.of(learner.problem, read_log(log))
        attempt = Attempt(trial, trial.costs(learner.problem))
        if log.with_suffix(".rlm").exists():
            values = load(log.with_suffix(".rlm")).graph.parameter_values
            if values.size == policy_size:
                learner.found.append(values)
                attempt = replace(attempt, values=values)
        learner.trials.append(trial)
        attempts.append(attempt)
    if attempts and checkpoints:
        notify(f"Resuming after trial {len(attempts)}, from {checkpoints.folder}.")
    return attempts
