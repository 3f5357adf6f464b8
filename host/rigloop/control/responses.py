"""What answer the model expects of each sensor to sustained drive, and how soon: the guard's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.estimation.riccati import is_stable
from rigloop.rig import Apparatus
from rigloop.system import System
from rigloop.system.records import Response
from rigloop.system.system import SETPOINT
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Patience:
    """A rise time is how long full drive takes to move a sensor by its band."""

    band_scales: float = 0.05  # of the channel's scale in the task
    band_deviations: float = 8.0  # of its readings, so that noise is no answer
    settling_rises: float = 4.0  # allowed to a sensor that settles, such as a speed or a temperature
    settling_least_s: float = 0.5
    running_rises: float = 12.0  # to one that runs on, and so may first have to brake over its whole range
    running_least_s: float = 1.0
    least_samples: int = 10
    least_rise: float = 0.1  # of the model's steady rise; a weak supply or a heavy load is still an answer
    most_bands: float = 500.0  # a steady rise beyond this is an integrator that a fit made stable
    most_samples: int = 20_000


PATIENCE = Patience()


def expected_responses(setup: Setup, sensors: Sequence[str]) -> tuple[Response, ...]:
    """For each goal that the controller reads, and that the actuators can move."""
    found = (_response(setup, name) for name in setup.task.goal if name in sensors)
    return tuple(response for response in found if response)


def with_responses(controller: System, rig: Apparatus) -> System:
    """For a controller whose file has its model, but not yet these numbers."""
    design = controller.design
    assert design
    settings = Settings.of(rig).model_copy(update={"delay_s": design.delay_s, "channels": {}})
    goal = dict(zip(controller.setpoints, controller.graph.by_name[SETPOINT].data.tolist(), strict=True))
    setup = Setup.of(design.model, replace(settings.task(rig), goal=goal), settings)
    return replace(
        controller, design=replace(design, responses=expected_responses(setup, controller.input_names))
    )


@np.errstate(over="ignore")  # an unstable plant's step response
def _response(setup: Setup, name: str) -> Response | None:
    task = setup.task
    plant = setup.linear
    low, high = setup.ranges
    drive = plant.b * np.maximum(high - setup.holding, setup.holding - low)
    output = plant.c[task.names.index(name)]
    band = max(
        PATIENCE.band_scales * task.scale(name), PATIENCE.band_deviations * task.channels[name].deviation
    )
    steady = np.zeros(len(low))
    if is_stable(plant.a):
        steady = output @ np.linalg.solve(np.eye(len(plant.a)) - plant.a, drive)
    settles = 2 * band < np.abs(steady).sum() < PATIENCE.most_bands * band

    steps = _step_response(plant.a, drive, output)
    with np.errstate(over="ignore"):  # an unstable plant has long left the band by then
        moved = steps @ np.sign(steady) if settles else np.abs(steps).sum(axis=1)
    if not (moved > band).any():
        return None
    rise = int(np.argmax(moved > band))
    shares = steady if settles else steps[rise]
    rises = PATIENCE.settling_rises if settles else PATIENCE.running_rises
    least_s = PATIENCE.settling_least_s if settles else PATIENCE.running_least_s
    samples = max(rises * (rise + 1), least_s / setup.dt_s, PATIENCE.least_samples)
    response = Response(
        name,
        tuple((shares / np.abs(shares).max()).tolist()),
        tuple(setup.holding.tolist()),
        band,
        samples * setup.dt_s,
        task.tolerance(name),
    )
    if settles:
        rest = task.start.get(name, setup.goal_outputs[task.names.index(name)] - _held_rise(setup, output))
        return replace(
            response, rest=float(rest), least_rise=PATIENCE.least_rise * float(np.abs(steady).sum())
        )
    if (steps[rise : round(samples)] @ np.sign(shares) > band / 2).all():
        return response
    return replace(response, rest=0.0, least_rise=-np.inf)  # it swings back, so no way is the wrong one


def _held_rise(setup: Setup, output: Array) -> float:
    """How far the holding commands keep the output from where it rests without them."""
    plant = setup.linear
    return float(output @ np.linalg.solve(np.eye(len(plant.a)) - plant.a, plant.b @ setup.holding))


@np.errstate(over="ignore", invalid="ignore")
def _step_response(a: Array, b: Array, c: Array) -> Array:
    """[sample, input]: the sum over k of c a^k b, with the powers found by doubling."""
    rows = c[None]
    while len(rows) < PATIENCE.most_samples and np.isfinite(a).all():
        rows = np.vstack([rows, rows @ a])
        a = a @ a
    return np.cumsum(rows @ b, axis=0)
