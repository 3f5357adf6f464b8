import mujoco
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import rigloop
from rigloop.logs import Log, write_csv
from rigloop_codegen.errors import UserError

DT_S = 0.01


def recorded(rates, command, start, noise, seed, rows=1500, push=0.0, delay=0):
    """SciPy integrates it. `command` reads the time and the noisy states so far."""
    rng = np.random.default_rng(seed)
    state, readings, commands = np.array(start, float), [], [0.0] * delay
    for k in range(rows):
        readings.append(state + noise * rng.normal(size=len(state)))
        commands.append(command(k * DT_S, readings))
        acting = commands[-1 - delay] + push * rng.normal()
        state = solve_ivp(lambda _, x, u=acting: rates(x, u), (0, DT_S), state, first_step=DT_S).y[:, -1]
    return DT_S * np.arange(rows), np.array(commands[delay:]), np.array(readings)


def wiggle(time_s):
    return np.sin(2.1 * time_s) + np.sin(5.3 * time_s) + np.sign(np.sin(0.3 * time_s**2))


def test_an_open_loop_log_gives_parameters_delay_and_a_model_in_its_own_names(cli, tmp_path):
    def rates(x, u):
        return [x[1], (-u - 0.9 * x[1] - 31 * x[0]) / 2.2]  # the motor is reversed

    time_s, u, x = recorded(rates, lambda t, _: wiggle(t), [0.05, 0.3], 1e-3, 0, delay=2)
    write_csv(tmp_path / "log.csv", ["time", "f", "travel"], np.column_stack([time_s, u, x[:, 0]]))
    (tmp_path / "plant.py").write_text(
        "import rigloop\nplant = rigloop.plant_from_equations({'x': 'v', 'v': '(g*u - c*v - k*x)/m'}, ['u'], "
        "{'g': 1, 'c': 0.3, 'k': 10, 'm': 1}, bounds={'m': (0, 9)})"
    )
    common = ["fit", tmp_path / "log.csv", "--plant", tmp_path / "plant.py", "-o", tmp_path / "model.rlm"]
    assert "--outputs" in cli(*common, code=2)["error"]
    found = cli(*common, "--inputs", "f", "--outputs", "travel", "--report", tmp_path / "fit.html")
    assert (found["held"], found["values"]["g"], found["under_feedback"]) == (["g"], -1, False)
    assert found["delay_s"] == pytest.approx(0.02, abs=1e-3)
    for name, value in {"m": 2.2, "c": 0.9, "k": 31}.items():
        assert abs(found["values"][name] - value) < 4 * found["standard_errors"][name] < 0.03 * value
    predicted = rigloop.predict(tmp_path / "model.rlm", tmp_path / "log.csv", warmup=50)["travel"]
    assert np.std(predicted - x[:, 0]) < 1.2e-3


def test_an_unstable_plant_under_feedback_with_noise_and_disturbances():
    def command(time_s, readings):
        speed = (readings[-1][0] - readings[-2:][0][0]) / DT_S
        return -20 * (readings[-1][0] - 0.1 * wiggle(time_s)) - 2 * speed

    time_s, u, x = recorded(
        lambda x, u: [x[1], 25 * np.sin(x[0]) - 1.5 * x[1] + 6 * u], command, [0.1, 0], 1e-3, 0, push=0.2
    )
    rough = rigloop.plant_from_equations(
        {"x": "v", "v": "a*sin(x) - c*v + b*u"}, ["u"], {"a": 10, "b": 15, "c": 0.5}
    )
    found = rigloop.fit(Log("the log", {"u": u, "x": x[:, 0]}, time_s), plant=rough).info
    assert found["under_feedback"]
    for name, value in {"a": 25, "b": 6, "c": 1.5}.items():
        assert abs(found["values"][name] - value) < 4 * found["standard_errors"][name] < 0.6 * value


def test_parameters_that_only_trade_against_one_another_are_named_until_one_is_fixed():
    time_s, _, x = recorded(
        lambda x, u: [x[1], -14 * x[0] - 0.2 * x[1]], lambda *_: 0, [1, 0], 1e-3, 0, rows=500
    )
    log = Log("the log", {"x": x[:, 0]}, time_s)
    rough = rigloop.plant_from_lagrangian(
        "m*dx**2/2 - k*x**2/2", ["x"], parameters={"m": 2, "k": 10, "c": 1}, friction=["c*dx"]
    )
    assert rigloop.fit(log, plant=rough).info["undetermined"] == ["c", "k", "m"]
    assert rigloop.fit(log, plant=rough, fixed="m").info["values"] == pytest.approx(
        {"m": 2, "k": 28, "c": 0.4}, 0.01
    )
    with pytest.raises(UserError, match="no parameter 'mass'"):
        rigloop.fit(log, plant=rough, fixed="mass")


def test_a_servo_in_mujoco_gives_its_actuator_values_back():
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><option timestep="0.0005"/><worldbody><body><joint name="j" axis="0 1 0" damping="0.15" '
        'frictionloss="0.05" armature="0.02" solimpfriction="0.999 0.9999 0.001"/><inertial pos="0 0 -0.1" '
        'mass="0.3" diaginertia="1e-9 1e-9 1e-9"/></body></worldbody>'
        '<actuator><position joint="j" kp="4" forcerange="-9 9"/></actuator></mujoco>'
    )
    data = mujoco.MjData(model)
    time_s = DT_S * np.arange(500)
    positions = []
    for data.ctrl[0] in 0.15 * wiggle(time_s):
        positions.append(round(data.qpos[0] * 652) / 652)
        mujoco.mj_step(model, data, 20)
    log = Log("the log", {"goal_position": 0.15 * wiggle(time_s), "position": np.array(positions)}, time_s)
    known = {
        "load_n_m": 0.3 * 9.81 * 0.1,
        "load_inertia_kg_m2": 0.003,
        "stall_torque_n_m": 9,
        "duty_per_rad": 0.2,
    }
    found = rigloop.fit(log, plant="servo", parameters=known, fixed="load_n_m,stall_torque_n_m").info[
        "mujoco"
    ]
    values = [found["position"]["kp"], *found["joint"].values()]
    assert list(map(float, values)) == pytest.approx([4, 0.15, 0.05, 0.02], rel=0.15)
