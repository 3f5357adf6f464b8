"""Whether a controller fits its rig's board and tick, before anybody flashes it."""

from rigloop.boards import timing
from rigloop.boards.board import find_board
from rigloop.rig import Rig
from rigloop.system import System


def check_board(rig: Rig, controller: System) -> None:
    """Raises `CheckError` if it does not. Only an AVR is small enough for that, and is emulated exactly."""
    board = find_board(rig.board, rig.platform)
    if board.family != "avr" or not board.is_emulated:
        return
    graph = controller.graph
    if (
        timing.tick_s(graph, board) > timing.TICK_SHARE * rig.dt_s
        or timing.flash_bytes(graph) > (board.flash_bytes or 0)
        or timing.ram_bytes(graph) > (board.ram_bytes or 0)
    ):
        from rigloop.tasks.flash import measure

        measure(rig, controller)
