"""After a fall: bring the rig to rest at its start, so that the manoeuvre can be tracked again."""

import math
from dataclasses import dataclass

import numpy as np

from rigloop.control.manoeuvre import PLANNING, swing_cost
from rigloop.control.regulator import Feedback
from rigloop.control.setup import Setup
from rigloop.estimation.riccati import lqr
from rigloop_codegen import ops
from rigloop_codegen.node import Node, Operand

DOWN = "down"  # the state that a controller has if it recovers


@dataclass(frozen=True)
class Recovery:
    fallen_turns: float = 0.12  # an angle this far from its reference will not come back
    most_excess: float = 0.1  # beyond the room that a manoeuvre may use, as a share of half of that
    rested_scales: float = 0.3  # errors that cost as much as one of this size count as rest
    room_weight: float = 20.0  # on the squared share of that room
    angle_weight: float = 0.1  # of the design's; a large swing is taken out without leaving the ranges


RECOVERY = Recovery()


def recovering(
    setup: Setup, feedback: Feedback, estimate: Node, chosen: Node
) -> tuple[Node, Node, dict[Node, Operand]]:
    """`chosen` is the reference, the holding inputs and the gain, end to end.

    Gives the same with those of the start while the rig is down, whether it is, and that state's update.
    """
    turns = setup.turns
    angles = list(turns)
    whole_turns = np.array(list(turns.values()))

    def off(reference: Node) -> Node:
        """Each angle's error, in turns."""
        return ops.wrap_angle((estimate[angles] - reference[angles]) * (1 / whole_turns), 1.0)

    idle = np.clip(0, *setup.ranges)
    plant = setup.dynamics.linearise(setup.start, idle)
    shares = np.ones(len(setup.start))
    shares[angles] = math.sqrt(RECOVERY.angle_weight)
    weights = feedback.state_weights * np.outer(shares, shares)
    room = swing_cost(setup, 1.0, 1.0, 0)
    rows = np.pad(room.constraints / PLANNING.constraint_weight, ((0, 0), (0, len(weights) - len(room.goal))))
    weights += RECOVERY.room_weight * rows.T @ rows
    gain, cost_to_go = lqr(plant.a, plant.b, weights, feedback.input_weights)

    # The cost to go weighs speeds against positions, so a swing through the start is no rest.
    errors = list(estimate - setup.start)
    for i, turn, share in zip(angles, whole_turns, off(ops.constant(setup.start)), strict=True):
        errors[i] = share * turn
    error = ops.concat(errors)
    cost = ops.total(error * (ops.constant(cost_to_go) @ error))
    one_scale = np.linalg.pinv(plant.c) * setup.scales
    is_rested = cost < RECOVERY.rested_scales**2 * float(np.diag(one_scale.T @ cost_to_go @ one_scale).min())

    has_fallen = ops.total(abs(off(chosen)) > RECOVERY.fallen_turns) > 0
    if len(room.constraints):  # a pole is let go before the cart that chases it reaches the rail's end

        def outside(x: Node) -> Node:
            places = ops.constant(room.constraints) @ x[: len(room.goal)]
            return abs(places - ops.clip(places, room.low, room.high))

        excess = (outside(estimate) - outside(chosen)) * (1 / PLANNING.constraint_weight)
        has_fallen = has_fallen + ops.total(excess > RECOVERY.most_excess) > 0
    was_down = ops.state(DOWN, 0)
    is_down = ops.select(was_down, 1 - is_rested, has_fallen)
    resting = np.concatenate([setup.start, idle, gain.ravel()])
    return ops.select(is_down, resting, chosen), is_down, {was_down: is_down}
