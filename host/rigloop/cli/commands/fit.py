from typing import Annotated, Any

from typer import Option

from rigloop.cli.assignments import Parameters, numbers
from rigloop.cli.log_options import Logs, reads_logs
from rigloop.cli.options import Json, Output, Precision, Rate, Report, Seed, band_hz, number_list
from rigloop.cli.output import emit
from rigloop.cli.tables import model_text

KINDS = "auto, fir, arx, armax, tf, ss, mlp, narx, gru, lstm, nlss, mechanical, lagrangian or gp."


@reads_logs
def command(
    logs: Logs,
    output: Output,
    inputs: Annotated[str, Option(help="Channels or formulas, separated by commas.")] = "",
    outputs: Annotated[str, Option(help="Channels or formulas, separated by commas.")] = "",
    plant: Annotated[str | None, Option(help="Fit this known plant's parameters: a name or a file.")] = None,
    parameters: Parameters = None,
    fixed: Annotated[str, Option(help="The plant's parameters that keep their values.")] = "",
    model: Annotated[str, Option(help=KINDS)] = "auto",
    budget: Annotated[float | None, Option(help="Seconds to spend; 60 for auto.")] = None,
    board: Annotated[str | None, Option(help="Return the best model that runs on this board.")] = None,
    rate: Rate = None,
    precision: Precision = "float",
    history: Annotated[int | None, Option(help="Past rows of the inputs, besides the current one.")] = None,
    delay: Annotated[int | None, Option(help="Rows before an input has any effect.")] = None,
    feedback: Annotated[int | None, Option(help="Past rows of the outputs (arx, narx, gp).")] = None,
    noise_order: Annotated[int | None, Option(help="Makes arx an ARMAX.")] = None,
    order: Annotated[int | None, Option(help="States (ss, nlss).")] = None,
    integrate: Annotated[bool, Option("--integrate", help="The outputs are positions (ss, nlss).")] = False,
    layers: Annotated[str | None, Option(help="Widths of the hidden layers, such as 32,32.")] = None,
    cells: Annotated[str | None, Option(help="Widths of the recurrent layers (gru, lstm).")] = None,
    activation: Annotated[str | None, Option(help="tanh, relu, leaky_relu, sigmoid, ramp, ..")] = None,
    degree: Annotated[int | None, Option(help="Makes narx a polynomial of this degree.")] = None,
    penalty: Annotated[float | None, Option(help="Strength of the penalty on large weights.")] = None,
    iterations: Annotated[int | None, Option(help="Steps of the solver.")] = None,
    band: Annotated[str | None, Option(help="LOW,HIGH in Hz: a causal band-pass inside the model.")] = None,
    decimate: Annotated[int, Option(help="Step the model every Nth row, behind an anti-alias filter.")] = 1,
    jobs: Annotated[int, Option(help="Worker processes of auto; -1 for all cores.")] = -1,
    seed: Seed = 0,
    report: Report = None,
    json: Json = False,
    **log_options: Any,
) -> None:
    """Fit a model to logs, and validate it on held-out blocks of time."""
    from rigloop.tasks.fit import fit
    from rigloop.tasks.show import show

    system = fit(
        logs,
        inputs,
        outputs,
        model,
        plant=plant,
        parameters=numbers("--set", parameters),
        fixed=fixed,
        budget=budget,
        board=board,
        rate_hz=rate,
        precision=precision,
        history=history,
        delay=delay,
        feedback=feedback,
        noise_order=noise_order,
        order=order,
        integrate=integrate or None,
        layers=number_list("--layers", layers, int),
        cells=number_list("--cells", cells, int),
        activation=activation,
        degree=degree,
        penalty=penalty,
        iterations=iterations,
        band_hz=band_hz(band),
        decimate=decimate,
        jobs=jobs,
        seed=seed,
        output=output,
        report=report,
        **log_options,
    )
    shown = show(system)
    emit({**shown, "output": str(output)}, f"{model_text(shown, details=False)}\n\nWrote {output}.", json)
