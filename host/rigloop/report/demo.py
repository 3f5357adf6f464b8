"""The demo's story on one page."""

from collections.abc import Sequence

from rigloop.link.recording import Recording
from rigloop.loop.task import Task
from rigloop.models.lagrangian.discovery import Discovery
from rigloop.report.animation import animate
from rigloop.report.control import as_run, runs_figure
from rigloop.report.discovery import add_discovery
from rigloop.report.page import Page
from rigloop.system import System


def demo_page(
    commands: Sequence[str],
    task: Task,
    recorded: Recording,
    found: Discovery,
    controller: System,
    swung: Recording,
) -> Page:
    page = Page("From an unknown cart-pole to a balancing controller")
    motion = {"simulated device": swung.log.columns(found.problem.positions)}
    page.image(animate(motion, task.tick_s, found.problem.slides), "image/gif", "The last run, from its log.")
    page.code("\n".join(commands))
    page.heading("The excitation")
    page.figure(runs_figure({"log": as_run(recorded)}, task), "All the data that the model came from.")
    page.heading("The model")
    add_discovery(page, found)
    page.heading("The controller")
    page.code(controller.info["summary"])
    page.figure(
        runs_figure({"log": as_run(swung)}, task), f"The swing-up, with {swung.missed_ticks} missed ticks."
    )
    return page
