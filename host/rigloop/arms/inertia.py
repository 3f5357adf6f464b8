"""A rigid body's inertia, as the matrix J = integral of [r; 1] [r; 1]' dm.

A body is physically possible just when J is positive definite (Wensing, Kim and Slotine, 2018), and the
pose T moves it to T J T'.
"""

import numpy as np

from rigloop_codegen.operations import Array

NAMES = ("m", "mx", "my", "mz", "Ixx", "Ixy", "Iyy", "Ixz", "Iyz", "Izz")  # about the frame's origin
PAIRS = ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2))
THINNEST = 1e-4  # of a repaired body's largest second moment


def pseudo_inertia(mass_kg: float, tensor: Array) -> Array:
    """Of a body whose centre of mass is the origin."""
    matrix = np.diag([0.0, 0.0, 0.0, mass_kg])
    matrix[:3, :3] = np.trace(tensor) / 2 * np.eye(3) - tensor
    return matrix


def moved(matrix: Array, pose: Array) -> Array:
    return np.asarray(pose @ matrix @ pose.T)


def parameters_of(matrix: Array) -> Array:
    """The ten numbers of NAMES, in which the dynamics are linear."""
    tensor = np.trace(matrix[:3, :3]) * np.eye(3) - matrix[:3, :3]
    return np.array([matrix[3, 3], *matrix[:3, 3], *(tensor[pair] for pair in PAIRS)])


def matrix_of(parameters: Array) -> Array:
    tensor = np.zeros((3, 3))
    for (i, j), value in zip(PAIRS, parameters[4:], strict=True):
        tensor[i, j] = tensor[j, i] = value
    matrix = pseudo_inertia(parameters[0], tensor)
    matrix[:3, 3] = matrix[3, :3] = parameters[1:4]
    return matrix


def centred(matrix: Array) -> tuple[float, Array, Array]:
    """The mass, its centre, and the inertia tensor about that centre."""
    mass_kg = float(matrix[3, 3])
    centre = matrix[:3, 3] / (mass_kg or 1.0)
    spread = matrix[:3, :3] - mass_kg * np.outer(centre, centre)
    return mass_kg, centre, np.trace(spread) * np.eye(3) - spread


def made_possible(matrix: Array, size_m: float) -> Array:
    """Files hold point masses, and tensors that break the triangle inequality. `size_m` is a link's."""
    mass_kg, _, tensor = centred(matrix)
    if not mass_kg:
        return np.zeros((4, 4))
    values, vectors = np.linalg.eigh(pseudo_inertia(mass_kg, tensor)[:3, :3])
    least = THINNEST * (values[-1] if values[-1] > THINNEST**2 * mass_kg * size_m**2 else mass_kg * size_m**2)
    repaired = matrix.copy()
    repaired[:3, :3] += vectors * np.maximum(least - values, 0) @ vectors.T
    return repaired


def ball(mass_kg: float, radius_m: float) -> Array:
    return pseudo_inertia(mass_kg, 0.4 * mass_kg * radius_m**2 * np.eye(3))
