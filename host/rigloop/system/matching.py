"""A model in the names and units of the channels that it is connected to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.system.dynamics import Dynamics, Origin
from rigloop.system.motion import DynamicModel
from rigloop.system.system import System
from rigloop.units import SAME, Conversion, conversion, match
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


def converted(values: Node, conversions: Sequence[Conversion]) -> Node:
    gains = [each.gain for each in conversions]
    offsets = [each.offset for each in conversions]
    return values * gains + offsets if conversions else values


def connected(system: System, owner: str, inputs: Sequence[Channel], outputs: Sequence[Channel]) -> System:
    """The system with these channels of a rig in the places of its own."""
    into = [match(a, "The rig", b, owner) for a, b in zip(inputs, system.inputs, strict=True)]
    out_of = [match(a, "the model", b, "the rig") for a, b in zip(system.outputs, outputs, strict=True)]
    if {*into, *out_of} <= {SAME}:
        return system
    leaves = [ops.input("the rig's values", len(inputs))] if inputs else []
    results, updates = system.graph.inline(converted(leaves[0], into) if leaves else None)
    graph = Graph(leaves, {"outputs": converted(ops.concat(results.values()), out_of)}, updates)
    return replace(system, graph=graph, inputs=tuple(inputs), outputs=tuple(outputs))


@dataclass(frozen=True)
class Matched(DynamicModel):
    """A model with a rig's channels: `names` renames its own, and each takes the unit of its namesake."""

    model: DynamicModel
    names: Mapping[str, str]
    channels: Mapping[str, Channel]  # the rig's

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(map(self._counterpart, self.model.inputs)))
        object.__setattr__(self, "outputs", tuple(map(self._counterpart, self.model.outputs)))

    @property
    def own_step_s(self) -> float | None:
        return self.model.own_step_s

    def simulation_substeps(self, dt_s: float) -> int:
        return self.model.simulation_substeps(dt_s)

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        own = self.model.dynamics(dt_s, smooth=smooth)
        is_physical = own.origin is not Origin.FITTED
        states = tuple(map(self._counterpart, own.states)) if is_physical else own.states
        # A known plant's command is whatever its parameter for the gain makes of it.
        of_inputs = self._conversions(own.inputs, self.inputs, is_strict=own.origin is not Origin.KNOWN)
        of_outputs = self._conversions(own.outputs, self.outputs, is_strict=True)
        of_states = self._conversions(own.states, states, is_strict=True)

        def theirs(x: Node, u: Node) -> tuple[Node, Node]:
            return converted(x, [c.inverse for c in of_states]), converted(u, [c.inverse for c in of_inputs])

        return replace(
            own,
            step=lambda x, u: converted(own.step(*theirs(x, u)), of_states),
            measure=lambda x, u: converted(own.measure(*theirs(x, u)), of_outputs),
            command=lambda x, u: converted(own.command(*theirs(x, u)), of_inputs),
            states=states,
            inputs=self.inputs,
            outputs=self.outputs,
            default_state=np.array([c(float(x)) for c, x in zip(of_states, own.default_state, strict=True)]),
        )

    def _counterpart(self, own: Channel) -> Channel:
        name = self.names.get(own.name, own.name)
        rate_of = self.names.get(own.rate_of, own.rate_of)
        found = self.channels.get(name, replace(own, name=name))
        return replace(found, rate_of=found.rate_of or rate_of)

    @staticmethod
    def _conversions(own: Sequence[Channel], rigs: Sequence[Channel], *, is_strict: bool) -> list[Conversion]:
        pairs = zip(own, rigs, strict=True)
        if is_strict:
            return [match(a, "The model", b, "the rig") for a, b in pairs]
        return [conversion(a.unit, b.unit) or SAME for a, b in pairs]


@dataclass(frozen=True)
class StandIn(DynamicModel):
    """A design's model in the place of the rig, with an output for every sensor.

    A sensor that the model lacks reads 0, unless the model has its speed: encoders count positions.
    """

    model: Matched
    sensors: Sequence[Channel]
    start: Array
    delay_s: float

    @property
    def own_step_s(self) -> float | None:
        return self.model.own_step_s

    def simulation_substeps(self, dt_s: float) -> int:
        return self.model.simulation_substeps(dt_s)

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        own = self.model.dynamics(dt_s, smooth=smooth).started(self.start, self.delay_s)
        missing = [sensor for sensor in self.sensors if sensor.name not in own.output_names]
        if not missing:
            return own
        n = len(own.states)
        rates = np.array(
            [[each.rate_of == name for each in own.outputs] for name in names_of(missing)], float
        )

        def step(x: Node, u: Node) -> Node:
            following = own.step(x[:n], u)
            return ops.concat([following, x[n:] + (dt_s * rates) @ own.measure(following, u)])

        return replace(
            own,
            step=step,
            measure=lambda x, u: ops.concat([own.measure(x[:n], u), x[n:]]),
            states=(*own.states, *missing),
            outputs=(*own.outputs, *missing),
            default_state=np.append(own.default_state, np.zeros(len(missing))),
        )
