"""A Cortex-M4F or M0+ in Unicorn, which counts instructions and knows nothing of cycles."""

# mypy: disable-error-code="no-untyped-call, attr-defined"

import ctypes
from functools import cache
from typing import Any

import numpy as np
import unicorn
from unicorn.arm_const import (
    UC_ARM_REG_LR,
    UC_ARM_REG_PC,
    UC_ARM_REG_SP,
    UC_CPU_ARM_CORTEX_M0,
    UC_CPU_ARM_CORTEX_M4,
)

from rigloop.boards.build import Image
from rigloop.sim.bench import UNUSED_RAM, Bench, Emulator
from rigloop_proto import messages

FLASH, RAM, BENCH, SYSTEM_CONTROL = 0x0800_0000, 0x2000_0000, 0x4000_0000, 0xE000_E000
MODELS = {"cortex-m4": UC_CPU_ARM_CORTEX_M4, "cortex-m0plus": UC_CPU_ARM_CORTEX_M0}  # both M0s run ARMv6-M
PAGE_BYTES = 4096
HANG_INSTRUCTIONS = 50_000_000


class CortexMEmulator(Emulator):
    def __init__(self, image: Image, counted: str | None = None) -> None:
        super().__init__(image)
        self._ram = np.zeros(image.board.ram_bytes or 0, np.uint8)
        shared = np.zeros(-(-ctypes.sizeof(Bench) // PAGE_BYTES) * PAGE_BYTES, np.uint8)
        self.bench = Bench.from_buffer(shared.data)
        self._core: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self._core.ctl_set_cpu_model(MODELS[image.board.chip])
        self._core.mem_map(FLASH, image.board.flash_bytes)
        self._core.mem_map(SYSTEM_CONTROL, PAGE_BYTES)
        for address, memory in ((RAM, self._ram), (BENCH, shared)):
            self._core.mem_map_ptr(
                address, memory.size, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE, memory.ctypes.data
            )
        for address, content in image.segments():
            self._core.mem_write(address, content)
        self._free = image.address("__heap_start") - RAM
        self._stop = image.address("rl_wait_for_bench") & ~1
        self._entry = image.address(counted) & ~1 if counted else 0
        self._return = self._entry_sp = self._count = 0
        self._instructions_in = cache(self._decode)
        if counted:
            self._core.hook_add(unicorn.UC_HOOK_BLOCK, self._on_block)

    def step(self) -> None:
        core, bench = self._core, self.bench
        resume = core.reg_read(UC_ARM_REG_LR)
        if bench.reset_cause:
            if bench.reset_cause == messages.REASON_POWER_ON:
                self._ram[:] = UNUSED_RAM
            stack, resume = np.frombuffer(core.mem_read(FLASH, 8), "<u4").tolist()
            core.reg_write(UC_ARM_REG_SP, stack)
        try:
            core.emu_start(resume | 1, self._stop, count=HANG_INSTRUCTIONS)
        except unicorn.UcError:
            bench.crashed = 1
        if core.reg_read(UC_ARM_REG_PC) != self._stop:
            self.reset(messages.REASON_WATCHDOG)

    def close(self) -> None:
        self._note_stack()

    def _note_stack(self) -> int:
        """The lowest address that the stack has reached."""
        lowest = self._free + int((self._ram[self._free :] != UNUSED_RAM).argmax()) & ~3
        self.bench.stack_bytes = max(self.bench.stack_bytes, self._ram.size - lowest)
        return RAM + lowest

    def _on_block(self, core: Any, address: int, size: int, _: object) -> None:
        if address == self._entry and not self._return:
            self._return, self._entry_sp = core.reg_read(UC_ARM_REG_LR) & ~1, core.reg_read(UC_ARM_REG_SP)
            self._ram[self._note_stack() - RAM : self._entry_sp - RAM] = UNUSED_RAM
            self._count = 0
        if address == self._return:
            bench, self._return = self.bench, 0
            bench.step_cycles = max(bench.step_cycles, self._count)
            bench.step_stack_bytes = max(bench.step_stack_bytes, self._entry_sp - self._note_stack())
        elif self._return:
            self._count += self._instructions_in(address, size)

    def _decode(self, address: int, size: int) -> int:
        """A Thumb instruction has a second halfword if its first starts with 11101, 11110 or 11111."""
        halfwords = iter(np.frombuffer(self._core.mem_read(address, size), "<u2").tolist())
        count = 0
        for first in halfwords:
            count += 1
            if first >> 11 >= 0b11101:
                next(halfwords, None)
        return count
