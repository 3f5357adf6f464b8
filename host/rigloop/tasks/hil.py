"""The standard suite: a controller's real firmware, on a simulated device, against a simulated plant."""

import math
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import NamedTuple
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed

from rigloop.boards.build import Image
from rigloop.boards.rig_firmware import rig_project
from rigloop.control.settings import Settings
from rigloop.files import JUNIT, REPORT, PathLike, claim
from rigloop.link.device import Device
from rigloop.link.recording import Recording
from rigloop.loop.envelope import judge_run
from rigloop.loop.monte_carlo import Signals, design_of
from rigloop.loop.task import Task, is_tilt
from rigloop.loop.uncertainty import SPREAD, draw_model
from rigloop.plants import PlantSource
from rigloop.report.junit import Case, write_junit
from rigloop.rig import RigSource, load_rig
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system import System, load
from rigloop.system.dynamics import Parameters
from rigloop.system.matching import Matched, StandIn
from rigloop.tasks.connect import (
    SIMULATED,
    board_of,
    emulated_image,
    is_simulated,
    open_device,
    program_for,
    simulate_image,
    true_plant,
)
from rigloop.tasks.progress import progress_bar
from rigloop_codegen.channels import names_of
from rigloop_codegen.errors import CheckError, UserError


@dataclass(frozen=True)
class Ordeal:
    seconds: float = 10.0  # to reach the goal, for a controller that does not say
    knock_turns_s: float = 0.3 / math.tau
    shove: float = 0.3  # of each actuator's full drive, where the plant has no angle to knock
    shove_s: float = 0.1  # at half height, or
    shove_share: float = 0.02  # of the time to reach the goal, whichever is longer
    shove_steps: int = 16
    damaged_bytes: float = 0.002
    fault_at_s: float = 0.5
    stop_slack_s: float = 0.05
    watched_s: float = 2.0  # at the actuators' pins after a fault: past the board's next start
    look_s: float = 0.01
    no_drive: float = 1e-6  # of full drive; a stepper's acceleration only decays
    tick_budget: float = 0.8  # of the period


ORDEAL = Ordeal()
MAX_STARTS = 1000


@dataclass
class Suite:
    port: str
    plant: str  # what the controller ran against, in words
    cases: list[Case] = field(default_factory=list)
    recordings: dict[str, Recording] = field(default_factory=dict)
    drives: dict[str, Signals] = field(default_factory=dict)  # at the pins, in the cases with a fault
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return all(case.passed for case in self.cases)

    def as_dict(self) -> dict[str, object]:
        cases = [vars(case) for case in self.cases]
        return {"passed": self.passed, "port": self.port, "plant": self.plant, "cases": cases, **self.figures}

    def __str__(self) -> str:
        lines = (f"{'pass' if case.passed else 'FAIL'}  {case.name}: {case.detail}" for case in self.cases)
        return "\n".join([f"On {self.port}, against {self.plant}.", *lines])


def hil(
    rig: RigSource,
    controller: System | PathLike,
    *,
    port: str = "sim",
    plant: PlantSource | None = None,
    starts: int = 3,
    seconds: float | None = None,
    push: Mapping[str, float] | None = None,
    seed: int = 0,
    jobs: int = -1,
    junit: PathLike | None = None,
    report: PathLike | None = None,
) -> Suite:
    """Raises `CheckError` if a case fails. `push` is added to the plant's states once the goal is held.

    Each case has a new device and a seed of its own, so `jobs` changes only how many run at once.
    """
    claim((junit, JUNIT), (report, REPORT), inputs=[rig, controller, plant])
    rig = load_rig(rig)
    system = load(controller)
    if not is_simulated(port):
        raise UserError(f"hil injects faults, so it needs a simulated device such as sim:uno, not {port}.")
    if not 1 <= starts <= MAX_STARTS:
        raise UserError(f"--starts takes 1 to {MAX_STARTS}, not {starts}.")
    if jobs == 0:
        raise UserError("--jobs takes a number of cases, or -1 for all cores, and not 0.")
    settings = Settings.of(rig.apparatus)
    task = settings.task(rig.apparatus)
    seconds = seconds or (system.design.seconds if system.design else ORDEAL.seconds)
    stand_in = None
    words = f"the plant {plant or rig.simulation.plant}"
    if plant is None and rig.simulation.plant is None:
        design = design_of(system)
        stand_in = StandIn(
            Matched(design.model, design.names, task.channels), task.sensors, design.start, design.delay_s
        )
        parameters = stand_in.dynamics(system.dt_s or rig.dt_s).parameters
        uncertainty = design.uncertainty if settings.uncertainty is None else settings.uncertainty
        words = (
            "the model that it was designed from, perturbed by its uncertainty: the rig has no [simulation]"
        )

    program = program_for(rig, board_of(rig, port), system)
    project = rig_project(program)
    image = emulated_image(project)
    model = stand_in or true_plant(rig, plant)
    cases = _cases(starts, push)
    setting_up = Lock()  # the image and the model are shared, and fill their caches as they are used

    def run_case(name: str) -> tuple[str, Outcome, int]:
        rng = np.random.default_rng([seed, crc32(name.encode())])
        with setting_up:
            sim = simulate_image(program, image, model, int(rng.integers(2**32)))
        with open_device(sim, program, project) as device:
            if stand_in:
                _perturb(sim, parameters, uncertainty, rng)
            outcome = cases[name](Tester(device, sim, task, seconds, rng))
        return name, outcome, sim.bench.stack_bytes

    # An emulator leaves Python free while it runs, so threads are enough. sim:native is over sooner than
    # processes would start.
    threads = 1 if program.board.family == "native" else jobs
    longest_first = sorted(cases, key=lambda name: name != "push")
    calls = [delayed(copy_context().run)(run_case, name) for name in longest_first]
    workers = Parallel(threads, require="sharedmem", return_as="generator_unordered", batch_size=1)
    outcomes = {}
    stack_bytes = 0
    with progress_bar("Testing") as progress:
        for name, outcome, case_stack_bytes in workers(calls):
            outcomes[name] = outcome
            stack_bytes = max(stack_bytes, case_stack_bytes)
            progress(len(outcomes) / len(cases))
    suite = Suite(SIMULATED + program.board.name, words)
    for name in cases:
        outcome = outcomes[name]
        suite.cases.append(Case(name, outcome.passed, outcome.detail))
        suite.recordings[name] = outcome.recording
        if outcome.drives:
            suite.drives[name] = outcome.drives
    _check_budgets(suite, image, rig.dt_s, stack_bytes)
    if junit:
        write_junit(junit, f"hil on {suite.port}", suite.cases)
    if report:
        from rigloop.report.control import hil_page

        setting = f"On {suite.port}, against {suite.plant}."
        hil_page(setting, suite.cases, suite.recordings, suite.drives, task).save(report)
    if not suite.passed:
        raise CheckError(str(suite), suite.as_dict())
    return suite


class Outcome(NamedTuple):
    recording: Recording
    passed: bool
    detail: str
    drives: Signals | None = None


@dataclass(frozen=True)
class Tester:
    device: Device
    sim: SimulatedRig
    task: Task
    seconds: float
    rng: np.random.Generator

    def reach_goal(self, seconds: float | None = None) -> Outcome:
        truths = self._watch_unsensed()
        recording = self.device.run(seconds or self.seconds)
        if not recording.ok:
            return Outcome(recording, False, recording.message)
        if not (goal := self.task.goal):
            return Outcome(recording, True, "no fault, and the rig names no goal")
        log = recording.log
        cause = self.task.judge({name: log[name][None] for name in goal})[1][0]
        ends = ", ".join(f"{name} = {log[name][-1]:.4g}" for name in goal)
        controller = self.device.controller
        step_s = (controller and controller.dt_s) or self.sim.rig.dt_s
        signals = dict(zip(["time", *names_of(recording.channels)], recording.rows.T, strict=True))
        breach, extremes = judge_run(self.task, signals, truths, step_s, self.seconds)
        cause = cause or breach
        return Outcome(recording, not cause, f"{cause}{'; it ' * bool(cause)}ends at {ends}{extremes}")

    def _watch_unsensed(self) -> dict[str, list[float]]:
        """The next run fills in the true values of what is constrained but not logged."""
        sim = self.sim
        truths: dict[str, list[float]] = {name: [] for name in self.task.envelope.keys() - self.task.channels}

        def look(name: str) -> None:
            truths[name].append(sim.state[name])

        for name in truths.keys() & sim.state:
            for time_s in np.arange(0, self.seconds, sim.rig.dt_s)[:-1]:
                sim.at(time_s, partial(look, name))
        return truths

    def from_drawn_start(self) -> Outcome:
        sim = self.sim
        start = {}
        for name in self._speeds():
            spread = sim.in_plant_unit(name, SPREAD.start * self.task.tolerance(name))
            start[sim.source(name)] = self.rng.normal(sim.state[sim.source(name)], abs(spread))
        sim.next_start(start)
        return self.reach_goal()

    def _speeds(self) -> dict[str, str]:
        """For each goal that is a position, the plant's state that is its speed."""
        speeds = {state.rate_of: state.name for state in self.sim.states}
        sources = {name: self.sim.source(name) for name in self.task.goal}
        return {name: speeds[source] for name, source in sources.items() if source in speeds}

    def _knock(self) -> dict[str, float]:
        """On the last angle, if there is one."""
        for name, speed in reversed(self._speeds().items()):
            if is_tilt(channel := self.task.channels[name]):
                return {speed: self.sim.in_plant_unit(name, ORDEAL.knock_turns_s * channel.turn)}
        return {}

    def pushed(self, push: Mapping[str, float] | None) -> Outcome:
        """The run goes on for as long as the goal then has to be reached again."""
        sim = self.sim
        if push := push or self._knock():
            sim.at(self.seconds, partial(sim.push, **push))
        else:
            self._shove()
        design = self.device.controller and self.device.controller.design
        return self.reach_goal(2 * self.seconds - min(design.manoeuvre_s if design else 0, self.seconds / 2))

    def _shove(self) -> None:
        """It rises and falls, since a jump alone would trip the limit rule of a quick rig."""
        sim = self.sim
        step_s = 2 * max(ORDEAL.shove_s, ORDEAL.shove_share * self.seconds) / ORDEAL.shove_steps
        for k, share in enumerate(ORDEAL.shove * np.bartlett(ORDEAL.shove_steps + 1)):
            actuators = sim.rig.actuators.items()
            shove = {sim.source(name): sim.in_plant_unit(name, share * each.full) for name, each in actuators}
            sim.at(self.seconds + k * step_s, partial(sim.disturb, **shove))

    def noisy_link(self) -> Outcome:
        self.sim.at(ORDEAL.fault_at_s, partial(self.sim.cable.corrupt, ORDEAL.damaged_bytes))
        self.sim.at(self.seconds / 2, self.sim.cable.repair)
        outcome = self.reach_goal()
        return outcome._replace(detail=f"{outcome.detail}; {outcome.recording.lost} samples lost")

    def pulled_cable(self) -> Outcome:
        return self._stops(self.sim.cable.pull, "link_lost", self.sim.rig.host_timeout_s)

    def reset_device(self) -> Outcome:
        return self._stops(self.sim.reset, "reset", 0.0)

    def _stops(self, fault: Callable[[], object], reason: str, within_s: float) -> Outcome:
        """The actuators must be without drive in time, and stay so. A servo must keep its angle."""
        sim = self.sim
        actuators = sim.rig.actuators
        looks: list[dict[str, float]] = []
        times_s = np.arange(-ORDEAL.fault_at_s, within_s + ORDEAL.watched_s, ORDEAL.look_s)
        sim.at(ORDEAL.fault_at_s, fault)
        for time_s in times_s:
            sim.at(ORDEAL.fault_at_s + time_s, lambda: looks.append(sim.drives))
        recording = self.device.run(ORDEAL.fault_at_s + within_s + 1)
        while 0 < len(looks) < len(times_s):
            sim.sleep(ORDEAL.look_s)
        sim.cable.repair()
        if recording.reason != reason:
            return Outcome(recording, False, f"the run did not end by this fault. {recording.message}")
        drives = {name: np.array([look[name] for look in looks]) for name in actuators}
        last_s = 0.0
        allowed_s = within_s + max(ORDEAL.stop_slack_s, sim.step_s)  # a look shows the last step
        for name, motor in actuators.items():
            effort = np.diff(drives[name], prepend=0) if motor.holds else drives[name]
            last_s = float(times_s[np.abs(effort) > ORDEAL.no_drive * motor.full].max(initial=last_s))
        detail = f"the last drive comes {last_s:.2f} s after the fault, of {allowed_s:.2f} allowed"
        return Outcome(recording, last_s < allowed_s, detail, {"time": times_s, **drives})


def _cases(starts: int, push: Mapping[str, float] | None) -> dict[str, Callable[[Tester], Outcome]]:
    return {
        "start 1": Tester.reach_goal,
        **{f"start {k}": Tester.from_drawn_start for k in range(2, starts + 1)},
        "push": partial(Tester.pushed, push=push),
        "corrupted bytes": Tester.noisy_link,
        "cable pulled": Tester.pulled_cable,
        "device reset": Tester.reset_device,
    }


def _perturb(sim: SimulatedRig, parameters: Parameters, uncertainty: float, rng: np.random.Generator) -> None:
    (values,), (gain,) = draw_model(parameters, uncertainty, 1, rng)
    if parameters.nodes:
        sim.draw_parameters(values)
    for name in sim.rig.actuators:
        sim.set_gain(name, gain)


def _check_budgets(suite: Suite, image: Image, dt_s: float, stack_bytes: int) -> None:
    """A virtual board has no clock of its own, and the native one no memory limits."""
    recordings = suite.recordings.values()
    if not image.board.is_virtual:
        worst_s = max(each.worst_tick_s for each in recordings)
        missed = sum(each.missed_ticks for each in recordings)
        budget_s = ORDEAL.tick_budget * dt_s
        detail = (
            f"the longest tick takes {worst_s * 1e3:.2f} ms, of {budget_s * 1e3:.3g} allowed; {missed} missed"
        )
        suite.cases.append(Case("timing", worst_s <= budget_s and not missed, detail))
        suite.figures |= {"worst_tick_s": worst_s, "missed_ticks": missed}
    if image.board.flash_bytes:
        ram_bytes = image.static_ram_bytes + stack_bytes
        shortfalls = image.shortfalls(stack_bytes)
        detail = f"{image.flash_bytes:,} bytes of flash, and {ram_bytes:,} of RAM with the stack"
        suite.cases.append(Case("memory", not shortfalls, "; ".join(shortfalls) or detail))
        suite.figures |= {"flash_bytes": image.flash_bytes, "ram_bytes": ram_bytes}
