"""The host's loop for a bus of servos, and the one way in which it stops."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from rigloop.bus.makers import ATTEMPTS, WATCHDOG_UNIT_S, Bus, Register
from rigloop.bus.rig import ServoRig
from rigloop.bus.simulated import SimulatedBus
from rigloop.files import PathLike
from rigloop.link.port import find_port
from rigloop.link.recording import Recorder, Recording
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

APPROACH_SPEED = 0.5  # rad/s, to the first goal and back from the last
SETTLE_S = 0.3
BLOCKED_S = 0.5
ENDINGS = {
    "servo_lost": "{channel} did not answer. Check its cable, its id, the baud rate and the supply.",
    "servo_error": "{channel}",
    "no_response": "{channel} did not follow its goal. Check that nothing blocks it, and its supply.",
    "overrun": "The host fell behind by more than host_timeout_s. Check its load.",
    "link_lost": "The adapter was lost, so the servos could not be told to stop. Switch their supply off.",
}

Goals = Callable[[float], Array]  # at a time


@dataclass(frozen=True, eq=False, repr=False)
class BusRecording(Recording):
    @property
    def message(self) -> str:
        return (
            ENDINGS[self.reason].format(channel=self.channel) if self.reason in ENDINGS else super().message
        )


class EndedError(Exception):
    """Its arguments are a reason and a channel."""


class Servos:
    """`positions` are the last that were read."""

    def __init__(self, rig: ServoRig, bus: Bus, simulated: SimulatedBus | None = None) -> None:
        self.rig = rig
        self.bus = bus
        self._now_s = simulated.now_s if simulated else time.monotonic
        self._sleep = simulated.sleep if simulated else time.sleep
        self.names = list(rig.servos)
        self._servos = list(rig.servos.values())
        self._ids = [servo.id for servo in self._servos]
        self.low, self.high = np.transpose([servo.limits for servo in self._servos])
        self._top_speeds = np.array([servo.top_speed for servo in self._servos])
        self._max_errors = np.array([servo.max_error for servo in self._servos])
        self._is_told_to_stop = False
        self._missed_ticks = 0
        maker = bus.maker
        try:
            settings = self._read(maker.model, maker.mode)
            self._sense()
        except EndedError as ended:
            raise CheckError(BusRecording([], np.empty((0, 1)), *ended.args).message) from ended
        for name, (model, mode) in zip(self.names, settings.tolist(), strict=True):
            if model not in maker.models:
                raise UserError(f"{name} has the model number {model}, which is no {maker.series} servo's.")
            if mode != maker.position_mode:
                raise UserError(
                    f"{name} is in operating mode {mode}. Set position control ({maker.position_mode}) with "
                    "its maker's tool."
                )

    def run(self, seconds: float, goals: Goals | None, output: PathLike | None = None) -> Recording:
        """With no goals it only reads, and leaves the torque as it is."""
        kinds = ["", "duty_", *["current_"] * bool(self.bus.maker.current), *["goal_"] * bool(goals)]
        channels = [Channel(k + name, "rad" * (k in ("", "goal_"))) for k in kinds for name in self.names]
        recorder = Recorder(channels, self.rig.rate_hz, 1, output)
        ending = ("finished", "")
        try:
            with self._hearing_signals():
                if goals:
                    self._drive(seconds, goals, recorder)
                else:
                    for tick in self._ticks(seconds):
                        recorder.add([(tick, self._sense())])
        except EndedError as ended:
            ending = ended.args
        finally:
            rows = recorder.close()
        return BusRecording(recorder.channels, rows, *ending, recorder.lost, self._missed_ticks)

    def _drive(self, seconds: float, goals: Goals, recorder: Recorder) -> None:
        maker = self.bus.maker
        self._sense()
        self._check_limits()
        start = self._goal = self.positions
        try:
            if maker.watchdog:
                self._write_all(maker.watchdog, 0)  # clears an earlier trip, which locks the goals
                self._write_all(maker.watchdog, math.ceil(self.rig.host_timeout_s / WATCHDOG_UNIT_S))
            self._send(start)
            # A servo that missed this goal would leap to its last one.
            if (self._read(maker.goal)[:, 0] != self._counts(start)).any():
                raise CheckError("The servos did not take their goals, so they stay off. Check the cables.")
            self._write_all(maker.torque, 1)
            self._approach(goals(0.0))
            self._follow(seconds, goals, recorder)
            if self.rig.on_stop == "off":  # it rested there without torque, so it will not fall
                self._approach(start)
        finally:
            self._stop()

    def _approach(self, target: Array) -> None:
        origin = self._goal
        seconds = float(np.max(np.abs(target - origin) / np.minimum(self._top_speeds, APPROACH_SPEED))) + 1e-9
        self._follow(seconds + SETTLE_S, lambda time_s: origin + min(time_s / seconds, 1) * (target - origin))

    def _follow(self, seconds: float, goals: Goals, recorder: Recorder | None = None) -> None:
        behind_ticks = np.zeros(len(self._ids))
        last = -1
        for tick in self._ticks(seconds):
            reach = self._top_speeds * (tick - last) / self.rig.rate_hz
            wanted = np.clip(goals(tick / self.rig.rate_hz), self.low, self.high)
            self._send(np.clip(wanted, self._goal - reach, self._goal + reach))
            readings = self._sense()
            if recorder:
                recorder.add([(tick, [*readings, *self._goal.tolist()])])
            self._check_limits()
            behind_ticks = (behind_ticks + tick - last) * (
                np.abs(self._goal - self.positions) > self._max_errors
            )
            if behind_ticks.max() > BLOCKED_S * self.rig.rate_hz:
                raise EndedError("no_response", self.names[behind_ticks.argmax()])
            last = tick

    def _ticks(self, seconds: float) -> Iterator[int]:
        """A tick that is missed is skipped, so that the others keep their times."""
        rate_hz = self.rig.rate_hz
        began_s = self._now_s()
        tick = 0
        while tick < seconds * rate_hz:
            if self._is_told_to_stop:
                raise EndedError("stopped", "")
            yield tick
            self._sleep(max(began_s + (tick + 1) / rate_hz - self._now_s(), 0))
            following = max(tick + 1, round((self._now_s() - began_s) * rate_hz))
            if (following - tick) / rate_hz > self.rig.host_timeout_s:
                raise EndedError("overrun", "")
            self._missed_ticks += following - tick - 1
            tick = following

    def _stop(self) -> None:
        """It is read back, since no servo answers a write to several."""
        maker = self.bus.maker
        holds = self.rig.on_stop == "hold"
        register = maker.goal if holds else maker.torque
        values = self._counts(self.positions) if holds else [0] * len(self._ids)
        wanted = dict(zip(self._ids, values, strict=True))
        try:
            for _ in range(ATTEMPTS):
                if maker.watchdog:
                    self._write_all(maker.watchdog, 0)
                self.bus.write(register, wanted)
                replies = self.bus.read(self._ids, [register])
                obeyed = [each in replies and replies[each].values == [wanted[each]] for each in self._ids]
                if all(obeyed):
                    return
        except Exception as error:  # an unplugged adapter raises termios' error too, which is no OSError
            raise EndedError("link_lost", "") from error
        name = self.names[obeyed.index(False)]
        raise EndedError(
            "servo_error", f"{name} did not confirm its stop. Switch it off, and check its cable."
        )

    def _check_limits(self) -> None:
        for name in np.compress((self.positions < self.low) | (self.positions > self.high), self.names):
            raise EndedError("limit", str(name))

    def _sense(self) -> list[float]:
        maker = self.bus.maker
        counts, *efforts = self._read(maker.position, maker.duty, *[maker.current] if maker.current else []).T
        self.positions = np.array(
            [each.position_rad(n) for each, n in zip(self._servos, counts, strict=True)]
        )
        signed = np.array(efforts, dtype=float) * [servo.sign for servo in self._servos]
        signed[0] /= maker.full_duty
        return [*self.positions.tolist(), *signed.ravel().tolist()]

    def _read(self, *registers: Register) -> Array:
        replies = self.bus.read(self._ids, registers)
        for name, number in zip(self.names, self._ids, strict=True):
            if number not in replies:
                raise EndedError("servo_lost", name)
            if replies[number].error:
                raise EndedError("servo_error", f"{name} reports: {replies[number].error}")
        return np.array([replies[number].values for number in self._ids])

    def _counts(self, positions: Array) -> list[int]:
        return [servo.count(each) for servo, each in zip(self._servos, positions.tolist(), strict=True)]

    def _send(self, goal: Array) -> None:
        self._goal = goal
        self.bus.write(self.bus.maker.goal, dict(zip(self._ids, self._counts(goal), strict=True)))

    def _write_all(self, register: Register, value: int) -> None:
        self.bus.write(register, dict.fromkeys(self._ids, value))

    @contextmanager
    def _hearing_signals(self) -> Iterator[None]:
        """Ctrl-C or a kill ends the loop between two ticks, and cannot interrupt the stop."""

        def note(*_: object) -> None:
            self._is_told_to_stop = True

        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for each in (n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")):
                    restore.callback(signal.signal, each, signal.signal(each, note))
            yield


@contextmanager
def open_servos(rig: ServoRig, port: str | None) -> Iterator[Servos]:
    """On a serial port, or on "sim"."""
    with ExitStack() as undo:
        simulated = SimulatedBus(rig) if port and port.partition(":")[0] == "sim" else None
        if simulated:
            undo.callback(simulated.close)
        bus = Bus(rig.bus, simulated.path if simulated else port or find_port(), rig.baud)
        undo.callback(bus.close)
        if simulated:
            _serve_when_polled(bus, simulated)
        yield Servos(rig, bus, simulated)


def _serve_when_polled(bus: Bus, simulated: SimulatedBus) -> None:
    """With no thread to wait for, a busy host does not make the servos late."""
    read = bus.port.readPort

    def answered(length: int) -> bytes:
        simulated.answer()
        return bytes(read(length))

    bus.port.readPort = answered
