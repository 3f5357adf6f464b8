"""A plant for any rig, which stands still: enough to measure the firmware's time and stack."""

import math
from copy import copy

import numpy as np

from rigloop.boards.program import Program
from rigloop.rig.simulation import Simulation
from rigloop.system import Channel
from rigloop.system.equations import Equations
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph


def standing_still(program: Program) -> tuple[Program, Equations]:
    """The program without its `[simulation]`, and a plant whose outputs stay within the rig's limits."""
    rig = program.rig
    states = tuple(map(Channel, dict.fromkeys([*rig.sensors, "gyro_x"])))
    state, command = ops.input("state", len(states)), [ops.input(f"u{i}") for i in range(len(rig.actuators))]
    graph = Graph([state, *command], {"derivative": np.zeros(len(states)), "outputs": state})
    middles = {n: (low + high) / 2 for n, (low, high) in rig.limits.items() if math.isfinite(high - low)}
    start = {name: value for name, value in (middles | rig.start).items() if name in rig.sensors}
    standing = copy(program)
    standing.rig = rig.model_copy(update={"simulation": Simulation(start=start)})
    return standing, Equations(
        "standing", graph, states, tuple(rig.actuator_channels), states, max_step_s=1.0
    )
