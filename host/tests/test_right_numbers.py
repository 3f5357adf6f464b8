"""Units, time and rounding are right by default, or the cause is named."""

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import rigloop
from rigloop import CheckError, UserError
from rigloop.rig import example_folder
from rigloop.units import conversion
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.graph import Graph

MOTOR = example_folder("dc-motor")


def lag(seed, rows=4000, rate_hz=100, time_constant_s=0.2, gain=1.0):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, rows // 10), 10)
    pole = np.exp(-1 / (rate_hz * time_constant_s))
    y = signal.lfilter([0, gain * (1 - pole)], [1, -pole], u)
    return {"time": np.arange(rows) / rate_hz, "u": u, "y": y + 1e-3 * gain * rng.normal(size=rows)}


def rows_of(log, rows):
    return {name: values[rows] for name, values in log.items()}


@pytest.mark.parametrize(
    ("source", "target", "one"),
    [("rpm", "rad/s", np.pi / 30), ("rev", "rad", 2 * np.pi), ("°C", "K", 274.15), ("Nm", "mN*m", 1000)],
)
def test_units_as_people_write_them(source, target, one):
    assert conversion(source, target)(1.0) == pytest.approx(one)
    assert conversion(source, "kg") is None


def motor_model(speed, size, volts="voltage"):
    log = lag(0, gain=6)
    columns = {"time": log["time"], "voltage": 6 * log["u"], speed: 6 * size * log["y"]}
    return rigloop.fit(columns, volts, "speed", "ss", order=1)


def test_a_model_in_degrees_gives_the_gains_of_one_in_radians():
    gains = [
        rigloop.design(motor_model(*unit), MOTOR, method="pid", runs=4).info["design"]["pid"]["kp"]
        for unit in (("speed [rad/s]", 1), ("speed [deg/s]", 180 / np.pi))
    ]
    assert gains[1] == pytest.approx(gains[0], rel=1e-3)


def test_a_formula_is_not_taken_for_the_actuator():
    with pytest.raises(UserError, match=r"formula voltage\*\*3"):
        rigloop.design(motor_model("speed", 1, "voltage**3"), MOTOR, method="pid")


def test_an_angle_in_revolutions_is_discovered_as_one_in_radians():
    log = rigloop.run(example_folder("pendulum"), "sim:native", seconds=8, excite="multisine").log
    plain = {"time": log.time_s, "torque": log["torque"]}
    radians, turns = (
        rigloop.discover(plain | {f"theta [{unit}]": log["theta"] / size}, "theta", "torque").result["terms"]
        for unit, size in (("rad", 1), ("rev", 2 * np.pi))
    )
    assert_allclose(*([term["coefficient"] for term in terms] for terms in (turns, radians)), rtol=1e-4)
    with pytest.raises(UserError, match="no unit of angle"):
        rigloop.discover(plain | {"theta [V]": log["theta"]}, "theta", "torque")


def test_a_cart_is_sent_to_a_goal_away_from_zero():
    rig = rigloop.load_rig(example_folder("cartpole"))
    rig = rig.model_copy(update={"goal": {**rig.goal, "x": 0.1}})
    controller = rigloop.design("cartpole", rig, runs=16)
    assert rigloop.run(rig, "sim:native", controller=controller, seconds=8).log["x"][-1] == pytest.approx(
        0.1, abs=0.02
    )


@pytest.mark.parametrize("kind", ["ss", "arx"])
def test_lost_rows_do_not_bias_the_time_constant(kind):
    log = rows_of(lag(0), np.random.default_rng(1).random(4000) > 0.25)
    model = rigloop.fit(
        log, "u", "y", kind, **({"order": 1} if kind == "ss" else {"history": 1, "feedback": 1})
    )
    pole = np.abs(np.linalg.eigvals(rigloop.linearise(model).a)).max()
    assert -model.dt_s / np.log(pole) == pytest.approx(0.2, rel=0.02)
    assert np.std(rigloop.predict(model, log, warmup=20)["y"] - log["y"]) < 0.1 * np.std(log["y"])


def test_a_log_at_another_rate_is_refused():
    with pytest.raises(UserError, match="resample=100"):
        rigloop.predict(rigloop.fit(lag(0), "u", "y", "ss", order=1), lag(1, rate_hz=110))
    static = rigloop.fit(lag(0), "diff(y),y", "u", "fir", history=0)
    with pytest.raises(UserError, match="resample=100"):
        rigloop.predict(static, lag(1, rate_hz=500))


def test_a_model_starts_again_after_a_gap():
    model = rigloop.fit(lag(0), "u", "y", "ss", order=1)
    log = rows_of(lag(1), np.arange(4000) % 400 < 200)
    assert np.abs(rigloop.predict(model, log, warmup=20)["y"] - log["y"]).max() < 0.01
    assert rigloop.compare({"m": model}, log)["models"]["m"]["coverage"]["y"]["0.9"] > 0.8
    with pytest.raises(UserError, match="follows a gap"):
        rigloop.predict(model, {"time": log["time"], "u": log["u"]})


def test_counts_that_a_float_cannot_hold_fail(tmp_path):
    counts = 5e7 + np.cumsum(np.random.default_rng(0).integers(-5, 6, 1000))
    log = {"counts": counts, "speed": np.diff(counts, prepend=counts[0])}
    model = rigloop.fit(log, "counts", "speed", "fir", history=1)
    with pytest.raises(CheckError, match="holds counts only to the nearest 4"):
        rigloop.verify(model, log=log)
    with pytest.raises(CheckError, match="single precision"):
        rigloop.codegen(model, tmp_path)


def test_a_slow_butterworth_survives_float32(tmp_path):
    system = rigloop.from_control(control.tf(*signal.butter(4, 2, fs=1000), 0.001))
    step = Stepper(system.graph, np.float32).step
    expected = signal.sosfilt(signal.butter(4, 2, fs=1000, output="sos"), np.ones(3000))
    assert_allclose([float(step([1])[0]) for _ in expected], expected, atol=2e-3)
    rigloop.codegen(system, tmp_path)


def test_codegen_refuses_a_realisation_that_float32_destroys(tmp_path):
    b, a = signal.butter(4, 2, fs=1000)
    u, past = ops.input("u"), ops.state("past", np.zeros(4))
    y = b.sum() * u - ops.constant(a[1:]) @ past
    system = rigloop.System.from_graph(Graph([u], {"y": y}, {past: ops.concat([y, past[:3]])}), 0.001)
    with pytest.raises(CheckError, match="single precision"):
        rigloop.codegen(system, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_gaussian_process_passes_verify():
    log = lag(0, 600)
    log["y"] = np.sin(2 * log["u"]) + 1e-3 * log["y"]
    assert rigloop.verify(rigloop.fit(log, "u", "y", "gp"), log=log).max_error < 1e-4


def test_fixed_point_is_calibrated_on_the_whole_log():
    log = lag(0, 60_000)
    log["u"][30_000:] += 3  # as wide as before, and elsewhere
    log["y"] = np.tanh(0.3 * log["u"])
    model = rigloop.fit(log, "u", "y", "mlp", history=3, layers=[8, 8], iterations=20)
    assert rigloop.verify(model, log=log, precision="fixed", max_rows=50).max_error < 0.01
    beyond = log | {"u": np.append(log["u"][:-100], np.full(100, -40.0))}
    unbounded = rigloop.fit(log, "u", "y", "mlp", history=3, layers=[8, 8], activation="relu", iterations=20)
    with pytest.raises(CheckError, match="Calibrate"):
        rigloop.verify(unbounded, log=beyond, precision="fixed", max_rows=50)


@pytest.mark.parametrize("method", ["pid", "lqr"])
def test_a_controller_forgets_one_nan(method):
    controller = rigloop.design("dc-motor", MOTOR, method=method, runs=4)
    readings = np.full((20, len(controller.inputs)), 10.0)
    spoilt = np.insert(readings, 10, np.nan, axis=0)
    assert_allclose(controller.simulate(spoilt)[-1], controller.simulate(readings)[-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "arx", "decimate": 5000}, "decimate="),
        ({"model": "arx", "resample": 5e6}, "limit"),
        ({"model": "mlp", "layers": [2048] * 16}, "limit"),
        ({"model": "arx", "derive": [f"v=u*{'9' * 400}"]}, "no column"),
    ],
)
def test_what_is_too_large_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        rigloop.fit(lag(0), "u", "y", **options)


@pytest.mark.parametrize(("inputs", "derive"), [("next (u)", []), ("v", ["v=2*next(u)"])])
def test_future_samples_are_never_exported(inputs, derive, tmp_path):
    with pytest.raises(UserError, match="future"):
        rigloop.codegen(rigloop.fit(lag(0), inputs, "y", "arx", history=1, derive=derive), tmp_path)


def test_a_damaged_onnx_file_is_named(tmp_path):
    path = tmp_path / "model.onnx"
    log = lag(0, 300, time_constant_s=0.01)
    rigloop.codegen(rigloop.fit(log, "u", "y", "mlp", history=2, layers=[3], iterations=100), path)
    whole = path.read_bytes()
    refused = 0
    for at, byte in np.random.default_rng(0).integers([len(whole), 256], size=(400, 2)):
        path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
        try:
            rigloop.from_onnx(path)
        except UserError:
            refused += 1
    assert refused > 100
