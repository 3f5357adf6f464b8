"""The options of every command that reads logs.

@reads_logs
def command(logs: Logs, ..., **log_options: Any) -> None:
    task(logs, ..., **log_options)
"""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Logs = Annotated[list[Path], Argument(help="Logs, or folders of logs. Each is a separate recording.")]
OneLog = Annotated[Path, Argument(help="A log.")]
Warmup = Annotated[int, Option(help="Leading rows whose measured outputs set the model's state.")]

OPTIONS: dict[str, tuple[Any, str]] = {
    "time": (str, "The time column, or none."),
    "time_unit": (str, "s, ms, us, ns, min or h, where the header does not say."),
    "dt": (float, "Seconds between rows, where there is no time column."),
    "names": (str, "A name for each column, separated by commas."),
    "variables": (str, "The variables, sheets, groups or topics to read, separated by commas."),
    "delimiter": (str, "The character between fields, or tab or space."),
    "decimal": (str, "The decimal mark: . or ,"),
    "encoding": (str, "The text's encoding, if it is not UTF-8."),
    "skip_bad_lines": (bool, "Leave out lines with the wrong number of fields."),
    "reflow": (bool, "Ignore line ends, and fill the rows field by field."),
    "missing": (str, "For a missing value: refuse (default), hold the last one, or drop the row."),
    "pivot": (str, "The column that says which joint or signal each row is of, or none."),
    "split": (str, "Start a new recording where this column changes, or where time restarts."),
    "rows": (str, "Read only the rows START:STOP, counted from 0."),
    "derive": (list[str], "Add a channel: NAME=FORMULA. May be repeated."),
    "resample": (float, "Read the log at this rate in Hz, through an anti-alias filter."),
}


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the log options in the place of a command's `**log_options`."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if kind is bool else None,
            annotation=Annotated[kind | None, Option(f"--{name.replace('_', '-')}", help=text)],
        )
        for name, (kind, text) in OPTIONS.items()
        if name not in signature.parameters
    ]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in own + added}
    return command


def with_log_advice(message: str, command: Callable[..., object] | None) -> str:
    """A log's reader names its options, which a command that reads a log on the side does not have."""
    own = inspect.signature(command).parameters if command else OPTIONS
    named = re.findall(r"(?<!again with )--([a-z-]+)", message)
    lacking = [flag for flag in named if (name := flag.replace("-", "_")) in OPTIONS and name not in own]
    if not lacking:
        return message
    return (
        f"{message} This command has no --{lacking[0]}: give it to `rigloop inspect LOG -o plain.csv`, "
        "and use that file."
    )
