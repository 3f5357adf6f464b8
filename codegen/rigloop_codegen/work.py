"""A clock that counts work and not time, so that a budget ends at the same place on a busy machine.

Each thread has its own. The prices were fitted to CPU times on one core of an AMD EPYC with AVX2.
"""

import threading
from dataclasses import dataclass


@dataclass(frozen=True)
class Prices:
    """In nanoseconds."""

    call: float = 29_000.0  # from Python, with the arrays around it
    node: float = 49_000.0  # to build, differentiate and assemble
    instruction: float = 5.5
    element: float = 0.43  # on one lane
    lane_byte: float = 0.012  # on several
    value: float = 1.4  # that is copied or read once
    product: float = 0.026  # in a large product of matrices


PRICES = Prices()


class _Clock(threading.local):
    spent_ns = 0.0


_CLOCK = _Clock()


def spend(nanoseconds: float) -> None:
    _CLOCK.spent_ns += nanoseconds


def spent_s() -> float:
    return 1e-9 * _CLOCK.spent_ns


def restart() -> None:
    _CLOCK.spent_ns = 0.0
