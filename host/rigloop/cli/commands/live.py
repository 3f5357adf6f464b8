import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from rigloop.cli import options
from rigloop.cli.output import emit


def command(
    rig: options.Rig,
    port: options.Port = None,
    controller: Annotated[Path | None, Option(help="The controller to begin with.")] = None,
    model: Annotated[
        str | None, Option(help="A model or plant to run beside the rig. Default: the controller's own.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    seconds: Annotated[float, Option(help="How long to serve.", show_default=False)] = math.inf,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Watch a rig in the browser, and turn its knobs. Ctrl-C stops the motors."""
    from rigloop.tasks.live import live

    def announce(url: str) -> None:
        emit({"url": url}, f"The bench is at {url}\nCtrl-C stops the motors and closes it.", as_json)
        sys.stdout.flush()

    with suppress(KeyboardInterrupt):
        live(
            rig,
            port,
            controller=controller,
            model=model,
            browser=not no_browser,
            seconds=seconds,
            seed=seed,
            announce=announce,
        )
