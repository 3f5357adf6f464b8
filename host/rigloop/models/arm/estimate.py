"""Chooses each joint's laws and fits all parameters, in rounds that also size the errors."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rigloop.arms.inertia import NAMES, ball, parameters_of
from rigloop.arms.tree import Arm
from rigloop.models.arm.laws import BENDS, USUAL, Law
from rigloop.models.arm.posterior import Posterior, Prior, Rows, likeliest
from rigloop.models.arm.selection import select
from rigloop.models.arm.weak_form import SLOWEST_SLIDING, WeakForm, whiten
from rigloop.models.lagrangian.start import CLEAR_FRICTION
from rigloop.models.training.levenberg import correlation_rows
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Identification:
    rounds: int = 3
    link_doubt: float = 1.0  # relative error of a file's inertias
    loose_doubt: float = 3.0  # the same for what no file gives: a payload, a rotor, friction
    unseen_doubt: float = 1e-3  # holds a parameter that no equation has at the file's value
    hold_cost: float = 2.0  # in whitened squares, that this may cost
    gain_doubt: float = 1.0  # of the logarithm of a gain that is fitted
    known_gain_doubt: float = 1e-7
    plain_gain: float = 2.0  # a force with no unit is taken for SI if the file explains it within this factor
    clear_links: float = 0.3  # share of a joint's force from which the file's inertias tell its gain
    usual_share: float = 0.05  # of a joint's force, that a law is expected to give
    evidence: float = 14.0  # fall in whitened squares that a law must bring; noise gives it to 1 in 5,000
    least_evidence: float = 1.0  # from which a law lowers the expected error
    usual_cost: float = 0.25  # the share of that for viscous and dry friction and an offset
    crawl: float = 0.035  # share of the RMS speed; a law that bends below it rests on a few doubtful rows
    crawl_cost: float = 3.0
    gains_evidence: float = 0.2  # share of the squares that gains must explain, where none are expected
    resolution: float = 1e-4  # of a joint's force; what is smaller is the smoothing's error


IDENTIFICATION = Identification()


class Estimate:
    """A joint's force is `gains` times the logged one. `known_gains` has those that the units give, NaN for
    a unit that is no force, such as a current's, and 0 for no unit.
    """

    def __init__(self, arm: Arm, form: WeakForm, known_gains: Array, without: Collection[str] = ()) -> None:
        self.form = form
        self._arm = arm
        self._moving = np.flatnonzero(form.moves).tolist()
        self._candidates = [law for law in form.laws if law.kind not in without]
        bodies = [joint.inertia for joint in arm.joints]
        if form.payload_from is not None:
            bodies.append(ball(bodies[-1][3, 3], arm.size_m))
        self._nominal = np.concatenate([parameters_of(body) for body in bodies])
        self.inertias = self._nominal
        self.lag = 0.0
        self.laws = [law for law in self._candidates if law.kind in USUAL]
        self._follow()
        self._plain = np.where(known_gains > 0, known_gains, 1.0)
        self._guess()
        is_far = np.abs(np.mean(np.log(self._rough / self._plain))) > np.log(IDENTIFICATION.plain_gain)
        may_fit = "gain" not in without
        self.in_si_units = not (
            may_fit and (np.isnan(known_gains).any() or (is_far and not known_gains.any()))
        )
        self.fits_gains = not self.in_si_units
        for _ in range(IDENTIFICATION.rounds):
            self._fit()
            self._size_errors()
            if may_fit and self.in_si_units:
                self._try_gains()
            self._follow()
            self._select(may_lag="delay" not in without)
        self._fit()
        self._size_errors()
        self._fit()
        self._hold_unseen()

    @property
    def gains(self) -> Array:
        return np.asarray(self._signs * np.exp(-self.posterior.x[-len(self._signs) :]))

    @property
    def values(self) -> Array:
        """The inertias, the laws' coefficients in SI units, and the gains."""
        return np.concatenate([self.inertias, self._law_gains * self._coefficients, self.gains])

    @property
    def sizes(self) -> dict[Law, float]:
        """The chosen laws' coefficients, in SI units."""
        return dict(zip(self.laws, self.values[len(self.inertias) :].tolist(), strict=False))

    @property
    def covariance(self) -> Array:
        """Of `values`."""
        slopes = np.diag(np.concatenate([np.ones(len(self.inertias)), self._law_gains, -self.gains]))
        for k, law in enumerate(self.laws, len(self.inertias)):
            slopes[k, law.joint - len(self.gains)] = -self.values[k]
        return np.asarray(slopes @ self.posterior.covariance @ slopes.T)

    @property
    def _law_gains(self) -> Array:
        return np.abs(self.gains[[law.joint for law in self.laws]])

    @property
    def _coefficients(self) -> Array:
        return self.posterior.x[len(self.inertias) : -len(self._signs)]

    def _follow(self) -> None:
        """Load-dependent friction reads the links' forces, as the present inertias give them."""
        self.loads = self.form.loads(self.inertias)
        self._columns = dict(
            zip(self._candidates, self.form.columns(self._candidates, self.loads), strict=True)
        )

    def _guess(self) -> None:
        """Each joint's sign, gain and error, from its equation alone with the file's inertias."""
        form = self.form
        forces = form.forces(0.0)[0]
        self._signs = np.ones(len(forces))
        self._rough = np.full(len(forces), np.nan)
        self._factors = {}
        clarity = np.zeros(len(forces))
        for i in self._moving:
            own = form.columns([Law(i, kind) for kind in USUAL], self.loads)
            columns = np.vstack([form.links[i] @ self._nominal, own])
            fit = np.linalg.lstsq(columns.T, forces[i])[0]
            size = np.linalg.norm(forces[i]) + 1e-300
            # Friction takes power, and inertia is positive. The clearer of the two tells the sign.
            friction = fit[2:4] @ columns[2:4] @ own[1] / (size * np.linalg.norm(own[1]))
            links = fit[:2] @ columns[:2] @ columns[0] / (size * np.linalg.norm(columns[0]) + 1e-300)
            self._signs[i] = np.copysign(
                1, friction if abs(friction) > min(CLEAR_FRICTION, abs(links)) else links
            )
            share = self._signs[i] * fit[0] * np.linalg.norm(columns[0]) / size
            if share > IDENTIFICATION.clear_links:
                self._rough[i] = 1 / abs(fit[0])
                clarity[i] = np.linalg.norm(columns[0])
            self._factors[i] = form.error_factor(
                i, self._variance(forces[i] - fit @ columns, forces[i]), 0, 0
            )
        self.anchor = int(clarity.argmax()) if clarity.any() else self._moving[0]  # its gain sets the scale
        known = np.log(self._rough / self._plain)[np.isfinite(self._rough)]
        usual = self._plain * np.exp(known.mean() if known.size else 0)
        self._rough = np.where(np.isfinite(self._rough), self._rough, usual)

    @staticmethod
    def _variance(residual: Array, force: Array) -> float:
        return float(np.mean(residual**2 + (IDENTIFICATION.resolution * force) ** 2) + 1e-30)

    def _rows(self, laws: list[Law], *, white: bool = True) -> list[Rows]:
        forces = self._signs[:, None] * self.form.forces(self.lag)[0]
        size = len(self._nominal)
        found = []
        for i in self._moving:
            own = [k for k, law in enumerate(laws) if law.joint == i]
            table = np.column_stack([self.form.links[i], *(self._columns[laws[k]] for k in own), forces[i]])
            table = whiten(self._factors[i], table) if white else table
            places = size + np.array(own, dtype=int)
            found.append(Rows(table[:, :size], table[:, size:-1], table[:, -1], places, i - len(forces)))
        return found

    def _prior(self, laws: list[Law], fits_gains: bool, held: Collection[str] = ()) -> Prior:
        tuning = IDENTIFICATION
        gains = self._plain if self.in_si_units else self._rough
        sizes = np.sqrt(np.mean(self.form.samples.inputs**2, axis=1)) + 1e-30
        usual = np.array([tuning.usual_share * sizes[law.joint] / _rms(self._columns[law]) for law in laws])
        is_positive = np.array([law.is_positive for law in laws], dtype=bool)
        doubts = np.full(len(self._nominal) // len(NAMES), tuning.link_doubt)
        doubts[len(gains) :] = tuning.loose_doubt
        # A body's mass and radius of gyration give the scale of each of its parameters.
        masses, *_, xx, _, yy, _, _, zz = self._nominal.reshape(-1, len(NAMES)).T
        radii = np.sqrt((xx + yy + zz) / masses)
        scales = (masses[:, None] * radii[:, None] ** np.repeat([0, 1, 2], [1, 3, 6])).ravel()
        effects = np.abs(self.form.links[self._moving]).max(axis=(0, 1)) * scales
        is_unseen = effects < tuning.resolution**2 * effects.max()
        is_unseen &= np.tile([name in held for name in NAMES], len(doubts))
        gain_doubts = np.full(len(gains), tuning.gain_doubt if fits_gains else tuning.known_gain_doubt)
        gain_doubts[self.anchor] = tuning.known_gain_doubt
        return Prior(
            np.concatenate([self._nominal, usual * is_positive, -np.log(gains)]),
            doubts**-2,
            np.concatenate([0 * scales, is_positive * tuning.loose_doubt**-2, 0 * gains]),
            np.concatenate(
                [
                    is_unseen * (tuning.unseen_doubt * scales) ** -2,
                    ~is_positive * (tuning.usual_share / usual) ** 2,
                    gain_doubts**-2,
                ]
            ),
        )

    def _fit(self) -> None:
        self.posterior: Posterior = likeliest(self._rows(self.laws), self._prior(self.laws, self.fits_gains))
        self.inertias = self.posterior.x[: len(self._nominal)]

    def _hold_unseen(self) -> None:
        """What no equation has keeps the file's value, unless the rest would then be impossible."""
        rows = self._rows(self.laws)

        def squares(fit: Posterior) -> float:
            return float(sum(np.sum(each.residual(fit.x) ** 2) for each in rows))

        for held in (NAMES, NAMES[:1]):
            fit = likeliest(rows, self._prior(self.laws, self.fits_gains, held))
            if squares(fit) < squares(self.posterior) + IDENTIFICATION.hold_cost:
                self.posterior = fit
                self.inertias = fit.x[: len(self._nominal)]
                return

    def _try_gains(self) -> None:
        """A wrong gain on one joint spoils that joint's equation, so the joints' errors are compared."""
        rows = self._rows(self.laws)
        plain, fitted = (likeliest(rows, self._prior(self.laws, is_free)) for is_free in (False, True))
        floors = [IDENTIFICATION.resolution * _rms(each.force) for each in rows]
        left = np.hypot([[_rms(each.residual(fit.x)) for each in rows] for fit in (plain, fitted)], floors)
        self.fits_gains = bool(
            2 * np.mean(np.log(left[1] / left[0])) < np.log1p(-IDENTIFICATION.gains_evidence)
        )
        self.posterior = fitted if self.fits_gains else plain
        self.inertias = self.posterior.x[: len(self._nominal)]
        self._size_errors()

    def _size_errors(self) -> None:
        form = self.form
        x = self.posterior.x
        correlations = []
        self.residuals = np.zeros(form.links.shape[:2])  # in the logged forces' units
        for i, rows in zip(self._moving, self._rows(self.laws, white=False), strict=True):
            residual = rows.residual(x)
            self.residuals[i] = self._signs[i] * residual
            # The friction at a crawl is what a stuck joint may hold.
            crawl = np.array([SLOWEST_SLIDING * form.rms_speeds[i]])
            load = np.array([np.abs(self.loads[i]).mean()])
            dry = sum(
                x[k] * law.shape(np, crawl, 0 * crawl, np.sign(crawl), load)[0]
                for k, law in enumerate(self.laws, len(self.inertias))
                if law.joint == i and law.is_positive
            )
            acceleration = form.windows.mean(form.ddq[i])
            inertia = abs(rows.force @ acceleration) / (acceleration @ acceleration)
            factor = form.error_factor(i, self._variance(residual, rows.force), inertia, dry)
            white = whiten(factor, residual[:, None])
            floor = _rms(whiten(factor, IDENTIFICATION.resolution * rows.force[:, None]))
            correlations.append(correlation_rows(white[None]))
            self._factors[i] = factor * np.hypot(_rms(white), floor)
        # A model's own error repeats from window to window, so fewer of them count. All joints share the
        # figure: one that lost weight for its misfit would be fitted worse still.
        self._correlation_rows = float(np.median(correlations))
        self._factors = {i: factor * np.sqrt(self._correlation_rows) for i, factor in self._factors.items()}

    def _cost(self, law: Law) -> float:
        if law.kind in BENDS and law.bend < IDENTIFICATION.crawl * self.form.rms_speeds[law.joint]:
            return IDENTIFICATION.crawl_cost
        return IDENTIFICATION.usual_cost if law.kind in USUAL else 1.0

    def _select(self, *, may_lag: bool) -> None:
        """The search sees what is left of the candidates once the links and gains have done what they can."""
        tuning = IDENTIFICATION
        size = len(self.inertias)
        candidates = self._candidates
        x = np.concatenate([self.inertias, np.zeros(len(candidates)), self.posterior.x[-len(self._signs) :]])
        rows = self._rows(candidates)
        slopes = np.vstack([each.jacobian(x) for each in rows])
        shared = np.r_[:size, size + len(candidates) : len(x)]
        gradient, hessian = self._prior([], self.fits_gains).slopes(x[shared])
        root = np.linalg.cholesky(hessian + np.diag(1e-12 * np.diag(hessian)))
        basis = np.linalg.qr(np.vstack([slopes[:, shared], root.T]))[0]
        lags = self._signs[:, None] * self.form.forces(self.lag)[1]
        lag = np.concatenate([whiten(self._factors[i], lags[i, :, None]) for i in self._moving])
        target = -np.concatenate([*(each.residual(x) for each in rows), np.linalg.solve(root, gradient)])
        table = np.column_stack([slopes[:, size : size + len(candidates)], -lag])
        table = np.column_stack([np.pad(table, ((0, len(root)), (0, 0))), target])
        table[:, -1] += self.lag * table[:, -2]
        table -= basis @ (basis.T @ table)

        # The windows are discounted for correlation already, so where that is strong less is asked of a law.
        evidence = max(tuning.evidence / self._correlation_rows, tuning.least_evidence)
        penalties = [evidence * self._cost(law) for law in candidates]
        left = sum(np.sum(each.residual(self.posterior.x) ** 2) for each in self._rows(self.laws))
        lag_penalty = max(left if self.lag else left / 2, tuning.evidence)  # it must halve the squares
        penalties.append(lag_penalty if may_lag else np.inf)
        either_sign = [k for k, law in enumerate(candidates) if not law.is_positive]
        columns = np.hstack([table[:, :-1], -table[:, either_sign]])
        is_usual = np.array([*(law.kind in USUAL for law in candidates), False, *[True] * len(either_sign)])
        both = select(columns, table[:, -1], np.append(penalties, np.take(penalties, either_sign)), is_usual)
        fit = both[: len(penalties)]
        fit[either_sign] -= both[len(penalties) :]
        self.lag = float(min(fit[-1], self.form.windows.half_width))
        self.laws = [
            law for law, size in zip(candidates, fit, strict=False) if size or law.kind == "armature"
        ]


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)) + 1e-150)
