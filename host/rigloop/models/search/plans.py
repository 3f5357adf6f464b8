"""Which candidates to try, and in what order."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from rigloop.models.data import Data
from rigloop.models.families.discovered import suits_discovery
from rigloop.models.families.statespace import START_ROWS
from rigloop.models.lagged import columns, lagged_products, regress
from rigloop.models.search.candidate import Candidate, Recipe
from rigloop.models.search.tournament import SHORT_ROWS, Entry, Tournament
from rigloop.models.settings import Settings
from rigloop_codegen.operations import Array

ORDERS = (1, 2, 3, 4, 6, 8)
HIGH_ORDERS = (12, 16)  # for lightly damped structures
MOST_DELAY = 60
MOST_MASSES = 4
MOST_LINEAR_WEIGHTS = 4000
SCREENING_ROWS = 100_000
# For each round: its share of the time that is left, its rows and iterations, and how many go on.
HALVING = ((0.2, 5000, 20, 6), (0.3, 20_000, 50, 2), (0.65, 200_000, 80, 0))


def search_family(tournament: Tournament, kind: str, settings: Settings) -> None:
    """One family, beside a linear baseline. A linear family's size is searched where it is left open."""
    data, given = tournament.data, settings.given()
    recipes = [Recipe(kind, settings)]
    if kind in ("fir", "arx") and not {"history", "feedback"} & given.keys():
        sizes = [recipe.settings for recipe in _regressions(data, settings.delay or 0) if recipe.kind == kind]
        recipes = [Recipe(kind, replace(size, **given)) for size in sizes] or recipes  # type: ignore[arg-type]
    elif kind == "ss" and settings.order is None:
        recipes = []
        _search_orders(tournament, settings)
    tournament.round(
        [(recipe, None) for recipe in recipes], 0.55, rows=SCREENING_ROWS if len(recipes) > 1 else None
    )
    if kind not in ("fir", "arx") and tournament.candidates:
        baselines = [recipe for recipe in _regressions(data, 0) if (recipe.settings.history or 0) in (4, 16)]
        tournament.round([(recipe, None) for recipe in baselines], 0.1, rows=SCREENING_ROWS)


def _search_orders(tournament: Tournament, settings: Settings) -> None:
    """From the lowest order up, until two in a row fail to take the lead."""
    for i, order in enumerate(ORDERS):
        tournament.round([(Recipe("ss", replace(settings, order=order)), None)], 0.2, rows=SCREENING_ROWS)
        if tournament.candidates and tournament.ranking()[0].recipe.settings.order in ORDERS[: max(i - 1, 0)]:
            return


def search_all(tournament: Tournament, seed: int) -> None:
    """Cheap families first; then successive halving among nonlinear state-space models."""
    data, delay = tournament.data, estimate_delay(tournament.data)
    tournament.round([(recipe, None) for recipe in _regressions(data, delay)], 0.12, rows=SCREENING_ROWS)
    orders = ORDERS + HIGH_ORDERS * (data.rows > START_ROWS // 2)
    forms = product(orders, _delays(delay), (None, True) if data.is_smooth else (None,))
    recipes = [
        Recipe("ss", Settings(order=order, delay=lag, integrate=integrate))
        for order, lag, integrate in forms
        if 10 * order * (order + len(data.inputs)) <= max(data.rows, 200) and (order <= 4 or not integrate)
    ]
    linear = tournament.round([(recipe, None) for recipe in recipes], 0.12, rows=START_ROWS)
    if data.is_smooth and max(len(data.inputs), len(data.outputs)) <= MOST_MASSES:
        tournament.round([(Recipe("mechanical", Settings(delay=lag)), None) for lag in _delays(delay)], 0.08)
    if data.is_smooth and len(data.outputs) > 1 and suits_discovery(data):  # one joint is `mechanical`
        tournament.round([(Recipe("lagrangian"), None)], 0.1)
    # Networks over a window seldom lead on a long record of few channels, where state space needs the work.
    is_plain = data.rows > START_ROWS and len(data.inputs) + len(data.outputs) <= 2
    windowed = [(recipe, None) for recipe in _windowed(data, delay, seed)]
    tournament.round(windowed, 0.08 if is_plain else 0.2, rows=START_ROWS * 2)

    entries = _state_space_entries(linear, tournament.is_short, seed)
    if tournament.is_short:
        found = tournament.round(entries, 0.6)
        if found and found[0].score < 2 * tournament.ranking()[0].score:  # more voices for an ensemble
            start = dict(entries)[found[0].recipe]
            siblings = [recipe for recipe, other in entries if other is start]
            tournament.round([(recipe.reseeded(i), start) for i in (10, 20) for recipe in siblings], 0.6)
        return
    for share, rows, iterations, kept in HALVING:
        found = tournament.round(entries, share, rows=rows, iterations=iterations)
        hopeless = (30 if kept > 2 else 3) * tournament.ranking()[0].score
        entries = [(c.recipe, c) for c in found[:kept] if c.score < hopeless]


def estimate_delay(data: Data) -> int:
    """How many of the newest input rows a long ARX model does as well without."""
    tables = [np.hstack(piece) for piece in data.at_most(SCREENING_ROWS).scaled()]
    inputs, width = len(data.inputs), tables[0].shape[1]
    history = min(MOST_DELAY, data.rows // (10 * width), max(map(len, tables)) // 4, 600 // width)
    if history < 2:
        return 0
    covariance, _, count = lagged_products(tables, history + 1)
    targets, past = (
        np.arange(inputs, width),
        columns(range(1, min(history, 10) + 1), range(inputs, width), width),
    )

    def criterion(delay: int) -> float:  # Bayes's information criterion
        features: Array = np.concatenate([columns(range(delay, history + 1), range(inputs), width), past])
        explained = regress(covariance, features, targets) * covariance[np.ix_(targets, features)]
        left = np.maximum(covariance[targets, targets] - explained.sum(axis=1), 1e-12)
        return float(count * np.log(left).sum() + len(features) * len(targets) * np.log(count))

    delay = min(range(history + 1), key=criterion)
    return max(delay - 1, 0) if delay < history - 1 else 0  # a weak first response is easily missed


def _delays(delay: int) -> list[int | None]:
    """An estimate can be wrong, as a periodic input makes it, so no delay is tried as well."""
    return [None, delay] if delay > 1 else [None]


def _regressions(data: Data, delay: int) -> list[Recipe]:
    inputs, width = len(data.inputs), len(data.inputs) + len(data.outputs)
    most_weights = min(data.rows // 4, MOST_LINEAR_WEIGHTS)
    longest = max(len(u) for u, _ in data.pieces) // 3
    recipes = [Recipe("fir", Settings(history=0))]
    for rows in (1, 2, 4, 8, 16, 32, 64, 128):
        if rows * width <= most_weights and rows <= longest:
            size = Settings(history=rows, feedback=rows, penalty=1e-7 if rows > 8 else None)
            recipes += [Recipe("arx", replace(size, delay=lag)) for lag in _delays(delay * (rows < 32))]
    for rows in (4, 16, 64, 256, 1024):
        if rows * inputs <= most_weights and rows <= longest:
            recipes += [Recipe("fir", Settings(history=rows, penalty=ridge)) for ridge in (1e-5, 1e-2)]
    return recipes


def _windowed(data: Data, delay: int, seed: int) -> list[Recipe]:
    is_short, has_few_channels = data.rows < SHORT_ROWS, len(data.inputs) + len(data.outputs) <= 4
    net = Settings(iterations=1000 if is_short else None, seed=seed)
    shapes = [(4, (32, 32)), (4, (8,)), (16, (32, 32)), (0, (16, 16))]
    recipes = [Recipe("mlp", replace(net, history=rows, layers=widths)) for rows, widths in shapes]
    if has_few_channels:
        for lag, (rows, degree) in product(_delays(delay), [(2, 2), (2, 3), (3, 2)]):
            recipes.append(Recipe("narx", Settings(feedback=rows, delay=lag, degree=degree, iterations=15)))
    if has_few_channels and not is_short:
        recipes.append(Recipe("narx", Settings(feedback=3, delay=delay or None, iterations=25, seed=seed)))
    return recipes if is_short else [*recipes, Recipe("gru", Settings(seed=seed))]


def _state_space_entries(linear: list[Candidate], is_short: bool, seed: int) -> list[Entry]:
    """Hidden layers on the most promising linear models.

    A nonlinear model often needs more states than the linear one shows, and a short record allows fewer, so
    each order's best form takes part. A high order is costly, and must clearly beat the usual ones.
    """
    usual = min((c.score for c in linear if c.recipe.settings.order in ORDERS), default=0)
    by_order: dict[int | None, Candidate] = {}
    for candidate in linear:
        if candidate.recipe.settings.order in ORDERS or candidate.score < 0.7 * usual:
            by_order.setdefault(candidate.recipe.settings.order, candidate)
    integrating = [c for c in linear if c.recipe.settings.integrate][:2]
    starts = {id(c): c for c in [*by_order.values(), *integrating]}.values()
    layers = [("ramp", 8), ("tanh", 8), ("ramp", 4)] + [("cubic", 3), ("ramp", 14), ("mixed", 12)] * (
        not is_short
    )
    settings: dict[str, Any] = {"seed": seed, "iterations": 40 if is_short else None}
    return [
        (Recipe("nlss", replace(start.recipe.settings, layers=(width,), activation=kind, **settings)), start)
        for kind, width in layers
        for start in starts
    ]
