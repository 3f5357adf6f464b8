"""A rig's device, for scripts: run, drive by hand, swap tunables, and download trials."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rigloop.files import PathLike
from rigloop.link.agent import Agent, FirmwareError
from rigloop.link.excitation import Excitation, commands_for
from rigloop.link.keeper import Keeper
from rigloop.link.port import LinkError, Port
from rigloop.link.recording import ENDINGS, Recorder, Recording
from rigloop.link.reference import Reference
from rigloop.link.run import ACTIVE, Commands, Run, reason_name
from rigloop.link.setpoints import Setpoints, SetpointSource, parse_setpoints
from rigloop.link.stream import Stream
from rigloop.link.tunables import Tunables
from rigloop.link.untethered import download_trial
from rigloop.rig import Rig
from rigloop.rig.models import load_estimator, sensed_channels
from rigloop.system import Channel, System
from rigloop.system.system import SETPOINT
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.operations import Array
from rigloop_proto import messages

MAX_TICKS = 2**32 - 1
MAX_EVERY = 255

logger = logging.getLogger("rigloop.device")


class Device:
    """Owns its port. Closing it, or leaving its `with` block in any way, stops the motors."""

    def __init__(self, port: Port, rig: Rig, controller: System | None = None) -> None:
        self.port, self.rig, self.controller = port, rig, controller
        self.agent = Agent(port)
        self.messages: list[tuple[str, float]] = []  # from rl_debug; the latest thousand
        self.notify: Callable[[str], object] = logger.info
        self.stream = Stream()  # of every run's samples
        self.keeps_rows = True  # otherwise a run's memory stays flat, and only its log has them all
        self.on_turn: Callable[[], object] = lambda: None  # is called before and throughout each run
        self.agent.on_debug = self._take_debug
        self.agent.reply_s += rig.dt_s
        self.description = self.agent.connect()
        self.sensors = sensed_channels(rig, load_estimator(rig))
        self.actuators = rig.actuator_channels
        self._tunables = (
            Tunables(self.agent, controller, self.description.structure_hash) if controller else None
        )
        self._run: Run | None = None
        self._keeper: Keeper | None = None
        self._manual = dict.fromkeys(self.actuator_names, 0.0)
        self._greetings = self.agent.greetings
        self._untethered = False
        self.planner: Callable[[Setpoints, float | None], Setpoints] = lambda setpoints, seconds: setpoints
        self._reference: Reference | None = None

    @property
    def sensor_names(self) -> list[str]:
        return [channel.name for channel in self.sensors]

    @property
    def actuator_names(self) -> list[str]:
        return [channel.name for channel in self.actuators]

    @property
    def tunables(self) -> Tunables:
        if not self._tunables:
            raise UserError("The device was opened without a controller. Give one to `connect`.")
        return self._tunables

    @property
    def values(self) -> dict[str, float]:
        """The latest sample of the run."""
        run = self._run  # the live display asks from another thread
        latest = run.recorder.recent[-1] if run and run.recorder.recent else []
        return dict(zip(["time", *self.sensor_names, *self.actuator_names], latest, strict=False))

    @property
    def rows(self) -> Array:
        """The run so far: the time, the sensors and the actuators."""
        with self.agent.lock:
            return self._run.recorder.rows() if self._run else np.empty((0, 0))

    @property
    def has_run(self) -> bool:
        """Whether there is a run for `stop` to end or to collect."""
        return self._run is not None

    @property
    def is_running(self) -> bool:
        return self._run is not None and self._run.is_active

    def fault(self) -> str | None:
        """The fault that is latched on the device."""
        status = self.agent.status()
        return reason_name(status.reason) if self.agent.state == messages.STATE_FAULT else None

    def set_tunables(self, values: System | Mapping[str, ArrayLike]) -> None:
        """From a controller of the same structure, or by name. Also during a run."""
        self.tunables.write(values)

    def run(
        self,
        seconds: float,
        *,
        controller: bool | None = None,
        excite: Excitation | str | ArrayLike | Commands | None = None,
        setpoint: SetpointSource | None = None,
        every: int = 1,
        output: PathLike | None = None,
        watch: bool = False,
    ) -> Recording:
        """A whole run, with the options of `start`. A fault does not raise: see the result's `ok`."""
        try:
            self.start(
                seconds,
                controller=controller,
                excite=excite,
                setpoint=setpoint,
                every=every,
                output=output,
                watch=watch,
            )
            self.wait()
        finally:
            recording = self.stop() if self._run else None
        assert recording
        return recording

    def start(
        self,
        seconds: float | None = None,
        *,
        controller: bool | None = None,
        excite: Excitation | str | ArrayLike | Commands | None = None,
        setpoint: SetpointSource | None = None,
        every: int = 1,
        output: PathLike | None = None,
        watch: bool = False,
        background: bool = False,
    ) -> None:
        """Clears a fault, waits for rest, and arms. Then call `wait`, which keeps the link alive, and `stop`.

        The controller runs if the device was opened with one. `excite` drives the actuators, or adds to the
        controller. With `watch` the actuators stay safe. Every Nth tick is logged.
        In the `background` a thread keeps the link alive, so the script need not call `wait`.
        """
        if background and excite is not None:
            raise UserError(
                "Streamed commands expire unless `wait` is called, so none run in the background."
            )
        controlled = not watch and (self.controller is not None if controller is None else controller)
        plan = self._plan(seconds, every, controller=controlled, watch=watch, driven=excite is not None)
        commands = (
            None if excite is None else commands_for(excite, self.rig, self.sensors, seconds, controlled)
        )
        setpoints = None
        if setpoint is not None:
            if not (controlled and self.controller):
                raise UserError("A set-point needs a controller. Give one with --controller.")
            setpoints = self.planner(parse_setpoints(setpoint, self.controller, seconds), seconds)
        extra = [Channel(f"setpoint_{name}") for name in setpoints.names] if setpoints else []
        self._prepare(watch)
        self._reference = setpoints.reference if setpoints else None
        if setpoints and setpoints.is_planned:
            self.tunables.set_aside()
        channels = [*self.sensors, *self.actuators, *extra]
        recorder = Recorder(channels, self.rig.rate_hz, every, output, self.stream, self.keeps_rows)
        try:
            self._run = Run(
                self.agent,
                self.rig,
                recorder,
                commands,
                setpoints,
                lambda values: self.tunables.write(values),
            )
        except BaseException:
            recorder.close()
            raise
        self._launch(self._run, plan)
        self._keeper = Keeper(self._run) if background else None

    def wait(self, seconds: float = math.inf) -> None:
        """Until the time is up or the run is over. A script that sleeps instead is a silent host."""
        if self._run:
            self._run.wait(seconds)

    def stop(self) -> Recording:
        """Ends the run if it has not ended, and gives its recording."""
        run, self._run = self._run, None
        if not run:
            raise UserError("No run was started.")
        if self._keeper:
            self._keeper.dismiss()
            self._keeper = None
        recording = run.finish()
        if not self._reference:
            return recording
        last = {SETPOINT: self._reference.at(run.recorder.next_tick)}
        with suppress(LinkError):  # the next run does it
            self.tunables.put_back(last, is_linked=recording.reason != "link_lost")
        return replace(recording, following=self._reference.following(recording.log))

    def drive(self, values: Mapping[str, float]) -> None:
        """Sets actuators by hand, and arms the rig if it is not running. They hold while `wait` is called."""
        for name in values.keys() - self._manual.keys():
            raise UserError(f"The rig has no actuator {name!r}. {suggest(name, self._manual)}")
        if not self._run:
            self._manual = dict.fromkeys(self._manual, 0.0) | dict(values)
            self.start(controller=False, excite=self._by_hand)
        elif self._run.commands != self._by_hand:
            raise UserError("Another run is in progress. Call stop() before driving by hand.")
        elif not self._run.is_active:
            raise CheckError(self.stop().message)
        else:
            self._manual |= values

    def zero(self) -> None:
        """Waits for the rig to be at rest, and takes that for `[start]`."""
        self._make_idle()
        self._greetings = self.agent.greetings
        zeroed = [name for name, sensor in self.rig.sensors.items() if sensor.zeroed_by]
        if zeroed:
            self.notify(f"Zeroing {', '.join(zeroed)}: leave the rig at rest at its start.")
        run = Run(self.agent, self.rig, Recorder(self.sensors + self.actuators, self.rig.rate_hz, 1))
        try:
            self._launch(run, messages.Start(zero_only=True, every=1))
        finally:
            recording = run.finish()
        recording.check()

    def start_untethered(self, seconds: float, every: int = 1) -> None:
        """Arms a trial of the controller that the device logs by itself. The cable may then be pulled."""
        plan = self._plan(seconds, every, controller=True, untethered=True)
        if -(-plan.ticks // every) > self.description.trial_rows:
            held_s = self.description.trial_rows * every * self.rig.dt_s
            raise UserError(
                f"The device can log {held_s:g} s by itself, not {seconds:g} s. Raise untethered_s in "
                "rig.toml and flash again, or shorten the trial."
            )
        self._prepare(False)
        self.agent.demand(start=plan)
        self._untethered = True

    def download(self, output: PathLike | None = None) -> Recording:
        """The last untethered trial, also after the reset that opening the port causes."""
        recording = download_trial(self.agent, self.sensors + self.actuators, self.rig.rate_hz, output)
        self._untethered = False
        return recording

    def close(self) -> None:
        """An untethered trial is left to go on."""
        try:
            if self._run:
                self.stop()
            elif self.agent.state in ACTIVE and not self._untethered:
                self.agent.call(stop=messages.Stop())
        except LinkError:
            logger.warning(ENDINGS["link_lost"])
        finally:
            self.port.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._untethered &= failure is None
        self.close()

    def _by_hand(self, ticks: range, recent: list[list[float]]) -> list[float]:
        return list(self._manual.values())

    def _take_debug(self, text: str, value: float) -> None:
        self.messages = [*self.messages[-999:], (text, value)]
        self.notify(f"The device says: {text} {value:g}")

    def _plan(self, seconds: float | None, every: int, **flags: bool) -> messages.Start:
        if self._run:
            raise UserError("A run is in progress. Call stop() first.")
        if seconds is not None and not 0.5 < seconds * self.rig.rate_hz < MAX_TICKS:
            longest_s = MAX_TICKS * self.rig.dt_s
            raise UserError(
                f"A run lasts from {self.rig.dt_s:g} to {longest_s:.3g} seconds, not {seconds:g}."
            )
        if not 1 <= every <= MAX_EVERY:
            raise UserError(f"Every 1st to {MAX_EVERY}th tick can be logged, not every {every}th.")
        if flags["controller"] and not self.description.structure_hash:
            raise FirmwareError("The firmware has no controller. Run `rigloop flash RIG --controller FILE`.")
        return messages.Start(ticks=round((seconds or 0) * self.rig.rate_hz), every=every, **flags)

    def _make_idle(self) -> messages.Status:
        status = self.agent.status()
        if self.agent.state == messages.STATE_FAULT:
            self.notify(f"Clearing the device's last fault: {reason_name(status.reason).replace('_', ' ')}.")
            self.agent.demand(clear=messages.Clear())
        elif self.agent.state != messages.STATE_IDLE:
            self.agent.demand(stop=messages.Stop())
        self.agent.samples.clear()
        self._untethered = False
        return status

    def _prepare(self, watch: bool) -> None:
        was_moved = self.port.put_at_start()
        has_zero = self._make_idle().zeroed
        was_reset = self.agent.greetings != self._greetings
        if was_reset and self._tunables:
            self._tunables.restore()
        if self._tunables:
            self._tunables.put_back({})
        if not watch and any(sensor.loses_place for sensor in self.rig.sensors.values()):
            if was_reset and not was_moved:
                raise CheckError(
                    "The device was reset, and lost its zero. Put the rig at its start, and call zero(), or "
                    "press Zero on the live bench."
                )
            if was_moved or not has_zero:
                self.zero()
        self.port.hold_for_release()

    def _launch(self, run: Run, plan: messages.Start) -> None:
        if self.rig.arming.release and not (plan.watch or plan.zero_only):
            self.notify(f"Hold the rig still with {self.rig.arming.release} pressed, then let go.")
        run.on_turn = self.on_turn
        run.on_turn()
        self.agent.demand(start=plan)
        run.wait(until_armed=True)
