"""MPC's worst step beside tuned DAQP's, a gantry in `hil`, and a cart-pole under pushes.

    pip install daqp==0.12.1 && pip download --no-deps --no-binary daqp daqp==0.12.1
    python benchmarks/mpc.py solvers daqp-0.12.1.tar.gz [PROBLEM | SEED ...]
    python benchmarks/mpc.py gantry [SEED ...]
    python benchmarks/mpc.py pushes [SEED ...]

The gantry and the named problems come from RIGLOOP_SHARED, and a number draws a problem. Both solvers run as
float32 C, warm-started, in closed loop on the test starts. Only DAQP's tuning sees those.
"""

import re
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import daqp
import numpy as np
from mpc_problems import SHARED, STARTS, Case, load
from mpc_solvers import PEER_FLAGS, Solver, tuned_peer, unpack_peer
from scipy.linalg import block_diag
from tabulate import tabulate
from tuning import rig_of

import rigloop as rl
from rigloop.control.mpc.law import commands_of
from rigloop.control.mpc.problem import Problem
from rigloop.control.mpc.rows import Horizon
from rigloop.control.mpc.search import Budget, search
from rigloop.control.mpc.trials import Doubt, Trials
from rigloop.loop import closed, monte_carlo
from rigloop.loop.task import Task
from rigloop.rig import example_folder, load_rig
from rigloop_codegen import ops
from rigloop_codegen.backends.c import generate_c
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.channels import channels_of
from rigloop_codegen.graph import Graph, spans

SWAY_RAD = 0.05
RAIL_M = 0.25
FORCE_N = 6.0
PUSHES = 1024
PUSH = np.array([0, 0, 1.2, 4.5])  # the largest jumps of x, theta and their speeds
STEPS = 300


def ours(case: Case, folder: Path) -> tuple[Solver, str]:
    errors = np.sqrt(block_diag(case.q, case.r))
    horizon = Horizon(Problem.regulating(case.a, case.b, errors, case.limited), case.given["N"])
    wide = np.random.default_rng(0).uniform(-1.1, 1.1, (14 * STARTS, case.n)) * case.given["start_box"]
    wide = wide[np.abs(wide @ case.limited.T).max(axis=1) < 0.95]
    starts = np.vstack([np.repeat(case.given["tuning_starts"], 2, axis=0), wide])
    thinning = search(Trials(horizon, starts, Doubt(), 0), Budget(), 0).thinning
    tables = horizon.tables(thinning)
    x = ops.input("x", case.n)
    shape = horizon.shape(thinning)
    commands, updates = commands_of(horizon.problem, x, tables, shape)
    graph = Graph([x], {"u": ops.clip(commands, -1, 1)}, updates)
    files = generate_c(graph, channels_of(graph.inputs), channels_of(graph.outputs))
    return Solver(case, files, folder), f"{shape.rows} rows, {shape.pivots} pivots"


def compare(name: str, folder: Path, sources: dict[str, str]) -> dict[str, object]:
    case = load(name)
    began_s = time.process_time()
    own, shape = ours(case, folder)
    search_s = time.process_time() - began_s
    meets_bar = own.run("test")
    peer, settings = tuned_peer(case, folder, sources)
    theirs = min(peer.measure("m4", [*PEER_FLAGS, level]).instructions for level in ("-O2", "-O3"))
    instructions = own.measure("m4").instructions
    uno = own.measure("uno")
    return {
        "problem": name,
        "QP": shape,
        "search [s]": round(search_s),
        "excess cost, mean and worst": f"{own.excess.mean():.2%}, {own.excess.max():.2%}",
        "violation": f"{max(own.violation, 0):.2%}",
        "meets the bar": meets_bar,
        "M4F": instructions,
        "DAQP": theirs,
        "its settings": settings,
        "ratio": round(theirs / instructions, 1),
        "Uno [ms]": round(1e3 * uno.step_s, 2),
        "RAM [B]": uno.ram_bytes,
    }


def solvers(archive: str, *names: str) -> list[dict[str, object]]:
    with tempfile.TemporaryDirectory() as scratch:
        sources = unpack_peer(archive, Path(scratch))
        names = names or ("servo", "cartpole", "aircraft", "quadrotor", "103", "104")
        return [compare(name, Path(scratch), sources) for name in names]


def gantry(*seeds: str) -> list[dict[str, object]]:
    """Designed from each seed's true plant, and from the nominal one, whose parameters are up to 27 % off."""
    description = tomllib.loads((SHARED / "zoo" / "rigs.toml").read_text())["gantry"] | {"rough": True}
    table = []
    for seed in map(int, seeds or (31, 32)):
        for model, uncertainty in (("plant.py", None), ("rough.py", 0.14)):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                rig_of(description, seed).write(folder)
                text = (folder / "rig.toml").read_text()
                constraints = f"[design]\nconstraints.sway = [{-SWAY_RAD}, {SWAY_RAD}]"
                (folder / "rig.toml").write_text(text.replace("[design]", constraints))
                try:
                    controller = rl.design(folder / model, folder, uncertainty=uncertainty)
                    suite = rl.hil(folder, controller, port="sim:uno").as_dict()
                except rl.CheckError as error:
                    suite = {"passed": False, "cases": [], "worst_tick_s": np.nan} | error.details
            sways = {
                case["name"]: max(abs(float(each)) for each in found.groups())
                for case in suite["cases"]
                if (found := re.search(r"sway from (\S+) to ([^;,]+)", case["detail"]))
            }
            table.append(
                {
                    "seed": seed,
                    "model": model,
                    "passes hil": suite["passed"],
                    "most sway with the push [rad]": sways.pop("push", np.nan),
                    "in the other runs": max(sways.values(), default=np.nan),
                    "longest tick [ms]": 1e3 * suite["worst_tick_s"],
                }
            )
    return table


def can_stay_on_the_rail(plant, states: np.ndarray) -> np.ndarray:
    """Whether any commands keep the linear model there for 1.2 s, and its pole within a radian."""
    limits = {"u_max": [FORCE_N], "x_max": [RAIL_M, 1, None, None]}
    case = Case({"A": plant.a, "B": plant.b, "Q": [1] * 4, "R": [1]} | limits)
    hessian, _, rows, offsets = case.condensed(120, 3)
    centres = np.pad(-states @ offsets.T, [(0, 0), (len(hessian), 0)])
    least = np.eye(len(hessian)), np.zeros(len(hessian))
    return np.array([daqp.solve(*least, rows.copy(), each + 1, each - 1)[2] == 1 for each in centres])


def pushes(*seeds: str) -> list[dict[str, object]]:
    """On the nonlinear plant, through the counts and the observer. The rail's end does not stop the cart."""
    rig = tomllib.loads((example_folder("cartpole") / "rig.toml").read_text())
    rig["start"] = rig["goal"]
    rig["actuators"]["force"]["limit"] = FORCE_N
    task = Task.of(load_rig(rig).apparatus)
    plant = rl.linearise("cartpole", 0.01, [0, np.pi, 0, 0])
    jumps = PUSH * np.random.default_rng(1).uniform(-1, 1, (PUSHES, 4))
    is_feasible = can_stay_on_the_rail(plant, jumps)
    controllers = {"LQR": rl.design("cartpole", rig)}
    for seed in map(int, seeds or range(3)):
        controllers[f"MPC, seed {seed}"] = rl.design(
            "cartpole", rig, constraints={"x": (-RAIL_M, RAIL_M)}, seed=seed
        )
    table = []
    for name, controller in controllers.items():
        tape = Tape(monte_carlo.Trials.of(controller, task).graph)
        quiet = np.zeros((1, STEPS, tape.graph.input_size))
        states = np.repeat(tape.run(quiet).state, PUSHES, axis=0)
        states[:, spans(tape.graph.states)[closed.TRUTH]] += jumps
        x, theta = tape.run(np.tile(quiet, (1, 2, 1)), states)["values"].transpose(2, 0, 1)[:2]
        has_fallen = ~(np.abs(theta - np.pi).max(axis=1) < np.pi / 2)
        is_kept = np.abs(x).max(axis=1) <= 1.01 * RAIL_M
        table.append(
            {
                "controller": name,
                f"poles dropped, of {np.sum(~is_feasible)} hopeless pushes": np.sum(
                    has_fallen & ~is_feasible
                ),
                f"dropped, of the other {np.sum(is_feasible)}": np.sum(has_fallen & is_feasible),
                "kept on the rail": np.sum(is_kept & ~has_fallen),
            }
        )
    return table


if __name__ == "__main__":
    part = {"solvers": solvers, "gantry": gantry, "pushes": pushes}[sys.argv[1]]
    print(tabulate(part(*sys.argv[2:]), "keys", "github", intfmt=","))
