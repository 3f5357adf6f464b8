from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rigloop.cli.assignments import Parameters, numbers
from rigloop.cli.log_options import reads_logs
from rigloop.cli.options import Json, Output, Report, Seed
from rigloop.cli.output import emit


@reads_logs
def command(
    model: Annotated[str, Argument(help="A model file, a plant's Python file, or a built-in plant's name.")],
    rig: Annotated[Path, Option(help="A rig.toml, or the folder that holds it.")],
    output: Output,
    log: Annotated[
        list[Path] | None, Option(help="A log of the rig, for the noise levels and the delay.")
    ] = None,
    method: Annotated[str | None, Option(help="linear or extended. Default: as the model is.")] = None,
    follow: Annotated[list[str] | None, Option(help="A parameter to estimate while running.")] = None,
    load: Annotated[list[str] | None, Option(help="An actuator beside which an unknown load acts.")] = None,
    bias: Annotated[list[str] | None, Option(help="A sensor with an unknown offset.")] = None,
    sensors: Annotated[list[str] | None, Option(help="The sensors to read. Default: all.")] = None,
    drift: Annotated[
        float | None, Option(help="Seconds in which a parameter, load or bias may change by much.")
    ] = None,
    deviations: Annotated[
        bool, Option("--deviations", help="Also give each estimate's standard deviation.")
    ] = False,
    parameters: Parameters = None,
    report: Report = None,
    seed: Seed = 0,
    as_json: Json = False,
    **log_options: Any,
) -> None:
    """Make a Kalman filter for a rig's [estimator], for predict, and for codegen."""
    from rigloop.tasks.observe import observe

    estimator = observe(
        model,
        rig,
        log=log or None,
        method=method,
        follow=follow or (),
        load=load or (),
        bias=bias or (),
        sensors=sensors or (),
        drift_s=drift,
        deviations=deviations,
        parameters=numbers("--set", parameters),
        seed=seed,
        output=output,
        report=report,
        **log_options,
    )
    channels = {"inputs": estimator.input_names, "outputs": estimator.output_names}
    emit(channels | estimator.info["filter"], estimator.info["summary"], as_json)
