"""A sampled linear system."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rigloop.extras import import_extra
from rigloop_codegen.operations import Array

if TYPE_CHECKING:
    from control import StateSpace

FREQUENCIES_RAD = np.geomspace(1e-4, np.pi, 400)  # a sample
DOUBLINGS = 14  # of the horizon of a Gramian
MOST_GROWTH = 1e3  # of a free response over that horizon
FADED = 1e-12
INFINITE = 1e4  # in z
SHIFT = -0.37  # any point that is unlikely to be a zero


@dataclass(frozen=True)
class Linear:
    """x+ = a x + b u, y = c x + d u"""

    a: Array
    b: Array
    c: Array
    d: Array
    dt_s: float

    def response(self, frequencies_rad: Array = FREQUENCIES_RAD) -> Array:
        """c (z I - a)^-1 b + d as [frequency, output, input], at frequencies in radians a sample."""
        triangle, basis = self._schur
        points = np.exp(1j * frequencies_rad)
        pushes = basis.conj().T @ self.b
        states = np.zeros((len(triangle), pushes.shape[1], len(points)), complex)
        for i in reversed(range(len(triangle))):  # back-substitution, at all frequencies at once
            later = np.tensordot(triangle[i, i + 1 :], states[i + 1 :], 1)
            states[i] = (pushes[i, :, None] + later) / (points - triangle[i, i])
        return np.asarray(np.tensordot(self.c @ basis, states, 1).transpose(2, 0, 1) + self.d)

    @property
    def is_driven(self) -> bool:
        """Whether any input reaches any output."""
        delay_free = self.without_dead_time()[1]
        return bool(self.d.any() or (delay_free.c @ delay_free.b).any())

    def without_dead_time(self) -> tuple[int, "Linear"]:
        """The samples, beyond the usual one, before an input reaches any output, and the model less those."""
        c = self.c
        for samples in range(0 if self.d.any() else len(self.a)):
            if (c @ self.b).any():
                return samples, replace(self, c=c)
            c = c @ self.a
        return 0, self

    def reduced(self, error: float, most_states: int, input_sizes: Array, output_sizes: Array) -> "Linear":
        """By balanced truncation (Moore, 1981), down to Hankel values of `error` times the largest.

        The Gramians are over a finite horizon, so an integrator or an unstable mode is kept.
        """
        reach = self.b * input_sizes
        sight = (self.c / output_sizes[:, None]).T
        power = self.a
        radii = np.abs(np.linalg.eigvals(self.a))
        for doubling in range(DOUBLINGS):
            reach = _root(np.hstack([reach, power @ reach]))
            sight = _root(np.hstack([sight, power.T @ sight]))
            power = power @ power
            radii = radii**2
            if 2**doubling >= len(self.a) and not FADED < radii.max() < MOST_GROWTH:
                break
        left, values, right = np.linalg.svd(sight.T @ reach, full_matrices=False)
        # A mode that does not decay dwarfs the others, whose effect on a loop is as large as its own.
        lasting = int(np.sum(radii > 0.5))
        order = int(np.clip(np.sum(values > error * values[min(lasting, len(values) - 1)]), 1, most_states))
        roots = np.sqrt(np.maximum(values[:order], 1e-300))
        into = (sight @ left[:, :order] / roots).T
        back = reach @ right[:order].T / roots
        return Linear(into @ self.a @ back, into @ self.b, self.c @ back, self.d, self.dt_s)

    @property
    def zeros(self) -> Array:
        """In z: where [[a - z I, b], [c, d]] loses rank. Empty unless the inputs and outputs are as many."""
        if len(self.c) != self.b.shape[1]:
            return np.empty(0)
        # The pencil W - z E has the eigenvalues SHIFT + 1 / m, for those m of (W - SHIFT E)^-1 E.
        n = len(self.a)
        shifted = np.block([[self.a - SHIFT * np.eye(n), self.b], [self.c, self.d]])
        if np.linalg.slogdet(shifted)[0] == 0:
            return np.empty(0)
        inverses = np.linalg.eigvals(np.linalg.inv(shifted)[:n, :n])
        return np.asarray(SHIFT + 1 / inverses[np.abs(inverses) > 1 / INFINITE])

    @cached_property
    def _schur(self) -> tuple[Array, Array]:
        from scipy.linalg import schur

        triangle, basis = schur(self.a, output="complex")
        return triangle, basis

    def to_control(self) -> "StateSpace":
        """As python-control's `StateSpace`."""
        return import_extra("control", "control").ss(self.a, self.b, self.c, self.d, self.dt_s)


def _root(columns: Array) -> Array:
    """No more columns than rows, with the same product with their transpose."""
    return np.asarray(np.linalg.qr(columns.T, mode="r")).T
