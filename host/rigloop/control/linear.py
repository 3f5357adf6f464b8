"""Sampled linear systems: gains from Riccati equations, the modes that defeat them, and loop margins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import matrix_balance, schur, solve_discrete_are

from rigloop.extras import import_extra
from rigloop.system import Channel, System
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

ON_CIRCLE = 1e-7  # a pole this near the unit circle does not decay
HIDDEN = 1e-7  # singular value, after scaling, below which a mode is out of reach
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
        """[frequency, output, input], at frequencies in radians a sample."""
        triangle, basis = self._schur
        points, pushes = np.exp(1j * frequencies_rad), basis.conj().T @ self.b
        states = np.zeros((len(triangle), pushes.shape[1], len(points)), complex)
        for i in reversed(range(len(triangle))):  # back-substitution, at all frequencies at once
            later = np.tensordot(triangle[i, i + 1 :], states[i + 1 :], 1)
            states[i] = (pushes[i, :, None] + later) / (points - triangle[i, i])
        return np.asarray(np.tensordot(self.c @ basis, states, 1).transpose(2, 0, 1) + self.d)

    @cached_property
    def _schur(self) -> tuple[Array, Array]:
        triangle, basis = schur(self.a, output="complex")
        return triangle, basis

    def to_control(self) -> Any:
        """As python-control's `StateSpace`."""
        return import_extra("control", "control").ss(self.a, self.b, self.c, self.d, self.dt_s)

    def system(self, inputs: Sequence[str], outputs: Sequence[str]) -> System:
        x, u = ops.state("state", np.zeros(len(self.a))), ops.input("input", len(inputs))
        graph = Graph([u], {"outputs": self.c @ x + self.d @ u}, {x: self.a @ x + self.b @ u})
        channels = (tuple(map(Channel, names)) for names in (inputs, outputs))
        return System(graph, next(channels), next(channels), self.dt_s, "linear", {}, ("state",))


def from_control(model: Any, dt_s: float | None = None) -> System:
    """A python-control system, with its signals' names. A continuous one is held over `dt_s`."""
    sampled = import_extra("control", "control").ss(model)
    if sampled.isctime(strict=True) and dt_s:
        sampled = sampled.sample(dt_s)
    if isinstance(sampled.dt, bool) or not sampled.dt or (dt_s and sampled.dt != dt_s) or not sampled.nstates:
        raise UserError(f"The system needs a state and one sample time, not {sampled.dt} and dt_s={dt_s}.")
    linear = Linear(sampled.A, sampled.B, sampled.C, sampled.D, float(sampled.dt))
    return linear.system(model.input_labels, model.output_labels)


def lqr(a: Array, b: Array, q: Array, r: Array) -> tuple[Array, Array]:
    """K of u = -K x, and the cost's matrix. The closed loop is checked, since a root need not stabilise."""
    try:
        cost = solve_discrete_are(a, b, q, r)
    except (np.linalg.LinAlgError, ValueError) as error:
        raise CheckError(
            f"The Riccati equation has no stabilising solution ({error}). Check the weights."
        ) from error
    gain = np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)
    if not is_stable(a - b @ gain):
        raise CheckError("The Riccati solution leaves a mode undamped. Give every free coordinate a weight.")
    return gain, cost


def kalman(a: Array, c: Array, process: Array, noise: Array) -> Array:
    """L of the filter x += L (y - c x), for these covariances."""
    spread = lqr(a.T, c.T, process, noise)[1]
    return np.asarray(np.linalg.solve(c @ spread @ c.T + noise, c @ spread).T)


def is_stable(a: Array) -> bool:
    return bool(np.abs(np.linalg.eigvals(a)).max(initial=0) < 1 - ON_CIRCLE)


def hidden_mode(a: Array, b: Array, names: Sequence[str], dt_s: float) -> str | None:
    """Describes a mode that does not decay and that b cannot reach, by Hautus's test.

    With a' and c', it is a mode that c cannot see.
    """
    motion, (scales, _) = matrix_balance(a - np.eye(len(a)), permute=False, separate=True)
    reach = b / scales[:, None]
    reach = reach / np.maximum(np.linalg.norm(reach, axis=0), 1e-300)
    size = max(np.linalg.norm(motion, 2), 1e-300)
    for pole in sorted(np.linalg.eigvals(a), key=abs, reverse=True):
        left, values, _ = np.linalg.svd(np.hstack([(motion - (pole - 1) * np.eye(len(a))) / size, reach]))
        if abs(pole) >= 1 - ON_CIRCLE and values[-1] < HIDDEN:
            shares = np.abs(left[:, -1])
            involved = " and ".join(
                names[i] for i in np.argsort(-shares)[:3] if shares[i] > 0.3 * shares.max()
            )
            rate = np.real_if_close(np.log(pole + 0j) / dt_s)
            return f"the mode of {involved}, with its pole at {rate:.3g} 1/s"
    return None


def closed_loop(plant: Linear, controller: Linear, gains: Array | float = 1.0) -> Array:
    """The state matrix under u = gains * controller(y). The plant has no direct term."""
    b = plant.b * gains
    return np.block(
        [[plant.a + b @ controller.d @ plant.c, b @ controller.c], [controller.b @ plant.c, controller.a]]
    )


def sensitivities(plant_response: Array, controller_response: Array) -> Array:
    """[frequency, input]: 1 / (1 + L) for the loop cut at each input, with the other loops closed."""
    loop = controller_response @ plant_response
    return np.asarray(np.diagonal(np.linalg.inv(np.eye(loop.shape[1]) - loop), axis1=1, axis2=2))


def open_loops(plant: Linear, controller: Linear, frequencies_rad: Array) -> Array:
    """[input, frequency]: that L."""
    return 1 / sensitivities(plant.response(frequencies_rad), controller.response(frequencies_rad)).T - 1


def noise_gain(plant_response: Array, controller_response: Array, noise: Array) -> Array:
    """Each input's RMS under white sensor noise with these standard deviations."""
    loop = controller_response @ plant_response
    passed = np.linalg.solve(np.eye(loop.shape[1]) - loop, controller_response) * noise
    return np.asarray(
        np.sqrt(np.trapezoid((np.abs(passed) ** 2).sum(axis=2), FREQUENCIES_RAD, axis=0) / np.pi)
    )


def margins(plant: Linear, controller: Linear, inputs: Sequence[str]) -> dict[str, dict[str, float]]:
    """For each input: the factors on its gain, the phase and the delay at which the loop turns unstable."""
    frequencies = np.geomspace(FREQUENCIES_RAD[0], np.pi, 3000)
    found = {}
    for name, loop in zip(inputs, open_loops(plant, controller, frequencies), strict=True):
        on_axis = np.append(
            _at_zeros(loop.imag, loop.real),
            loop.real[[0, -1]] * (np.abs(loop.imag) < 0.05 * np.abs(loop))[[0, -1]],
        )
        factors = -1 / on_axis[on_axis < 0]
        level = np.abs(loop) - 1
        phases, crossovers = np.angle(-_at_zeros(level, loop)), _at_zeros(level, frequencies)
        found[name] = {
            "gain_low": float(factors[factors < 1].max(initial=0)),
            "gain_high": float(factors[factors > 1].min(initial=np.inf)),
            "phase_deg": float(np.degrees(np.abs(phases).min(initial=np.pi))),
            "delay_s": float((phases % (2 * np.pi) / crossovers).min(initial=np.inf) * plant.dt_s),
            "peak_sensitivity": float(1 / np.abs(1 + loop).min()),
        }
    return found


def _at_zeros(signal: Array, values: Array) -> Array:
    k = np.flatnonzero(signal[:-1] * signal[1:] < 0)
    return np.asarray(values[k] + (values[k + 1] - values[k]) * signal[k] / (signal[k] - signal[k + 1]))
