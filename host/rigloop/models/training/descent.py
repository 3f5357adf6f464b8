"""Solvers that need only the gradient, for models with many parameters."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rigloop.models.training.adam import Adam
from rigloop.models.training.effort import Effort, Solution
from rigloop.models.training.problem import Problem
from rigloop_codegen import work
from rigloop_codegen.backends.tape import LossGradient
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

BATCH_ROWS = 128
WINDOW_STEPS = 32  # how far Adam's gradient goes back through time
LOSS_POINTS = 100


def loss_gradient(problem: Problem) -> LossGradient:
    core = problem.core
    graph = Graph(core.inputs, {"loss": core.outputs["residual"] ** 2}, core.updates, core.parameters)
    return LossGradient(graph, dtype=problem.dtype, lanes=problem.lanes)


def lbfgs(problem: Problem, effort: Effort) -> Solution:
    from scipy.optimize import Bounds, minimize

    gradient, starts = loss_gradient(problem), problem.starts.copy()
    size, iterations = problem.lower.size, effort.iterations or 1000
    losses: list[float] = []

    def evaluate(unknowns: Array) -> tuple[float, Array]:
        starts[:, problem.estimated] = unknowns[size:].reshape(len(starts), -1)
        loss, slope = gradient(unknowns[:size], problem.data, starts)
        slopes = np.concatenate([slope, gradient.state_gradient[:, problem.estimated].ravel()], dtype=float)
        if not math.isfinite(loss + slopes.sum()):
            return 1e30, np.zeros(len(unknowns))
        return loss / problem.count, slopes / problem.count

    def record(intermediate_result: Any) -> None:
        losses.append(float(intermediate_result.fun))
        if not effort.goes_on(len(losses) / iterations, losses[-1]):
            raise StopIteration

    first = np.concatenate([problem.core.parameter_values, starts[:, problem.estimated].ravel()])
    unbounded = np.full(len(first) - size, np.inf)
    bounds = Bounds(np.append(problem.lower, -unbounded), np.append(problem.upper, unbounded))
    result = minimize(
        evaluate,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds if np.isfinite([bounds.lb, bounds.ub]).any() else None,
        callback=record,
        options={"maxiter": iterations, "ftol": 1e-12, "gtol": 1e-10},
    )
    found = result.x[size:].reshape(len(starts), -1)
    return Solution(
        problem.graph.with_values(result.x[:size]), "L-BFGS", losses or [float(result.fun)], found
    )


def adam(problem: Problem, effort: Effort, seed: int, rate: float, decay: float) -> Solution:
    """AdamW on small batches. The rate falls as a cosine over the steps, or the time if that is short."""
    gradient, random = loss_gradient(problem), np.random.default_rng(seed)
    parameters = problem.core.parameter_values.astype(problem.dtype)
    optimiser = Adam(parameters, 1e-12)
    steps, bounded = effort.iterations or 5000, np.isfinite([problem.lower, problem.upper]).any()
    began, seconds = work.spent_s(), max(effort.seconds_left, 1e-3)
    losses, total, count, state, usual_norm = [], 0.0, 0.0, problem.starts, math.inf
    for step, (batch, is_first) in enumerate(_batches(problem, random), 1):
        loss, slope = gradient(parameters, batch, problem.starts if is_first else state)
        done = max(step / steps, 1.25 * (work.spent_s() - began) / seconds - 0.25)
        if math.isfinite(norm := math.sqrt(slope @ slope)):
            if not problem.is_static:  # a gradient through time can explode
                state = gradient.final_state
                slope *= min(1.0, 3 * usual_norm / (norm + 1e-30))
                usual_norm = norm if step == 1 else 0.9 * usual_norm + 0.1 * min(norm, 3 * usual_norm)
            now = rate * min(step / 20, 0.5 + 0.5 * math.cos(math.pi * min(done, 1)))
            parameters *= 1 - now * decay
            parameters -= optimiser.step(slope, now)
            if bounded:
                np.clip(parameters, problem.lower, problem.upper, out=parameters, casting="unsafe")
            total, count = total + loss, count + len(batch) * batch.shape[1] * problem.graph.output_size
        if step % -(-steps // LOSS_POINTS) == 0 or done >= 1:
            losses.append(total / count if count else math.inf)
            total = count = 0.0
            if done >= 1 or not effort.goes_on(done, losses[-1]):
                break
    graph = problem.graph.with_values(parameters.astype(float))
    return Solution(graph, "Adam", losses, problem.starts[:, problem.estimated])


def _batches(problem: Problem, random: np.random.Generator) -> Iterator[tuple[Array, bool]]:
    """Shuffled rows, or windows of all segments in order of time; and whether a batch starts its segments."""
    data = problem.data
    rows = np.ascontiguousarray(data) if problem.is_static else data
    while True:
        if problem.is_static:
            order = random.permutation(len(rows))
            for first in range(0, max(len(rows) - BATCH_ROWS, 0) + 1, BATCH_ROWS):
                yield rows.take(order[first : first + BATCH_ROWS], axis=0), True
        else:
            offset = int(random.integers(WINDOW_STEPS // 2)) if data.shape[1] > WINDOW_STEPS else 0
            for first in range(-offset, data.shape[1], WINDOW_STEPS):
                yield data[:, max(first, 0) : first + WINDOW_STEPS], first <= 0
