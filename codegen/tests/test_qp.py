import numpy as np
import pytest
from compiled import run_all
from scipy.optimize import nnls

from rigloop_codegen import ops
from rigloop_codegen.active_set import Shape
from rigloop_codegen.backends.onnx import to_onnx
from rigloop_codegen.backends.tape import Stepper, Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.evaluate import evaluate
from rigloop_codegen.graph import Graph
from rigloop_codegen.passes.derive import gradient
from rigloop_codegen.passes.quantize import quantize


def problem(seed, *, is_capped):
    """A graph, its matrix, and operands that drift and sometimes jump."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(1, 13))
    moves = rng.normal(size=(rows, rng.integers(1, 15)))
    gram = moves @ moves.T + 0.05 * np.eye(rows)
    shown, active, pivots = map(int, (*rng.integers(1, rows + 1, 2), rng.integers(1, 5)))
    shape = Shape(rows, shown, active, pivots) if is_capped else Shape(rows, rows, rows, 100)
    free = ops.input("free", rows)
    graph = Graph([free], {"y": ops.qp(free, gram, rng.uniform(0.1, 10, rows), shape, "qp")})
    steps = rng.normal(size=(40, rows)) * rng.choice([0.1, 2], (40, 1), p=[0.8, 0.2])
    return graph, gram, 3 * np.sin(np.cumsum(steps, axis=0) / 3)


def exact(gram, free):
    """The dual as non-negative least squares, with a multiplier for each bound."""
    root = np.linalg.cholesky(gram).T
    both = np.hstack([root, -root])
    distances = np.concatenate([free - 1, -free - 1])
    weights = nnls(np.vstack([both, distances]), np.append(np.zeros(len(free)), 1), maxiter=1000)[0]
    return free - root.T @ both @ weights / (1 - distances @ weights)


@pytest.mark.parametrize("seed", range(10))
def test_with_pivots_to_spare_it_solves_the_programme(seed):
    graph, gram, rows = problem(seed, is_capped=False)
    np.testing.assert_allclose(evaluate(graph, rows), [exact(gram, row) for row in rows], atol=2e-3)


def test_one_pivot_a_step_gets_there_in_later_steps():
    _, gram, _ = problem(0, is_capped=False)
    count = len(gram)
    free = 4 * np.cos(np.arange(count))
    x = ops.input("x", count)
    graph = Graph([x], {"y": ops.qp(x, gram, np.ones(count), Shape(count, count, count, 1), "qp")})
    found = evaluate(graph, np.tile(free, (40, 1)))
    assert np.abs(found[0]).max() > 1.5
    np.testing.assert_allclose(found[-1], exact(gram, free), atol=1e-3)


def test_the_tape_and_c_follow_the_definition_pivot_by_pivot(tmp_path):
    cases = [problem(seed, is_capped=seed > 3)[::2] for seed in range(16)]
    for (graph, rows), (in_c, _) in zip(cases, run_all(cases, tmp_path), strict=True):
        expected = np.array([evaluate(graph, rows), evaluate(graph, -rows[::-1])])
        stored = Graph.from_plain(*graph.to_plain())
        for lanes in (1, 8):
            found = Tape(stored, lanes=lanes).run(np.array([rows, -rows[::-1]])).outputs
            np.testing.assert_allclose(found, expected, atol=1e-9)
        np.testing.assert_allclose(in_c, expected[0], atol=2e-3)


def test_a_nan_shows_and_then_passes(tmp_path):
    graph, gram, rows = problem(0, is_capped=False)
    rows[10], rows[20] = np.nan, np.inf
    on_tape = Tape(graph).run(rows[None]).outputs[0]
    for found in (on_tape, run_all([(graph, rows)], tmp_path)[0][0]):
        assert not np.isfinite(found[[10, 20]]).any()
        np.testing.assert_allclose(found[[11, 21]], [exact(gram, row) for row in rows[[11, 21]]], atol=2e-3)


def test_a_memory_of_nonsense_is_forgotten():
    graph, gram, rows = problem(0, is_capped=False)
    stepper = Stepper(graph)
    for nonsense in (1e9, np.nan, -0.5):
        stepper.state[:] = nonsense
        np.testing.assert_allclose(stepper.step(rows[-1]), exact(gram, rows[-1]), atol=2e-3)


def test_what_has_no_form_for_it_refuses_it_by_name():
    from rigloop_codegen.backends.torch import GraphModule

    graph, _, rows = problem(0, is_capped=True)
    for refused in (
        lambda: to_onnx(graph, [], []),
        lambda: GraphModule(graph),
        lambda: quantize(graph, rows),
        lambda: gradient(graph.outputs["y"], graph.inputs),
    ):
        with pytest.raises(UserError, match="The QP operation"):
            refused()
