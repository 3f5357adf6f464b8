"""LQR and a Kalman filter at the goal, as brisk as the sensors' noise and the loop's margins allow."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import block_diag

from rigloop.control import linear
from rigloop.control.linear import Linear
from rigloop.control.setup import Setup
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

# In order of preference. Shares of the input's limit: the command that an error of one scale is worth, and
# the disturbance that the filter expects.
EFFORTS = (0.5, 0.25, 0.12, 0.06, 0.03, 0.01)
DISTURBANCES = (0.1, 0.3, 0.03, 0.01, 0.003)
MAX_STATES = 80
MOST_NOISE = 0.05  # RMS command, as a share of its limit
GOOD_PEAK, PEAK_SLACK = 1.8, 1.1  # of the sensitivity: small, or near the least that this plant allows
INTEGRAL_SHARE = 0.6  # of the loop's pace without it
FASTEST_PACE, SLOWEST_PACE = 5, 10_000  # samples


@dataclass(frozen=True)
class Regulator:
    """u = -gain @ (state, integrals)."""

    gain: Array
    observer: Array
    integrated: Array  # [integral, output]
    state_weights: Array
    input_weights: Array
    cost: Array
    linear: Linear  # from the sensors to the commands


def design_regulator(setup: Setup) -> Regulator:
    plant, model, settings = setup.linear, setup.model, setup.objective.settings
    if len(plant.a) > MAX_STATES:
        raise UserError(
            f"With its delay the model has {len(plant.a)} states, and LQR takes {MAX_STATES}. Fit one "
            "with --model ss, or use --method pid."
        )
    for a, b, verb, remedy in (
        (plant.a, plant.b, "No actuator reaches", "Add one, or excite it in the log"),
        (plant.a.T, plant.c.T, "No sensor sees", "Add one"),
    ):
        if mode := linear.hidden_mode(a, b, model.states, model.dt_s):
            raise CheckError(f"{verb} {mode}, so the goal cannot be held. {remedy}.")
    response, candidates = plant.response(), []
    efforts = EFFORTS[:1] if settings.weights.keys() & set(model.inputs) else EFFORTS
    feedbacks = [_feedback(setup, effort) for effort in efforts]
    sensor_noise = np.diag(setup.noise**2)
    observers = [
        linear.kalman(plant.a, plant.c, np.diag(process_noise(setup, each)), sensor_noise)
        for each in DISTURBANCES
    ]
    for (gain, integrated, q, r, cost), observer in product(feedbacks, observers):
        controller = _as_linear(plant, gain, observer, integrated)
        own = controller.response()
        noise = np.max(linear.noise_gain(response, own, setup.noise) / setup.limits)
        peak = np.abs(linear.sensitivities(response, own)).max()
        regulator = Regulator(gain, observer, integrated, q, r, cost, controller)
        candidates.append((max(noise, MOST_NOISE), peak, regulator))
    least_noise = min(noise for noise, _, _ in candidates)
    quiet = [(peak, each) for noise, peak, each in candidates if noise <= PEAK_SLACK * least_noise]
    allowed = max(GOOD_PEAK, PEAK_SLACK * min(peak for peak, _ in quiet))
    return next(each for peak, each in quiet if peak <= allowed)


def setpoint_map(setup: Setup) -> Array:
    """[states and inputs, goal channel]: how the point of rest moves with each set-point, where it can."""
    plant, rows = setup.linear, [setup.model.outputs.index(name) for name in setup.objective.rig.goal]
    _, values, right = np.linalg.svd(np.hstack([plant.a - np.eye(len(plant.a)), plant.b]))
    at_rest = right[np.sum(values > 1e-9 * values[0]) :].T
    moved = plant.c[rows] @ at_rest[: len(plant.a)] / setup.scales[rows, None]
    return np.asarray(at_rest @ np.linalg.pinv(moved, 1e-5) / setup.scales[rows])


def pace(setup: Setup, gain: Array) -> float:
    """One over the samples in which state feedback takes a step of the set-points to within 1 / e."""
    n, seen = len(setup.goal), _goal_errors(setup)
    loop, error = setup.linear.a - setup.linear.b @ gain[:, :n], setpoint_map(setup)[:n]
    enough, samples = np.linalg.norm(seen @ error) / np.e, 0
    while np.linalg.norm(seen @ error) > enough and samples < SLOWEST_PACE:
        error, samples = loop @ error, samples + 1
    return 1 / max(samples, FASTEST_PACE)


def _goal_errors(setup: Setup) -> Array:
    """From the state to the outputs that the goal names, in their scales; zero for the others."""
    named = [name in setup.objective.rig.goal for name in setup.model.outputs]
    return np.asarray(setup.linear.c * (named / setup.scales)[:, None])


def _feedback(setup: Setup, effort: float) -> tuple[Array, Array, Array, Array, Array]:
    plant, model, objective = setup.linear, setup.model, setup.objective
    weighted = [
        name in objective.rig.goal
        or name in objective.settings.weights
        or objective.readings[name].wraps
        or objective.readings[name].is_bounded
        for name in model.outputs
    ]
    scaled = (plant.c / setup.scales[:, None])[weighted]
    q = scaled.T @ scaled
    defaults = dict(zip(model.inputs, (effort * setup.limits) ** -2.0, strict=True))
    r = np.diag([objective.settings.weights.get(name, default) for name, default in defaults.items()])
    gain, cost = linear.lqr(plant.a, plant.b, q, r)
    integral = objective.settings.integral
    is_wanted = linear.is_stable(plant.a) or any(objective.readings[name].drifts for name in model.outputs)
    if not (is_wanted if integral is None else integral):
        return gain, np.zeros((0, len(model.outputs))), q, r, cost
    # Only what can be held apart is integrated: a cart's position, but not the angle of its pole.
    left, values, _ = np.linalg.svd(_goal_errors(setup) @ setpoint_map(setup)[: len(q)])
    count = min(int(np.sum(values > 1e-6 * values[0])), len(r))
    integrated = INTEGRAL_SHARE * pace(setup, gain) * left[:, :count].T / setup.scales
    a = np.block([[plant.a, np.zeros((len(q), count))], [integrated @ plant.c, np.eye(count)]])
    gain = linear.lqr(a, np.vstack([plant.b, np.zeros((count, len(r)))]), block_diag(q, np.eye(count)), r)[0]
    return gain, integrated, q, r, cost


def process_noise(setup: Setup, disturbance: float) -> Array:
    """The variance that each state gains in a step. They are independent, so that a filter's gain holds far
    from the goal too.
    """
    n = len(setup.prompt.states)
    prompt = setup.prompt.linear(setup.goal[:n], setup.holding)
    pushes = [prompt.b * setup.limits * disturbance]
    for _ in range(n):
        pushes.append(prompt.a @ pushes[-1])
    variances = np.sum(pushes[0] ** 2, axis=1) + 1e-2 * np.mean(np.square(pushes), axis=0).sum(axis=1)
    return np.append(variances, np.zeros(len(setup.goal) - n))


def _as_linear(plant: Linear, gain: Array, observer: Array, integrated: Array) -> Linear:
    """Its state is the filter's prediction, then the integrals."""
    n, count = len(plant.a), len(integrated)
    corrected = block_diag(np.eye(n) - observer @ plant.c, np.eye(count))
    fed = np.vstack([observer, np.zeros((count, len(plant.c)))])
    onward = block_diag(plant.a, np.eye(count))
    onward[:n] -= plant.b @ gain
    summed = np.vstack([np.zeros((n, len(plant.c))), integrated])
    return Linear(onward @ corrected, onward @ fed + summed, -gain @ corrected, -gain @ fed, plant.dt_s)
