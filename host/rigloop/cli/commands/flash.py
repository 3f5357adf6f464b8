from pathlib import Path
from typing import Annotated

from typer import Option

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    rig: options.Rig,
    port: options.Port = None,
    controller: Annotated[Path | None, Option(help="The controller to build in.")] = None,
    precision: options.Precision = "float",
    calibration: options.Calibration = None,
    standalone: Annotated[
        bool, Option("--standalone", help="Start the controller at power-up, with no host.")
    ] = False,
    upload: Annotated[bool, Option(help="With --no-upload, only build.")] = True,
    as_json: options.Json = False,
) -> None:
    """Build a rig's firmware with PlatformIO, upload it, and confirm its greeting."""
    from rigloop.tasks.codegen import prepare_controller
    from rigloop.tasks.flash import flash

    system = (
        prepare_controller(controller, precision=precision, calibration=calibration) if controller else None
    )
    result = flash(rig, port, controller=system, standalone=standalone, upload=upload)
    emit(result.as_dict(), str(result), as_json)
