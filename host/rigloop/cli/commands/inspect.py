from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rigloop.cli.log_options import Logs, reads_logs
from rigloop.cli.options import Json, Report
from rigloop.cli.output import emit
from rigloop.cli.tables import table


@reads_logs
def command(
    logs: Logs,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also save it as plain CSV, in a new file.")
    ] = None,
    report: Report = None,
    json: Json = False,
    **log_options: Any,
) -> None:
    """Summarise a log, and say what looks wrong in it."""
    from rigloop.tasks.inspect import inspect

    result = inspect(logs, output=output, report=report, **log_options)
    heading = f"{result['rows']:,} rows"
    if result["recordings"] > 1:
        heading += f" in {result['recordings']:,} recordings"
    if result["dt"]:
        heading += f", {result['duration_s']:.6g} s, median step {result['dt']:.6g} s"
    fields = ["unit", "min", "max", "mean", "std"]
    rows = ([name, *map(dict(channel).get, fields)] for name, channel in result["channels"].items())
    warnings = (f"Warning: {text}" for text in result["warnings"])
    emit(result, "\n".join([heading, table(["channel", *fields], rows), *warnings]), json)
