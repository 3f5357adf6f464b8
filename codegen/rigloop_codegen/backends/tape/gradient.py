"""A loss and its gradient, over a batch and back through time."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rigloop_codegen import ops
from rigloop_codegen.backends.tape.runner import Tape
from rigloop_codegen.graph import Graph, rewrite
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.delays import expand_delays
from rigloop_codegen.passes.derive import reverse


class LossGradient:
    """The sum of a graph's output "loss" over a batch and all steps, and its gradient for the parameters.

    Parameters named in `per_lane` are data: they differ across the batch and get no gradient. The backward
    pass is a graph too. Its state is the adjoint, and it recomputes each step from the saved state.
    After a call, `final_state` and `state_gradient` (for the first state) are [batch, state_size].
    """

    def __init__(
        self, graph: Graph, *, dtype: DTypeLike = np.float32, lanes: int = 32, per_lane: Collection[str] = ()
    ) -> None:
        self.graph = graph = expand_delays(graph)
        self.parameters = [node for node in graph.parameters if node.name not in per_lane]
        self.final_state = self.state_gradient = np.empty((0, 0))
        loss = ops.total(graph.outputs["loss"])
        saved = {state: ops.input(state.name, state.size) for state in graph.states}
        adjoints = [ops.state(f"{state.name}.adjoint", np.zeros(state.size)) for state in graph.states]
        step_loss, *updates = rewrite([loss, *graph.updates.values()], saved)
        seeds = [(step_loss, ops.constant(1)), *zip(updates, adjoints, strict=True)]
        gradients = reverse(seeds, [*saved.values(), *self.parameters])
        backward = Graph(
            [*graph.inputs, *saved.values()],
            {"loss": step_loss, "gradient": ops.concat(gradients[len(saved) :])},
            dict(zip(adjoints, gradients, strict=False)),
            graph.parameters,
        )
        self._backward = Tape(backward, dtype=dtype, lanes=lanes, summed=backward.outputs, per_lane=per_lane)
        self._forward = None
        if graph.states:
            states = {state.name: state for state in graph.states}
            forward = Graph(graph.inputs, states, graph.updates, graph.parameters)
            self._forward = Tape(forward, dtype=dtype, lanes=lanes, per_lane=per_lane)

    def __call__(
        self,
        parameters: ArrayLike,
        inputs: Array | Sequence[Array],
        state: ArrayLike | None = None,
        per_lane: ArrayLike | None = None,
    ) -> tuple[float, Array]:
        """Arguments as for `Tape.set_parameters` and `Tape.run`."""
        parts = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
        if self._forward:
            self._forward.set_parameters(parameters)
            run = self._forward.run(parts, state, per_lane)
            self.final_state = run.state
            parts = [part[:, ::-1] for part in (*parts, run.outputs)]
        self._backward.set_parameters(parameters)
        run = self._backward.run(parts, per_lane=per_lane)
        self.state_gradient = run.state
        return float(run.totals["loss"][0]), run.totals["gradient"]
