"""State-space models, fitted on their free run: `ss`, and `nlss`, which adds one learnt hidden layer.

With z = [x, scaled inputs] and h = activation(V z + c):

    [(next x - x) / pace, scaled outputs] = M z + b + W h

The states are white, and `pace` is how far each usually moves in a step, so all weights are of order 1.
"""

from dataclasses import replace

import numpy as np

from rigloop.models import layers
from rigloop.models.data import Data, Scale
from rigloop.models.families.common import as_system, default, input_history, window_text
from rigloop.models.families.subspace import subspace
from rigloop.models.lagged import whitening
from rigloop.models.settings import Settings
from rigloop.models.training import Effort, Piece, Problem, Solution, solve
from rigloop.models.training.levenberg import correlation_rows
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

STATE, POSITION = "x", "position"
START_ROWS = 16_000  # enough to find a linear model, or the basin of a nonlinear one
MOST_ROWS = 400_000  # more add nothing to a few hundred parameters
DEPTHS = (0, 10, 40)  # rows of past and future for the subspace starts, beyond the fewest that will do
HORIZON, LONGEST_HORIZON = 1000, 25_000  # rows of a free run in training
COASTING = 2.0  # times the loss of short runs, beyond which their fitted starts do the work
FRICTION_STEEPNESS = 20.0
FIRST_HORIZON = 30
START_SPREAD = 2.0  # of a white state, at the start of a recording


def integrates(system: System) -> bool:
    """Whether its outputs are sums, which keep any error that they have once made."""
    return any(state.endswith(POSITION) for state in system.estimated)


def fit_ss(data: Data, settings: Settings, effort: Effort) -> System:
    """The best of a few subspace starts, refined."""
    order, sample = default(settings.order, 4), data.at_most(START_ROWS)
    pieces = sample.scaled()
    if settings.integrate:
        steps = _step_scale(sample)
        pieces = [
            Piece(u[:-1], steps.apply(np.diff(y, axis=0)))
            for (u, _), (_, y) in zip(pieces, sample.pieces, strict=True)
        ]
    if delay := settings.delay or 0:
        pieces = [Piece(u[:-delay], y[delay:]) for u, y in pieces]
    fewest = -(-order // len(data.outputs)) + 1
    most = min(
        max(len(u) for u, _ in pieces) // 4, sample.rows // (8 * (len(data.inputs) + len(data.outputs)))
    )
    if fewest > most:
        raise UserError(
            f"{data.rows} rows are too few for {order} states. Lower --order, or record for longer."
        )
    trials = []
    for depth in sorted({min(fewest + extra, most) for extra in DEPTHS}):
        graph = _linear_graph(sample, settings, subspace(pieces, order, depth), pieces)
        trials.append(solve(_problem(graph, sample, settings), effort.share(0.2, 4), "lm"))
    best = min(trials, key=lambda solution: solution.losses[-1])
    return _refined_linear(best.graph, data, settings, effort.share(1.0, settings.iterations or 20))


def fit_nlss(data: Data, settings: Settings, effort: Effort) -> System:
    linear = fit_ss(data.at_most(START_ROWS), replace(settings, iterations=None), effort.share(0.2))
    return grow(linear, data, settings, effort)


def grow(linear: System, data: Data, settings: Settings, effort: Effort) -> System:
    """From a linear model to an `nlss`. In a long run a wrong frequency slips by whole swings, and the fit
    is stuck, so short runs come first.
    """
    system = with_hidden_layer(linear, data, settings)
    iterations = effort.iterations or settings.iterations or 100
    if data.rows > 3 * HORIZON:  # in a short record, so many free starts would take what the weights need
        first = _problem(system.graph, data.at_most(START_ROWS), settings, FIRST_HORIZON)
        system = replace(system, graph=solve(first, effort.share(0.3, iterations // 3 + 1)).graph)
    return refine(system, data, settings, effort)


def refine(system: System, data: Data, settings: Settings, effort: Effort) -> System:
    """Goes on fitting a state-space model, perhaps to other rows."""
    effort = effort.share(1.0, effort.iterations or settings.iterations or 100)
    if system.kind == "ss":
        return _refined_linear(system.graph, data, settings, effort)
    # An integrator's drift shows only in long runs, which need a good start from short ones.
    graph = system.graph
    whole = bool(settings.integrate) and _is_long(data)
    if whole:
        effort = effort.share(1.0, -(-(effort.iterations or 0) // 2))
        graph = solve(_problem(graph, data, settings), effort.share(0.4, effort.iterations)).graph
    return _refined(graph, system.kind, data, settings, effort, whole=whole)[0]


def with_hidden_layer(linear: System, data: Data, settings: Settings) -> System:
    """An `nlss` that starts as the same function as this `ss`."""
    graph, random = linear.graph, np.random.default_rng(settings.seed)
    old, matrix = graph.by_name["b"], graph.by_name["M"]
    z = next(node.args[1] for node in graph.nodes if matrix in node.args)
    order, width = graph.by_name[STATE].size, (settings.layers or (8,))[0]
    directions = random.normal(size=(width, z.size)) / np.sqrt(z.size)
    offsets = random.uniform(-1, 1, width)
    # The prior pulls the layer towards this random start, and so keeps it from fading away.
    hidden = (directions + ops.parameter("V", 0 * directions)) @ z + (
        offsets + ops.parameter("c", 0 * offsets)
    )
    hidden = layers.activation(settings.activation or "tanh")(hidden)
    if settings.integrate:  # dry friction: a steep unit on each speed
        speeds = matrix.data.reshape(-1, z.size)[order:] * (np.arange(z.size) < order)
        rest = old.data[order:] + _step_scale(data).mean * _step_scale(data).gain
        steep = ops.parameter("friction.direction", speeds) @ z + ops.parameter("friction.offset", rest)
        hidden = ops.concat([hidden, ops.tanh(FRICTION_STEEPNESS * steep)])
    new = ops.parameter("b", old.data) + ops.parameter("W", np.zeros(old.size * hidden.size)) @ hidden
    anchored = matrix.data + ops.parameter("change of M", np.zeros(matrix.size))
    return replace(linear, graph=graph.rewritten({old: new, matrix: anchored}), kind="nlss")


def _step_scale(data: Data) -> Scale:
    return Scale.of([np.diff(y, axis=0) for _, y in data.pieces])


def _linear_graph(data: Data, settings: Settings, matrix: Array, pieces: list[Piece]) -> Graph:
    """The model [[A, B], [C, D]] in the form above."""
    order = len(matrix) - len(data.outputs)
    u, x = ops.input("u", len(data.inputs)), ops.state(STATE, np.zeros(order))
    tape = Tape(Graph([u], {"x": x}, {x: matrix[:order] @ ops.concat([x, u])}), lanes=1)
    states = [tape.run(inputs[None]).outputs[0] for inputs, _ in pieces if len(inputs)]
    white = whitening(states, 1e-9)
    pace = np.maximum(Scale.of([np.diff(run @ white.T, axis=0) for run in states]).deviation, 1e-4)
    matrix = matrix.copy()
    matrix[:order] = white @ matrix[:order]
    matrix[:, :order] = matrix[:, :order] @ np.linalg.inv(white)
    matrix[:order] = (matrix[:order] - np.eye(order, matrix.shape[1])) / pace[:, None]

    inputs, scaled = input_history(data, 0, settings.delay or 0)
    result = ops.parameter("M", matrix) @ ops.concat([x, scaled]) + ops.parameter("b", np.zeros(len(matrix)))
    updates: dict[Node, Node] = {x: x + pace * result[:order]}
    outputs = result[order:]
    if settings.integrate:
        position = ops.state(POSITION, np.zeros(len(data.outputs)))
        updates[position] = position + _step_scale(data).undo(outputs) * data.output_scale.gain
        outputs = position
    outputs = data.output_scale.undo(outputs)
    return Graph([inputs], {"outputs": ops.clip(outputs, *data.stops) if data.stops else outputs}, updates)


def _problem(graph: Graph, data: Data, settings: Settings, horizon: int | None = None) -> Problem:
    spread = default(settings.penalty, 1.0) ** -0.5 if settings.penalty != 0 else np.inf
    return Problem(
        graph,
        data.at_most(MOST_ROWS).pieces,
        data.output_scale.gain,
        estimated=_hidden_states(graph),
        horizon=horizon or max(HORIZON, min(data.rows, MOST_ROWS) // 32),
        prior={"V": spread, "c": spread, "W": 0.5 * spread, "change of M": 0.5 * spread, STATE: START_SPREAD},
        dtype=np.float32,
    )


def _hidden_states(graph: Graph) -> tuple[str, ...]:
    return tuple(name for name in (STATE, POSITION) if name in graph.by_name)


def _is_long(data: Data) -> bool:
    return max(len(u) for u, _ in data.pieces) > 2 * HORIZON


def _refined_linear(graph: Graph, data: Data, settings: Settings, effort: Effort) -> System:
    """Short runs reward a mode that never dies, since their fitted starts can aim it. Whole runs do not."""

    def whole_loss(system: System) -> float:
        return data.output_scale.mean_square(data.whole_runs(system)[1])

    short, short_loss = _refined(graph, "ss", data, settings, effort)
    if settings.integrate or not (data.is_smooth and _is_long(data)):
        return short
    loss = whole_loss(short)
    if loss < COASTING * short_loss:
        return short
    whole, _ = _refined(short.graph, "ss", data, settings, effort, whole=True)
    return short if loss < whole_loss(whole) else whole


def _refined(
    graph: Graph, kind: str, data: Data, settings: Settings, effort: Effort, *, whole: bool = False
) -> tuple[System, float]:
    """With its loss."""
    problem = _problem(graph, data, settings, LONGEST_HORIZON if whole else None)
    solution = solve(problem, effort)
    order, learnt = graph.by_name[STATE].size, " + W h" if kind == "nlss" else ""
    summary = [f"z = [x ({order} states), scaled {window_text(0, settings.delay or 0)}]"]
    if learnt:
        summary.append(f"h = {settings.activation or 'tanh'}(V z + c), {graph.by_name['c'].size} units")
    summary.append(
        f"[change of x, {'change of ' * bool(settings.integrate)}scaled outputs] = M z + b{learnt}"
    )
    misfit = misfit_of(problem, solution, data)
    firsts = [i for i, (_, rows) in enumerate(problem.segments) if rows.start == 0]
    start = solution.starts[firsts].mean(axis=0) * (data.starts_at_rest and data.rows <= MOST_ROWS)
    graph = solution.graph.with_values(
        dict(zip(_hidden_states(graph), np.split(start, [order]), strict=False))
    )
    system = as_system(data, kind, graph, summary, solution, estimated=_hidden_states(graph), misfit=misfit)
    return system, solution.losses[-1]


def misfit_of(problem: Problem, solution: Solution, data: Data) -> Graph:
    """What a warm-up minimises: the errors over their usual size, and a white first state over its own."""
    starts = problem.starts.copy()
    starts[:, problem.estimated] = solution.starts
    residuals = problem.residuals(solution.graph.parameter_values, starts)
    graph = solution.graph.frozen()
    noise = np.sqrt(solution.losses[-1] * min(correlation_rows(residuals), data.warmup_rows)) + 1e-9
    measured, first = ops.input("measured", len(data.outputs)), ops.state("is first", 1)
    errors = (graph.outputs["outputs"] - measured) * (data.output_scale.gain / noise)
    prior = first * graph.by_name.get(STATE, 0) / START_SPREAD
    return Graph([*graph.inputs, measured], {"errors": errors, "prior": prior}, {**graph.updates, first: 0})
