"""How often a controller reaches its goal, over the model's uncertainty, noise, delay and starts."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from rigloop.loop import closed, envelope
from rigloop.loop.task import Task
from rigloop.loop.uncertainty import SPREAD, draw_model
from rigloop.system import System
from rigloop.system.dynamics import Origin, Parameters
from rigloop.system.matching import Matched
from rigloop.system.records import Design
from rigloop_codegen.backends.tape import Run, Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array

BLOCK = 64  # runs that share a stream of random numbers, so that results do not depend on the workers
MAX_RUNS = 1_000_000
MAX_STEPS = 200_000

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
        z2 = 1.96**2 / self.runs
        p = self.rate
        reach = math.sqrt(z2 * p * (1 - p) + z2**2 / 4)
        return max((p + z2 / 2 - reach) / (1 + z2), 0), min((p + z2 / 2 + reach) / (1 + z2), 1)

    def as_dict(self) -> dict[str, object]:
        return {
            "runs": self.runs,
            "success": self.rate,
            "interval": list(self.interval),
            "failures": self.failures,
        }


def design_of(controller: System) -> Design:
    if not controller.design:
        raise UserError(
            "This controller carries no model, since design did not make it. Name a plant in [simulation]."
        )
    return controller.design


def monte_carlo(controller: System, task: Task, runs: int, seed: int = 0, jobs: int = -1) -> Robustness:
    """Against the model that the controller carries. Run 0 is that model as it stands.

    Work goes to joblib's backend: threads, unless one is set.
    """
    trials = Trials.of(controller, task)
    if not 0 < runs <= MAX_RUNS or not 2 <= trials.steps <= MAX_STEPS:
        raise UserError(
            f"Monte Carlo takes 1 to {MAX_RUNS:,} runs of 2 to {MAX_STEPS:,} steps, not {runs} of "
            f"{trials.steps}."
        )
    blocks = [(k, min(BLOCK, runs - k * BLOCK)) for k in range(math.ceil(runs / BLOCK))]
    workers = min(effective_n_jobs(jobs), math.ceil(len(blocks) / 4))
    shares = Parallel(jobs if workers > 1 else 1, prefer="threads")(
        delayed(trials.run)(blocks[k::workers], seed) for k in range(workers)
    )
    failures = sum((share.failures for share in shares), Counter[str]())
    worst = max(shares, key=lambda share: share.furthest).worst
    return Robustness(runs, dict(sorted(failures.items())), shares[0].first, worst)


@dataclass
class _Share:
    """What one worker found."""

    failures: Counter[str] = field(default_factory=Counter)
    furthest: tuple[float, int] = (-1.0, 0)  # the distance from the goal, and the block to break ties
    first: Signals = field(default_factory=dict)
    worst: Signals = field(default_factory=dict)


@dataclass(frozen=True)
class Trials:
    """The closed loop, and all that a worker needs to draw its runs and judge them."""

    graph: Graph
    task: Task  # with the sensors that the model has
    actuators: list[str]
    unsensed: list[str]  # constrained outputs and states that no sensor reads
    watched: list[str]  # by the guard
    parameters: Parameters
    uncertainty: float
    start_spread: Array
    dt_s: float
    steps: int

    @staticmethod
    def of(controller: System, task: Task) -> "Trials":
        design = design_of(controller)
        dt_s = controller.dt_s or task.tick_s
        dynamics = Matched(design.model, design.names, task.channels).dynamics(dt_s)
        dynamics = dynamics.started(design.start, design.delay_s)
        for name in [*controller.input_names, *dynamics.input_names]:
            if name not in task.channels:
                raise UserError(f"The controller uses {name!r}, which the rig lacks. Give its own rig.")
        task = task.sensing([name for name in dynamics.output_names if name in task.names])
        loop = closed.close(dynamics, task.sensors, controller, SPREAD.lateness)
        shown = {name: loop.outputs[name] for name in ("values", "commands")}
        envelope.check_names(task, dynamics)
        every = envelope.quantities(dynamics, loop.by_name[closed.TRUTH], loop.outputs["last commands"])
        unsensed = [name for name in task.envelope if name not in [*task.names, *dynamics.input_names]]
        shown |= {f"unsensed {name}": every[name] for name in unsensed}
        posed = {} if dynamics.origin is Origin.FITTED else task.goal
        spread = [
            SPREAD.start * task.tolerance(name) if name in posed else 0 for name in dynamics.state_names
        ]
        return Trials(
            Graph(loop.inputs, shown, loop.updates, dynamics.parameters.nodes),
            task,
            dynamics.input_names,
            unsensed,
            closed.watched_names(controller),
            dynamics.parameters,
            design.uncertainty,
            np.array(spread),
            dt_s,
            round(design.seconds / dt_s),
        )

    @property
    def _names(self) -> list[str]:
        """Of the graph's outputs."""
        return [*self.task.names, *self.actuators, *self.unsensed]

    def run(self, blocks: list[tuple[int, int]], seed: int) -> _Share:
        tape = Tape(self.graph, per_lane=[node.name for node in self.parameters.nodes])
        is_noisy = any(sensor.noise for sensor in self.task.sensors)
        share = _Share()
        for block, count in blocks:
            rng = np.random.default_rng([seed, block])
            states, parameters = self.draw(tape.graph, count, rng)
            if block == 0:
                states[0] = tape.graph.initial_state
                parameters[0] = self.parameters.values
            noise = rng.standard_normal((self.steps, len(self.task.sensors), count if is_noisy else 1))
            run = tape.run(noise.transpose(2, 0, 1), states, parameters)
            distances, causes = self._judge(run, tape.graph)
            share.failures.update(filter(None, causes))
            share.first = share.first or self._signals(run, 0)
            if (furthest := (float(distances.max()), block)) > share.furthest:
                share.furthest = furthest
                share.worst = self._signals(run, int(distances.argmax()))
        return share

    def draw(self, graph: Graph, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each run's first state, and its parameters."""
        places = spans(graph.states)
        tilts = [SPREAD.tilt_rad * sensor.drifts for sensor in self.task.sensors]
        parameters, gains = draw_model(self.parameters, self.uncertainty, count, rng)
        states = np.tile(graph.initial_state, (count, 1))
        states[:, places[closed.DRIVE_GAIN]] = gains[:, None]
        states[:, places[closed.TRUTH]] += self.start_spread * rng.standard_normal(
            (count, len(self.start_spread))
        )
        states[:, places[closed.LATENESS]] = rng.uniform(0, SPREAD.lateness, (count, 1))
        states[:, places[closed.ZERO_ERRORS]] = tilts * rng.standard_normal((count, len(tilts)))
        return states, parameters

    def _judge(self, run: Run, graph: Graph) -> tuple[Array, Array]:
        distances, causes = self.task.judge(
            dict(zip(self.task.names, run["values"].transpose(2, 0, 1), strict=True))
        )
        signals = dict(zip(self._names, run.outputs.transpose(2, 0, 1), strict=True))
        times_s = self.dt_s * np.arange(self.steps)
        for cause, excess in envelope.breaches(self.task, signals, times_s, self.dt_s).items():
            causes[excess > 0] = cause
            distances = distances + (excess > 0) + excess
        places = spans(graph.states)
        limited = [sensor.name for sensor in self.task.sensors if sensor.has_limit]
        for latch, names, cause in (
            (closed.UNANSWERED, self.watched, "does not answer the drive"),
            (closed.AT_LIMIT, limited, "reaches its limit"),
        ):
            for i, name in enumerate(names):
                has_stopped = run.state[:, places[latch].start + i] > 0
                causes[has_stopped] = f"{name} {cause}"
                distances = distances + has_stopped
        return distances, causes

    def _signals(self, run: Run, number: int) -> Signals:
        columns = zip(self._names, run.outputs[number].T.copy(), strict=True)
        return {"time": self.dt_s * np.arange(self.steps), **dict(columns)}
