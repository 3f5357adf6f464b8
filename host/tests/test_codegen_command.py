import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from compiled import run_c
from networks import Recurrent, export, mlp
from numpy.testing import assert_allclose
from torch import nn

import rigloop
from rigloop.tasks.codegen import prepare
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph


@pytest.fixture
def net(tmp_path):
    torch.manual_seed(0)
    module = mlp([3, 8, 2], nn.Tanh)
    return module, export(
        module, torch.zeros(1, 3), tmp_path / "net.onnx", input_names=["x"], output_names=["y"]
    )


def test_an_onnx_file_becomes_a_library_in_either_precision(cli, net, tmp_path):
    result = cli("codegen", net[1], "--name", "arm", "-o", tmp_path / "lib")
    assert (result["inputs"], result["outputs"]) == (["x[0]", "x[1]", "x[2]"], ["y[0]", "y[1]"])
    assert sorted(p.name for p in (tmp_path / "lib").iterdir()) == [
        "arm.c",
        "arm.h",
        "library.json",
        "library.properties",
    ]
    assert json.loads((tmp_path / "lib" / "library.json").read_text())["name"] == "arm"

    fixed = ["codegen", net[1], "--precision", "fixed", "-o", tmp_path / "lib"]
    assert "--calibration" in cli(*fixed, code=2)["error"]
    rows = np.random.default_rng(0).normal(size=(200, 3))
    np.savetxt(tmp_path / "two.csv", rows[:, :2], delimiter=",", header="a,b", comments="")
    assert "2 columns" in cli(*fixed, "--calibration", tmp_path / "two.csv", code=2)["error"]
    np.savetxt(tmp_path / "rows.csv", rows, delimiter=",", header="a,b,c", comments="")
    assert 0 < cli(*fixed, "--calibration", tmp_path / "rows.csv")["max_error"] < 0.002
    assert (
        "off by" in cli(*fixed, "--calibration", tmp_path / "rows.csv", "--tolerance", 1e-7, code=1)["error"]
    )
    system = prepare(net[1], precision="fixed", calibration=tmp_path / "rows.csv")
    assert_allclose(
        run_c(system.graph, rows, tmp_path)[0], net[0](torch.tensor(rows).float()).detach(), atol=1e-3
    )


def test_onnx_out_names_its_channels_and_never_overwrites_the_source(cli, net, tmp_path):
    cli("codegen", net[1], "--to", "onnx", "-o", tmp_path / "out.onnx")
    session, x = onnxruntime.InferenceSession(tmp_path / "out.onnx"), torch.randn(4, 3)
    assert_allclose(session.run(None, {"input": x.numpy()})[0], net[0](x).detach(), atol=1e-6)
    assert json.loads(session.get_modelmeta().custom_metadata_map["outputs"]) == ["y[0]", "y[1]"]
    assert "is being read" in cli("codegen", net[1], "-o", net[1], code=2)["error"]
    (tmp_path / "run.csv").write_text("precious")
    with pytest.raises(rigloop.UserError, match="never overwritten"):
        prepare(net[1]).save(tmp_path / "run.csv")
    assert (tmp_path / "run.csv").read_text() == "precious"


def test_tables_that_an_avr_cannot_read_are_refused(cli, tmp_path):
    x = ops.input("x", 100)
    rigloop.System.from_graph(Graph([x], {"y": np.random.default_rng(0).normal(size=(175, 100)) @ x})).save(
        tmp_path / "big"
    )
    assert (
        "70,000 bytes"
        in cli("codegen", tmp_path / "big", "--board", "mega", "-o", tmp_path / "c", code=1)["error"]
    )
    assert not (tmp_path / "c").exists()


def test_a_library_is_not_given_a_files_name(net, tmp_path):
    with pytest.raises(UserError, match="a C library is a folder"):
        rigloop.codegen(net, tmp_path / "x.rlm")
    assert not (tmp_path / "x.rlm").exists()


def test_a_header_says_what_a_designed_controllers_tunables_hold(tmp_path):
    rigloop.codegen(Path(__file__).parent / "stored" / "94b9386" / "lqr.rlm", tmp_path)
    header = " ".join((tmp_path / "model.h").read_text().replace(" * ", " ").split())
    assert "Rows: voltage. Columns: wheel, pitch, dwheel, dpitch, voltage 1 ago, integral 1" in header
    assert "for each of: wheel [rad], pitch [rad]" in header


def test_a_parameter_can_stay_tunable(cli, net, tmp_path):
    cli("codegen", net[1], "--tunable", "2.bias", "-o", tmp_path)
    assert "#define MODEL_TUNABLES 2" in (tmp_path / "model.h").read_text()
    assert "'2.bias'" in cli("codegen", net[1], "--tunable", "2.bais", "-o", tmp_path, code=2)["error"]


def test_a_net_goes_to_torch_is_trained_and_comes_back(net):
    system, x = rigloop.from_torch(net[0].train()), torch.randn(50, 3)
    assert net[0].training
    assert_allclose(system.simulate(x), net[0](x).detach(), atol=1e-6)
    module = system.to_torch()
    optimiser = torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(100):
        optimiser.zero_grad()
        (module(x) - x[:, :2]).square().mean().backward()
        optimiser.step()
    assert np.mean((system.with_weights_of(module).simulate(x) - x[:, :2].numpy()) ** 2) < 0.02


def test_a_recurrent_module_streams_without_an_example():
    module, x = Recurrent(nn.GRU, 2, 4, 1, "all"), torch.randn(1, 9, 2)
    assert_allclose(rigloop.from_torch(module, stream=True).simulate(x[0]), module(x)[0].detach(), atol=1e-6)
