"""LQR and a Kalman filter at the goal, as brisk as the sensors' noise and the loop's margins allow."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import block_diag

from rigloop.control.linear import hidden_mode, noise_gain, sensitivities
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import Observer, process_variances
from rigloop.estimation.riccati import is_stable, lqr
from rigloop.system.linear import Linear
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array

MAX_STATES = 80


@dataclass(frozen=True)
class Tuning:
    """Commands are in shares of half an actuator's range. Each list is in order of preference."""

    efforts: tuple[float, ...] = (0.5, 0.25, 0.12, 0.06, 0.03, 0.01)  # that an error of one scale is worth
    disturbances: tuple[float, ...] = (0.1, 0.3, 0.03, 0.01, 0.003)  # that the filter expects at the inputs
    most_noise: float = 0.05  # RMS command from the sensors' noise
    good_peak: float = 1.8  # of the sensitivity
    slack: float = 1.1  # times the least noise or peak that the plant allows, where that is more
    integral_share: float = 0.6  # of the loop's pace without integral action
    fastest_pace: int = 5  # samples
    slowest_pace: int = 10_000


TUNING = Tuning()


@dataclass(frozen=True)
class Feedback:
    """u = -gain @ (state, integrals), which minimises the sum of x' state_weights x + u' input_weights u."""

    gain: Array
    integrated: Array  # [integral, output]
    state_weights: Array
    input_weights: Array
    cost_to_go: Array  # x' cost_to_go x, without the integrals


@dataclass(frozen=True)
class Regulator:
    feedback: Feedback
    observer: Observer
    linear: Linear  # from the sensors to the commands
    process_variances: Array  # that the observer expects


def design_regulator(setup: Setup) -> Regulator:
    _check_plant(setup)
    plant = setup.linear
    has_input_weights = setup.settings.weights.keys() & set(setup.dynamics.input_names)
    feedbacks = [_feedback(setup, effort) for effort in TUNING.efforts[: 1 if has_input_weights else None]]
    delay_free = setup.delay_free_linear
    known = np.zeros(len(plant.a) - len(delay_free.a))  # past commands
    noises = [
        np.append(process_variances(delay_free, each * setup.authority), known)
        for each in TUNING.disturbances
    ]
    observers = [(Observer.steady(plant, variances, setup.noise**2), variances) for variances in noises]
    regulators = [
        Regulator(feedback, observer, as_linear(plant, feedback, observer), variances)
        for feedback, (observer, variances) in product(feedbacks, observers)
    ]
    return first_robust(setup, regulators)


def first_robust(setup: Setup, regulators: list[Regulator]) -> Regulator:
    """The first whose noise and peak sensitivity are good, or near the least of them all."""
    response = setup.linear.response()
    candidates = []
    for regulator in regulators:
        own = regulator.linear.response()
        noise = np.max(noise_gain(response, own, setup.noise) / setup.authority)
        peak = np.abs(sensitivities(response, own)).max()
        candidates.append((max(noise, TUNING.most_noise), peak, regulator))
    least_noise = min(noise for noise, _, _ in candidates)
    quiet = [(peak, each) for noise, peak, each in candidates if noise <= TUNING.slack * least_noise]
    allowed = max(TUNING.good_peak, TUNING.slack * min(peak for peak, _ in quiet))
    return next(each for peak, each in quiet if peak <= allowed)


def _check_plant(setup: Setup) -> None:
    plant = setup.linear
    if len(plant.a) > MAX_STATES:
        raise UserError(
            f"With its delay the model has {len(plant.a)} states, and LQR takes {MAX_STATES}. Fit one "
            "with --model ss, or use --method pid."
        )
    for a, b, verb, remedy in (
        (plant.a, plant.b, "No actuator reaches", "Add one, or excite it in the log"),
        (plant.a.T, plant.c.T, "No sensor sees", "Add one"),
    ):
        if mode := hidden_mode(a, b, setup.dynamics.state_names, setup.dt_s):
            raise CheckError(f"{verb} {mode}, so the goal cannot be held. {remedy}.")


def setpoint_map(setup: Setup) -> Array:
    """[states and inputs, goal channel]: how the point of rest moves with each set-point, where it can."""
    plant = setup.linear
    rows = [setup.task.names.index(name) for name in setup.task.goal]
    # The points of rest are the null space of [a - I, b].
    _, values, right = np.linalg.svd(np.hstack([plant.a - np.eye(len(plant.a)), plant.b]))
    at_rest = right[np.sum(values > 1e-9 * values[0]) :].T
    moved = plant.c[rows] @ at_rest[: len(plant.a)] / setup.scales[rows, None]
    return np.asarray(at_rest @ np.linalg.pinv(moved, 1e-5) / setup.scales[rows])


def pace(setup: Setup, gain: Array) -> float:
    """One over the samples in which state feedback takes a step of the set-points to within 1 / e."""
    n = len(setup.goal)
    seen = _goal_errors(setup)
    loop = setup.linear.a - setup.linear.b @ gain[:, :n]
    error = setpoint_map(setup)[:n]
    enough = np.linalg.norm(seen @ error) / np.exp(1)
    samples = 0
    while np.linalg.norm(seen @ error) > enough and samples < TUNING.slowest_pace:
        error = loop @ error
        samples += 1
    return 1 / max(samples, TUNING.fastest_pace)


def _goal_errors(setup: Setup) -> Array:
    """From the state to the outputs that the goal names, in their scales; zero for the others."""
    named = [name in setup.task.goal for name in setup.task.names]
    return np.asarray(setup.linear.c * (named / setup.scales)[:, None])


def _feedback(setup: Setup, effort: float) -> Feedback:
    plant = setup.linear
    errors = setup.task.error_slopes(setup.goal_outputs) @ plant.c
    q = errors.T @ errors
    defaults = zip(setup.dynamics.input_names, (effort * setup.authority) ** -2.0, strict=True)
    r = np.diag([setup.settings.weights.get(name, default) for name, default in defaults])
    gain, cost_to_go = lqr(plant.a, plant.b, q, r)
    integral = setup.settings.integral
    if integral is None:
        integral = is_stable(plant.a) or any(sensor.drifts for sensor in setup.task.sensors)
    if not integral:
        return Feedback(gain, np.zeros((0, len(plant.c))), q, r, cost_to_go)
    # Only what can be held apart is integrated: a cart's position, but not the angle of its pole.
    directions, sizes, _ = np.linalg.svd(_goal_errors(setup) @ setpoint_map(setup)[: len(q)])
    count = min(int(np.sum(sizes > 1e-6 * sizes[0])), len(r))
    integrated = TUNING.integral_share * pace(setup, gain) * directions[:, :count].T / setup.scales
    a = np.block([[plant.a, np.zeros((len(q), count))], [integrated @ plant.c, np.eye(count)]])
    b = np.vstack([plant.b, np.zeros((count, len(r)))])
    return Feedback(lqr(a, b, block_diag(q, np.eye(count)), r)[0], integrated, q, r, cost_to_go)


def as_linear(plant: Linear, feedback: Feedback, observer: Observer) -> Linear:
    """Its state is the observer's, and then the integrals."""
    estimator = observer.linear(plant)
    count, sensors = feedback.integrated.shape
    from_readings, from_commands = np.hsplit(estimator.b, [sensors])
    on_estimate, on_integrals = np.hsplit(feedback.gain, [len(plant.a)])
    c = -np.hstack([on_estimate @ estimator.c, on_integrals])
    d = -on_estimate @ estimator.d[:, :sensors]
    fed_back = np.vstack([from_commands, np.zeros((count, len(c)))])
    a = block_diag(estimator.a, np.eye(count)) + fed_back @ c
    b = np.vstack([from_readings, feedback.integrated]) + fed_back @ d
    return Linear(a, b, c, d, plant.dt_s)
