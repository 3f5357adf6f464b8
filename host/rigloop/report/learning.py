"""What the model predicted of each trial, beside what happened."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rigloop.control.learning.learner import Plan
from rigloop.control.learning.problem import Problem
from rigloop.control.learning.trials import Trial
from rigloop.report.page import Page, label, new_figure
from rigloop_codegen.operations import Array

Attempts = Sequence[tuple[Trial, Array, Plan | None]]  # each with its cost at every step
COLUMNS, MOST_COST_PLOTS = 3, 12
BANDS = "The line and band are the median and the middle 90 % of the predictions"


def learning_page(problem: Problem, attempts: Attempts, final: Plan, summary: str) -> Page:
    page = Page("Learning a controller")
    page.text(summary)
    planned = [(n, *attempt) for n, attempt in enumerate(attempts, 1) if attempt[2]][-MOST_COST_PLOTS:]
    if attempts:
        page.figure(
            _progress(attempts), "The mean cost of a step, counting 1 after a fall, and each trial's length."
        )
    if planned:
        page.heading("Cost, predicted and observed")
        figure, axes = _grid(len(planned))
        for axis, (number, _, costs, plan) in zip(axes, planned, strict=False):
            assert plan
            _compare(axis, problem, plan.costs, costs, f"trial {number}")
        page.figure(figure, f"{BANDS}; black is the rig.")
        number, trial, _, plan = planned[-1]
        assert plan
        page.heading(f"States in trial {number}")
        page.figure(_states(problem, plan, trial.states[1:]), f"{BANDS}; black is the rig.")
    page.heading("What the final policy is expected to do")
    page.figure(_states(problem, final, np.empty((0, len(problem.task.names)))), f"{BANDS}.")
    return page


def _progress(attempts: Attempts) -> Figure:
    figure, ((losses, lengths),) = new_figure(1, 2)
    numbers = np.arange(1, len(attempts) + 1)
    losses.plot(numbers, [plan.loss if plan else np.nan for _, _, plan in attempts], "o-", label="predicted")
    losses.plot(numbers, [costs.mean() for _, costs, _ in attempts], "ko-", label="observed")
    losses.set(xlabel="trial", ylabel="loss", ylim=(0, 1.05))
    losses.legend()
    lengths.bar(numbers, [trial.seconds for trial, _, _ in attempts], color="0.5")
    lengths.set(xlabel="trial", ylabel="seconds")
    for axis in (losses, lengths):
        axis.locator_params("x", integer=True)
    return figure


def _grid(count: int) -> tuple[Figure, Any]:
    figure, axes = new_figure(-(-count // COLUMNS), COLUMNS)
    for unused in axes.flat[count:]:
        unused.remove()
    return figure, axes.flat


def _states(problem: Problem, plan: Plan, observed: Array) -> Figure:
    figure, axes = _grid(len(problem.task.names))
    for i, channel in enumerate(problem.task.sensors):
        _compare(axes[i], problem, plan.states[..., i], observed[:, i], label(channel))
    return figure


def _compare(axis: Any, problem: Problem, band: Array, observed: Array, title: str) -> None:
    times_s = problem.dt_s * np.arange(1, max(band.shape[1], len(observed)) + 1)
    axis.fill_between(times_s[: band.shape[1]], band[0], band[2], alpha=0.25, linewidth=0)
    axis.plot(times_s[: band.shape[1]], band[1])
    axis.plot(times_s[: len(observed)], observed, "k", linewidth=1)
    axis.set_title(title, fontsize=10)
    axis.set_xlabel("time [s]")
