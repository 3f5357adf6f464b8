"""The covariance function, and the fit of its hyperparameters by marginal likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array
from rigloop_kernels.gaussian import Covariance

MAX_DEGREE = 3
NOISE_FLOOR = 1e-8  # a variance, beside targets of variance 1
LOG_LIMIT = 14.0  # of every other hyperparameter
PRIOR_DEVIATION = 4.0  # of each logarithm about its default; it only matters where the data say little
NONE = np.empty(0)


class Kernel(NamedTuple):
    """k(x, z) = signal exp(-sum(inverse_squares (x - z)^2) / 2) + sum(linear x z)
    + powers[0] + powers[1] p^2 + powers[2] p^3, with p = sum(mixed x z). An absent part is empty.
    """

    noise: Array  # [1], a variance like the others
    signal: Array = NONE
    inverse_squares: Array = NONE
    linear: Array = NONE
    mixed: Array = NONE
    powers: Array = NONE

    @staticmethod
    def default(dimensions: int, degree: int = 0, smooth: bool = True) -> "Kernel":
        """For standardised data. `smooth` asks for the squared exponential; degree 0 has no polynomial."""
        if not 0 <= degree <= MAX_DEGREE or not (smooth or degree):
            raise UserError(f"A kernel's degree is {int(not smooth)} to {MAX_DEGREE}, not {degree}.")
        even = np.full(dimensions, 1 / dimensions)
        return Kernel(
            np.array([0.01]),
            np.ones(1) if smooth else NONE,
            even if smooth else NONE,
            even * (0.1 if smooth else 1) if degree else NONE,
            even if degree > 1 else NONE,
            np.array([0.1, 0.03, 0.003][:degree]),
        )

    @property
    def degree(self) -> int:
        return self.powers.size

    @property
    def logarithms(self) -> Array:
        return np.asarray(np.log(np.concatenate(self)))

    def with_logarithms(self, values: Array) -> "Kernel":
        return Kernel(*np.split(np.exp(values), np.cumsum([part.size for part in self])[:-1]))

    def against(self, points: Array) -> Covariance:
        """Covariances with points[count, dimensions]."""
        cubic = np.zeros(4 if self.degree else 0)
        cubic[[0, 2, 3][: self.degree]] = self.powers
        mixed = self.mixed if self.mixed.size else np.zeros(points.shape[1])
        columns = np.ascontiguousarray(points.T)
        return Covariance(columns, float(self.signal.sum()), self.inverse_squares, self.linear, mixed, cubic)


def factorise(matrix: Array, noise: float) -> Array:
    """The lower Cholesky factor of matrix + noise I. Where rounding defeats it, a bounded jitter is added."""
    scale = float(np.diagonal(matrix).max())
    for jitter in (0, 1e-12, 1e-10, 1e-8, 1e-6):
        shifted = matrix.copy().T  # symmetric, and LAPACK's order
        shifted.flat[:: len(matrix) + 1] += noise + jitter * scale
        lower, failure = lapack.dpotrf(shifted, lower=True, overwrite_a=True)
        if not failure:
            return np.asarray(lower)
    raise UserError(
        "The Gaussian process's covariance is not positive definite. Check the data for outliers."
    )


def evidence(kernel: Kernel, x: Array, y: Array) -> tuple[float, Array]:
    """The negative log marginal likelihood, less a constant, and its gradient for the logarithms."""
    smooth = kernel._replace(powers=NONE).against(x).matrix(x) if kernel.signal.size else NONE
    lower = factorise(kernel.against(x).matrix(x) if kernel.degree else smooth, kernel.noise[0])
    weights = lapack.dpotrs(lower, y, lower=True)[0]
    value = 0.5 * y @ weights + np.log(np.diagonal(lower)).sum()
    triangle = lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    # The value changes by sum(slope * dK).
    slope = np.outer(weights, -weights)
    slope += triangle
    slope += triangle.T
    slope.flat[:: len(y) + 1] -= np.diagonal(triangle)
    gradients = [kernel.noise * np.trace(slope)]
    if kernel.signal.size:
        smooth *= slope
        sums = smooth.sum(axis=1)
        gradients += [[sums.sum()], kernel.inverse_squares * ((x * (smooth @ x)).sum(axis=0) - sums @ x**2)]
    if kernel.degree:
        gradients.append(kernel.linear * (x * (slope @ x)).sum(axis=0))
        totals = [slope.sum()]
        if kernel.degree > 1:
            p = (x * kernel.mixed) @ x.T
            term, inner = slope * p, np.zeros_like(x)
            for power, variance in enumerate(kernel.powers[1:], 2):
                inner += power * variance * (term @ x)
                term *= p
                totals.append(term.sum())
            gradients.append(kernel.mixed * (x * inner).sum(axis=0))
        gradients.append(kernel.powers * totals)
    return float(value), 0.5 * np.concatenate(gradients)


def fit_kernel(x: Array, y: Array, start: Kernel, iterations: int, most_signal: float = np.inf) -> Kernel:
    prior = Kernel.default(x.shape[1], start.degree, bool(start.signal.size)).logarithms

    def objective(logarithms: Array) -> tuple[float, Array]:
        value, gradient = evidence(start.with_logarithms(logarithms), x, y)
        distance = (logarithms - prior) / PRIOR_DEVIATION
        return (value + 0.5 * distance @ distance) / len(y), (gradient + distance / PRIOR_DEVIATION) / len(y)

    bounds = [(np.log(NOISE_FLOOR), 2.0)] + [(-2 * LOG_LIMIT, LOG_LIMIT)] * (prior.size - 1)
    if start.signal.size and most_signal < np.inf:
        bounds[1] = (-2 * LOG_LIMIT, np.log(most_signal))
    options = {"maxiter": iterations, "ftol": 1e-6, "maxcor": 30}
    return start.with_logarithms(
        minimize(objective, start.logarithms, jac=True, bounds=bounds, options=options).x
    )
