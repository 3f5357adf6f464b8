from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rigloop.cli.log_options import Logs, reads_logs
from rigloop.cli.options import Json, Report
from rigloop.cli.output import emit


@reads_logs
def command(
    logs: Logs,
    positions: Annotated[str, Option(help="The coordinates' channels: angles in radians, unless prismatic.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Where to write the model.")] = None,
    forces: Annotated[
        str, Option(help="A channel for each position; an empty entry is a passive joint.")
    ] = "",
    prismatic: Annotated[str, Option(help="The positions that slide.")] = "",
    accelerations: Annotated[str, Option(help="As --forces, for joints commanded in acceleration.")] = "",
    degree: Annotated[int, Option(help="Highest degree in sines, cosines and prismatic positions.")] = 2,
    term: Annotated[
        list[str] | None, Option(help="A term of your own, such as 'q0**2'. May be repeated.")
    ] = None,
    only_terms: Annotated[bool, Option("--only-terms", help="Choose among your own terms alone.")] = False,
    without: Annotated[
        str, Option(help="Terms, coordinates (q0) or laws (dry, delay, ..) to rule out.")
    ] = "",
    inverse: Annotated[Path | None, Option(help="Also write the inverse dynamics, as a model.")] = None,
    urdf: Annotated[Path | None, Option(help="An arm's URDF or MJCF file, whose values to identify.")] = None,
    payload: Annotated[Path | None, Option(help="With --urdf: a second log, with a payload.")] = None,
    export: Annotated[Path | None, Option(help="With --urdf: write the arm as .urdf, or MJCF .xml.")] = None,
    gravity: Annotated[Path | None, Option(help="With --urdf: also write gravity compensation.")] = None,
    report: Report = None,
    json: Json = False,
    **log_options: Any,
) -> None:
    """Find a robot's Lagrangian and friction from logged positions and forces."""
    from rigloop.models.lagrangian.discovery import Discovery
    from rigloop.tasks.discover import discover

    found = discover(
        logs,
        positions,
        forces,
        prismatic=prismatic,
        accelerations=accelerations,
        degree=degree,
        terms=term or (),
        only_terms=only_terms,
        without=without,
        output=output,
        inverse=inverse,
        report=report,
        urdf=urdf,
        payload=payload,
        export=export,
        gravity=gravity,
        **log_options,
    )
    emit(found.result | ({"latex": found.latex} if isinstance(found, Discovery) else {}), str(found), json)
