import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import random_graph, random_inputs

from rigloop.system import Channel, System, load
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph


@pytest.fixture
def saved(tmp_path):
    system = System.from_graph(random_graph(1), 0.01)
    system.save(tmp_path / "model.rlm")
    return system, tmp_path / "model.rlm"


def test_a_saved_model_gives_identical_outputs(saved):
    system, path = saved
    inputs = random_inputs(system.graph, 20)
    assert_array_equal(load(path).simulate(inputs), system.simulate(inputs))
    assert (load(path).inputs, load(path).dt_s) == (system.inputs, 0.01)


def test_damage_is_refused_or_harmless(saved):
    system, path = saved
    whole, inputs, rng = path.read_bytes(), random_inputs(system.graph, 3), np.random.default_rng(0)
    refused = 0
    for at in rng.integers(len(whole), size=150):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_array_equal(load(path).simulate(inputs), system.simulate(inputs))
            except UserError:
                refused += 1
    assert refused > 250


def test_loading_runs_no_code(saved, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    with zipfile.ZipFile(saved[1]) as source, zipfile.ZipFile(tmp_path / "other.rlm", "w") as target:
        for name in source.namelist():
            target.writestr(name, pickled.getvalue() if name.endswith(".npy") else source.read(name))
    with pytest.raises(UserError, match="allow_pickle"):
        load(tmp_path / "other.rlm")


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    path, before = saved[1], saved[1].read_bytes()
    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        System.from_graph(random_graph(2)).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_warm_up_finds_a_hidden_speed():
    u, x = ops.input("u"), ops.state("x", [0, 0])
    graph = Graph([u], {"angle": x[0]}, {x: x + 0.02 * ops.concat([x[1], u - 9 * ops.sin(x[0])])})
    system = System(graph, (Channel("u"),), (Channel("angle"),), estimated=("x",))
    inputs = random_inputs(graph, 200)
    truth = System.from_graph(graph.with_values({"x": [2.5, -3]})).simulate(inputs)
    assert_allclose(system.simulate(inputs, truth[:30]), truth, atol=1e-6)


def test_warm_up_feeds_measured_outputs_back_and_no_later_ones():
    u, last = ops.input("u"), ops.state("last", 0)
    y = 0.5 * last + u
    system = System(
        Graph([u], {"y": y}, {last: y}), (Channel("u"),), (Channel("y"),), feedback={"last": ["y"]}
    )
    assert system.simulate(np.zeros((4, 1)), [[2], [8]]).ravel().tolist() == [1, 1, 4, 2]
    assert system.simulate(np.zeros((2, 1)), [[2], [8]]).ravel().tolist() == [1, 1]
    assert system.one_step(np.zeros((3, 1)), np.array([[2.0], [8], [6]])).ravel().tolist() == [1, 1, 4]


def test_other_weights_keep_what_does_not_depend_on_them(saved):
    graph = saved[0].graph
    known = {"not_exportable": "It reads the future.", "output_filter": graph, "setpoints": ("x",)}
    retrained = replace(saved[0], info={"scores": 1}, misfit=graph, **known).retrained(graph)
    assert {name: getattr(retrained, name) for name in known} == known
    assert retrained.misfit is None and "scores" not in retrained.info


def test_a_file_of_format_1_opens_whole():
    system = load(Path(__file__).parent / "stored" / "format-1.rlm")
    assert system.simulate([[1], [0], [0]]).ravel().tolist() == [3, 3.5, 1.75]
    assert (system.outputs, system.dt_s) == ((Channel("y", "rad/s"),), 0.01)
    assert (system.feedback, system.graph.tunables[0].name) == ({"last": ["y"]}, "pole")
    assert system.arrays["calibration"].shape == (2, 1)
    assert system.info["summary"] == "y = 0.5 y1 + u + 2 u1"
