"""Bring-up: watches a rig's sensors, pulses each actuator, and says what is wired wrongly."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rigloop.link.device import Device
from rigloop.link.excitation import check_amplitude
from rigloop.link.pulses import Pulses, send_pulses
from rigloop.link.recording import Recording
from rigloop.parts import Scalar
from rigloop.rig import Rig, RigSource
from rigloop.rig.diagnosis import MOVED_QUANTA, Finding, dead_band, diagnose, table_of
from rigloop.rig.load import tables_of
from rigloop.tasks.connect import connect, true_plant
from rigloop.tasks.run import live_values
from rigloop.units import SAME, conversion
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

NOISE_WIDTHS = 4  # an answer is a second difference, whose noise is 2.4 times a reading's
SMALLEST_QUANTUM = 1e-4
SMALLEST_TILT_RAD = 1e-3
NOTABLE_DEAD_BAND = 0.01  # of the limit


@dataclass
class Checked:
    sensors: dict[str, dict[str, float]]
    actuators: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # lines of rig.toml that are optional

    def as_dict(self) -> dict[str, Any]:
        return {**asdict(self), "ok": not self.findings}

    def __str__(self) -> str:
        lines = [
            f"{n}: from {s['min']:.5g} to {s['max']:.5g}, noise {s['noise']:.2g}"
            for n, s in self.sensors.items()
        ]
        for name, found in self.actuators.items():
            moves = ", ".join(
                f"{n} {'up' if way > 0 else 'down'}" for n, way in found["directions"].items() if way
            )
            band = "" if found["dead_band"] is None else f"; dead band with friction {found['dead_band']:.2g}"
            lines.append(f"{name}: a positive command moves {moves or 'nothing'}{band}")
        lines += [finding.message for finding in self.findings] or ["Nothing is wired wrongly."]
        if fixes := [finding.fix for finding in self.findings if finding.fix]:
            lines += ["", "Set these in rig.toml, and flash again:", *fixes]
        if self.advice:
            lines += [
                "",
                "A model fitted to a log learns the dead band. To cancel it in the firmware instead:",
                *self.advice,
            ]
        return "\n".join(lines)


def check(
    rig: RigSource, port: str | None = None, *, seconds: float = 3.0, amplitude: float = 0.5, seed: int = 0
) -> Checked:
    """Raises `CheckError` if anything is reversed, swapped or dead.

    The sensors are shown for `seconds` with the motors off. No pulse exceeds `amplitude`, a share of the
    actuator's limit. Directions are judged by the plant in `[simulation]`, if there is one.
    """
    check_amplitude(amplitude)
    if "bus" in tables_of(rig):
        from rigloop.tasks.servos import check_servos, servo_rig

        if servos := servo_rig(rig):
            return check_servos(servos, port, seconds, amplitude)
    with connect(rig, port, seed=seed) as device, live_values(device):
        device.notify(
            f"The motors are off for {seconds:g} s. Move each sensor by hand, then let the rig rest."
        )
        watched = device.run(seconds, watch=True)
        result = Checked(
            {name: _summary(watched.log[name]) for name in device.sensor_names if len(watched.rows) > 2}
        )
        if _is_whole(watched, result) and device.actuators:
            _pulse_each(device, amplitude, result)
    if result.findings:
        raise CheckError(f"The rig is not ready.\n{result}", result.as_dict())
    return result


def _summary(values: Array) -> dict[str, float]:
    noise = np.median(np.abs(np.diff(values, 2))) / (0.6745 * 6**0.5)  # robust to a hand that moves it
    return {"min": float(values.min()), "max": float(values.max()), "noise": float(noise)}


def _is_whole(recording: Recording, result: Checked) -> bool:
    if recording.reason == "sensor_lost":
        result.findings.append(
            Finding("unplugged", (recording.channel,), f"A sensor is unplugged: {recording.message}")
        )
    elif recording.reason != "limit":  # an unstable rig falls over after a pulse
        recording.check()
    return not result.findings


def _quanta(rig: Rig, sensors: dict[str, dict[str, float]]) -> dict[str, float]:
    """For the channels that have a direction to judge, the smallest change that is no noise."""
    quanta = {}
    for name, sensor in rig.sensors.items():
        channels = sensor.channels(name, rig.neighbours)
        if isinstance(sensor, Scalar):
            quanta[name] = channels[0].quantum or SMALLEST_QUANTUM
        else:
            quanta |= {channel.name: SMALLEST_TILT_RAD for channel in channels if channel.turn}
    noises = {name: sensors.get(name, {}).get("noise", 0.0) for name in quanta}
    return {name: max(quantum, NOISE_WIDTHS * noises[name]) for name, quantum in quanta.items()}


def _pulse_each(device: Device, amplitude: float, result: Checked) -> None:
    rig = device.rig
    quanta = _quanta(rig, result.sensors)
    if not quanta:
        return
    steps = np.array(list(quanta.values()))
    seen = []
    sent = []
    for name, actuator in rig.actuators.items():
        device.notify(f"Pulsing {name}.")
        pulses = send_pulses(device, name, quanta, amplitude)
        if not _is_whole(pulses.recording, result):
            return
        if not len(pulses.answers):
            raise CheckError(f"{name} could not be pulsed: {pulses.recording.message}", result.as_dict())
        answers = pulses.answers / steps * np.sign(pulses.sizes[-1])
        seen.append(answers[-1])
        sent.append(pulses)
        directions = (np.sign(seen[-1]) * (np.abs(seen[-1]) > MOVED_QUANTA)).astype(int).tolist()
        band = None
        if actuator.compensation is not None and any(directions):
            band = actuator.compensation + dead_band(
                np.abs(pulses.sizes), answers[:, np.abs(seen[-1]).argmax()]
            )
            if band - actuator.compensation > NOTABLE_DEAD_BAND * actuator.full:
                result.advice.append(f"{table_of(rig, name)}\ndead_band = {band:.2g}")
        result.actuators[name] = {"directions": dict(zip(quanta, directions, strict=True)), "dead_band": band}
    expected = _expected(rig, list(quanta), sent)
    result.findings += diagnose(
        rig, list(quanta), np.array(seen), None if expected is None else expected / steps
    )


def _expected(rig: Rig, channels: list[str], sent: list[Pulses]) -> Array | None:
    """The plant's answers [actuators, channels] to the last pulses."""
    settings = rig.simulation
    if not settings.plant:
        return None
    motion = true_plant(rig).motion(rig.dt_s)
    ours = {each.name: each.unit for each in (*rig.sensor_channels, *rig.actuator_channels)}
    theirs = {each.name: each.unit for each in (*motion.states, *motion.inputs, *motion.outputs)}
    source = {name: settings.source(name, rig.actuator_names, motion.input_names) for name in ours}
    to_plant = {name: conversion(unit, theirs.get(source[name], "")) or SAME for name, unit in ours.items()}
    start = {source[n]: to_plant[n](x) for n, x in rig.start.items() if source.get(n) in motion.state_names}

    def after(command: Array, ticks: int) -> Array:
        motion.restart(start)
        return np.array([motion.advance(command) for _ in range(ticks)][-1])

    answers = []
    for name, pulses in zip(rig.actuators, sent, strict=True):
        command = to_plant[name](abs(float(pulses.sizes[-1]))) * np.equal(motion.input_names, source[name])
        change = dict(
            zip(
                motion.output_names,
                after(command, pulses.ticks) - after(0 * command, pulses.ticks),
                strict=True,
            )
        )
        answers.append([change.get(source[each], 0.0) / to_plant[each].gain for each in channels])
    return np.array(answers)
