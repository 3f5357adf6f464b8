"""From a log's leading rows to a model's state."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array

ITERATIONS = 20
WEAKEST_DIRECTION = 1e-6  # relative; directions that the rows see less than this keep their default


def with_forcing(graph: Graph, feedback: Mapping[str, list[int]]) -> Graph:
    """With a further input: the measured outputs, then whether they are fed back in place of its own."""
    if not feedback:
        return graph
    forcing, updates = (
        ops.input("measured outputs, and whether they count", graph.output_size + 1),
        dict(graph.updates),
    )
    for name, columns in feedback.items():
        state = graph.by_name[name]
        updates[state] = ops.select(forcing[-1], forcing[np.array(columns)], updates[state])
    return Graph([*graph.inputs, forcing], graph.outputs, updates)


def warm_up(
    tape: Tape,
    inputs: Array,
    measured: Array,
    feedback: Mapping[str, list[int]],
    estimated: Sequence[str],
    misfit: Tape | None = None,
) -> tuple[Array, Array]:
    """The outputs over the rows, and the state after them. See `System` for the two kinds of state.

    The tape runs the graph from `with_forcing`.
    """
    forcing = np.column_stack([measured, np.ones(len(measured))])
    places, start = spans(tape.graph.states), tape.graph.initial_state
    hidden = _elements(tape, estimated)
    for name, columns in feedback.items():
        start[places[name]] = measured[0, columns]

    def run(guesses: Array, rows: int) -> tuple[Array, Array]:
        state = np.tile(start, (len(guesses), 1))
        state[:, hidden] = guesses
        result = tape.run([inputs[None, :rows], *([forcing[None, :rows]] if feedback else [])], state)
        return result.outputs, result.state

    def errors(guesses: Array, rows: int) -> Array:
        if misfit is None:
            return np.reshape(run(guesses, rows)[0] - measured[:rows], (len(guesses), -1))
        state = np.tile(misfit.graph.initial_state, (len(guesses), 1))
        state[:, _elements(misfit, estimated)] = guesses
        return misfit.run([inputs[None, :rows], measured[None, :rows]], state).outputs.reshape(len(state), -1)

    # A growing horizon keeps each fit near its optimum, even for a chaotic system. A short horizon can also
    # mislead, with states that it hardly sees, so the default state competes each time.
    guess, rows = start[hidden], 0
    while hidden and rows < len(inputs):
        rows = min(max(4 * rows, 1), len(inputs))
        starts = np.array([guess, start[hidden]])
        best = starts[np.argmin(_costs(errors(starts, rows)))]
        guess = _least_squares(errors, best, rows)
    outputs, state = run(guess[None], len(inputs))
    return outputs[0], state[0]


def _elements(tape: Tape, states: Sequence[str]) -> list[int]:
    places = spans(tape.graph.states)
    return [i for name in states for i in range(places[name].start, places[name].stop)]


def _costs(errors: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        costs: Array = np.square(errors).sum(axis=1)
    return np.nan_to_num(costs, nan=np.inf, posinf=np.inf)


def _least_squares(errors: Callable[[Array, int], Array], guess: Array, rows: int) -> Array:
    """Gauss-Newton. The differences are one batch, and so is the line search."""
    fractions = np.array([[0.0], [1.0], [0.3], [0.1], [0.01]])
    for _ in range(ITERATIONS):
        steps = 1e-6 * (1 + np.abs(guess))
        batch = errors(guess + np.vstack([np.zeros_like(guess), np.diag(steps)]), rows)
        slopes = (batch[1:] - batch[0]) / steps[:, None]
        if not np.isfinite(slopes).all():
            break
        trials = guess - fractions * np.linalg.lstsq(slopes.T, batch[0], rcond=WEAKEST_DIRECTION)[0]
        costs = _costs(errors(trials, rows))
        guess = trials[np.argmin(costs)]
        if costs.min() > (1 - 1e-6) * costs[0]:
            break
    return guess
