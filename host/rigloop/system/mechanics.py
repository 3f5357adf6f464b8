"""Euler-Lagrange dynamics as graphs, with dry friction, dead bands and joints driven in acceleration."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rigloop.system.equations import STEP_S
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.passes.derive import forward, gradient
from rigloop_codegen.passes.simplify import simplify

STICKING_STEPS = 0.8  # a joint that friction can hold comes to rest with this time constant
COMPENSATION_TIME_S = 0.03  # compensation fades below the speed that friction removes in this time
DEAD_BAND_BLEND = 0.25  # share of a dead band over which its compensation changes sign
GRAVITY = "gravity_m_s2"
ZERO = ops.constant(0)


def angle(name: str) -> Channel:
    return Channel(name, "rad", turn=math.tau)


@dataclass(frozen=True)
class Drive:
    """An input that pushes each coordinate with `gains` times the command beyond the dead band."""

    gains: Sequence[Operand]
    dead_band: Node | None = None


@dataclass(frozen=True)
class Acceleration:
    """An input that is the acceleration of one coordinate, times `gain`, as on a stepper motor."""

    coordinate: int
    gain: Operand = 1.0


@dataclass(frozen=True)
class DryFriction:
    """Coulomb friction of size `level` on the joint whose speed is `direction` times the speeds."""

    direction: Sequence[Operand]
    level: Node


def dot(factors: Sequence[Operand], values: Sequence[Node]) -> Node:
    pairs = zip(map(ops.as_node, factors), values, strict=True)
    return sum((a * b for a, b in pairs if not (a.is_constant(0) or b.is_constant(0))), ZERO)


def beyond_dead_band(command: Node, dead_band: Node | None) -> Node:
    return command if dead_band is None else command - ops.clip(command, -abs(dead_band), abs(dead_band))


def across_dead_band(wanted: Node, dead_band: Node | None) -> Node:
    if dead_band is None:
        return wanted
    return wanted + ops.clip(wanted * (1 / DEAD_BAND_BLEND), -abs(dead_band), abs(dead_band))


class Mechanism:
    """Write a Lagrangian in `q` and `dq`, and `plant` gives its motion. The speed of `x` is called `dx`."""

    def __init__(
        self, coordinates: Sequence[Channel], inputs: Sequence[Channel], max_step_s: float = STEP_S
    ) -> None:
        self._max_step_s = max_step_s
        self._bounds: dict[str, tuple[float, float]] = {}
        self._exact: tuple[str, ...] = ()
        speeds = [
            Channel(f"d{each.name}", each.unit and f"{each.unit}/s", rate_of=each.name)
            for each in coordinates
        ]
        self.states, self.inputs = (*coordinates, *speeds), tuple(inputs)
        self.q = [ops.input(f"q[{i}]") for i in range(len(coordinates))]
        self.dq = [ops.input(f"dq[{i}]") for i in range(len(coordinates))]
        self.u = [ops.input(f"u[{i}]") for i in range(len(inputs))]

    def size(self, name: str, value: float) -> Node:
        """A parameter that cannot be negative, such as a mass."""
        self._bounds[name] = (0.0, math.inf)
        return ops.parameter(name, value)

    def gravity(self) -> Node:
        self._exact = (GRAVITY,)
        return ops.parameter(GRAVITY, 9.81)

    def euler_lagrange(self, lagrangian: Node) -> tuple[list[list[Node]], list[Node]]:
        """M and b, such that d/dt dL/ddq - dL/dq = M ddq + b."""
        momenta = gradient(lagrangian, self.dq)
        mass = [forward(momenta, {speed: 1.0}) for speed in self.dq]
        drift = forward(momenta, dict(zip(self.q, self.dq, strict=True)))
        return mass, [a - b for a, b in zip(drift, gradient(lagrangian, self.q), strict=True)]

    def plant(
        self,
        name: str,
        lagrangian: Node | tuple[list[list[Node]], list[Node]],
        drives: Sequence[Drive | Acceleration],
        losses: Sequence[Operand],
        dry: Sequence[DryFriction] = (),
        outputs: Callable[[list[Node]], Mapping[Channel, Operand]] = lambda ddq: {},
    ) -> Plant:
        """d/dt dL/ddq - dL/dq + losses + dry friction = the drives' forces, with a drive for each input.

        The outputs are the states, then those that `outputs` makes from the accelerations. M and b of
        `euler_lagrange` may stand in the place of the Lagrangian.
        """
        mass, bias = self.euler_lagrange(lagrangian) if isinstance(lagrangian, Node) else lagrangian
        pairs = list(zip(drives, self.u, strict=True))
        given = {drive.coordinate: drive.gain * u for drive, u in pairs if isinstance(drive, Acceleration)}
        motors = {u: drive for drive, u in pairs if isinstance(drive, Drive)}

        def accelerations(efforts: list[Node]) -> list[Node]:
            pushes = [dot([motor.gains[i] for motor in motors.values()], efforts) for i in range(len(bias))]
            return _solve(
                mass, [f - b - loss for f, b, loss in zip(pushes, bias, losses, strict=True)], given
            )

        efforts = [beyond_dead_band(u, motor.dead_band) for u, motor in motors.items()]
        ddq = self._with_dry_friction(accelerations(efforts), mass, dry, dict.fromkeys(given, ZERO))
        extra = outputs(ddq)
        results = {
            "derivative": ops.concat([*self.dq, *ddq]),
            "outputs": ops.concat([*self.q, *self.dq, *extra.values()]),
            "smooth": ops.concat([*self.dq, *accelerations(list(motors))]),
        }
        if motors:
            commands = self._commands(motors, mass, dry)
            results["command"] = ops.concat(commands.get(u, u) for u in self.u)
        graph = simplify(Graph([*self.q, *self.dq, *self.u], results))
        return Plant(
            name,
            graph,
            self.states,
            self.inputs,
            (*self.states, *extra),
            self._max_step_s,
            bounds=self._bounds,
            exact=self._exact,
        )

    def _with_dry_friction(
        self, ddq: list[Node], mass: list[list[Node]], dry: Sequence[DryFriction], held: Mapping[int, Node]
    ) -> list[Node]:
        """Each joint feels the force that would stop it, up to its level. So it sticks without stiffness."""
        responses = [_solve(mass, [ops.as_node(x) for x in joint.direction], held) for joint in dry]
        forces = [ZERO] * len(dry)
        for k in [*range(len(dry)), *range(len(dry) - 1)]:  # Gauss-Seidel, since joints load one another
            direction, level = dry[k].direction, abs(dry[k].level)
            excess = dot(direction, ddq) + dot(direction, self.dq) * (1 / (STICKING_STEPS * self._max_step_s))
            force = ops.clip(forces[k] + excess / dot(direction, responses[k]), -level, level)
            ddq = [a - dot([r], [force - forces[k]]) for a, r in zip(ddq, responses[k], strict=True)]
            forces[k] = force
        return ddq

    def _commands(
        self, motors: Mapping[Node, Drive], mass: list[list[Node]], dry: Sequence[DryFriction]
    ) -> dict[Node, Node]:
        """For each motor, the command that also overcomes dry friction and the dead band."""
        directions = [[ops.as_node(x) for x in joint.direction] for joint in dry]
        forces = []
        for joint, direction in zip(dry, directions, strict=True):
            inertia = dot(direction, [dot(row, direction) for row in mass]) / dot(direction, direction) ** 2
            stopping = dot(direction, self.dq) * (inertia * (1 / COMPENSATION_TIME_S))
            forces.append(ops.clip(stopping, -abs(joint.level), abs(joint.level)))
        gains = [[ops.as_node(x) for x in motor.gains] for motor in motors.values()]
        normal = [[dot(a, b) + (1e-30 if a is b else 0) for b in gains] for a in gains]
        shares = [ops.solve_positive_definite(normal, [dot(g, each) for g in gains]) for each in directions]
        return {
            u: across_dead_band(u + dot([share[j] for share in shares], forces), motor.dead_band)
            for j, (u, motor) in enumerate(motors.items())
        }


def _solve(mass: list[list[Node]], forces: list[Node], given: Mapping[int, Node]) -> list[Node]:
    """The accelerations under these forces, where some are given."""
    free = [i for i in range(len(forces)) if i not in given]
    net = [forces[i] - dot([mass[i][j] for j in given], list(given.values())) for i in free]
    solved = ops.solve_positive_definite([[mass[i][j] for j in free] for i in free], net)
    found = {**given, **dict(zip(free, solved, strict=True))}
    return [found[i] for i in range(len(forces))]
