"""A linear model about a point of rest, behind a curve and a dead time, with the others that fit as well."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rigloop.system.dynamics import Dynamics, Origin, Parameters
from rigloop.system.motion import DynamicModel
from rigloop.system.recurrence import whole_steps
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.operations import Array

BLEND = 0.02  # of full drive, over which the inverse of a curve is straightened about 0
TINY = 1e-12
ESTIMATE = "local model"


@dataclass(frozen=True)
class Curve:
    """A drive from a command u, as shares of the largest: ((|u| - dead_band) / (1 - dead_band))^power."""

    dead_band: Array
    power: Array

    @staticmethod
    def straight(inputs: int) -> "Curve":
        return Curve(np.zeros(inputs), np.ones(inputs))

    def __call__(self, commands: Array) -> Array:
        beyond = np.maximum(np.abs(commands) - self.dead_band, 0) / (1 - self.dead_band)
        return np.asarray(np.sign(commands) * beyond**self.power)

    def node(self, commands: Node) -> Node:
        beyond = commands
        if self.dead_band.any():
            beyond = (commands - ops.clip(commands, -self.dead_band, self.dead_band)) / (1 - self.dead_band)
        return _raised(beyond, self.power, TINY)


def command_for(drives: Node, dead_band: Node | Array, inverse_power: Node | Array) -> Node:
    """The inverse of a curve. Near 0 it keeps a finite slope, or noise would rattle the actuator."""
    beyond = _raised(drives, inverse_power, BLEND)
    if not isinstance(dead_band, Node) and not dead_band.any():
        return beyond
    return beyond + dead_band * (ops.clip(drives * (1 / BLEND), -1, 1) - beyond)


def _raised(x: Node, power: Node | Array, floor: float) -> Node:
    """sign(x) |x|^power, which still takes 1 to 1."""
    if not isinstance(power, Node) and (power == 1).all():
        return x
    exponent: Operand = power - 1
    return x * ops.exp(exponent * ops.log(abs(x) * (1 - floor) + floor))


@dataclass(frozen=True, eq=False)
class LocalModel(DynamicModel):
    """x+ - x = M x + B (v - holding) and y = origin + C x, where v = curve(u / sizes), `delay` samples ago.

    `matrices[0]` is [M B], and any others are as plausible.
    """

    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    dt_s: float
    matrices: Array
    output_matrix: Array
    origin: Array
    holding: Array
    sizes: Array
    curve: Curve
    delay: float

    @property
    def own_step_s(self) -> float:
        return self.dt_s

    @property
    def change(self) -> Array:
        """M"""
        return self.matrices[0, :, : -len(self.inputs)]

    @property
    def drive(self) -> Array:
        """B"""
        return self.matrices[0, :, -len(self.inputs) :]

    @property
    def rests(self) -> tuple[Array, Array]:
        """A basis of the states and of the changes of drive at which it rests: the null space of [M B]."""
        basis = np.linalg.svd(self.matrices[0])[2][len(self.change) :].T
        return basis[: len(self.change)], basis[len(self.change) :]

    def about(self, wanted: Mapping[str, float], scales: Mapping[str, float]) -> "LocalModel":
        """The same model, from its point of rest that is nearest to these outputs."""
        states, drives = self.rests
        weights = np.array([1 / scales[name] if name in wanted else 0 for name in self.output_names])
        way = np.array([wanted.get(name, 0.0) for name in self.output_names]) - self.origin
        moved = self.output_matrix @ states
        rows = np.vstack([weights[:, None] * moved, 1e-3 * drives])
        shares = np.linalg.lstsq(rows, np.append(weights * way, np.zeros(len(drives))))[0]
        return replace(self, origin=self.origin + moved @ shares, holding=self.holding + drives @ shares)

    def slower(self, stride: int) -> "LocalModel":
        """With steps of this many samples, over which the drive is held."""
        if stride == 1:
            return self
        count, n, width = self.matrices.shape
        whole = np.eye(width) + np.concatenate([self.matrices, np.zeros((count, width - n, width))], axis=1)
        matrices = (np.linalg.matrix_power(whole, stride) - np.eye(width))[:, :n]
        return replace(self, dt_s=stride * self.dt_s, matrices=matrices, delay=self.delay / stride)

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        """The smooth form takes the drive, in the command's unit, and `command` undoes the curve."""
        model = self.slower(whole_steps(self.dt_s, dt_s))
        n = len(model.change)
        matrix = ops.constant(model.matrices[0]) if smooth else ops.parameter(ESTIMATE, model.matrices[0])

        def step(x: Node, u: Node) -> Node:
            drives = u / self.sizes if smooth else self.curve.node(u / self.sizes)
            return x + matrix @ ops.concat([x, drives - self.holding])

        dynamics = Dynamics(
            step,
            lambda x, u: self.origin + ops.constant(self.output_matrix) @ x,
            tuple(Channel(f"state {k + 1}") for k in range(n)),
            self.inputs,
            self.outputs,
            np.zeros(n),
            dt_s,
            Origin.FITTED,
            self.delay * self.dt_s,
        )
        if not smooth:
            draws = model.matrices.reshape(len(model.matrices), -1)
            return replace(dynamics, parameters=Parameters((matrix,), draws=draws))
        inverse_power = 1 / self.curve.power
        return replace(
            dynamics,
            command=lambda x, u: (
                self.sizes * command_for(u / self.sizes, self.curve.dead_band, inverse_power)
            ),
        )
