"""Generated C on the emulated chips, where the tuned inner loops and a 16-bit int are in play."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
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
