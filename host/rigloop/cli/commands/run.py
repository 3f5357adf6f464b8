from pathlib import Path
from typing import Annotated

from typer import Option

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    rig: options.Rig,
    port: options.Port = None,
    seconds: Annotated[float | None, Option(help="How long to run.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The CSV log to write.")] = None,
    report: options.Report = None,
    controller: Annotated[
        Path | None, Option(help="A controller file. A real board must have been flashed with it.")
    ] = None,
    excite: Annotated[str | None, Option(help="multisine, chirp, prbs, steps or spline.")] = None,
    amplitude: Annotated[
        float | None, Option(help="The excitation's largest share of each actuator's limit.")
    ] = None,
    band: Annotated[
        tuple[float, float] | None, Option(help="The excitation's lowest and highest Hz.")
    ] = None,
    setpoint: Annotated[
        list[str] | None, Option(help="Steps as NAME=VALUE@SECONDS,VALUE@SECONDS,.. or a log of set-points.")
    ] = None,
    precision: options.Precision = "float",
    calibration: options.Calibration = None,
    every: Annotated[int | None, Option(help="Log every Nth tick.")] = None,
    untethered: Annotated[
        bool, Option("--untethered", help="The device logs the trial, and needs no cable.")
    ] = False,
    download: Annotated[bool, Option("--download", help="Fetch the last untethered trial.")] = False,
    save: Annotated[
        bool, Option("--save", help="Afterwards, keep the controller's tunables in EEPROM.")
    ] = False,
    stream: Annotated[
        bool, Option("--stream", help="Send the samples by UDP to PlotJuggler and Teleplot on 127.0.0.1.")
    ] = False,
    stream_to: Annotated[
        list[str] | None, Option(help="Or to plotjuggler://HOST:PORT or teleplot://HOST:PORT.")
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Run an experiment on a rig, and record it. Ctrl-C stops the motors."""
    from rigloop.tasks.codegen import prepare_controller
    from rigloop.tasks.run import run

    recording = run(
        rig,
        port,
        seconds=seconds,
        output=output,
        report=report,
        controller=prepare_controller(controller, precision=precision, calibration=calibration)
        if controller
        else None,
        excite=excite,
        amplitude=amplitude,
        band_hz=band,
        setpoint=",".join(setpoint) if setpoint else None,
        every=every,
        untethered=untethered,
        download=download,
        save=save,
        stream=stream_to or stream,
        seed=seed,
    )
    written = output if len(recording.rows) else None
    emit(
        {**recording.as_dict(), "log": written}, f"{recording}" + f" Wrote {written}" * bool(written), as_json
    )
