"""The live bench with 8 channels at 1 kHz: lost samples, memory, and the time from a tick to its drawing.

The device is `sim:native`'s firmware on a pseudo-terminal, so `rigloop live` runs as it does with a real
board: in a process of its own, through pyserial. One page drives and records. A second only watches, and
takes half a second over each frame. One sensor reads the wall clock, which dates each sample. Needs Linux
and Chromium; takes the run's length in seconds, 600 by default.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from queue import Queue
from threading import Event, Thread

import numpy as np
from playwright.sync_api import sync_playwright

import rigloop
from rigloop.boards.rig_firmware import rig_project
from rigloop.sim.serve import serve
from rigloop.tasks.connect import board_of, program_for, simulate

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 600.0
LOOK_S = 10.0
SENSORS = [f"lag{k}" for k in range(1, 7)]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-sync"]
RIG = "\n".join(
    [
        'board = "native"\nrate_hz = 1000',
        '[actuators.drive]\nkind = "custom"\nlimit = 1.0',
        *(f'[sensors.{name}]\nkind = "custom"' for name in ["clock", *SENSORS]),
        "[arming]\nrest_s = 0",
        "[simulation.noise]",
        *(f"{name} = 0.01" for name in SENSORS),
    ]
)
# The age of each sample once the first frame that holds it has been painted, counted by the millisecond.
STOPWATCH = """async (originS) => {
    const { live, drawn } = await import("./scope.js");
    window.counts = new Array(5000).fill(0);
    let seenUntil = live.lastTime;
    drawn.addEventListener("frame", () => {
        const clocks = live.columns.get("clock").slice(live.rowAt(seenUntil) + 1, live.length);
        seenUntil = live.lastTime;
        const painted = new MessageChannel();
        painted.port1.onmessage = () => {
            const nowS = Date.now() / 1000 - originS;
            for (const clock of clocks) counts[Math.min(Math.ceil(1000 * (nowS - clock)), 4999)]++;
        };
        painted.port2.postMessage(null);
    });
}"""
# It sleeps between frames, since a busy loop would take the processor from all the others.
DAWDLE = """const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (text) { setTimeout(() => send.call(this, text), 500); };"""


def start_device(folder, stack, origin_s):
    """Gives its port."""
    lags = {name: f"{2 * k} * (drive - {name})" for k, name in enumerate(SENSORS, 1)}
    plant = rigloop.plant_from_equations({"clock": "0 * drive", **lags}, inputs=["drive"])
    rig = rigloop.load_rig(folder)
    program = program_for(rig, board_of(rig, "sim:native"), None)
    device = simulate(program, rig_project(program), plant)
    is_over = Event()

    def between_steps():
        device.push(clock=time.time() - origin_s - device.state["clock"])
        return is_over.is_set()

    paths = Queue()
    Thread(target=serve, args=(device, paths.put, between_steps), daemon=True).start()
    stack.callback(is_over.set)
    return paths.get()


def resident_mb(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def heap_mb(debugger):
    debugger.send("HeapProfiler.collectGarbage")
    usage = debugger.send("Runtime.getHeapUsage")
    return (usage["usedSize"] + usage["backingStorageSize"]) / 2**20


with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "rig.toml").write_text(RIG)
    origin_s = time.time()
    port = start_device(folder, stack, origin_s)
    command = [sys.executable, "-m", "rigloop", "live", folder, "--port", port, "--no-browser", "--json"]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(server.terminate)
    url = json.loads(server.stdout.readline())["url"]
    chromium = stack.enter_context(sync_playwright()).chromium
    browser = chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    page, slow = (browser.new_page(viewport={"width": 1366, "height": 768}) for _ in range(2))
    page.goto(url)
    page.wait_for_selector("#arm:enabled")
    slow.add_init_script(DAWDLE)
    slow.goto(url)
    slow.wait_for_selector(".plot")
    page.click("#arm")
    page.wait_for_selector("#mode:has-text('Running')")
    page.click("#record")
    page.get_by_label("drive", exact=True).hover(position={"x": 110, "y": 8})
    page.mouse.down()
    debugger = page.context.new_cdp_session(page)
    time.sleep(LOOK_S)
    first_heap_mb = heap_mb(debugger)
    page.evaluate(STOPWATCH, origin_s)
    memory_mb = [resident_mb(server)]
    for _ in range(round(SECONDS / LOOK_S)):
        time.sleep(LOOK_S)
        memory_mb.append(resident_mb(server))
    shares = np.cumsum(page.evaluate("counts"), dtype=float)
    shares /= shares[-1]
    mode = page.inner_text("#mode")
    last_heap_mb = heap_mb(debugger)
    page.mouse.up()
    page.click("#record")
    page.wait_for_selector("#entries:has-text('Wrote')")
    print(page.inner_text("#entries"), file=sys.stderr)
    log = rigloop.read_log(next((folder / "logs").glob("*.csv")))

missing = round(1000 * log.time_s[-1]) + 1 - len(log)
median_ms, most_ms, worst_ms = np.searchsorted(shares, [0.5, 0.99, 1.0])
print(f"The bench's mode at the end: {mode}. The log has {len(log):,} samples, and lacks {missing}.")
print(f"The server's memory: {memory_mb[0]:.1f} MB at first, and {max(memory_mb):.1f} MB at most.")
print(f"The page's heap: {first_heap_mb:.1f} MB at first, and {last_heap_mb:.1f} MB at the end.")
print(f"From tick to drawing: median {median_ms} ms, 99% within {most_ms} ms, worst {worst_ms} ms.")
print(f"Within 100 ms: {100 * shares[100]:.2f}% of the samples.")
print(f"Load average over the last five minutes: {os.getloadavg()[1]:.1f}, on {os.cpu_count()} cores.")
