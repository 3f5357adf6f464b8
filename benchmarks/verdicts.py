"""Whether the success rate of `design` can be trusted: log, `fit`, `design`, and then the true plant.

python benchmarks/verdicts.py [FIRST_SEED [COUNT [MODEL]]]
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.signal import cont2discrete, tf2ss

import rigloop as rl
from rigloop_codegen.backends.tape import Stepper

KINDS = ("stable", "integrating", "unstable", "resonant", "delayed", "wrong-way", "dead band", "saturating")
DT_S = 0.02
ROWS = 2500
LIMIT = 5.0
GOAL = 0.5
TOLERANCE = 0.03
QUANTUM = 0.001
BUDGET_S = 1.0
TRIAL_ROWS = 3000
RIG = f"""
board = "uno"
rate_hz = {1 / DT_S}
sensors.y = {{ kind = "encoder", pins = [2, 4], scale = {QUANTUM} }}
actuators.u = {{ kind = "hbridge", pins = [9, 8], limit = {LIMIT} }}
goal.y = {GOAL}
design.tolerance.y = {TOLERANCE}
design.noise.y = NOISE
"""


@dataclass
class Plant:
    kind: str
    rate: float  # 1/s
    gain: float
    delay: int
    noise: float

    def transfer_function(self) -> tuple[list[float], np.ndarray]:
        a = self.rate
        shapes = {
            "integrating": ([a * a], np.poly([0, -2 * a])),
            "unstable": ([a * a], np.poly([a, -a])),
            "resonant": ([4 * a * a], np.array([1, 0.3 * a, 4 * a * a])),
            "wrong-way": ([-a, 2 * a * a], np.poly([-a, -2 * a])),
        }
        return shapes.get(self.kind, ([3 * a * a], np.poly([-a, -3 * a])))

    def run(self, control, rows: int, rng: np.random.Generator) -> np.ndarray:
        """[row, (command, reading, true output)]"""
        a, b, c, _, _ = cont2discrete(tf2ss(*self.transfer_function()), DT_S)
        x = np.zeros(len(a))
        log = np.zeros((rows, 3))
        for k in range(rows):
            y = float(np.clip(self.gain * c[0] @ x, -1e6, 1e6))
            seen = QUANTUM * round((y + self.noise * rng.normal()) / QUANTUM)
            log[k] = np.clip(control(k, seen), -LIMIT, LIMIT), seen, y
            u = log[k - self.delay, 0] if k >= self.delay else 0.0
            if self.kind == "dead band":
                u -= np.clip(u, -0.3, 0.3)
            if self.kind == "saturating":
                u = 1.5 * np.tanh(u / 1.5)
            x = (a @ x + b[:, 0] * u).clip(-1e9, 1e9)
        return log


def recorded(plant: Plant, is_closed: bool, is_rich: bool, rng: np.random.Generator) -> np.ndarray:
    hold = round(1.5 / plant.rate / DT_S)
    steps = np.repeat(rng.uniform(-1, 1, ROWS // hold + 1), hold) * (1 if is_rich else 0.02)
    kp, kd = (
        (3, 1.6 / plant.rate) if plant.kind == "unstable" else (0.15 if plant.kind == "resonant" else 0.6, 0)
    )
    before = [0.0]

    def control(k: int, y: float) -> float:
        speed = (y - before[0]) / DT_S
        before[0] = y
        return 1.5 * steps[k] - is_closed * (kp * y + kd * speed) / plant.gain

    return plant.run(control, ROWS, rng)


def case(seed: int, model: str) -> tuple[str, bool, float, bool]:
    """The kind, whether it was well excited, the claimed rate, and whether it works on the true plant."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    delay = rng.integers(20, 120) if kind == "delayed" else rng.integers(0, 2)
    plant = Plant(kind, rng.uniform(1, 4), rng.uniform(0.7, 2), delay, rng.uniform(0.001, 0.006))
    is_rich = rng.random() < 0.75
    log = recorded(plant, kind in ("unstable", "integrating") or rng.random() < 0.5, is_rich, rng)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rig.toml").write_text(RIG.replace("NOISE", str(plant.noise)))
        table = np.column_stack([DT_S * np.arange(ROWS), log[:, :2]])
        np.savetxt(Path(folder, "log.csv"), table, "%.6g", ",", header="time,u,y", comments="")
        try:
            controller = rl.design(rl.fit(Path(folder, "log.csv"), "u", "y", model, budget=BUDGET_S), folder)
        except (rl.UserError, rl.CheckError, np.linalg.LinAlgError):
            return kind, is_rich, 0.0, False
    step = Stepper(controller.graph, np.float32).step
    every = round(controller.dt_s / DT_S)
    held = [0.0]

    def control(k: int, y: float) -> float:
        if k % every == 0:
            held[0] = float(np.nan_to_num(step([y])[0]))
        return held[0]

    last = plant.run(control, TRIAL_ROWS, rng)[-TRIAL_ROWS // 4 :]
    works = np.abs(last[:, 2] - GOAL).max() < TOLERANCE and last[:, 0].std() < 0.2 * LIMIT
    return kind, is_rich, controller.info["design"]["monte_carlo"]["success"], bool(works)


def main(first_seed: int = 2000, count: int = 200, model: str = "auto") -> None:
    cases = Parallel(-1)(delayed(case)(seed, model) for seed in range(first_seed, first_seed + count))
    print("| plants | rated 90 % or more | of those, work | well excited | of those, rated and work |")
    print("|---|---|---|---|---|")
    for name in (*KINDS, "all"):
        chosen = [each for each in cases if name in (each[0], "all")]
        rated = [works for _, _, rate, works in chosen if rate >= 0.9]
        rich = [works and rate >= 0.9 for _, is_rich, rate, works in chosen if is_rich]
        print(f"| {name} | {len(rated)} | {sum(rated)} | {len(rich)} | {sum(rich)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
