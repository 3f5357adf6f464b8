import tomllib
from contextlib import ExitStack
from queue import Queue
from threading import Event, Thread

import numpy as np
import pytest

from rigloop.logs import read_log
from rigloop.rig import example_folder
from rigloop.sim.serve import serve
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph


@pytest.fixture(scope="session")
def example():
    """An example rig as a dict, with some of its keys and tables changed."""

    def merged(tables, changes):
        both = {k: merged(tables[k], v) for k, v in changes.items() if isinstance(tables.get(k), dict)}
        return tables | changes | both

    return lambda name, **changes: merged(
        tomllib.loads((example_folder(name) / "rig.toml").read_text()), changes
    )


@pytest.fixture(scope="session")
def centring():
    """Holds a cart at a set-point. `pushes` spans several chunks, and a negative `root` makes a NaN."""
    x, last = ops.input("x"), ops.state("last", 0)
    force = 20 * (ops.tunable("setpoint", 0) - x) - 500 * (x - last)
    force += ops.total(ops.tunable("pushes", np.zeros(24))) + ops.sqrt(ops.tunable("root", 0))
    system = System.from_graph(Graph([x], {"force": force}, {last: x}), 0.01)
    return System(system.graph, system.inputs, system.outputs, 0.01, setpoints=("x",))


@pytest.fixture
def cart(open_rig, example, centring):
    return open_rig(example("cartpole", untethered_s=0.3), controller=centring)


@pytest.fixture
def ends_safe(tmp_path):
    """Checks that the motors are off, that the cause is named, and that `log.csv` has every sample."""

    def check(device, recording, reason):
        device.port.sleep(0.4)
        assert not any(device.port.drives.values())
        assert recording.reason == reason
        log = read_log(tmp_path / "log.csv")
        assert len(log) == len(recording.rows) > 10
        for name in [*device.sensor_names, *device.actuator_names]:
            np.testing.assert_allclose(log[name], recording.log[name], rtol=1e-7)
        assert np.abs(log[device.actuator_names[0]]).max() > 0

    return check


@pytest.fixture
def on_pty():
    """Serves a simulated device in real time, and gives the path of its port."""
    stop = Event()
    with ExitStack() as stack:

        def start(device):
            stack.callback(device.close)
            paths = Queue()
            thread = Thread(target=serve, args=(device, paths.put, stop.is_set))
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)
            return paths.get(timeout=30)

        yield start
