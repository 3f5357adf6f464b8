"""`run` and `check` for servos on a bus."""

import math
import sys
from dataclasses import replace

import numpy as np

from rigloop.bus.loop import Goals, Servos, open_servos
from rigloop.bus.rig import RAD_A_COUNT, ServoRig
from rigloop.files import PathLike
from rigloop.link.excitation import MAX_ROWS, Excitation, check_amplitude
from rigloop.link.recording import Recording
from rigloop.link.setpoints import SetpointSource, parse_setpoints
from rigloop.link.waveforms import WAVEFORMS
from rigloop.rig.diagnosis import Finding
from rigloop.rig.load import RigSource, tables_of, validate
from rigloop.system import Channel, System
from rigloop.system.system import SETPOINT
from rigloop.tasks.check import Checked
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.graph import Graph

AMPLITUDE = 0.2  # of the room from home to the nearer limit; nothing here knows where the table is
BAND_HZ = (0.1, 1.0)
NUDGE_RAD = 0.2  # at an amplitude of 1
NUDGE_S = 0.6
ANSWERED = 0.3  # share of a nudge


def servo_rig(source: RigSource) -> ServoRig | None:
    tables = tables_of(source)
    if "bus" not in tables or "board" in tables:
        return None
    return validate(ServoRig, tables, "The rig" if isinstance(source, dict) else str(source))


def run_servos(
    rig: ServoRig,
    port: str | None,
    seconds: float,
    excite: Excitation | None,
    setpoint: SetpointSource | None,
    output: PathLike | None,
) -> Recording:
    if not 0 < seconds * rig.rate_hz <= MAX_ROWS:
        raise UserError(f"--seconds is above 0 and up to {MAX_ROWS / rig.rate_hz:g} here, not {seconds:g}.")
    if excite and setpoint is not None:
        raise UserError("Servos follow --excite or --setpoint. Give one of them.")
    with open_servos(rig, port) as servos:
        goals = _excitation(servos, excite, seconds) if excite else None
        if setpoint is not None:
            goals = _setpoints(servos, setpoint, seconds)
        if goals:
            _say_what_stops(servos)
        return servos.run(seconds, goals, output).check()


def check_servos(rig: ServoRig, port: str | None, seconds: float, amplitude: float) -> Checked:
    """Reads every servo for `seconds`, and then nudges one after another towards the middle of its range."""
    with open_servos(rig, port) as servos:
        watched = servos.run(max(seconds, 3 / rig.rate_hz), None).check()
        result = Checked({})
        for name in servos.names:
            values = watched.log[name]
            noise = np.diff(values).std() / math.sqrt(2)
            result.sensors[name] = {
                "min": float(values.min()),
                "max": float(values.max()),
                "noise": float(noise),
            }
        if watched.reason != "finished":
            raise CheckError(watched.message)
        _say_what_stops(servos)
        start = servos.positions
        room = (servos.low + servos.high) / 2 - start
        nudges = np.copysign(np.minimum(amplitude * NUDGE_RAD, (servos.high - servos.low) / 4), room)
        turns = 1 + np.arange(len(start))  # all rest during the first
        nudged = servos.run(
            NUDGE_S * (1 + len(start)), lambda time_s: start + nudges * (turns == time_s // NUDGE_S)
        )
    if nudged.check().reason != "finished":
        raise CheckError(nudged.message)
    for k, name in enumerate(servos.names):
        values = nudged.log[name][nudged.log.time_s // NUDGE_S == turns[k]]
        moved = values[-1] - values[0]
        answers = moved / nudges[k] > ANSWERED and abs(moved) > RAD_A_COUNT
        result.actuators[f"goal_{name}"] = {"directions": {name: int(answers)}, "dead_band": None}
        if not answers:
            message = (
                f"{name} moved {moved:.3g} rad for a goal {nudges[k]:.3g} rad away. Check what blocks it."
            )
            result.findings.append(Finding("dead", (name,), message))
    if result.findings:
        raise CheckError(str(result), result.as_dict())
    return result


def _say_what_stops(servos: Servos) -> None:
    if not servos.bus.maker.watchdog:
        print(
            "These servos have no bus watchdog: if this program is killed or the adapter is pulled, they "
            "keep their last goal, with the torque on.",
            file=sys.stderr,
        )


def _excitation(servos: Servos, excite: Excitation, seconds: float) -> Goals:
    rate_hz = servos.rig.rate_hz
    if excite.kind not in WAVEFORMS:
        raise UserError(f"There is no excitation {excite.kind!r}. {suggest(excite.kind, WAVEFORMS)}")
    amplitude = AMPLITUDE if excite.amplitude is None else excite.amplitude
    check_amplitude(amplitude)
    band = excite.band_hz or BAND_HZ
    if not 0 < band[0] < band[1] <= rate_hz / 2:
        raise UserError(f"The band must rise from above 0 to at most {rate_hz / 2:g} Hz, not {band}.")
    times_s = np.arange(math.ceil(seconds * rate_hz) + 1) / rate_hz
    rng = np.random.default_rng(excite.seed)
    signal = np.transpose([WAVEFORMS[excite.kind](times_s, band, rng) for _ in servos.names])
    home = np.array([servo.home for servo in servos.rig.servos.values()])
    room = np.minimum(servos.high - home, home - servos.low)
    table = home + amplitude * room * signal / np.maximum(np.abs(signal).max(axis=0), 1e-9)
    return lambda time_s: table[round(time_s * rate_hz)]


def _setpoints(servos: Servos, source: SetpointSource, seconds: float) -> Goals:
    """Each servo is a controller, whose set-point is where it stands unless the source gives one."""
    channels = tuple(Channel(name, "rad") for name in servos.names)
    graph = Graph([ops.input("positions", len(channels))], {"goals": ops.tunable(SETPOINT, servos.positions)})
    controller = replace(System(graph, channels, channels), setpoints=tuple(servos.names))
    steps = parse_setpoints(source, controller, seconds)
    for name, values, low, high in zip(servos.names, steps.values.T, servos.low, servos.high, strict=True):
        if values.min() < low or values.max() > high:
            raise UserError(
                f"{name} would be at {values.min():.3g} to {values.max():.3g} rad, outside its limits of "
                f"{low:g} to {high:g}."
            )
    return lambda time_s: steps.values[np.searchsorted(steps.times_s, time_s + 1e-9) - 1]
