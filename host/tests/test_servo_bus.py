import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import dynamixel_sdk
import numpy as np
import pytest
import scservo_sdk

import rigloop
from rigloop.bus.loop import Servos, _serve_when_polled
from rigloop.bus.makers import MAKERS, Bus
from rigloop.bus.rig import ServoRig
from rigloop.bus.simulated import DynamixelPackets, SimulatedBus
from rigloop_codegen.errors import CheckError, UserError

KINDS = pytest.mark.parametrize("kind", list(MAKERS))


def tables(kind, **more):
    servos = {
        "a": {"id": 1, "limits": [-1, 1]},
        "b": {"id": 2, "limits": [-1, 1], "zero": 2000, "reversed": True},
    }
    return {"bus": kind, "servos": servos, **more}


@contextmanager
def connected(kind, **more):
    rig = ServoRig(**tables(kind, **more))
    with closing(SimulatedBus(rig)) as simulated, closing(Bus(kind, simulated.path, rig.baud)) as bus:
        _serve_when_polled(bus, simulated)
        yield Servos(rig, bus, simulated), simulated


def states(simulated, name):
    return [servo[getattr(servo.maker, name)] for servo in simulated.servos.values()]


def test_a_packet_is_the_one_in_the_dynamixel_manual():
    assert DynamixelPackets().sealed(1, b"\x01").hex(" ") == "ff ff fd 00 01 03 00 01 19 4e"


def test_the_makers_own_calls_drive_the_simulated_servos():
    with connected("dynamixel") as (servos, simulated):
        port, packets = servos.bus.port, dynamixel_sdk.PacketHandler(2.0)
        assert packets.ping(port, 2) == (1020, 0, 0)
        packets.write4ByteTxRx(port, 1, 104, 0x00FDFFFF)  # looks like a header, and so is stuffed
        assert packets.read4ByteTxRx(port, 1, 104) == (0x00FDFFFF, 0, 0)
        packets.write4ByteTxRx(port, 1, 116, 2300)
        packets.write1ByteTxRx(port, 1, 64, 1)
        simulated.sleep(1)
        assert packets.read4ByteTxRx(port, 1, 132)[0] == pytest.approx(2300, abs=8)
    with connected("feetech") as (servos, simulated):
        packets = scservo_sdk.sms_sts(servos.bus.port)
        assert packets.ping(2) == (777, 0, 0)
        packets.WritePosEx(1, 2300, 0, 0)
        packets.write1ByteTxRx(1, scservo_sdk.SMS_STS_TORQUE_ENABLE, 1)
        simulated.sleep(1)
        assert packets.ReadPos(1)[0] == pytest.approx(2300, abs=8)


@pytest.mark.parametrize("example", ["so-101", "open-manipulator"])
def test_the_examples_check_and_follow_their_excitation(cli, tmp_path, example):
    cli("init", tmp_path, "--example", example)
    names = list(cli("check", tmp_path, "--port", "sim", "--seconds", 0.1)["sensors"])
    cli("run", tmp_path, "--port", "sim", "--excite", "multisine", "--seconds", 2, "-o", tmp_path / "log.csv")
    log = rigloop.read_log(tmp_path / "log.csv")
    goals = log.columns([f"goal_{name}" for name in names])
    assert len(log) == 200
    assert np.std(log.columns(names) - goals) < 0.4 * goals.std(axis=0).mean()
    assert "no board" in cli("flash", tmp_path, "--port", "sim", code=2)["error"]


@KINDS
def test_set_points_are_followed_no_faster_than_the_top_speed_and_within_limits(kind):
    log = rigloop.run(tables(kind), "sim", seconds=1.5, setpoint="b=0,0.8@0.2").log
    assert np.diff(log["goal_b"]).max() == pytest.approx(0.02)
    assert (log["a"][-1], log["b"][-1]) == pytest.approx((0, 0.8), abs=0.03)
    with pytest.raises(UserError, match="outside its limits"):
        rigloop.run(tables(kind), "sim", seconds=1, setpoint="b=1.2")
    with pytest.raises(CheckError, match="b did not answer"):
        rigloop.check(tables(kind, simulation={"unplugged": ["b"]}), "sim")
    with pytest.raises(CheckError, match="a moved 0 rad"):
        rigloop.check(tables(kind, simulation={"parameters": {"dry_friction": 9}}), "sim", seconds=0.1)


FAULTS = {
    "limit": lambda servos: servos[1].motion.restart({"position": 1.2}),
    "no_response": lambda servos: servos[1].motion.set_parameters({"dry_friction": 99}),
    "servo_error": lambda servos: setattr(servos[1], "error", 0x84 if servos[1].maker.watchdog else 4),
    "stopped": lambda _: signal.raise_signal(signal.SIGINT),
    "finished": lambda _: None,
}


@KINDS
@pytest.mark.parametrize("on_stop", ["off", "hold"])
@pytest.mark.parametrize("reason", FAULTS)
def test_every_ending_leaves_the_torque_as_the_rig_says(kind, on_stop, reason):
    with connected(kind, on_stop=on_stop, rate_hz=50) as (servos, simulated):

        def goals(time_s):
            if time_s == 0.1:
                assert states(simulated, "torque") == [1, 1]
                FAULTS[reason](simulated.servos)
            return np.array([0.6, 0.2]) * time_s

        assert servos.run(1.6, goals).reason == reason
        assert states(simulated, "torque") == [on_stop == "hold"] * 2
        if on_stop == "hold":
            assert states(simulated, "goal") == pytest.approx(states(simulated, "position"), abs=10)


@KINDS
def test_a_lost_servo_is_named_and_the_others_go_off(kind):
    with connected(kind) as (servos, simulated):

        def goals(time_s):
            if time_s == 0.1:
                del simulated.servos[1]
            return np.zeros(2)

        assert "a did not confirm" in servos.run(1, goals).message
        assert states(simulated, "torque") == [0]


def test_the_watchdog_trips_when_the_host_is_killed_and_the_next_run_clears_it():
    rig = tables("dynamixel", rate_hz=20, host_timeout_s=2.0)
    script = "import rigloop, sys; rigloop.run(eval(sys.argv[1]), sys.argv[2], seconds=60, setpoint='a=0.5')"
    with closing(SimulatedBus(ServoRig(**rig))) as simulated:
        with subprocess.Popen([sys.executable, "-c", script, repr(rig), simulated.path]) as host:
            while host.poll() is None and simulated.servos[1][MAKERS["dynamixel"].goal] < 2100:
                time.sleep(0.001)
                simulated.answer()
            host.kill()
        simulated.sleep(2.1)
        assert states(simulated, "watchdog") == [-1, -1]
        with closing(Bus("dynamixel", simulated.path, 1_000_000)) as bus:
            _serve_when_polled(bus, simulated)
            run = Servos(ServoRig(**rig), bus, simulated).run(0.2, lambda _: np.array([0.3, 0]))
        assert run.log["a"][-1] == pytest.approx(0.3, abs=0.03)
