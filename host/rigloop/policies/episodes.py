"""Monte Carlo's closed loop, cut open between the observation and the action."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rigloop.control.responses import expected_responses
from rigloop.control.setup import Setup, start_of
from rigloop.loop import closed
from rigloop.loop.monte_carlo import Trials
from rigloop.loop.task import Task
from rigloop.loop.uncertainty import DEFAULT_UNCERTAINTY
from rigloop.plants import Designable
from rigloop.policies.interface import FUNCTIONS, Interface, Updates, node_of
from rigloop.system import System
from rigloop.system.calibration import calibration_rows
from rigloop.system.records import Design
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper, Tape
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, rewrite
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

ACTION = "action"
OBSERVATIONS = "observations"
NOISE = "noise of the last reading"
LARGEST = float(np.finfo(np.float32).max)
CALIBRATION_RUNS = 32
CALIBRATION_SPREAD = 5.0  # times that of Monte Carlo's starts: one tolerance


@dataclass(frozen=True, eq=False)
class Simulation:
    """A policy's interface to a rig, and the model that stands in for that rig."""

    interface: Interface
    design: Design
    state_names: list[str]  # of the model

    @staticmethod
    def of(interface: Interface, source: Designable, setup: Setup, seconds: float) -> "Simulation":
        """`setup` is at the rig's own rate, which sets the delay."""
        whole = setup.model.dynamics(setup.dt_s, smooth=True)
        given = setup.settings.uncertainty
        design = Design(
            source.equations,
            source.recurrence,
            setup.model.names,
            start_of(whole, setup.task),
            setup.delay * setup.dt_s,
            DEFAULT_UNCERTAINTY[whole.origin] if given is None else given,
            seconds,
            responses=expected_responses(setup, setup.task.names),
            local=source.local,
        )
        return Simulation(interface, design, whole.state_names)

    def designed(self, controller: System) -> System:
        """With the model that it is tried on, and a guard for each goal that it reads."""
        watched = tuple(each for each in self.design.responses or () if each.sensor in controller.input_names)
        return replace(controller, design=replace(self.design, responses=watched))


class Episodes:
    """`count` runs of the loop, each with its own draw of the model. Each step takes their actions."""

    def __init__(
        self, simulation: Simulation, count: int, reward: str | None, start_spread: Mapping[str, float]
    ) -> None:
        def open_policy(observations: Node) -> tuple[Node, Updates]:
            action = ops.state(ACTION, np.zeros(simulation.interface.action_size))
            return action, {
                action: action,
                ops.state(OBSERVATIONS, np.zeros(observations.size)): observations,
            }

        # The guard judges a finished controller. It would stop every random one.
        unguarded = replace(simulation.design, responses=())
        controller = simulation.interface.controller(open_policy)
        controller = replace(controller, graph=controller.graph.frozen(tunables=True), design=unguarded)
        trials = Trials.of(controller, simulation.interface.task)
        self._trials = replace(trials, start_spread=_widened(trials, simulation, start_spread))
        self._noise_size = trials.graph.input_size
        starting, stepping = _cut_open(trials, reward)
        per_lane = [node.name for node in trials.parameters.nodes]
        self._first = Tape(starting, lanes=1 if count == 1 else 32, per_lane=per_lane)
        self._next = Stepper(stepping) if count == 1 else Tape(stepping, per_lane=per_lane)
        self.steps = trials.steps
        self._states = np.empty((count, self._first.graph.initial_state.size), order="F")
        self._parameters = np.empty((count, trials.parameters.values.size), order="F")

    def start(self, runs: Array, rng: np.random.Generator) -> Array:
        """Begins these runs anew, and gives their first observations."""
        states, parameters = self._trials.draw(self._first.graph, len(runs), rng)
        run = self._first.run(rng.standard_normal((len(runs), 1, self._noise_size)), states, parameters)
        if isinstance(self._next, Stepper):
            self._next.state[:] = run.state[0]
            self._next.tape.set_parameters(parameters[0])
        else:
            self._states[runs] = run.state
            self._parameters[runs] = parameters
        return run.outputs[:, 0]

    def step(self, actions: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The observations, the rewards, and whether the device would have stopped each run."""
        if isinstance(self._next, Stepper):
            outputs = self._next.step(np.concatenate([actions[0], rng.standard_normal(self._noise_size)]))[
                None
            ]
        else:
            noise = rng.standard_normal((self._noise_size, 1, len(actions))).T
            run = self._next.run([actions[:, None], noise], self._states, self._parameters)
            self._states = run.state
            outputs = run.outputs[:, 0]
        has_stopped = outputs[:, -1] != 0
        if not np.abs(outputs).max() < LARGEST:  # the model has run away
            is_lost = ~(np.abs(outputs) < LARGEST)
            has_stopped |= is_lost.any(axis=1)
            outputs = np.where(is_lost, 0, outputs)
        return outputs[:, :-2], outputs[:, -2], has_stopped


def typical_readings(controller: System, task: Task, rng: np.random.Generator) -> Array:
    """What the controller reads in closed loop, over the model's uncertainty and from wider starts."""
    trials = Trials.of(controller, task)
    trials = replace(trials, start_spread=CALIBRATION_SPREAD * trials.start_spread)
    tape = Tape(trials.graph, per_lane=[node.name for node in trials.parameters.nodes])
    noise = rng.standard_normal((CALIBRATION_RUNS, trials.steps, trials.graph.input_size))
    values = tape.run(noise, *trials.draw(tape.graph, CALIBRATION_RUNS, rng))["values"]
    values = values + noise * [sensor.deviation for sensor in trials.task.sensors]
    low, high = trials.task.bounds
    # A run counts until the device would stop it.
    is_running = np.logical_and.accumulate(((low <= values) & (values <= high)).all(axis=2), axis=1)
    columns = [trials.task.names.index(name) for name in controller.input_names]
    return calibration_rows([run[rows][:, columns] for run, rows in zip(values, is_running, strict=True)])


def _cut_open(trials: Trials, reward: str | None) -> tuple[Graph, Graph]:
    """A graph that takes the first reading, and one that applies an action and takes the next reading.

    The loop reads and then acts. So a reading is computed a step ahead, and its noise is kept for that step.
    """
    loop = trials.graph
    (own_noise,) = loop.inputs
    placeholder, observed = (loop.by_name[closed.CONTROLLER + name] for name in (ACTION, OBSERVATIONS))
    action = ops.input("given action", placeholder.size)
    noise = ops.input("noise", own_noise.size)
    kept_noise = ops.state(NOISE, np.zeros(noise.size))
    latch = loop.by_name.get(closed.AT_LIMIT)
    ahead = [
        loop.updates[observed],
        loop.outputs["values"],
        loop.updates[latch] if latch is not None else ops.constant(0),
    ]

    (first,) = rewrite(ahead[:1], {own_noise: noise})
    unchanged = {state: state for state in loop.states} | {kept_noise: noise}
    starting = Graph([noise], {OBSERVATIONS: first}, unchanged, trials.parameters.nodes)

    commands, *updated = rewrite(
        [loop.outputs["commands"], *loop.updates.values()], {placeholder: action, own_noise: kept_noise}
    )
    updates = dict(zip(loop.states, updated, strict=True))
    observations, values, stops = rewrite(ahead, updates | {own_noise: noise})
    if reward is None:
        earned = 1 - trials.task.cost(values)
    else:
        channels = dict(zip([*trials.task.names, *trials.actuators], [*values, *commands], strict=True))
        earned = node_of(reward, channels, FUNCTIONS)
    results = {OBSERVATIONS: observations, "reward": earned, "stops": ops.total(stops)}
    return starting, Graph([action, noise], results, updates | {kept_noise: noise}, trials.parameters.nodes)


def _widened(trials: Trials, simulation: Simulation, spreads: Mapping[str, float]) -> Array:
    names = simulation.state_names
    widened = trials.start_spread.copy()
    for name, spread in spreads.items():
        if name not in names:
            raise UserError(
                f"start_spread names {name!r}, which is no state of the model. {suggest(name, names)}"
            )
        widened[names.index(name)] = spread
    return widened
