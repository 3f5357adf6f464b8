"""The device's rule for a sensor's limits, which `rig/run.c` applies with these numbers."""

from dataclasses import dataclass

from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.node import Node

SPEED_SHARE = 0.25  # of the look-ahead, over which the speed is taken: noise then grows at most fivefold


@dataclass(frozen=True)
class LimitRule:
    """The reading expected soon is value + gain * (value - lagged), and lagged follows by `pace`."""

    low: float
    high: float
    pace: float
    gain: float

    @staticmethod
    def of(channel: Channel, dt_s: float) -> "LimitRule":
        pace = min(1.0, dt_s / (SPEED_SHARE * channel.lookahead_s)) if channel.lookahead_s else 1.0
        return LimitRule(channel.low, channel.high, pace, channel.lookahead_s * pace / dt_s)

    def __call__(self, value: Node, lagged: Node) -> tuple[Node, Node]:
        """Whether it trips, and the next lagged value."""
        change = value - lagged
        soon = value + self.gain * change if self.gain else value
        is_inside = (ops.minimum(value, soon) >= self.low) * (ops.maximum(value, soon) <= self.high)
        return 1 - is_inside, lagged + self.pace * change
