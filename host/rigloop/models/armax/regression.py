"""One output's ARMAX model, by the prediction error method (Ljung, "System Identification", 10.2).

With D = z - 1, and v the delayed drives:  A(D) y = sum of B(D) v + sum of G(D) other outputs + c + C(D) e.

Given C, the delay and the curve, the one-step error e is linear in all the rest. Gauss-Newton finds those
three. Every signal is filtered by a chain of C's factors, which keeps the regression well conditioned
however fast the log is sampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.signal import lfilter

from rigloop.system.local import Curve
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Descent:
    iterations: int = 8
    stalled: float = 0.3  # in rows times the logarithm of the error: less gain is no evidence
    fractions: tuple[float, ...] = (1.0, 0.3, 0.08)  # of a step
    slowest_pole: float = 0.9995  # of C
    ridge: float = 1e-13  # on columns of unit length
    widest_dead_band: float = 0.5
    powers: tuple[float, float] = (0.4, 2.5)


DESCENT = Descent()


@dataclass(frozen=True)
class Record:
    """Recordings laid end to end, as [channel, row]. Commands are shares of their largest size."""

    commands: Array
    outputs: Array
    starts: Sequence[int]  # the first row of each recording
    weights: Array  # of each row's error

    @staticmethod
    def of(pieces: Sequence[tuple[Array, Array]], weights: Array | None = None) -> "Record":
        commands, outputs = (np.ascontiguousarray(np.vstack(each).T) for each in zip(*pieces, strict=True))
        starts = np.cumsum([0, *(len(u) for u, _ in pieces[:-1])]).tolist()
        weights = np.ones(outputs.shape[1]) if weights is None else weights.copy()
        weights[starts] = 0  # nothing before it predicts a first row
        return Record(commands, outputs, starts, weights)

    @cached_property
    def impulses(self) -> Array:
        """One at each start. Their responses stand for its unknown state."""
        return np.equal.outer(self.starts, np.arange(len(self.weights))).astype(float)

    @cached_property
    def evidence_rows(self) -> float:
        """How many rows count. A long log would otherwise buy orders that only fit what is not linear."""
        rows = self.weights.sum() ** 2 / (self.weights @ self.weights)
        return float(min(rows, 200 + rows / 8))

    def delayed(self, signals: Array, delay: float) -> tuple[Array, Array]:
        """With the slope by the delay. Before a recording, its first value is taken to have held."""
        rows = np.arange(len(self.weights))
        newer, older = (signals[:, np.maximum(rows - int(delay) - k, self._firsts)] for k in (0, 1))
        return newer + delay % 1 * (older - newer), older - newer

    @cached_property
    def _firsts(self) -> Array:
        return np.repeat(self.starts, np.diff([*self.starts, len(self.weights)]))


@dataclass(frozen=True)
class Structure:
    output: int
    order: int
    zeros: int = 0  # of each input, beyond those that sampling brings
    is_coupled: bool = False  # to the other outputs


class Chain:
    """The filters N(D) / C(D) for a basis of numerators N: the states of C's factors in series."""

    def __init__(self, roots: Array) -> None:
        self._factors = []  # in D, each with a constant term that is not 0
        for root in sorted(roots[roots.imag >= 0], key=abs, reverse=True):
            self._factors.append(
                np.array([1, -2 * root.real, abs(root) ** 2] if root.imag else [1, -root.real])
            )

    def __call__(self, signals: Array) -> Array:
        """[signal, basis, row]"""
        states = []
        for factor in self._factors:
            if len(factor) == 2:
                signals = lfilter([0, factor[1]], [1, factor[1] - 1], signals)
                states.append(signals)
                continue
            _, slope, gain = factor
            ahead = lfilter([0, gain], [1, slope - 2, 1 - slope + gain], signals)
            signals = np.zeros_like(ahead)
            signals[:, 1:] = ahead[:, :-1]
            states += [(ahead - signals) / np.sqrt(gain), signals]
        return np.stack(states, axis=1)

    @cached_property
    def polynomials(self) -> tuple[Array, Array]:
        """C, and [basis, power] of the numerators, with the highest power first."""
        numerators: list[Array] = []
        denominator = np.ones(1)
        passed = 1.0
        for factor in self._factors:
            numerators = [np.convolve(each, factor) for each in numerators]
            passed *= factor[-1]
            numerators += [np.array([passed / np.sqrt(factor[-1]), 0])] * (len(factor) == 3)
            numerators.append(np.array([passed]))
            denominator = np.convolve(denominator, factor)
        matrix = np.zeros((len(numerators), len(numerators)))
        for row, numerator in zip(matrix, numerators, strict=True):
            row[-len(numerator) :] = numerator
        return denominator, matrix

    def with_zeros(self, zeros: int) -> Array:
        """[zeros + 1, basis]: D^k ((z + 1) / 2)^(order - 1 - k), which is nearly what a hold makes of s^k."""
        numerators = self.polynomials[1]
        if zeros + 1 == len(numerators):
            return np.eye(len(numerators))
        wanted = np.zeros((zeros + 1, len(numerators)))
        for k, row in enumerate(wanted):
            row[: len(row) - k] = np.poly([-2.0] * (len(row) - 1 - k))
        return np.asarray(np.linalg.solve(numerators.T, wanted.T).T)


class Regression:
    """The best linear part for one C, delay and curve."""

    def __init__(
        self, record: Record, structure: Structure, roots: Array, delay: float, curve: Curve
    ) -> None:
        self.record = record
        self.structure = structure
        self.roots = roots  # of C
        self.delay = delay
        self.curve = curve
        self.chain = Chain(roots)
        self.sources = list(range(len(record.outputs))) if structure.is_coupled else [structure.output]
        self.shapes = self.chain.with_zeros(structure.zeros)

        drives = record.delayed(curve(record.commands.T).T, delay)[0]
        filtered = self.chain(np.vstack([record.outputs[self.sources], record.impulses, drives]))
        past, pushed = np.split(filtered, [len(filtered) - len(drives)])
        rows = len(record.weights)
        blocks = [past.reshape(-1, rows), (self.shapes @ pushed).reshape(-1, rows), np.ones((1, rows))]
        self._columns = np.vstack(blocks)
        target = record.outputs[structure.output]
        self._weighted = self._columns * record.weights
        self.values = _solve(self._weighted @ self._columns.T, self._weighted @ target)
        self.errors = target - self.values @ self._columns
        self.error = float(record.weights @ self.errors**2 / record.weights.sum())

    @property
    def size(self) -> int:
        """How many numbers describe the plant and its noise."""
        return len(self.values) + self.structure.order * (1 - len(self.record.starts))

    def polynomials(self, values: Array) -> tuple[Array, Array, float]:
        """D^order y = coupling . outputs + drive . v + c, as [output or input, power], highest first."""
        denominator, numerators = self.chain.polynomials
        order = self.structure.order
        coupling = np.zeros((len(self.record.outputs), order))
        coupling[self.sources] = values[: len(self.sources) * order].reshape(-1, order) @ numerators
        coupling[self.structure.output] -= denominator[1:]
        return coupling, self._on_drives(values) @ numerators, float(values[-1] * denominator[-1])

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Plausible `values`. Their covariance is the error's variance over J J', with C free too."""
        slopes = np.vstack([self._columns, self.chain(self.errors[None])[0]])
        weights = self.record.weights * (self.record.evidence_rows / self.record.weights.sum())
        gram = (slopes * weights) @ slopes.T
        scales = np.sqrt(np.diag(gram)) + 1e-150
        strengths, directions = np.linalg.eigh(gram / scales / scales[:, None])
        root = directions / np.sqrt(np.maximum(strengths, DESCENT.ridge)) / scales[:, None]
        moves = rng.standard_normal((count, len(root))) @ root.T
        return np.asarray(self.values + np.sqrt(self.error) * moves[:, : len(self.values)])

    def normal_equations(self, frees_delay: bool, frees_curve: Array) -> tuple[Array, Array]:
        """Of a step in `values`, C, and what is free of the delay and of [dead bands, powers]."""
        record = self.record
        on_drives = self._on_drives(self.values)
        slopes = [self._columns, self.chain(self.errors[None])[0]]
        if frees_delay:
            changes = record.delayed(self.curve(record.commands.T).T, self.delay)[1]
            slopes.append(np.einsum("ib,ibr->r", on_drives, self.chain(changes))[None])
        if frees_curve.any():
            changes = record.delayed(_curve_slopes(self.curve, record.commands)[frees_curve], self.delay)[0]
            slopes.append(
                np.einsum("ib,ibr->ir", np.tile(on_drives, (2, 1))[frees_curve], self.chain(changes))
            )
        stacked = np.vstack(slopes)
        weighted = stacked * (record.weights / max(self.error, 1e-300))
        return weighted @ stacked.T, weighted @ self.errors

    def moved(self, noise_step: Array, delay: float, curve: Curve) -> "Regression":
        denominator, numerators = self.chain.polynomials
        poles = 1 + np.roots(denominator + np.append(0, noise_step @ numerators)).astype(complex)
        radii = np.maximum(np.abs(poles), 1e-9)
        inside = poles / radii * np.minimum(np.minimum(radii, 1 / radii), DESCENT.slowest_pole)
        return Regression(self.record, self.structure, inside - 1, delay, curve)

    def _on_drives(self, values: Array) -> Array:
        """[input, basis]"""
        count = len(self.record.commands) * len(self.shapes)
        return np.asarray(values[-1 - count : -1].reshape(-1, len(self.shapes)) @ self.shapes)


def refine(fits: list[Regression], most_delay: float | None, frees_curve: Array) -> list[Regression]:
    """Gauss-Newton on outputs that share their delay and curve. Without `most_delay` the delay stays."""
    shared = int(most_delay is not None) + int(frees_curve.sum())
    for _ in range(DESCENT.iterations):
        ends = np.cumsum([len(fit.values) + len(fit.roots) for fit in fits])
        gram = np.zeros((ends[-1] + shared,) * 2)
        pull = np.zeros(len(gram))
        for fit, end in zip(fits, ends, strict=True):
            own_gram, own_pull = fit.normal_equations(most_delay is not None, frees_curve)
            places = np.r_[end + shared - len(own_pull) : end, ends[-1] : len(gram)]
            gram[np.ix_(places, places)] += own_gram
            pull[places] += own_pull
        step = _solve(gram, pull)
        for fraction in DESCENT.fractions:
            delay, curve = _moved(fits[0], fraction * step[ends[-1] :], most_delay, frees_curve)
            steps = (fraction * step[end - len(fit.roots) : end] for fit, end in zip(fits, ends, strict=True))
            moved = [fit.moved(each, delay, curve) for fit, each in zip(fits, steps, strict=True)]
            gain = sum(
                np.log((a.error + 1e-300) / (b.error + 1e-300)) for a, b in zip(fits, moved, strict=True)
            )
            if gain > 0:
                fits = moved
                break
        if not gain * fits[0].record.evidence_rows > DESCENT.stalled:
            break
    return fits


def _moved(fit: Regression, step: Array, most_delay: float | None, frees_curve: Array) -> tuple[float, Curve]:
    delay = fit.delay if most_delay is None else float(np.clip(fit.delay + step[0], 0, most_delay))
    values = np.append(fit.curve.dead_band, fit.curve.power)
    values[frees_curve] += step[most_delay is not None :]
    dead_band, power = np.split(values, 2)
    return delay, replace(
        fit.curve, dead_band=dead_band.clip(0, DESCENT.widest_dead_band), power=power.clip(*DESCENT.powers)
    )


def _curve_slopes(curve: Curve, commands: Array) -> Array:
    """[dead bands and then powers, row]"""
    sizes = np.abs(commands.T)
    drives = curve(commands.T)
    beyond = np.maximum(sizes - curve.dead_band, 1e-3)
    by_dead_band = drives * curve.power * (sizes - 1) / (beyond * (1 - curve.dead_band))
    return np.hstack([by_dead_band, drives * np.log(beyond / (1 - curve.dead_band))]).T


def _solve(gram: Array, pull: Array) -> Array:
    scales = np.sqrt(np.diag(gram)) + 1e-150
    scaled = gram / scales / scales[:, None] + DESCENT.ridge * np.eye(len(gram))
    return np.asarray(np.nan_to_num(lapack.dgesv(scaled, pull / scales)[2] / scales))
