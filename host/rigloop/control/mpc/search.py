"""Simulated annealing for the cheapest QP that does as well as the whole one.

Most tries see only a few runs. The runs that a promising QP then fails, out of them all, join those few.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rigloop.control.mpc.rows import LEAST_SOFTNESS, Horizon, Row, Thinning
from rigloop.control.mpc.trials import BAR, Trials
from rigloop_codegen.active_set import MAX_ACTIVE
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Annealing:
    """The energy is log(operations) + miss_weight log(1 + misses), and a little more for any miss at all."""

    tries: int = 6000
    most_steps: float = 8e7  # of all runs together, which bounds the time where runs are long
    least_tries: int = 300
    epoch: int = 60  # tries between looks at every run
    hottest: float = 0.2
    coldest: float = 0.02
    miss_weight: float = 2.0
    any_miss: float = 0.5
    miss_unit: float = 0.01  # a violation that counts as a whole miss
    mean_worth: float = 10.0  # of the mean cost's excess, against one run's violation
    other_operations: int = 200  # of a step, beside which a smaller QP saves little
    over_budget: float = 10.0
    typical_runs: int = 24
    hard_runs: int = 40
    new_hard_runs: int = 6
    first_rows: tuple[int, ...] = (2, 5, 12, 21)  # for each signal; the last only if it fits
    first_hopeless: tuple[float, ...] = (1.3, 1.6, 2, 3, 5, 10, 30, 1000)
    least_hopeless: float = 1.2
    most_lead: float = 4.0
    spare: float = 1.4  # times the caps that were found, where the budget allows
    most_rows: int = 64
    most_softness: float = 1.0
    least_share: float = 0.95


ANNEALING = Annealing()


@dataclass(frozen=True)
class Budget:
    operations: float = math.inf
    flash_bytes: float = math.inf
    ram_bytes: float = math.inf

    def overrun(self, horizon: Horizon, thinning: Thinning) -> float:
        """The largest share that it takes of any of them, or 1 if it fits."""
        return max(
            horizon.operations(thinning) / self.operations,
            horizon.flash_bytes(thinning) / self.flash_bytes,
            horizon.shape(thinning).ram_bytes / self.ram_bytes,
            1,
        )


@dataclass(frozen=True)
class Found:
    thinning: Thinning
    missed_runs: int
    mean_excess: float  # of the cost, over the whole QP's


def search(trials: Trials, budget: Budget, seed: int) -> Found:
    """The result exceeds the budget only if nothing was found within it."""
    horizon = trials.horizon
    rng = np.random.default_rng(seed)
    affordable = ANNEALING.most_steps / (trials.steps * (ANNEALING.typical_runs + ANNEALING.hard_runs))
    epochs = math.ceil(min(ANNEALING.tries, max(affordable, ANNEALING.least_tries)) / ANNEALING.epoch)

    def price(thinning: Thinning, heat: float = ANNEALING.coldest) -> float:
        """The budget tightens as it cools, so that the rows that matter least go first."""
        operations = horizon.operations(thinning)
        excess = math.log(budget.overrun(horizon, thinning))
        return (
            math.log(operations + ANNEALING.other_operations)
            + ANNEALING.over_budget * excess * ANNEALING.coldest / heat
        )

    everything = np.arange(len(trials))
    typical = np.argsort(~trials.is_typical, kind="stable")[: ANNEALING.typical_runs]
    look = cache(lambda thinning: trials.misses(thinning, everything))
    hard: list[int] = []
    current = promising = _first(
        horizon, budget, lambda thinning: price(thinning, ANNEALING.hottest) + _penalty(*look(thinning))
    )
    best: tuple[tuple[bool, float], Found] | None = None
    for heat in [*np.geomspace(ANNEALING.hottest, ANNEALING.coldest, epochs), None]:
        missed, mean_excess = look(promising)
        rank = budget.overrun(horizon, promising) > 1, price(promising) + _penalty(missed, mean_excess)
        if not best or rank < best[0]:
            best = rank, Found(promising, int(np.count_nonzero(missed)), mean_excess)
        if heat is None:
            break
        # Drawn by how much they miss, since the very worst may be past helping.
        drawn = np.argsort(-missed * rng.exponential(size=len(missed)) ** 2)[: ANNEALING.new_hard_runs]
        worst = [k for k in drawn.tolist() if missed[k] > 0]
        hard = list(dict.fromkeys([*worst, *hard]))[: ANNEALING.hard_runs]
        runs = np.append(typical, hard).astype(int)
        bias = mean_excess - trials.misses(promising, runs)[1]  # the few runs are harder than most

        def energy(thinning: Thinning, runs: Array = runs, bias: float = bias, heat: float = heat) -> float:
            missed, mean_excess = trials.misses(thinning, runs)
            return price(thinning, heat) + _penalty(missed, mean_excess + bias)

        level = energy(current)
        if level > (back := energy(best[1].thinning)) + 3 * heat:
            current, level = best[1].thinning, back
        promising, lowest = best[1].thinning, back
        for _ in range(ANNEALING.epoch):
            tried = _changed(current, horizon, rng)
            bound = level + heat * rng.exponential()
            if tried != current and price(tried, heat) < bound and (reached := energy(tried)) < bound:
                current, level = tried, reached
                if level <= lowest:
                    promising, lowest = current, level
    assert best
    found = best[1]
    # Caps that just suffice for these runs fail on the next hard one.
    active, pivots = (
        min(int(ANNEALING.spare * each), MAX_ACTIVE)
        for each in (found.thinning.most_active, found.thinning.pivots)
    )
    roomier = replace(found.thinning, most_active=active, pivots=pivots)
    missed, mean_excess = look(roomier)
    if budget.overrun(horizon, roomier) > 1 or _penalty(missed, mean_excess) > _penalty(
        *look(found.thinning)
    ):
        return found
    return Found(roomier, int(np.count_nonzero(missed)), mean_excess)


def _penalty(missed: Array, mean_excess: float) -> float:
    too_dear = ANNEALING.mean_worth * max(mean_excess - BAR.mean_excess, 0)
    misses = float(np.sum(np.log1p(np.append(missed, too_dear) / ANNEALING.miss_unit)))
    return ANNEALING.miss_weight * math.log1p(misses) + ANNEALING.any_miss * min(10 * misses, 1)


def _first(horizon: Horizon, budget: Budget, energy: Callable[[Thinning], float]) -> Thinning:
    """The best of a few regular grids."""
    grids = []
    for count in ANNEALING.first_rows:
        rows = horizon.grid(min(count, max(ANNEALING.most_rows // len(horizon.movable), 1)))
        active = min(2 * horizon.problem.commands + count - 1, MAX_ACTIVE)
        grids += horizon.forms(Thinning(tuple(rows), active, active))
    forms = len(grids) // len(ANNEALING.first_rows)
    if budget.overrun(horizon, grids[-1]) > 1:
        del grids[-forms:]
    if not horizon.problem.can_fall:
        return min(grids, key=energy)
    middling = grids[forms : 2 * forms]
    tried = [replace(grid, hopeless=each) for grid in middling for each in ANNEALING.first_hopeless]
    hopeless = min(tried, key=energy).hopeless
    return min((replace(grid, hopeless=hopeless) for grid in grids), key=energy)


def _changed(thinning: Thinning, horizon: Horizon, rng: np.random.Generator) -> Thinning:
    rows = list(thinning.rows)
    active = horizon.shape(thinning).most_active
    pivots = thinning.pivots
    kind = rng.choice(["add", "drop", "row", "signal", "caps"], p=[0.12, 0.16, 0.44, 0.16, 0.12])
    picked = int(rng.integers(max(len(rows), 1)))
    hopeless = thinning.hopeless
    lead = thinning.lead
    if kind == "caps" and horizon.problem.setpoints and rng.random() < 0.3:
        lead = min(lead * math.exp(0.25 * rng.standard_normal()), ANNEALING.most_lead)
    elif kind == "caps" and horizon.problem.can_fall and rng.random() < 0.4:
        hopeless = max(1 + (hopeless - 1) * math.exp(0.6 * rng.standard_normal()), ANNEALING.least_hopeless)
    elif kind == "caps":
        more_active, more_pivots = rng.integers(-1, 2, 2).tolist()
        active = min(max(active + more_active, 1), MAX_ACTIVE)
        pivots = min(max(pivots + more_pivots, 1), MAX_ACTIVE)
    elif kind == "add" or not rows:
        signal = int(rng.choice(horizon.movable))
        like = next((row for row in rows if row.signal == signal), Row(signal, 0))
        step = horizon.firsts[signal] - 1 + int(horizon.steps ** rng.random())
        width = int((step + 1) ** rng.random()) if signal < horizon.problem.hard else 1
        rows += [_within(replace(like, step=step, width=width), horizon)] * (len(rows) < ANNEALING.most_rows)
    elif kind == "drop":
        del rows[picked]
    else:
        field = str(
            rng.choice(["step", "width", "share", "priority", "softness"], p=[0.4, 0.15, 0.1, 0.2, 0.15])
        )
        size = rng.standard_normal()
        for k, row in enumerate(rows):
            if k == picked or (kind == "signal" and row.signal == rows[picked].signal):
                rows[k] = _within(_nudged(row, field, size), horizon)
    distinct = {(row.signal, row.step, row.width): row for row in rows}
    changed = Thinning(tuple(distinct[key] for key in sorted(distinct)), active, pivots, hopeless, lead)
    return _changed(changed, horizon, rng) if rng.random() < 0.3 else changed


def _nudged(row: Row, field: str, size: float) -> Row:
    """`size` is standard normal."""

    def moved(steps: int, spread: float) -> int:
        return round(steps * math.exp(spread * size) + math.copysign(0.6, size))

    match field:
        case "step":
            return replace(row, step=moved(row.step, 0.25))
        case "width":
            return replace(row, width=moved(row.width, 0.5))
        case "share":
            return replace(row, share=row.share + 0.015 * size)
        case "priority":
            return replace(row, priority=row.priority * math.exp(1.5 * size))
    return replace(row, softness=row.softness * math.exp(2.5 * size))


def _within(row: Row, horizon: Horizon) -> Row:
    return replace(
        row,
        step=max(min(row.step, horizon.steps), horizon.firsts[row.signal]),
        width=max(min(row.width, horizon.steps), 1),
        # A command may need all of its range at rest.
        share=min(max(row.share, ANNEALING.least_share), 1.0) if row.signal >= horizon.problem.hard else 1.0,
        priority=min(max(row.priority, 1e-3), 1e3),
        softness=min(max(row.softness, LEAST_SOFTNESS), ANNEALING.most_softness),
    )
