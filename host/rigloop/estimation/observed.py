"""A Kalman filter that has been set up, and the `System` that it becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.estimation.extended import Filter, Step, extended_step, steady_step
from rigloop.estimation.noise import likeliest
from rigloop.system import System
from rigloop.system.dynamics import Dynamics, Origin
from rigloop.system.linear import Linear
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import simplify

MOST_STATES = 24  # of an extended filter, whose work goes as their cube
TYPICAL_ROWS = 300


@dataclass(frozen=True)
class Observed:
    method: str
    filter: Filter
    linear: Linear  # at the goal
    whole: Dynamics  # with all of the model's outputs
    followed: dict[str, float]  # each parameter's value in the model
    offsets: int  # how many of the last states are loads and biases

    def fitted(self, pieces: Sequence[Array]) -> "Observed":
        """With the noise levels and the delay that are likeliest for these rows of its inputs."""
        is_large = len(self.filter.start) > MOST_STATES
        return replace(self, filter=likeliest(self.filter, pieces, self.linear if is_large else None))

    def step(self) -> Step:
        return (
            extended_step(self.filter) if self.method == "extended" else steady_step(self.filter, self.linear)
        )

    def system(self, step: Step, *, deviations: bool) -> System:
        """A black box's states mean nothing, so its outputs are estimated in their place."""
        dynamics = self.filter.dynamics
        own = len(dynamics.states) - self.offsets
        sizes = np.array([self.followed.get(name, 1.0) for name in dynamics.state_names])
        is_followed = np.isin(dynamics.state_names, [*self.followed])
        values = [
            (x + shift) * size for x, shift, size in zip(step.estimate, 1.0 * is_followed, sizes, strict=True)
        ]
        spreads = list(np.abs(sizes) * ops.sqrt(step.variances))
        channels = [_estimated(each) for each in dynamics.states[:own]]
        if dynamics.origin is Origin.FITTED:
            if deviations:
                raise UserError("--deviations are of states, and those of a fitted model mean nothing.")
            unbiased = step.estimate * (np.arange(step.estimate.size) < own)
            values[:own] = self.whole.measure(unbiased, step.acting)
            channels = [_estimated(each) for each in self.whole.outputs]
        channels += [replace(each, is_difference=True) for each in dynamics.states[own:]]
        if deviations:
            values += spreads
            channels += [
                Channel(f"{each.name}_deviation", each.unit, is_difference=True) for each in dynamics.states
            ]
        graph = Graph(step.inputs, {"estimates": ops.concat(values)}, step.updates)
        return System(
            simplify(graph),
            (*dynamics.outputs, *dynamics.inputs),
            tuple(channels),
            dynamics.dt_s,
            "estimator",
            unmeasured=tuple(names_of(channels)),
            lagged=tuple(dynamics.input_names),
        )

    def typical_rows(self, seed: int) -> Array:
        """The filter's inputs while the model is shaken about its start, until a sensor leaves its range."""
        design = self.filter
        dynamics = design.dynamics
        rng = np.random.default_rng(seed)
        low, high = (np.array([getattr(each, end) for each in dynamics.inputs]) for end in ("low", "high"))
        state = design.start + 0.1 * np.sqrt(design.start_variances) * rng.standard_normal(len(design.start))
        rows: list[Array] = []
        for _ in range(TYPICAL_ROWS):
            commands = 0.5 * rng.uniform(low, high)
            state = dynamics(state[None], commands[None])[0][0]
            values = dynamics(state[None], commands[None])[1][0]
            values += np.sqrt(design.noise.sensor_variances) * rng.standard_normal(len(values))
            if len(rows) > 1 and not all(
                c.low < v < c.high for c, v in zip(dynamics.outputs, values, strict=True)
            ):
                break
            rows.append(np.append(values, commands))
        return np.array(rows)


def _estimated(channel: Channel) -> Channel:
    """It tells nothing that the sensors do not, so no design takes it for another sensor."""
    rate_of = channel.rate_of and f"{channel.rate_of}_estimate"
    return Channel(f"{channel.name}_estimate", channel.unit, channel.turn, rate_of, is_difference=True)
