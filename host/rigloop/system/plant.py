"""A system in continuous time: what simulated rigs run, discovery finds and controllers are designed for."""

from collections.abc import Mapping
from dataclasses import fields

from rigloop.system.equations import Equations
from rigloop.system.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.graph import Graph
from rigloop_codegen.passes.simplify import simplify


class Plant(Equations):
    """Equations that can also be run by hand, as a `System`."""

    @staticmethod
    def of(equations: Equations) -> "Plant":
        return Plant(**{each.name: getattr(equations, each.name) for each in fields(equations)})

    def system(self, dt_s: float, start: Mapping[str, float] | None = None) -> System:
        """The plant sampled with its inputs held, and without its delay.

        A step gives the outputs now, and then advances its "state".
        """
        dynamics = self.dynamics(dt_s)
        state = ops.state("state", self.state_vector(start))
        u = ops.input("input", dynamics.input_size)
        graph = Graph(
            [u] if self.inputs else [],
            {"outputs": dynamics.measure(state, u)},
            {state: dynamics.step(state, u)},
            self.graph.parameters,
        )
        return System(
            simplify(graph), self.inputs, self.outputs, dt_s, "plant", estimated=("state",), equations=self
        )

    def stepper(self, dt_s: float, start: Mapping[str, float] | None = None) -> Stepper:
        return self.system(dt_s, start).stepper()
