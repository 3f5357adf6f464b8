"""A discovered model beside its log."""

import re
from contextlib import suppress

import numpy as np

from rigloop.models.lagrangian.discovery import Discovery
from rigloop.report.animation import animate
from rigloop.report.equations import equations_figure
from rigloop.report.page import Page, legend_above, mark_restarts, name_plot, new_figure
from rigloop_codegen.operations import Array

SHOWN_ROWS, RUNS, WARM_UP_SHARE = 6000, 6, 0.15


def discovery_page(found: Discovery) -> Page:
    page = Page("Equations of motion")
    page.text(f"From {', '.join(dict.fromkeys(found.result['logs']))}.")
    add_discovery(page, found)
    return page


def add_discovery(page: Page, found: Discovery) -> None:
    result, samples = found.result, found.estimate.equations.samples
    with suppress(ValueError):  # matplotlib cannot set every function that a user's term may hold
        page.figure(equations_figure(found))
    page.code(str(found))
    rows = [*result["terms"], *result["friction_terms"]]
    page.table(
        ["term", "coefficient", "standard error"],
        ([row["term"], f"{row['coefficient']:.6g}", f"{row['std']:.2g}"] for row in rows),
    )
    page.text("For LaTeX:")
    page.code(f"L = {found.latex}")

    measured, runs = _free_runs(found)
    predicted, time_s = np.concatenate(runs), samples.dt_s * np.arange(len(measured))
    figure, axes = new_figure(measured.shape[1], 2, share_x=True)
    for (both, error), channel, logged, run in zip(
        axes, found.plant.states, measured.T, predicted.T, strict=False
    ):
        both.plot(time_s, logged, label="log")
        both.plot(time_s, run, "--", label="model")
        error.plot(time_s, run - logged, color="C3", linewidth=0.8)
        name_plot(both, channel)
        name_plot(error, "error")
    legend_above(figure, axes[0, 0])
    mark_restarts(axes, samples.dt_s * np.cumsum([len(run) for run in runs[:-1]]))
    for axis in axes[-1]:
        axis.set_xlabel("time [s]")
    page.figure(figure, "The model's free run on the log that it came from, restarted at the dotted lines.")

    slides, hanging, relative = _geometry(found)
    motions = {"log": measured - hanging, "model": predicted - hanging}
    page.image(animate(motions, samples.dt_s, slides, relative=relative), "image/gif", "The same runs.")


def _free_runs(found: Discovery) -> tuple[Array, list[Array]]:
    samples = found.estimate.equations.samples
    stretch = max(samples.stretches, key=lambda each: each.stop - each.start)
    measured, inputs = (values[:, stretch].T[:SHOWN_ROWS] for values in (samples.positions, samples.inputs))
    runs = [
        found.model.simulate(
            inputs[rows], measured[rows[: int(WARM_UP_SHARE * len(rows))]] / samples.unit_sizes
        )
        for rows in np.array_split(np.arange(len(measured)), RUNS)
    ]
    return measured, [run * samples.unit_sizes for run in runs]


def _geometry(found: Discovery) -> tuple[list[bool], Array, bool]:
    """How to draw the joints, read off gravity's terms. A joint that gravity ignores is drawn as a slide."""
    gravity = {row["term"]: row["coefficient"] for row in found.result["terms"] if "dq" not in row["term"]}
    count = len(found.problem.positions)
    slides = [found.problem.slides[i] or not any(f"(q{i})" in term for term in gravity) for i in range(count)]
    hanging = [np.arctan2(gravity.get(f"sin(q{i})", 0), gravity.get(f"cos(q{i})", 0)) for i in range(count)]
    return slides, np.array(hanging), any(re.search(r"\)\*[sc]", term) for term in gravity)
