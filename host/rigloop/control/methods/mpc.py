"""MPC: one search for the QP, and then controllers that keep further and further from the constraints."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rigloop.boards import timing
from rigloop.boards.board import Board, find_board
from rigloop.control.candidate import Candidate, LinearLoop
from rigloop.control.manoeuvre import Manoeuvre, manoeuvres
from rigloop.control.mpc.bounds import bounds_of, problem_of
from rigloop.control.mpc.graph import Predictive
from rigloop.control.mpc.offset_free import offset_free
from rigloop.control.mpc.rows import UNCONSTRAINED, Horizon
from rigloop.control.mpc.scenarios import doubt_of, starts_of
from rigloop.control.mpc.search import Budget, search
from rigloop.control.mpc.trials import Trials
from rigloop.control.regulator import Feedback, design_regulator
from rigloop.control.setup import Setup
from rigloop_codegen.errors import CheckError
from rigloop_codegen.graph import Graph

MARGINS = (0.06, 0.11, 0.18, 0.28)  # of the room to a constraint, left for pushes and errors in the model
LEAD_POWER = 3  # at the widest margin the set-point leads by under half as much
MANOEUVRE_MARGIN = 0.1
FAR_TURNS = 0.125  # from the goal, where a linear model no longer holds
LEAST_FLASH_BYTES = 500  # for the QP; the estimates are generous, and the built firmware is measured
LEAST_RAM_BYTES = 150


def candidates(setup: Setup, seed: int) -> Iterator[Candidate]:
    plain = design_regulator(replace(setup, settings=setup.settings.model_copy(update={"integral": False})))
    plant = offset_free(setup, plain)
    bounds = bounds_of(setup, plant)
    plans = _plans(setup, plain.feedback, seed) if _needs_manoeuvre(setup) else iter([])
    plan = next(plans, None)
    margin = MANOEUVRE_MARGIN if plan else MARGINS[0]
    problem = problem_of(setup, plant, bounds, margin)
    horizon = Horizon(problem)
    design = Predictive(setup, plant, horizon, UNCONSTRAINED, plan)
    board = find_board(setup.task.board, "any")
    budget = _budget(design, board)

    trials = Trials(
        horizon, starts_of(setup, plant, problem, not plan, seed), doubt_of(setup, plant, problem), seed
    )
    found = search(trials, budget, seed)
    design = replace(design, thinning=found.thinning)
    facts = {
        "bounded": sorted({bound.name for bound in bounds}),
        "margin": margin,
        "search": {"runs": len(trials), "missed": found.missed_runs, "excess_cost": found.mean_excess},
    }
    travel_s = trials.steps * setup.dt_s * (setup.must_travel and not plan)
    yield _candidate(design, board, facts, travel_s)
    if plan:
        yield from (_candidate(replace(design, manoeuvre=each), board, facts, travel_s) for each in plans)
    elif bounds:
        for wider in MARGINS[1:]:
            narrowed = Horizon(problem_of(setup, plant, bounds, wider), horizon.steps)
            shrunk = (1 - wider) / (1 - margin)
            # A gentler pursuit of the set-point helps where a margin does not: the QP then has less to undo.
            lead = found.thinning.lead * shrunk**LEAD_POWER
            thinning = replace(found.thinning, hopeless=found.thinning.hopeless / shrunk, lead=lead)
            tighter = replace(design, horizon=narrowed, thinning=thinning)
            yield _candidate(tighter, board, facts | {"margin": wider}, travel_s / shrunk**2)


def _needs_manoeuvre(setup: Setup) -> bool:
    """A swing-up, or a move whose duration is given."""
    ways = zip(setup.dynamics.states, setup.start - setup.goal, strict=True)
    turns = [abs(way) / each.turn for each, way in ways if each.turn]
    is_far = any(min(each % 1, -each % 1) > FAR_TURNS for each in turns)
    is_unstable = np.abs(np.linalg.eigvals(setup.linear.a)).max() > 1 + 1e-4
    return setup.must_travel and bool(setup.settings.duration_s or (is_far and is_unstable))


def _plans(setup: Setup, feedback: Feedback, seed: int) -> Iterator[Manoeuvre]:
    """Within those constraints on sensors that hold at the start."""
    task = setup.task
    within = {}
    for sensor in task.sensors:
        low, high = task.envelope.get(sensor.name, (-math.inf, math.inf))
        if low <= task.start.get(sensor.name, 0.0) <= high:
            within[sensor.name] = (max(low, sensor.low), min(high, sensor.high))
    plan = None
    for plan in manoeuvres(replace(setup, task=replace(task, constraints=within)), feedback, seed):
        yield plan
    if plan is None:
        raise CheckError(
            "No way was found from [start] to [goal] within the rig's limits and constraints. It needs a "
            "stronger actuator or more room, or another --duration."
        )


def _budget(bare: Predictive, board: Board) -> Budget:
    """What the rest of the controller and the firmware leave."""
    graph = bare.graph()
    _check_tick(graph, board, bare.setup)
    spare_s = timing.TICK_SHARE * bare.setup.task.tick_s - timing.tick_s(graph, board)
    operations = spare_s / operation_s if (operation_s := timing.operation_s(board)) else math.inf
    return Budget(
        max(operations, 0) + bare.horizon.operations(UNCONSTRAINED),
        max((board.flash_bytes or math.inf) - timing.flash_bytes(graph), LEAST_FLASH_BYTES),
        max((board.ram_bytes or math.inf) - timing.ram_bytes(graph), LEAST_RAM_BYTES),
    )


def _check_tick(graph: Graph, board: Board, setup: Setup) -> None:
    tick_s = timing.tick_s(graph, board)
    if tick_s > setup.task.tick_s:
        raise CheckError(
            f"With MPC a tick may take {1e3 * tick_s:.3g} ms on the {board.name}, and the rig's rate leaves "
            f"{1e3 * setup.task.tick_s:.3g} ms. Lower rate_hz, or use a faster board."
        )


def _candidate(design: Predictive, board: Board, facts: dict[str, object], travel_s: float) -> Candidate:
    setup = design.setup
    graph = design.graph()
    _check_tick(graph, board, setup)
    shape = design.horizon.shape(design.thinning)
    ahead = [min(row.step + row.width - 1, design.horizon.steps) for row in design.thinning.rows]
    own = {
        "horizon_s": max(ahead, default=0) * setup.dt_s,
        "rows": shape.rows,
        "most_active": shape.most_active,
        "pivots": shape.pivots,
        "board": board.name,
        "most_operations": timing.operations(graph),
        "worst_step_s": timing.operations(graph) * timing.operation_s(board) or None,
    }
    return Candidate(
        graph,
        setup.task.names,
        "MPC with an observer" + " of loads" * (setup.settings.integral is not False),
        LinearLoop(setup.linear, design.plant.regulator.linear),
        design.manoeuvre.samples * setup.dt_s if design.manoeuvre else 0.0,
        {"mpc": own | facts},
        travel_s=travel_s,
    )
