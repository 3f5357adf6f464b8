"""A linear plant under LQR, with the signals that must stay within 1 in size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rigloop.estimation.riccati import lqr
from rigloop_codegen.operations import Array

UNSTABLE = 1e-4  # a step's growth, beyond what rounding makes of a chain of integrators
LEAD_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Problem:
    """x+ = a x + b u, at a cost of |errors (x, u)|^2 a step.

    The first signals are the commands u. The next are the changes of those that are `rate_limited`. Both
    kinds are hard, since a clamp enforces them; the others are soft. Set-points, loads and the number 1 are
    states that never change.
    """

    a: Array
    b: Array
    errors: Array
    gain: Array  # LQR's u = -gain x
    cost_to_go: Array
    signals: Array  # [signal, states and commands]
    rooms: Array  # from each signal's value at the goal to its nearer bound
    rate_limited: tuple[int, ...] = ()
    setpoints: Mapping[int, tuple[float, float]] = field(
        default_factory=dict
    )  # ranges, by place in the state

    @staticmethod
    def regulating(a: Array, b: Array, errors: Array, outputs: Array) -> "Problem":
        """To x = 0, with |outputs x| <= 1."""
        n, m = b.shape
        signals = np.vstack([np.eye(m, n + m, n), np.pad(outputs, [(0, 0), (0, m)])])
        return Problem(a, b, errors, *regulator(a, b, errors), signals, np.ones(len(signals)))

    @property
    def commands(self) -> int:
        return len(self.b.T)

    @property
    def hard(self) -> int:
        return self.commands + len(self.rate_limited)

    @cached_property
    def can_fall(self) -> bool:
        """Whether it is unstable, and has a constraint for whose sake it might be let fall."""
        return len(self.signals) > self.hard and bool(np.abs(np.linalg.eigvals(self.a)).max() > 1 + UNSTABLE)

    @cached_property
    def closed(self) -> Array:
        return np.asarray(self.a - self.b @ self.gain)

    @cached_property
    def settling(self) -> Array:
        """From a state to that in which LQR comes to rest."""
        return np.linalg.matrix_power(self.closed, 2**20)

    @cached_property
    def under_lqr(self) -> Array:
        """From a state to the signals."""
        return np.asarray(self.signals @ np.vstack([np.eye(len(self.a)), -self.gain]))

    @cached_property
    def longest_steps(self) -> Array:
        """The step of each set-point after which LQR just takes all the room of a signal.

        Only soft signals that pass count, such as a speed or a tilt.
        """
        places = list(self.setpoints)
        shares = self.responses(LEAD_STEPS)[0][:, self.hard :, places] / self.rooms[self.hard :, None]
        peaks = np.abs(shares).max(axis=0)
        passes = np.abs(self.under_lqr @ self.settling)[self.hard :, places] < 1e-6 * peaks
        with np.errstate(divide="ignore"):
            return np.asarray(1 / peaks.max(axis=0, where=passes, initial=0))

    def responses(self, steps: int) -> tuple[Array, Array]:
        """Of the signals under u = -gain x + W^-1/2 v, whose cost is x' P x + |v|^2 for W = R + b' P b.

        They are [step, signal, state] from the first state, and [step, signal, command] from the first v.
        """
        on_commands = self.signals[:, len(self.a) :]
        effort = self.errors[:, len(self.a) :]
        curvature = effort.T @ effort + self.b.T @ self.cost_to_go @ self.b
        root = np.linalg.inv(np.linalg.cholesky(curvature)).T
        free = [self.under_lqr]
        for _ in range(steps):
            free.append(free[-1] @ self.closed)
        return np.array(free), np.array([on_commands, *(np.array(free[:-1]) @ self.b)]) @ root


def regulator(a: Array, b: Array, errors: Array) -> tuple[Array, Array]:
    """LQR's gain and cost-to-go, where an error may mix states and commands."""
    on_states, on_commands = np.hsplit(errors, [len(a)])
    r = on_commands.T @ on_commands
    cross = np.linalg.solve(r, on_commands.T @ on_states)  # u = w - cross x leaves no cross term in the cost
    rest = on_states - on_commands @ cross
    gain, cost_to_go = lqr(a - b @ cross, b, rest.T @ rest, r)
    return gain + cross, cost_to_go
