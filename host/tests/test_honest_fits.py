"""What `fit` and `show` say of a model, against plants with known answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import cont2discrete, lfilter

import rigloop
from rigloop import CheckError
from rigloop.models.ensemble import median_of
from rigloop.models.wrapping import turn_of
from rigloop.system.error_bound import ErrorBound
from rigloop.system.linear import Linear

DT_S = 0.01
RIG = """
board = "uno"
rate_hz = 100
sensors.y = { kind = "encoder", pins = [2, 4], scale = 0.001 }
actuators.u = { kind = "hbridge", pins = [9, 8], limit = 5 }
design.tolerance.y = 0.03
design.noise.y = 0.002
"""


def steps(seed, rows=3000, hold=25):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, rows // hold), hold)


def table(u, y):
    return pd.DataFrame({"time": DT_S * np.arange(len(u)), "u": u, "y": y})


def answer(top, bottom, u, noise=0.002):
    b, a, _ = cont2discrete((top, bottom), DT_S)
    return lfilter(b[0], a, u) + np.random.default_rng(7).normal(0, noise, len(u))


def swung(seed):
    """A lightly damped pendulum, whose swings are too wide for a linear model."""
    u = 6 * steps(seed, 4000)
    angle = speed = 0.0
    angles = []
    for torque in u:
        angles.append(angle)
        speed += DT_S * (torque - 40 * np.sin(angle) - 0.126 * speed - 0.15 * np.sign(speed))
        angle += DT_S * speed
    return table(u, angles)


def fit_percents(model, log):
    """As `fit` gave it, and as `compare` does on the log."""
    (compared,) = rigloop.compare(model, log, warmup=50)["models"].values()
    return model.info["scores"]["outputs"]["y"]["fit_percent"], compared["free_run"]["y"]["fit_percent"]


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_score_is_no_better_than_one_free_run_over_the_log(seed):
    scored, compared = fit_percents(rigloop.fit(swung(seed), "u", "y", "ss"), swung(seed))
    assert scored < compared + 5


def test_an_integrator_is_not_called_unstable():
    model = rigloop.fit(table(steps(0), answer([50], [1, 10, 0], steps(0))), "u", "y", "ss", order=2)
    assert model.info["bounded"]
    assert not model.info["warnings"]


@pytest.mark.parametrize("family", ["auto", "arx", "armax"])
def test_a_model_no_better_than_the_mean_is_a_failure(tmp_path, family):
    noise = np.random.default_rng(1).normal(size=3000)
    with pytest.raises(CheckError, match="no better than the mean"):
        rigloop.fit(table(steps(0), noise), "u", "y", family, budget=1, output=tmp_path / "m.rlm")
    assert not (tmp_path / "m.rlm").exists()


@pytest.mark.parametrize("turn", [2 * np.pi, 360, 4096, 2400])
def test_a_wrapped_output_gives_the_clean_result(turn):
    u = steps(0, hold=100)
    y = turn * answer([40], [1, 10, 0], u, 1e-4)
    clean, wrapped = (rigloop.fit(table(u, each), "u", "y", "ss", order=2) for each in (y, y % turn))
    assert np.diff(wrapped.simulate(u[:, None]), axis=0) == pytest.approx(
        np.diff(clean.simulate(u[:, None]), axis=0), abs=1e-3 * turn
    )
    (fresh,) = rigloop.compare(wrapped, table(u, y % turn), warmup=50)["models"].values()
    assert fresh["free_run"]["y"]["fit_percent"] > 99


def test_a_switch_does_not_wrap():
    assert turn_of([1023.0 * (steps(0) > 0)]) == 0
    assert turn_of([lfilter([0.8], [1, -0.2], np.sign(steps(0)))]) == 0


@pytest.mark.parametrize("options", [{"model": "ss", "order": 2, "delay": 12}, {"model": "armax"}])
def test_show_gives_poles_zeros_gain_and_delay(tmp_path, options):
    u = np.append(np.zeros(20), steps(3))
    y = answer([-20, 200], [1, 4, 100], np.append(np.zeros(12), u[:-12]))
    model = rigloop.fit(table(u, y), "u", "y", **options, report=tmp_path / "m.html")
    linear = rigloop.show(model)["linear"]
    assert linear["poles"][0] == pytest.approx([-2, 96**0.5], rel=0.01)
    assert linear["zeros"][0] == pytest.approx([10, 0], rel=0.05)
    assert linear["gain"] == [[pytest.approx(2, rel=0.01)]]
    assert linear["delay_s"] == pytest.approx(0.12, abs=1.1 * DT_S)
    a, b, c, d = (np.array(linear[name]) for name in "abcd")
    assert c @ np.linalg.solve(np.eye(len(a)) - a, b) + d == pytest.approx(2, rel=0.01)
    assert "models that the logs allow" in (tmp_path / "m.html").read_text()


@pytest.mark.parametrize("seed", range(5))
def test_a_reduced_model_keeps_its_response(seed):
    rng = np.random.default_rng(seed)
    poles = np.append(rng.uniform(0.5, 0.99, 8), rng.choice([1.0, 1.02, 0.9]))
    basis = rng.normal(size=(9, 9))
    a = basis @ np.diag(poles) @ np.linalg.inv(basis)
    whole = Linear(a, rng.normal(size=(9, 1)), rng.normal(size=(1, 9)), np.zeros((1, 1)), 1.0)
    small = whole.reduced(1e-4, 9, np.ones(1), np.ones(1))
    assert len(small.a) < 9
    assert small.response() == pytest.approx(whole.response(), abs=1e-2 * np.abs(whole.response()[200]).max())


def test_the_error_bound_finds_the_band_that_is_wrong():
    signal = np.random.default_rng(0).normal(size=(8000, 1))
    lines = np.fft.rfft(signal, axis=0)
    lines[np.fft.rfftfreq(8000, DT_S) < 20] = 0
    bound = ErrorBound.of(signal, 0.02 * signal + 0.5 * np.fft.irfft(lines, axis=0), DT_S)
    assert bound.shares[-1] > 5 * ErrorBound.of(signal, 0.02 * signal, DT_S).shares[-1]


@pytest.mark.parametrize("options", [{"model": "narx", "degree": 2}, {"model": "fir", "history": 200}])
def test_a_large_black_box_is_reduced_and_holds_the_true_plant(tmp_path, options):
    (tmp_path / "rig.toml").write_text(RIG + "goal.y = 0.5")
    model = rigloop.fit(table(steps(0), answer([60], [1, 14, 40], steps(0))), "u", "y", **options)
    model.save(tmp_path / "m.rlm")
    step = rigloop.design(tmp_path / "m.rlm", tmp_path).stepper().step
    u = [0.0]
    for _ in range(400):
        y = answer([60], [1, 14, 40], np.append(u, 0), 0)[-1]
        u.append(float(np.clip(step([y])[0], -5, 5)))
    assert y == pytest.approx(0.5, abs=0.01)


def test_a_poor_fit_lowers_the_verdict(tmp_path):
    """The same controller, against the same model with and without its error bound."""
    (tmp_path / "rig.toml").write_text(RIG + "goal.y = 0.5")
    model = rigloop.fit(table(steps(0), answer([60], [1, 14, 40], steps(0))), "u", "y", "ss", order=2)
    controller = rigloop.design(model, tmp_path)
    doubtful = replace(model.error_bound, shares=np.full(len(model.error_bound.shares), 3.0))
    design = replace(
        controller.design, recurrence=replace(controller.design.recurrence, error_bound=doubtful)
    )
    assert controller.info["design"]["monte_carlo"]["success"] > 0.95
    assert rigloop.monte_carlo(replace(controller, design=design), tmp_path, 128).rate < 0.8


def test_a_network_is_not_trusted_far_beyond_its_log(tmp_path):
    (tmp_path / "rig.toml").write_text(RIG + "goal.y = 4.0")
    u = 0.3 * steps(0)
    model = rigloop.fit(table(u, answer([60], [1, 14, 40], u)), "u", "y", "nlss", order=2, iterations=5)
    with pytest.raises(CheckError, match="too little excited"):
        rigloop.design(model, tmp_path)


def test_a_stage_logged_under_feedback_runs_true_in_open_loop():
    def stage(force_at, rows):
        position = speed = 0.0
        log = []
        for k in range(rows):
            force = force_at(k, position, speed)
            log.append([force, position])
            for _ in range(10):
                speed += DT_S / 10 * (force - 2 * speed - 0.3 * np.tanh(speed / 2e-3))
                position += DT_S / 10 * speed
        return table(*np.transpose(log))

    targets = lfilter([0.02], [1, -0.98], steps(0, 4000, 200))
    logged = stage(lambda k, position, speed: 40 * (targets[k] - position) - 8 * speed, 4000)
    model = rigloop.fit(logged, "u", "y", "mechanical")
    assert "spring" not in model.info["summary"]
    assert rigloop.show(model)["linear"]["poles"][1] == pytest.approx([-2, 0], rel=0.1)
    pushes = 2 * steps(1, 1000, 50)
    assert fit_percents(model, stage(lambda k, position, speed: pushes[k], 1000))[1] > 95


def test_a_mechanical_model_finds_gravity_and_the_actuators_lag():
    def arm(seed):
        u = 0.45 + 0.15 * steps(seed, hold=100)
        angle = speed = rotor = 0.0
        angles = []
        for command in u:
            angles.append(angle)
            rotor += DT_S * (command - rotor) / 0.1
            speed += DT_S * (50 * rotor**2 - 30 * np.sin(angle) - 1.5 * speed)
            angle += DT_S * speed
        return table(u, np.degrees(angles) + np.random.default_rng(seed).normal(0, 0.05, len(u)))

    model = rigloop.fit(arm(0), "u", "y", "mechanical")
    assert fit_percents(model, arm(1))[1] > 98


def test_auto_finds_the_equations_of_a_cart_and_its_pole(tmp_path):
    rigloop.init(tmp_path, "cartpole")
    with rigloop.connect(tmp_path, "sim:native") as device:
        log = device.run(32, excite=rigloop.Excitation(amplitude=0.25)).log
    model = rigloop.fit(log, "force", "x,theta", budget=3)
    assert model.info["recipe"] == "lagrangian"
    assert rigloop.design(model, tmp_path).info["design"]["monte_carlo"]["success"] > 0.9


def test_a_mechanical_model_warms_up_in_an_ensemble():
    log = table(steps(0), answer([50], [1, 10, 0], steps(0)))
    members = [rigloop.fit(log, "u", "y", "mechanical"), rigloop.fit(log, "u", "y", "ss", order=2)]
    later = log[1000:1500]
    assert rigloop.predict(median_of(members), later, warmup=50)["y"] == pytest.approx(
        later["y"].to_numpy(), abs=0.02
    )
