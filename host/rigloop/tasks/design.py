"""From a model to a controller, and how robust that controller is."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias
from zipfile import is_zipfile

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from rigloop.control.linear import Linear
from rigloop.control.objective import Objective
from rigloop.control.robustness import Robustness
from rigloop.control.sampled import Sampled
from rigloop.control.setup import Setup
from rigloop.control.synthesis import closed_loop_of, synthesise
from rigloop.files import PathLike, refuse_overwriting
from rigloop.logs import Sources, read_logs
from rigloop.plants import Plant, load_plant
from rigloop.rig.load import RigSource, load_rig
from rigloop.system import System, load
from rigloop.system.system import CALIBRATION_ROWS
from rigloop.tasks.progress import progress_bar
from rigloop_codegen.errors import CheckError, UserError

if TYPE_CHECKING:
    from rigloop.models.lagrangian.discovery import Discovery

LEAST_SUCCESS = 0.5
Model: TypeAlias = "Discovery | Plant | System | PathLike"


def design(
    model: Model,
    rig: RigSource,
    *,
    refit: Sources = None,
    runs: int = 256,
    seed: int = 0,
    output: PathLike | None = None,
    report: PathLike | None = None,
    **settings: Any,
) -> System:
    """A controller that takes the rig from `[start]` to `[goal]` and holds it there.

    `model` is a model, a plant or a built-in plant's name. `settings` override the keys of `[design]`.
    `refit` are logs that a known plant's parameters are first fitted to.
    The result's `info["design"]` has its poles, margins and Monte Carlo success.
    """
    objective, logs = Objective.of(load_rig(rig), settings), [] if refit is None else read_logs(refit)
    if not objective.rig.goal or not objective.rig.actuators:
        raise UserError("The rig needs an actuator and a [goal], such as theta = 3.14159265. Add them.")
    refuse_overwriting([output, report], [log.source for log in logs])
    source = designable(model, objective.settings.parameters)
    _refuse_extrapolation(model, objective)
    with threadpool_limits(1), progress_bar("Designing") as progress:
        if refit is not None:
            from rigloop.control.refit import refit as refitted

            source = refitted(Setup.of(source, objective), logs)
        controller, chosen = synthesise(source, objective, seed, progress)
        robustness = closed_loop_of(controller, objective).monte_carlo(runs, seed)
    facts = {**controller.info["design"], "monte_carlo": robustness.as_dict()}
    if refit is not None and isinstance(source, Plant):
        facts["parameters"] = source.parameters | {"delay_s": source.delay_s}
    typical = np.column_stack([robustness.nominal[n] for n in controller.input_names])[:CALIBRATION_ROWS]
    info = {**controller.info, "design": facts, "summary": _summary(controller, facts)}
    controller = replace(controller, info=info, arrays={**controller.arrays, "calibration": typical})
    if report:
        from rigloop.report.control import design_page

        design_page(controller, chosen, robustness, objective.rig).save(report)
    if robustness.rate < LEAST_SUCCESS:
        raise CheckError(
            f"The best controller is not safe to use. {_success(facts)} Identify the rig better, or "
            "ease the goal.",
            facts,
        )
    if output:
        controller.save(output)
    return controller


def monte_carlo(
    controller: System | PathLike,
    rig: RigSource,
    runs: int = 1000,
    *,
    seconds: float | None = None,
    uncertainty: float | None = None,
    seed: int = 0,
    jobs: int = -1,
) -> Robustness:
    """Closed-loop runs against the model that the controller was designed from.

    Inside `joblib.parallel_config(backend="dask")` they run on that cluster, with the same result.
    """
    loop = closed_loop_of(load(controller), Objective.of(load_rig(rig), {"uncertainty": uncertainty}))
    return replace(loop, seconds=seconds or loop.seconds).monte_carlo(runs, seed, jobs)


def linearise(
    model: Model, dt_s: float | None = None, state: ArrayLike | None = None, inputs: ArrayLike | None = None
) -> Linear:
    """The sampled model about a state and inputs, less dry friction and dead bands."""
    source = designable(model, {})
    if not (step_s := dt_s or getattr(source, "dt_s", None)):
        raise UserError("This model has no sample time. Give dt_s.")
    sampled = Sampled.of(source, step_s)
    x = sampled.default_state if state is None else np.asarray(state, dtype=np.float64)
    u = np.zeros(len(sampled.inputs)) if inputs is None else np.asarray(inputs, dtype=np.float64)
    if (x.shape, u.shape) != (sampled.default_state.shape, (len(sampled.inputs),)):
        raise UserError(
            f"The state needs a value for each of {sampled.states}, and the inputs for {sampled.inputs}."
        )
    return sampled.linear(x, u)


def designable(model: Model, parameters: dict[str, float]) -> Plant | System:
    """`parameters` are rough values for a known plant. An identified one has no use for them."""
    found = _loaded(model)
    found = Plant.of(found) or found if isinstance(found, System) else found
    if not isinstance(found, Plant | System):
        raise UserError(
            f"{model} has no equations to design from. Record it with `run`, then use `discover`."
        )
    return (
        found.with_parameters(parameters) if isinstance(found, Plant) and found.covariance is None else found
    )


def _loaded(model: Model) -> object:
    """A model file stays a `System`, with what discovery noted in it."""
    if isinstance(model, str | os.PathLike):
        return load(model) if is_zipfile(model) else load_plant(model)
    return model if isinstance(model, Plant | System) else model.model


def _refuse_extrapolation(model: Model, objective: Objective) -> None:
    """Over a small swing a wrong potential fits as well as the right one, and upright may look stable."""
    info = found.info if isinstance(found := _loaded(model), System) else {}
    rig_names = {theirs: ours for ours, theirs in objective.settings.channels.items()}
    for name in info.get("needs_excitation", ()):
        low, high = info["ranges"][name]
        goal = objective.rig.goal.get(rig_names.get(name, name))
        if goal is not None and not 2 * low - high <= goal <= 2 * high - low:
            raise CheckError(
                f"{name} was too little excited in the log, so the model says nothing of the goal at "
                f"{goal:.3g}. Record again with a larger excitation."
            )


def _success(facts: dict[str, Any]) -> str:
    runs = facts["monte_carlo"]
    low, high = runs["interval"]
    causes = "".join(f"; in {count}, {cause}" for cause, count in runs["failures"].items())
    return (
        f"It reaches the goal in {runs['success']:.1%} of {runs['runs']} runs (95% interval {low:.1%} to "
        f"{high:.1%}), with parameters off by {facts['uncertainty']:.0%}{causes}."
    )


def _summary(controller: System, facts: dict[str, Any]) -> str:
    path = f"from {', '.join(controller.input_names)} to {', '.join(controller.output_names)}"
    if pid := facts.get("pid"):
        lines = [
            f"PID {path}: "
            + ", ".join(f"{key} = {pid[key]:.4g}" for key in ("kp", "ki", "kd", "filter_s", "weight"))
        ]
    else:
        lines = [f"LQR{' with integral action' * bool(facts['integrals'])} and an observer, {path}."]
    if fitted := facts.get("parameters"):
        lines.append("Refitted: " + ", ".join(f"{name} = {value:.3g}" for name, value in fitted.items()))
    if "manoeuvre_s" in facts:
        lines.append(f"It first tracks a planned manoeuvre of {facts['manoeuvre_s']:.2f} s.")
    poles = (
        f"{real:.3g}" + f" +- {imaginary:.3g}j" * (imaginary > 1e-6) for real, imaginary in facts["poles"][:6]
    )
    lines.append(f"Slowest poles, in 1/s: {', '.join(poles)}")
    for name, margin in facts["margins"].items():
        lines.append(
            f"Margins at {name}: gain {margin['gain_low']:.2g} to {margin['gain_high']:.3g} times, "
            f"phase {margin['phase_deg']:.0f} degrees, delay {margin['delay_s'] * 1e3:.3g} ms, "
            f"peak sensitivity {margin['peak_sensitivity']:.2f}"
        )
    return "\n".join([*lines, _success(facts)])
