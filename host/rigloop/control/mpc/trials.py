"""Closed-loop runs of a linear problem, quick enough to try thousands of QPs, and the bar for each run."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rigloop.control.mpc.law import Tables, commands_of
from rigloop.control.mpc.rows import UNCONSTRAINED, Horizon, Thinning
from rigloop_codegen import ops
from rigloop_codegen.active_set import Shape
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

PILOT_RUNS = 32
MOST_STEPS = 4000
LOST = 1e30  # the cost of a run that has diverged


@dataclass(frozen=True)
class Bar:
    """Against the whole QP. A violation is a share of a signal's room."""

    mean_excess: float = 0.005  # of the cost, over the typical runs: those in which clipped LQR will not do
    clear_violation: float = 0.05
    excess: float = 0.03
    violation: float = 0.004
    feasible_share: float = 0.95  # a run counts as feasible if it still is with this much of every room
    # The same for a run with an error in the model, where the whole QP may itself do badly.
    doubtful_excess: float = 0.1
    doubtful_violation: float = 0.02
    most_doubtful_cost: float = 1.5  # times the whole QP's without that error
    most_doubtful_violation: float = 0.1
    # Where the constraints cannot be kept, a run must only come back if LQR does.
    giving_way_cost: float = 3.0  # times LQR's
    recovered: float = 0.3  # of its first cost-to-go, at the end
    least_cost: float = 0.01  # added to each, so that a run that starts at rest counts for nothing
    over: float = 0.002  # the share of its cost that a run still has before it, at its end
    cost_worth: float = 0.2  # of a violation, for each share of cost


BAR = Bar()


@dataclass(frozen=True)
class Doubt:
    """How the plant may differ from the problem, and how its state is seen."""

    gain: float = 0.0  # share by which the drive may be off
    lateness: float = 0.0  # samples
    correction: Array | None = None  # estimate = prediction + correction (x - prediction) + noise @ normal
    noise: Array | None = None


class Trials:
    """Run k starts from starts[k]. Every second run has the errors of `doubt`."""

    def __init__(self, horizon: Horizon, starts: Array, doubt: Doubt, seed: int) -> None:
        self.horizon = horizon
        self._doubt = doubt
        self._tape = cache(self._build)
        rng = np.random.default_rng(seed)
        self._noise = rng.standard_normal((1, MOST_STEPS, 1 if doubt.noise is None else doubt.noise.shape[1]))
        is_doubtful = np.arange(len(starts)) % 2 == 1
        errors = is_doubtful[:, None] * rng.uniform([-1, 0, 1], 1, (len(starts), 3))
        self._states = self._first_states(starts, errors * [doubt.gain, doubt.lateness, 1])
        self.steps = horizon.steps
        while self.steps < MOST_STEPS and not self._is_long_enough(
            starts[:: max(len(starts) // PILOT_RUNS, 1)]
        ):
            self.steps = min(self.steps * 3 // 2, MOST_STEPS)
        self._set_bar(starts, is_doubtful)

    def __len__(self) -> int:
        return len(self._states)

    def misses(self, thinning: Thinning, runs: Array) -> tuple[Array, float]:
        """How far each of these runs is from its bar, and the mean excess cost of the typical ones."""
        costs, violations, _ = self._run(thinning, self._states[runs], np.float32)
        excess = np.log(costs / self._costs[runs])
        missed = np.log1p(np.maximum(violations - self._violations[runs], 0))
        missed += BAR.cost_worth * np.maximum(excess - self._excesses[runs], 0)
        typical = excess[self.is_typical[runs]]
        return missed, float(typical.mean()) if typical.size else 0.0

    def _is_long_enough(self, starts: Array) -> bool:
        """Whether most of the runs that have not fallen are nearly over."""
        costs, _, rests = self._reference(self._first_states(starts))
        firsts = np.sum(starts @ self.horizon.problem.cost_to_go * starts, axis=1)
        shares = (rests / costs)[rests < firsts]
        return bool(shares.size and np.quantile(shares, 0.9) < BAR.over)

    def _set_bar(self, starts: Array, is_doubtful: Array) -> None:
        problem = self.horizon.problem
        first = np.sum(starts @ problem.cost_to_go * starts, axis=1) + BAR.least_cost
        # Making all but the number 1 larger is the same as making every room smaller.
        is_one = (starts == 1).all(axis=0)
        larger = np.where(is_one, 1, starts / BAR.feasible_share)
        soft = problem.signals[problem.hard :]
        at_once = np.abs(larger @ soft[~soft[:, len(problem.a) :].any(axis=1), : len(problem.a)].T)
        is_feasible = at_once.max(axis=1, initial=0) < 1 + BAR.violation
        _, violations, rests = self._reference(self._first_states(larger[is_feasible]))
        is_feasible[is_feasible] = (violations < BAR.violation) & (rests < BAR.recovered * first[is_feasible])
        plain = self._first_states(starts)
        lqr_costs, lqr_violations, lqr_rests = self._run(UNCONSTRAINED, self._states)
        best = lqr_costs.copy()
        best[is_feasible] = self._reference(plain[is_feasible])[0]
        needs_qp = (lqr_violations > BAR.clear_violation) | (lqr_costs > (1 + BAR.excess) * best)
        self.is_typical = is_feasible & needs_qp & ~is_doubtful

        giving_way = BAR.giving_way_cost * np.max(best / lqr_costs, initial=1) * lqr_costs
        self._costs = np.where(
            is_feasible, best, np.where(lqr_rests < BAR.recovered * first, giving_way, LOST)
        )
        self._violations = np.where(is_feasible, BAR.violation, np.inf)
        self._excesses = np.where(is_doubtful, BAR.doubtful_excess, BAR.excess)

        runs = is_feasible & is_doubtful
        costs, violations, _ = self._reference(self._states[runs])
        of_doubt = np.maximum(lqr_costs[runs] - self._run(UNCONSTRAINED, plain[runs])[0], 0)  # as of noise
        self._costs[runs] = np.minimum(costs, BAR.most_doubtful_cost * (best[runs] + of_doubt))
        self._violations[runs] = np.minimum(violations, BAR.most_doubtful_violation) + BAR.doubtful_violation

    def _reference(self, states: Array) -> Array:
        """As `_run`, with the whole QP. Where that breaks a constraint, its more cautious forms get a try."""
        found = np.full((3, len(states)), np.inf)
        for form in self.horizon.forms(self.horizon.whole()):
            failed = np.flatnonzero(found[1] > BAR.violation)
            other = self._run(form, states[failed])
            found[:, failed] = np.where(other[1] < found[1, failed], other, found[:, failed])
        return found

    def _first_states(self, starts: Array, errors: Array | float = 0.0) -> Array:
        """Up to the QP's memory."""
        return np.hstack(
            [
                starts,
                starts,
                np.broadcast_to(errors, (len(starts), 3)),
                np.zeros((len(starts), self.horizon.problem.commands + 2)),
            ]
        )

    def _run(self, thinning: Thinning, states: Array, dtype: type = np.float64) -> Array:
        """Each run's cost, its worst violation, and its last cost-to-go, which the cost includes."""
        shape = self.horizon.shape(thinning)
        tape = self._tape(shape, dtype)
        tape.set_parameters(
            np.concatenate([np.asarray(each) for each in self.horizon.tables(thinning)], axis=None)
        )
        memory = np.zeros((len(states), tape.graph.initial_state.size - states.shape[1]))
        ends = tape.run(self._noise[:, : self.steps], np.hstack([states, memory])).state.astype(np.float64)
        last = ends[:, : len(self.horizon.problem.a)]
        with np.errstate(all="ignore"):
            rest = np.abs(np.sum(last @ self.horizon.problem.cost_to_go * last, axis=1))
            costs, violations = ends[:, states.shape[1] - 2 : states.shape[1]].T
            found = np.array([costs + rest + BAR.least_cost, violations, rest])
        return np.where(found < LOST, found, LOST)

    def _build(self, shape: Shape, dtype: type) -> Tape:
        problem = self.horizon.problem
        doubt = self._doubt
        n, m = problem.b.shape
        truth, prediction, errors, last, cost, worst = (
            ops.state(name, np.zeros(size))
            for name, size in (
                ("truth", n),
                ("prediction", n),
                ("errors", 3),
                ("last", m),
                ("cost", 1),
                ("worst", 1),
            )
        )
        gain_error, lateness, noisiness = errors
        noise = ops.input("noise", self._noise.shape[2])
        estimate = truth if doubt.correction is None else prediction + doubt.correction @ (truth - prediction)
        if doubt.noise is not None:
            estimate = estimate + doubt.noise @ (noisiness * noise)

        sizes = [shape.rows * width for width in (n, shape.rows, 1, 1, 1)] + [1]
        tables = ops.split(ops.parameter("tables", np.zeros(sum(sizes))), sizes)
        wanted, memory = commands_of(problem, estimate, Tables(*tables), shape)
        commands = self._clamped(wanted, estimate)
        # The drive's error acts on the way from the commands at rest, so that the goal stays in reach.
        resting = (-problem.gain @ problem.settling) @ truth
        acting = commands + lateness * (last - commands) + gain_error * (commands - resting)

        point = ops.concat([truth, commands])
        step = np.hstack([problem.a, problem.b])
        violation = worst
        for signal, room in list(zip(problem.signals, problem.rooms, strict=True))[problem.hard :]:
            violation = ops.maximum(violation, (abs(signal @ point) - 1) * (1 / room))
        updates = {
            truth: step @ ops.concat([truth, acting]),
            prediction: 0 if doubt.correction is None else step @ ops.concat([estimate, commands]),
            errors: errors,
            last: commands,
            cost: cost + ops.total((problem.errors @ point) ** 2),
            worst: violation,
            **memory,
        }
        return Tape(Graph([noise], {"cost": cost}, updates), dtype=dtype)

    def _clamped(self, wanted: Node, state: Node) -> Node:
        problem = self.horizon.problem
        n, m = problem.b.shape
        commands = list(ops.clip(wanted, -1, 1))
        for k, rate in zip(problem.rate_limited, problem.signals[m:], strict=False):
            last = (-rate[:n] / rate[n + k]) @ state
            commands[k] = ops.clip(commands[k], last - 1 / rate[n + k], last + 1 / rate[n + k])
        return ops.concat(commands)
