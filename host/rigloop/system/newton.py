"""Gauss-Newton for the few unknowns of a state: a point of rest, or the start of a run."""

from collections.abc import Callable

import numpy as np

from rigloop_codegen.operations import Array

FRACTIONS = np.array([[0.0], [1.0], [0.3], [0.1], [0.01]])  # of a step; the line search is one batch
ITERATIONS = 40
STALLED = 1e-6  # share of the cost that a step must gain


def squares(residuals: Array) -> Array:
    """Of each row. NaN counts as infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums: Array = np.square(residuals).sum(axis=1)
    return np.nan_to_num(sums, nan=np.inf, posinf=np.inf)


def gauss_newton(
    residuals: Callable[[Array], Array], jacobian: Callable[[Array], Array], guess: Array, weakest: float
) -> Array:
    """The point near `guess` with the least squares.

    `residuals` maps points[batch, unknowns] to [batch, residuals], and `jacobian` one point to
    [residuals, unknowns]. A direction that matters less than the share `weakest` keeps its guess.
    """
    errors = residuals(guess[None])[0]
    for _ in range(ITERATIONS):
        slopes = jacobian(guess)
        if not (np.isfinite(slopes).all() and np.isfinite(errors).all()):
            break
        trials = guess - FRACTIONS * np.linalg.lstsq(slopes, errors, rcond=weakest)[0]
        tried = residuals(trials)
        costs = squares(tried)
        guess = trials[costs.argmin()]
        errors = tried[costs.argmin()]
        if costs.min() >= (1 - STALLED) * costs[0]:
            break
    return guess
