import tomllib
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.optimize import nnls

import rigloop
from rigloop.control.mpc import scenarios, search
from rigloop.control.mpc.law import commands_of
from rigloop.control.mpc.problem import Problem
from rigloop.control.mpc.rows import Horizon
from rigloop.control.mpc.trials import Doubt, Trials
from rigloop.loop.envelope import breaches
from rigloop.loop.task import Task
from rigloop.plants import builtin_plant, plant_from_equations
from rigloop.rig import example_folder
from rigloop.system import Channel
from rigloop.tasks.verify import measure_c
from rigloop_codegen import ops
from rigloop_codegen.backends.c import generate_c
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph

ACCELERATION = "(top_speed*duty - v)/0.1"
RATES = {"x": "v", "v": ACCELERATION, "sway": "w", "w": f"-(9.81*sin(sway) + {ACCELERATION}*cos(sway))/rope"}
KEPT = {"constraints": {"sway": (-0.05, 0.05), "v": (-np.inf, 0.25)}, "rate_limits": {"duty": 2.0}}


@pytest.fixture(scope="module", autouse=True)
def quick_search():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "ANNEALING", replace(search.ANNEALING, tries=900))
        patch.setattr(scenarios, "SCENARIOS", replace(scenarios.SCENARIOS, runs=96))
        yield


def gantry_plant():
    return plant_from_equations(RATES, inputs=["duty"], parameters={"top_speed": 1.0, "rope": 0.5})


def gantry_rig(**design):
    return {
        "board": "uno",
        "rate_hz": 50,
        "sensors": {
            "x": {"kind": "encoder", "pins": [2, 4], "scale": 1e-4, "limits": [-0.6, 0.6]},
            "sway": {"kind": "encoder", "pins": [3, 7], "scale": 1e-3, "limits": [-0.8, 0.8]},
        },
        "actuators": {"duty": {"kind": "hbridge", "pins": [9, 8], "limit": 1}},
        "goal": {"x": 0.35, "sway": 0.0},
        "design": design,
    }


def cartpole_rig():
    return tomllib.loads((example_folder("cartpole") / "rig.toml").read_text())


def run(controller, plant, seconds, *, load=0.0, offsets=0.0, late=0, push=None):
    """The plant's states and the command by name, from a plain loop. A push comes after a second."""
    ours, theirs = controller.stepper(), plant.stepper(controller.dt_s)
    read = [plant.state_names.index(name) for name in controller.input_names]
    commands, rows = [np.zeros(1)] * late, []
    if push is not None:
        theirs.state[1] = np.pi
    for step in range(round(seconds / controller.dt_s)):
        if push is not None and step == round(1 / controller.dt_s):
            theirs.state[:4] += push
        commands.append(ours.step(theirs.state[read] + offsets))
        rows.append([*theirs.state[:4], *commands[-1]])
        theirs.step(commands[-1 - late] + load)
    return dict(zip([*plant.state_names[:4], "command"], np.array(rows).T, strict=True))


def towards(controller, *setpoint):
    return replace(controller, graph=controller.graph.with_values({"setpoint": setpoint}))


@pytest.fixture(scope="module")
def gantry():
    return rigloop.design(gantry_plant(), gantry_rig(**KEPT, delay_s=0.04), runs=64)


def test_a_few_rows_do_as_well_as_the_exact_programme_on_fresh_starts():
    a, b, steps = np.array([[1, 0.1], [0, 1]]), np.array([[0.01], [0.2]]), 15
    errors = np.diag([3, 0.3, 0.3])
    horizon = Horizon(Problem.regulating(a, b, errors, np.array([[0, 1.0]])), steps)
    tuning, fresh = np.split(np.random.default_rng(0).uniform(-1, 1, (406, 2)) * [2.5, 0.9], [400])
    thinning = search.search(Trials(horizon, tuning, Doubt(), 0), search.Budget(), 0).thinning
    x = ops.input("x", 2)
    commands, _ = commands_of(horizon.problem, x, horizon.tables(thinning), horizon.shape(thinning))
    ours = Stepper(Graph([x], {"u": ops.clip(commands, -1, 1)}))

    # The condensed programme as one of least distance, which non-negative least squares solves.
    points = [np.eye(2, 2 + steps)]
    for k in range(steps):
        points.append(a @ points[-1] + b @ np.eye(1, 2 + steps, 2 + k))
    moves = np.eye(steps, 2 + steps, 2)
    final = solve_discrete_are(a, b, errors[:2, :2] ** 2, errors[2:, 2:] ** 2)
    terms = np.vstack([*(errors[:2, :2] @ each for each in points[:-1]), errors[2, 2] * moves])
    cost = terms.T @ terms + points[-1].T @ final @ points[-1]
    rows = np.vstack([moves, [each[1] for each in points[1:]]])
    rows = np.vstack([rows, -rows])
    root = np.linalg.inv(np.linalg.cholesky(cost[2:, 2:])).T

    def exact(state):
        unconstrained = -np.linalg.solve(cost[2:, 2:], cost[2:, :2] @ state)
        matrix = np.vstack([-(rows[:, 2:] @ root).T, rows @ np.append(state, unconstrained) - 1])
        rest = matrix @ nnls(matrix, np.eye(steps + 1)[-1])[0] - np.eye(steps + 1)[-1]
        return (unconstrained - root @ rest[:-1] / rest[-1])[:1]

    def closed(law, state):
        path = []
        for _ in range(60):
            path.append(np.append(state, law(state)))
            state = np.hstack([a, b]) @ path[-1]
        return np.sum((path @ errors) ** 2), np.abs(np.array(path)[:, 1]).max()

    (costs, speeds), (best, _) = (np.transpose([closed(law, x) for x in fresh]) for law in (ours.step, exact))
    assert len(thinning.rows) < steps
    assert np.mean(costs / best) == pytest.approx(1, abs=0.01)
    assert 0.95 < speeds.max() < 1.01


@pytest.mark.parametrize("place", [0.35, -0.4])
def test_it_keeps_a_sensed_and_a_hidden_constraint_and_a_rate_behind_a_delay(gantry, place):
    found = run(towards(gantry, place, 0), gantry_plant(), 12, late=2)
    assert 0.03 < np.abs(found["sway"]).max() < 0.05
    assert found["v"].max() < 0.25
    assert np.abs(np.diff(found["command"], prepend=0)).max() < 2.0 * 0.02 + 1e-9
    assert found["x"][-1] == pytest.approx(place, abs=1e-3)


def test_a_load_and_a_sensor_that_is_off_leave_no_offset(gantry):
    found = run(gantry, gantry_plant(), 30, load=0.05, offsets=[0, 0.01], late=2)
    assert found["x"][-1] == pytest.approx(0.35, abs=1e-4)


def test_a_set_point_past_a_limit_stops_short_of_it(gantry):
    found = run(towards(gantry, 50, 0), gantry_plant(), 12, late=2)
    assert 0.45 < found["x"][-1] <= found["x"].max() < 0.6
    assert np.abs(found["sway"]).max() < 0.05


def test_the_reported_time_bounds_the_longest_step_on_an_uno(gantry):
    wild = np.random.default_rng(0).normal(size=(60, 2)) * [0.2, 0.05]
    files = generate_c(gantry.graph, gantry.inputs, gantry.outputs)
    outputs, measured = measure_c(files, "uno", wild, 1)
    np.testing.assert_allclose(outputs, gantry.simulate(wild), atol=1e-3)
    bound_s = gantry.info["design"]["mpc"]["worst_step_s"]
    assert bound_s / 3 < measured.step_s < bound_s


def test_a_tick_that_is_too_short_is_refused():
    slow = gantry_rig(constraints={"sway": (-0.05, 0.05)}) | {"rate_hz": 600}
    with pytest.raises(CheckError, match="Lower rate_hz"):
        rigloop.design(gantry_plant(), slow)


def test_every_verdict_fails_a_controller_that_breaks_a_constraint(gantry):
    with pytest.raises(CheckError, match=r"does not keep its constraints.*sway breaks"):
        rigloop.design(gantry_plant(), gantry_rig(constraints={"sway": (-0.02, 0.02)}), method="lqr", runs=8)
    for design, cause in (
        ({"constraints": {"sway": (-0.02, 0.02)}}, "sway breaks its constraint"),
        ({"constraints": {"v": (-np.inf, 0.1)}}, "v breaks its constraint"),
        ({"rate_limits": {"duty": 0.3}}, "duty breaks its rate limit"),
    ):
        assert rigloop.monte_carlo(gantry, gantry_rig(**design), 8).failures == {cause: 8}
        with pytest.raises(CheckError, match=f"FAIL  start 1: {cause}"):
            rigloop.hil(gantry_rig(**design), gantry, port="sim:native", starts=1, seconds=5)
    assert rigloop.hil(gantry_rig(**KEPT), gantry, port="sim:native", starts=1, seconds=5).passed


def test_it_takes_over_after_a_swing_up():
    controller = rigloop.design("cartpole", cartpole_rig(), constraints={"x": (-0.35, 0.35)}, runs=64)
    found = run(towards(controller, 0.5, np.pi), builtin_plant("cartpole"), 10)
    assert np.cos(found["theta"][-100:]).max() < -0.999
    assert 0.25 < found["x"][-1] <= np.abs(found["x"]).max() < 0.35


def test_it_gives_up_the_rail_and_not_the_pole():
    rig = cartpole_rig()
    rig["start"] = rig["goal"]
    plant = builtin_plant("cartpole")
    controllers = [
        rigloop.design(plant, rig, constraints=each, runs=8) for each in ({"x": (-0.2, 0.2)}, None)
    ]
    runs = [
        [run(each, plant, 4, push=[0, 0, v, 0]) for v in np.geomspace(0.4, 4, 12)] for each in controllers
    ]
    is_up = np.array([[np.cos(each["theta"]).max() < 0 for each in own] for own in runs])
    is_on_rail = np.array([[np.abs(each["x"]).max() < 0.202 for each in own] for own in runs])
    assert is_on_rail[0].sum() >= is_on_rail[1].sum()
    assert is_up[0].sum() >= is_up[1].sum() > is_on_rail[0].sum()


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"constraints": {"swy": (-1, 1)}}, "Did you mean 'sway'"),
        ({"constraints": {"x": (-0.1, 0.2)}}, "At the goal x is 0.35"),
        ({"constraints": {"duty": (0.2, 0.4)}}, "At the goal duty is"),
        ({"constraints": {"x": (1, -1)}}, "constraints"),
        ({"rate_limits": {"x": 1}}, "no actuator"),
    ],
)
def test_a_mistake_is_named(design, message):
    with pytest.raises(UserError, match=message):
        rigloop.design(gantry_plant(), gantry_rig(**design))


def test_a_constraint_counts_from_when_it_is_entered_and_a_turn_away():
    task = Task((Channel("q", turn=360),), (), 1, {}, {"q": 180}, envelope={"q": (170, 190)})
    runs = [
        [0, 100, 175, 185],
        [0, -100, -175, -185],
        [0, 175, 195, 180],
        [0, 0, 0, 0],
        [180, np.nan, 180, 180],
    ]
    (excess,) = breaches(task, {"q": np.array(runs)}, np.arange(4.0), 1).values()
    assert (excess > 0).tolist() == [False, False, True, True, True]


def test_a_lost_row_is_no_jump_of_a_command():
    task = Task((), (Channel("u"),), 1, {}, {}, rate_limits={"u": 1})
    (excess,) = breaches(task, {"u": np.array([[0, 1, 3], [0, 2, 3]])}, np.array([0.0, 1, 3]), 1).values()
    assert excess.tolist() == [0, 1]
