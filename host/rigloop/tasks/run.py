"""Runs an experiment on a rig, and writes its log."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console
from rich.live import Live
from rich.text import Text

from rigloop.files import REPORT, PathLike, claim
from rigloop.link.device import Device
from rigloop.link.excitation import Excitation
from rigloop.link.port import LinkError
from rigloop.link.recording import Recording, check_new_log
from rigloop.link.run import ACTIVE
from rigloop.link.setpoints import SetpointSource
from rigloop.link.udp import destinations, sending
from rigloop.link.waveforms import Band
from rigloop.plants import PlantSource
from rigloop.rig import RigSource
from rigloop.rig.load import tables_of
from rigloop.system import System
from rigloop.tasks.connect import connect, is_simulated
from rigloop_codegen.errors import CheckError, UserError

POLL_S = 0.25


def run(
    rig: RigSource,
    port: str | None = None,
    *,
    seconds: float | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    controller: System | PathLike | None = None,
    excite: Excitation | str | ArrayLike | None = None,
    amplitude: float | None = None,
    band_hz: Band | None = None,
    setpoint: SetpointSource | None = None,
    every: int | None = None,
    untethered: bool = False,
    download: bool = False,
    save: bool = False,
    stream: bool | str | Sequence[str] = False,
    plant: PlantSource | None = None,
    seed: int = 0,
) -> Recording:
    """Raises `CheckError` if a fault ends the run. The log then holds every sample up to it.

    With neither a controller nor an excitation, the sensors are recorded and the actuators get no drive.
    `untethered` arms a trial that the device logs by itself, and `download` fetches it. `save` keeps the
    controller's tunables, with the last set-point, in EEPROM. `stream` sends the samples by UDP: to
    PlotJuggler and Teleplot on this computer, or to places such as "teleplot://HOST:PORT".
    """
    if seconds is None and not download:
        raise UserError("Say how long to run with --seconds.")
    if untethered and (controller is None or excite is not None or setpoint is not None):
        raise UserError(
            "An untethered trial runs a controller alone. Give --controller, and no --excite or --setpoint."
        )
    if save and (controller is None or untethered or download):
        raise UserError("--save keeps the tunables of a run with --controller, and none that is untethered.")
    if not isinstance(excite, str) and (amplitude is not None or band_hz):
        raise UserError("--amplitude and --band shape an excitation. Choose one with --excite.")
    if stream and (untethered or download or "bus" in tables_of(rig)):
        raise UserError(
            "--stream needs a board's run on the cable: no untethered trial, and no bus of servos."
        )
    plotters = destinations(stream)
    if output is not None:
        check_new_log(output)
    if report and (untethered or download or "bus" in tables_of(rig)):
        raise UserError("--report plots a tethered run on a board. Plot any other's log with `inspect`.")
    claim((report, REPORT), inputs=[rig, controller, setpoint, output])
    if isinstance(excite, str):
        excite = Excitation(excite, amplitude, band_hz, seed)
    if "bus" in tables_of(rig):
        from rigloop.tasks.servos import run_servos, servo_rig

        if servos := servo_rig(rig):
            unsupported = controller or plant or download or every not in (None, 1)
            if unsupported or seconds is None or not isinstance(excite, Excitation | None):
                raise UserError("Servos run their own loop. Give --seconds, and --excite or --setpoint.")
            return run_servos(servos, port, seconds, excite, setpoint, output)
    with ExitStack() as stack:
        device = stack.enter_context(connect(rig, port, controller=controller, plant=plant, seed=seed))
        stack.enter_context(live_values(device))
        if plotters:
            device.port.set_pace(1.0)
            stack.enter_context(sending(device.stream, plotters))
        if download or seconds is None:
            return device.download(output).check()
        if untethered:
            return _run_untethered(device, seconds, every, output)
        recording = device.run(
            seconds, excite=excite, setpoint=setpoint, every=1 if every is None else every, output=output
        )
        if report and len(recording.rows):
            from rigloop.report.tracking import run_page

            run_page(recording, device).save(report)
        recording.check()
        if save:
            device.tunables.save()
        return recording


def _run_untethered(device: Device, seconds: float, every: int | None, output: PathLike | None) -> Recording:
    dt_s = device.controller.dt_s if device.controller else None
    device.start_untethered(seconds, every or round((dt_s or device.rig.dt_s) * device.rig.rate_hz))
    if not is_simulated(device.port.name):
        device.notify(
            "Armed. You may pull the cable, and later fetch the log with `rigloop run RIG --download`."
        )
    deadline_s = device.port.now_s() + device.rig.arming.timeout_s + seconds
    try:
        while device.agent.state in ACTIVE:
            if device.port.now_s() > deadline_s:
                raise CheckError(f"The rig was not released within {device.rig.arming.timeout_s:g} s.")
            device.port.sleep(POLL_S)
            device.agent.status()
    except LinkError:
        return Recording([], np.empty((0, 1)), "untethered")
    return device.download(output).check()


@contextmanager
def live_values(device: Device) -> Iterator[None]:
    """Shows the device's notices on stderr, and on a terminal its latest sample."""
    console = Console(stderr=True)
    device.notify = lambda text: console.print(Text(text), soft_wrap=True)
    if not console.is_terminal:
        yield
        return

    def latest() -> Text:
        return Text(
            "  ".join(f"{name} {value:9.4f}" for name, value in device.values.items())
            or "Waiting for the rig"
        )

    with Live(console=console, get_renderable=latest, refresh_per_second=8, transient=True):
        yield
