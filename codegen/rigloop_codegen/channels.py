"""What a graph's flat inputs and outputs mean to the people who use it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rigloop_codegen.node import Node


@dataclass(frozen=True)
class Channel:
    """One scalar signal, and all that is known of it. Its numbers are in its own unit."""

    name: str
    unit: str = ""  # empty where it is not known
    turn: float = 0.0  # of an angle, one whole turn; 0 for any other quantity
    rate_of: str = ""  # the channel whose rate of change it is
    is_difference: bool = False  # computed from that channel's readings, so it tells nothing new
    low: float = -math.inf
    high: float = math.inf
    lookahead_s: float = 0.0  # the device stops when the channel is this near to `low` or `high`
    top_rate: float = math.inf  # the fastest that it can change, a second
    noise: float = 0.0  # standard deviation, beyond that of counting
    quantum: float = 0.0  # one count
    drifts: bool = False  # its zero is not to be trusted
    formula: str = ""  # where it is computed from a log's channels

    @property
    def has_limit(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def is_bounded(self) -> bool:
        """On both sides."""
        return math.isfinite(self.high - self.low)

    @property
    def wraps(self) -> bool:
        """Whether a whole turn makes no difference. To a limit, it does."""
        return self.turn > 0 and not self.has_limit

    @property
    def deviation(self) -> float:
        """Of a reading. Rounding is uniform over a count, and so has the variance quantum^2 / 12."""
        return math.hypot(self.noise, self.quantum / math.sqrt(12))

    def noise_within(self, deviation: float) -> float:
        """The noise that, with the rounding, gives readings this deviation."""
        return math.sqrt(max(deviation**2 - self.quantum**2 / 12, 0))

    def __str__(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


def names_of(channels: Iterable[Channel]) -> list[str]:
    return [channel.name for channel in channels]


def channels_of(nodes: Iterable[Node] | Mapping[str, Node]) -> tuple[Channel, ...]:
    """A channel for each element: `x` for a scalar, and `x[0]`, `x[1]`, .. for a vector."""
    named = nodes if isinstance(nodes, Mapping) else {node.name: node for node in nodes}
    return tuple(
        Channel(name if node.size == 1 else f"{name}[{i}]")
        for name, node in named.items()
        for i in range(node.size)
    )
