"""A body that balances on two wheels, whose motors share one voltage or have one each."""

from collections.abc import Mapping

import numpy as np

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism, angle, dot
from rigloop.system.plant import Plant
from rigloop_codegen.node import Node, Operand
from rigloop_codegen.ops import constant, cos, parameter, sin


def two_wheels(name: str, voltages: Mapping[str, str]) -> Plant:
    """`voltages` has the input for each wheel's angle. Turning is slow, and does not tilt the body."""
    body = Mechanism(
        [*map(angle, voltages), angle("pitch")], [Channel(each, "V") for each in voltages.values()]
    )
    *angles, pitch = body.q
    *speeds, dpitch = body.dq
    shares = [1 / len(angles)] * len(angles)  # of the two motors, that each input drives
    mass = body.size("body_mass_kg", 0.8)
    height = parameter("height_m", 0.08)
    wheels = body.size("wheels_mass_kg", 0.08)
    radius = body.size("wheel_radius_m", 0.034)
    gravity = body.gravity()
    dx = radius * (dot(shares, speeds) + dpitch)
    lagrangian = (
        0.5 * (mass + 1.5 * wheels) * dx**2  # each wheel is a disc
        + 0.5 * (mass * height**2 + parameter("body_inertia_kg_m2", 0.004)) * dpitch**2
        + 0.5 * parameter("rotors_inertia_kg_m2", 2e-4) * dot(shares, [each**2 for each in speeds])
        + mass * height * cos(pitch) * (dx * dpitch - gravity)
    )
    dyaw = constant(0)
    if len(speeds) == 2:
        dyaw = radius * (speeds[1] - speeds[0]) / body.size("track_m", 0.15)
        lagrangian += 0.5 * body.size("yaw_inertia_kg_m2", 0.003) * dyaw**2
    motor_constant = parameter("motor_constant_v_s", 0.3)
    torque_per_volt = 2 * shares[0] * motor_constant / body.size("resistance_ohm", 6)
    imu_height = parameter("imu_height_m", 0.03)

    def sensed(ddq: list[Node]) -> dict[Channel, Operand]:
        ddx = radius * (dot(shares, ddq[:-1]) + ddq[-1])
        return {
            Channel("x", "m"): radius * (dot(shares, angles) + pitch),
            Channel("dx", "m/s", rate_of="x"): dx,
            Channel("accel_x", "m/s^2"): ddx * cos(pitch) - gravity * sin(pitch) + imu_height * ddq[-1],
            Channel("accel_y", "m/s^2"): dot([dyaw], [dx]),
            Channel("accel_z", "m/s^2"): ddx * sin(pitch) + gravity * cos(pitch) - imu_height * dpitch**2,
            Channel("gyro_x", "rad/s"): dot([dyaw], [-sin(pitch)]),
            Channel("gyro_y", "rad/s"): dpitch,
            Channel("gyro_z", "rad/s"): dot([dyaw], [cos(pitch)]),
        }

    joints = np.eye(len(body.q))[:-1].tolist()
    gain = parameter("gain", 1) * torque_per_volt
    dead_band = parameter("dead_band", 0.2)
    damping = torque_per_volt * motor_constant + shares[0] * parameter("viscous_friction", 0.001)
    dry_friction = shares[0] * parameter("dry_friction", 0.01)
    return body.plant(
        name,
        lagrangian,
        [Drive([gain if each else 0 for each in joint], dead_band) for joint in joints],
        [*(damping * speed for speed in speeds), 0],
        [DryFriction(joint, dry_friction) for joint in joints],
        sensed,
    )
