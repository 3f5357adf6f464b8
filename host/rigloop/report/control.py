"""A controller's design and its runs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from rigloop.control.candidate import Candidate, LinearLoop
from rigloop.control.linear import open_loops
from rigloop.link.recording import Recording
from rigloop.loop.monte_carlo import Robustness, Signals
from rigloop.loop.task import Task
from rigloop.report.junit import Case
from rigloop.report.page import Page, label, legend_above, new_figure
from rigloop.system import System
from rigloop.system.linear import FREQUENCIES_RAD
from rigloop_codegen.channels import Channel

GUIDES = "Dotted lines are goals, red ones limits, and dashed ones constraints."
NEAR = 2.0  # a limit is shown if it is within this many times the signal's range
MOST_LABELS = 10  # then the colours repeat


def design_page(controller: System, chosen: Candidate, robustness: Robustness, task: Task) -> Page:
    page = Page("Controller")
    facts = controller.info["design"]
    page.code(controller.info["summary"])
    page.heading("Runs against the model")
    runs = {"the model": robustness.nominal, f"the worst of {robustness.runs}": robustness.worst}
    page.figure(runs_figure(runs, task), GUIDES)
    if not chosen.loop:
        return page
    page.heading("The loop at the goal")
    caption = "The loop L, cut at each actuator with the others closed. Dashed: the sensitivity, 1 / (1 + L)."
    page.figure(_bode_figure(chosen.loop, controller.output_names), caption)
    poles = [complex(*pole) for pole in facts["poles"]]
    page.table(
        ["closed-loop pole [1/s]", "frequency [Hz]", "damping"],
        [
            (
                f"{p.real:.3g}" + f" \u00b1 {p.imag:.3g}j" * (p.imag > 1e-6),
                abs(p) / math.tau,
                -p.real / abs(p),
            )
            for p in poles
        ],
    )
    if "gain" in facts:
        page.heading("Feedback gains")
        states = [*facts["states"], *(f"integral {k + 1}" for k in range(facts["integrals"]))]
        page.table(["state", *controller.output_names], zip(states, *facts["gain"], strict=True))
    return page


def _bode_figure(chosen: LinearLoop, actuators: Sequence[str]) -> Figure:
    figure, axes = new_figure(2, share_x=True)
    (gain, phase), frequencies_hz = axes[:, 0], FREQUENCIES_RAD / (math.tau * chosen.plant.dt_s)
    for name, loop in zip(
        actuators, open_loops(chosen.plant, chosen.controller, FREQUENCIES_RAD), strict=True
    ):
        (line,) = gain.semilogx(frequencies_hz, 20 * np.log10(np.abs(loop) + 1e-12), label=label(name))
        gain.semilogx(frequencies_hz, -20 * np.log10(np.abs(1 + loop)), "--", color=line.get_color())
        degrees = np.degrees(np.unwrap(np.angle(loop)))
        turns = np.round((degrees[np.abs(1 + loop).argmin()] + 180) / 360)
        phase.semilogx(frequencies_hz, degrees - 360 * turns)
    gain.axhline(0, color="grey", linewidth=0.8)
    phase.axhline(-180, color="grey", linewidth=0.8)
    gain.set(ylabel="gain [dB]", ylim=(-40, 40))
    phase.set(xlabel="frequency [Hz]", ylabel="phase [degrees]", ylim=(-360, 0), yticks=range(-360, 1, 90))
    gain.legend(fontsize="small")
    return figure


def hil_page(
    setting: str,
    cases: Sequence[Case],
    recordings: Mapping[str, Recording],
    drives: Mapping[str, Signals],
    task: Task,
) -> Page:
    """`drives` has the cases with a fault, whose logs end there."""
    page = Page("Hardware-in-the-loop tests")
    page.text(f"{sum(case.passed for case in cases)} of {len(cases)} cases pass. {setting}")
    page.table(["case", "result", ""], [(c.name, "pass" if c.passed else "FAIL", c.detail) for c in cases])
    runs = {n: as_run(each) for n, each in recordings.items() if len(each.rows) and n not in drives}
    if runs:
        page.heading("Reaching the goal")
        page.figure(runs_figure(runs, task), f"What the device logged. {GUIDES}")
    if drives and task.actuators:
        page.heading("Stopping")
        page.figure(runs_figure(drives, task), "What the actuators' pins asked for. The fault comes at 0 s.")
    return page


def as_run(recording: Recording) -> Signals:
    return dict(
        zip(["time", *(channel.name for channel in recording.channels)], recording.rows.T, strict=True)
    )


def runs_figure(runs: Mapping[str, Signals], task: Task) -> Figure:
    """Each run has "time", and some of the rig's channels."""
    first = next(iter(runs.values()))
    known = task.channels | {name: Channel(name) for name in task.envelope if name not in task.channels}
    channels = [each for each in known.values() if each.name in first]
    figure, axes = new_figure(len(channels), share_x=True)
    for axis, channel in zip(axes[:, 0], channels, strict=True):
        name = channel.name
        for title, run in runs.items():
            axis.plot(run["time"], run[name], label=label(title), linewidth=1.1)
        if name in task.goal:
            last = np.nan_to_num(first[name][-1:])
            axis.axhline(float((last - task.error(name, last))[0]), color="grey", linestyle=":")
        low, high = axis.get_ylim()
        for limit in (channel.low, channel.high):
            if low - NEAR * (high - low) < limit < high + NEAR * (high - low):
                axis.axhline(limit, color="tab:red", linewidth=0.8)
        for bound in filter(math.isfinite, task.envelope.get(name, ())):
            axis.axhline(bound, color="tab:purple", linestyle="--", linewidth=0.9)
        axis.autoscale()
        axis.set(ylabel=label(channel))
    axes[-1, 0].set_xlabel("time [s]")
    if 1 < len(runs) <= MOST_LABELS:
        legend_above(figure, axes[0, 0])
    return figure
