"""An identified arm, as a person reads it and as the other commands use it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import nnls

from rigloop.arms.inertia import NAMES, centred, matrix_of
from rigloop.arms.tree import Arm
from rigloop.logs import Log
from rigloop.models.arm.estimate import Estimate
from rigloop.models.arm.graphs import Graphs
from rigloop.models.arm.laws import TEXTS
from rigloop.models.arm.weak_form import WeakForm
from rigloop.models.lagrangian.diagnosis import LEAST_SWING_RAD, WORST_MISFIT
from rigloop.models.lagrangian.graphs import sampled
from rigloop.models.lagrangian.samples import FEWEST_ROWS, sample
from rigloop.system import Channel, System
from rigloop.system.plant import Plant
from rigloop.units import conversion
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.operations import Array

ROUGH_MISFIT = 0.3
DETERMINED = 0.3  # largest relative standard error of a base parameter that counts as found
REMEDY = "Check that the log's joints have the file's order, zeros, directions and distances, with z up."


class ArmDiscovery:
    """links(q, dq, ddq) + armature ddq + friction = gain * force, at each joint.

    `result` is what the command prints as JSON, and `arm` is the file's tree with the identified values.
    """

    def __init__(
        self,
        logs: Sequence[Log],
        described: Arm,
        positions: Sequence[str],
        forces: Sequence[str],
        payload: Sequence[Log] = (),
        without: Collection[str] = (),
    ) -> None:
        _check_names(positions, forces, without)
        names = described.joints_of(positions)
        arm = described.moving_only(names).made_possible()
        self._order = order = [arm.names.index(name) for name in names]
        q, u = ([each[k] for k in np.argsort(order)] for each in (positions, forces))
        lengths = [Channel(name, "m") for name, joint in zip(q, arm.joints, strict=True) if joint.slides]
        first = logs[0]
        logs, payload = ([log.in_units(lengths, "the arm") for log in group] for group in (logs, payload))
        samples = sample([*logs, *payload], q, u, [joint.slides for joint in arm.joints], may_rest=True)
        unloaded = sum(len(piece) >= FEWEST_ROWS for log in logs for piece in log.stretches([*q, *u]))
        if payload and not 0 < unloaded < len(samples.stretches):
            raise UserError(f"The logs with and without the payload each need {FEWEST_ROWS} rows in a row.")
        form = WeakForm(arm, samples, samples.stretches[unloaded].start if payload else None)
        for name, values, moves in zip(u, samples.inputs, form.moves, strict=True):
            if moves and not np.ptp(values):
                raise UserError(f"{name} never changes, though its joint moves. Check the column.")
        gains = [
            _known_gain(first.unit(name), joint.force_unit) for name, joint in zip(u, arm.joints, strict=True)
        ]
        self.estimate = Estimate(arm, form, np.array(gains), without)
        self.arm = self._identified(arm)
        self._logged = [logs[0].channel(name) for name in positions]
        coordinates = [
            replace(arm.joints[i].channel, name=channel.name, formula=channel.formula)
            for i, channel in zip(order, self._logged, strict=True)
        ]
        self._graphs = Graphs(self.estimate, self.arm, order, coordinates, list(map(first.channel, forces)))
        self._dt_s = first.dt_s
        self._sources = tuple(logs[0].sources([*positions, *forces]))
        self.result = self._result([name for name in described.names if name not in names])
        self.result["logs"] = [log.source for log in (*logs, *payload)]
        sizes = np.abs(self.estimate.gains[form.moves, None])
        left, whole = (
            np.linalg.norm(sizes * x[form.moves]) for x in (self.estimate.residuals, form.forces(0)[0])
        )
        misfit = max(np.median(list(self.result["misfit"].values())), left / whole)
        if not misfit < WORST_MISFIT:
            raise CheckError(
                f"{described.path} does not explain the forces: {misfit:.0%} of them is left. {REMEDY}",
                {"misfit": self.result["misfit"]},
            )

    @cached_property
    def plant(self) -> Plant:
        return self._graphs.plant()

    @cached_property
    def inverse(self) -> System:
        return replace(self._graphs.inverse(), info={"summary": str(self)})

    @cached_property
    def gravity(self) -> System:
        return replace(self._graphs.gravity(), info={"summary": str(self)})

    @cached_property
    def model(self) -> System:
        """The forward dynamics, from the forces to the positions."""
        samples = self.estimate.form.samples
        ordered = {
            name: getattr(samples, name)[self._order] for name in ("positions", "inputs", "unit_sizes")
        }
        timid = self.result["needs_excitation"]
        return replace(
            sampled(
                self.plant, replace(samples, **ordered), self._logged, self._dt_s, held=self.estimate.lag > 0
            ),
            sources=self._sources,
            inverse=self.inverse.graph,
            unexcited={name: tuple(ends) for name, ends in self.result["ranges"].items() if name in timid},
            info={**self.result, "summary": str(self)},
        )

    def __str__(self) -> str:
        result = self.result
        lines = []
        for name, joint in result["joints"].items():
            friction = " + ".join(f"{each['coefficient']:.4g}*{each['term']}" for each in joint["friction"])
            friction = friction.replace("*1", "").replace("+ -", "- ")
            lines.append(
                f"{name} ({joint['position']}): force = {joint['gain']:.4g}*{joint['force']}, "
                f"mass {joint['mass_kg']:.4g} kg, armature {joint['armature']:.3g}, "
                f"friction = {friction or 0}"
            )
        base = result["base_parameters"]
        found = sum(each["std"] < DETERMINED * abs(each["value"]) for each in base)
        lines.append(f"The log gives {found} of {len(base)} base parameters to within {DETERMINED:.0%}.")
        if payload := result["payload"]:
            centre = ", ".join(f"{each:.3g}" for each in payload["centre_m"])
            lines.append(
                f"The payload is {payload['mass_kg']:.4g} +- {payload['mass_std']:.2g} kg, at ({centre}) m "
                f"in the frame of {self.arm.names[-1]}."
            )
        if result["delay_s"]:
            lines.append(f"Forces act after {1e3 * result['delay_s']:.3g} ms.")
        left = ", ".join(f"{share:.2%} of {name}" for name, share in result["misfit"].items())
        return "\n".join(
            [*lines, f"Left unexplained, on the rows that were fitted: {left}", *result["warnings"]]
        )

    def _identified(self, arm: Arm) -> Arm:
        """A file has only viscous and dry friction, so it gets the pair that is nearest to all the laws."""
        estimate = self.estimate
        form = estimate.form
        joints = []
        for i, (joint, inertia) in enumerate(
            zip(arm.joints, estimate.inertias.reshape(-1, len(NAMES)), strict=False)
        ):
            joint = joint.with_inertia(matrix_of(inertia))
            if form.moves[i]:
                own = {law: size for law, size in estimate.sizes.items() if law.joint == i}
                friction = np.zeros_like(form.dq[i])
                for law, size in own.items():
                    if law.kind not in ("armature", "offset"):
                        friction += size * form.shape(law, estimate.loads)
                damping, dry = nnls(np.column_stack([form.dq[i], form.directions[i]]), friction)[0].tolist()
                armature = sum(size for law, size in own.items() if law.kind == "armature")
                joint = replace(joint, damping=damping, friction=dry, armature=armature)
            joints.append(joint)
        return replace(arm, joints=tuple(joints))

    def _result(self, locked: list[str]) -> dict[str, Any]:
        estimate = self.estimate
        form = estimate.form
        graphs = self._graphs
        errors = np.sqrt(np.diag(estimate.covariance))
        law_errors = dict(zip(estimate.laws, errors[len(estimate.inertias) :].tolist(), strict=False))
        forces = form.forces(estimate.lag)[0]
        joints = {}
        misfit = {}
        timid = []
        for i, position, force in zip(self._order, graphs.positions, graphs.forces, strict=True):
            joint = self.arm.joints[i]
            mass_kg, centre, tensor = centred(joint.inertia)
            joints[joint.name] = {
                "position": position.name,
                "force": force.name,
                "gain": float(estimate.gains[i]),
                "gain_std": float(errors[i - len(forces)]) * estimate.fits_gains,
                "mass_kg": mass_kg,
                "centre_m": centre.tolist(),
                "inertia_kg_m2": tensor.tolist(),
                "armature": joint.armature,
                "friction": [
                    {"law": law.kind, "term": law.text, "coefficient": size, "std": law_errors[law]}
                    for law, size in estimate.sizes.items()
                    if law.joint == i and law.kind != "armature"
                ],
            }
            if form.moves[i]:
                misfit[position.name] = float(
                    np.linalg.norm(estimate.residuals[i]) / np.linalg.norm(forces[i])
                )
            if not form.moves[i] or (not joint.slides and np.ptp(form.q[i]) < 2 * LEAST_SWING_RAD):
                timid.append(position.name)
        warnings = [f"{name} hardly moved, so the model holds only near its logged range." for name in timid]
        warnings += [
            f"Much of the force on {name} is not explained. {REMEDY}"
            for name, share in misfit.items()
            if share > ROUGH_MISFIT
        ]
        if locked:
            warnings.append(f"With no position in the log, {', '.join(locked)} counted as locked.")
        if estimate.fits_gains:
            source = "its unit" if estimate.in_si_units else "the file's masses"
            warnings.append(
                f"The gains were fitted. That of {self.arm.names[estimate.anchor]} comes from {source}, and "
                "sets the scale of the others and of all masses."
            )
        return {
            "positions": [each.name for each in graphs.positions],
            "inputs": [each.name for each in graphs.forces],
            "joints": joints,
            "base_parameters": self._base_parameters(),
            "payload": self._payload(errors),
            "delay_s": graphs.delay_s,
            "misfit": misfit,
            "ranges": {
                each.name: [float(form.q[i].min()), float(form.q[i].max())]
                for i, each in zip(self._order, graphs.positions, strict=True)
            },
            "needs_excitation": timid,
            "locked": locked,
            "warnings": warnings,
        }

    def _base_parameters(self) -> list[dict[str, Any]]:
        estimate = self.estimate
        leading, grouping = estimate.form.regressor.base
        names = [f"{joint}.{name}" for joint in self.arm.names for name in NAMES]
        picks = np.eye(len(names) + len(self.arm.names), len(estimate.values))
        picks[len(names) :] = 0
        for k, law in enumerate(estimate.laws, len(estimate.inertias)):
            picks[len(names) + law.joint, k] = law.kind == "armature"
        names += [f"{joint}.armature" for joint in self.arm.names]
        covariance = picks @ estimate.covariance @ picks.T
        values = picks @ estimate.values
        return [
            {
                "name": names[k],
                "value": float(row @ values),
                "std": float(np.sqrt(max(row @ covariance @ row, 0))),
                "sum_of": {names[j]: float(row[j]) for j in np.flatnonzero(np.abs(row) > 1e-6)},
            }
            for k, row in zip(leading, grouping, strict=True)
        ]

    def _payload(self, errors: Array) -> dict[str, Any] | None:
        start = len(NAMES) * len(self.arm.joints)
        if len(self.estimate.inertias) == start:
            return None
        mass_kg, centre, tensor = centred(matrix_of(self.estimate.inertias[start:]))
        return {
            "mass_kg": mass_kg,
            "mass_std": float(errors[start]),
            "centre_m": centre.tolist(),
            "inertia_kg_m2": tensor.tolist(),
        }


def _known_gain(unit: str, force_unit: str) -> float:
    if not unit:
        return 0.0
    found = conversion(unit, force_unit)
    return found.gain if found else np.nan


def _check_names(positions: Sequence[str], forces: Sequence[str], without: Collection[str]) -> None:
    channels = [*positions, *forces]
    if (
        not positions
        or len(forces) != len(positions)
        or not all(channels)
        or len(set(channels)) < len(channels)
    ):
        raise UserError(
            "With --urdf, --positions and --forces each need a channel of its own for every joint. An arm "
            "with a passive joint is discovered without a URDF."
        )
    known = [*TEXTS, "gain", "delay"]
    for name in sorted({*without} - {*known}):
        raise UserError(f"--without {name} is no law of an arm's joint. {suggest(name, known)}")
