"""Excites a rig within its limits, with no model of it.

Each actuator is ramped until a sensor with limits moves, which gives its sign, and then pulsed, which gives
its gain. A weak feedback keeps that sensor centred, and the signal grows or shrinks with the room it leaves.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from rigloop.link.run import Commands, row_ticks
from rigloop.link.waveforms import WAVEFORMS, Band
from rigloop.rig import Rig
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

AMPLITUDE, AMPLITUDE_BESIDE_CONTROLLER = 0.8, 0.25  # shares of the actuators' limits
MAX_ROWS = 2**21  # after which the signal repeats
OPEN_ENDED_S = 600.0

# Positions are in half ranges from the middle of the limits, and commands in shares of their limits.
RAMP_S, MOVED = 1.5, 0.01
PULSE_S, PULSE_TRAVEL = 0.12, 0.08
CENTRING_RAD_S, BRAKING_RAD_S = 3.0, 6.0
FIRST_RMS_ACCELERATION = 4.0
ROOMY, CROWDED, BRAKING = 0.3, 0.55, 0.65
HORIZON_S = 0.2
GROWTH_PER_S, DECAY_PER_S = 0.4, 3.0


def check_amplitude(share: float) -> None:
    if not 0 < share <= 1:
        raise UserError(f"The amplitude is a share of the limit, above 0 and up to 1, not {share:g}.")


@dataclass(frozen=True)
class Excitation:
    """`amplitude` is the largest share of an actuator's limit that the signal takes."""

    kind: str = "multisine"
    amplitude: float | None = None
    band_hz: Band | None = None
    seed: int = 0

    def signal(self, rig: Rig, seconds: float) -> Array:
        """[rows, actuators] with a peak of 1, at the rate at which rows are streamed."""
        kind, row_s = self.kind.lower(), row_ticks(rig) * rig.dt_s
        kind = {"step": "steps", "splines": "spline"}.get(kind, kind)
        if kind not in WAVEFORMS:
            raise UserError(f"There is no excitation {self.kind!r}. {suggest(self.kind, WAVEFORMS)}")
        if self.amplitude is not None:
            check_amplitude(self.amplitude)
        top_hz = min(max(3.0, 0.03 * rig.rate_hz), 0.2 / row_s)
        band = self.band_hz or (min(0.3, top_hz / 10), top_hz)
        if not 0 < band[0] < band[1] <= 0.5 / row_s:
            raise UserError(f"The band must rise from above 0 to at most {0.5 / row_s:g} Hz, not {band}.")
        time_s = row_s * np.arange(min(math.ceil(seconds / row_s) + 1, MAX_ROWS))
        rng = np.random.default_rng(self.seed)
        signal = np.transpose([WAVEFORMS[kind](time_s, band, rng) for _ in rig.actuators])
        return np.asarray(signal / np.maximum(np.abs(signal).max(axis=0), 1e-9))


def commands_for(
    excite: Excitation | str | ArrayLike | Commands,
    rig: Rig,
    sensors: Sequence[str],
    seconds: float | None,
    controlled: bool,
) -> Commands:
    """An array has a row for each tick, and is played as it is."""
    if not rig.actuators:
        raise UserError("The rig has no actuator to drive. Add one to rig.toml.")
    if callable(excite):
        return excite
    if isinstance(excite, Excitation | str):
        excitation = Excitation(excite) if isinstance(excite, str) else excite
        return Exciter(excitation, rig, sensors, seconds or OPEN_ENDED_S, controlled)
    table = np.asarray(excite, dtype=np.float64)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or not len(table) or table.shape[1] != len(rig.actuators):
        raise UserError(
            f"The commands need a row for each tick and a column for each of {rig.actuator_names}."
        )
    rows = table.tolist()
    return lambda ticks, recent: [value for tick in ticks for value in rows[min(tick, len(rows) - 1)]]


@dataclass
class Axis:
    """A sensor with limits."""

    column: int
    middle: float
    half_range: float
    position: float = 0.0
    speed: float = 0.0

    @property
    def reach(self) -> float:
        return max(abs(self.position), abs(self.position + HORIZON_S * self.speed))


@dataclass
class Lever:
    """An actuator, and the axis that it moves at `gain` times its command."""

    limit: float
    level: float = 0.0  # of the signal
    steady: float = 0.0  # the probe or the feedback
    axis: Axis | None = None
    gain: float = 0.0

    def centre(self) -> None:
        if self.axis:
            omega = BRAKING_RAD_S if self.axis.reach > BRAKING else CENTRING_RAD_S
            wanted = -omega * (omega * self.axis.position + 1.5 * self.axis.speed) / self.gain
            self.steady = min(max(wanted, -1), 1)


class Exciter:
    def __init__(
        self, excitation: Excitation, rig: Rig, sensors: Sequence[str], seconds: float, controlled: bool
    ) -> None:
        signal = excitation.signal(rig, seconds)
        self._signal, self._rms = signal, np.sqrt(np.mean(signal**2, axis=0)).tolist()
        self._amplitude = excitation.amplitude or (AMPLITUDE_BESIDE_CONTROLLER if controlled else AMPLITUDE)
        self._levers = [Lever(actuator.limit) for actuator in rig.actuators.values()]
        self._axes = [
            Axis(1 + sensors.index(name), (low + high) / 2, (high - low) / 2)
            for name, (low, high) in rig.limits.items()
            if math.isfinite(high - low)
        ]
        self._time_s = self._elapsed_s = 0.0
        self._script = self._excite(probes=bool(self._axes) and not controlled)
        if not self._axes or controlled:
            next(self._script)

    def __call__(self, ticks: range, recent: list[list[float]]) -> list[float]:
        if len(recent) == 2 and recent[1][0] > self._time_s:
            before, now = recent
            self._elapsed_s, self._time_s = now[0] - self._time_s, now[0]
            for axis in self._axes:
                axis.position = (now[axis.column] - axis.middle) / axis.half_range
                axis.speed = (now[axis.column] - before[axis.column]) / axis.half_range / (now[0] - before[0])
            next(self._script)
        first = ticks.start // ticks.step
        rows = self._signal.take(np.arange(first, first + len(ticks)), axis=0, mode="wrap")
        return [
            lever.limit * (lever.steady + lever.level * value)
            for lever, value in zip(cycle(self._levers), rows.ravel().tolist())
        ]

    def _excite(self, probes: bool) -> Generator[None]:
        for lever in self._levers if probes else ():
            yield from self._probe(lever)
        for lever, rms in zip(self._levers, self._rms, strict=True):
            gentle = FIRST_RMS_ACCELERATION / (abs(lever.gain) * rms) if lever.axis and rms else math.inf
            lever.level = min(self._amplitude, gentle)
        while True:
            yield
            reach = max((axis.reach for axis in self._axes), default=0.0)
            pace = GROWTH_PER_S if reach < ROOMY else -DECAY_PER_S if reach > CROWDED else 0.0
            for lever in self._levers:
                lever.centre()
                lever.level = min(max(lever.level * math.exp(pace * self._elapsed_s), 1e-3), self._amplitude)

    def _pause(self) -> Generator[None]:
        yield
        for lever in self._levers:
            lever.centre()

    def _probe(self, lever: Lever) -> Generator[None]:
        free = [axis for axis in self._axes if all(other.axis is not axis for other in self._levers)]
        origins, began_s = [axis.position for axis in free], self._time_s
        moves = [0.0]
        while free and max(map(abs, moves)) < MOVED and self._time_s - began_s < RAMP_S:
            share = (self._time_s - began_s) / RAMP_S
            lever.steady = (share + 0.05) ** 2 / 1.1  # slow at first, for light rigs
            yield from self._pause()
            moves = [axis.position - origin for axis, origin in zip(free, origins, strict=True)]
        move = max(moves, key=abs)
        if abs(move) >= MOVED:
            axis, strength = free[moves.index(move)], min(2 * lever.steady, 1.0)
            direction = -math.copysign(1, move * axis.position) if abs(axis.position) > ROOMY else -1.0
            gains = []
            for command in (direction * strength, -direction * strength):
                gains.append((yield from self._pulse(lever, axis, command, math.copysign(1, move * command))))
            lever.axis, lever.gain = axis, math.copysign(max(*gains, FIRST_RMS_ACCELERATION), move)
        lever.steady = 0.0

    def _pulse(self, lever: Lever, axis: Axis, command: float, way: float) -> Generator[None, None, float]:
        """The most that the speed rose, for each second and unit of command."""
        position, speed, began_s, gain = axis.position, axis.speed, self._time_s, 0.0
        lever.steady = command
        while self._time_s - began_s < PULSE_S - 1e-9 and way * (axis.position - position) < PULSE_TRAVEL:
            yield from self._pause()
            gain = max(gain, way * (axis.speed - speed) / (abs(command) * (self._time_s - began_s)))
        return gain
