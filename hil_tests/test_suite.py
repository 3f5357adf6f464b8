"""`hil` on rigs that are unlike the cart-pole, and on firmware that it must fail."""

from xml.etree import ElementTree

import numpy as np
import pytest

from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system import System
from rigloop.tasks.design import design
from rigloop.tasks.hil import hil
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph

QUICK = {"port": "sim:native", "starts": 1, "seconds": 1}


def rig_with(actuator):
    """Its actuator has another name than the plant's input."""
    return {
        "board": "uno",
        "rate_hz": 100,
        "sensors": {"x": {"kind": "custom"}},
        "actuators": {"motor": {"limit": 1, **actuator}},
        "simulation": {"plant": "mass-spring-damper"},
    }


def steady():
    return System.from_graph(Graph([], {"motor": ops.constant(0.5)}))


@pytest.mark.parametrize(
    ("actuator", "port"),
    [
        ({"kind": "servo", "pins": 9}, "sim:native"),
        ({"kind": "stepper", "pins": [5, 6], "scale": 1e-4}, "sim:uno"),
    ],
)
def test_a_servo_that_holds_and_a_stepper_that_stands_are_safe(actuator, port):
    assert hil(rig_with(actuator), steady(), **QUICK | {"port": port}).passed


def test_a_drive_that_returns_after_the_reset_fails(monkeypatch):
    """As if the board went on with its run once it had started again."""
    resets_s, reset, drives = [], SimulatedRig.reset, SimulatedRig.drives.fget

    def resumed(sim):
        return {"motor": 0.5} if resets_s and sim.now_s() > resets_s[0] + 1.5 else drives(sim)

    monkeypatch.setattr(SimulatedRig, "reset", lambda sim: (resets_s.append(sim.now_s()), reset(sim)))
    monkeypatch.setattr(SimulatedRig, "drives", property(resumed))
    with pytest.raises(CheckError) as failure:
        hil(rig_with({"kind": "custom"}), steady(), **QUICK)
    assert [case["name"] for case in failure.value.details["cases"] if not case["passed"]] == ["device reset"]


def test_a_seed_gives_the_same_runs_on_any_number_of_cores():
    rig = rig_with({"kind": "custom"})
    rig["simulation"]["noise"] = {"x": 0.01}
    alone, together = (
        hil(rig, steady(), port="sim:uno", starts=2, seconds=0.6, jobs=jobs) for jobs in (1, 3)
    )
    assert alone.as_dict() == together.as_dict()
    for name, recording in alone.recordings.items():
        np.testing.assert_array_equal(recording.rows, together.recordings[name].rows)
    assert alone.recordings["start 1"].log["x"][0] != alone.recordings["start 2"].log["x"][0]


def test_results_never_take_the_place_of_a_recording(tmp_path):
    (log := tmp_path / "log.csv").write_text("time,x\n")
    with pytest.raises(UserError, match="never overwritten"):
        hil(rig_with({"kind": "custom"}), steady(), junit=log, **QUICK)


def test_names_stay_text_in_the_pages_and_the_xml(tmp_path):
    name, rig = '<script>]]>&"$_{*/', rig_with({"kind": "custom", "limit": 20})
    rig |= {"sensors": {name: {"kind": "custom", "unit": "<b>$^"}}, "goal": {name: 0.1}}
    rig["simulation"]["wiring"] = {name: "x"}
    controller = design("mass-spring-damper", rig, runs=1, report=tmp_path / "design.html")
    hil(
        rig, controller, port="sim:native", starts=1, junit=tmp_path / "hil.xml", report=tmp_path / "hil.html"
    )
    assert name in ElementTree.parse(tmp_path / "hil.xml").find("testcase/system-out").text
    for page in ("design.html", "hil.html"):
        text = (tmp_path / page).read_text()
        assert "&lt;script&gt;" in text and "<script" not in text and "<b>" not in text
