"""Whether a controller fits its rig's board and tick, before anybody flashes it."""

import numpy as np

from rigloop.boards.board import find_board
from rigloop.rig import Rig
from rigloop.system import System
from rigloop_codegen.backends.c import table_sizes
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Op

# Generous, since they only decide whether the firmware is built and measured.
FLOAT_CYCLES = 170
FUNCTION_CYCLES = 3000
FIRMWARE_CYCLES = 14_000  # with the guard
FLOAT_FLASH_BYTES = 24
FIRMWARE_FLASH_BYTES = 18_000
FIRMWARE_RAM_BYTES = 1100
TICK_SHARE = 0.8
FUNCTIONS = (Op.SIN, Op.COS, Op.EXP, Op.LOG, Op.TANH, Op.SIGMOID, Op.ATAN2, Op.SQRT, Op.DIV)
MOVES = (Op.GATHER, Op.CONCAT)


def check_board(rig: Rig, controller: System) -> None:
    """Raises `CheckError` if it does not. Only an AVR is small enough for that, and is emulated exactly."""
    board = find_board(rig.board, rig.platform)
    if board.family != "avr" or not board.is_emulated:
        return
    graph = controller.graph
    statements = sum(min(node.size, 4) for node in graph.nodes if node.args and node.op not in MOVES)
    flash_bytes = FIRMWARE_FLASH_BYTES + sum(table_sizes(graph)) + FLOAT_FLASH_BYTES * statements
    ram_bytes = FIRMWARE_RAM_BYTES + 8 * (
        graph.initial_state.size + sum(node.size for node in graph.tunables)
    )
    tick_s = (FIRMWARE_CYCLES + _cycles(graph)) / board.clock_hz
    if (
        tick_s > TICK_SHARE * rig.dt_s
        or flash_bytes > (board.flash_bytes or 0)
        or ram_bytes > (board.ram_bytes or 0)
    ):
        from rigloop.tasks.flash import measure

        measure(rig, controller)


def _cycles(graph: Graph) -> int:
    cycles = 0
    for node in graph.nodes:
        if node.op is Op.MATMUL:
            cycles += 2 * FLOAT_CYCLES * int(np.prod(node.dims))
        elif node.args and node.op not in MOVES:
            cycles += node.size * (FUNCTION_CYCLES if node.op in FUNCTIONS else FLOAT_CYCLES)
    return cycles
