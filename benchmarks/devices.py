"""Simulated devices, the host agent and the firmware's budget, each beside its floor.

    python benchmarks/devices.py

Speeds are per CPU second, the emulator's process included, so they hold on a busy machine too.
"""

import resource
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from tabulate import tabulate

from rigloop.link.agent import Agent
from rigloop.link.excitation import Excitation
from rigloop.link.framing import encode_frame
from rigloop.link.port import Port
from rigloop.link.recording import Recorder
from rigloop.link.waveforms import WAVEFORMS
from rigloop.plants import builtin_plant
from rigloop.rig import example_folder
from rigloop.system import Channel
from rigloop.tasks.connect import connect
from rigloop_proto import messages

FRAMES, FRAMES_A_READ = 200_000, 40
CART_POLES = 100


def cartpole():
    return tomllib.loads((example_folder("cartpole") / "rig.toml").read_text())


def cpu_s():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed_run(rig, port, seconds):
    """An excited run that is logged to a file, and how many times faster than real time it went."""
    with tempfile.TemporaryDirectory() as folder:
        with connect(rig, port) as device:
            began_s = cpu_s()
            recording = device.run(seconds, excite="multisine", output=Path(folder, "log.csv")).check()
        return device, recording, device.port.now_s() / (cpu_s() - began_s)


class Replay(Port):
    name = "replay"

    def __init__(self, pieces):
        self.pieces = iter(pieces)

    def now_s(self):
        return 0.0

    def read(self, timeout_s):
        return next(self.pieces, b"") if timeout_s else b""

    def sleep(self, seconds):
        pass

    write = close = sleep


def frames_a_second():
    """From the wire's bytes to rows in a CSV file, with four channels."""
    values = np.random.default_rng(0).normal(size=(FRAMES, 4)).tolist()
    events = (messages.ToHost(sample={"tick": tick, "values": row}) for tick, row in enumerate(values))
    stream = b"".join(encode_frame(event.SerializeToString()) for event in events)
    size = len(stream) * FRAMES_A_READ // FRAMES
    agent = Agent(Replay(stream[at : at + size] for at in range(0, len(stream), size)))
    with tempfile.TemporaryDirectory() as folder:
        recorder = Recorder([Channel(name) for name in "abcd"], 1000, 1, Path(folder, "log.csv"))
        began_s = time.process_time()
        while agent.receive(1):
            recorder.add(agent.samples)
            agent.samples.clear()
        assert len(recorder.close()) == FRAMES
        return FRAMES / (time.process_time() - began_s)


def stays_on_the_rail(kind):
    """Masses, length and gain from half to twice nominal, either sign, a dead band and a tick of delay."""
    rng, nominal, stayed, swings = np.random.default_rng(7), builtin_plant("cartpole").parameters, 0, []
    for seed in range(CART_POLES):
        names = ("cart_mass_kg", "pole_mass_kg", "length_m", "gain")
        parameters = {name: nominal[name] * 2 ** rng.uniform(-1, 1) for name in names}
        parameters |= {"gain": rng.choice([-1, 1]) * parameters["gain"], "dead_band": rng.uniform(0, 1)}
        rig = cartpole() | {"simulation": {"plant": "cartpole", "parameters": parameters, "delay_s": 0.01}}
        with connect(rig, "sim:native") as device:
            recording = device.run(15, excite=Excitation(kind, seed=seed))
        stayed += recording.ok
        swings.append(np.degrees(np.abs(recording.log["theta"]).max()))
    return f"{stayed} of {CART_POLES}; the least swing {min(swings):.0f} degrees"


def main():
    rows = []
    for port, seconds, floor in (
        ("sim:native", 600, 100),
        ("sim:uno", 30, 2),
        ("sim:mega", 30, ""),
        ("sim:m4", 30, ""),
    ):
        rows.append(
            [f"{port} at 100 Hz, times real time", f"{timed_run(cartpole(), port, seconds)[2]:.1f}", floor]
        )
    fast = cartpole() | {"rate_hz": 1000}
    fast["sensors"]["x"]["speed"] = True
    rows.append(["sim:native at 1 kHz, times real time", f"{timed_run(fast, 'sim:native', 60)[2]:.1f}", 300])
    device, recording, speed = timed_run(fast, "sim:uno", 60)
    image = device.port.emulator.image
    rows += [
        ["sim:uno at 1 kHz, times real time", f"{speed:.1f}", 2],
        ["  samples of four channels in 60 s", len(recording.rows), 60_000],
        ["  lost frames, missed ticks", f"{recording.lost}, {recording.missed_ticks}", "0, 0"],
        ["  longest tick, us", round(1e6 * recording.worst_tick_s), ""],
        ["  flash, bytes", image.flash_bytes, "at most 16,000"],
        ["  RAM with stack, bytes", image.static_ram_bytes + device.port.bench.stack_bytes, "at most 1,000"],
        ["the agent, frames a second", round(frames_a_second()), 50_000],
        *([f"{kind} stays on the rail", stays_on_the_rail(kind), ""] for kind in WAVEFORMS),
    ]
    print(tabulate(rows, ["", "measured", "floor"], disable_numparse=True))


if __name__ == "__main__":
    main()
