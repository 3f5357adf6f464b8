"""What a part's emulation works with. `emulator/bench.h` says what each kind of wire carries."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from rigloop.parts._part import Neighbours, Part
from rigloop.schema import Table
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

NO_PIN = 255


class Kind(IntEnum):
    QUADRATURE, LEVEL, ANALOG, I2C_WORD, I2C_HEALTH, TO_PROBE = range(6)
    DUTY, PULSE_US, STEPS, I2C_BYTE, FROM_PROBE = range(6, 11)
    SHIFT, ECHO = range(11, 13)


class Wire(NamedTuple):
    kind: Kind
    a: int
    b: int = NO_PIN
    c: int = 0


class Harness(Protocol):
    """The wires between a board's pins and a plant, while their graphs are built."""

    rig: Neighbours
    step_s: float
    held: Node  # 1 while a hand holds the rig
    outputs: Mapping[str, Node]  # the plant's
    probes: Mapping[str, int]
    to_board: dict[Wire, Node]
    updates: dict[Node, Node]

    def pins(self, name: str, part: Part) -> list[Wire]:
        """Each pin as the wire that reads its duty."""

    def read(self, wire: Wire) -> Node:
        """What the board puts on a wire."""

    def noise(self) -> Node:
        """A new standard normal signal."""

    def truth(self, name: str) -> Node | None:
        """The plant's output that a sensor is on, in the sensor's unit."""

    def reading(self, name: str, sign: int, *, is_zeroed: bool) -> Node:
        """The same with the errors of `[simulation]`. It must exist."""

    def is_plugged(self, name: str) -> bool: ...

    def settings(self, kind: str) -> Table:
        """The table of `[simulation]` that a kind of part has for itself."""

    def drawn(self, name: str, size: int, draw: Callable[[np.random.Generator], Array]) -> Node:
        """Values that are drawn anew for each run."""
