"""An MPU-6050 on the plant's body, with the errors of a real one."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from rigloop.boards.attitude import GRAVITY_M_S2, rotation
from rigloop.rig.sensors import Imu
from rigloop.rig.simulation import ImuErrors
from rigloop.sim.bench import Kind, Wire
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

GYRO_CONFIG, ACCEL_CONFIG, PWR_MGMT_1, SLEEP = 0x1B, 0x1C, 0x6B, 0x40
ACCEL_XOUT_H, GYRO_XOUT_H = 0x3B, 0x43
COUNTS_PER_DEG_S = [131, 65.5, 32.8, 16.4]  # by FS_SEL
COUNTS_PER_G = [16384, 8192, 4096, 2048]  # by AFS_SEL
ERROR_SIZES = [9, 9, 3, 3]  # the gyro's matrix, the accelerometer's, and a bias for each


def draw_errors(imu: Imu, errors: ImuErrors, rng: np.random.Generator) -> Array:
    mounting = np.add(
        errors.mounting_rad or (*imu.mounting_rad, 0), rng.normal(0, errors.mounting_std_rad, 3)
    )
    to_chip = imu.chip_to_body.T @ rotation(*mounting).T
    spread = np.where(np.eye(3), errors.scale_std, errors.cross_axis_std)
    gyro = (np.eye(3) + rng.normal(0, spread)) @ to_chip
    biases = rng.normal(0, errors.bias_std, 3), rng.normal(0, GRAVITY_M_S2 * errors.start_attitude_std_rad, 3)
    return np.concatenate([gyro.ravel(), to_chip.ravel(), *biases])


def imu_words(
    imu: Imu,
    errors: ImuErrors,
    drawn: Node,
    plant: Mapping[str, Node],
    held: Node,
    noise: Callable[[], Node],
    register: Callable[[Wire], Node],
) -> dict[Wire, Node]:
    """The chip's data registers, as its configuration registers make them."""
    if not any(f"gyro_{axis}" in plant for axis in "xyz"):
        raise UserError("An emulated IMU needs a plant with the outputs gyro_x, gyro_y and gyro_z. Add them.")
    zero = ops.constant(0)

    def vector(name: str) -> Node:
        return ops.concat(plant.get(f"{name}_{axis}", zero) for axis in "xyz")

    pitch = plant.get("pitch", zero)
    up = vector("up") if "up_z" in plant else ops.concat([-ops.sin(pitch), 0, ops.cos(pitch)])
    force = ops.select(held, GRAVITY_M_S2 * up, vector("accel")) if "accel_z" in plant else GRAVITY_M_S2 * up
    gyro_matrix, accel_matrix, late_bias, accel_bias = ops.split(drawn, ERROR_SIZES)
    gyro = ops.select(held, 0, gyro_matrix @ vector("gyro") + late_bias) + errors.gyro_bias
    accel = accel_matrix @ force + accel_bias

    power = register(Wire(Kind.I2C_BYTE, imu.address, PWR_MGMT_1, SLEEP))
    words = {}
    for first, config, table, value, sigma in (
        (GYRO_XOUT_H, GYRO_CONFIG, np.multiply(COUNTS_PER_DEG_S, 180 / math.pi), gyro, errors.gyro_noise),
        (ACCEL_XOUT_H, ACCEL_CONFIG, np.divide(COUNTS_PER_G, GRAVITY_M_S2), accel, errors.accel_noise),
    ):
        scale = ops.lookup(table, register(Wire(Kind.I2C_BYTE, imu.address, config, 0)) / 8)
        for axis in range(3):
            counts = ops.clip(ops.floor(scale * (value[axis] + sigma * noise()) + 0.5), -32768, 32767)
            words[Wire(Kind.I2C_WORD, imu.address, first + 2 * axis)] = ops.select(power < SLEEP, counts, 0)
    return words
