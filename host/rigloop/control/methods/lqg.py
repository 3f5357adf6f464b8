"""Offset-free LQG, as quick to settle as the model's doubt and the sensors' noise allow."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rigloop.control.candidate import Candidate, LinearLoop
from rigloop.control.lqg.graph import law_graph
from rigloop.control.lqg.law import Plant
from rigloop.control.lqg.search import Demands, Found, search
from rigloop.control.setup import Setup
from rigloop.system.dynamics import Origin
from rigloop.system.local import Curve, LocalModel
from rigloop_codegen.errors import CheckError

MOST_TAPS = 16  # of the delay, beyond which the controller steps every few ticks
UNSTABLE_PEAK = 1.9
REDUCTION_ERROR = 3e-3  # of the largest Hankel value
STATES_AN_OUTPUT = 3  # at most, and as many to share


def candidates(setup: Setup, seed: int) -> Iterator[Candidate]:
    plant = plant_of(setup)
    local = plant.model
    truth = setup.model.dynamics(local.dt_s).started(setup.whole_start, setup.delay * setup.dt_s)
    demands = Demands(uncertainty=setup.uncertainty)
    if np.abs(1 + np.linalg.eigvals(local.change)).max() > 1 + 1e-3:
        demands = replace(demands, peak=UNSTABLE_PEAK, gain=1.2)
    found = None
    for _ in range(4):
        found = search(plant, truth, demands, seed, found)
        yield candidate_of(found)
        demands = demands.stricter()


def candidate_of(found: Found) -> Candidate:
    plant = found.law.plant
    model = plant.model
    smooth = model.dynamics(model.dt_s, smooth=True).with_delay_states(model.delay)
    linear = smooth.linearise(smooth.default_state, model.holding * model.sizes)
    return Candidate(
        law_graph(found.law),
        plant.task.names,
        "LQG with an observer of loads",
        LinearLoop(linear, found.law.linear, idle_poles=len(model.inputs)),
        dt_s=model.dt_s,
        settling_s=found.settling_steps * model.dt_s,
    )


def plant_of(setup: Setup) -> Plant:
    """A local model keeps its curve. Any other is linearised at the goal, and a black box reduced."""
    linear = setup.delay_free_linear
    if not linear.is_driven:
        raise CheckError(
            "No actuator moves the model at the goal. Record a log that goes there, and fit again."
        )
    delay = setup.delay
    if setup.dynamics.origin is Origin.FITTED and not setup.curve:
        whole, linear = setup.linear.without_dead_time()
        delay = float(whole)
        most_states = STATES_AN_OUTPUT * (1 + len(linear.c))
        linear = linear.reduced(REDUCTION_ERROR, most_states, setup.authority, setup.scales)
    inputs = setup.dynamics.inputs
    sizes = np.abs(setup.ranges).max(axis=0)
    curve = Curve.straight(len(inputs))
    if setup.curve:
        sizes, curve = setup.curve
    matrix = np.hstack([linear.a - np.eye(len(linear.a)), linear.b * sizes])
    local = LocalModel(
        inputs,
        setup.task.sensors,
        setup.dt_s,
        matrix[None],
        linear.c,
        setup.goal_outputs,
        setup.holding / sizes,
        sizes,
        curve,
        delay,
    )
    return Plant(local.slower(max(math.ceil(local.delay / MOST_TAPS), 1)), setup.task)
