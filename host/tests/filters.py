"""A cart-pole that is written out again in NumPy, disturbed as a filter expects, and the filter's errors."""

import numpy as np

from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import spans

MASS = "pole_mass_kg"
NOMINAL_KG = 0.2


def noisy_cart():
    """Its counts are far finer than its noise, which is Gaussian, and it has no delay."""
    encoder = {"kind": "encoder", "scale": 1e-7}
    return {
        "board": "m4",
        "rate_hz": 100,
        "sensors": {
            "x": encoder | {"pins": [2, 4], "unit": "m", "limits": [-2, 2]},
            "theta": encoder | {"pins": [3, 5], "angle": True},
        },
        "actuators": {"force": {"kind": "hbridge", "pins": [9, 8], "limit": 10, "unit": "N"}},
        "design": {"noise": {"x": 3e-4, "theta": 2e-3}, "delay_s": 0},
    }


def rates(state, force):
    """The last state is the change of the pole's mass, as a share."""
    _, theta, dx, dtheta, change = state
    mass = NOMINAL_KG * (1 + change)
    sin, cos = np.sin(theta), np.cos(theta)
    drag = 0.002 * dtheta / 0.3
    ddx = (force - 0.5 * dx + mass * sin * (0.3 * dtheta**2 + 9.81 * cos) + cos * drag) / (
        0.5 + mass * sin**2
    )
    return np.array([dx, dtheta, ddx, -(cos * ddx + 9.81 * sin + drag / mass) / 0.3, 0 * mass])


def advanced(state, force, dt_s):
    a = rates(state, force)
    b = rates(state + dt_s / 2 * a, force)
    c = rates(state + dt_s / 2 * b, force)
    return state + dt_s / 6 * (a + 2 * b + 2 * c + rates(state + dt_s * c, force))


def process_covariance(estimator):
    """From what `observe` reports: a push on a speed moves its position by half a step's worth."""
    deviations = list(estimator.info["filter"]["process_noise"].values())
    sources = np.eye(5)[:, 2:] + np.eye(5)[:, :3] * [estimator.dt_s / 2, estimator.dt_s / 2, 0]
    return sources * np.square(deviations[2:]) @ sources.T


def covariance_of(graph, states):
    places = spans(graph.states)
    return states[
        :, [[places[f"covariance {min(i, j)} {max(i, j)}"].start for j in range(5)] for i in range(5)]
    ]


def estimation_errors(estimator, runs, steps, seed):
    """errors[run, step, state] and the filter's covariances. Each run has its own mass, which wanders."""
    rng = np.random.default_rng(seed)
    dt_s = estimator.dt_s
    tape = Tape(estimator.graph)
    noise = np.array(list(estimator.info["filter"]["sensor_noise"].values()))
    truth = np.zeros((5, runs))
    truth[4] = rng.uniform(-0.3, 1.0, runs)
    phases = rng.uniform(0, 2 * np.pi, (2, runs))
    force = np.zeros(runs)
    state = None
    errors = []
    covariances = []
    for k in range(steps):
        readings = truth[:2].T + noise * rng.standard_normal((runs, 2))
        state = tape.run(np.column_stack([readings, force])[:, None], state).state.copy()
        errors.append(state[:, [spans(tape.graph.states)[f"estimate {i}"].start for i in range(5)]] - truth.T)
        covariances.append(covariance_of(tape.graph, state))
        force = 2 * np.sin(np.array([[4.0], [9.0]]) * k * dt_s + phases).sum(axis=0) - 5 * readings[:, 0]
        truth = advanced(truth, force, dt_s)
        truth += rng.multivariate_normal(np.zeros(5), process_covariance(estimator), runs, method="eigh").T
    return np.stack(errors, axis=1), np.stack(covariances, axis=1)
