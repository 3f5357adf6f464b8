"""An emulated board as a serial port with its own clock."""

import shutil
import sys

from rigloop.boards.board import Board
from rigloop.boards.build import Image
from rigloop.link.port import Port
from rigloop.sim.bench import Bench, Emulator
from rigloop.sim.cable import Cable
from rigloop.sim.pacer import Pacer
from rigloop_codegen.errors import CheckError, UserError

RX_BYTES, TX_BYTES = Bench.rx.size, Bench.tx.size
TX_HELD_BYTES = TX_BYTES // 2  # that may wait in the bench, before they are put on the cable
MOST_LAG_S = 0.1  # that a paced simulation makes up
NEEDS_SIMAVR = "The AVR emulator needs Linux, WSL or macOS, with simavr. Use --port sim:native here."


def has_emulator_here(board: Board) -> bool:
    """On Linux whatever is missing is one package away, and the build names it."""
    if board.family == "avr" and sys.platform != "linux":
        return sys.platform != "win32" and bool(shutil.which("simavr"))
    return board.is_emulated


def emulator_for(image: Image, counted: str | None = None) -> Emulator:
    """`counted` names a function whose cost the emulator measures."""
    if not has_emulator_here(image.board):
        raise UserError(NEEDS_SIMAVR)
    if image.board.family == "avr":
        from rigloop.sim.avr import AvrEmulator

        return AvrEmulator(image, counted)
    if image.board.family == "cortex-m":
        from rigloop.sim.cortex_m import CortexMEmulator

        return CortexMEmulator(image, counted)
    from rigloop.sim.native import NativeEmulator

    return NativeEmulator(image)


class EmulatedPort(Port):
    """Time passes only in `sleep` and `read`, a step at a time."""

    def __init__(self, emulator: Emulator, step_us: int, seed: int = 0) -> None:
        self.emulator, self.bench, self.cable = emulator, emulator.bench, Cable(seed)
        self.board = emulator.image.board
        self.name = f"sim:{self.board.name}"
        self.bench.step_us = step_us
        self._now_us = 0
        self._booted_us = 0
        self._stack_bytes = 0
        self._rx, self._tx = (memoryview(line).cast("B") for line in (self.bench.rx, self.bench.tx))
        self._pacer: Pacer | None = None
        emulator.reset()

    def now_s(self) -> float:
        return self._now_us / 1e6

    def sleep(self, seconds: float) -> None:
        end_us = self._now_us + 1e6 * seconds - 0.5
        self._advance(end_us, TX_HELD_BYTES)
        while self._now_us < end_us:
            self._advance(end_us, TX_HELD_BYTES)
        self._collect()
        self._keep_pace()

    def read(self, timeout_s: float) -> bytes:
        end_us = self._now_us + 1e6 * timeout_s
        while not self.cable.to_host and self._now_us < end_us:
            self._advance(self._now_us if self._pacer else end_us, 0)
            self._collect()
            self._keep_pace()
        return self.cable.take()

    def write(self, data: bytes) -> None:
        self.cable.from_host(data)
        if self.board.is_virtual:  # its link is served at once
            step_us, self.bench.step_us = self.bench.step_us, 0
            try:
                self._run_board()
            finally:
                self.bench.step_us = step_us
            self._collect()

    def close(self) -> None:
        self.emulator.close()

    def set_pace(self, speed: float | None) -> None:
        self._pacer = Pacer(self.now_s(), speed, MOST_LAG_S) if speed else None

    def _keep_pace(self) -> None:
        if self._pacer:
            self._pacer.wait_for(self.now_s())

    def _advance(self, end_us: float, tx_bytes: int) -> None:
        """By a step. More may follow, until `end_us` or until the board has sent more than `tx_bytes`."""
        self._run_board()
        self._now_us += self.bench.elapsed_us

    def _run_board(self) -> None:
        bench, waiting = self.bench, self.cable.to_device
        if self._now_us < self._booted_us:
            waiting.clear()
            return
        if waiting:
            data = waiting[: RX_BYTES - bench.rx_length]
            self._rx[bench.rx_length : bench.rx_length + len(data)] = data
            bench.rx_length += len(data)
            del waiting[: len(data)]
        self.emulator.step()
        self._check_board()

    def _check_board(self) -> None:
        bench = self.bench
        if bench.tx_length > TX_HELD_BYTES:
            self._collect()
        # A stack that reaches the variables spoils them, and may run on. A bootloader changes the image.
        if bench.stack_bytes > self._stack_bytes and (bench.crashed or not bench.boot_address):
            self._stack_bytes = bench.stack_bytes
            self.emulator.image.check_fit(bench.stack_bytes)
        if bench.crashed:
            raise CheckError(f"The firmware crashed on the emulated {self.board.name}.")

    def _collect(self) -> None:
        """Puts what the board has sent on the cable."""
        if length := self.bench.tx_length:
            self.cable.from_device(bytes(self._tx[:length]))
            self.bench.tx_length = 0
