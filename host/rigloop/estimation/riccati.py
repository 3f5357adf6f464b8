"""The discrete Riccati equation, of which a regulator and a filter are the two duals."""

import numpy as np
from scipy.linalg import solve_discrete_are

from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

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
