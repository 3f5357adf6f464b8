"""The page of `fit`."""

from collections.abc import Mapping

import numpy as np

from rigloop.control.insight import Insight
from rigloop.report.insight import add_insight
from rigloop.report.page import Page, label, legend_above, mark_restarts, name_plot, new_figure
from rigloop.system import System

MOST_INPUTS = 10


def fit_page(system: System) -> Page:
    info = system.info
    page = Page(f"Model of {', '.join(system.output_names)}")
    page.text(f"{info['recipe']}, from {', '.join(system.input_names)}.")
    page.warnings(info["warnings"])
    page.code(info["summary"])
    page.heading(f"Scores: {info['scores']['mode']}, {info['scores']['rows']}")
    add_scores(page, info["scores"]["outputs"])

    measured, errors = system.arrays["held_out_measured"], system.arrays["held_out_errors"]
    figure, axes = new_figure(2 * len(system.outputs), share_x=True)
    for i, channel in enumerate(system.outputs):
        top, bottom = axes[2 * i : 2 * i + 2, 0]
        top.plot(measured[:, i], color="0.6", label="measured")
        top.plot(measured[:, i] + errors[:, i], linewidth=0.8, label="model")
        name_plot(top, channel)
        width = info["intervals"]["0.9"][i]
        bottom.plot(errors[:, i], color="C3", linewidth=0.8)
        bottom.axhspan(-width, width, color="C0", alpha=0.15)
        bottom.set_ylabel("error")
    legend_above(figure, axes[0, 0])
    mark_restarts(axes, system.arrays["held_out_starts"])
    axes[-1, 0].set_xlabel("scored row")
    page.figure(
        figure,
        "The rows that were scored, in runs that meet at the dotted lines. The band is the 90% interval.",
    )
    if insight := Insight.of(system):
        add_insight(page, insight)
    if "losses" in info:
        page.heading("Training")
        figure, axes = new_figure()
        axes[0, 0].semilogy(np.linspace(0, 100, len(info["losses"])), info["losses"])
        axes[0, 0].set(xlabel=f"per cent of the last fit ({info['solver']})", ylabel="training loss")
        page.figure(figure, "The loss, in units of the outputs' variance")
    if "response" in system.arrays:
        _add_response(page, system)
    page.heading("Candidates")
    rows = [
        [
            row["model"],
            row["error"],
            row["parameters"],
            "chosen" * row["chosen"] + " unstable" * (not row["bounded"]),
        ]
        for row in info["ranking"]
    ]
    page.table(["model", "held-out free-run MSE / variance", "parameters", ""], rows)
    return page


def add_scores(page: Page, scores: Mapping[str, Mapping[str, float]]) -> None:
    page.table(["", *next(iter(scores.values()))], ([row, *each.values()] for row, each in scores.items()))


def _add_response(page: Page, system: System) -> None:
    frequency_hz = system.arrays["frequency_hz"][1:]
    for i, output in enumerate(system.output_names):
        figure, axes = new_figure(3, share_x=True)
        gain, phase, coherence = axes[:, 0]
        for j, name in enumerate(system.input_names[:MOST_INPUTS]):
            response = system.arrays["response"][1:, i, j]
            gain.loglog(frequency_hz, np.abs(response), linewidth=0.8, label=label(name))
            phase.plot(frequency_hz, np.degrees(np.angle(response)), ".", markersize=3)
        coherence.plot(frequency_hz, system.arrays["coherence"][1:, i], linewidth=0.8)
        gain.set_ylabel("gain")
        legend_above(figure, gain)
        phase.set(ylabel="phase [deg]", yticks=range(-180, 181, 90))
        coherence.set(
            ylabel="coherence", ylim=(0, 1.05), xlabel="frequency [Hz]" if system.dt_s else "cycles a row"
        )
        page.figure(figure, f"The frequency response of {output}")
