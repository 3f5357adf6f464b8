"""Users' own plants, from SymPy expressions or their text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from rigloop.system.equations import STEP_S, with_rates
from rigloop.system.mechanics import Drive, DryFriction, Mechanism
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.passes.simplify import simplify

if TYPE_CHECKING:
    from sympy import Expr

Expression: TypeAlias = "Expr | str | float"
Bounds = Mapping[str, tuple[float, float]]


def plant_from_equations(
    derivatives: Mapping[Expression, Expression],
    inputs: Sequence[Expression] = (),
    parameters: Mapping[Expression, float] | None = None,
    outputs: Mapping[str, Expression] | None = None,
    *,
    name: str = "custom",
    max_step_s: float = STEP_S,
    bounds: Bounds | None = None,
    exact: Sequence[str] = (),
) -> Plant:
    """`derivatives` maps each state to its rate of change. The states are outputs, before any `outputs`.

    `parameters` have their values, and may have `bounds`. Those in `exact`, such as gravity, never vary.
    """
    states, commands = (tuple(Channel(str(symbol)) for symbol in group) for group in (derivatives, inputs))
    leaves = [ops.input(f"x[{i}]") for i in range(len(states) + len(commands))]
    expressions = [*derivatives.values(), *(outputs or {}).values()]
    nodes = _nodes(expressions, _symbols((*states, *commands), leaves, parameters))
    results = {
        "derivative": ops.concat(nodes[: len(states)]),
        "outputs": ops.concat([*leaves[: len(states)], *nodes[len(states) :]]),
    }
    graph = simplify(Graph(leaves, results))
    states = with_rates(graph, states)
    measured = (*states, *map(Channel, outputs or {}))
    return Plant(name, graph, states, commands, measured, max_step_s, bounds=bounds or {}, exact=tuple(exact))


def plant_from_lagrangian(
    lagrangian: Expression,
    coordinates: Sequence[Expression],
    inputs: Mapping[Expression, Sequence[Expression]] | None = None,
    parameters: Mapping[Expression, float] | None = None,
    friction: Sequence[Expression] | None = None,
    dry_friction: Sequence[Expression] | None = None,
    outputs: Mapping[str, Expression] | None = None,
    *,
    name: str = "custom",
    bounds: Bounds | None = None,
    exact: Sequence[str] = (),
) -> Plant:
    """d/dt dL/ddq - dL/dq + friction = forces. The speed of the coordinate `x` is written `dx`.

    `inputs` maps each input to its gain on each coordinate. `friction` and the levels of `dry_friction`
    have an entry for each coordinate. `outputs` follow the states, and may read the acceleration `ddx`.
    `bounds` and `exact` are as for `plant_from_equations`.
    """
    count, inputs = len(coordinates), inputs or {}
    body = Mechanism([Channel(str(q)) for q in coordinates], [Channel(str(u)) for u in inputs])
    rows = [friction or [0] * count, dry_friction or [0] * count, *inputs.values()]
    if any(len(row) != count for row in rows):
        raise UserError(f"Friction and each input's gains need one entry for each of {list(coordinates)}.")
    expressions = [lagrangian, *(entry for row in rows for entry in row)]
    channels = (*body.states, *body.inputs)
    known = _symbols(channels, [*body.q, *body.dq, *body.u], parameters)
    energy, *rest = _nodes(expressions, known)
    losses, levels, *gains = (rest[start : start + count] for start in range(0, len(rest), count))
    dry = [
        DryFriction([float(i == j) for j in range(count)], level)
        for i, level in enumerate(levels)
        if not level.is_constant(0)
    ]
    for taken in sorted({*(outputs or {})} & {each.name for each in body.states}):
        raise UserError(f"The output {taken!r} has the name of a state, which is an output already.")

    def measured(ddq: list[Node]) -> dict[Channel, Node]:
        accelerations = {f"dd{q}": node for q, node in zip(coordinates, ddq, strict=True)}
        nodes = _nodes((outputs or {}).values(), accelerations | known)
        return dict(zip(map(Channel, outputs or {}), nodes, strict=True))

    plant = body.plant(name, energy, [Drive(row) for row in gains], losses, dry, measured)
    return replace(plant, bounds=bounds or {}, exact=tuple(exact))


def _nodes(expressions: Iterable[Expression], known: Mapping[str, Node]) -> list[Node]:
    from rigloop_codegen.frontends.sympy import from_text

    return from_text(expressions, known)


def _symbols(
    channels: Sequence[Channel], leaves: Sequence[Node], parameters: Mapping[Expression, float] | None
) -> dict[str, Node]:
    known = {channel.name: leaf for channel, leaf in zip(channels, leaves, strict=True)}
    known |= {str(symbol): ops.parameter(str(symbol), value) for symbol, value in (parameters or {}).items()}
    if len(known) < len(leaves) + len(parameters or {}):
        raise UserError("Two of a plant's states, inputs and parameters share a name. Rename one.")
    return known
