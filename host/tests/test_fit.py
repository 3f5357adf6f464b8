import re
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from rigloop.logs import read_logs, write_csv
from rigloop.models.data import Data
from rigloop.models.ensemble import median_of
from rigloop.models.search.candidate import is_bounded
from rigloop.models.search.plans import estimate_delay
from rigloop.models.spectra import power_spectra
from rigloop.system import System, load
from rigloop.tasks.compare import compare
from rigloop.tasks.fit import fit
from rigloop.tasks.predict import predict
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph

PLANT = [0, 0.5, 0.3], [1, -1.2, 0.5]


def record(seed, rows=3200, noise=0.01, bend=0.0):
    """Two inputs and two outputs, in units far from 1."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    y, z = signal.lfilter(*PLANT, a + bend * np.abs(a)), signal.lfilter([0.4], [1, -0.6], b - a)
    y, z = np.array([y, z]) + random.normal(0, noise, (2, rows))
    return {"time": np.arange(rows) / 100, "a": 500 + 100 * a, "b": 1e-3 * b, "y": 20 + 5 * y, "z": 1e-2 * z}


def error(system, log, warmup=30):
    predicted = predict(system, log, warmup=warmup)
    return max(np.mean((predicted[n] - log[n])[warmup:] ** 2) / np.var(log[n]) for n in system.output_names)


@pytest.fixture
def saved(tmp_path):
    def save(log, name="log.csv"):
        write_csv(tmp_path / name, list(log), np.column_stack(list(log.values())))
        return tmp_path / name

    return save


@pytest.mark.parametrize("kind", ["fir", "arx", "tf", "ss"])
def test_linear_families_find_a_linear_plant(kind, tmp_path):
    fit(record(0), "a,b", "y,z", kind, **({"order": 3} if kind == "ss" else {})).save(tmp_path / "model.rlm")
    assert error(load(tmp_path / "model.rlm"), record(1)) < 2e-3


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mlp", {"history": 14, "layers": [32], "activation": "relu", "iterations": 2000}),
        ("narx", {"feedback": 2, "degree": 2, "iterations": 5}),
        ("narx", {"feedback": 2, "layers": [4], "iterations": 8}),
        ("gru", {"history": 0, "cells": [12, 8], "iterations": 400}),
        ("lstm", {"history": 1, "cells": [12], "iterations": 400}),
        ("nlss", {"order": 3, "layers": [4], "iterations": 15}),
    ],
)
def test_nonlinear_families_beat_the_linear_baseline(kind, settings):
    system = fit(record(0, bend=0.8), "a,b", "y,z", kind, **settings)
    linear = min(row["error"] for row in system.info["ranking"] if row["model"].startswith(("arx", "fir")))
    assert error(system, record(1, bend=0.8)) < 0.6 * linear


def test_the_search_for_an_order_stops_two_past_the_best():
    ranking = fit(record(0), "a", "y", "ss").info["ranking"]
    tried = [row["model"] for row in ranking if row["model"].startswith("ss")]
    assert (tried[0], len(tried)) == ("ss (order 2)", 4)


def test_a_gaussian_process_learns_a_nonlinear_lag():
    def log(seed):
        u = np.random.default_rng(seed).uniform(-2, 2, 100)
        return {"u": u, "y": signal.lfilter([1], [1, -0.5], np.sin(2 * u))}

    assert error(fit(log(0), "u", "y", "gp", history=0, feedback=1), log(1)) < 0.01


def test_a_saved_model_predicts_the_same_in_a_new_process(saved, tmp_path):
    log = record(0, 40, bend=0.8)
    system = fit(log, "a", "y", "gp", history=1, feedback=1, output=tmp_path / "model.rlm")
    command = ["predict", "model.rlm", saved(log), "--warmup", "5", "-o", "out.csv"]
    subprocess.run([sys.executable, "-m", "rigloop", *command], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(
        read_logs(tmp_path / "out.csv")[0]["y"], predict(system, log, warmup=5)["y"]
    )


def test_the_frequency_response_matches_scipy_and_noise_lowers_the_coherence():
    log = record(0, 20_000, noise=0.3)
    arrays = fit(log, "a", "y", "tf", history=31).arrays
    expected = 0.05 * signal.freqz(*PLANT, worN=arrays["frequency_hz"], fs=100)[1]
    np.testing.assert_allclose(arrays["response"][:, 0, 0], expected, atol=0.01)
    power = np.abs(20 * expected) ** 2
    np.testing.assert_allclose(arrays["coherence"][:, 0], power / (power + 0.09), atol=0.2)


def test_armax_removes_the_bias_of_coloured_noise():
    log = record(0, 20_000, noise=0.5)
    plain, armax = (fit(log, "a", "y", "arx", history=2, noise_order=order) for order in (None, 2))
    assert error(armax, record(1)) < 0.1 * error(plain, record(1))


def test_no_lag_spans_the_join_of_two_recordings_or_a_gap():
    random, runs = np.random.default_rng(0), []
    for rows, start in ((100, 5.0), (137, -5.0)):
        u = random.normal(size=rows)
        runs.append(
            {
                "time": np.arange(rows) + 3 * rows,
                "u": u,
                "y": signal.lfilter([1], [1, -0.9], u, zi=[start])[0],
            }
        )
    glued = {name: np.append(runs[0][name], runs[1][name]) for name in runs[0]}
    for logs in (runs, glued):
        system = fit(logs, "u", "y", "arx", history=0, feedback=1)
        assert system.graph.by_name["output weights"].data == pytest.approx(0.9, abs=1e-9)
        system = fit(logs, "u,last", "y", "fir", history=0, penalty=0, derive="last=previous(y)")
        assert system.simulate([[0, 1]]) == pytest.approx(0.9, abs=1e-9)


def test_the_printed_equation_is_the_one_that_runs():
    system, log = fit(record(0), "a,b", "y", "arx", history=2), record(1, 50)
    y = predict(system, log)["y"]
    value = eval(re.sub(r"^.*= ", "", system.info["summary"]), {**log, "y": y, "k": 20})
    assert value == pytest.approx(y[20], rel=1e-7)


def test_predict_gives_a_row_for_each_row_and_reads_outputs_in_the_warm_up_only(cli, saved, tmp_path):
    model, output = tmp_path / "model.rlm", tmp_path / "predicted.csv"
    cli(
        "fit",
        saved(record(0)),
        "--inputs",
        "a,b",
        "--outputs",
        "y",
        "--model",
        "ss",
        "--order",
        2,
        "-o",
        model,
    )
    log = {name: values[100:300] for name, values in record(1).items()}
    blanked = log | {"y": np.where(np.arange(200) < 10, log["y"], np.nan)}
    cli("predict", model, saved(blanked), "--warmup", 10, "-o", output)
    np.testing.assert_allclose(pd.read_csv(output)["y"], log["y"], atol=0.25)
    assert "missing" in cli("predict", model, saved(blanked), "--warmup", 11, "-o", output, code=2)["error"]
    assert "never overwritten" in cli("predict", model, saved(log), "-o", saved(log), code=2)["error"]
    other = saved(log, "other.csv")
    assert "never overwritten" in cli("predict", model, saved(log), "-o", other, code=2)["error"]
    (tmp_path / "rig.txt").write_text("0 1.5\n1 2.5\n")
    for precious in (tmp_path / "rig.txt", model):
        assert "never overwritten" in cli("predict", model, other, "-o", precious, code=2)["error"]
    cli("predict", model, other, "-o", output)
    slow = saved(log | {"time": 2 * log["time"]})
    assert "--resample 100" in cli("predict", model, slow, "-o", output, code=2)["error"]
    shown = cli("show", model)
    assert (shown["kind"], shown["dt"], shown["scores"]["mode"]) == ("ss", 0.01, "free run")


@pytest.mark.parametrize(("kind", "settings"), [("arx", {"history": 1}), ("ss", {"order": 1})])
def test_a_model_of_runs_from_rest_starts_at_rest(kind, settings):
    u = np.append(np.zeros(20), np.repeat(np.random.default_rng(0).uniform(3, 6, 160), 20))
    log = {"u": u, "y": signal.lfilter([0, 0.05], [1, -0.95], u)}
    np.testing.assert_allclose(predict(fit(log, "u", "y", kind, **settings), log)["y"], log["y"], atol=0.01)


def test_a_log_in_another_unit_is_converted_or_refused():
    a, y = record(0)["a"], record(0)["y"]
    volts, same, millivolts, amperes = (
        {f"a [{unit}]": size * a, "y": y} for unit, size in (("V", 1), ("Volt", 1), ("mV", 1000), ("A", 1))
    )
    system = fit([volts, same], "a", "y", "fir", history=1)
    expected = predict(system, volts)["y"]
    np.testing.assert_allclose(predict(system, millivolts)["y"], expected, atol=1e-9)
    mixed = fit([volts, millivolts], "a", "y", "fir", history=1)
    np.testing.assert_allclose(predict(mixed, volts)["y"], expected, atol=1e-6)
    with pytest.raises(UserError, match=r"'a' in A, and the model has 'a' in V"):
        predict(system, amperes)


def test_a_diverging_model_is_reported_with_its_time(tmp_path):
    u, x = ops.input("u"), ops.state("x", 1)
    system = System.from_graph(Graph([u], {"x_out": x}, {x: x + 0.001 * x * x}), 0.001)
    with pytest.raises(CheckError, match=r"diverges.*\(1\.0\d* s\)"):
        predict(system, {"u": np.zeros(2000)}, dt=0.001)
    log = {"u": np.zeros(2000), "x_out": np.arange(2000.0)}
    (result,) = compare(system, log, dt=0.001, report=tmp_path / "page.html")["models"].values()
    assert not np.isfinite(result["free_run"]["x_out"]["mse"])


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, ["--inputs", "aa"], "Did you mean 'a'"),
        ({"a": np.where(np.arange(200) == 7, np.nan, 1.0)}, [], "line 9: 'a' is missing"),
        ({"y": np.ones(200)}, [], "'y' is constant"),
        ({"a": np.ones(200)}, [], "Every input is constant"),
        ({}, ["--inputs", "y"], "named twice"),
        ({}, ["--model", "mpl"], "Did you mean 'mlp'"),
        ({}, ["--layers", "8"], "not a setting of arx"),
        ({}, ["--model", "nlss", "--layers", "8,8"], "one hidden layer"),
        ({}, ["--jobs", "0"], "--jobs takes"),
        ({}, ["--resample", "1e-4"], "Raise --resample"),
        ({}, ["--history", "500"], "rows of history"),
        ({}, ["--history", "-1"], "--history takes 0 to"),
        ({}, ["--rows", "0:5"], "needs 20"),
        ({}, ["--band", "70,80"], "--band"),
    ],
)
def test_mistakes_get_a_message(cli, saved, tmp_path, change, arguments, message):
    usual = ["--inputs", "a", "--outputs", "y", "--model", "arx", "-o", tmp_path / "model.rlm"]
    assert message in cli("fit", saved(record(0, 200) | change), *usual, *arguments, code=2)["error"]


def test_a_constant_input_is_ignored_and_named():
    system = fit(record(0) | {"b": np.full(3200, 0.1)}, "a,b", "y", "mlp", history=14, iterations=800)
    assert "'b' is constant" in system.info["warnings"][0]
    assert error(system, record(1)) < 0.02


def test_the_same_seed_gives_the_same_model():
    first, again, other = (fit(record(0), "a", "y", "mlp", iterations=30, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.graph.parameter_values, again.graph.parameter_values)
    assert (first.graph.parameter_values != other.graph.parameter_values).all()


@pytest.mark.parametrize("options", [{"band_hz": (2, 20)}, {"decimate": 2}])
def test_filters_are_causal_and_inside_the_model(options):
    system, log = fit(record(0, 6000), "a", "y", "arx", history=8, **options), record(1)
    step = system.stepper().step
    np.testing.assert_allclose([step([a])[0] for a in log["a"]], predict(system, log)["y"], atol=1e-9)
    if "band_hz" in options:
        sections = np.vstack(
            [signal.butter(4, f, kind, fs=100, output="sos") for f, kind in ((2, "high"), (20, "low"))]
        )
        expected, rows = signal.sosfilt(sections, log["y"]), slice(300, None)
    else:
        sections = signal.cheby1(8, 0.05, 0.4, output="sos")
        expected, rows = signal.sosfilt(sections, log["y"]) * 10 ** (0.05 / 20), slice(300, None, 2)
    assert np.std((predict(system, log)["y"] - expected)[rows]) < 0.05 * np.std(expected[rows])


def test_an_unstable_model_is_marked():
    system = fit(record(0), "a", "y", "arx", history=2)
    data = Data.of(read_logs(record(0)), ["a"], ["y"])
    unstable = replace(system, graph=system.graph.with_values({"output weights": [1.2, -1.02]}))
    assert is_bounded(system, data) and not is_bounded(unstable, data)


def test_auto_takes_an_unstable_model_where_no_other_is_of_use_and_says_so():
    u = np.random.default_rng(0).normal(size=60)
    log = {"u": u, "y": signal.lfilter([1], [1, -1.1], u)}
    assert "UNSTABLE" in fit(log, "u", "y", "arx", history=1).info["warnings"][0]
    info = fit(log, "u", "y", budget=600, jobs=1).info
    assert "UNSTABLE" in info["warnings"][0]
    assert info["scores"]["outputs"]["y"]["fit_percent"] > 99


def test_the_delay_is_estimated():
    log = record(0)
    log["y"] = np.roll(log["y"], 9)
    assert estimate_delay(Data.of(read_logs(log), ["a"], ["y"])) == 9


def test_a_hard_stop_is_found_and_a_resting_level_is_not():
    wave = np.sin(np.arange(2000) / 30)
    resting = signal.lfilter([0.1], [1, -0.9], wave > 0).round(3)
    low, high = (
        Data.of(read_logs({"u": wave, "a": wave.clip(max=0.8), "b": resting}), ["u"], ["a", "b"])
        .with_stops()
        .stops
    )
    assert (low.tolist(), high.tolist()) == ([-np.inf, -np.inf], [0.8, np.inf])


@pytest.mark.parametrize("count", [2, 3, 6])
def test_an_ensemble_gives_the_median_of_members_that_each_warm_up(count):
    members = [
        fit(record(seed, 3000, noise=0.5), "a", "y", "ss", order=2, iterations=1) for seed in range(count)
    ]
    log = {name: values[100:200] for name, values in record(9).items()}
    expected = np.median([predict(member, log, warmup=10)["y"] for member in members], axis=0)
    np.testing.assert_allclose(predict(median_of(members), log, warmup=10)["y"], expected, atol=1e-3)


def test_auto_finds_a_delayed_nonlinear_plant_in_a_short_record():
    def log(seed):
        random = np.random.default_rng(seed)
        u = np.repeat(random.uniform(0, 1, 50), 4)
        return {"u": u, "y": signal.lfilter([0] * 6 + [0.3], [1, -0.7], u**2) + random.normal(0, 0.005, 200)}

    with joblib.parallel_config("threading"):
        system = fit(log(0), "u", "y", budget=600, jobs=2)
    assert error(system, log(1)) < 0.01
    assert system.info["scores"]["rows"] == "5-fold blocked cross-validation"
    assert {"fir", "arx", "ss", "mlp", "narx", "nlss"} <= {
        row["model"].split()[0] for row in system.info["ranking"]
    }


def test_auto_returns_a_model_however_small_the_budget():
    assert fit(record(0), "a,b", "y,z", budget=1e-3).info["bounded"]


def test_with_a_board_the_best_model_that_keeps_the_rate_is_chosen():
    log = record(0, 4000)
    free, limited = (fit(log, "a", "y", "fir", **board) for board in ({}, {"board": "uno", "rate_hz": 4000}))
    assert limited.info["board"]["cycles"] <= 16e6 / 4000
    assert 2 < limited.graph.parameter_values.size < free.graph.parameter_values.size
    with pytest.raises(CheckError, match="No model fits"):
        fit(log, "a", "y", "fir", history=16, board="uno", rate_hz=50_000)


def test_compare_scores_match_sklearn_and_intervals_cover(cli, saved, tmp_path):
    metrics = pytest.importorskip("sklearn.metrics")
    system, log = (
        fit(record(0, 8000, 0.2), "a,b", "y", "arx", history=8, report=tmp_path / "fit.html"),
        record(1, noise=0.2),
    )
    system.save(tmp_path / "model.rlm")
    arguments = [
        tmp_path / "model.rlm",
        "--log",
        saved(log),
        "--warmup",
        20,
        "--report",
        tmp_path / "compare.html",
    ]
    (result,) = cli("compare", *arguments)["models"].values()
    columns = predict(system, log, warmup=20, interval=0.9)
    pair, scores = (log["y"][20:], columns["y"][20:]), result["free_run"]["y"]
    expected = metrics.mean_squared_error(*pair), metrics.mean_absolute_error(*pair), metrics.r2_score(*pair)
    assert (scores["mse"], scores["mae"], scores["r2"]) == pytest.approx(expected)
    inside = np.mean(((columns["y_low"] <= log["y"]) & (log["y"] <= columns["y_high"]))[20:])
    assert result["coverage"]["y"]["0.9"] == pytest.approx(inside) == pytest.approx(0.9, abs=0.03)
    assert result["one_step"]["y"]["mse"] != scores["mse"]
    assert result["sensitivity"]["y"] == pytest.approx({"a": 1, "b": 0}, abs=0.05)
    assert all("<img" in (tmp_path / f"{name}.html").read_text() for name in ("fit", "compare"))


def test_the_power_spectrum_is_scipys():
    y = record(0, 20_000)["y"]
    frequency_hz, density = power_spectra(y[:, None], 0.01)
    expected = signal.welch(y - y.mean(), 100, nperseg=1024, noverlap=768, detrend=False)
    np.testing.assert_allclose([frequency_hz[:-1], density[:-1, 0]], np.array(expected)[:, 1:-1], rtol=0.01)


def test_hostile_names_stay_text_in_pages_notebooks_and_csv(tmp_path):
    u, y, log = "<script>_a $x^$", '=cmd|"y" <script>', record(0, 400)
    log = {u: log["a"], y: log["y"]}
    system = fit(log, [u], [y], "arx", history=1, report=tmp_path / "fit.html")
    compare({"<script>": system}, log, report=tmp_path / "compare.html")
    for text in (system._repr_html_(), *(page.read_text() for page in tmp_path.glob("*.html"))):
        assert "<script>" not in text and "&lt;script&gt;" in text and "rmse" in text
    predict(system, log, output=tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")) == [f"'{y}"]


def test_residual_correlations_and_spectra_expose_a_short_filter():
    models = {str(taps): fit(record(0), "a", "y", "fir", history=taps) for taps in (2, 30)}
    short, long = (
        r["free_run"]["y"] for r in compare(models, record(1), warmup=30, band_hz=(0, 20))["models"].values()
    )
    for score in ("residual_input_correlation", "residual_autocorrelation", "spectral_error"):
        assert short[score] > 0.3 > 0.1 > long[score]


def test_the_default_mlp_predicts_a_real_servos_current(cli, shared, tmp_path):
    folder, model = shared / "data/openmanipulator", tmp_path / "current.rlm"
    channels = ["--inputs", "Present Position,Goal Position,Present Velocity", "--outputs", "Present Current"]
    cli("fit", folder / "pc-train.csv", *channels, "--model", "mlp", "-o", model)
    cli("predict", model, folder / "pc-test.csv", "-o", tmp_path / "predicted.csv")
    train, test, predicted = (
        pd.read_csv(path)["Present Current"]
        for path in (folder / "pc-train.csv", folder / "pc-test.csv", tmp_path / "predicted.csv")
    )
    assert ((predicted - test) ** 2).mean() / train.var() <= 0.025
