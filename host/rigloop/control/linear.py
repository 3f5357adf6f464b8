"""Linear loops: the modes that defeat a design, and margins."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import matrix_balance

from rigloop.estimation.riccati import ON_CIRCLE, solve_each
from rigloop.system.linear import FREQUENCIES_RAD, Linear
from rigloop_codegen.operations import Array

HIDDEN = 1e-7  # singular value, after scaling, below which a mode is out of reach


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
    return np.asarray(
        np.diagonal(solve_each(np.eye(loop.shape[-1]) - loop, np.eye(loop.shape[-1])), axis1=-2, axis2=-1)
    )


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
