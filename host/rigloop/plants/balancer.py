"""A two-wheel balancing robot that drives straight, with one voltage on both motors.

`pitch` is 0 upright and positive leaning towards positive `x`. `wheel` is the angle of the wheels against
the body, as the motors' encoders see it. The IMU has x forward, y to the left and z up.
"""

from rigloop.plants._two_wheels import two_wheels
from rigloop.system.plant import Plant


def plant() -> Plant:
    return two_wheels("balancer", {"wheel": "voltage"})
