"""What today's exporters write, through import and compiled C. `exporters.py` made the files in keras/."""

from pathlib import Path

import exporters
import numpy as np
import pytest
from compiled import run_all
from numpy.testing import assert_allclose

from rigloop_codegen.evaluate import evaluate
from rigloop_codegen.frontends.onnx import from_onnx

KERAS = Path(__file__).parent / "keras"


def check(paths, folder):
    cases = [exporters.compared(path) for path in paths]
    assert len(cases) >= 5
    results = run_all([(graph, rows) for graph, rows, _ in cases], folder, options=[])
    for path, (_, _, expected), (outputs, _) in zip(paths, cases, results, strict=True):
        assert_allclose(outputs, expected, rtol=1e-4, atol=2e-5, err_msg=path.name)


def test_keras(tmp_path):
    check(sorted(KERAS.glob("*.onnx")), tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("write", [exporters.sklearn_models, exporters.torch_models])
def test_other_exporters(write, tmp_path):
    write(tmp_path)
    check(sorted(tmp_path.glob("*.onnx")), tmp_path)


def test_the_shared_cases(shared, tmp_path, caplog):
    check(sorted((shared / "cases").glob("*.onnx")), tmp_path)
    assert "left out, as drawn at random: 'sampled'" in caplog.text


@pytest.mark.parametrize("name", ["rnn", "gru-stack"])
def test_a_keras_loop_is_streamed(name):
    _, rows, expected = exporters.compared(KERAS / f"keras-{name}.onnx")
    streamed = from_onnx(KERAS / f"keras-{name}.onnx", stream=True)
    assert_allclose(evaluate(streamed, rows[0].reshape(8, 2))[-1], expected[0], atol=1e-5)


def test_a_discrete_policy_does_not_hide_a_nan(shared):
    graph = from_onnx(shared / "cases/sb3-dqn.onnx")
    assert np.isnan(evaluate(graph, np.full((1, graph.input_size), np.nan))).all()
