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
MODEL_ERROR = "model error"


@dataclass(frozen=True, eq=False)
class ErrorBound:
    """The plant is the model behind 1 + sum of d[k] band[k](z), with each |d[k]| up to shares[k]."""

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
            shares.append(np.sqrt((systematic + by_chance) / (own.mean(axis=0) + 1e-300)).max())
        return ErrorBound(edges / (len(errors) * dt_s), np.minimum(np.nan_to_num(shares, nan=1), 1))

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

        draws = np.random.default_rng(0).uniform(-1, 1, (DRAWS, errors.size)) * np.repeat(self.shares, m)
        return replace(
            model,
            step=step,
            measure=lambda x, u: model.measure(x[:n], u),
            states=(*model.states, *(Channel(f"band {k + 1}") for k in range(len(paces)))),
            default_state=np.append(model.default_state, np.zeros(len(paces))),
            parameters=Parameters((errors,), draws=draws),
        )
