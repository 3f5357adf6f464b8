"""Levenberg-Marquardt with bounds, a prior, start states and standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rigloop.models.training.effort import Effort, Solution
from rigloop.models.training.problem import Problem
from rigloop.models.training.sensitivity import Normal, NormalEquations, Projection
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import spans
from rigloop_codegen.operations import Array

ITERATIONS = 200
LEAST_DAMPING, MOST_DAMPING = 1e-15, 1e8
STALL_ITERATIONS, STALL_GAIN = 8, 1e-3
CORRECTIONS = 3
UNSEEN = 1e-13  # an eigenvalue of the scaled J'J below which the data say nothing


@dataclass(frozen=True)
class Point:
    parameters: Array
    starts: Array
    residuals: Array
    squares: float
    penalty: float  # the prior's squares

    @staticmethod
    def at(problem: Problem, parameters: Array, starts: Array) -> "Point":
        parameters = np.clip(parameters, problem.lower, problem.upper)
        residuals = problem.residuals(parameters, starts)
        flat = residuals.ravel("K").astype(float, copy=False)
        squares = float(flat @ flat)
        penalty = problem.precision @ parameters**2 + np.sum(
            starts[:, problem.estimated] ** 2 @ problem.start_precision
        )
        return Point(parameters, starts, residuals, squares if squares < np.inf else np.inf, float(penalty))

    def moved(self, problem: Problem, step: Array, start_steps: Array) -> "Point":
        starts = self.starts.copy()
        starts[:, problem.estimated] -= start_steps
        return Point.at(problem, self.parameters - step, starts)

    def cost(self, noise: float) -> float:
        return self.squares + noise * self.penalty


@np.errstate(all="ignore")
def levenberg_marquardt(problem: Problem, effort: Effort, *, linear: bool = False) -> Solution:
    """With `linear` it starts undamped: the first step is least squares, and the second removes rounding."""
    parameters = np.clip(problem.core.parameter_values, problem.lower, problem.upper)
    point = Point.at(
        problem, parameters, _settled_starts(problem, parameters) if problem.estimated else problem.starts
    )
    if point.squares == np.inf:
        raise UserError(
            "The model's outputs are not finite at its starting values. Start its parameters nearer the "
            "truth, bound them, or fit over a shorter horizon."
        )
    equations, projection = NormalEquations(problem), None if linear else Projection(problem)
    damping, scale = LEAST_DAMPING if linear else 1e-3, np.zeros(len(parameters))
    losses, gains = [point.squares / problem.count], []
    iterations = effort.iterations or (2 if linear else ITERATIONS)
    for iteration in range(iterations):
        normal = equations(point.parameters, point.starts)
        if not np.isfinite(normal.pp).all():
            break
        # Residuals that follow each other are less evidence than their number, so the prior weighs more.
        noise = losses[-1] * correlation_rows(point.residuals) if problem.precision.any() else 0.0
        scale, gain = _damping_scale(problem, normal, scale), 0.0
        while damping < MOST_DAMPING:
            trial, expected = _trial(problem, point, normal, noise, damping, scale, projection)
            gain = point.cost(noise) - trial.cost(noise)
            if gain > 0 or (linear and iteration):
                break
            damping *= 4
        if not gain > 0:
            break
        damping = max(damping * max(0.2, 1 - (2 * min(gain / expected, 1) - 1) ** 3), LEAST_DAMPING)
        gains.append(gain / point.cost(noise))
        point = trial
        losses.append(point.squares / problem.count)
        stalled = gains[-1] < 1e-10 or (
            iteration >= STALL_ITERATIONS and sum(gains[-STALL_ITERATIONS:]) < STALL_GAIN
        )
        if stalled or not effort.goes_on((iteration + 1) / iterations, losses[-1]):
            break
    errors = _standard_errors(problem, normal, point)
    return Solution(
        problem.graph.with_values(point.parameters),
        "least squares" if linear else "Levenberg-Marquardt",
        losses,
        point.starts[:, problem.estimated],
        {name: errors[span] for name, span in spans(problem.core.parameters).items()},
        normal.pp / max(losses[-1], 1e-300),
    )


def _trial(
    problem: Problem,
    point: Point,
    normal: Normal,
    noise: float,
    damping: float,
    scale: Array,
    projection: Projection | None,
) -> tuple[Point, float]:
    """A damped step, and the gain that the linear model expects of it.

    Where the step lands off that model, the same matrix steers it back. This follows a curved valley with
    far fewer Jacobians, as geodesic acceleration does.
    """
    ridge, start_ridge = noise * problem.precision, noise * problem.start_precision
    pull, start_pull = ridge * point.parameters, start_ridge * point.starts[:, problem.estimated]
    slope, start_slopes = normal.pr + pull, normal.sr + start_pull
    held = ((point.parameters <= problem.lower) & (slope > 0)) | (
        (point.parameters >= problem.upper) & (slope < 0)
    )
    solve = _damped_solver(
        replace(normal, ss=normal.ss + np.diag(start_ridge)), ridge + damping * scale, damping, ~held
    )
    step, start_steps = solve(slope, start_slopes)
    expected = float(step @ (slope + damping * scale * step) + np.sum(start_steps * start_slopes))
    best = point.moved(problem, step, start_steps)
    for _ in range(CORRECTIONS):
        if (
            projection is None
            or not 0.1 * expected < best.cost(noise) - point.cost(noise) + expected < np.inf
        ):
            break
        landed, landed_starts = projection(point.parameters, point.starts, best.residuals)
        step, start_steps = solve(
            pull + landed + normal.pp @ step + np.einsum("bsp,bs->p", normal.sp, start_steps),
            start_pull + landed_starts + normal.sp @ step + np.einsum("bst,bt->bs", normal.ss, start_steps),
        )
        corrected = point.moved(problem, step, start_steps)
        if not corrected.cost(noise) < best.cost(noise):
            break
        best = corrected
    return best, expected


def correlation_rows(residuals: Array) -> float:
    """How many rows of residuals[segments, steps, outputs] are worth one independent row."""
    series = residuals.reshape(-1, residuals.shape[2])[:8192] if residuals.shape[1] == 1 else residuals[:16]
    series = series.reshape(-1, residuals.shape[2])[:8192].astype(float)
    spectrum = np.square(np.abs(np.fft.rfft(series, 2 * len(series), axis=0))).sum(axis=1)
    covariance = np.fft.irfft(spectrum)[: len(series)]
    if not covariance[0] > 0:
        return 1.0
    first_zero = int(np.argmax(np.append(covariance, 0) <= 0))
    return float(2 * covariance[:first_zero].sum() / covariance[0] - 1)


def _damping_scale(problem: Problem, normal: Normal, before: Array) -> Array:
    """Each parameter's own curvature. A network's weights share one, so that idle ones cannot run away."""
    scale = np.maximum(np.diag(normal.pp), 0.5 * before)
    if problem.is_weight.any():
        scale[problem.is_weight] = scale[problem.is_weight].mean()
    return np.where(scale > 0, scale, 1.0)


def _start_inverses(normal: Normal, damping: float) -> Array:
    diagonal = np.diagonal(normal.ss, axis1=1, axis2=2)
    added = (damping + 1e-9) * (diagonal + 1e-6 * diagonal.mean(axis=0)) + 1e-30
    return np.asarray(np.linalg.inv(normal.ss + added[:, :, None] * np.eye(diagonal.shape[1])))


def _without_starts(normal: Normal, inverses: Array) -> Array:
    """The start states leave the equations by Schur's complement."""
    return np.asarray(normal.pp - np.tensordot(normal.sp, inverses @ normal.sp, ([0, 1], [0, 1])))


def _damped_solver(
    normal: Normal, diagonal: Array, damping: float, free: Array
) -> Callable[[Array, Array], tuple[Array, Array]]:
    inverses = _start_inverses(normal, damping)
    matrix = _without_starts(normal, inverses) + np.diag(diagonal)
    matrix = matrix if free.all() else matrix[np.ix_(free, free)]

    def solve(slope: Array, start_slopes: Array) -> tuple[Array, Array]:
        own, step = np.einsum("bst,bt->bs", inverses, start_slopes), np.zeros(len(slope))
        try:
            step[free] = np.linalg.solve(matrix, (slope - np.einsum("bsp,bs->p", normal.sp, own))[free])
        except np.linalg.LinAlgError:
            step[:] = np.nan
        return step, own - np.einsum("bst,bt->bs", inverses, normal.sp @ step)

    return solve


def _settled_starts(problem: Problem, parameters: Array) -> Array:
    """Fits the start states alone, so that their transients do not pull the first step of the parameters."""
    equations, starts = NormalEquations(problem, starts_only=True), problem.starts.copy()

    def costs(states: Array) -> Array:
        squares = np.square(problem.residuals(parameters, states), dtype=float).sum(axis=(1, 2))
        return np.where(squares < np.inf, squares, np.inf)

    best = costs(starts)
    for _ in range(4):
        normal, before = equations(parameters, starts), starts.copy()
        for damping in (1e-5, 1e-2, 1.0):
            trial = before.copy()
            trial[:, problem.estimated] -= np.einsum(
                "bst,bt->bs", _start_inverses(normal, damping), normal.sr
            )
            better = (cost := costs(trial)) < best
            starts[better], best[better] = trial[better], cost[better]
    return starts


def _standard_errors(problem: Problem, normal: Normal, point: Point) -> Array:
    """From the curvature, widened for correlated residuals. Infinite along directions that no data see."""
    size = len(normal.pr)
    if not np.isfinite(normal.pp).all() or problem.precision.any():
        return np.full(size, np.nan)
    matrix = _without_starts(normal, _start_inverses(normal, 0.0))
    scale = np.sqrt(np.where(np.diag(normal.pp) > 0, np.diag(normal.pp), 1.0))
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    seen = values > (1e-8 if problem.estimated else UNSEEN)
    freedom = max(problem.count - size - normal.sr.size, 1)
    variance = point.squares / freedom * correlation_rows(point.residuals)
    errors = np.sqrt(variance * (vectors[:, seen] ** 2 / values[seen]).sum(axis=1)) / scale
    return np.where((vectors[:, ~seen] ** 2).sum(axis=1) > 1e-3, np.inf, errors)
