"""Small models from each exporter, imported and compared with ONNX Runtime.

    python codegen/tests/exporters.py FOLDER keras torch sklearn sb3    writes these exporters' models
    python codegen/tests/exporters.py FOLDER                            checks every .onnx file there

`keras` needs tensorflow and tf2onnx, and may run in an environment without Rigloop.
"""

import sys
from pathlib import Path

import numpy as np


def keras_models(folder):
    import keras
    from keras import layers as k

    series = {
        "conv-causal": [k.Conv1D(3, 3, padding="causal", dilation_rate=2), k.GlobalMaxPooling1D()],
        "conv-pool": [k.Conv1D(3, 3, padding="same"), k.MaxPooling1D(), k.AveragePooling1D(2), k.Flatten()],
        "conv-separable": [k.SeparableConv1D(3, 3, strides=2), k.BatchNormalization(), k.Flatten()],
        "conv-transpose": [k.Conv1DTranspose(2, 3, strides=2), k.UpSampling1D(), k.Cropping1D(), k.Flatten()],
        "conv-2d": [k.Reshape((4, 4, 1)), k.Conv2D(2, 2), k.MaxPooling2D(), k.Flatten()],
        "rnn": [k.SimpleRNN(3)],
        "lstm": [k.LSTM(3)],
        "gru-stack": [k.GRU(3, return_sequences=True), k.GRU(2, reset_after=False)],
        "bidirectional": [k.Bidirectional(k.LSTM(2, return_sequences=True)), k.GlobalAveragePooling1D()],
        "dense": [
            k.Flatten(),
            k.Dense(4, "gelu"),
            k.LayerNormalization(),
            k.Dense(4, "silu"),
            k.Dropout(0.1),
        ],
        "activations": [k.Dense(3, name) for name in ("elu", "selu", "mish", "hard_sigmoid", "softmax")],
        "normalised": [k.Normalization(mean=1.0, variance=2.0), k.PReLU(), k.UnitNormalization()],
    }
    models = {name: keras.Sequential([k.Input((8, 2)), *each, k.Dense(2)]) for name, each in series.items()}
    x = k.Input((4, 2))
    models["attention"] = keras.Model(x, k.MultiHeadAttention(2, 2)(x, x))
    for name, model in models.items():
        model(np.zeros((1, *model.input_shape[1:]), "f"))
        model.export(folder / f"keras-{name}.onnx", format="onnx", verbose=False)


def torch_models(folder):
    import torch
    from torch import nn

    class Function(nn.Module):
        def __init__(self, function, layer=None):
            super().__init__()
            self.function, self.layer = function, layer

        def forward(self, x):
            return self.function(self.layer(x) if self.layer else x)

    levels = torch.tensor([-1.0, 0.0, 2.0, 5.0])
    models = {
        "conv": nn.Sequential(nn.Conv1d(3, 2, 2), nn.BatchNorm1d(2), nn.SiLU(), nn.AdaptiveAvgPool1d(1)),
        "conv-transpose": nn.Sequential(nn.ConvTranspose1d(3, 2, 3, 2, 1), nn.AdaptiveMaxPool1d(1)),
        "upsample": nn.Sequential(nn.Upsample(scale_factor=2), nn.MaxPool1d(3, ceil_mode=True)),
        "transformer": nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        "lstm": Function(lambda y: y[0][:, -1], nn.LSTM(4, 3, 2, batch_first=True)),
        "cell": Function(torch.tanh, nn.Sequential(nn.Flatten(), nn.GRUCell(12, 3))),
        "discrete": Function(lambda y: levels[y.argmax(-1)], nn.Linear(4, 4)),
        "angles": Function(lambda x: torch.atan2(x, x.flip(-1)) + x % 1.5 + torch.asin(x.tanh()) + x.sinh()),
        "sums": Function(lambda x: x.cumsum(-1) + x.amin(-1, True) + x.prod(1, True) + x.logsumexp(1, True)),
        "spread": Function(lambda x: x.std(-1) + x.norm(1, -1) + x.max(-1).values + x.min(-1).indices),
        "einsum": Function(lambda x: torch.einsum("bij,bkj->bik", x, x).tril()),
        "assigned": Function(lambda x: x.index_fill(2, torch.tensor([1]), 0.5).roll(1, 2) + (x > 0).int()),
    }
    for name, model in models.items():
        torch.onnx.export(
            model.eval(),
            torch.randn(1, 3, 4),
            folder / f"torch-{name}.onnx",
            verbose=False,
            external_data=False,
        )


def sklearn_models(folder):
    from skl2onnx import to_onnx
    from sklearn import compose, decomposition, ensemble, impute, linear_model, neural_network, svm, tree
    from sklearn import preprocessing as p
    from sklearn.pipeline import make_pipeline

    x = np.random.default_rng(0).normal(size=(60, 3)).astype("f")
    y = x[:, 0] * x[:, 1] + x[:, 2]
    parts = [(p.StandardScaler(), [0]), (p.PolynomialFeatures(3), [1, 2]), ("passthrough", [2])]
    ridge = linear_model.Ridge
    models = {
        "columns": [compose.make_column_transformer(*parts), ridge()],
        "scalers": [impute.SimpleImputer(), p.RobustScaler(), p.MinMaxScaler(), p.Normalizer(), ridge()],
        "pca": [p.PolynomialFeatures(2), decomposition.PCA(4), linear_model.Lasso(0.01)],
        "mlp": [p.MaxAbsScaler(), neural_network.MLPRegressor(hidden_layer_sizes=(4,), max_iter=20)],
        "svr": [svm.SVR()],
        "tree": [tree.DecisionTreeRegressor(max_depth=3)],
        "forest": [ensemble.RandomForestRegressor(3, max_depth=3)],
        "boosting": [ensemble.GradientBoostingRegressor(n_estimators=3)],
    }
    for name, steps in models.items():
        exported = to_onnx(make_pipeline(*steps).fit(x, y), x[:1])
        (folder / f"sklearn-{name}.onnx").write_bytes(exported.SerializeToString())


def sb3_models(folder):
    import stable_baselines3 as sb3
    import torch

    class Deterministic(torch.nn.Module):
        def __init__(self, policy):
            super().__init__()
            self.policy = policy

        def forward(self, observation):
            return self.policy(observation, deterministic=True)

    tasks = {"Pendulum-v1": (sb3.PPO, sb3.SAC, sb3.TD3), "CartPole-v1": (sb3.PPO, sb3.DQN)}
    for task, methods in tasks.items():
        for method in methods:
            policy = method("MlpPolicy", task, policy_kwargs={"net_arch": [4]}).policy
            example = torch.zeros(1, *policy.observation_space.shape)
            for dynamo in (False, True):
                path = folder / f"sb3-{method.__name__}-{task}-{'default' if dynamo else 'script'}.onnx"
                torch.distributions.Distribution.set_default_validate_args(False)
                torch.onnx.export(
                    Deterministic(policy).eval(),
                    example,
                    path,
                    dynamo=dynamo,
                    verbose=False,
                    external_data=False,
                )


def without_erfc(path):
    """tf2onnx writes Erfc for a GELU, and ONNX Runtime has none."""
    import onnx

    model = onnx.load(path)
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Erfc":
            result = node.output[0]
            nodes.append(onnx.helper.make_node("Erf", node.input, [f"{result} erf"]))
            nodes.append(onnx.helper.make_node("Constant", [], [f"{result} one"], value_float=1.0))
            node = onnx.helper.make_node("Sub", [f"{result} one", f"{result} erf"], [result])
        nodes.append(node)
    graph = model.graph
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model


def compared(path):
    """The imported graph, rows of inputs, and ONNX Runtime's answers to them."""
    import onnxruntime

    from rigloop_codegen.frontends.onnx import from_onnx

    graph = from_onnx(path)
    session = onnxruntime.InferenceSession(without_erfc(path).SerializeToString())
    rng = np.random.default_rng(1)
    shapes = {x.name: [n if isinstance(n, int) else 1 for n in x.shape] for x in session.get_inputs()}
    rows, answers = [], []
    for _ in range(20):
        feeds = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
        feeds |= {name: abs(feeds[name]) for name in list(feeds)[1:]}  # Keras makes a variance an input
        rows.append(np.concatenate([x.ravel() for x in feeds.values()]))
        answers.append(np.concatenate([np.ravel(x) for x in session.run(list(graph.outputs), feeds)]))
    return graph, np.array(rows), np.array(answers)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for exporter in sys.argv[2:]:
        globals()[f"{exporter}_models"](folder)
    for path in [] if sys.argv[2:] else sorted(folder.glob("*.onnx")):
        from rigloop_codegen.errors import UserError
        from rigloop_codegen.evaluate import evaluate

        try:
            graph, rows, expected = compared(path)
            print(f"{path.stem:36} {np.abs(evaluate(graph, rows) - expected).max():.1e}")
        except UserError as error:
            print(f"{path.stem:36} {error}")
