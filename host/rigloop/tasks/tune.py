"""From a rig's description to a controller that has been proved on the rig."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from threadpoolctl import threadpool_limits

from rigloop.control.learning.checkpoints import Checkpoints, Identity
from rigloop.control.methods import find_method
from rigloop.control.settings import Settings
from rigloop.files import CONTROLLER, REPORT, PathLike, claim
from rigloop.link.excitation import check_amplitude
from rigloop.link.port import find_port
from rigloop.logs import read_log
from rigloop.plants import PlantSource
from rigloop.rig import RigSource, load_rig
from rigloop.system import System, load
from rigloop.tasks.connect import is_simulated
from rigloop.tasks.roads import Roads
from rigloop.tuning.session import Diary
from rigloop.tuning.task import tuning_task
from rigloop.tuning.trial import Trial
from rigloop_codegen.errors import CheckError, UserError


@dataclass(frozen=True)
class Tuned:
    controller: System
    model: System
    trial: Trial  # the controller's own
    trials: list[Trial]
    road: str
    port: str
    rig_s: float  # in all, with the pauses in which the host computed
    trips: int  # runs that the device stopped at a limit
    folder: Path | None

    def as_dict(self) -> dict[str, object]:
        return {
            "passed": self.trial.passed,
            "road": self.road,
            "port": self.port,
            "simulated": is_simulated(self.port),
            "trial": self.trial.as_dict(),
            "trials": len(self.trials),
            "rig_s": self.rig_s,
            "faults": self.trips,
            "inputs": self.controller.input_names,
            "outputs": self.controller.output_names,
            "pid": self.controller.info.get("design", {}).get("pid"),
            "folder": self.folder,
        }

    def __str__(self) -> str:
        where = f"the simulated rig ({self.port})" if is_simulated(self.port) else f"the rig at {self.port}"
        title = self.controller.info["summary"].splitlines()[0]
        return f"{title}\nTried on {where}. {self.trial}\nTuning took {self.rig_s:.4g} s on the rig."


def tune(
    rig: RigSource,
    port: str | None = None,
    *,
    output: PathLike | None = None,
    model: PlantSource | None = None,
    controller: System | PathLike | None = None,
    method: str | None = None,
    amplitude: float = 1.0,
    seconds: float | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    notify: Callable[[str], object] = lambda text: None,
) -> Tuned:
    """Raises `CheckError`, with the cause, unless the result's own trial on the rig met the goal.

    `model` has the rough equations of a rig that falls, and `controller` is one that already holds it.
    `amplitude` caps every command, as a share of its limit, and `seconds` the time on the rig.
    The logs, the model and a report are kept in a folder beside `output`.
    """
    claim((output, CONTROLLER), (report, REPORT), inputs=[rig, model, controller])
    rig = load_rig(rig)
    port = port or find_port()
    check_amplitude(amplitude)
    if seconds is not None and not seconds > 0:
        raise UserError(f"--seconds is a positive time, not {seconds:g}.")
    settings = Settings.of(rig.apparatus, {"method": method})
    find_method(settings.method or "lqg")
    task = tuning_task(rig.apparatus, settings, amplitude)

    checkpoints = None
    diary = Diary(seconds or math.inf, notify, lambda: None)
    if output:
        asked = json.dumps({"tune": [str(model), str(controller), method, amplitude]})
        identity = Identity(rig.model_dump_json(exclude={"folder"}), asked, seed, is_simulated(port))
        checkpoints = Checkpoints.find(Path(output), identity, resume=False)
        _keep_in(checkpoints, diary)
    roads = Roads(rig, port, task, settings, diary, seed, checkpoints)
    try:
        with threadpool_limits(1):
            outcome = roads.take(model, None if controller is None else load(controller))
    except CheckError as error:
        trials = [trial.as_dict() for trial in roads.trials]
        figures = {"passed": False, "rig_s": diary.seconds, "faults": diary.trips, "trials": trials}
        _conclude(roads, str(error), report)
        raise CheckError(error.args[0], error.details | figures) from error

    folder = checkpoints.folder if checkpoints else None
    tuned = Tuned(
        outcome.controller,
        outcome.model,
        outcome.trial,
        roads.trials,
        outcome.road,
        port,
        diary.seconds,
        diary.trips,
        folder,
    )
    info = {**tuned.controller.info, "tuning": tuned.as_dict() | {"folder": None, "port": None}}
    info["summary"] += "\n" + str(tuned).splitlines()[1]
    tuned = replace(tuned, controller=replace(tuned.controller, info=info))
    if output and folder:
        tuned.model.save(folder / "model.rlm")
        tuned.controller.save(output)
    _conclude(roads, info["summary"], report)
    roads.leave_on_board(tuned.controller)
    return tuned


def _keep_in(checkpoints: Checkpoints, diary: Diary) -> None:
    """The logs of a tuning that was cut short count too."""

    def paths() -> list[Path]:
        return sorted(checkpoints.folder.glob("trial-*.csv"))

    def next_log() -> Path:
        checkpoints.mark(finished=False)
        return next(path for number in count(1) if not (path := checkpoints.path(number, ".csv")).exists())

    diary.logs += [read_log(path) for path in paths() if len(path.read_bytes().splitlines()) > 10]
    diary.next_log = next_log
    if diary.logs:
        diary.notify(f"Resuming from the logs in {checkpoints.folder}.")


def _conclude(roads: Roads, verdict: str, report: PathLike | None) -> None:
    places = [report] if report else []
    if roads.checkpoints and roads.diary.logs:
        roads.checkpoints.mark(finished=True)
        places.append(roads.checkpoints.folder / "report.html")
    if places:
        from rigloop.report.tuning import tuning_page

        page = tuning_page(verdict, roads.trials, roads.diary.logs, roads.task)
        for place in places:
            page.save(place)
