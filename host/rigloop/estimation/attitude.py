"""From an MPU-6050's counts to an attitude, as a graph.

The attitude is Rz(yaw) Rx(roll) Ry(pitch), so pitch has the full turn. While the input "moving" is 0, the
graph averages the gyro's bias and the direction of gravity, and yaw is 0.
"""

import math
from collections.abc import Iterable

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import without_unused_states

GRAVITY_M_S2 = 9.80665
ACCEL_COUNTS_PER_M_S2 = 8192 / GRAVITY_M_S2  # at 4 g
GYRO_COUNTS_PER_RAD_S = 16.4 * 180 / math.pi  # at 2000 deg/s
LONGEST_AVERAGE_S = 2.0
TINY = 1e-12
SQRT2 = math.sqrt(2)

Vector = list[Node]


def attitude_graph(to_body: Array, correction_s: float, wanted: Iterable[str], dt_s: float) -> Graph:
    """`to_body` turns the chip's axes into the body's, and `wanted` names the outputs.

    It is written in scalars, so that C computes only the side of each choice that it takes.
    """
    counts, moving = ops.input("counts", 6), ops.input("moving")
    accel = _transformed(to_body / ACCEL_COUNTS_PER_M_S2, counts[:3])
    gyro = _transformed(to_body / GYRO_COUNTS_PER_RAD_S, counts[3:])
    updates: dict[Node, Node] = {}

    def states(name: str, *initial: float) -> Vector:
        return [ops.state(f"{name}_{i}", value) for i, value in enumerate(initial)]

    samples = ops.state("samples", 0)
    is_tracking = ops.select(moving, samples, 0)
    updates[samples] = ops.select(is_tracking, samples, ops.minimum(samples + 1, LONGEST_AVERAGE_S / dt_s))

    def averaged(name: str, readings: Vector) -> Vector:
        means = states(name, 0, 0, 0)
        for mean, reading in zip(means, readings, strict=True):
            updates[mean] = ops.select(is_tracking, mean, mean + (reading - mean) / updates[samples])
        return [updates[mean] for mean in means]

    rate = [reading - bias for reading, bias in zip(gyro, averaged("bias", gyro), strict=True)]
    attitude, last_rate = states("attitude", SQRT2, 0, 0, 0), states("rate", 0, 0, 0)
    half_turn = [0.25 * dt_s * (now + last) for now, last in zip(rate, last_rate, strict=True)]
    last_up = states("up", 0, 0, 1)
    if math.isfinite(correction_s):
        pull = 0.5 * min(dt_s / correction_s, 1) / GRAVITY_M_S2
        expected_up = [u + 2 * change for u, change in zip(last_up, _cross(last_up, half_turn), strict=True)]
        half_turn = [h + pull * tilt for h, tilt in zip(half_turn, _cross(accel, expected_up), strict=True)]
    gx, gy, gz = gravity = averaged("gravity", accel)
    # The shortest turn that levels the body.
    level = [ops.sqrt(_dot(gravity, gravity)) + gz + 1e-6, gy, -gx, ops.constant(0)]
    unscaled = [
        ops.select(is_tracking, *both) for both in zip(_turned(attitude, half_turn), level, strict=True)
    ]
    scale = SQRT2 / ops.sqrt(_dot(unscaled, unscaled))  # this length saves the factors of 2 below
    w, x, y, z = new_attitude = [scale * part for part in unscaled]

    rest = 1 - x * x
    up = [x * z - w * y, y * z + w * x, rest - y * y]
    cos_roll_squared = up[0] * up[0] + up[2] * up[2] + TINY
    cos_roll = ops.sqrt(cos_roll_squared)
    offset, heading = ops.state("offset", 0), ops.state("heading", 0)
    updates[heading] = ops.atan2(w * z - x * y, rest - z * z)
    # Only whole turns add up: a sum of small steps would stall in float32.
    turns = ops.floor((heading - updates[heading]) * (1 / math.tau) + 0.5)
    updates[offset] = ops.select(is_tracking, offset + math.tau * turns, -updates[heading])
    updates |= zip([*attitude, *last_rate, *last_up], [*new_attitude, *rate, *up], strict=True)
    dyaw = (up[0] * rate[0] + up[2] * rate[2]) / cos_roll_squared
    signals = {
        "roll": ops.atan2(up[1], cos_roll),
        "pitch": ops.atan2(-up[0], up[2]),
        "yaw": updates[heading] + updates[offset],
        "droll": (up[2] * rate[0] - up[0] * rate[2]) / cos_roll,
        "dpitch": rate[1] - dyaw * up[1],
        "dyaw": dyaw,
    }
    for axis, name in enumerate("xyz"):
        signals |= {f"gyro_{name}": rate[axis], f"accel_{name}": accel[axis]}
    outputs = {str(signal): signals[signal] for signal in wanted}
    return without_unused_states(Graph([counts, moving], outputs, updates))


def rotation(about_x_rad: float, about_y_rad: float, about_z_rad: float = 0.0) -> Array:
    """Rx Ry Rz. SciPy's would take longer to import than a rig takes to start."""
    matrix = np.eye(3)
    for angle, (i, j) in zip((about_x_rad, about_y_rad, about_z_rad), ((1, 2), (2, 0), (0, 1)), strict=True):
        matrix[:, [i, j]] @= [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
    return matrix


def _transformed(matrix: Array, vector: Node) -> Vector:
    """Without the products by zero."""
    rows = (
        [gain * x for gain, x in zip(row, vector, strict=True) if abs(gain) > TINY] for row in matrix.tolist()
    )
    return [sum(others, first) for first, *others in rows]


def _dot(a: Vector, b: Vector) -> Node:
    first, *others = (p * q for p, q in zip(a, b, strict=True))
    return sum(others, first)


def _cross(a: Vector, b: Vector) -> Vector:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _turned(attitude: Vector, half_turn: Vector) -> Vector:
    """The attitude times (1, tan(half_turn)), which is the turn's quaternion but for its length."""
    stretch = 1 + _dot(half_turn, half_turn) * (1 / 3)  # tan(h) / h, to 1e-4 at 2000 deg/s and 100 Hz
    (w, *v), tangent = attitude, [stretch * h for h in half_turn]
    cross = _cross(v, tangent)
    return [w - _dot(v, tangent), *(v[i] + w * tangent[i] + cross[i] for i in range(3))]
