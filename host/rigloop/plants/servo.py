"""A position-controlled servo with its own proportional loop. It lifts a weight that hangs at position 0.

The gears' friction grows with the torque through them, differently for the motor's and the load's, and is
higher at rest (Duclusaud, Passault, Padois and Ly, 2025).
"""

from collections.abc import Mapping
from dataclasses import replace

from rigloop.system import Channel
from rigloop.system.mechanics import Drive, DryFriction, Mechanism
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.node import Node

GIVEN = ("p_gain", "torque_enable", "load_inertia_kg_m2")


def plant() -> Plant:
    body = Mechanism([Channel("position", "rad")], [Channel("goal_position", "rad")])
    (position,), (speed,), (goal,) = body.q, body.dq, body.u
    duty = ops.clip(body.size("p_gain", 1) * body.size("duty_per_rad", 2) * (goal - position), -1, 1)
    back_emf = speed / body.size("no_load_speed_rad_s", 8)
    most = body.size("current_limit", 0.9)  # as a share of the stall current
    current = ops.clip(duty - back_emf, -most, most)
    motor = body.size("torque_enable", 1) * body.size("stall_torque_n_m", 1) * current
    load = -body.size("load_n_m", 0.2) * ops.sin(position)

    def friction(prefix: str, dry: float, share: float) -> Node:
        through = body.size(f"{prefix}motor_friction", share) * motor
        through -= body.size(f"{prefix}load_friction", share) * load
        return body.size(f"{prefix}dry_friction", dry) + abs(through)

    at_rest = ops.exp(-((speed / body.size("stribeck_speed_rad_s", 0.3)) ** 2))
    level = friction("", 0.02, 0.1) + at_rest * friction("static_", 0.01, 0.05)
    inertia = body.size("armature_kg_m2", 0.01) + body.size("load_inertia_kg_m2", 0)
    built = body.plant(
        "servo",
        0.5 * inertia * speed**2,
        [Drive([0])],  # the goal acts through the loop
        [body.size("viscous_friction", 0.01) * speed - motor - load],
        [DryFriction([1], level)],
        lambda ddq: {Channel("duty"): duty, Channel("friction", "N m"): level},
    )
    return replace(built, exact=GIVEN)


def mujoco_values(parameters: Mapping[str, float], friction_n_m: float) -> dict[str, dict[str, str]]:
    """The attributes of a joint and of its position actuator. MuJoCo's dry friction has one level."""
    stall = parameters["stall_torque_n_m"]
    damping = parameters["viscous_friction"] + stall / parameters["no_load_speed_rad_s"]
    joint = {"damping": damping, "frictionloss": friction_n_m, "armature": parameters["armature_kg_m2"]}
    stiffness = stall * parameters["duty_per_rad"] * parameters["p_gain"]
    return {
        "joint": {name: f"{value:.5g}" for name, value in joint.items()},
        "position": {"kp": f"{stiffness:.5g}", "forcerange": f"{-stall:.5g} {stall:.5g}"},
    }
