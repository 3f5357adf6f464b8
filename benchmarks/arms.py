"""Arms and servos, beside Pinocchio and weighted least squares.

pip install pin example-robot-data; then python benchmarks/arms.py [dynamics panda simulated chip servo]
"""

import os
import sys
import time
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pinocchio
from scipy.signal import butter, filtfilt

import rigloop
from rigloop.arms.dynamics import Posed, Regressor
from rigloop.arms.inertia import parameters_of
from rigloop.arms.read import read_arm

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "host/tests"))
import six_axes as six  # noqa: E402

DATA = Path(os.environ.get("RIGLOOP_SHARED", ROOT.parent / "shared")) / "data"
ARMS = {
    path.stem: Path(path.locate())
    for path in distribution("example-robot-data").files
    if path.name in ("panda.urdf", "ur5_robot.urdf", "so101.urdf", "xarm7.urdf", "z1.urdf")
}


def timed(work, repeats=1):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return result, min(times)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis=axis))


def seven_axes():
    full = pinocchio.buildModelFromUrdf(str(ARMS["panda"]))
    return pinocchio.buildReducedModel(full, [8, 9], np.zeros(full.nq))


def their_regressor(model, motion):
    data = model.createData()
    matrix = np.empty((motion.shape[1], model.nv, 10 * model.nv))
    for row, state in zip(matrix, motion.swapaxes(0, 1), strict=True):
        row[:] = pinocchio.computeJointTorqueRegressor(model, data, *state)
    return matrix


def dynamics():
    rng = np.random.default_rng(0)
    for name, path in ARMS.items():
        arm = read_arm(path)
        model = pinocchio.buildModelFromUrdf(str(path))
        inertias = [parameters_of(joint.inertia).tolist() for joint in arm.joints]
        misses = [
            Posed(arm, state[0].tolist()).forces(inertias, *state[1:].tolist())
            - pinocchio.rnea(model, model.createData(), *state)
            for state in rng.uniform(-2, 2, (100, 3, model.nv))
        ]
        print(f"{name}: at most {np.abs(misses).max():.1e} from Pinocchio")
    arm = read_arm(ARMS["panda"])
    arm = arm.moving_only(arm.names[:7])
    motion = rng.uniform(-2, 2, (3, 20_000, 7))
    rows = np.ascontiguousarray(np.hstack(motion).T)
    model = seven_axes()
    regressor, built = timed(lambda: Regressor(arm))
    built += timed(lambda: regressor.entries(rows[:, :1]))[1]
    sparse = timed(lambda: regressor.entries(rows), 5)[1]
    dense = timed(lambda: regressor.dense(regressor.entries(rows)), 5)[1]
    theirs = timed(lambda: their_regressor(model, motion), 5)[1]
    print(
        f"regressor: {sparse:.3f} s, {dense:.3f} s with its zeros, {built:.3f} s to compile; "
        f"theirs {theirs:.3f} s"
    )


def weighted_least_squares(model, motion, forces, fresh):
    def matrix(states):
        _, dq, ddq = states
        own = [np.eye(model.nv) * each[..., None] for each in (ddq, dq, np.sign(dq), np.ones_like(dq))]
        return np.concatenate([their_regressor(model, states), *own], axis=2)

    columns = matrix(motion)
    weights = np.ones(model.nv)
    for _ in range(2):
        fit = np.linalg.lstsq(np.vstack(columns * weights[:, None]), (forces * weights).ravel(), rcond=1e-8)[
            0
        ]
        weights = 1 / rms(columns @ fit - forces, axis=0)
    return matrix(fresh) @ fit


def panda():
    log = rigloop.read_log(DATA / "panda/exciting.csv")
    q, tau = ([f"{kind}{i}" for i in range(1, 8)] for kind in ("q", "tau"))
    train = log.take(slice(3 * len(log) // 4))
    rigloop.discover(train.take(slice(4000)), q, tau, urdf=ARMS["panda"])  # imports are not timed
    inverse, seconds = timed(lambda: rigloop.discover(train, q, tau, urdf=ARMS["panda"]).inverse)
    time_s = np.arange(0, log.time_s[-1], 1e-3)
    even = np.transpose([np.interp(time_s, log.time_s, log[name]) for name in q + tau])
    positions, forces = np.hsplit(filtfilt(*butter(4, 5, fs=1000), even, axis=0), 2)
    speeds = np.gradient(positions, time_s, axis=0)
    motion = np.array([positions, speeds, np.gradient(speeds, time_s, axis=0)])
    split = np.searchsorted(time_s, train.time_s[-1])
    ours = inverse.simulate(np.hstack(motion[:, split:]))
    theirs = weighted_least_squares(seven_axes(), motion[:, :split], forces[:split], motion[:, split:])
    print(f"Panda: fitted in {seconds:.2f} s")
    for dropped in (0, 50, 100, 300):  # the filter's own transient ends the log
        errors = [rms((each - forces[split:])[: len(each) - dropped]) for each in (ours, theirs)]
        print(f"  without the last {dropped} ms: {errors[0]:.3f} Nm; least squares {errors[1]:.3f} Nm")


def simulated():
    with TemporaryDirectory() as folder:
        (path := Path(folder, "six.urdf")).write_text(six.urdf(error=0.3))
        model = pinocchio.buildModelFromUrdf(str(path))
        for geared in (False, True):
            worst = []
            for seed in range(500, 510):
                time_s, motion = six.motion(seed)
                fresh = six.motion(seed + 100)[1]
                log = six.recorded(time_s, motion, six.true_forces(motion, geared), seed)
                truth = six.true_forces(fresh, geared)
                ours = six.errors(rigloop.discover(log, six.Q, six.U, urdf=path).inverse, fresh, truth)
                theirs = weighted_least_squares(model, motion, log.columns(six.U), fresh)
                worst.append([ours.max(), (rms(theirs - truth, 0) / rms(truth, 0)).max()])
            print(f"geared {geared}: the worst joint in %, ours and least squares:")
            print("  median", 100 * np.median(worst, axis=0), "most", 100 * np.max(worst, axis=0))

        sizes = six.true_forces(motion).std(axis=0)

        def errors(motion):
            log = six.recorded(time_s, motion, six.true_forces(motion), sizes=sizes)
            base = rigloop.discover(log, six.Q, six.U, urdf=path).result["base_parameters"]
            return np.log([each["std"] for each in base]).mean()

        plan, seconds = timed(
            lambda: rigloop.excite(path, rate_hz=200, speed=1.5, acceleration=4, seed=7).log
        )
        planned = np.array([plan.columns(["d" * k + f"j{i}" for i in range(1, 7)])[:-1] for k in range(3)])
        limits = np.array([[1.8], [1.5], [4]])
        randoms = (six.motion(seed)[1] for seed in range(500, 510))
        scaled = [errors(each * (limits / np.abs(each).max(axis=1)).min(axis=0)) for each in randoms]
        print(f"planned in {seconds:.1f} s; error ratios", np.sort(np.exp(errors(planned) - scaled)).round(2))


def chip():
    time_s, motion = six.motion(0)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "six.urdf")).write_text(six.urdf(error=0.3))
        for geared in (False, True):
            log = six.recorded(time_s, motion, six.true_forces(motion, geared))
            found = rigloop.discover(log, six.Q, six.U, urdf=path)
            counts = [rigloop.verify(each, "m4").instructions for each in (found.inverse, found.gravity)]
            print(f"geared {geared}: instructions for feed-forward and for gravity", counts)


def servo():
    def logs(*kinds):
        for kind in kinds:
            for gain in (100, 200, 800):
                log = rigloop.read_log(DATA / f"xl330_pendulum/{kind}-kp{gain}.csv", resample=200)
                yield replace(log, channels={**log.channels, "p_gain": np.full(len(log), gain / 400)})

    train = list(logs("sin_sin", "lift_and_drop", "up_and_down"))
    gears = ["motor_friction", "load_friction"]
    plain = dict.fromkeys([*gears, *(f"static_{name}" for name in [*gears, "dry_friction"])], 0.0)
    for name, options in {
        "servo": {"plant": "servo"},
        "dry and viscous": {"plant": "servo", "parameters": plain},
        "black box": {"jobs": 1},
    }.items():
        model = rigloop.fit(train, "goal_position,torque_enable,p_gain", "position", **options)
        for rows, group in (("fitted", train), ("held-out", list(logs("sin_time_square")))):
            scores = rigloop.compare({name: model}, group, warmup=20)["models"][name]["free_run"]
            print(f"{name}, {rows}: {scores['position']['rmse']:.4f} rad", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["dynamics", "panda", "simulated", "chip", "servo"]:
        globals()[part]()
