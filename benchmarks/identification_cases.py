"""Training and test records for `fit`: public data sets, and simulated rigs that are hard in one way each."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

from rigloop.logs import read_log

DATA = Path(os.environ.get("RIGLOOP_SHARED", Path(__file__).parents[2] / "shared")).resolve() / "data"


@dataclass
class Case:
    train: list
    test: object
    inputs: list
    outputs: list
    warmup: int
    metric: str  # "rmse", or "nmse": the mean of MSE over the training variance
    scale: float = 1.0
    floor: float | None = None
    other_tests: dict = field(default_factory=dict)


def silverbox():
    parts = [
        read_log(DATA / "silverbox/SNLS80mV.mat", dt=1 / 610.35, rows=rows)
        for rows in ("40650:105712", "105712:127400", "100:40575", "100:32100")
    ]
    others = {"arrow": parts[2], "arrow without extrapolation": parts[3]}
    return Case(parts[:1], parts[1], ["V1"], ["V2"], 50, "rmse", 1e3, 0.25, others)


def wiener_hammerstein():
    log = read_log(DATA / "wiener_hammerstein/WienerHammerBenchmark.csv")
    train, test = log.take(slice(5200, 105200)), log.take(slice(105200, 184000))
    return Case([train], test, ["uBenchMark"], ["yBenchMark"], 50, "rmse", 1e3, 0.30)


def tanks():
    path = DATA / "cascaded_tanks/dataBenchmark.csv"
    train, test = (read_log(path, derive=[f"u=u{part}", f"y=y{part}"]) for part in ("Est", "Val"))
    return Case([train], test, ["u"], ["y"], 50, "rmse", floor=0.35)


def shaker():
    """Decimated by 5, band-passed from 90 to 4000 Hz, and divided by the training deviations."""
    band = signal.butter(4, (90, 4000), "bandpass", fs=10_000, output="sos")
    logs = [read_log(DATA / f"esp_shaker/DAT_0{number}.parquet") for number in (1, 2, 4)]
    names = logs[0].names
    tables = [
        signal.sosfiltfilt(band, signal.resample_poly(log.columns(names), 1, 5), axis=0) for log in logs
    ]
    deviation = np.concatenate(tables[:2]).std(axis=0)
    logs = [read_log(table / deviation, names=names, dt=1e-4) for table in tables]
    return Case(logs[:2], logs[2], names[:9], names[9:], 0, "nmse", floor=0.135)


def servo_current():
    train, test = (read_log(DATA / f"openmanipulator/pc-{part}.csv") for part in ("train", "test"))
    inputs = ["Present Position", "Goal Position", "Present Velocity"]
    return Case([train], test, inputs, ["Present Current"], 0, "nmse", floor=0.022)


def servo_step():
    step = "step=next(Present Position) - Present Position"
    train, test = (
        read_log(DATA / f"openmanipulator/pc-{part}.csv", derive=[step]) for part in ("train", "test")
    )
    inputs = ["Present Position", "Goal Position", "Present Current"]
    return Case([train], test.take(slice(-1)), inputs, ["step"], 0, "nmse", floor=0.0020)


def _simulated(rig, rows, warmup):
    train, test = (
        read_log(dict(zip("uy", rig(np.random.default_rng(seed), rows), strict=True)), dt=1)
        for seed in (1, 2)
    )
    return Case([train], test, ["u"], ["y"], warmup, "nmse")


def _held(random, rows, hold, low=-1.0, high=1.0):
    return np.repeat(random.uniform(low, high, rows // hold + 1), hold)[:rows]


def _friction_axis(random, rows):
    """A mass with viscous and dry friction under position control, at 1 kHz: force in, position out."""
    reference = signal.lfilter(*signal.butter(2, 0.0012), _held(random, rows, 1500, 0, 0.25))
    position = speed = 0.0
    forces, positions = np.empty(rows), np.empty(rows)
    for k in range(rows):
        positions[k] = round(position / 5e-8) * 5e-8
        forces[k] = np.clip(8000 * (60 * (reference[k] - position) - speed) + random.normal(), -350, 350)
        drive = forces[k] - 200 * speed + 3 + 2 * np.sin(300 * position)
        free = speed + 1e-3 * drive / 95
        speed = np.sign(free) * max(abs(free) - 1e-3 * 20 / 95, 0)
        position += 1e-3 * speed
    return forces, positions


def _rough_stage(random, rows):
    """A ball-screw stage under cascade control, with Stribeck friction that differs with the way."""
    ramps = _held(random, rows, 2000, -0.12, 0.12)
    reference = signal.lfilter(*signal.butter(2, 0.002), np.abs((np.cumsum(ramps) / 1000) % 0.5 - 0.25))
    position = speed = force = 0.0
    commands, positions = np.empty(rows), np.empty(rows)
    for k in range(rows):
        positions[k] = round(position / 5e-8) * 5e-8
        commands[k] = np.clip(
            240 * (160 * (reference[k] - position) - speed) + 0.02 * random.normal(), -10, 10
        )
        force += 0.6 * (35 * commands[k] - force)
        free = speed + 1e-3 * (force - (230 if speed > 0 else 170) * speed + 3 + np.sin(2500 * position)) / 95
        dry = 19 + 3 * np.exp(-abs(speed) / 0.01)
        speed = np.sign(free) * max(abs(free) - 1e-3 * dry / 95, 0)
        position += 1e-3 * speed
    return commands, positions


def _propeller_arm(random, rows):
    """Under PID control at 100 Hz, in degrees. Thrust goes as the square of a lagging rotor's speed."""
    reference = signal.lfilter([0.03], [1, -0.97], _held(random, rows, 300, 0.2, 1.2))
    angle = speed = rotor = integral = gust = 0.0
    commands, angles = np.empty(rows), np.empty(rows)
    for k in range(rows):
        angles[k] = np.degrees(angle) + 0.1 * random.normal()
        integral += 0.004 * (reference[k] - angle)
        commands[k] = np.clip(
            integral + 0.1 * (reference[k] - angle) - 0.06 * speed + 0.02 * random.normal(), 0, 1
        )
        gust += 0.05 * (0.2 * random.normal() - gust)
        for _ in range(4):
            rotor += 0.0025 * (max(commands[k] - 0.05, 0) - rotor) / 0.1
            speed += 0.0025 * (
                60 * rotor**2 - 28 * np.sin(angle) - 0.7 * speed - 0.2 * np.tanh(20 * speed) + gust
            )
            angle += 0.0025 * speed
    return 100 * commands, angles


def _closed_loop(random, rows):
    """A lightly damped plant under PI control, with a coloured disturbance in the loop."""
    reference, noise = _held(random, rows, 40), signal.lfilter([0.02], [1, -0.9], random.normal(size=rows))
    u, x, integral = np.zeros(rows), np.zeros(rows + 1), 0.0
    for k in range(1, rows):
        error = reference[k] - x[k] - noise[k]
        integral += 0.05 * error
        u[k] = 0.4 * error + integral
        x[k + 1] = 1.6 * x[k] - 0.75 * x[k - 1] + 0.1 * np.tanh(u[k]) + 0.08 * np.tanh(u[k - 1])
    return u, x[:-1] + noise


def _rectified_drive(random, rows):
    """A resonant belt drive whose speed sensor cannot tell the direction."""
    u = _held(random, rows, 5, -1.2, 2.7)
    speed = signal.lfilter(
        *signal.bilinear([0.15], np.polymul([1, 0.3], [1, 0.25, 0.5])), np.append(0, u[:-1])
    )
    return u, np.abs(speed) + 0.03 * random.normal(size=rows)


def _delayed_heater(random, rows):
    """Power is the square of the input, and reaches the sensor twelve rows late."""
    u = _held(random, rows, 8, 0, 1)
    return u, signal.lfilter([0] * 12 + [0.06], [1, -1.5, 0.56], u**2) + 0.01 * random.normal(size=rows)


def _overflowing_tanks(random, rows):
    """Two tanks in series with square-root outflow, which both overflow now and then."""
    lines = np.arange(1, 15)[:, None]
    u = np.cos(2 * np.pi * lines * np.arange(rows) / rows + random.uniform(0, 7, lines.shape)).sum(axis=0)
    u, y, upper, lower = np.maximum(2.8 + u / u.std(), 0), np.empty(rows), 5.0, 5.0
    for k in range(rows):
        y[k], drain = lower, 0.15 * np.sqrt(upper)
        upper = max(upper + 0.17 * (u[k] - 0.7) - drain, 0)
        spill = max(upper - 10, 0)
        upper, lower = upper - spill, min(lower + drain + 0.6 * spill - 0.155 * np.sqrt(lower), 10)
        lower = max(lower + 0.015 * random.normal(), 0)
    return u, y + 0.02 * random.normal(size=rows)


def _hysteresis(random, rows):
    """A Bouc-Wen oscillator."""
    force = signal.lfilter(*signal.butter(6, (0.015, 0.4), "bandpass"), 80 * random.normal(size=rows))
    x = v = z = 0.0
    positions, dt_s = np.empty(rows), 1 / 750 / 20
    for k in range(rows):
        positions[k] = x
        for _ in range(20):
            v += dt_s * (force[k] - 10 * v - 5e4 * x - z) / 2
            z += dt_s * (5e4 * v - 1e3 * (0.8 * abs(v) * z - 1.1 * v * abs(z)))
            x += dt_s * v
    return force, positions + 4e-6 * random.normal(size=rows)


def _stiffening_spring(random, rows, size=1.0):
    """A cubic spring with a little dry friction, under band-limited noise."""
    force = signal.lfilter(*signal.butter(6, 0.4), size * random.normal(size=rows))
    x = v = 0.0
    positions = np.empty(rows)
    for k in range(rows):
        positions[k] = x
        for _ in range(8):
            v += (0.3 * force[k] - 0.07 * v - 0.45 * x - 0.1 * x**3 - 0.003 * np.tanh(5 * v)) / 8
            x += v / 8
    return force, positions + 1e-3 * random.normal(size=rows)


def _extrapolated(rig, rows, warmup):
    """Tested on inputs that are 40 % larger."""
    case = _simulated(rig, rows, warmup)
    case.test = _simulated(partial(rig, size=1.4), rows // 4, warmup).test
    return case


PUBLIC = {
    "silverbox": silverbox,
    "wiener-hammerstein": wiener_hammerstein,
    "tanks": tanks,
    "shaker": shaker,
    "servo-current": servo_current,
}
SIMULATED = {
    "friction-axis": lambda: _simulated(_friction_axis, 24_000, 20),
    "rough-stage": lambda: _simulated(_rough_stage, 24_000, 20),
    "propeller-arm": lambda: _simulated(_propeller_arm, 5000, 20),
    "closed-loop": lambda: _simulated(_closed_loop, 1500, 20),
    "rectified-drive": lambda: _simulated(_rectified_drive, 400, 10),
    "delayed-heater": lambda: _simulated(_delayed_heater, 300, 20),
    "overflowing-tanks": lambda: _simulated(_overflowing_tanks, 1000, 50),
    "stiffening-spring": lambda: _extrapolated(_stiffening_spring, 30_000, 50),
    "hysteresis": lambda: _simulated(_hysteresis, 8000, 50),
}
