"""The observer, the manoeuvre and the regulator as one graph from sensors to actuators."""

from dataclasses import replace

import numpy as np

from rigloop.control.manoeuvre import Manoeuvre
from rigloop.control.recovery import recovering
from rigloop.control.regulator import Regulator, pace, setpoint_map
from rigloop.control.segments import Segment
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import sparse_product
from rigloop.system.dynamics import Dynamics
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node, Operand

GAIN = "gain"  # the tunable: [input, states and integrals]
MOST_PATH_VALUES = 20  # states and inputs; each takes 24 bytes of RAM, and of the link 12 in every segment


def controller_graph(setup: Setup, regulator: Regulator, manoeuvre: Manoeuvre | None) -> Graph:
    """u = holding - gain (estimate - reference). Its tunables are the set-point, the gain and a segment."""
    n = len(setup.goal)
    m = len(setup.holding)
    segment = Segment.of(n + m) if _can_follow_paths(setup) else Segment.absent(n + m)
    dynamics = setup.dynamics if manoeuvre else _linearised(setup, segment)
    recovers = setup.settings.recover and bool(manoeuvre and setup.turns)
    low, high = setup.ranges
    readings = ops.input("sensors", len(dynamics.outputs))
    started = ops.state("started", 0)
    prediction = ops.state("estimate", setup.start)
    estimate, _ = regulator.observer.correct(
        dynamics, prediction, readings, ops.constant(setup.holding), started
    )
    updates: dict[Node, Operand] = {started: 1, **segment.updates}

    goal = np.array(list(setup.task.goal.values()))
    moved = ops.state("setpoint change", np.zeros(len(goal)) if manoeuvre else _way_back(setup))
    shifts = setpoint_map(setup)
    reference = setup.goal + ops.select(
        segment.is_sent, segment.offsets[:n], sparse_product(shifts[:n], moved)
    )
    holding = setup.holding + ops.select(
        segment.is_sent, segment.offsets[n:], sparse_product(shifts[n:], moved)
    )
    gain = ops.tunable(GAIN, regulator.feedback.gain)
    places = np.arange(gain.size).reshape(regulator.feedback.gain.shape)
    state_gain = gain[places[:, :n]]
    arrived = ops.constant(1)
    if manoeuvre:
        clock = ops.state("clock", 0)
        updates[clock] = ops.minimum(clock + 1, manoeuvre.samples)
        has_fallen = ops.state("has fallen", 0) if recovers else ops.constant(0)
        is_led = ops.select(has_fallen, 0, segment.is_sent)  # a path may take the first manoeuvre's place
        arrived = ops.select(is_led, 1, clock >= manoeuvre.samples)
        table = np.hstack([manoeuvre.states, manoeuvre.inputs, manoeuvre.gains.reshape(-1, m * n)])
        planned = ops.interpolate(table, clock * (1 / manoeuvre.stride), table.shape[1])
        chosen = ops.select(arrived, ops.concat([reference, holding, state_gain]), planned)
        if recovers:
            chosen, is_down, changes = recovering(setup, regulator.feedback, estimate, chosen)
            updates |= {**changes, has_fallen: ops.maximum(has_fallen, is_down)}
            updates[clock] = ops.select(is_down, 0, updates[clock])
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
        if recovers:
            updates[integrals] = arrived * updates[integrals]
    if recovers:  # the manoeuvre ends at the goal
        updates[moved] = arrived * updates[moved]
    wanted = ops.clip(wanted, low, high)
    updates[prediction] = dynamics.step(estimate, wanted)
    # A joint that sticks shows no speed, so its friction is also met by the speed that a path asks for.
    moving = ops.concat(
        estimate[i] + ops.select(segment.is_sent, reference[i], 0) if state.rate_of else estimate[i]
        for i, state in enumerate(setup.dynamics.states)
    )
    command = ops.clip(dynamics.command(moving, wanted), low, high)
    return Graph([readings], {"actuators": command}, updates)


def _can_follow_paths(setup: Setup) -> bool:
    """A path is planned for outputs that are sums of the states, with no direct term."""
    plant = setup.delay_free_linear
    n = len(plant.a)
    elsewhere = setup.delay_free.linearise(setup.goal[:n] + 0.1, setup.holding)
    is_linear = np.allclose(plant.c, elsewhere.c) and not plant.d.any()
    return is_linear and len(setup.goal) + len(setup.holding) <= MOST_PATH_VALUES


def _linearised(setup: Setup, segment: Segment) -> Dynamics:
    """Near the goal, or near a path, this predicts as well in a fraction of the flash."""
    plant = setup.linear
    n = len(setup.goal)
    moves = np.hstack([plant.a - np.eye(n), plant.b])
    offsets = setup.goal_outputs - plant.c @ setup.goal

    def step(x: Node, u: Node) -> Node:
        state_error = _wrapped(setup, x - setup.goal - segment.offsets[:n])
        input_error = u - setup.holding - segment.offsets[n:]
        return x + segment.changes[:n] + sparse_product(moves, ops.concat([state_error, input_error]))

    return replace(setup.dynamics, step=step, measure=lambda x, u: sparse_product(plant.c, x) + offsets)


def _wrapped(setup: Setup, error: Node) -> Node:
    turns = setup.turns
    return ops.concat(ops.wrap_angle(each, turns[i]) if i in turns else each for i, each in enumerate(error))


def _way_back(setup: Setup) -> list[float]:
    """From the goal to the start, in the goal's channels."""
    task = setup.task
    return [float(task.error(name, np.array(task.start.get(name, goal)))) for name, goal in task.goal.items()]
