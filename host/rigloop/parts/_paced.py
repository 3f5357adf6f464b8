"""What sensors share that measure at a pace of their own. The firmware holds a reading until the next."""

import math

from rigloop.parts._harness import Harness
from rigloop.parts._part import Neighbours
from rigloop.parts._sensor import Counting
from rigloop.parts._wiring import Wiring
from rigloop_codegen import ops
from rigloop_codegen.node import Node

MISSED_READINGS = 4  # in a row, after which a sensor is lost
SETTLING_S = 0.6  # more, for the first; an HX711 takes 0.4 s


def held(code: Wiring, i: int, poll: str, period_s: float) -> str:
    """C for the latest counts. `poll` sets `held_INDEX.counts`, and says whether it did."""
    reading = code.declare("held", i)
    allowed = MISSED_READINGS * math.ceil(period_s * code.rig.rate_hz)
    settling = math.ceil(SETTLING_S * code.rig.rate_hz)
    is_lost = f"rl_held_is_lost(&{reading}, {poll}, {allowed}UL, {settling}UL)"
    code.read.append(f"if ({is_lost}) rl_end(RL_REASON_SENSOR_LOST, {i});")
    code.ready.append(f"{reading}.is_valid")
    return f"{reading}.counts"


def emulated_hold(harness: Harness, name: str, value: Node, period_s: float) -> Node:
    """The value as it was at the sensor's last conversion."""
    left_s = ops.state(f"conversion {name}", 0)
    kept = ops.state(f"result {name}", 0)
    is_due = ops.maximum(left_s <= harness.step_s / 2, harness.held)
    harness.updates[left_s] = ops.select(is_due, period_s, left_s) - harness.step_s
    harness.updates[kept] = ops.select(is_due, value, kept)
    return harness.updates[kept]


class Ranger(Counting):
    """A distance sensor."""

    @property
    def period_s(self) -> float:
        raise NotImplementedError

    def check(self, name: str, rig: Neighbours) -> None:
        super().check(name, rig)
        if self.speed and rig.rate_hz * self.period_s > 1:
            raise ValueError(
                f"sensors.{name} measures {1 / self.period_s:.3g} times a second, so a speed from tick to "
                "tick would mostly be 0. Remove `speed`, or lower rate_hz"
            )
