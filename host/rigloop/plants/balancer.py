"""A two-wheel balancing robot that drives straight, with one voltage on both motors.

`pitch` is 0 upright and positive leaning towards positive `x`. `wheel` is the angle of the wheels against
the body, as the motors' encoders see it. The IMU has x forward, y to the left and z up.
"""

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism, angle
from rigloop.system.plant import Plant
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.ops import cos, parameter, sin


def plant() -> Plant:
    body = Mechanism([angle("wheel"), angle("pitch")], [Channel("voltage", "V")])
    (wheel, pitch), (dwheel, dpitch) = body.q, body.dq
    mass, height = body.size("body_mass_kg", 0.8), parameter("height_m", 0.08)
    wheels, radius = body.size("wheels_mass_kg", 0.08), body.size("wheel_radius_m", 0.034)
    gravity = body.gravity()
    dx = radius * (dwheel + dpitch)
    lagrangian = (
        0.5 * (mass + 1.5 * wheels) * dx**2  # each wheel is a disc
        + 0.5 * (mass * height**2 + parameter("body_inertia_kg_m2", 0.004)) * dpitch**2
        + 0.5 * parameter("rotors_inertia_kg_m2", 2e-4) * dwheel**2
        + mass * height * cos(pitch) * (dx * dpitch - gravity)
    )
    constant = parameter("motor_constant_v_s", 0.3)
    torque_per_volt = 2 * constant / body.size("resistance_ohm", 6)
    imu_height = parameter("imu_height_m", 0.03)

    def sensed(ddq: list[Node]) -> dict[Channel, Operand]:
        ddx = radius * (ddq[0] + ddq[1])
        return {
            Channel("x", "m"): radius * (wheel + pitch),
            Channel("dx", "m/s", rate_of="x"): dx,
            Channel("accel_x", "m/s^2"): ddx * cos(pitch) - gravity * sin(pitch) + imu_height * ddq[1],
            Channel("accel_y", "m/s^2"): 0,
            Channel("accel_z", "m/s^2"): ddx * sin(pitch) + gravity * cos(pitch) - imu_height * dpitch**2,
            Channel("gyro_x", "rad/s"): 0,
            Channel("gyro_y", "rad/s"): dpitch,
            Channel("gyro_z", "rad/s"): 0,
        }

    return body.plant(
        "balancer",
        lagrangian,
        [Drive([parameter("gain", 1) * torque_per_volt, 0], parameter("dead_band", 0.2))],
        [(torque_per_volt * constant + parameter("viscous_friction", 0.001)) * dwheel, 0],
        [DryFriction([1, 0], parameter("dry_friction", 0.01))],
        sensed,
    )
