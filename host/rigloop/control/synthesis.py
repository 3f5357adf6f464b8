"""From a model and a task to a controller that has been checked against that model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rigloop.control.candidate import Candidate
from rigloop.control.linear import closed_loop
from rigloop.control.methods import find_method
from rigloop.control.responses import expected_responses
from rigloop.control.settings import Settings
from rigloop.control.setup import Setup, start_of
from rigloop.loop.monte_carlo import monte_carlo
from rigloop.loop.task import Task
from rigloop.loop.uncertainty import DEFAULT_UNCERTAINTY
from rigloop.plants import Designable
from rigloop.system import System
from rigloop.system.records import Design
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.recover import skipping_non_finite
from rigloop_codegen.passes.simplify import simplify, without_unused_states


@dataclass(frozen=True)
class Screening:
    runs: int = 64  # of Monte Carlo, for each candidate
    good_enough: float = 0.98  # share of them that succeed
    patience: int = 4  # candidates that are no better
    settling_time_constants: float = 6.0  # of the slowest pole, for which a run lasts after any manoeuvre
    least_settling_s: float = 3.0
    most_settling_steps: int = 20_000
    settling_steps_without_poles: int = 1000


SCREENING = Screening()


def synthesise(
    source: Designable, task: Task, settings: Settings, seed: int, progress: Callable[[float], None]
) -> tuple[System, Candidate, Setup]:
    """The first candidate that is robust against the model, or else the best of them."""
    method = find_method(settings.method)
    setup = Setup.of(source.model, task, settings)
    tried: list[tuple[System, Candidate]] = []
    rates: list[float] = []
    try:
        for candidate in method(setup, seed):
            controller = _as_system(source, setup, candidate)
            tried.append((controller, candidate))
            rates.append(monte_carlo(controller, task, SCREENING.runs, seed).rate)
            progress(1 - 0.7 ** len(tried))
            if rates[-1] >= SCREENING.good_enough or len(rates) - np.argmax(rates) > SCREENING.patience:
                break
    except CheckError:
        if not any(rates):
            raise
    return *tried[int(np.argmax(rates))], setup


def poles_of(candidate: Candidate) -> Array:
    """Of the closed loop at the goal, in z. Empty for a method that has no linear form."""
    loop = candidate.loop
    return np.linalg.eigvals(closed_loop(loop.plant, loop.controller)) if loop else np.empty(0)


def _settling_s(candidate: Candidate, dt_s: float) -> float:
    steps: float = SCREENING.settling_steps_without_poles
    if candidate.loop:
        if not (slowest := np.abs(poles_of(candidate)).max()) < 1:
            raise CheckError(
                f"The closed loop has a pole of size {slowest:.6g}, so it is not stable. Check the weights."
            )
        steps = SCREENING.settling_time_constants / (1 - slowest)
    return min(max(steps * dt_s, SCREENING.least_settling_s), SCREENING.most_settling_steps * dt_s)


def _as_system(source: Designable, setup: Setup, candidate: Candidate) -> System:
    whole = setup.model.dynamics(setup.dt_s, smooth=True)
    given = setup.settings.uncertainty
    design = Design(
        source.equations,
        source.recurrence,
        setup.model.names,
        start_of(whole, setup.task) if setup.dropped else setup.start[: len(whole.states)],
        setup.delay * setup.dt_s,
        DEFAULT_UNCERTAINTY[whole.origin] if given is None else given,
        round(float(candidate.manoeuvre_s + _settling_s(candidate, setup.dt_s)), 2),
        candidate.manoeuvre_s,
        expected_responses(setup, candidate.sensors),
    )
    graph = without_unused_states(candidate.graph)
    return System(
        simplify(skipping_non_finite(graph) if graph.states else graph),
        tuple(setup.task.channels[name] for name in candidate.sensors),
        setup.dynamics.inputs,
        setup.dt_s,
        "controller",
        setpoints=tuple(setup.task.goal),
        design=design,
    )
