"""The covariance of the weak form's residual, which is banded because only neighbouring windows overlap.

It has three sources: noise on each position, pushed through the linearised model; a white error in each
force, which also stands for whatever the model lacks; and forces that are unknown at known times, where a
joint sticks or an input spikes. The sizes of the first two are fitted by maximum likelihood.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import maximum_filter1d

from rigloop.models.lagrangian.effects import Friction
from rigloop.models.lagrangian.equations import Actuation, Equations
from rigloop.models.lagrangian.windows import Windows
from rigloop_codegen.operations import Array

ITERATIONS = 4
RESTART = 0.05  # share of the last round's variance
PROBES = 4  # random vectors that estimate a trace
SLOWEST_SLIDING = 0.03  # share of a joint's RMS speed
STUCK_SAMPLES = 6  # over which a stuck joint's friction stays alike
JITTER = 1e-10


class Errors:
    def __init__(self, equations: Equations) -> None:
        self._equations, windows = equations, equations.windows
        rows = len(equations.free)
        self._measured = equations.samples.position_noise**2
        self._forces = [noise_band(windows, np.outer(unit, windows.weights)) for unit in np.eye(rows)]
        self._probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(windows) * rows, PROBES))
        self._variances = np.append(self._measured, np.full(rows, np.nan))
        self._factor = np.empty(0)
        self.position_errors = np.zeros_like(equations.q)  # the likeliest, given the residual
        self.model_errors = np.zeros((len(windows), rows))  # the residual's part that moved the rig
        self.unexplained = 0.0  # share of the whitened residual that measured noise does not account for

    def whiten(self, columns: Array) -> Array:
        """[column, row] from [column, window, coordinate], in which the residual has unit variance."""
        flat = columns.reshape(len(columns), -1)
        return np.asarray(lapack.dtbtrs(self._factor, flat.T, uplo="L")[0].T)

    def assume_independent(self, residual: Array) -> None:
        """A first guess, before there is a model to push noise through."""
        spread = np.sqrt(np.mean(residual**2, axis=0)) + 1e-300
        self._factor = np.tile(spread, len(residual))[None]
        # This residual still holds the positions' noise. The equation that sets the scale cannot shrink, and
        # taking that noise for a model error would only inflate its inertia.
        anchor = min(self._equations.drives, default=None)
        self.model_errors = residual * [i != anchor for i in self._equations.free]

    def fit(self, residual: Array, sensitivity: Array, coefficients: Array, actuation: Actuation) -> None:
        equations, count = self._equations, len(self._measured)
        windows, flat = equations.windows, residual.ravel()
        parts = np.array([*(noise_band(windows, sensitivity[:, :, j]) for j in range(count)), *self._forces])
        known = self._known(coefficients, actuation)
        whole = np.mean(residual**2, axis=0) / (windows.weights @ windows.weights)
        input_noise = (actuation.gains**2 @ equations.samples.input_noise**2)[equations.free]
        least = np.append(self._measured, 1e-6 * whole)
        # The iteration raises a variance quickly and lowers it slowly, so the forces' start from below.
        last = np.append(self._variances[:count], RESTART * self._variances[count:])
        variances = np.fmax(last, np.append(self._measured, 1e-3 * whole))
        for iteration in range(ITERATIONS + 1):
            band = np.tensordot(variances, parts, 1) + known
            band[0] *= 1 + JITTER
            self._factor = lapack.dpbtrf(band, lower=1)[0]
            white = np.column_stack([self.whiten(flat[None])[0], self._probes])
            solved = lapack.dtbtrs(self._factor, white, uplo="L", trans="T")[0]
            seen, expected = (
                np.tensordot(parts, _outer_band(x, len(band)), 2) for x in (solved[:, :1], solved[:, 1:])
            )
            if iteration < ITERATIONS:  # at the optimum, each part's energy equals its expectation
                variances = np.maximum(variances * seen / (expected + 1e-300), least)
        self._variances = variances
        measured = np.append(self._measured, np.minimum(input_noise, variances[count:]))
        self.unexplained = float((variances - measured) @ expected / len(flat))
        pulls = np.einsum("wi,wijt->jwt", solved[:, 0].reshape(residual.shape), sensitivity)
        for j, pull in enumerate(pulls):
            self.position_errors[j] = variances[j] * np.bincount(
                windows.samples.ravel(), pull.ravel(), equations.q.shape[1]
            )
        remainder = residual - response(windows, sensitivity, self.position_errors)
        # A passive joint's error can only be a force. A driven one's may as well be in the log of the force.
        moved = [0.5 if i in equations.drives else 1 for i in equations.free]
        self.model_errors = remainder * moved * (1 - measured[count:] / variances[count:])

    def _known(self, coefficients: Array, actuation: Actuation) -> Array:
        equations, band = self._equations, np.zeros_like(self._forces[0])
        windows = equations.windows

        def add(direction: Array, deviation: Array) -> None:
            if deviation.any():
                factor = direction[equations.free, None] * (windows.cut(deviation) * windows.weights)[:, None]
                band[:] += noise_band(windows, factor)

        for k in np.flatnonzero(coefficients):
            if isinstance(friction := equations.candidates[k], Friction) and friction.law == "dry":
                direction = np.array(friction.direction, dtype=float)
                speed = direction @ equations.dq
                noise = np.linalg.norm(direction * equations.smoother.speed_noise)
                slow = np.abs(speed) < 3 * noise + SLOWEST_SLIDING * speed[windows.centres].std()
                reversing = np.abs(friction.shape(equations.dq)) < 1
                add(direction, coefficients[k] * np.maximum(np.sqrt(STUCK_SAMPLES) * slow, 0.3 * reversing))
        samples, lag = equations.samples, round(actuation.lag)
        unseen = np.zeros(equations.q.shape[1])  # where the inputs that act are from outside the recording
        for stretch in samples.stretches:
            unseen[stretch][: max(lag, 0)] = unseen[stretch][::-1][: max(-lag, 0)] = 2 * np.sqrt(abs(lag))
        for gains, spikes, values in zip(actuation.gains.T, samples.spikes, samples.inputs, strict=True):
            add(gains, 2 * maximum_filter1d(np.roll(np.abs(spikes), lag), 3) + unseen * values.std())
        return band


def response(windows: Windows, sensitivity: Array, position_changes: Array) -> Array:
    """The change in the residual[window, coordinate]."""
    return np.asarray(np.einsum("wijt,jwt->wi", sensitivity, windows.cut(position_changes)))


def noise_band(windows: Windows, factor: Array) -> Array:
    """The lower band of the covariance that unit white noise gives through factor[window, row, sample]."""
    count, (rows, length) = len(windows), factor.shape[-2:]
    factor = np.ascontiguousarray(np.broadcast_to(factor, (count, rows, length)))
    reach = min(-(-(length - 1) // windows.stride), count)
    band = np.zeros((reach * rows, count, rows))
    for apart in range(reach):
        shift, end = apart * windows.stride, count - apart
        blocks = np.einsum("wit,wkt->wik", factor[:end, :, shift:], factor[apart:, :, : length - shift])
        blocks *= (windows.starts[apart:] - windows.starts[:end] == shift)[:, None, None]
        for i in range(rows):
            first = 0 if apart else i
            band[apart * rows + first - i : (apart + 1) * rows - i, :end, i] = blocks[:, i, first:].T
    return band.reshape(len(band), -1)


def _outer_band(vectors: Array, width: int) -> Array:
    """B such that sum(B * band) is the mean of x' C x over the columns x."""
    rows = np.ascontiguousarray(vectors.T)
    padded = np.hstack([rows, np.zeros((len(rows), width - 1))])
    shifted = np.lib.stride_tricks.sliding_window_view(padded, rows.shape[1], axis=1)
    outer = np.einsum("pdr,pr->dr", shifted, rows) * (2 / len(rows))
    outer[0] /= 2
    return np.asarray(outer)
