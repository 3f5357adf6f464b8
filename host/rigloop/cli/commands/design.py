from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigloop.cli.assignments import Parameters, numbers
from rigloop.cli.options import Json, Output, Report, Seed
from rigloop.cli.output import emit


def command(
    model: Annotated[str, Argument(help="A model file, a plant's Python file, or a built-in plant's name.")],
    rig: Annotated[Path, Option(help="A rig.toml, or the folder that holds it.")],
    output: Output,
    method: Annotated[
        str | None,
        Option(help="lqr, lqg, mpc or pid. Default: mpc under constraints, or what suits the model."),
    ] = None,
    integral: Annotated[
        bool | None, Option(help="Integral action in LQR. Default: for stable plants.")
    ] = None,
    parameters: Parameters = None,
    refit: Annotated[list[Path] | None, Option(help="A log to fit the plant's parameters to first.")] = None,
    weight: Annotated[list[str] | None, Option(help="CHANNEL=VALUE, on its square. May be repeated.")] = None,
    duration: Annotated[float | None, Option(help="Seconds for the manoeuvre to the goal.")] = None,
    uncertainty: Annotated[float | None, Option(help="Share by which each parameter may be off.")] = None,
    recover: Annotated[bool | None, Option(help="After a fall, do the manoeuvre again.")] = None,
    runs: Annotated[int, Option(help="Monte Carlo runs.")] = 256,
    report: Report = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Design a controller that takes a rig from its [start] to its [goal], and holds it there."""
    from rigloop.tasks.design import design

    controller = design(
        model,
        rig,
        refit=refit or None,
        runs=runs,
        seed=seed,
        output=output,
        report=report,
        method=method,
        integral=integral,
        parameters=numbers("--set", parameters),
        weights=numbers("--weight", weight),
        duration_s=duration,
        uncertainty=uncertainty,
        recover=recover,
    )
    channels = {"inputs": controller.input_names, "outputs": controller.output_names}
    emit(channels | controller.info["design"], controller.info["summary"], as_json)
