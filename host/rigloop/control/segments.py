"""How a planned path reaches a controller: in pieces, each a parabola in the controller's own step count.

A piece says when it holds, so the link's latency does not shift the path in time.
"""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import simplify, without_unused_states

SEGMENT = "segment"  # the tunable: its first step, its length in steps, then the coefficients by power
POWERS = 3


@dataclass(frozen=True)
class Segment:
    """The path's states and inputs, less those at the goal. All are 0 while no path is sent."""

    is_sent: Node
    offsets: Node
    changes: Node  # of the offsets, up to the next step
    updates: dict[Node, Operand]

    @staticmethod
    def of(width: int) -> "Segment":
        tunable = ops.tunable(SEGMENT, np.zeros(2 + POWERS * width))
        first, length, constant, linear, square = ops.split(tunable, [1, 1, *[width] * POWERS])
        steps = ops.state("steps", 0)
        age = ops.clip(steps - first, 0, length)
        bend = age * square
        slope = linear + bend
        offsets = ops.select(length, constant + age * slope, 0)
        changes = ops.select(length, slope + bend + square, 0)
        return Segment(length, offsets, changes, {steps: steps + 1})

    @staticmethod
    def absent(width: int) -> "Segment":
        zeros = ops.constant(np.zeros(width))
        return Segment(ops.constant(0), zeros, zeros, {})


def fitted_segments(offsets: Array, firsts: Array, length: int) -> Array:
    """The tunable's values: least squares on `length` steps from each of `firsts`. The last row holds on."""
    ages = np.arange(length + 1)
    windows = offsets[np.minimum(firsts[:, None] + ages, len(offsets) - 1)]
    coefficients = np.linalg.pinv(np.vander(ages, POWERS, increasing=True)) @ windows
    return np.column_stack([firsts, np.full(len(firsts), length), coefficients.reshape(len(firsts), -1)])


def without_segments(controller: System) -> System:
    """The smaller controller that is left where no host will send it a path."""
    if SEGMENT not in controller.graph.by_name or not controller.design:
        return controller
    tunable = controller.graph.by_name[SEGMENT]
    graph = controller.graph.rewritten({tunable: ops.constant(np.zeros(tunable.size))})
    return replace(controller, graph=simplify(without_unused_states(graph)))
