import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    rig: options.Rig,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Where to write the controller. Default: RIG/controller.rlm."),
    ] = None,
    port: options.Port = None,
    model: Annotated[
        str | None, Option(help="Rough equations, for a rig that falls: a plant or a model.")
    ] = None,
    controller: Annotated[Path | None, Option(help="A controller that works, to start from.")] = None,
    method: Annotated[
        str | None, Option(help="lqg, lqr or pid. Default: the one that suits the rig.")
    ] = None,
    amplitude: Annotated[
        float, Option(help="The largest command, as a share of the actuator's limit.")
    ] = 1.0,
    seconds: Annotated[float | None, Option(help="The longest time on the rig.")] = None,
    report: options.Report = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Find a controller for a rig by experiment, and prove it on the rig. Ctrl-C stops the motors."""
    from rigloop.tasks.tune import tune

    output = output or (rig if rig.is_dir() else rig.parent) / "controller.rlm"
    tuned = tune(
        rig,
        port,
        output=output,
        model=model,
        controller=controller,
        method=method,
        amplitude=amplitude,
        seconds=seconds,
        report=report,
        seed=seed,
        notify=lambda text: print(text, file=sys.stderr),
    )
    emit(
        tuned.as_dict() | {"output": output},
        f"{tuned}\nWrote {output}, and its logs to {tuned.folder}.",
        as_json,
    )
