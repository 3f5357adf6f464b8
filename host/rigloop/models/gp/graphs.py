"""A Gaussian process as nodes: its mean, and functions drawn from its posterior."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import combinations_with_replacement
from math import factorial, prod

import numpy as np

from rigloop.models.gp.kernel import Kernel
from rigloop.models.gp.regression import GaussianProcess, fit_gp
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

EXPORTED_POINTS = 200
MOST_EXPORTED_SIGNAL = 30.0  # these are variances, beside targets of variance 1
MOST_NOISE = 10.0
NOISE_GROWTH = 5.0
WAVES = 64  # random Fourier features of a drawn function's prior part


def bumps(x: Node, centres: Node | Array, inverse_lengths: Node | Array) -> Node:
    """exp(-|(x - centre) inverse_lengths|^2 / 2) for each row of centres, as one matrix product."""
    scaled = x * inverse_lengths
    count = centres.size // x.size
    places = ops.as_node(centres) * ops.tile(ops.as_node(inverse_lengths), count)
    squares = ops.matmul(places * places, np.full(x.size, -0.5), count, x.size, 1)
    return ops.exp(places @ scaled + squares - 0.5 * ops.total(scaled * scaled))


@cache
def monomial_factors(dimensions: int, degree: int) -> list[tuple[int, ...]]:
    """For each of `monomials`, the elements that it multiplies."""
    return [each for d in range(degree + 1) for each in combinations_with_replacement(range(dimensions), d)]


def monomials(x: Node, degree: int) -> Node:
    """1, then x, then every product of two elements, and so on."""
    layers = [ops.constant(1), x][: degree + 1]
    for d in range(2, degree + 1):
        terms = list(combinations_with_replacement(range(x.size), d))
        parents = {term: i for i, term in enumerate(combinations_with_replacement(range(x.size), d - 1))}
        layers.append(layers[-1][[parents[term[1:]] for term in terms]] * x[[term[0] for term in terms]])
    return ops.concat(layers)


def _polynomial_prior(kernel: Kernel, points: Array) -> tuple[Array, Array]:
    """The monomials at the points, and the prior variance of each one's coefficient."""
    terms = monomial_factors(points.shape[1], kernel.degree)

    def variance(term: tuple[int, ...]) -> float:
        if len(term) < 2:
            return float(kernel.linear[term[0]] if term else kernel.powers[0])
        orders = factorial(len(term)) / prod(map(factorial, Counter(term).values()))
        return float(kernel.powers[len(term) - 1] * orders * prod(kernel.mixed[i] for i in term))

    return np.array([points[:, term].prod(axis=1) for term in terms]).T, np.array([*map(variance, terms)])


def mean_node(process: GaussianProcess, x: Node) -> Node:
    kernel, standard = process.kernel, process.inputs(x)
    mean = ops.constant(0)
    if kernel.signal.size:
        mean += (kernel.signal * process.weights) @ bumps(
            standard, process.points, np.sqrt(kernel.inverse_squares)
        )
    if kernel.degree:
        features, variances = _polynomial_prior(kernel, process.points)
        mean += (process.weights @ features * variances) @ monomials(standard, kernel.degree)
    return mean * process.output.scale + process.output.centre


def fit_gp_graphs(features: Array, targets: Array, seed: int = 0) -> Iterator[Graph]:
    """features -> the posterior means of targets[rows, outputs], with a smooth and a linear part each.

    A close fit has large weights that cancel, which float32 cannot follow. Each graph after the first
    assumes more noise, and so has smaller ones.
    """
    x = ops.input("features", features.shape[1])
    fit = partial(fit_gp, features, degree=1, max_points=EXPORTED_POINTS, seed=seed)
    fits = [fit(y, iterations=40, most_signal=MOST_EXPORTED_SIGNAL) for y in targets.T]
    while True:
        yield Graph([x], {"means": ops.concat(mean_node(process, x) for process in fits)})
        noise = NOISE_GROWTH * min(process.kernel.noise[0] for process in fits)
        if noise > MOST_NOISE:
            return
        kernels = [each.kernel._replace(noise=np.maximum(each.kernel.noise, noise)) for each in fits]
        fits = [fit(y, start=kernel, iterations=0) for y, kernel in zip(targets.T, kernels, strict=True)]


class Draws:
    """Whole functions drawn from exact posteriors that share their points, inputs and degree.

    By Matheron's rule, a draw is one from the prior plus the posterior mean of what that misses at the
    points. Either part is linear in fixed features, so a draw is a vector of weights: a parameter of `node`.
    """

    def __init__(self, processes: Sequence[GaussianProcess], rng: np.random.Generator) -> None:
        self.processes, self.degree = processes, processes[0].kernel.degree
        points = processes[0].points
        self._polynomials = [_polynomial_prior(p.kernel, points) for p in processes if self.degree]
        self._frequencies = {
            i: rng.normal(size=(WAVES // 2, points.shape[1])) * np.sqrt(process.kernel.inverse_squares)
            for i, process in enumerate(processes)
            if process.kernel.signal.size
        }

    def node(self, standard: Node) -> Node:
        """Every process's value at a standardised point."""
        count, smooth = len(self.processes), []
        for i, frequencies in self._frequencies.items():
            process, phases = self.processes[i], frequencies @ standard
            near = bumps(standard, process.points, np.sqrt(process.kernel.inverse_squares))
            parts = {"cos": ops.cos(phases), "near": near, "sin": ops.sin(phases)}
            products = [ops.parameter(f"draw.{i:03}.{n}", np.zeros(p.size)) @ p for n, p in parts.items()]
            smooth.append(products[0] + products[1] + products[2])
        values = (
            ops.scatter(ops.concat(smooth), list(self._frequencies), count) if smooth else ops.constant(0)
        )
        if self.degree:
            features = monomials(standard, self.degree)
            values += ops.parameter("draw.polynomial", np.zeros(count * features.size)) @ features
        scales, centres = np.array([[p.output.scale, p.output.centre] for p in self.processes]).T
        return values * ops.constant(scales) + ops.constant(centres)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """weights[count, size], in the order of the parameters' names."""
        smooth, polynomial = [], []
        for i, process in enumerate(self.processes):
            kernel = process.kernel
            prior = rng.normal(size=(count, len(process.points))) * np.sqrt(kernel.noise)
            if i in self._frequencies:
                cosines, sines = rng.normal(size=(2, count, WAVES // 2)) * np.sqrt(2 * kernel.signal / WAVES)
                phases = self._frequencies[i] @ process.points.T
                prior += cosines @ np.cos(phases) + sines @ np.sin(phases)
            if self.degree:
                features, variances = self._polynomials[i]
                coefficients = rng.normal(size=(count, variances.size)) * np.sqrt(variances)
                prior += coefficients @ features.T
            update = process.weights - prior @ process.root.T @ process.root
            if i in self._frequencies:
                smooth += [cosines, kernel.signal * update, sines]
            if self.degree:
                polynomial.append(coefficients + update @ features * variances)
        return np.hstack(smooth + polynomial)
