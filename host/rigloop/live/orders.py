"""What the page in control may ask of the bench. Each order is checked, and run, on the link's thread."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, ValidationError, validate_call

from rigloop.files import CONTROLLER, claim
from rigloop.link.excitation import Excitation, check_amplitude
from rigloop.live.bench import FAILURES, Bench, Mode
from rigloop.live.controllers import Knobs, new_pid, new_pids, stored_controllers
from rigloop.live.logbook import Take
from rigloop.live.pushes import pushes
from rigloop.live.steps import Step
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system import System
from rigloop_codegen.errors import UserError, suggest

STEP_TICKS = (10, 200_000)  # the least and the most
IDLE = (Mode.STOPPED, Mode.OFFLINE)
LINKED = (Mode.STOPPED, Mode.RUNNING, Mode.EXCITING)

ORDERS: dict[str, tuple[Callable[..., None], tuple[Mode, ...]]] = {}


def order(*modes: Mode) -> Callable[[Callable[..., None]], None]:
    """Lists a function as an order that the bench takes in these modes."""

    def enlist(function: Callable[..., None]) -> None:
        config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        ORDERS[function.__name__] = (validate_call(config=config)(function), modes)

    return enlist


class Desk:
    """A bench, as it was when an order was given."""

    def __init__(self, bench: Bench, given: Mapping[str, System]) -> None:
        self.bench = bench
        self.given = given
        self._halts = bench.seat.halts

    def carry_out(self, name: str, arguments: Mapping[str, object]) -> None:
        bench = self.bench
        try:
            if name not in ORDERS:
                raise UserError(f"There is no order {name!r}. {suggest(name, ORDERS)}")
            function, modes = ORDERS[name]
            if bench.mode not in modes:
                raise UserError(f"That cannot be done while the bench is {bench.mode}.")
            function(self, **arguments)
        except ValidationError as error:
            first = error.errors()[0]
            bench.journal.refuse(f"{first['loc'][0]}: {first['msg']}.")
        except FAILURES as error:
            bench.journal.refuse(str(error))

    def begin(self, mode: Mode, job: Callable[[], object]) -> None:
        self.bench.begin(mode, job, self._halts)

    @property
    def knobs(self) -> Knobs:
        if not self.bench.knobs:
            raise UserError("Choose a controller first.")
        if self.bench.trace.step:
            raise UserError("A step is being measured. Wait for it, or stop.")
        return self.bench.knobs

    @property
    def simulation(self) -> SimulatedRig:
        if not (self.bench.device and isinstance(self.bench.device.port, SimulatedRig)):
            raise UserError("That needs a simulated rig that is connected.")
        return self.bench.device.port

    def check_setpoint(self, name: str, value: float) -> None:
        sensor = self.bench.task.channels.get(name)
        if sensor and not sensor.low <= value <= sensor.high:
            raise UserError(f"{name} = {value:g} is outside its limits of {sensor.low:g} to {sensor.high:g}.")


@order(Mode.STOPPED)
def arm(desk: Desk) -> None:
    if not desk.bench.rig.actuators:
        raise UserError("The rig has no actuator to drive. Add one to rig.toml.")
    desk.begin(Mode.ARMING, desk.bench.run)


@order(Mode.STOPPED)
def excite(
    desk: Desk, kind: str, amplitude: float, seconds: Annotated[float, Field(gt=0, le=86_400)]
) -> None:
    check_amplitude(amplitude)
    bench = desk.bench

    def recorded() -> None:
        """An excitation is for its log."""
        if bench.trace.take:
            return bench.run(Excitation(kind, amplitude), seconds)
        bench.trace.take = Take(bench.rig.folder, bench.trace.logged, bench.rig.rate_hz)
        try:
            return bench.run(Excitation(kind, amplitude), seconds)
        finally:
            bench.journal.stop_recording()

    desk.begin(Mode.ARMING, recorded)


@order(Mode.STOPPED)
def zero(desk: Desk) -> None:
    desk.begin(Mode.ZEROING, desk.bench.zero)


@order(*IDLE)
def tune(desk: Desk, amplitude: float, from_controller: bool) -> None:
    check_amplitude(amplitude)
    desk.begin(Mode.TUNING, partial(desk.bench.tune, amplitude, from_controller))


@order(*IDLE)
def reconnect(desk: Desk) -> None:
    desk.begin(Mode.CONNECTING, desk.bench.connect)


@order(*IDLE)
def flash(desk: Desk) -> None:
    desk.begin(Mode.FLASHING, desk.bench.flash)


@order(*IDLE)
def choose(desk: Desk, title: str) -> None:
    """An empty title is for no controller."""
    bench = desk.bench
    pids = new_pids(bench.task)
    stored = stored_controllers(bench.rig.folder)
    if title in desk.given:
        knobs = Knobs(title, desk.given[title])
    elif title in pids:
        knobs = Knobs(title, new_pid(bench.task, *pids[title]))
    elif title in stored:
        knobs = Knobs(title, bench.workshop.load(stored[title]))
    elif title:
        raise UserError(f"There is no controller {title!r}. {suggest(title, stored)}")
    desk.begin(Mode.CONNECTING, partial(bench.choose, knobs if title else None))


@order(*LINKED)
def set_gain(desk: Desk, name: str, value: float) -> None:
    values = desk.knobs.turned(desk.knobs.gains, name, value)
    desk.bench.write(values)
    desk.knobs.values = values
    desk.bench.journal.note(f"{name} = {value:g}")


@order(*LINKED)
def set_setpoint(desk: Desk, name: str, value: float) -> None:
    values = desk.knobs.turned(desk.knobs.setpoints, name, value)
    desk.check_setpoint(name, value)
    desk.bench.write(values)
    desk.knobs.values = values
    desk.bench.journal.note(f"Set-point of {name} = {value:g}")


@order(Mode.RUNNING)
def step(desk: Desk, name: str, size: float, seconds: float) -> None:
    """The set-point comes back afterwards, so that each try is the same step."""
    bench = desk.bench
    knobs = desk.knobs
    shortest_s, longest_s = (ticks * bench.rig.dt_s for ticks in STEP_TICKS)
    before = knobs.read(knobs.setpoints).get(name, 0.0)
    target = before + size
    if target == before or not shortest_s <= seconds <= longest_s:
        raise UserError(f"A step has a size other than 0, and lasts from {shortest_s:g} to {longest_s:g} s.")
    values = knobs.turned(knobs.setpoints, name, target)
    desk.check_setpoint(name, target)
    bench.write(values)
    bench.trace.step = Step(bench.task.channels[name], target, size, seconds, knobs.read(knobs.gains))


@order(*LINKED, Mode.OFFLINE)
def save(desk: Desk, name: str) -> None:
    name = name.strip().removesuffix(".rlm") + ".rlm"
    if name.startswith(".") or Path(name).name != name or not name.isprintable():
        raise UserError(f"{name!r} is no plain file name. The controller is saved in the rig's folder.")
    path = desk.bench.rig.folder / name
    claim((path, CONTROLLER))
    desk.knobs.save(path)
    desk.bench.journal.say(f"Wrote {path}.")


@order(*LINKED, Mode.ARMING)
def record(desk: Desk) -> None:
    bench = desk.bench
    bench.trace.take = bench.trace.take or Take(bench.rig.folder, bench.trace.logged, bench.rig.rate_hz)


@order(*Mode)
def stop_recording(desk: Desk) -> None:
    desk.bench.journal.stop_recording()


@order(*Mode)
def note(desk: Desk, text: Annotated[str, Field(min_length=1, max_length=500)]) -> None:
    desk.bench.journal.note(text)


@order(*LINKED)
def push(desk: Desk, name: str, direction: Literal[-1, 1]) -> None:
    known = pushes(desk.simulation, desk.bench.task)
    if name not in known:
        raise UserError(f"The simulation has no push for {name!r}. {suggest(name, known)}")
    known[name](direction)
    desk.bench.journal.note(f"Pushed {name}.")


@order(*Mode)
def set_speed(desk: Desk, speed: Annotated[float, Field(ge=0.1, le=100)]) -> None:
    desk.simulation.set_pace(speed)
    desk.bench.speed = speed


@order(*LINKED)
def pull_cable(desk: Desk) -> None:
    desk.simulation.cable.pull()
