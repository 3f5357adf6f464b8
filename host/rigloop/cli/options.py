"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rigloop_codegen.errors import UserError

Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Seed = Annotated[int, Option(min=0, help="Seed of the random numbers.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write the result.")]
Report = Annotated[Path | None, Option(help="Also write a self-contained HTML page with plots.")]
Model = Annotated[Path, Argument(help="A model or controller file.")]
Rig = Annotated[Path, Argument(help="A rig.toml, or the folder that holds it.")]
Port = Annotated[str | None, Option(help="A serial port, or sim:uno, sim:mega, sim:m4 or sim:native.")]
Board = Annotated[str, Option(help="uno, nano, mega, m4, native, or a PlatformIO board id.")]
Precision = Annotated[str, Option(help="float, or fixed for 16-bit integers.")]
Calibration = Annotated[Path | None, Option(help="A log of typical inputs, for fixed point's ranges.")]
Tolerance = Annotated[float, Option(help="The error allowed to fixed point, as a share of output range.")]
Name = Annotated[str, Option(help="Prefix of the generated files and C names.")]
Stream = Annotated[bool, Option("--stream", help="Turn an ONNX recurrent net's time axis into steps.")]
Rate = Annotated[float | None, Option(help="The loop rate in Hz that a step must keep up with.")]


def names(text: str | None) -> list[str]:
    """The entries of a comma-separated option. Empty ones are kept."""
    return [] if text is None else [name.strip() for name in text.split(",")]


def number_list(option: str, text: str | None, kind: Callable[[str], Any]) -> tuple[Any, ...] | None:
    try:
        return None if text is None else tuple(map(kind, filter(None, names(text))))
    except ValueError as error:
        raise UserError(f"{option} takes numbers separated by commas, not {text!r}.") from error


def band_hz(text: str | None) -> tuple[float, float] | None:
    if (edges := number_list("--band", text, float)) is not None and len(edges) != 2:
        raise UserError(f"--band takes LOW,HIGH in Hz, not {text!r}.")
    return None if edges is None else (edges[0], edges[1])
