"""The wires between a board's pins and a plant, as two graphs: one to drive it, and one to sense it."""

import math

import numpy as np

from rigloop.boards.program import Program
from rigloop.rig.actuators import AnyActuator, CustomActuator, HBridge, Servo, Stepper
from rigloop.rig.part import Part, Role
from rigloop.rig.sensors import (
    Analog,
    AnySensor,
    As5600,
    Counting,
    CustomSensor,
    Encoder,
    Imu,
    Scalar,
    Switch,
    Tachometer,
)
from rigloop.sim.bench import ABSENT, NO_PIN, PRESENT, WIRES, Kind, Wire
from rigloop.sim.imu import ERROR_SIZES, imu_words
from rigloop.sim.motion import AnyPlant
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node

AS5600_STATUS, AS5600_RAW_ANGLE, MAGNET_DETECTED = 0x0B, 0x0C, 0x20
ROTOR_LAG_S = 0.002  # with which a stepper's rotor follows its steps


class Harness:
    """`drive` takes the board's outputs, and gives the plant's inputs and then each actuator's drive.

    `sense` takes the plant's outputs, normal noise and the board's outputs, and gives the board's inputs.
    What may change during a simulation is a tunable of theirs.
    """

    def __init__(self, program: Program, plant: AnyPlant, step_s: float) -> None:
        self.program, self.rig, self.plant, self.step_s = program, program.rig, plant, step_s
        self.settings = self.rig.simulation
        # A model that was fitted to logs already has the signs that `invert` gives.
        self._as_logged = (
            isinstance(plant, System) or not self.settings.plant or self.settings.plant.endswith(".rlm")
        )
        self.to_board: dict[Wire, Node] = {}
        self.from_board: dict[Wire, Node] = {}
        self.noise: list[Node] = []
        self._updates: dict[Node, Node] = {}
        self.drive = self._drive_graph()
        self._updates = {}
        self._outputs = {name: ops.input(f"plant {name}") for name in plant.output_names}
        self._held = ops.tunable("held", 1)
        for name, sensor in self.rig.sensors.items():
            self._sense(name, sensor)
        if max(len(self.to_board), len(self.from_board)) > WIRES:
            raise UserError(f"A simulated rig may have {WIRES} signals each way.")
        self.drive = Graph(list(self.from_board.values()), self.drive.outputs, self.drive.updates)
        inputs = [*self._outputs.values(), *self.noise, *self.from_board.values()]
        signals = ops.concat([*self.to_board.values(), 0])
        self.sense = Graph(inputs, {"signals": signals}, self._updates, [self._held])

    def source(self, name: str) -> str:
        return self.settings.source(name, self.rig.actuator_names, self.plant.input_names)

    def _is_wired(self, name: str, part: Part, known: list[str], what: str) -> bool:
        source = self.source(name)
        if source not in known and (
            name in self.settings.wiring or not isinstance(part, CustomSensor | CustomActuator)
        ):
            raise UserError(
                f"The simulated plant has no {what} {source!r}. {suggest(source, known)} Rename {name}, or "
                f'connect it in [simulation] with wiring = {{ {name} = "..." }}.'
            )
        return source in known

    def _gain(self, name: str, sign: int) -> Node:
        gain = 0.0 if name in self.settings.unplugged else self.settings.gain.get(name, 1.0)
        return ops.tunable(f"gain {name}", gain) * (sign if self._as_logged else 1)

    def _pins(self, name: str, part: Part) -> list[Wire]:
        """Each pin as the wire that reads its duty."""
        avr, wires = self.program.board.pins, []
        claims, numbers = part.claims(), {pin: number for (pin, _), number in self.program.pins.items()}
        plugged = self.settings.pins.get(name, [pin for pin, _ in claims])
        if len(plugged) != len(claims) or not numbers.keys() >= set(plugged):
            raise UserError(f"simulation.pins.{name} needs {len(claims)} of the pins that the rig uses.")
        for pin, (_, role) in zip(plugged, claims, strict=True):
            number = int(numbers[pin])
            if not avr or role is Role.ANALOG:
                wires.append(Wire(Kind.DUTY, avr.analog.index(number) if avr else number))
                continue
            port, timer = avr.ports[number], avr.timers.get(number) if role is Role.PWM else ""
            pwm = (int(timer[0]), "ABC".index(timer[1])) if timer else (NO_PIN, 0)
            wires.append(Wire(Kind.DUTY, 8 * (ord(port[0]) - ord("A")) + int(port[1]), *pwm))
        return wires

    def _read(self, wire: Wire) -> Node:
        return self.from_board.setdefault(wire, ops.input(f"board {len(self.from_board)}"))

    def _noise(self) -> Node:
        self.noise.append(ops.input(f"noise {len(self.noise)}"))
        return self.noise[-1]

    def _drive_graph(self) -> Graph:
        inputs = {name: ops.tunable(f"disturbance {name}", 0) for name in self.plant.input_names}
        drives = []
        for name, actuator in self.rig.actuators.items():
            drives.append(self._drive(name, actuator))
            if self._is_wired(name, actuator, list(inputs), "input"):
                effect = self._gain(name, actuator.sign) * self._delayed(name, drives[-1])
                inputs[self.source(name)] += effect + self.settings.bias.get(name, 0.0)
        outputs = {"inputs and drives": ops.concat([*inputs.values(), *drives, 0])}
        return Graph(list(self.from_board.values()), outputs, self._updates)

    def _delayed(self, name: str, drive: Node) -> Node:
        steps = round((self.settings.delay_s + getattr(self.plant, "delay_s", 0.0)) / self.step_s, 6)
        if not steps:
            return drive
        line = ops.state(f"line {name}", np.zeros(math.ceil(steps)))
        taps = ops.concat([drive, line])
        self._updates[line] = taps[:-1]
        return taps[-1] + (math.ceil(steps) - steps) * (taps[-2] - taps[-1])

    def _drive(self, name: str, actuator: AnyActuator) -> Node:
        pins = self._pins(name, actuator)
        match actuator:
            case HBridge():
                levels, width, shares = [self._read(pin) for pin in pins], len(actuator.pins[0]), []
                for motor, sign in enumerate(actuator.signs):
                    a, b, *c = levels[motor * width :][:width]
                    share = (
                        a - b if actuator.circuit == "two_pwm" else a * (b - c[0]) if c else a * (2 * b - 1)
                    )
                    shares.append(sign * actuator.sign * share)
                return actuator.limit / len(shares) * ops.total(ops.concat(shares))
            case Stepper():
                steps = self._read(Wire(Kind.STEPS, pins[0].a, pins[1].a))
                enabled = 1 - self._read(pins[2]) if len(pins) > 2 else 1
                speed = ops.state(f"speed {name}", 0)
                asked = enabled * steps * (actuator.scale / self.step_s)
                acceleration = (asked - speed) / max(self.step_s, ROTOR_LAG_S)
                self._updates[speed] = speed + self.step_s * acceleration
                return acceleration
            case Servo():
                pulse_us, (low, high) = self._read(pins[0]._replace(kind=Kind.PULSE_US)), actuator.pulse_us
                angle = ops.state(f"angle {name}", 0)
                asked = (pulse_us - (low + high) / 2) * (2 * actuator.limit / (high - low))
                self._updates[angle] = ops.select(pulse_us > 0, asked, angle)
                return self._updates[angle]
        return self._read(Wire(Kind.FROM_PROBE, self.program.probes[name]))

    def _sense(self, name: str, sensor: AnySensor) -> None:
        pins = [wire.a for wire in self._pins(name, sensor)]
        if isinstance(sensor, Imu | As5600):
            health = ABSENT if name in self.settings.unplugged else PRESENT
            self.to_board[Wire(Kind.I2C_HEALTH, sensor.address)] = ops.tunable(f"health {name}", health)
        match sensor:
            case Encoder():
                self.to_board[Wire(Kind.QUADRATURE, *pins)] = self._counts(name, sensor) + 0.5
            case Tachometer():  # a pulse is one cycle of a quadrature signal's A
                counts = ops.state(f"counts {name}", 0.5)
                pulses_hz = (1 - self._held) * self._counts(name, sensor)
                self._updates[counts] = counts + 4 * self.step_s * pulses_hz
                self.to_board[Wire(Kind.QUADRATURE, pins[0])] = self._updates[counts]
            case Analog():
                rounded = ops.floor(self._counts(name, sensor) + 0.5)
                self.to_board[Wire(Kind.ANALOG, pins[0])] = ops.clip(rounded, 0, 2**sensor.bits - 1)
            case As5600():
                rounded = ops.floor(self._counts(name, sensor) + 0.5)
                words = {
                    AS5600_STATUS - 1: ops.constant(MAGNET_DETECTED),
                    AS5600_RAW_ANGLE: rounded - 4096 * ops.floor(rounded / 4096),
                }
                self.to_board |= {Wire(Kind.I2C_WORD, sensor.address, at): word for at, word in words.items()}
            case Switch():
                pressed = ops.maximum(ops.tunable(f"pressed {name}", 0), self._is_past(name, sensor))
                self.to_board[Wire(Kind.LEVEL, pins[0])] = pressed if sensor.invert else 1 - pressed
            case Imu():
                drawn = ops.tunable(f"errors {name}", np.zeros(sum(ERROR_SIZES)))
                self.to_board |= imu_words(
                    sensor, self.settings.imu, drawn, self._outputs, self._held, self._noise, self._read
                )
            case CustomSensor() if self._is_wired(name, sensor, list(self._outputs), "output"):
                self.to_board[Wire(Kind.TO_PROBE, self.program.probes[name])] = self._counts(name, sensor)

    def _counts(self, name: str, sensor: Scalar) -> Node:
        self._is_wired(name, sensor, list(self._outputs), "output")
        reading = self._gain(name, sensor.sign) * self._outputs[self.source(name)]
        reading += self.settings.bias.get(name, 0.0)
        if sigma := self.settings.noise.get(name):
            is_zeroed = isinstance(sensor, Counting) and sensor.zero  # noise would never let it rest
            reading += sigma * self._noise() * (1 - self._held if is_zeroed else 1)
        return (reading - sensor.offset) / sensor.scale

    def marked_by(self, switch: str) -> str | None:
        """The sensor that a switch zeroes."""
        return next(
            (name for name, part in self.rig.sensors.items() if getattr(part, "zero", None) == switch), None
        )

    def _is_past(self, name: str, switch: Switch) -> Node:
        marked = self.marked_by(name)
        if (
            not marked
            or switch.at is None
            or name in self.settings.unplugged
            or self.source(marked) not in self._outputs
        ):
            return ops.constant(0)
        position = self._outputs[self.source(marked)]
        return position >= switch.at if switch.at > self.rig.start.get(marked, 0) else position <= switch.at
