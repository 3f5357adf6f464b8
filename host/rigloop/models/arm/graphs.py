"""An identified arm as graphs, with its joints in the order in which the user named them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigloop.arms.dynamics import Posed, motion_inputs
from rigloop.arms.inertia import NAMES
from rigloop.arms.plant import mass_and_bias, stable_step_s
from rigloop.arms.tree import Arm
from rigloop.arms.vectors import Vector
from rigloop.models.arm.estimate import Estimate
from rigloop.models.arm.laws import STICKING
from rigloop.system import Channel, System
from rigloop.system.calibration import calibration_rows
from rigloop.system.mechanics import ZERO, Drive, DryFriction, Mechanism
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.passes.simplify import simplify


@dataclass(frozen=True)
class Graphs:
    estimate: Estimate
    arm: Arm
    order: Sequence[int]  # the joint of each position
    positions: Sequence[Channel]
    forces: Sequence[Channel]

    def inverse(self) -> System:
        """From positions, speeds and accelerations to the commands that they need."""
        inputs = motion_inputs(len(self.order))
        q, dq, ddq = map(self._by_joint, inputs)
        loads = self._loads(q, dq, ddq)
        forces = list(loads)
        for law, size in self.estimate.sizes.items():
            i = law.joint
            forces[i] += size * law.shape(ops, dq[i], ddq[i], ops.sign(dq[i]), loads[i])
        return self._commands("inverse dynamics", inputs, forces)

    def gravity(self) -> System:
        """From positions to the commands that hold the arm there."""
        q = motion_inputs(len(self.order))[0]
        still = [0.0] * len(q)
        forces = self._loads(self._by_joint(q), still, still)
        # Gravity has no hold on a vertical axis, where all that the sums would give is their rounding.
        poses = np.random.default_rng(0).normal(size=(4, len(q))).tolist()
        sizes = np.abs([[each.data[0] for each in self._loads(pose, still, still)] for pose in poses]).max(
            axis=0
        )
        forces = [
            force if size > 1e-9 * sizes.max() else ZERO for force, size in zip(forces, sizes, strict=True)
        ]
        for law, size in self.estimate.sizes.items():
            if law.kind == "offset":
                forces[law.joint] += size
        return self._commands("gravity compensation", [q], forces)

    def plant(self) -> Plant:
        """To keep it explicit, presliding is dry friction, and a load is taken at no acceleration."""
        estimate = self.estimate
        names = self.arm.names
        count = len(names)
        body = Mechanism(self.positions, self.forces, self._step_s())
        labels = [f"{joint}.{name}" for joint in names for name in NAMES]
        labels += [f"payload {k}" for k in range(len(estimate.inertias) - len(labels))]
        labels += [
            f"{names[law.joint]}.{law.kind}" + f"@{law.bend:g}" * bool(law.bend) for law in estimate.laws
        ]
        labels += [f"{joint}.gain" for joint in names]
        nodes = list(map(ops.parameter, labels, estimate.values))
        inertias = [nodes[len(NAMES) * i : len(NAMES) * (i + 1)] for i in range(count)]
        laws = list(zip(estimate.laws, nodes[len(estimate.inertias) :], strict=False))
        rotors = {law.joint: size for law, size in laws if law.kind == "armature"}
        armatures = [rotors.get(i, joint.armature) for i, joint in enumerate(self.arm.joints)]
        q, dq = map(self._by_joint, (body.q, body.dq))
        mass, bias = mass_and_bias(self.arm, q, dq, inertias, armatures)
        losses = [ZERO] * count
        levels = [ZERO] * count
        for law, size in laws:
            if law.kind == "presliding":
                levels[law.joint] += size
            elif law.kind != "armature":
                sums = levels if law.kind in STICKING else losses
                sums[law.joint] += size * law.shape(
                    ops, dq[law.joint], ZERO, ops.constant(1), bias[law.joint]
                )
        order = self.order
        plant = body.plant(
            self.arm.path.name,
            ([[mass[i][j] for j in order] for i in order], [bias[i] for i in order]),
            [Drive([nodes[i - count] if i == j else 0.0 for j in order]) for i in order],
            [losses[i] for i in order],
            [DryFriction([float(i == j) for j in order], levels[i]) for i in order if levels[i] is not ZERO],
        )
        used = [labels.index(name) for name in plant.parameters]
        return replace(plant, delay_s=self.delay_s, covariance=estimate.covariance[np.ix_(used, used)])

    @property
    def delay_s(self) -> float:
        """A held command's half sample is no delay."""
        return max(self.estimate.lag - 0.5, 0.0) * self.estimate.form.samples.dt_s

    def _step_s(self) -> float:
        """Smooth friction is stiffest at rest."""
        slopes = np.zeros(len(self.order))
        for law, size in self.estimate.sizes.items():
            if law.kind in ("viscous", "smooth"):
                slopes[law.joint] += size / (law.bend or 1)
        joints = [replace(joint, damping=slope) for joint, slope in zip(self.arm.joints, slopes, strict=True)]
        return stable_step_s(replace(self.arm, joints=tuple(joints)))

    def _by_joint(self, values: Sequence[Node]) -> list[Node]:
        return [values[k] for k in np.argsort(self.order)]

    def _loads(self, q: Vector, dq: Vector, ddq: Vector) -> list[Node]:
        inertias = self.estimate.inertias.reshape(-1, len(NAMES))[: len(q)].tolist()
        return [ops.as_node(each) for each in Posed(self.arm, q).forces(inertias, dq, ddq)]

    def _commands(self, kind: str, inputs: Sequence[Sequence[Node]], forces: Sequence[Node]) -> System:
        form = self.estimate.form
        commands = ops.concat(forces[i] * float(1 / self.estimate.gains[i]) for i in self.order)
        graph = simplify(Graph([node for group in inputs for node in group], {"commands": commands}))
        states = Mechanism(self.positions, ()).states
        channels = (*states, *(Channel(f"d{each.name}", f"{each.unit}^2") for each in states[len(forces) :]))
        motion = np.vstack(
            [each[list(self.order)][:, form.windows.centres] for each in (form.q, form.dq, form.ddq)]
        )
        typical = calibration_rows([motion.T[:, : graph.input_size]])
        return System(
            graph, channels[: graph.input_size], tuple(self.forces), None, kind, calibration=typical
        )
