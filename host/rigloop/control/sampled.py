"""Any model with a state, in the one form that design works on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rigloop.control.linear import Linear
from rigloop.system import System
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.channels import channels_of
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, flat_values, rewrite, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op
from rigloop_codegen.passes.delays import expand_delays
from rigloop_codegen.passes.discretise import discretise
from rigloop_codegen.passes.simplify import simplify, without_unused_states

MAX_STATES = 600
MIDPOINT_REACH, RK4_REACH = 0.25, 0.8  # the fastest pole times a step that each method follows closely
NUDGE = 1e-6

Function = Callable[[Node, Node], Node]


@dataclass(frozen=True, eq=False)
class Sampled:
    """Functions of the state and the inputs, as builders of nodes.

    `step` leaves dry friction and dead bands out, and `command` gives the input that makes up for them.
    """

    step: Function
    measure: Function
    command: Function
    default_state: Array
    states: list[str]
    inputs: list[str]
    outputs: list[str]
    dt_s: float

    @staticmethod
    def of(model: Plant | System, dt_s: float) -> "Sampled":
        return _from_plant(model, dt_s) if isinstance(model, Plant) else _from_system(model)

    def __call__(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """The next states and the outputs, for rows of states and inputs."""
        values = self._tape.map(np.hstack([states, inputs]))
        return values[:, : len(self.states)], values[:, len(self.states) :]

    def jacobians(self, states: Array, inputs: Array) -> Array:
        """[row, next states and outputs, states and inputs]"""
        return jacobians(self._tape, np.hstack([states, inputs]))

    def linear(self, state: Array, inputs: Array) -> Linear:
        slopes, n = self.jacobians(state[None], inputs[None])[0], len(state)
        return Linear(slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:], self.dt_s)

    def measuring(self, outputs: Sequence[str]) -> "Sampled":
        picked = [self.outputs.index(name) for name in outputs]
        return replace(self, measure=lambda x, u: self.measure(x, u)[picked], outputs=list(outputs))

    def without(self, dropped: Sequence[int]) -> "Sampled":
        """With some states, on which no other depends, left at their defaults."""
        kept = [i for i in range(len(self.states)) if i not in dropped]

        def whole(x: Node) -> Node:
            return ops.concat(
                x[kept.index(i)] if i in kept else value for i, value in enumerate(self.default_state)
            )

        return replace(
            self,
            step=lambda x, u: self.step(whole(x), u)[kept],
            measure=lambda x, u: self.measure(whole(x), u),
            command=lambda x, u: self.command(whole(x), u),
            default_state=self.default_state[kept],
            states=[self.states[i] for i in kept],
        )

    def delayed(self, samples: float, least_taps: int = 0) -> "Sampled":
        """With past inputs as further states, newest first. The outputs see the last input, not the next."""
        n, m, taps = len(self.states), len(self.inputs), max(math.ceil(samples), least_taps)
        if not taps:
            return self
        if n + m * taps > MAX_STATES:
            raise UserError(
                f"A delay of {taps} samples takes the model past {MAX_STATES} states. Lower the rate."
            )

        def step(x: Node, u: Node) -> Node:
            line = ops.split(ops.concat([u, x[n:]]), [m] * (taps + 1))
            whole, share = int(samples), samples % 1
            acting = line[whole] + share * (line[whole + 1] - line[whole]) if share else line[whole]
            return ops.concat([self.step(x[:n], acting), *line[:-1]])

        return replace(
            self,
            step=step,
            measure=lambda x, u: self.measure(x[:n], x[n : n + m]),
            command=lambda x, u: self.command(x[:n], u),
            default_state=np.append(self.default_state, np.zeros(m * taps)),
            states=self.states + [f"{name} {k + 1} ago" for k in range(taps) for name in self.inputs],
        )

    @cached_property
    def _tape(self) -> Tape:
        x, u = ops.input("x", len(self.states)), ops.input("u", len(self.inputs))
        return Tape(Graph([x, u], {"next": self.step(x, u), "outputs": self.measure(x, u)}))


def jacobians(tape: Tape, points: Array) -> Array:
    """[point, output, input] of a graph without state, by central differences in one batch."""
    count, size = points.shape
    nudges = NUDGE * (1 + np.abs(points).max(axis=0))
    moved = points.T[:, None, None] + np.array([1, -1])[:, None, None] * np.diag(nudges)[:, None, :, None]
    values = tape.map(moved.reshape(size, -1).T).T.reshape(-1, 2, size, count)
    return np.ascontiguousarray(((values[:, 0] - values[:, 1]) / (2 * nudges[:, None])).transpose(2, 0, 1))


def _from_plant(plant: Plant, dt_s: float) -> Sampled:
    """With the cheapest integration that follows the plant, since the observer runs it on the device."""
    smooth, measure, command = (
        simplify(plant.part(name).frozen()) for name in ("smooth", "outputs", "command")
    )
    n, m = len(plant.states), len(plant.inputs)
    poses = np.outer([0, np.pi / 2, np.pi], [channel.unit == "rad" for channel in plant.states] + [0] * m)
    slopes = np.nan_to_num(jacobians(Tape(smooth), poses)[..., :n])
    reach = np.abs(np.linalg.eigvals(slopes)).max() * dt_s
    method = "midpoint" if reach < MIDPOINT_REACH else "rk4"
    substeps = min(int(reach / RK4_REACH) + 1, plant.substeps(dt_s))

    def step(x: Node, u: Node) -> Node:
        return discretise(lambda state: smooth(state, u), x, dt_s, method, substeps)

    return Sampled(
        step, measure, command, np.zeros(n), plant.state_names, plant.input_names, plant.output_names, dt_s
    )


def _from_system(system: System) -> Sampled:
    graph = without_unused_states(expand_delays(system.graph.frozen(tunables=True)))
    # A state that is set once, such as the flag of a filled delay line, is as good as a constant.
    fixed = {state: update for state, update in graph.updates.items() if update.op is Op.CONSTANT}
    states = [state for state in graph.states if state not in fixed]
    names = [channel.name for channel in channels_of(states)]
    if not 0 < len(names) <= MAX_STATES or not system.dt_s:
        raise UserError(
            f"design needs a model with a sample time and 1 to {MAX_STATES} states, and this one has "
            f"{len(names)}. Fit one with --model ss, or use discover."
        )

    def function(roots: list[Node]) -> Function:
        def build(x: Node, u: Node) -> Node:
            leaves = {
                graph.by_name[name]: whole[span]
                for whole, group in ((x, states), (u, graph.inputs))
                for name, span in spans(group).items()
            }
            return ops.concat(rewrite(roots, fixed | leaves))

        return build

    step = function([graph.updates[state] for state in states])
    measure = function(list(graph.outputs.values()))
    return Sampled(
        step,
        measure,
        lambda x, u: u,
        flat_values(states),
        names,
        system.input_names,
        system.output_names,
        system.dt_s,
    )
