"""A model in continuous time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from rigloop.system.dynamics import Dynamics, Function, Jacobians, Origin, Parameters
from rigloop.system.motion import DynamicModel
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op
from rigloop_codegen.passes.discretise import discretise
from rigloop_codegen.passes.simplify import simplify

STEP_S = 0.0025
MAX_SUBSTEPS = 400
MIDPOINT_REACH = 0.25  # the fastest pole times a step that the midpoint rule follows closely
RK4_REACH = 0.8
SLOW_SAMPLE_S = 0.15
SLOW_REACH = 0.1
SLOW_SUBSTEPS = 4  # at least


@dataclass(frozen=True, eq=False, repr=False)
class Equations(DynamicModel):
    """`graph` takes the states, then the inputs, and gives "derivative" and "outputs".

    A plant with dry friction or a dead band also gives "smooth", its derivative without them, and
    "command", the input that cancels them, so that the plant responds as the smooth one would.
    """

    name: str
    graph: Graph
    states: tuple[Channel, ...]
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    max_step_s: float = STEP_S  # of fixed-step integration
    delay_s: float = 0.0  # identified, from a command to its effect
    covariance: Array | None = None  # of the graph's parameters, where they were estimated
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # of parameters
    exact: tuple[str, ...] = ()  # parameters that are not in doubt

    @property
    def state_names(self) -> list[str]:
        return names_of(self.states)

    @property
    def principal_outputs(self) -> list[str]:
        return [state.name for state in self.states if not state.rate_of]

    @property
    def parameters(self) -> dict[str, float]:
        return {node.name: float(node.data[0]) for node in self.graph.parameters}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        self._parameters.check(values, f"the plant {self.name}")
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
        count = self._long_steps(dt_s) or max(math.ceil(dt_s / self.max_step_s - 1e-9), 1)
        if count > MAX_SUBSTEPS:
            longest_s = MAX_SUBSTEPS * self.max_step_s
            raise UserError(
                f"A step of {self.name} may last {longest_s:g} s, not {dt_s:g} s. Raise the rate."
            )
        return count

    def simulation_substeps(self, dt_s: float) -> int:
        """A long step that suits a planner is unstable at the speeds that a bad controller reaches."""
        return self._long_steps(dt_s) or math.ceil(dt_s / min(self.max_step_s, STEP_S) - 1e-9)

    def _long_steps(self, dt_s: float) -> int:
        """For a slow plant that is sampled slowly, as few as its poles allow. Otherwise 0."""
        if (
            dt_s <= SLOW_SAMPLE_S
            or self.max_step_s < STEP_S
            or dt_s * self._fastest_pole > SLOW_REACH * MAX_SUBSTEPS
        ):
            return 0
        return min(
            max(math.ceil(dt_s * self._fastest_pole / SLOW_REACH), SLOW_SUBSTEPS), math.ceil(dt_s / STEP_S)
        )

    @cached_property
    def _fastest_pole(self) -> float:
        """Over states and inputs of several sizes, and of either sign."""
        points = np.outer([0, 0.1, 1, 10, -0.1, -1], np.ones(self.graph.input_size))
        slopes = Jacobians(self.part("derivative").frozen())(points)[..., : len(self.states)]
        return float(np.abs(np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0))).max())

    def substep(self, dt_s: float) -> Dynamics:
        return replace(self, max_step_s=max(dt_s, self.max_step_s)).dynamics(dt_s)

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        def function(name: str) -> Function:
            graph = simplify(self.part(name).frozen()) if smooth else self.part(name)
            return lambda x, u: graph(x, u) if self.inputs else graph(x)

        derivative = function("smooth" if smooth else "derivative")
        method, substeps = self._cheapest_method(dt_s) if smooth else ("rk4", self.substeps(dt_s))

        def step(x: Node, u: Node) -> Node:
            return discretise(lambda state: derivative(state, u), x, dt_s, method, substeps)

        dynamics = Dynamics(
            step,
            function("outputs"),
            self.states,
            self.inputs,
            self.outputs,
            np.zeros(len(self.states)),
            dt_s,
            Origin.KNOWN if self.covariance is None else Origin.IDENTIFIED,
            self.delay_s,
            Parameters() if smooth else self._parameters,
        )
        return replace(dynamics, command=function("command")) if smooth and self.inputs else dynamics

    @property
    def _parameters(self) -> Parameters:
        return Parameters(self.graph.parameters, self.covariance, self.bounds, self.exact)

    def reach(self, dt_s: float) -> float:
        """The step times the fastest pole of the smooth plant hanging, level and upright."""
        turns = [channel.turn for channel in self.states] + [0] * len(self.inputs)
        slopes = Jacobians(self.part("smooth").frozen())(np.outer([0, 0.25, 0.5], turns))
        poles = np.linalg.eigvals(np.nan_to_num(slopes[..., : len(self.states)], posinf=0, neginf=0))
        return float(np.abs(poles).max() * dt_s)

    def _cheapest_method(self, dt_s: float) -> tuple[str, int]:
        """That follows the plant, since an observer runs it on the device."""
        reach = self.reach(dt_s)
        if reach < MIDPOINT_REACH:
            return "midpoint", 1
        return "rk4", min(int(reach / RK4_REACH) + 1, math.ceil(dt_s / self.max_step_s - 1e-9))

    def __repr__(self) -> str:
        return f"<plant {self.name}: {self._signature}>"


def with_rates(graph: Graph, states: Sequence[Channel]) -> tuple[Channel, ...]:
    """The states, of which each that is another's derivative in these equations says so."""
    leaves = [_element(each) for each in ops.concat(graph.inputs)][: len(states)]
    found = list(states)
    for position, rate in zip(states, graph.outputs["derivative"], strict=True):
        if (element := _element(rate)) in leaves and states[leaves.index(element)] is not position:
            found[leaves.index(element)] = replace(states[leaves.index(element)], rate_of=position.name)
    return tuple(found)


def _element(scalar: Node) -> tuple[Node, int]:
    return (scalar.args[0], int(scalar.data[0])) if scalar.op is Op.GATHER else (scalar, 0)
