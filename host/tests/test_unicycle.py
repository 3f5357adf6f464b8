import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from rigloop.plants import builtin_plant
from rigloop_codegen.backends.tape import Stepper, Tape

SIZES = {"small": "unicycle", "large": "unicycle-large"}


def table(shared, name):
    return np.loadtxt(shared / "reference" / f"unicycle_{name}.csv", delimiter=",", skiprows=1)


def swing(plant, start, times_s):
    step = Stepper(plant.part("derivative")).step
    span, accuracy = (0, times_s[-1]), {"rtol": 1e-13, "atol": 1e-13, "method": "DOP853"}
    return solve_ivp(lambda t, x: step([*x, 0, 0]), span, start, t_eval=times_s, **accuracy).y.T


def energy(parameters, state):
    """Written out by hand, apart from the derivation under test."""
    p = {name.split("_kg")[0].removesuffix("_m"): value for name, value in parameters.items()}
    droll, dyaw, dwheel, dpitch, dturn, _, _, roll, _, _, pitch, _ = state
    r, low, high = p["wheel_radius"], p["frame_height"], p["frame_height"] + p["turntable_height"]
    mass = p["wheel_mass"] + p["frame_mass"] + p["turntable_mass"]
    first, second = (p["frame_mass"] * low**n + p["turntable_mass"] * high**n for n in (1, 2))
    n, w, q = dyaw * np.cos(roll), dwheel - dyaw * np.sin(roll), dpitch - dyaw * np.sin(roll)
    o1, o3 = -droll * np.cos(pitch) - n * np.sin(pitch), -droll * np.sin(pitch) + n * np.cos(pitch)
    twice = mass * r**2 * (w**2 + droll**2) + 2 * first * r * (w * q * np.cos(pitch) - droll * o1)
    twice += second * (q**2 + o1**2) + p["wheel_tilt"] * (droll**2 + n**2) + p["wheel_spin"] * w**2
    twice += (p["frame_roll"] + p["turntable_tilt"]) * o1**2 + (p["frame_pitch"] + p["turntable_tilt"]) * q**2
    twice += p["frame_yaw"] * o3**2 + p["turntable_spin"] * (o3 + dturn) ** 2
    return twice / 2 + p["gravity_m_s2"] * np.cos(roll) * (mass * r + first * np.cos(pitch))


@pytest.mark.parametrize("size", SIZES)
def test_matches_the_reference_tables(size, shared):
    plant, rows = builtin_plant(SIZES[size]), table(shared, f"{size}_derivatives")
    assert_allclose(Tape(plant.part("derivative")).map(rows[:, :14]), rows[:, 14:], rtol=1e-10, atol=1e-10)
    path = table(shared, f"{size}_trajectory")
    assert_allclose(swing(plant, path[0, 1:], path[:, 0]), path[:, 1:], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("size", SIZES)
def test_conserves_energy(size):
    plant, start = builtin_plant(SIZES[size]), 0.2 * np.random.default_rng(0).normal(size=12)
    energies = energy(plant.parameters, swing(plant, start, np.linspace(0, 0.2, 9)).T)
    assert_allclose(energies, energies[0], rtol=1e-11)


def test_the_simulated_unicycle_stays_accurate_with_its_turntable_flat_out():
    plant, start = builtin_plant("unicycle"), {"dturn": 400.0, "droll": 20.0, "pitch": 0.5}
    motion = plant.motion(0.05)
    motion.restart(start)
    motion.advance(np.zeros(2))
    fine = plant.stepper(0.0005, start)
    for _ in range(100):
        fine.step(np.zeros(2))
    assert_allclose(motion.state, fine.state, atol=0.5)
