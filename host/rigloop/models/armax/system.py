"""A local model as a `System`, for `predict`, `show` and `codegen`."""

import math
from collections.abc import Mapping

from rigloop.system import System
from rigloop.system.delay import tap
from rigloop.system.local import LocalModel
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph


def as_system(local: LocalModel, start: Mapping[str, float] | None = None) -> System:
    """By default it starts at rest, as near to the outputs `start` as it can."""
    resting = local.about(start, dict.fromkeys(start, 1.0)) if start else local
    dynamics = resting.dynamics(local.dt_s)
    inputs = ops.input("inputs", len(local.inputs))
    x = ops.state("x", dynamics.default_state)
    line = ops.delay(inputs, math.ceil(local.delay) + 1, "input history") if local.delay else inputs
    following = dynamics.step(x, tap(line, inputs.size, local.delay))
    graph = Graph([inputs], {"outputs": dynamics.measure(x, inputs)}, {x: following})
    summary = f"{x.size} states, behind a delay of {local.delay * local.dt_s:.3g} s, fitted one step ahead"
    for name, dead_band, power in zip(
        local.input_names, local.curve.dead_band * local.sizes, local.curve.power, strict=True
    ):
        if dead_band or power != 1:
            summary += f"\n{name} acts beyond a dead band of {dead_band:.3g}, to the power {power:.3g}"
    return System(
        graph,
        local.inputs,
        local.outputs,
        local.dt_s,
        "armax",
        estimated=("x",),
        local=local,
        info={"summary": summary},
    )
