"""A known plant's parameters from logs alone, with no rig to say how noisy or how disturbed it is."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigloop.estimation.kalman import Observer, process_variances
from rigloop.models.lagrangian.samples import white_noise
from rigloop.models.predictor import Fitted, Predictor
from rigloop.models.training import Piece
from rigloop.system.dynamics import Jacobians
from rigloop.system.plant import Plant
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class GreyBoxFitting:
    doubt: float = 1.5  # deviation of each rough parameter's logarithm
    disturbances: tuple[float, ...] = (
        10,
        1,
        0.3,
        0.1,
        0.03,
        0.01,
        1e-3,
        1e-4,
    )  # shares of the inputs' spread
    rounds: int = 2
    iterations: int = 30
    longest_delay: int = 6  # samples
    horizon: int = 4000  # rows
    poses: int = 32  # rows at which the plant is linearised
    least_noise: float = 1e-4  # of an output's spread
    lags: int = 8  # of the linear predictions that tell feedback and a poor plant
    feedback_share: float = 0.2  # of an input's surprise that the outputs explain under feedback
    followed: float = 0.5  # share of an output's spread that a free run may miss, and still be refined
    undetermined: float = 0.15  # of the prior's deviation; a parameter that trades with 20 others keeps more


FITTING = GreyBoxFitting()


class GreyBox:
    """After construction `fitted` has the plant. `held` are gains that the logs cannot tell from the rest.

    `pieces` are in the plant's units, with a column for each of its inputs and each of `outputs`.
    """

    def __init__(self, rough: Plant, outputs: Sequence[str], pieces: Sequence[Piece], dt_s: float) -> None:
        self._outputs = outputs
        self._dt_s = dt_s
        self._pieces = [Piece(np.hstack([y, u if u.size else 0 * y[:, :1]]), y) for u, y in pieces]
        self._u, self._y = map(np.vstack, zip(*pieces, strict=True))
        self._spread = self._y.std(axis=0)
        noise = np.mean([white_noise(y.T, [slice(None)]) for _, y in pieces], axis=0)
        self.noise = np.maximum(noise, FITTING.least_noise * self._spread)
        rows = np.linspace(0, len(self._y) - 1, FITTING.poses).astype(int)
        self._poses = np.array([_pose(rough, outputs, y) for y in self._y[rows]])
        self._commands = self._u[rows]
        if not self._predictor(rough).dynamics.parameters.is_free.any():
            raise UserError(
                f"{rough.name} has no parameter to fit: one that is 0, or fixed, keeps its value."
            )

        # A factor cannot change a sign, so a reversed motor is a start of its own.
        gains = self._input_gains(rough)
        starts = [rough]
        for name in [name for name in gains if rough.bounds.get(name, (-np.inf, 0))[0] < 0][:1]:
            starts.append(rough.with_parameters({name: -rough.parameters[name]}))
        rough, self.fitted = min(
            ((each, self._round(each)) for each in starts), key=lambda p: _badness(p[1].spread)
        )
        self.held: list[str] = []
        self._refine(rough)
        for name in gains:
            if name in self.undetermined and len(self.undetermined) > 1:
                self.held.append(name)
                rough = replace(rough, exact=(*rough.exact, name))
                self.fitted = self._round(rough)
                self._refine(rough)

        self.one_step_spread = self.fitted.spread
        self.under_feedback = _is_under_feedback(pieces)
        self.is_free_run = not self.under_feedback and self._refine_free_run(rough)
        self.linear_spread = _prediction_spread(pieces)

    @property
    def deviations(self) -> dict[str, float]:
        """Of the logarithm of each fitted parameter."""
        plant = self.fitted.plant
        names = [name for name, value in plant.parameters.items() if value and name not in plant.exact]
        return dict(zip(names, (FITTING.doubt * self.fitted.deviations).tolist(), strict=True))

    @property
    def undetermined(self) -> list[str]:
        return [name for name, each in self.deviations.items() if each > FITTING.undetermined * FITTING.doubt]

    def _refine(self, rough: Plant) -> None:
        for _ in range(FITTING.rounds - 1):
            self.fitted = self._round(rough, self.fitted)

    def _predictor(self, rough: Plant) -> Predictor:
        dynamics = rough.dynamics(self._dt_s).measuring(self._outputs)
        taps = FITTING.longest_delay + int(rough.delay_s / self._dt_s)
        return Predictor(
            rough, dynamics, self._poses[0], self._pieces, taps, FITTING.doubt, 1, FITTING.horizon
        )

    def _round(self, rough: Plant, last: Fitted | None = None) -> Fitted:
        """The likeliest observer for the present parameters, and then the best parameters for it."""
        predictor = self._predictor(rough)
        plant = last.plant if last else rough
        factors = last.factors if last else np.zeros(predictor.dynamics.parameters.is_free.sum())
        tried = [
            (_badness(predictor.spread(each, factors, plant.delay_s)), each)
            for each in self._observers(plant)
        ]
        badness, observer = min(tried, key=lambda pair: pair[0], default=(np.inf, None))
        if observer is None or badness > _badness(1e3 * self._spread):
            raise CheckError(
                f"{rough.name} cannot follow the log from its present values. Check the channels' units, and "
                "give nearer values with --set."
            )
        return predictor.fit(observer, factors, FITTING.iterations)

    def _refine_free_run(self, rough: Plant) -> bool:
        """A predictor leans on its readings, which hides slow errors. In open loop it can do without."""
        predictor = self._predictor(rough)
        blind = Observer(np.zeros((len(rough.states), len(self._outputs))))
        missed = predictor.spread(blind, self.fitted.factors, self.fitted.plant.delay_s)
        if not (missed < FITTING.followed * self._spread).all():
            return False
        # Sticking friction gives a free run many minima, so the readings are withdrawn by steps.
        for observer in [*self._observers(self.fitted.plant)[-4::2], blind]:
            self.fitted = predictor.fit(observer, self.fitted.factors, FITTING.iterations)
        return True

    def _observers(self, plant: Plant) -> list[Observer]:
        """For the log's least stable pose, so that they hold at the others too."""
        dynamics = plant.dynamics(self._dt_s, smooth=True).measuring(self._outputs)
        n = len(plant.states)
        slopes = np.nan_to_num(dynamics.jacobians(self._poses, self._commands), posinf=0, neginf=0)
        worst = np.abs(np.linalg.eigvals(slopes[:, :n, :n])).max(axis=1).argmax()
        linear = dynamics.linearise(self._poses[worst], self._commands[worst])
        pushes = np.abs(slopes[:, :n, n:] * self._u.std(axis=0)).max(axis=0)
        if not pushes.any():  # nothing drives it, so its own motion gives the size
            pushes = np.std(dynamics(self._poses, self._commands)[0] - self._poses, axis=0)[:, None]
        # An integrator that no output sees would have no steady variance.
        linear = replace(linear, a=(1 - 1e-6) * slopes[worst, :n, :n], b=pushes, c=slopes[worst, n:, :n])
        observers = []
        for size in FITTING.disturbances:
            with suppress(np.linalg.LinAlgError, UserError, CheckError):
                variances = process_variances(linear, np.full(pushes.shape[1], size))
                observers.append(Observer.steady(linear, variances, self.noise**2))
        return observers

    def _input_gains(self, plant: Plant) -> list[str]:
        """The parameters that the inputs' effect is proportional to, plain gains of 1 first."""
        points = np.hstack([self._poses, self._commands])

        def effect(values: dict[str, float]) -> Array:
            graph = plant.with_parameters(values).part("smooth").frozen()
            return Jacobians(graph)(points)[..., len(plant.states) : len(plant.states) + 1]

        found = []
        whole = effect({})
        for name, value in plant.parameters.items():
            low, high = plant.bounds.get(name, (-np.inf, np.inf))
            is_free = value and name not in plant.exact and low <= value / 2 <= high
            if is_free and whole.any() and np.allclose(2 * effect({name: value / 2}), whole, 1e-6, 0):
                found.append(name)
        return sorted(found, key=lambda name: abs(plant.parameters[name]) != 1)


def _pose(plant: Plant, outputs: Sequence[str], readings: Array) -> Array:
    pairs = zip(outputs, readings.tolist(), strict=True)
    return plant.state_vector({name: value for name, value in pairs if name in plant.state_names})


def _badness(spread: Array) -> float:
    return float(np.log(spread).sum())


def _unexplained(targets: Sequence[Array], pasts: Sequence[Array]) -> Array:
    """The RMS of each target's errors, when it is predicted linearly from the last rows of `pasts`."""
    windows = [sliding_window_view(each[:-1], FITTING.lags, axis=0) for each in pasts]
    columns = np.vstack([each.reshape(len(each), -1) for each in windows])
    columns = np.column_stack([columns, np.ones(len(columns))])
    wanted = np.vstack([each[FITTING.lags :] for each in targets])
    return np.asarray(np.std(wanted - columns @ np.linalg.lstsq(columns, wanted)[0], axis=0))


def _is_under_feedback(pieces: Sequence[Piece]) -> bool:
    """Granger's test: do the outputs up to now say more of an input than its own past?"""
    inputs = [u[:-1] for u, _ in pieces]
    if not inputs[0].size:
        return False
    alone = _unexplained(inputs, inputs)
    helped = _unexplained(inputs, [np.hstack([u[:-1], y[1:]]) for u, y in pieces])
    floor = 1e-6 * np.vstack(inputs).std(axis=0) + 1e-12
    return bool(((helped + floor) ** 2 < (1 - FITTING.feedback_share) * (alone + floor) ** 2).any())


def _prediction_spread(pieces: Sequence[Piece]) -> Array:
    return _unexplained([y for _, y in pieces], [np.hstack(piece) for piece in pieces])
