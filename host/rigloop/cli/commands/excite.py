from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigloop.cli.options import Json, Output, Seed
from rigloop.cli.output import emit
from rigloop_codegen.errors import UserError


def command(
    urdf: Annotated[Path, Argument(help="The arm's URDF or MJCF file.")],
    output: Output,
    seconds: Annotated[float, Option(help="How long it lasts.")] = 20.0,
    rate: Annotated[float, Option(help="Rows a second.")] = 100.0,
    joints: Annotated[str, Option(help="The joints that move; all, if left out.")] = "",
    limit: Annotated[list[str] | None, Option(help="JOINT=LOW:HIGH in rad or m. May be repeated.")] = None,
    speed: Annotated[float | None, Option(help="Every joint's top speed, in rad/s or m/s.")] = None,
    acceleration: Annotated[float | None, Option(help="Every joint's top acceleration.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Plan the motion from which an arm is best identified, as a log of set-points."""
    from rigloop.tasks.excite import excite

    planned = excite(
        urdf,
        seconds=seconds,
        rate_hz=rate,
        joints=joints,
        limits=dict(map(_range, limit or ())),
        speed=speed,
        acceleration=acceleration,
        seed=seed,
        output=output,
    )
    emit({**planned.as_dict(), "output": str(output)}, f"{planned}\nWrote {output}.", json)


def _range(entry: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = entry.rpartition("=")
    low, _, high = ends.partition(":")
    try:
        return name.strip(), (float(low), float(high))
    except ValueError as error:
        raise UserError(f"--limit takes JOINT=LOW:HIGH, not {entry!r}.") from error
