"""An arm: joints in depth-first order, each with the links that move rigidly with it."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rigloop.arms.inertia import ball, made_possible, moved
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

BASE = -1
MAX_JOINTS = 32
USUAL_SIZE_M = 0.1
USUAL_MASS_KG = 1.0


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    pose: Array  # [4, 4], in its joint's frame
    inertia: Array  # the pseudo-inertia, in its own frame


@dataclass(frozen=True, eq=False)
class Joint:
    name: str
    parent: int
    placement: Array  # [4, 4]: its frame at position 0, in its parent's
    axis: Array
    slides: bool
    links: tuple[Link, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    top_speed: float = math.inf
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0  # the rotor's inertia, seen from the joint

    @property
    def inertia(self) -> Array:
        return sum((moved(link.inertia, link.pose) for link in self.links), np.zeros((4, 4)))

    @property
    def channel(self) -> Channel:
        return Channel(self.name, "m") if self.slides else Channel(self.name, "rad", turn=math.tau)

    @property
    def force_unit(self) -> str:
        return "N" if self.slides else "N m"

    def with_inertia(self, inertia: Array) -> "Joint":
        """Its links share the change: A J A' keeps each possible, and A = L_new L_old^-1 gives the sum."""
        stretch = np.linalg.cholesky(inertia) @ np.linalg.inv(np.linalg.cholesky(self.inertia))
        links = [
            replace(link, inertia=moved(link.inertia, np.linalg.solve(link.pose, stretch @ link.pose)))
            for link in self.links
        ]
        return replace(self, links=tuple(links))

    def pose(self, position: float) -> Array:
        """In its parent's frame."""
        if self.slides:
            return np.asarray(self.placement @ pose_of(np.eye(3), position * self.axis))
        return np.asarray(self.placement @ pose_of(rotation(self.axis, position), np.zeros(3)))


@dataclass(frozen=True, eq=False)
class Arm:
    path: Path
    joints: tuple[Joint, ...]
    gravity_m_s2: tuple[float, ...] = (0.0, 0.0, -9.81)

    def __post_init__(self) -> None:
        if not 0 < len(self.joints) <= MAX_JOINTS:
            raise UserError(
                f"{self.path} has {len(self.joints)} moving joints; an arm has 1 to {MAX_JOINTS}."
            )

    @property
    def names(self) -> list[str]:
        return [joint.name for joint in self.joints]

    @property
    def size_m(self) -> float:
        """Of a typical link."""
        lengths = [math.hypot(*joint.placement[:3, 3]) for joint in self.joints[1:]]
        return float(np.mean(lengths or [0])) or USUAL_SIZE_M

    def made_possible(self) -> "Arm":
        """With every link's inertia physically possible, and a small one where a joint carries none."""
        masses = [mass for joint in self.joints if (mass := joint.inertia[3, 3])]
        stand_in = ball(min(masses, default=USUAL_MASS_KG), self.size_m / 2)
        joints = []
        for joint in self.joints:
            links = [replace(each, inertia=made_possible(each.inertia, self.size_m)) for each in joint.links]
            if not joint.inertia[3, 3]:
                links[0] = replace(links[0], inertia=stand_in)
            joints.append(replace(joint, links=tuple(links)))
        return replace(self, joints=tuple(joints))

    def moving_only(self, names: Collection[str]) -> "Arm":
        """With the other joints locked at 0, or at the limit that is nearest to it."""
        joints: list[Joint] = []
        carriers = {BASE: (BASE, np.eye(4))}  # for each joint, the kept one that it moves with, and its pose
        for i, joint in enumerate(self.joints):
            carrier, pose = carriers[joint.parent]
            if joint.name in names:
                carriers[i] = (len(joints), np.eye(4))
                joints.append(replace(joint, parent=carrier, placement=pose @ joint.placement))
                continue
            pose = pose @ joint.pose(min(max(0.0, joint.low), joint.high))
            carriers[i] = (carrier, pose)
            if carrier != BASE:
                links = [replace(link, pose=pose @ link.pose) for link in joint.links]
                joints[carrier] = replace(joints[carrier], links=(*joints[carrier].links, *links))
        return replace(self, joints=tuple(joints))

    def joints_of(self, channels: Sequence[str]) -> list[str]:
        """The joint of each channel: the one that its name holds, as `elbow.pos` does, or else in order."""
        if len(channels) > len(self.joints):
            raise UserError(
                f"There are {len(channels)} positions, and {self.path} moves only {', '.join(self.names)}."
            )
        found = [
            max((name for name in self.names if _is_word_of(name, channel)), key=len, default="")
            for channel in channels
        ]
        if all(found) and len(set(found)) == len(found):
            return found
        for channel, named, placed in zip(channels, found, self.names, strict=False):
            if channel == named != placed:
                raise UserError(
                    f"{channel} names a joint of {self.path}, and other positions do not. Name them all "
                    f"after joints, or list them in its order: {', '.join(self.names)}."
                )
        return self.names[: len(channels)]


def _is_word_of(name: str, text: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text))


def skew(vector: Array) -> Array:
    """The matrix of `vector` x."""
    return np.cross(np.eye(3), vector)


def rotation(axis: Array, angle_rad: float) -> Array:
    """Rodrigues' formula."""
    along = np.outer(axis, axis)
    return np.asarray(along + math.cos(angle_rad) * (np.eye(3) - along) + math.sin(angle_rad) * skew(axis))


def pose_of(turn: Array, shift: Array) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = turn
    pose[:3, 3] = shift
    return pose
