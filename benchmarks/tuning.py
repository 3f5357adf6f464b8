"""`tune` on the zoo or on the invented rigs, beside a relay autotuner's PID.

python benchmarks/tuning.py zoo|invented [SEED ...]

The zoo's scorer, from RIGLOOP_SHARED, judges each controller on a simulation of its own.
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
# "no overshoot" variant, and Tyreus and Luyben. The peer is given the best of the three on each rig.
RULES = np.array([[0.6, 0.5, 0.125], [0.2, 0.5, 0.33], [0.45, 2.2, 0.16]])
DERIVATIVE_FILTER = 10


def rig_of(description: dict, seed: int):
    sys.path.insert(0, str(ZOO))
    sys.dont_write_bytecode = True
    import zoo

    return zoo.Rig(description, seed)


def tuned(description: dict, seed: int) -> dict[str, float]:
    rig = rig_of(description, seed)
    glitches = description.get("glitches", {})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rig.write(folder)
        with (folder / "rig.toml").open("a") as file:
            file.writelines(f"glitches.{sensor} = {values}\n" for sensor, values in glitches.items())
        rough = folder / "rough.py" if description.get("rough") else None
        began_s = time.process_time()
        try:
            result = rl.tune(folder, "sim:native", model=rough, seed=seed)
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
    controller = result.controller
    step = Stepper(controller.graph, np.float32).step
    every = round(controller.dt_s / rig.dt_s)
    rng = np.random.default_rng(seed)
    commands = {}

    def control(tick: int, seen: np.ndarray) -> np.ndarray:
        readings = dict(zip(rig.sensors, seen[:, 0], strict=True))
        for sensor, (share, size) in glitches.items():
            readings[sensor] += size * (rng.random() < share)
        if tick % every == 0:
            values = step([readings[name] for name in controller.input_names])
            commands.update(zip(controller.output_names, map(float, values), strict=True))
        return np.array([[commands[name]] for name in rig.actuators])

    verdict = rig.judge(*rig.simulate(control))
    return {
        "passed": float(verdict["passed"][0]),
        "claimed": 1,
        "settling": float(verdict["settling"][0]),
        "rig time": result.rig_s / max(description["settle_s"], 2),
        "tripped": result.trips > 0,
        "cpu_s": cpu_s,
    }


def relay_settling(description: dict, seed: int) -> float:
    """Of the best PID from a relay's limit cycle, with either sign. It is infinite if none passes."""
    rig = rig_of(description, seed)
    if len(rig.actuators) > 1 or len(rig.goal) > 1:
        return np.nan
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
    best = np.inf
    for k, sign in enumerate(signs):
        rises = np.flatnonzero(np.diff(commands[: len(commands) // 2, 0, k]) > 0)
        if len(rises) > 1:
            amplitude = np.ptp(states[rises[-2] : rises[-1], rig.states.index(name), k]) / 2
            ultimate = sign * 4 * swing / (np.pi * amplitude)
            verdict = _under_pids(rig, column, goal, ultimate, (rises[-1] - rises[-2]) * rig.dt_s)
            best = min(best, *np.where(verdict["passed"], verdict["settling"], np.inf))
    return float(best)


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
        return tuned(description, seed) | {"relay": relay_settling(description, seed)}


def main(which: str, *seeds: str) -> None:
    rigs = tomllib.loads(((ZOO if which == "zoo" else HERE) / "rigs.toml").read_text())
    runs = [(name, seed) for name in rigs for seed in map(int, seeds or range(20, 25))]
    results = Parallel(-1)(delayed(case)(rigs[name], seed) for name, seed in runs)
    print("| rig | exit 0 | passed | settling | relay PID | rig time | tripped | most CPU [s] |")
    print("|---|---|---|---|---|---|---|---|")
    for row in (*rigs, "all"):
        own = [result for (name, _), result in zip(runs, results, strict=True) if row in (name, "all")]
        sums, medians, most = (
            {k: f([each[k] for each in own]) for k in own[0]} for f in (sum, np.median, max)
        )
        print(
            f"| {row} | {sums['claimed']} | {sums['passed']:.0f} of {len(own)} | {medians['settling']:.2f} | "
            f"{medians['relay']:.2f} | {medians['rig time']:.1f} | {sums['tripped']} | {most['cpu_s']:.1f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
