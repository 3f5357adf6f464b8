"""The IMU, estimators and virtual sensors, as they run on the device."""

from dataclasses import replace

import numpy as np
import pytest

from rigloop.parts.imu import Imu
from rigloop.plants import plant_from_equations
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph

ANGLES = ["roll", "pitch", "yaw"]
pytestmark = pytest.mark.rig(ports=["sim:native"])


@pytest.fixture(scope="module")
def gimbal():
    """A body whose attitude Rz(yaw) Rx(roll) Ry(pitch) sways and turns."""
    up = {"x": "-sin(pitch) * cos(roll)", "y": "sin(roll)", "z": "cos(pitch) * cos(roll)"}
    rates = {"roll": "0.8 * sin(3 * t)", "pitch": "1.5 * sin(2 * t)", "yaw": "4 * tanh(2 * t)"}
    tilting = {
        "x": f"cos(pitch) * {rates['roll']}",
        "y": rates["pitch"],
        "z": f"sin(pitch) * {rates['roll']}",
    }
    outputs = {f"up_{axis}": up[axis] for axis in "xyz"} | {f"d{name}": rates[name] for name in ANGLES}
    outputs |= {f"gyro_{axis}": f"{tilting[axis]} + ({up[axis]}) * {rates['yaw']}" for axis in "xyz"}
    return plant_from_equations(rates | {"t": "1"}, [], outputs=outputs)


def imu_rig(errors=None, **imu):
    return {
        "board": "uno",
        "rate_hz": 100,
        "sensors": {"imu": {"kind": "imu", "outputs": [*ANGLES, "droll", "dpitch", "dyaw"], **imu}},
        "simulation": {"start": {"roll": 0.2, "pitch": -0.5}, "imu": errors or {}},
    }


def errors_against(gimbal, log):
    truth = gimbal.system(0.01, {"roll": 0.2, "pitch": -0.5}).simulate(np.empty((len(log), 0)))
    names = [name for name in log.names if name in gimbal.output_names]
    return np.abs(log.columns(names) - truth[:, [gimbal.output_names.index(name) for name in names]]).max(
        axis=0
    )


@pytest.mark.rig(ports=["sim:uno", "sim:native"])
def test_the_attitude_follows_a_tumbling_body_despite_the_gyros_bias(open_rig, gimbal):
    rig = imu_rig(axes=["-y", "x", "z"], mounting_rad=[0.02, 0.05], correction_s=np.inf)
    log = open_rig(rig, plant=gimbal).run(3).check().log
    assert log["yaw"][-1] > 3 * np.pi  # unwrapped
    # An Uno lets go some 3 ms after it samples, at up to 4 rad/s and 8 rad/s^2.
    assert (errors_against(gimbal, log) < [0.015] * 3 + [0.03] * 3).all()


def test_yaw_follows_a_slow_turn_after_a_hundred_fast_ones():
    imu = Imu(kind="imu", outputs=["yaw"], correction_s=np.inf)
    step = Stepper(imu.graph(0.01), np.float32).step
    step([0, 0, 8192, 0, 0, 0, 0])
    yaws = [step([0, 0, 8192, 0, 0, counts, 1])[0] for counts in [30_000] * 2000 + [2] * 1002]
    assert yaws[2001] == pytest.approx(20 * np.radians(30_000 / 16.4), rel=2e-4)
    assert yaws[-1] - yaws[2001] == pytest.approx(10 * np.radians(2 / 16.4), rel=0.02)


def test_the_accelerometer_corrects_a_drifting_tilt(open_rig):
    still = plant_from_equations({"roll": "0", "pitch": "0"}, outputs={"gyro_x": "0"})

    def tilt_error(correction_s):
        log = open_rig(imu_rig({"bias_std": 0.02}, correction_s=correction_s), plant=still).run(40).log
        return np.abs(log.columns(["roll", "pitch"]) - [0, -0.5]).max()

    assert tilt_error(0.5) < 0.03 < 0.1 < tilt_error(np.inf)


def test_an_undeclared_mounting_error_shows_in_the_tilt(open_rig, gimbal):
    rig = imu_rig({"mounting_rad": [0, 0.05, 0]}, correction_s=0.5)
    assert open_rig(rig, plant=gimbal).run(0.01).log["pitch"][0] == pytest.approx(-0.45, abs=2e-3)


def test_an_imu_that_lost_power_is_a_fault_and_is_woken_again(open_rig, gimbal):
    device = open_rig(imu_rig(correction_s=0.5), plant=gimbal)
    device.port.at(0.2, lambda: device.port.set_bus("imu", "absent"))
    assert device.run(1).reason == "sensor_lost"
    device.port.set_bus("imu", "present")
    assert errors_against(gimbal, device.run(1).check().log).max() < 0.02


def filtered_current():
    speed, voltage, state = ops.input("speed"), ops.input("voltage"), ops.state("current", 0)
    current = 0.5 * state + 0.125 * (voltage - 0.1 * speed)
    return System.from_graph(Graph([speed, voltage], {"current": current}, {state: current}), 0.01)


@pytest.mark.rig(ports=["sim:uno", "sim:native"])
def test_a_virtual_sensor_matches_the_host_and_serves_as_feedback(open_rig, example, tmp_path):
    (model := filtered_current()).save(tmp_path / "current.rlm")
    guess = ops.input("guess")
    controller = System.from_graph(Graph([guess], {"voltage": 6 - 2 * guess}))
    rig = example("dc-motor", folder=tmp_path, sensors={"guess": {"kind": "model", "model": "current.rlm"}})
    log = open_rig(rig, controller=controller).run(1, excite="prbs").check().log
    np.testing.assert_allclose(
        log["guess"], model.simulate(log.columns(["speed", "voltage"]))[:, 0], atol=1e-5
    )
    assert log["guess"].std() > 0.1


def test_a_virtual_sensor_of_another_sample_time_is_refused(open_rig, example, tmp_path):
    replace(filtered_current(), dt_s=0.02).save(tmp_path / "current.rlm")
    rig = example("dc-motor", folder=tmp_path, sensors={"guess": {"kind": "model", "model": "current.rlm"}})
    with pytest.raises(UserError, match=r"sample time of 0\.02 s, and the rig's is 0\.01 s"):
        open_rig(rig)


ODOMETER = """
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph

def odometer(dt_s):
    speed, total = ops.input("speed"), ops.state("total", 0)
    travel = total + dt_s * abs(speed)
    return System.from_graph(Graph([speed], {"travel": travel}, {total: travel}), dt_s)
"""


def test_an_estimators_outputs_count_as_sensors_and_restart_with_each_run(open_rig, example, tmp_path):
    (tmp_path / "odometer.py").write_text(ODOMETER)
    estimator = {"model": "odometer.py:odometer", "limits": {"travel": [-1, 20]}, "lookahead_s": 0}
    device = open_rig(example("dc-motor", folder=tmp_path, estimator=estimator))
    for _ in range(2):
        recording = device.run(2, excite=[-6.0])
        np.testing.assert_allclose(recording.log["travel"], -recording.log["angle"], atol=1e-3)
        assert (recording.reason, recording.channel) == ("limit", "travel")
