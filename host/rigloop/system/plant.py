"""A system in continuous time: what simulated rigs run, discovery finds and controllers are designed for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rigloop.system.system import HasChannels, System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.discretise import discretise
from rigloop_codegen.passes.simplify import simplify

MAX_SUBSTEPS = 400


@dataclass(frozen=True, eq=False, repr=False)
class Plant(HasChannels):
    """`graph` takes the states, then the inputs, and gives "derivative" and "outputs".

    A plant with dry friction or a dead band also gives "smooth", its derivative without them, and
    "command", the input that cancels them, so that the plant responds as the smooth one would.
    """

    name: str
    graph: Graph
    states: tuple[Channel, ...]
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    max_step_s: float = 0.0025  # of fixed-step integration
    delay_s: float = 0.0  # identified, from a command to its effect; `system` leaves it out
    covariance: Array | None = None  # of the graph's parameters, where they were estimated

    @property
    def state_names(self) -> list[str]:
        return [channel.name for channel in self.states]

    @property
    def parameters(self) -> dict[str, float]:
        return {node.name: float(node.data[0]) for node in self.graph.parameters}

    def with_parameters(self, values: Mapping[str, float]) -> "Plant":
        known = self.parameters
        for name, value in values.items():
            if name not in known:
                raise UserError(f"The plant {self.name} has no parameter {name!r}. {suggest(name, known)}")
            if not isinstance(value, int | float | np.number) or not math.isfinite(value):
                raise UserError(
                    f"The parameter {name} of {self.name} must be a finite number, not {value!r}."
                )
            if value < 0 and name.endswith(("mass_kg", "length_m", "radius_m", "_ohm")):
                raise UserError(f"The parameter {name} of {self.name} cannot be negative, as {value} is.")
        return replace(self, graph=self.graph.with_values(dict(values)))

    def part(self, output: str) -> Graph:
        """One of the graph's outputs, as a function of the states and inputs."""
        given = self.graph.outputs
        defaults = {"smooth": given["derivative"]}
        if self.inputs:
            defaults["command"] = ops.concat(self.graph.inputs)[len(self.states) :]
        return Graph(self.graph.inputs, {output: (defaults | given)[output]}, keep=self.graph.parameters)

    def state_vector(self, values: Mapping[str, float] | None = None) -> Array:
        """The state with these named values, and zero elsewhere."""
        state = np.zeros(len(self.states))
        for name, value in (values or {}).items():
            if name not in self.state_names:
                raise UserError(
                    f"The plant {self.name} has no state {name!r}. {suggest(name, self.state_names)}"
                )
            state[self.state_names.index(name)] = value
        return state

    def substeps(self, dt_s: float) -> int:
        count = max(math.ceil(dt_s / self.max_step_s - 1e-9), 1)
        if count > MAX_SUBSTEPS:
            longest_s = MAX_SUBSTEPS * self.max_step_s
            raise UserError(
                f"A step of {self.name} may last {longest_s:g} s, not {dt_s:g} s. Raise the rate."
            )
        return count

    def advance(self, state: Node, inputs: list[Node], dt_s: float) -> Node:
        """The state after `dt_s` with the inputs held."""
        derivative = self.part("derivative")
        return discretise(lambda x: derivative(x, *inputs), state, dt_s, "rk4", self.substeps(dt_s))

    def system(self, dt_s: float, start: Mapping[str, float] | None = None) -> System:
        """The plant sampled with its inputs held. A step gives the outputs now, then advances its "state"."""
        state = ops.state("state", self.state_vector(start))
        inputs = [ops.input("input", len(self.inputs))] if self.inputs else []
        outputs = {"outputs": self.part("outputs")(state, *inputs)}
        step = Graph(inputs, outputs, {state: self.advance(state, inputs, dt_s)}, self.graph.parameters)
        return self.stored_in(
            System(simplify(step), self.inputs, self.outputs, dt_s, "plant", {}, ("state",))
        )

    def stepper(self, dt_s: float, start: Mapping[str, float] | None = None) -> Stepper:
        return self.system(dt_s, start).stepper()

    def stored_in(self, system: System) -> System:
        """A system that carries this plant into its file, for `Plant.of`."""
        description = {"name": self.name, "max_step_s": self.max_step_s, "delay_s": self.delay_s} | {
            group: [[channel.name, channel.unit] for channel in getattr(self, group)]
            for group in ("states", "inputs", "outputs")
        }
        arrays = {} if self.covariance is None else {"plant_covariance": self.covariance}
        return replace(
            system,
            companions={**system.companions, "plant": self.graph},
            arrays={**system.arrays, **arrays},
            info={**system.info, "plant": description},
        )

    @staticmethod
    def of(system: System) -> "Plant | None":
        """The plant that a model was made from, or a controller designed for, if there is one."""
        if "plant" not in system.companions:
            return None
        info = system.info["plant"]
        states, inputs, outputs = (
            tuple(Channel(*channel) for channel in info[group]) for group in ("states", "inputs", "outputs")
        )
        graph, covariance = system.companions["plant"], system.arrays.get("plant_covariance")
        return Plant(
            info["name"], graph, states, inputs, outputs, info["max_step_s"], info["delay_s"], covariance
        )

    def __repr__(self) -> str:
        return f"<plant {self.name}: {self._signature}>"
