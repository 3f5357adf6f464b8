"""From a state to the commands: the QP, or plain LQR while the constraints are given up."""

from typing import NamedTuple

import numpy as np

from rigloop.control.mpc.problem import Problem
from rigloop.estimation.kalman import sparse_product
from rigloop_codegen import ops
from rigloop_codegen.active_set import Shape
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.operations import Array, Op


class Tables(NamedTuple):
    """Of y = F x - G m. All but the last are for each row."""

    free: Operand  # F
    gram: Operand  # G
    priorities: Operand
    hopeless: Operand  # the size of F x from which the constraints are given up
    hopeful: Operand  # and that within which they are taken up again
    lead: Operand  # how far a set-point may be ahead of the plant, in its longest steps


def commands_of(problem: Problem, state: Node, tables: Tables, shape: Shape) -> tuple[Node, dict[Node, Node]]:
    """The commands before their clamps, and the updates of the states.

    A QP that holds on to a constraint that cannot be kept may topple the plant. As it does, the excursion
    that LQR would need to bring it to rest grows. Past any that the QP is known to avoid, LQR takes over
    until it needs none.
    """
    places = list(problem.setpoints)
    others = [k for k in range(state.size) if k not in places]
    free = calm = _columns_times(tables.free, state[others], others, state.size)
    if places:
        nearest = _nearest_setpoints(problem, state, others)
        pursued = state[places]
        if np.isfinite(problem.longest_steps).any():  # so that a step of any size is one that was tried
            leads = ops.as_node(tables.lead) * problem.longest_steps
            pursued = ops.clip(pursued, nearest - leads, nearest + leads)
        in_range = ops.clip(nearest, *np.transpose(list(problem.setpoints.values())))
        free, calm = (
            free + _columns_times(tables.free, each, places, state.size) for each in (pursued, in_range)
        )
    solved = ops.qp(free, tables.gram, tables.priorities, shape, "qp")
    if not problem.can_fall:
        return solved, {}
    was_giving_way = ops.state("giving way", 0)
    is_giving_way = ops.total(abs(calm) > ops.select(was_giving_way, tables.hopeful, tables.hopeless)) > 0
    return ops.select(is_giving_way, calm[: shape.shown], solved), {was_giving_way: is_giving_way}


def _nearest_setpoints(problem: Problem, state: Node, others: list[int]) -> Node:
    """Those that cost least to reach."""
    places = list(problem.setpoints)
    coupling = problem.cost_to_go[places]
    return _columns_times(
        -np.linalg.pinv(coupling[:, places], 1e-9) @ coupling, state[others], others, state.size
    )


def _columns_times(matrix: Operand, vector: Node, columns: list[int], width: int) -> Node:
    """matrix[:, columns] @ vector, with what is constant or zero worked out now."""
    if isinstance(matrix, Node):
        return matrix[np.arange(matrix.size).reshape(-1, width)[:, columns]] @ vector
    picked = np.asarray(matrix)[:, columns]
    known = np.array([each.op is Op.CONSTANT for each in vector])
    offsets: Array = picked[:, known] @ np.array([each.data[0] for each in vector if each.op is Op.CONSTANT])
    return sparse_product(picked[:, ~known], vector[~known]) + offsets
