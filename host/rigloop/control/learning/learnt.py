"""Dynamics learnt from trials: a Gaussian process for the change in each state over a step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rigloop.control.learning.belief import DEFAULT_START_STD, Belief
from rigloop.control.learning.problem import Problem
from rigloop.control.learning.trials import Steps, Trial
from rigloop.models.gp import Kernel, fit_gp
from rigloop.models.gp.graphs import Draws, monomial_factors, monomials
from rigloop.models.gp.polynomial import Rows, fit_polynomial
from rigloop.models.gp.regression import Scaling
from rigloop.system.dynamics import Dynamics, Origin
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Modelling:
    first_iterations: int = 60  # of a kernel's fit
    later_iterations: int = 25  # where it starts from the last trial's
    farthest: float = 20.0  # deviations; keeps a polynomial finite on a particle that has run away
    start_margin: float = 1.15  # times the spread of the starts that were seen
    least_start_spread: float = 0.02  # of each state's spread; starts that are all alike make a rough loss
    most_polynomial_steps: int = 10_000
    drift_s: float = 2.0  # the time constant of the noise that drifts
    lag_size: float = 0.1  # of the last action's effect beside the present one's, before any data
    independent_rows: int = 3  # correlations start from this many rows of none


MODELLING = Modelling()


class LearntDynamics(ABC):
    """The processes learn the change less what `prior` predicts. x is the state, then what they remember.

    A position with a measured speed follows it by the trapezoid rule. Its process only corrects that, and
    its noise is the sensor's, so it does not build up.
    """

    def __init__(self, problem: Problem, prior: Belief | None) -> None:
        self.problem = problem
        self.prior = (
            prior if prior and prior.is_fully_sensed and problem.settings.method != "moments" else None
        )
        self.speeds = {} if self.prior else problem.speeds
        self._follows_speed = np.isin(np.arange(len(problem.task.names)), list(self.speeds))

    @abstractmethod
    def advance(self, x: Node, action: Node, noise: Node) -> Node: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array: ...

    def observe(self, x: Node) -> Node:
        return x[: len(self.problem.task.names)]

    def belief(self) -> Belief:
        task = self.problem.task
        noise = ops.input("process noise", self.start.size)
        memory = [Channel(f"memory {i}") for i in range(self.start.size - len(task.sensors))]
        dynamics = Dynamics(
            lambda x, u: self.advance(x, u, noise),
            lambda x, u: self.observe(x),
            (*task.sensors, *memory),
            task.actuators,
            task.sensors,
            self.start,
            self.problem.dt_s,
            Origin.FITTED,
            noise=noise,
        )
        return Belief(dynamics, self.start_std, self.sensor_noise, self.scales, self.draw)

    @property
    def integration(self) -> tuple[Array, Array]:
        """A and B in: next state = A state + B changes."""
        coupling = np.zeros((len(self.problem.task.names),) * 2)
        coupling[list(self.speeds), list(self.speeds.values())] = self.problem.dt_s
        return np.eye(len(coupling)) + coupling, np.eye(len(coupling)) + coupling / 2

    def _examples(self, steps: Steps) -> tuple[Array, Array]:
        """The processes' inputs and targets."""
        states = steps.states
        changes = steps.following - states
        if self.prior:
            x, u = ops.input("x", states.shape[1]), ops.input("u", steps.actions.shape[1])
            known = Tape(Graph([x, u], {"change": self.prior.change(x, u)}))
            changes -= known.map(np.hstack([states, steps.actions]))
        for position, speed in self.speeds.items():
            changes[:, position] -= self.problem.dt_s * (states[:, speed] + steps.following[:, speed]) / 2
        return np.hstack([self.problem.feature_rows(states), steps.actions]), changes

    def _standard(self, scaling: Scaling, state: Node, action: Node) -> Node:
        return ops.clip(
            scaling(ops.concat([self.problem.features(state), action])),
            -MODELLING.farthest,
            MODELLING.farthest,
        )

    def _following(self, state: Node, action: Node, change: Node) -> Node:
        on_state, on_change = self.integration
        following: Node = on_state @ state + on_change @ change if self.speeds else state + change
        return following + self.prior.change(state, action) if self.prior else following

    def _set_spreads(self, trials: Sequence[Trial], steps: Steps, noise: Array) -> None:
        """Trials start about `[start]`, somewhat more widely than the few that have been seen."""
        problem = self.problem
        given = problem.settings.start_std
        self.start = problem.task.vector(problem.task.start)
        self.scales = Scaling.of(steps.states).scale
        offsets = [np.minimum(noise, DEFAULT_START_STD)]
        offsets += [trial.states[0] - self.start for trial in trials if trial.from_start]
        seen = MODELLING.start_margin * np.sqrt(np.square(offsets).sum(axis=0) / max(len(offsets) - 1, 1))
        seen = np.maximum(seen, MODELLING.least_start_spread * self.scales)
        self.start_std = np.array(
            [given.get(name, s) for name, s in zip(problem.task.names, seen, strict=True)]
        )
        self.sensor_noise = noise * self._follows_speed * 0.5**0.5


class SmoothDynamics(LearntDynamics):
    """Squared-exponential kernels, with a polynomial part. `kernels` are where their fits start."""

    def __init__(
        self,
        problem: Problem,
        trials: Sequence[Trial],
        kernels: Sequence[Kernel | None],
        rng: np.random.Generator,
        prior: Belief | None = None,
    ) -> None:
        super().__init__(problem, prior)
        settings = problem.settings
        steps = Steps.of(trials)
        # Of too many, each trial keeps more of its start and its end, where the model learns most.
        rank = np.minimum(1 + steps.from_either_end, 10) * rng.exponential(size=len(steps.states))
        inputs, changes = self._examples(steps.rows(np.sort(np.argsort(rank)[: settings.max_samples])))
        self._scaling = Scaling.of(inputs)
        seed = int(rng.integers(2**31))
        degree = 0 if settings.method == "moments" else settings.degree  # only bumps have exact moments
        self.processes = [
            fit_gp(
                inputs,
                changes[:, i],
                degree=degree,
                smooth=not degree or i not in self.speeds,
                max_points=len(inputs),
                start=kernel,
                scaling=self._scaling,
                iterations=MODELLING.later_iterations if kernel else MODELLING.first_iterations,
                seed=seed,
            )
            for i, kernel in enumerate(kernels)
        ]
        noise = np.array([process.noise_deviation for process in self.processes])
        self._set_spreads(trials, steps, noise)
        self.process_noise = noise * ~self._follows_speed
        left_out = np.array([p.weights / np.linalg.norm(p.root, axis=0) for p in self.processes])
        self._mixing = self.process_noise[:, None] * _correlation_root(left_out)
        self._draws = Draws(self.processes, rng)

    def advance(self, x: Node, action: Node, noise: Node) -> Node:
        change = self._draws.node(self._standard(self._scaling, x, action)) + self._mixing @ noise
        return self._following(x, action, change)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self._draws.sample(rng, count)


class PolynomialDynamics(LearntDynamics):
    """Sparse polynomials about the goal. x remembers each state's drift, and the last action.

    The last action enters linearly: a speed from differences, or a late command, still shows it.
    """

    def __init__(
        self,
        problem: Problem,
        trials: Sequence[Trial],
        rng: np.random.Generator,
        prior: Belief | None = None,
    ) -> None:
        super().__init__(problem, prior)
        steps = Steps.of(trials).rows(slice(-MODELLING.most_polynomial_steps, None))
        inputs, changes = self._examples(steps)
        actions = problem.authority.size
        states = len(problem.task.names)
        centre = np.append(problem.origin, np.zeros(actions))
        least = np.append(problem.tolerated_features / 4, np.zeros(actions))
        self._scaling = Scaling(centre, np.maximum(Scaling.about(centre, inputs).scale, least))
        self._sizes = sizes = Scaling.about(np.zeros(states), changes).scale
        self._action_sizes = self._scaling.scale[-actions:]
        self._memory = np.exp(-problem.dt_s / MODELLING.drift_s)

        standard = self._scaling(inputs)
        z = ops.input("standard", inputs.shape[1])
        products = Tape(Graph([z], {"products": monomials(z, problem.settings.degree)})).map(standard)
        self._factors = monomial_factors(z.size, problem.settings.degree)
        powers = [np.bincount(np.array(each, int), minlength=z.size) for each in self._factors]
        rows = Rows(
            np.asfortranarray(
                np.hstack([products, steps.last_actions / self._action_sizes * MODELLING.lag_size])
            ),
            np.vstack([*powers, np.eye(z.size, dtype=int)[-actions:]]),
            np.column_stack([np.ones(len(standard)), standard**4]),
            self._memory * ~steps.is_first[1:],
        )
        self._fits = fits = [fit_polynomial(rows, y, rng) for y in (changes / sizes).T]
        # Neighbours in this order seldom add to the same sum, so the processor overlaps them.
        self._order = rng.permutation(sum(fit.terms.size for fit in fits))

        self._white = np.array([fit.white for fit in fits]) * sizes[:, None] ** 2
        self._set_spreads(trials, steps, np.sqrt(self._white[:, 0]))
        self._white[self._follows_speed, 0] = 0
        white, drift = np.array([fit.residuals for fit in fits]).swapaxes(0, 1)
        self._white_mixing = _correlation_root(white)
        drift_sizes = np.sqrt([fit.drift for fit in fits]) * sizes
        self._drift_mixing = drift_sizes[:, None] * _correlation_root(drift * np.sqrt(1 - self._memory))
        self.start = np.r_[self.start, np.zeros(states + actions)]
        self.start_std = np.r_[self.start_std, np.ones(states), np.zeros(actions)]
        self.scales = np.r_[self.scales, np.ones(states), self._action_sizes]

    def advance(self, x: Node, action: Node, noise: Node) -> Node:
        parts = [len(self._fits), len(self._fits), action.size]
        state, drift, last = ops.split(x, parts)
        white, shock, _ = ops.split(noise, parts)
        z = self._standard(self._scaling, state, action)
        spread = ops.sqrt(self._white @ ops.concat([1, (z * z) ** 2]))
        change = self._polynomials(z, last * (MODELLING.lag_size / self._action_sizes))
        change += spread * (self._white_mixing @ white) + self._drift_mixing @ drift
        # An Ornstein-Uhlenbeck process of unit variance.
        drifted = self._memory * drift + np.sqrt(1 - self._memory**2) * shock
        return ops.concat([self._following(state, action, change), drifted, action])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        draws = [fit.sample(rng, count) * size for fit, size in zip(self._fits, self._sizes, strict=True)]
        return np.hstack(draws)[:, self._order]

    def _polynomials(self, z: Node, last: Node) -> Node:
        """As sum_i z_i (a polynomial of one degree less), so that the highest products are never formed."""
        count = len(self._fits)
        degree = self.problem.settings.degree
        lower = {factors: i for i, factors in enumerate(monomial_factors(z.size, degree - 1))}
        nested = [(0, lower[f]) if f in lower else (1 + f[0], lower[f[1:]]) for f in self._factors]
        nested += [(0, len(lower) + i) for i in range(last.size)]
        outer, inner = np.array(nested)[np.concatenate([fit.terms for fit in self._fits])[self._order]].T
        outputs = np.repeat(np.arange(count), [fit.terms.size for fit in self._fits])[self._order]
        groups, places = np.unique(outer * count + outputs, return_inverse=True)
        features = ops.concat([monomials(z, degree - 1), last])
        sums = ops.scatter(ops.parameter("draw", np.zeros(inner.size)) * features[inner], places, groups.size)
        return ops.scatter(sums * ops.concat([1, z])[groups // count], groups % count, count)


def _correlation_root(residuals: Array) -> Array:
    """One sensor's noise upsets several predictions at once. Standardised residuals show how."""
    moments = residuals @ residuals.T + MODELLING.independent_rows * np.eye(len(residuals))
    scales = np.sqrt(np.diagonal(moments))
    return np.linalg.cholesky(moments / np.outer(scales, scales))
