"""The likeliest parameters that are physically possible.

A body's prior is the divergence D = tr(J0^-1 J) - log det(J0^-1 J) - 4 from the file's pseudo-inertia (Lee,
Wensing and Park, 2020). It is least at the file's values, and infinite where the body stops being possible.
A positive number is the same with 1 x 1 matrices. Least squares cannot hold such a barrier, so Newton's
method follows it while the data's weight rises, as an interior-point method does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.arms.inertia import NAMES, matrix_of
from rigloop_codegen.operations import Array

BASIS = np.array([matrix_of(unit) for unit in np.eye(len(NAMES))])
TAIL = 2.0  # a divergence past this costs only its logarithm, since some files are plain wrong
GROWTH = 20.0  # of the data's weight, from stage to stage
ITERATIONS = 40
CENTRED, CONVERGED = 1.0, 1e-3  # Newton decrements that end a stage, and the last one


@dataclass(frozen=True)
class Prior:
    """The unknowns are the bodies' parameters, the laws' coefficients, and each joint's log(1 / gain)."""

    centre: Array
    body_weights: Array
    positive_weights: Array  # 0 for an unknown that may take either sign
    precisions: Array  # of a Gaussian about the centre

    @property
    def body_size(self) -> int:
        return len(NAMES) * len(self.body_weights)

    def cost(self, x: Array) -> float:
        positive = self.positive_weights > 0
        ratios = x[positive] / self.centre[positive]
        values = np.linalg.eigvalsh(self._relative(x)[0])
        if min(values.min(), ratios.min(initial=1)) <= 0:
            return np.inf
        divergences = np.append(np.sum(values - np.log(values) - 1, axis=1), ratios - np.log(ratios) - 1)
        weights = np.append(self.body_weights, self.positive_weights[positive])
        return float(
            TAIL * weights @ np.log1p(divergences / TAIL) + self.precisions @ (x - self.centre) ** 2 / 2
        )

    def slopes(self, x: Array) -> tuple[Array, Array]:
        """The gradient, and the Hessian without the tail's negative curvature."""
        gradient = self.precisions * (x - self.centre)
        hessian = np.diag(self.precisions)
        for body, (matrix, basis) in enumerate(zip(*self._relative(x), strict=True)):
            span = slice(len(NAMES) * body, len(NAMES) * (body + 1))
            divergence = np.trace(matrix) - np.linalg.slogdet(matrix)[1] - len(matrix)
            weight = self.body_weights[body] / (1 + divergence / TAIL)
            turned = np.linalg.solve(matrix, basis)
            gradient[span] += weight * np.einsum("kii->k", basis - turned)
            hessian[span, span] += weight * np.einsum("kij,lji->kl", turned, turned)
        positive = np.flatnonzero(self.positive_weights)
        ratios = x[positive] / self.centre[positive]
        weights = self.positive_weights[positive] / (1 + (ratios - np.log(ratios) - 1) / TAIL)
        gradient[positive] += weights * (ratios - 1) / x[positive]
        hessian[positive, positive] += weights / x[positive] ** 2
        return gradient, hessian

    def _relative(self, x: Array) -> tuple[Array, Array]:
        """Each body's J, and its slopes by the parameters, in axes in which J0 is the identity."""
        centres, parameters = (each[: self.body_size].reshape(-1, len(NAMES)) for each in (self.centre, x))
        inverses = np.linalg.inv(np.linalg.cholesky(np.tensordot(centres, BASIS, 1)))[:, None]
        bases = inverses @ BASIS @ inverses.swapaxes(2, 3)
        return np.einsum("bk,bkij->bij", parameters, bases), bases


@dataclass(frozen=True)
class Rows:
    """A joint's whitened equations: exp(x[gain]) links @ x[bodies] + laws @ x[places] = force."""

    links: Array
    laws: Array
    force: Array
    places: Array
    gain: int

    def compressed(self) -> "Rows":
        """R of [X y] = Q R has the same squares in fewer rows."""
        factor = np.asarray(np.linalg.qr(np.column_stack([self.links, self.laws, self.force]), mode="r"))
        size = self.links.shape[1]
        return replace(self, links=factor[:, :size], laws=factor[:, size:-1], force=factor[:, -1])

    def residual(self, x: Array) -> Array:
        links = np.exp(x[self.gain]) * (self.links @ x[: self.links.shape[1]])
        return np.asarray(links + self.laws @ x[self.places] - self.force)

    def jacobian(self, x: Array) -> Array:
        size = self.links.shape[1]
        slopes = np.zeros((len(self.force), len(x)))
        slopes[:, :size] = np.exp(x[self.gain]) * self.links
        slopes[:, self.places] = self.laws
        slopes[:, self.gain] = slopes[:, :size] @ x[:size]
        return slopes


@dataclass(frozen=True)
class Posterior:
    x: Array
    covariance: Array
    cost: float  # minus the logarithm of its density


@np.errstate(over="ignore", invalid="ignore")
def likeliest(joints: Sequence[Rows], prior: Prior) -> Posterior:
    joints = [each.compressed() for each in joints]

    def residual(x: Array) -> Array:
        return np.concatenate([each.residual(x) for each in joints])

    def cost(x: Array, weight: float) -> float:
        return float(weight * np.sum(residual(x) ** 2) / 2 + prior.cost(x))

    x = prior.centre
    weight = len(x) / (GROWTH * cost(x, 1.0) + 1e-300)
    while True:
        weight = min(GROWTH * weight, 1.0)
        for _ in range(ITERATIONS):
            slopes = np.vstack([each.jacobian(x) for each in joints])
            gradient, hessian = prior.slopes(x)
            gradient += weight * residual(x) @ slopes
            hessian += weight * slopes.T @ slopes
            scale = np.sqrt(np.diag(hessian))
            hessian = hessian / scale / scale[:, None] + 1e-14 * np.eye(len(x))
            step = np.linalg.solve(hessian, gradient / scale) / scale
            decrement = gradient @ step
            before = cost(x, weight)
            shares = (
                s for s in 0.5 ** np.arange(30) if cost(x - s * step, weight) < before - s * decrement / 4
            )
            share = next(shares, 0.0)
            x = x - share * step
            if not share or decrement < (CENTRED if weight < 1 else CONVERGED):
                break
        if weight == 1:
            return Posterior(x, np.linalg.inv(hessian) / scale / scale[:, None], cost(x, 1.0))
