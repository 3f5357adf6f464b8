"""The line between the host and a device, and what can go wrong with it."""

import numpy as np

from rigloop.link.port import Port


class Cable:
    def __init__(self, seed: int = 0) -> None:
        self.to_host, self.to_device = bytearray(), bytearray()
        self._rng = np.random.default_rng(seed)
        self.repair()

    def repair(self) -> None:
        """Ends every fault."""
        self._left: float = np.inf
        self._damage = 0.0
        self._piece_bytes = 0

    def pull(self, after_bytes: int = 0) -> None:
        """Nothing passes either way, once the host has sent this many more bytes."""
        self._left = after_bytes

    def corrupt(self, share: float) -> None:
        """This share of the bytes has a bit flipped, both ways."""
        self._damage = share

    def split(self, piece_bytes: int) -> None:
        """The host's reads give at most this many bytes each."""
        self._piece_bytes = piece_bytes

    def inject(self, *, to_host: bytes = b"", to_device: bytes = b"") -> None:
        self.to_host += to_host
        self.to_device += to_device

    def from_host(self, data: bytes) -> None:
        passed = data if len(data) <= self._left else data[: int(self._left)]
        self._left -= len(passed)
        self.to_device += self._damaged(passed) if self._damage else passed

    def from_device(self, data: bytes) -> None:
        if self._left:
            self.to_host += self._damaged(data) if self._damage else data

    def take(self) -> bytes:
        """What has reached the host."""
        if not self.to_host:
            return b""
        data = bytes(self.to_host[: self._piece_bytes or None])
        del self.to_host[: len(data)]
        return data

    def _damaged(self, data: bytes) -> bytes:
        flips = (self._rng.random(len(data)) < self._damage) << self._rng.integers(8, size=len(data))
        return (np.frombuffer(data, np.uint8) ^ flips.astype(np.uint8)).tobytes()


class TappedPort(Port):
    """A real port with a `cable` in its line, so that the link's faults can be tried on hardware."""

    def __init__(self, port: Port, seed: int = 0) -> None:
        self._port, self.name, self.cable = port, port.name, Cable(seed)

    def now_s(self) -> float:
        return self._port.now_s()

    def sleep(self, seconds: float) -> None:
        self._port.sleep(seconds)

    def read(self, timeout_s: float) -> bytes:
        self.cable.from_device(self._port.read(0 if self.cable.to_host else timeout_s))
        return self.cable.take()

    def write(self, data: bytes) -> None:
        self.cable.from_host(data)
        self._port.write(bytes(self.cable.to_device))
        self.cable.to_device.clear()

    def close(self) -> None:
        self._port.close()
