"""Through pyserial and a pseudo-terminal, in real time, as with a real board."""

import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from rigloop.boards.board import find_board
from rigloop.boards.program import Program
from rigloop.boards.rig_firmware import rig_project
from rigloop.link.agent import FirmwareError
from rigloop.link.device import Device
from rigloop.link.port import LinkError
from rigloop.logs import read_log
from rigloop.rig import load_rig
from rigloop.sim.avr import AvrEmulator
from rigloop.system import System, load
from rigloop.tasks.connect import connect, open_device, simulate, true_plant
from rigloop.tasks.flash import flash
from rigloop.tasks.init import init
from rigloop.tasks.learn import learn
from rigloop.tasks.verify import verify
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_proto import PROTOCOL_HASH, messages


def simulated(rig, board, change=lambda project: project, **options):
    program = Program(load_rig(rig), find_board(board))
    return simulate(program, change(rig_project(program)), true_plant(program.rig), **options)


def blank(rig, board):
    return simulated(rig, board, emulator=partial(AvrEmulator, bootloader=True, blank=True))


@pytest.mark.parametrize("board", ["uno", "mega", "nano-old"])
def test_flash_uploads_through_the_real_bootloader_and_is_greeted(example, on_pty, tmp_path, board):
    rig = example("cartpole", board=board, folder=tmp_path)
    port = on_pty(blank(rig, board))
    assert flash(rig, port).port == port
    assert "platform = atmelavr" in (tmp_path / "firmware" / "platformio.ini").read_text()


def test_an_image_that_is_flashed_over_another_runs_against_the_plant(example, on_pty, tmp_path, centring):
    """The controller moves the firmware's variables, among them those that the bench reads and writes."""
    rig = example("cartpole", folder=tmp_path)
    rig["sensors"]["x"] = {"kind": "custom", "limits": [-0.4, 0.4]}
    port = on_pty(simulated(rig, "uno", emulator=partial(AvrEmulator, bootloader=True)))
    flash(rig, port, controller=centring)
    with connect(rig, port, controller=centring) as device:
        assert device.run(0.5, excite=np.full(50, 4.0)).check().log["x"].max() > 0.01


def test_learn_flashes_a_blank_board_and_sends_it_a_policy(example, on_pty, tmp_path):
    rig = example("pendulum", folder=tmp_path, rate_hz=20, arming={"rest_s": 0})
    rig["sensors"]["theta"]["speed"] = True
    rig["learn"] = {"trial_s": 0.5, "random_trials": 1, "policy": "affine"}
    result = learn(rig, on_pty(blank(rig, "uno")), trials=2, output=tmp_path / "policy.rlm")
    log, policy = read_log(result.folder / "trial-002.csv"), load(result.folder / "trial-002.rlm")
    assert len(log) == 11 and np.abs(log["torque"]).max() > 0.01
    np.testing.assert_allclose(
        log["torque"], policy.simulate(log.columns(policy.input_names))[:, 0], atol=1e-5
    )


def test_verify_measures_the_chip_on_a_port(example, on_pty):
    x = ops.input("x", 2)
    model = System.from_graph(Graph([x], {"y": ops.sin(x)}))
    result = verify(model, "uno", port=on_pty(blank(example("cartpole"), "uno")), max_rows=20)
    assert result.max_error < 1e-6
    assert result.step_s == pytest.approx(result.cycles / 16e6, rel=0.15)


def test_a_killed_host_leaves_the_motors_safe_and_a_readable_log(on_pty, tmp_path):
    init(tmp_path, "pendulum")
    device, path = simulated(tmp_path, "native"), tmp_path / "log.csv"
    port = on_pty(device)
    options = ["--port", port, "--excite", "steps", "--seconds", "600", "-o", path]
    with subprocess.Popen([sys.executable, "-m", "rigloop", "run", tmp_path, *options]) as host:
        while host.poll() is None and not (path.exists() and path.stat().st_size > 2000):
            time.sleep(0.05)
        host.kill()
    killed_s = device.now_s()
    while device.now_s() < killed_s + 0.3:
        time.sleep(0.05)
    assert device.drives["torque"] == 0
    log = read_log(path)
    assert len(log) > 50 and np.abs(log["torque"]).min() > 0 and not log["lost_before"].any()
    with connect(tmp_path, port) as again:
        assert again.fault() in ("command_expired", "host_silent")


def test_the_wrong_firmware_is_named_and_never_armed(example, on_pty, centring):
    device = simulated(example("cartpole"), "native")
    port = on_pty(device)
    with pytest.raises(FirmwareError, match=r"x, theta, force, 100 Hz\) was built from another rig.toml"):
        connect(example("cartpole", actuators={"force": {"invert": True}}), port)
    with pytest.raises(FirmwareError, match="has no controller"):
        connect(example("cartpole"), port, controller=centring)
    assert device.levels == [0, 0]


def test_another_protocol_is_named_with_both_hashes(example, on_pty):
    def older(project):
        config = project.sources["rl_config.h"].replace(f"{PROTOCOL_HASH:#x}", "0x1234")
        return replace(project, sources={**project.sources, "rl_config.h": config})

    port = on_pty(simulated(example("cartpole"), "native", older))
    with pytest.raises(FirmwareError, match=f"protocol 00001234, and this Rigloop {PROTOCOL_HASH:08x}"):
        connect(example("cartpole"), port)


def test_a_board_without_firmware_is_named(example):
    board = blank(example("cartpole"), "uno")
    with pytest.raises(LinkError, match="No Rigloop firmware answers"):
        Device(board, load_rig(example("cartpole")))
    board.close()


def test_the_megas_bootloader_is_left_to_start_the_firmware(example):
    board = simulated(example("cartpole"), "mega", emulator=partial(AvrEmulator, bootloader=True))
    board.reset()
    with Device(board, load_rig(example("cartpole"))) as device:
        assert 0.5 < board.now_s() < 2 and device.sensor_names == ["x", "theta"]


def test_behind_optiboot_a_trial_survives_and_no_reset_rearms(example, centring):
    """Optiboot clears the reset flags, and uses some RAM."""
    program = Program(load_rig(example("cartpole", untethered_s=0.3)), find_board("uno"), centring)
    project = rig_project(program, standalone=True)
    board = simulate(
        program, project, true_plant(program.rig), emulator=partial(AvrEmulator, bootloader=True)
    )
    with open_device(board, program, project) as device:
        board.sleep(1.5)
        assert board.bench.state == messages.STATE_RUNNING
        device.start_untethered(0.3)
        board.sleep(1.5)
        for cause in ("brown_out", "reset"):
            board.reset(cause)
            board.sleep(3)
            assert board.bench.state == messages.STATE_IDLE
        assert len(device.download().check().rows) == 30
