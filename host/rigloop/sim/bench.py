"""The memory that the host shares with an emulator. `emulator/bench.h` says what each field means."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import Structure, c_double, c_uint8, c_uint32
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rigloop.boards.build import Image
from rigloop.parts import Kind, Wire
from rigloop_proto import messages

WIRES = 96
UNUSED_RAM = 0xA5
ABSENT, PRESENT, HUNG = range(3)
WORDS = (
    "input_count output_count step_us until_frame reset_cause snap stalled new_clock_us "
    "clock_address step_address heap_address boot_address "
    "elapsed_us state crashed outrun stack_bytes step_cycles step_stack_bytes rx_length tx_length"
)


class Bench(Structure):
    _fields_ = (
        ("inputs", c_double * WIRES),
        ("outputs", c_double * WIRES),
        ("max_counts", c_double),
        ("input_wires", c_uint8 * 4 * WIRES),
        ("output_wires", c_uint8 * 4 * WIRES),
        *((name, c_uint32) for name in WORDS.split()),
        ("rx", c_uint8 * 1024),
        ("tx", c_uint8 * 4096),
        ("registers", c_uint8 * 256 * 128),
        ("eeprom", c_uint8 * 4096),
    )

    def connect(self, inputs: list[Wire], outputs: list[Wire]) -> None:
        self.input_count, self.output_count = len(inputs), len(outputs)
        for slots, wires in ((self.input_wires, inputs), (self.output_wires, outputs)):
            for slot, wire in zip(slots, wires, strict=False):
                slot[:] = wire
        for wire in outputs:
            if wire.kind is Kind.I2C_BYTE:
                self.registers[wire.a][wire.b] = wire.c


@cache
def calm_ranges(state: int, tx_bytes: int) -> NDArray[np.uint32]:
    """The offset, lowest and highest value of the words by which a board would call for attention."""
    rows = [(field.offset, 0, 0) for field in (Bench.reset_cause, Bench.crashed, Bench.outrun)]
    return np.array(
        [*rows, (Bench.state.offset, state, state), (Bench.tx_length.offset, 0, tx_bytes)], np.uint32
    )


class Emulator(ABC):
    """A board that runs an image."""

    bench: Bench

    def __init__(self, image: Image) -> None:
        self.image = image

    @abstractmethod
    def step(self) -> None:
        """Runs for `bench.step_us`."""

    def quick_step(self) -> Callable[[], None] | int:
        """For steps without a reset: `step`, or the address of a C function that takes the bench."""
        return self.step

    def reset(self, cause: int = messages.REASON_POWER_ON) -> None:
        """Takes effect with the next step."""
        self.bench.reset_cause, self.bench.snap, self.bench.rx_length, self.bench.stalled = cause, 1, 0, 0

    def close(self) -> None:  # noqa: B027
        pass
