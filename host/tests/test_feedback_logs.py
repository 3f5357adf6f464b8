"""Fits of logs under feedback, with dead time or with glitches, against plants with known answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import cont2discrete, lfilter

import rigloop
from rigloop import UserError
from rigloop_codegen.backends.tape import Stepper

DT_S = 0.01
RIG = """
board = "uno"
rate_hz = 100
sensors.y = { kind = "encoder", pins = [2, 4], scale = 0.0001 }
actuators.u = { kind = "hbridge", pins = [9, 8], limit = 5 }
goal.y = 0.05
"""


def falling(control, rows=3000, seed=0):
    """y'' = 25 y + 10 u"""
    rates = np.array([[0, 1], [25, 0]]), np.array([[0], [10]]), np.eye(2), np.zeros((2, 1))
    a, b, *_ = cont2discrete(rates, DT_S)
    noise = np.random.default_rng(seed).normal(0, 2e-4, rows)
    x = np.zeros(2)
    table = []
    for k in range(rows):
        y = x[0] + noise[k]
        u = np.clip(control(k, y), -5, 5)
        table.append([k * DT_S, u, y])
        x = a @ x + b[:, 0] * u
    return pd.DataFrame(table, columns=["time", "u", "y"])


def under_pd(size, seed=0):
    steps = size * np.repeat(np.random.default_rng(seed).uniform(-1, 1, 100), 30)
    before = [0.0]

    def control(k, y):
        before.append(y)
        return steps[k] - 8 * y - (y - before[-2]) / DT_S

    return falling(control, seed=seed)


def lagging(u, delay=0):
    y = lfilter([0] * (delay + 1) + [0.6 * 0.025], [1, -0.975], u)
    return pd.DataFrame(
        {"time": np.arange(len(u)), "u": u, "y": y + np.random.default_rng(1).normal(0, 0.2, len(u))}
    )


STEPS = np.repeat(np.random.default_rng(0).uniform(0, 100, 30), 100)


@pytest.mark.parametrize("family", ["auto", "ss", "arx"])
def test_an_unstable_plant_is_found_under_feedback(family):
    local = rigloop.fit(under_pd(0.5), "u", "y", family).local
    poles = np.log(np.abs(1 + np.linalg.eigvals(local.change)).max()) / DT_S
    assert poles == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize("seed", [1, 2])
def test_its_controller_holds_the_true_plant(tmp_path, seed):
    (tmp_path / "rig.toml").write_text(RIG + "design.noise.y = 2e-4")
    rigloop.fit(under_pd(0.5, seed), "u", "y", output=tmp_path / "m.rlm", report=tmp_path / "m.html")
    step = Stepper(rigloop.design(tmp_path / "m.rlm", tmp_path).graph, np.float32).step
    assert falling(lambda k, y: step([y])[0], 600)["y"][300:].to_numpy() == pytest.approx(0.05, abs=0.0025)


def test_logs_that_do_not_determine_the_plant_are_refused():
    with pytest.raises(UserError, match="constant set-point"):
        rigloop.fit(under_pd(0), "u", "y")
    with pytest.raises(UserError, match="single sine"):
        rigloop.fit(lagging(50 * np.sin(np.arange(3000) / 30)), "u", "y")


def test_a_long_dead_time_is_found_and_scored():
    model = rigloop.fit(lagging(STEPS, 230), "u", "y", budget=2)
    step = np.repeat([0.0, 100.0], [400, 600])
    exact = lfilter([0] * 231 + [0.6 * 0.025], [1, -0.975], step)
    assert model.simulate(step[:, None])[400:, 0] == pytest.approx(exact[400:], abs=1)  # a row late is 1.5
    assert model.info["scores"]["outputs"]["y"]["fit_percent"] > 96


def test_one_wild_reading_changes_nothing():
    log = lagging(STEPS)
    clean = rigloop.fit(log, "u", "y", "arx")
    log.loc[1234, "y"] = 32767
    inputs = STEPS[:, None]
    assert rigloop.fit(log, "u", "y", "arx").simulate(inputs) == pytest.approx(
        clean.simulate(inputs), abs=0.1
    )
