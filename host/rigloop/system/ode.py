"""Accurate trajectories of a plant, by adaptive Runge-Kutta on the tape."""

import numpy as np
from numpy.typing import ArrayLike

from rigloop.system.plant import Plant
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_kernels.tape64 import RungeKutta, are_times

METHODS = ("DOP853", "RK45")
LANES = 64
FEWEST_FOR_LANES = 10  # trajectories; fewer run faster one after another


class Solver:
    """A plant, compiled for `solve`. One thread uses a solver at a time."""

    def __init__(self, plant: Plant, method: str = "DOP853") -> None:
        if method not in METHODS:
            raise UserError(f"There is no Runge-Kutta method {method!r}. {suggest(method, METHODS)}")
        self._plant, self._tableau = plant, _tableau(method)
        self._kernels: dict[int, RungeKutta] = {}

    def solve(
        self,
        start: ArrayLike,
        times_s: ArrayLike,
        inputs: ArrayLike | None = None,
        *,
        interpolate: bool = False,
        rtol: float = 1e-8,
        atol: float = 1e-10,
        max_steps: int = 1_000_000,
    ) -> Array:
        """states[times, states] from `start` under inputs[times, inputs]. Either may lead with a batch axis.

        Each row of inputs is held until the next time, or with `interpolate` joined to the next row by a
        line. A trajectory takes at most `max_steps` steps beyond one for each time.
        """
        plant, times = self._plant, np.ascontiguousarray(times_s, dtype=np.float64)
        if times.ndim != 1 or not are_times(times):
            raise UserError("The times must be two or more finite numbers that increase.")
        if not (rtol >= 0 and atol > 0):
            raise UserError(f"atol must be positive and rtol not negative, not {atol} and {rtol}.")
        first, shape = np.asarray(start, dtype=np.float64), (len(times), len(plant.inputs))
        rows = np.zeros(shape) if inputs is None else np.asarray(inputs, dtype=np.float64)
        if first.shape[-1:] != (len(plant.states),) or rows.shape[-2:] != shape:
            raise UserError(
                f"{plant.name} needs a start for {plant.state_names} and inputs of shape {shape}, "
                f"not shapes {first.shape} and {rows.shape}."
            )
        batch = first.shape[:-1]
        if rows.ndim > 2:
            batch = np.broadcast_shapes(batch, rows.shape[:-2])
            rows = np.broadcast_to(rows, (*batch, *shape))
        states = np.empty((*batch, len(times), first.shape[-1]))
        states[..., 0, :] = first
        flat = states.reshape(-1, *states.shape[-2:])
        rows = rows.reshape(len(flat) if rows.ndim > 2 else 1, *shape)
        kernel = self._kernel(LANES if len(flat) >= FEWEST_FOR_LANES else 1)
        worst, reached_s = kernel.solve(times, rows, flat, interpolate, rtol, atol, max_steps)
        if reached_s < times[-1]:
            which = f" (trajectory {worst})" if batch else ""
            raise CheckError(
                f"{plant.name} diverges at {reached_s:.6g} s{which}, or is too stiff there for "
                f"{max_steps:,} steps. Check its equations and inputs, or raise max_steps.",
                {"time_s": reached_s},
            )
        return states

    def _kernel(self, lanes: int) -> RungeKutta:
        if lanes not in self._kernels:
            graph = self._plant.part("derivative").frozen(tunables=True)
            # As separate outputs, the rates are read where they lie.
            rates = {str(i): rate for i, rate in enumerate(graph.outputs["derivative"])}
            tape = Tape(Graph(graph.inputs, rates), lanes=lanes)
            self._kernels[lanes] = RungeKutta(tape.machine, *self._tableau)
        return self._kernels[lanes]


def _tableau(method: str) -> tuple[Array, Array, Array, int]:
    from scipy.integrate import DOP853, RK45

    if method == "DOP853":
        weights = np.array([DOP853.B, DOP853.E5[:-1], DOP853.E3[:-1]])
        return np.ascontiguousarray(DOP853.A), np.ascontiguousarray(DOP853.C), weights, 8
    stages = np.zeros((7, 7))  # its error estimate needs the slope at the step's end
    stages[:6, :5], stages[6, :6] = RK45.A, RK45.B
    return stages, np.append(RK45.C, 1), np.array([stages[6], RK45.E, np.zeros(7)]), 5
