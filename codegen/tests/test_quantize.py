import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from compiled import WARNINGS, run_all, run_c, write_c
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import random_graph, random_inputs
from test_c import COMPILERS

from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.evaluate import evaluate, relative_error
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import FIXED_POINT, Op
from rigloop_codegen.passes.integers import IntegerBounds
from rigloop_codegen.passes.quantize import quantize


def run(graph, inputs):
    return Tape(graph, lanes=1).run(np.asarray(inputs, dtype=float)[None]).outputs[0]


def layer(rng, x, size):
    return rng.normal(size=(size, x.size)) / x.size**0.5 @ x + 0.3 * rng.normal(size=size)


def random_network(seed):
    """Random widths and activations, inputs in raw units, and now and then history or a recurrent state."""
    rng = np.random.default_rng(seed)
    width = int(rng.integers(2, 7))
    centre, deviation = rng.choice([0, 2000], width), 10 ** rng.uniform(-1, 2, width)
    u, updates = ops.input("u", width), {}
    x = ops.delay((u - centre) / deviation, int(rng.integers(1, 4)), "history")
    activations = [
        ops.tanh,
        ops.relu,
        ops.sigmoid,
        abs,
        lambda v: ops.exp(-v * v),
        lambda v: ops.clip(v, -1, 2),
    ]
    for _ in range(rng.integers(1, 4)):
        x = activations[rng.integers(len(activations))](layer(rng, x, int(rng.integers(5, 30))))
    if seed % 3 == 0:
        h = ops.state("h", 0.1 * rng.normal(size=7))
        gate = ops.sigmoid(layer(rng, x, 7) + layer(rng, h, 7))
        x = updates[h] = gate * h + (1 - gate) * ops.tanh(layer(rng, ops.concat([x, h]), 7))
    rows = np.float32(centre + deviation * rng.normal(size=(1300, width)))
    return Graph([u], {"y": 50 * layer(rng, x, 2) + 300}, updates), rows.astype(float)


def test_random_networks_are_accurate_on_fresh_rows_and_the_tape_reproduces_the_c(tmp_path):
    networks = [random_network(seed) for seed in range(30)]
    fixed = [quantize(graph, rows[:1000]) for graph, rows in networks]
    wild = [np.float32(np.vstack([rows[1000:], 1e4 * rows[:20], -1e30 * rows[:5]])) for _, rows in networks]
    results = run_all([(each.graph, rows) for each, rows in zip(fixed, wild, strict=True)], tmp_path)
    for seed, ((graph, _), each, rows, (outputs, flags)) in enumerate(
        zip(networks, fixed, wild, results, strict=True)
    ):
        assert relative_error(outputs[:300], run(graph, rows[:300])) < 0.003, seed
        if each.integer_share == 1:  # a layer left in float32 may round the other way
            assert_allclose(outputs, run(each.graph, rows), rtol=1e-6, atol=1e-3, err_msg=seed)
        assert not flags[:300].any() and (flags[300:] == 1).all(), seed
    assert np.mean([each.integer_share for each in fixed]) > 0.97


def test_any_graph_is_converted_within_tolerance_or_refused(tmp_path):
    cases = []
    for seed in range(60):
        graph = random_graph(seed, smooth=True, length=40, sizes=(1, 4, 6, 9))
        rows = np.float32(random_inputs(graph, 200)).astype(float)
        try:
            cases.append((graph, quantize(graph, rows).graph, rows))
        except (CheckError, UserError):
            continue
    assert len(cases) > 25
    results = run_all([(fixed, rows) for _, fixed, rows in cases], tmp_path)
    for (graph, fixed, rows), (outputs, _) in zip(cases, results, strict=True):
        assert_allclose(run(fixed, rows[:10]), evaluate(fixed, rows[:10]), atol=1e-9)
        expected = run(graph, rows)
        sizes = np.where(np.ptp(expected, axis=0) > 0, np.ptp(expected, axis=0), np.abs(expected[0]))
        assert (np.abs(outputs - expected) <= 0.01 * sizes + 1e-5).all()


def test_no_sum_falls_back_to_float():
    for seed in range(30):
        graph, rows = random_network(seed)
        fixed = quantize(graph, rows).graph
        bounds = IntegerBounds.of(fixed)
        assert all(bounds.get(node.args[0]) for node in fixed.nodes if node.op in FIXED_POINT - {Op.TO_INT16})


def test_full_scale_inputs_and_weights_cannot_overflow(tmp_path):
    x = ops.input("x", 300)
    graph = Graph([x], {"y": np.array([[1.0] * 299 + [-1], [-0.002] * 300]) @ x})
    calibration = np.random.default_rng(0).choice([-1.0, 1.0], size=(100, 300))
    rows = np.ones((4, 300)) * [[1], [-1], [100], [np.nan]]
    outputs, flags = run_c(quantize(graph, calibration).graph, rows, tmp_path)
    assert_allclose(outputs[:2], run(graph, rows[:2]), rtol=0.01)
    assert 298 < outputs[2, 0] < 3 * 298  # clamped, with the right sign
    assert flags[:3].tolist() == [0, 0, 1]
    assert flags[3] & 2


def test_an_integrator_and_tunables_stay_float():
    rng, u, total = np.random.default_rng(0), ops.input("u", 3), ops.state("total", [1000.0, 0.0])
    gain = ops.tunable("gain", 1.2345)
    new = total + 1e-4 * gain * layer(rng, ops.tanh(layer(rng, u, 12)), 2)
    fixed = quantize(Graph([u], {"y": new}, {total: new}), rng.normal(size=(500, 3)))
    assert fixed.error < 0.002
    assert_array_equal(fixed.graph.initial_state, [1000, 0])
    assert_array_equal(fixed.graph.parameter_values, [1.2345])


def test_too_large_an_error_fails():
    rng, u = np.random.default_rng(0), ops.input("u", 4)
    graph = Graph([u], {"y": ops.sin(1e4 * layer(rng, u, 4))})
    with pytest.raises(CheckError, match="off by"):
        quantize(graph, rng.normal(size=(300, 4)))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_compiles_without_warnings(compiler, tmp_path):
    sources = [write_c(quantize(*random_network(seed)).graph, tmp_path, f"m{seed}") for seed in range(5)]
    program, *options = COMPILERS[compiler]
    subprocess.run([program, *WARNINGS, *options, "-c", *sources], cwd=tmp_path, check=True)


@pytest.mark.parametrize("precision", ["float", "fixed"])
def test_generated_c_matches_the_committed_samples(precision, tmp_path):
    """After a deliberate change, run this with RIGLOOP_UPDATE_SAMPLES=1 and review the diff."""
    weights = np.round(np.sin(np.arange(40) ** 2), 2)
    u = ops.input("angle", 2)
    hidden = ops.tanh(weights[:24] @ ops.delay(u, 3, "angle history") + weights[24:28])
    graph = Graph([u], {"torque": ops.clip(ops.tunable("gain", 2) * (weights[28:36] @ hidden), -1, 1)})
    if precision == "fixed":
        graph = quantize(graph, np.round(np.sin(np.arange(400.0) ** 2), 2).reshape(-1, 2)).graph
    write_c(graph, tmp_path, precision + "_net")
    for file in tmp_path.glob("*.[ch]"):
        sample = Path(__file__).parent / "samples" / file.name
        if os.environ.get("RIGLOOP_UPDATE_SAMPLES"):
            sample.write_text(file.read_text())
        assert file.read_text() == sample.read_text()
