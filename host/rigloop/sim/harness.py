"""The wires between a board's pins and a plant, as two graphs: one to drive it, and one to sense it."""

import math
from collections.abc import Callable, Mapping
from statistics import NormalDist

import numpy as np

from rigloop.boards.program import Program
from rigloop.parts import NO_PIN, Kind, Part, Role, Wire
from rigloop.schema import Table
from rigloop.sim.bench import ABSENT, PRESENT, WIRES
from rigloop.system.delay import tap
from rigloop.system.dynamics import Origin
from rigloop.system.motion import Motion
from rigloop.units import SAME, Conversion, conversion
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array


class RigHarness:
    """The `Harness` that the parts emulate themselves on.

    `drive` takes the board's outputs, and gives the plant's inputs and then each actuator's drive.
    `sense` takes the plant's outputs, normal noise and the board's outputs, and gives the board's inputs.
    What may change during a simulation is a tunable of theirs.
    """

    def __init__(self, program: Program, plant: Motion, step_s: float) -> None:
        self.rig = program.rig.neighbours
        self.step_s = step_s
        self.probes: Mapping[str, int] = program.probes
        self.held = ops.tunable("held", 1)
        self.outputs: Mapping[str, Node] = {name: ops.input(f"plant {name}") for name in plant.output_names}
        self.to_board: dict[Wire, Node] = {}
        self.from_board: dict[Wire, Node] = {}
        self.owners: dict[Wire, str] = {}  # the sensor of each wire to the board
        self.noises: list[Node] = []
        self.draws: dict[str, Callable[[np.random.Generator], Array]] = {}
        self._program = program
        self._plant = plant
        self._settings = program.rig.simulation
        # A model that came from logs already has the signs that `invert` gives.
        self._as_logged = plant.origin is not Origin.KNOWN or not self._settings.plant

        self.updates: dict[Node, Node] = {}
        driven = {"inputs and drives": self._inputs_and_drives()}
        drive_updates = self.updates
        self.updates = {}
        sensed = {"signals": self._signals()}
        if max(len(self.to_board), len(self.from_board)) > WIRES:
            raise UserError(f"A simulated rig may have {WIRES} signals each way.")
        self.drive = Graph(list(self.from_board.values()), driven, drive_updates)
        inputs = [*self.outputs.values(), *self.noises, *self.from_board.values()]
        self.sense = Graph(inputs, sensed, self.updates, [self.held])

    def source(self, name: str) -> str:
        """The plant's name for a sensor or an actuator."""
        return self._settings.source(name, self._program.rig.actuator_names, self._plant.input_names)

    def to_plant(self, name: str) -> Conversion:
        """From a channel's unit to the plant's. A command in volts may well stand for a force."""
        plant = self._plant
        theirs = {each.name: each.unit for each in (*plant.states, *plant.inputs, *plant.outputs)}
        ours = {each.name: each.unit for each in self._program.logged}
        return conversion(ours.get(name, ""), theirs.get(self.source(name), "")) or SAME

    def believed_start(self) -> dict[str, float]:
        """The rig's `[start]`, as far as it names states."""
        named = {self.source(name): self.to_plant(name)(value) for name, value in self.rig.start.items()}
        return {name: value for name, value in named.items() if name in self._plant.state_names}

    def pins(self, name: str, part: Part) -> list[Wire]:
        avr = self._program.board.pins
        claims = part.claims()
        numbers = {pin: number for (pin, _), number in self._program.pins.items()}
        plugged = self._settings.pins.get(name, [pin for pin, _ in claims])
        if len(plugged) != len(claims) or not numbers.keys() >= set(plugged):
            raise UserError(f"simulation.pins.{name} needs {len(claims)} of the pins that the rig uses.")
        wires = []
        for pin, (_, role) in zip(plugged, claims, strict=True):
            number = int(numbers[pin])
            if not avr or role is Role.ANALOG:
                wires.append(Wire(Kind.DUTY, avr.analog.index(number) if avr else number))
                continue
            port = avr.ports[number]
            timer = avr.timers.get(number) if role is Role.PWM else ""
            pwm = (int(timer[0]), "ABC".index(timer[1])) if timer else (NO_PIN, 0)
            wires.append(Wire(Kind.DUTY, 8 * (ord(port[0]) - ord("A")) + int(port[1]), *pwm))
        return wires

    def read(self, wire: Wire) -> Node:
        return self.from_board.setdefault(wire, ops.input(f"board {len(self.from_board)}"))

    def noise(self) -> Node:
        self.noises.append(ops.input(f"noise {len(self.noises)}"))
        return self.noises[-1]

    def truth(self, name: str) -> Node | None:
        if not self._is_wired(name, list(self.outputs), "output"):
            return None
        return self.to_plant(name).inverse(self.outputs[self.source(name)])

    def reading(self, name: str, sign: int, *, is_zeroed: bool) -> Node:
        truth = self.truth(name)
        assert truth is not None
        reading = self._gain(name, sign) * truth + self._settings.bias.get(name, 0.0)
        if sigma := self._settings.noise.get(name):
            reading += sigma * self.noise() * (1 - self.held if is_zeroed else 1)  # or it would never rest
        if glitch := self._settings.glitches.get(name):
            share, size = glitch
            reading += (self.noise() < NormalDist().inv_cdf(share)) * size * (1 - self.held)
        return reading

    def is_plugged(self, name: str) -> bool:
        return name not in self._settings.unplugged

    def settings(self, kind: str) -> Table:
        table: Table = getattr(self._settings, kind)
        return table

    def drawn(self, name: str, size: int, draw: Callable[[np.random.Generator], Array]) -> Node:
        self.draws[name] = draw
        return ops.tunable(f"errors {name}", np.zeros(size))

    def _is_wired(self, name: str, known: list[str], what: str) -> bool:
        """A part with a hook may be left to it."""
        source = self.source(name)
        if source not in known and (name in self._settings.wiring or name not in self.probes):
            raise UserError(
                f"The simulated plant has no {what} {source!r}. {suggest(source, known)} Rename {name}, or "
                f'connect it in [simulation] with wiring = {{ {name} = "..." }}.'
            )
        return source in known

    def _gain(self, name: str, sign: int) -> Node:
        gain = self._settings.gain.get(name, 1.0) if self.is_plugged(name) else 0.0
        return ops.tunable(f"gain {name}", gain) * (sign if self._as_logged else 1)

    def _inputs_and_drives(self) -> Node:
        inputs = {name: ops.tunable(f"disturbance {name}", 0) for name in self._plant.input_names}
        drives = []
        for name, actuator in self._program.rig.actuators.items():
            drives.append(actuator.emulate(self, name))
            if self._is_wired(name, list(inputs), "input"):
                effect = self._gain(name, actuator.sign) * self._delayed(name, drives[-1])
                inputs[self.source(name)] += self.to_plant(name)(effect + self._settings.bias.get(name, 0.0))
        return ops.concat([*inputs.values(), *drives, 0])

    def _delayed(self, name: str, drive: Node) -> Node:
        steps = round((self._settings.delay_s + self._plant.delay_s) / self.step_s, 6)
        if not steps:
            return drive
        past = ops.state(f"line {name}", np.zeros(math.ceil(steps)))
        line = ops.concat([drive, past])
        self.updates[past] = line[:-1]
        return tap(line, 1, steps)

    def _signals(self) -> Node:
        for name, sensor in self._program.rig.sensors.items():
            if address := sensor.i2c_address:
                health = PRESENT if self.is_plugged(name) else ABSENT
                self.to_board[Wire(Kind.I2C_HEALTH, address)] = ops.tunable(f"health {name}", health)
            sensor.emulate(self, name)
            self.owners = dict.fromkeys(self.to_board, name) | self.owners
        return ops.concat([*self.to_board.values(), 0])
