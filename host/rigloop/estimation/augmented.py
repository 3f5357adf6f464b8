"""A model as a filter runs it: cheap, and with parameters, loads and biases as further states."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from rigloop.estimation.scalars import scalars
from rigloop.system.dynamics import Dynamics, Origin
from rigloop.system.equations import Equations
from rigloop.system.motion import DynamicModel
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, in_order, rewrite
from rigloop_codegen.node import Node

EULER_REACH = 0.1  # the fastest pole times the step


def with_parameter_states(equations: Equations, names: Sequence[str]) -> Equations:
    """Each further state is a parameter's change, as a share of its value in the model."""
    known = equations.parameters
    for name in names:
        if name not in known:
            raise UserError(
                f"There is no parameter {name!r} in the plant {equations.name}. {suggest(name, known)}"
            )
        if not known[name]:
            raise UserError(
                f"The parameter {name} is 0, so its size is not known. Give a rough one with --set."
            )
    n = len(equations.states)
    values = ops.input("states and inputs", n + len(names) + len(equations.inputs))
    own = values[[*range(n), *range(n + len(names), values.size)]]
    results = equations.graph.inline(own)[0]
    varying = {
        equations.graph.by_name[name]: known[name] * (1 + values[n + i]) for i, name in enumerate(names)
    }
    results = dict(zip(results, rewrite([*results.values()], varying), strict=True))
    for key in results.keys() & {"derivative", "smooth"}:
        results[key] = ops.concat([results[key], np.zeros(len(names))])
    return replace(
        equations, graph=Graph([values], results), states=(*equations.states, *map(Channel, names))
    )


def undriven(equations: Equations) -> Equations:
    """With its inputs at 0."""
    x = ops.input("states", len(equations.states))
    results = equations.graph.inline(ops.concat([x, np.zeros(len(equations.inputs))]))[0]
    results.pop("command", None)
    return replace(equations, graph=Graph([x], results), inputs=())


class ByEuler(Equations):
    """The same equations, in one step of Euler's where that has the slopes to within a few per cent."""

    @staticmethod
    def of(equations: Equations) -> "ByEuler":
        return ByEuler(**{each.name: getattr(equations, each.name) for each in fields(equations)})

    def _cheapest_method(self, dt_s: float) -> tuple[str, int]:
        return ("euler", 1) if self.reach(dt_s) < EULER_REACH else super()._cheapest_method(dt_s)


def for_filter(
    model: DynamicModel, dt_s: float, parameters: int, loads: Sequence[str], biases: Sequence[str]
) -> Dynamics:
    """The model's states, of which the last are its `parameters`; then a load for each of these actuators,
    in its unit; and a bias for each of these sensors.
    """
    smooth = model.dynamics(dt_s, smooth=True)
    n = len(smooth.states)
    loaded = [smooth.input_names.index(name) for name in loads]
    biased = [smooth.output_names.index(name) for name in biases]
    offsets = [Channel(f"{smooth.inputs[i].name}_load", smooth.inputs[i].unit) for i in loaded]
    offsets += [Channel(f"{smooth.outputs[i].name}_bias", smooth.outputs[i].unit) for i in biased]

    probe = ops.constant(np.full(smooth.input_size, 0.3))
    is_curved = not np.allclose(smooth.command(ops.constant(smooth.default_state), probe).data, probe.data)

    def spread(x: Node, first: int, places: list[int], size: int) -> Node:
        return ops.concat(x[first + places.index(i)] if i in places else 0 for i in range(size))

    def step(x: Node, u: Node) -> Node:
        load = spread(x, n, loaded, smooth.input_size)
        if smooth.origin is not Origin.FITTED:
            moved = smooth.step(x[:n], _felt(smooth, x[:n], u, parameters) + load)
        elif not is_curved:
            moved = smooth.step(x[:n], u + load)
        else:  # a load does not pass the drive's curve
            pushed = smooth.step(x[:n], load) - smooth.step(x[:n], 0 * load)
            moved = model.dynamics(dt_s).frozen().step(x[:n], u) + pushed
        return ops.concat([moved, *([x[n:]] if offsets else [])])

    return replace(
        smooth,
        step=step,
        measure=lambda x, u: (
            smooth.measure(x[:n], u) + spread(x, n + len(loads), biased, len(smooth.outputs))
        ),
        states=(*smooth.states, *offsets),
        default_state=np.append(smooth.default_state, np.zeros(len(offsets))),
    )


def _felt(smooth: Dynamics, x: Node, u: Node, parameters: int) -> Node:
    """The drive, less what dry friction and a dead band take of it.

    Friction's slope at rest is all but infinite, so it enters the Jacobian only for those of the last
    `parameters` states that act in no other way.
    """
    if not smooth.inputs:
        return u
    n = x.size - parameters
    moved = smooth.linearise(smooth.default_state + 0.1, np.full(u.size, 0.1)).a[:n]
    still = ops.concat(
        each if i >= n and not moved[:, i].any() else ops.clip_gradient(each, 0) for i, each in enumerate(x)
    )
    full = np.array([max(-each.low, each.high) if each.is_bounded else 0 for each in smooth.inputs])
    # `command` adds friction + dead band to a large drive, and friction - dead band to its opposite.
    least, most = (smooth.command(still, ops.constant(end)) - end for end in (-full, full))
    return u - ops.clip(u, least, most)


def unseen(dynamics: Dynamics, sensors: Sequence[str], kept: int) -> list[int]:
    """The states on which no sensor will ever depend. It is a mistake if one of the last `kept` is."""
    n = len(dynamics.states)
    x = [ops.input(f"x {i}") for i in range(n)]
    u = ops.input("u", dynamics.input_size)
    following = scalars(dynamics.step(ops.concat(x), u), x)
    pending = scalars(dynamics.measuring(sensors).measure(ops.concat(x), u), x)
    seen: set[int] = set()
    while pending:
        read = set(in_order(pending))
        new = {i for i in range(n) if x[i] in read} - seen
        seen |= new
        pending = [following[i] for i in new]
    for i in sorted(set(range(n - kept, n)) - seen):
        raise UserError(
            f"No sensor depends on {dynamics.states[i].name}, so it cannot be estimated. Leave it out."
        )
    return [i for i in range(n) if i not in seen]
