"""Nonlinear functions of past inputs and outputs: a polynomial or an MLP, or a Gaussian process."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from rigloop.models import layers
from rigloop.models.data import Data
from rigloop.models.families.common import (
    LAST_OUTPUTS,
    as_system,
    default,
    input_history,
    output_history,
    window_text,
)
from rigloop.models.families.linear import fit_arx
from rigloop.models.settings import Settings
from rigloop.models.training import Effort, Problem, solve
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.rounding import float32_error

MAX_TERMS = 2000
MOST_ROWS = 200_000
REACH = 2.0  # a polynomial sees each value up to this many times the largest in training, and no more
HORIZON = 500
MOST_ROUNDING = 1.5e-5  # of an output's range; `verify` allows 1e-4, in the worst row of any log


def fit_narx(data: Data, settings: Settings, effort: Effort) -> System:
    """An ARX model plus a nonlinear part, fitted one step ahead and then on its free run.

    The stability penalty falls on the weights through which past outputs reach the nonlinear part. They
    bound the gain that it adds to the loop.
    """
    feedback, delay = max(default(settings.feedback, 3), 1), settings.delay or 0
    history = default(settings.history, feedback)
    arx = fit_arx(data, Settings(history=history, delay=delay, feedback=feedback, penalty=1e-8), effort).graph
    inputs, window = input_history(data, history, delay)
    last, past = output_history(data, feedback)
    linear = (
        arx.by_name["input weights"] @ window + arx.by_name["output weights"] @ past + arx.by_name["bias"]
    )
    if settings.degree:
        extra = _polynomial(data, window, past, settings.degree)
        text = f"polynomial of degree {settings.degree}"
    else:
        widths, kind = settings.layers or (12,), settings.activation or "tanh"
        layers.check_size(window.size + past.size, [*widths, linear.size])
        extra = _network(window, past, linear.size, widths, kind, settings.seed)
        text = f"MLP {'-'.join(map(str, widths))}, {kind}"
    outputs = data.output_scale.undo(linear + extra)
    graph = Graph([inputs], {"outputs": outputs}, {last: outputs})
    prior = {node.name: 1.0 for node in graph.parameters if node.name not in arx.by_name}
    prior["loop weights"] = max(default(settings.penalty, 1.0), 1e-12) ** -0.5

    def problem(start: Graph, one_step: bool) -> Problem:
        return Problem(
            start,
            data.at_most(MOST_ROWS).pieces,
            data.output_scale.gain,
            feedback={LAST_OUTPUTS: range(len(data.outputs))},
            one_step=one_step,
            horizon=HORIZON,
            skip=max(history + delay, feedback),
            prior=prior,
        )

    ahead = solve(problem(graph, True), effort.share(0.3, 25), seed=settings.seed).graph
    # The one-step fit may be a worse start than the linear model.
    free = min(problem(graph, False), problem(ahead, False), key=Problem.loss)
    solution = solve(free, effort.share(1.0, settings.iterations or 60), seed=settings.seed, rate=1e-3)
    summary = [f"window: {window_text(history, delay, feedback)}", f"linear + {text}"]
    return as_system(data, "narx", solution.graph, summary, solution)


def _polynomial(data: Data, window: Node, past: Node, degree: int) -> Node:
    size = window.size + past.size
    if (count := comb(size + degree, degree)) > MAX_TERMS:
        raise UserError(
            f"A polynomial of degree {degree} in {size} values has {count:,} terms; the limit is "
            f"{MAX_TERMS:,}. Lower --degree, --history or --feedback."
        )
    limit = REACH * max(np.abs(np.hstack(piece)).max() for piece in data.scaled())
    values = ops.concat([ops.clip(ops.concat([window, past]), -limit, limit), 1])
    terms = [
        term
        for term in combinations_with_replacement(range(size + 1), degree)
        if term.count(size) < degree - 1
    ]
    total = ops.constant(np.zeros(len(data.outputs)))
    for name, in_loop in (("forward weights", False), ("loop weights", True)):
        if factors := [term for term in terms if any(window.size <= i < size for i in term) == in_loop]:
            products = ops.constant(1)
            for column in np.transpose(factors):
                products = products * values[column]
            total = total + ops.parameter(name, np.zeros(total.size * len(factors))) @ products
    return total


def _network(window: Node, past: Node, size: int, widths: Sequence[int], kind: str, seed: int) -> Node:
    random, (first, *rest) = np.random.default_rng(seed), widths
    loop = ops.parameter("loop weights", random.normal(size=first * past.size) / past.size)
    hidden = layers.activation(kind)(layers.dense(window, first, "layer", random) + loop @ past)
    return layers.mlp(hidden, rest, size, kind, "layer", random, gain=0.0)


def fit_gp(data: Data, settings: Settings, effort: Effort) -> System:
    """A Gaussian process for what a linear model leaves, fitted one step ahead."""
    from rigloop.models.gp import fit_gp_graphs

    feedback, delay = default(settings.feedback, 2), settings.delay or 0
    history = default(settings.history, feedback)
    inputs, window = input_history(data, history, delay)
    last = ops.input(LAST_OUTPUTS, len(data.outputs))
    if feedback:
        window = ops.concat([window, ops.delay(data.output_scale.apply(last), feedback, "output history")])
    tape, skip = Tape(Graph([inputs, last], {"window": window}), lanes=1), max(history + delay, feedback)
    pieces = data.at_most(MOST_ROWS).pieces
    runs = [tape.run([u[None], np.vstack([y[:1], y[:-1]])[None]]).outputs[0, skip:] for u, y in pieces]
    features = np.concatenate(runs)
    targets = data.output_scale.apply(np.concatenate([y[skip:] for _, y in pieces]))
    if len(features) < 4:
        raise UserError(f"The model needs {skip} rows of history, and the recordings are hardly longer.")
    weights = np.linalg.lstsq(np.column_stack([features, np.ones(len(features))]), targets, rcond=1e-6)[0]
    linear = ops.parameter("linear weights", weights[:-1].T) @ window + weights[-1]
    state = output_history(data, 1)[0]
    for process in fit_gp_graphs(features, targets - features @ weights[:-1] - weights[-1], settings.seed):
        step = Graph([inputs, last], {"outputs": data.output_scale.undo(linear + process(window))})
        outputs = step.inline(ops.concat([inputs, state]))[0]["outputs"]
        graph = Graph([inputs], {"outputs": outputs}, {state: outputs} if feedback else {})
        if float32_error(graph, data.widest_stretch) <= MOST_ROUNDING:
            break
    summary = [f"window: {window_text(history, delay, feedback)}", "linear + Gaussian process"]
    return as_system(data, "gp", graph, summary)
