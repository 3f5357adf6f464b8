"""A fitted Gaussian process: exact on short records, and on inducing points for long ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack

from rigloop.models.gp.kernel import Kernel, factorise, fit_kernel
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array
from rigloop_kernels.gaussian import Covariance

MAX_POINTS = 1000
KERNEL_ROWS = 600  # hyperparameters are fitted on a random subset of this size
BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Scaling:
    centre: Array
    scale: Array

    @staticmethod
    def of(values: Array) -> "Scaling":
        return Scaling.about(values.mean(axis=0), values)

    @staticmethod
    def about(centre: Array, values: Array) -> "Scaling":
        deviation = np.sqrt(np.mean((values - centre) ** 2, axis=0))
        varies = deviation > 1e-12 * np.abs(values).max(axis=0)
        return Scaling(centre, np.where(varies, deviation, 1.0))

    def __call__(self, values: Any) -> Any:
        return (values - self.centre) * (1 / self.scale)


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """It cannot be changed, so its factors never go stale. `kernel` and `points` are standardised."""

    kernel: Kernel
    points: Array
    weights: Array  # the mean is weights . k(x, points)
    root: Array  # lower triangular; the variance is k(x, x) - |root k(x, points)|^2
    inputs: Scaling
    output: Scaling

    def __post_init__(self) -> None:
        for array in (self.points, self.weights, self.root, *self.kernel):
            array.flags.writeable = False

    @property
    def noise_deviation(self) -> float:
        return float(np.sqrt(self.kernel.noise[0]) * self.output.scale)

    @property
    def length_scales(self) -> Array:
        return np.asarray(self.inputs.scale / np.sqrt(self.kernel.inverse_squares))

    def predict_one(self, x: Sequence[float] | Array) -> tuple[float, float]:
        """The mean and the variance, without noise, at one point."""
        return self._covariance.predict_one(x)

    def mean(self, x: ArrayLike) -> Array:
        return self._covariance.means(self._rows(x))

    def variance(self, x: ArrayLike) -> Array:
        """Of the function, without noise."""
        rows = self.inputs(self._rows(x))
        variance = self._covariance.diagonal(rows)
        for start in range(0, len(rows), BLOCK_ROWS):
            covariances = self._covariance.matrix(rows[start : start + BLOCK_ROWS])
            explained = blas.dtrmm(1.0, self.root.T, covariances.T, trans_a=True, overwrite_b=True)
            variance[start : start + BLOCK_ROWS] -= np.einsum("ij,ij->j", explained, explained)
        return np.asarray(np.maximum(variance, 0) * self.output.scale**2)

    def _rows(self, x: ArrayLike) -> Array:
        rows = np.ascontiguousarray(np.atleast_2d(x), dtype=np.float64)
        if rows.shape[1:] != self.points.shape[1:]:
            raise UserError(
                f"The process takes rows of {self.points.shape[1]} inputs, not shape {rows.shape}."
            )
        return rows

    @cached_property
    def _covariance(self) -> Covariance:
        covariance, inputs, output = self.kernel.against(self.points), self.inputs, self.output
        offset, scale = float(output.centre), float(output.scale)
        covariance.set_posterior(self.weights, self.root, inputs.centre, 1 / inputs.scale, offset, scale)
        return covariance

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def fit_gp(
    x: ArrayLike,
    y: ArrayLike,
    *,
    degree: int = 0,
    smooth: bool = True,
    max_points: int = MAX_POINTS,
    start: Kernel | None = None,
    scaling: Scaling | None = None,
    iterations: int = 100,
    most_signal: float = math.inf,
    seed: int = 0,
) -> GaussianProcess:
    """Fits y[rows] to x[rows, inputs].

    The kernel is a squared exponential with a length scale for each input (`smooth`), plus a polynomial
    of this `degree`. More than `max_points` rows are summarised by that many inducing points.
    `most_signal` bounds the smooth part's variance, in units of that of y.
    """
    rows, targets = np.array(x, dtype=np.float64), np.array(y, dtype=np.float64)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or targets.shape != rows.shape[:1] or not rows.size:
        raise UserError(
            f"x[rows, inputs] and y[rows] are needed, not shapes {rows.shape} and {targets.shape}."
        )
    if not (np.isfinite(rows).all() and np.isfinite(targets).all()):
        raise UserError("The data of a Gaussian process must be finite. Drop the rows with NaN or infinity.")
    inputs, output = scaling or Scaling.of(rows), Scaling.of(targets)
    rows, targets = np.ascontiguousarray(inputs(rows)), output(targets)
    order = np.random.default_rng(seed).permutation(len(rows))
    kernel = start or Kernel.default(rows.shape[1], degree, smooth)
    if iterations:
        kernel = fit_kernel(
            rows[order[:KERNEL_ROWS]], targets[order[:KERNEL_ROWS]], kernel, iterations, most_signal
        )
    if len(rows) <= max_points:
        lower = factorise(kernel.against(rows).matrix(rows), kernel.noise[0])
        weights, root = lapack.dpotrs(lower, targets, lower=True)[0], lapack.dtrtri(lower, lower=True)[0]
        return GaussianProcess(kernel, rows, weights, np.ascontiguousarray(root), inputs, output)
    points = _inducing_points(kernel, rows[order[: 20 * max_points]], max_points)
    return GaussianProcess(kernel, points, *_sparse_posterior(kernel, points, rows, targets), inputs, output)


def _inducing_points(kernel: Kernel, candidates: Array, count: int) -> Array:
    """Each next point is the one that the others explain least: a pivoted Cholesky factorisation."""
    covariance = kernel.against(candidates)
    unexplained, factor = covariance.diagonal(candidates), np.empty((count, len(candidates)))
    chosen: list[int] = []
    floor = 1e-9 * unexplained.max()
    while len(chosen) < count and unexplained[best := int(unexplained.argmax())] > floor:
        done = len(chosen)
        row = covariance.matrix(candidates[best : best + 1])[0] - factor[:done, best] @ factor[:done]
        factor[done] = row / np.sqrt(unexplained[best])
        unexplained -= factor[done] ** 2
        chosen.append(best)
    return candidates[chosen]


def _sparse_posterior(kernel: Kernel, points: Array, rows: Array, targets: Array) -> tuple[Array, Array]:
    """Titsias's variational posterior, from one pass over the rows."""
    covariance, noise = kernel.against(points), kernel.noise[0]
    whitening = lapack.dtrtri(factorise(covariance.matrix(points), 0), lower=True)[0]
    gram, moment = np.zeros((len(points), len(points))), np.zeros(len(points))
    for start in range(0, len(rows), BLOCK_ROWS):
        features = covariance.matrix(rows[start : start + BLOCK_ROWS]) @ whitening.T
        gram += features.T @ features
        moment += targets[start : start + BLOCK_ROWS] @ features
    strengths, directions = np.linalg.eigh(gram)
    strengths, directions = np.maximum(strengths, 0), directions.T
    weights = (directions @ moment / (strengths + noise)) @ directions @ whitening
    explained = np.sqrt(strengths / (strengths + noise))[:, None] * directions @ whitening
    # A QR factorisation of the reversed columns gives a lower triangle with the same norms.
    return weights, np.ascontiguousarray(np.flip(np.linalg.qr(explained[:, ::-1]).R))
