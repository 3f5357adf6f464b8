"""A model's step and Bode plots, with the band of the others that fit its logs."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from rigloop.control.insight import Insight, rates_text
from rigloop.report.page import Page, name_plot, new_figure
from rigloop.system.linear import Linear
from rigloop_codegen.operations import Array

DRAWS = 26
BAND = (0.05, 0.95)
MOST_PAIRS = 9
STEPS = (20, 3000)  # the fewest and the most
TIME_CONSTANTS = 5


@np.errstate(all="ignore")
def add_insight(page: Page, insight: Insight) -> None:
    facts = insight.as_dict()
    page.heading("As a linear model")
    rest = ", ".join(f"{name} = {value:.4g}" for name, value in (facts["inputs"] | facts["outputs"]).items())
    page.text(f"About {rest}, behind a dead time of {insight.delay_s:.4g} s.")
    page.table(
        ["", "in 1/s"], [[name, rates_text(facts[name][:12]) or "none"] for name in ("poles", "zeros")]
    )

    models = [insight.linear, *insight.plausible(DRAWS)]
    dt_s = insight.linear.dt_s
    steps = _steps_to_show(insight.linear)
    times_s = np.append(0, insight.delay_s + dt_s * np.arange(steps))
    moves = np.array([_step_response(each, steps) for each in models])
    frequencies_rad = np.geomspace(0.3 / (steps + insight.delay_s / dt_s), 0.9 * np.pi, 300)
    frequencies_hz = frequencies_rad / (2 * np.pi * dt_s)
    responses = np.array([each.response(frequencies_rad) for each in models])
    phases = np.unwrap(np.angle(responses[0]), axis=0) + np.angle(responses / responses[0])
    phases -= (frequencies_rad * insight.delay_s / dt_s)[:, None, None]
    pairs = product(enumerate(insight.output_names), enumerate(insight.model.input_names))
    for (i, output), (j, source) in list(pairs)[:MOST_PAIRS]:
        figure, axes = new_figure(1, 3)
        step, gain, phase = axes[0]
        _plot(step, times_s, moves[..., i, j])
        _plot(gain, frequencies_hz, np.abs(responses[..., i, j]))
        _plot(phase, frequencies_hz, np.degrees(phases[..., i, j]))
        step.set(xlabel="time [s]")
        gain.set(xscale="log", yscale="log", xlabel="frequency [Hz]")
        phase.set(xscale="log", xlabel="frequency [Hz]", ylim=(max(phase.get_ylim()[0], -540), None))
        for axis, title in zip(axes[0], ("unit step", "gain", "phase [deg]"), strict=True):
            name_plot(axis, title)
        band = " The bands hold 90% of the models that the logs allow." * (len(models) > 1)
        page.figure(figure, f"From {source} to {output}.{band}")


def _steps_to_show(linear: Linear) -> int:
    """A mode that grows is shown for two of its time constants."""
    rates = np.log(np.abs(np.linalg.eigvals(linear.a)).clip(1e-9))
    moving = rates[np.abs(rates) > 1 / STEPS[1]]
    slowest = moving.max() if moving.size else -1 / STEPS[1]
    return int(np.clip(2 / slowest if slowest > 0 else -TIME_CONSTANTS / slowest, *STEPS))


def _step_response(linear: Linear, steps: int) -> Array:
    """[1 + step, output, input], from the row before the step."""
    state = np.zeros_like(linear.b)
    rows = [np.zeros_like(linear.d)]
    for _ in range(steps):
        rows.append(linear.c @ state + linear.d)
        state = linear.a @ state + linear.b
    return np.array(rows)


def _plot(axis: Any, places: Array, curves: Sequence[Array] | Array) -> None:
    axis.plot(places, curves[0], linewidth=1.2)
    if len(curves) > 1:
        axis.fill_between(places, *np.quantile(curves, BAND, axis=0), alpha=0.25, linewidth=0)
