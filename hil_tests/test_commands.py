"""`run`, `flash` and `check`, as a user types them."""

import tomllib

import numpy as np
import pytest

from rigloop.link.excitation import Excitation
from rigloop.link.waveforms import WAVEFORMS
from rigloop.logs import read_log
from rigloop.plants import builtin_plant
from rigloop.system import System
from rigloop.tasks.check import check
from rigloop.tasks.connect import connect
from rigloop.tasks.flash import flash
from rigloop.tasks.init import init
from rigloop.tasks.run import run
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph


def test_run_writes_a_log_and_never_overwrites_one(tmp_path):
    init(tmp_path)
    options = {"seconds": 2, "excite": "chirp", "output": tmp_path / "log.csv"}
    assert run(tmp_path, "sim:native", **options).as_dict()["rows"] == 200
    assert read_log(tmp_path / "log.csv").names == ["x", "theta", "force", "lost_before"]
    with pytest.raises(UserError, match="never overwritten"):
        run(tmp_path, "sim:native", **options)


def test_run_fails_on_a_fault_and_keeps_the_log(example, tmp_path):
    with pytest.raises(CheckError, match="x reached its limit") as failure:
        run(example("cartpole"), "sim:native", seconds=5, excite=[5.0], output=tmp_path / "log.csv")
    assert len(read_log(tmp_path / "log.csv")) == failure.value.details["rows"]


def test_run_refuses_to_save_without_a_controller_before_it_runs(example, tmp_path):
    with pytest.raises(UserError, match="save="):
        run(example("cartpole"), "sim:native", seconds=1, save=True, output=tmp_path / "log.csv")
    assert not (tmp_path / "log.csv").exists()


def test_run_fetches_an_untethered_trial(example, centring):
    rig = example("cartpole", untethered_s=0.3)
    assert len(run(rig, "sim:native", seconds=0.25, controller=centring, untethered=True).rows) == 25


@pytest.mark.parametrize("kind", WAVEFORMS)
def test_excitations_keep_unknown_cart_poles_on_the_rail_and_swing_the_pole(example, kind):
    rng, nominal = np.random.default_rng(1), builtin_plant("cartpole").parameters
    for seed in range(6):
        scaled = {
            n: nominal[n] * 2 ** rng.uniform(-1, 1) for n in ("cart_mass_kg", "pole_mass_kg", "length_m")
        }
        drive = {"gain": rng.choice([-1, 1]) * 2 ** rng.uniform(-1, 1), "dead_band": rng.uniform(0, 1)}
        rig = example("cartpole", simulation={"delay_s": 0.01, "parameters": scaled | drive})
        with connect(rig, "sim:native") as device:
            log = device.run(15, excite=Excitation(kind, seed=seed)).check().log
        assert np.abs(log["theta"]).max() > np.radians(20)


def test_a_speed_limit_is_kept_too(example):
    rig = example("dc-motor", sensors={"angle": {"limits": {"speed": [-60, 60]}, "lookahead_s": 0}})
    assert 20 < np.abs(run(rig, "sim:native", seconds=20, excite="multisine").log["speed"]).max() < 60


def test_a_fitted_model_stands_in_as_the_plant(example, tmp_path):
    torque, angle = ops.input("torque"), ops.state("angle", 0)
    System.from_graph(Graph([torque], {"theta": angle}, {angle: 0.9 * angle + torque}), 0.01).save(
        tmp_path / "m.rlm"
    )
    rig = example("pendulum", folder=tmp_path, simulation={"plant": "m.rlm"})
    theta = run(rig, "sim:native", seconds=0.5, excite=[0.2]).log["theta"]
    np.testing.assert_allclose(theta, 2 * (1 - 0.9 ** np.arange(50)), atol=2e-3)


def test_flash_refuses_a_controller_that_is_too_slow_or_too_large(example, tmp_path):
    rig, x = example("cartpole", folder=tmp_path), ops.input("x")
    slow = System.from_graph(Graph([x], {"force": ops.total(ops.sin(x + np.arange(1, 150)))}))
    with pytest.raises(CheckError, match=r"a tick takes \d+.* 100 Hz leaves 10 ms"):
        flash(rig, "sim:uno", controller=slow)
    with pytest.raises(CheckError, match=r"RAM .* shorter untethered_s"):
        flash(rig | {"untethered_s": 1}, "sim:uno")


def test_models_whose_tables_together_pass_an_avrs_reach_are_refused(example, tmp_path):
    def tables(output):
        x, rng = ops.input("x"), np.random.default_rng(0)
        return System.from_graph(Graph([x], {output: sum(ops.lookup(rng.random(4400), x) for _ in "ab")}))

    tables("guess").save(tmp_path / "guess.rlm")
    sensors = {"guess": {"kind": "model", "model": "guess.rlm"}}
    with pytest.raises(CheckError, match=r"7\d,\d+ bytes of tables"):
        flash(example("cartpole", folder=tmp_path, sensors=sensors), "sim:mega", controller=tables("force"))


@pytest.mark.parametrize(
    ("fault", "kind", "names", "fix"),
    [
        ({"gain": {"force": -1}}, "reversed", ("force",), {"actuators": {"force": {"invert": True}}}),
        ({"gain": {"x": -1}}, "reversed", ("x",), {"sensors": {"x": {"invert": True}}}),
        ({"pins": {"theta": [5, 3]}}, "reversed", ("theta",), {"sensors": {"theta": {"invert": True}}}),
        (
            {"pins": {"x": [3, 5], "theta": [2, 4]}},
            "swapped",
            ("theta", "x"),
            {"sensors": {"x": {"pins": [3, 5]}, "theta": {"pins": [2, 4]}}},
        ),
        ({"unplugged": ["theta"]}, "dead", ("theta",), {}),
        ({"unplugged": ["force"]}, "dead", ("force",), {}),
    ],
)
def test_check_names_the_fault_and_its_lines_fix_it(example, fault, kind, names, fix):
    with pytest.raises(CheckError) as failure:
        check(example("cartpole", simulation=fault), "sim:uno", seconds=0.2)
    (finding,) = failure.value.details["findings"]
    assert (finding["kind"], tuple(sorted(finding["names"])), tomllib.loads(finding["fix"])) == (
        kind,
        names,
        fix,
    )
    if fix:
        assert check(example("cartpole", simulation=fault, **fix), "sim:native").as_dict()["ok"]


def test_check_measures_the_dead_band(example):
    rig = example("cartpole", simulation={"parameters": {"dead_band": 1.0, "cart_dry_friction": 0.2}})
    assert check(rig, "sim:native").actuators["force"]["dead_band"] == pytest.approx(1.2, abs=0.15)


def test_check_names_an_unplugged_imu(example):
    with pytest.raises(CheckError, match="unplugged: pitch stopped answering"):
        check(example("balancer", simulation={"unplugged": ["imu"]}), "sim:native")
