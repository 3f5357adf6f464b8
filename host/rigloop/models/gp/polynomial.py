"""A Gaussian process with a polynomial kernel, in weight space, for the rows of time series.

    y = features . weights + white noise + drift

Each prior variance has a factor for its term's degree, one for each input in the term, and one of its own,
so the fit finds the few terms that matter. The white noise grows with the fourth powers of the inputs,
which leaves the rows that no polynomial fits little say. The drift, such as an error of attitude, is a
first-order process. MacKay's fixed-point updates fit all these variances by marginal likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import factorial

from rigloop.models.gp.kernel import MAX_DEGREE, NOISE_FLOOR, factorise
from rigloop_codegen.operations import Array

# First variances, for inputs and targets of unit size. A degree's is shared out among its terms.
DEGREE_VARIANCES = np.array([0.01, 1, 0.01, 0.0003])
FIRST_WHITE, FIRST_GROWTH, FIRST_DRIFT = 1e-3, 0.1, 1e-5
# How many terms' or rows' worth of evidence holds each kind of variance near where it is.
SHARED_INERTIA, OWN_INERTIA, NOISE_INERTIA = 0.003, 1.0, 0.3
NONLINEAR_PRICE = 2.0  # a product of inputs must earn this many times what the evidence alone asks
NEGLIGIBLE = 0.1  # a product goes once its prior variance, summed over all rows, is this share of the noise's
CLEAR_PULL, MOST_ADMITTED = 16.0, 3  # a squared z-score, and terms in a round
ROUNDS, PRIOR_UPDATES, PROBES = 5, 2, 24


@dataclass(frozen=True)
class Rows:
    features: Array  # [rows, terms]
    powers: Array  # [terms, inputs]: of each input in each term
    growth: Array  # [rows, 1 + inputs]: 1, and the inputs' fourth powers
    memory: Array  # [rows - 1]: the drift's correlation from each row to the next


@dataclass(frozen=True)
class Polynomial:
    terms: Array  # the features that were kept
    weights: Array
    root: Array  # the weights' covariance is root' root
    white: Array  # the white noise's variance is white . growth
    drift: float  # a variance
    residuals: Array  # [2, rows]: the white noise and the drift, each over its deviation

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return np.asarray(self.weights + rng.normal(size=(count, self.weights.size)) @ self.root)


def fit_polynomial(rows: Rows, y: Array, rng: np.random.Generator) -> Polynomial:
    """The quadratic terms settle first, so that cubic ones take only what is left."""
    prior, noise = _Prior(rows.powers), _Noise(rows, rng)
    everything, probes = np.arange(prior.degrees.size), rng.normal(size=(prior.degrees.size, PROBES))
    for allowed in (everything[prior.degrees < MAX_DEGREE], everything):
        terms = allowed
        for done in range(ROUNDS):
            features = rows.features[:, terms]
            weighted = noise.solve(features)
            gram, moment = features.T @ weighted, y @ weighted
            for _ in range(PRIOR_UPDATES):
                prior.update(terms, _posterior_root(gram, prior.variances[terms]), moment)
            root = _posterior_root(gram, prior.variances[terms])
            made_up = features @ (probes[terms] * np.sqrt(prior.variances[terms, None])) + noise.probes()
            targets = np.column_stack([y, made_up])
            solved = noise.solve(targets - features @ (root.T @ (root @ (weighted.T @ targets))))
            noise.update(solved)
            matters = prior.variances[terms] * np.diagonal(gram) > NEGLIGIBLE
            kept = terms[matters | (prior.degrees[terms] < 2) | (not done)]
            terms = np.union1d(kept, prior.admit(allowed, (solved.T @ rows.features)[:, allowed]))
    weighted = noise.solve(features := rows.features[:, terms])
    root = _posterior_root(features.T @ weighted, prior.variances[terms])
    weights = root.T @ (root @ (y @ weighted))
    return Polynomial(terms, weights, root, noise.white, noise.drift, noise.parts(y - features @ weights))


def _posterior_root(gram: Array, variances: Array) -> Array:
    deviations = np.sqrt(variances)
    lower = factorise(gram * deviations * deviations[:, None], 1.0)
    return np.asarray(lapack.dtrtri(lower, lower=True, overwrite_c=True)[0] * deviations)


class _Prior:
    def __init__(self, powers: Array) -> None:
        self.degrees = degrees = powers.sum(axis=1)
        orderings = factorial(degrees) / factorial(powers).prod(axis=1)
        self.variances = DEGREE_VARIANCES[degrees] / powers.shape[1] ** degrees * orderings
        self._exponents = np.vstack([degrees == np.arange(1, MAX_DEGREE + 1)[:, None], powers.T])
        self._shared, self._own = np.ones(len(self._exponents)), np.ones(degrees.size)

    def update(self, terms: Array, root: Array, moment: Array) -> None:
        """A factor settles where its weights' squares add up to how many of them the data determine."""
        variances = self.variances[terms]
        squares = (root.T @ (root @ moment)) ** 2 / variances
        determined = np.maximum(1 - np.einsum("ij,ij->j", root, root) / variances, 0)
        determined *= np.where(self.degrees[terms] > 1, NONLINEAR_PRICE, 1)
        for i, exponents in enumerate(self._exponents):
            factor = exponents[terms] @ squares + SHARED_INERTIA / self._shared[i]
            factor /= exponents[terms] @ determined + SHARED_INERTIA
            factor **= 1 if i < MAX_DEGREE else 0.5  # an input's factor may enter a term thrice
            self._shared[i] *= factor
            self.variances *= (change := factor**exponents)
            squares /= change[terms]
        change = (squares + OWN_INERTIA / self._own[terms]) / (determined + OWN_INERTIA)
        self._own[terms] *= change
        self.variances[terms] *= change

    def admit(self, terms: Array, pulls: Array) -> Array:
        """The few terms that the residual calls for most clearly get the variance that suits them alone.

        `pulls` is feature' K^-1 y for the data, then for data drawn from the model.
        """
        pull, usual = pulls[0] ** 2, np.mean(pulls[1:] ** 2, axis=0) + 1e-300
        clearest = np.argsort(pull / usual)[-MOST_ADMITTED:]
        chosen = clearest[pull[clearest] > CLEAR_PULL * usual[clearest]]
        change = 1 + pull[chosen] / usual[chosen] ** 2 / self.variances[terms[chosen]]
        self._own[terms[chosen]] *= change
        self.variances[terms[chosen]] *= change
        return np.asarray(terms[chosen])


class _Noise:
    """The covariance diag(growth . white) + drift R. The inverse of R is tridiagonal."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self._growth, (count, size) = rows.growth, rows.growth.shape
        self.white, self.drift = np.r_[FIRST_WHITE, np.full(size - 1, FIRST_GROWTH / size)], FIRST_DRIFT
        gain = 1 / (1 - rows.memory**2)
        self._inverse = np.r_[1, gain] + np.r_[gain - 1, 0], -rows.memory * gain
        pivots, lower = self._factors = lapack.dpttrf(*self._inverse)[:2]
        self._white_probes, shocks = rng.normal(size=(2, count, PROBES))
        shocks *= np.sqrt(pivots)[:, None]
        shocks[1:] += lower[:, None] * shocks[:-1]
        self._drift_probes = self._correlate(shocks)

    def solve(self, columns: Array) -> Array:
        """The covariance's inverse times the columns, by Woodbury's identity."""
        precision, (diagonal, beside) = 1 / self._variances(), self._inverse
        scaled = columns * precision
        drifts = lapack.dptsv(precision[:, 0] + diagonal / self.drift, beside / self.drift, scaled)[2]
        return np.asarray(scaled - drifts * precision)

    def probes(self) -> Array:
        """Columns of noise with this covariance."""
        return np.asarray(
            np.sqrt(self._variances()) * self._white_probes + np.sqrt(self.drift) * self._drift_probes
        )

    def update(self, solved: Array) -> None:
        """`solved` is K^-1 y for the data, then for data drawn from the model. Each variance settles
        where the data ask as much of it as the draws do. One that nothing asks for halves.
        """
        variances = np.r_[self.white, self.drift]
        asked = np.vstack([self._growth.T @ solved**2, (solved * self._correlate(solved)).sum(axis=0)])
        asked *= variances[:, None]
        variances *= (asked[:, 0] + NOISE_INERTIA / 2) / (asked[:, 1:].mean(axis=1) + NOISE_INERTIA)
        self.white, self.drift = variances[:-1], float(variances[-1])

    def parts(self, residuals: Array) -> Array:
        solved = self.solve(residuals[:, None])
        white, drift = np.sqrt(self._variances()) * solved, np.sqrt(self.drift) * self._correlate(solved)
        return np.hstack([white, drift]).T

    def _variances(self) -> Array:
        return np.asarray(self._growth @ self.white + NOISE_FLOOR)[:, None]

    def _correlate(self, columns: Array) -> Array:
        return np.asarray(lapack.dpttrs(*self._factors, columns)[0])
