"""The pytest plugin for hardware-in-the-loop tests. The same test runs on a simulated and a real device.

pytest loads this for every project, so Rigloop itself is imported only when a fixture is used.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rigloop.link.device import Device
    from rigloop.rig import RigSource
    from rigloop.sim.cable import Cable
    from rigloop.sim.simulated_rig import SimulatedRig


OPTIONS = {
    "--rig": "The rig.toml, or its folder, for tests that name none.",
    "--rig-port": "A serial port or sim:BOARD, in place of the tests' own ports.",
    "--rig-controller": "The controller file, for tests that name none.",
}


def _own_spelling(option: str) -> str:
    return option.replace("--rig", "--rigloop-rig", 1)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rigloop")
    for option, text in OPTIONS.items():
        group.addoption(_own_spelling(option), help=f"{text} Also {option}, unless the project has its own.")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    """The short options are never registered, so a project may define them. Those that it leaves are ours."""
    yield
    unclaimed = parser.parse_known_and_unknown_args(args)[1]
    for i, word in enumerate(args):
        if word in unclaimed and word.partition("=")[0] in OPTIONS:
            args[i] = _own_spelling(word)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "rig(source, ports=[..], **options): the rig, and options for `connect`"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_rigloop_port" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("rigloop_rig_port")
        markers = metafunc.definition.iter_markers("rig")
        own = next((marker.kwargs["ports"] for marker in markers if "ports" in marker.kwargs), ["sim"])
        metafunc.parametrize("_rigloop_port", [chosen] if chosen else own)


@pytest.fixture
def rig_port(_rigloop_port: str) -> str:
    """The port that the test runs on. A project's own fixture of this name takes its place."""
    return _rigloop_port


@pytest.fixture
def open_rig(request: pytest.FixtureRequest, _rigloop_port: str) -> Iterator[Callable[..., Device]]:
    """Opens devices as `rigloop.connect` does, and stops and closes them however the test ends."""
    from rigloop.sim.cable import TappedPort
    from rigloop.tasks.connect import connect, is_simulated

    source = request.config.getoption("rigloop_rig") or "."
    defaults = {"controller": request.config.getoption("rigloop_rig_controller")}
    for marker in reversed(list(request.node.iter_markers("rig"))):
        source = marker.args[0] if marker.args else source
        defaults |= {key: value for key, value in marker.kwargs.items() if key != "ports"}

    with ExitStack() as devices:

        def open_device(rig: RigSource = source, **options: Any) -> Device:
            device = devices.enter_context(connect(rig, _rigloop_port, **defaults | options))
            if not is_simulated(_rigloop_port):
                device.port = device.agent.port = TappedPort(device.port)
            return device

        yield open_device


@pytest.fixture
def rig(open_rig: Callable[..., Device]) -> Device:
    """The device of the test's rig."""
    return open_rig()


@pytest.fixture
def cable(rig: Device) -> Cable:
    """The faults of the link: pull, corrupt, split, inject and repair."""
    found: Cable = vars(rig.port)["cable"]
    return found


@pytest.fixture
def sim(request: pytest.FixtureRequest, _rigloop_port: str) -> SimulatedRig:
    """The plant's true state, pushes, resets and stalls. On a real port the test is skipped."""
    from rigloop.tasks.connect import is_simulated

    if not is_simulated(_rigloop_port):
        pytest.skip("it needs a simulated device")
    found: SimulatedRig = request.getfixturevalue("rig").port
    return found
