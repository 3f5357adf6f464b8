"""`tune` through the real firmware. The judge is scipy's simulation of the plant, not Rigloop's."""

import json

import numpy as np
import pytest
from scipy.signal import cont2discrete

import rigloop
from rigloop import CheckError
from rigloop.control.lqg.graph import Swappable
from rigloop.control.settings import Settings
from rigloop_codegen.backends.tape import Stepper

GOAL = 60.0
TICK_S = 2.0
RIG = """
board = "uno"
rate_hz = 0.5
sensors.heat = {{ kind = "analog", pins = ["A0"], scale = {scale}, limits = [-5, 95] }}
actuators.power = {{ kind = "pwm", pins = [9], limit = 1 }}
goal.heat = 60
design.tolerance.heat = 1
simulation = {{ plant = "plant.py", delay_s = 8, noise.heat = 0.05 }}
"""
PLANT = """
from rigloop.plants import plant_from_equations

plant = plant_from_equations({{"core": "({gain}*power - core)/120", "heat": "(core - heat)/25"}}, ["power"])
"""


def kiln(folder, gain=140, scale=0.1):
    (folder / "rig.toml").write_text(RIG.format(scale=scale))
    (folder / "plant.py").write_text(PLANT.format(gain=gain))
    return folder


def temperatures(controller, seconds=2400):
    """The kiln under the controller, with a draught from half way on."""
    rates = np.array([[-1 / 120, 0], [1 / 25, -1 / 25]])
    a, b, *_ = cont2discrete((rates, np.array([[140 / 120], [0]]), np.eye(2), np.zeros((2, 1))), TICK_S)
    step = Stepper(controller.graph, np.float32).step
    ticks = round(seconds / TICK_S)
    powers = [0.0] * 4
    x = np.zeros(2)
    history = []
    for tick in range(ticks):
        is_due = tick % round(controller.dt_s / TICK_S) == 0
        powers.append(np.clip(step([round(x[1], 1)])[0], 0, 1) if is_due else powers[-1])
        x = a @ x + b[:, 0] * (powers[-5] - 0.1 * (tick > ticks / 2))
        history.append(x[1])
    return np.array(history)


def assert_holds(controller):
    before, after = np.split(temperatures(controller), 2)
    assert np.abs(before[300:] - GOAL).max() < 1
    assert np.abs(after[300:] - GOAL).max() < 1
    assert before.max() < GOAL + 8


def logs_of(folder):
    return [rigloop.read_log(path) for path in sorted(folder.glob("*/trial-*.csv"))]


def test_a_slow_one_way_rig_is_tuned_and_all_is_kept(tmp_path):
    tuned = rigloop.tune(kiln(tmp_path), "sim:native", output=tmp_path / "c.rlm")
    assert tuned.trial.passed
    assert tuned.trips == 0
    assert "simulated rig" in str(tuned)
    assert_holds(rigloop.load(tmp_path / "c.rlm"))
    assert {"model.rlm", "report.html", "trial-001.csv"} <= {path.name for path in tuned.folder.iterdir()}


def test_pid_gives_gains_and_can_be_improved_on(tmp_path):
    pid = rigloop.tune(kiln(tmp_path), "sim:native", method="pid")
    assert json.loads(json.dumps(pid.as_dict()))["pid"]["kp"] > 0
    assert_holds(pid.controller)
    assert_holds(rigloop.tune(tmp_path, "sim:native", controller=pid.controller).controller)


def test_no_command_passes_the_amplitude(tmp_path):
    rigloop.tune(kiln(tmp_path), "sim:native", output=tmp_path / "c.rlm", amplitude=0.8)
    assert max(log["power"].max() for log in logs_of(tmp_path)) <= 0.8 + 1e-3


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"gain": 40}, {}, "too weak"),
        ({"gain": 0}, {}, "does not move heat"),
        ({"scale": 4}, {}, "too coarse"),
        ({}, {"seconds": 100}, "used up"),
    ],
)
def test_an_obstacle_is_named_and_no_controller_written(tmp_path, changes, options, cause):
    with pytest.raises(CheckError, match=cause) as refusal:
        rigloop.tune(kiln(tmp_path, **changes), "sim:native", output=tmp_path / "c.rlm", **options)
    assert refusal.value.details["rig_s"] < 4000
    assert not (tmp_path / "c.rlm").exists()


def test_it_resumes_after_a_crash(tmp_path):
    def crash(text):
        if text.startswith("Round 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rigloop.tune(kiln(tmp_path), "sim:native", output=tmp_path / "c.rlm", notify=crash)
    said = []
    assert_holds(
        rigloop.tune(tmp_path, "sim:native", output=tmp_path / "c.rlm", notify=said.append).controller
    )
    assert said[0].startswith("Resuming")
    assert not any(text.startswith("Pulsing") for text in said)


def test_a_rig_is_tuned_on_an_emulated_uno(tmp_path):
    rigloop.init(tmp_path, "dc-motor")
    tuned = rigloop.tune(tmp_path, "sim:uno")
    assert rigloop.hil(tmp_path, controller=tuned.controller, starts=1).passed


@pytest.mark.parametrize("example", ["ball-beam", "maglev", "cartpole"])
def test_an_example_is_tuned_and_its_controller_reaches_the_goal(tmp_path, example):
    rigloop.init(tmp_path, example)
    rough = tmp_path / "rough.py"
    tuned = rigloop.tune(tmp_path, "sim:native", model=rough if rough.exists() else None)
    assert rigloop.hil(tmp_path, controller=tuned.controller, port="sim:native", starts=1).passed


@pytest.mark.parametrize("example", ["heater", "propeller-arm", "ball-beam"])
def test_check_passes_a_rig_that_answers_slowly(tmp_path, example):
    rigloop.init(tmp_path, example)
    assert "moved no sensor" not in str(rigloop.check(tmp_path, "sim:native"))


def test_a_quick_one_way_rig_does_not_start_so_fast_that_the_device_stops_it(tmp_path):
    quick = (
        RIG.format(scale=0.1)
        .replace("rate_hz = 0.5", "rate_hz = 100")
        .replace("delay_s = 8", "delay_s = 0.01")
    )
    (tmp_path / "rig.toml").write_text(quick)
    (tmp_path / "plant.py").write_text(
        PLANT.format(gain=140).replace("/120", "/0.005").replace("/25", "/0.04")
    )
    controller = rigloop.tune(tmp_path, "sim:native").controller
    assert controller.info["design"]["monte_carlo"]["success"] > 0.9
    with rigloop.connect(tmp_path, "sim:uno", controller=controller) as device:
        assert device.run(2).check().log["heat"][-1] == pytest.approx(GOAL, abs=1)


def example_with(folder, example, old, new):
    rigloop.init(folder, example)
    text = (folder / "rig.toml").read_text()
    assert old in text
    (folder / "rig.toml").write_text(text.replace(old, new))
    return folder


def test_a_tick_too_slow_for_a_fall_is_named_before_the_rig_moves(tmp_path):
    example_with(tmp_path, "maglev", "rate_hz = 400", "rate_hz = 20")
    with pytest.raises(CheckError, match="tick is too slow") as refusal:
        rigloop.tune(tmp_path, "sim:native", model=tmp_path / "rough.py")
    assert refusal.value.details["rig_s"] == 0


def test_a_tick_too_slow_for_a_black_box_is_named(tmp_path):
    with pytest.raises(CheckError, match="tick is too slow") as refusal:
        rigloop.tune(example_with(tmp_path, "ball-beam", "rate_hz = 50", "rate_hz = 0.5"), "sim:native")
    assert refusal.value.details["faults"] > 0


def test_a_ball_is_not_dropped_after_its_first_lift(tmp_path):
    rigloop.init(tmp_path, "floating-ball")
    assert rigloop.tune(tmp_path, "sim:native").as_dict()["faults"] == 0


def test_hil_stands_in_the_tuned_model_where_there_is_no_plant(tmp_path):
    controller = rigloop.tune(kiln(tmp_path), "sim:native").controller
    (tmp_path / "rig.toml").write_text(RIG.format(scale=0.1).split("simulation")[0])
    assert "perturbed" in rigloop.hil(tmp_path, controller, port="sim:native", starts=1).plant


@pytest.mark.parametrize("kind", ["multisine", "prbs"])
def test_an_arm_on_a_spring_is_excited_within_its_limits(tmp_path, kind):
    rates = {"motor": "wm", "wm": "(volts - wm)/0.1 - 50*(motor - arm)", "arm": "wa"}
    rates["wa"] = "170*(motor - arm) + 0.4*(wm - wa)"
    (tmp_path / "plant.py").write_text(
        f"{PLANT.splitlines()[1]}\nplant = plant_from_equations({rates}, ['volts'])"
    )
    (tmp_path / "rig.toml").write_text("""
        board = "uno"
        rate_hz = 100
        sensors.arm = { kind = "encoder", pins = [2, 4], scale = 0.0015, limits = [-2, 2] }
        actuators.volts = { kind = "hbridge", pins = [9, 8], limit = 10 }
        simulation.plant = "plant.py"
    """)
    with rigloop.connect(tmp_path, "sim:native") as device:
        assert device.run(20, excite=kind).check().log["arm"].std() > 0.1


CONSTRAINED = "\ndesign.constraints.heat = [-inf, 62]\ndesign.rate_limits.power = 0.02\n"


def test_constraints_make_it_an_mpc_that_keeps_them(tmp_path):
    (kiln(tmp_path) / "rig.toml").write_text(RIG.format(scale=0.1) + CONSTRAINED)
    controller = rigloop.tune(tmp_path, "sim:native").controller
    assert controller.info["design"]["method"] == "mpc"
    assert np.split(temperatures(controller), 2)[0].max() < 62
    assert_holds(controller)


def test_a_trial_that_breaks_a_rate_limit_fails(tmp_path):
    (kiln(tmp_path) / "rig.toml").write_text(RIG.format(scale=0.1) + CONSTRAINED)
    with pytest.raises(CheckError, match="rate limit"):
        rigloop.tune(tmp_path, "sim:native", method="lqg")


def test_two_loops_are_tuned_within_an_unos_memory(tmp_path):
    rigloop.init(tmp_path, "two-tanks")
    assert rigloop.tune(tmp_path, "sim:uno").trips == 0


def test_a_stack_that_reaches_the_variables_stops_the_emulator(tmp_path):
    rigloop.init(tmp_path, "two-tanks")
    rig = rigloop.load_rig(tmp_path).apparatus
    too_large = Swappable(Settings.of(rig).task(rig), np.ones(2), order=2, taps=4).system()
    with pytest.raises(CheckError, match="more for its stack"):
        rigloop.run(tmp_path, "sim:uno", controller=too_large, seconds=3)
