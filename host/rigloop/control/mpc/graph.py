"""The observer, any manoeuvre and the QP as one graph from sensors to actuators."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.manoeuvre import Manoeuvre
from rigloop.control.mpc.bounds import command_ranges
from rigloop.control.mpc.law import commands_of
from rigloop.control.mpc.offset_free import OffsetFree, most_changes
from rigloop.control.mpc.rows import Horizon, Thinning
from rigloop.control.mpc.scenarios import first_commands
from rigloop.control.setup import Setup
from rigloop.estimation.kalman import sparse_product
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.operations import Array, Op


@dataclass(frozen=True)
class Predictive:
    setup: Setup
    plant: OffsetFree
    horizon: Horizon
    thinning: Thinning
    manoeuvre: Manoeuvre | None = None

    def graph(self) -> Graph:
        """Its tunable is the set-point. The estimate is counted from the goal."""
        setup = self.setup
        model = self.plant.model
        n = len(setup.goal)
        readings = ops.input("sensors", len(model.c))
        started = ops.state("started", 0)
        first = np.pad(setup.start - setup.goal, (0, len(model.a) - n))
        first[len(first) - len(self.plant.rate_limited) :] = first_commands(setup)[self.plant.rate_limited]
        prediction = ops.state("estimate", first)
        observed = replace(
            setup.dynamics, measure=self._measure, states=tuple(map(Channel, self.plant.names))
        )
        estimate, _ = self.plant.regulator.observer.correct(
            observed, prediction, readings, ops.constant(setup.holding), started
        )
        updates: dict[Node, Operand] = {started: 1}

        setpoints = self._setpoints()
        near = self._wrapped(estimate, sparse_product(self.plant.rests[:n, len(model.a) :], setpoints))
        tables = self.horizon.tables(self.thinning)
        state = ops.concat([near, setpoints, 1])
        if self.manoeuvre:
            clock = ops.state("clock", 0)
            updates[clock] = ops.minimum(clock + 1, self.manoeuvre.samples)
            arrived = clock >= self.manoeuvre.samples
            state = ops.concat(
                each if each.op is Op.CONSTANT else ops.select(arrived, each, 0) for each in state
            )
        shares, memory = commands_of(self.horizon.problem, state, tables, self.horizon.shape(self.thinning))
        low, high = command_ranges(setup)
        wanted = (low + high) / 2 + (high - low) / 2 * shares
        if self.manoeuvre:
            wanted = ops.select(arrived, wanted, self._tracking(self.manoeuvre, clock, estimate[:n]))
        wanted = self._clamped(
            wanted, list(estimate)[len(model.a) - len(self.plant.rate_limited) :], setup.holding
        )

        updates[prediction] = self._step(estimate, near, wanted)
        if self.manoeuvre:  # far from the goal, an innovation says nothing of the disturbances there
            is_disturbance = (np.arange(len(model.a)) >= n) & (np.diag(model.a) == 1)
            updates[prediction] = ops.concat(
                arrived * each if held else each
                for each, held in zip(ops.as_node(updates[prediction]), is_disturbance, strict=True)
            )
        command = setup.dynamics.command(setup.goal + estimate[:n], wanted)
        if command is not wanted:  # what makes up for friction or a dead band must keep the limits too
            lasts = [
                ops.state(f"last command {k}", np.clip(0, low, high)[k]) for k in self.plant.rate_limited
            ]
            command = self._clamped(command, lasts, 0 * low)
            updates |= {last: command[k] for last, k in zip(lasts, self.plant.rate_limited, strict=True)}
        return Graph([readings], {"actuators": command}, updates | memory)

    def _setpoints(self) -> Node:
        """Counted from the goal, and kept within the bounds."""
        goal = list(self.setup.task.goal.values())
        changes = ops.tunable(SETPOINT, goal) - goal
        ranges = self.horizon.problem.setpoints
        places = enumerate(changes, len(self.plant.model.a))
        return ops.concat(ops.clip(change, *ranges[k]) if k in ranges else 0 for k, change in places)

    def _measure(self, state: Node, inputs: Node) -> Node:
        setup = self.setup
        n = len(setup.goal)
        if not self.manoeuvre:
            return sparse_product(self.plant.model.c, state) + setup.goal_outputs
        biases = self.plant.model.c * (np.arange(state.size) >= n)
        return setup.dynamics.measure(setup.goal + state[:n], inputs) + sparse_product(biases, state)

    def _step(self, estimate: Node, near: Node, commands: Node) -> Node:
        """By the linear model, but for a manoeuvre, which takes the plant's own."""
        setup = self.setup
        model = self.plant.model
        n = len(setup.goal)
        moves = np.hstack([model.a - np.eye(len(model.a)), model.b])
        if self.manoeuvre:
            moves[:n, :n] = 0
            moves[:n, len(model.a) :] = 0
        change = sparse_product(moves, ops.concat([near, commands - setup.holding]))
        if not self.manoeuvre:
            return estimate + change
        own = setup.dynamics.step(setup.goal + estimate[:n], commands) - setup.goal
        return ops.concat([own, *list(estimate)[n:]]) + change

    def _tracking(self, manoeuvre: Manoeuvre, clock: Node, state: Node) -> Node:
        m, n = manoeuvre.gains.shape[1:]
        table = np.hstack(
            [manoeuvre.states - self.setup.goal, manoeuvre.inputs, manoeuvre.gains.reshape(-1, m * n)]
        )
        planned = ops.interpolate(table, clock * (1 / manoeuvre.stride), table.shape[1])
        reference, holding, gain = ops.split(planned, [n, m, m * n])
        return holding - gain @ (self._wrapped(state, reference) - reference)

    def _wrapped(self, state: Node, centre: Node) -> Node:
        """With each angle within half a turn of the centre's."""
        turns = self.setup.turns
        return ops.concat(
            centre[i] + ops.wrap_angle(each - centre[i], turns[i]) if i in turns else each
            for i, each in enumerate(state)
        )

    def _clamped(self, commands: Node, lasts: list[Node], zeros: Array) -> Node:
        """To the ranges and the rate limits. `lasts` are counted from `zeros`."""
        clamped = list(commands)
        changes = most_changes(self.setup)
        for k, last in zip(self.plant.rate_limited, lasts, strict=True):
            clamped[k] = ops.clip(clamped[k], last + (zeros[k] - changes[k]), last + (zeros[k] + changes[k]))
        return ops.clip(ops.concat(clamped), *command_ranges(self.setup))
