"""From a model and a task to a controller that has been checked against that model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.candidate import Candidate
from rigloop.control.linear import closed_loop
from rigloop.control.methods import find_method
from rigloop.control.responses import expected_responses
from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.loop.monte_carlo import monte_carlo
from rigloop.loop.task import Task
from rigloop.plants import Designable
from rigloop.system import System
from rigloop.system.records import Design
from rigloop.units import match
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
    measured_settlings: float = 3.0
    least_settling_s: float = 3.0
    most_settling_steps: int = 20_000
    settling_steps_without_poles: int = 1000


SCREENING = Screening()


def synthesise(
    source: Designable, task: Task, settings: Settings, seed: int, progress: Callable[[float], None]
) -> tuple[System, Candidate, Setup]:
    """The first candidate that is robust against the model, or else the best of them."""
    setup = setup_for(source, task, settings)
    settings = settings.model_copy(update={"method": settings.method or _usual_method(source, setup)})
    setup = replace(setup, settings=settings)
    method = find_method(settings.method or "")
    tried: list[tuple[System, Candidate]] = []
    rates: list[float] = []
    try:
        for candidate in method(setup, seed):
            controller = as_system(source, setup, candidate)
            tried.append((controller, candidate))
            rates.append(monte_carlo(controller, task, SCREENING.runs, seed).rate)
            progress(1 - 0.7 ** len(tried))
            if rates[-1] >= SCREENING.good_enough or len(rates) - np.argmax(rates) > SCREENING.patience:
                break
    except CheckError:
        if not any(rates):
            raise
    return *tried[int(np.argmax(rates))], setup


def _usual_method(source: Designable, setup: Setup) -> str:
    """LQG searches over a black box's doubt, and reduces its states. Only LQR takes weights."""
    if setup.task.envelope or setup.task.rate_limits:
        return "mpc"
    if setup.settings.weights or setup.settings.integral is not None:
        return "lqr"
    is_doubted = source.recurrence and source.recurrence.error_bound
    return "lqg" if source.local or is_doubted else "lqr"


def setup_for(source: Designable, task: Task, settings: Settings) -> Setup:
    setup = Setup.of(source.model, task, settings)
    if not source.local:
        return setup
    pairs = zip(source.local.inputs, setup.dynamics.inputs, strict=True)
    units = [match(own, "The model", rigs, "the rig").gain for own, rigs in pairs]
    return replace(setup, curve=(source.local.sizes * units, source.local.curve))


def poles_of(candidate: Candidate) -> Array:
    """Of the closed loop at the goal, in z. Empty for a method that has no linear form."""
    if not (loop := candidate.loop):
        return np.empty(0)
    poles = np.linalg.eigvals(closed_loop(loop.plant, loop.controller))
    return np.asarray(poles[np.argsort(np.abs(poles - 1))[loop.idle_poles :]])


def _settling_s(candidate: Candidate, dt_s: float) -> float:
    steps: float = SCREENING.settling_steps_without_poles
    if candidate.settling_s:
        steps = SCREENING.measured_settlings * candidate.settling_s / dt_s
    elif candidate.loop:
        if not (slowest := np.abs(poles_of(candidate)).max()) < 1:
            raise CheckError(
                f"The closed loop has a pole of size {slowest:.6g}, so it is not stable. Check the weights."
            )
        steps = SCREENING.settling_time_constants / (1 - slowest)
    return min(max(steps * dt_s, SCREENING.least_settling_s), SCREENING.most_settling_steps * dt_s)


def as_system(source: Designable, setup: Setup, candidate: Candidate) -> System:
    dt_s = candidate.dt_s or setup.dt_s
    design = Design(
        source.equations,
        source.recurrence,
        setup.model.names,
        setup.whole_start,
        setup.delay * setup.dt_s,
        setup.uncertainty,
        round(float(candidate.manoeuvre_s + candidate.travel_s + _settling_s(candidate, dt_s)), 2),
        candidate.manoeuvre_s,
        expected_responses(setup, candidate.sensors),
        source.local,
        weights=candidate.weights,
    )
    graph = without_unused_states(candidate.graph)
    return System(
        simplify(skipping_non_finite(graph) if graph.states else graph),
        tuple(setup.task.channels[name] for name in candidate.sensors),
        setup.dynamics.inputs,
        dt_s,
        "controller",
        setpoints=tuple(setup.task.goal),
        design=design,
    )
