"""Simulated servos behind a pseudo-terminal, which speak their maker's packets.

Each is the plant `servo` by itself: the joints do not load one another.
"""

import os
import select
from collections.abc import Iterator

import numpy as np

from rigloop.bus.makers import MAKERS, WATCHDOG_UNIT_S, Maker, Register
from rigloop.bus.rig import COUNTS, RAD_A_COUNT, Servo, ServoRig
from rigloop.plants import builtin_plant

PING, READ, WRITE, SYNC_READ, SYNC_WRITE, STATUS = 0x01, 0x02, 0x03, 0x82, 0x83, 0x55
STEP_S = 0.0025
MODELS = {"dynamixel": 1020, "feetech": 777}  # XM430-W350 and STS3215
TYPICAL = {"duty_per_rad": 5.0, "stall_torque_n_m": 3.0, "no_load_speed_rad_s": 5.0, "armature_kg_m2": 0.02}
STALL_COUNTS = 850  # of current
MARK = b"\xff\xff\xfd"


def crc16(data: bytes) -> int:
    """Polynomial 0x8005, from 0, most significant bit first."""
    crc = 0
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x8005 * (crc >> 15)) & 0xFFFF
    return crc


class DynamixelPackets:
    """Header, id, length, instruction, parameters and CRC. A header's likeness within gets a further 0xFD."""

    header = MARK + b"\x00"
    width = 2  # of a length or an address

    def sealed(self, number: int, body: bytes) -> bytes:
        packet = self.header + bytes([number]) + (len(body) + 2).to_bytes(2, "little") + body
        return packet + crc16(packet).to_bytes(2, "little")

    def status(self, number: int, error: int, data: bytes) -> bytes:
        return self.sealed(number, (bytes([STATUS, error]) + data).replace(MARK, MARK + b"\xfd"))

    def unstuffed(self, body: bytes) -> bytes:
        return body.replace(MARK + b"\xfd", MARK)


class FeetechPackets:
    """Header, id, length, instruction, parameters, and the inverted sum of all but the header."""

    header = b"\xff\xff"
    width = 1

    def sealed(self, number: int, body: bytes) -> bytes:
        packet = bytes([number, len(body) + 1]) + body
        return self.header + packet + bytes([~sum(packet) & 0xFF])

    def status(self, number: int, error: int, data: bytes) -> bytes:
        return self.sealed(number, bytes([error]) + data)

    def unstuffed(self, body: bytes) -> bytes:
        return body


class SimulatedServo:
    def __init__(self, rig: ServoRig, servo: Servo) -> None:
        self.maker: Maker = MAKERS[rig.bus]
        self.table = bytearray(256)
        self.error = 0
        plant = builtin_plant("servo", TYPICAL | rig.simulation.parameters)
        self._no_load_speed = plant.parameters["no_load_speed_rad_s"]
        self.motion = plant.motion(STEP_S)
        self.motion.restart({"position": (servo.count(servo.home) - COUNTS // 2) * RAD_A_COUNT})
        self[self.maker.model] = MODELS[rig.bus]
        self[self.maker.mode] = self.maker.position_mode
        self.advance(0, 0.0)

    def __getitem__(self, register: Register) -> int:
        return register.decode(self.table[register.span])

    def __setitem__(self, register: Register, value: int) -> None:
        self.table[register.span] = register.encode(value)

    def write(self, address: int, data: bytes) -> None:
        maker = self.maker
        is_goal = address <= maker.goal.address < address + len(data)
        if is_goal and maker.watchdog and self[maker.watchdog] < 0:
            return  # goals are read-only until the watchdog's error is cleared
        self.table[address : address + len(data)] = data

    def advance(self, steps: int, silent_s: float) -> None:
        maker = self.maker
        is_on = self[maker.torque] == 1
        if maker.watchdog and is_on and 0 < self[maker.watchdog] * WATCHDOG_UNIT_S < silent_s:
            self[maker.watchdog] = -1
            self[maker.goal] = self[maker.position]
        self.motion.set_parameters({"torque_enable": float(is_on)})
        goal = np.array([(self[maker.goal] - COUNTS // 2) * RAD_A_COUNT])
        outputs = self.motion.outputs_now()
        for _ in range(steps):
            outputs = self.motion.advance(goal)
        position, speed, duty, _ = outputs.tolist()
        self[maker.position] = COUNTS // 2 + round(position / RAD_A_COUNT)
        self[maker.duty] = round(is_on * duty * maker.full_duty)
        if maker.current:
            self[maker.current] = round(is_on * STALL_COUNTS * (duty - speed / self._no_load_speed))


class SimulatedBus:
    """`answer` serves what has arrived at `path`, and time passes only in `sleep`."""

    def __init__(self, rig: ServoRig) -> None:
        import tty

        plugged = [servo for name, servo in rig.servos.items() if name not in rig.simulation.unplugged]
        self.servos = {servo.id: SimulatedServo(rig, servo) for servo in plugged}
        self._packets = DynamixelPackets() if rig.bus == "dynamixel" else FeetechPackets()
        self._own, self._far = os.openpty()
        tty.setraw(self._far)
        self.path = os.ttyname(self._far)
        self._received = b""
        self._time_s = 0.0
        self._heard_s = 0.0

    def now_s(self) -> float:
        return self._time_s

    def sleep(self, seconds: float) -> None:
        self.answer()
        steps = round((self._time_s + seconds) / STEP_S) - round(self._time_s / STEP_S)
        self._time_s += seconds
        for servo in self.servos.values():
            servo.advance(steps, self._time_s - self._heard_s)

    def answer(self) -> None:
        while select.select([self._own], [], [], 0)[0]:
            self._received += os.read(self._own, 4096)
        for number, body in self._arrived():
            self._heard_s = self._time_s
            os.write(self._own, b"".join(self._replies(number, body[0], body[1:])))

    def close(self) -> None:
        os.close(self._own)
        os.close(self._far)

    def _arrived(self) -> Iterator[tuple[int, bytes]]:
        """A packet with a wrong checksum is dropped."""
        packets = self._packets
        lead = len(packets.header) + 1 + packets.width
        while (start := self._received.find(packets.header)) >= 0:
            packet = self._received[start:]
            end = lead + int.from_bytes(packet[lead - packets.width : lead], "little")
            if len(packet) < end:
                return
            number = packet[len(packets.header)]
            body = packet[lead : end - packets.width]
            is_sound = bool(body) and packets.sealed(number, body) == packet[:end]
            self._received = packet[end if is_sound else 1 :]
            if is_sound:
                yield number, packets.unstuffed(body)

    def _replies(self, number: int, instruction: int, parameters: bytes) -> Iterator[bytes]:
        width = self._packets.width
        address, size = (int.from_bytes(parameters[k : k + width], "little") for k in (0, width))
        listed = parameters[2 * width :]
        if instruction == SYNC_WRITE:
            for k in range(0, len(listed), size + 1):
                if listed[k] in self.servos:
                    self.servos[listed[k]].write(address, listed[k + 1 : k + 1 + size])
            return
        for each in listed if instruction == SYNC_READ else [number]:
            if servo := self.servos.get(each):
                data = b""
                if instruction in (READ, SYNC_READ):
                    data = bytes(servo.table[address : address + size])
                elif instruction == WRITE:
                    servo.write(address, parameters[width:])
                elif instruction == PING and width == 2:  # the model's number and the firmware's version
                    data = bytes([*servo.table[:2], servo.table[6]])
                yield self._packets.status(each, servo.error, data)
