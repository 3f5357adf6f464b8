"""The few columns, with coefficients that cannot be negative, that are worth their penalties.

Laws with neighbouring bends are nearly alike, so a search that ignores signs takes their differences.
"""

import numpy as np
from scipy.optimize import nnls

from rigloop_codegen.operations import Array


def select(columns: Array, target: Array, penalties: Array, reserves: Array) -> Array:
    """The coefficients of columns[row, candidate]. Those that are left out are 0.

    It starts from non-negative least squares, and rules out one column after another while the squares plus
    the penalties fall. `reserves` may take the place of one that goes.
    """
    norms = np.linalg.norm(columns, axis=0) + 1e-300
    factor = np.asarray(np.linalg.qr(np.column_stack([columns / norms, target]), mode="r"))

    def solve(allowed: Array) -> tuple[Array, float]:
        fit = np.zeros(len(norms))
        fit[allowed], left = nnls(factor[:, :-1][:, allowed], factor[:, -1], maxiter=30 * len(norms))
        return fit, left**2 + penalties[fit > 0].sum()

    allowed = np.isfinite(penalties)
    fit, score = solve(allowed)
    allowed = (fit > 0) | reserves
    tried = np.zeros(len(norms), dtype=bool)
    # The reserves come last, so that they are still there when their costlier rivals are tried.
    while (untried := np.flatnonzero((fit > 0) & ~tried)).size and allowed.sum() > 1:
        weakest = untried[np.lexsort([fit[untried], reserves[untried]])[0]]
        tried[weakest] = True
        fewer = allowed & (np.arange(len(norms)) != weakest)
        other, other_score = solve(fewer)
        if other_score < score:
            allowed, fit, score = fewer, other, other_score
    return np.asarray(fit / norms)
