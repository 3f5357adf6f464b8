import re

import numpy as np
import pytest
import real_pendulums as real
import sympy
from chains import CHAINS, precision, record
from imperfect_arms import imperfect_arm
from rigs import RIGS, drive, inverse_dynamics_error, printed_forces
from scipy.integrate import solve_ivp

from rigloop.logs import Log, write_csv
from rigloop.models.lagrangian.catalogue import catalogue, kernel_for
from rigloop.models.lagrangian.windows import Windows
from rigloop.plants import builtin_plant, plant_from_lagrangian
from rigloop.system import load
from rigloop.tasks.discover import discover
from rigloop_codegen.errors import CheckError, UserError

B = CHAINS["B"]
CARTPOLE_OPTIONS, CARTPOLE_DRIVE = RIGS["cartpole"][1:]
CARTPOLE_TERMS = {"dq0**2": 0.35, "dq1**2": 0.009, "dq0*dq1*cos(q1)": 0.06, "cos(q1)": 0.5886}


def coefficients(found, kinds=("terms", "friction_terms")):
    return {row["term"]: row["coefficient"] for kind in kinds for row in found.result[kind]}


def cartpole_log(delay=1, **parameters):
    sign = np.sign(parameters.get("gain", 1))
    steps, sizes, centring = CARTPOLE_DRIVE
    return drive(
        builtin_plant("cartpole", parameters), steps, sizes, sign * np.array(centring), 3, delay=delay
    )[0]


def test_the_kernel_gives_sympys_euler_lagrange_equations_for_every_term():
    prismatic, t = [False, True], sympy.Symbol("t")
    monomials = sorted({m for term in catalogue(prismatic) for m in term.parts})
    path = [2 * sympy.sin(3 * t), 0.5 + sympy.cos(2 * t + 1)]
    motion = sympy.lambdify(t, [[x.diff(t, order) for x in path] for order in range(3)])
    q, dq, ddq = np.array(motion(np.arange(700) * 0.002))
    windows = Windows([slice(0, 700)], 45, 15, 0, 0.002)
    weak = kernel_for(monomials, prismatic).weak_form(q, dq, windows.starts, windows.weights, windows.rates)
    for monomial, column in zip(monomials, weak, strict=True):
        printed = {"lagrangian": monomial.text(prismatic), "friction": ["1e-300*q0"] * 2}
        np.testing.assert_allclose(
            column, windows.mean(printed_forces(printed, q.T, dq.T, ddq.T).T).T, atol=1e-7
        )


@pytest.mark.parametrize(
    ("name", "options", "floor"),
    [
        *((name, {"seconds": 3}, 1e-6) for name in "ABC"),
        *((name, {"counts": 4096}, 3e-5) for name in "ABC"),
        *((name, {"noise": 0.1}, 1e-2) for name in "ABC"),
        ("T", {"noise": 0.01}, 5e-4),
    ],
)
def test_chains_give_exactly_their_terms(name, options, floor):
    chain = CHAINS[name]
    found = coefficients(discover(record(chain, 0, **options), chain.positions, chain.forces))
    assert found.keys() == chain.terms().keys()
    assert precision(found, chain.terms()) < floor


def test_standard_errors_cover_the_quadratures_error_on_clean_data():
    result, true = discover(record(B, 0, seconds=3), B.positions, B.forces).result, B.terms()
    for row in result["terms"] + result["friction_terms"]:
        assert abs(row["coefficient"] - true[row["term"]]) < 2 * row["std"] < 1e-7 * true[row["term"]]


def test_standard_errors_match_the_scatter():
    clean, true, scores = record(B, 0), B.terms(), []
    for seed in range(25):
        noise = 0.01 * np.random.default_rng(seed).standard_normal((2, len(clean["time"])))
        log = clean | {name: clean[name] + row for name, row in zip(B.positions, noise, strict=True)}
        result = discover(log, B.positions, B.forces).result
        scores += [
            (row["coefficient"] - true[row["term"]]) / row["std"]
            for row in result["terms"] + result["friction_terms"]
        ]
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.3


@pytest.mark.parametrize("name", ["cartpole", "furuta", "mujoco arm"])
def test_inverse_dynamics_hold_on_a_fresh_trajectory_despite_dry_friction_and_delay(name):
    make, options, settings = RIGS[name]
    result = discover(drive(make(), *settings, 0)[0], **options).result
    assert (result["delay_s"], result["held"]) == (pytest.approx(0.01, abs=5e-4), True)
    assert inverse_dynamics_error(name, result, 100) < 0.01


def test_a_joint_commanded_in_acceleration_gives_the_pendulums_equation():
    make, options, settings = RIGS["furuta-stepper"]
    found = discover(drive(make(), *settings, 0)[0], **options)
    expected = {"dq1**2": 0.5, "dq0**2*sin(q1)**2": 0.5, "dq0*dq1*cos(q1)": 0.9, "cos(q1)": 73.575}
    assert coefficients(found, ["terms"]) == pytest.approx(expected, rel=2e-3)
    assert found.plant.delay_s == pytest.approx(0.01, abs=1e-3)


def test_a_reversed_motor_of_unknown_gain_with_a_dead_band_and_a_long_delay():
    found = discover(cartpole_log(delay=4, gain=-2, dead_band=0.4), **CARTPOLE_OPTIONS)
    assert coefficients(found, ["terms"]) == pytest.approx(
        {k: v / 2 for k, v in CARTPOLE_TERMS.items()}, rel=5e-3
    )
    assert found.result["forces"] == ["-u0", "0"]
    assert (found.result["dead_bands"][0], found.result["delay_s"]) == pytest.approx((0.4, 0.04), rel=0.02)


def test_joint_torques_with_other_gains_and_an_offset_on_absolute_angles():
    log = record(B, 1, counts=4096)
    log |= {"force0": log["force0"] + log["force1"] + 0.7, "force1": log["force1"] / -3}
    found = discover(log, B.positions, B.forces)
    assert coefficients(found) == pytest.approx(B.terms() | {"offset on q0": 0.7}, rel=1e-3)
    np.testing.assert_allclose(found.estimate.actuation.gains, [[1, 3], [0, -3]], rtol=1e-3)


def test_three_links_in_joint_angles():
    chain = CHAINS["T"]
    log = record(chain, 0, noise=1e-3)
    angles, forces = (np.array([log[name] for name in names]) for names in (chain.positions, chain.forces))
    joints = [*np.diff(angles, axis=0, prepend=0), *np.cumsum(forces[::-1], axis=0)[::-1]]
    found = discover(
        log | dict(zip(chain.positions + chain.forces, joints, strict=True)), chain.positions, chain.forces
    )
    assert float(found.lagrangian.coeff(sympy.sympify("cos(q0 + q1 + q2)"))) == pytest.approx(
        0.8 * 9.81, rel=1e-3
    )
    assert coefficients(found, ["friction_terms"]) == pytest.approx(
        {f"viscous dq{i}": chain.friction[i] for i in range(3)}, rel=1e-3
    )


def test_a_log_in_millimetres_gives_the_same_terms():
    log = cartpole_log()
    metres, millimetres = (
        coefficients(discover(log | {"x": log["x"] * k}, **CARTPOLE_OPTIONS)) for k in (1, 1000)
    )
    assert metres.keys() == millimetres.keys()
    assert millimetres["dq0**2"] == pytest.approx(metres["dq0**2"] / 1000, rel=1e-5)


def test_wrapped_angles_degrees_spikes_and_separate_recordings():
    logs = [record(B, seed, noise=1e-3) for seed in (0, 1)]
    logs[1] = {name: values[500:1870] for name, values in logs[1].items()}
    for k, log in enumerate(logs):
        spiked = log["force0"].copy()
        spiked[37::211] += 200
        wrapped = np.degrees((log.pop("angle1") + np.pi) % (2 * np.pi) - np.pi)
        logs[k] = log | {"angle1 [deg]": wrapped, "force0": spiked}
    for positions in (B.positions, "angle0,angle1 [deg]"):
        assert coefficients(discover(logs, positions, B.forces)) == pytest.approx(B.terms(), rel=1e-3)


def test_a_users_term_joins_the_catalogue_and_prior_knowledge_restricts_it():
    plant = plant_from_lagrangian("0.02*dq**2 + cos(q) - 0.3*q**2", ["q"], {"u": [1]}, friction=["0.05*dq"])
    log = drive(plant, [1e-4], [1.0], [0, 0], 0, delay=0)[0]
    expected = {"dq0**2": 0.02, "cos(q0)": 1, "q0**2": -0.3, "viscous dq0": 0.05}
    assert coefficients(discover(log, "q", "u", terms=["q0^2"])) == pytest.approx(expected, rel=1e-3)
    own = discover(
        log, "q", "u", terms=["dq0**2", "cos(q0) - 0.3*q0**2"], only_terms=True, without="dry,drag"
    )
    assert own.result["candidates"] == 6 and r"\dot{q}_{0}^{2}" in own.latex
    assert own.model.simulate(log["u"][:, None])[:, 0] == pytest.approx(log["q"], abs=5e-3)


def test_terms_that_depend_on_each_other_leave_the_model_right():
    log = drive(builtin_plant("pendulum", {"viscous_friction": 0.05}), [1e-4], [0.5], [0, 0], 0)[0]
    dependent = ["dq0**2", "dq0**2*sin(q0)**2", "dq0**2*cos(q0)**2", "sin(q0)**2", "cos(q0)**2", "cos(q0)"]
    found = discover(log, "theta", "torque", terms=dependent, only_terms=True)
    assert coefficients(found) == pytest.approx(coefficients(discover(log, "theta", "torque")), rel=1e-3)


def test_a_small_swing_is_reported_as_ambiguous():
    log = drive(builtin_plant("pendulum", {"viscous_friction": 0.05}), [1.5e-3], [0.03], [0, 0], 0)[0]
    result = discover(log, "theta", "torque").result
    assert result["needs_excitation"] == ["theta"]
    assert any(
        each["term"] == "cos(q0)" and "sin(q0)**2" in each["alternatives"] for each in result["ambiguous"]
    )


def test_the_printed_model_is_the_one_that_predicts_and_inverts(cli, tmp_path):
    log = cartpole_log()
    write_csv(tmp_path / "log.csv", list(log), np.column_stack(list(log.values())))
    files = [
        "-o",
        tmp_path / "model.rlm",
        "--inverse",
        tmp_path / "inverse.rlm",
        "--report",
        tmp_path / "page.html",
    ]
    result = cli(
        "discover",
        tmp_path / "log.csv",
        "--positions",
        "x, theta",
        "--forces",
        "force,",
        "--prismatic",
        "x",
        *files,
    )
    points = np.random.default_rng(0).normal(size=(5, 6))
    printed = printed_forces(result, *np.split(points, 3, axis=1))
    np.testing.assert_allclose(load(tmp_path / "inverse.rlm").simulate(points), printed[:, :1], rtol=1e-9)
    run = load(tmp_path / "model.rlm").simulate(log["force"][:, None])
    np.testing.assert_allclose(run, np.column_stack([log["x"], log["theta"]]), atol=5e-3)
    assert r" \dot{q}_{0} \dot{q}_{1} \cos(q_{1}) + " in result["latex"]
    assert result["latex"].endswith(r" \dot{q}_{1}^{2}")
    assert "data:image/gif" in (tmp_path / "page.html").read_text()


def test_an_imperfect_arm_is_refused_at_one_frequency_and_found_at_several():
    with pytest.raises(CheckError, match="does not determine the inertia"):
        discover(*imperfect_arm(0, links=2, tones=1)[:3])
    *arguments, true = imperfect_arm(0, links=2, tones=6)
    assert np.diagonal(discover(*arguments).estimate.mass).mean(axis=0) == pytest.approx(true, rel=0.1)


def test_noise_and_a_negative_mass_are_refused():
    rng, log = np.random.default_rng(0), record(B, 0, noise=1e-3)
    walk = {"time": log["time"], "q": np.cumsum(rng.normal(0, 0.02, 3200)), "u": rng.normal(size=3200)}
    with pytest.raises(CheckError, match=r"No (Lagrangian explains|inertia of) q"):
        discover(walk, "q", "u")
    odd = plant_from_lagrangian(
        "da**2 + db**2 + 3*da*db - 40*a**2 - 40*b**2 - 120*a*b", ["a", "b"], {"u": [1, 0], "v": [0, 1]}
    )
    with pytest.raises(CheckError, match="not positive definite"):
        discover(drive(odd, [1e-6] * 2, [5, 5], [0, 0], 0)[0], "a,b", "u,v", prismatic="a,b")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"angle1": np.zeros(3200)}, {}, "angle1 never changes"),
        ({"angle1": 3000 * np.sin(np.arange(3200) / 50)}, {}, "no angle in radians"),
        ({}, {"forces": "force0"}, "1 entries for 2 positions"),
        ({}, {"prismatic": "angel1"}, "Did you mean 'angle1'"),
        ({}, {"degree": 40}, "the limits are"),
        ({}, {"terms": ["q7**2"]}, "not an expression"),
        ({}, {"terms": ["open('x')"]}, "not an expression"),
        ({}, {"terms": ["sqrt(q0 - 1000)"]}, "not finite"),
        ({}, {"terms": ["cos(q0)"], "only_terms": True}, "dq0**2"),
        ({}, {"without": "stiction"}, "nor one of"),
        ({}, {"rows": ":40"}, "Record for longer"),
    ],
)
def test_mistakes_are_named(changes, options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        discover(record(B, 0) | changes, **{"positions": B.positions, "forces": B.forces} | options)


def test_the_dfki_arm_is_near_the_labs_fit(shared):
    found = real.dfki(shared)
    assert real.dfki_parameters(found) == pytest.approx(real.DFKI_LAB, rel=0.1)
    assert real.dfki_torque_rmse(shared, found) <= 0.054


def test_one_run_in_a_single_mode_is_refused(shared):
    log = shared / "data" / "dfki_double_pendulum" / "trajectory_00.csv"
    with pytest.raises(CheckError, match=r"does not determine the inertia.*in step with pos_meas1"):
        discover(log, real.DFKI_POSITIONS, real.DFKI_FORCES)


def test_real_double_pendulums_give_the_textbook_lagrangian(shared):
    found = coefficients(real.schmidt_lipson(shared), ["terms"])
    assert found.keys() == coefficients(real.multiarm(shared), ["terms"]).keys() == real.TEXTBOOK
    ratios = [found[term] / found["cos(q0)"] for term in ("dq0**2", "dq1**2", "cos(q1)")]
    assert ratios == pytest.approx([0.00804, 0.00255, 0.370], rel=0.01)


def test_the_camera_cartpole_has_its_pendulums_frequency(shared):
    found = coefficients(real.camera_cartpole(shared), ["terms"])
    assert found.keys() == CARTPOLE_TERMS.keys()
    assert -found["cos(q1)"] / (2 * found["dq1**2"]) == pytest.approx(65.9, rel=0.05)


@pytest.mark.parametrize("rate_hz", [20, 100, 1000])
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_a_clean_free_swing_has_the_scale_that_it_prints(rate_hz, noise):
    time_s = np.arange(0, 10, 1 / rate_hz)
    swing = solve_ivp(
        lambda _, x: [x[1], -9.81 * np.sin(x[0]) - 0.1 * x[1]],
        (0, 10),
        [0.8, 0],
        "DOP853",
        time_s,
        rtol=1e-12,
        atol=1e-12,
    ).y[0]
    swing += noise * np.random.default_rng(0).normal(size=len(swing))
    found = discover(Log("the swing", {"theta": swing}, time_s), "theta")
    assert list(coefficients(found).values()) == pytest.approx([9.81, 0.5, 0.1], rel=1e-3)
