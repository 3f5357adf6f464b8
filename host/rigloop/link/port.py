"""A line to a device. The agent takes its time from the port, so a simulated one brings its own clock."""

import time
from abc import ABC, abstractmethod

import serial

from rigloop_codegen.errors import CheckError, UserError

POLL_S = 0.0005
WRITE_TIMEOUT_S = 0.5
READ_BYTES = 2**16


class LinkError(CheckError):
    """The device cannot be reached."""


class Port(ABC):
    name: str

    @abstractmethod
    def now_s(self) -> float: ...

    @abstractmethod
    def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def read(self, timeout_s: float) -> bytes:
        """All that has come. If nothing has, it waits about this long for the first bytes."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def put_at_start(self) -> bool:
        """Before a run. True if that moved the rig to `[start]`, which only a simulation can do."""
        return False

    def hold_for_release(self) -> None:  # noqa: B027
        """Once the rig has its zero, and before it is armed."""

    def set_pace(self, speed: float | None) -> None:  # noqa: B027
        """A simulation then runs at this many times real time. With None it runs as fast as it can."""


class SerialPort(Port):
    """A device name such as COM3 or /dev/ttyACM0, or one of pyserial's URLs."""

    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        try:
            self._line = serial.serial_for_url(
                name, baud, timeout=0, write_timeout=WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot open the port {name}: {error}. Check the cable, close other programs that use it, "
                f"and on Linux join the dialout group. {_describe_ports()}"
            ) from error

    def now_s(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def read(self, timeout_s: float) -> bytes:
        deadline_s = self.now_s() + timeout_s
        try:
            while not (data := self._line.read(READ_BYTES)) and self.now_s() < deadline_s:
                time.sleep(POLL_S)
        except OSError as error:
            raise self._lost(error) from error
        return bytes(data)

    def write(self, data: bytes) -> None:
        try:
            self._line.write(data)
        except OSError as error:
            raise self._lost(error) from error

    def close(self) -> None:
        self._line.close()

    def _lost(self, error: OSError) -> LinkError:
        return LinkError(f"The port {self.name} is gone ({error}). Check the cable.")


def _usb_ports() -> dict[str, str]:
    from serial.tools.list_ports import comports  # it loads system libraries that a simulation does not need

    return {port.device: port.description for port in comports() if port.vid is not None}


def _describe_ports() -> str:
    found = ", ".join(f"{device} ({text})" for device, text in _usb_ports().items())
    return f"USB serial ports: {found or 'none'}. Simulated: sim:uno, sim:mega, sim:m4, sim:native."


def find_port() -> str:
    """The USB serial port, if there is just one."""
    if len(ports := list(_usb_ports())) != 1:
        raise UserError(f"Choose a port with --port. {_describe_ports()}")
    return ports[0]
