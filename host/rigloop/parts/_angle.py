"""What magnetic angle sensors share: they are absolute within a turn, and the firmware counts the turns."""

from typing import ClassVar

from rigloop.parts._harness import Harness
from rigloop.parts._sensor import Counting
from rigloop.parts._wiring import Wiring
from rigloop_codegen import ops
from rigloop_codegen.backends.c.text import literal
from rigloop_codegen.node import Node


class AbsoluteAngle(Counting):
    angle: bool = True

    bits: ClassVar[int]  # a turn
    is_position: ClassVar[bool] = True

    @property
    def loses_place(self) -> bool:
        return True  # its count of whole turns

    def follow(self, code: Wiring, name: str, read: str) -> None:
        """`read` is C that sets `angle_INDEX`, and says whether it could."""
        i = code.index[name]
        code.read += [
            f"uint16_t angle_{i} = counter_{i}.raw;",
            f"if (!{read}) rl_end(RL_REASON_SENSOR_LOST, {i});",
        ]
        self.counted(code, name, f"angle_{i}", self.bits)
        if not self.zero:  # the turn nearest to [start] is meant
            start = literal(code.rig.start.get(name, 0))
            turn = literal(self.sign * self.scale * 2**self.bits)
            counts = f"{2**self.bits} * floorf(({start} - rl_values[{i}]) / {turn} + 0.5f)"
            code.zero.append(f"if (first) rl_counter_shift(&counter_{i}, {counts}), show_{i}();")

    def emulated_angle(self, harness: Harness, name: str) -> Node:
        counts = ops.floor(self.emulated_counts(harness, name) + 0.5)
        turn = 1 << self.bits
        return counts - turn * ops.floor(counts / turn)
