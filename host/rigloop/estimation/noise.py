"""A filter's noise levels: assumed from the actuators' ranges, or the likeliest for a log."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import minimize

from rigloop.estimation.consistency import SETTLING_ROWS
from rigloop.estimation.extended import Filter, Step, extended_step, steady_step
from rigloop.estimation.kalman import process_variances
from rigloop.system.dynamics import Dynamics, Origin
from rigloop.system.linear import Linear
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import simplify


@dataclass(frozen=True)
class Levels:
    disturbance: float = 0.05  # at each actuator, as a share of half its range
    unreached: float = 0.1  # of a sensor's deviation: what a state that no actuator moves does in a step
    doubt: float = 4.0  # deviation of each assumed variance's logarithm
    farthest: float = 20.0  # from that logarithm
    longer_delay: int = 12  # samples beyond the model's, that a log may show
    starts: tuple[tuple[float, ...], ...] = ((0, -6, -3, 3, 6), (0, 4, 8))  # the sources', and the sensors'
    difference: float = 1e-4  # for the gradient
    iterations: int = 40


LEVELS = Levels()


def assumed_sources(dynamics: Dynamics, linear: Linear, deviations: Array, own: int) -> tuple[Array, Array]:
    """[state, source] and each source's variance. Only the first `own` states are disturbed.

    A position is disturbed through its speed. A black box is disturbed through its inputs too.
    """
    dt_s = dynamics.dt_s
    pushes = np.array([LEVELS.disturbance * (each.high - each.low) / 2 for each in dynamics.inputs])
    variances = process_variances(linear, np.where(np.isfinite(pushes), pushes, 0))
    sources = np.eye(len(dynamics.states))
    floors = np.full(len(sources), LEVELS.unreached * float(np.median(deviations)))
    disturbed = list(range(own))
    for i, state in enumerate(dynamics.states[:own]):
        if state.rate_of in dynamics.state_names:
            position = dynamics.state_names.index(state.rate_of)
            sources[position, i] = dt_s / 2
            floors[i] /= dt_s
            disturbed.remove(position)
    variances = np.where(variances > 0, variances, floors**2)[disturbed]
    if dynamics.origin is Origin.FITTED:
        return np.hstack([linear.b, sources[:, disturbed]]), np.append(pushes**2, 0.1 * variances)
    return sources[:, disturbed], variances


@np.errstate(all="ignore")  # levels at which the filter diverges are unlikely
def likeliest(design: Filter, pieces: Sequence[Array], steady_on: Linear | None = None) -> Filter:
    """Minimises the sum of log s + e^2 / s over the innovations e and their variances s.

    A piece has the filter's inputs. A filter that is too large to carry its covariance is fitted with its
    steady gain on that linear model; its states then share one level, and its delay stays.
    """
    noise = design.noise
    sources = len(noise.variances)
    assumed = np.append(noise.variances, noise.sensor_variances)
    groups = np.arange(len(assumed))  # each variance's unknown: the logarithm of a factor on it
    delays = (0.0, math.ceil(noise.delay) + LEVELS.longer_delay - 2 * LEVELS.difference)
    if steady_on:
        shared = min(len(design.dynamics.inputs), sources - 1)
        groups = np.append(
            np.minimum(groups[:sources], shared), shared + 1 + groups[: len(assumed) - sources]
        )
        delays = (noise.delay, noise.delay)
    misfits = _steady_misfits(design, pieces, steady_on) if steady_on else _misfits(design, pieces, delays[1])
    rows = sum(len(piece) - SETTLING_ROWS for piece in pieces)
    is_source = np.arange(groups[-1] + 1) <= groups[sources - 1]
    least = np.log(noise.sensor_variances).sum() - LEVELS.farthest * len(noise.sensor_variances)

    def levels(points: Array) -> Array:
        return np.column_stack([assumed * np.exp(points[:, groups]), points[:, -1]])

    def costs(points: Array) -> Array:
        """As a logarithm, since one that starts huge would send the first step to a bound."""
        prior = np.sum((points[:, :-1] / LEVELS.doubt) ** 2, axis=1)
        means = np.nan_to_num((misfits(levels(points)) + prior) / rows, nan=np.inf)
        return np.asarray(np.log1p(means - least))

    def with_gradient(point: Array) -> tuple[float, Array]:
        values = costs(np.vstack([point, point + LEVELS.difference * np.eye(len(point))]))
        return float(values[0]), (values[1:] - values[0]) / LEVELS.difference

    # No sensor is finer than its counts.
    counts = np.array([each.quantum**2 / 12 for each in design.dynamics.outputs]) / noise.sensor_variances
    lowest = np.append(np.full(is_source.sum(), -np.inf), np.log(counts)).clip(-LEVELS.farthest)
    bounds = [*((low, LEVELS.farthest) for low in lowest), delays]
    starts = np.array([[*np.where(is_source, a, b), noise.delay] for a, b in product(*LEVELS.starts)])
    start = starts[costs(starts).argmin()]
    # A wrong delay has minima of its own.
    starts = np.array([[*start[:-1], delay] for delay in np.arange(delays[0], delays[1] + 1e-9, 0.5)])
    options = {"maxiter": LEVELS.iterations, "gtol": 1e-6}
    found = minimize(
        with_gradient, starts[costs(starts).argmin()], jac=True, bounds=bounds, options=options
    ).x
    found[-1] = round(found[-1], 2)
    return _with_levels(design, levels(found[None])[0])


def _with_levels(design: Filter, levels: Array) -> Filter:
    variances, sensor_variances = np.split(levels[:-1], [len(design.noise.variances)])
    noise = replace(
        design.noise, variances=variances, sensor_variances=sensor_variances, delay=float(levels[-1])
    )
    return replace(design, noise=noise)


def _misfits(design: Filter, pieces: Sequence[Array], most_delay: float) -> Callable[[Array], Array]:
    """For rows of levels, each in a lane of the tape."""
    noise = design.noise
    levels = ops.parameter("levels", [*noise.variances, *noise.sensor_variances, noise.delay])
    tape = Tape(_misfit_graph(extended_step(design, levels, math.ceil(most_delay))), per_lane=["levels"])
    return lambda tried: _total(tape, pieces, tried)


def _steady_misfits(design: Filter, pieces: Sequence[Array], linear: Linear) -> Callable[[Array], Array]:
    def misfit(levels: Array) -> float:
        try:
            step = steady_step(_with_levels(design, levels), linear)
        except CheckError:
            return math.inf
        return float(_total(Tape(_misfit_graph(step), lanes=1), pieces, None)[0])

    return lambda tried: np.array([misfit(levels) for levels in tried])


def _misfit_graph(step: Step) -> Graph:
    misfit = ops.total(ops.log(step.innovation_variances) + step.innovations**2 / step.innovation_variances)
    return simplify(Graph(step.inputs, {"misfit": misfit}, step.updates))


def _total(tape: Tape, pieces: Sequence[Array], levels: Array | None) -> Array:
    runs = [tape.run(piece[None], per_lane=levels)["misfit"][:, SETTLING_ROWS:, 0] for piece in pieces]
    return np.asarray(np.hstack(runs).sum(axis=1))
