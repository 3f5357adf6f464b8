"""The discrete Riccati equation, of which a regulator and a filter are the two duals."""

import numpy as np
from scipy.linalg import solve_discrete_are

from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

DOUBLINGS = 15
ON_CIRCLE = 1e-7  # a pole this near the unit circle does not decay


def lqr(a: Array, b: Array, q: Array, r: Array) -> tuple[Array, Array]:
    """K of u = -K x, and the cost's matrix. The closed loop is checked, since a root need not stabilise."""
    try:
        cost = solve_discrete_are(a, b, q, r)
    except (np.linalg.LinAlgError, ValueError) as error:
        raise CheckError(
            f"The Riccati equation has no stabilising solution ({error}). Check the weights."
        ) from error
    gain = np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)
    if not is_stable(a - b @ gain):
        raise CheckError("The Riccati solution leaves a mode undamped. Give every free coordinate a weight.")
    return gain, cost


def is_stable(a: Array) -> bool:
    return bool(np.abs(np.linalg.eigvals(a)).max(initial=0) < 1 - ON_CIRCLE)


def solve_each(matrices: Array, targets: Array) -> Array:
    """As `np.linalg.solve`, but a singular member of the batch gives NaN."""
    try:
        return np.linalg.solve(matrices, targets)
    except np.linalg.LinAlgError:
        is_singular = np.linalg.slogdet(matrices).sign == 0
        return np.linalg.solve(np.where(is_singular[..., None, None], np.nan, matrices), targets)


def doubled(a: Array, g: Array, q: Array) -> Array:
    """X = q + a' X (I + g X)^-1 a for a batch [.., n, n], where g = b r^-1 b'.

    Each step of the doubling algorithm (Chu, Fan, Lin and Wang, 2004) doubles the horizon. That is finite,
    so a mode on the unit circle that no gain can move does no harm.
    """
    a = np.broadcast_to(a, q.shape)
    for _ in range(DOUBLINGS):
        solved = solve_each(np.eye(a.shape[-1]) + g @ q, np.concatenate([a, g], axis=-1))
        with_a, with_g = np.split(solved, 2, axis=-1)
        g = g + a @ with_g @ a.mT
        q = q + a.mT @ q @ with_a
        q = (q + q.mT) / 2
        a = a @ with_a
    return q
