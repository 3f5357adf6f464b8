import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from networks import Rbf, Recurrent, export, mlp
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper
from random_graphs import random_graph, random_inputs
from torch import nn

from rigloop_codegen import ops
from rigloop_codegen.backends.onnx import to_onnx
from rigloop_codegen.channels import channels_of
from rigloop_codegen.errors import UserError
from rigloop_codegen.evaluate import evaluate
from rigloop_codegen.frontends.onnx import from_onnx
from rigloop_codegen.graph import Graph, in_order
from rigloop_codegen.operations import Op
from rigloop_codegen.passes.derive import gradient


def session_of(graph):
    model = to_onnx(graph, channels_of(graph.inputs), channels_of(graph.outputs))
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def test_exported_random_graphs_agree_in_onnx_runtime():
    for seed in range(50):
        graph = random_graph(seed)
        session, inputs = session_of(graph), random_inputs(graph, 2, 5).astype(np.float32)
        state, outputs = np.zeros((2, session.get_inputs()[1].shape[1]), np.float32), []
        for step in range(5):
            output, state = session.run(None, {"input": inputs[:, step], "state": state})
            outputs.append(output[1])
        assert_allclose(outputs, evaluate(graph, inputs[1]), atol=1e-4, rtol=1e-4, err_msg=seed)


def test_an_export_can_be_imported_again():
    graphs = [random_graph(seed, stateful=False) for seed in range(40)]
    assert sum(Op.LOOKUP in {node.op for node in in_order(g.outputs.values())} for g in graphs) > 15
    for graph in graphs:
        again = from_onnx(to_onnx(graph, channels_of(graph.inputs), channels_of(graph.outputs)))
        inputs = random_inputs(graph, 5)
        assert_allclose(evaluate(again, inputs), evaluate(graph, inputs), atol=1e-4, rtol=1e-4)


def test_exported_gradients_and_every_quadrant_of_atan2():
    x = ops.input("x", 2)
    graphs = [Graph([x], {"angle": ops.atan2(x[0], x[1]), "on axis": ops.atan2(0 * abs(x[0]), x[1])})]
    for graph in (random_graph(seed, smooth=True, stateful=False) for seed in range(15)):
        slopes = gradient(graph.outputs["c"], [*graph.inputs, *graph.parameters])
        graphs.append(Graph(graph.inputs, {"gradient": ops.concat(slopes)}))
    for graph in graphs:
        inputs = random_inputs(graph, 20).astype(np.float32)
        assert_allclose(session_of(graph).run(None, {"input": inputs})[0], evaluate(graph, inputs), atol=2e-4)


def trained_batch_norm(layer, shape):
    layer(3 * torch.randn(8, *shape) + 1)
    return layer


NETWORKS = {
    "activations": lambda: (
        nn.Sequential(
            *(
                part
                for f in (
                    nn.Softplus,
                    nn.ELU,
                    nn.GELU,
                    nn.SiLU,
                    nn.LeakyReLU,
                    nn.Hardtanh,
                    nn.PReLU,
                    nn.Softsign,
                )
                for part in (nn.Linear(4, 4), f())
            ),
            nn.Dropout(),
            nn.Softmax(-1),
        ),
        (1, 4),
    ),
    "normalised": lambda: (
        nn.Sequential(nn.Linear(3, 6), trained_batch_norm(nn.BatchNorm1d(6), [6]), nn.LayerNorm(6)),
        (1, 3),
    ),
    "convolutions": lambda: (
        nn.Sequential(
            nn.ConstantPad1d((2, 0), 0),
            nn.Conv1d(2, 4, 3, dilation=2),
            nn.GroupNorm(2, 4),
            nn.MaxPool1d(2),
            nn.Conv1d(4, 4, 3, stride=2, padding=1, groups=2),
            nn.Flatten(),
            nn.Linear(16, 2),
        ),
        (1, 2, 18),
    ),
    "rbf": lambda: (Rbf(4, 7), (1, 4)),
    "gru": lambda: (Recurrent(nn.GRU, 3, 5, 2, num_layers=2), (1, 4, 3)),
    "lstm": lambda: (Recurrent(nn.LSTM, 3, 5, 2, "all", bidirectional=True), (1, 4, 3)),
    "rnn": lambda: (Recurrent(nn.RNN, 3, 5, 2, "mean", nonlinearity="relu"), (1, 4, 3)),
    "gru cell": lambda: (nn.GRUCell(3, 5), (1, 3)),
}


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_both_torch_exporters(name, dynamo, tmp_path):
    torch.manual_seed(0)
    module, shape = NETWORKS[name]()
    x = torch.randn(shape)
    graph = from_onnx(export(module, x, tmp_path / "net.onnx", dynamo))
    assert_allclose(evaluate(graph, x.reshape(1, -1))[0], module(x).detach().ravel(), atol=2e-6)


@pytest.mark.parametrize(
    ("kind", "read", "dynamo"), [(nn.GRU, "last", True), (nn.LSTM, "all", True), (nn.RNN, "all", False)]
)
def test_streaming_equals_the_whole_sequence(kind, read, dynamo, tmp_path):
    torch.manual_seed(0)
    module = Recurrent(kind, 3, 5, 2, read, num_layers=2)
    options = {} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "time"}}}
    graph = from_onnx(
        export(module, torch.randn(1, 4, 3), tmp_path / "net.onnx", dynamo, **options), stream=True
    )
    module.read, x = "all", torch.randn(1, 20, 3)
    assert_allclose(evaluate(graph, x[0]), module(x)[0].detach(), atol=2e-6)


@pytest.mark.parametrize("options", [{"read": "mean"}, {"bidirectional": True}])
def test_a_net_that_looks_along_time_is_not_streamed(options, tmp_path):
    path = export(Recurrent(nn.GRU, 3, 5, 2, **options), torch.randn(1, 4, 3), tmp_path / "net.onnx")
    with pytest.raises(UserError, match="cannot be streamed"):
        from_onnx(path, stream=True)


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_pipelines(targets):
    from skl2onnx import to_onnx as convert
    from sklearn.linear_model import Ridge
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    x = np.random.default_rng(0).normal(3, 2, size=(50, 3)).astype(np.float32)
    for steps in (
        [StandardScaler(), MLPRegressor(hidden_layer_sizes=(5,), max_iter=5, random_state=0)],
        [MinMaxScaler(), Ridge()],
    ):
        pipeline = make_pipeline(*steps).fit(x, np.sin(x[:, :targets]).squeeze())
        assert_allclose(
            evaluate(from_onnx(convert(pipeline, x[:1])), x).squeeze(), pipeline.predict(x), atol=1e-5
        )


def one_node(node, shape, **weights):
    body = helper.make_graph(
        [node],
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * (4 if weights else len(shape)))],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
    )
    return helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize("linear_before_reset", [0, 1])
def test_both_gru_variants_match_onnx_runtime(linear_before_reset):
    draw = np.random.default_rng(0).normal
    node = helper.make_node("GRU", "xwrb", ["y"], hidden_size=2, linear_before_reset=linear_before_reset)
    model = one_node(node, [10, 1, 3], w=draw(size=(1, 6, 3)), r=draw(size=(1, 6, 2)), b=draw(size=(1, 12)))
    x = np.float32(draw(size=(10, 1, 3)))
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]
    assert_allclose(evaluate(from_onnx(model), x.reshape(1, -1))[0], expected.ravel(), atol=1e-6)
    assert_allclose(evaluate(from_onnx(model, stream=True), x[:, 0]), expected[:, 0, 0], atol=1e-6)


def test_a_symbolic_batch_is_one_and_other_unknown_sizes_are_named():
    node = helper.make_node("Relu", ["x"], ["y"])
    assert from_onnx(one_node(node, ["N", 4])).input_size == 4
    with pytest.raises(UserError, match="'width'"):
        from_onnx(one_node(node, ["N", "width"]))


def test_an_unsupported_node_is_named():
    with pytest.raises(UserError, match=r"'/odd/one' \(Det\)"):
        from_onnx(one_node(helper.make_node("Det", ["x"], ["y"], name="/odd/one"), [2, 2]))


def test_a_damaged_file_or_missing_weights_get_a_message(tmp_path):
    path = export(mlp([3, 300, 1], nn.Tanh), torch.randn(1, 3), tmp_path / "net.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data")
    assert from_onnx(path).output_size == 1
    (tmp_path / "weights.data").unlink()
    with pytest.raises(UserError, match="weight file"):
        from_onnx(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match="not valid ONNX"):
        from_onnx(path)
