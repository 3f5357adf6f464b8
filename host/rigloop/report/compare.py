"""The page of `compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rigloop.models.scores import SECTIONS
from rigloop.models.spectra import power_spectra
from rigloop.report.fit import add_scores
from rigloop.report.logs import envelope
from rigloop.report.page import Page, label, legend_above, name_plot, new_figure


def comparison_page(results: Mapping[str, Any], traces: Mapping[str, Any], source: str, warmup: int) -> Page:
    page = Page("Comparison of models")
    page.text(f"On {source}, after a warm-up of {warmup:,} rows.")
    for key, title in SECTIONS.items():
        tables: dict[tuple[str, ...], dict[str, Any]] = {}
        for model, result in results.items():
            for output, scores in (result[key] or {}).items():
                if scores:
                    tables.setdefault(tuple(scores), {})[f"{model}: {output}"] = scores
        if tables:
            page.heading(title.capitalize())
        for scores in tables.values():
            add_scores(page, scores)
    for output in dict.fromkeys(name for trace in traces.values() for name in trace["names"]):
        page.heading(output)
        _add_plots(
            page, output, {model: trace for model, trace in traces.items() if output in trace["names"]}
        )
    return page


def _add_plots(page: Page, output: str, traces: Mapping[str, Any]) -> None:
    over_time, time_axes = new_figure(2, share_x=True)
    residuals, ((spectrum, own, crossed),) = new_figure(1, 3)
    for number, (model, trace) in enumerate(traces.items()):
        i, style = trace["names"].index(output), {"color": f"C{number}", "linewidth": 0.8}
        measured, predicted = trace["measured"][:, i], trace["predicted"][:, i]
        time_s = trace["dt_s"] * np.arange(len(measured))
        if not number:
            time_axes[0, 0].plot(*envelope(time_s, measured), color="0.6", label="measured")
            name_plot(time_axes[0, 0], trace["channels"][i])
            spectrum.semilogy(*power_spectra(measured[:, None], trace["dt_s"]), color="0.6")
        time_axes[0, 0].plot(*envelope(time_s, predicted), label=label(model), **style)
        time_axes[1, 0].plot(*envelope(time_s, predicted - measured), **style)
        spectrum.semilogy(*power_spectra(predicted[:, None], trace["dt_s"]), **style)
        own.plot(trace["own"][:, i, i], **style)
        crossed.plot(np.abs(trace["crossed"][:, i]).max(axis=1, initial=0), **style)
    legend_above(over_time, time_axes[0, 0])
    time_axes[1, 0].set(xlabel="time [s]", ylabel="error")
    spectrum.set(xlabel="frequency [Hz]", title="power density")
    own.set(xlabel="lag [rows]", title="error with itself", ylabel="correlation")
    crossed.set(xlabel="lag [rows]", title="error with any input")
    page.figure(over_time, "The free run")
    page.figure(residuals, "Spectra, and correlations of the free run's error")
