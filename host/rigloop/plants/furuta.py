"""A pendulum `theta`, 0 when it hangs, at the tip of an `arm` that a motor turns about the vertical."""

from rigloop.system import Channel
from rigloop.system.mechanics import Acceleration, Drive, DryFriction, Mechanism, angle
from rigloop.system.plant import Plant
from rigloop_codegen.ops import cos, parameter, sin


def plant(*, stepper: bool = False) -> Plant:
    command = Channel("acceleration", "rad/s^2") if stepper else Channel("torque", "N m")
    body = Mechanism([angle("arm"), angle("theta")], [command])
    (_, theta), (darm, dtheta) = body.q, body.dq
    mass, length = body.size("pole_mass_kg", 0.03), body.size("length_m", 0.1)
    radius = body.size("arm_length_m", 0.12)
    inertia = mass * length**2 + parameter("pole_inertia_kg_m2", 1e-4)
    lagrangian = (
        0.5 * (parameter("arm_inertia_kg_m2", 5e-4) + mass * radius**2 + inertia * sin(theta) ** 2) * darm**2
        + 0.5 * inertia * dtheta**2
        + mass * length * cos(theta) * (radius * darm * dtheta + body.gravity())
    )
    gain, pole_loss = parameter("gain", 1), parameter("pole_viscous_friction", 5e-5) * dtheta
    pole_dry = DryFriction([0, 1], parameter("pole_dry_friction", 0))
    if stepper:
        return body.plant("furuta-stepper", lagrangian, [Acceleration(0, gain)], [0, pole_loss], [pole_dry])
    return body.plant(
        "furuta",
        lagrangian,
        [Drive([gain, 0], parameter("dead_band", 0))],
        [parameter("arm_viscous_friction", 5e-4) * darm, pole_loss],
        [DryFriction([1, 0], parameter("arm_dry_friction", 1e-3)), pole_dry],
    )
