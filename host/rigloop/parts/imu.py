"""An MPU-6050. The body's x points forward, y to the left and z up."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)

import math
from functools import partial
from typing import Annotated, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from rigloop.estimation.attitude import GRAVITY_M_S2, GYRO_COUNTS_PER_RAD_S, attitude_graph, rotation
from rigloop.parts._harness import Harness, Kind, Wire
from rigloop.parts._part import Neighbours
from rigloop.parts._sensor import Limited
from rigloop.parts._wiring import Wiring
from rigloop.schema import Name, NotNegative, Number, Positive, Table
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

Signal = Literal[
    "roll", "pitch", "yaw", "droll", "dpitch", "dyaw",
    "gyro_x", "gyro_y", "gyro_z", "accel_x", "accel_y", "accel_z",
]  # fmt: skip
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Triple = tuple[Number, Number, Number]

UNITS = dict(zip(get_args(Signal), ["rad"] * 3 + ["rad/s"] * 6 + ["m/s^2"] * 3, strict=True))
ANGLES: dict[str, Signal] = {"droll": "roll", "dpitch": "pitch", "dyaw": "yaw"}  # by their rates
NOISE = 0.003  # rad and rad/s, with a small robot's vibration

GYRO_CONFIG, ACCEL_CONFIG, PWR_MGMT_1, SLEEP = 0x1B, 0x1C, 0x6B, 0x40
ACCEL_XOUT_H, GYRO_XOUT_H = 0x3B, 0x43
COUNTS_PER_DEG_S = [131, 65.5, 32.8, 16.4]  # by FS_SEL
COUNTS_PER_G = [16384, 8192, 4096, 2048]  # by AFS_SEL
ERROR_SIZES = [9, 9, 3, 3]  # the gyro's matrix, the accelerometer's, and a bias for each


class ImuErrors(Table):
    """`[simulation.imu]`. `mounting_rad` and `gyro_bias` are fixed. Each `_std` is drawn for every trial."""

    mounting_rad: Triple | None = None  # the chip's rotation about the body's x, y and z, if not as declared
    gyro_bias: Triple = (0.02, -0.015, 0.01)  # rad/s
    gyro_noise: NotNegative = 0.001
    accel_noise: NotNegative = 0.03
    mounting_std_rad: NotNegative = 0.0
    bias_std: NotNegative = 0.0  # rad/s that appear at release, after the bias was measured
    scale_std: NotNegative = 0.0
    cross_axis_std: NotNegative = 0.0
    start_attitude_std_rad: NotNegative = 0.0  # as an accelerometer bias


class Imu(Limited):
    kind: Literal["imu"]
    address: Literal[0x68, 0x69] = 0x68
    outputs: Annotated[
        dict[Signal, Name],
        BeforeValidator(lambda given: {str(n): n for n in given} if isinstance(given, list) else given),
        Field(min_length=1),
    ] = {"roll": "roll", "pitch": "pitch", "yaw": "yaw"}
    axes: tuple[Axis, Axis, Axis] = ("x", "y", "z")  # the chip's axes along the body's
    mounting_rad: tuple[Number, Number] = (0.0, 0.0)  # the roll and pitch that it reads on a level body
    correction_s: Annotated[float, Field(gt=0)] = 2.0  # inf: the accelerometer only sets the start
    rest: Positive = 0.1  # rad/s

    avr_cycles: ClassVar[int] = 43_000

    @property
    def i2c_address(self) -> int:
        return self.address

    @property
    def chip_to_body(self) -> Array:
        return np.array([np.eye(3)["xyz".index(a[-1])] * (-1 if a[0] == "-" else 1) for a in self.axes])

    def own_channels(self, name: str, rig: Neighbours) -> list[Channel]:
        channels = []
        for signal, channel in self.outputs.items():
            is_angle = signal in ANGLES.values()
            rate_of = self.outputs.get(ANGLES[signal], "") if signal in ANGLES else ""
            channels.append(
                Channel(channel, UNITS[signal], math.tau * is_angle, rate_of, noise=NOISE, drifts=is_angle)
            )
        return channels

    def graph(self, dt_s: float) -> Graph:
        to_body = rotation(*self.mounting_rad) @ self.chip_to_body
        return attitude_graph(to_body, self.correction_s, self.outputs, dt_s)

    def wire(self, code: Wiring, name: str) -> None:
        i = code.index[next(iter(self.outputs.values()))]
        imu = code.declare("imu", i)
        stage, (*counts, moving) = code.stages[name]
        code.rests |= dict.fromkeys(counts[3:], self.rest * GYRO_COUNTS_PER_RAD_S)
        code.read += [
            f"rl_imu_result result_{i} = rl_imu_read(&{imu}, {self.address:#x}, rl_values + {counts[0]});",
            f"rl_values[{moving}] = moving;",
            f"if (result_{i} == RL_IMU_LOST) rl_end(RL_REASON_SENSOR_LOST, {i});",
        ]
        code.after_read += [  # it takes an AVR over a millisecond, which must not come between two readings
            f"if (result_{i} == RL_IMU_READ) run_{stage}(&{stage}, rl_values);",
            "else rl_arming_disturb();",
        ]

    def emulate(self, harness: Harness, name: str) -> None:
        """The chip's data registers, as its configuration registers make them."""
        errors = harness.settings(self.kind)
        assert isinstance(errors, ImuErrors)
        gyro, accel = _sensed(
            harness, errors, harness.drawn(name, sum(ERROR_SIZES), partial(self._draw, errors))
        )
        power = harness.read(Wire(Kind.I2C_BYTE, self.address, PWR_MGMT_1, SLEEP))
        for first, config, table, value, sigma in (
            (GYRO_XOUT_H, GYRO_CONFIG, np.multiply(COUNTS_PER_DEG_S, 180 / math.pi), gyro, errors.gyro_noise),
            (ACCEL_XOUT_H, ACCEL_CONFIG, np.divide(COUNTS_PER_G, GRAVITY_M_S2), accel, errors.accel_noise),
        ):
            scale = ops.lookup(table, harness.read(Wire(Kind.I2C_BYTE, self.address, config, 0)) / 8)
            for axis in range(3):
                counts = ops.floor(scale * (value[axis] + sigma * harness.noise()) + 0.5)
                word = Wire(Kind.I2C_WORD, self.address, first + 2 * axis)
                harness.to_board[word] = ops.select(power < SLEEP, ops.clip(counts, -32768, 32767), 0)

    def _draw(self, errors: ImuErrors, rng: np.random.Generator) -> Array:
        declared = errors.mounting_rad or (*self.mounting_rad, 0)
        mounting = np.add(declared, rng.normal(0, errors.mounting_std_rad, 3))
        to_chip = self.chip_to_body.T @ rotation(*mounting).T
        spread = np.where(np.eye(3), errors.scale_std, errors.cross_axis_std)
        gyro = (np.eye(3) + rng.normal(0, spread)) @ to_chip
        gyro_bias = rng.normal(0, errors.bias_std, 3)
        accel_bias = rng.normal(0, GRAVITY_M_S2 * errors.start_attitude_std_rad, 3)
        return np.concatenate([gyro.ravel(), to_chip.ravel(), gyro_bias, accel_bias])

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        if round(np.linalg.det(self.chip_to_body)) != 1:
            raise ValueError("axes must be three different ones that form a right-handed frame")
        return self


def _sensed(harness: Harness, errors: ImuErrors, drawn: Node) -> tuple[Node, Node]:
    """The turn rate and the specific force, along the chip's axes."""
    plant = harness.outputs
    if not any(f"gyro_{axis}" in plant for axis in "xyz"):
        raise UserError("An emulated IMU needs a plant with the outputs gyro_x, gyro_y and gyro_z. Add them.")

    def vector(name: str) -> Node:
        return ops.concat(plant.get(f"{name}_{axis}", 0) for axis in "xyz")

    pitch = plant.get("pitch", ops.constant(0))
    up = vector("up") if "up_z" in plant else ops.concat([-ops.sin(pitch), 0, ops.cos(pitch)])
    gravity = GRAVITY_M_S2 * up
    force = ops.select(harness.held, gravity, vector("accel")) if "accel_z" in plant else gravity
    gyro_matrix, accel_matrix, late_bias, accel_bias = ops.split(drawn, ERROR_SIZES)
    gyro = ops.select(harness.held, 0, gyro_matrix @ vector("gyro") + late_bias) + errors.gyro_bias
    return gyro, accel_matrix @ force + accel_bias
