"""The makers' control tables, and one face for their two SDKs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rigloop.extras import import_extra
from rigloop_codegen.errors import UserError

SUCCESS = 0
ATTEMPTS = 3  # at a read, since one packet may be spoilt


class Register(NamedTuple):
    """Little-endian. With a `sign_bit` it is a sign and a magnitude, and else in two's complement."""

    address: int
    size: int
    sign_bit: int | None = None

    @property
    def span(self) -> slice:
        return slice(self.address, self.address + self.size)

    def decode(self, data: bytes | bytearray) -> int:
        if self.sign_bit is None:
            return int.from_bytes(data, "little", signed=True)
        sign, magnitude = divmod(int.from_bytes(data, "little"), 1 << self.sign_bit)
        return -magnitude if sign else magnitude

    def encode(self, value: int) -> bytes:
        if self.sign_bit is not None and value < 0:
            value = 1 << self.sign_bit | -value
        return value.to_bytes(self.size, "little", signed=value < 0)


@dataclass(frozen=True)
class Maker:
    series: str
    models: Sequence[int]  # numbers of those that have this table
    model: Register
    mode: Register
    position_mode: int
    torque: Register
    goal: Register
    position: Register
    duty: Register
    full_duty: int
    current: Register | None = None
    watchdog: Register | None = None


WATCHDOG_UNIT_S = 0.02
MAKERS = {
    "dynamixel": Maker(
        "Dynamixel X or MX (2.0)",
        (30, 311, 321, *range(1000, 1400)),
        model=Register(0, 2),
        mode=Register(11, 1),
        position_mode=3,
        torque=Register(64, 1),
        goal=Register(116, 4),
        position=Register(132, 4),
        duty=Register(124, 2),
        full_duty=885,
        current=Register(126, 2),
        watchdog=Register(98, 1),
    ),
    "feetech": Maker(
        "Feetech STS",
        range(9, 1 << 15, 256),  # the low byte is the series
        model=Register(3, 2),
        mode=Register(33, 1),
        position_mode=0,
        torque=Register(40, 1),
        goal=Register(42, 2, 15),
        position=Register(56, 2, 15),
        duty=Register(60, 2, 10),
        full_duty=1000,
    ),
}


class Reply(NamedTuple):
    values: list[int]
    error: str  # the servo's own, in its maker's words


class Bus:
    """Reads and writes several servos with one packet."""

    def __init__(self, kind: str, path: str, baud: int) -> None:
        self.maker = MAKERS[kind]
        self._is_dynamixel = kind == "dynamixel"
        self._sdk = import_extra("dynamixel_sdk" if self._is_dynamixel else "scservo_sdk", "servos")
        self.port = self._sdk.PortHandler(path)
        if not self.port.setBaudRate(baud):
            raise UserError(f"The SDK of {self.maker.series} servos has no baud rate of {baud}.")
        self._packets = self._sdk.PacketHandler(2.0) if self._is_dynamixel else self._sdk.sms_sts(self.port)

    def read(self, ids: Sequence[int], registers: Sequence[Register]) -> dict[int, Reply]:
        """The replies of those that answer."""
        start = min(each.address for each in registers)
        size = max(each.span.stop for each in registers) - start
        blocks: dict[int, tuple[list[int], int]] = {}
        for _ in range(ATTEMPTS):
            if missing := [number for number in ids if number not in blocks]:
                blocks |= self._sync_read(missing, start, size)
        return {
            number: Reply(
                [each.decode((bytes(start) + bytes(data))[each.span]) for each in registers],
                self._packets.getRxPacketError(error) or f"error {error}" if error else "",
            )
            for number, (data, error) in blocks.items()
        }

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """No servo answers this."""
        data = [byte for number, value in values.items() for byte in (number, *register.encode(value))]
        self.port.is_using = False  # an exception in the middle of a packet leaves the SDK locked
        port = [self.port] * self._is_dynamixel
        self._packets.syncWriteTxOnly(*port, register.address, register.size, data, len(data))

    def close(self) -> None:
        self.port.closePort()

    def _sync_read(self, ids: list[int], start: int, size: int) -> dict[int, tuple[list[int], int]]:
        if not self._is_dynamixel:
            group = self._sdk.GroupSyncRead(self._packets, start, size)
            for number in ids:
                group.addParam(number)
            group.txRxPacket()
            return {number: (data[1:], data[0]) for number, data in group.data_dict.items() if data}
        # This SDK's own group drops the servos' error bytes.
        self._packets.syncReadTx(self.port, start, size, ids, len(ids), False)
        found = {}
        for _ in ids:
            packet, result = self._packets.rxPacket(self.port, False)
            if result == SUCCESS and packet[self._sdk.PKT_ID] in ids:
                error, *data = packet[self._sdk.PKT_ERROR : -2]
                if len(data) >= size:
                    found[packet[self._sdk.PKT_ID]] = (data[:size], error)
        return found
