"""An arm's logs as one equation for each joint and window: links + laws = force."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import maximum_filter1d
from scipy.sparse import csr_array

from rigloop.arms.dynamics import Regressor
from rigloop.arms.inertia import NAMES
from rigloop.arms.tree import Arm
from rigloop.models.arm.laws import BENDS, Law, laws_of
from rigloop.models.lagrangian import equations
from rigloop.models.lagrangian.effects import Friction
from rigloop.models.lagrangian.errors import STUCK_SAMPLES, noise_band
from rigloop.models.lagrangian.samples import Samples
from rigloop.models.lagrangian.smoothing import Smoother
from rigloop.models.lagrangian.windows import Windows
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

AMPLE_HALF_WIDTHS = 100  # in a log: friction changes within a stroke, so the windows are narrow
BLOCK_ROWS = 8192
SMOOTHING_S = 0.1  # passes 10 Hz: an arm is rigid only below that, and jittery stamps give noise above it
CLEAR_BEND = 8.0  # deviations of the speed's noise
LEAST_TRAVEL = 0.005  # rad or m; less is an encoder's flicker
SLOWEST_SLIDING = 0.01  # share of a joint's RMS speed
UNCORRELATED = 0.01  # share of a window's variance; it keeps whitening from sharpening the model's own error


class WeakForm:
    """Rows from `payload_from` on carry a payload, which counts as a further body on the last joint.

    `links` is [joint, window, parameter]. The mean of Y(q, dq, ddq) against a test function is the weak form:
    ddq is the derivative of dq, so summing by parts moves it onto the test function.
    """

    def __init__(self, arm: Arm, samples: Samples, payload_from: int | None = None) -> None:
        self.samples = samples
        self.regressor = Regressor(arm)
        self.payload_from = payload_from
        reach = round(SMOOTHING_S / samples.dt_s)
        self._smoother = Smoother(samples, reach)
        self.q, self.dq = self._smoother(samples.positions)
        self.moves = np.max([np.ptp(self.q[:, each], axis=1) for each in samples.stretches], 0) > LEAST_TRAVEL
        if not self.moves.any():
            raise UserError("No joint moves in the log. Record a motion, such as one from `rigloop excite`.")
        self.windows = windows = self._place_windows()
        if windows.half_width < 2 * reach:  # the smoothing must be finer than the windows
            self._smoother = Smoother(samples, windows.half_width // 2)
            self.q, self.dq = self._smoother(samples.positions)
        self.ddq = self._smoother(self.dq)[1]
        self._noise = np.maximum(samples.position_noise, np.std(samples.positions - self.q, axis=1))
        self.dq[~self.moves] = self.ddq[~self.moves] = 0
        self.rms_speeds = np.sqrt(np.mean(self.dq**2, axis=1))
        self.directions = np.array([Friction("dry", (1,), 0, True).shape(row[None]) for row in self.dq])
        sizes = zip(self.rms_speeds, self.ddq.std(axis=1), strict=True)
        laws = [law for i, (speed, rate) in enumerate(sizes) for law in laws_of(i, speed, rate)]
        # Noise on the speed rounds sharp friction off, and must not pass for a law that does.
        least = CLEAR_BEND * self._smoother.speed_noise
        self.laws = [law for law in laws if law.kind not in BENDS or law.bend > least[law.joint]]
        starts = windows.length * np.arange(len(windows) + 1)
        self._means = csr_array(
            (np.tile(windows.weights, len(windows)), windows.samples.ravel(), starts),
            (len(windows), self.q.shape[1]),
        ).tocsc()
        means = sum(self._means[:, rows] @ self._entries(rows).T for rows in self._blocks())
        self.links = self.regressor.dense(np.transpose(means)).transpose(0, 2, 1)
        if payload_from is not None:
            is_loaded = windows.starts[:, None] >= payload_from
            self.links = np.concatenate([self.links, self.links[..., -len(NAMES) :] * is_loaded], axis=2)

    def forces(self, lag: float) -> tuple[Array, Array]:
        """[joint, window]: the logged forces as they act `lag` samples late, and their slopes for the lag."""
        return self.windows.delayed(self.samples.inputs, lag, held=False)

    def loads(self, inertias: Array) -> Array:
        """[joint, sample]: the links' forces."""
        own = inertias[: self.regressor.shape[1]]
        payload = np.zeros_like(own)
        if self.payload_from is not None:
            payload[-len(NAMES) :] = inertias[len(own) :]
        loads = np.empty_like(self.q)
        for rows in self._blocks():
            is_loaded = self.payload_from is not None and rows.start >= self.payload_from
            loads[:, rows] = self.regressor.forces(self._entries(rows), own + is_loaded * payload)
        return loads

    def shape(self, law: Law, loads: Array) -> Array:
        i = law.joint
        return np.asarray(law.shape(np, self.dq[i], self.ddq[i], self.directions[i], loads[i]))

    def columns(self, laws: Sequence[Law], loads: Array) -> Array:
        """[law, window], each for its own joint."""
        return np.array([self._means @ self.shape(law, loads) for law in laws])

    def error_factor(self, joint: int, variance: float, inertia: float, dry: float) -> Array:
        """The banded Cholesky factor of a joint's errors, in the units of its logged force.

        They are a white force that leaves `variance` in a window, the position's noise through the joint's
        `inertia`, and forces that are unknown where the joint sticks or the log spikes.
        """
        windows = self.windows
        samples = self.samples
        band = noise_band(
            windows, np.sqrt(variance / (windows.weights @ windows.weights)) * windows.weights[None]
        )
        band += noise_band(windows, inertia * self._noise[joint] * windows.curvatures[None])
        slow = 3 * self._smoother.speed_noise[joint] + SLOWEST_SLIDING * self.rms_speeds[joint]
        is_slow = np.abs(self.dq[joint]) <= slow
        unknown = dry * np.maximum(np.sqrt(STUCK_SAMPLES) * is_slow, np.abs(self.directions[joint]) < 1)
        unknown += 2 * maximum_filter1d(np.abs(samples.spikes[joint]), 3)
        stuck = noise_band(windows, (windows.cut(unknown) * windows.weights)[:, None])
        # A joint that rests for a whole window holds one unknown force all through it.
        stuck[0] += (dry * (self._means @ is_slow) ** 2) ** 2
        band += stuck
        band[0] *= 1 + UNCORRELATED
        return np.asarray(lapack.dpbtrf(band, lower=1)[0])

    def _entries(self, rows: slice) -> Array:
        return self.regressor.entries(np.vstack([self.q[:, rows], self.dq[:, rows], self.ddq[:, rows]]))

    def _blocks(self) -> list[slice]:
        return [
            slice(start, min(start + BLOCK_ROWS, each.stop))
            for each in self.samples.stretches
            for start in range(each.start, each.stop, BLOCK_ROWS)
        ]

    def _place_windows(self) -> Windows:
        samples = self.samples
        rows = self.q.shape[1]
        longest = max(each.stop - each.start for each in samples.stretches)
        bandwidth_rad = equations.bandwidth_rad(self.dq[self.moves], samples.stretches)
        half_width = min(equations.HALF_WIDTH_RAD / bandwidth_rad, longest / 16, rows / AMPLE_HALF_WIDTHS)
        strides = equations.STRIDES_IN_HALF_WIDTH
        stride = max(round(half_width / strides), equations.SHORTEST_STRIDE)
        windows = Windows(samples.stretches, strides * stride, stride, equations.MARGIN, samples.dt_s)
        if len(windows) < 4 * len(NAMES):
            raise UserError(f"{rows} rows are too few to identify an arm from. Record for longer.")
        return windows


def whiten(factor: Array, columns: Array) -> Array:
    """Of columns[window, column]."""
    return np.asarray(lapack.dtbtrs(factor, columns, uplo="L")[0])
