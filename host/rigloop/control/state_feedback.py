"""The observer, the manoeuvre and the regulator as one graph from sensors to actuators."""

from dataclasses import replace

import numpy as np

from rigloop.control.manoeuvre import Manoeuvre
from rigloop.control.regulator import Regulator, pace, setpoint_map
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import sparse_product
from rigloop.system.dynamics import Dynamics
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node, Operand


def controller_graph(setup: Setup, regulator: Regulator, manoeuvre: Manoeuvre | None) -> Graph:
    """u = holding - gain (estimate - reference). Its tunables are the set-point and "gain"."""
    dynamics = setup.dynamics if manoeuvre else _linearised(setup)
    n = len(setup.goal)
    m = len(setup.holding)
    low, high = setup.ranges
    readings = ops.input("sensors", len(dynamics.outputs))
    started = ops.state("started", 0)
    prediction = ops.state("estimate", setup.start)
    estimate, _ = regulator.observer.correct(
        dynamics, prediction, readings, ops.constant(setup.holding), started
    )
    updates: dict[Node, Operand] = {started: 1}

    goal = np.array(list(setup.task.goal.values()))
    moved = ops.state("setpoint change", np.zeros(len(goal)) if manoeuvre else _way_back(setup))
    shifts = setpoint_map(setup)
    reference = setup.goal + sparse_product(shifts[:n], moved)
    holding = setup.holding + sparse_product(shifts[n:], moved)
    gain = ops.tunable("gain", regulator.feedback.gain)
    places = np.arange(gain.size).reshape(regulator.feedback.gain.shape)
    state_gain = gain[places[:, :n]]
    arrived = ops.constant(1)
    if manoeuvre:
        clock = ops.state("clock", 0)
        updates[clock] = ops.minimum(clock + 1, manoeuvre.samples)
        arrived = clock >= manoeuvre.samples
        table = np.hstack([manoeuvre.states, manoeuvre.inputs, manoeuvre.gains.reshape(-1, m * n)])
        planned = ops.interpolate(table, clock * (1 / manoeuvre.stride), table.shape[1])
        chosen = ops.select(arrived, ops.concat([reference, holding, state_gain]), planned)
        reference, holding, state_gain = ops.split(chosen, [n, m, m * n])
    # Set-points are eased in at the pace of the loop, so that a step does not saturate it.
    way_to_go = ops.tunable(SETPOINT, goal) - goal - moved
    updates[moved] = moved + pace(setup, regulator.feedback.gain) * arrived * way_to_go

    error = _wrapped(setup, estimate - reference)
    wanted = holding - state_gain @ error
    if len(regulator.feedback.integrated):
        integrals = ops.state("integrals", np.zeros(len(regulator.feedback.integrated)))
        integral_gain = gain[places[:, n:]]
        wanted = wanted - integral_gain @ integrals
        output_error = readings - dynamics.measure(estimate, holding) + sparse_product(setup.linear.c, error)
        change = sparse_product(regulator.feedback.integrated, output_error)
        # Anti-windup: the integrals wait while they would push a command further past its range.
        excess = wanted - ops.clip(wanted, low, high)
        is_winding = ops.total(excess * (integral_gain @ change) < 0)
        updates[integrals] = integrals + ops.select(is_winding, 0, arrived * change)
    wanted = ops.clip(wanted, low, high)
    updates[prediction] = dynamics.step(estimate, wanted)
    command = ops.clip(dynamics.command(estimate, wanted), low, high)
    return Graph([readings], {"actuators": command}, updates)


def _linearised(setup: Setup) -> Dynamics:
    """Near the goal this predicts as well, in a fraction of the flash."""
    plant = setup.linear
    moves = np.hstack([plant.a - np.eye(len(setup.goal)), plant.b])
    offsets = setup.goal_outputs - plant.c @ setup.goal

    def step(x: Node, u: Node) -> Node:
        return x + sparse_product(moves, ops.concat([_wrapped(setup, x - setup.goal), u - setup.holding]))

    return replace(setup.dynamics, step=step, measure=lambda x, u: sparse_product(plant.c, x) + offsets)


def _wrapped(setup: Setup, error: Node) -> Node:
    turns = setup.turns
    return ops.concat(ops.wrap_angle(each, turns[i]) if i in turns else each for i, each in enumerate(error))


def _way_back(setup: Setup) -> list[float]:
    """From the goal to the start, in the goal's channels."""
    task = setup.task
    return [float(task.error(name, np.array(task.start.get(name, goal)))) for name, goal in task.goal.items()]
