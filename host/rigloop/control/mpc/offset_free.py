"""The linear model with the loads and biases that explain any steady error, its observer, and its LQR.

With as many of them as there are sensors, the loop has no offset (Pannocchia and Rawlings, 2003).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, solve_discrete_lyapunov

from rigloop.control.linear import hidden_mode
from rigloop.control.mpc.problem import regulator
from rigloop.control.regulator import Feedback, Regulator, as_linear, first_robust, pace, setpoint_map
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import Observer
from rigloop.system.linear import Linear
from rigloop_codegen.operations import Array

# Of the loop's pace, at which loads and biases are found. In order of preference.
PACE_SHARES = ((1.6, 0.8), (3.2, 0.8), (1.6, 0.4), (0.8, 0.4), (0.8, 0.2), (0.4, 0.2), (0.2, 0.1))
MATCHING_ROUNDS = 6


@dataclass(frozen=True)
class OffsetFree:
    """All is counted from the goal. A point is the model's state and then the set-points."""

    model: Linear  # its state: the plant's, the disturbances, and the last of each command with a rate limit
    names: list[str]  # of that state
    rate_limited: list[int]
    rests: Array  # [the plant's states and commands, point]: where it comes to rest
    errors: Array  # [error, point and commands]
    gain: Array  # [command, point]
    cost_to_go: Array
    regulator: Regulator  # of the model's state


def offset_free(setup: Setup, plain: Regulator) -> OffsetFree:
    plant = setup.linear
    n, m = plant.b.shape
    limited = [k for k, name in enumerate(setup.dynamics.input_names) if name in setup.task.rate_limits]
    loads, biases = _disturbances(setup) if setup.settings.integral is not False else ([], [])
    count = len(loads) + len(biases)
    disturbed = _disturbed(setup, loads, biases)
    model = Linear(
        block_diag(disturbed.a, np.zeros((len(limited),) * 2)),
        np.vstack([disturbed.b, np.eye(m)[limited]]),
        np.pad(disturbed.c, [(0, 0), (0, len(limited))]),
        plant.d,
        plant.dt_s,
    )
    size = len(model.a)
    rests = _rests(setup, model, loads)

    # LQR acts on the way from rest, of the plant's states and of the last commands.
    moving = [*range(n), *range(n + count, size)]
    ways = np.eye(rests.shape[1])[moving] - rests[[*range(n), *(n + k for k in limited)]]
    errors = _errors(setup, plain.feedback, limited)
    gain, cost_to_go = regulator(model.a[np.ix_(moving, moving)], model.b[moving], errors)
    whole_gain = gain @ ways - rests[n:]
    whole_errors = errors @ np.block([[ways, np.zeros((len(ways), m))], [-rests[n:], np.eye(m)]])

    feedback = replace(plain.feedback, gain=whole_gain[:, :size])
    loop_pace = pace(setup, plain.feedback.gain)
    regulators = []
    for shares in dict.fromkeys((of_loads, of_biases * bool(biases)) for of_loads, of_biases in PACE_SHARES):
        paces = loop_pace * np.repeat(shares, [len(loads), len(biases)])
        variances = np.append(_variances(setup, plain, loads, biases, paces), np.zeros(len(limited)))
        observer = Observer.steady(model, variances, setup.noise**2)
        regulators.append(Regulator(feedback, observer, as_linear(model, feedback, observer), variances))
    inputs = setup.dynamics.input_names
    names = [
        *setup.dynamics.state_names,
        *(f"load on {inputs[k]}" for k in loads),
        *(f"bias of {setup.task.names[k]}" for k in biases),
        *(f"last {inputs[k]}" for k in limited),
    ]
    cost_to_go = ways.T @ cost_to_go @ ways
    return OffsetFree(
        model, names, limited, rests, whole_errors, whole_gain, cost_to_go, first_robust(setup, regulators)
    )


def _disturbed(setup: Setup, loads: list[int], biases: list[int]) -> Linear:
    """A load acts as a command does, but with no delay."""
    plant = setup.linear
    n = len(plant.a)
    count = len(loads) + len(biases)
    pushes = setup.delay_free_linear.b[:, loads]
    a = block_diag(plant.a, np.eye(count))
    a[: len(pushes), n : n + len(loads)] = pushes
    sensors = len(plant.c)
    c = np.hstack([plant.c, np.zeros((sensors, len(loads))), np.eye(sensors)[:, biases]])
    return Linear(a, np.pad(plant.b, [(0, count), (0, 0)]), c, plant.d, plant.dt_s)


def _disturbances(setup: Setup) -> tuple[list[int], list[int]]:
    """The actuators that get a load and the sensors that get a bias: each that the sensors can tell apart."""
    task = setup.task
    loads: list[int] = []
    biases: list[int] = []
    doubted = sorted(
        range(len(task.sensors)), key=lambda k: (not task.sensors[k].drifts, task.names[k] in task.goal)
    )
    for chosen, k in [*((loads, k) for k in range(len(setup.holding))), *((biases, k) for k in doubted)]:
        chosen.append(k)
        model = _disturbed(setup, loads, biases)
        is_too_many = len(loads) + len(biases) > len(task.sensors)
        if is_too_many or hidden_mode(model.a.T, model.c.T, [""] * len(model.a), setup.dt_s):
            chosen.pop()
    return loads, biases


def _rests(setup: Setup, model: Linear, loads: list[int]) -> Array:
    """The commands, past ones too, cancel the loads. Set-points then move it, less what disturbances show."""
    n, m = setup.linear.b.shape
    size = len(model.a)
    first_past = len(setup.delay_free.states)
    cancelling = np.zeros((n + m, size))
    for place, k in enumerate(loads):
        cancelling[first_past + k :: m, n + place] = -1
    shown = model.c[:, :n] @ cancelling[:n] + model.c * (np.arange(size) >= n)
    shifts = setpoint_map(setup)
    goals = [setup.task.names.index(name) for name in setup.task.goal]
    return np.hstack([cancelling - shifts @ shown[goals], shifts])


def _errors(setup: Setup, feedback: Feedback, limited: list[int]) -> Array:
    """LQR's, and each limited rate as a share of its limit. Over the states, last commands and commands."""
    values, vectors = np.linalg.eigh(feedback.state_weights)
    kept = values > 1e-12 * values.max()
    on_states = (vectors[:, kept] * np.sqrt(values[kept])).T
    n, m = setup.linear.b.shape
    changes = np.hstack([np.zeros((len(limited), n)), -np.eye(len(limited)), np.eye(m)[limited]])
    plain = block_diag(on_states, np.zeros((0, len(limited))), np.sqrt(feedback.input_weights))
    return np.vstack([plain, changes / most_changes(setup)[limited, None]])


def most_changes(setup: Setup) -> Array:
    """Of each command in a step."""
    rates = [setup.task.rate_limits.get(name, np.inf) for name in setup.dynamics.input_names]
    return np.asarray(setup.dt_s * np.array(rates))


def _variances(setup: Setup, plain: Regulator, loads: list[int], biases: list[int], paces: Array) -> Array:
    """Of the process noise. Each disturbance in turn gets the variance with which it is found at its pace."""
    variances = plain.process_variances
    sizes = np.append(setup.authority[loads], setup.noise[biases])
    for count, (size, wanted) in enumerate(zip(sizes, paces, strict=True), 1):
        model = _disturbed(setup, loads[:count], biases[: max(count - len(loads), 0)])
        variance = (wanted * size) ** 2 / 10
        excess = wanted * _lag(setup, model, np.append(variances, variance))
        for _ in range(MATCHING_ROUNDS):
            factor = np.clip(excess, 0.1, 4)  # a slow estimate's lag goes as one over the deviation
            then = wanted * _lag(setup, model, np.append(variances, variance * factor**2))
            if factor > 1 and then > excess / factor**0.3:  # the plant does not let it be found sooner
                break
            variance *= factor**2
            excess = then
        variances = np.append(variances, variance)
    return variances


def _lag(setup: Setup, model: Linear, variances: Array) -> float:
    """The steps in which a jump of the last state is found: twice the sum of its squared errors."""
    errors = Observer.steady(model, variances, setup.noise**2).linear(model).a
    jump = np.eye(len(errors))[-1]
    return float(2 * solve_discrete_lyapunov(errors, np.diag(jump), "bilinear")[-1, -1])
