"""A law as a graph: with its numbers built in, or as tunables that a running device can swap."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rigloop.control.lqg.law import Law
from rigloop.estimation.kalman import sparse_product
from rigloop.loop.task import Task
from rigloop.system import System
from rigloop.system.delay import tap
from rigloop.system.local import command_for
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

Map = Callable[[Node], Node]
NO_GATE = 1e30
LONGEST_STRIDE = 2**16


@dataclass(frozen=True)
class _Terms:
    """A law's products and numbers, as nodes."""

    output: Map  # of x
    change: Map  # of x and the drives with their loads
    observer: Map
    gain: Map
    acting: Map  # of the newest and the past drives
    easing: Node | Array
    low: Node | Array
    high: Node | Array
    dead_band: Node | Array
    inverse_power: Node | Array
    gates: Node | Array | None


def _in_tolerances(task: Task, names: list[str], values: Node) -> Node:
    goal = {**task.start, **task.goal}
    return (values - [goal.get(name, 0.0) for name in names]) * [1 / task.tolerance(name) for name in names]


def _step(
    task: Task, terms: _Terms, y: Node, z: Node, past: Node, eased: Node, was_far: Node
) -> tuple[Node, list[Node]]:
    """The commands as shares of the largest, and the next z, past drives, eased set-points and surprises."""
    m = terms.low.size
    n = z.size - m - y.size
    setpoints = _in_tolerances(task, list(task.goal), ops.tunable(SETPOINT, list(task.goal.values())))
    first, second = ops.split(eased, [setpoints.size] * 2)
    first = first + terms.easing * (setpoints - first)
    second = second + terms.easing * (first - second)

    innovation = y - terms.output(z[:n]) - z[n + m :]
    is_far = ops.constant(np.zeros(y.size))
    if terms.gates is not None:
        is_far = abs(innovation) > terms.gates
        innovation = ops.select(is_far > was_far, 0, innovation)
    estimate = z + terms.observer(innovation)
    drives = ops.clip(terms.gain(ops.concat([estimate, past, second, 1])), terms.low, terms.high)
    line = ops.concat([drives, past])
    x = estimate[:n] + terms.change(ops.concat([estimate[:n], terms.acting(line) + estimate[n : n + m]]))
    following = [ops.concat([x, estimate[n:]]), line[:-m], ops.concat([first, second]), is_far]
    return command_for(drives, terms.dead_band, terms.inverse_power), following


def law_graph(law: Law, *, is_searched: bool = False) -> Graph:
    """In a search, what differs between candidates is tunable."""
    plant = law.plant
    model = plant.model
    m = len(model.inputs)
    terms = _Terms(
        partial(sparse_product, plant.output),
        partial(sparse_product, np.hstack([plant.change, plant.drive])),
        ops.tunable("observer", law.observer).__matmul__
        if is_searched
        else partial(sparse_product, law.observer),
        ops.tunable("gain", law.gain).__matmul__ if is_searched else partial(sparse_product, law.gain),
        lambda line: tap(line, m, model.delay),
        ops.tunable("easing", law.easing) if is_searched else law.easing,
        plant.low,
        plant.high,
        model.curve.dead_band,
        1 / model.curve.power,
        plant.gates,
    )
    readings = ops.input("sensors", len(model.outputs))
    y = _in_tolerances(plant.task, plant.task.names, readings)
    started = ops.state("started", 0)
    z = ops.state("estimate", np.zeros(len(law.observer)))
    past = ops.state("past drives", np.zeros(m * plant.taps))
    eased = ops.state("eased set-points", np.zeros(2 * len(plant.steered)))
    was_far = ops.state("was far", np.zeros(y.size))
    first = sparse_product(plant.at_rest, ops.concat([y, 1]))
    now = ops.select(started, ops.concat([z, eased]), ops.concat([first, y[plant.steered * 2]]))
    shares, following = _step(plant.task, terms, y, now[: z.size], past, now[z.size :], was_far)
    updates = {started: ops.constant(1), **dict(zip([z, past, eased, was_far], following, strict=True))}
    return Graph([readings], {"actuators": shares * model.sizes}, updates)


@dataclass(frozen=True)
class Swappable:
    """One firmware for every law on an identified model of up to `order` states for each sensor."""

    task: Task
    sizes: Array  # of the largest commands
    order: int
    taps: int

    @property
    def idle(self) -> dict[str, Array]:
        """The tunables that give no drive."""
        p = len(self.task.sensors)
        m = len(self.task.actuators)
        n = p * self.order
        goals = len(self.task.goal)
        shapes = {
            "coupling": (n, p + m),
            "observer": (n + m + p, p),
            "gain": (m, n + m + p + self.taps * m + goals + 1),
            "restart": (n + m + p + m + goals,),
        }
        shapes |= dict.fromkeys(["low", "high", "dead band"], (m,))
        shapes |= dict.fromkeys(["pace", "delay", "easing", "edition"], (1,))
        return {name: np.zeros(shape) for name, shape in shapes.items()} | {
            "inverse power": np.ones(m),
            "gates": np.full(p, NO_GATE),
            "per stride": np.ones(1),
        }

    def system(self) -> System:
        task = self.task
        p = len(task.sensors)
        m = len(task.actuators)
        n = p * self.order
        live = {name: ops.tunable(name, value) for name, value in self.idle.items()}
        firsts = self.order * np.arange(p)
        nexts = [n if (k + 1) % self.order == 0 else k + 1 for k in range(n)]

        def change(pushed: Node) -> Node:
            shifted = ops.concat([pushed[:n], 0])[nexts]
            return live["pace"] * shifted + live["coupling"] @ ops.concat([pushed[firsts], pushed[n:]])

        terms = _Terms(
            lambda x: x[firsts],
            change,
            live["observer"].__matmul__,
            live["gain"].__matmul__,
            lambda line: ops.interpolate(line, live["delay"], m),
            *(live[name] for name in ("easing", "low", "high", "dead band", "inverse power", "gates")),
        )
        readings = ops.input("sensors", p)
        sizes = [n + m + p, self.taps * m, 2 * len(task.goal), p]
        memory = ops.state("memory", np.zeros(sum(sizes)))
        held = ops.state("held", np.zeros(m))
        edition = ops.state("last edition", -1)
        tick = ops.state("tick", 0)
        z, drives, setpoints = ops.split(live["restart"], [sizes[0], m, len(task.goal)])
        restart = ops.concat([z, ops.tile(drives, self.taps), setpoints, setpoints, np.ones(p)])
        now = ops.select(ops.equal(edition, live["edition"]), memory, restart)
        y = _in_tolerances(task, task.names, readings)
        shares, following = _step(task, terms, y, *ops.split(now, sizes))
        steps = tick * live["per stride"]  # a power of two, so this is exact
        is_due = ops.equal(steps, ops.floor(steps))
        updates = {
            memory: ops.select(is_due, ops.concat(following), now),
            held: ops.select(is_due, shares, held),
            edition: live["edition"],
            tick: ops.select(tick < LONGEST_STRIDE - 1, tick + 1, 0),
        }
        commands = ops.clip(updates[held], -1, 1) * self.sizes
        graph = Graph([readings], {"actuators": commands}, updates)
        return System(
            graph, task.sensors, task.actuators, task.tick_s, "controller", setpoints=tuple(task.goal)
        )

    def tunables(self, law: Law, z: Array, drives: Array, readings: Array) -> dict[str, Array]:
        """The law, from this state and these past drives. Its set-points ease in from the readings."""
        plant = law.plant
        model = plant.model
        p = len(self.task.sensors)
        m = len(self.task.actuators)
        n = p * self.order
        firsts = plant.output.argmax(axis=1)
        blocks = np.searchsorted(firsts, np.arange(len(plant.change)), side="right") - 1
        slots = self.order * blocks + np.arange(len(blocks)) - firsts[blocks]
        places = np.r_[slots, n : n + m + p]
        y = (readings - plant.goal) / plant.tolerances

        values = self.idle
        values["coupling"][slots] = np.hstack([plant.change[:, firsts], plant.drive])
        values["observer"][places] = law.observer
        last = values["gain"].shape[1]
        columns = np.r_[places, n + m + p : n + m + p + plant.taps * m, last - len(plant.steered) - 1 : last]
        values["gain"][:, columns] = law.gain
        values["restart"][places] = z
        values["restart"][n + m + p :] = np.append(drives, y[plant.steered])
        return values | {
            "pace": np.delete(plant.change, firsts, axis=1).max(initial=0, keepdims=True),
            "delay": np.array(model.delay),
            "easing": law.easing,
            "gates": np.full(p, NO_GATE) if plant.gates is None else plant.gates,
            "low": plant.low,
            "high": plant.high,
            "dead band": model.curve.dead_band,
            "inverse power": 1 / model.curve.power,
            "per stride": np.array(1 / round(model.dt_s / self.task.tick_s)),
        }
