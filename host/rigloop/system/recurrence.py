"""A model in discrete time."""

from dataclasses import dataclass, field

import numpy as np

from rigloop.system.dynamics import Dynamics, Function, Origin
from rigloop.system.error_bound import ErrorBound
from rigloop.system.motion import DynamicModel
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.channels import Channel, channels_of
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, rewrite, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op
from rigloop_codegen.passes.delays import expand_delays
from rigloop_codegen.passes.simplify import without_unused_states

STEP_TOLERANCE = 0.01


def whole_steps(own_s: float, wanted_s: float) -> int:
    steps = max(round(wanted_s / own_s), 1)
    if abs(wanted_s / own_s / steps - 1) > STEP_TOLERANCE:
        raise UserError(f"The model has a sample time of {own_s:g} s, and cannot step {wanted_s:g} s.")
    return steps


@dataclass(frozen=True, eq=False, repr=False)
class Recurrence(DynamicModel):
    """A step function in the units of its channels. A step's outputs belong to the same row as its inputs."""

    graph: Graph
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    dt_s: float | None = None
    error_bound: ErrorBound | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (self.graph.input_size, self.graph.output_size):
            raise ValueError("a system needs one channel for each element of its graph's inputs and outputs")
        if self.dt_s is not None and not 0 < self.dt_s < np.inf:
            raise ValueError(f"a sample time is positive, not {self.dt_s}")

    @property
    def own_step_s(self) -> float | None:
        return self.dt_s

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        """`dt_s` is a whole number of its own steps. The smooth form leaves out the error bound."""
        steps = whole_steps(self.dt_s or dt_s, dt_s)
        graph = without_unused_states(expand_delays(self.graph.frozen(tunables=True)))
        # A state that is set once, such as the flag of a filled delay line, is as good as a constant.
        fixed = {state: update for state, update in graph.updates.items() if update.op is Op.CONSTANT}
        updates = {state: update for state, update in graph.updates.items() if state not in fixed}
        if not updates:
            idle = ops.state("no state", 0)
            updates = {idle: 0 * idle}

        def function(roots: list[Node]) -> Function:
            def build(x: Node, u: Node) -> Node:
                states = {
                    state: x[span]
                    for state, span in zip(updates, spans(updates.keys()).values(), strict=True)
                }
                inputs = {graph.by_name[name]: u[span] for name, span in spans(graph.inputs).items()}
                return ops.concat(rewrite(roots, fixed | states | inputs))

            return build

        advance = function(list(updates.values()))

        def step(x: Node, u: Node) -> Node:
            for _ in range(steps):
                x = advance(x, u)
            return x

        # Delay lines start as the first step fills them, with no input.
        first = Tape(graph, lanes=1).run(np.zeros((1, 1, graph.input_size))).state[0]
        lines = {node.name for node in self.graph.nodes if node.op is Op.DELAY}
        default = [first[spans(graph.states)[s.name]] if s.name in lines else s.data for s in updates]
        dynamics = Dynamics(
            step,
            function(list(graph.outputs.values())),
            channels_of(updates.keys()),
            self.inputs,
            self.outputs,
            np.concatenate(default),
            dt_s,
            Origin.FITTED,
        )
        return self.error_bound.around(dynamics) if self.error_bound and not smooth else dynamics
