"""How the link and the device's tick are doing."""

import math
import time

from rigloop.link.device import Device
from rigloop_proto import messages

ASK_S = 1.0
HEARD_S = 0.01
SILENT_S = 0.5  # without a sample
SILENT_TICKS = 3  # on a slow rig


class Health:
    def __init__(self, tick_s: float) -> None:
        self._heard_s = time.monotonic()
        self._tick_s = tick_s
        self._status = messages.Status()
        self._damaged_frames = 0
        self._asked_s = -math.inf

    def hear(self) -> None:
        """A sample has come, or none has been due until now."""
        self._heard_s = time.monotonic()

    def ask(self, device: Device) -> None:
        """Now and then, and only of a device that is being heard: a silent one may be in its bootloader."""
        is_heard = device.port.now_s() - device.agent.heard_s < HEARD_S
        if device.is_running and is_heard and time.monotonic() - self._asked_s > ASK_S:
            self._asked_s = time.monotonic()
            self._status = device.agent.status()
            self._damaged_frames = device.agent.reader.dropped + self._status.dropped_frames

    def view(self, speed: float) -> dict[str, object]:
        patience_s = max(SILENT_S, SILENT_TICKS * self._tick_s / speed)
        return {
            "is_silent": time.monotonic() - self._heard_s > patience_s,
            "damaged_frames": self._damaged_frames,
            "missed_ticks": self._status.missed_ticks,
            "worst_tick_s": self._status.worst_tick_us / 1e6,
        }
