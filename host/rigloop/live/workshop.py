"""The tasks that a bench calls on. They lie in a layer above it, so it is handed them."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from rigloop.link.device import Device
from rigloop.system import System


class Workshop(Protocol):
    @property
    def port(self) -> str: ...

    @property
    def is_simulated(self) -> bool: ...

    def load(self, controller: Path) -> System: ...

    def connect(self, controller: System | None) -> Device: ...

    def flash(self, controller: System | None) -> None: ...

    def tune(
        self,
        output: Path,
        controller: System | None,
        amplitude: float,
        adopt: Callable[[Device], object],
        notify: Callable[[str], object],
    ) -> str:
        """Gives its verdict. `adopt` gets each device that it opens, and `notify` its progress."""
