"""Excites a rig within its limits, with no model of it.

Each actuator is ramped until a sensor with limits moves, which gives its sign, and then pulsed, which gives
its gain. A weak feedback keeps that sensor centred, and the signal grows or shrinks with the room it leaves.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rigloop.link.levers import CAUTION, Axis, Lever
from rigloop.link.run import DRIVE_VALUES, Commands, NoResponseError, row_ticks
from rigloop.link.waveforms import WAVEFORMS, Band
from rigloop.rig import Rig
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array

AMPLITUDE, AMPLITUDE_BESIDE_CONTROLLER = 0.8, 0.25  # shares of the actuators' limits
MAX_ROWS = 2**21  # after which the signal repeats
OPEN_ENDED_S = 600.0


def check_amplitude(share: float) -> None:
    if not 0 < share <= 1:
        raise UserError(f"The amplitude is a share of the limit, above 0 and up to 1, not {share:g}.")


@dataclass(frozen=True)
class Excitation:
    """`amplitude` is the largest share of an actuator's limit that it takes, with probes and feedback."""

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
    sensors: Sequence[Channel],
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


class Exciter:
    def __init__(
        self, excitation: Excitation, rig: Rig, sensors: Sequence[Channel], seconds: float, controlled: bool
    ) -> None:
        signal = excitation.signal(rig, seconds)
        self._rms = np.sqrt(np.mean(signal**2, axis=0)).tolist()
        self._rows = len(signal)
        self._columns = list(np.pad(signal, [(0, DRIVE_VALUES), (0, 0)], "wrap").T)
        self._amplitude = excitation.amplitude or (AMPLITUDE_BESIDE_CONTROLLER if controlled else AMPLITUDE)
        self._levers = [Lever.of(each, self._amplitude, controlled) for each in rig.actuator_channels]
        is_two_way = any(lever.is_two_way for lever in self._levers)
        home = 0.0 if is_two_way else None  # nothing pulls a one-way rig to the middle
        self._axes = [Axis(each, 1 + i, home) for i, each in enumerate(sensors) if each.is_bounded]
        probed = [lever for lever in self._levers if lever.is_two_way and self._axes and not controlled]
        counting = {name for name, sensor in rig.sensors.items() if sensor.zeroed_by and probed}
        self._unmoved = [axis for axis in self._axes if axis.channel.name in counting]
        self._first: list[float] | None = None
        self._blind_s = max(CAUTION.blind_s * len(probed), CAUTION.blind_ticks * rig.dt_s)
        self._time_s = self._elapsed_s = 0.0
        self._script = self._excite(probed)
        if not probed:
            next(self._script)

    def __call__(self, ticks: range, recent: list[list[float]]) -> list[float]:
        if len(recent) == 2 and recent[1][0] > self._time_s:
            self._observe(*recent)
            next(self._script)
        first = ticks.start // ticks.step % self._rows
        count = len(self._levers)
        values = [0.0] * (count * len(ticks))
        for i, lever in enumerate(self._levers):
            values[i::count] = lever.commands(self._columns[i][first : first + len(ticks)].tolist())
        return values

    def _observe(self, before: list[float], now: list[float]) -> None:
        self._elapsed_s = now[0] - self._time_s
        self._time_s = now[0]
        for axis in self._axes:
            axis.follow(before, now)
        if self._unmoved:
            if self._first is None:
                self._first = before
            self._unmoved = [each for each in self._unmoved if now[each.column] == self._first[each.column]]
            if self._unmoved and self._time_s > self._blind_s:
                raise NoResponseError(self._unmoved[0].channel.name)

    def _excite(self, probed: Sequence[Lever]) -> Generator[None]:
        for lever in probed:
            yield from self._probe(lever)
        for lever, rms in zip(self._levers, self._rms, strict=True):
            gentle = CAUTION.first_acceleration / (abs(lever.gain) * rms) if lever.axis and rms else math.inf
            lever.level = min(self._amplitude, gentle)
        while True:
            yield
            reach = max([axis.reach for axis in self._axes] or [0.0])
            pace = CAUTION.growth_per_s * (reach < CAUTION.roomy) - CAUTION.decay_per_s * (
                reach > CAUTION.crowded
            )
            for lever in self._levers:
                lever.calm(self._elapsed_s)
                lever.centre()
                lever.level = min(max(lever.level * math.exp(pace * self._elapsed_s), 1e-3), self._amplitude)

    def _pause(self) -> Generator[None]:
        yield
        for lever in self._levers:
            lever.centre()

    def _probe(self, lever: Lever) -> Generator[None]:
        free = [axis for axis in self._axes if all(other.axis is not axis for other in self._levers)]
        origins = [axis.position for axis in free]
        began_s = self._time_s
        moves = [0.0]
        while free and max(map(abs, moves)) < CAUTION.moved and self._time_s - began_s < CAUTION.ramp_s:
            share = (self._time_s - began_s) / CAUTION.ramp_s
            lever.steady = (share + 0.05) ** 2 / 1.1  # slow at first, for light rigs
            yield from self._pause()
            moves = [axis.position - origin for axis, origin in zip(free, origins, strict=True)]
        move = max(moves, key=abs)
        if abs(move) >= CAUTION.moved:
            axis = free[moves.index(move)]
            strength = min(2 * lever.steady, lever.high, -lever.low)
            direction = (
                -math.copysign(1, move * axis.position) if abs(axis.position) > CAUTION.roomy else -1.0
            )
            gains = []
            for command in (direction * strength, -direction * strength):
                gains.append((yield from self._pulse(lever, axis, command, math.copysign(1, move * command))))
            # Behind a spring or a lag, much of the answer comes after the pulses.
            gains.append((yield from self._coast(lever, axis)) / (strength * CAUTION.pulse_s))
            lever.axis = axis
            lever.gain = math.copysign(max(*gains, CAUTION.first_acceleration), move)
        lever.steady = 0.0

    def _coast(self, lever: Lever, axis: Axis) -> Generator[None, None, float]:
        """By how much the speed varies with no command."""
        began_s = self._time_s
        speeds = [axis.speed]
        lever.steady = 0.0
        while self._time_s - began_s < CAUTION.pulse_s and axis.reach < CAUTION.roomy:
            yield from self._pause()
            speeds.append(axis.speed)
        return max(speeds) - min(speeds)

    def _pulse(self, lever: Lever, axis: Axis, command: float, way: float) -> Generator[None, None, float]:
        """The most that the speed rose, for each second and unit of command."""
        start = replace(axis)
        began_s = self._time_s
        gain = 0.0
        lever.steady = command
        while (
            self._time_s - began_s < CAUTION.pulse_s - 1e-9
            and way * (axis.position - start.position) < CAUTION.pulse_travel
        ):
            yield from self._pause()
            gain = max(gain, way * (axis.speed - start.speed) / (abs(command) * (self._time_s - began_s)))
        return gain
