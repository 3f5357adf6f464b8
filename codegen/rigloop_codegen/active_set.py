"""What the QP operation means: a dual active-set method that is warm-started, and stops at a cap.

It minimises |v|^2 subject to |y| <= 1, where y = free + M v. With the multipliers m and G = M M', the
solution is y = free - G m, so v is never formed. The method is that of Arnstrom, Bemporad and Axehill (2022).
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_ROWS = 255
MAX_ACTIVE = 48
MAX_PIVOTS = 255
VIOLATED = 1 + 2**-13  # a row nearer to its bound than this is let be


class Shape(NamedTuple):
    """The operation's `dims`."""

    rows: int
    shown: int  # the first rows, which are its result
    most_active: int
    pivots: int  # the most rows that one step adds or drops

    @property
    def memory(self) -> int:
        """Each active row's number from 1, negative at its lower bound; and then their multipliers."""
        return 2 * self.most_active

    @property
    def ram_bytes(self) -> int:
        """In C: the factor, and the vectors of the state and the stack."""
        return 2 * self.most_active * (self.most_active + 1) + 13 * self.most_active + 9 * self.rows

    def takes(self, sizes: Sequence[int], size: int) -> bool:
        """`free`, and G followed by the rows' priorities. Spelled out, it also takes and gives its memory."""
        rows = self.rows
        fits = 0 < self.shown <= rows <= MAX_ROWS and 0 < self.pivots <= MAX_PIVOTS
        forms = [
            ([rows, rows * rows + rows], self.shown),
            ([rows, rows * rows + rows, self.memory], self.shown + self.memory),
        ]
        return fits and 0 < self.most_active <= min(rows, MAX_ACTIVE) and (list(sizes), size) in forms


def solve(shape: Shape, free: Array, table: Array, memory: Array) -> Array:
    """The first rows of y, and then the next memory."""
    gram = table[: -shape.rows].reshape(shape.rows, shape.rows)
    priorities = table[-shape.rows :]
    numbers, multipliers = np.split(memory, 2)
    multipliers = multipliers[numbers != 0]
    numbers = numbers[numbers != 0].astype(int)
    for pivots_left in range(shape.pivots, -1, -1):
        active = np.abs(numbers) - 1
        sides = np.sign(numbers)
        wanted = np.linalg.solve(gram[np.ix_(active, active)], free[active] - sides)
        y = free - wanted @ gram[active]
        wrong = np.flatnonzero(wanted * sides < 0)
        if not wrong.size:
            multipliers = wanted
        if not pivots_left:
            break
        if wrong.size:  # go as far towards `wanted` as keeps the signs, and drop the row that gets to zero
            shares = multipliers[wrong] / (multipliers[wrong] - wanted[wrong])
            dropped = wrong[shares.argmin()]
            multipliers = np.delete(multipliers + shares.min() * (wanted - multipliers), dropped)
            numbers = np.delete(numbers, dropped)
            continue
        urgency = np.where(np.abs(y) > VIOLATED, priorities * (np.abs(y) - 1), 0)
        urgency[active] = 0
        added = int(urgency.argmax())
        if not urgency[added] > 0 or len(numbers) == shape.most_active:
            break
        numbers = np.append(numbers, (added + 1) * int(np.sign(y[added])))
        multipliers = np.append(multipliers, 0)
    unused = np.zeros(shape.most_active - len(numbers))
    return np.concatenate([y[: shape.shown], numbers, unused, multipliers, unused])


@cache
def most_operations(shape: Shape) -> int:
    """A bound on the float operations of a step in C, over every sequence of pivots. A division counts 3."""

    def factoring(first: int, count: int) -> int:
        return sum(i * i + 2 * i + 5 for i in range(first, count))

    def substituting(first: int, count: int) -> int:
        """Forwards from row `first`, then backwards, and the test of the signs."""
        return sum(2 * i + 1 for i in range(first, count)) + count * count + count

    counts = range(shape.most_active + 1)
    # From a solved set of each size to the end of the step, with no pivot left, and then with more.
    rest = [2 * count * shape.shown for count in counts]
    for _ in range(shape.pivots):
        adding = [factoring(k, k + 1) + substituting(k, k + 1) + rest[k + 1] for k in counts[:-1]]
        scanning = [2 * k * shape.rows + 3 * (shape.rows - k) + more for k, more in enumerate([*adding, 0])]
        dropping = [8 * k + factoring(0, k - 1) + substituting(0, k - 1) + rest[k - 1] for k in counts[1:]]
        rest = list(map(max, scanning, [0, *dropping]))
    return max(substituting(0, count) + rest[count] for count in counts)
