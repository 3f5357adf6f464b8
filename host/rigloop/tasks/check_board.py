"""Proves a bare board with one jumper wire: the link, the tick, PWM, an edge interrupt and the watchdog."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from rigloop.boards.board import find_board
from rigloop.boards.pinout import Pin
from rigloop.boards.pins import choose_pins
from rigloop.boards.project import fill_in
from rigloop.boards.rig_firmware import HOOKS_FILE
from rigloop.link.agent import Agent
from rigloop.link.device import Device
from rigloop.link.port import LinkError
from rigloop.link.recording import Recording
from rigloop.plants import plant_from_equations
from rigloop.rig import Rig, load_rig
from rigloop.tasks.connect import board_of, connect, is_simulated
from rigloop.tasks.flash import flash, reopen
from rigloop_codegen.errors import CheckError, UserError

RATE_HZ = 50
PWM_HZ = 500
PROBE_DUTY = 0.03  # too little to turn a motor that was left connected
DUTIES = (0.25, 0.75)
TIMED_S = 5.0
TOLERANCE = 0.03  # of a rate, or of full duty; a ceramic resonator is within 0.5 %
RESTART_S = 5.0  # an ESP32's watchdog takes 2 s


class Finding(NamedTuple):
    name: str
    ok: bool
    measured: str


@dataclass(frozen=True)
class BoardCheck:
    board: str
    port: str
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings)

    def as_dict(self) -> dict[str, object]:
        findings = {each.name: {"ok": each.ok, "measured": each.measured} for each in self.findings}
        about = {"board": self.board, "port": self.port, "simulated": is_simulated(self.port)}
        return {**about, "ok": self.ok, "findings": findings}

    def __str__(self) -> str:
        lines = [f"{each.name:10}{'ok' if each.ok else 'FAILED':8}{each.measured}" for each in self.findings]
        if is_simulated(self.port):
            lines.append("This was an emulated board with an ideal jumper. It says nothing of yours.")
        return "\n".join(lines)


def check_board(
    board: str, port: str | None = None, *, instruct: Callable[[str], object] = print
) -> BoardCheck:
    """Replaces the board's firmware. `instruct` is told where the jumper goes, and returns once it is there.

    Raises `CheckError` if anything fails.
    """
    output, sensed = jumper_pins(board)
    with TemporaryDirectory(prefix="rigloop-") as folder:
        rig = _rig(board, output, sensed, Path(folder))
        if port and is_simulated(port) and board_of(rig, port).family != "avr":
            raise UserError("Only an AVR's emulator can rehearse this check. Give the real board's --port.")
        instruct(
            f"Unplug all motors and sensors, and connect pin {output} to pin {sensed} with a wire. "
            "The check replaces the board's firmware."
        )
        hooks = fill_in("board_check.cpp", pin=sensed, window_us=2 * 10**6 // PWM_HZ)
        Path(folder, HOOKS_FILE).write_text(hooks, encoding="utf-8")
        port = flash(rig, port).port
        assert port
        jumper = plant_from_equations({"duty": "200 * (pwm - duty)", "edges": "0"}, ["pwm"])
        with connect(rig, port, plant=jumper) as device:
            result = BoardCheck(rig.board, port, list(_findings(device, output, sensed)))
    if not result.ok:
        raise CheckError(str(result), result.as_dict())
    return result


def jumper_pins(board: str) -> tuple[Pin, Pin]:
    """The PWM pin, and the pin that watches it."""
    target = find_board(board)
    if not target.pinout:
        raise UserError(f"Rigloop has no table of the {target.name}'s pins, so it cannot choose two to join.")
    chosen = choose_pins(_rig(board, 9, 2, Path()), target)
    return target.pinout.find(chosen[9]), target.pinout.find(chosen[2])


def _rig(board: str, output: Pin, sensed: Pin, folder: Path) -> Rig:
    sensors = {"edges": {"kind": "tachometer", "pins": [sensed], "scale": 1}, "duty": {"kind": "custom"}}
    actuators = {
        "pwm": {"kind": "pwm", "pins": [output], "pwm_hz": PWM_HZ, "limit": 1},
        "hang": {"kind": "custom", "limit": 1},
    }
    tables = {"sensors": sensors, "actuators": actuators, "start": {"edges": PWM_HZ}, "folder": folder}
    return load_rig({"board": find_board(board).name, "rate_hz": RATE_HZ, **tables})


def _drive(device: Device, seconds: float, duty: float, hang: float = 0.0) -> Recording:
    return device.run(seconds, excite=np.tile([duty, hang], (round(seconds * RATE_HZ), 1)))


def _settled(recording: Recording, channel: str) -> float:
    values = recording.check().log[channel]
    return float(np.median(values[len(values) // 2 :]))


def _findings(device: Device, output: Pin, sensed: Pin) -> Iterator[Finding]:
    yield from _link_and_tick(device)
    edges_hz = _settled(_drive(device, 0.3, PROBE_DUTY), "edges")
    if not edges_hz:
        yield Finding(
            "interrupt", False, f"no edge came to pin {sensed}. Is the wire from pin {output} there?"
        )
    else:
        runs = [_drive(device, 0.5, duty) for duty in DUTIES]
        edges_hz = _settled(runs[0], "edges")
        is_right = abs(edges_hz / PWM_HZ - 1) < TOLERANCE
        yield Finding("interrupt", is_right, f"{edges_hz:.1f} pulses a second, of {PWM_HZ}")
        duties = [_settled(run, "duty") for run in runs]
        pairs = ", ".join(f"{found:.0%} for {asked:.0%}" for found, asked in zip(duties, DUTIES, strict=True))
        yield Finding("pwm", np.allclose(duties, DUTIES, rtol=0, atol=TOLERANCE), f"a duty of {pairs}")
    yield _watchdog(device)


def _link_and_tick(device: Device) -> Iterator[Finding]:
    """The board's clock against the host's."""
    device.start(watch=True)
    marks = []
    for seconds in (0.2, TIMED_S):
        device.wait(seconds)
        marks.append((device.values.get("time", 0.0), device.port.now_s()))
    recording = device.stop()
    board_s, host_s = np.subtract(marks[1], marks[0])
    is_whole = recording.ok and not recording.lost
    yield Finding("link", is_whole, f"{len(recording.rows)} samples, {recording.lost} lost")
    is_steady = abs(board_s / host_s - 1) < TOLERANCE and not recording.missed_ticks
    measured = f"{RATE_HZ * board_s / host_s:.1f} Hz of {RATE_HZ}, {recording.missed_ticks} missed"
    yield Finding("tick", bool(is_steady), measured)


def _watchdog(device: Device) -> Finding:
    """The hook never returns, so only a restart lets the board answer again."""
    agent = device.agent
    try:
        if _drive(device, 1.0, 0.0, hang=1.0).ok:
            return Finding("watchdog", False, "the loop did not hang when it was told to")
        agent.listen(RESTART_S)
    except LinkError:  # a board's own USB goes away with a reset. Opening a bridge's port would cause one.
        device.port.close()
        device.port = reopen(device.port.name, device.rig.baud)
        agent = device.agent = Agent(device.port)
    with suppress(LinkError):
        agent.connect()
        return Finding("watchdog", True, "the board came back from a hung loop")
    return Finding("watchdog", False, "the board did not come back from a hung loop")
