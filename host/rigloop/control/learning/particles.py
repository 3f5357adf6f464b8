"""Imagined trials on the tape. Each particle has its own start, noise and draw of the dynamics."""

import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rigloop.control.learning.dynamics import Dynamics
from rigloop.control.learning.policies import Policy
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import LossGradient, Run, Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

POOL = 256  # particles that are drawn once and then reused
GRADIENT_PARTICLES, DROPOUT = 16, 0.25
POPULATION, CMA_PARTICLES = 32, 8
HAZARD_POWER, FALL_LOSS = 12, 2.0
TIMID_AMBITION = 0.1


class Descent(NamedTuple):
    rate: float
    steps: int
    adjoint_limit: float  # a low one smooths a rough loss, at the price of seeing less far ahead
    dropout_share: float = 0.0  # of the steps, in which dropout keeps an RBF policy exploring


def imagined_step(policy: Policy, dynamics: Dynamics, is_timid: bool, adjoint_limit: float = 0.0) -> Graph:
    """A timid step cares little for the task's cost, and so mostly for keeping away from the limits.

    The states are x, the sensors' biases, the lateness, and lastly the age and the total loss.
    """
    task, size, settings = policy.task, dynamics.start.size, policy.task.settings
    x, bias = ops.state("x", dynamics.start), ops.state("bias", np.zeros(len(task.names)))
    lateness, last = ops.state("lateness", 0), ops.state("last action", np.zeros(task.action_limits.size))
    alive, survival = ops.state("alive", 1), ops.state("survival", 1)
    age, total = ops.state("age", 0), ops.state("total", 0)
    noise = ops.input("noise", size + len(task.names))
    dropout = ops.input("dropout", settings.centres if policy.is_rbf else 1)

    # One chaotic particle must not swamp the others' gradients. The limit is for a typical change of state.
    now = ops.clip_gradient(x * (1 / dynamics.scales), adjoint_limit) * dynamics.scales
    measured = dynamics.observe(now) + bias + noise[size:] * dynamics.sensor_noise
    action = policy.action(measured, policy.tunables(), dropout)
    # An action that comes late leaves the last one to act for that share of the step.
    following = dynamics.advance(now, action + lateness * (last - action), noise[:size])
    still_alive = alive * (task.reach(dynamics.observe(following)) <= 1)
    following = ops.select(still_alive, following, now)
    state = dynamics.observe(following)
    cost = ops.select(still_alive, task.cost(state), 1)

    # Nearing a limit counts as a chance of falling, so that a fall's whole cost has a slope.
    power = max(round(HAZARD_POWER / settings.caution), 1)
    survives = survival * (1 - ops.select(still_alive, task.reach(state), 1) ** power)
    jolt = settings.smoothness * ops.total(ops.tanh(((action - last) / task.action_limits) ** 2))
    loss = FALL_LOSS + survives * ((TIMID_AMBITION * cost if is_timid else cost + jolt) - FALL_LOSS)

    updates = {x: following, bias: bias, lateness: lateness, last: action, alive: still_alive}
    updates |= {survival: survives, age: age + still_alive, total: total + loss}
    outputs = {"loss": loss, "cost": cost, "alive": still_alive, "state": state}
    return Graph([noise, dropout], outputs, updates)


class Particles:
    def __init__(
        self, policy: Policy, dynamics: Dynamics, rng: np.random.Generator, is_timid: bool = False
    ) -> None:
        task, self.graph = policy.task, imagined_step(policy, dynamics, is_timid)
        self.policy, self.dynamics, self._is_timid = policy, dynamics, is_timid
        self.steps = task.horizon_steps
        noise, dropout = self.graph.inputs
        self._drawn = [node.name for node in self.graph.parameters if not node.name.startswith("policy.")]
        self._draws = dynamics.draw(rng, POOL).astype(np.float32)
        self._starts = np.tile(self.graph.initial_state, (POOL, 1)).astype(np.float32)
        spreads = np.concatenate([dynamics.start_std, task.vector(task.settings.bias_std)])
        self._starts[:, : spreads.size] += spreads * rng.normal(size=(POOL, spreads.size))
        self._starts[:, spreads.size] = rng.uniform(0, min(task.settings.delay_s / task.dt_s, 1), POOL)
        self._noise = rng.standard_normal((2 * self.steps, noise.size, POOL), np.float32).transpose(2, 0, 1)
        self._gradients: dict[float, LossGradient] = {}
        self._no_dropout = np.ones((1, 1, dropout.size), np.float32)

    def predict(self, values: Array) -> Run:
        """The outputs "loss", "cost", "alive" and "state" of every particle at every step."""
        self._tape.set_parameters(values)
        return self._tape.run([self._noise[:, : self.steps], self._no_dropout], self._starts, self._draws)

    def loss(self, values: Array) -> float:
        return float(np.nan_to_num(self.predict(values)["loss"].mean(), nan=np.inf))

    def wander(self, rng: np.random.Generator) -> Array:
        """The states that weak random policies pass through: what random trials would have shown."""
        task, visited = self.policy.task, []
        around = task.vector(task.rig.start) + rng.normal(size=(50, len(task.names)))
        for _ in range(8):
            values = self.policy.random(rng, around)
            run = self.predict(values + task.settings.exploration / 3 * rng.normal(size=values.size))
            visited.append(run["state"][run["alive"][..., 0] > 0])
        return np.vstack([*visited, task.goal]).astype(float)

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.graph, dtype=np.float32, per_lane=self._drawn)

    @cached_property
    def _generation_tape(self) -> Tape:
        own = [node.name for node in self.policy.tunables()]
        return Tape(Graph(self.graph.inputs, {}, self.graph.updates), dtype=np.float32, per_lane=own)

    def _gradient(self, adjoint_limit: float) -> LossGradient:
        if adjoint_limit not in self._gradients:
            graph = imagined_step(self.policy, self.dynamics, self._is_timid, adjoint_limit)
            self._gradients[adjoint_limit] = LossGradient(
                graph, lanes=GRADIENT_PARTICLES, per_lane=self._drawn
            )
        return self._gradients[adjoint_limit]

    def __getstate__(self) -> dict[str, object]:
        """Another process compiles its own tapes."""
        return {name: v for name, v in vars(self).items() if not isinstance(v, Tape)} | {"_gradients": {}}

    def descend(
        self, values: Array, units: Array, descent: Descent, effort: float, rng: np.random.Generator
    ) -> Array:
        """Adam on the pathwise gradient."""
        count, steps = GRADIENT_PARTICLES, max(round(descent.steps * effort), 1)
        gradient = self._gradient(descent.adjoint_limit)
        kept = rng.random((2 * self.steps, self._no_dropout.size, count)) > DROPOUT
        masks = (kept / (1 - DROPOUT)).astype(np.float32).transpose(2, 0, 1)
        first, second, values = np.zeros(values.size), np.zeros(values.size), values.copy()
        for step in range(1, steps + 1):
            some, others = (slice(at, at + count) for at in rng.integers(POOL - count, size=2))
            times = slice(at := rng.integers(self.steps), at + self.steps)
            dropout = masks[:, times] if step < steps * descent.dropout_share else self._no_dropout
            inputs = [self._noise[some, times], dropout]
            slope = gradient(values, inputs, self._starts[others], self._draws[some])[1] * units
            if not (norm := np.linalg.norm(slope)) or not np.isfinite(norm):
                continue
            slope /= norm
            first, second = 0.9 * first + 0.1 * slope, 0.99 * second + 0.01 * slope**2
            rate = descent.rate * min(1, 3 * (1.02 - step / steps))
            size = rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
            values -= size * units * first / (np.sqrt(second) + 1e-8)
        return values

    def evolve(
        self, values: Array, units: Array, spread: float, generations: float, rng: np.random.Generator
    ) -> Array:
        """CMA-ES, which needs no slope from a fall. The lanes hold a generation, and share each particle."""
        with warnings.catch_warnings(action="ignore"):
            import cma

        free, tape = np.flatnonzero(units), self._generation_tape
        options = {
            "popsize": POPULATION,
            "verbose": -9,
            "seed": np.nan,
            "randn": lambda *shape: rng.normal(size=shape),
        }
        search = cma.CMAEvolutionStrategy(np.zeros(free.size), spread, options)
        candidates, steps = np.tile(values, (POPULATION, 1)), self.steps
        for _ in range(max(round(generations), 1)):
            asked, losses, oldest = search.ask(), np.zeros(POPULATION), 0
            candidates[:, free] = values[free] + units[free] * asked
            for draw, start, at in rng.integers([POOL, POOL, self.steps], size=(CMA_PARTICLES, 3)):
                tape.set_parameters(self._draws[draw])
                noise = self._noise[draw : draw + 1, at : at + steps]
                run = tape.run([noise, self._no_dropout], self._starts[start], candidates)
                ages, totals = run.state[:, -2:].T
                losses, oldest = losses + totals, max(oldest, int(ages.max()))
            steps = min(oldest * 3 // 2 + 2, self.steps)  # no need to run on long after all have fallen
            search.tell(asked, np.nan_to_num(losses, nan=np.inf).tolist())
        candidates[0, free] = values[free] + units[free] * search.mean
        return np.asarray(candidates[0])
