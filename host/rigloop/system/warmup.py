"""From a log's leading rows to a model's state."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from rigloop.system.newton import gauss_newton, squares
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.tangents import with_tangents

LANES = 8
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


class WarmUp:
    """Runs a graph over measured rows. See `System` for the two kinds of state, and for `misfit`."""

    def __init__(
        self, tape: Tape, feedback: Mapping[str, list[int]], estimated: Sequence[str], misfit: Graph | None
    ) -> None:
        """`tape` runs the graph from `with_forcing`."""
        self._tape = tape
        self._feedback = feedback
        self._estimated = estimated
        self._misfit = misfit

    def __call__(self, inputs: Array, measured: Array, *, estimate: bool = True) -> tuple[Array, Array]:
        """The outputs over the rows, and the state after them."""
        tape = self._tape
        start = tape.graph.initial_state
        for name, columns in self._feedback.items():
            start[spans(tape.graph.states)[name]] = measured[0, columns]
        forcing = [measured, np.ones((len(measured), 1))] if self._feedback else []
        rows = np.hstack([inputs, *forcing])
        if estimate and self._estimated:
            if self._misfit:
                found = self._search(np.hstack([inputs, measured]), None, self._judge.graph.initial_state)
            else:
                found = self._search(rows, measured, start)
            start[_elements(tape.graph, self._estimated)] = found
        run = tape.run(rows[None], start)
        return run.outputs[0], run.state[0]

    @cached_property
    def _judge(self) -> Tape:
        return Tape(self._misfit, lanes=LANES) if self._misfit else self._tape

    @cached_property
    def _tangents(self) -> Tape:
        return Tape(with_tangents(self._judge.graph, of_inputs=False), lanes=LANES)

    def _search(self, rows: Array, targets: Array | None, start: Array) -> Array:
        """The hidden states with which the judge's outputs come nearest to the targets, or to 0."""
        hidden = _elements(self._judge.graph, self._estimated)
        directions = np.eye(len(start))[hidden]

        def states(guesses: Array) -> Array:
            whole = np.tile(start, (len(guesses), 1))
            whole[:, hidden] = guesses
            return whole

        def residuals(guesses: Array, count: int) -> Array:
            outputs = self._judge.run(rows[None, :count], states(guesses)).outputs
            return np.reshape(outputs if targets is None else outputs - targets[:count], (len(guesses), -1))

        def jacobian(guess: Array, count: int) -> Array:
            seeded = np.hstack([states(np.tile(guess, (len(hidden), 1))), directions])
            return self._tangents.run(rows[None, :count], seeded).outputs.reshape(len(hidden), -1).T

        # A growing horizon keeps each fit near its optimum, even for a chaotic system. A short horizon can
        # also mislead, with states that it hardly sees, so the default state competes each time.
        guess = start[hidden]
        count = 0
        while count < len(rows):
            count = min(max(4 * count, 1), len(rows))
            rivals = np.array([guess, start[hidden]])
            best = rivals[squares(residuals(rivals, count)).argmin()]
            guess = gauss_newton(
                partial(residuals, count=count), partial(jacobian, count=count), best, WEAKEST_DIRECTION
            )
        return guess


def _elements(graph: Graph, states: Sequence[str]) -> list[int]:
    places = spans(graph.states)
    return [i for name in states for i in range(places[name].start, places[name].stop)]
