"""The stream of samples, its UDP readers, and a controller that is left running."""

import json
import socket

import numpy as np
import pytest
from benches import until

import rigloop
from rigloop.link.stream import Batch, Stream
from rigloop.link.udp import destinations, plotjuggler_datagrams, teleplot_datagrams
from rigloop.system import Channel, System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph


@pytest.fixture
def motor(tmp_path):
    rigloop.init(tmp_path / "motor", "dc-motor")
    with (tmp_path / "motor" / "rig.toml").open("a") as file:
        file.write("[arming]\nrest_s = 0\n")
    return tmp_path / "motor"


@pytest.fixture
def steady():
    speed = ops.input("speed")
    return System.from_graph(Graph([speed], {"voltage": ops.tunable("volts", 3) + 0 * speed}), 0.01)


def listening():
    line = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    line.bind(("127.0.0.1", 0))
    line.settimeout(60)
    return line


def test_each_reader_has_its_own_place_and_a_slow_one_loses_only_its_oldest():
    stream = Stream()
    quick, slow = stream.subscribe(10), stream.subscribe(10)
    taken = []
    for k in range(25):
        stream.publish(Batch([], np.array([[2 * k], [2 * k + 1]])))
        taken += quick.take()
    assert np.vstack([batch.rows for batch in taken])[:, 0].tolist() == list(range(50))
    assert np.vstack([batch.rows for batch in slow.take()])[:, 0].tolist() == list(range(40, 50))
    assert (quick.skipped, slow.skipped) == (0, 40)
    slow.close()
    stream.publish(Batch([], np.zeros((1, 1))))
    assert slow.take(None) == [] and len(quick.take()) == 1


def test_run_streams_what_it_logs_to_both_plotters(motor, cli, tmp_path):
    with listening() as juggler, listening() as teleplot:
        places = [
            f"plotjuggler://:{juggler.getsockname()[1]}",
            f"teleplot://127.0.0.1:{teleplot.getsockname()[1]}",
        ]
        options = ["--seconds", 0.3, "--excite", "chirp", "--stream-to", places[0], "--stream-to", places[1]]
        cli("run", motor, "--port", "sim:native", "-o", tmp_path / "log.csv", *options)
        log = rigloop.read_log(tmp_path / "log.csv")
        objects = [json.loads(juggler.recv(2048)) for _ in log.time_s]
        points = []
        while len(points) < len(log):
            name, _, rest = teleplot.recv(1432).decode().partition(":")
            if name == "voltage":
                assert rest.endswith("§V")
                points += [point.split(":") for point in rest.removesuffix("§V").split(";")]
    stamps_s = np.array([each["timestamp"] for each in objects])
    np.testing.assert_allclose(stamps_s - stamps_s[0], log.time_s, atol=1e-5)
    np.testing.assert_allclose([each["voltage"] for each in objects], log["voltage"], rtol=1e-7)
    stamps_ms, values = np.array(points, float).T
    np.testing.assert_allclose(stamps_ms, 1e3 * stamps_s, rtol=0, atol=0.1)
    np.testing.assert_allclose(values, log["voltage"], rtol=1e-6)
    assert log["voltage"].any()


def test_odd_names_and_nan_do_not_break_a_plotter():
    batch = Batch([Channel(">a:b|c", "m;s"), Channel("timestamp")], np.array([[0, 1, 5], [1, np.nan, 6]]))
    assert list(teleplot_datagrams(batch, 10)) == ["_a_b_c:10000.0:1§m_s", "timestamp:10000.0:5;11000.0:6"]
    assert [json.loads(each) for each in plotjuggler_datagrams(batch, 10)] == [
        {"timestamp": 10, ">a:b|c": 1, "timestamp_": 5},
        {"timestamp": 11, "timestamp_": 6},
    ]


def test_a_stream_stays_on_this_computer_unless_told_otherwise():
    assert [each.address for each in destinations(True)] == [("127.0.0.1", 9870), ("127.0.0.1", 47269)]
    for mistake in ["9870", "udp://127.0.0.1", "teleplot://:99999"]:
        with pytest.raises(rigloop.UserError, match="teleplot://HOST:PORT"):
            destinations(mistake)


def test_a_controller_runs_on_in_the_background_while_the_script_waits(motor, steady):
    with rigloop.connect(motor, "sim:native", controller=steady) as device:
        device.start(background=True)
        until(lambda: device.values.get("time", 0) > 1)  # four times the device's patience
        device.set_tunables({"volts": 6})
        until(lambda: device.values["voltage"] == 6)
        assert device.is_running and len(device.rows) > 100
        recording = device.stop()
        assert recording.reason == "stopped" and recording.lost == 0
        device.port.sleep(0)
        assert device.port.drives["voltage"] == 0


def test_streamed_commands_never_run_in_the_background(motor, steady):
    with rigloop.connect(motor, "sim:native", controller=steady) as device:
        with pytest.raises(rigloop.UserError, match="expire"):
            device.start(excite="steps", background=True)
        device.start(background=True)
        with pytest.raises(rigloop.UserError, match="Another run"):
            device.drive({"voltage": 1})
        device.stop()
        device.drive({"voltage": 1})
        device.port.sleep(0.5)
        assert device.stop().reason == "command_expired"
