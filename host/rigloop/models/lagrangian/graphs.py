"""An estimate as graphs: the plant, its sampled model, and its inverse dynamics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

import numpy as np

from rigloop.models.lagrangian.catalogue import Term
from rigloop.models.lagrangian.effects import DeadBand, Friction, Gain
from rigloop.models.lagrangian.estimate import Estimate
from rigloop.models.lagrangian.problem import Problem
from rigloop.models.lagrangian.samples import Samples
from rigloop.models.lagrangian.user_terms import as_nodes
from rigloop.system import Channel, System
from rigloop.system.calibration import calibration_rows
from rigloop.system.delay import tap
from rigloop.system.mechanics import ZERO, Acceleration, Drive, DryFriction, Mechanism, angle, dot
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.discretise import discretise
from rigloop_codegen.passes.simplify import simplify

STEP_RAD = 0.2  # of an integration step, at the edge of the motion's band
STICKY_STEP_RAD = 0.04  # the same with dry friction


@dataclass(frozen=True)
class Timing:
    """How commands act: `delay` samples late, and held or joined by lines."""

    delay: float
    held: bool
    acceleration_gains: dict[int, float]  # by coordinate


def timing(estimate: Estimate, problem: Problem) -> Timing:
    """A commanded acceleration has no equation of motion, so it is compared with its position directly."""
    equations, lag, held, gains = estimate.equations, estimate.actuation.lag, estimate.actuation.held, {}
    windows, lags = equations.windows, []
    for i, j in problem.accelerated.items():
        seen, own_lag = windows.cut(equations.samples.positions[i]) @ windows.curvatures, 0.5
        for _ in range(4):
            columns = np.column_stack(windows.delayed(equations.samples.inputs[j], own_lag, held=True))
            gains[i], shift = np.linalg.lstsq(columns, seen)[0].tolist()
            own_lag = float(np.clip(own_lag + shift / gains[i], 0, equations.longest_lag))
        lags.append(own_lag)
    if not problem.drives and lags:
        lag, held = float(np.mean(lags)), min(lags) > 0.25
    return Timing(max(lag - 0.5 * held, 0.0), held, gains)


class Graphs:
    """The parameter `cNN` is the coefficient of the chosen candidate number NN."""

    def __init__(self, estimate: Estimate, problem: Problem, channels: dict[str, Channel]) -> None:
        self._estimate, self._problem, self._channels = estimate, problem, channels
        self.timing, count = timing(estimate, problem), len(problem.positions)
        pairs = zip(problem.positions, problem.slides, strict=True)
        coordinates = [
            channels[name] if slides else replace(angle(name), formula=channels[name].formula)
            for name, slides in pairs
        ]
        self._body = body = Mechanism(
            coordinates, [channels[name] for name in problem.inputs], self._step_s()
        )
        self._lagrangian, self._losses, self._dry = ZERO, [ZERO] * count, list[DryFriction]()
        self._gains = [[ops.constant(sign) for sign in row] for row in estimate.actuation.signs.T]
        self._dead_bands: dict[int, Node] = {}
        for number, k in enumerate(estimate.chosen):
            size = ops.parameter(f"c{number:02d}", estimate.coefficients[k])
            match estimate.equations.candidates[k]:
                case Term() as term:
                    self._lagrangian += size * self._term(term)
                case Friction(law="dry", direction=direction):
                    self._dry.append(DryFriction(direction, size))
                case Friction(law=law, direction=direction):
                    speed = dot(direction, body.dq)
                    force = (
                        size * {"viscous": speed, "drag": speed * abs(speed), "offset": ops.constant(1)}[law]
                    )
                    self._losses = [
                        a + dot([d], [force]) for a, d in zip(self._losses, direction, strict=True)
                    ]
                case Gain(coordinate=i, input=j):
                    self._gains[j][i] += size
                case DeadBand(input=j):
                    self._dead_bands[j] = size

    def plant(self) -> Plant:
        estimate, gains = self._estimate, self.timing.acceleration_gains
        drives: list[Drive | Acceleration] = [
            Drive(row, self._dead_bands.get(j)) for j, row in enumerate(self._gains)
        ]
        for i, j in self._problem.accelerated.items():
            drives[j] = Acceleration(i, gains[i])
        plant = self._body.plant("discovered", self._lagrangian, drives, self._losses, self._dry)
        used = [int(name[1:]) for name in plant.parameters]
        delay_s = self.timing.delay * estimate.equations.samples.dt_s
        return replace(plant, delay_s=delay_s, covariance=estimate.covariance[np.ix_(used, used)])

    def sampled(self, plant: Plant, dt_s: float) -> System:
        outputs = [self._channels[name] for name in self._problem.positions]
        return sampled(plant, self._estimate.equations.samples, outputs, dt_s, held=self.timing.held)

    def inverse(self) -> System:
        """From positions, speeds and accelerations to the commands of the forces that they need."""
        body, equations, drives = self._body, self._estimate.equations, self._problem.drives
        ddq = [ops.input(f"ddq[{i}]") for i in range(len(body.q))]
        mass, bias = body.euler_lagrange(self._lagrangian)
        dry = [joint.level * ops.sign(dot(joint.direction, body.dq)) for joint in self._dry]
        forces = [
            dot(mass[i], ddq)
            + bias[i]
            + self._losses[i]
            + dot([joint.direction[i] for joint in self._dry], dry)
            for i in drives
        ]
        used = sorted(set(drives.values()))
        efforts = np.linalg.pinv(self._estimate.actuation.gains[np.ix_(list(drives), used)]) @ ops.concat(
            forces
        )
        commands = efforts + ops.sign(efforts) * self._estimate.actuation.dead_bands[used]
        graph = simplify(Graph([*body.q, *body.dq, *ddq], {"commands": commands}))
        speeds = body.states[len(ddq) :]
        inputs = (
            *body.states,
            *(Channel(f"d{each.name}", each.unit and f"{each.unit}^2") for each in speeds),
        )
        motion: Array = np.vstack(
            [equations.q, equations.dq, np.gradient(equations.dq, equations.samples.dt_s, axis=1)]
        )
        typical = calibration_rows([motion.T[equations.windows.centres]])
        return System(
            graph, inputs, tuple(body.inputs[j] for j in used), None, "inverse dynamics", calibration=typical
        )

    def _term(self, term: Term) -> Node:
        body = self._body
        if not term.parts:
            return as_nodes([term.text], body.q, body.dq)[0]
        variables = [
            f
            for q, slides in zip(body.q, self._problem.slides, strict=True)
            for f in (q if slides else ops.sin(q), ops.cos(q))
        ]
        factors = [reduce(mul, [variables[v] for v in m.variables], ops.constant(1)) for m in term.parts]
        speeds = next(iter(term.parts)).speeds
        return reduce(mul, [body.dq[i] for i in speeds], dot(list(term.parts.values()), factors))

    def _step_s(self) -> float:
        """Short enough for the motion, and for the quickest decay by viscous friction."""
        estimate, equations, free = self._estimate, self._estimate.equations, self._problem.free
        damping, step_rad = np.zeros((len(equations.q),) * 2), STEP_RAD
        for k in estimate.chosen:
            match equations.candidates[k]:
                case Friction(law="viscous", direction=direction):
                    damping += estimate.coefficients[k] * np.outer(direction, direction)
                case Friction(law="dry"):
                    step_rad = STICKY_STEP_RAD
        block = np.ix_(free, free)
        decays = np.trace(
            np.linalg.solve(estimate.mass[block].transpose(2, 0, 1), damping[block]), axis1=1, axis2=2
        )
        return float(
            1 / max(np.abs(decays).max(), equations.bandwidth_rad / (step_rad * equations.samples.dt_s))
        )


def sampled(plant: Plant, samples: Samples, outputs: Sequence[Channel], dt_s: float, *, held: bool) -> System:
    """From the log's inputs to its positions. A step catches up from the last row to the present one."""
    count = len(outputs)
    state, started = (
        ops.state("state", np.append(samples.positions[:, 0], np.zeros(count))),
        ops.state("started", 0),
    )
    inputs = [ops.input("input", len(plant.inputs))] if plant.inputs else []
    ends = [_acting(each, plant.delay_s / dt_s, held) for each in inputs]
    derivative = plant.part("derivative")

    def rates(timed: Node) -> Node:
        commands = [first if first is last else first + timed[-1] * (last - first) for first, last in ends]
        return ops.concat([derivative(timed[:-1], *commands), 1 / dt_s])

    now = ops.select(
        started, discretise(rates, ops.concat([state, 0]), dt_s, "rk4", plant.substeps(dt_s))[:-1], state
    )
    graph = Graph(inputs, {"positions": now[:count] / samples.unit_sizes}, {state: now, started: 1})
    return System(
        simplify(graph),
        plant.inputs,
        tuple(outputs),
        dt_s,
        "lagrangian",
        estimated=("state",),
        calibration=calibration_rows([samples.inputs.T]),
        equations=plant,
    )


def _acting(inputs: Node, delay: float, held: bool) -> tuple[Node, Node]:
    """The commands at the last row and at this one. For held commands, both are their mean."""
    line = ops.delay(inputs, math.ceil(delay) + 2, "inputs")
    first = tap(line, inputs.size, delay + 1)
    return first, first if held else tap(line, inputs.size, delay)
