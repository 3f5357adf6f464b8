"""How often a controller reaches its goal, over the model's uncertainty, noise, delay and starts."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from rigloop.control.objective import Objective
from rigloop.control.sampled import Sampled
from rigloop.system import System
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array

BLOCK = 64  # runs that share a stream of random numbers, so that results do not depend on the workers
MAX_RUNS, MAX_STEPS = 1_000_000, 200_000
EXTRA_DELAY = 0.5  # samples, at most
START_SPREAD = 0.2  # of a channel's tolerance
TILT_ERROR_RAD = 0.02
SETTLED_SHARE = 0.15  # of a run, at its end
KNOWN_PARAMETERS = ("gravity_m_s2",)

Signals = dict[str, Array]  # the time, sensors and actuators of one run


@dataclass(frozen=True)
class Robustness:
    runs: int
    failures: dict[str, int]  # by cause
    nominal: Signals  # of the model as it stands
    worst: Signals  # of the run that ended furthest from the goal

    @property
    def rate(self) -> float:
        return 1 - sum(self.failures.values()) / self.runs

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95 %."""
        z2, p = 1.96**2 / self.runs, self.rate
        reach = math.sqrt(z2 * p * (1 - p) + z2**2 / 4)
        return max((p + z2 / 2 - reach) / (1 + z2), 0), min((p + z2 / 2 + reach) / (1 + z2), 1)

    def as_dict(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "success": self.rate,
            "interval": list(self.interval),
            "failures": self.failures,
        }


def draw_parameters(plant: Plant, uncertainty: float, count: int, rng: np.random.Generator) -> Array:
    """[count, parameter], from the plant's covariance, and each off by a share `uncertainty` besides."""
    values = np.tile(plant.graph.parameter_values, (count, 1))
    if plant.covariance is not None:
        deviations = np.sqrt(np.diag(plant.covariance)) + 1e-150
        correlation = plant.covariance / np.outer(deviations, deviations)
        values += deviations * rng.multivariate_normal(
            0 * deviations, correlation, count, method="eigh", check_valid="ignore"
        )
    doubts = [uncertainty * (name not in KNOWN_PARAMETERS) for name in plant.parameters]
    return np.asarray(values * np.exp(doubts * rng.standard_normal(values.shape)))


def delay_weights(delays: Array, taps: int) -> Array:
    """[run, tap] for delays[run, 1] in samples: a command that arrives within a sample acts for its share."""
    return np.asarray(np.maximum(1 - np.abs(np.arange(taps) - delays), 0))


def judge(objective: Objective, channels: Mapping[str, Array], dt_s: float) -> tuple[Array, Array]:
    """For channels[name][run, row]: how far each run ends from the goal, in tolerances, and why it failed."""
    runs, rows = next(iter(channels.values())).shape
    distance, causes = np.zeros(runs), np.full(runs, "", dtype=object)
    with np.errstate(invalid="ignore", over="ignore"):
        for name in objective.rig.goal:
            errors = objective.errors(name, channels[name][:, -math.ceil(SETTLED_SHARE * rows) :])
            own = np.nan_to_num(np.abs(errors).max(axis=1) / objective.tolerance(name), nan=np.inf)
            causes[own > np.maximum(distance, 1)] = f"{name} misses its goal"
            distance = np.maximum(distance, own)
        for name, values in channels.items():
            if (reading := objective.readings.get(name)) and name in objective.rig.limits:
                ahead = values[:, 1:] + np.diff(values) * (reading.lookahead_s / dt_s)
                outside = ((ahead < reading.low) | (ahead > reading.high)).any(axis=1)
                causes[outside], distance = f"{name} reaches its limit", distance + outside
    return distance, causes


def _truth(model: Plant | System, dt_s: float) -> Sampled:
    """With a plant's dry friction and dead bands, and its parameters left free."""
    sampled = Sampled.of(model, dt_s)
    if not isinstance(model, Plant):
        return sampled
    return replace(sampled, step=lambda x, u: model.advance(x, [u], dt_s), measure=model.part("outputs"))


@dataclass
class _Share:
    """What one worker found."""

    failures: Counter[str] = field(default_factory=Counter)
    furthest: tuple[float, int] = (-1.0, 0)  # the distance from the goal, and the block to break ties
    first: Signals = field(default_factory=dict)
    worst: Signals = field(default_factory=dict)


@dataclass(frozen=True)
class ClosedLoop:
    """A controller against a model, through the rig's sensors and limits."""

    controller: System
    model: Plant | System
    objective: Objective
    start: Array  # the model's state
    delay: float  # samples
    uncertainty: float
    seconds: float

    def monte_carlo(self, runs: int, seed: int = 0, jobs: int = -1) -> Robustness:
        """Run 0 is the model as it stands. Work goes to joblib's backend: threads, unless one is set."""
        if not 0 < runs <= MAX_RUNS or not 2 <= self._steps <= MAX_STEPS:
            raise UserError(
                f"Monte Carlo takes 1 to {MAX_RUNS:,} runs of 2 to {MAX_STEPS:,} steps, not {runs} of "
                f"{self._steps}."
            )
        blocks = [(k, min(BLOCK, runs - k * BLOCK)) for k in range(math.ceil(runs / BLOCK))]
        workers, graph = min(effective_n_jobs(jobs), math.ceil(len(blocks) / 4)), self._graph()
        shares = Parallel(jobs if workers > 1 else 1, prefer="threads")(
            delayed(self._run_blocks)(graph, blocks[k::workers], seed) for k in range(workers)
        )
        failures = sum((share.failures for share in shares), Counter[str]())
        worst = max(shares, key=lambda share: share.furthest).worst
        return Robustness(runs, dict(sorted(failures.items())), shares[0].first, worst)

    @property
    def _dt_s(self) -> float:
        return float(self.controller.dt_s or self.objective.rig.dt_s)

    @property
    def _steps(self) -> int:
        return round(self.seconds / self._dt_s)

    @property
    def _sensors(self) -> list[str]:
        return [name for name in self.model.output_names if name in self.objective.readings]

    def _graph(self) -> Graph:
        """Its per-run parameters are the plant's, the weights of the delayed commands, and sensors' zeros."""
        model, sensors, m = self.model, self._sensors, len(self.model.inputs)
        taps = math.ceil(self.delay + EXTRA_DELAY)
        past = ops.state("past", np.zeros(m * taps))
        readings = [self.objective.readings[name] for name in sensors]
        state, truth = ops.state("truth", self.start), _truth(model, self._dt_s)
        outputs = truth.measure(state, past[:m])
        noise = ops.input("noise", len(sensors))
        true = outputs[[model.output_names.index(name) for name in sensors]]
        seen = (
            true
            + noise * [reading.noise for reading in readings]
            + ops.parameter("sensor zeros", np.zeros(len(sensors)))
        )
        counted = {
            r.name: ops.floor(y * (1 / r.step) + 0.5) * r.step if r.step else y
            for r, y in zip(readings, seen, strict=True)
        }
        fed = ops.concat(counted[name] for name in self.controller.input_names)
        commands, updates = self.controller.graph.frozen(tunables=True).inline(fed, "controller.")
        limits = self.objective.input_limits(model.input_names)
        line = ops.concat([ops.clip(ops.concat(commands.values()), -limits, limits), past])
        acting = ops.matmul(ops.parameter("delay weights", np.zeros(taps + 1)), line, 1, taps + 1, m)
        updates |= {state: truth.step(state, acting), past: line[:-m]}
        kept = model.graph.parameters if isinstance(model, Plant) else ()
        return Graph([noise], {"sensors": true, "actuators": line[:m]}, updates, kept)

    def _run_blocks(self, graph: Graph, blocks: list[tuple[int, int]], seed: int) -> _Share:
        tape, share = Tape(graph, per_lane=[node.name for node in graph.parameters]), _Share()
        time_s = self._dt_s * np.arange(self._steps)
        names = [*self._sensors, *self.model.input_names]
        for block, count in blocks:
            rng = np.random.default_rng([seed, block])
            states, parameters = self._draw(tape.graph, count, rng, nominal_first=block == 0)
            is_noisy = any(self.objective.readings[name].noise for name in self._sensors)
            shape = (self._steps, len(self._sensors), count if is_noisy else 1)
            values = tape.run(rng.standard_normal(shape).transpose(2, 0, 1), states, parameters).outputs
            channels = dict(zip(names, values.transpose(2, 0, 1), strict=True))
            distance, causes = judge(self.objective, channels, self._dt_s)
            share.failures.update(filter(None, causes))
            first, worst = (
                {"time": time_s, **dict(zip(names, values[run].T.copy(), strict=True))}
                for run in (0, distance.argmax())
            )
            share.first = share.first or first
            if (furthest := (float(distance.max()), block)) > share.furthest:
                share.furthest, share.worst = furthest, worst
        return share

    def _draw(
        self, graph: Graph, count: int, rng: np.random.Generator, *, nominal_first: bool
    ) -> tuple[Array, Array]:
        model, objective = self.model, self.objective
        varied = np.ones((count, 1))
        varied[0] = not nominal_first
        states = np.tile(graph.initial_state, (count, 1))
        parameters = np.tile(graph.parameter_values, (count, 1))
        places, gain = spans(graph.parameters), np.ones((count, 1))
        if isinstance(model, Plant):
            drawn = np.where(
                varied, draw_parameters(model, self.uncertainty, count, rng), model.graph.parameter_values
            )
            parameters[:, [places[name].start for name in model.parameters]] = drawn
            spread = [
                START_SPREAD * objective.tolerance(name) if name in objective.rig.goal else 0
                for name in model.state_names
            ]
            states[:, spans(graph.states)["truth"]] += (
                varied * spread * rng.standard_normal((count, len(spread)))
            )
        else:
            gain = np.exp(self.uncertainty * varied * rng.standard_normal((count, 1)))
        delays = self.delay + varied * rng.uniform(0, EXTRA_DELAY, (count, 1))
        parameters[:, places["delay weights"]] = gain * delay_weights(
            delays, graph.by_name["delay weights"].size
        )
        tilts = [TILT_ERROR_RAD * objective.readings[name].drifts for name in self._sensors]
        parameters[:, places["sensor zeros"]] = varied * tilts * rng.standard_normal((count, len(tilts)))
        return states, parameters
