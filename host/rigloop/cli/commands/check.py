import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, confirm, echo

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    rig: Annotated[Path | None, Argument(help="A rig.toml, or the folder that holds it.")] = None,
    board: Annotated[str | None, Option(help="Prove this bare board instead, with one jumper wire.")] = None,
    port: options.Port = None,
    seconds: Annotated[float, Option(help="How long to show the sensors, with the motors off.")] = 3.0,
    amplitude: Annotated[float, Option(help="The largest pulse, as a share of the actuator's limit.")] = 0.5,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Bring a rig up: live sensors, then a gentle pulse on each actuator."""
    if board and not rig:
        from rigloop.tasks.check_board import check_board

        proof = check_board(board, port, instruct=_instruct)
        emit(proof.as_dict(), str(proof), as_json)
        return
    if board or not rig:
        raise BadParameter("Give either a rig, or --board for a bare board.")
    from rigloop.tasks.check import check

    result = check(rig, port, seconds=seconds, amplitude=amplitude, seed=seed)
    emit(result.as_dict(), str(result), as_json)


def _instruct(text: str) -> None:
    echo(text, err=True)
    if sys.stdin.isatty():
        confirm("Ready?", default=True, abort=True, err=True)
