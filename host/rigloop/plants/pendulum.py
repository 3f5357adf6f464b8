"""A pendulum on a motor. `theta` is 0 when it hangs."""

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism, angle
from rigloop.system.plant import Plant
from rigloop_codegen.ops import cos, parameter


def plant() -> Plant:
    body = Mechanism([angle("theta")], [Channel("torque", "N m")])
    (theta,), (dtheta,) = body.q, body.dq
    mass, length = body.size("mass_kg", 0.3), body.size("length_m", 0.3)
    inertia = mass * length**2 + parameter("inertia_kg_m2", 0)
    lagrangian = 0.5 * inertia * dtheta**2 + mass * body.gravity() * length * cos(theta)
    return body.plant(
        "pendulum",
        lagrangian,
        [Drive([parameter("gain", 1)], parameter("dead_band", 0))],
        [parameter("viscous_friction", 0.005) * dtheta],
        [DryFriction([1], parameter("dry_friction", 0.005))],
    )
