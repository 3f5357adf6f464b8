"""What a rig's firmware computes in a tick: its channels, and the graphs that run between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rigloop.boards.board import Board
from rigloop.boards.pins import assign_pins
from rigloop.parts import Wiring
from rigloop.rig import Rig
from rigloop.rig.models import load_estimator, load_model, sensed_channels
from rigloop.rig.rig import LOG_COLUMNS
from rigloop.system import Channel, System
from rigloop.system.guard import guard_graph
from rigloop.system.matching import connected
from rigloop.system.system import SETPOINT
from rigloop.units import SAME, match
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import FIXED_POINT
from rigloop_codegen.passes.recover import without_skipping

MAX_LOGGED_CHANNELS = 56  # a sample is one frame
MAX_ACTUATORS = 8  # and so is a row of commands
MAX_TUNABLES = 16_000
MAX_TICKS_A_STEP = 10_000
TIME_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Stage:
    """A graph in the tick. It reads and writes values by their index; a controller writes commands."""

    name: str
    system: System
    inputs: list[int]
    outputs: list[int]
    every: int = 1
    tunables: Sequence[int] = ()  # the controller's, which follow its inputs

    @property
    def is_fixed_point(self) -> bool:
        return any(node.op in FIXED_POINT for node in self.system.graph.nodes)


class Program:
    """`channels` are the sensors, then the actuators, then readings that are not logged."""

    def __init__(self, rig: Rig, board: Board, controller: System | None = None) -> None:
        self.rig, self.board = rig, board
        self.pins = assign_pins(rig, board)
        estimator = load_estimator(rig)
        self.sensors = sensed_channels(rig, estimator)
        self.actuators = rig.actuator_channels
        self.channels = self.sensors + self.actuators
        self.index = {channel.name: i for i, channel in enumerate(self.channels)}
        self._check_channels()
        self.probes = {name: i for i, name in enumerate(n for n, part in rig.parts.items() if part.has_hook)}
        self.own_stages = {
            name: self._own_stage(name, graph)
            for name, part in rig.sensors.items()
            if (graph := part.graph(rig.dt_s))
        }
        models = [
            self._model(name, *part.model_file) for name, part in rig.sensors.items() if part.model_file
        ]
        last = []
        if estimator:
            last.append(self._stage("estimator", "The estimator", estimator, estimator.output_names))
        self.controller = self._controller(controller) if controller else None
        readers = [*models, *last, *filter(None, [self.controller])]
        read = {index for stage in readers for index in stage.inputs}
        # A model's row in a log has that row's commands, so one that reads them runs once they are known.
        self.after_control = [stage for stage in models if max(stage.inputs, default=0) >= len(self.sensors)]
        self.before_control = [
            s for s in models if s not in self.after_control or s.outputs[0] in read
        ] + last
        self.guard = self._guard(self.controller) if self.controller else None
        self.stages = [*self.own_stages.values(), *readers, *filter(None, [self.guard])]

    @property
    def logged(self) -> list[Channel]:
        return self.sensors + self.actuators

    @property
    def period_us(self) -> int:
        return round(1e6 / self.rig.rate_hz)

    @property
    def tunable_count(self) -> int:
        return sum(node.size for node in self.controller.system.graph.tunables) if self.controller else 0

    def _check_channels(self) -> None:
        names = [*LOG_COLUMNS, *(channel.name for channel in self.channels)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"The estimator's output {twice[0]!r} has another channel's name. Rename one.")
        if len(self.channels) > MAX_LOGGED_CHANNELS or len(self.actuators) > MAX_ACTUATORS:
            raise UserError(f"A rig may have {MAX_LOGGED_CHANNELS} channels, and {MAX_ACTUATORS} actuators.")
        known = [channel.name for channel in self.sensors]
        for name in [*self.rig.start, *self.rig.goal, *self.rig.limits]:
            if name not in known:
                raise UserError(f"rig.toml names a sensor {name!r} that it lacks. {suggest(name, known)}")

    def wiring(self) -> Wiring:
        """The lines of C that connect each part to its driver."""
        stages = {name: (stage.name, stage.inputs) for name, stage in self.own_stages.items()}
        code = Wiring(self.rig.neighbours, self.index, self.pins, self.probes, stages)
        for name, actuator in self.rig.actuators.items():
            actuator.wire(code, name)
        for name, sensor in self.rig.sensors.items():
            sensor.wire(code, name)
        if not (self.board.pinout or self.board.is_virtual):
            code.check_pins()
        return code

    def _own_stage(self, name: str, graph: Graph) -> Stage:
        system = System.from_graph(graph, self.rig.dt_s)
        first = len(self.channels)
        self.channels += [Channel(f"{name}: {channel.name}") for channel in system.inputs]
        outputs = [
            self.index[each.name] for each in self.rig.sensors[name].channels(name, self.rig.neighbours)
        ]
        return Stage(f"sensor_{first}", system, list(range(first, len(self.channels))), outputs)

    def _model(self, name: str, reference: str, precision: str) -> Stage:
        system = load_model(self.rig, reference)
        label = f"The model of sensors.{name}"
        if len(system.outputs) != 1:
            raise UserError(f"{label} has {len(system.outputs)} outputs. Fit one model for each sensor.")
        if system.dt_s and abs(system.dt_s * self.rig.rate_hz - 1) > TIME_TOLERANCE:
            raise UserError(
                f"{label} has a sample time of {system.dt_s:g} s, and the rig's is {self.rig.dt_s:g} s. "
                "Fit it to a log at the rig's rate, or change rate_hz."
            )
        if precision == "fixed":
            from rigloop_codegen.passes.quantize import quantize

            if system.calibration is None:
                raise UserError(f"{label} holds no typical inputs, which fixed point needs. Use float.")
            fixed = quantize(system.graph, system.calibration)
            system = replace(system, graph=fixed.graph)
        return self._stage(f"virtual_{self.index[name]}", label, system, [name])

    def _controller(self, system: System) -> Stage:
        system = replace(system, graph=without_skipping(system.graph))  # a NaN ends the run
        known = self.rig.actuator_names
        for name in system.output_names:
            if name not in known:
                raise UserError(
                    f"The controller's output {name!r} is no actuator of the rig. {suggest(name, known)}"
                )
        if (count := sum(node.size for node in system.graph.tunables)) > MAX_TUNABLES:
            raise UserError(f"The controller has {count:,} tunables; the limit is {MAX_TUNABLES:,}.")
        for own in (*system.inputs, *system.outputs):
            rigs = self.channels[self.index[own.name]] if own.name in self.index else own
            if match(own, "The controller", rigs, "the rig") != SAME:
                raise UserError(
                    f"The controller has {own.name!r} in {own.unit}, and the rig in {rigs.unit}. Its gains "
                    "and set-points are in its own units, so make it again for this rig."
                )
        stage = self._stage("controller", "The controller", system, system.output_names)
        return replace(stage, outputs=[index - len(self.sensors) for index in stage.outputs])

    def _guard(self, controller: Stage) -> Stage | None:
        """Its first inputs are the sensors that it watches, and it has an alarm for each."""
        system = controller.system
        if not (system.design and system.design.responses):
            return None
        watched = [response.sensor for response in system.design.responses]
        inputs = [self.index[name] for name in (*watched, *system.output_names)]
        channels = [self.channels[i] for i in inputs]
        dt_s = controller.every * self.rig.dt_s
        graph = guard_graph(system.design.responses, channels[: len(watched)], channels[len(watched) :], dt_s)
        first = spans(system.graph.tunables)[SETPOINT].start
        setpoints = [first + system.setpoints.index(name) for name in watched]
        alarms = list(range(len(watched)))
        return Stage("guard", System.from_graph(graph, dt_s), inputs, alarms, controller.every, setpoints)

    def _stage(self, name: str, label: str, system: System, outputs: Sequence[str]) -> Stage:
        for needed in system.input_names:
            if needed not in self.index:
                raise UserError(
                    f"{label} reads {needed!r}, which the rig lacks. {suggest(needed, self.index)}"
                )
        ticks = (system.dt_s or self.rig.dt_s) * self.rig.rate_hz
        if not 1 <= round(ticks) <= MAX_TICKS_A_STEP or abs(ticks / round(ticks) - 1) > TIME_TOLERANCE:
            raise UserError(
                f"{label} has a sample time of {system.dt_s:g} s, which is no whole multiple of the rig's "
                f"{self.rig.dt_s:g} s. Make it again for this rig, or change rate_hz."
            )
        inputs = [self.index[needed] for needed in system.input_names]
        written = [self.index[output] for output in outputs]
        system = connected(
            system, label.lower(), [self.channels[i] for i in inputs], [self.channels[i] for i in written]
        )
        return Stage(name, system, inputs, written, round(ticks))
