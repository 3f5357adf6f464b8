"""The recursive Newton-Euler equations, in each link's own frame. They take numbers or nodes."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rigloop.arms.inertia import NAMES, PAIRS
from rigloop.arms.tree import BASE, Arm, Joint, skew
from rigloop.arms.vectors import (
    NULL,
    Matrix,
    Scalar,
    Vector,
    add,
    cross,
    dot,
    scaled,
    times,
    total,
    transposed,
)
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

DECIMALS = 14  # beyond which a frame's entry is the rounding of a right angle


class Motion(NamedTuple):
    """Of a link's frame. Gravity counts as an upward acceleration."""

    spin: Vector
    spin_rate: Vector
    acceleration: Vector


class Frame:
    """A joint's frame in its parent's, at some position."""

    def __init__(self, joint: Joint, position: Scalar) -> None:
        self.axis: Vector = joint.axis.tolist()
        self._placed: Matrix = joint.placement[:3, :3].round(DECIMALS).tolist()
        self.origin: Vector = joint.placement[:3, 3].round(DECIMALS).tolist()
        self._turned: Matrix = np.eye(3).tolist()
        if joint.slides:
            self.origin = add(self.origin, scaled(times(self._placed, self.axis), position))
            return
        trigonometry = (ops.cos, ops.sin) if isinstance(position, Node) else (math.cos, math.sin)
        weights = [1.0, *(function(position) for function in trigonometry)]  # type: ignore[arg-type]
        along = np.outer(joint.axis, joint.axis)
        parts = np.stack([along, np.eye(3) - along, skew(joint.axis)], axis=-1)  # Rodrigues' formula
        self._turned = [[dot(entry, weights) for entry in row] for row in parts.tolist()]

    def inward(self, vector: Vector) -> Vector:
        """From the parent's axes to its own."""
        return times(transposed(self._turned), times(transposed(self._placed), vector))

    def outward(self, vector: Vector) -> Vector:
        return times(self._placed, times(self._turned, vector))


class Posed:
    """An arm at the positions `q`. `inertias` have the ten parameters of each joint's links."""

    def __init__(self, arm: Arm, q: Vector) -> None:
        self._arm = arm
        self._frames = [Frame(joint, position) for joint, position in zip(arm.joints, q, strict=True)]

    def forces(self, inertias: Matrix, dq: Vector, ddq: Vector, *, gravity: bool = True) -> list[Scalar]:
        """Inverse dynamics of the links alone."""
        wrenches = [_wrench(*pair) for pair in zip(inertias, self._motions(dq, ddq, gravity), strict=True)]
        found: list[Scalar] = [0.0] * len(dq)
        for i in reversed(range(len(dq))):
            joint = self._arm.joints[i]
            frame = self._frames[i]
            force, moment = wrenches[i]
            found[i] = dot(frame.axis, force if joint.slides else moment)
            if joint.parent != BASE:
                push = frame.outward(force)
                own_force, own_moment = wrenches[joint.parent]
                moment = add(own_moment, frame.outward(moment), cross(frame.origin, push))
                wrenches[joint.parent] = (add(own_force, push), moment)
        return found

    def mass_matrix(self, inertias: Matrix) -> list[list[Scalar]]:
        count = len(inertias)
        columns = [
            self.forces(inertias, [0.0] * count, unit, gravity=False) for unit in np.eye(count).tolist()
        ]
        return [[columns[min(i, j)][max(i, j)] for j in range(count)] for i in range(count)]

    def regressor(self, dq: Vector, ddq: Vector) -> dict[tuple[int, int], Scalar]:
        """The entries of Y that are not zero, by joint and parameter, where forces = Y parameters."""
        entries: dict[tuple[int, int], Scalar] = {}
        twists: dict[int, dict[int, tuple[Vector, Vector]]] = {BASE: {}}  # for a unit speed of each ancestor
        for link, motion in enumerate(self._motions(dq, ddq, True)):
            joint = self._arm.joints[link]
            frame = self._frames[link]
            twists[link] = {
                i: (frame.inward(turn), frame.inward(add(shift, cross(turn, frame.origin))))
                for i, (turn, shift) in twists[joint.parent].items()
            }
            twists[link][link] = (NULL, frame.axis) if joint.slides else (frame.axis, NULL)
            for i, twist in twists[link].items():
                row = enumerate(_power(*twist, motion), len(NAMES) * link)
                entries |= {(i, k): entry for k, entry in row if entry != 0}
        return entries

    def _motions(self, dq: Vector, ddq: Vector, gravity: bool) -> list[Motion]:
        motions = {BASE: Motion(NULL, NULL, scaled(self._arm.gravity_m_s2, -float(gravity)))}
        for i, (joint, frame) in enumerate(zip(self._arm.joints, self._frames, strict=True)):
            parent = motions[joint.parent]
            spin = frame.inward(parent.spin)
            spin_rate = frame.inward(parent.spin_rate)
            acceleration = frame.inward(add(parent.acceleration, _carried(parent, frame.origin)))
            speed = scaled(frame.axis, dq[i])
            gain = scaled(frame.axis, ddq[i])
            if joint.slides:
                motions[i] = Motion(spin, spin_rate, add(acceleration, gain, scaled(cross(spin, speed), 2.0)))
            else:
                motions[i] = Motion(add(spin, speed), add(spin_rate, gain, cross(spin, speed)), acceleration)
        return [motions[i] for i in range(len(dq))]


def _carried(motion: Motion, point: Vector) -> Vector:
    """A point's acceleration beyond the origin's."""
    return add(cross(motion.spin_rate, point), cross(motion.spin, cross(motion.spin, point)))


def _wrench(inertia: Vector, motion: Motion) -> tuple[Vector, Vector]:
    """f = m a + dw x h + w x (w x h) and n = I dw + w x I w + h x a, where h = m c."""
    mass, x, y, z, xx, xy, yy, xz, yz, zz = inertia
    tensor = [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]
    force = add(scaled(motion.acceleration, mass), _carried(motion, [x, y, z]))
    gyroscopic = cross(motion.spin, times(tensor, motion.spin))
    return force, add(times(tensor, motion.spin_rate), gyroscopic, cross([x, y, z], motion.acceleration))


def _power(turn: Vector, shift: Vector, motion: Motion) -> list[Scalar]:
    """The factor of each parameter in shift . f + turn . n."""
    spin, spin_rate, acceleration = motion
    first = add(cross(shift, spin_rate), cross(spin, cross(spin, shift)), cross(acceleration, turn))
    across = cross(turn, spin)
    second = [
        total(dot([turn[a], across[a]], [spin_rate[b], spin[b]]) for a, b in sorted({(i, j), (j, i)}))
        for i, j in PAIRS
    ]
    return [dot(shift, acceleration), *first, *second]


def motion_inputs(count: int) -> list[list[Node]]:
    """Positions, speeds and accelerations."""
    return [[ops.input(f"{name}[{i}]") for i in range(count)] for name in ("q", "dq", "ddq")]


class Regressor:
    """Y for many rows at once. `joints` and `parameters` place each entry that is not always zero."""

    def __init__(self, arm: Arm) -> None:
        q, dq, ddq = motion_inputs(len(arm.joints))
        entries = Posed(arm, q).regressor(dq, ddq)
        self.shape = (len(q), len(NAMES) * len(q))
        self.joints, self.parameters = np.array(list(entries)).T
        self.graph = Graph([*q, *dq, *ddq], {"entries": ops.concat(entries.values())})

    def entries(self, motion: Array) -> Array:
        """[entry, row] from motion[positions, speeds and accelerations, row]."""
        return self._tape.map(motion.T).T

    def dense(self, entries: Array) -> Array:
        """[joint, parameter, row]"""
        matrix = np.zeros((*self.shape, entries.shape[1]))
        matrix[self.joints, self.parameters] = entries
        return matrix

    def forces(self, entries: Array, inertias: Sequence[float] | Array) -> Array:
        """[joint, row]"""
        weights = np.eye(self.shape[0])[:, self.joints] * np.asarray(inertias)[self.parameters]
        return np.asarray(weights @ entries)

    @cached_property
    def base(self) -> tuple[Array, Array]:
        """The parameters that lead the base parameters, and the matrix that gives those from all.

        All are the links' parameters, and then each joint's armature.

        Each column that earlier ones explain in any motion is regrouped into them (Gautier, 1991).
        """
        motion = np.random.default_rng(0).uniform(-2, 2, (3 * self.shape[0], 4 * len(NAMES)))
        rotors = np.eye(self.shape[0])[..., None] * motion[-self.shape[0] :]
        columns = np.hstack(list(np.hstack([self.dense(self.entries(motion)), rotors]))).T
        basis = np.empty((len(columns), 0))
        leading = []
        for k, column in enumerate(columns.T):
            for _ in range(2):  # Gram-Schmidt loses orthogonality in one pass
                column = column - basis @ (basis.T @ column)
            # Files round pi to a few digits, which must not make a parameter of its own.
            if np.linalg.norm(column) > 1e-4 * np.sqrt(len(column)):
                basis = np.column_stack([basis, column / np.linalg.norm(column)])
                leading.append(k)
        return np.array(leading), np.linalg.lstsq(columns[:, leading], columns)[0]

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.graph)
