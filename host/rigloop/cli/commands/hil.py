from pathlib import Path
from typing import Annotated

from typer import Option

from rigloop.cli.assignments import numbers
from rigloop.cli.options import Calibration, Json, Precision, Report, Rig, Seed
from rigloop.cli.output import emit


def command(
    rig: Rig,
    controller: Annotated[Path, Option(help="The controller to test.")],
    precision: Precision = "float",
    calibration: Calibration = None,
    port: Annotated[
        str, Option(help="sim for the rig's own board, or sim:uno, sim:mega, sim:m4, sim:native.")
    ] = "sim",
    plant: Annotated[
        str | None, Option(help="A plant or model, in place of the one in [simulation].")
    ] = None,
    starts: Annotated[int, Option(help="How many starts to try.")] = 3,
    seconds: Annotated[float | None, Option(help="The time allowed for reaching the goal.")] = None,
    push: Annotated[list[str] | None, Option(help="STATE=CHANGE at the goal, such as dtheta=0.5.")] = None,
    junit: Annotated[Path | None, Option(help="Also write the results as JUnit XML.")] = None,
    report: Report = None,
    seed: Seed = 0,
    jobs: Annotated[int, Option(help="Cases to run at once; -1 uses every core.")] = -1,
    as_json: Json = False,
) -> None:
    """Test a controller's firmware on a simulated device: starts, a push, link faults, timing and memory."""
    from rigloop.tasks.codegen import prepare_controller
    from rigloop.tasks.hil import hil

    suite = hil(
        rig,
        prepare_controller(controller, precision=precision, calibration=calibration),
        port=port,
        plant=plant,
        starts=starts,
        seconds=seconds,
        push=numbers("--push", push),
        seed=seed,
        jobs=jobs,
        junit=junit,
        report=report,
    )
    emit(suite.as_dict(), str(suite), as_json)
