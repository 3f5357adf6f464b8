"""The standard suite: a controller's real firmware, on a simulated device, against a simulated plant."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rigloop.control.objective import Objective
from rigloop.control.robustness import START_SPREAD, Signals, draw_parameters, judge
from rigloop.control.stand_in import with_all_sensors
from rigloop.control.synthesis import closed_loop_of
from rigloop.files import PathLike, refuse_overwriting
from rigloop.link.device import Device
from rigloop.link.recording import Recording
from rigloop.plants import Plant
from rigloop.report.junit import Case, write_junit
from rigloop.rig import RigSource, load_rig
from rigloop.sim.motion import AnyPlant
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system import System, load
from rigloop.tasks.connect import connect, is_simulated
from rigloop.tasks.progress import progress_bar
from rigloop_codegen.errors import CheckError, UserError

DEFAULT_SECONDS = 10.0
KNOCK_RAD_S = 0.3
SHOVE_SHARE, SHOVE_S = 0.3, 0.1  # of each actuator's limit, where the plant has no angle to knock
DAMAGED_BYTES = 0.002
FAULT_AT_S, STOP_SLACK_S = 0.5, 0.05
WATCHED_S, LOOK_S = 2.0, 0.01  # at the actuators' pins after a fault: past the board's next start
NO_DRIVE = 1e-6  # of the limit; a stepper's acceleration only decays
TICK_BUDGET = 0.8  # of the period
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

    def as_dict(self) -> dict[str, Any]:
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
    plant: AnyPlant | PathLike | None = None,
    starts: int = 3,
    seconds: float | None = None,
    push: Mapping[str, float] | None = None,
    seed: int = 0,
    junit: PathLike | None = None,
    report: PathLike | None = None,
) -> Suite:
    """Raises `CheckError` if a case fails. `push` is added to the plant's states once the goal is held."""
    rig, system = load_rig(rig), load(controller)
    if not is_simulated(port):
        raise UserError(f"hil injects faults, so it needs a simulated device such as sim:uno, not {port}.")
    if not 1 <= starts <= MAX_STARTS:
        raise UserError(f"--starts takes 1 to {MAX_STARTS}, not {starts}.")
    refuse_overwriting([junit, report], [])
    objective, rng = Objective.of(rig), np.random.default_rng(seed)
    seconds = seconds or system.info.get("design", {}).get("seconds", DEFAULT_SECONDS)
    words, uncertainty = f"the plant {plant or rig.simulation.plant}", None
    if plant is None and rig.simulation.plant is None:
        loop = closed_loop_of(system, objective)
        plant, uncertainty = with_all_sensors(loop.model, objective), loop.uncertainty
        words = (
            "the model that it was designed from, perturbed by its uncertainty: the rig has no [simulation]"
        )
    with (
        connect(rig, port, controller=system, plant=plant, seed=seed) as device,
        progress_bar("Testing") as progress,
    ):
        sim = device.port
        assert isinstance(sim, SimulatedRig)
        suite = Suite(sim.name, words)
        cases = list(_cases(Tester(device, sim, objective, seconds), starts, push, rng))
        for done, (name, case) in enumerate(cases):
            if uncertainty is not None:
                _perturb(sim, plant, uncertainty, rng)
            outcome = case()
            suite.cases.append(Case(name, outcome.passed, outcome.detail))
            suite.recordings[name] = outcome.recording
            if outcome.drives:
                suite.drives[name] = outcome.drives
            if not outcome.passed:  # a run that ended early leaves its push or fault still to come
                sim.sleep(seconds + FAULT_AT_S + 2 * rig.safety.host_timeout_s + 1)
                sim.cable.repair()
            progress((done + 1) / len(cases))
        _check_budgets(suite, sim)
    if junit:
        write_junit(junit, f"hil on {suite.port}", suite.cases)
    if report:
        from rigloop.report.control import hil_page

        setting = f"On {suite.port}, against {suite.plant}."
        hil_page(setting, suite.cases, suite.recordings, suite.drives, rig).save(report)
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
    objective: Objective
    seconds: float

    def reach_goal(self, seconds: float | None = None) -> Outcome:
        recording = self.device.run(seconds or self.seconds)
        if not recording.ok:
            return Outcome(recording, False, recording.message)
        if not (goal := self.objective.rig.goal):
            return Outcome(recording, True, "no fault, and the rig names no goal")
        log = recording.log
        cause = judge(self.objective, {name: log[name][None] for name in goal}, log.dt_s)[1][0]
        ends = ", ".join(f"{name} = {log[name][-1]:.4g}" for name in goal)
        return Outcome(recording, not cause, f"{cause}{'; it ' * bool(cause)}ends at {ends}")

    def from_start(self, start: Mapping[str, float]) -> Outcome:
        self.sim.next_start(start)
        return self.reach_goal()

    def pushed(self, push: Mapping[str, float]) -> Outcome:
        """The run goes on for as long as the goal then has to be reached again."""
        sim, rig = self.sim, self.objective.rig
        if push:
            sim.at(self.seconds, partial(sim.push, **push))
        else:
            shove = {sim.source(name): SHOVE_SHARE * motor.limit for name, motor in rig.actuators.items()}
            sim.at(self.seconds, partial(sim.disturb, **shove))
            sim.at(self.seconds + SHOVE_S, partial(sim.disturb, **dict.fromkeys(shove, 0.0)))
        design = self.device.controller.info.get("design", {}) if self.device.controller else {}
        return self.reach_goal(2 * self.seconds - min(design.get("manoeuvre_s", 0), self.seconds / 2))

    def noisy_link(self) -> Outcome:
        self.sim.at(FAULT_AT_S, partial(self.sim.cable.corrupt, DAMAGED_BYTES))
        self.sim.at(self.seconds / 2, self.sim.cable.repair)
        outcome = self.reach_goal()
        return outcome._replace(detail=f"{outcome.detail}; {outcome.recording.lost} samples lost")

    def stops(self, fault: Callable[[], object], reason: str, within_s: float) -> Outcome:
        """The actuators must be without drive in time, and stay so. A servo must keep its angle."""
        sim, actuators, looks = self.sim, self.objective.rig.actuators, list[dict[str, float]]()
        times_s = np.arange(-FAULT_AT_S, within_s + WATCHED_S, LOOK_S)
        sim.at(FAULT_AT_S, fault)
        for time_s in times_s:
            sim.at(FAULT_AT_S + time_s, lambda: looks.append(sim.drives))
        recording = self.device.run(FAULT_AT_S + within_s + 1)
        while 0 < len(looks) < len(times_s):
            sim.sleep(LOOK_S)
        sim.cable.repair()
        if recording.reason != reason:
            return Outcome(recording, False, f"the run did not end by this fault. {recording.message}")
        drives = {name: np.array([look[name] for look in looks]) for name in actuators}
        last_s, allowed_s = 0.0, within_s + STOP_SLACK_S
        for name, motor in actuators.items():
            effort = np.diff(drives[name], prepend=0) if motor.kind == "servo" else drives[name]
            last_s = float(times_s[np.abs(effort) > NO_DRIVE * motor.limit].max(initial=last_s))
        detail = f"the last drive comes {last_s:.2f} s after the fault, of {allowed_s:.2f} allowed"
        return Outcome(recording, last_s < allowed_s, detail, {"time": times_s, **drives})


def _cases(
    tester: Tester, starts: int, push: Mapping[str, float] | None, rng: np.random.Generator
) -> Iterator[tuple[str, Callable[[], Outcome]]]:
    objective, sim, rig = tester.objective, tester.sim, tester.objective.rig
    states = [name for name in rig.goal if name in sim.state and f"d{name}" in sim.state]
    yield "start 1", tester.reach_goal
    for k in range(2, starts + 1):
        start = {
            name: sim.state[name] + START_SPREAD * objective.tolerance(name) * rng.standard_normal()
            for name in states
        }
        yield f"start {k}", partial(tester.from_start, start)
    tilts = [name for name in states if objective.readings[name].wraps or objective.readings[name].drifts]
    yield "push", partial(tester.pushed, push or {f"d{name}": KNOCK_RAD_S for name in tilts[-1:]})
    yield "corrupted bytes", tester.noisy_link
    yield "cable pulled", partial(tester.stops, sim.cable.pull, "link_lost", rig.safety.host_timeout_s)
    yield "device reset", partial(tester.stops, sim.reset, "reset", 0.0)


def _perturb(sim: SimulatedRig, model: object, uncertainty: float, rng: np.random.Generator) -> None:
    if isinstance(model, Plant):
        drawn = draw_parameters(model, uncertainty, 1, rng)[0].tolist()
        sim.set_parameters(**dict(zip(model.parameters, drawn, strict=True)))
        return
    for name in sim.rig.actuators:
        sim.set_gain(name, float(np.exp(uncertainty * rng.standard_normal())))


def _check_budgets(suite: Suite, sim: SimulatedRig) -> None:
    """A virtual board has no clock of its own, and the native one no memory limits."""
    recordings, image = suite.recordings.values(), sim.emulator.image
    if not sim.board.is_virtual:
        worst_s = max(each.worst_tick_s for each in recordings)
        missed = sum(each.missed_ticks for each in recordings)
        budget_s = TICK_BUDGET * sim.rig.dt_s
        detail = (
            f"the longest tick takes {worst_s * 1e3:.2f} ms, of {budget_s * 1e3:.3g} allowed; {missed} missed"
        )
        suite.cases.append(Case("timing", worst_s <= budget_s and not missed, detail))
        suite.figures |= {"worst_tick_s": worst_s, "missed_ticks": missed}
    if sim.board.flash_bytes:
        ram_bytes = image.static_ram_bytes + sim.bench.stack_bytes
        shortfalls = image.shortfalls(sim.bench.stack_bytes)
        detail = f"{image.flash_bytes:,} bytes of flash, and {ram_bytes:,} of RAM with the stack"
        suite.cases.append(Case("memory", not shortfalls, "; ".join(shortfalls) or detail))
        suite.figures |= {"flash_bytes": image.flash_bytes, "ram_bytes": ram_bytes}
