import re
import tomllib
from dataclasses import replace

import control
import joblib
import numpy as np
import pytest
from rigs import drive
from scipy.optimize import lsq_linear

from rigloop.control import linear
from rigloop.control.ilqr import Cost, Optimiser
from rigloop.control.realisation import from_control
from rigloop.estimation.riccati import lqr
from rigloop.loop.task import Task
from rigloop.plants import builtin_plant, plant_from_equations
from rigloop.rig import example_folder, load_rig
from rigloop.system import load
from rigloop.system.linear import Linear
from rigloop.tasks.design import design, linearise, monte_carlo
from rigloop.tasks.discover import discover
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError


def example(name, **tables):
    return tomllib.loads((example_folder(name) / "rig.toml").read_text()) | tables


def ideal_rig(sensors, goal, limit=5.0):
    actuators = {"u": {"kind": "custom", "limit": limit}}
    return {
        "board": "native",
        "rate_hz": 100,
        "sensors": {name: {"kind": "custom"} for name in sensors},
        "actuators": actuators,
        "goal": goal,
    }


def closed_loop(controller, plant, seconds, offsets=0, gain=1):
    """The plant's outputs by name, from a plain loop."""
    ours, theirs, rows = controller.stepper(), plant.stepper(controller.dt_s), []
    read = [plant.state_names.index(name.replace("speed", "dangle")) for name in controller.input_names]
    for _ in range(round(seconds / controller.dt_s)):
        command = ours.step(theirs.state[read] + offsets)
        rows.append([*theirs.step(gain * command), command[0]])
    return dict(zip([*plant.output_names, "command"], np.array(rows).T, strict=True))


def retuned(controller, **values):
    return replace(controller, graph=controller.graph.with_values(values))


@pytest.fixture(scope="module")
def cartpole():
    return design("cartpole", example("cartpole"))


@pytest.mark.parametrize(
    ("plant", "rig", "angle"),
    [
        ("pendulum",) * 2 + ("theta",),
        ("double-pendulum",) * 2 + ("q1",),
        ("furuta-stepper", "furuta", "theta"),
    ],
)
def test_known_plants_swing_up(plant, rig, angle):
    controller = design(plant, example(rig), runs=64)
    run = closed_loop(controller, builtin_plant(plant), controller.info["design"]["seconds"])
    assert np.cos(run[angle][-100:]).max() < -0.999
    assert controller.info["design"]["monte_carlo"]["success"] > 0.95


def test_the_swing_up_keeps_within_the_limits_and_then_follows_a_set_point(cartpole):
    run = closed_loop(retuned(cartpole, setpoint=[0.2, np.pi]), builtin_plant("cartpole"), 8)
    assert np.abs(run["x"]).max() < 0.45
    assert np.abs(run["command"]).max() <= 10
    assert (run["x"][-1], np.cos(run["theta"][-1])) == pytest.approx((0.2, -1), abs=0.02)


def test_an_angle_a_turn_away_gives_the_same_commands(cartpole):
    plain, turned = (
        closed_loop(cartpole, builtin_plant("cartpole"), 4, [0, turn]) for turn in (0, -2 * np.pi)
    )
    np.testing.assert_allclose(turned["command"], plain["command"], atol=1e-6)


def test_dead_band_friction_and_delay_are_made_up_for():
    plant = builtin_plant("cartpole", {"dead_band": 1.5, "cart_dry_friction": 1.0})
    assert (
        design(plant, example("cartpole"), delay_s=0.05, uncertainty=0.01).info["design"]["monte_carlo"][
            "success"
        ]
        > 0.95
    )


def test_margins_agree_with_python_control():
    plant = control.ss(control.tf([40], [1, 7, 10, 0])).sample(0.01)
    none = np.zeros((1, 1))
    found = linear.margins(
        Linear(plant.A, plant.B, plant.C, plant.D, 0.01), Linear(none, none, none, -0.5 + none, 0.01), "u"
    )["u"]
    gain, phase_deg, distance, _, crossover_rad_s, _ = control.stability_margins(0.5 * plant, method="frd")
    expected = {
        "gain_low": 0,
        "gain_high": gain,
        "phase_deg": phase_deg,
        "delay_s": np.radians(phase_deg) / crossover_rad_s,
        "peak_sensitivity": 1 / distance,
    }
    assert found == pytest.approx(expected, rel=2e-3)


def test_the_stated_gain_margin_is_that_of_the_controller_that_runs():
    plant = plant_from_equations({"y": "v", "v": "20*y + 10*u"}, ["u"])
    controller = design(
        plant, ideal_rig("y", {"y": 0.0}, 1e3), delay_s=0, weights={"u": 1.0}, noise={"y": 1e-3}, runs=1
    )
    margin = controller.info["design"]["margins"]["u"]
    for edge, inside in ((margin["gain_low"], 1.05), (margin["gain_high"], 0.95)):
        for factor, is_stable in ((inside, True), (2 - inside, False)):
            assert (
                np.abs(closed_loop(controller, plant, 20, 1e-6, edge * factor)["y"]).max() < 1e-3
            ) == is_stable


def test_linear_models_go_to_and_from_python_control():
    ours = linearise("mass-spring-damper", 0.001).to_control()
    np.testing.assert_allclose(np.sort(np.log(ours.poles()) * 1000), np.sort(np.roots([1, 1, 20])), rtol=1e-4)
    theirs = control.tf([3], [1, 2, 5], inputs="u", outputs="y")
    steps = from_control(theirs, 0.01).simulate(np.ones((200, 1)))[:, 0]
    np.testing.assert_allclose(
        steps, control.step_response(theirs, np.arange(200) * 0.01).outputs, atol=1e-10
    )


@pytest.mark.parametrize(
    ("b", "c", "message"),
    [
        ([0, 1], [1, 1], "No actuator reaches the mode of state[0], with its pole at 9.53"),
        ([1, 1], [0, 1], "No sensor sees the mode of state[0]"),
    ],
)
def test_a_mode_out_of_reach_is_named(b, c, message):
    model = from_control(control.ss(np.diag([1.1, 0.5]), np.c_[b], [c], 0, 0.01, inputs="u", outputs="y"))
    with pytest.raises(CheckError, match=re.escape(message)):
        design(model, ideal_rig("y", {"y": 0.0}))


def test_a_riccati_root_that_does_not_stabilise_is_refused():
    one = np.eye(1)
    with pytest.raises(CheckError, match="Riccati"):
        lqr(one, one, 0 * one, one)  # the root is 0, which leaves the pole at 1


def test_ilqr_finds_the_optimum_of_a_bounded_linear_problem():
    rng, steps = np.random.default_rng(0), 30
    a, b, goal = (
        np.eye(3) + 0.05 * rng.normal(size=(3, 3)),
        0.1 * rng.normal(size=(3, 2)),
        np.array([1.5, -1.5, 0.8]),
    )
    cost = Cost(-np.ones(2), np.ones(2), np.zeros((0, 3)), np.zeros(0), np.zeros(0), 5 * np.eye(3), goal)
    _, inputs, value = Optimiser(lambda x, u: ops.constant(a) @ x + b @ u, 3, 2).optimise(
        cost, np.zeros(3), np.zeros((steps, 2))
    )
    reach = np.hstack([np.linalg.matrix_power(a, steps - 1 - k) @ b for k in range(steps)])
    best = lsq_linear(
        np.vstack([5 * reach, np.eye(2 * steps) / steps**0.5]),
        np.append(5 * goal, np.zeros(2 * steps)),
        (-1, 1),
    )
    assert np.abs(inputs).max() == 1
    assert value == pytest.approx(2 * best.cost, rel=5e-3)


@pytest.mark.parametrize("method", ["pid", "lqr"])
def test_a_speed_goal_is_held_on_a_weak_supply(method):
    controller = design("dc-motor", example("dc-motor"), method=method)
    speed = closed_loop(controller, builtin_plant("dc-motor"), 3, gain=0.8)["speed"]
    assert speed.max() < 55
    assert speed[-1] == pytest.approx(50, abs=0.05)


def test_a_saturated_pid_does_not_wind_up():
    controller = retuned(design("dc-motor", example("dc-motor"), method="pid"), setpoint=100)
    assert (
        100
        <= closed_loop(controller, builtin_plant("dc-motor", {"inertia_kg_m2": 8e-4}), 4)["speed"].max()
        < 104
    )


@pytest.mark.parametrize(
    ("numerator", "denominator"),
    [([-5], [0.5, 1]), ([20], [0.1, 1, 0]), ([100], [1, 1, 100]), ([10], [1, -2])],
)
def test_pid_suits_reversed_integrating_resonant_and_unstable_loops(numerator, denominator):
    model = from_control(control.tf(numerator, denominator, inputs="u", outputs="y"), 0.01)
    facts = design(model, ideal_rig("y", {"y": 1.0}), method="pid", runs=64).info["design"]
    assert facts["monte_carlo"]["success"] == 1
    assert facts["margins"]["u"]["peak_sensitivity"] < 2.05


def test_monte_carlo_sees_uncertainty_and_is_the_same_on_a_dask_cluster(cartpole):
    from distributed import Client

    alone = monte_carlo(cartpole, example("cartpole"), 600, uncertainty=0.25, jobs=1)
    assert 0.2 < alone.interval[0] < alone.rate < alone.interval[1] < 0.95
    assert np.abs(alone.worst["x"]).max() > 0.6 or np.cos(alone.worst["theta"][-50:]).max() > -0.99
    with (
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None),
        joblib.parallel_config(backend="dask"),
    ):
        spread = monte_carlo(cartpole, example("cartpole"), 600, uncertainty=0.25)
    assert spread.failures == alone.failures
    np.testing.assert_array_equal(spread.worst["x"], alone.worst["x"])


def test_a_limit_on_one_side_counts_in_monte_carlo(cartpole):
    """The swing-up takes the cart 0.35 m one way, and 0.05 m the other."""
    rates = []
    for limits in ([-np.inf, 0.3], [-0.3, np.inf]):
        rig = example("cartpole")
        rig["sensors"]["x"]["limits"] = limits
        rates.append(monte_carlo(cartpole, rig | {"design": {"tolerance": {"x": 0.1}}}, 8).rate)
    assert sorted(rates) == [0, 1]


def test_a_limit_on_one_side_does_not_make_every_error_tolerable():
    rig = ideal_rig("y", {"y": 1.0})
    rig["sensors"]["y"]["limits"] = [-np.inf, 2]
    assert Task.of(load_rig(rig)).tolerance("y") == 0.05


def test_a_duration_does_no_harm_where_the_start_is_the_goal():
    assert "manoeuvre_s" not in design("balancer", example("balancer"), duration_s=2, runs=1).info["design"]


def test_the_command_writes_a_controller_and_a_page(cli, tmp_path):
    files = ["-o", tmp_path / "c.rlm", "--report", tmp_path / "c.html"]
    result = cli(
        "design",
        "pendulum",
        "--rig",
        example_folder("pendulum"),
        "--set",
        "mass_kg=0.1",
        "--integral",
        *files,
    )
    assert (result["inputs"], result["outputs"], result["integrals"]) == (["theta"], ["torque"], 1)
    assert [node.name for node in load(tmp_path / "c.rlm").graph.tunables] == ["gain", "segment", "setpoint"]
    assert (tmp_path / "c.html").read_text().count("data:image/png") == 2


@pytest.mark.parametrize(
    ("model", "rig", "settings", "error", "message"),
    [
        ("pendulum", example("pendulum", goal={"theta": 1.5}), {}, CheckError, "its limit is 0.4"),
        ("cartpole", example("cartpole", goal={"theta": 2.0}), {}, CheckError, "cannot rest at the goal"),
        ("pendulum", example("pendulum"), {"duration_s": 0.3}, CheckError, "No way was found"),
        ("cartpole", example("cartpole"), {"uncertainty": 0.8}, CheckError, "not safe to use"),
        ("cartpole", example("cartpole"), {"method": "pid"}, UserError, "one goal and one actuator"),
        ("cartpole", example("cartpole", goal={}), {}, UserError, "[goal]"),
        ("cartpole", example("cartpole", design={"weight": {}}), {}, UserError, "weight"),
        ("cartpole", example("cartpole"), {"weights": {"thetta": 1}}, UserError, "Did you mean 'theta'"),
        ("double-pendulum", example("cartpole"), {}, UserError, "Pair them"),
        (
            from_control(control.tf(1, [1, 1], inputs="u", outputs="y"), 0.015),
            ideal_rig("y", {"y": 1.0}),
            {},
            UserError,
            "resample=100",
        ),
    ],
)
def test_what_cannot_be_designed_says_why(model, rig, settings, error, message):
    with pytest.raises(error, match=re.escape(message)):
        design(model, rig, **settings)


def test_a_model_from_a_small_swing_is_not_trusted_upright():
    log = drive(builtin_plant("pendulum", {"viscous_friction": 0.05}), [1.5e-3], [0.03], [0, 0], 0)[0]
    with pytest.raises(CheckError, match="theta was too little excited"):
        design(discover(log, "theta", "torque").model, example("pendulum"))
