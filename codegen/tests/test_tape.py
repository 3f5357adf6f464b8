import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_graphs import random_graph, random_inputs

from rigloop_codegen import ops
from rigloop_codegen.backends.tape import LossGradient, Stepper, Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.evaluate import evaluate
from rigloop_codegen.graph import Graph


@pytest.mark.parametrize("lanes", [1, 8, 32])
def test_random_graphs_match_numpy(lanes):
    for seed in range(60):
        graph = random_graph(seed)
        inputs = random_inputs(graph, 35, 4)
        outputs = Tape(graph, lanes=lanes).run(inputs).outputs
        for member in (0, 34):
            assert_allclose(outputs[member], evaluate(graph, inputs[member]), atol=1e-10, err_msg=seed)


@pytest.mark.parametrize("lanes", [1, 32])
def test_float32_on_wide_values(lanes):
    for seed in range(20):
        graph = random_graph(seed, smooth=True, sizes=(1, 7, 16, 32, 45))
        inputs = random_inputs(graph, 3, 3)
        outputs = Tape(graph, dtype=np.float32, lanes=lanes).run(inputs).outputs
        assert_allclose(outputs[2], evaluate(graph, inputs[2]), atol=5e-4, rtol=1e-4, err_msg=seed)


def test_stepping_equals_running_and_reset_forgets():
    graph = pickle.loads(pickle.dumps(random_graph(3)))
    inputs, stepper = random_inputs(graph, 6), Stepper(graph)
    for convert in (list, np.array):
        assert_allclose([stepper.step(convert(row)) for row in inputs], evaluate(graph, inputs), atol=1e-12)
        stepper.reset()
    with pytest.raises(ValueError, match="takes"):
        stepper.step([])


def test_states_that_swap():
    a, b = ops.state("a", 1), ops.state("b", 2)
    run = Tape(Graph([], {"a": a}, {a: b, b: a})).run(np.empty((1, 3, 0)))
    assert run["a"].ravel().tolist() == [1, 2, 1]


def test_parameters_for_each_lane():
    for seed in range(20):
        graph = random_graph(seed)
        inputs = random_inputs(graph, 1, 3)
        values = np.random.default_rng(seed).normal(size=(9, graph.parameter_values.size))
        tape = Tape(graph, lanes=8, per_lane=[node.name for node in graph.parameters])
        expected = evaluate(graph.with_values(values[8]), inputs[0])
        assert_allclose(tape.run(inputs, per_lane=values).outputs[8], expected, atol=1e-10, err_msg=seed)


@pytest.mark.parametrize("lanes", [1, 8, 32])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sparse_product_matches_the_dense_one(lanes, dtype):
    rng = np.random.default_rng(0)
    rows, columns, values = rng.integers(5, size=30), rng.integers(7, size=30), rng.normal(size=30)
    matrix, inputs = np.zeros((5, 7)), rng.normal(size=(11, 7))
    np.add.at(matrix, (rows, columns), values)
    x = ops.input("x", 7)
    graph = Graph([x], {"y": ops.scatter(ops.parameter("w", values) * ops.sin(x)[columns], rows, 5)})
    for per_lane in ([], ["w"]):
        tape = Tape(graph, dtype=dtype, lanes=lanes, per_lane=per_lane)
        assert_allclose(tape.map(inputs), np.sin(inputs) @ matrix.T, atol=1e-5)


@pytest.mark.parametrize("lanes", [1, 32])
@pytest.mark.parametrize("stateful", [False, True])
def test_gradient_through_time_matches_differences(lanes, stateful):
    for seed in range(40):
        graph = random_graph(seed, smooth=True, stateful=stateful)
        graph = Graph(graph.inputs, {"loss": ops.sin(graph.outputs["c"])}, graph.updates, graph.parameters)
        inputs, start = random_inputs(graph, 37, 3), graph.parameter_values
        loss, gradient = LossGradient(graph, dtype=np.float64, lanes=lanes)(start, inputs)
        tape, direction = Tape(graph), np.random.default_rng(seed).normal(size=start.size)
        losses = []
        for step in (-1e-7, 0, 1e-7):
            tape.set_parameters(start + step * direction)
            losses.append(tape.run(inputs).outputs.sum())
        assert loss == pytest.approx(losses[1])
        assert gradient @ direction == pytest.approx((losses[2] - losses[0]) / 2e-7, rel=1e-4, abs=1e-5), seed


@pytest.mark.parametrize("lanes", [1, 32])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "tanh", "sin", "cos", "sigmoid"])
def test_vector_maths_is_accurate_everywhere(name, dtype, lanes):
    magnitudes = np.concatenate([np.logspace(-30, 30, 3000), np.linspace(0, 800, 5000), [np.inf, np.nan]])
    values = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    x = ops.input("x")
    graph = Graph([x], {"y": getattr(ops, name)(x)})
    with np.errstate(all="ignore"):
        expected = getattr(ops, name)(values).data.astype(dtype)
    limits = np.finfo(dtype)
    floor = limits.eps / 100 if name in ("sin", "cos") else limits.tiny
    actual = Tape(graph, dtype=dtype, lanes=lanes).map(values[:, None])[:, 0]
    assert_allclose(actual, expected, rtol=4 * limits.eps, atol=floor)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [2, 4, 7])
def test_sines_that_one_lane_takes_at_once(count, dtype):
    rng = np.random.default_rng(count)
    rows = rng.choice([1, 1, 1, 1e3, 1e9, np.nan], (200, count)) * rng.normal(size=(200, count))
    x = ops.input("x", count)
    waves = [(ops.cos if i % 3 else ops.sin)(x[i]) for i in range(count)]
    graph = Graph([x], {"waves": ops.concat(waves), "nested": ops.sin(waves[0]) + ops.cos(ops.sin(waves[1]))})
    rows = rows.astype(dtype)
    actual = Tape(graph, dtype=dtype, lanes=1).map(rows)
    assert_allclose(actual, evaluate(graph, rows), rtol=0, atol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("lanes", "size"), [(1, 1), (1, 3), (8, 1), (8, 15), (24, 1), (64, 1)])
def test_long_sums_of_products_are_exact_on_integers(lanes, size, dtype):
    rng = np.random.default_rng(size)
    x = ops.input("x", 3 * size)
    rows = rng.integers(-5, 6, (lanes + 1, x.size))
    parts = [ops.concat(-element for element in x[:size]), x[size : 2 * size], x[2 * size :], x[0]]
    parts += [ops.constant(-3), ops.parameter("w", 2), ops.parameter("v", rng.integers(5, size=size))]
    for _ in range(30):
        total = parts[0]
        for a, b, form in rng.integers([len(parts), len(parts), 16], size=(rng.integers(1, 20), 3)):
            term = [parts[a], -parts[a], parts[a] * parts[b], -parts[a] * parts[b]][form % 4]
            total = [total + term, total - term, term - total, -(term + total)][form // 4]
        graph = Graph([x], {"total": total, "quotient": (parts[1] * parts[3] - parts[2]) / 4})
        assert (Tape(graph, dtype=dtype, lanes=lanes).map(rows) == evaluate(graph, rows)).all()


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_sum_keeps_its_order(lanes):
    a, b, c = x = ops.input("x", 3)
    graph = Graph([x], {"lost": (a + b) - c, "kept": a + (b - c), "negative zero": 1 / (0 * -a)})
    assert Tape(graph, lanes=lanes).map([[1, 1e20, 1e20]]).tolist() == [[0, 1, -np.inf]]


@pytest.mark.parametrize("lanes", [1, 32])
def test_a_clamp_does_not_hide_nan(lanes):
    x = ops.input("x")
    graph = Graph([x], {"a": ops.clip(x, -1, 1), "b": ops.maximum(0, x), "c": ops.minimum(0, x)})
    assert np.isnan(Tape(graph, lanes=lanes).map([[np.nan]])).all()


def test_a_graph_past_the_limits_is_refused():
    with pytest.raises(UserError, match="limit"):
        ops.input("x", 10**12)
    with pytest.raises(UserError, match="limit"):
        Graph.from_plain({"nodes": range(10**9)}, {})
