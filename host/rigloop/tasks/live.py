"""Serves a rig's live bench to the browser."""

import math
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from threadpoolctl import threadpool_limits

from rigloop.files import PathLike
from rigloop.link.device import Device
from rigloop.link.port import find_port
from rigloop.live.bench import Bench
from rigloop.live.controllers import Knobs, stored_controllers
from rigloop.live.layout import estimates_of
from rigloop.live.prediction import Prediction
from rigloop.live.server import serving
from rigloop.live.visit import Visit
from rigloop.plants import PlantSource, load_designable
from rigloop.rig import Rig, RigSource, load_rig
from rigloop.system import System
from rigloop.tasks.codegen import prepare_controller
from rigloop.tasks.connect import ON_CONNECT, connect, is_simulated
from rigloop_codegen.errors import UserError


def live(
    rig: RigSource,
    port: str | None = None,
    *,
    controller: System | PathLike | None = None,
    model: PlantSource | None = None,
    browser: bool = True,
    seconds: float = math.inf,
    seed: int = 0,
    announce: Callable[[str], object] = print,
) -> None:
    """Gives the page's URL to `announce`, and serves it for `seconds`, or until Ctrl-C.

    `model` runs beside the rig, in place of the one that the controller was designed from. It is also the
    rough model that `tune` starts from.
    """
    if not seconds > 0:
        raise UserError(f"--seconds is a positive time, not {seconds:g}.")
    with open_bench(rig, port, controller=controller, model=model, seed=seed) as (bench, url):
        announce(url)
        if browser:  # a browser in the terminal would not return
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        bench.serve(seconds)


@contextmanager
def open_bench(
    rig: RigSource,
    port: str | None = None,
    *,
    controller: System | PathLike | None = None,
    model: PlantSource | None = None,
    seed: int = 0,
) -> Iterator[tuple[Bench, str]]:
    """A connected bench that is ready to be served, and its page's URL. Leaving stops the motors."""
    rig = load_rig(rig)
    tasks = Tasks(rig, port or find_port(), model, seed)
    knobs = None if controller is None else Knobs(_title(controller, rig), prepare_controller(controller))
    given = (
        {knobs.title: knobs.controller} if knobs and knobs.title not in stored_controllers(rig.folder) else {}
    )
    prediction = None if model is None else Prediction(load_designable(model).model, rig.apparatus)
    estimates = estimates_of(rig)
    bench = Bench(rig, tasks, knobs, prediction)
    with (
        threadpool_limits(1),
        serving(lambda connection: Visit(bench, given, estimates, connection).serve()) as url,
        closing(bench),  # first, since the server waits for its pages
    ):
        bench.connect()
        yield bench, url


def _title(controller: System | PathLike, rig: Rig) -> str:
    """One in the rig's folder goes by its name, as the others there do."""
    if isinstance(controller, System):
        return "The given controller"
    path = Path(controller).resolve()
    return path.name if path.parent == rig.folder.resolve() else str(path)


@dataclass(frozen=True)
class Tasks:
    """The bench's workshop."""

    rig: Rig
    port: str
    model: PlantSource | None
    seed: int

    @property
    def is_simulated(self) -> bool:
        return is_simulated(self.port)

    def load(self, controller: Path) -> System:
        return prepare_controller(controller)

    def connect(self, controller: System | None) -> Device:
        return connect(self.rig, self.port, controller=controller, seed=self.seed)

    def flash(self, controller: System | None) -> None:
        from rigloop.tasks.flash import flash

        flash(self.rig, self.port, controller=controller)

    def tune(
        self,
        output: Path,
        controller: System | None,
        amplitude: float,
        adopt: Callable[[Device], object],
        notify: Callable[[str], object],
    ) -> str:
        from rigloop.tasks.tune import tune

        context = copy_context()
        context.run(ON_CONNECT.set, adopt)
        tuned = context.run(
            tune,
            self.rig,
            self.port,
            output=output,
            model=self.model,
            controller=controller,
            amplitude=amplitude,
            seed=self.seed,
            notify=notify,
        )
        return f"{tuned}\nWrote {output}."
