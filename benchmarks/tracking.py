"""The example rigs on moving references, and after falls. Each controller is as plain `design` makes it.

    python benchmarks/tracking.py

A reference is a sum of three sines, drawn from a seed, and sized so that the model needs half of the drive.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

import rigloop

SECONDS = 16
FROM_S = 5  # after the swing-up


def reference(path, plant, middle, seed):
    rng = np.random.default_rng(seed)
    time_s = np.arange(0, SECONDS + 1, 0.02)
    rates = 2 * np.pi * rng.uniform(0.1, 1.0, (3, 2))
    waves = np.sin(rates * time_s[:, None, None] + rng.uniform(0, 2 * np.pi, (3, 2)))
    linear = rigloop.linearise(plant, 1e-4, [*middle, 0, 0])
    stiffness, drive = linear.a[2:, :2] / 1e-4, linear.b[2:] / 1e-4
    torques = np.linalg.solve(drive, (-(rates**2 * waves).sum(axis=1) - waves.sum(axis=1) @ stiffness.T).T)
    values = middle + waves.sum(axis=1) * 0.75 / np.abs(torques).max()
    np.savetxt(path, np.column_stack([time_s, values]), delimiter=",", header="time,q1,q2", comments="")
    return path


def worst_error(log):
    late = log.time_s >= FROM_S
    shares = []
    for name in ("q1", "q2"):
        wanted = log[f"setpoint_{name}"][late]
        error = (log[name][late] - wanted + np.pi) % (2 * np.pi) - np.pi
        shares.append(np.sqrt(np.mean(error**2)) / wanted.std())
    return max(shares)


def arm(folder):
    rigloop.init(folder, example="double-pendulum")
    plain = rigloop.design("double-pendulum", folder)
    heavy = rigloop.builtin_plant("double-pendulum", {"mass2_kg": 0.55 * 1.05})
    table = []
    for title, middle, controller, plant, port in (
        ("upright", [np.pi, 0], plain, None, "sim:mega"),
        ("hanging", [0, 0], plain, None, "sim:mega"),
        ("upright, the second link 5 % heavier", [np.pi, 0], plain, heavy, "sim:mega"),
        ("upright, with no feed-forward", [np.pi, 0], replace(plain, design=None), None, "sim:native"),
    ):
        runs = []
        for seed in range(100, 105):
            path = reference(folder / "reference.csv", "double-pendulum", middle, seed)
            runs.append(
                rigloop.run(folder, port, controller=controller, plant=plant, setpoint=path, seconds=SECONDS)
            )
        errors = [worst_error(run.log) for run in runs]
        tick_ms = 1e3 * max(run.worst_tick_s for run in runs)
        table.append([title, port, f"{np.median(errors):.1%}", f"{max(errors):.1%}", f"{tick_ms:.1f}"])
    print(tabulate(table, ["the arm", "device", "median error", "worst", "longest tick [ms]"], "github"))

    with rigloop.connect(folder, "sim:native", controller=plain) as device:
        started_s = time.process_time()
        device.start(SECONDS, setpoint=path)
        print(f"Planning {SECONDS} s takes {time.process_time() - started_s:.2f} s of CPU.")


def falls(folder, name, plant, most_push):
    rigloop.init(folder, example=name)
    controller = rigloop.design(plant, folder, recover=True)
    fallen = []
    for push in np.random.default_rng(7).uniform(-most_push, most_push, 40):
        with rigloop.connect(folder, "sim:native", controller=controller) as device:
            device.start(30)
            device.wait(6)
            device.port.push(dtheta=push)
            device.wait()
            recording = device.stop()
        cosines = np.cos(recording.log["theta"][600:])
        if cosines.max() > 0 or not recording.ok:
            fallen.append(recording.ok and cosines[-200:].max() < -0.99)
    print(f"{name}: of {len(fallen)} pushes that it cannot take, it is upright again after {sum(fallen)}.")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        arm(Path(scratch, "arm"))
        for name, plant, most_push in (
            ("cartpole", "cartpole", 12),
            ("furuta", "furuta-stepper", 20),
            ("pendulum", "pendulum", 12),
        ):
            falls(Path(scratch, name), name, plant, most_push)


if __name__ == "__main__":
    main()
