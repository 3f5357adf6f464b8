"""FIR, ARX and ARMAX models, by least squares on lagged products."""

from collections.abc import Sequence

import numpy as np

from rigloop.models.data import Data
from rigloop.models.families.common import (
    as_system,
    default,
    input_history,
    output_history,
    row_text,
    window_text,
)
from rigloop.models.lagged import columns, lagged_products, regress
from rigloop.models.settings import Settings
from rigloop.models.training import Effort
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

MOST_PRINTED_TERMS = 24


def fit_fir(data: Data, settings: Settings, effort: Effort) -> System:
    history, delay = default(settings.history, 20), settings.delay or 0
    tables = [np.hstack(piece) for piece in data.scaled()]
    weights, bias = _regression(data, tables, history, delay, 0, default(settings.penalty, 1e-6))
    return linear_system(data, "fir", weights, bias, history, delay, 0)


def fit_arx(data: Data, settings: Settings, effort: Effort) -> System:
    """With a noise order, past innovations join the regression (extended least squares), which removes the
    bias of coloured noise. A free run has no innovations, so they are not part of the model."""
    feedback = default(settings.feedback, default(settings.history, 4))
    history, delay = default(settings.history, feedback), settings.delay or 0
    penalty = settings.penalty or 0.0
    tables = [np.hstack(piece) for piece in data.scaled()]
    if noise := settings.noise_order or 0:
        long = max(history + delay, feedback) + min(4 * noise + 10, data.rows // (20 * tables[0].shape[1]))
        innovations = _innovations(
            data, tables, *_regression(data, tables, long, 0, long, penalty), long, 0, long
        )
        tables = [np.hstack(pair) for pair in zip(tables, innovations, strict=True)]
    weights, bias = _regression(data, tables, history, delay, feedback, penalty, noise)
    size = (history + 1) * len(data.inputs) + feedback * len(data.outputs)
    return linear_system(data, "arx", weights[:, :size], bias, history, delay, feedback)


def linear_system(
    data: Data,
    kind: str,
    weights: Array,
    bias: Array,
    history: int,
    delay: int,
    feedback: int,
    arrays: dict[str, Array] | None = None,
) -> System:
    """`weights` act on the scaled window of inputs, and then on that of the outputs."""
    inputs, window = input_history(data, history, delay)
    scaled = ops.parameter("input weights", weights[:, : window.size]) @ window + ops.parameter("bias", bias)
    if feedback:
        last, past = output_history(data, feedback)
        scaled = ops.parameter("output weights", weights[:, window.size :]) @ past + scaled
    outputs = data.output_scale.undo(scaled)
    graph = Graph([inputs], {"outputs": outputs}, {last: outputs} if feedback else {})
    return as_system(
        data, kind, graph, _equations(data, weights, bias, history, delay, feedback), None, arrays
    )


def _features(data: Data, width: int, history: int, delay: int, feedback: int, noise: int = 0) -> Array:
    inputs, both = len(data.inputs), len(data.inputs) + len(data.outputs)
    return np.concatenate(
        [
            columns(range(delay, delay + history + 1), range(inputs), width),
            columns(range(1, feedback + 1), range(inputs, both), width),
            columns(range(1, noise + 1), range(both, width), width),
        ]
    )


def _regression(
    data: Data,
    tables: Sequence[Array],
    history: int,
    delay: int,
    feedback: int,
    penalty: float,
    noise: int = 0,
) -> tuple[Array, Array]:
    covariance, mean, _ = lagged_products(tables, max(history + delay, feedback, noise) + 1)
    features = _features(data, tables[0].shape[1], history, delay, feedback, noise)
    targets = len(data.inputs) + np.arange(len(data.outputs))
    weights = regress(covariance, features, targets, penalty)
    return weights, mean[targets] - weights @ mean[features]


def _innovations(
    data: Data, tables: Sequence[Array], weights: Array, bias: Array, history: int, delay: int, feedback: int
) -> list[Array]:
    """The one-step errors of an ARX model. They are 0 until its history is filled."""
    row, taps = ops.input("row", tables[0].shape[1]), max(history + delay, feedback) + 1
    features = ops.delay(row, taps, "line")[_features(data, row.size, history, delay, feedback)]
    tape = Tape(Graph([row], {"error": row[len(data.inputs) :] - weights @ features - bias}), lanes=1)
    return [tape.run(table[None]).outputs[0] * (np.arange(len(table)) >= taps)[:, None] for table in tables]


def _equations(data: Data, weights: Array, bias: Array, history: int, delay: int, feedback: int) -> list[str]:
    """In the log's units."""
    if weights.shape[1] > MOST_PRINTED_TERMS:
        return [f"outputs[k] = a weighted sum of {window_text(history, delay, feedback)}"]
    terms = [(c.name, lag) for lag in range(delay, delay + history + 1) for c in data.inputs]
    terms += [(c.name, lag) for lag in range(1, feedback + 1) for c in data.outputs]
    u, y = data.input_scale, data.output_scale
    gains = np.concatenate([np.tile(u.gain, history + 1), np.tile(y.gain, feedback)])
    means = np.concatenate([np.tile(u.mean, history + 1), np.tile(y.mean, feedback)])
    plain = weights * gains * y.deviation[:, None]
    offsets = bias * y.deviation + y.mean - plain @ means
    names = [f"{name}[{row_text(lag)}]" for name, lag in terms]
    return [
        f"{channel.name}[k] = {offset:.9g}"
        + "".join(f" {'+-'[int(w < 0)]} {abs(w):.9g}*{name}" for w, name in zip(row, names, strict=True) if w)
        for channel, row, offset in zip(data.outputs, plain, offsets, strict=True)
    ]
