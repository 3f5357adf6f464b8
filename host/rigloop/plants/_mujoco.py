"""A MuJoCo model as a plant. MuJoCo simulates it, and a plain tree of joints also has equations."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rigloop.arms.mjcf import beyond_a_tree, motor_gains
from rigloop.arms.plant import arm_plant
from rigloop.arms.read import read_arm
from rigloop.extras import import_extra
from rigloop.files import PathLike
from rigloop.system.dynamics import Dynamics
from rigloop.system.motion import DynamicModel, Motion
from rigloop.system.plant import Plant
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.operations import Array


class MujocoPlant(DynamicModel):
    """Its states and outputs are the joints, then their speeds `d<joint>`. Its inputs are the actuators."""

    def __init__(self, path: PathLike) -> None:
        mujoco = import_extra("mujoco", "mujoco")
        try:
            self.model = model = mujoco.MjModel.from_xml_path(str(path))
        except ValueError as error:
            raise UserError(f"{path} is not a MuJoCo model: {error}") from error
        units = {int(mujoco.mjtJoint.mjJNT_HINGE): "rad", int(mujoco.mjtJoint.mjJNT_SLIDE): "m"}
        if any(kind not in units for kind in model.jnt_type):
            raise UserError(f"{path} has a free or ball joint. A plant takes hinges and slides only.")
        joints = [
            Channel(model.joint(i).name or f"q{i}", units[kind]) for i, kind in enumerate(model.jnt_type)
        ]
        self.name = str(path)
        self.states = self.outputs = (
            *joints,
            *(Channel(f"d{j.name}", f"{j.unit}/s", rate_of=j.name) for j in joints),
        )
        self.inputs = tuple(Channel(model.actuator(i).name or f"u{i}") for i in range(model.nu))
        self.state_names = names_of(self.states)

    def equations(self) -> Plant:
        """Newton-Euler for its tree, without contacts and joint limits."""
        if extra := beyond_a_tree(self.model):
            raise UserError(
                f"{self.name} has {extra}, so it has no equations to design from. Record it with `run`, then "
                "use `discover`."
            )
        drives = dict(zip(self.inputs, motor_gains(self.model).tolist(), strict=True))
        return arm_plant(read_arm(self.name), drives)

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        return self.equations().dynamics(dt_s, smooth=smooth)

    def motion(self, dt_s: float) -> Motion:
        return MujocoMotion(self, dt_s)

    def stepper(self, dt_s: float, start: Mapping[str, float] | None = None) -> "MujocoStepper":
        start = start or {}
        for name in start.keys() - self.state_names:
            raise UserError(f"{self.name} has no joint {name!r}. {suggest(name, self.state_names)}")
        return MujocoStepper(self.model, dt_s, np.array([start.get(name, 0.0) for name in self.state_names]))


class MujocoStepper:
    """As the tape's stepper: `step(inputs)` gives the outputs now and advances; `state` may be written to."""

    def __init__(self, model: Any, dt_s: float, start: Array) -> None:
        self._mujoco, self._model = import_extra("mujoco", "mujoco"), copy.copy(model)
        self._substeps = max(math.ceil(dt_s / model.opt.timestep - 1e-9), 1)
        self._model.opt.timestep = dt_s / self._substeps
        self._data = self._mujoco.MjData(self._model)
        self._start, self.state = start, start.copy()

    def reset(self) -> None:
        self._mujoco.mj_resetData(self._model, self._data)
        self.state[:] = self._start

    def step(self, inputs: Sequence[float] | Array) -> Array:
        data, joints, now = self._data, self._model.nq, self.state.copy()
        data.qpos, data.qvel, data.ctrl = now[:joints], now[joints:], inputs
        self._mujoco.mj_step(self._model, data, self._substeps)
        self.state[:joints], self.state[joints:] = data.qpos, data.qvel
        return now


class MujocoMotion(Motion):
    def __init__(self, plant: MujocoPlant, dt_s: float) -> None:
        self.inputs = plant.inputs
        self.states = self.outputs = plant.states
        self._stepper = plant.stepper(dt_s)
        self.state = self._stepper.state
        self._initial = self.state.copy()
        self.advance = self._advance

    def _advance(self, inputs: Array) -> Array:
        self._stepper.step(inputs)
        return self.state

    def outputs_now(self) -> Array:
        return self.state.copy()
