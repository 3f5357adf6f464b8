"""Chooses and fits the terms, in rounds that also refine the trajectory and the model of the errors.

Each round linearises about the last one's model, so noise on the positions sits in the target and not in
the columns. That keeps it from shrinking the coefficients, as it does in plain least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from rigloop.models.lagrangian.effects import DeadBand, Friction, Gain, Lag
from rigloop.models.lagrangian.equations import Actuation, Equations
from rigloop.models.lagrangian.errors import Errors, response
from rigloop.models.lagrangian.search import Search, least_squares
from rigloop.models.lagrangian.start import first_guess
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Estimation:
    first_fits: int = 3
    most_rounds: int = 10
    resolution: float = 1e-10  # of the largest term's square; what is smaller may be the quadrature's error
    chance_unexplained: float = 0.2  # the share that estimating the noise can leave by chance
    share_to_explain: float = 0.1  # of the model's own error, for a term of cost 1 to be believed
    doubtful_cost: float = 1.25  # beside such error, a costlier term must not be negligible
    negligible: float = 0.01  # share of the largest term
    faint_hold: float = 0.01  # weights that hold a coordinate's mean inertia at its last value
    loose_hold: float = 3.0
    fixed_hold: float = 1e5
    deepest_cut: float = 0.1  # of a mean inertia or a gain, in one fit
    widest_dead_band: float = 0.7  # share of an input's spread; a wider one would explain the input away
    quadrature_left: float = 0.2  # share of the windows' quadrature error that remains in each coefficient
    least_held_lag: float = 0.25  # samples; a held command lags by half of one
    held_prior: float = 4.0  # in whitened squares, since most commands are held
    folds: int = 10


ESTIMATION = Estimation()


class NoInertiaError(Exception):
    """Its argument is a coordinate whose equation came out with no acceleration in it."""


class Estimate:
    """After construction: `chosen` candidates, all `coefficients`, and the chosen ones' `covariance`."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        self.errors = Errors(equations)
        self._costs = np.array([candidate.cost for candidate in equations.candidates])
        self.coefficients = np.zeros(len(self._costs))
        self._correction: Array | float = 0.0
        self._fit_usual_terms()
        for _ in range(ESTIMATION.most_rounds):
            before = self.chosen
            self._refine()
            self._select()
            if self.chosen == before:
                break
        self._refine()
        self.drifts = self._drop_drifting_offsets(self._refit(equations.matrix(self.chosen, self.actuation)))

    @property
    def mismatch(self) -> float:
        """The share of the residual that is the model's own error, and no noise."""
        return max(self.errors.unexplained - ESTIMATION.chance_unexplained, 0) / (
            1 - ESTIMATION.chance_unexplained
        )

    def leeway(self, others: Sequence[int] = ()) -> Array:
        """For each free coordinate, the share by which its mean inertia can change for a doubling of the
        model's own squared error, if these candidates may join. Unlike noise, such error can be all bias.
        """
        terms = sorted(self.search.independent(sorted({*self.chosen, *others})))
        white, target = self._whitened(
            terms, self.equations.matrix(terms, self.actuation), ESTIMATION.loose_hold
        )
        own = white[np.isin(terms, self.chosen)]
        error = self.mismatch * np.sum((target - least_squares(own, target)[0] @ own) ** 2)
        growth = self.equations.inertias[:, terms] / self._inertia[:, None]
        # The largest g.c for which |X' c|^2 <= error is sqrt(error g' (X X')^-1 g).
        return np.asarray(np.sqrt(error * np.sum(growth @ least_squares(white, target)[1] * growth, axis=1)))

    def _fit_usual_terms(self) -> None:
        """A dense model of rigid bodies."""
        equations = self.equations
        start = first_guess(equations)
        self.actuation = start.actuation
        self._inertia = start.inertias
        self.errors.assume_independent(start.residual)
        usual = [k for k, candidate in enumerate(equations.candidates) if candidate.is_usual]
        usual = [k for k in usual if self.actuation.lag or not isinstance(equations.candidates[k], Lag)]
        columns = equations.matrix(usual, self.actuation)
        flat = self.errors.whiten(columns)
        if not equations.drives:  # on a clean free swing the true terms cancel, but for the hold on the scale
            flat = self._whitened(usual, columns, ESTIMATION.loose_hold)[0]
        kept = sorted(Search(flat, flat[0], self._costs[usual], 1).independent(range(len(usual))))
        self.chosen = [usual[k] for k in kept]
        for _ in range(ESTIMATION.first_fits):
            columns = equations.matrix(self.chosen, self.actuation)
            self.errors.assume_independent(self._refit(columns))

    def _refine(self) -> None:
        """The errors that the present model implies, and the trajectory without them."""
        equations = self.equations
        raw = equations.samples.positions
        sensitivity, self.mass = equations.linearised(self.coefficients)
        columns = equations.matrix(self.chosen, self.actuation)
        self._correction = response(equations.windows, sensitivity, raw - equations.q)
        self.shares = self.coefficients[self.chosen, None, None] * columns
        self.residual = self.shares.sum(axis=0) - equations.target(self.actuation) + self._correction
        self.misfit = self.residual - self._correction  # along the smooth trajectory
        if self.actuation.lag > ESTIMATION.least_held_lag:
            other = replace(self.actuation, held=not self.actuation.held)
            residual = self.residual + equations.target(self.actuation) - equations.target(other)
            squares = np.sum(self.errors.whiten(np.array([residual, self.residual])) ** 2, axis=1)
            if squares[0] + ESTIMATION.held_prior * (self.actuation.held - other.held) < squares[1]:
                self.actuation = other
                self.residual = residual
        self.errors.fit(self.residual, sensitivity, self.coefficients, self.actuation)
        equations.follow(raw - self.errors.position_errors)
        self._correction = response(equations.windows, sensitivity, raw - equations.q)

    def _whitened(self, chosen: list[int], columns: Array, weight: float) -> tuple[Array, Array]:
        """The regression, with a last row for each coordinate that holds its mean inertia.

        A model error is taken to grow with that inertia. Otherwise scaling an equation down would shrink it.
        """
        equations = self.equations
        errors = self.errors.model_errors
        growth = equations.inertias[:, chosen].T / self._inertia
        target = equations.target(self.actuation) - self._correction - errors
        white = self.errors.whiten(np.concatenate([columns - growth[:, None] * errors, target[None]]))
        weights = np.array(
            [ESTIMATION.faint_hold if i in equations.drives else weight for i in equations.free]
        )
        if not equations.drives:  # with no force, nothing else sets the scale
            # Clean data whiten to huge columns, beside which a hold of a fixed weight would be rounding.
            own = np.abs(growth[:, 0]).argmax()
            weights[0] = max(ESTIMATION.fixed_hold, np.linalg.norm(white[own]) / abs(growth[own, 0]))
        return np.hstack([white[:-1], growth * weights]), np.append(white[-1], weights)

    def _select(self) -> None:
        equations = self.equations
        everything = list(range(len(self._costs)))
        columns = equations.matrix(everything, self.actuation)
        rows = columns[0].size
        white, target = self._whitened(everything, columns, np.sqrt(rows))
        # The extended BIC of Chen and Chen (2008) asks log(rows) + 2 log(candidates) of each term.
        self.evidence = np.log(rows) + 2 * np.log(len(everything))
        largest = np.max(self.coefficients**2 * np.sum(white[:, :rows] ** 2, axis=1))
        doubt = ESTIMATION.share_to_explain * self._costs**3
        doubt += (self._costs > ESTIMATION.doubtful_cost) * np.log1p(
            ESTIMATION.negligible**2 * largest / rows
        )
        penalties = self.evidence * self._costs + self.mismatch * rows * doubt
        self.search = Search(white, target, penalties, ESTIMATION.resolution * largest)
        start = self.chosen
        while True:
            self.chosen = self.search.best(start)
            fit = least_squares(white[self.chosen], target)[0]
            wrong = [k for k, value in zip(self.chosen, fit, strict=True) if self._is_impossible(k, value)]
            if not wrong:
                break
            self.search.forbid(wrong)
        if not (has_inertia := equations.inertias[:, self.chosen].any(axis=1)).all():
            raise NoInertiaError(equations.free[int(has_inertia.argmin())])
        self._refit(columns[self.chosen])

    def _is_impossible(self, k: int, value: float) -> bool:
        match self.equations.candidates[k]:
            case Friction(law="dry" | "drag"):
                return value < 0
            case Friction(law="viscous", direction=direction):
                return value < 0 and sum(direction) == 1
            case Gain(coordinate=i, input=j) if sign := self.actuation.signs[i, j]:
                return bool(abs(sign + value) < ESTIMATION.deepest_cut * abs(self.actuation.gains[i, j]))
            case DeadBand(input=j):
                return not 0 < value < ESTIMATION.widest_dead_band * self.equations.samples.inputs[j].std()
        return False

    def _refit(self, columns: Array) -> Array:
        """Sets the coefficients of the chosen candidates, and gives the residual."""
        equations = self.equations
        count = len(self._inertia)
        white, target = self._whitened(self.chosen, columns, ESTIMATION.loose_hold)
        inertias = equations.inertias[:, self.chosen]
        fit, inverse = least_squares(white, target)
        if (collapsed := inertias @ fit < ESTIMATION.deepest_cut * self._inertia).any():
            white[:, -count:] *= np.where(collapsed, ESTIMATION.fixed_hold / target[-count:], 1)
            target[-count:] = np.where(
                collapsed, ESTIMATION.fixed_hold * ESTIMATION.deepest_cut, target[-count:]
            )
            fit, inverse = least_squares(white, target)
        self.covariance = _covariance(white, target - fit @ white, inverse, self.mismatch)
        residual = np.tensordot(fit, columns, 1) - equations.target(self.actuation) + self._correction
        self.covariance += np.diag(
            (ESTIMATION.quadrature_left * equations.windows.quadrature_error * fit) ** 2
        )
        self.coefficients = np.zeros_like(self.coefficients)
        self.coefficients[self.chosen] = fit
        self._inertia = np.maximum(inertias @ fit, ESTIMATION.deepest_cut**2 * self._inertia)
        if not equations.drives:
            self._inertia[0] = 1.0
        self._update_actuation()
        return np.asarray(residual)

    def _drop_drifting_offsets(self, residual: Array) -> dict[int, Array]:
        """An offset that changes between recordings, as when encoders are zeroed anew, is no part of the rig.

        Gives those that fail Student's test, by coordinate, with their value in each recording.
        """
        equations = self.equations
        drifts = {}
        ends = [stretch.stop for stretch in equations.samples.stretches]
        parts = [
            part for part in np.split(residual, np.searchsorted(equations.windows.starts, ends)) if len(part)
        ]
        for k in self.chosen if len(parts) > 1 else ():
            if isinstance(friction := equations.candidates[k], Friction) and friction.law == "offset":
                i = friction.direction.index(1)
                values = self.coefficients[k] - np.array(
                    [part[:, equations.free.index(i)].mean() for part in parts]
                )
                standard_error = values.std(ddof=1) / np.sqrt(len(parts))
                if abs(values.mean()) < stdtrit(len(parts) - 1, 0.975) * standard_error:
                    drifts[i] = values
                    self.coefficients[k] = 0
        kept = np.flatnonzero(self.coefficients[self.chosen])
        self.chosen = [self.chosen[k] for k in kept]
        self.covariance = self.covariance[np.ix_(kept, kept)]
        self.shares = self.shares[kept]
        return drifts

    def _update_actuation(self) -> None:
        old = self.actuation
        lag = 0.0
        signs = old.signs.copy()
        gains = old.signs.copy()
        dead_bands = np.zeros_like(old.dead_bands)
        for k in self.chosen:
            match self.equations.candidates[k]:
                case Gain(coordinate=i, input=j):
                    gains[i, j] += self.coefficients[k]
                    signs[i, j] = np.copysign(signs[i, j], gains[i, j])
                    self.coefficients[k] = gains[i, j] - signs[i, j]
                case DeadBand(input=j):
                    dead_bands[j] = max(self.coefficients[k], 0)
                case Lag():
                    longest = self.equations.longest_lag
                    lag = self.coefficients[k] = float(np.clip(self.coefficients[k], -longest, longest))
        self.actuation = Actuation(
            signs, gains, dead_bands, lag, old.held and lag > ESTIMATION.least_held_lag
        )


def _covariance(columns: Array, residual: Array, inverse: Array, mismatch: float) -> Array:
    """A model's own error repeats and does not average out, so its share is judged by blocks of time.

    s^2 (X X')^-1 for the noise, plus `mismatch` times the sandwich estimate that is clustered by block.
    """
    white = inverse * (residual @ residual) / max(len(residual) - len(columns), 1)
    pulls = (
        inverse
        @ np.array(
            [part.sum(axis=1) for part in np.array_split(columns * residual, ESTIMATION.folds, axis=1)]
        ).T
    )
    return np.asarray(white + mismatch * pulls @ pulls.T)
