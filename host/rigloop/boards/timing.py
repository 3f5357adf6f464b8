"""Bounds on what a graph takes of a board, without building it."""

import math

from rigloop.boards.board import Board, find_board
from rigloop_codegen.active_set import Shape, most_operations
from rigloop_codegen.backends.c import table_sizes
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Op

# Generous, for a float operation with the loads, stores and loop around it.
AVR_CYCLES = 170
CYCLES = {"cortex-m4": 8, "cortex-m0plus": 100}
FUNCTION_OPERATIONS = 18
FIRMWARE_OPERATIONS = 82  # of a tick, with the guard
FLOAT_FLASH_BYTES = 24
QP_FLASH_BYTES = 2000
FIRMWARE_FLASH_BYTES = 18_000
FIRMWARE_RAM_BYTES = 1100
TICK_SHARE = 0.8
FUNCTIONS = (Op.SIN, Op.COS, Op.EXP, Op.LOG, Op.TANH, Op.SIGMOID, Op.ATAN2, Op.SQRT, Op.DIV)
MOVES = (Op.GATHER, Op.CONCAT)


def operation_s(board: Board) -> float:
    """0 for a board whose speed is not known."""
    board = find_board(board.stand_in) if board.stand_in else board
    if board.avr:
        return AVR_CYCLES / board.clock_hz
    return CYCLES[board.chip] / board.clock_hz if board.chip in CYCLES else 0.0


def operations(graph: Graph) -> int:
    """In its longest step."""
    count = 0
    for node in graph.nodes:
        if node.op is Op.MATMUL:
            count += 2 * math.prod(node.dims)
        elif node.op is Op.QP:
            count += most_operations(Shape(*node.dims))
        elif node.args and node.op not in MOVES:
            count += node.size * (FUNCTION_OPERATIONS if node.op in FUNCTIONS else 1)
    return count


def tick_s(graph: Graph, board: Board) -> float:
    """Of a rig's firmware with this controller, as are the next two."""
    return (FIRMWARE_OPERATIONS + operations(graph)) * operation_s(board)


def flash_bytes(graph: Graph) -> int:
    statements = sum(min(node.size, 4) for node in graph.nodes if node.args and node.op not in MOVES)
    code_bytes = FLOAT_FLASH_BYTES * statements + QP_FLASH_BYTES * len(_shapes(graph))
    return FIRMWARE_FLASH_BYTES + sum(table_sizes(graph)) + code_bytes


def ram_bytes(graph: Graph) -> int:
    values = graph.initial_state.size + sum(node.size for node in graph.tunables)
    return FIRMWARE_RAM_BYTES + 8 * values + sum(shape.ram_bytes for shape in _shapes(graph))


def _shapes(graph: Graph) -> list[Shape]:
    return [Shape(*node.dims) for node in graph.nodes if node.op is Op.QP]
