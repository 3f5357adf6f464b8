"""What a rig's firmware computes in a tick: its channels, and the graphs that run between them."""

import pkgutil
import runpy
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rigloop.boards.attitude import attitude_graph
from rigloop.boards.board import Board
from rigloop.boards.pins import assign_pins
from rigloop.rig import Rig
from rigloop.rig.rig import LOG_COLUMNS
from rigloop.rig.sensors import Imu, ModelSensor
from rigloop.system import Channel, System, load
from rigloop_codegen.errors import UserError, suggest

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


class Program:
    """`channels` are the sensors, then the actuators, then readings that are not logged."""

    def __init__(self, rig: Rig, board: Board, controller: System | None = None) -> None:
        self.rig, self.board = rig, board
        self.pins = assign_pins(rig, board)
        estimator = _load_model(rig, rig.estimator.model) if rig.estimator else None
        self.sensors = rig.sensor_channels + list(estimator.outputs if estimator else ())
        self.actuators = rig.actuator_channels
        self.channels = self.sensors + self.actuators
        self.index = {channel.name: i for i, channel in enumerate(self.channels)}
        self._check_channels()
        parts = {**rig.sensors, **rig.actuators}
        self.probes = {name: i for i, name in enumerate(n for n in parts if parts[n].kind == "custom")}
        self.attitudes = {
            name: self._attitude(name, part) for name, part in rig.sensors.items() if isinstance(part, Imu)
        }
        models = [
            self._model(name, part) for name, part in rig.sensors.items() if isinstance(part, ModelSensor)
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
        self.stages = [*self.attitudes.values(), *readers]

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

    def _attitude(self, name: str, imu: Imu) -> Stage:
        system = System.from_graph(attitude_graph(imu, self.rig.dt_s), self.rig.dt_s)
        first = len(self.channels)
        self.channels += [Channel(f"{name}: {channel.name}") for channel in system.inputs]
        outputs = [self.index[channel] for channel in imu.outputs.values()]
        return Stage(f"attitude_{first}", system, list(range(first, len(self.channels))), outputs)

    def _model(self, name: str, sensor: ModelSensor) -> Stage:
        system, label = _load_model(self.rig, sensor.model), f"The model of sensors.{name}"
        if len(system.outputs) != 1:
            raise UserError(f"{label} has {len(system.outputs)} outputs. Fit one model for each sensor.")
        if system.dt_s and abs(system.dt_s * self.rig.rate_hz - 1) > TIME_TOLERANCE:
            raise UserError(
                f"{label} has a sample time of {system.dt_s:g} s, and the rig's is {self.rig.dt_s:g} s. "
                "Fit it to a log at the rig's rate, or change rate_hz."
            )
        if sensor.precision == "fixed":
            from rigloop_codegen.passes.quantize import quantize

            if "calibration" not in system.arrays:
                raise UserError(f"{label} holds no typical inputs, which fixed point needs. Use float.")
            fixed = quantize(system.graph, system.arrays["calibration"])
            system = replace(system, graph=fixed.graph)
        return self._stage(f"virtual_{self.index[name]}", label, system, [name])

    def _controller(self, system: System) -> Stage:
        known = self.rig.actuator_names
        for name in system.output_names:
            if name not in known:
                raise UserError(
                    f"The controller's output {name!r} is no actuator of the rig. {suggest(name, known)}"
                )
        if (count := sum(node.size for node in system.graph.tunables)) > MAX_TUNABLES:
            raise UserError(f"The controller has {count:,} tunables; the limit is {MAX_TUNABLES:,}.")
        stage = self._stage("controller", "The controller", system, system.output_names)
        return replace(stage, outputs=[index - len(self.sensors) for index in stage.outputs])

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
        return Stage(name, system, inputs, [self.index[output] for output in outputs], round(ticks))


def _load_model(rig: Rig, reference: str) -> System:
    """A model file, or a function of the tick: `file.py:function` or `package.module:function`."""
    source, _, function = reference.rpartition(":")
    if not source or not function.isidentifier():
        return load(rig.folder / reference)
    try:
        if source.endswith(".py"):
            make = runpy.run_path(str(rig.folder / source))[function]
        else:
            make = pkgutil.resolve_name(reference)
    except (OSError, KeyError, ImportError, AttributeError, ValueError) as error:
        raise UserError(f"rig.toml names {reference}, which cannot be loaded: {error!r}.") from error
    if not isinstance(system := make(rig.dt_s), System):
        raise UserError(f"{reference} must return a System, not {type(system).__name__}.")
    return system
