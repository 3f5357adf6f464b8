"""The weak form: for each window and free coordinate, columns @ coefficients = target."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from rigloop.models.lagrangian.catalogue import Monomial, Term, kernel_for
from rigloop.models.lagrangian.effects import DeadBand, Effect, Friction, Gain, Lag
from rigloop.models.lagrangian.samples import Samples
from rigloop.models.lagrangian.smoothing import Smoother
from rigloop.models.lagrangian.user_terms import UserTerms
from rigloop.models.lagrangian.windows import Windows
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array
from rigloop_kernels.lagrangian import Monomials

Candidate = Term | Effect

STRIDES_IN_HALF_WIDTH = 3
SHORTEST_STRIDE = 4  # samples; fewer would not integrate the test functions accurately
HALF_WIDTH_RAD = 1.8  # at the edge of the motion's band; the windows then resolve five times that frequency
IN_BAND = 0.95  # share of a speed's power
MARGIN = 2  # samples
MOST_ENTRIES = 12_000_000  # of the matrix; beyond it the windows thin out
AMPLE_HALF_WIDTHS = 36  # in a log, so that even a short one has more windows than likely terms
FEWEST_WINDOWS = 12


@dataclass(frozen=True)
class Actuation:
    """forces = gains @ (the inputs beyond their dead bands, `lag` samples ago)"""

    signs: Array  # [coordinate, input]: the plain gains
    gains: Array
    dead_bands: Array
    lag: float = 0.0
    held: bool = False


class Equations:
    """`candidates` are the Lagrangian's terms, then the effects. They are evaluated along `q` and `dq`."""

    def __init__(
        self,
        samples: Samples,
        slides: Sequence[bool],
        free: Sequence[int],
        drives: Mapping[int, int],
        terms: Sequence[Term],
        effects: Sequence[Effect],
    ) -> None:
        self.samples = samples
        self.slides = slides
        self.free = list(free)
        self.drives = drives
        self.candidates: list[Candidate] = [*terms, *effects]
        self._term_count = len(terms)
        self._users = [k for k, term in enumerate(terms) if not term.parts]
        self._user_terms = UserTerms([terms[k].text for k in self._users], len(slides))
        self.smoother = Smoother(samples)
        self.follow(samples.positions)
        self.bandwidth_rad = bandwidth_rad(self.dq, samples.stretches)
        self.windows = self._place_windows()
        self.longest_lag = self.windows.half_width
        self._efforts: dict[Hashable, tuple[Array, Array, Array]] = {}
        self.inertias = self._mean_inertias()
        for i in np.compress(~self.inertias.any(axis=1), self.free):
            raise UserError(f"No term gives q{i} an inertia. Allow one, such as dq{i}**2.")

    def follow(self, positions: Array) -> None:
        self.q, self.dq = self.smoother(positions)

    def matrix(self, chosen: Sequence[int], actuation: Actuation) -> Array:
        """[candidate, window, free coordinate], for candidates in rising order."""
        windows, terms = self.windows, [k for k in chosen if k < self._term_count]
        kernel, spelling = self._spelling(terms)
        weak = kernel.weak_form(self.q, self.dq, windows.starts, windows.weights, windows.rates)
        columns = np.zeros((len(chosen), *weak.shape[1:]))
        columns[: len(terms)] = (spelling @ weak.reshape(len(weak), columns[0].size)).reshape(
            len(terms), *weak.shape[1:]
        )
        users = dict(zip(self._users, self._user_terms(self.q, self.dq), strict=True))
        efforts, slopes, signs = self.efforts(actuation)
        for column, k in zip(columns, chosen, strict=True):
            match self.candidates[k]:
                case Term() if k in users:
                    column -= (windows.cut(users[k][0]) @ windows.rates + windows.mean(users[k][1])).T
                case Friction() as friction:
                    column += np.outer(windows.mean(friction.shape(self.dq)), friction.direction)
                case Gain(coordinate=i, input=j):
                    column[:, i] = -efforts[j]
                case DeadBand(input=j):
                    column += np.outer(signs[j], actuation.gains[:, j])
                case Lag():
                    column -= slopes.T @ actuation.gains.T
        return columns if len(self.free) == len(self.q) else columns[..., self.free]

    def target(self, actuation: Actuation) -> Array:
        """[window, free coordinate]. The lag and dead bands are linearised about their present values."""
        efforts, slopes, signs = self.efforts(actuation)
        undone = actuation.dead_bands[:, None] * signs - actuation.lag * slopes
        return np.asarray((actuation.signs @ efforts + actuation.gains @ undone).T[:, self.free])

    def efforts(self, actuation: Actuation) -> tuple[Array, Array, Array]:
        """[input, window]: the inputs as they act, and their slopes for the lag and against dead bands."""
        if (key := (actuation.lag, actuation.held, *actuation.dead_bands)) not in self._efforts:
            inputs, bands = self.samples.inputs, actuation.dead_bands[:, None]
            beyond = inputs - np.clip(inputs, -bands, bands)
            signals = np.array([beyond, np.sign(beyond)])
            means, slopes = self.windows.delayed(signals, actuation.lag, held=actuation.held)
            self._efforts[key] = means[0], slopes[0], means[1]
        return self._efforts[key]

    def linearised(self, coefficients: Array) -> tuple[Array, Array]:
        """How the residual changes with the positions, as [window, free coordinate, position, sample in the
        window], and the mass matrix [coordinate, coordinate, window].
        """
        windows = self.windows
        dt_s = self.samples.dt_s
        (p_q, e_q), (mass, e_dq) = self._slopes(coefficients)
        # Integration by parts moves every derivative from the positions' error to the test function.
        first = np.gradient(mass, dt_s, axis=-1) - p_q + e_dq
        zeroth = np.gradient(e_dq, dt_s, axis=-1) - e_q
        weights = windows.cut(mass[self.free]) * windows.curvatures
        weights += windows.cut(first[self.free]) * windows.rates
        weights += windows.cut(zeroth[self.free]) * windows.weights
        return weights.transpose(2, 0, 1, 3), mass[..., windows.centres]

    def _slopes(self, coefficients: Array) -> Array:
        """[by q or dq, momentum p or force e, its coordinate, the other coordinate, sample], exactly."""
        count = len(self.q)
        lagrangian: defaultdict[Monomial, float] = defaultdict(float)
        for k in np.flatnonzero(coefficients):
            for monomial, weight in (
                term.parts.items() if isinstance(term := self.candidates[k], Term) else ()
            ):
                lagrangian[monomial] += coefficients[k] * weight

        def momenta_and_forces(terms: Mapping[Monomial, float], q: Array, dq: Array) -> Array:
            return kernel_for(list(terms), self.slides).combined(q, dq, np.array(list(terms.values())))

        slopes = np.empty((2, 2, count, *self.q.shape))
        for j in range(count):
            derivative: defaultdict[Monomial, float] = defaultdict(float)
            for monomial, weight in lagrangian.items():
                for part, sign in monomial.slope(j, self.slides):
                    derivative[part] += sign * weight
            slopes[0, :, :, j] = momenta_and_forces(derivative, self.q, self.dq)
        # They are quadratic in the speeds, so a central difference of any size is their derivative.
        sizes = self.dq.std(axis=1)
        speeds = self.dq[:, None] + np.hstack([np.diag(sizes), -np.diag(sizes)])[..., None]
        values = momenta_and_forces(lagrangian, np.tile(self.q, 2 * count), speeds.reshape(count, -1))
        faster, slower = np.moveaxis(values.reshape(2, count, 2, count, -1), 2, 0)
        slopes[1] = (faster - slower) / (2 * sizes[:, None])

        if self._users:
            slopes += np.tensordot(coefficients[self._users], self._user_terms.slopes(self.q, self.dq), 1)
        for k in np.flatnonzero(coefficients):
            if isinstance(friction := self.candidates[k], Friction):
                across = coefficients[k] * np.outer(friction.direction, friction.direction)
                slopes[1, 1] -= across[..., None] * friction.slope(self.dq)
        return slopes

    def _spelling(self, chosen: Sequence[int]) -> tuple[Monomials, csr_array]:
        """The kernel of these terms' monomials, and each term's weights on them."""
        parts = [term.parts for k in chosen if isinstance(term := self.candidates[k], Term)]
        number = {m: i for i, m in enumerate(dict.fromkeys(m for part in parts for m in part))}
        weights = np.array([weight for part in parts for weight in part.values()], dtype=float)
        places = np.array([number[m] for part in parts for m in part], dtype=int)
        spelling = csr_array((weights, places, np.cumsum([0, *map(len, parts)])), (len(parts), len(number)))
        return kernel_for(list(number), self.slides), spelling

    def _place_windows(self) -> Windows:
        samples = self.samples
        longest = max(each.stop - each.start for each in samples.stretches)
        half_width = min(
            HALF_WIDTH_RAD / self.bandwidth_rad, longest / 16, self.q.shape[1] / AMPLE_HALF_WIDTHS
        )
        stride = max(round(half_width / STRIDES_IN_HALF_WIDTH), SHORTEST_STRIDE)
        affordable = int(self.q.size * len(self.candidates) / MOST_ENTRIES) + 1
        half_width = STRIDES_IN_HALF_WIDTH * max(stride, min(affordable, 2 * stride))
        windows = Windows(samples.stretches, half_width, max(stride, affordable), MARGIN, samples.dt_s)
        if len(windows) < FEWEST_WINDOWS:
            raise UserError(
                f"{samples.positions.shape[1]} rows are too few to discover from. Record for longer."
            )
        return windows

    def _mean_inertias(self) -> Array:
        """[free coordinate, candidate]: what each adds to the mass matrix's diagonal, on average."""
        q = self.q[:, self.windows.centres]
        variables = np.stack(
            [np.where(np.array(self.slides)[:, None], q, np.sin(q)), np.cos(q)], axis=1
        ).reshape(2 * len(q), -1)
        inertias = np.zeros((len(q), len(self.candidates)))
        for k, term in enumerate(self.candidates):
            for monomial, weight in term.parts.items() if isinstance(term, Term) else ():
                if len(monomial.speeds) == 2 and monomial.speeds[0] == monomial.speeds[1]:
                    mean = variables[list(monomial.variables)].prod(axis=0).mean()
                    inertias[monomial.speeds[0], k] += 2 * weight * mean
        for i, unit in enumerate(np.eye(len(q))):
            change = self._user_terms(q, 0 * q + unit[:, None]) - self._user_terms(q, 0 * q)
            inertias[i, self._users] = change[:, 0, i].mean(axis=-1)
        return inertias[self.free]


def bandwidth_rad(speeds: Array, stretches: Sequence[slice]) -> float:
    """The frequency, in radians a sample, below which nearly all of every speed's power lies."""
    size = min(max(each.stop - each.start for each in stretches), 2**15)
    pieces = [speeds[:, each][:, :size] for each in stretches]
    tapered = ((x - x.mean(axis=1, keepdims=True)) * np.sqrt(np.hanning(x.shape[1])) for x in pieces)
    power = np.cumsum(np.sum([np.abs(np.fft.rfft(x, size)) ** 2 for x in tapered], axis=0), axis=1)
    return float(2 * np.pi / size * max(np.argmax(power > IN_BAND * power[:, -1:], axis=1).max(), 1))
