from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    network: Annotated[Path, Argument(help="The policy, as an .onnx file.")],
    rig: Annotated[Path, Option(help="A rig.toml, or the folder that holds it.")],
    observations: Annotated[str, Option(help="Formulas of the rig's channels, with commas, in its order.")],
    rate: Annotated[float, Option(help="The rate in Hz that it was trained at.")],
    output: options.Output,
    model: Annotated[str | None, Option(help="A model or plant to try it on, and calibrate it with.")] = None,
    action: Annotated[str | None, Option(help="The output that is the action, if not the first.")] = None,
    action_range: Annotated[
        tuple[float, float], Option(help="The actions that stand for the ends of each actuator's range.")
    ] = (-1.0, 1.0),
    levels: Annotated[str | None, Option(help="The command of each discrete action, with commas.")] = None,
    precision: options.Precision = "float",
    seconds: Annotated[float | None, Option(help="The time allowed for reaching the goal.")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Make a controller of a policy that was trained elsewhere."""
    from rigloop.tasks.policy import policy

    controller = policy(
        network,
        rig,
        observations=observations,
        rate_hz=rate,
        levels=options.number_list("--levels", levels, float),
        model=model,
        action=action,
        action_range=action_range,
        precision=precision,
        seconds=seconds,
        seed=seed,
        output=output,
    )
    emit(
        {**controller.info["policy"], "controller": output},
        f"{controller.info['summary']}\nWrote {output}",
        as_json,
    )
