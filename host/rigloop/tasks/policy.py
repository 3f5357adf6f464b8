"""A Gymnasium environment for a rig, and a controller from a policy that was trained there or elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rigloop.control.description import success_text
from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.extras import import_extra
from rigloop.files import CONTROLLER, PathLike, claim
from rigloop.logs.formulas import Names
from rigloop.loop.monte_carlo import monte_carlo
from rigloop.plants import PlantSource, load_designable
from rigloop.policies.episodes import Simulation, typical_readings
from rigloop.policies.interface import Interface
from rigloop.rig.load import RigSource, load_rig
from rigloop.system import System
from rigloop.tasks.codegen import prepare
from rigloop.tasks.design import LEAST_SUCCESS
from rigloop.tasks.policy_sources import PolicySource, load_network
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.passes.recover import skipping_non_finite
from rigloop_codegen.passes.simplify import simplify

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecNormalize

    from rigloop.policies.environment import RigEnv, VectorRigEnv

LEAST_SECONDS = 10.0  # of an episode, by default
LEAST_STEPS = 200
MOST_ENVIRONMENTS = 1_000_000


def make_env(
    model: PlantSource,
    rig: RigSource,
    *,
    observations: Names | None = None,
    rate_hz: float | None = None,
    levels: ArrayLike | None = None,
    reward: str | None = None,
    seconds: float | None = None,
    start_spread: Mapping[str, float] | None = None,
    uncertainty: float | None = None,
) -> "RigEnv":
    """A Gymnasium environment on the closed loop of Monte Carlo, with a new draw of the model at each reset.

    `observations` and `reward` are formulas of the rig's channels. `levels` are the commands of discrete
    actions. `start_spread` has the standard deviation of some states about `[start]`.
    """
    import_extra("gymnasium", "rl")
    from rigloop.policies.environment import RigEnv

    simulation = _simulation(model, rig, observations, rate_hz, levels, seconds, uncertainty)
    return RigEnv(simulation, reward, start_spread or {})


def make_vector_env(
    model: PlantSource,
    rig: RigSource,
    num_envs: int,
    *,
    observations: Names | None = None,
    rate_hz: float | None = None,
    levels: ArrayLike | None = None,
    reward: str | None = None,
    seconds: float | None = None,
    start_spread: Mapping[str, float] | None = None,
    uncertainty: float | None = None,
) -> "VectorRigEnv":
    """`num_envs` of `make_env`, as one `gymnasium.vector.VectorEnv` on one core."""
    import_extra("gymnasium", "rl")
    from rigloop.policies.environment import VectorRigEnv

    if not 1 <= num_envs <= MOST_ENVIRONMENTS:
        raise UserError(f"num_envs takes 1 to {MOST_ENVIRONMENTS:,}, not {num_envs}.")
    simulation = _simulation(model, rig, observations, rate_hz, levels, seconds, uncertainty)
    return VectorRigEnv(simulation, num_envs, reward, start_spread or {})


def policy(
    network: PolicySource,
    rig: "RigEnv | VectorRigEnv | RigSource",
    *,
    observations: Names | None = None,
    rate_hz: float | None = None,
    levels: ArrayLike | None = None,
    model: PlantSource | None = None,
    action: str | None = None,
    action_range: tuple[float, float] | None = None,
    normalisation: "VecNormalize | None" = None,
    precision: str = "float",
    seconds: float | None = None,
    runs: int = 256,
    seed: int = 0,
    output: PathLike | None = None,
) -> System:
    """A controller from a Stable-Baselines3 agent, a torch module or an ONNX file.

    `rig` may be the environment that it was trained in, which knows its observations, rate, levels and model.
    `action` names the network's output, and `action_range` its values for the ends of each actuator's range.
    With a model the controller is tried by Monte Carlo, and gets the guard and the ranges for fixed point.
    """
    claim((output, CONTROLLER), inputs=[network, rig, model])
    simulation = getattr(getattr(rig, "unwrapped", None), "simulation", None)
    if simulation:
        if any(each is not None for each in (observations, rate_hz, levels, model)):
            raise UserError(
                "The environment has its own observations, rate, levels and model. Leave them out."
            )
        if seconds is not None:
            simulation = replace(simulation, design=replace(simulation.design, seconds=seconds))
        interface = simulation.interface
    elif hasattr(rig, "observation_space"):
        raise UserError("Give the environment that make_env returned, or else the rig.")
    elif observations is None or rate_hz is None:
        raise UserError(
            "A policy is only right with the observations and the rate that it was trained with. "
            "Give --observations and --rate."
        )
    elif model is None:
        apparatus = load_rig(rig).apparatus
        interface = Interface.of(
            Settings.of(apparatus).task(apparatus), observations, _step_s(rate_hz), levels
        )
    else:
        simulation = _simulation(model, rig, observations, rate_hz, levels, seconds, None)
        interface = simulation.interface

    function, interface = load_network(network, interface, action, action_range, normalisation)
    controller = interface.controller(partial(function, interface=interface))
    graph = controller.graph
    controller = replace(controller, graph=simplify(skipping_non_finite(graph) if graph.states else graph))
    facts = {"observations": list(interface.observations), "rate_hz": 1 / interface.dt_s}
    path = f"from {', '.join(interface.observations)} to {', '.join(controller.output_names)}"
    title = f"A policy at {1 / interface.dt_s:g} Hz, {path}."
    if simulation:
        controller = simulation.designed(controller)
        typical = typical_readings(controller, interface.task, np.random.default_rng(seed))
        controller = prepare(replace(controller, calibration=typical), precision=precision)
        robustness = monte_carlo(controller, interface.task, runs, seed)
        facts["monte_carlo"] = robustness.as_dict()
        verdict = success_text(controller, robustness)
        if robustness.rate < LEAST_SUCCESS:
            raise CheckError(
                f"The policy is not safe to use. {verdict} Check its observations and rate, or train more.",
                facts,
            )
    else:
        controller = prepare(controller, precision=precision)
        verdict = "It has not been tried, and has no runaway protection. --model gives both."
    info = {"setpoints": list(controller.setpoints), "policy": facts, "summary": f"{title}\n{verdict}"}
    controller = replace(controller, info={**controller.info, **info})
    if output:
        controller.save(output)
    return controller


def _simulation(
    model: PlantSource,
    rig: RigSource,
    observations: Names | None,
    rate_hz: float | None,
    levels: ArrayLike | None,
    seconds: float | None,
    uncertainty: float | None,
) -> Simulation:
    apparatus = load_rig(rig).apparatus
    settings = Settings.of(apparatus, {"uncertainty": uncertainty})
    task = settings.task(apparatus)
    if not task.goal or not task.actuators:
        raise UserError("The rig needs an actuator and a [goal], such as theta = 3.14159265. Add them.")
    source = load_designable(model, settings.parameters)
    setup = Setup.of(source.model, task, settings)
    task = task.sensing([name for name in task.names if name in setup.model.output_names])
    task = replace(task, actuators=tuple(task.channels[name] for name in setup.model.input_names))
    interface = Interface.of(task, observations, setup.dt_s if rate_hz is None else _step_s(rate_hz), levels)
    if seconds is None:
        seconds = max(LEAST_SECONDS, LEAST_STEPS * interface.dt_s)
    if not 2 * interface.dt_s <= seconds < np.inf:
        raise UserError(f"--seconds must cover two steps of {interface.dt_s:g} s or more, not {seconds}.")
    return Simulation.of(interface, source, setup, seconds)


def _step_s(rate_hz: float) -> float:
    if not 0 < rate_hz < np.inf:
        raise UserError(f"--rate must be a positive number, not {rate_hz}.")
    return 1 / rate_hz
