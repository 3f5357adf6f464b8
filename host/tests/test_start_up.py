import subprocess
import sys
from importlib import import_module

import pytest

import rigloop
from rigloop.cli import build_app

HEAVY = {"torch", "sympy", "onnx", "matplotlib", "numpy", "scipy", "pandas"}


@pytest.mark.parametrize("arguments", [["-c", "import rigloop"], ["-m", "rigloop", "--help"]])
def test_starting_loads_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "rigloop" in loaded
    assert not loaded & HEAVY


def test_only_the_torch_exchange_needs_torch_and_small_commands_load_little(tmp_path):
    """A library that is None in sys.modules cannot be imported."""
    hidden = ["torch", "onnxscript", "onnx", "sympy", "matplotlib", "pandas", "pyarrow", "scipy", "rich"]
    rows = (f"{k / 100},{k % 7},{(k - 1) % 7 + k % 3}\n" for k in range(200))
    (tmp_path / "log.csv").write_text("time,u,y\n" + "".join(rows))
    script = f"""
import sys, pytest
sys.modules.update(dict.fromkeys({hidden}))
import rigloop
rigloop.inspect("log.csv")
model = rigloop.fit("log.csv", "u", "y", "arx", output="model.rlm")
rigloop.show("model.rlm"), rigloop.predict(model, "log.csv"), rigloop.compare(model, "log.csv")
del sys.modules["onnx"]
for call in (model.to_torch, lambda: rigloop.from_torch(None)):
    pytest.raises(rigloop.UserError, call).match(r"pip install .*torch")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_every_command_is_a_python_function():
    for command in build_app().registered_commands:
        assert callable(getattr(import_module(f"rigloop.tasks.{command.name}"), command.name))
        assert command.name in ("sim", "live") or callable(
            getattr(rigloop, command.name)
        )  # both are packages
