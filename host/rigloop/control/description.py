"""A designed controller, as people and JSON read it."""

from typing import Any

from rigloop.control.candidate import Candidate
from rigloop.control.insight import rates_of, rates_text
from rigloop.control.linear import margins
from rigloop.control.setup import Setup
from rigloop.control.synthesis import poles_of
from rigloop.loop.monte_carlo import Robustness, design_of
from rigloop.system import System

MOST_POLES = 6


def describe(
    controller: System, candidate: Candidate, setup: Setup, robustness: Robustness, *, was_refitted: bool
) -> dict[str, Any]:
    """The controller's `info`."""
    design = design_of(controller)
    loop = candidate.loop
    facts = {
        **candidate.facts,
        "method": setup.settings.method,
        "holding": dict(zip(controller.output_names, setup.holding.tolist(), strict=True)),
        "poles": rates_of(poles_of(candidate), candidate.dt_s or setup.dt_s),
        "margins": margins(loop.plant, loop.controller, controller.output_names) if loop else {},
        "delay": setup.delay,
        "uncertainty": design.uncertainty,
        "seconds": design.seconds,
        "model_outputs": design.model.output_names,
        "monte_carlo": robustness.as_dict(),
    }
    if design.manoeuvre_s:
        facts["manoeuvre_s"] = design.manoeuvre_s
    if was_refitted and design.equations:
        facts["parameters"] = design.equations.parameters | {"delay_s": design.equations.delay_s}
    path = f"from {', '.join(controller.input_names)} to {', '.join(controller.output_names)}"
    lines = [f"{candidate.title}, {path}.", *_lines(facts), success_text(controller, robustness)]
    return {"setpoints": list(controller.setpoints), "design": facts, "summary": "\n".join(lines)}


def success_text(controller: System, robustness: Robustness) -> str:
    low, high = robustness.interval
    causes = "".join(f"; in {count}, {cause}" for cause, count in robustness.failures.items())
    return (
        f"Simulated on its own model, it reaches the goal in {robustness.rate:.1%} of {robustness.runs} runs "
        f"(95% interval {low:.1%} to {high:.1%}), with parameters off by "
        f"{design_of(controller).uncertainty:.0%}{causes}."
    )


def _mpc_lines(facts: dict[str, Any]) -> list[str]:
    reach = f"It looks {facts['horizon_s']:.3g} s ahead" if facts["horizon_s"] else "It needs no look ahead"
    if bounded := ", ".join(facts["bounded"]):
        reach += f", and aims {facts['margin']:.0%} inside the bounds on {bounded}"
    work = f"A step takes at most {facts['most_operations']:,} float operations"
    if facts["worst_step_s"]:
        work += f", or {_time_text(facts['worst_step_s'])} on the {facts['board']}"
    return [f"{reach}.", f"{work} (rows: {facts['rows']}, pivots: {facts['pivots']})."]


def _time_text(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def _lines(facts: dict[str, Any]) -> list[str]:
    lines = []
    if fitted := facts.get("parameters"):
        lines.append("Refitted: " + ", ".join(f"{name} = {value:.3g}" for name, value in fitted.items()))
    if "manoeuvre_s" in facts:
        lines.append(f"It first tracks a planned manoeuvre of {facts['manoeuvre_s']:.2f} s.")
    if mpc := facts.get("mpc"):
        lines += _mpc_lines(mpc)
    if slowest := facts["poles"][:MOST_POLES]:
        lines.append(f"Slowest poles, in 1/s: {rates_text(slowest)}")
    for name, margin in facts["margins"].items():
        lines.append(
            f"Margins at {name}: gain {margin['gain_low']:.2g} to {margin['gain_high']:.3g} times, "
            f"phase {margin['phase_deg']:.0f} degrees, delay {_time_text(margin['delay_s'])}, "
            f"peak sensitivity {margin['peak_sensitivity']:.2f}"
        )
    return lines
