"""Chooses a law's numbers by trying them: from the start and against a load, on each plausible plant."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.lqg.graph import law_graph
from rigloop.control.lqg.law import FREQUENCIES_RAD, Knobs, Law, Plant
from rigloop.loop import closed
from rigloop.loop.task import ranges
from rigloop.loop.uncertainty import draw_model
from rigloop.system import System
from rigloop.system.dynamics import Dynamics
from rigloop.system.local import command_for
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Demands:
    peak: float = 1.45  # of |S - 1/2|; 1.5 is a gain margin of 2 either way
    noise: float = 0.036  # RMS drive from the sensors, as a share of its range
    gain: float = 1.35  # by which the rig's may be off, either way
    lateness: float = 0.15  # share by which its delay may be longer, beyond half a sample
    load: float = 0.1  # share of the range
    jolt: float = 0.25  # share of the way to the goal, by which one run's outputs jump with the load
    band: float = 0.7  # tolerances, within which a run counts as settled
    room: float = 0.6  # share of the way to a limit that a run may take
    uncertainty: float = 0.0  # of each parameter, beyond the model's own covariance

    def stricter(self) -> "Demands":
        """After a law that met these has failed."""
        return replace(
            self,
            peak=1 + 0.7 * (self.peak - 1),
            gain=1.15 * self.gain,
            noise=0.7 * self.noise,
            band=0.8 * self.band,
            room=0.8 * self.room,
        )


@dataclass(frozen=True)
class Evolution:
    """An evolution strategy on the logarithms of the knobs."""

    candidates: int = 24
    generations: int = 12
    parents: int = 4
    first_spread: float = 0.7
    narrowing: float = 0.85
    modesty: float = 0.06  # on the logarithm of the control's bandwidth, so that ties go to lower gains
    horizon: float = 2.5  # times the best settling so far
    most_steps: int = 2000


EVOLUTION = Evolution()
VARIANTS = 8  # plants that each candidate meets
JOLTED = 3
CALMER = np.array([-0.3, 0, -0.3, -0.3, -0.3, 0])  # a step of the knobs' logarithms
SEARCHED = ("easing", "gain", "observer")


@dataclass(frozen=True)
class Found:
    law: Law
    knobs: Array  # their logarithms
    settling_steps: float  # on a typical plant
    cost: float

    @property
    def penalty(self) -> float:
        """The part of the cost that comes from missed demands, and from the worst plants."""
        return self.cost - float(np.log(self.settling_steps))


def load_on(commands: Array, actuators: tuple[Channel, ...], share: float) -> Array:
    """A step on each command, in the direction that leaves the controller room to cancel it."""
    low, high = ranges(actuators)
    return np.asarray(share * (high - low) * np.where(commands > (low + high) / 2, 1, -1))


@np.errstate(all="ignore")
def search(plant: Plant, truth: Dynamics, demands: Demands, seed: int, before: Found | None = None) -> Found:
    """`truth` starts where the rig does, and has the parameters to vary. `before` is a good guess."""
    rng = np.random.default_rng(seed)
    knobs = _first_guesses(plant, rng)
    if before:
        knobs[: EVOLUTION.parents] = before.knobs + np.outer(range(EVOLUTION.parents), CALMER)
    ordeal = _Ordeal(plant.laws(Knobs(*np.exp(knobs[:1].T)))[0], truth, demands, rng)
    steps = min(round(3 * before.settling_steps), EVOLUTION.most_steps) if before else _first_horizon(plant)
    spread = EVOLUTION.first_spread
    for _ in range(EVOLUTION.generations):
        laws = plant.laws(Knobs(*np.exp(knobs.T)))
        costs, settling = ordeal.judge(laws, steps)
        costs += EVOLUTION.modesty * knobs[:, 0]
        order = np.argsort(costs)
        found = Found(laws[order[0]], knobs[order[0]], float(settling[order[0]]), float(costs[order[0]]))
        steps = int(np.clip(EVOLUTION.horizon * found.settling_steps + 20, steps / 3, EVOLUTION.most_steps))
        parents = knobs[order[: EVOLUTION.parents]]
        picks = parents[rng.integers(len(parents), size=(2, EVOLUTION.candidates))]
        knobs = picks[0] + 0.6 * (parents[0] - picks[1]) + spread * rng.standard_normal(knobs.shape)
        knobs[:2] = parents[0], parents.mean(axis=0)
        knobs = knobs.clip(np.log(1e-5), np.log(np.pi))
        spread *= EVOLUTION.narrowing
    if not np.isfinite(found.cost):
        raise CheckError("No controller holds this model at the goal. Check that the actuators can move it.")
    return found


def _quickest_rad(plant: Plant) -> float:
    """Where full drive moves the outputs by only a tolerance, or the delay turns the phase by two radians."""
    moves = (plant.gain_at(FREQUENCIES_RAD) * (plant.high - plant.low)).max(axis=1)
    return float(min(FREQUENCIES_RAD[max(np.sum(moves > 1) - 1, 0)], 2 / (plant.model.delay + 1)))


def _first_horizon(plant: Plant) -> int:
    return int(np.clip(80 / _quickest_rad(plant), 100, EVOLUTION.most_steps))


def _first_guesses(plant: Plant, rng: np.random.Generator) -> Array:
    bandwidths = np.log(_quickest_rad(plant)) - np.linspace(0, 3.5, EVOLUTION.candidates)
    usual = np.log([1, 2, 1.5, 1, 0.1, 1])
    return np.asarray(bandwidths[:, None] + usual + 0.4 * rng.standard_normal((len(bandwidths), len(usual))))


class _Ordeal:
    def __init__(self, law: Law, truth: Dynamics, demands: Demands, rng: np.random.Generator) -> None:
        plant = self._plant = law.plant
        task = plant.task
        model = plant.model
        self._demands = demands
        drives = ops.constant(plant.holding.clip(plant.low, plant.high))
        holding = model.sizes * command_for(drives, model.curve.dead_band, 1 / model.curve.power).data
        loaded = _with_load(
            truth.measuring(task.names),
            holding,
            load_on(holding, model.inputs, demands.load),
            _jolt(plant, demands),
        )
        lateness = 0.5 + demands.lateness * model.delay
        controller = System(law_graph(law, is_searched=True), task.sensors, model.inputs, model.dt_s)
        loop = closed.close(loaded, task.sensors, controller, lateness)
        graph = Graph(
            loop.inputs,
            {name: loop.outputs[name] for name in ("values", "commands")},
            loop.updates,
            truth.parameters.nodes,
        )
        self._varied = [node.name for node in truth.parameters.nodes]
        self._tape = Tape(graph, per_lane=[*self._varied, *(closed.CONTROLLER + name for name in SEARCHED)])
        self._places = spans(self._tape.graph.states)
        self._noise = rng.standard_normal((1, 2 * EVOLUTION.most_steps, len(task.sensors)))

        # The plant as estimated; stronger and later; weaker; with mixed gains; and as it may be instead.
        m = len(holding)
        mixed = np.resize([1, -1], m) * 0.6
        powers = np.array([np.zeros(m), np.ones(m), -np.ones(m), mixed, -mixed, *np.zeros((VARIANTS - 5, m))])
        self._parameters = draw_model(truth.parameters, demands.uncertainty, VARIANTS, rng)[0]
        self._parameters[: JOLTED + 1] = truth.parameters.values
        if truth.parameters.draws is not None:
            self._parameters[-1] = truth.parameters.draws[:2][-1]
        self._states = np.tile(self._tape.graph.initial_state, (VARIANTS, 1))
        self._clock = self._places[closed.TRUTH].stop - 1
        self._states[:, self._clock - m - 1 : self._clock - 1] = demands.gain**powers
        self._states[JOLTED, self._clock - 1] = 1
        self._states[1, self._places[closed.LATENESS]] = lateness

    def judge(self, laws: Law, steps: int) -> tuple[Array, Array]:
        """Each candidate's cost, and its typical settling time."""
        plant = self._plant
        demands = self._demands
        count = len(laws.gain)
        states = np.tile(self._states, (count, 1))
        states[:, self._clock] = -steps
        values = {
            closed.CONTROLLER + n: np.repeat(getattr(laws, n).reshape(count, -1), VARIANTS, 0)
            for n in SEARCHED
        }
        ends = np.cumsum([self._tape.graph.by_name[name].size for name in self._varied])
        values |= dict(
            zip(self._varied, np.hsplit(np.tile(self._parameters, (count, 1)), ends), strict=False)
        )
        per_lane = np.hstack([values[node.name] for node in self._tape.assembly.lane_parameters])
        run = self._tape.run(self._noise[:, : 2 * steps], states, per_lane)

        outputs = run["values"].transpose(1, 2, 0)  # [step, sensor, lane], as it lies in memory
        errors = np.abs(outputs[:, plant.steered] - plant.goal[plant.steered, None])
        errors = (errors / plant.tolerances[plant.steered, None]).max(axis=1).reshape(2, steps, -1)
        times = _settling(np.nan_to_num(errors, nan=1e9).clip(0, 1e9) / demands.band)
        settling = (times.max(axis=0) + 0.1 * times.min(axis=0)).reshape(count, VARIANTS)
        typical = np.median(times.max(axis=0).reshape(count, VARIANTS), axis=1)
        costs = 0.5 * np.log(settling).mean(axis=1) + 0.5 * np.log(np.sort(settling)[:, -2:]).mean(axis=1)

        commands = run["commands"].transpose(1, 2, 0)[-max(steps // 3, 2) :]
        low, high = ranges(plant.model.inputs)
        chatter = (commands.std(axis=0) / (high - low)[:, None]).max(axis=0).reshape(count, VARIANTS)
        peaks, noise = laws.peaks_and_noise()
        costs += 4 * _excess(peaks, demands.peak) + 2 * _excess(noise, demands.noise)
        costs += _excess(chatter, 1.5 * demands.noise).mean(axis=1)
        overreach = np.minimum(_excess(self._reach(outputs), demands.room), 2)
        costs += 2 * overreach.reshape(count, VARIANTS).mean(axis=1)
        if closed.AT_LIMIT in self._places:
            trips = run.state[:, self._places[closed.AT_LIMIT]].any(axis=1).reshape(count, VARIANTS)
            trips = np.delete(trips, JOLTED, axis=1)  # a jump looks like great speed
            costs += 2 * trips.mean(axis=1) + trips.any(axis=1)
        return np.nan_to_num(costs, nan=np.inf), typical

    def _reach(self, outputs: Array) -> Array:
        """How far each run goes from between the start and the goal towards a limit, which is at 1."""
        task = self._plant.task
        homes = np.array([task.vector(task.start), self._plant.goal])
        above = (outputs.max(axis=0).T - homes.max(axis=0)) / (task.bounds[1] - homes.max(axis=0))
        below = (outputs.min(axis=0).T - homes.min(axis=0)) / (task.bounds[0] - homes.min(axis=0))
        return np.asarray(np.nan_to_num(np.maximum(above, below), nan=10).max(axis=1))


def _excess(values: Array, bound: float) -> Array:
    return np.asarray(np.log(np.maximum(np.nan_to_num(values, nan=1e9) / bound, 1)))


def _settling(errors: Array) -> Array:
    """[phase, lane], for errors[phase, step, lane] in bands. It counts in part the time nearly outside, which
    gives the search a slope, and is stretched for a run that ends outside.
    """
    later = np.maximum.accumulate(errors[:, ::-1], axis=1)
    outside = np.minimum(later, 1) ** 4
    tail = later[:, errors.shape[1] // 8]
    return np.asarray((1 + outside.sum(axis=1)) * (1 + np.log(np.maximum(tail, 1))))


def _jolt(plant: Plant, demands: Demands) -> Array:
    """A jump of the outputs that the drives can undo. It shows up a law that bears only small errors."""
    n = len(plant.change)
    goals = len(plant.steered)
    ways = ((plant.task.vector(plant.task.start) - plant.goal) / plant.tolerances)[plant.steered]
    moved = plant.output @ plant.target[:n, -1 - goals : -1] @ (demands.jolt * ways)
    return np.asarray(moved * plant.tolerances * np.isin(np.arange(len(moved)), plant.steered))


def _with_load(dynamics: Dynamics, holding: Array, load: Array, jolt: Array) -> Dynamics:
    """With further states: each command's gain about `holding`, the share of the jolt that this run gets,
    and a clock at whose 0 the load and the jolt come.
    """
    n = len(dynamics.states)
    floors = np.array([0 if each.low >= 0 else -np.inf for each in dynamics.inputs])  # one way stays one way

    def step(x: Node, u: Node) -> Node:
        acting = ops.maximum(holding + x[n:-2] * (u - holding), floors) + ops.select(x[-1] < 0, 0, load)
        return ops.concat([dynamics.step(x[:n], acting), x[n:-1], x[-1] + 1])

    added = [*(f"gain of {name}" for name in dynamics.input_names), "jolt", "clock"]
    return replace(
        dynamics,
        step=step,
        measure=lambda x, u: dynamics.measure(x[:n], u) + ops.select(x[-1] < 0, 0, x[-2]) * jolt,
        states=(*dynamics.states, *map(Channel, added)),
        default_state=np.r_[dynamics.default_state, np.ones(len(holding)), 0, 0],
    )
