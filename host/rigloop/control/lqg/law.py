"""From a local model and six numbers to the gains of a control law, for many such sets at once.

Outputs count in tolerances from the goal, and drives as shares of the largest. The observer's state is
z = (x, a load on each drive, a shift of each output). The law steers x to the point of rest that those and
the set-points call for (Pannocchia and Rawlings, 2003), as x will be once the dead time has passed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from rigloop.control.linear import sensitivities
from rigloop.estimation.riccati import doubled, solve_each
from rigloop.loop.task import Task, ranges
from rigloop.system.linear import Linear
from rigloop.system.local import LocalModel
from rigloop_codegen.operations import Array

FREQUENCIES_RAD = np.geomspace(3e-4, np.pi, 90)
LEAST_NOISE = 0.02  # tolerances
TARGET_WEIGHTS = (
    1e-2,
    1e-3,
)  # of an output that has no goal, and of a drive's way from the middle of its range


@dataclass(frozen=True)
class Knobs:
    """Frequencies in radians a sample, each [candidate]. Where the plant's gain is g(w):"""

    control: Array  # the drives' weight is about g(control)^2
    damping: Array  # above this, the outputs' rates weigh more than the outputs
    shaking: Array  # the filter expects white noise on the drives that shows up to here,
    loading: Array  # and loads whose random walk shows up to here,
    shifting: Array  # and likewise shifts of the outputs
    easing: Array  # of the two lags that a set-point passes


@dataclass(frozen=True)
class Law:
    """estimate = z + observer (y - output z); v = gain (estimate, past drives, eased set-points, 1)

    `observer`, `gain` and `easing` may have a first axis of candidates.
    """

    plant: "Plant"
    observer: Array
    gain: Array
    easing: Array

    def __getitem__(self, candidate: int) -> "Law":
        return replace(
            self, observer=self.observer[candidate], gain=self.gain[candidate], easing=self.easing[candidate]
        )

    def follow(self, readings: Array, commands: Array) -> Array:
        """z after these rows, which are one of its steps apart."""
        plant = self.plant
        model = plant.model
        a, b, c = plant.augmented
        outputs = (readings - plant.goal) / plant.tolerances
        drives = model.curve(commands / model.sizes)
        steps = np.arange(len(drives))
        acting = np.column_stack([np.interp(steps - model.delay, steps, each) for each in drives.T])
        z = plant.at_rest @ np.append(outputs[0], 1)
        for y, v in zip(outputs, acting, strict=True):
            z = a @ (z + self.observer @ (y - c @ z)) + b @ v
        return np.asarray(z)

    def peaks_and_noise(self) -> tuple[Array, Array]:
        """The largest |S - 1/2| at an input, and the largest RMS drive from the sensors, in its range."""
        plant = self.plant
        a, b, c = plant.augmented
        size = len(a)
        z = np.exp(1j * FREQUENCIES_RAD)[:, None, None]
        on_estimate = self.gain[:, None, :, :size]
        corrected = np.eye(size) - self.observer @ c
        pushes = np.concatenate([a @ self.observer, np.broadcast_to(b, (len(self.gain), *b.shape))], axis=-1)
        predictions = solve_each(z * np.eye(size) - (a @ corrected)[:, None], pushes[:, None] + 0 * z)
        from_y, from_v = np.split(on_estimate @ corrected[:, None] @ predictions, [len(c)], axis=-1)
        m = b.shape[1]
        on_past = self.gain[:, :, size : size + plant.taps * m].reshape(-1, m, plant.taps, m)
        line = np.einsum("citj,ft->cfij", on_past, z[:, 0] ** -np.arange(1.0, plant.taps + 1))
        inner = np.eye(m) - from_v * plant.delay_response - line
        controller = solve_each(inner, from_y + on_estimate @ self.observer[:, None])
        response = plant.response * plant.delay_response
        peaks = np.abs(sensitivities(response, controller) - 0.5).max(axis=(1, 2))
        passed = solve_each(np.eye(m) - controller @ response, controller) * plant.noise
        variances = np.trapezoid((np.abs(passed) ** 2).sum(axis=-1), FREQUENCIES_RAD, axis=1) / np.pi
        return peaks, (np.sqrt(variances) / (plant.high - plant.low)).max(axis=1)

    @property
    def linear(self) -> Linear:
        """From the readings to the drives in their commands' units. Its state is z, and the past drives."""
        plant = self.plant
        a, b, c = plant.augmented
        m = b.shape[1]
        size = len(a)
        past = plant.taps * m
        estimate = np.hstack([np.eye(size) - self.observer @ c, np.zeros((size, past)), self.observer])
        old = np.eye(past, size + past + len(c), size)
        drives = self.gain[:, : size + past] @ np.vstack([estimate, old])
        line = np.vstack([drives, old])
        share = plant.model.delay % 1
        acting = (1 - share) * line[-2 * m : -m] + share * line[-m:]
        following = np.vstack([a @ estimate + b @ acting, line[:-m]])
        commands = plant.model.sizes[:, None] * drives
        whole, read = np.hsplit(np.vstack([following, commands]), [size + past])
        read = read / plant.tolerances
        return Linear(whole[:-m], read[:-m], whole[-m:], read[-m:], plant.model.dt_s)


@dataclass(frozen=True)
class Plant:
    """A local model as the law sees it."""

    model: LocalModel
    task: Task  # with the model's outputs as its sensors
    gates: Array | None = (
        None  # in tolerances: a lone reading that is further from its prediction is a glitch
    )

    @cached_property
    def kept(self) -> Array:
        """The states that the best estimate has. The others serve only its rivals."""
        coupled = self.model.matrices[0] - np.diag(np.diag(self.model.change)) @ np.eye(
            *self.model.matrices[0].shape
        )
        return np.flatnonzero(coupled.any(axis=1) | self.model.output_matrix.any(axis=0))

    @cached_property
    def change(self) -> Array:
        return np.asarray(self.model.change[np.ix_(self.kept, self.kept)])

    @cached_property
    def drive(self) -> Array:
        return self.model.drive[self.kept]

    @cached_property
    def output(self) -> Array:
        return np.asarray(self.model.output_matrix[:, self.kept] / self.tolerances[:, None])

    @cached_property
    def tolerances(self) -> Array:
        return np.array([self.task.tolerance(name) for name in self.task.names])

    @cached_property
    def goal(self) -> Array:
        """A sensor without one had best stay at its start."""
        return self.task.vector({**self.task.start, **self.task.goal})

    @cached_property
    def steered(self) -> list[int]:
        """The sensors that have set-points."""
        return [self.task.names.index(name) for name in self.task.goal]

    @cached_property
    def noise(self) -> Array:
        return np.asarray([sensor.deviation for sensor in self.task.sensors] / self.tolerances)

    @property
    def low(self) -> Array:
        return self.model.curve(ranges(self.model.inputs)[0] / self.model.sizes)

    @property
    def high(self) -> Array:
        return self.model.curve(ranges(self.model.inputs)[1] / self.model.sizes)

    @property
    def taps(self) -> int:
        return int(self.model.delay) + 1

    @cached_property
    def augmented(self) -> tuple[Array, Array, Array]:
        """a, b and c of z."""
        n, m = self.drive.shape
        p = len(self.output)
        a = np.eye(n + m + p)
        a[:n, : n + m] += np.hstack([self.change, self.drive])
        return (
            a,
            np.pad(self.drive, ((0, m + p), (0, 0))),
            np.hstack([self.output, np.zeros((p, m)), np.eye(p)]),
        )

    @cached_property
    def response(self) -> Array:
        """Without the delay."""
        a = np.eye(len(self.change)) + self.change
        return Linear(a, self.drive, self.output, np.zeros((len(self.output), 1)), 1).response(
            FREQUENCIES_RAD
        )

    @cached_property
    def delay_response(self) -> Array:
        z = np.exp(1j * FREQUENCIES_RAD)[:, None, None]
        share = self.model.delay % 1
        return np.asarray((1 - share + share / z) / z ** int(self.model.delay))

    @cached_property
    def at_rest(self) -> Array:
        """z from (y, 1), if the rig has rested there."""
        n, m = self.drive.shape
        p = len(self.output)
        states, changes = self.model.rests
        moved = self.output @ states[self.kept]
        away = np.column_stack([np.eye(p), (self.goal - self.model.origin) / self.tolerances])
        shares = np.linalg.pinv(np.vstack([moved, TARGET_WEIGHTS[1] * changes]))[:, :p] @ away
        first = np.zeros((n + m + p, p + 1))
        first[:n] = states[self.kept] @ shares
        first[n : n + m, -1] = -self.model.holding
        first[n + m :] = np.eye(p, p + 1) - moved @ shares
        return first

    @cached_property
    def target(self) -> Array:
        """The state and the drives to rest at, from (loads, shifts, set-points, 1)."""
        m = self.drive.shape[1]
        p = len(self.output)
        states, changes = self.model.rests
        weights = np.full(p + m, TARGET_WEIGHTS[1])
        weights[:p] = TARGET_WEIGHTS[0]
        weights[self.steered] = 1
        wanted = np.zeros((p + m, m + p + len(self.steered) + 1))
        wanted[:p, m:-1] = np.hstack([-np.eye(p), np.eye(p)[:, self.steered]])
        wanted[p:, :m] = np.eye(m)
        wanted[p:, -1] = (self.low + self.high) / 2
        rows = np.vstack([self.output @ states[self.kept], changes])
        shares = np.linalg.lstsq(weights[:, None] * rows, weights[:, None] * wanted)[0]
        return np.vstack([states[self.kept] @ shares, changes @ shares - np.eye(m, wanted.shape[1])])

    @property
    def holding(self) -> Array:
        """The drives that hold the goal."""
        n = len(self.change)
        return np.asarray(self.target[n:] @ np.r_[self.at_rest[n:, -1], np.zeros(len(self.steered)), 1])

    def gain_at(self, frequencies_rad: Array) -> Array:
        """[frequency, input]: each input's gain there or at any higher frequency, whichever is larger."""
        gains = np.maximum.accumulate(np.linalg.norm(self.response, axis=1)[::-1])[::-1] + 1e-12
        logarithms = [np.interp(np.log(frequencies_rad), np.log(FREQUENCIES_RAD), np.log(g)) for g in gains.T]
        return np.asarray(np.exp(logarithms).T)

    def laws(self, knobs: Knobs) -> Law:
        return Law(self, self._observers(knobs), self._gains(knobs), 1 - np.exp(-knobs.easing))

    def _observers(self, knobs: Knobs) -> Array:
        a, b, c = self.augmented
        n = len(self.change)
        noise = np.maximum(self.noise, LEAST_NOISE)
        shakes = b * (noise.min() / self.gain_at(knobs.shaking))[:, None]
        walks = np.zeros((len(shakes), len(a)))
        walks[:, n : -len(c)] = noise.min() * knobs.loading[:, None] / self.gain_at(knobs.loading)
        walks[:, -len(c) :] = noise * knobs.shifting[:, None]
        process = shakes @ shakes.mT + walks[:, None] ** 2 * np.eye(len(a))
        covariance = doubled(a.T, np.broadcast_to(c.T / noise**2 @ c, process.shape), process)
        return np.asarray(solve_each(c @ covariance @ c.T + np.diag(noise**2), c @ covariance).mT)

    def _gains(self, knobs: Knobs) -> Array:
        n, m = self.drive.shape
        share = self.model.delay % 1
        # The drive that acts for the fraction of a sample is a state, and the whole samples are predicted.
        a = np.block([[np.eye(n) + self.change, share * self.drive], [np.zeros((m, n + m))]])
        b = np.vstack([(1 - share) * self.drive, np.eye(m)])
        rates = self.output @ self.change
        q = block_diag(self.output.T @ self.output, 0 * np.eye(m))
        q = q + block_diag(rates.T @ rates, 0 * np.eye(m)) / knobs.damping[:, None, None] ** 2
        r = self.gain_at(knobs.control) ** 2 * (1 + (knobs.control / knobs.damping)[:, None] ** 2)
        cost = doubled(a, (b / r[:, None]) @ b.T, q)
        feedback = solve_each(r[:, None] * np.eye(m) + b.T @ cost @ b, b.T @ cost @ a)
        on_past = []
        for _ in range(self.taps - 1):
            on_past.append(feedback @ b)
            feedback = feedback @ a
        on_past.append(feedback[..., n:])
        on_target = (
            np.concatenate([feedback[..., :n], np.eye(m) + np.sum(on_past, axis=0)], axis=-1) @ self.target
        )
        on_disturbances, on_setpoints = np.split(on_target, [m + len(self.output)], axis=-1)
        return np.concatenate(
            [-feedback[..., :n], on_disturbances, *np.negative(on_past), on_setpoints], axis=-1
        )
