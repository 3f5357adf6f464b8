"""Generated C on the emulated chips, where the tuned inner loops and a 16-bit int are in play."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import random_graph, random_inputs
from test_quantize import random_network

import rigloop
from rigloop.rig import example_folder
from rigloop.tasks.codegen import prepare
from rigloop.tasks.verify import measure_c
from rigloop_codegen import ops
from rigloop_codegen.backends.c import generate_c
from rigloop_codegen.graph import Graph
from rigloop_codegen.passes.quantize import quantize


def side_by_side(graphs):
    """One system that runs them all, so that one build serves."""
    x = ops.input("x", sum(graph.input_size for graph in graphs))
    outputs, updates = {}, {}
    for i, (graph, part) in enumerate(zip(graphs, ops.split(x, [g.input_size for g in graphs]), strict=True)):
        results, new = graph.inline(part, f"g{i}.")
        outputs[f"y{i}"], updates = ops.concat(results.values()), updates | new
    return rigloop.System.from_graph(Graph([x], outputs, updates))


def on_chip(system, board, rows):
    return measure_c(
        generate_c(system.graph, system.inputs, system.outputs), board, rows, len(system.outputs)
    )


@pytest.mark.parametrize("board", ["mega", "m4"])
def test_random_graphs_agree_with_the_tape(board):
    system = side_by_side([random_graph(seed) for seed in range(8)])
    rows = np.float32(random_inputs(system.graph, 8))
    assert_allclose(on_chip(system, board, rows)[0], system.simulate(rows), atol=1e-4, rtol=1e-4)


SPECIAL = np.float32([0, -0.0, 1, -1, 1e-42, 1e-20, -1e20, 3e38, np.inf, -np.inf, np.nan, -np.nan])


def test_the_avrs_own_multiply_and_add_is_right_to_the_last_place():
    rng = np.random.default_rng(0)
    a, b, c = np.float32(rng.normal(size=(3, 4000)) * 2.0 ** rng.integers(-20, 20, (3, 4000)))
    c[:1000] = -a[:1000] * b[:1000] * (1 + rng.normal(size=1000) * 2.0 ** rng.integers(-26, 0, 1000))
    a[1000:1500] *= 2.0 ** rng.integers(-60, 60, 500)
    c[1000:1250] = 0
    a[1500:2000], b[1500:2000] = rng.integers(-4000, 4000, (2, 500))
    c[1500:2000] = rng.integers(-(2**24), 2**24, 500)
    cases = np.vstack([np.c_[a, b, c], list(product(SPECIAL, repeat=3))[:1720]])
    x = ops.input("x", 30)
    system = rigloop.System.from_graph(Graph([x], {"y": x[0::3] * x[1::3] + x[2::3]}))
    found = on_chip(system, "uno", cases.reshape(-1, 30))[0].ravel()

    a, b, c = cases.T.astype(np.float64)
    with np.errstate(all="ignore"):
        exact = a * b + c
        twice_rounded = cases[:, 0] * cases[:, 1] + cases[:, 2]
        last_place = np.spacing(np.float32(np.abs([a * b, c, exact]).max(axis=0)))
        assert (np.abs(found - exact) <= 0.55 * last_place)[:1000].all()
        assert (np.abs(found - exact) <= last_place)[:4000].all()
    assert (found != twice_rounded)[:1000].mean() > 0.2  # so the library did not do the work
    assert_array_equal(found[1500:2000], np.float32(exact[1500:2000]))  # whole numbers, and ties
    assert_allclose(found[4000:], twice_rounded[4000:], rtol=2e-7)


@pytest.mark.parametrize("board", ["uno", "native"])
def test_shared_sines_and_comparisons_by_bits_agree_with_numpy(board):
    x = ops.input("x")
    tests = [x < 0, x > 0, x < -1, x > 1, x < 1, ops.clip(x, -1, 1), ops.select(x, 2, 3)]
    system = rigloop.System.from_graph(Graph([x], {"y": ops.concat([ops.sin(x), ops.cos(x), *tests])}))
    rng = np.random.default_rng(0)
    angles = rng.normal(size=400) * 10 ** rng.uniform(-1.5, 2, 400)
    rows = np.float32([*angles, 1e-6, np.pi, *np.nextafter(np.float32([1, -1]), [2, -2]), *SPECIAL])
    found = on_chip(system, board, rows[:, None])[0]
    with np.errstate(invalid="ignore"):
        expected = system.simulate(rows[:, None])
    assert_array_equal(found[:, 2:], expected[:, 2:])
    is_usual = ~(np.abs(rows) >= 256)
    assert_allclose(found[is_usual, :2], expected[is_usual, :2], atol=1.5e-7, rtol=0)
    assert found[400, 0] == rows[400]


@pytest.mark.parametrize("board", ["mega", "m4", "m0"])
def test_tuned_integer_loops_give_the_portable_results(board):
    networks = [random_network(seed) for seed in range(9)]
    fixed = [(quantize(graph, rows), rows) for graph, rows in networks]
    graphs, logs = zip(
        *((each.graph, rows[:20]) for each, rows in fixed if each.integer_share == 1), strict=True
    )
    system, usual = side_by_side(graphs), np.hstack(logs)
    rows = np.float32(np.vstack([usual, 1e3 * usual[:3], -1e3 * usual[:3]]))
    outputs, measured = on_chip(system, board, rows)
    assert_allclose(
        outputs, on_chip(system, "native", rows)[0], rtol=3e-7, atol=1e-4
    )  # an integer step is 1e-3
    assert_allclose(outputs, system.simulate(rows), rtol=1e-6, atol=1e-4)
    assert measured.saturated_rows == 6


def test_a_fixed_point_network_balances_as_well_as_its_float_version():
    folder = example_folder("cartpole")
    rig = rigloop.load_rig(folder)
    upright = {"x": 0.0, "theta": np.pi}
    rig = rig.model_copy(
        update={"start": upright, "simulation": rig.simulation.model_copy(update={"parameters": {}})}
    )
    x, theta = ops.input("x"), ops.input("theta")
    history = ops.delay(ops.concat([x, theta - np.pi]), 3, "history")
    # A linear law on positions and their differences, hidden in a random tanh layer.
    gains = np.array([12, -45]), np.array([12, -7]) / (2 * rig.dt_s)
    law, mixing = (
        np.concatenate([gains[0] + gains[1], [0, 0], -gains[1]]),
        np.random.default_rng(0).normal(size=16),
    )
    force = (50 * mixing / (mixing @ mixing)) @ ops.tanh(np.outer(mixing, law / 50) @ history)
    network = rigloop.System.from_graph(Graph([x, theta], {"force": force}), rig.dt_s)

    def pushed(controller):
        with rigloop.connect(rig, "sim:uno", controller=controller) as device:
            device.port.at(0.2, lambda: device.port.push(dtheta=0.7))
            return device.run(3).check().log

    exact = pushed(network)
    fixed = pushed(prepare(network, precision="fixed", calibration=exact))
    errors = [np.sqrt(np.mean((log["theta"] - np.pi) ** 2)) for log in (exact, fixed)]
    assert errors[1] == pytest.approx(errors[0], rel=0.15)
    assert np.abs(fixed["theta"][-50:] - np.pi).max() < 0.05
