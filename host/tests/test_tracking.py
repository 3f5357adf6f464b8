from functools import cache

import numpy as np
import pytest

import rigloop
from rigloop.control.segments import SEGMENT, without_segments
from rigloop.link.reference import sampled
from rigloop.rig.load import example_folder as example
from rigloop_codegen.channels import Channel


@cache
def designed(name, **options):
    return rigloop.design(name, example(name), runs=16, **options)


def sines(path, seconds, rate_hz=50, **columns):
    """Each column is its middle, its amplitude and its Hz."""
    time_s = np.arange(0, seconds + 0.1, 1 / rate_hz)
    values = [middle + size * np.sin(2 * np.pi * hz * time_s) for middle, size, hz in columns.values()]
    np.savetxt(
        path, np.transpose([time_s, *values]), delimiter=",", header=",".join(["time", *columns]), comments=""
    )
    return path


def relative_error(log, name, middle, size, hz, from_s):
    late = log.time_s >= from_s
    error = log[name][late] - middle - size * np.sin(2 * np.pi * hz * log.time_s[late])
    return np.sqrt(np.mean(((error + np.pi) % (2 * np.pi) - np.pi) ** 2)) / (size / np.sqrt(2))


def test_the_arm_follows_two_sines_on_an_emulated_mega(tmp_path, cli):
    waves = {"q1": (np.pi, 0.12, 0.6), "q2": (0, 0.2, 0.4)}
    designed("double-pendulum").save(tmp_path / "c.rlm")
    options = ["--controller", tmp_path / "c.rlm", "--setpoint", sines(tmp_path / "r.csv", 9, **waves)]
    outputs = ["-o", tmp_path / "log.csv", "--report", tmp_path / "run.html"]
    result = cli("run", example("double-pendulum"), "--port", "sim:mega", "--seconds", 9, *options, *outputs)
    log = rigloop.read_log(tmp_path / "log.csv")
    for name, wave in waves.items():
        error = relative_error(log, name, *wave, result["tracking"]["from_s"])
        assert error < 0.03
        assert result["tracking"]["errors"][name]["relative"] == pytest.approx(error, rel=0.1)
    assert result["tracking"]["from_s"] < 4
    assert log["setpoint_q2"] == pytest.approx(0.2 * np.sin(0.8 * np.pi * log.time_s), abs=1e-4)
    assert "The reference and the error" in (tmp_path / "run.html").read_text(encoding="utf-8")


def test_a_path_far_from_the_goal_takes_the_manoeuvres_place_and_leaves_no_trace(tmp_path):
    controller = designed("double-pendulum")
    with rigloop.connect(example("double-pendulum"), "sim:native", controller=controller) as device:
        before = device.tunables.read()
        log = device.run(6, setpoint=sines(tmp_path / "r.csv", 6, q1=(0, 0.25, 0.5))).check().log
        after = device.tunables.read()
    assert relative_error(log, "q1", 0, 0.25, 0.5, 1) < 0.03
    assert np.abs(log["q2"][100:]).max() < 0.01
    assert (after["gain"] == before["gain"]).all()
    assert not after[SEGMENT].any()


def test_a_pole_is_lowered_and_raised_again_within_the_rail():
    steps = {"theta": {4: 0, 8: np.pi}}
    log = rigloop.run(
        example("cartpole"), "sim:native", controller=designed("cartpole"), setpoint=steps, seconds=12
    ).log
    assert np.cos(log["theta"][[390, 790, 1190]]) == pytest.approx([-1, 1, -1], abs=0.002)
    assert np.abs(log["x"]).max() < 0.5


@pytest.mark.parametrize("method", ["pid", "lqr without room for a path"])
def test_any_other_controller_gets_shaped_set_points(method, tmp_path):
    controller = (
        designed("dc-motor", method="pid") if method == "pid" else without_segments(designed("dc-motor"))
    )
    reference = sines(tmp_path / "r.csv", 4, speed=(50, 30, 1))
    log = rigloop.run(
        example("dc-motor"), "sim:native", controller=controller, setpoint=reference, seconds=4
    ).log
    error = log["speed"] - 50 - 30 * np.sin(2 * np.pi * log.time_s)
    assert np.std(error[100:]) < 0.04 * 30 / np.sqrt(2)


def test_a_reference_out_of_reach_is_named_before_the_run_and_in_its_result(tmp_path):
    notices = []
    rig = example("double-pendulum")
    with rigloop.connect(rig, "sim:native", controller=designed("double-pendulum")) as device:
        device.notify = notices.append
        fast = device.run(3, setpoint=sines(tmp_path / "r.csv", 3, q1=(0, 0.5, 2)))
        device.run(0.1, setpoint="q1=1.57")
    assert fast.following.errors["q1"].relative > 0.5
    warnings = [each for each in notices if each.startswith("Warning")]
    assert "does not follow this" in warnings[0]
    assert "cannot rest at q1 = 1.57" in warnings[1]


@pytest.mark.parametrize("push", [4.5, -8])
def test_a_fallen_pole_is_swung_up_again_if_asked(push):
    def ending(controller):
        with rigloop.connect(example("cartpole"), "sim:native", controller=controller) as device:
            device.start(16)
            device.wait(4)
            device.port.push(dtheta=push)
            device.wait()
            recording = device.stop()
        return recording.ok and np.cos(recording.log["theta"][-100:]).max() < -0.999

    assert ending(designed("cartpole", recover=True))
    assert not ending(designed("cartpole"))


def test_recovery_is_refused_where_nothing_is_swung_up():
    with pytest.raises(rigloop.UserError, match="an angle is swung"):
        designed("dc-motor", recover=True, method="pid")


def test_generated_c_has_no_part_for_paths(tmp_path):
    generated = rigloop.codegen(designed("cartpole"), tmp_path / "c").system
    assert [node.name for node in generated.graph.tunables] == ["gain", "setpoint"]
    rows = designed("cartpole").calibration[:40]
    assert generated.simulate(rows) == pytest.approx(designed("cartpole").simulate(rows))


def test_a_logs_rows_are_a_curve_unless_they_are_far_apart_or_one_stands_out():
    def rows(times_s, values, turn=0):
        found, jumps, is_moving = sampled(
            times_s, values[:, None], [Channel("x", turn=turn)], 0.01, 200, is_log=True
        )
        return found[:, 0], jumps, is_moving

    times_s = np.arange(21) / 10
    ticks_s = np.arange(200) / 100
    found, jumps, is_moving = rows(times_s, np.sin(2 * times_s) + 3 * (times_s > 0.95))
    assert (jumps, is_moving) == ([100], True)
    assert np.delete(found - np.sin(2 * ticks_s) - 3 * (ticks_s > 0.995), range(90, 100)) == pytest.approx(
        0, abs=1e-3
    )
    found, jumps, is_moving = rows(np.array([0, 0.5, 1.0]), np.array([1.0, 2, 3]))
    assert (found[[49, 50, 199]].tolist(), jumps, is_moving) == ([1, 2, 3], [50, 100], False)
    found, jumps, _ = rows(times_s, 5 * times_s % (2 * np.pi), turn=2 * np.pi)
    assert (found, jumps) == (pytest.approx(5 * ticks_s), [])
