"""The one delay: commands wait in a line, and one that arrives within a sample acts for its share of it."""

import math

from rigloop_codegen import ops
from rigloop_codegen.node import Node


def tap(line: Node, width: int, samples: float | Node, span: tuple[float, float] | None = None) -> Node:
    """The value `samples` ago, from a line of rows that are `width` wide, newest first.

    For a delay d = k + s with 0 <= s < 1, that is (1 - s) u[-k] + s u[-k - 1]. A delay that is a node stays
    within `span`, and may be differentiated.
    """

    def row(k: int) -> Node:
        return line[k * width : (k + 1) * width]

    shortest, longest = span or (samples, samples)
    assert not (isinstance(shortest, Node) or isinstance(longest, Node))
    rows = range(math.floor(shortest), math.ceil(longest))
    value = row(rows.start)
    for k in rows:
        share = samples - k if len(rows) == 1 else ops.clip(samples - k, 0, 1)
        value = value + share * (row(k + 1) - row(k))
    return value
