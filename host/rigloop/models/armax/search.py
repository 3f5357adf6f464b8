"""Chooses each output's order, zeros and coupling, and the delay and the curve that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rigloop.models.armax.regression import Record, Regression, Structure, refine
from rigloop.system.local import Curve, LocalModel
from rigloop_codegen.channels import Channel
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Selection:
    """A score is rows log(error) plus a price for each number, as in Schwarz's criterion."""

    price: float = 5.0
    instability: float = 0.7  # a row, for a mode that grows in a time scale, where the rig is known to rest
    patience: int = 2  # orders in a row that do no better
    rows_a_number: int = 5
    close_rival: float = 12.0  # a higher order that scores within this much may be the true one
    draws: int = 24
    tamings: int = 4  # times that a draw which grows is taken half way back
    noise_floor: float = 0.6  # of a sensor's noise: a smaller error has fitted that noise
    delays: int = 14  # in each pass of the search for it


SELECTION = Selection()


@dataclass(frozen=True)
class Hints:
    """What is known besides the log."""

    noise: Array  # each output's deviation, or 0
    time_scale: float  # samples, roughly
    most_delay: float
    most_order: int = 6
    has_rest: bool = False  # the rig has been seen to stay put with no controller
    may_bend: bool = True  # the commands may pass a curve


@dataclass(frozen=True)
class Identified:
    fits: list[Regression]
    rivals: list[Regression]  # for each output, a fit of another order that is as good, or its own

    def model(
        self,
        inputs: Sequence[Channel],
        outputs: Sequence[Channel],
        dt_s: float,
        sizes: Array,
        origin: Array,
        scales: Array,
        pace: float,
    ) -> LocalModel:
        """For a record of commands / sizes and (outputs - origin) / scales.

        Each output has a chain of states in observer form, D x[k] = pace x[k + 1] + .., the first of which
        it is. The point of rest is the one nearest to `origin`.
        """
        orders = [
            max(a.structure.order, b.structure.order) for a, b in zip(self.fits, self.rivals, strict=True)
        ]
        firsts = np.cumsum([0, *orders[:-1]])
        rng = np.random.default_rng(0)
        blocks = []
        for fit, rival, first, order in zip(self.fits, self.rivals, firsts, orders, strict=True):
            choices = [(fit, fit.values), (rival, rival.values)]
            for each in (fit, rival):
                choices += [(each, values) for values in each.draws(SELECTION.draws // 2, rng)]
            blocks.append([_rows(*choice, first, order, firsts, sum(orders), pace) for choice in choices])
        matrices = _tamed(np.concatenate(blocks, axis=1))
        picks = np.eye(sum(orders))[firsts]

        # M x + B v + c = 0 must hold; then the outputs should be 0; and last the drives near their mean.
        n = sum(orders)
        record = self.fits[0].record
        mean = np.average(self.fits[0].curve(record.commands.T), axis=0, weights=record.weights)
        rest = np.linalg.lstsq(matrices[0, :, :-1], -matrices[0, :, -1], rcond=1e-14)[0]
        free = np.linalg.svd(matrices[0, :, :-1])[2][n:].T
        rows = np.vstack([picks @ free[:n], 1e-3 * free[n:]])
        rest += free @ np.linalg.lstsq(rows, np.append(-picks @ rest[:n], 1e-3 * (mean - rest[n:])))[0]
        return LocalModel(
            tuple(inputs),
            tuple(outputs),
            dt_s,
            matrices[..., :-1],
            scales[:, None] * picks,
            origin + scales * rest[firsts],
            rest[n:],
            sizes,
            self.fits[0].curve,
            self.fits[0].delay,
        )


def _tamed(matrices: Array) -> Array:
    """A pole that a zero hides is free in a draw, but the log would have shown it if it grew."""
    n = matrices.shape[1]
    for _ in range(SELECTION.tamings):
        radii = np.abs(1 + np.linalg.eigvals(matrices[..., :n])).max(axis=1)
        is_wild = radii > 1 + 2 * max(radii[0] - 1, 0) + 1e-6
        is_wild[1] = False  # the rival was fitted to the log
        centres = np.where(np.arange(len(radii)) < 2 + SELECTION.draws // 2, 0, 1)
        matrices[is_wild] = (matrices + matrices[centres])[is_wild] / 2
    return matrices


def _rows(
    fit: Regression, values: Array, first: int, order: int, firsts: Array, n: int, pace: float
) -> Array:
    """One output's rows of [M B c]. States beyond the fit's own order die at once, and touch nothing."""
    coupling, drive, constant = fit.polynomials(values)
    own = fit.structure.order
    rows = np.zeros((order, n + len(drive) + 1))
    rows[:own, firsts] = coupling.T
    rows[:own, n:-1] = drive.T
    rows[own - 1, -1] = constant
    rows[:own] /= pace ** np.arange(own)[:, None]
    rows[np.arange(own - 1), first + np.arange(1, own)] = pace
    rows[np.arange(own, order), first + np.arange(own, order)] = -1
    return rows


@np.errstate(all="ignore")
def identify(record: Record, hints: Hints, before: Identified | None = None) -> Identified:
    """`before` is the result on fewer rows, whose delay and curve are a start."""
    search = _Search(record, hints)
    outputs = range(len(record.outputs))
    curve = before.fits[0].curve if before else Curve.straight(len(record.commands))
    guesses = [before.fits[0].delay] if before else []
    ladders = [search.first_ladder(i, guesses, curve) for i in outputs]
    delay = min(search.best(ladder).delay for ladder in ladders)
    if len(outputs) > 1:
        ladders = [search.ladder(i, [delay], curve, False) for i in outputs]
    fits = search.with_curve([search.best(ladder) for ladder in ladders])
    bent = fits[0].curve
    if np.abs(np.append(bent.dead_band - curve.dead_band, bent.power - curve.power)).max() > 0.05:
        ladders = [search.ladder(i, [fits[0].delay], bent, len(outputs) == 1) for i in outputs]
        fits = search.with_curve([search.best(ladder) for ladder in ladders])
    return Identified(fits, [search.rival(fit, ladder) for fit, ladder in zip(fits, ladders, strict=True)])


@dataclass(frozen=True)
class _Search:
    record: Record
    hints: Hints

    @property
    def _no_curve(self) -> Array:
        return np.zeros(2 * len(self.record.commands), bool)

    def score(self, fit: Regression) -> float:
        rows = self.record.evidence_rows
        if fit.structure.order > 1 and fit.size * SELECTION.rows_a_number > rows:
            return np.inf
        floor = (SELECTION.noise_floor * self.hints.noise[fit.structure.output]) ** 2 + 1e-20
        score = rows * np.log(max(fit.error, floor)) + SELECTION.price * fit.size
        if self.hints.has_rest and np.isfinite(score):
            own = fit.polynomials(fit.values)[0][fit.structure.output]
            growth = np.abs(1 + np.roots(np.append(1, -own))).max() - 1
            score += SELECTION.instability * rows * np.clip(growth * self.hints.time_scale - 0.1, 0, 3)
        return float(np.nan_to_num(score, nan=np.inf))

    def best(self, fits: Sequence[Regression]) -> Regression:
        return min(fits, key=self.score)

    def first_ladder(self, output: int, guesses: list[float], curve: Curve) -> list[Regression]:
        """An oscillation can pass for a delay, so a ladder from none competes."""
        delay = self.first_delay(output, curve)
        starts = [[delay, *guesses], [0.0]] if min([delay, *guesses]) > 2 else [[0.0, delay, *guesses]]
        return [fit for delays in starts for fit in self.ladder(output, delays, curve, True)]

    def first_delay(self, output: int, curve: Curve) -> float:
        """On ever finer grids, with a second order and a C that is about as quick as the plant."""
        roots = np.full(2, -min(3 / self.hints.time_scale, 0.7), complex)
        structure = Structure(output, 2)
        grid = np.unique(np.round(np.geomspace(1, self.hints.most_delay + 1, 2 * SELECTION.delays))) - 1
        while True:
            errors = [Regression(self.record, structure, roots, delay, curve).error for delay in grid]
            best = int(np.argmin(errors))
            low = grid[max(best - 1, 0)]
            high = grid[min(best + 1, len(grid) - 1)]
            if high - low <= 2:
                return float(grid[best])
            grid = np.unique(np.round(np.linspace(low, high, SELECTION.delays)))

    def ladder(self, output: int, delays: list[float], curve: Curve, frees_delay: bool) -> list[Regression]:
        """Fits of rising order. Each starts from the C of the one below."""
        most_delay = self.hints.most_delay if frees_delay else None
        quick = -min(3 / self.hints.time_scale, 0.7)
        fits: list[Regression] = []
        below = np.empty(0, complex)
        for order in range(1, self.hints.most_order + 1):
            if fits and order > self.best(fits).structure.order + SELECTION.patience:
                break
            starts = [np.append(below, quick), np.full(order, quick, complex), np.append(below, -0.9)]
            lags = {*delays, *(fit.delay * share for fit in fits[-1:] for share in (0.5, 1) if frees_delay)}
            own = []
            for structure in self._structures(output, order, frees_delay):
                tried = [
                    Regression(self.record, structure, roots, d, curve) for roots in starts for d in lags
                ]
                own += refine([min(tried, key=lambda fit: fit.error)], most_delay, self._no_curve)
                starts = [own[-1].roots, starts[1]]
                lags = {own[-1].delay}
            fits += sorted(own, key=self.score, reverse=True)
            below = min(own, key=lambda fit: fit.error).roots
        return fits

    def _structures(self, output: int, order: int, frees_delay: bool) -> list[Structure]:
        structures = [Structure(output, order, zeros) for zeros in sorted({0, min(1, order - 1), order - 1})]
        may_couple = len(self.record.outputs) > 1 and not frees_delay and order <= 4
        return [*structures, Structure(output, order, order - 1, True)] if may_couple else structures

    def with_curve(self, fits: list[Regression]) -> list[Regression]:
        """With a dead band, a power, both or neither."""
        inputs = len(self.record.commands)
        options = []
        forms = [(False, False), (True, False), (False, True), (True, True)]
        for form in forms if self.hints.may_bend else forms[:1]:
            old = fits[0].curve
            curve = Curve(old.dead_band * form[0], old.power if form[1] else np.ones(inputs))
            starts = [Regression(self.record, fit.structure, fit.roots, fit.delay, curve) for fit in fits]
            found = refine(starts, self.hints.most_delay, np.repeat(form, inputs))
            options.append((sum(map(self.score, found)) + 2 * SELECTION.price * inputs * sum(form), found))
        return min(options, key=lambda option: option[0])[1]

    def rival(self, fit: Regression, ladder: Sequence[Regression]) -> Regression:
        others = [each for each in ladder if each.structure.order > fit.structure.order]
        if not others:
            return fit
        other = self.best(others)
        start = Regression(self.record, other.structure, other.roots, fit.delay, fit.curve)
        (rival,) = refine([start], None, self._no_curve)
        is_close = self.score(rival) < self.score(fit) + SELECTION.close_rival and rival.error < fit.error
        return rival if is_close else fit
