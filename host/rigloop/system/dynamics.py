"""The one form in which anything that moves is designed for, learnt on and simulated."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property

import numpy as np

from rigloop.system.delay import tap
from rigloop.system.linear import Linear
from rigloop.system.newton import gauss_newton
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, flat_values, rewrite, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.tangents import with_tangents

GOAL_WEIGHT = 1e-3  # in a trim, against being at rest: a goal is typed, and may miss the equilibrium a little
PUSHES = (0.15, 0.4, 0.8)

Function = Callable[[Node, Node], Node]  # of the state and the inputs


class HasChannels:
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]

    @property
    def input_names(self) -> list[str]:
        return names_of(self.inputs)

    @property
    def output_names(self) -> list[str]:
        return names_of(self.outputs)

    @property
    def _signature(self) -> str:
        return f"{', '.join(self.input_names)} -> {', '.join(self.output_names)}"


class Origin(StrEnum):
    KNOWN = auto()  # equations that somebody wrote down, of the physical rig
    IDENTIFIED = auto()  # equations whose parameters came from logs
    FITTED = auto()  # a black box, whose states mean nothing


@dataclass(frozen=True, eq=False)
class Parameters:
    """The numbers of a model that may be wrong."""

    nodes: tuple[Node, ...] = ()
    covariance: Array | None = None  # where they were estimated
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    exact: tuple[str, ...] = ()  # such as gravity
    draws: Array | None = None  # [count, size]: plausible values, in the place of a covariance

    @property
    def values(self) -> Array:
        return flat_values(self.nodes)

    @property
    def is_free(self) -> Array:
        """Whether each may be off by a share of itself."""
        free = [value != 0 and node.name not in self.exact for node in self.nodes for value in node.data]
        return np.array(free, dtype=bool)

    def check(self, values: Mapping[str, float], owner: str) -> None:
        """Refuses a value that no parameter can take."""
        known = [node.name for node in self.nodes]
        for name, value in values.items():
            if name not in known:
                raise UserError(f"There is no parameter {name!r} in {owner}. {suggest(name, known)}")
            if not isinstance(value, int | float | np.number) or not math.isfinite(value):
                raise UserError(f"The parameter {name} of {owner} must be a finite number, not {value!r}.")
            low, high = self.bounds.get(name, (-math.inf, math.inf))
            if not low <= value <= high:
                rule = (
                    "cannot be negative" if (low, high) == (0, math.inf) else f"lies from {low:g} to {high:g}"
                )
                raise UserError(f"The parameter {name} of {owner} {rule}, and {value} was given.")


@dataclass(frozen=True, eq=False)
class Dynamics(HasChannels):
    """x+ = step(x, u) and y = measure(x, u), as builders of nodes.

    `command` gives the input that makes up for what `step` leaves out, such as dry friction. A model with no
    input takes one and ignores it. A random model reads standard normal values from the input `noise`.
    """

    step: Function
    measure: Function
    states: tuple[Channel, ...]
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    default_state: Array
    dt_s: float
    origin: Origin
    delay_s: float = 0.0  # from a command to its effect; `step` leaves it out
    parameters: Parameters = field(default_factory=Parameters)
    command: Function = lambda x, u: u
    noise: Node | None = None

    @property
    def state_names(self) -> list[str]:
        return names_of(self.states)

    @property
    def input_size(self) -> int:
        return max(len(self.inputs), 1)

    def posed(self, values: Mapping[str, float]) -> Array:
        """The default state, but for the states that are named."""
        pairs = zip(self.state_names, self.default_state, strict=True)
        return np.array([values.get(name, default) for name, default in pairs])

    def started(self, state: Array, delay_s: float) -> "Dynamics":
        """From a state of the smooth form, which may lack the last few."""
        return replace(
            self, default_state=np.append(state, self.default_state[len(state) :]), delay_s=delay_s
        )

    def __call__(self, states: Array, inputs: Array) -> tuple[Array, Array]:
        """The next states and the outputs, for rows of states and inputs."""
        following, outputs = np.hsplit(self._tape.map(self._points(states, inputs)), [len(self.states)])
        return following, outputs

    def jacobians(self, states: Array, inputs: Array) -> Array:
        """[row, next states and outputs, states and inputs], exactly."""
        return self._jacobians(self._points(states, inputs))[..., : len(self.states) + len(self.inputs)]

    def linearise(self, state: Array, inputs: Array) -> Linear:
        return self._linear(self.jacobians(state[None], inputs[None])[0])

    def linearise_moving(self, state: Array, inputs: Array, sizes: Array) -> Linear:
        """A black box with dry friction is stuck at rest, where no input has a slope. Then this is the mean
        of its forms once it is pushed either way, by a share of `sizes`.
        """
        linear = self.linearise(state, inputs)
        for share in PUSHES if self.origin is Origin.FITTED else ():
            if linear.is_driven:
                break
            states = np.array([state, state])
            pushes = inputs + share * np.outer([1, -1], sizes)
            for _ in state:
                states = self(states, pushes)[0]
            linear = self._linear(self.jacobians(states, pushes).mean(axis=0))
        return linear

    def _linear(self, slopes: Array) -> Linear:
        n = len(self.states)
        return Linear(slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:], self.dt_s)

    def trim(
        self, wanted: Mapping[str, float], scales: Mapping[str, float], guess: Array
    ) -> tuple[Array, Array]:
        """The state and inputs at rest that come nearest to the `wanted` outputs.

        `scales` are the errors of those outputs that count alike, and `guess` is of the inputs.
        """
        n = len(self.states)
        names = [name for name in wanted if name in self.output_names]
        rows = [*range(n), *(n + self.output_names.index(name) for name in names)]
        first = np.append(self.posed(wanted), guess)
        # A black box's states have any scale, and a steep equation would drown the goal.
        steepest = np.nan_to_num(np.abs(self.jacobians(first[None, :n], first[None, n:])[0, :n])).max(axis=1)
        of_rest = 1 / (self.dt_s * np.maximum(steepest, 1))
        weights = np.append(of_rest, [GOAL_WEIGHT / scales[name] for name in names])
        targets = [wanted[name] for name in names]

        def residuals(points: Array) -> Array:
            values = np.hstack(self(points[:, :n], points[:, n:]))[:, rows]
            values[:, :n] -= points[:, :n]
            values[:, n:] -= targets
            return np.asarray(values * weights)

        def jacobian(point: Array) -> Array:
            slopes = self.jacobians(point[None, :n], point[None, n:])[0, rows]
            slopes[:n, :n] -= np.eye(n)
            return np.asarray(np.nan_to_num(slopes) * weights[:, None])

        point = gauss_newton(residuals, jacobian, first, 1e-10)
        return point[:n], point[n:]

    def settled(self, values: Mapping[str, float]) -> Array:
        """As `posed`, but that hidden lags, such as a heater's core, have settled there with no input."""
        state = self.posed(values)
        positions = {channel.rate_of for channel in self.states}
        lags = [
            i for i, c in enumerate(self.states) if not (c.name in values or c.rate_of or c.name in positions)
        ]
        if not lags:
            return state

        def at(points: Array) -> tuple[Array, Array]:
            states = np.tile(state, (len(points), 1))
            states[:, lags] = points
            return states, np.zeros((len(points), len(self.inputs)))

        def residuals(points: Array) -> Array:
            return np.asarray(self(*at(points))[0][:, lags] - points)

        def jacobian(point: Array) -> Array:
            return np.asarray(self.jacobians(*at(point[None]))[0][np.ix_(lags, lags)] - np.eye(len(lags)))

        state[lags] = gauss_newton(residuals, jacobian, state[lags], 1e-10)
        return state

    def frozen(self, values: Array | None = None) -> "Dynamics":
        """With its parameters as constants: their own values, or these."""
        nodes = self.parameters.nodes
        flat = self.parameters.values if values is None else values
        constants = {node: ops.constant(flat[spans(nodes)[node.name]]) for node in nodes}
        x = ops.input("x", len(self.states))
        u = ops.input("u", self.input_size)
        step, measure = (
            Graph([x, u], {"value": rewrite([each(x, u)], constants)[0]})
            for each in (self.step, self.measure)
        )
        return replace(self, step=step, measure=measure, parameters=Parameters())

    def measuring(self, names: Sequence[str]) -> "Dynamics":
        """With just these outputs."""
        picked = [self.output_names.index(name) for name in names]
        outputs = tuple(self.outputs[i] for i in picked)
        return replace(self, measure=lambda x, u: self.measure(x, u)[picked], outputs=outputs)

    def without(self, dropped: Sequence[int]) -> "Dynamics":
        """With some states, on which no other depends, left at their defaults."""
        if not dropped:
            return self
        kept = [i for i in range(len(self.states)) if i not in dropped]
        order = np.argsort([*kept, *dropped])

        def whole(x: Node) -> Node:
            return ops.concat([x, self.default_state[list(dropped)]])[order]

        return replace(
            self,
            step=lambda x, u: self.step(whole(x), u)[kept],
            measure=lambda x, u: self.measure(whole(x), u),
            command=lambda x, u: self.command(whole(x), u),
            default_state=self.default_state[kept],
            states=tuple(self.states[i] for i in kept),
        )

    def with_delay_states(self, samples: float, least_taps: int = 0) -> "Dynamics":
        """With past inputs as further states, newest first. The outputs see the last input, not the next."""
        n = len(self.states)
        m = len(self.inputs)
        taps = max(math.ceil(samples), least_taps)
        if not taps:
            return self

        def step(x: Node, u: Node) -> Node:
            line = ops.concat([u, x[n:]])
            return ops.concat([self.step(x[:n], tap(line, m, samples)), line[:-m]])

        past = [Channel(f"{each.name} {k + 1} ago", each.unit) for k in range(taps) for each in self.inputs]
        return replace(
            self,
            step=step,
            measure=lambda x, u: self.measure(x[:n], x[n : n + m]),
            command=lambda x, u: self.command(x[:n], u),
            default_state=np.append(self.default_state, np.zeros(m * taps)),
            states=(*self.states, *past),
            delay_s=0.0,
        )

    def _points(self, states: Array, inputs: Array) -> Array:
        return np.hstack([states, inputs if self.inputs else np.zeros((len(states), 1))])

    @cached_property
    def _graph(self) -> Graph:
        x = ops.input("x", len(self.states))
        u = ops.input("u", self.input_size)
        graph = Graph([x, u], {"next": self.step(x, u), "outputs": self.measure(x, u)})
        return graph.frozen(tunables=True)

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self._graph)

    @cached_property
    def _jacobians(self) -> "Jacobians":
        return Jacobians(self._graph)


class Jacobians:
    """The exact Jacobian of a graph without state, at many points at once."""

    def __init__(self, graph: Graph) -> None:
        self._tape = Tape(with_tangents(graph, of_inputs=True))
        self._directions = np.eye(graph.input_size)

    def __call__(self, points: Array) -> Array:
        """[point, output, input]"""
        if len(points) < len(self._directions):  # whichever are more fill the lanes
            slopes = self._tape.run([points[None], self._directions[:, None]]).outputs.transpose(1, 2, 0)
        else:
            slopes = self._tape.run([points[:, None], self._directions[None]]).outputs.transpose(0, 2, 1)
        return np.ascontiguousarray(slopes)
