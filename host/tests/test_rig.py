"""`rig.toml`: what is read, and what is refused before any build."""

import os
import re
import subprocess
from dataclasses import replace

import pytest

from rigloop.boards import platformio
from rigloop.boards.avr_pins import LEONARDO_PINS, MEGA_PINS, UNO_PINS
from rigloop.boards.board import find_board
from rigloop.boards.build import Image, build
from rigloop.boards.program import Program
from rigloop.boards.rig_firmware import rig_project, write_hooks
from rigloop.boards.tools import write_files
from rigloop.rig import example_folder, example_names, load_rig
from rigloop.sim.avr import AvrEmulator
from rigloop.system import System
from rigloop.tasks.connect import connect
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph

CARTPOLE = (example_folder("cartpole") / "rig.toml").read_text()
SERVO = '[actuators.arm]\nkind = "servo"\nlimit = 1\npins = '
ANALOG = '[sensors.knob]\nkind = "analog"\npins = "A0"\nscale = 1\nbits = '
STEPPER = '[actuators.arm]\nkind = "stepper"\nlimit = 1\nscale = 0.01\npins = [6, 7]\n'


def project_of(folder, text, controller=None):
    (folder / "rig.toml").write_text(text, encoding="utf-8")
    rig = load_rig(folder)
    return rig_project(Program(rig, find_board(rig.board, rig.platform), controller))


@pytest.mark.parametrize("name", sorted({*example_names()} - {"open-manipulator", "so-101"}))
def test_every_example_suits_its_board(cli, tmp_path, name):
    files = cli("init", tmp_path, "--example", name)["files"]
    for path in (file for file in files if file.endswith(".toml")):
        rig = load_rig(path)
        assert "wiring.c" in rig_project(Program(rig, find_board(rig.board))).sources
    assert "exists" in cli("init", tmp_path, "--example", name, code=2)["error"]


def test_a_file_from_windows_reads_the_same(tmp_path):
    (tmp_path / "rig.toml").write_text(CARTPOLE, encoding="utf-8-sig", newline="\r\n")
    clean = load_rig(example_folder("cartpole"))
    assert load_rig(tmp_path).model_dump(exclude={"folder"}) == clean.model_dump(exclude={"folder"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"uno"', "\u201cuno\u201d", r'line \d+.*text as "uno"'),
        ('board = "uno"', '```toml\nboard = "uno"', "code fence"),
        ('board = "uno"', 'board =\xa0"uno"', "invisible character"),
        ('"uno"', '"Arduino Uno"', "no board 'Arduino Uno'"),
        ('"uno"', '"a;b"\nplatform = "teensy"', "no board 'a;b'"),
        ("[simulation]", "[actuators.force]\ninvert = true\n[simulation]", "there already"),
        ('"cartpole"', '"models\\cart.rlm"', "path with /"),
        ("[sensors.theta]", "[[sensors.theta]]", "single brackets"),
        ("[-0.6, 0.6]", "[-0,6, 0,6]", "two numbers as"),
        ("[-0.6, 0.6]", "0.6", "two numbers as"),
        ("limit = 10.0", "limit = 10,0", "numbers as 0.5"),
        ("scale = 1e-4", "scael = 1e-4", r"sensors.x: there is no key 'scael'. Did you mean 'scale'\?$"),
        ("scale = 1e-4", "", "sensors.x.scale is missing"),
        ("scale = 1e-4", "scale = 0", "sensors.x.scale: it cannot be 0"),
        ("limit = 10.0", "limit = nan", "actuators.force.limit"),
        ('"hbridge"', '"h-bridge"', "Did you mean 'hbridge'"),
        ('kind = "hbridge"', "", "actuators.force has no kind"),
        ("[-0.6, 0.6]", "[0.6, -0.6]", "sensors.x.limits: .*lowest first"),
        ("[-0.6, 0.6]", "[0.1, 0.6]", r"\[start\] puts x at 0, outside"),
        ("[simulation]", "[simulaton]", "Did you mean 'simulation'"),
        ("[simulation]", "[desing]\n[simulation]", "Did you mean 'design'"),
        ("[simulation]", "[limits]\nx = [-1, 1]\n[simulation]", "belongs in the table of its sensor"),
        ("rate_hz", "rate", "Did you mean 'rate_hz'"),
        ("theta = 3.14", "thetta = 3.14", r"\[goal\]: .*Did you mean 'theta'"),
        ("[actuators.force]", "[actuators.time]", "two columns"),
        ('"uno"', '"unno"', "Did you mean 'uno'"),
        ("[9, 8]", "[9, 4]", "pin 4: sensors.x uses it too"),
        ("[9, 8]", '[9, "D2"]', "sensors.x uses it too"),
        ("[9, 8]", "[8, 9]", "no PWM on the uno. Use one of 3, 5"),
        ("[9, 8]", "[9, 1]", "serial link"),
        ("[9, 8]", "[9, 13]", "bootloader blinks"),
        ("[9, 8]", "[9, 25]", "no such digital pin"),
        ("[9, 8]", '[9, "8;evil()"]', "a pin is a number"),
        ("[9, 8]", '[9, 8]\nsafe = "coast"', "cannot select"),
        ("[9, 8]", "[6, 8]\npwm_hz = 20000", "its timer gives 976 Hz"),
        ("[start]", f"{SERVO}10\n[start]", "shares timer 1 with actuators.force"),
        ("[start]", f"{SERVO}11\n[start]", "not 50"),
        ("[actuators.force]", f"{STEPPER}[actuators.force]\n#", None),
        ("rate_hz = 100", "rate_hz = 5000", r"at 500000 baud|Lower rate_hz"),
        ("rate_hz = 100", "rate_hz = 0", "rate_hz"),
        ("rate_hz = 100", "rate_hz = 100\nbaud = 230400", "cannot make 230400 baud"),
        ("rate_hz = 100", 'rate_hz = 100\nlib_deps = ["a\\nextra_scripts = x.py"]', "lib_deps"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    text = CARTPOLE.replace(old, new)
    if message is None:
        text, message = text.replace("[9, 8]", "[11, 8]"), "its timer makes the steps of actuators.arm"
    with pytest.raises(UserError, match=message):
        project_of(tmp_path, text)


def test_an_encoder_needs_an_interrupt_on_its_first_pin(tmp_path):
    with pytest.raises(UserError, match="pin 4: it has no interrupt on the mega"):
        project_of(tmp_path, CARTPOLE.replace('"uno"', '"mega"').replace("[2, 4]", "[4, 2]"))


@pytest.mark.parametrize(
    ("board", "old", "new", "message"),
    [
        ("teensy40", "[9, 8]", '[9, 16]\nwiring = "two_pwm"', "pin 16: it has no PWM on the teensy40"),
        ("teensy41", "[start]", f"{SERVO}6\n[start]", "shares timer F22 with actuators.force"),
        ("teensy41", "[start]", f"{ANALOG}14\n[start]", "12 bits at most"),
        ("uno_r4_wifi", "[start]", f"{ANALOG}11\n[start]", "bits: .*8, 10, 12 or 14"),
        ("uno_r4_minima", "[2, 4]", "[4, 2]", "pin 4: it has no interrupt.*one of 2, 3"),
    ],
)
def test_what_a_core_would_silently_ignore_is_refused(tmp_path, board, old, new, message):
    with pytest.raises(UserError, match=message):
        project_of(tmp_path, CARTPOLE.replace('"uno"', f'"{board}"').replace(old, new))


def test_a_controller_must_suit_the_rig(tmp_path):
    def controller(sensor, actuator, dt_s):
        x = ops.input(sensor)
        return System.from_graph(Graph([x], {actuator: -x}), dt_s)

    for wrong, message in (
        (controller("teta", "force", 0.01), "Did you mean 'theta'"),
        (controller("x", "torque", 0.01), "no actuator"),
        (controller("x", "force", 0.015), "no whole multiple"),
    ):
        with pytest.raises(UserError, match=message):
            project_of(tmp_path, CARTPOLE, wrong)


def test_tables_of_other_tasks_are_handed_on(tmp_path):
    (tmp_path / "rig.toml").write_text(CARTPOLE + "[learn]\ntrials = 3\n")
    assert load_rig(tmp_path).table("learn") == {"trials": 3} and load_rig(tmp_path).table("design") == {}


def test_names_stay_text_in_c_and_in_the_log(tmp_path):
    names = ['*/ #error "x"\\', "=A1", "<script>", "PI", "a.b", "a_b", "\u03b8", "??/"]
    sensors = {name: {"kind": "custom", "unit": "*/"} for name in names}
    rig = {"board": "native", "rate_hz": 10, "sensors": sensors, "folder": tmp_path}
    rig |= {"simulation": {"plant": "pendulum", "wiring": dict.fromkeys(names, "theta")}}
    hooks = write_hooks(Program(load_rig(rig), find_board("native")))
    with connect(rig, "sim:native") as device:
        assert device.run(0.2).check().log.names[:-1] == names
    hooks.write_text("// mine")
    assert (
        write_hooks(Program(load_rig(rig), find_board("native"))) is None and hooks.read_text() == "// mine"
    )


def test_names_of_arduinos_macros_compile_after_its_header(tmp_path):
    sensors = {name: {"kind": "custom"} for name in ("B1", "PI", "PD", "OUTPUT")}
    rig = load_rig({"board": "uno", "rate_hz": 10, "sensors": sensors, "folder": tmp_path})
    write_hooks(program := Program(rig, find_board("uno")))
    write_files(tmp_path, rig_project(program).sources)
    includes = [f"-I{platformio.ARDUINO_AVR / folder}" for folder in ("cores/arduino", "variants/standard")]
    options = ["-mmcu=atmega328p", "-DF_CPU=16000000L", "-fsyntax-only", "-include", "Arduino.h", "-I."]
    subprocess.run(["avr-gcc", *options, *includes, "hooks.cpp", "wiring.c"], cwd=tmp_path, check=True)


def test_an_esp32_is_linked_so_that_a_crash_reaches_its_handler(tmp_path):
    text = CARTPOLE.replace('"uno"', '"esp32dev"').replace("[9, 8]", "[25, 26]").replace("[3, 5]", "[18, 19]")
    files = platformio.project_files(project_of(tmp_path, text))
    assert "\nbuild_flags = -Wl,--wrap=esp_panic_handler\n" in files["platformio.ini"]
    assert "__wrap_esp_panic_handler" in files["src/chip_esp32.cpp"]


def test_another_board_gets_a_project_for_its_official_platform(tmp_path):
    text = 'lib_deps = ["adafruit/Adafruit BusIO @ ^1.14"]\n' + CARTPOLE.replace('"uno"', '"teensy40"')
    files = platformio.project_files(project_of(tmp_path, text.replace("[9, 8]", '[9, "A3"]')))
    assert "platform = teensy\nboard = teensy40\nframework = arduino\n" in files["platformio.ini"]
    assert "\n    adafruit/Adafruit BusIO @ ^1.14\n" in files["platformio.ini"]
    assert ".pins = {9, 17}" in files["src/wiring.c"] and "offline.ini" not in files


def test_named_pins_build_through_the_arduino_port(tmp_path):
    (tmp_path / "rig.toml").write_text(CARTPOLE.replace("[9, 8]", '[9, "A3"]'))
    unknown_pins = replace(find_board("uno"), pins=None, pinout=None)
    assert build(rig_project(Program(load_rig(tmp_path), unknown_pins))).address("rl_pin_named_A3")


@pytest.mark.parametrize(
    ("pins", "variant"), [(UNO_PINS, "standard"), (MEGA_PINS, "mega"), (LEONARDO_PINS, "leonardo")]
)
def test_the_pin_tables_agree_with_the_arduino_core(pins, variant):
    header = platformio.ARDUINO_AVR / "variants" / variant / "pins_arduino.h"
    text = subprocess.run(
        ["cc", "-E", "-DARDUINO_MAIN", "-"],
        input=re.sub("#include.*", "", header.read_text()),
        capture_output=True,
        text=True,
        check=True,
    ).stdout

    def table(name, pattern):
        return re.findall(pattern, re.search(rf"digital_pin_to_{name}_PGM\[\] = {{(.*?)}}", text, re.S)[1])

    assert (
        list(pins.ports)
        == [
            p + b for p, b in zip(table("port", r"P([A-L])"), table("bit_mask", r"_BV\( ?(\d)"), strict=True)
        ][: 24 if variant == "leonardo" else None]
    )  # after that it numbers some pins a second time
    assert pins.timers == {pin: timer for pin, timer in enumerate(table("timer", r"TIMER(\w*)")) if timer}


@pytest.mark.parametrize(
    ("board", "package"), [("native", "build-essential"), ("m4", "gcc-arm-none-eabi"), ("uno", "gcc-avr")]
)
def test_a_missing_compiler_is_named_with_its_package(monkeypatch, tmp_path, board, package):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("RIGLOOP_CACHE", str(tmp_path))
    monkeypatch.setattr(platformio, "_is_installed", lambda _: False)
    monkeypatch.setattr(platformio, "_reaches", lambda _: False)
    with pytest.raises(UserError, match=f"apt-get install {package}"):
        connect(example_folder("cartpole"), f"sim:{board}")


def test_a_missing_emulator_is_named_with_its_package(monkeypatch, tmp_path):
    (compiler := tmp_path / "cc").write_text(f'#!/bin/sh\nPATH={os.environ["PATH"]} exec cc -nostdinc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(UserError, match="apt-get install simavr"):
        AvrEmulator(Image(find_board("uno"), tmp_path / "firmware.elf"))
