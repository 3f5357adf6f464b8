"""The linear problems of mpc.py: four that are named, and any number that are drawn."""

import json
import os
from pathlib import Path

import daqp
import numpy as np
from scipy.linalg import block_diag, expm, solve_discrete_are

SHARED = Path(os.environ.get("RIGLOOP_SHARED", Path(__file__).parents[2] / "shared"))
STARTS = 256


class Case:
    """A problem, with its commands as shares of their limits."""

    def __init__(self, given: dict) -> None:
        self.given = given
        self.a = np.array(given["A"])
        self.b = np.array(given["B"]) * given["u_max"]
        self.n, self.m = self.b.shape
        self.q = np.diag(given["Q"])
        self.r = np.diag(given["R"] * np.square(given["u_max"]))
        self.p = solve_discrete_are(self.a, self.b, self.q, self.r)
        self.limited = np.array([row / h for row, h in zip(np.eye(self.n), given["x_max"], strict=True) if h])

    def condensed(self, horizon: int, stride: int = 1) -> tuple[np.ndarray, ...]:
        """H, f, C and c of: minimise u' H u / 2 + (f x)' u with |u| <= 1 and |C u + c x| <= 1."""
        states = [np.eye(self.n, self.n + horizon * self.m)]
        for k in range(horizon):
            states.append(
                self.a @ states[-1] + self.b @ np.eye(self.m, states[0].shape[1], self.n + k * self.m)
            )
        whole = np.vstack(states[1:])
        cost = whole.T @ block_diag(*[self.q] * (horizon - 1), self.p) @ whole
        limits = np.vstack([self.limited @ each for each in states[1::stride]])
        hessian = cost[self.n :, self.n :] + block_diag(*[self.r] * horizon)
        return hessian, cost[self.n :, : self.n], limits[:, self.n :], limits[:, : self.n]

    def quality(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost and the violation of each of points[run, step, states and commands]."""
        costs = np.sum(points[:, :-1] ** 2 @ np.append(np.diag(self.q), np.diag(self.r)), axis=1)
        last = points[:, -1, : self.n]
        violations = np.abs(points[..., : self.n] @ self.limited.T).max(axis=(1, 2)) - 1
        return costs + np.sum(last @ self.p * last, axis=1), violations

    def simulate(self, law, start: np.ndarray) -> np.ndarray:
        points = [np.append(start, law(start))]
        for _ in range(self.given["steps"]):
            state = np.hstack([self.a, self.b]) @ points[-1]
            points.append(np.append(state, law(state)))
        return np.array(points)[None]


def drawn(seed: int) -> Case:
    """Two or three masses joined by springs, of which one may be negative, with a limit on a speed."""
    rng = np.random.default_rng(seed)
    count, m = int(rng.integers(2, 4)), int(rng.integers(1, 3))
    stretch = np.eye(count) - np.eye(count, k=-1)
    springs = np.append(rng.uniform(-1, 2), rng.uniform(2, 20, count - 1))
    forces = np.hstack(
        [-stretch.T * springs @ stretch, -np.diag(rng.uniform(0, 0.5, count)), np.eye(count, m)]
    )
    rates = np.vstack([np.eye(count, 2 * count + m, count), forces / rng.uniform(0.3, 1.5, (count, 1))])
    sampled = expm(0.05 * np.pad(rates, [(0, m), (0, 0)]))[: 2 * count]
    limits = [None] * 2 * count
    limits[count + rng.integers(m)] = rng.uniform(0.6, 1)
    given = {"A": sampled[:, :-m], "B": sampled[:, -m:], "N": 20, "steps": 120, "x_max": limits}
    given |= {
        "Q": [10] * count + [0.1] * count,
        "R": [rng.uniform(0.02, 0.1)] * m,
        "u_max": [rng.uniform(4, 8)] * m,
    }
    case = Case(given | {"start_box": [0.6] * count + [0.5] * count})
    hessian, linear, rows, offsets = case.condensed(given["N"])
    gain = np.linalg.solve(hessian, linear)[:m]

    def exact(x: np.ndarray, share: float = 1.0) -> np.ndarray:
        centre = np.append(np.zeros(len(hessian)), -offsets @ x)
        moves, _, status, _ = daqp.solve(hessian, linear @ x, rows.copy(), centre + share, centre - share)
        return moves[:m] if status == 1 else np.full(m, np.nan)

    kept = []
    while len(kept) < 2 * STARTS:  # as the named problems': clipped LQR fails, and the QP has room to spare
        start = rng.uniform(-1, 1, case.n) * case.given["start_box"]
        breaks = case.quality(case.simulate(lambda x: np.clip(-gain @ x, -1, 1), start))[1][0] > 0.05
        if breaks and case.quality(case.simulate(lambda x: exact(x, 0.95), start))[1][0] < 0:
            kept.append((start, case.quality(case.simulate(exact, start))[0][0]))
    for name, part in (("tuning", kept[:STARTS]), ("test", kept[STARTS:])):
        case.given[f"{name}_starts"], case.given[f"{name}_exact_costs"] = zip(*part, strict=True)
    return case


def load(name: str) -> Case:
    if name.isdigit():
        return drawn(int(name))
    return Case(json.loads((SHARED / "reference" / "mpc_problems.json").read_text())["problems"][name])
