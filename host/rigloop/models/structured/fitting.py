"""Runs a structured model's fit, and reports what it found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from rigloop.logs import LogKeywords, Sources, read_logs
from rigloop.logs.log import require_step
from rigloop.models.data import Data
from rigloop.models.scores import by_output, error_scores
from rigloop.models.training import Effort, Piece, Problem, Solution, solve
from rigloop.system import System
from rigloop.system.records import Validation
from rigloop.system.system import MOST_LISTED_VALUES
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op

POOR_SHARE = 0.5  # a standard error above this share of the value
STOPPING_ROUNDS, PATIENCE = 20, 3


@dataclass(frozen=True)
class Objective:
    weight: float
    huber: float | None

    def __post_init__(self) -> None:
        if not self.weight >= 0 or (self.huber is not None and not self.huber > 0):
            raise UserError("A weight cannot be negative, and huber must be positive.")


def read_splits(
    system: System,
    logs: Sources,
    validation: Sources | float | None,
    test: Sources | float | None,
    options: LogKeywords,
) -> dict[str, Data]:
    """An output that the logs need not hold gets a column of zeros."""
    measured = [name not in system.unmeasured for name in system.output_names]

    def read(sources: Sources) -> Data:
        channels = (*system.inputs, *system.outputs)
        recordings = [log.in_units(channels, "the model") for log in read_logs(sources, **options)]
        for log in recordings:
            if system.dt_s:
                require_step(log, system.dt_s, "the model")
        data = Data.of(recordings, system.input_names, list(compress(system.output_names, measured)))
        widen = np.eye(len(measured))[measured]
        return replace(data, pieces=[Piece(u, y @ widen) for u, y in data.pieces], outputs=system.outputs)

    whole, splits = read(logs), {}
    end = whole.rows
    for name, given in (("test", test), ("validation", validation)):
        if isinstance(given, float):
            start = end - round(given * whole.rows)
            if not 0 < start < end:
                raise UserError(f"{name}={given} leaves no rows for it, or none to train on.")
            splits[name], end = whole.between(start, end), start
        elif given is not None:
            splits[name] = read(given)
    return {"training": whole.between(0, end)} | dict(reversed(splits.items()))


class Fit:
    def __init__(
        self,
        system: System,
        objectives: Sequence[Objective],
        bounds: Mapping[str, tuple[float, float]],
        splits: Mapping[str, Data],
        warmup: int | None,
    ) -> None:
        self._system, self._bounds, self._splits = system, bounds, splits
        self._history = _history_rows(system)
        needed = splits["training"].warmup_rows if system.estimated else 0
        self._warmup = max(self._history, needed) if warmup is None else warmup
        deviations = np.ones(len(objectives))
        measured = splits["training"].output_scale.deviation
        deviations[: len(measured)] = np.where(measured > 0, measured, 1.0)
        self._weights = np.sqrt([objective.weight for objective in objectives]) / deviations
        knees = np.array([objective.huber or np.inf for objective in objectives])
        self._huber = knees * np.where(self._weights, self._weights, 1) if np.isfinite(knees).any() else None

    def run(
        self,
        graph: Graph,
        horizons: Sequence[int | None],
        solver: str | None,
        effort: Effort,
        seed: int,
        *,
        early_stopping: bool,
    ) -> Solution:
        if not horizons or any(horizon is not None and horizon < 1 for horizon in horizons):
            raise UserError(f"A horizon is 1 row or more, or None, not {horizons}.")
        if early_stopping and "validation" not in self._splits:
            raise UserError("Early stopping watches the validation rows. Give validation=.")
        for horizon in horizons[:-1]:
            graph = solve(self._problem(graph, horizon), effort, solver, seed=seed).graph
        if not early_stopping:
            return solve(self._problem(graph, horizons[-1]), effort, solver, seed=seed)
        effort = replace(effort, iterations=max((effort.iterations or 200) // STOPPING_ROUNDS, 1))
        rounds: list[tuple[float, Solution]] = []
        best = 0
        while len(rounds) < min(STOPPING_ROUNDS, best + 1 + PATIENCE):
            solution = solve(self._problem(graph, horizons[-1]), effort, solver, seed=seed + len(rounds))
            graph = solution.graph
            rounds.append((self._problem(graph, horizons[-1], "validation").loss(), solution))
            best = int(np.argmin([loss for loss, _ in rounds]))
        return rounds[best][1]

    def assessed(self, system: System, solution: Solution, *, one_step: bool) -> System:
        values = {node.name: node.data for node in solution.graph.parameters}
        if system.estimated and not system.feedback:
            system = replace(system, misfit=self._misfit(system))
        mode = "one step" if one_step and system.feedback else "free run"
        scores = {name: self._scores(system, data, mode) for name, data in self._splits.items()}
        last = "validation" if "validation" in scores else next(reversed(scores))
        poor = [name for name, errors in solution.errors.items() if _is_poor(name, values[name], errors)]
        info = {
            **system.info,
            "summary": parameter_lines(values, solution.errors),
            "solver": solution.solver,
            "losses": solution.losses,
            "values": {
                name: _plain(value) for name, value in values.items() if value.size <= MOST_LISTED_VALUES
            },
            "standard_errors": {
                n: _plain(e) for n, e in solution.errors.items() if e.size <= MOST_LISTED_VALUES
            },
            "scores": {"mode": mode, "rows": last, "outputs": scores[last], "splits": scores},
            "warmup_rows": self._warmup,
            "warnings": [
                f"The data determine {name!r} poorly. Fix it, or record more motion." for name in poor
            ],
        }
        typical = self._splits["training"].calibration if system.inputs else None
        return replace(system, info=info, calibration=typical, validation=Validation(self._warmup))

    def _problem(self, graph: Graph, horizon: int | None, split: str = "training") -> Problem:
        names, added = self._system.output_names, graph.output_size - len(self._system.outputs)
        pieces = self._splits[split].pieces
        unmeasured = self._system.unmeasured
        return Problem(
            graph,
            [Piece(u, np.pad(y, ((0, 0), (0, added)))) for u, y in pieces] if added else pieces,
            self._weights,
            feedback={
                s: [names.index(n)] for s, (n,) in self._system.feedback.items() if n not in unmeasured
            },
            one_step=horizon == 1,
            estimated=self._system.estimated,
            horizon=None if horizon == 1 else horizon,
            skip=self._history,
            huber=self._huber,
            bounds=self._bounds,
            network=[node.name for node in graph.parameters if _is_layer(node.name)],
        )

    def _misfit(self, system: System) -> Graph:
        graph, measured = system.graph.frozen(), ops.input("measured outputs", len(system.outputs))
        errors = (ops.concat(graph.outputs.values()) - measured) * self._weights[: measured.size]
        return Graph([*graph.inputs, measured], {"errors": errors}, graph.updates)

    def _scores(self, system: System, data: Data, mode: str) -> dict[str, dict[str, float]]:
        warmup = self._warmup
        pieces = [piece for piece in data.pieces if len(piece.inputs) > warmup]
        if not pieces:
            raise UserError(f"No recording is longer than the warm-up of {warmup} rows. Lower warmup=.")
        is_set = bool(system.feedback or system.estimated)
        runs = [
            system.one_step(u, y)
            if mode == "one step"
            else system.simulate(u, y[:warmup] if is_set else None)
            for u, y in pieces
        ]
        found = error_scores(
            *(np.concatenate([x[warmup:] for x in each]) for each in ([y for _, y in pieces], runs))
        )
        scores = by_output(system.output_names, found)
        return {name: each for name, each in scores.items() if name not in system.unmeasured}


def parameter_lines(values: Mapping[str, Array], errors: Mapping[str, Array]) -> str:
    def line(name: str, value: Array) -> str:
        if value.size > MOST_LISTED_VALUES or _is_layer(name):
            return f"{name}: {value.size} weights"
        spreads = [f" ± {error:.2g}" for error in errors[name]] if name in errors else [""] * value.size
        return f"{name} = " + ", ".join(f"{v:.9g}{spread}" for v, spread in zip(value, spreads, strict=True))

    return "\n".join(line(name, value) for name, value in values.items())


def _history_rows(system: System) -> int:
    """How many earlier rows the outputs read, other than through hidden states."""
    depth: dict[Node, int] = {}
    for node in system.graph.nodes:
        own = node.size // node.args[0].size - 1 if node.op is Op.DELAY else int(node.name in system.feedback)
        depth[node] = own + max((depth[arg] for arg in node.args), default=0)
    return max(depth.values())


def _is_layer(name: str) -> bool:
    """A network's weights stand in for each other, so that one alone means nothing."""
    return name.endswith((".weights", ".bias")) and name.count(".") > 1


def _is_poor(name: str, values: Array, errors: Array) -> bool:
    return not _is_layer(name) and bool(np.linalg.norm(errors) > POOR_SHARE * np.linalg.norm(values))


def _plain(values: Array) -> Any:
    return values.item() if values.size == 1 else values.tolist()
