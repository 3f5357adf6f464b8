"""The standard suite: a controller's real firmware, on a simulated device, against a simulated plant."""

from collections.abc import Mapping
from contextvars import copy_context
from dataclasses import dataclass, field
from threading import Lock
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed

from rigloop.boards.build import Image
from rigloop.boards.rig_firmware import rig_project
from rigloop.control.settings import Settings
from rigloop.files import JUNIT, REPORT, PathLike, claim
from rigloop.link.recording import Recording
from rigloop.loop.monte_carlo import Signals, design_of
from rigloop.loop.uncertainty import draw_model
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
from rigloop.tasks.hil_cases import ORDEAL, Outcome, Tester, standard_cases
from rigloop.tasks.progress import progress_bar
from rigloop_codegen.errors import CheckError, UserError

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
    cases = standard_cases(starts, push)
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
