"""The live bench, through its socket."""

import json
import math
import signal
import subprocess
import sys
import tomllib
from http.client import HTTPConnection
from urllib.parse import urlsplit

import control
import numpy as np
import pytest
from benches import PATIENCE_S, client_of, served, until

import rigloop
from rigloop.live import layout, logbook, seat
from rigloop.live.controllers import Knobs, new_pid
from rigloop.live.prediction import Prediction
from rigloop.live.steps import Step, figures_of
from rigloop.loop.task import Task
from rigloop.rig import example_folder
from rigloop.rig.rig import Estimator
from rigloop.system import Channel, System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_proto import messages

PID = "New PID: speed by voltage"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(seat, "ATTENTION_S", PATIENCE_S)
    tables = tomllib.loads((example_folder("dc-motor") / "rig.toml").read_text())
    return rigloop.load_rig(tables | {"folder": tmp_path, "arming": {"rest_s": 0}})


@pytest.fixture
def motor(rig):
    with served(rig) as (bench, url), client_of(url) as page:
        page.until_mode("stopped")
        yield bench, url, page


def drive(bench, page):
    page.held = {"voltage": 6}
    page.order("arm")
    page.until(lambda: page.state["mode"] == "running" and bench.device.port.drives["voltage"] > 5)


def status_of(url, target, **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", target, headers=headers)
    return connection.getresponse().status


def test_the_server_wants_its_token_its_host_and_its_origin(motor):
    _, url, _ = motor
    parts = urlsplit(url)
    own = f"/?{parts.query}"
    assert parts.hostname == "127.0.0.1"
    assert status_of(url, own) == 200
    assert status_of(url, own, Origin=f"http://{parts.netloc}") == 200
    for target in ["/", "/?token=", "/?token=%C3%A9", own[:-1], "/socket"]:
        assert status_of(url, target) == 403
    assert status_of(url, own, Host=f"rebound.example:{parts.port}") == 403
    assert status_of(url, own, Origin="null") == 403
    assert status_of(url, "/../server.py") == 404


def test_a_page_that_stops_answering_stops_the_motor_within_a_second(motor, monkeypatch):
    bench, _, page = motor
    drive(bench, page)
    with bench.trace.stream.subscribe() as samples:
        page.next_frame()
        monkeypatch.undo()
        silent_since_s = bench.trace.time_s
        until(lambda: bench.mode == "stopped")
        driven_s = [batch.rows[-1, 0] for batch in samples.take() if batch.rows[-1, 4]]
    assert bench.device.port.drives["voltage"] == 0
    assert max(driven_s, default=0) < silent_since_s + 1


def test_a_watcher_can_stop_and_do_nothing_else(motor):
    bench, url, pilot = motor
    with client_of(url) as watcher:
        watcher.held = {"voltage": -12}
        assert "only watches" in watcher.refusal_of("arm")
        drive(bench, pilot)
        assert "Stop it first" in watcher.refusal_of("take_control")
        assert bench.seat.held == {"voltage": 6}
        watcher.order("stop")
        pilot.until_mode("stopped")
        assert bench.device.port.drives["voltage"] == 0


def test_an_order_to_arm_that_waited_behind_a_stop_is_void(motor):
    bench, _, page = motor
    halts = bench.seat.halts
    bench.orders.put(lambda: until(lambda: bench.seat.halts > halts))  # the link's thread is busy
    page.held = {"voltage": 6}
    page.order("arm")
    page.order("stop")
    page.until(lambda: page.state["journal"] and page.state["journal"][-1]["text"] == "Stopped.")
    assert "Armed." not in [entry["text"] for entry in page.state["journal"]]
    assert not page.column("voltage").any()


def test_a_slow_page_costs_only_its_own_frames(motor, tmp_path):
    bench, url, pilot = motor
    with client_of(url) as slow:
        pilot.order("set_speed", speed=100)
        drive(bench, pilot)
        pilot.order("record")
        pilot.until(lambda: bench.trace.take and bench.trace.take.seconds > 120)
        assert len(bench.device.rows) == 2
        pilot.order("stop_recording")
        pilot.until(lambda: not bench.trace.take)
        slow.next_frame()
        assert 9000 < len(slow.column("time")) < 10_500
        assert slow.column("time")[-1] > 120
    log = rigloop.read_log(next((tmp_path / "logs").glob("*.csv")))
    assert len(log) > 12_000
    np.testing.assert_allclose(np.diff(log.time_s), 0.01, rtol=1e-6)


def test_an_excitation_leaves_the_same_log_as_run(motor, rig, tmp_path):
    _, _, page = motor
    page.order("set_speed", speed=20)
    page.order("excite", kind="steps", amplitude=0.3, seconds=6)
    (name,) = page.until(lambda: page.state["mode"] == "stopped" and page.state["logs"])
    log = rigloop.read_log(tmp_path / "logs" / name)
    alone = rigloop.run(rig, "sim:native", seconds=6, excite="steps", amplitude=0.3).log
    assert len(log) == 600 and np.abs(log["voltage"]).max() > 1
    np.testing.assert_allclose(
        log.columns(["voltage", "speed"]), alone.columns(["voltage", "speed"]), atol=1e-4
    )


def test_mistaken_orders_are_refused_with_their_cause(motor, tmp_path):
    _, _, page = motor
    (tmp_path / "model.rlm").write_text("somebody's work")
    assert "Choose a controller" in page.refusal_of("set_gain", name="kp", value=1)
    assert "no controller" in page.refusal_of("choose", title="../other.rlm")
    page.order("choose", title=PID)
    page.until(lambda: page.state["controller"] and page.state["mode"] == "stopped")
    assert "finite" in page.refusal_of("set_gain", name="kp", value=1e300)
    assert "number" in page.refusal_of("set_gain", name="kp", value="0,5")
    assert "while the bench is stopped" in page.refusal_of("step", name="speed", size=1, seconds=1)
    assert "plain file name" in page.refusal_of("save", name="../escaped")
    assert "never overwritten" in page.refusal_of("save", name="model")
    assert "no log" in page.refusal_of("open_log", name="../rig.toml")
    assert page.state["controller"]["gains"] == [["kp", 0], ["ki", 0], ["kd", 0]]
    assert (tmp_path / "model.rlm").read_text() == "somebody's work"


def test_a_fault_comes_with_its_remedy_and_the_sensors_are_still_shown(motor):
    bench, _, page = motor
    drive(bench, page)
    bench.orders.put(lambda: bench.device.port.stall(1))
    page.until_mode("stopped")
    assert page.state["fault"].startswith("The firmware hung")
    assert "Check the hooks" in page.state["fault"]
    page.batches.clear()
    page.until(lambda: len(page.column("speed")) > 10)
    assert page.column("voltage")[-1] == 0


def test_tuning_is_followed_and_can_be_stopped(motor):
    bench, _, page = motor
    page.order("tune", amplitude=1, from_controller=False)
    page.until(lambda: page.column("voltage").any())
    device = bench.device
    assert page.state["mode"] == "tuning"
    page.order("stop")
    page.until_mode("stopped")
    assert device.agent.state == messages.STATE_IDLE and not page.state["controller"]

    page.order("set_speed", speed=100)
    page.order("tune", amplitude=1, from_controller=False)
    page.until(lambda: page.state["fault"] or page.state["horizon_s"])
    assert page.state["controller"]["title"] == "tuned.rlm"
    assert any("Tried on the simulated rig" in entry["text"] for entry in page.state["journal"])


def test_the_command_prints_its_url_first_and_ends_on_ctrl_c(tmp_path):
    rigloop.init(tmp_path, "dc-motor")
    script = "import signal, rigloop.cli; signal.signal(2, signal.default_int_handler); rigloop.cli.main()"
    arguments = ["live", tmp_path, "--port", "sim:native", "--no-browser", "--json"]
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE) as process:
        try:
            with client_of(json.loads(process.stdout.readline())["url"]) as page:
                page.order("record")
                page.until(lambda: page.state["recording"] and len(page.column("speed")) > 20)
                process.send_signal(signal.SIGINT)
                assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
    assert len(rigloop.read_log(next((tmp_path / "logs").glob("*.csv"))))


@pytest.mark.parametrize("damping", [0.2, 0.5, 0.9, 2.0])
def test_the_figures_of_a_step_agree_with_python_control(damping):
    time_s = np.arange(0, 40, 0.002)
    plant = control.tf(1, [1, 2 * damping, 1])
    reference = control.step_info(plant, time_s, SettlingTimeThreshold=0.05)
    figures = figures_of(time_s, control.step_response(plant, time_s).outputs)
    assert figures.rise_s == pytest.approx(reference["RiseTime"], abs=0.005)
    assert figures.settling_s == pytest.approx(reference["SettlingTime"], abs=0.005)
    assert 100 * figures.overshoot == pytest.approx(reference["Overshoot"], abs=0.01)


def test_a_step_that_falls_short_or_rings_on_claims_no_settling():
    time_s = np.arange(0, 10, 0.01)
    short = figures_of(time_s, 0.8 * (1 - np.exp(-3 * time_s)))
    assert (short.rise_s, short.settling_s, short.final_error) == (None, None, pytest.approx(0.2))
    ringing = figures_of(time_s, 1 - np.cos(2.05 * math.pi * time_s))  # it ends inside the band
    assert ringing.settling_s is None
    idle = Step(Channel("y"), target=1, size=1, seconds=1, gains={})
    idle.add(time_s, np.full_like(time_s, 0.99), np.ones_like(time_s))
    assert idle.result() is None


def test_the_prediction_follows_a_true_model_and_shows_up_a_wrong_one(rig):
    log = rigloop.run(rig, "sim:native", seconds=4, excite="steps").log
    columns = {name: log[name] for name in log.names}
    true = rigloop.builtin_plant("dc-motor")
    resistance = next(name for name in true.parameters if name.startswith("resistance"))
    errors = []
    for plant in (true, true.with_parameters({resistance: 2 * true.parameters[resistance]})):
        prediction = Prediction(plant, rig.apparatus)
        rows = prediction.follow(range(len(log)), columns)
        errors.append(
            np.std(rows[:, prediction.sensors.index("speed")] - log["speed"]) / np.std(log["speed"])
        )
    assert errors[0] < 0.05 and errors[1] > 0.15


def test_an_estimate_is_drawn_over_the_sensor_that_it_estimates(rig, tmp_path):
    sensed = ops.input("sensed", 2)
    inputs = (Channel("speed", "rad/s"), Channel("current", "A"))
    outputs = (Channel("speed_estimate", "rad/s"), Channel("smoothed", "A"), Channel("power", "W"))
    System(Graph([sensed], {"out": sensed[[0, 1, 1]]}), inputs, outputs, 0.01).save(tmp_path / "filter.rlm")
    rig = rig.model_copy(update={"estimator": Estimator(model="filter.rlm")})
    plots = layout.plots(Task.of(rig), layout.estimates_of(rig), [], None)
    assert [[line[0] for line in plot["lines"]] for plot in plots] == [
        ["speed", "speed_estimate"],
        ["angle"],
        ["current", "smoothed"],
        ["power"],
        ["voltage"],
    ]


def test_a_new_pid_without_an_integral_keeps_none_from_saturating(rig):
    task = Task.of(rig.apparatus)
    knobs = Knobs(PID, new_pid(task, task.channels["speed"], task.channels["voltage"]))
    knobs.values = knobs.turned(knobs.gains, "kp", 1.0)
    commands = knobs.system().simulate([[0.0], [0.0], [49.0]])
    np.testing.assert_allclose(commands[:, 0], [12, 12, 1])


def test_a_turned_knob_drops_the_verdict_of_the_design(rig):
    knobs = Knobs("pid", rigloop.design("dc-motor", rig, method="pid", runs=8))
    assert "reaches the goal" in knobs.system().info["summary"]
    knobs.values = knobs.turned(knobs.gains, "kp", -1.0)
    assert "reaches the goal" not in json.dumps(knobs.system().info)


def test_a_long_log_is_thinned_without_losing_a_spike(tmp_path, monkeypatch):
    monkeypatch.setattr(logbook, "MOST_SHOWN_ROWS", 100)
    (tmp_path / "log.csv").write_text(
        "time,y\n" + "".join(f"{k / 10},{7 * (k == 333)}\n" for k in range(1001))
    )
    rows = logbook.reopen(tmp_path / "log.csv")[0].rows
    assert len(rows) <= 100 and rows[:, 1].max() == 7 and (np.diff(rows[:, 0]) > 0).all()
