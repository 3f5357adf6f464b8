"""A run against its set-points."""

import numpy as np
from matplotlib.figure import Figure

from rigloop.link.device import Device
from rigloop.link.recording import Recording
from rigloop.link.reference import Reference
from rigloop.loop.task import Task
from rigloop.report.control import as_run, runs_figure
from rigloop.report.page import Page, label, legend_above, new_figure


def run_page(recording: Recording, device: Device) -> Page:
    page = Page("Run")
    page.text(f"On {device.port.name}. {recording}")
    if following := recording.following:
        page.heading("The reference and the error")
        caption = "The errors in the table are those of the shaded time."
        page.figure(_errors_figure(recording, following.reference), caption)
        page.table(
            ["channel", "RMS error", "largest error", "RMS error over the reference's"],
            [
                (name, each.rms, each.largest, "" if each.relative is None else f"{each.relative:.1%}")
                for name, each in following.errors.items()
            ],
        )
    task = Task(tuple(device.sensors), tuple(device.actuators), device.rig.dt_s, {}, {})
    page.heading("Sensors and actuators")
    page.figure(runs_figure({"the run": as_run(recording)}, task), "Red lines are limits.")
    return page


def _errors_figure(recording: Recording, reference: Reference) -> Figure:
    log = recording.log
    time_s = log.time_s
    values = log.columns([each.name for each in reference.channels])
    errors = reference.errors(time_s, values)
    wanted = reference.at(np.round(time_s / reference.dt_s).astype(int))
    scored = reference.is_scored(time_s)
    shown = [i for i, each in enumerate(reference.channels) if each.name in reference.given]
    figure, axes = new_figure(2 * len(shown), share_x=True)
    for i, (above, below) in zip(shown, axes.reshape(-1, 2), strict=True):
        channel = reference.channels[i]
        laps = np.median(values[:, i] - errors[:, i] - wanted[:, i])  # whole turns, which are no error
        above.plot(time_s, values[:, i], label="measured", linewidth=1.1)
        above.plot(time_s, wanted[:, i] + laps, "--", label="reference", linewidth=1.1)
        above.set(ylabel=label(channel))
        below.plot(time_s, errors[:, i], color="tab:red", linewidth=0.9)
        below.fill_between(time_s, 0, 1, where=scored, alpha=0.1, transform=below.get_xaxis_transform())
        below.set(ylabel="error")
        if reference.is_moving and (reach := 1.3 * np.abs(errors[scored, i]).max()):
            below.set_ylim(-reach, reach)
    axes[-1, 0].set_xlabel("time [s]")
    legend_above(figure, axes[0, 0])
    return figure
