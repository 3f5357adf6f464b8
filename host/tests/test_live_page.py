"""The live page in headless Chromium, against a simulated motor."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from benches import PATIENCE_S, served, socket_url, until
from playwright.sync_api import expect, sync_playwright

import rigloop
from rigloop.live import seat

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "These tests need chromium on the PATH. `make browser` installs it."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def motor(tmp_path, monkeypatch):
    """A busy machine must not pass for a frozen page."""
    monkeypatch.setattr(seat, "ATTENTION_S", PATIENCE_S)
    rigloop.init(tmp_path, "dc-motor")
    with (tmp_path / "rig.toml").open("a") as file:
        file.write("[arming]\nrest_s = 0\n")
    with served(tmp_path) as (bench, url):
        yield bench, url


@pytest.fixture
def open_page(browser):
    context = browser.new_context(viewport={"width": 1000, "height": 640})
    context.set_default_timeout(1000 * PATIENCE_S)
    errors = []
    context.on("weberror", lambda error: errors.append(error.error))

    def opened(url):
        page = context.new_page()
        page.goto(url)
        return page

    yield opened
    context.close()
    assert not errors


def arm(page):
    page.click("#arm")
    expect(page.locator("#mode")).to_have_text("Running")


def enter(page, label, value):
    field = page.get_by_label(label, exact=True)
    field.fill(str(value))
    field.press("Enter")


def hold_slider(page, bench):
    box = page.get_by_label("voltage", exact=True).bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    until(lambda: bench.device.port.drives["voltage"] > 5)


def is_off(bench):
    return bench.mode == "stopped" and bench.device.port.drives["voltage"] == 0


def test_a_pid_is_tuned_by_hand_and_saved(motor, open_page, tmp_path):
    bench, url = motor
    page = open_page(url)
    page.select_option("#controller", "New PID: speed by voltage")
    enter(page, "kp", 0.1)
    enter(page, "ki", 3)
    arm(page)
    page.fill("#step [name=seconds]", "1")
    overshoot = page.locator("#figures tr", has_text="Overshoot").locator("td")
    for tries, ki in enumerate([3, 0.8], 1):
        enter(page, "ki", ki)
        settled_s = bench.trace.time_s + 1
        until(lambda settled_s=settled_s: bench.trace.time_s > settled_s)
        page.click("#step button")
        expect(overshoot).to_have_count(tries)
    gentle, ringing = (float(text.removesuffix(" %")) for text in overshoot.all_inner_texts())
    assert gentle < 8 and ringing > 20

    page.click("#save button")
    expect(page.locator("#unsaved")).to_be_hidden()
    page.keyboard.press("Escape")
    until(lambda: is_off(bench))
    saved = rigloop.load(tmp_path / "hand-tuned.rlm")
    assert {node.name: node.data[0] for node in saved.graph.tunables} == {
        "kp": 0.1,
        "ki": 0.8,
        "kd": 0,
        "setpoint": 50,
    }
    speed = rigloop.run(tmp_path, "sim:native", seconds=2, controller=saved).log["speed"]
    assert speed[-50:].mean() == pytest.approx(50, abs=0.5)


def test_a_log_is_recorded_with_a_note_and_reopened(motor, open_page, tmp_path):
    bench, url = motor
    page = open_page(url)
    arm(page)
    page.click("#record")
    until(lambda: bench.trace.take)
    hold_slider(page, bench)
    until(lambda: bench.device.port.state["speed"] > 20)
    page.mouse.up()
    until(lambda: bench.device.port.drives["voltage"] == 0)
    assert bench.mode == "running"
    enter(page, "Note", MARKUP)
    expect(page.locator("#entries")).to_contain_text(MARKUP)
    page.click("#record")
    page.click("#stop")
    until(lambda: is_off(bench))

    (path,) = (tmp_path / "logs").glob("*.csv")
    log = rigloop.read_log(path)
    np.testing.assert_allclose(np.diff(log.time_s), 0.01)
    assert log["voltage"].max() > 5 and log["voltage"][-1] == 0
    assert json.loads(path.with_suffix(".notes.jsonl").read_text())["text"] == MARKUP
    page.select_option("#logs", path.name)
    expect(page.locator("#pause")).to_have_text("Back to live")
    shown = page.locator(".plot", has_text="angle").locator("output").inner_text()
    assert float(shown) == pytest.approx(log["angle"][-1], rel=1e-3)
    assert page.locator("aside img").count() == 0


def test_a_pulled_cable_stops_the_motor_and_is_explained(motor, open_page):
    bench, url = motor
    page = open_page(url)
    rig = bench.device.port
    arm(page)
    hold_slider(page, bench)
    drives = []

    def pull():
        rig.cable.pull()
        rig.after(0.5, lambda: drives.append(rig.drives["voltage"]))
        rig.set_pace(None)

    bench.orders.put(pull)
    expect(page.locator("#banner")).to_contain_text("The link was lost.")
    expect(page.locator("#banner")).to_contain_text("Check the cable.")
    assert drives == [0]
    page.mouse.up()
    page.click("#reconnect")
    expect(page.locator("#mode")).to_have_text("Motors off")
    expect(page.locator("#banner")).to_be_hidden()


def test_closing_the_tab_while_driving_stops_the_motor_and_frees_the_seat(motor, open_page):
    bench, url = motor
    pilot = open_page(url)
    arm(pilot)
    watcher = open_page(url)
    expect(watcher.locator("#banner")).to_contain_text("Another page is in control")
    expect(watcher.get_by_label("voltage", exact=True)).to_be_disabled()
    hold_slider(pilot, bench)
    pilot.close()
    expect(watcher.locator("#entries")).to_contain_text("the page in control was closed")
    until(lambda: is_off(bench))
    watcher.click("#take-control")
    expect(watcher.locator("#arm")).to_be_enabled()


def test_a_frozen_page_stops_the_motor(motor, open_page, monkeypatch):
    bench, url = motor
    page = open_page(url)
    arm(page)
    hold_slider(page, bench)
    debugger = page.context.new_cdp_session(page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    monkeypatch.undo()
    until(lambda: is_off(bench))
    debugger.send("Debugger.disable")
    expect(page.locator("#entries")).to_contain_text("the page in control did not answer")
    expect(page.get_by_label("voltage", exact=True)).to_have_value("0")


def test_a_page_from_another_origin_is_refused_even_with_the_token(motor, open_page, tmp_path):
    bench, url = motor
    (tmp_path / "index.html").write_text("<title>Another site</title>")
    opens = """(url) => new Promise((resolve) => {
        const socket = new WebSocket(url);
        socket.onopen = () => resolve(true);
        socket.onerror = () => resolve(false);
    })"""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        Thread(target=other.serve_forever).start()
        try:
            stranger = open_page(f"http://127.0.0.1:{other.server_port}/")
        finally:
            other.shutdown()
    assert stranger.title() == "Another site"
    assert not stranger.evaluate(opens, socket_url(url))
    assert bench.seat.pilot is None
    assert open_page(url).evaluate(opens, socket_url(url))
