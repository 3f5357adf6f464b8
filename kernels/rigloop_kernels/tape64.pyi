from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Opcode: type[IntEnum]
_Ports = list[tuple[int, NDArray[Any]]]

class Machine:
    def __init__(
        self,
        values: NDArray[Any],
        indices: NDArray[np.int32],
        programs: Sequence[NDArray[np.int32]],
        lanes: int,
        input_offset: int,
        input_size: int,
        outputs: NDArray[np.int32],
    ) -> None: ...
    def prepare(self) -> None: ...
    def run(
        self, batch: int, steps: int, starts: _Ports, inputs: _Ports, outputs: _Ports, ends: _Ports
    ) -> None: ...
    def step(
        self, inputs: Sequence[float] | NDArray[Any], result: NDArray[Any] | None = None
    ) -> NDArray[Any]: ...

class RungeKutta:
    def __init__(
        self, machine: Machine, stages: NDArray[Any], nodes: NDArray[Any], weights: NDArray[Any], order: float
    ) -> None: ...
    def solve(
        self,
        times: NDArray[Any],
        inputs: NDArray[Any],
        states: NDArray[Any],
        interpolate: bool,
        rtol: float,
        atol: float,
        max_steps: int,
    ) -> tuple[int, float]: ...

def are_times(times: NDArray[Any]) -> bool: ...
