"""Faults of particular boards and chips, and the check of a bare board."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from rigloop.boards.board import find_board
from rigloop.boards.program import Program
from rigloop.boards.rig_firmware import rig_project
from rigloop.rig import load_rig
from rigloop.sim.avr import AvrEmulator
from rigloop.tasks import check_board as checking
from rigloop.tasks.connect import open_device, simulate, true_plant
from rigloop_codegen.errors import CheckError


def opened(rig, board, **options):
    program = Program(load_rig(rig), board)
    project = rig_project(program)
    return open_device(simulate(program, project, true_plant(program.rig), **options), program, project)


@pytest.mark.parametrize("name", ["nano-old", "pro-mini"])
def test_behind_the_old_bootloader_a_board_comes_back_from_its_watchdog(example, tmp_path, name):
    (tmp_path / "hooks.cpp").write_text(
        '#include "hooks.h"\nvoid write_hang(float value) { for (volatile bool on = value > 0; on;) {} }\n'
    )
    rig = example("pendulum", folder=tmp_path, actuators={"hang": {"kind": "custom", "limit": 1}})
    with opened(rig, find_board(name), emulator=partial(AvrEmulator, bootloader=True)) as device:
        commands = np.column_stack([np.full(100, 0.01), np.arange(100) > 20])
        assert device.run(1, excite=commands).reason == "watchdog"
        assert device.port.drives["torque"] == 0
        assert device.run(0.2, excite=commands[:20]).ok


@pytest.mark.parametrize(
    ("changes", "channel"),
    [
        ({"actuators": {"torque": {"pins": [22, 8]}}}, "torque"),
        ({"sensors": {"theta": {"pins": [4, 2]}}}, "theta"),
    ],
)
def test_a_board_without_data_checks_its_own_pins(example, changes, channel):
    unknown = replace(find_board("mega"), pinout=None)
    with opened(example("pendulum", **changes), unknown) as device:
        with pytest.raises(CheckError, match=f"A pin of {channel} lacks PWM or an interrupt"):
            device.run(0.5, excite="steps")
        assert not any(device.port.levels)


def test_an_imu_that_wakes_with_other_ranges_is_a_fault(open_rig, example):
    device = open_rig(example("balancer"))
    registers = device.port.bench.registers[0x68]
    device.port.at(0.05, lambda: registers.__setitem__(slice(0x1B, 0x1D), [0, 0]))
    recording = device.run(0.15, excite=np.zeros((15, 1)))
    assert recording.reason == "sensor_lost" and recording.seconds < 0.075
    assert device.run(0.05, excite=np.zeros((5, 1))).ok and registers[0x1B] == 0x18


def test_check_proves_a_bare_board():
    command = [sys.executable, "-m", "rigloop", "check", "--board", "uno", "--port", "sim:uno", "--json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert "connect pin 9 to pin 2" in done.stderr
    assert result["ok"] and result["simulated"]
    assert list(result["findings"]) == ["link", "tick", "interrupt", "pwm", "watchdog"]


@pytest.mark.parametrize(
    ("simulation", "failed"),
    [
        ({"unplugged": ["edges"]}, "interrupt"),
        ({"gain": {"edges": 0.9}}, "interrupt"),
        ({"gain": {"pwm": 0.9}}, "pwm"),
    ],
)
def test_check_names_what_fails(monkeypatch, simulation, failed):
    monkeypatch.setattr(checking, "load_rig", lambda tables: load_rig(tables | {"simulation": simulation}))
    with pytest.raises(CheckError) as caught:
        checking.check_board("uno", "sim:uno")
    assert [name for name, found in caught.value.details["findings"].items() if not found["ok"]] == [failed]
