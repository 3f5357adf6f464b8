"""Networks over a window of the inputs: MLP, GRU and LSTM."""

import numpy as np

from rigloop.models import layers
from rigloop.models.data import Data
from rigloop.models.families.common import as_system, default, input_history, window_text
from rigloop.models.lagged import whitening, windows
from rigloop.models.settings import Settings
from rigloop.models.training import Effort, Piece, Problem, solve
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node

MOST_FEATURE_VALUES = 2**26
STREAMS = 32  # stretches of the log that a recurrent net is trained on at once
HUBER = 0.1  # of an output's deviation


def fit_mlp(data: Data, settings: Settings, effort: Effort) -> System:
    return _fit(data, "mlp", settings, effort)


def fit_gru(data: Data, settings: Settings, effort: Effort) -> System:
    return _fit(data, "gru", settings, effort)


def fit_lstm(data: Data, settings: Settings, effort: Effort) -> System:
    return _fit(data, "lstm", settings, effort)


def _fit(data: Data, kind: str, settings: Settings, effort: Effort) -> System:
    is_mlp, delay = kind == "mlp", settings.delay or 0
    history, activation = default(settings.history, 4), settings.activation or "tanh"
    hidden = default(settings.layers, (32, 32) if is_mlp else (16,))
    cells = () if is_mlp else settings.cells or (32,)
    inputs, window = input_history(data, history, delay)
    layers.check_size(window.size, [*cells, *hidden, len(data.outputs)], len(cells))
    pieces = [
        Piece(
            windows(data.input_scale.apply(u), delay + history + 1)[:, -window.size :],
            data.output_scale.apply(y),
        )
        for u, y in data.at_most(MOST_FEATURE_VALUES // window.size).pieces
    ]
    white = whitening([u for u, _ in pieces])
    pieces = [Piece(u @ white.T, y) for u, y in pieces]

    random, updates = np.random.default_rng(settings.seed), dict[Node, Node]()
    features = x = ops.input("features", window.size)
    for i, width in enumerate(cells, 1):
        x, cell_updates = layers.recurrent(x, width, kind, f"{kind}{i}", random)
        updates |= cell_updates
    net = Graph(
        [features], {"y": layers.mlp(x, hidden, len(data.outputs), activation, "layer", random)}, updates
    )
    rows = sum(len(u) for u, _ in pieces)
    problem = Problem(net, pieces, huber=HUBER, horizon=max(rows // STREAMS, 128), dtype=np.float32)
    steps = int(np.clip(3 * rows, 3000, 40_000)) if is_mlp else int(np.clip(rows // 16, 1000, 6000))
    solution = solve(
        problem,
        effort.share(1.0, settings.iterations or steps),
        "adam",
        seed=settings.seed,
        rate=1e-2,
        decay=default(settings.penalty, 0.03 if is_mlp else 0.3),
    )

    # The whitening is folded into the first layer, so that it costs the device nothing.
    first = solution.graph.by_name[f"{kind}1.input.weights" if cells else "layer1.weights"]
    folded = solution.graph.with_values({first.name: first.data.reshape(-1, window.size) @ white})
    outputs, updates = folded.inline(window)
    graph = Graph([inputs], {"outputs": data.output_scale.undo(outputs["y"])}, updates)
    summary = [f"window: {window_text(history, delay)}, scaled ({window.size} values)"]
    summary += [f"{kind}: {width} units" for width in cells]
    summary += [*(f"dense: {width}, {activation}" for width in hidden), f"dense: {len(data.outputs)}"]
    return as_system(data, kind, graph, summary, solution)
