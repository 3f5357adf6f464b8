"""Two links with a motor at each joint. `q1` is 0 when it hangs, and `q2` is relative to it."""

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism, angle
from rigloop.system.plant import Plant
from rigloop_codegen.ops import cos, parameter


def plant() -> Plant:
    body = Mechanism([angle("q1"), angle("q2")], [Channel("tau1", "N m"), Channel("tau2", "N m")])
    (q1, q2), (dq1, dq2) = body.q, body.dq
    mass1, mass2 = body.size("mass1_kg", 0.6), body.size("mass2_kg", 0.55)
    length1 = body.size("length1_m", 0.2)
    centre1, centre2 = parameter("centre1_m", 0.2), parameter("centre2_m", 0.3)  # of mass, from the joint
    inertia1 = mass1 * centre1**2 + parameter("inertia1_kg_m2", 0.001)
    inertia2 = mass2 * centre2**2 + parameter("inertia2_kg_m2", 0.001)
    gravity = body.gravity()
    # A geared rotor turns with the link that carries it, and `gear_ratio` times as fast as its joint.
    rotor, ratio = parameter("rotor_inertia_kg_m2", 0), parameter("gear_ratio", 1)
    lagrangian = (
        0.5 * (inertia1 + mass2 * length1**2 + rotor * ratio**2) * dq1**2
        + 0.5 * inertia2 * (dq1 + dq2) ** 2
        + 0.5 * rotor * (dq1 + ratio * dq2) ** 2
        + mass2 * length1 * centre2 * cos(q2) * dq1 * (dq1 + dq2)
        + gravity * (mass1 * centre1 + mass2 * length1) * cos(q1)
        + gravity * mass2 * centre2 * cos(q1 + q2)
    )
    dead_band = parameter("dead_band", 0)
    return body.plant(
        "double-pendulum",
        lagrangian,
        [Drive([parameter("gain1", 1), 0], dead_band), Drive([0, parameter("gain2", 1)], dead_band)],
        [parameter("viscous_friction1", 0.01) * dq1, parameter("viscous_friction2", 0.01) * dq2],
        [
            DryFriction([1, 0], parameter("dry_friction1", 0.02)),
            DryFriction([0, 1], parameter("dry_friction2", 0.02)),
        ],
    )
