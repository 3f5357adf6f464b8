"""The one closed loop: a controller against a model, with all that the device puts between them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rigloop.loop.task import ranges
from rigloop.system import System
from rigloop.system.delay import tap
from rigloop.system.dynamics import Dynamics
from rigloop.system.guard import guard_graph
from rigloop.system.limits import LimitRule
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node

CONTROLLER = "controller."  # before the names of its states and parameters

# States that a caller may set for each run, or read after it.
TRUTH = "truth"
ZERO_ERRORS = "zero errors"  # of each sensor
LATENESS = "lateness"  # samples, beyond the model's delay
DRIVE_GAIN = "drive gain"
AT_LIMIT = "at limit"  # for each sensor with a limit: whether the device would have stopped for it
UNANSWERED = "unanswered"  # the same for each sensor that the guard watches


def close(
    dynamics: Dynamics, sensors: Sequence[Channel], controller: System, most_lateness: float = 0.0
) -> Graph:
    """One sample of the loop. `sensors` are outputs of the dynamics, with their noise, counts and limits.

    Its inputs are standard normal: the dynamics' own noise, if it has any, and then one for each sensor.
    Its outputs are the sensors' true "values", their "readings" and their "next values", and the "commands"
    and "last commands" in the order of the dynamics' inputs.
    """
    m = len(dynamics.inputs)
    delay = round(dynamics.delay_s / dynamics.dt_s, 6)
    truth = ops.state(TRUTH, dynamics.default_state)
    zero_errors = ops.state(ZERO_ERRORS, np.zeros(len(sensors)))
    lateness = ops.state(LATENESS, 0)
    gain = ops.state(DRIVE_GAIN, 1)
    past = ops.state("past commands", np.zeros(m * max(math.ceil(delay + most_lateness), 1)))
    noise = ops.input("sensor noise", len(sensors))

    measure = dynamics.measuring(names_of(sensors)).measure
    values = measure(truth, past[:m])
    noisy = values + zero_errors + noise * [sensor.noise for sensor in sensors]
    readings = {sensor.name: _counted(sensor, value) for sensor, value in zip(sensors, noisy, strict=True)}

    fed = [readings[name] for name in controller.input_names]
    outputs, updates = controller.graph.inline(ops.concat(fed) if fed else None, CONTROLLER)
    wanted = dict(zip(controller.output_names, ops.concat(outputs.values()), strict=True))
    commands = ops.clip(
        ops.concat(wanted.get(name, 0) for name in dynamics.input_names), *ranges(dynamics.inputs)
    )

    line = ops.concat([commands, past])
    acting = gain * tap(line, m, delay + lateness, (delay, delay + most_lateness))
    following = dynamics.step(truth, acting)

    updates |= {truth: following, zero_errors: zero_errors, lateness: lateness, gain: gain, past: line[:-m]}
    updates |= _limit_rule(sensors, readings, dynamics.dt_s)
    updates |= _guard(controller, dynamics, sensors, readings, commands)
    results = {
        "values": values,
        "readings": ops.concat(readings.values()),
        "next values": measure(following, commands),
        "commands": commands,
        "last commands": past[:m],
    }
    inputs = [noise] if dynamics.noise is None else [dynamics.noise, noise]
    return Graph(inputs, results, updates, dynamics.parameters.nodes)


def watched_names(controller: System) -> list[str]:
    return [each.sensor for each in (controller.design and controller.design.responses) or ()]


def _counted(sensor: Channel, value: Node) -> Node:
    return ops.floor(value * (1 / sensor.quantum) + 0.5) * sensor.quantum if sensor.quantum else value


def _limit_rule(sensors: Sequence[Channel], readings: Mapping[str, Node], dt_s: float) -> dict[Node, Node]:
    limited = [sensor for sensor in sensors if sensor.has_limit]
    if not limited:
        return {}
    started = ops.state("limits started", 0)
    updates = {started: ops.constant(1)}
    trips = []
    for sensor in limited:
        reading = readings[sensor.name]
        lagged = ops.state(f"lagged {sensor.name}", 0)
        trip, updates[lagged] = LimitRule.of(sensor, dt_s)(reading, ops.select(started, lagged, reading))
        trips.append(trip)
    return updates | _latched(AT_LIMIT, ops.concat(trips))


def _guard(
    controller: System,
    dynamics: Dynamics,
    sensors: Sequence[Channel],
    readings: Mapping[str, Node],
    commands: Node,
) -> dict[Node, Node]:
    if not (controller.design and controller.design.responses):
        return {}
    names = watched_names(controller)
    watched = [sensors[names_of(sensors).index(name)] for name in names]
    order = [dynamics.input_names.index(name) for name in controller.output_names]
    guard = guard_graph(
        controller.design.responses, watched, [dynamics.inputs[i] for i in order], dynamics.dt_s
    )
    setpoints = controller.graph.by_name[SETPOINT].data[[controller.setpoints.index(name) for name in names]]
    outputs, updates = guard.inline(
        ops.concat([*map(readings.__getitem__, names), commands[order], setpoints]), "guard."
    )
    return updates | _latched(UNANSWERED, outputs["alarms"])


def _latched(name: str, events: Node) -> dict[Node, Node]:
    seen = ops.state(name, np.zeros(events.size))
    return {seen: ops.maximum(seen, events)}
