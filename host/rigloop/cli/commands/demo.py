import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigloop.cli.options import Json
from rigloop.cli.output import emit


def command(
    folder: Annotated[Path | None, Argument(help="A new folder. Default: rigloop-demo.")] = None,
    example: Annotated[str | None, Option(help="Tune this example of `init`, such as heater.")] = None,
    port: Annotated[str | None, Option(help="sim:uno, sim:mega, sim:m4 or sim:native.")] = None,
    seed: Annotated[int, Option(min=0, help="Draws the cart-pole.")] = 0,
    report: Annotated[bool, Option(help="Write report.html, with plots and an animation.")] = True,
    as_json: Json = False,
) -> None:
    """From an unknown cart-pole to a swing-up on an emulated Uno; or tune an example."""
    from rigloop.tasks.demo import demo, demo_tuning

    stream = sys.stderr if as_json else sys.stdout
    say = partial(print, file=stream, flush=True)
    if example:
        tuned = demo_tuning(example, folder, port=port or "sim:native", seed=seed, say=say)
        emit(tuned.as_dict(), f"\n{tuned}\nSee {tuned.folder}", as_json)
        return
    result = demo(folder, port=port, seed=seed, report=report, say=say)
    text = (
        f"\nThe pole is upright, from {result['recorded_s']} s of data and with "
        f"{result['missed_ticks']} missed ticks, "
        f"after {result['wall_s']:.0f} s. See {result['report'] or result['folder']}"
    )
    emit(result, text, as_json)
