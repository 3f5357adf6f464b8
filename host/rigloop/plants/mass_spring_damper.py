"""A mass on a spring, which may stiffen as it stretches."""

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism
from rigloop.system.plant import Plant
from rigloop_codegen.ops import parameter


def plant() -> Plant:
    body = Mechanism([Channel("x", "m")], [Channel("force", "N")])
    (x,), (dx,) = body.q, body.dq
    spring = 0.5 * parameter("stiffness_n_m", 20) * x**2 + 0.25 * parameter("hardening_n_m3", 0) * x**4
    return body.plant(
        "mass-spring-damper",
        0.5 * body.size("mass_kg", 1) * dx**2 - spring,
        [Drive([parameter("gain", 1)], parameter("dead_band", 0))],
        [parameter("viscous_friction", 1) * dx],
        [DryFriction([1], parameter("dry_friction", 0))],
    )
