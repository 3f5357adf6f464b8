"""The runs that a rig's QP is chosen on: from the start, between set-points, and after pushes."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from rigloop.control.mpc.offset_free import OffsetFree
from rigloop.control.mpc.problem import Problem
from rigloop.control.mpc.trials import Doubt
from rigloop.control.setup import Setup
from rigloop.loop.uncertainty import SPREAD
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Scenarios:
    runs: int = 512
    from_start: float = 0.15  # shares of the runs
    pushed: float = 0.45
    setpoint_scales: float = 1.5  # how far set-points go, beyond the start and the goal
    load: float = 0.15  # of half an actuator's range
    most_resting: float = 0.95  # of a signal's room, that a point of rest may take
    pushes: tuple[float, float] = (0.8, 6.0)  # times the push at which LQR first meets a bound
    close_share: float = 0.6  # of the pushes: those after which LQR just fails to keep a soft bound
    close_pushes: tuple[float, float] = (0.7, 1.6)
    push_steps: int = 300
    gain_deviations: float = 2.0  # of the model's uncertainty


SCENARIOS = Scenarios()


def starts_of(setup: Setup, plant: OffsetFree, problem: Problem, is_direct: bool, seed: int) -> Array:
    """States of the problem. Without `is_direct`, a manoeuvre takes the rig from its start."""
    rng = np.random.default_rng(seed)
    task = setup.task
    count = SCENARIOS.runs
    n = len(setup.goal)
    size = len(plant.model.a)
    ways = np.array(
        [
            is_direct * float(task.error(name, np.array(task.start.get(name, goal))))
            for name, goal in task.goal.items()
        ]
    )
    reach = SCENARIOS.setpoint_scales * np.array([task.scale(name) for name in task.goal])
    loads = SCENARIOS.load * setup.authority @ np.abs(plant.rests[n:, :size]) * _is_load(plant)

    def resting() -> Array:
        points = np.ones((count, len(problem.a)))
        points[:, :size] = loads * rng.uniform(-1, 1, (count, size))
        points[:, size:-1] = rng.uniform(
            np.minimum(ways, 0) - reach, np.maximum(ways, 0) + reach, (count, len(ways))
        )
        return _inside(problem, points @ problem.settling.T)

    starts = resting()
    kinds = rng.random(count)
    is_pushed = kinds < SCENARIOS.pushed
    starts[~is_pushed, n:-1] = np.hstack([starts[:, n:size], resting()[:, size:-1]])[~is_pushed]
    starts[is_pushed] += _pushes(setup, problem, rng)[is_pushed]
    if is_direct and setup.must_travel:
        way = setup.start - setup.goal
        for i, turn in setup.turns.items():
            way[i] -= turn * np.round(way[i] / turn)
        first = np.concatenate([way, np.zeros(len(problem.a) - n - 1), [1]])
        first[size - len(plant.rate_limited) : size] = first_commands(setup)[plant.rate_limited]
        starts[kinds > 1 - SCENARIOS.from_start] = first
    return starts


def first_commands(setup: Setup) -> Array:
    """Before a run the actuators are off. Counted from the goal."""
    return np.asarray(np.clip(0, *setup.ranges) - setup.holding)


def doubt_of(setup: Setup, plant: OffsetFree, problem: Problem) -> Doubt:
    gain = plant.regulator.observer.gain
    correction = np.pad(gain @ plant.model.c, (0, len(problem.a) - len(gain)))
    noise = np.pad(
        gain * [each.deviation for each in setup.task.sensors], [(0, len(problem.a) - len(gain)), (0, 0)]
    )
    return Doubt(SCENARIOS.gain_deviations * setup.uncertainty, SPREAD.lateness, correction, noise)


def _is_load(plant: OffsetFree) -> Array:
    """Of the states that never change, those that no sensor reads."""
    return np.asarray((np.diag(plant.model.a) == 1) & ~plant.model.c.any(axis=0))


def _inside(problem: Problem, rests: Array) -> Array:
    """Each point of rest, drawn towards the goal until its signals have room."""
    goal = problem.settling[:, -1]
    at_goal = problem.under_lqr @ goal
    moved = (rests - goal) @ problem.under_lqr.T
    rooms = SCENARIOS.most_resting * np.maximum(1 - np.sign(moved) * at_goal, 0)
    shares = (rooms / np.maximum(np.abs(moved), 1e-12)).min(axis=1, where=np.abs(moved) > 1e-9, initial=1)
    return np.asarray(goal + shares[:, None] * (rests - goal))


def _pushes(setup: Setup, problem: Problem, rng: np.random.Generator) -> Array:
    """Jumps of the plant's states, each in proportion to how far it moves under LQR."""
    n = len(setup.goal)
    moves = solve_discrete_lyapunov(problem.closed[:n, :n], problem.b[:n] @ problem.b[:n].T)
    sizes = np.sqrt(np.abs(np.diag(moves)))[: len(setup.delay_free.states)]
    pushes = np.pad(
        sizes * rng.standard_normal((SCENARIOS.runs, len(sizes))), [(0, 0), (0, len(problem.a) - len(sizes))]
    )
    peaks = np.abs(problem.responses(SCENARIOS.push_steps)[0] @ pushes.T).max(axis=0) / problem.rooms[:, None]
    strengths = rng.permutation(np.geomspace(*SCENARIOS.pushes, SCENARIOS.runs))
    scales = strengths / peaks.max(axis=0)
    if len(peaks) > problem.hard:
        is_close = rng.random(SCENARIOS.runs) < SCENARIOS.close_share
        close = rng.uniform(*SCENARIOS.close_pushes, SCENARIOS.runs) / peaks[problem.hard :].max(axis=0)
        scales = np.where(is_close, np.minimum(close, SCENARIOS.pushes[1] * scales / strengths), scales)
    return np.asarray(pushes * scales[:, None])
