"""Motors and heaters are safe by default."""

import numpy as np
import pytest

import rigloop
from rigloop import CheckError, UserError
from rigloop.tasks.codegen import prepare

NATIVE = "sim:native"
HEATER = """
from rigloop import plant_from_equations
rates = {"core": "(gain * power + 21 - core) / lag", "temp": "(core - temp) / 12"}
plant = plant_from_equations(rates, ["power"], {"gain": 70, "lag": 90}, max_step_s=0.5)
"""
PROPELLER = """
from rigloop import plant_from_equations
plant = plant_from_equations({"thrust": "(gain * throttle - thrust) / 0.2"}, ["throttle"], {"gain": 8})
"""
MAGLEV = """
from rigloop import plant_from_equations
rates = {"gap": "v", "v": "9.81 - pull * (current / (gap + 0.004))**2", "current": "(duty - current) / lag"}
plant = plant_from_equations(rates, ["duty"], {"pull": 0.014, "lag": 0.003}, max_step_s=0.001)
"""


def one_way(folder, source, rate_hz, sensors, actuators, start, goal):
    (folder / "plant.py").write_text(source)
    simulation = {"plant": str(folder / "plant.py"), "start": dict(start)}
    tables = {"sensors": sensors, "actuators": actuators, "start": start, "goal": goal}
    return {"board": "uno", "rate_hz": rate_hz, **tables, "simulation": simulation}


@pytest.fixture
def heater(tmp_path):
    sensors = {"temp": {"kind": "analog", "pins": ["A0"], "scale": 0.125, "limits": [0, 95]}}
    rig = one_way(
        tmp_path,
        HEATER,
        1,
        sensors,
        {"power": {"kind": "pwm", "pins": [9], "limit": 1}},
        {"temp": 21},
        {"temp": 50},
    )
    rig["simulation"]["start"]["core"] = 21
    return rig


@pytest.fixture
def propeller(tmp_path):
    sensors = {"thrust": {"kind": "analog", "pins": ["A0"], "scale": 0.01}}
    return one_way(
        tmp_path,
        PROPELLER,
        50,
        sensors,
        {"throttle": {"kind": "esc", "pins": [9], "limit": 1}},
        {},
        {"thrust": 5},
    )


@pytest.mark.parametrize("method", ["pid", "lqr"])
def test_a_heater_is_held_without_a_negative_command_or_a_false_alarm(heater, method):
    controller = rigloop.design(heater["simulation"]["plant"], heater, method=method, runs=32)
    with rigloop.connect(heater, NATIVE, controller=controller) as device:
        device.set_tunables({"setpoint": 85})  # bare steps, since a planned move would not reach the limits
        device.start(2500)
        device.wait(700)
        device.set_tunables({"setpoint": 30})
        device.wait()
        log = device.stop().log
    assert log["power"].min() == 0 and log["power"].max() == 1
    assert log["temp"].max() < 85 + 0.1 * 64 and log["temp"][-1] == pytest.approx(30, abs=0.5)
    assert rigloop.hil(heater, controller, port=NATIVE).passed


def test_a_heater_whose_sensor_has_fallen_off_is_switched_off(heater):
    controller = rigloop.design(heater["simulation"]["plant"], heater, method="pid", runs=4)
    heater["simulation"] |= {"gain": {"temp": 0.01}, "bias": {"temp": 21}, "noise": {"temp": 0.1}}
    with rigloop.connect(heater, NATIVE, controller=controller) as device:
        recording = device.run(900)
        assert recording.reason == "no_response" and len(recording.rows) < 120
        assert device.port.drives == {"power": 0}


def test_a_heater_is_checked_excited_and_learnt_within_its_range(heater):
    heater["actuators"]["power"]["limit"] = [0, 0.8]
    power = rigloop.run(heater, NATIVE, excite="steps", seconds=600).log["power"]
    assert 0 <= power.min() < power.max() <= 0.8
    assert rigloop.check(heater, NATIVE).actuators["power"]["directions"]["temp"] >= 0
    settings = {"effort": 0.01, "trial_s": 60, "centres": 3, "rate_hz": 0.25}
    actions = np.vstack(
        [a.trial.actions for a in rigloop.learn(heater, NATIVE, trials=2, settings=settings).attempts]
    )
    assert 0 <= actions.min() < actions.max() <= 0.8 + 1e-6


@pytest.mark.parametrize("port", [NATIVE, "sim:uno"])
def test_an_esc_arms_and_is_off_once_the_cable_is_pulled(propeller, port):
    controller = rigloop.design(propeller["simulation"]["plant"], propeller, method="pid", runs=4)
    with rigloop.connect(propeller, port, controller=controller) as device:
        device.port.at(2, device.port.cable.pull)
        recording = device.run(3)
        assert recording.log["thrust"][-1] == pytest.approx(5, abs=0.1)
        assert device.port.drives == {"throttle": 0}
        device.port.sleep(2)
        assert device.port.state["thrust"] < 0.01


def test_monte_carlo_stops_where_the_device_would(tmp_path):
    sensor = {"kind": "analog", "pins": ["A0"], "scale": 3e-5, "limits": [0.005, 0.028]}
    coil = {"duty": {"kind": "pwm", "pins": [9], "limit": 1}}
    rig = one_way(tmp_path, MAGLEV, 500, {"gap": sensor}, coil, {"gap": 0.018}, {"gap": 0.015})
    sensor["lookahead_s"] = 0.005
    controller = rigloop.design(tmp_path / "plant.py", rig, runs=64)
    assert rigloop.hil(rig, controller, port=NATIVE, push={"v": 0.005}).passed
    sensor["lookahead_s"] = 0.3
    sensor["limits"] = [0.012, 0.028]
    failures = rigloop.monte_carlo(controller, rig, 64).failures
    assert failures.get("gap reaches its limit", 0) > 55, failures
    with pytest.raises(CheckError, match="limit"):
        rigloop.run(rig, NATIVE, controller=controller, seconds=1)


def test_the_amplitude_caps_all_that_is_added(open_rig, example):
    device = open_rig(example("cartpole", simulation={"unplugged": ["x"]}))
    limit = device.rig.actuators["force"].full
    recording = device.run(10, excite=rigloop.Excitation("multisine", 0.05))
    assert np.abs(recording.rows[:, -1]).max() <= 0.05 * limit * (1 + 1e-6)


@pytest.mark.parametrize("fault", [{"unplugged": ["angle"]}, {"gain": {"angle": -1}}])
@pytest.mark.parametrize("method", ["pid", "lqr"])
def test_a_speed_loop_that_gets_no_answer_or_the_wrong_one_stops(open_rig, example, fault, method):
    controller = rigloop.design("dc-motor", example("dc-motor"), method=method, runs=4)
    device = open_rig(example("dc-motor", simulation=fault), controller=controller)
    recording = device.run(4)
    assert recording.reason == "no_response" and len(recording.rows) < 200
    assert not any(device.port.drives.values())


def test_a_motor_that_is_saturated_and_answering_is_no_fault(example):
    controller = rigloop.design("dc-motor", example("dc-motor"), method="pid", runs=4)
    log = rigloop.run(
        example("dc-motor"), NATIVE, controller=controller, seconds=6, setpoint="speed=500@0"
    ).log
    assert (log["voltage"][-400:] == 12).all()


def test_a_log_of_setpoints_keeps_its_time_and_its_unit(example, tmp_path):
    controller = rigloop.design("dc-motor", example("dc-motor"), method="pid", runs=4)
    (tmp_path / "steps.csv").write_text(
        "time,speed [rpm]\n1800000000,300\n1800000001,-150\n1800000002,-150\n"
    )
    speed = rigloop.run(
        example("dc-motor"), NATIVE, controller=controller, seconds=2, setpoint=tmp_path / "steps.csv"
    ).log["speed"]
    np.testing.assert_allclose([speed[80:95].mean(), speed[-15:].mean()], [10 * np.pi, -5 * np.pi], rtol=0.03)


def test_a_fixed_point_sensor_that_saturates_stops_the_run(example, tmp_path):
    rig = example("dc-motor")
    gentle = rigloop.run(rig, NATIVE, excite="steps", amplitude=0.1, seconds=5).log
    rigloop.fit(
        gentle,
        "voltage,speed",
        "current",
        "mlp",
        history=2,
        layers=[8],
        iterations=100,
        output=tmp_path / "current.rlm",
    )
    rig["sensors"]["estimate"] = {
        "kind": "model",
        "model": str(tmp_path / "current.rlm"),
        "precision": "fixed",
    }
    with rigloop.connect(rig, NATIVE) as device:
        device.run(5, excite=rigloop.Excitation("steps", 0.1, seed=1)).check()
        assert device.run(2, excite=np.full((200, 1), 12.0)).reason == "saturated"


def test_a_fixed_point_controller_passes_the_suite(example):
    controller = prepare(rigloop.design("cartpole", example("cartpole"), runs=16), precision="fixed")
    assert rigloop.hil(example("cartpole"), controller, port=NATIVE).passed


def test_an_encoder_counts_on_past_32_bits_and_faster_than_a_million_a_second():
    plant = rigloop.plant_from_equations({"angle": "1e7 * u"}, ["u"])
    sensors = {"angle": {"kind": "encoder", "pins": [2, 3], "scale": 1}}
    rig = {
        "board": "native",
        "rate_hz": 500,
        "sensors": sensors,
        "actuators": {"u": {"kind": "custom", "limit": 2}},
    }
    with rigloop.connect(rig, NATIVE, plant=plant) as device:
        log = device.run(230, excite=np.ones((230 * 500, 1)), every=250).log
        np.testing.assert_allclose(log["angle"][1:], 1e7 * log.time_s[1:], rtol=1e-2)
        with pytest.raises(CheckError, match="counts a second"):
            device.run(1, excite=np.full((500, 1), 2.0))


def test_learning_resumes_only_its_own_trials(example, tmp_path):
    def learn(rig, port, **options):
        settings = {"effort": 0.01, "trial_s": 1.0, "centres": 5}
        return rigloop.learn(rig, port, trials=2, output=tmp_path / "p.rlm", settings=settings, **options)

    rig = example("pilco-cartpole", board="uno")
    result = learn(example("pilco-cartpole"), NATIVE)
    tried = [rigloop.load(path).graph.parameter_values for path in result.folder.glob("*.rlm")]
    assert any(np.array_equal(values, result.controller.graph.parameter_values) for values in tried)
    with pytest.raises(UserError, match="simulated device"):
        learn(rig, str(tmp_path / "no such port"), resume=True)
    with pytest.raises(UserError, match=r"sensors.x.invert has changed"):
        learn(example("pilco-cartpole", sensors={"x": {"invert": True}}), NATIVE, resume=True)


def test_a_policy_without_trials_says_so(example):
    settings = {"effort": 0.01, "trial_s": 1.0, "centres": 5}
    result = rigloop.learn(example("pilco-cartpole"), trials=0, model="cartpole", settings=settings)
    assert "untried" in result.controller.info["summary"] and not result.as_dict()["tried"]
