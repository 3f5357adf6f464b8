"""Who is in control, and whether the motors may still run."""

import time
from collections.abc import Mapping
from threading import Lock

ATTENTION_S = 0.7  # without a word from the page in control, after which the motors stop


class Seat:
    """The pages' threads write to it, and the link's thread reads it."""

    def __init__(self) -> None:
        self.pilot: object | None = None  # the page in control
        self.held: Mapping[str, float] = {}  # by actuator: what the pilot is holding now
        self.halts = 0  # so far; whatever was ordered before the last one is void
        self._halt_reason = ""
        self._heard_s = 0.0
        self._lock = Lock()

    def take(self, page: object, *, if_empty: bool = False) -> None:
        with self._lock:
            if self.pilot is page or (if_empty and self.pilot):
                return
            self._hand_over(page, "Stopped: another page took control.")

    def leave(self, page: object) -> None:
        with self._lock:
            if self.pilot is page:
                self._hand_over(None, "Stopped: the page in control was closed.")

    def hear(self, page: object, held: Mapping[str, float]) -> None:
        with self._lock:
            if self.pilot is page:
                self.held = held
                self._heard_s = time.monotonic()

    def halt(self, reason: str) -> None:
        with self._lock:
            self._halt(reason)

    def why_stop(self, halts: int) -> str:
        """For what was ordered at this count of halts. Empty if it may go on."""
        if self.halts != halts:
            return self._halt_reason
        if time.monotonic() - self._heard_s > ATTENTION_S:
            return "Stopped: the page in control did not answer."
        return ""

    def _hand_over(self, page: object | None, reason: str) -> None:
        self._halt(reason)
        self.pilot = page
        self._heard_s = time.monotonic()

    def _halt(self, reason: str) -> None:
        self.held = {}
        self._halt_reason = reason
        self.halts += 1
