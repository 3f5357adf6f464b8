"""What `tune` did with a rig."""

from collections.abc import Sequence

from rigloop.logs import Log
from rigloop.loop.task import Task
from rigloop.report.control import GUIDES, runs_figure
from rigloop.report.page import Page
from rigloop.tuning.trial import Trial

MOST_RUNS = 4


def tuning_page(verdict: str, trials: Sequence[Trial], logs: Sequence[Log], task: Task) -> Page:
    page = Page("Tuning")
    page.code(verdict)
    if trials:
        rows = [(k, "pass" if trial.passed else "FAIL", str(trial)) for k, trial in enumerate(trials, 1)]
        page.table(["trial", "result", "as measured on the rig"], rows)
    for number, log in list(enumerate(logs, 1))[-MOST_RUNS:]:
        page.heading(f"Run {number}")
        page.figure(runs_figure({"log": {"time": log.time_s, **log.channels}}, task), GUIDES)
    return page
