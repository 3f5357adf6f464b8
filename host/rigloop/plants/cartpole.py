"""A pole on a cart. `theta` is 0 when it hangs, and positive with the tip towards positive `x`."""

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism, angle
from rigloop.system.plant import Plant
from rigloop_codegen.ops import cos, parameter


def plant() -> Plant:
    body = Mechanism([Channel("x", "m"), angle("theta")], [Channel("force", "N")])
    (_, theta), (dx, dtheta) = body.q, body.dq
    pole, length = body.size("pole_mass_kg", 0.2), body.size("length_m", 0.3)
    lagrangian = (
        0.5 * (body.size("cart_mass_kg", 0.5) + pole) * dx**2
        + 0.5 * (pole * length**2 + parameter("pole_inertia_kg_m2", 0)) * dtheta**2
        + pole * length * cos(theta) * (dx * dtheta + body.gravity())
    )
    damping = parameter("cart_viscous_friction", 0.5) + parameter("back_emf", 0)
    return body.plant(
        "cartpole",
        lagrangian,
        [Drive([parameter("gain", 1), 0], parameter("dead_band", 0))],
        [damping * dx, parameter("pole_viscous_friction", 0.002) * dtheta],
        [
            DryFriction([1, 0], parameter("cart_dry_friction", 0.2)),
            DryFriction([0, 1], parameter("pole_dry_friction", 0)),
        ],
    )
