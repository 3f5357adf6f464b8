"""The whole loop, on a simulated cart-pole whose parameters only the simulator reads."""

import shlex
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TypedDict

import numpy as np

from rigloop.files import PathLike
from rigloop.loop.monte_carlo import design_of
from rigloop.loop.task import Task
from rigloop.models.lagrangian.discovery import Discovery
from rigloop.plants import builtin_plant
from rigloop.rig import load_rig
from rigloop.tasks.connect import is_simulated
from rigloop.tasks.design import design
from rigloop.tasks.discover import discover
from rigloop.tasks.flash import flash
from rigloop.tasks.init import init
from rigloop.tasks.run import run
from rigloop.tasks.tune import Tuned, tune
from rigloop_codegen.errors import CheckError, UserError

RECORDED_S = 15
HELD_S = 2
FOLDER = "rigloop-demo"
ROUGH = "rough.py"  # in the folder of an example that falls
HALF_TO_TWICE = (
    "cart_mass_kg",
    "pole_mass_kg",
    "length_m",
    "cart_viscous_friction",
    "cart_dry_friction",
    "pole_viscous_friction",
)
MOTOR_RANGES = {"gain": (0.8, 1.5), "back_emf": (1.0, 5.0), "dead_band": (0.2, 0.8)}


class Demonstration(TypedDict):
    upright: bool
    folder: Path
    report: Path | None
    recorded_s: float
    final: dict[str, float]
    missed_ticks: int
    worst_tick_s: float
    flash_bytes: int
    ram_bytes: int
    wall_s: float
    commands: list[str]


def demo(
    folder: PathLike | None = None,
    *,
    port: str | None = None,
    seed: int = 0,
    report: bool = True,
    say: Callable[[str], object] = print,
) -> Demonstration:
    """Excites, records, discovers, designs, flashes, and swings the pole up. `seed` draws the cart-pole.

    Each step is told to `say` as the command that does it on a real board.
    """
    port = port or ("sim:uno" if sys.platform == "linux" else "sim:native")
    _require_simulated(port)
    began_s = time.monotonic()
    here = Path(folder or _unused_folder())
    log, model, controller, proof = (
        here / name for name in ("excitation.csv", "model.rlm", "controller.rlm", "swing-up.csv")
    )
    commands: list[str] = []

    def step(*words: object) -> None:
        commands.append(shlex.join(["rigloop", *map(str, words)]))
        say(f"\n$ {commands[-1]}")

    say(f"PORT is {port} here. On a real board it is its serial port, such as /dev/ttyACM0 or COM3.")
    step("init", here, "--example", "cartpole")
    init(here, "cartpole")
    with (here / "rig.toml").open("a", encoding="utf-8") as file:
        file.write(_hidden_truth(seed))
    rig = load_rig(here)

    step("flash", here, "--port", "PORT")
    say(str(flash(rig, port)))
    step("run", here, "--port", "PORT", "--excite", "multisine", "--seconds", RECORDED_S, "-o", log)
    recorded = run(rig, port, excite="multisine", seconds=RECORDED_S, output=log, seed=seed)
    say(f"Recorded {len(recorded.rows):,} samples.")
    step("discover", log, "--positions", "x,theta", "--forces", "force,", "--prismatic", "x", "-o", model)
    found = discover(log, "x,theta", "force,", prismatic="x", output=model)
    assert isinstance(found, Discovery)
    say(str(found))
    step("design", model, "--rig", here, "-o", controller)
    designed = design(model, rig, output=controller)
    say(designed.info["summary"])
    step("flash", here, "--controller", controller, "--port", "PORT")
    say(str(flashed := flash(rig, port, controller=controller)))
    seconds = int(design_of(designed).seconds) + HELD_S
    step("run", here, "--port", "PORT", "--controller", controller, "--seconds", seconds, "-o", proof)
    swung = run(rig, port, controller=controller, seconds=seconds, output=proof, seed=seed)

    task = Task.of(rig)
    cause = task.judge({name: swung.log[name][None] for name in rig.goal})[1][0]
    if report:
        from rigloop.report.demo import demo_page

        demo_page(commands, task, recorded, found, designed, swung).save(here / "report.html")
    result: Demonstration = {
        "upright": not cause,
        "folder": here,
        "report": here / "report.html" if report else None,
        "recorded_s": RECORDED_S,
        "final": {name: float(swung.log[name][-1]) for name in rig.goal},
        "missed_ticks": recorded.missed_ticks + swung.missed_ticks,
        "worst_tick_s": swung.worst_tick_s,
        "flash_bytes": flashed.flash_bytes,
        "ram_bytes": flashed.ram_bytes,
        "wall_s": time.monotonic() - began_s,
        "commands": commands,
    }
    if cause:
        raise CheckError(f"In the last run, {cause}. Its log is {proof}.", dict(result))
    return result


def demo_tuning(
    example: str,
    folder: PathLike | None = None,
    *,
    port: str = "sim:native",
    seed: int = 0,
    say: Callable[[str], object] = print,
) -> Tuned:
    """Starts an example's folder, and tunes its simulated rig."""
    _require_simulated(port)
    here = Path(folder or _unused_folder())
    say(f"$ {shlex.join(['rigloop', 'init', str(here), '--example', example])}")
    init(here, example)
    rough = here / ROUGH if (here / ROUGH).is_file() else None
    given = ["--model", str(rough)] if rough else []
    say(f"$ {shlex.join(['rigloop', 'tune', str(here), '--port', port, *given])}")
    return tune(here, port, output=here / "controller.rlm", model=rough, seed=seed, notify=say)


def _require_simulated(port: str) -> None:
    if not is_simulated(port):
        raise UserError(
            f"The demo runs on a simulated device, such as sim:uno. For {port}, type the commands that "
            "it prints."
        )


def _unused_folder() -> str:
    """A recording is never overwritten, so each demo has a folder of its own."""
    return next(name for k in count(1) if not Path(name := FOLDER + f"-{k}" * (k > 1)).exists())


def _hidden_truth(seed: int) -> str:
    """The rest of `[simulation]`: a cart-pole on a DC motor of unknown gain, sign, back-EMF and dead band."""
    rng, nominal = np.random.default_rng(seed), builtin_plant("cartpole").parameters
    values = {name: nominal[name] * 2 ** rng.uniform(-1, 1) for name in HALF_TO_TWICE}
    values |= {name: rng.uniform(*ends) for name, ends in MOTOR_RANGES.items()}
    values["gain"] *= rng.choice([-1, 1])
    lines = [
        "delay_s = 0.01",
        "",
        "[simulation.parameters]",
        *(f"{name} = {value:.4g}" for name, value in values.items()),
    ]
    return "\n".join(lines) + "\n"
