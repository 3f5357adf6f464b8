"""A sampled linear system."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rigloop.extras import import_extra
from rigloop_codegen.operations import Array

if TYPE_CHECKING:
    from control import StateSpace

FREQUENCIES_RAD = np.geomspace(1e-4, np.pi, 400)  # a sample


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

    @cached_property
    def _schur(self) -> tuple[Array, Array]:
        from scipy.linalg import schur

        triangle, basis = schur(self.a, output="complex")
        return triangle, basis

    def to_control(self) -> "StateSpace":
        """As python-control's `StateSpace`."""
        return import_extra("control", "control").ss(self.a, self.b, self.c, self.d, self.dt_s)
