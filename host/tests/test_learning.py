import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rigloop.control.learning.learner import Learner
from rigloop.control.learning.learnt import SmoothDynamics
from rigloop.control.learning.moment_matching import MomentMatching
from rigloop.control.learning.particles import Particles
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.task import Settings, Task
from rigloop.control.learning.trials import Trial
from rigloop.logs import read_log
from rigloop.plants import builtin_plant
from rigloop.rig import example_folder, load_rig
from rigloop.system import load
from rigloop.tasks.connect import connect
from rigloop.tasks.learn import learn
from rigloop_codegen.errors import UserError

QUICK = {"effort": 0.01, "trial_s": 1.0, "centres": 5}


def cartpole(**settings):
    rig = load_rig(example_folder("pilco-cartpole"))
    return Task.of(rig, Settings(**rig.table("learn") | settings), rig.sensor_channels)


def random_trial(task, rng, theta=0.0):
    plant = builtin_plant("cartpole", task.rig.simulation.parameters).system(task.dt_s, {"theta": theta})
    forces = rng.uniform(-5, 5, (task.trial_steps + 1, 1))
    columns = dict(zip(plant.output_names, plant.simulate(forces).T, strict=True))
    columns = {name: values + 0.001 * rng.normal(size=len(forces)) for name, values in columns.items()}
    return columns | {"force": forces[:, 0], "time": task.dt_s * np.arange(len(forces))}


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
    task = cartpole(**QUICK)
    log = random_trial(task, np.random.default_rng(0))
    serial, parallel = (
        learn(task.rig, trials=0, logs=log, settings=QUICK, restarts=1, jobs=jobs).plan.values
        for jobs in (1, 2)
    )
    assert_allclose(serial, parallel)


def test_nothing_after_a_fall_or_across_a_gap_is_learnt_from():
    task = cartpole(limits={"x": (-1, 1)})
    columns = dict.fromkeys([*task.names, "force"], np.zeros(7))
    log = read_log(
        columns | {"x": [0, 0.1, 0.2, 0.3, 1.5, 0.2, 0], "time": 0.05 * np.array([0, 1, 3, 4, 5, 6, 7])}
    )
    trial = Trial.of(task, log)
    assert trial.states[:, 0].tolist() == [0, 0.1, 0.2, 0.3]
    assert trial.is_whole.tolist() == [True, False, True]
    assert (trial.costs(task)[3:] == 1).all()


@pytest.mark.parametrize("policy", ["affine", "rbf"])
def test_matched_moments_agree_with_particles_and_their_gradient_descends(policy):
    task, rng = (
        cartpole(method="moments", policy=policy, horizon_s=0.4, centres=4, errors=()),
        np.random.default_rng(0),
    )
    trials = [Trial.of(task, read_log(random_trial(task, rng)))]
    dynamics, form = SmoothDynamics(task, trials, [None] * 4, rng), Policy(task)
    units, matched = form.units(trials[0].states), MomentMatching(form, dynamics)
    values = form.random(rng, trials[0].states) + 0.1 * units * rng.normal(size=units.size)
    sampled = Particles(form, dynamics, rng).predict(values)["cost"].mean(axis=0).sum()
    value, gradient = matched(values)
    assert value == pytest.approx(sampled, rel=0.01)
    step = 1e-4 * units * rng.normal(size=units.size)
    assert (matched(values + step)[0] - matched(values - step)[0]) / 2 == pytest.approx(
        gradient @ step, rel=0.01
    )
    assert matched(matched.descend(values, units, 0.1))[0] < value


def test_widely_spread_starts_are_named_and_the_data_kept_is_capped(caplog):
    task, rng = cartpole(**QUICK, max_samples=50), np.random.default_rng(0)
    learner = Learner(task)
    learner.trials = [
        Trial.of(task, read_log(random_trial(task, rng, theta))) for theta in np.linspace(-3, 3, 10)
    ]
    with caplog.at_level(logging.WARNING):
        assert np.isfinite(learner.plan(rng).values).all()
    assert "widely spread angles (theta)" in caplog.text
    assert len(SmoothDynamics(task, learner.trials, [None] * 4, rng).processes[0].points) == 50


def test_identical_rows_and_equal_centres_do_not_stop_the_search():
    task = cartpole(**QUICK)
    learner = Learner(task)
    learner.trials = [Trial(np.zeros((51, 4)), np.zeros((50, 1)), np.ones(50, bool), 2.5)]
    learner.tried = [np.zeros(learner.policy.controller().graph.parameter_values.size)]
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
