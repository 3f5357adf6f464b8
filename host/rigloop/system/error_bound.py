"""How wrong a black box may be at each frequency, as a share of its own response."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.system.dynamics import Dynamics, Parameters
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

BANDS = 6
FEWEST_LINES = 6  # of the spectrum, in the lowest band
DRAWS = 64
MOST_SHARE = 3.0
MODEL_ERROR = "model error"


@dataclass(frozen=True, eq=False)
class ErrorBound:
    """The plant is the model behind 1 + sum of d[k] band[k](z). Each 1 + d is within a factor 1 + share."""

    edges_hz: Array  # between the bands
    shares: Array

    @staticmethod
    def of(predicted: Array, errors: Array, dt_s: float) -> "ErrorBound":
        """From a free run, [rows, outputs]. Errors above the white noise floor count as the model's."""
        taper = np.hanning(len(errors))[:, None]
        signal, error = (
            np.abs(np.fft.rfft(taper * (each - each.mean(axis=0)), axis=0))[1:] ** 2
            for each in (predicted, errors)
        )
        lowest = min(FEWEST_LINES, len(error) - 1)
        edges = np.unique(np.geomspace(lowest, len(error), BANDS)[:-1].astype(int))
        floor = np.median(error[edges[-1] :], axis=0) / np.log(2)  # a line's power is exponential
        shares = []
        for own, wrong in zip(np.split(signal, edges), np.split(error, edges), strict=True):
            systematic = np.maximum(wrong.mean(axis=0) - floor, 0)
            by_chance = 4 * wrong.mean(axis=0) / len(wrong)  # two deviations of a fit to these lines
            power = own.mean(axis=0) + 1e-300
            shares.append(np.sqrt(systematic / power + np.minimum(by_chance / power, 1)).max())
        return ErrorBound(edges / (len(errors) * dt_s), np.minimum(np.nan_to_num(shares, nan=1), MOST_SHARE))

    def _draws(self, inputs: int) -> Array:
        """Independent bands would average out. So the gain is high on one side of some edge and low on the
        other, which also turns the phase there.
        """
        rng = np.random.default_rng(0)
        bands = np.arange(len(self.shares))[:, None]
        sides = np.where(bands < rng.integers(len(bands), size=(DRAWS, 1, inputs)), -1, 1)
        powers = (
            sides * rng.choice([-1, 1], (DRAWS, 1, inputs)) * np.sqrt(rng.uniform(size=(DRAWS, 1, inputs)))
        )
        return np.reshape((1 + self.shares[:, None]) ** powers - 1, (DRAWS, -1))

    def around(self, model: Dynamics) -> Dynamics:
        """With d as parameters, at 0. A band is the difference of two lags, which are further states."""
        n = len(model.states)
        m = len(model.inputs)
        paces = np.repeat(-np.expm1(-2 * np.pi * self.edges_hz * model.dt_s), m)
        errors = ops.parameter(MODEL_ERROR, np.zeros(m * len(self.shares)))
        sums = np.tile(np.eye(m), len(self.shares))

        def step(x: Node, u: Node) -> Node:
            lags = x[n:] + paces * (ops.concat([u] * len(self.edges_hz)) - x[n:])
            bands = ops.concat([lags, u]) - ops.concat([np.zeros(m), lags])
            return ops.concat([model.step(x[:n], u + sums @ (errors * bands)), lags])

        return replace(
            model,
            step=step,
            measure=lambda x, u: model.measure(x[:n], u),
            states=(*model.states, *(Channel(f"band {k + 1}") for k in range(len(paces)))),
            default_state=np.append(model.default_state, np.zeros(len(paces))),
            parameters=Parameters((errors,), draws=self._draws(m)),
        )
