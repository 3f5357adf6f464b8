"""The balancer with a voltage for each motor, so that it steers."""

from rigloop.plants._two_wheels import two_wheels
from rigloop.system.plant import Plant


def plant() -> Plant:
    return two_wheels("steering-balancer", {"left": "left_voltage", "right": "right_voltage"})
