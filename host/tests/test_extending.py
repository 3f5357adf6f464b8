"""The tables of methods and boards take new entries, and the public functions are typed."""

import inspect
from dataclasses import fields, replace
from typing import Any, get_args

import numpy as np
import pytest

import rigloop
from rigloop.boards import board
from rigloop.control import methods
from rigloop.control.learning.problem import Problem, Settings
from rigloop.logs import LogKeywords, LogOptions
from rigloop.rig import example_folder

PROPORTIONAL = """
from rigloop.control.candidate import Candidate
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph

def candidates(setup, seed):
    ((name, goal),) = setup.task.goal.items()
    reading = ops.input("reading")
    command = setup.holding + 0.2 * (ops.tunable("setpoint", goal) - reading)
    yield Candidate(Graph([reading], {"command": command}), [name], "Proportional control")
"""


def test_a_control_method_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "proportional.py").write_text(PROPORTIONAL)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    rig = example_folder("dc-motor")
    controller = rigloop.design(
        "dc-motor",
        rig,
        method="proportional",
        uncertainty=0.01,
        report=tmp_path / "page.html",
        tolerance={"speed": 8},
    )
    assert controller.info["summary"].startswith("Proportional control, from speed to voltage")
    log = rigloop.run(rig, "sim:native", controller=controller, seconds=2).log
    assert log["speed"][-50:].mean() == pytest.approx(50, abs=5)


def test_a_board_is_one_entry_of_data(tmp_path, monkeypatch):
    mini = replace(board.NANO, name="mini", platformio_id="pro16MHzatmega328", flash_bytes=30_000)
    monkeypatch.setattr(board, "KNOWN", [*board.KNOWN, mini])
    rigloop.init(tmp_path, "dc-motor")
    flashed = rigloop.flash(tmp_path, "sim:mini")
    assert flashed.board == "mini" and 0 < flashed.worst_tick_s < 0.01


@pytest.mark.parametrize(
    "name", [name for name in rigloop.__all__ if inspect.isfunction(getattr(rigloop, name))]
)
def test_a_public_function_names_and_types_its_keywords(name):
    signature = inspect.signature(getattr(rigloop, name))
    for each in signature.parameters.values():
        assert each.kind is not each.VAR_KEYWORD and each.annotation is not each.empty
        assert Any not in (each.annotation, *get_args(each.annotation))
    assert Any not in (signature.return_annotation, *get_args(signature.return_annotation))


def test_the_log_keywords_are_the_log_options():
    assert list(LogKeywords.__annotations__) == [each.name for each in fields(LogOptions)]


def test_a_speed_of_any_name_keeps_its_position():
    sensors = {"theta": {"kind": "encoder", "pins": [2, 3], "scale": 0.01, "angle": True, "speed": "omega"}}
    motor = {"u": {"kind": "custom", "limit": 1}}
    rig = rigloop.load_rig(
        {"board": "m4", "rate_hz": 20, "sensors": sensors, "actuators": motor, "goal": {"theta": 1}}
    )
    assert Problem.of(rig, Settings()).speeds == {0: 1}


def test_a_controller_keeps_its_setpoints_through_torch():
    rig = example_folder("dc-motor")
    designed = rigloop.design("dc-motor", rig, method="pid", runs=4)
    controller = designed.with_weights_of(designed.to_torch())
    log = rigloop.run(rig, "sim:native", controller=controller, seconds=2, setpoint="speed=20@0").log
    assert np.mean(log["speed"][-50:]) == pytest.approx(20, abs=0.5)
