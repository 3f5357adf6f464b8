"""The plugin is loaded by every project in the environment, and must leave the others alone."""

import subprocess
import sys

from rigloop.tasks.init import init

OTHER_CONFTEST = """
import pytest

def pytest_addoption(parser):
    parser.addoption("--rig")
    parser.addoption("--rig-port")

@pytest.fixture
def rig_port(request):
    return request.config.getoption("--rig") + request.config.getoption("--rig-port")
"""


def passes(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr


def test_another_project_keeps_its_own_options_and_fixtures(tmp_path):
    (tmp_path / "conftest.py").write_text(OTHER_CONFTEST)
    (tmp_path / "test_it.py").write_text("def test_it(rig_port):\n    assert rig_port == 'oil7'\n")
    passes(tmp_path, "--rig", "oil", "--rig-port=7")


def test_the_short_options_are_ours_where_no_project_takes_them(tmp_path):
    init(tmp_path / "swing", "pendulum")
    test = (
        "def test_it(rig, rig_port):\n    assert (rig.sensor_names, rig_port) == (['theta'], 'sim:native')\n"
    )
    (tmp_path / "test_it.py").write_text(test)
    passes(tmp_path, "--rig=swing", "--rig-port", "sim:native")
