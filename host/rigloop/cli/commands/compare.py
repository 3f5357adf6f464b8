from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rigloop.cli.log_options import Warmup, reads_logs
from rigloop.cli.options import Json, Report, band_hz
from rigloop.cli.output import emit
from rigloop.cli.tables import score_table


@reads_logs
def command(
    models: Annotated[list[Path], Argument(help="Model files.")],
    log: Annotated[list[Path], Option(help="A test log. May be repeated.")],
    warmup: Warmup = 0,
    band: Annotated[str | None, Option(help="LOW,HIGH in Hz: the band of the spectral error.")] = None,
    report: Report = None,
    json: Json = False,
    **log_options: Any,
) -> None:
    """Score models side by side on a test log."""
    from rigloop.models.scores import SECTIONS
    from rigloop.tasks.compare import compare

    result = compare(models, log, warmup=warmup, band_hz=band_hz(band), report=report, **log_options)
    models_scores: dict[str, Any] = result["models"]
    parts = [
        f"{label}, {title}:\n{score_table(scores[key])}"
        for key, title in SECTIONS.items()
        for label, scores in models_scores.items()
        if scores[key] and any(scores[key].values())
    ]
    emit(result, "\n\n".join(parts), json)
