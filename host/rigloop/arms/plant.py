"""An arm as a plant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rigloop.arms.dynamics import Posed
from rigloop.arms.inertia import parameters_of
from rigloop.arms.tree import Arm
from rigloop.arms.vectors import Matrix, Vector, scaled
from rigloop.system.equations import STEP_S
from rigloop.system.mechanics import Drive, DryFriction, Mechanism
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.node import Node

POSES_RAD = (0.3, 1.0, -2.0)  # of all joints, at which the mass matrix is looked at


def arm_plant(arm: Arm, drives: Mapping[Channel, Sequence[float]] | None = None) -> Plant:
    """`drives` gives each input's gain on each joint. Without it, `tau_NAME` is the force on the joint NAME.

    The parameter `NAME.mass_kg` scales the whole inertia of the links that the joint carries rigidly.
    """
    units = np.eye(len(arm.joints)).tolist()
    if drives is None:
        drives = {Channel(f"tau_{j.name}", j.force_unit): u for j, u in zip(arm.joints, units, strict=True)}
    body = Mechanism([joint.channel for joint in arm.joints], list(drives), stable_step_s(arm))
    inertias = []
    for joint in arm.joints:
        values = parameters_of(joint.inertia).tolist()
        share = body.size(f"{joint.name}.mass_kg", values[0]) / values[0] if values[0] else 1.0
        inertias.append(scaled(values, share))
    armatures = [body.size(f"{joint.name}.armature", joint.armature) for joint in arm.joints]
    losses = [
        body.size(f"{j.name}.damping", j.damping) * dq for j, dq in zip(arm.joints, body.dq, strict=True)
    ]
    dry = [
        DryFriction(unit, body.size(f"{joint.name}.friction", joint.friction))
        for joint, unit in zip(arm.joints, units, strict=True)
    ]
    motors = [Drive(gains) for gains in drives.values()]
    plant = body.plant(
        arm.path.name, mass_and_bias(arm, body.q, body.dq, inertias, armatures), motors, losses, dry
    )
    return replace(plant, bounds={name: plant.bounds[name] for name in plant.parameters})


def mass_and_bias(
    arm: Arm, q: Vector, dq: Vector, inertias: Matrix, armatures: Vector
) -> tuple[list[list[Node]], list[Node]]:
    """M and b, such that the joints' forces are M ddq + b."""
    posed = Posed(arm, q)
    mass = [[ops.as_node(entry) for entry in row] for row in posed.mass_matrix(inertias)]
    for i, armature in enumerate(armatures):
        mass[i][i] += armature
    return mass, [ops.as_node(each) for each in posed.forces(inertias, dq, [0.0] * len(mass))]


def stable_step_s(arm: Arm) -> float:
    """Damping on a light wrist decays faster than the usual step can follow."""
    inertias = [parameters_of(joint.inertia).tolist() for joint in arm.joints]
    rates = [1 / STEP_S]
    for position in POSES_RAD:
        mass = np.array(Posed(arm, [position] * len(inertias)).mass_matrix(inertias))
        mass += np.diag([joint.armature for joint in arm.joints])
        values, vectors = np.linalg.eigh(mass)
        if not values[0] > 1e-14 * values[-1]:
            name = arm.names[int(np.abs(vectors[:, 0]).argmax())]
            raise UserError(
                f"In {arm.path}, {name} moves no inertia. Give its link an <inertial>, or fix it."
            )
        decays = np.linalg.solve(mass, np.diag([joint.damping for joint in arm.joints]))
        rates.append(float(np.abs(np.linalg.eigvals(decays)).max()))
    return 1 / max(rates)
