"""The ways to run: streaming, untethered and stand-alone, with tunables, set-points and arming."""

import numpy as np
import pytest

from rigloop.link.agent import FirmwareError
from rigloop.plants import builtin_plant
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph
from rigloop_proto import messages

pytestmark = pytest.mark.rig(ports=["sim:uno", "sim:native"])
on_native = pytest.mark.rig(ports=["sim:native"])


@pytest.mark.rig(ports=["sim:uno", "sim:mega", "sim:m4", "sim:native"])
def test_every_board_records_the_plant_and_the_input_that_was_applied(open_rig, example):
    force = 2 * np.cos(np.arange(100) / 10)
    log = open_rig(example("cartpole")).run(1, excite=force).check().log
    np.testing.assert_allclose(log["force"], force, atol=1e-6)
    truth = builtin_plant("cartpole").system(0.01).simulate(force[:, None])
    np.testing.assert_allclose(log["x"], truth[:, 0], atol=2e-3)
    np.testing.assert_allclose(log["theta"], truth[:, 1], atol=1e-2)


@pytest.mark.rig(ports=["sim:uno"])
def test_an_uno_streams_four_channels_at_1_khz_within_its_memory(open_rig, example):
    device = open_rig(example("cartpole", rate_hz=1000, sensors={"x": {"speed": True}}))
    recording = device.run(4, excite="multisine").check()
    assert recording.rows.shape == (4000, 6) and recording.lost == recording.missed_ticks == 0
    assert np.abs(recording.log["dx"]).max() > 0.3
    image = device.port.emulator.image
    assert image.flash_bytes <= 16_000 and image.static_ram_bytes + device.port.bench.stack_bytes <= 1000


@pytest.mark.rig(ports=["sim:uno"])
def test_a_period_past_an_avrs_int_is_kept(open_rig, example):
    device = open_rig(example("cartpole", rate_hz=25, arming={"rest_s": 0}))
    device.start()
    began_s = device.port.now_s()
    device.wait(1)
    assert device.values["time"] == pytest.approx(device.port.now_s() - began_s, abs=0.045)


@on_native
def test_a_slow_motor_still_counts_where_a_float_would_stall(open_rig, example):
    log = open_rig(example("dc-motor", start={"angle": 1e6})).run(3, excite=[0.6]).check().log
    speed = (0.1 * 0.3 / 4 - 0.005) / (0.1**2 / 4 + 2e-4)  # 0.009 rad a tick, and floats are 0.06 apart here
    assert log["angle"][-1] - log["angle"][99] == pytest.approx(2 * speed, abs=0.1)
    assert np.abs(log["speed"][100:] - speed).max() < 0.53  # a count a tick


def test_the_same_seed_gives_the_same_run(open_rig, example):
    rig = example("dc-motor")
    first, second, other = (open_rig(rig, seed=seed).run(0.3, excite="prbs").rows for seed in (1, 1, 2))
    assert np.array_equal(first, second) and not np.array_equal(first, other)


def test_tunables_change_together_between_two_ticks(cart):
    cart.start()
    cart.wait(0.1)
    cart.set_tunables({"pushes": np.r_[np.full(12, 100.0), np.full(12, -100.0)]})  # any part alone is a kick
    cart.wait(0.1)
    assert cart.tunables.read()["pushes"][0] == 100
    assert not cart.stop().log["force"].any()


def test_a_controller_of_another_structure_is_refused(cart):
    x = ops.input("x")
    with pytest.raises(FirmwareError, match="rigloop flash"):
        cart.set_tunables(System.from_graph(Graph([x], {"force": ops.tunable("setpoint", 1) * x}), 0.01))
    with pytest.raises(UserError, match="finite"):
        cart.set_tunables({"root": np.nan})


def test_saved_tunables_outlast_a_loss_of_power(cart):
    cart.set_tunables({"setpoint": 0.25})
    cart.tunables.save()
    cart.set_tunables({"setpoint": 0.5})
    cart.port.reset("power_on")
    cart.port.sleep(2)
    cart.agent.receive()
    assert cart.tunables.read()["setpoint"] == 0.25


def test_setpoints_step_on_time_and_are_logged(cart):
    log = cart.run(3, setpoint="x=0.1,-0.1@1.5").check().log
    step = np.flatnonzero(np.diff(log["setpoint_x"]))[0] + 1
    assert log.time_s[step] == pytest.approx(1.5, abs=0.011)
    assert log["force"][step] - log["force"][step - 1] == pytest.approx(-4, abs=0.3)
    assert log["x"][[145, 299]] == pytest.approx([0.1, -0.1], abs=0.03)


@on_native
def test_a_list_of_setpoints_may_be_longer_than_a_files_name(cart):
    steps = ",".join(f"{k / 1000}@{k / 100}" for k in range(50))
    assert cart.run(0.6, setpoint=steps).log["setpoint_x"][-1] == 0.049


def test_manual_drive(cart):
    cart.drive({"force": 2.0})
    cart.wait(0.2)
    assert cart.port.drives["force"] == pytest.approx(2, abs=0.03) and cart.values["x"] > 0.02
    cart.drive({"force": -1.0})
    cart.wait(0.1)
    assert cart.values["force"] == -1 and cart.stop().ok


def test_an_untethered_trial_needs_no_cable_and_its_log_survives_a_reset(cart, tmp_path):
    cart.set_tunables({"setpoint": 0.2})
    tethered = cart.run(0.3)
    cart.start_untethered(0.3)
    cart.port.cable.pull()
    cart.port.sleep(2)
    assert cart.port.drives["force"] == 0
    cart.port.cable.repair()
    cart.port.reset()
    cart.agent.connect()
    trial = cart.download(tmp_path / "trial.csv")
    assert trial.reason == "finished" and len(trial.rows) == 30
    np.testing.assert_allclose(trial.log["x"], tethered.log["x"], atol=2e-3)
    cart.port.reset("power_on")
    cart.agent.connect()
    with pytest.raises(CheckError, match="no finished trial"):
        cart.download()


def test_a_trial_that_a_reset_cuts_short_keeps_its_rows(cart):
    cart.port.at(0.15, cart.port.reset)
    cart.start_untethered(0.3)
    cart.port.sleep(3)
    trial = cart.download()
    assert trial.reason == "reset" and 14 <= len(trial.rows) <= 16


def test_a_trial_that_is_too_long_for_ram_is_refused_beforehand(cart):
    with pytest.raises(UserError, match=r"can log 0\.3 s"):
        cart.start_untethered(0.31)
    for ticks in (31, 0):
        plan = {"ticks": ticks, "every": 1, "controller": True, "untethered": True}
        assert cart.agent.call(start=plan).result == messages.RESULT_OUT_OF_RANGE


def test_a_standalone_rig_starts_at_power_up_and_after_no_other_reset(open_rig, example, centring):
    pushing = System.from_graph(centring.graph.with_values({"root": 1}), 0.01)
    sim = open_rig(example("cartpole"), controller=pushing, standalone=True).port

    def is_driving():
        sim.put_at_start()
        sim.sleep(3)
        return sim.drives["force"] != 0

    assert is_driving()
    for upset in (lambda: sim.stall(0.2), lambda: sim.reset("brown_out"), sim.reset):
        upset()
        assert not is_driving()
        sim.reset("power_on")
        assert is_driving()


def test_arming_waits_for_rest_and_zeroes_at_the_start(open_rig, example):
    device = open_rig(example("cartpole"))
    sim = device.port
    sim.hands_off = True
    sim.set_parameters(pole_viscous_friction=0.03)
    sim.push(theta=0.4, x=0.2)
    log = device.run(0.5).check().log
    assert sim.now_s() > 4
    assert np.abs(log["theta"]).max() < 0.006 and log["x"][0] == 0 and sim.state["x"] > 0.15


@on_native
def test_a_rig_that_never_rests_is_named(open_rig, example):
    device = open_rig(example("cartpole", arming={"timeout_s": 5}))
    device.port.hands_off = True
    device.port.push(theta=1.0)
    with pytest.raises(CheckError, match="last to move was theta"):
        device.run(1)
    assert device.agent.state == messages.STATE_IDLE


@on_native
def test_a_run_starts_when_the_release_switch_is_let_go(open_rig, example):
    switch = {"button": {"kind": "switch", "pins": 7}}
    device = open_rig(example("cartpole", sensors=switch, arming={"release": "button"}))
    sim, armed_s = device.port, []
    sim.hands_off = True
    for time_s, pressed in (
        (2, True),
        (2.3, False),
        (3, True),
        (5, False),
        (6, True),
    ):  # the first is too brief
        sim.after(time_s, lambda pressed=pressed: sim.press("button", pressed))
    sim.at(0, lambda: armed_s.append(sim.now_s()))
    recording = device.run(10)
    assert armed_s[0] == pytest.approx(5, abs=0.05)
    assert recording.reason == "switch" and recording.seconds == pytest.approx(1, abs=0.05)


@on_native
def test_a_slower_controller_runs_every_nth_tick(open_rig, example):
    count = ops.state("count", 0)
    ramp = System.from_graph(Graph([], {"force": 0.01 * count}, {count: count + 1}), 0.05)
    device = open_rig(example("cartpole"), controller=ramp)
    for _ in range(2):
        np.testing.assert_allclose(device.run(0.23).log["force"], 0.01 * (np.arange(23) // 5), atol=1e-7)
    assert device.run(0.2, every=5).log.time_s == pytest.approx([0, 0.05, 0.1, 0.15])


def test_each_trial_starts_from_a_fresh_draw(open_rig, example):
    device = open_rig(example("cartpole", simulation={"start_std": {"x": 0.05}, "start": {"x": 0.1}}))
    starts = []
    for _ in range(3):
        starts.append(device.run(0.01).log["x"][0])
        assert device.port.state["x"] == pytest.approx(0.1 + starts[-1], abs=2e-4)
    assert len(set(starts)) == 3


@on_native
def test_pushes_delay_and_a_sagging_supply_reach_the_plant(open_rig, example):
    device = open_rig(example("dc-motor", simulation={"delay_s": 0.03}))
    sim = device.port
    sim.at(1.5, lambda: sim.set_gain("voltage", 0.8))
    sim.at(3.0, lambda: sim.push(dangle=20))
    speed = device.run(3.1, excite=[12.0]).log["speed"]
    assert np.flatnonzero(speed)[0] == 4
    assert speed[295] / speed[145] == pytest.approx(0.79, abs=0.015)
    assert speed[301] - speed[299] == pytest.approx(20, abs=2)
