"""`tune` on the zoo or on the invented rigs, beside a relay autotuner's PID.

python benchmarks/tuning.py zoo|invented [SEED ...]
python benchmarks/tuning.py uno [RIG ...]

The zoo's scorer, from RIGLOOP_SHARED, runs each controller's C on a simulation of its own. It has no
glitches, so a rig with those gets the same simulation and judge, on the float32 graph.
`uno` runs `hil` on the emulated Uno for each zoo rig, after tuning it there if it is one of TUNED_ON_UNO.
"""

import os
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import rigloop as rl
from rigloop_codegen.backends.tape import Stepper

HERE = Path(__file__).parent
ZOO = Path(os.environ.get("RIGLOOP_SHARED", HERE.parents[1] / "shared")) / "zoo"
# Gain, and integral and derivative times, over the ultimate gain and period: Ziegler and Nichols, their
# "no overshoot" variant, and Tyreus and Luyben. Autotuners use the first; "best" picks for each rig.
RULES = np.array([[0.6, 0.5, 0.125], [0.2, 0.5, 0.33], [0.45, 2.2, 0.16]])
DERIVATIVE_FILTER = 10
TUNED_ON_UNO = ("geared-servo", "four-tanks")
RIGLOOP = str(Path(sys.executable).with_name("rigloop"))


def rig_of(description: dict, seed: int):
    sys.path.insert(0, str(ZOO))
    sys.dont_write_bytecode = True
    import zoo

    return zoo.Rig(description, seed)


def tune(rig, folder: Path, port: str):
    rig.write(folder)
    glitches = rig.description.get("glitches", {})
    with (folder / "rig.toml").open("a") as file:
        file.writelines(f"glitches.{sensor} = {values}\n" for sensor, values in glitches.items())
    rough = folder / "rough.py" if rig.description.get("rough") else None
    return rl.tune(folder, port, model=rough, seed=rig.seed)


def tuned(description: dict, seed: int) -> dict[str, float]:
    rig = rig_of(description, seed)
    with tempfile.TemporaryDirectory() as folder:
        began_s = time.process_time()
        try:
            result = tune(rig, Path(folder), "sim:native")
        except rl.CheckError:
            return {
                "passed": 0,
                "claimed": 0,
                "settling": np.inf,
                "rig time": np.inf,
                "tripped": 1,
                "cpu_s": 0,
            }
        cpu_s = time.process_time() - began_s
        result.controller.save(path := f"{folder}/controller.rlm")
        verdict = (
            with_glitches(rig, result.controller) if "glitches" in description else rig.score(path, RIGLOOP)
        )
    return {
        "passed": float(verdict["passed"]),
        "claimed": 1,
        "settling": float(verdict["settling"]),
        "rig time": result.rig_s / max(description["settle_s"], 2),
        "tripped": result.trips > 0,
        "cpu_s": cpu_s,
    }


def with_glitches(rig, controller) -> dict[str, float]:
    step = Stepper(controller.graph, np.float32).step
    every = round(controller.dt_s / rig.dt_s)
    rng = np.random.default_rng(rig.seed)
    commands = {}

    def control(tick: int, seen: np.ndarray) -> np.ndarray:
        readings = dict(zip(rig.sensors, seen[:, 0], strict=True))
        for sensor, (share, size) in rig.description["glitches"].items():
            readings[sensor] += size * (rng.random() < share)
        if tick % every == 0:
            values = step([readings[name] for name in controller.input_names])
            commands.update(zip(controller.output_names, map(float, values), strict=True))
        return np.array([[commands[name]] for name in rig.actuators])

    return {name: values[0] for name, values in rig.judge(*rig.simulate(control)).items()}


def on_uno(name: str, description: dict) -> str:
    port = "sim:uno" if name in TUNED_ON_UNO else "sim:native"
    with tempfile.TemporaryDirectory() as folder:
        try:
            controller = tune(rig_of(description, 0), Path(folder), port).controller
            figures = rl.hil(folder, controller, port="sim:uno", starts=1).figures
        except rl.CheckError as error:
            return f"{name}, tuned on {port}: {error}"
    return f"{name}, tuned on {port}: passes, {figures}"


def relay_settling(description: dict, seed: int) -> np.ndarray:
    """Of each rule's PID from a relay's limit cycle, with the better sign. Infinite where it fails."""
    rig = rig_of(description, seed)
    if len(rig.actuators) > 1 or len(rig.goal) > 1:
        return np.full(len(RULES), np.nan)
    ((name, (goal, tolerance)),) = rig.goal.items()
    column = list(rig.sensors).index(name)
    middle = (rig.high[0] + rig.low[0]) / 2
    swing = (rig.high[0] - rig.low[0]) / 2
    signs = np.array([1.0, -1.0])
    relay = np.ones(2)

    def switch(tick: int, seen: np.ndarray) -> np.ndarray:
        error = goal - seen[column]
        relay[:] = np.where(np.abs(error) > tolerance / 2, np.sign(error), relay)
        return (middle + swing * signs * relay)[None]

    states, commands = rig.simulate(switch, 2)
    best = np.full(len(RULES), np.inf)
    for k, sign in enumerate(signs):
        rises = np.flatnonzero(np.diff(commands[: len(commands) // 2, 0, k]) > 0)
        if len(rises) > 1:
            amplitude = np.ptp(states[rises[-2] : rises[-1], rig.states.index(name), k]) / 2
            ultimate = sign * 4 * swing / (np.pi * amplitude)
            verdict = _under_pids(rig, column, goal, ultimate, (rises[-1] - rises[-2]) * rig.dt_s)
            best = np.minimum(best, np.where(verdict["passed"], verdict["settling"], np.inf))
    return best


def _under_pids(rig, column: int, goal: float, ultimate: float, period_s: float) -> dict[str, np.ndarray]:
    gain, integral_s, derivative_s = (RULES * [ultimate, period_s, period_s]).T
    integral, smooth = np.zeros((2, len(RULES)))

    def pid(tick: int, seen: np.ndarray) -> np.ndarray:
        y = seen[column]
        speed = (y - smooth) / (derivative_s / DERIVATIVE_FILTER + rig.dt_s) * (tick > 0)
        smooth[:] = smooth + speed * rig.dt_s if tick else y
        command = gain * (goal - y - derivative_s * speed) + integral
        is_free = (command > rig.low) & (command < rig.high)
        integral[:] += is_free * gain * (goal - y) * rig.dt_s / integral_s
        return command[None]

    return rig.judge(*rig.simulate(pid, len(RULES)))


def case(description: dict, seed: int) -> dict[str, float]:
    with np.errstate(all="ignore"):
        relay = relay_settling(description, seed)
        return tuned(description, seed) | {"classic": relay[0], "best": relay.min()}


def main(which: str, *seeds: str) -> None:
    rigs = tomllib.loads(((HERE if which == "invented" else ZOO) / "rigs.toml").read_text())
    if which == "uno":
        for name in seeds or rigs:
            print(on_uno(name, rigs[name]), flush=True)
        return
    runs = [(name, seed) for name in rigs for seed in map(int, seeds or range(40, 45))]
    results = Parallel(-1)(delayed(case)(rigs[name], seed) for name, seed in runs)
    print("| rig | exit 0 | passed | settling | Ziegler-Nichols | best rule | rig time | tripped | CPU [s] |")
    print("|---" * 9 + "|")
    for row in (*rigs, "all"):
        own = [result for (name, _), result in zip(runs, results, strict=True) if row in (name, "all")]
        sums, medians, most = (
            {k: f([each[k] for each in own]) for k in own[0]} for f in (sum, np.median, max)
        )
        print(
            f"| {row} | {sums['claimed']} | {sums['passed']:.0f} of {len(own)} | {medians['settling']:.2f} | "
            f"{medians['classic']:.2f} | {medians['best']:.2f} | {medians['rig time']:.1f} | "
            f"{sums['tripped']} | {most['cpu_s']:.1f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
