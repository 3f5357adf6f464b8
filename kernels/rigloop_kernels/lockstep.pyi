from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Step = Callable[[NDArray[Any], NDArray[Any]], object]

class Lockstep:
    is_held: bool
    def __init__(
        self,
        drive: _Step,
        advance: Callable[[NDArray[Any]], NDArray[Any]],
        sense: _Step,
        draw_noise: Callable[[], NDArray[Any]],
        from_board: NDArray[Any],
        driven: NDArray[Any],
        inputs: int,
        sensed: NDArray[Any],
        outputs: int,
        to_board: NDArray[Any],
    ) -> None: ...
    def move(self) -> None: ...
    def update_board(self) -> None: ...
    def coast(
        self, most_steps: int, board: Callable[[], None] | int, bench: int, watched: NDArray[np.uint32]
    ) -> int: ...
