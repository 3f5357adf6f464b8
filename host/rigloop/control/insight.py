"""A model as a control engineer reads it: linear about a point of rest, behind a dead time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rigloop.loop.uncertainty import draw_model
from rigloop.system import System
from rigloop.system.dynamics import Dynamics
from rigloop.system.linear import Linear
from rigloop.system.local import Curve
from rigloop.system.motion import DynamicModel
from rigloop_codegen.operations import Array, Op

MOST_STATES = 300
MOST_LISTED_STATES = 16
IDLE = 1e-7  # share of the largest Hankel value, below which a state does nothing
NEGLIGIBLE_ROOT = 1e-3  # in z; the poles of a delay lie at 0
INTEGRATOR = 1e-9  # from z = 1
UNSEEN = 0.02  # of the lowest band's edge: a time constant of about eight logs


@dataclass(frozen=True)
class Insight:
    model: DynamicModel
    output_names: list[str]
    state: Array
    inputs: Array
    sizes: Array  # of the inputs' swings
    outputs: Array
    linear: Linear  # minimal, and free of the dead time
    delay_s: float
    least_rate: float  # 1/s; the logs cannot tell a slower mode from an integrator

    @staticmethod
    @np.errstate(all="ignore")
    def of(system: System) -> "Insight | None":
        """At the rest nearest to its typical inputs. None for what has no such form, or is too large."""
        lines = [node for node in system.graph.nodes if node.op is Op.DELAY]
        size = sum(node.size for node in [*system.graph.states, *lines])
        if system.kind == "controller" or not (system.dt_s and system.inputs and 0 < size <= MOST_STATES):
            return None
        model: DynamicModel = system.equations or system
        guess = np.zeros(len(system.inputs))
        sizes = guess + 1 if system.calibration is None else np.ptp(system.calibration, axis=0) / 2
        if system.kind == "armax" and system.local:
            model = replace(system.local, curve=Curve.straight(len(guess)))
            guess = system.local.holding * system.local.sizes
        elif system.calibration is not None and not system.equations:
            guess = system.calibration.mean(axis=0)
        dynamics = model.dynamics(system.dt_s, smooth=True)
        if {*system.output_names} - {*dynamics.output_names} or dynamics.input_names != system.input_names:
            return None
        dynamics = dynamics.measuring(system.output_names)
        state, inputs = dynamics.trim({}, {}, guess)
        samples, linear = dynamics.linearise_moving(state, inputs, sizes).without_dead_time()
        if not all(np.isfinite(each).all() for each in (linear.a, linear.b, linear.c, linear.d)):
            return None
        least = linear.reduced(IDLE, MOST_STATES, _sizes(linear.b.T), _sizes(linear.c) ** -1)
        outputs = dynamics(state[None], inputs[None])[1][0]
        linear = least if len(least.a) < len(linear.a) else linear
        delay_s = dynamics.delay_s + samples * system.dt_s
        least_rate = (
            UNSEEN * system.error_bound.edges_hz[0] if system.error_bound else INTEGRATOR / system.dt_s
        )
        return Insight(model, system.output_names, state, inputs, sizes, outputs, linear, delay_s, least_rate)

    def plausible(self, count: int) -> list[Linear]:
        """Others that the logs allow, as `design` draws them, behind the same dead time."""
        dt_s = self.linear.dt_s
        dynamics = self.model.dynamics(dt_s).measuring(self.output_names).started(self.state, 0.0)
        if dynamics.parameters.draws is None and dynamics.parameters.covariance is None:
            return []
        values = draw_model(dynamics.parameters, 0.0, count, np.random.default_rng(0))[0]
        return [self._linearised(dynamics.frozen(each)) for each in values]

    def _linearised(self, dynamics: Dynamics) -> Linear:
        return dynamics.linearise_moving(dynamics.default_state, self.inputs, self.sizes).without_dead_time()[
            1
        ]

    def as_dict(self) -> dict[str, Any]:
        linear = self.linear
        poles = np.linalg.eigvals(linear.a)
        gain = None
        if np.abs(poles - 1).min() > self.least_rate * linear.dt_s:
            gain = (linear.c @ np.linalg.solve(np.eye(len(poles)) - linear.a, linear.b) + linear.d).tolist()
        facts = {
            "inputs": dict(zip(self.model.input_names, self.inputs.tolist(), strict=True)),
            "outputs": dict(zip(self.output_names, self.outputs.tolist(), strict=True)),
            "poles": rates_of(poles, linear.dt_s),
            "zeros": rates_of(linear.zeros, linear.dt_s),
            "gain": gain,
            "delay_s": self.delay_s,
        }
        if len(linear.a) <= MOST_LISTED_STATES:
            facts |= {name: getattr(linear, name).tolist() for name in "abcd"}
        return facts


def rates_of(roots: Array, dt_s: float) -> list[list[float]]:
    """From z = exp(s dt) to the real and imaginary parts of s, slowest first, and one of each pair."""
    roots = roots[(np.abs(roots) > NEGLIGIBLE_ROOT) & (roots.imag >= 0)]
    return [[s.real, s.imag] for s in sorted((np.log(roots + 0j) / dt_s).tolist(), key=abs)]


def rates_text(rates: Sequence[Sequence[float]]) -> str:
    return ", ".join(f"{real:.3g} +- {wave:.3g}j" if wave > 1e-6 else f"{real:.3g}" for real, wave in rates)


def _sizes(rows: Array) -> Array:
    """That bring each row to the same length."""
    return np.asarray(1 / np.maximum(np.linalg.norm(rows, axis=1), 1e-150))
