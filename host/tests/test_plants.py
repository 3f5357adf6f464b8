import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

from rigloop.plants import (
    builtin_names,
    builtin_plant,
    load_plant,
    plant_from_equations,
    plant_from_lagrangian,
)
from rigloop.system.ode import Solver
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError

MECHANISMS = [
    "balancer",
    "cartpole",
    "dc-motor",
    "double-pendulum",
    "furuta",
    "furuta-stepper",
    "mass-spring-damper",
    "pendulum",
]
OSCILLATOR = plant_from_equations({"x": "v", "v": "mu*(1 - x**2)*v - x + u"}, ["u"], {"mu": 1.5})


def lossless(name):
    plant = builtin_plant(name)
    return plant.with_parameters(
        {key: 0 for key in plant.parameters if "friction" in key or key == "dead_band"}
    )


def rates(plant, state, inputs):
    return Tape(plant.part("derivative")).map([[*state, *inputs]])[0]


def test_the_cartpole_follows_newtons_laws():
    x, theta, dx, dtheta, force = np.random.default_rng(0).normal(size=5)
    s, c = np.sin(theta), np.cos(theta)
    ddx = (force + 0.2 * s * (0.3 * dtheta**2 + 9.81 * c)) / (0.5 + 0.2 * s**2)
    expected = [dx, dtheta, ddx, -(ddx * c + 9.81 * s) / 0.3]
    np.testing.assert_allclose(
        rates(lossless("cartpole"), [x, theta, dx, dtheta], [force]), expected, rtol=1e-12
    )


def test_the_double_pendulum_agrees_with_mujoco(tmp_path):
    link = '<body pos="0 0 {}"><joint axis="0 1 0"/>'
    link += '<inertial pos="0 0 {}" mass="{}" diaginertia="1e-3 1e-3 1e-3"/>'
    bodies = link.format(0, -0.2, 0.6) + link.format(-0.2, -0.3, 0.55) + "</body></body>"
    (tmp_path / "arm.xml").write_text(
        f'<mujoco><option timestep="0.001" integrator="RK4"/><worldbody>{bodies}</worldbody></mujoco>'
    )
    theirs = load_plant("arm.xml", folder=tmp_path).stepper(0.01, {"q0": 1.0, "q1": 0.5})
    ours = lossless("double-pendulum").stepper(0.01, {"q1": 1.0, "q2": 0.5})
    for _ in range(100):
        np.testing.assert_allclose(ours.step([0, 0]), theirs.step([]), atol=1e-5)


def test_the_furuta_pendulum_keeps_its_energy_and_its_stepper_form_agrees():
    plant = lossless("furuta")
    states = Solver(plant).solve([0, 2, 3, 0], np.linspace(0, 3, 30), rtol=1e-11)
    _, theta, darm, dtheta = states.T
    arm_inertia = 5e-4 + 0.03 * 0.12**2 + 4e-4 * np.sin(theta) ** 2
    energy = (arm_inertia * darm**2 + 4e-4 * dtheta**2) / 2 + 0.003 * np.cos(theta) * (
        0.12 * darm * dtheta - 9.81
    )
    assert np.ptp(energy) < 1e-9
    driven = rates(plant, states[7], [0.01])
    np.testing.assert_allclose(rates(lossless("furuta-stepper"), states[7], [driven[2]]), driven)


def test_a_freely_falling_balancer_turns_its_gyro_and_feels_gravity_when_still():
    plant = builtin_plant("balancer")
    upright = dict(zip(plant.output_names, plant.stepper(0.01).step([0]), strict=True))
    assert (upright["accel_x"], upright["accel_z"]) == pytest.approx((0, 9.81))
    run = plant.system(0.001, {"pitch": 0.1}).simulate(np.zeros((200, 1)))
    pitch, gyro = (run[:, plant.output_names.index(name)] for name in ("pitch", "gyro_y"))
    assert pitch[-1] > 0.15
    np.testing.assert_allclose(np.gradient(pitch, 0.001)[1:-1], gyro[1:-1], atol=1e-3)


def test_a_motor_sticks_below_its_dead_band_and_friction_and_then_reaches_its_data_sheet_speed():
    motor = builtin_plant("dc-motor").system(0.01)
    assert np.abs(motor.simulate(np.full((100, 1), 0.49))[:, 0]).max() < 1e-9
    speed = motor.simulate(np.full((300, 1), 6.0))[-1, motor.output_names.index("speed")]
    assert speed == pytest.approx((0.1 * 5.7 / 4 - 0.005) / (0.1**2 / 4 + 2e-4), rel=1e-6)


@pytest.mark.parametrize("name", MECHANISMS)
def test_a_plant_survives_its_model_file(name, tmp_path):
    assert name in builtin_names()
    plant = builtin_plant(name)
    plant.system(0.01).save(tmp_path / "plant.rlm")
    again, inputs = load_plant(tmp_path / "plant.rlm"), np.full((20, len(plant.inputs)), 0.6)
    assert again.parameters == plant.parameters
    np.testing.assert_array_equal(again.system(0.02).simulate(inputs), plant.system(0.02).simulate(inputs))


def test_a_users_lagrangian_in_a_file_is_the_built_in_pendulum(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from rigloop.plants import plant_from_lagrangian\n"
        "plant = plant_from_lagrangian('I*dtheta**2/2 + S*cos(theta)', ['theta'], {'torque': [1]},\n"
        "    {'I': 1.0, 'S': 0.8829}, ['0.005*dtheta'], [0.005])\n"
    )
    mine, torques = load_plant("mine.py", {"I": 0.027}, tmp_path), np.sin(np.arange(200.0) / 20)[:, None]
    np.testing.assert_allclose(
        mine.system(0.01).simulate(torques),
        builtin_plant("pendulum").system(0.01).simulate(torques),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: builtin_plant("cart-pole"), "cartpole"),
        (lambda: builtin_plant("cartpole", {"length": 1}), "length_m"),
        (lambda: builtin_plant("cartpole", {"length_m": "0,3"}), "finite number"),
        (lambda: builtin_plant("cartpole", {"length_m": -0.3}), "negative"),
        (lambda: builtin_plant("cartpole").system(10), "Raise the rate"),
        (lambda: plant_from_equations({"x": "-k*x"}), "symbol k"),
        (lambda: plant_from_lagrangian("dx**2", ["x"], {"u": [1, 0]}), "one entry for each"),
        (lambda: Solver(OSCILLATOR).solve([1, 0], [0, 1, 1]), "increase"),
        (lambda: Solver(OSCILLATOR).solve([1, 0], [0, 1], np.zeros((3, 1))), "shape"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(UserError, match=message):
        make()


@pytest.mark.parametrize("method", ["RK45", "DOP853"])
@pytest.mark.parametrize("interpolate", [False, True])
def test_runge_kutta_agrees_with_scipy_up_to_the_last_sample(method, interpolate):
    rng = np.random.default_rng(1)
    times_s, inputs, state = np.cumsum(rng.uniform(0.05, 0.6, 12)), rng.normal(size=12), np.array([2.0, 0.0])
    ours = Solver(OSCILLATOR, method).solve(
        state, times_s, inputs[:, None], interpolate=interpolate, rtol=1e-10
    )
    for k in range(11):

        def reference(t, y, k=k):
            return [
                y[1],
                1.5 * (1 - y[0] ** 2) * y[1]
                - y[0]
                + (np.interp(t, times_s, inputs) if interpolate else inputs[k]),
            ]

        state = solve_ivp(reference, times_s[k : k + 2], state, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
        np.testing.assert_allclose(ours[k + 1], state, atol=1e-8)


def test_a_batch_across_lanes_equals_its_members_alone():
    rng, solver = np.random.default_rng(2), Solver(OSCILLATOR)
    starts, inputs = (
        rng.normal(size=(75, 2)) * np.geomspace(0.01, 4, 75)[:, None],
        rng.normal(size=(75, 5, 1)),
    )
    alone = [solver.solve(start, np.arange(5.0), rows) for start, rows in zip(starts, inputs, strict=True)]
    np.testing.assert_allclose(solver.solve(starts, np.arange(5.0), inputs), alone, atol=1e-7)


@pytest.mark.parametrize("count", [0, 3, 70])
def test_a_batch_may_share_its_start_or_its_inputs(count):
    solver, times_s, ramp = Solver(OSCILLATOR), np.arange(3.0), np.arange(3.0)[:, None]
    expected = np.tile(solver.solve([1, 0], times_s, ramp, interpolate=True), (count, 1, 1))
    for start, inputs in (([1, 0], np.tile(ramp, (count, 1, 1))), (np.tile([1, 0], (count, 1)), ramp)):
        np.testing.assert_allclose(
            solver.solve(start, times_s, inputs, interpolate=True), expected, atol=1e-7
        )


@pytest.mark.parametrize("starts", [[1.0], [[0.1]] * 40 + [[1.0]]])
def test_divergence_ends_with_its_time(starts):
    x = sympy.Symbol("x")
    with pytest.raises(CheckError, match="diverges at 1 s") as failure:
        Solver(plant_from_equations({x: x**2})).solve(starts, [0, 2])
    assert failure.value.details["time_s"] == pytest.approx(1, abs=1e-6)
    assert ("trajectory 40" in str(failure.value)) == (len(starts) > 1)


def test_work_on_a_stiff_plant_is_bounded():
    with pytest.raises(CheckError, match="too stiff"):
        Solver(plant_from_equations({"x": "-1e9*x"})).solve([1.0], [0, 1], max_steps=1000)


def test_a_motor_at_rest_stands_still_and_does_not_decay_into_denormal_numbers():
    motion = builtin_plant("dc-motor").motion(0.01)
    motion.restart({"dangle": 1.0})
    for _ in range(500):
        motion.advance([0.0])
    assert motion.state[1] == 0 < motion.state[0]


def test_a_lagrangian_plant_has_outputs_of_its_states_inputs_and_accelerations():
    outputs = {"height": "-l*cos(q)", "felt": "l*ddq", "power": "u*dq"}
    plant = plant_from_lagrangian("dq**2 + 4*cos(q)", ["q"], {"u": [1]}, {"l": 0.5}, outputs=outputs)
    assert plant.output_names == ["q", "dq", "height", "felt", "power"]
    first = plant.system(0.01, {"q": 1, "dq": 2}).simulate([[3.0]])[0]
    assert first == pytest.approx([1, 2, -0.5 * np.cos(1), 0.25 * (3 - 4 * np.sin(1)), 6])
