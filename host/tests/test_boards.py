"""Wirings that a chip cannot serve, pins for each board, and flashing."""

import re
import socket
import sys
from pathlib import Path

import pytest

from rigloop.boards import platformio, upload
from rigloop.boards.board import KNOWN, find_board
from rigloop.boards.build import build
from rigloop.boards.pins import assign_pins
from rigloop.boards.program import Program
from rigloop.boards.rig_firmware import rig_project
from rigloop.boards.tools import BuildError
from rigloop.rig import example_folder, example_names, load_rig
from rigloop.tasks import flash as flashing
from rigloop.tasks.connect import board_of
from rigloop.tasks.init import init
from rigloop_codegen.errors import UserError

WITH_PINS = [board.name for board in KNOWN if board.pinout]
IMU = {"kind": "imu"}


def encoder(*pins):
    return {"kind": "encoder", "pins": pins, "scale": 1}


def motor(*pins, **keys):
    return {"kind": "hbridge", "pins": pins, "limit": 1, **keys}


def stepper(*pins):
    return {"kind": "stepper", "pins": pins, "limit": 1, "scale": 1}


def rig_of(board, *parts, **keys):
    sensors = {f"s{i}": part for i, part in enumerate(parts) if "limit" not in part}
    actuators = {f"a{i}": part for i, part in enumerate(parts) if "limit" in part}
    sensors = sensors or {"s": {"kind": "custom"}}
    return load_rig({"board": board, "rate_hz": 50, "sensors": sensors, "actuators": actuators, **keys})


def project_of(rig):
    return rig_project(Program(rig, find_board(rig.board)))


@pytest.mark.parametrize(
    ("board", "parts", "message"),
    [
        ("blackpill_f411ce", [encoder("PA0", "PA1"), encoder("PB0", "PB1")], "interrupt line with pin PA0"),
        ("bluepill_f103c8", [encoder("A0", "A1"), encoder(28, 29)], "interrupt line with pin PA0"),
        ("blackpill_f411ce", [motor("PA9", "PB12")], "serial link"),
        ("blackpill_f411ce", [motor("PA8", "PB12"), motor("PB13", "PB14")], "same PWM output as pin PA8"),
        ("nucleo_f446re", [motor("PA5", "PB12")], "no PWM"),
        ("nucleo_f446re", [motor("D13", "PB12")], "no PWM"),
        ("nucleo_f446re", [motor("D5", "PB4")], "uses it too"),
        ("leonardo", [motor(8, 7)], "no PWM on the leonardo. Use one of 3, 5, 6, 9, 10, 11"),
        ("leonardo", [encoder(4, 5)], "no interrupt"),
        ("leonardo", [motor(5, 7), stepper(8, 12)], "makes the steps"),
        ("leonardo", [motor(9, 4), {"kind": "analog", "pins": "A6"}], "uses it too"),
        ("pro16MHzatmega328", [motor(7, 8)], "no PWM"),
        ("pico", [motor(0, 2), motor("GP16", 3)], "same PWM output as pin 0"),
        ("pico2", [motor(0, 2, pwm_hz=20_000), motor(1, 3)], "shares timer 0"),
        ("pico", [IMU, encoder(4, 6)], "I2C bus"),
        ("pico", [{"kind": "analog", "pins": 5}], "no analog input. Use one of 26, 27, 28"),
        ("pico", [encoder(2, 30)], "no such digital pin"),
        ("esp32dev", [IMU, encoder(21, 4)], "I2C bus"),
        ("esp32dev", [encoder(12, 4)], "wrong voltage for the flash"),
        ("esp32dev", [{"kind": "switch", "pins": 34}], "no pull-up"),
        ("esp32dev", [motor(35, 4)], "input only"),
        ("esp32-s3", [encoder(19, 4)], "USB socket"),
        ("esp32-c3", [motor([0, 1], [3, 4], wiring="two_pwm")], "3 PWM pins at most"),
        ("teensy40", [IMU, encoder(18, 4)], "I2C bus"),
        ("uno_r4_minima", [encoder(3, 4), encoder("A4", 5)], "interrupt line with pin 3"),
    ],
)
def test_a_wiring_that_the_chip_cannot_serve_is_refused(board, parts, message):
    with pytest.raises(UserError, match=message):
        assign_pins(rig_of(board, *parts), find_board(board))


def test_pins_reach_the_core_by_its_own_names():
    assert list(assign_pins(rig_of("pico", motor("GP2", "A0")), find_board("pico")).values()) == [2, 26]
    project = project_of(rig_of("nucleo_f446re", motor("D5", "pb_12")))
    assert re.findall(r"= (\w+);", project.sources["named_pins.cpp"]) == ["PB4", "PB12"]


@pytest.mark.parametrize("board", WITH_PINS)
def test_init_gives_every_example_pins_that_work(tmp_path, board):
    for example in sorted({*example_names()} - {"open-manipulator", "so-101"}):  # a bus of servos has no pins
        if (example, board) == ("steering-balancer", "esp32-c3-devkitm-1"):  # it needs 12 pins, of 11
            with pytest.raises(UserError, match="no pin left"):
                init(tmp_path / example, example, board)
            continue
        files = init(tmp_path / example, example, board)
        assert load_rig(tmp_path / example).board == board
        for rig in (load_rig(file) for file in files if file.suffix == ".toml"):
            assign_pins(rig, find_board(rig.board))


def test_init_rewrites_the_wiring_table_with_the_pins(cli, tmp_path):
    cli("init", tmp_path, "--example", "balancer", "--board", "blackpill")
    text = (tmp_path / "rig.toml").read_text()
    rig = load_rig(tmp_path)
    assert re.search(rf"#   {', '.join(rig.sensors['wheel'].pins)} +left motor's encoder", text)
    assert re.search(rf"#   {', '.join(rig.actuators['voltage'].pins[1])} +TB6612 PWMB", text)
    assert re.search(r"#   PB7, PB6 +MPU-6050 SDA, SCL", text)
    assert "take 3.3 V" in text and "to 5V" not in text and "# enable, input 1" in text


def test_init_keeps_the_pins_that_suit_the_board(tmp_path):
    init(tmp_path, "dc-motor", "nano")
    assert load_rig(tmp_path).parts == load_rig(example_folder("dc-motor")).parts


def test_a_stepper_builds_for_a_leonardo():
    image = build(project_of(rig_of("leonardo", stepper(4, 7), encoder(2, 8), motor(9, 12, pwm_hz=20_000))))
    assert image.address("__vector_32") != image.address("__bad_interrupt")  # timer 3's compare match


def test_the_rigs_flags_and_protocol_reach_platformio():
    rig = rig_of("esp32dev", build_flags=["-DSPEED=3", "-O2"], upload_protocol="esp-prog")
    config = platformio.project_files(project_of(rig))["platformio.ini"]
    assert "\nbuild_flags = -Wl,--wrap=esp_panic_handler -DSPEED=3 -O2\n" in config
    assert "\nupload_protocol = esp-prog\n" in config
    for flag in ("!echo", "-DA=`echo`", "-DA\nextra_scripts = x.py"):
        with pytest.raises(UserError, match="build_flags"):
            rig_of("uno", build_flags=[flag])


@pytest.mark.parametrize(
    ("board", "port", "flags", "expected"),
    [
        ("esp32-s3", "own", [], "=1"),
        ("esp32-c3", "", [], "=1"),
        ("esp32-s3", "bridge", [], ""),
        ("esp32-s3", "own", ["-DARDUINO_USB_CDC_ON_BOOT=0"], "=0"),
        ("esp32dev", "own", [], ""),
    ],
)
def test_an_esp32_answers_on_the_socket_that_is_plugged_in(monkeypatch, board, port, flags, expected):
    monkeypatch.setattr(upload, "usb_vendors", lambda: {"own": 0x303A, "bridge": 0x10C4})
    project = upload.for_socket(project_of(rig_of(board, build_flags=flags)), port)
    config = platformio.project_files(project)["platformio.ini"]
    assert "".join(re.findall(r"CDC_ON_BOOT(=\d)", config)) == expected


@pytest.mark.parametrize(("board", "vendor"), [("pico", 0x2E8A), ("teensy40", 0x16C0)])
@pytest.mark.parametrize("port", [None, "COM77"])
def test_a_blank_board_is_flashed_and_then_found(monkeypatch, tmp_path, board, vendor, port):
    """PlatformIO is a mock, whose upload makes the port appear. Another device is on USB throughout."""
    ports = {"modem": 0x1234}

    def run_platformio(project, folder, upload_port=None):
        assert upload_port not in ports
        ports.update({"new": vendor} if upload_port else {})
        return Path(sys.executable)

    def reopen(name, baud):
        raise ConnectionError(f"opened {name}")

    monkeypatch.setattr(upload, "usb_vendors", lambda: ports)
    monkeypatch.setattr(upload, "run_platformio", run_platformio)
    monkeypatch.setattr(flashing, "run_platformio", run_platformio)
    monkeypatch.setattr(flashing, "reopen", reopen)
    with pytest.raises(ConnectionError, match="opened new"):
        flashing.flash(rig_of(board, encoder(2, 3), folder=tmp_path), port)


def test_without_a_network_the_refusal_is_quick_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(tmp_path / "core"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(
        platformio, "run_program", lambda *_: pytest.fail("PlatformIO would try for a minute")
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(platformio, "registry_url", lambda: f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(UserError, match="no network"):
            flashing.flash(rig_of("pico", encoder(2, 3), folder=tmp_path), upload=False)


def test_a_download_that_fails_later_is_named_too(monkeypatch, tmp_path):
    def fail(what, *_):
        raise BuildError(what, "HTTPClientError: ")

    monkeypatch.setattr(platformio, "_is_installed", lambda _: True)
    monkeypatch.setattr(platformio, "run_program", fail)
    with pytest.raises(UserError, match="no network"):
        flashing.flash(rig_of("pico", encoder(2, 3), folder=tmp_path), upload=False)


def test_on_windows_a_simulation_is_native_and_the_avr_emulator_says_what_it_needs(monkeypatch):
    rig = rig_of("uno")
    monkeypatch.setattr(sys, "platform", "win32")
    assert board_of(rig, "sim").name == "native"
    with pytest.raises(UserError, match="needs Linux, WSL or macOS"):
        board_of(rig, "sim:uno")
