"""One run in progress: keeps the link alive, streams commands and set-points, and records."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from rigloop.link.agent import BOOT_S, PATIENCE_S, Agent
from rigloop.link.port import LinkError
from rigloop.link.recording import Recorder, Recording, names_a_channel
from rigloop.link.setpoints import Setpoints
from rigloop.rig import Rig
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array
from rigloop_proto import messages

# Given the ticks to come and the last rows recorded, the actuators' values for each tick, end to end.
Commands = Callable[[range, list[list[float]]], Sequence[float]]

ACTIVE = (messages.STATE_ARMING, messages.STATE_RUNNING, messages.STATE_WATCHING)
DRIVE_VALUES = 9  # that fit a frame
SHORTEST_QUEUE_S = 0.035
LONGEST_STRIDE_S = 0.04


class NoResponseError(Exception):
    """Raised by `Commands` to end a run. Its argument is the sensor that does not answer."""


class Interrupt(BaseException):
    """Raised by `Run.on_turn` to stop the motors, and end whatever was using them, as Ctrl-C does."""


def reason_name(reason: int) -> str:
    known = reason in messages.Reason.values()
    return messages.Reason.Name(reason).removeprefix("REASON_").lower() if known else "none"


def row_ticks(rig: Rig) -> int:
    """For how many ticks a streamed row is held, so that a frame of them outlasts the link's latency."""
    return math.ceil(SHORTEST_QUEUE_S * rig.rate_hz / (DRIVE_VALUES // max(len(rig.actuators), 1)) - 1e-9)


class Run:
    def __init__(
        self,
        agent: Agent,
        rig: Rig,
        recorder: Recorder,
        commands: Commands | None = None,
        setpoints: Setpoints | None = None,
        apply_setpoint: Callable[[Mapping[str, Array]], int] = lambda tunables: 0,
    ) -> None:
        self.agent, self.rig, self.recorder, self.commands = agent, rig, recorder, commands
        self._setpoints, self._apply_setpoint = setpoints, apply_setpoint
        self._applied: list[tuple[int, list[float]]] = []  # set-points to be logged, by their first tick
        self._next_setpoint = 0
        self._greetings, self._started_s = agent.greetings, agent.port.now_s()
        self._link_lost = self._primed = False
        self.on_turn: Callable[[], object] = lambda: None  # is called each time that samples are taken in
        self._silent = ""
        timeout_s = rig.host_timeout_s
        self._row_ticks = row_ticks(rig)
        self._valid_ticks = max(math.ceil(0.8 * timeout_s * rig.rate_hz), 3)
        self._queue_ticks = DRIVE_VALUES // max(len(rig.actuators), 1) * self._row_ticks
        self._heartbeat_s = timeout_s / 5
        self._sample_patience_s = max(2.5 * recorder.every * rig.dt_s, 0.03)
        self._stride_s = min(max(LONGEST_STRIDE_S, rig.dt_s / 2), self._heartbeat_s)
        if commands:
            self._stride_s = min(self._stride_s, max(self._queue_ticks // 2, 1) * rig.dt_s)
        self._follow_setpoints()

    @property
    def is_active(self) -> bool:
        return self.agent.state in ACTIVE and self.agent.greetings == self._greetings and not self._link_lost

    @property
    def is_arming(self) -> bool:
        return self.agent.state == messages.STATE_ARMING and self.is_active

    @property
    def time_s(self) -> float:
        return self.recorder.next_tick * self.rig.dt_s

    def wait(self, seconds: float = math.inf, *, until_armed: bool = False) -> None:
        """Serves the link for this long, or until the run is over."""
        with self.agent.lock:
            try:
                self._serve(seconds, until_armed)
            except Interrupt:
                with suppress(LinkError):  # the device then stops for want of a host
                    self.agent.call(stop=messages.Stop())
                raise

    def _serve(self, seconds: float, until_armed: bool) -> None:
        port = self.agent.port
        deadline_s = port.now_s() + seconds
        try:
            while self.is_active and (left_s := deadline_s - port.now_s()) > 1e-9:
                self._speak()
                if not (is_arming := self.is_arming):
                    if until_armed:
                        return
                    port.sleep(min(self._stride_s, left_s, self._until_setpoint_s()))
                self.agent.receive(min(self._heartbeat_s, left_s) if is_arming else 0)
                self._record()
                self._follow_setpoints()
                self.on_turn()
                if self.is_arming and port.now_s() - self._started_s > self.rig.arming.timeout_s:
                    self._give_up_arming()
        except LinkError:
            self._link_lost = self.agent.greetings == self._greetings
        except NoResponseError as silence:
            self._silent = silence.args[0]
            with suppress(LinkError):  # the streamed command then expires
                self.agent.call(stop=messages.Stop())

    def _stream(self) -> None:
        if self.commands:
            first = self.recorder.next_tick
            ticks = range(first, first + self._queue_ticks, self._row_ticks)
            values = self.commands(ticks, self.recorder.recent)
            until = (first + self._valid_ticks) % 2**32
            self.agent.post(
                drive={
                    "values": values,
                    "first_tick": first % 2**32,
                    "row_ticks": self._row_ticks,
                    "until_tick": until,
                }
            )

    def _speak(self) -> None:
        """Only while the device is heard: a silent one may be in its bootloader, or unable to report."""
        agent = self.agent
        now_s = agent.port.now_s()
        patience_s = PATIENCE_S if self.is_arming else self._sample_patience_s
        if now_s - agent.heard_s > patience_s:
            agent.listen(BOOT_S)
            if agent.heard_s < now_s:
                agent.status()
        elif agent.is_free or now_s - agent.sent_s > agent.reply_s:
            if self.commands and (
                not self.is_arming or now_s - agent.sent_s >= self._heartbeat_s or not self._primed
            ):
                self._primed = True
                self._stream()
            elif now_s - agent.sent_s >= 0.7 * self._heartbeat_s:
                agent.post()
        elif now_s - agent.sent_s >= self._heartbeat_s:  # the last message or its answer was lost
            agent.post()

    def _record(self) -> None:
        samples, self.agent.samples = self.agent.samples, []
        if self._setpoints:
            for tick, values in samples:
                while len(self._applied) > 1 and self._applied[1][0] <= tick:
                    del self._applied[0]
                path = self._setpoints.reference
                values += path.at(tick).tolist() if path and path.is_moving else self._applied[0][1]
        self.recorder.add(samples)

    def _until_setpoint_s(self) -> float:
        if not self._setpoints or self._next_setpoint == len(self._setpoints.times_s):
            return math.inf
        return max(float(self._setpoints.times_s[self._next_setpoint]) - self.time_s, self.rig.dt_s)

    def _follow_setpoints(self) -> None:
        if self._setpoints:
            due = int(np.searchsorted(self._setpoints.times_s, self.time_s + 1e-9))
            if due > self._next_setpoint:
                tick = self._apply_setpoint(self._setpoints.row(due - 1))
                self._applied.append((tick, self._setpoints.values[due - 1].tolist()))
                self._next_setpoint = due

    def _give_up_arming(self) -> None:
        rig, moving = self.rig, self.agent.status().channel
        names = [channel.name for channel in self.recorder.channels[: len(rig.sensor_names)]]
        awaited = f"the switch {rig.arming.release}, and " * bool(rig.arming.release)
        raise CheckError(
            f"The rig did not arm within {rig.arming.timeout_s:g} s. It waits for {awaited}the rig to rest "
            f"(the last to move was {names[moving] if moving < len(names) else 'the IMU'}), and for each "
            "sensor that a switch zeroes to have met it. Steady the rig, or widen that sensor's `rest`."
        )

    def finish(self) -> Recording:
        """Stops the run if it is still going, and closes its log."""
        agent, status = self.agent, None
        try:
            if not self._link_lost:
                agent.call(stop=messages.Stop())  # whatever the state seems: a Start may be on its way
                status = agent.status()
        except LinkError:
            self._link_lost = True
        finally:
            self._record()
            rows = self.recorder.close()
        channels, lost = self.recorder.channels, self.recorder.lost
        if status is None:
            return Recording(channels, rows, "link_lost", lost=lost)
        reason = reason_name(status.reason)
        about = channels[status.channel].name if names_a_channel(reason) else ""
        if self._silent:
            reason = "no_response"
            about = self._silent
        if agent.greetings == self._greetings:
            lost += max(-((self.recorder.next_tick % 2**32 - agent.tick) // self.recorder.every), 0)
        return Recording(channels, rows, reason, about, lost, status.missed_ticks, status.worst_tick_us / 1e6)
