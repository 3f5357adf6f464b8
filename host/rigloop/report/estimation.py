"""A Kalman filter on a log."""

from collections.abc import Sequence

import numpy as np

from rigloop.estimation.consistency import SETTLING_ROWS, Consistency
from rigloop.report.page import Page, label, name_plot, new_figure
from rigloop.system import System
from rigloop_codegen.operations import Array


def estimator_page(summary: str, estimator: System, checked: Consistency, pieces: Sequence[Array]) -> Page:
    """Of the longest piece. Where the estimator gives deviations, they follow its estimates."""
    page = Page("Kalman filter")
    page.code(summary)
    page.warnings(filter(None, [checked.fault]))
    longest = int(np.argmax([len(piece) for piece in pieces]))
    outputs = dict(zip(estimator.output_names, estimator.simulate(pieces[longest]).T, strict=True))
    time_s = (estimator.dt_s or 1) * np.arange(len(pieces[longest]))

    page.heading("Estimates")
    shown = [each for each in estimator.outputs if not each.name.endswith("_deviation")]
    deviations = [outputs[name] for name in estimator.output_names[len(shown) :]]
    figure, axes = new_figure(len(shown), share_x=True)
    for i, (axis, channel) in enumerate(zip(axes[:, 0], shown, strict=True)):
        values = outputs[channel.name]
        axis.plot(time_s, values, linewidth=1.0)
        if deviations:
            axis.set_ylim(axis.get_ylim())
            axis.fill_between(time_s, values - 2 * deviations[i], values + 2 * deviations[i], alpha=0.25)
        name_plot(axis, channel)
    axes[-1, 0].set_xlabel("time [s]")
    page.figure(figure, "Shaded: two standard deviations, by the filter's own covariance." * bool(deviations))

    page.heading("Innovations")
    innovations = checked.normalised[longest]
    figure, axes = new_figure(innovations.shape[1], share_x=True)
    for axis, name, values in zip(axes[:, 0], estimator.input_names, innovations.T, strict=False):
        axis.plot(time_s[SETTLING_ROWS:], values[SETTLING_ROWS:], linewidth=0.6)
        for bound in (-2, 2):
            axis.axhline(bound, color="tab:red", linewidth=0.8)
        axis.set(ylabel=label(name))
    axes[-1, 0].set_xlabel("time [s]")
    caption = (
        "Each reading less its prediction, in expected deviations. About 95 % should lie between the lines."
    )
    page.figure(figure, caption)
    return page
