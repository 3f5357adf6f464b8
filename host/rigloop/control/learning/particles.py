"""Imagined trials on the tape. Each particle has its own start, noise and draw of the dynamics."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rigloop.control.learning.belief import Belief
from rigloop.control.learning.policies import DROPOUT, Policy
from rigloop.loop import closed
from rigloop.models.training.adam import Adam
from rigloop.models.training.structure import substituted
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import LossGradient, Run, Tape
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array, Op
from rigloop_codegen.passes.simplify import without_unused_states


@dataclass(frozen=True)
class Sampling:
    pool: int = 256  # particles that are drawn once and then reused
    gradient_particles: int = 16  # in a step of Adam
    dropout: float = 0.25  # share of an RBF policy's centres
    population: int = 32  # of CMA-ES
    population_particles: int = 8  # on which a generation is judged
    hazard_power: int = 12  # the chance of a fall in a step is reach^(hazard_power / caution)
    fall_loss: float = 2.0  # of each step after a fall
    timid_share: float = 0.1  # of the task's cost that counts while trials still end early


SAMPLING = Sampling()
AGE = "age"  # the steps before a fall
TOTAL = "total loss"


class Descent(NamedTuple):
    rate: float
    steps: int
    adjoint_limit: float  # a low one smooths a rough loss, at the price of seeing less far ahead
    dropout_share: float = 0.0  # of the steps, in which dropout keeps an RBF policy exploring


def imagined_step(policy: Policy, belief: Belief, is_timid: bool, adjoint_limit: float = 0.0) -> Graph:
    """The closed loop with its loss. A timid step mostly cares for keeping away from the limits."""
    problem = policy.problem
    task = problem.task
    loop = _closed_loop(policy, belief, adjoint_limit)
    truth = loop.by_name[closed.TRUTH]
    alive = ops.state("alive", 1)
    survival = ops.state("survival", 1)
    age = ops.state(AGE, 0)
    total = ops.state(TOTAL, 0)

    still_alive = alive * (task.reach(loop.outputs["next values"]) <= 1)
    if any(sensor.lookahead_s for sensor in task.sensors):  # the device then stops sooner
        still_alive = still_alive * (ops.total(loop.updates[loop.by_name[closed.AT_LIMIT]]) < 1)
    state = ops.select(still_alive, loop.outputs["next values"], loop.outputs["values"])
    cost = ops.select(still_alive, task.cost(state), 1)

    # Nearing a limit counts as a chance of falling, so that a fall's whole cost has a slope.
    power = max(round(SAMPLING.hazard_power / problem.settings.caution), 1)
    survives = survival * (1 - ops.select(still_alive, task.reach(state), 1) ** power)
    change = (loop.outputs["commands"] - loop.outputs["last commands"]) / problem.authority
    chatter = problem.settings.smoothness * ops.total(ops.tanh(change**2))
    upright_loss = SAMPLING.timid_share * cost if is_timid else cost + chatter
    loss = SAMPLING.fall_loss + survives * (upright_loss - SAMPLING.fall_loss)

    updates = loop.updates | {truth: ops.select(still_alive, loop.updates[truth], truth)}
    updates |= {alive: still_alive, survival: survives, age: age + still_alive, total: total + loss}
    outputs = {"loss": loss, "cost": cost, "alive": still_alive, "state": state}
    kept = without_unused_states(Graph(loop.inputs, outputs | {AGE: age, TOTAL: total}, updates))
    return Graph(kept.inputs, outputs, kept.updates)


def _closed_loop(policy: Policy, belief: Belief, adjoint_limit: float) -> Graph:
    """With the policy's dropout as a last input, and no counts, which have no slope."""
    pairs = zip(policy.problem.task.sensors, belief.sensor_noise, strict=True)
    sensors = [replace(sensor, noise=noise, quantum=0.0) for sensor, noise in pairs]
    loop = closed.close(belief.dynamics, sensors, policy.with_dropout(), most_lateness=1.0)
    truth = loop.by_name[closed.TRUTH]
    mask = loop.by_name[closed.CONTROLLER + DROPOUT]
    dropout = ops.input(DROPOUT, mask.size)
    # One chaotic particle must not swamp the others' gradients. The limit is for a typical change of state.
    clipped = ops.clip_gradient(truth * (1 / belief.scales), adjoint_limit) * belief.scales
    updates = {state: update for state, update in loop.updates.items() if state is not mask}
    return substituted(loop, [*loop.inputs, dropout], updates, {truth: clipped, mask: dropout})


class Particles:
    def __init__(
        self, policy: Policy, belief: Belief, rng: np.random.Generator, is_timid: bool = False
    ) -> None:
        self.policy = policy
        self.graph = imagined_step(policy, belief, is_timid)
        self.steps = policy.problem.horizon_steps
        self._belief = belief
        self._is_timid = is_timid
        self._drawn = [node.name for node in self.graph.parameters if node.op is not Op.TUNABLE]
        self._draws = belief.draw(rng, SAMPLING.pool).astype(np.float32)
        self._starts = self._draw_starts(rng).astype(np.float32)
        dropout = self.graph.inputs[-1]
        shape = (2 * self.steps, self.graph.input_size - dropout.size, SAMPLING.pool)
        self._noise = rng.standard_normal(shape, np.float32).transpose(2, 0, 1)
        self._no_dropout = np.ones((1, 1, dropout.size), np.float32)
        self._gradients: dict[float, LossGradient] = {}

    def _draw_starts(self, rng: np.random.Generator) -> Array:
        problem = self.policy.problem
        places = spans(self.graph.states)
        starts = np.tile(self.graph.initial_state, (SAMPLING.pool, 1))
        spreads = np.append(self._belief.start_std, problem.task.vector(problem.settings.bias_std))
        offsets, biases = np.hsplit(
            spreads * rng.normal(size=(SAMPLING.pool, spreads.size)), [len(self._belief.start_std)]
        )
        most_lateness = min(problem.settings.delay_s / problem.dt_s, 1)
        starts[:, places[closed.TRUTH]] += offsets
        starts[:, places[closed.ZERO_ERRORS]] = biases
        starts[:, places[closed.LATENESS]] = rng.uniform(0, most_lateness, (SAMPLING.pool, 1))
        return starts

    def predict(self, values: Array) -> Run:
        """The outputs "loss", "cost", "alive" and "state" of every particle at every step."""
        self._tape.set_parameters(values)
        return self._tape.run([self._noise[:, : self.steps], self._no_dropout], self._starts, self._draws)

    def loss(self, values: Array) -> float:
        return float(np.nan_to_num(self.predict(values)["loss"].mean(), nan=np.inf))

    def wander(self, rng: np.random.Generator) -> Array:
        """The states that weak random policies pass through: what random trials would have shown."""
        problem = self.policy.problem
        around = problem.task.vector(problem.task.start) + rng.normal(size=(50, len(problem.task.names)))
        visited = []
        for _ in range(8):
            values = self.policy.random(rng, around)
            run = self.predict(values + problem.settings.exploration / 3 * rng.normal(size=values.size))
            visited.append(run["state"][run["alive"][..., 0] > 0])
        return np.vstack([*visited, problem.goal]).astype(float)

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.graph, dtype=np.float32, per_lane=self._drawn)

    @cached_property
    def _generation_tape(self) -> Tape:
        own = [node.name for node in self.graph.tunables]
        return Tape(Graph(self.graph.inputs, {}, self.graph.updates), dtype=np.float32, per_lane=own)

    def _gradient(self, adjoint_limit: float) -> LossGradient:
        if adjoint_limit not in self._gradients:
            graph = imagined_step(self.policy, self._belief, self._is_timid, adjoint_limit)
            self._gradients[adjoint_limit] = LossGradient(
                graph, lanes=SAMPLING.gradient_particles, per_lane=self._drawn
            )
        return self._gradients[adjoint_limit]

    def __getstate__(self) -> dict[str, object]:
        """Another process compiles its own tapes."""
        return {name: v for name, v in vars(self).items() if not isinstance(v, Tape)} | {"_gradients": {}}

    def descend(
        self, values: Array, units: Array, descent: Descent, effort: float, rng: np.random.Generator
    ) -> Array:
        """Adam on the pathwise gradient. `units` are the changes in the values that matter alike."""
        count = SAMPLING.gradient_particles
        steps = max(round(descent.steps * effort), 1)
        gradient = self._gradient(descent.adjoint_limit)
        kept = rng.random((2 * self.steps, self._no_dropout.size, count)) > SAMPLING.dropout
        masks = (kept / (1 - SAMPLING.dropout)).astype(np.float32).transpose(2, 0, 1)
        optimiser = Adam(values, 1e-8)
        values = values.copy()
        for step in range(1, steps + 1):
            # Any draw of the dynamics meets any start, and any stretch of the noise.
            draws, starts = (slice(at, at + count) for at in rng.integers(SAMPLING.pool - count, size=2))
            first = rng.integers(self.steps)
            times = slice(first, first + self.steps)
            dropout = masks[:, times] if step < steps * descent.dropout_share else self._no_dropout
            inputs = [self._noise[draws, times], dropout]
            slope = gradient(values, inputs, self._starts[starts], self._draws[draws])[1] * units
            if 0 < (norm := np.linalg.norm(slope)) < np.inf:
                rate = descent.rate * min(1, 3 * (1.02 - step / steps))  # it falls over the last third
                values -= units * optimiser.step(slope / norm, rate)
        return values

    def evolve(
        self, values: Array, units: Array, spread: float, generations: float, rng: np.random.Generator
    ) -> Array:
        """CMA-ES, which needs no slope from a fall. The lanes hold a generation, and share each particle."""
        with warnings.catch_warnings(action="ignore"):
            import cma

        free = np.flatnonzero(units)
        options = {
            "popsize": SAMPLING.population,
            "verbose": -9,
            "seed": np.nan,
            "randn": lambda *shape: rng.normal(size=shape),
        }
        search = cma.CMAEvolutionStrategy(np.zeros(free.size), spread, options)
        candidates = np.tile(values, (SAMPLING.population, 1))
        steps = self.steps
        for _ in range(max(round(generations), 1)):
            asked = search.ask()
            candidates[:, free] = values[free] + units[free] * asked
            losses, oldest = self._judge_generation(candidates, steps, rng)
            steps = min(oldest * 3 // 2 + 2, self.steps)  # no need to run on long after all have fallen
            search.tell(asked, np.nan_to_num(losses, nan=np.inf).tolist())
        candidates[0, free] = values[free] + units[free] * search.mean
        return np.asarray(candidates[0])

    def _judge_generation(self, candidates: Array, steps: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Each one's total loss, and the most steps that any stayed up for."""
        tape = self._generation_tape
        places = spans(self.graph.states)
        losses = np.zeros(len(candidates))
        oldest = 0
        ends = [SAMPLING.pool, SAMPLING.pool, self.steps]
        for draw, start, first in rng.integers(ends, size=(SAMPLING.population_particles, 3)):
            tape.set_parameters(self._draws[draw])
            noise = self._noise[draw : draw + 1, first : first + steps]
            final = tape.run([noise, self._no_dropout], self._starts[start], candidates).state
            losses += final[:, places[TOTAL].start]
            oldest = max(oldest, int(final[:, places[AGE]].max()))
        return losses, oldest
