import numpy as np
import pytest
from filters import MASS, covariance_of, estimation_errors, noisy_cart
from scipy.linalg import expm, solve_discrete_are

import rigloop
from rigloop import CheckError, UserError, observe
from rigloop_codegen.backends.tape import Tape


@pytest.fixture(scope="module")
def cart(tmp_path_factory):
    """The example, with a pole twice as heavy as the built-in plant's, and a log of it."""
    folder = tmp_path_factory.mktemp("cart")
    rigloop.init(folder, example="cartpole")
    with (folder / "rig.toml").open("a") as file:
        file.write(f"parameters = {{ {MASS} = 0.4 }}\n")
    rigloop.run(folder, "sim:native", excite="multisine", seconds=10, output=folder / "log.csv")
    return folder


@pytest.fixture(scope="module")
def frictionless():
    return observe("cartpole", noisy_cart(), follow=[MASS], parameters={"cart_dry_friction": 0})


def spring():
    """x'' = u - 4 x - 0.5 x', with a sensor for x."""
    plant = rigloop.plant_from_equations({"x": "v", "v": "u - 4*x - 0.5*v"}, inputs=["u"], parameters={})
    rig = {
        "board": "native",
        "rate_hz": 100,
        "sensors": {"x": {"kind": "encoder", "pins": [2, 4], "scale": 1e-7}},
        "actuators": {"u": {"kind": "hbridge", "pins": [9, 8], "limit": 10}},
        "design": {"noise": {"x": 0.001}, "delay_s": 0},
    }
    return plant, rig


def spring_log(rows, *, push=0.0, noise=0.0, delay=0, load=0.0, bias=0.0):
    """With the true speed."""
    rng = np.random.default_rng(0)
    a, b = np.hsplit(expm(0.01 * np.array([[0, 1, 0], [-4, -0.5, 1], [0, 0, 0]]))[:2], [2])
    u = np.repeat(rng.uniform(-8, 8, rows // 20), 20)
    states = np.zeros((rows, 2))
    for k in range(rows - 1):
        acting = (u[k - delay] if k >= delay else 0) + load
        states[k + 1] = a @ states[k] + b[:, 0] * acting + np.array([0.005, 1]) * push * rng.standard_normal()
    x = states[:, 0] + bias + noise * rng.standard_normal(rows)
    return {"time": 0.01 * np.arange(rows), "x": x, "u": u}, states[:, 1]


def test_the_errors_are_as_large_as_the_covariance_says(frictionless):
    errors, covariances = estimation_errors(frictionless, runs=200, steps=400, seed=0)
    squares = np.einsum("rki,rki->rk", errors, np.linalg.solve(covariances, errors[..., None])[..., 0])
    assert squares[:, 100:].mean() == pytest.approx(5, rel=0.08)


def test_both_filters_settle_at_the_riccati_solution():
    plant, rig = spring()
    linear, extended = (observe(plant, rig, method=each, deviations=True) for each in (None, "extended"))
    assert linear.info["filter"]["method"] == "linear"
    a = expm(0.01 * np.array([[0, 1], [-4, -0.5]]))
    push = np.array([[0.005], [1]]) * linear.info["filter"]["process_noise"]["v"]
    before = solve_discrete_are(a.T, np.array([[1.0], [0]]), push @ push.T, 0.001**2)
    expected = np.sqrt(np.diag(before - np.outer(before[0], before[0]) / (before[0, 0] + 0.001**2)))
    log, _ = spring_log(400, push=0.005, noise=0.001)
    for estimator in (linear, extended):
        columns = rigloop.predict(estimator, log)
        assert [columns["x_deviation"][-1], columns["v_deviation"][-1]] == pytest.approx(expected, rel=0.03)


def test_a_log_gives_the_noise_levels_and_the_delay():
    log, speed = spring_log(4000, push=0.02, noise=0.004, delay=4)
    estimator = observe(*spring(), log=log, deviations=True)
    facts = estimator.info["filter"]
    assert facts["sensor_noise"]["x"] == pytest.approx(0.004, rel=0.1)
    assert facts["process_noise"]["v"] == pytest.approx(0.02, rel=0.15)
    assert facts["delay"] == pytest.approx(4, abs=0.3)
    columns = rigloop.predict(estimator, log)
    assert np.std(columns["v_estimate"] - speed) == pytest.approx(columns["v_deviation"][-1], rel=0.15)


@pytest.mark.parametrize(("kind", "name", "size"), [("load", "u", 1.5), ("bias", "x", 0.1)])
def test_a_load_or_a_bias_is_found(kind, name, size):
    log, _ = spring_log(3000, push=0.002, noise=0.001, **{kind: size})
    estimator = observe(*spring(), method="extended", **{kind: [name]})
    assert rigloop.predict(estimator, log)[f"{name}_{kind}"][-500:].mean() == pytest.approx(size, rel=0.1)


def test_a_fitted_model_gives_a_filter_of_its_outputs():
    log, _ = spring_log(2000, push=0.002, noise=0.02)
    model = rigloop.fit(log, inputs="u", outputs="x", model="armax")
    estimator = observe(model, spring()[1], log=log)
    clean = spring_log(2000, push=0.002)[0]["x"]
    assert np.std((rigloop.predict(estimator, log)["x_estimate"] - clean)[100:]) < 0.5 * 0.02


def test_on_the_device_it_finds_a_doubled_mass_as_predict_does(cart, cli, tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text((cart / "rig.toml").read_text() + '[estimator]\nmodel = "filter.rlm"\n')
    made = ["--log", cart / "log.csv", "-o", tmp_path / "filter.rlm", "--report", tmp_path / "filter.html"]
    result = cli("observe", "cartpole", "--rig", rig, "--follow", MASS, *made)
    assert result["held_out"]["theta"]["ratio"] == pytest.approx(1, abs=0.25)
    assert "Innovations" in (tmp_path / "filter.html").read_text(encoding="utf-8")
    log = rigloop.run(rig, "sim:native", excite="multisine", seconds=8, seed=5).log
    assert log[f"{MASS}_estimate"][400:] == pytest.approx(0.4, rel=0.05)
    for name, values in rigloop.predict(tmp_path / "filter.rlm", log).items():
        assert values == pytest.approx(log.time_s if name == "time" else log[name], abs=1e-3)
    cli("codegen", tmp_path / "filter.rlm", "-o", tmp_path / "c")


def test_the_covariance_lasts_in_single_precision_where_nothing_shows_the_mass(cart):
    tape = Tape(observe("cartpole", cart, follow=[MASS], drift_s=10).graph, dtype=np.float32, lanes=1)
    state = tape.run(np.zeros((1, 360_000, 3))).state
    covariance = covariance_of(tape.graph, state.astype(float))[0]
    assert np.linalg.eigvalsh(covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))).min() > 0.01
    assert covariance[4, 4] <= 0.25 * 1.001


@pytest.mark.parametrize("method", ["linear", "extended"])
def test_it_coasts_over_values_that_are_no_numbers_and_over_a_wrapped_angle(method):
    estimator = observe("cartpole", noisy_cart(), method=method)
    clean = np.zeros((200, 3))
    clean[:, 1] = 0.05 * np.sin(np.arange(200) / 15)
    rows = clean.copy()
    rows[50, 0] = rows[60, 2] = np.nan
    rows[70, 1] = np.inf
    rows[100:, 1] %= 2 * np.pi
    found = estimator.simulate(rows)
    assert np.isfinite(found).all()
    assert found[-1] == pytest.approx(estimator.simulate(clean)[-1], abs=1e-3)


def test_a_model_of_another_rig_is_not_written(cart, tmp_path):
    with pytest.raises(CheckError, match="better without the commands"):
        observe("cartpole", cart, log=cart / "log.csv", parameters={"gain": -1}, output=tmp_path / "f.rlm")
    assert not (tmp_path / "f.rlm").exists()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"follow": ["pole_mas"]}, UserError, "Did you mean 'pole_mass_kg'"),
        ({"follow": ["back_emf"]}, UserError, "is 0"),
        ({"follow": [MASS], "method": "linear"}, UserError, "cannot follow"),
        ({"follow": ["pole_dry_friction"], "parameters": {"pole_dry_friction": 0.1}}, UserError, "No sensor"),
        ({"load": ["x"]}, UserError, "no actuator"),
        ({"bias": ["x"]}, CheckError, "No sensor sees the mode of x and x_bias"),
    ],
)
def test_what_cannot_be_estimated_is_named(options, error, message):
    with pytest.raises(error, match=message):
        observe("cartpole", noisy_cart(), **options)
