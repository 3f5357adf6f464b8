"""URDF files. Only links' inertias and joints are read, so meshes need not be present."""

import math
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from rigloop.arms.inertia import PAIRS, centred, moved, pseudo_inertia
from rigloop.arms.tree import BASE, Arm, Joint, Link, pose_of, rotation
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

KINDS = ("revolute", "continuous", "prismatic", "fixed")
TENSOR_KEYS = {f"i{'xyz'[i]}{'xyz'[j]}": (i, j) for i, j in PAIRS}


def parse_xml(path: Path) -> Element:
    """With its comments."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    try:
        return ElementTree.fromstring(path.read_bytes().lstrip(), parser)
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not valid XML: {error}.") from error


def read_urdf(path: Path, robot: Element) -> Arm:
    if any("xacro" in str(each.tag) or "${" in "".join(each.attrib.values()) for each in robot.iter()):
        raise UserError(f"{path} has xacro macros. Expand them first: `xacro {path} > arm.urdf`.")
    links = {link.get("name", ""): link for link in robot.findall("link")}
    children: dict[str, list[tuple[Element, str]]] = {name: [] for name in links}
    carried: set[str] = set()
    for element in robot.findall("joint"):
        parent, child = (_child(element, end).get("link", "") for end in ("parent", "child"))
        for name in {parent, child} - links.keys():
            raise UserError(
                f"{path}: the joint {element.get('name')} names a link {name!r} that is not there."
            )
        if child in carried:
            raise UserError(f"{path}: the link {child} hangs on two joints. An arm is a tree, with no loop.")
        carried.add(child)
        children[parent].append((element, child))
    roots = [name for name in links if name not in carried]
    if len(roots) != 1:
        raise UserError(f"{path} needs one link that hangs on no joint, and has {len(roots)}: {roots}.")

    joints: list[Joint] = []
    pending = [(element, child, BASE, np.eye(4)) for element, child in reversed(children[roots[0]])]
    while pending:
        element, name, carrier, pose = pending.pop()
        try:
            pose = pose @ _origin(element)
            if element.get("type") != "fixed":
                joints.append(_joint(element, carrier, pose))
                carrier = len(joints) - 1
                pose = np.eye(4)
            link = Link(name, pose, _inertia(_child(links[name], "inertial")))
        except ValueError as error:
            raise UserError(f"{path}, joint {element.get('name')} or its link {name}: {error}.") from error
        if carrier != BASE:
            joints[carrier] = replace(joints[carrier], links=(*joints[carrier].links, link))
        pending += [(each, child, carrier, pose) for each, child in reversed(children[name])]
    return Arm(path, tuple(joints))


def urdf_of(arm: Arm) -> Element:
    """The arm's own file, with its present inertias, damping, friction and armature."""
    robot = parse_xml(arm.path)
    links = {each.get("name"): each for each in robot.findall("link")}
    joints = {each.get("name"): each for each in robot.findall("joint")}
    for joint in arm.joints:
        losses = {"damping": joint.damping, "friction": joint.friction, "armature": joint.armature}
        _made(joints[joint.name], "dynamics").attrib.update({key: text(x) for key, x in losses.items()})
        for link in joint.links:
            mass_kg, centre, tensor = centred(link.inertia)
            if mass_kg:
                inertial = _made(links[link.name], "inertial")
                _made(inertial, "origin").attrib.update(xyz=text(*centre), rpy="0 0 0")
                _made(inertial, "mass").set("value", text(mass_kg))
                _made(inertial, "inertia").attrib.update(
                    {k: text(tensor[at]) for k, at in TENSOR_KEYS.items()}
                )
    return robot


def text(*numbers: float) -> str:
    return " ".join(f"{number:.12g}" for number in numbers)


def _child(element: Element, tag: str) -> Element:
    """An absent element has every default."""
    return next(element.iterfind(tag), Element(tag))


def _made(element: Element, tag: str) -> Element:
    found = element.find(tag)
    return ElementTree.SubElement(element, tag) if found is None else found


def _numbers(element: Element, key: str, *default: float) -> Array:
    given = element.get(key)
    if given is None:
        return np.array(default)
    values = np.array(given.split(), dtype=float)
    if len(values) != len(default) or np.isnan(values).any():
        raise ValueError(f"{key} of <{element.tag}> takes {len(default)} numbers, not {given!r}")
    return values


def _number(element: Element, key: str, default: float = 0.0) -> float:
    return float(_numbers(element, key, default)[0])


def _origin(owner: Element) -> Array:
    """Roll, pitch and yaw turn about the fixed axes x, y and z, in that order."""
    origin = _child(owner, "origin")
    roll, pitch, yaw = map(rotation, np.eye(3), _numbers(origin, "rpy", 0, 0, 0))
    return pose_of(yaw @ pitch @ roll, _numbers(origin, "xyz", 0, 0, 0))


def _inertia(inertial: Element) -> Array:
    tensor = np.zeros((3, 3))
    for key, (i, j) in TENSOR_KEYS.items():
        tensor[i, j] = tensor[j, i] = _number(_child(inertial, "inertia"), key)
    mass_kg = _number(_child(inertial, "mass"), "value")
    if mass_kg < 0:
        raise ValueError("its mass is negative")
    return moved(pseudo_inertia(mass_kg, tensor), _origin(inertial))


def _joint(element: Element, parent: int, placement: Array) -> Joint:
    kind = element.get("type")
    if kind not in KINDS:
        raise ValueError(f"its type is {kind}, and an arm on a fixed base takes {', '.join(KINDS)}")
    axis = _numbers(_child(element, "axis"), "xyz", 1, 0, 0)
    if not axis.any():
        raise ValueError("its axis is 0 0 0")
    limit = _child(element, "limit")
    dynamics = _child(element, "dynamics")
    low = _number(limit, "lower")
    high = _number(limit, "upper")
    is_limited = kind != "continuous" and low < high
    return Joint(
        element.get("name", ""),
        parent,
        placement,
        axis / np.linalg.norm(axis),
        kind == "prismatic",
        low=low if is_limited else -math.inf,
        high=high if is_limited else math.inf,
        top_speed=_number(limit, "velocity") or math.inf,
        damping=_number(dynamics, "damping"),
        friction=_number(dynamics, "friction"),
        armature=_number(dynamics, "armature"),
    )
