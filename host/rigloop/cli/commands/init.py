from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    folder: Annotated[Path, Argument(help="The folder to start.")],
    example: Annotated[
        str,
        Option(help="Such as heater, dc-motor, cartpole or balancer. A wrong name lists them all."),
    ] = "cartpole",
    board: Annotated[
        str | None, Option(help="The board to choose pins for, such as pico or esp32dev.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Start a rig folder from an example."""
    from rigloop.tasks.init import init

    files = init(folder, example, board)
    emit({"files": files}, f"Wrote {', '.join(map(str, files))}", as_json)
