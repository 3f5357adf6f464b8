"""Each output is the position of a mass, with friction and gravity or a spring, behind a lagging actuator.

    r+ = r + pace (u - r)                                 the actuator, in a model of order 3
    free = v + W [curve(r), v, |v|, stiffness(q), 1]      all forces but dry friction
    v+ = free - clip(free, -dry, dry)                     which holds the mass while it can
    q+ = q + v+

A few weights with a meaning carry over from a log under feedback to an open loop, as a network's do not.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from rigloop.models.data import Data, Scale
from rigloop.models.families.common import as_system, default, input_history, window_text
from rigloop.models.families.statespace import MOST_ROWS, POSITION, START_ROWS, misfit_of
from rigloop.models.settings import Settings
from rigloop.models.training import Effort, Problem, Solution, solve
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

SPEED = "speed"
ACTUATOR = "actuator"
WINDOWS = (2, 6, 18, 54)  # half widths in rows, over which a first estimate averages the forces
PACES = (0.5, 0.15, 0.04)  # first guesses of the actuator's
HORIZONS = (2, 8)  # of the first free runs, in the rows that the outputs take to move
LAST_HORIZON = 40  # longer runs of an integrator would fit the luck of its drift
PLAINEST: dict[str, Any] = {"integrate": True, "order": 2, "degree": 1}
ADDITIONS: list[tuple[str, Any]] = [
    ("integrate", False),
    ("degree", 2),
    ("order", 3),
    ("degree", 2),
    ("degree", 3),
]
TOP_SPEED = 30.0  # deviations; far beyond the log, fitted friction may have any sign
WORTHWHILE = 0.6  # of the loss
BENDS = (0.2, 1.5)  # radians to a deviation of an output, at first


def fit_mechanical(data: Data, settings: Settings, effort: Effort) -> System:
    """From the plainest structure on. One that the settings leave open is added if it clearly helps."""
    if default(settings.order, 2) not in (2, 3) or default(settings.degree, 1) > 3:
        raise UserError("mechanical takes --order 2, or 3 for an actuator that lags, and a --degree up to 3.")
    iterations = settings.iterations or 25
    sample = data.at_most(START_ROWS // 2)
    plainest = {name: value for name, value in PLAINEST.items() if name not in settings.given()}
    mass = _Mass.of(data, replace(settings, **plainest))
    best = mass.first_fit(sample, effort.share(0.15, iterations))
    for name, value in ADDITIONS:
        if name not in settings.given() and getattr(mass.settings, name) != value and effort.seconds_left > 0:
            other = replace(mass, settings=replace(mass.settings, **{name: value}))
            fit = other.first_fit(sample, effort.share(0.2, iterations))
            if fit.losses[-1] < WORTHWHILE * best.losses[-1]:
                mass = other
                best = fit
    problem = mass.problem(best.graph, data.at_most(MOST_ROWS), LAST_HORIZON * mass.moving_rows)
    solution = solve(problem, effort.share(1.0, iterations), "lm")
    start = solution.starts[0] * data.starts_at_rest
    places = spans([solution.graph.by_name[name] for name in mass.hidden])
    graph = solution.graph.with_values({name: start[place] for name, place in places.items()})
    misfit = misfit_of(problem, solution, data)
    return as_system(data, "mechanical", graph, mass.summary, solution, estimated=mass.hidden, misfit=misfit)


@dataclass(frozen=True)
class _Mass:
    """Positions and speeds are in their deviations, and `step` is the usual change of a position in a row."""

    data: Data
    settings: Settings
    step: Array

    @staticmethod
    def of(data: Data, settings: Settings) -> "_Mass":
        steps = Scale.of([np.diff(y, axis=0) for _, y in data.scaled()])
        return _Mass(data, settings, np.maximum(steps.deviation, 1e-9))

    @property
    def hidden(self) -> tuple[str, ...]:
        position = POSITION if self.settings.integrate else "deflection"
        return (position, SPEED, ACTUATOR) if self.settings.order == 3 else (position, SPEED)

    @property
    def moving_rows(self) -> int:
        return int(np.clip(1 / self.step.max(), 4, 100))

    @property
    def summary(self) -> list[str]:
        settings = self.settings
        curve = f"a polynomial of degree {settings.degree} in " * (settings.degree != 1)
        return [
            "a mass for each output, with friction" + " and gravity or a spring" * (not settings.integrate),
            f"force: {curve}{window_text(0, settings.delay or 0)}"
            + ", through a lag" * (settings.order == 3),
        ]

    def first_fit(self, sample: Data, effort: Effort) -> Solution:
        """From the best of a few regressions on the forces, through ever longer free runs."""
        longest = max(len(u) for u, _ in sample.pieces)
        windows = [each for each in WINDOWS if 8 * each < longest] or WINDOWS[:1]
        guesses = product(windows, PACES if self.settings.order == 3 else [1.0])
        problems = (self.problem(self.regressed(sample, *each), sample, self.moving_rows) for each in guesses)
        graph = min(problems, key=Problem.loss).graph
        for share, horizon in zip((0.5, 1.0), HORIZONS, strict=True):
            problem = self.problem(graph, sample, horizon * self.moving_rows)
            solution = solve(problem, effort.share(share, effort.iterations), "lm")
            graph = solution.graph
        return solution

    def graph(self, weights: Array, dry: Array, pace: float) -> Graph:
        position, speed = (ops.state(name, np.zeros(len(self.step))) for name in self.hidden[:2])
        inputs, terms, updates = self._terms(position, speed, pace)
        free = speed + self.step * (ops.parameter("forces", weights) @ terms)
        grip = self.step * ops.parameter("dry friction", dry)
        following = ops.clip(free - ops.clip(free, -grip, grip), -TOP_SPEED, TOP_SPEED)
        # The share of the old speed stands for a delay, or a lead, of less than a row.
        mean = following + ops.parameter("lateness", np.zeros(len(dry))) * (speed - following)
        updates |= {position: position + self.step * mean, speed: following}
        return Graph([inputs], {"outputs": self.data.output_scale.undo(position)}, updates)

    def regressed(self, sample: Data, window: int, pace: float) -> Graph:
        """Both sides of the force balance pass the same window, so that noise is not differentiated."""
        position, speed = (ops.input(name, len(self.step)) for name in self.hidden[:2])
        inputs, terms, updates = self._terms(position, speed, pace)
        tape = Tape(Graph([inputs, position, speed], {"terms": terms}, updates), lanes=1)
        tables = []
        for u, y in (piece for piece in sample.pieces if len(piece.inputs) > 4 * window + 2):
            q = self.data.output_scale.apply(y)
            v = np.diff(q, axis=0, prepend=q[:1]) / self.step
            smooth = _averaged(v, max(window // 3, 1))
            forces = tape.run([u[None], q[None], smooth[None]]).outputs[0]
            change = np.diff(v, axis=0, append=v[-1:]) / self.step
            tables.append(
                _averaged(np.hstack([forces, -np.sign(smooth), change]), window)[window + 1 : -window - 1]
            )
        forces, signs, changes = np.hsplit(np.vstack(tables), [terms.size, terms.size + len(self.step)])
        rows = [
            np.linalg.lstsq(np.column_stack([forces, sign]), change, rcond=1e-4)[0]
            for sign, change in zip(signs.T, changes.T, strict=True)
        ]
        return self.graph(np.array(rows)[:, :-1], np.array(rows)[:, -1].clip(0), pace)

    def problem(self, graph: Graph, data: Data, horizon: int) -> Problem:
        """Each run starts from the measured position and speed."""
        bounds = {"dry friction": (0, np.inf), "pace": (1e-3, 1), "lateness": (-1, 2)}
        problem = Problem(
            graph,
            data.pieces,
            self.data.output_scale.gain,
            estimated=self.hidden,
            horizon=horizon,
            bounds=bounds,
        )
        places = spans(problem.core.states)
        for start, (piece, rows) in zip(problem.starts, problem.segments, strict=True):
            first, second = self.data.output_scale.apply(
                data.pieces[piece].outputs[[max(rows.start - 1, 0), rows.start]]
            )
            start[places[self.hidden[0]]] = second
            start[places[SPEED]] = (second - first) / self.step
        return problem

    def _terms(self, position: Node, speed: Node, pace: float) -> tuple[Node, Node, dict[Node, Node]]:
        """The graph's input, what the forces are linear in, and the actuator's update."""
        data = self.data
        inputs, drive = input_history(data, 0, self.settings.delay or 0)
        updates = {}
        if self.settings.order == 3:
            lagged = ops.state(ACTUATOR, np.zeros(drive.size))
            drive = updates[lagged] = lagged + ops.parameter("pace", np.full(drive.size, pace)) * (
                drive - lagged
            )
        terms = [drive, speed, abs(speed), ops.constant(1)]
        if self.settings.degree != 1:  # a thrust goes as the square, and keeps its sign
            unshifted = drive + data.input_scale.mean * data.input_scale.gain
            terms += [unshifted * abs(unshifted), speed * abs(speed)]
        if self.settings.degree == 3:
            terms += [drive * drive, drive * drive * drive]
        if not self.settings.integrate:
            angle = ops.parameter("bend", data.output_scale.deviation.clip(*BENDS)) * position
            terms += [position, ops.sin(angle), ops.cos(angle)]
        return inputs, ops.concat(terms), updates


def _averaged(values: Array, half_width: int) -> Array:
    window = np.hanning(2 * half_width + 1)
    return np.column_stack([np.convolve(column, window / window.sum(), "same") for column in values.T])
