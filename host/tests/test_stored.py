"""What a release stored opens whole. The folder's name is the commit that wrote its files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rigloop
from rigloop.rig import example_folder
from rigloop.tasks.verify import measure_c

STORED = Path(__file__).parent / "stored" / "94b9386"
EXPECTED = json.loads((STORED / "expected.json").read_text())


def last_outputs(system):
    inputs = 0.3 * np.sin(np.arange(12)[:, None] + np.arange(len(system.inputs)))
    leading = np.full((4, len(system.outputs)), 0.1) if system.estimated or system.feedback else None
    return system.simulate(inputs, leading)[-3:].ravel()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_system_gives_the_same_numbers_and_so_does_its_new_file(name, tmp_path):
    old = rigloop.load(STORED / f"{name}.rlm")
    old.save(tmp_path / "new.rlm")
    new = rigloop.load(tmp_path / "new.rlm")
    for system in (old, new):
        assert_allclose(last_outputs(system), EXPECTED[name]["outputs"], rtol=1e-5, atol=1e-7)
    assert rigloop.show(new) == rigloop.show(old)
    assert (new.validation, new.setpoints, new.outputs) == (old.validation, old.setpoints, old.outputs)


@pytest.mark.parametrize("name", ["ss", "gru", "fixed"])
def test_the_c_of_a_stored_network_gives_those_numbers_too(name, tmp_path):
    system = rigloop.codegen(STORED / f"{name}.rlm", tmp_path).system
    files = {file.name: file.read_text() for file in tmp_path.glob("model.*")}
    inputs = np.float32(0.3 * np.sin(np.arange(12)[:, None] + np.arange(len(system.inputs))))
    outputs = measure_c(files, "native", inputs, len(system.outputs))[0]
    assert_allclose(outputs, system.simulate(inputs), rtol=1e-5, atol=1e-6)


def test_stored_models_keep_their_intervals_and_their_refusal(tmp_path):
    columns = rigloop.predict(STORED / "arx.rlm", {"voltage": np.ones(5)}, interval=0.9)
    assert (columns["speed_high"] > columns["speed"]).all()
    with pytest.raises(rigloop.UserError, match="future"):
        rigloop.codegen(STORED / "future.rlm", tmp_path)


def test_a_stored_discovery_is_designed_for():
    controller = rigloop.design(STORED / "discovered.rlm", example_folder("pendulum"), runs=32)
    assert controller.info["design"]["monte_carlo"]["success"] > 0.9


@pytest.mark.parametrize(("name", "example"), [("pid", "dc-motor"), ("lqr", "balancer")])
def test_a_stored_controller_passes_on_its_rig_and_its_model(name, example):
    assert rigloop.monte_carlo(STORED / f"{name}.rlm", example_folder(example), 32).rate == 1
    assert rigloop.hil(example_folder(example), STORED / f"{name}.rlm", port="sim:native", starts=1).passed


def test_a_stored_controller_is_guarded():
    rig = rigloop.load_rig(example_folder("dc-motor"))
    blind = rig.model_copy(update={"simulation": rig.simulation.model_copy(update={"unplugged": ("angle",)})})
    with pytest.raises(rigloop.CheckError, match="did not answer"):
        rigloop.run(blind, "sim:native", controller=STORED / "pid.rlm", seconds=5)


def test_a_stored_learning_run_resumes(tmp_path):
    shutil.copytree(STORED / "policy.trials", tmp_path / "policy.trials")
    shutil.copy(STORED / "policy.rlm", tmp_path)
    settings = {"effort": 0.01, "trial_s": 1.0, "centres": 5}
    rig = example_folder("pilco-cartpole")
    result = rigloop.learn(
        rig, "sim:native", trials=3, output=tmp_path / "policy.rlm", settings=settings, resume=True
    )
    assert [attempt.plan is None for attempt in result.attempts] == [True, True, False]
    assert result.attempts[1].values is not None
