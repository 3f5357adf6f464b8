import logging
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rigloop.control.learning.learner import Learner
from rigloop.control.learning.learnt import PolynomialDynamics, SmoothDynamics
from rigloop.control.learning.moment_matching import MomentMatching
from rigloop.control.learning.particles import Particles
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.problem import Problem, Settings
from rigloop.control.learning.trials import Trial
from rigloop.logs import read_log
from rigloop.plants import builtin_plant
from rigloop.rig import example_folder, load_rig
from rigloop.system import load
from rigloop.tasks.connect import connect
from rigloop.tasks.learn import learn
from rigloop.tasks.trials import await_return
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph

PILCO = load_rig(example_folder("pilco-cartpole"))
QUICK = {"effort": 0.01, "trial_s": 1.0, "centres": 5}


def cartpole(**settings):
    return Problem.of(PILCO, Settings(**PILCO.table("learn") | settings))


@cache
def sampled_cartpole(theta):
    problem = cartpole()
    return builtin_plant("cartpole", PILCO.simulation.parameters).system(problem.dt_s, {"theta": theta})


def random_trial(problem, rng, theta=0.0):
    plant = sampled_cartpole(theta)
    forces = rng.uniform(-5, 5, (problem.trial_steps + 1, 1))
    columns = dict(zip(plant.output_names, plant.simulate(forces).T, strict=True))
    columns = {name: values + 0.001 * rng.normal(size=len(forces)) for name, values in columns.items()}
    return columns | {"force": forces[:, 0], "time": problem.dt_s * np.arange(len(forces))}


def test_the_cart_pole_swings_up_from_fifteen_seconds(cli, tmp_path):
    cli("init", tmp_path / "rig", "--example", "pilco-cartpole")
    policy, page = tmp_path / "policy.rlm", tmp_path / "page.html"
    result = cli(
        "learn", tmp_path / "rig", "--port", "sim:native", "--trials", 5, "-o", policy, "--report", page
    )
    assert (result["trials"], result["experience_s"]) == (5, 15)
    assert page.read_text().count("<img") == 4
    with connect(tmp_path / "rig", "sim:m4", controller=policy, seed=9) as device:
        x, theta = device.run(3).log.columns(["x", "theta"])[-20:].T
    assert np.abs(x).max() < 0.1
    assert np.cos(theta).max() < -np.cos(np.radians(10))


def test_a_policy_optimised_on_the_known_unicycle_keeps_it_up():
    rig = load_rig(example_folder("unicycle"))
    settings = {
        "start_std": rig.simulation.start_std,
        "noise": rig.simulation.noise,
        "effort": 0.3,
        "trial_s": 1.5,
    }
    policy = learn(rig, trials=0, model="unicycle", settings=settings).controller
    with connect(rig, "sim:native", controller=policy) as device:
        assert np.mean([device.run(1.5).ok for _ in range(20)]) >= 0.8
        assert not device.run(1.5, controller=False).ok


def test_the_unicycle_is_learnt_from_trials_alone():
    rig = load_rig(example_folder("unicycle"))
    result = learn(rig, "sim:native", trials=14, seed=1)
    with connect(rig, "sim:native", controller=result.controller, seed=9) as device:
        assert np.mean([device.run(2.5).ok for _ in range(300)]) >= 0.8


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_polynomial_dynamics_predict_a_fresh_trial(degree):
    problem, rng = cartpole(smooth=False, degree=degree, trial_s=1.0), np.random.default_rng(0)
    *trials, fresh = (Trial.of(problem, read_log(random_trial(problem, rng))) for _ in range(21))
    belief = PolynomialDynamics(problem, trials, rng).belief()
    dynamics = belief.dynamics
    x, action = ops.input("x", len(dynamics.states)), ops.input("action")
    noisy = Graph([x, action, dynamics.noise], {"next": dynamics.measure(dynamics.step(x, action), action)})
    step = Graph([x, action], {"next": noisy(x, action, 0 * x[: dynamics.noise.size])})
    rows = np.hstack([fresh.states[1:-1], np.zeros((19, 4)), fresh.actions[:-1], fresh.actions[1:]])
    predicted = Tape(step.with_values(belief.draw(rng, 100).mean(axis=0))).map(rows)
    errors, changes = predicted - fresh.states[2:], np.diff(fresh.states, axis=0)
    assert (errors.std(axis=0) < {1: 0.6, 2: 0.2, 3: 0.1}[degree] * changes.std(axis=0)).all()


def test_nearness_to_a_limit_counts_from_the_way_between_start_and_goal():
    rig = load_rig(example_folder("pilco-cartpole"))
    rig = rig.model_copy(update={"start": {"x": -0.9}, "goal": {"x": 0.5, "theta": np.pi}})
    task = Problem.of(rig, Settings(limits={"x": (-1, 1), "dx": (-np.inf, 2)})).task
    states = ([-0.9, 0, 0, 0], [0.2, -9, 0, 0], [-0.95, 0, 0, 0], [1, 0, 0, 0], [0, 1.5, 0, 0])
    assert_allclose([task.reach(ops.constant(s)).data[0] for s in states], [0, 0, 0.5, 1, 0.75], atol=1e-6)
    costs = [task.cost(ops.constant([0.5, 0, theta, 0])).data[0] for theta in (np.pi, -np.pi, 3 * np.pi, 0)]
    assert_allclose(costs, [0, 0, 0, 1 - np.exp(-2)], atol=1e-12)


def test_a_trial_without_a_step_is_followed_by_a_random_one():
    learner = Learner(cartpole())
    needs = []
    for steps in (1, 5, 0, 3):
        learner.trials.append(Trial(np.zeros((steps + 1, 4)), np.zeros((steps, 1)), np.ones(steps, bool), 1))
        needs.append(learner.needs_random_trial)
    assert needs == [True, False, True, False]


def test_the_next_trial_waits_until_the_rig_is_put_back():
    task, said = cartpole(limits={"x": (-1, 1)}).task, []
    with connect(PILCO, "sim:native") as device:
        device.notify, port = said.append, device.port
        port.hands_off = True
        port.push(x=0.9)
        port.after(5, lambda: port.push(x=-0.8))
        await_return(device, task, np.zeros(4))
        assert port.now_s() > 5 and "Put the rig back" in said[-1] and not device.is_running
        port.push(x=0.5)
        with pytest.raises(CheckError, match="not put back"):
            await_return(device, task, np.zeros(4))


def test_a_rig_without_speeds_or_with_too_many_terms_is_refused():
    with pytest.raises(UserError, match=r"speed = true to \[sensors.x\]"):
        learn(example_folder("cartpole"), "no such port")
    sensors = {f"s{i}": {"kind": "custom"} for i in range(23)}
    motor = {"u": {"kind": "custom", "limit": 1}}
    rig = load_rig({"board": "m4", "rate_hz": 20, "sensors": sensors, "actuators": motor, "goal": {"s0": 1}})
    with pytest.raises(UserError, match="2,925 terms"):
        Problem.of(rig, Settings(degree=3))


def test_a_crashed_run_resumes_and_a_finished_one_is_kept(tmp_path):
    def crash(text):
        if text.startswith("Trial 2"):
            raise KeyboardInterrupt

    def run(trials, **options):
        rig = example_folder("pilco-cartpole")
        return learn(rig, "sim:native", trials=trials, output=tmp_path / "p.rlm", settings=QUICK, **options)

    with pytest.raises(KeyboardInterrupt):
        run(3, notify=crash)
    first = {path: path.read_bytes() for path in (tmp_path / "p.trials").glob("trial-*")}
    assert run(3).experience_s == 3
    assert run(4, resume=True).folder.name == "p.trials"
    again = run(2)
    assert (again.folder.name, len(again.attempts)) == ("p.trials-2", 2)
    assert len(first) == 3 and all(path.read_bytes() == content for path, content in first.items())
    for path, content in first.items():  # the same seed gives the same trials
        assert (again.folder / path.name).read_bytes() == content
    assert load(tmp_path / "p.rlm").input_names == ["x", "dx", "theta", "dtheta"]


def test_logs_stand_in_for_random_trials_and_restarts_run_in_parallel():
    problem = cartpole(**QUICK)
    log = random_trial(problem, np.random.default_rng(0))
    serial, parallel = (
        learn(PILCO, trials=0, logs=log, settings=QUICK, restarts=1, jobs=jobs).plan.values for jobs in (1, 2)
    )
    assert_allclose(serial, parallel)


def test_nothing_after_a_fall_or_across_a_gap_is_learnt_from():
    problem = cartpole(limits={"x": (-1, 1)})
    columns = dict.fromkeys([*problem.task.names, "force"], np.zeros(7))
    log = read_log(
        columns | {"x": [0, 0.1, 0.2, 0.3, 1.5, 0.2, 0], "time": 0.05 * np.array([0, 1, 3, 4, 5, 6, 7])}
    )
    trial = Trial.of(problem, log)
    assert trial.states[:, 0].tolist() == [0, 0.1, 0.2, 0.3]
    assert trial.is_whole.tolist() == [True, False, True]
    assert (trial.costs(problem)[3:] == 1).all()


@pytest.mark.parametrize("policy", ["affine", "rbf"])
def test_matched_moments_agree_with_particles_and_their_gradient_descends(policy):
    problem, rng = (
        cartpole(method="moments", policy=policy, horizon_s=0.4, centres=4, errors=()),
        np.random.default_rng(0),
    )
    trials = [Trial.of(problem, read_log(random_trial(problem, rng)))]
    dynamics, form = SmoothDynamics(problem, trials, [None] * 4, rng), Policy(problem)
    units, matched = form.units(trials[0].states), MomentMatching(form, dynamics)
    values = form.random(rng, trials[0].states) + 0.1 * units * rng.normal(size=units.size)
    sampled = Particles(form, dynamics.belief(), rng).predict(values)["cost"].mean(axis=0).sum()
    value, gradient = matched(values)
    assert value == pytest.approx(sampled, rel=0.01)
    step = 1e-4 * units * rng.normal(size=units.size)
    assert (matched(values + step)[0] - matched(values - step)[0]) / 2 == pytest.approx(
        gradient @ step, rel=0.01
    )
    assert matched(matched.descend(values, units, 0.1))[0] < value


def test_widely_spread_starts_are_named_and_the_data_kept_is_capped(caplog):
    problem, rng = cartpole(**QUICK, max_samples=50), np.random.default_rng(0)
    learner = Learner(problem)
    learner.trials = [
        Trial.of(problem, read_log(random_trial(problem, rng, theta))) for theta in np.linspace(-3, 3, 10)
    ]
    with caplog.at_level(logging.WARNING):
        assert np.isfinite(learner.plan(rng).values).all()
    assert "widely spread angles (theta)" in caplog.text
    assert len(SmoothDynamics(problem, learner.trials, [None] * 4, rng).processes[0].points) == 50


@pytest.mark.parametrize("smooth", [True, False])
def test_identical_rows_and_equal_centres_do_not_stop_the_search(smooth):
    problem = cartpole(**QUICK, smooth=smooth)
    learner = Learner(problem)
    learner.trials = [Trial(np.zeros((51, 4)), np.zeros((50, 1)), np.ones(50, bool), 2.5)]
    learner.found = [np.zeros(learner.policy.controller().graph.parameter_values.size)]
    assert np.isfinite(learner.plan(np.random.default_rng(0)).values).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"errors": ["thetaa"]}, "thetaa"),
        ({"errors": ["x +"]}, "not a SymPy"),
        ({"polcy": "rbf"}, "'policy'"),
        ({"ignore": ["z"]}, "'z'"),
    ],
)
def test_a_mistake_in_the_settings_is_named_before_any_trial(settings, message):
    with pytest.raises(UserError, match=message):
        learn(example_folder("pilco-cartpole"), "no such port", settings=settings)
