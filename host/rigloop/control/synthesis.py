"""From a model and a rig to a controller that has been checked against that model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from rigloop.control import linear
from rigloop.control.linear import Linear
from rigloop.control.manoeuvre import manoeuvres
from rigloop.control.objective import Objective
from rigloop.control.pid import design_pid, pid_graph, single_loop
from rigloop.control.regulator import design_regulator
from rigloop.control.robustness import ClosedLoop
from rigloop.control.setup import Setup
from rigloop.control.state_feedback import controller_graph
from rigloop.system import Channel, System
from rigloop.system.plant import Plant
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph

UNCERTAINTY = {"identified": 0.02, "known": 0.05, "fitted": 0.1}  # beyond a model's own covariance
SCREENING_RUNS, GOOD_ENOUGH = 64, 0.98
PATIENCE = 4  # candidates that are no better
SETTLING_TIME_CONSTANTS, LEAST_SETTLING_S, MOST_SETTLING_STEPS = 6, 3.0, 20_000


@dataclass(frozen=True)
class Candidate:
    graph: Graph
    sensors: list[str]
    plant: Linear
    controller: Linear
    facts: dict[str, Any]


def synthesise(
    model: Plant | System, objective: Objective, seed: int, progress: Callable[[float], None]
) -> tuple[System, Candidate]:
    """The first candidate that is robust against the model, or else the best of them."""
    setup = Setup.of(model, objective)
    tried, rates = list[tuple[System, Candidate]](), list[float]()
    for candidate in _candidates(setup, seed):
        tried.append((controller := _as_system(setup, candidate), candidate))
        rates.append(closed_loop_of(controller, objective).monte_carlo(SCREENING_RUNS, seed).rate)
        progress(1 - 0.7 ** len(tried))
        if rates[-1] >= GOOD_ENOUGH or len(rates) - np.argmax(rates) > PATIENCE:
            break
    was_planned = objective.settings.method == "pid" or any("manoeuvre_s" in each.facts for _, each in tried)
    if setup.must_travel and not (any(rates) or was_planned):
        raise CheckError(
            "No way was found from [start] to [goal] within the rig's limits. It needs a stronger actuator "
            "or more room, or another --duration."
        )
    return tried[int(np.argmax(rates))]


def closed_loop_of(controller: System, objective: Objective) -> ClosedLoop:
    """A controller against the model that it was designed from, which its file carries."""
    if "design" not in controller.info:
        raise UserError(
            "This controller carries no model, since design did not make it. Name a plant in [simulation]."
        )
    facts = controller.info["design"]
    model: Plant | System | None = Plant.of(controller)
    if model is None:
        outputs = tuple(map(Channel, facts["model_outputs"]))
        model = System(controller.companions["model"], controller.outputs, outputs, controller.dt_s)
    given = objective.settings.uncertainty
    uncertainty = facts["uncertainty"] if given is None else given
    start = controller.arrays["start"]
    return ClosedLoop(controller, model, objective, start, facts["delay"], uncertainty, facts["seconds"])


def _candidates(setup: Setup, seed: int) -> Iterator[Candidate]:
    sensors = setup.model.outputs
    if setup.objective.settings.method == "pid":
        pid = design_pid(setup)
        yield Candidate(
            pid_graph(setup, pid),
            list(setup.objective.rig.goal),
            single_loop(setup),
            pid.linear,
            {"pid": asdict(pid)},
        )
        return
    regulator = design_regulator(setup)
    facts = {
        "states": setup.model.states,
        "gain": regulator.gain.tolist(),
        "integrals": len(regulator.integrated),
    }
    if not (setup.must_travel and setup.objective.settings.duration_s):
        yield Candidate(
            controller_graph(setup, regulator, None), sensors, setup.linear, regulator.linear, facts
        )
    if setup.must_travel:
        for manoeuvre in manoeuvres(setup, regulator, seed):
            timed = facts | {"manoeuvre_s": manoeuvre.samples * setup.model.dt_s}
            yield Candidate(
                controller_graph(setup, regulator, manoeuvre), sensors, setup.linear, regulator.linear, timed
            )


def _as_system(setup: Setup, candidate: Candidate) -> System:
    rig, source, dt_s = setup.objective.rig, setup.source, setup.model.dt_s
    poles = np.linalg.eigvals(linear.closed_loop(candidate.plant, candidate.controller))
    if not (slowest := np.abs(poles).max()) < 1:
        raise CheckError(
            f"The closed loop has a pole of size {slowest:.6g}, so it is not stable. Check the weights."
        )
    rates = np.log(poles[(np.abs(poles) > 1e-3) & (poles.imag >= 0)] + 0j) / dt_s
    settling_s = np.clip(
        SETTLING_TIME_CONSTANTS * dt_s / (1 - slowest), LEAST_SETTLING_S, MOST_SETTLING_STEPS * dt_s
    )
    kind = (
        "fitted" if not isinstance(source, Plant) else "known" if source.covariance is None else "identified"
    )
    given = setup.objective.settings.uncertainty
    facts = candidate.facts | {
        "method": setup.objective.settings.method,
        "holding": dict(zip(setup.model.inputs, setup.holding.tolist(), strict=True)),
        "poles": [[rate.real, rate.imag] for rate in sorted(rates.tolist(), key=abs)],
        "margins": linear.margins(candidate.plant, candidate.controller, setup.model.inputs),
        "delay": setup.delay,
        "uncertainty": UNCERTAINTY[kind] if given is None else given,
        "seconds": round(candidate.facts.get("manoeuvre_s", 0) + float(settling_s), 2),
        "model_outputs": source.output_names,
    }
    channels = {channel.name: channel for channel in (*rig.sensor_channels, *rig.actuator_channels)}
    sensors, actuators = (
        tuple(channels.get(n, Channel(n)) for n in names) for names in (candidate.sensors, setup.model.inputs)
    )
    info: Mapping[str, Any] = {"setpoints": list(rig.goal), "design": facts}
    controller = System(candidate.graph, sensors, actuators, dt_s, "controller", info=info)
    if not isinstance(source, Plant):
        return replace(
            controller,
            companions={"model": source.graph},
            arrays={"start": setup.start[: len(setup.prompt.states)]},
        )
    start = source.state_vector(
        {name: value for name, value in rig.start.items() if name in source.state_names}
    )
    return replace(source, delay_s=setup.delay * dt_s).stored_in(replace(controller, arrays={"start": start}))
