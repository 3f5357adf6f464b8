"""MuJoCo's model files, which MuJoCo itself reads and edits."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from rigloop.arms.inertia import centred, moved, pseudo_inertia
from rigloop.arms.tree import BASE, Arm, Joint, Link, pose_of
from rigloop.arms.urdf import text
from rigloop.extras import import_extra
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

SLIDE, HINGE = 2, 3  # of mjtJoint
FULL_INERTIA = ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])  # the order of `fullinertia`


def read_mjcf(path: Path) -> Arm:
    model = _compiled(path)[1]
    if not set(model.jnt_type.tolist()) <= {SLIDE, HINGE}:
        raise UserError(f"{path} has a free or ball joint. An arm takes hinges and slides only.")
    joints: list[Joint] = []
    carriers = {0: (BASE, np.eye(4))}
    for number in range(1, model.nbody):
        body = model.body(number)
        carrier, pose = carriers[int(body.parentid[0])]
        pose = pose @ _pose(body.quat, body.pos)
        for i in range(body.jntadr[0], body.jntadr[0] + body.jntnum[0]):
            joint = _joint(model, i, carrier, pose @ pose_of(np.eye(3), model.jnt_pos[i]))
            # The file shows the body where the joint's position is `ref`.
            joints.append(replace(joint, placement=joint.pose(-model.qpos0[i])))
            carrier = i
            pose = pose_of(np.eye(3), -model.jnt_pos[i])
        carriers[number] = (carrier, pose)
        if carrier != BASE:
            inertia = moved(pseudo_inertia(body.mass[0], np.diag(body.inertia)), _pose(body.iquat, body.ipos))
            link = Link(body.name or f"body{number}", pose, inertia)
            joints[carrier] = replace(joints[carrier], links=(*joints[carrier].links, link))
    return Arm(path, tuple(joints), tuple(model.opt.gravity.tolist()))


def beyond_a_tree(model: Any) -> str:
    """What the model has that Newton-Euler with motors lacks, if anything."""
    extras = {
        "tendons or equality constraints": model.ntendon or model.neq,
        "springs": model.jnt_stiffness.any(),
        "fluid forces or gravity compensation": model.opt.density or model.opt.viscosity or model.ngravcomp,
        "actuators that are not motors on joints": any(
            getattr(model, f"actuator_{kind}type").any() for kind in ("trn", "dyn", "gain", "bias")
        ),
    }
    return next((name for name, is_there in extras.items() if is_there), "")


def motor_gains(model: Any) -> Array:
    """[actuator, joint]"""
    gains = model.actuator_gear[:, 0] * model.actuator_gainprm[:, 0]
    return np.asarray(gains[:, None] * np.eye(model.njnt)[model.actuator_trnid[:, 0]])


def edited_mjcf(arm: Arm) -> Element:
    """The arm's own file, with its present inertias, damping, friction and armature."""
    spec, _ = _compiled(arm.path)
    spec.compiler.inertiafromgeom = 2  # auto: only where a body gives none
    bodies = {body.name or f"body{body.id}": body for body in spec.bodies}
    joints = {joint.name or f"q{joint.id}": joint for joint in spec.joints}
    for joint in arm.joints:
        element = joints[joint.name]
        # Newer versions hold a polynomial's coefficients.
        is_polynomial = np.ndim(element.damping)
        element.damping = joint.damping * np.eye(len(element.damping))[0] if is_polynomial else joint.damping
        element.frictionloss = joint.friction
        element.armature = joint.armature
        for link in joint.links:
            mass_kg, centre, tensor = centred(link.inertia)
            if mass_kg:
                body = bodies[link.name]
                body.explicitinertial = True
                body.mass = mass_kg
                body.ipos = centre
                body.iquat = [1, 0, 0, 0]
                body.inertia = np.zeros(3)
                body.fullinertia = tensor[FULL_INERTIA]
    spec.compile()
    return ElementTree.fromstring(spec.to_xml())


def bare_mjcf(arm: Arm) -> Element:
    """A body and a motor for each joint, with no shapes."""
    root = Element("mujoco", model=arm.path.stem)
    SubElement(root, "compiler", angle="radian")
    SubElement(root, "option", gravity=text(*arm.gravity_m_s2))
    bodies = {BASE: SubElement(root, "worldbody")}
    motors = SubElement(root, "actuator")
    for i, joint in enumerate(arm.joints):
        place = {"pos": text(*joint.placement[:3, 3]), "xyaxes": text(*joint.placement[:3, :2].T.ravel())}
        bodies[i] = SubElement(bodies[joint.parent], "body", place, name=joint.links[0].name)
        mass_kg, centre, tensor = centred(joint.inertia)
        inertial = {"pos": text(*centre), "mass": text(mass_kg), "fullinertia": text(*tensor[FULL_INERTIA])}
        SubElement(bodies[i], "inertial", inertial)
        SubElement(
            bodies[i],
            "joint",
            {"range": text(joint.low, joint.high)} if math.isfinite(joint.high - joint.low) else {},
            name=joint.name,
            type="slide" if joint.slides else "hinge",
            axis=text(*joint.axis),
            damping=text(joint.damping),
            frictionloss=text(joint.friction),
            armature=text(joint.armature),
        )
        SubElement(motors, "motor", name=f"tau_{joint.name}", joint=joint.name)
    ElementTree.indent(root)
    return root


def _compiled(path: Path) -> tuple[Any, Any]:
    try:
        spec = import_extra("mujoco", "mujoco").MjSpec.from_file(str(path))
        return spec, spec.compile()
    except ValueError as error:
        raise UserError(f"{path} is not a MuJoCo model: {error}") from error


def _pose(quaternion: Array, shift: Array) -> Array:
    turn = np.empty(9)
    import_extra("mujoco", "mujoco").mju_quat2Mat(turn, quaternion)
    return pose_of(turn.reshape(3, 3), shift)


def _joint(model: Any, i: int, parent: int, placement: Array) -> Joint:
    low, high = model.jnt_range[i].tolist() if model.jnt_limited[i] else (-math.inf, math.inf)
    return Joint(
        model.joint(i).name or f"q{i}",
        parent,
        placement,
        model.jnt_axis[i].copy(),
        bool(model.jnt_type[i] == SLIDE),
        low=low,
        high=high,
        damping=float(model.dof_damping[i]),
        friction=float(model.dof_frictionloss[i]),
        armature=float(model.dof_armature[i]),
    )
