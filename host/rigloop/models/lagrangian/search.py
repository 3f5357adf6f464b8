"""The subset of a regression's columns with the best score: rows log(RSS) + the columns' penalties.

RSS is the residual sum of squares. The search is stepwise, with the update formulas of Miller's "Subset
Selection in Regression": with r the residual and x a column less what the chosen ones explain of it,
adding x takes (r.x)^2 / (x.x) off the RSS.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from rigloop_codegen.operations import Array

NONE = -1  # in a move, in the place of a column to drop or to add


@dataclass(frozen=True)
class Stepwise:
    dependent: float = 1e-13  # squared distance of a unit column from a span, below which it adds nothing
    independent: float = 1e-11  # the same, above which it may safely join a basis
    real_gain: float = 1e-3  # of the score; less may be rounding, and would let the search cycle
    overshoot: int = 6  # columns that are added at once, since some help only together
    most_chosen: int = 80


STEPWISE = Stepwise()


class Projection(NamedTuple):
    """What the span of the chosen columns leaves."""

    columns: Array  # of every candidate
    residual: Array  # of the target
    own_directions: Array  # [chosen, row]: the unit direction that the span loses without each


class Search:
    def __init__(self, columns: Array, target: Array, penalties: Array, resolution: float) -> None:
        """columns[candidate, row]. A candidate with an infinite penalty is never chosen. An RSS under
        `resolution` counts as none.
        """
        norms = np.linalg.norm(columns, axis=1)
        unit_columns = columns / np.where(norms > 0, norms, 1)[:, None]
        # R of [X y] = Q R has the same inner products, in far fewer rows.
        factor = _triangle(np.vstack([unit_columns, target]).T)
        self._columns = factor[:, :-1]
        self._target = factor[:, -1]
        self._penalties = np.where(norms > 0, penalties, np.inf)
        self._rows = len(target)
        self._resolution = resolution

    def best(self, start: Sequence[int]) -> list[int]:
        chosen = self._descend(self._pruned(self.independent(start)))
        while True:
            rival = self._descend(self._pruned(self._overshot(chosen)))
            if not self.score(rival) < self.score(chosen) - STEPWISE.real_gain:
                return sorted(chosen)
            chosen = rival

    def forbid(self, candidates: Sequence[int]) -> None:
        self._penalties[list(candidates)] = np.inf

    def independent(self, candidates: Sequence[int]) -> list[int]:
        """Those that add to the span of cheaper ones, by Gram-Schmidt."""
        allowed = (k for k in candidates if self._penalties[k] < np.inf)
        ordered = sorted(allowed, key=lambda k: self._penalties[k])
        left = self._columns[:, ordered].T.copy()
        kept = []
        for i, k in enumerate(ordered):
            square = left[i] @ left[i]
            if square > STEPWISE.independent:
                left[i + 1 :] -= np.outer(left[i + 1 :] @ left[i] / square, left[i])
                kept.append(k)
        return kept

    def score(self, chosen: Sequence[int]) -> float:
        residual = self._project(chosen).residual
        return float(self._misfit(residual @ residual) + self._penalties[list(chosen)].sum())

    def swap_losses(self, chosen: Sequence[int]) -> Array:
        """[chosen, candidate]: the rise in rows log(RSS) if the one took the place of the other."""
        columns, residual, directions = self._project(chosen)
        rss = residual @ residual
        # Dropping a column gives its direction back to the target and to every candidate.
        of_target = (directions @ self._target)[:, None]
        of_columns = directions @ self._columns
        swapped = self._misfit_after_adding(
            rss + of_target**2,
            residual @ columns + of_target * of_columns,
            (columns**2).sum(axis=0) + of_columns**2,
        )
        return np.asarray(swapped - self._misfit(rss))

    def _misfit(self, rss: Array | float) -> Array:
        return np.asarray(self._rows * np.log(np.maximum(rss, 0) + self._resolution))

    def _misfit_after_adding(self, rss: Array | float, overlap: Array, square: Array) -> Array:
        """`overlap` is r.x and `square` is x.x."""
        return self._misfit(rss - overlap**2 / np.where(square > STEPWISE.dependent, square, np.inf))

    def _project(self, chosen: Sequence[int]) -> Projection:
        basis, triangle = np.linalg.qr(self._columns[:, list(chosen)])
        # Row k of the pseudo-inverse is orthogonal to every chosen column but column k.
        directions = np.linalg.inv(triangle) @ basis.T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        columns = self._columns - basis @ (basis.T @ self._columns)
        residual = self._target - basis @ (basis.T @ self._target)
        return Projection(columns, residual, directions)

    def _overshot(self, chosen: list[int]) -> list[int]:
        """Forward selection of the most useful few."""
        columns, residual, _ = self._project(chosen)
        chosen = list(chosen)
        for _ in range(STEPWISE.overshoot):
            squares = (columns**2).sum(axis=0)
            falls = (residual @ columns) ** 2 / np.where(squares > STEPWISE.independent, squares, np.inf)
            gains = falls / self._penalties
            best = int(gains.argmax())
            if not gains[best] > 0:
                break
            direction = columns[:, best] / np.sqrt(squares[best])
            columns = columns - np.outer(direction, direction @ columns)
            residual = residual - direction * (direction @ residual)
            chosen.append(best)
        return chosen

    def _pruned(self, chosen: list[int]) -> list[int]:
        """Backward elimination: the best subset met while dropping the least useful column each time."""
        basis, triangle = np.linalg.qr(self._columns[:, chosen])
        directions = np.linalg.inv(triangle)  # in the basis
        explained = basis.T @ self._target
        rss = float(np.sum((self._target - basis @ explained) ** 2))
        best = chosen
        best_score = np.inf
        left = np.array(chosen, dtype=int)
        while len(left):
            score = float(self._misfit(rss) + self._penalties[left].sum())
            if score < best_score and len(left) <= STEPWISE.most_chosen:
                best = left.tolist()
                best_score = score
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            rises = (directions @ explained) ** 2
            weakest = int(np.argmin(rises / self._penalties[left]))
            rss += rises[weakest]
            lost = directions[weakest]
            stays = left != left[weakest]
            left = left[stays]
            directions = directions[stays]
            directions -= (directions @ lost)[:, None] * lost
        return best

    def _descend(self, chosen: list[int]) -> list[int]:
        """Takes the best move while it gains."""
        score = self.score(chosen)
        while True:
            moved = self._best_move(chosen)
            new_score = self.score(moved)
            if not new_score < score - STEPWISE.real_gain:
                return chosen
            chosen = moved
            score = new_score

    def _best_move(self, chosen: list[int]) -> list[int]:
        """A move drops up to two columns, and adds up to one. All are scored, as [drops, addition]."""
        columns, residual, directions = self._project(chosen)
        # A last row and a last column of zeros stand for NONE.
        directions = np.vstack([directions, np.zeros(len(residual))])
        overlaps = np.append(residual @ columns, 0)
        squares = np.append((columns**2).sum(axis=0), 0)
        of_target = directions @ self._target
        of_columns = np.column_stack([directions @ self._columns, np.zeros(len(directions))])
        first, second = (np.append(places, NONE) for places in np.triu_indices(len(directions), 1))

        # Two drops free a plane. Its basis is the first direction d1, and (d2 - cos d1) / sin.
        cosine = np.clip((directions @ directions.T)[first, second], -1 + 1e-12, 1 - 1e-12)[:, None]
        sine = np.sqrt(1 - cosine**2)
        target_along = of_target[first, None]
        target_across = (of_target[second, None] - cosine * target_along) / sine
        columns_along = of_columns[first]
        columns_across = (of_columns[second] - cosine * columns_along) / sine
        misfits = self._misfit_after_adding(
            residual @ residual + target_along**2 + target_across**2,
            overlaps + target_along * columns_along + target_across * columns_across,
            squares + columns_along**2 + columns_across**2,
        )

        refunds = np.append(self._penalties[chosen], 0)
        prices = np.append(self._penalties, 0)
        prices[chosen if len(chosen) < STEPWISE.most_chosen else slice(NONE)] = np.inf
        scores = misfits + prices - (refunds[first] + refunds[second])[:, None]
        drops, added = np.unravel_index(np.argmin(scores), scores.shape)
        kept = [k for place, k in enumerate(chosen) if place not in (first[drops], second[drops])]
        return [*kept, int(added)] if added < len(self._penalties) else kept


def _triangle(matrix: Array) -> Array:
    """R of its QR factorisation, by the blocked routine, which is several times faster on a tall matrix."""
    factors: Array = lapack.dgeqrt(min(32, *matrix.shape), matrix, overwrite_a=True)[0]
    return np.triu(factors[: matrix.shape[1]])


def least_squares(columns: Array, target: Array) -> tuple[Array, Array]:
    """The fit of columns[column, row], and the inverse of their Gram matrix. Their units do not matter."""
    norms = np.linalg.norm(columns, axis=1)
    scales = 1 / np.where(norms > 0, norms, np.inf)
    triangle = _triangle(np.column_stack([columns.T * scales, target]))[: len(columns)]
    inverse = scales[:, None] * np.linalg.pinv(triangle[:, : len(columns)], 1e-11)
    fit = inverse @ triangle[:, len(columns) :]
    return fit.reshape(len(columns), *target.shape[1:]), inverse @ inverse.T
