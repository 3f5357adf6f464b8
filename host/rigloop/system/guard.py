"""Runaway protection: the drive stops when a sensor does not answer it as the controller's model says."""

from collections.abc import Sequence
from dataclasses import dataclass

from rigloop.system.records import Response
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.passes.simplify import simplify


@dataclass(frozen=True)
class GuardRules:
    """A push is the drive beyond what holds the goal, as a share of what is left up to the limit."""

    felt_push: float = 0.15  # a change of this much moves a live sensor by a count at least
    full_push: float = 0.9
    forgiveness: float = 0.25  # of a second, that each second without suspicion takes off the timer


RULES = GuardRules()


def guard_graph(
    responses: Sequence[Response], sensors: Sequence[Channel], actuators: Sequence[Channel], dt_s: float
) -> Graph:
    """From the readings, the commands and the set-points to an alarm for each sensor.

    A timer runs while the sensor is suspect, as fast as the push is strong. It starts again whenever the
    reading makes headway, or the drive turns round. A sensor is suspect if it is
    - silent: the push has changed and the reading has not by a single count; or
    - astray: at full push it is off its set-point, and has not even left its rest in that direction.
    """
    readings = ops.input("readings", len(sensors))
    commands = ops.input("commands", len(actuators))
    setpoints = ops.input("set-points", len(sensors))
    started = ops.state("started", 0)
    updates = {started: ops.constant(1)}
    alarms = []
    for i, (response, sensor) in enumerate(zip(responses, sensors, strict=True)):
        reading = readings[i]
        last = ops.state(f"last reading {i}", 0)
        answered = ops.state(f"push at the last change {i}", 0)
        mark = ops.state(f"mark {i}", 0)
        timer_s = ops.state(f"timer {i}", 0)

        push = _push(response, commands, actuators)
        is_full = abs(push) > RULES.full_push
        error = reading - setpoints[i]
        is_off = abs(ops.wrap_angle(error, sensor.turn) if sensor.wraps else error) > response.tolerance

        updates[last] = reading
        updates[answered] = ops.select(started, ops.select(ops.equal(reading, last), answered, push), 0)
        is_silent = ops.minimum(abs(push), abs(push - updates[answered])) > RULES.felt_push
        is_astray = is_off
        if response.rest is not None:
            is_astray = ops.select(_along(push, reading - response.rest) > response.least_rise, 0, is_off)
        is_suspect = ops.select(
            is_full, ops.select(is_silent, 1, is_astray), ops.select(is_silent, is_off, 0)
        )

        headway = _along(push, reading - mark)
        has_moved = ops.select(started, headway > response.band, 1)
        updates[mark] = ops.select(has_moved, reading, ops.select(headway < 0, reading, mark))
        pace = ops.select(is_suspect, ops.minimum(abs(push), 1), -RULES.forgiveness)
        if not sensor.wraps:  # a reversed angle is held half a turn away, by a drive that keeps turning round
            way = ops.state(f"last full push {i}", 0)
            updates[way] = ops.select(is_full, push, way)
            has_moved = ops.select(is_silent, has_moved, ops.select(updates[way] * way < 0, 1, has_moved))
        updates[timer_s] = ops.select(has_moved, 0, ops.maximum(timer_s + dt_s * pace, 0))
        alarms.append(updates[timer_s] > response.patience_s)
    return simplify(Graph([readings, commands, setpoints], {"alarms": ops.concat(alarms)}, updates))


def _along(push: Node, change: Node) -> Node:
    return ops.select(push < 0, -change, change)


def _push(response: Response, commands: Node, actuators: Sequence[Channel]) -> Node:
    """Positive where it should raise the reading. Anything between off and holding the goal is no push."""
    push = ops.constant(0)
    for command, actuator, share, holding in zip(
        commands, actuators, response.shares, response.holding, strict=True
    ):
        top = max(holding, 0)
        bottom = min(holding, 0)
        up = (command - top) * (share / (actuator.high - top)) if actuator.high > top else 0
        down = (command - bottom) * (share / (bottom - actuator.low)) if actuator.low < bottom else 0
        push = push + ops.select(command > top, up, ops.select(command < bottom, down, 0))
    return push
