"""Times every command and its Python call, on a small input and on one ten times larger.

    python benchmarks/commands.py [COMMAND ...]

The inputs are simulated here, and nothing was tuned on them. Times are wall seconds, and the best of three
where one is under 2 s. The Python call runs after the command, so its firmware builds are cached. The output
is the table of docs/benchmarks.md.
"""

import compileall
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from itertools import count
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import rigloop
from rigloop.cli import build_app
from rigloop.logs import write_csv
from rigloop.tasks.live import live
from rigloop.tasks.sim import sim
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph

NUMBERS = count()
QUICK_S = 2
LINK = """
<link name="link{k}"><inertial><origin xyz="0.1 0 0"/><mass value="0.3"/>
  <inertia ixx="1e-4" iyy="1e-3" izz="1e-3" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="q{k}" type="revolute"><parent link="link{parent}"/><child link="link{k}"/><axis xyz="0 1 0"/>
  <origin xyz="0.2 0 0"/><limit lower="-1.5" upper="1.5" effort="5" velocity="4"/></joint>
"""


def fresh(suffix=""):
    return f"out-{next(NUMBERS)}{suffix}"


def prepare(size):
    """A heater's log of 3,000 rows, a 6 s recording of a cart-pole, and models of both; times `size`."""
    rng, rows = np.random.default_rng(size), 3000 * size
    power, fan = np.repeat(rng.uniform(0, 1, (2, rows // 15)), 15, axis=1)
    heat = lfilter([0, 0.4, 0.2], [1, -1.3, 0.36], power**2 - 0.5 * fan * power) + rng.normal(0, 0.02, rows)
    write_csv("heater.csv", ["time", "power", "fan", "heat"], np.c_[0.02 * np.arange(rows), power, fan, heat])
    rigloop.fit("heater.csv", "power,fan", "heat", "mlp", layers=[8 * size], iterations=50).save("net.rlm")
    rigloop.init("cart", "cartpole")
    rigloop.init("pilco", "pilco-cartpole")
    rigloop.run("cart", "sim:native", excite="multisine", seconds=6 * size, output="cart.csv")
    rigloop.design("cartpole", "cart", output="controller.rlm")
    rigloop.init("tanks", "two-tanks")
    links = "".join(LINK.format(k=k, parent=k - 1) for k in range(1, 4))
    Path("arm.urdf").write_text(f'<robot name="arm"><link name="link0"/>{links}</robot>')
    observations = ops.input("observations", 2)
    hidden = ops.tanh(ops.parameter("first", rng.normal(size=16 * size)) @ observations)
    action = ops.tanh(ops.parameter("last", rng.normal(size=8 * size)) @ hidden)
    rigloop.codegen(rigloop.System.from_graph(Graph([observations], {"action": action})), "actor.onnx")


def cases(size):
    """For each: what grows with the size, the command's words (OUT is a new name), and the Python call."""
    channels, cart = "--inputs power,fan --outputs heat", "--positions x,theta --forces force, --prismatic x"
    seconds, rows, starts = 3 * size, 50 * size, size

    def fitting(kind):
        call = lambda: rigloop.fit("heater.csv", "power,fan", "heat", kind, output=fresh())  # noqa: E731
        return "3,000 rows", f"fit heater.csv {channels} --model {kind} -o OUT", call

    def running(port):
        call = lambda: rigloop.run("cart", port, excite="prbs", seconds=seconds, output=fresh(".csv"))  # noqa: E731
        return "3 s", f"run cart --port {port} --excite prbs --seconds {seconds} -o OUT.csv", call

    return {
        "inspect": ("3,000 rows", "inspect heater.csv", lambda: rigloop.inspect("heater.csv")),
        "inspect with a report": (
            "3,000 rows",
            "inspect heater.csv --report OUT.html",
            lambda: rigloop.inspect("heater.csv", report=fresh(".html")),
        ),
        **{f"fit {kind}": fitting(kind) for kind in ("arx", "armax", "ss", "mechanical", "mlp", "nlss")},
        "predict": (
            "3,000 rows",
            "predict net.rlm heater.csv -o OUT.csv",
            lambda: rigloop.predict("net.rlm", "heater.csv", output=fresh(".csv")),
        ),
        "compare": (
            "3,000 rows",
            "compare net.rlm --log heater.csv",
            lambda: rigloop.compare(["net.rlm"], "heater.csv"),
        ),
        "show": ("8 units", "show net.rlm", lambda: rigloop.show("net.rlm")),
        "codegen": ("8 units", "codegen net.rlm -o OUT", lambda: rigloop.codegen("net.rlm", fresh())),
        "codegen fixed": (
            "8 units",
            "codegen net.rlm --precision fixed -o OUT",
            lambda: rigloop.codegen("net.rlm", fresh(), precision="fixed"),
        ),
        "verify uno": (
            "8 units, 50 rows",
            f"verify net.rlm --board uno --max-rows {rows}",
            lambda: rigloop.verify("net.rlm", "uno", max_rows=rows),
        ),
        "init": ("", "init OUT --example furuta", lambda: rigloop.init(fresh(), "furuta")),
        "flash": ("", "flash cart --port sim:uno", lambda: rigloop.flash("cart", "sim:uno")),
        "check": (
            "3 s",
            f"check cart --port sim:uno --seconds {seconds}",
            lambda: rigloop.check("cart", "sim:uno", seconds=seconds),
        ),
        **{f"run {port}": running(port) for port in ("sim:native", "sim:uno")},
        "sim": (
            "0.3 s of real time",
            f"sim cart --seconds {seconds / 10}",
            lambda: sim("cart", seconds=seconds / 10, announce=len),
        ),
        "discover": (
            "6 s",
            f"discover cart.csv {cart} -o OUT",
            lambda: rigloop.discover("cart.csv", "x,theta", "force,", prismatic="x", output=fresh()),
        ),
        "design": (
            "256 runs",
            f"design cartpole --rig cart --runs {256 * size} -o OUT",
            lambda: rigloop.design("cartpole", "cart", runs=256 * size, output=fresh()),
        ),
        "hil": (
            "1 start",
            f"hil cart --controller controller.rlm --starts {starts}",
            lambda: rigloop.hil("cart", "controller.rlm", starts=starts),
        ),
        "learn": (
            "1 trial",
            f"learn pilco --port sim:native --trials {size} -o OUT",
            lambda: rigloop.learn("pilco", "sim:native", trials=size, output=fresh()),
        ),
        "tune": (
            "",
            "tune tanks --port sim:native -o OUT.rlm",
            lambda: rigloop.tune("tanks", "sim:native", output=fresh(".rlm")),
        ),
        "design mpc": (
            "",
            "design cartpole --rig cart --method mpc -o OUT",
            lambda: rigloop.design("cartpole", "cart", method="mpc", output=fresh()),
        ),
        "observe": (
            "6 s",
            "observe cartpole --rig cart --log cart.csv -o OUT",
            lambda: rigloop.observe("cartpole", "cart", log="cart.csv", output=fresh()),
        ),
        "excite": (
            "3 joints, 6 s",
            f"excite arm.urdf --seconds {2 * seconds} -o OUT.csv",
            lambda: rigloop.excite("arm.urdf", seconds=2 * seconds, output=fresh(".csv")),
        ),
        "policy": (
            "8 units",
            "policy actor.onnx --rig cart --rate 50 --observations x,theta -o OUT",
            lambda: rigloop.policy("actor.onnx", "cart", rate_hz=50, observations="x,theta", output=fresh()),
        ),
        "live": (
            "0.3 s of real time",
            f"live cart --port sim:native --no-browser --seconds {seconds / 10}",
            lambda: live("cart", "sim:native", browser=False, seconds=seconds / 10, announce=len),
        ),
        "demo": ("", "demo OUT", lambda: rigloop.demo(fresh(), say=len)),
    }


def timed(call):
    timings = []
    while len(timings) < 3 and min(timings, default=0) < QUICK_S:
        began = time.perf_counter()
        call()
        timings.append(time.perf_counter() - began)
    return f"{float(f'{min(timings):.2g}'):g}"


def command_s(words):
    program = Path(sys.executable).with_name("rigloop")
    return timed(
        lambda: subprocess.run(
            [program, *words.replace("OUT", fresh()).split()], check=True, capture_output=True
        )
    )


def main():
    commands = {command.name for command in build_app().registered_commands}
    assert commands == {name.split()[0] for name in cases(1)}, "every command needs a case"
    for name in list(sys.modules):  # as pip does when it installs them
        if name.startswith("rigloop") and "." not in name:
            compileall.compile_dir(Path(sys.modules[name].__file__).parent, quiet=1)
    table = {}
    for size in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            prepare(size)
            for name, (small, words, call) in cases(size).items():
                command, _, variant = name.partition(" ")
                if (small or size == 1) and command in (sys.argv[1:] or commands):
                    row = table.setdefault(name, [f"`{command}`" + f", {variant}" * bool(variant), small])
                    row += [command_s(words), timed(call)]
    print("| | Small input | Command | Python | Ten times larger: command | Python |\n" + "|---" * 6 + "|")
    for row in table.values():
        print("| " + " | ".join([*row, "", ""][:6]) + " |")
    print(f"\n`rigloop --help` takes {command_s('--help')} s.")


if __name__ == "__main__":
    main()
