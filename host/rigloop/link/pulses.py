"""Gentle pulses on one actuator, for bring-up.

Each pulse is followed by its opposite, where the range has one, so a rig whose sensors are dead does not
travel far. The pulses grow until the sensors answer clearly.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rigloop.link.device import Device
from rigloop.link.recording import Recording
from rigloop_codegen.operations import Array

PULSE_S = 0.1
LONGER = 4  # times, where no sensor has answered
LONGEST_S = 1.6
LONGEST_TICKS = 64  # or, whichever is more
LONGEST_LOAD_S = 50.0  # of a heater or a pump
FIRST_SHARE = 0.01
GROWTH = 1.35
LONG_GROWTH = 2.5
LONG_PULSES = 3
ANSWER_QUANTA = 4
CLEAR_QUANTA = 10
PLENTY_QUANTA = 300
MAX_TRAVEL = 0.02  # of the range between a sensor's limits


@dataclass(frozen=True)
class Pulses:
    sizes: Array  # in the actuator's units
    answers: Array  # [pulses, channels]: the change during each pulse, less that in the time before it
    recording: Recording
    ticks: int  # of each pulse


def send_pulses(device: Device, actuator: str, quanta: Mapping[str, float], largest_share: float) -> Pulses:
    """`quanta` has the smallest change that each channel of interest can show.

    A slow rig answers only longer pulses. A motor with an encoder gets none, since that may be unplugged.
    """
    rig = device.rig
    part = rig.actuators[actuator]
    width = max(round(PULSE_S * rig.rate_hz), 2)
    count = max(int(np.log(largest_share / FIRST_SHARE) / np.log(GROWTH)), 0) + 1
    pulses = _send(device, actuator, quanta, largest_share / GROWTH ** np.arange(count)[::-1], width)
    longest_s = LONGEST_LOAD_S if part.is_one_way and not part.is_pulsed else LONGEST_S
    has_encoder = any(sensor.zeroed_by for sensor in rig.sensors.values())
    while part.is_one_way or not has_encoder:
        width *= LONGER
        is_clear = (np.abs(pulses.answers[-1:]) > ANSWER_QUANTA * np.array(list(quanta.values()))).any()
        if is_clear or not pulses.recording.ok or width > max(longest_s * rig.rate_hz, LONGEST_TICKS):
            break
        pulses = _send(
            device, actuator, quanta, largest_share / LONG_GROWTH ** np.arange(LONG_PULSES)[::-1], width
        )
    return pulses


def _send(device: Device, actuator: str, quanta: Mapping[str, float], shares: Array, width: int) -> Pulses:
    rig = device.rig
    low, high = rig.actuators[actuator].range
    is_two_way = low < 0 < high
    idle = min(max(0, low), high)
    reach = min(high, -low) if is_two_way else low + high - 2 * idle
    sizes = reach * shares
    pulses = idle + np.kron(sizes, np.repeat([0, 0, 1, -1 if is_two_way else 0], width))
    commands = np.outer(pulses, np.equal(rig.actuator_names, actuator))
    steps = np.array(list(quanta.values()))
    room = np.array([MAX_TRAVEL * np.ptp(rig.limits.get(name, (0, np.inf))) for name in quanta])

    def answers(recording_rows: Array) -> Array:
        columns = recording_rows[:, [1 + device.sensor_names.index(name) for name in quanta]]
        ticks = np.rint(recording_rows[:, 0] * rig.rate_hz)
        starts = np.arange(2 * width, ticks.max(initial=0) - width + 1, 4 * width)

        def at(offset: int) -> Array:
            return columns[np.searchsorted(ticks, starts + offset)]

        return np.asarray(at(width) - 2 * at(0) + at(-width))

    device.start(len(commands) * rig.dt_s, controller=False, excite=commands)
    try:
        device.wait(width * rig.dt_s)
        while device.is_running:  # each look comes between two pulses
            device.wait(4 * width * rig.dt_s)
            latest = np.abs(answers(device.rows)[-1:])
            clear = latest.size and (latest > CLEAR_QUANTA * steps).all()
            if clear or (latest > np.minimum(PLENTY_QUANTA * steps, room)).any():
                break
    finally:
        recording = device.stop()
    found = answers(recording.rows)
    return Pulses(sizes[: len(found)], found, recording, width)
