"""An identified arm beside its log."""

from rigloop.models.arm.discovery import ArmDiscovery
from rigloop.report.page import Page, legend_above, name_plot, new_figure


def arm_page(found: ArmDiscovery) -> Page:
    page = Page("An identified arm")
    page.text(f"From {', '.join(dict.fromkeys(found.result['logs']))}.")
    page.code(str(found))
    form = found.estimate.form
    time_s = form.samples.dt_s * form.windows.centres
    forces = form.forces(found.estimate.lag)[0]
    figure, axes = new_figure(len(forces), 2, share_x=True)
    for (both, error), name, logged, left in zip(
        axes, found.arm.names, forces, found.estimate.residuals, strict=True
    ):
        both.plot(time_s, logged, label="log")
        both.plot(time_s, logged + left, "--", label="model")
        error.plot(time_s, left, color="C3", linewidth=0.8)
        name_plot(both, name)
        name_plot(error, "error")
    legend_above(figure, axes[0, 0])
    for axis in axes[-1]:
        axis.set_xlabel("time [s]")
    page.figure(figure, "Each joint's logged force and the model's, as means over the fit's windows.")
    page.table(
        ["base parameter", "value", "standard error"],
        (
            [row["name"], f"{row['value']:.6g}", f"{row['std']:.2g}"]
            for row in found.result["base_parameters"]
        ),
    )
    return page
