"""The bench's one thread on the link. It watches the sensors, or runs what the page in control ordered."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum, auto
from itertools import count
from queue import Empty, SimpleQueue

from rigloop.control.settings import Settings
from rigloop.link.device import Device
from rigloop.link.excitation import Excitation
from rigloop.link.port import LinkError
from rigloop.link.recording import Recording
from rigloop.link.run import Interrupt
from rigloop.link.stream import Stream
from rigloop.live.controllers import Knobs
from rigloop.live.health import Health
from rigloop.live.journal import Journal
from rigloop.live.prediction import Prediction
from rigloop.live.seat import Seat
from rigloop.live.trace import Trace
from rigloop.live.workshop import Workshop
from rigloop.rig import Rig
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system.system import SETPOINT
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

TURN_S = 0.01  # between looks at the link
RETRY_S = 1.0  # before sensors that ended a watch are read again
FAILURES = (UserError, CheckError, OSError)


class Mode(StrEnum):
    OFFLINE = auto()
    CONNECTING = auto()
    FLASHING = auto()
    STOPPED = auto()
    ZEROING = auto()
    ARMING = auto()
    RUNNING = auto()
    EXCITING = auto()
    TUNING = auto()


ATTENDED = (Mode.ZEROING, Mode.ARMING, Mode.RUNNING, Mode.EXCITING, Mode.TUNING)  # these need a pilot


class Bench:
    """Other threads may read it, and use `seat` and `orders`. All else is for the thread that serves it."""

    def __init__(self, rig: Rig, workshop: Workshop, knobs: Knobs | None, model: Prediction | None) -> None:
        self.rig = rig
        self.workshop = workshop
        self.task = Settings.of(rig.apparatus).task(rig.apparatus)
        self.seat = Seat()
        self.orders: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.trace = Trace(self.task)
        self.journal = Journal(self.trace)
        self.health = Health(rig.dt_s)
        self.mode = Mode.CONNECTING
        self.fault = ""  # its cause and remedy
        self.knobs = knobs
        self.speed = 1.0  # of a simulation
        self.tries: deque[dict[str, object]] = deque(maxlen=2)  # of steps
        self.progress: float | None = None
        self.device: Device | None = None
        self.is_closing = False
        self._deadline_s = math.inf
        self._model = model
        self._stream = Stream()
        self._samples = self._stream.subscribe(math.inf)
        self._job: Callable[[], object] | None = None
        self._halts = 0  # when the job was ordered

    def begin(self, mode: Mode, job: Callable[[], object], halts: int) -> None:
        """The job takes the link once the watch has ended."""
        self.mode = mode
        self.fault = ""
        self._job = job
        self._halts = halts

    def serve(self, seconds: float = math.inf) -> None:
        self._deadline_s = time.monotonic() + seconds
        while not self._is_over():
            job, self._job = self._job, None
            if job:
                self._attempt(job)
                continue
            self.mode = Mode.STOPPED if self.device else Mode.OFFLINE
            if self.device:
                self._attempt(self._watch)
            self._idle()

    def close(self) -> None:
        self._disconnect()
        self.journal.stop_recording()

    def connect(self) -> None:
        self._disconnect()
        prediction = self._model or self._own_prediction()
        self.trace.follow(list(self.knobs.setpoints) if self.knobs else [], prediction)
        self.adopt(self.workshop.connect(self.knobs.controller if self.knobs else None))
        assert self.device
        self.device.keeps_rows = False

    def choose(self, knobs: Knobs | None) -> None:
        self.journal.stop_recording()  # its columns change
        self.tries.clear()
        self.knobs = knobs
        self.connect()

    def flash(self) -> None:
        self._disconnect()
        self.workshop.flash(self.knobs.system() if self.knobs else None)
        self.connect()

    def adopt(self, device: Device) -> None:
        device.stream = self._stream
        device.on_turn = self._turn
        device.notify = self.journal.say
        device.port.set_pace(self.speed)
        self.device = device

    def write(self, tunables: dict[str, Array]) -> None:
        assert self.device and self.knobs
        first_tick = self.device.tunables.write(tunables)
        if self.knobs.setpoints:
            self.trace.aim(first_tick, tunables[SETPOINT])

    def zero(self) -> None:
        self._ready(hands_off=False).zero()
        self.journal.note("Zeroed.")

    def run(self, excitation: Excitation | None = None, seconds: float | None = None) -> None:
        """With the controller, if one is chosen. The excitation, or else the pilot's hand, adds to it."""
        device = self._ready(hands_off=False)
        try:
            device.start(seconds, excite=excitation or self._by_hand)
            self.health.hear()
            self.mode = Mode.EXCITING if excitation else Mode.RUNNING
            self.journal.note(f"Exciting with {excitation.kind}." if excitation else "Armed.")
            while device.is_running:
                device.wait(TURN_S * self.speed)
                self.progress = device.values.get("time", 0.0) / seconds if seconds else None
                self.health.ask(device)
        finally:
            recording = self._end_run()
        if recording and recording.ok:
            self.journal.note(recording.message)

    def tune(self, amplitude: float, from_controller: bool) -> None:
        start = self.knobs.system() if self.knobs and from_controller else None
        paths = (self.rig.folder / f"tuned{f'-{n}' * (n > 1)}.rlm" for n in count(1))
        output = next(path for path in paths if not path.exists())
        self._disconnect()
        self.journal.stop_recording()  # tuning keeps its own logs
        self.trace.follow([], None)
        try:
            self.journal.say(self.workshop.tune(output, start, amplitude, self.adopt, self._tell))
            self.knobs = Knobs(output.name, self.workshop.load(output))
        finally:
            self.device = None  # tuning has closed it
            self.mode = Mode.CONNECTING
            self._job = lambda: self.choose(self.knobs)

    def _attempt(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Interrupt as stop:
            self.journal.note(str(stop))
        except FAILURES as error:
            self._fail(str(error), is_lost=isinstance(error, LinkError))
        self._end_run()
        self.health.hear()

    def _tell(self, text: str) -> None:
        self.journal.say(text)
        self._check_pilot()

    def _watch(self) -> None:
        device = self._ready(hands_off=True)
        device.start(watch=True)
        while device.is_running and not (self._job or self._is_over()):
            device.wait(TURN_S * self.speed)
            self.health.ask(device)

    def _idle(self) -> None:
        resume_s = time.monotonic() + RETRY_S
        while time.monotonic() < resume_s and not (self._job or self._is_over()):
            self._obey()
            time.sleep(TURN_S)

    def _ready(self, hands_off: bool) -> Device:
        """A simulated rig coasts after a stop, and is put back at its start to be armed."""
        assert self.device
        if isinstance(self.device.port, SimulatedRig):
            self.device.port.hands_off = hands_off
            if not self.rig.actuators:  # it is never armed, so nothing else would let go of it
                self.device.port.push()
        if self.knobs:
            self.write(self.knobs.values)
        return self.device

    def _by_hand(self, ticks: range, recent: list[list[float]]) -> list[float]:
        held = self.seat.held
        return [held.get(name, 0.0) for name in self.rig.actuators]

    def _turn(self) -> None:
        self._check_pilot()
        self._take_samples()
        self._obey()
        if self.trace.step and self.trace.step.is_complete:
            self._conclude_step()

    def _check_pilot(self) -> None:
        if self.mode in ATTENDED and not self._job:
            reason = "Stopped: the bench is closing." if self._is_over() else self.seat.why_stop(self._halts)
            if reason:
                raise Interrupt(reason)

    def _is_over(self) -> bool:
        return self.is_closing or time.monotonic() > self._deadline_s

    def _take_samples(self) -> None:
        for batch in self._samples.take():
            self.trace.add(batch, self.device.port.now_s() if self.device else 0.0)
            self.health.hear()

    def _obey(self) -> None:
        with suppress(Empty):
            while True:
                self.orders.get_nowait()()

    def _conclude_step(self) -> None:
        step, self.trace.step = self.trace.step, None
        assert step and self.knobs
        self.write(self.knobs.values)
        if result := step.result():
            self.tries.append(result)
        else:
            self.journal.refuse(
                f"{step.sensor.name} was already near the new set-point. Let it settle first."
            )

    def _end_run(self) -> Recording | None:
        self.trace.step = None
        self.progress = None
        if not (self.device and self.device.has_run):
            return None
        recording = self.device.stop()
        self._take_samples()
        if not recording.ok:
            self._fail(recording.message, is_lost=recording.reason == "link_lost")
        return recording

    def _fail(self, message: str, is_lost: bool) -> None:
        if message != self.fault:
            self.journal.note(message)
        self.fault = message
        if is_lost:
            self._job = None
            self._disconnect()
            self.mode = Mode.OFFLINE

    def _disconnect(self) -> None:
        device, self.device = self.device, None
        if device:
            device.close()
        self._take_samples()

    def _own_prediction(self) -> Prediction | None:
        design = self.knobs.controller.design if self.knobs else None
        try:
            return Prediction(design.model, self.rig.apparatus, design) if design else None
        except (UserError, CheckError) as error:
            self.journal.say(f"The controller's model cannot run beside this rig. {error}")
            return None
