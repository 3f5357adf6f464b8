"""How well and how fast `learn` does on the example rigs, through simulated devices.

    python benchmarks/learning.py cartpole|unicycle|known|raw [SEEDS] [FIRST_SEED]

Every policy is judged on fresh starts, on the device.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rigloop.rig import example_folder, load_rig
from rigloop.system import load
from rigloop.tasks.connect import connect
from rigloop.tasks.learn import learn

JUDGE_SEED = 10**6


def starts(device, policy, seconds, count):
    """The recording of each."""
    device.set_tunables(policy)
    dt_s = device.rig.dt_s
    return [device.run(seconds + dt_s, every=round(policy.dt_s / dt_s)) for _ in range(count)]


def judge(rig, policy, seconds, count, port="sim:native", seed=0):
    with connect(rig, port, controller=policy, seed=JUDGE_SEED + seed) as device:
        return starts(device, policy, seconds, count)


def upright(recordings):
    return np.mean([recording.ok for recording in recordings])


def cartpole(seed):
    rig, began = load_rig(example_folder("pilco-cartpole")), time.process_time()
    result = learn(rig, "sim:native", trials=5, seed=seed)
    cpu_s, truth = time.process_time() - began, []
    with connect(rig, "sim:native", controller=result.controller, seed=JUDGE_SEED + seed) as device:
        for step in range(40, 60):
            device.port.at(step * rig.dt_s, lambda: truth.append(device.port.state))
        device.run(3.05)
    up = all(abs(s["x"]) < 0.1 and np.cos(s["theta"]) < -np.cos(np.radians(10)) for s in truth)
    return {"swung up": up and len(truth) == 20, "experience s": result.experience_s, "CPU s": cpu_s}


def unicycle_loss(recording, steps=50):
    xc, yc, roll, yaw, pitch = recording.log.columns(["xc", "yc", "roll", "yaw", "pitch"])[1:].T
    top = 0.087 * np.cos(pitch) + 0.0353
    far = (
        (0.087 * np.sin(pitch) - xc) ** 2
        + (top * np.sin(roll) - yc) ** 2
        + (top * np.cos(roll) - 0.1223) ** 2
    )
    costs = 1 - np.exp(-0.5 * (far / 0.1223**2 + (yaw / (4 * np.pi)) ** 2 + (roll / np.radians(17)) ** 2))
    return 1 - np.sum(1 - costs[: steps if recording.ok else -1]) / steps


def unicycle(seed):
    """A trial's policy has learnt from the trials before it."""
    rig, clock = load_rig(example_folder("unicycle")), {}

    def note(text):
        if text.startswith("Trial"):
            clock[len(clock)] = time.process_time() - began

    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        result = learn(
            rig, "sim:native", trials=20, seed=seed, output=Path(folder, "policy.rlm"), notify=note
        )
        clock[20] = time.process_time() - began
        policies = {int(path.stem[-3:]) - 1: load(path) for path in sorted(result.folder.glob("trial-*.rlm"))}
    policies[20] = result.controller
    with connect(rig, "sim:native", controller=result.controller, seed=JUDGE_SEED + seed) as device:
        first = next((n for n, p in policies.items() if upright(starts(device, p, 2.5, 200)) >= 0.9), None)
        last = starts(device, result.controller, 2.5, 200)
    return {
        "trials to 90 %": first or np.inf,
        "CPU s to then": clock.get(first, np.inf),
        "loss after 20": np.mean([unicycle_loss(recording) for recording in last]),
        "up after 20": upright(last),
        "CPU s for 20": clock[20],
    }


def known(seed):
    rig, began = load_rig(example_folder("unicycle")), time.process_time()
    settings = {
        "policy": "quadratic",
        "horizon_s": 5.0,
        "errors": [e for e in rig.table("learn")["errors"] if "yaw" not in e],
    }
    settings |= {"start_std": rig.simulation.start_std, "noise": rig.simulation.noise}
    result = learn(rig, trials=0, model="unicycle", settings=settings, seed=seed)
    cpu_s = time.process_time() - began
    return {"up after 60 s": upright(judge(rig, result.controller, 60, 300)), "CPU s": cpu_s}


def raw(seed):
    rig, began = load_rig(example_folder("unicycle") / "raw.toml"), time.process_time()
    result = learn(rig, "sim:native", trials=30, seed=seed)
    cpu_s = time.process_time() - began
    native, mega = (
        judge(rig, result.controller, 10, n, port, seed)
        for n, port in ((100, "sim:native"), (20, "sim:mega"))
    )
    missed = sum(recording.missed_ticks for recording in mega)
    return {
        "up after 10 s": upright(native),
        "on the Mega": upright(mega),
        "missed ticks": missed,
        "CPU s": cpu_s,
    }


def main():
    case = {each.__name__: each for each in (cartpole, unicycle, known, raw)}[sys.argv[1]]
    count, first = (int(word) for word in [*sys.argv[2:], *["20", "0"][len(sys.argv) - 2 :]])
    seeds, rows = range(first, first + count), []
    for seed in seeds:
        rows.append(row := case(seed))
        print(f"seed {seed}:", ", ".join(f"{name} {value:.3g}" for name, value in row.items()), flush=True)
    for name in rows[0]:
        values = np.array([row[name] for row in rows], dtype=float)
        extremes = f"{values.min():.3g} to {values.max():.3g}"
        print(f"{name}: median {np.median(values):.3g}, mean {values.mean():.3g}, {extremes}")


if __name__ == "__main__":
    main()
