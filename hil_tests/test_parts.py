"""Distance sensors, the load cell, the SPI encoder and custom parts."""

from pathlib import Path

import numpy as np
import pytest

from rigloop import plant_from_equations
from rigloop.rig import load_rig
from rigloop_codegen.errors import CheckError, UserError

pytestmark = pytest.mark.rig(ports=["sim:uno", "sim:native"])

RAMP = plant_from_equations({"x": "u"}, ["u"])
SENSORS = {
    "ultrasonic": {"pins": [2, 4]},
    "vl53l0x": {},
    "hx711": {"pins": [2, 4], "scale": 1e-6, "offset": 0.5, "sample_hz": 80},
    "as5047": {"pins": [5, 4, 2, 6]},
}


def rig_with(kind, keys=None, **tables):
    sensor = {"kind": kind, **SENSORS.get(kind, {}), **(keys or {})}
    actuators = {"u": {"kind": "custom", "limit": 20}}
    return {"board": "uno", "rate_hz": 50, "sensors": {"x": sensor}, "actuators": actuators, **tables}


def ramp(device, speed, seconds=1):
    return device.run(seconds, excite=np.full((round(50 * seconds), 1), speed))


@pytest.mark.parametrize(
    ("kind", "speed", "lag_s"),
    [("ultrasonic", 0.5, 0.09), ("vl53l0x", 0.5, 0.05), ("hx711", 0.5, 0.03), ("as5047", -15, 0.003)],
)
def test_it_follows_its_plant(open_rig, kind, speed, lag_s):
    """The load cell's counts pass from negative to positive, and the encoder makes two turns."""
    log = ramp(open_rig(rig_with(kind, start={"x": 0.2}), plant=RAMP), speed).check().log
    assert log["x"][0] == pytest.approx(0.2, abs=2e-3)
    np.testing.assert_allclose(log["x"], 0.2 + speed * log.time_s, atol=abs(speed) * lag_s + 2e-3)


@pytest.mark.parametrize("kind", SENSORS)
def test_an_unplugged_one_never_lets_the_drive_on(open_rig, kind):
    device = open_rig(rig_with(kind, start={"x": 0.2}, simulation={"unplugged": ["x"]}), plant=RAMP)
    with pytest.raises(CheckError, match="x stopped answering"):
        ramp(device, 1.0).check()
    assert device.port.state["x"] == 0.2


@pytest.mark.parametrize(("kind", "reach"), [("ultrasonic", 4.3), ("vl53l0x", 2.0), ("hx711", 8.9)])
def test_a_reading_out_of_range_stops_the_run(open_rig, kind, reach):
    recording = ramp(open_rig(rig_with(kind, start={"x": 0.2}), plant=RAMP), 10.0, 2)
    assert recording.reason == "sensor_lost" and 0.7 * reach < recording.log["x"].max() <= reach


def test_a_speed_needs_a_new_distance_at_every_tick():
    with pytest.raises(UserError, match=r"measures 16\.7 times a second"):
        load_rig(rig_with("ultrasonic", {"speed": True}))


def test_a_custom_sensor_takes_speed(open_rig):
    log = ramp(open_rig(rig_with("custom", {"speed": True}), plant=RAMP), 3.0).log
    np.testing.assert_allclose(log["dx"][5:], 3.0, rtol=0.06)


def test_libraries_do_not_break_a_simulated_run(open_rig):
    device = open_rig(Path(__file__).parents[1] / "examples" / "simplefoc")
    assert device.run(0.5, excite=np.full((50, 1), 6.0)).check().log["speed"][-1] > 10


def test_hooks_get_the_rigs_macros_and_the_time_between_ticks(open_rig, tmp_path):
    (tmp_path / "hooks.cpp").write_text(
        '#include "hooks.h"\nstatic float calls;\nvoid loop_hooks() { calls += STRIDE; }\n'
        "float read_y() { return calls; }\n"
    )
    rig = rig_with("custom", folder=tmp_path, build_flags=["-DSTRIDE=-2"])
    rig["sensors"]["y"] = {"kind": "custom"}
    assert np.diff(ramp(open_rig(rig, plant=RAMP), 0.0, 0.2).log["y"]).max() <= -2
