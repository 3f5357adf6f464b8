"""A step of one set-point, and the figures of its response."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import numpy as np

from rigloop_codegen.channels import Channel
from rigloop_codegen.operations import Array

RISE = (0.1, 0.9)  # shares of the way
SETTLING_BAND = 0.05
FINAL_SHARE = 0.2  # of the try, at its end, which must lie within the band for it to have settled
CURVE_POINTS = 400


@dataclass(frozen=True)
class Figures:
    """Shares are of the way from the first reading to the new set-point. None is for never."""

    rise_s: float | None
    overshoot: float
    settling_s: float | None
    final_error: float
    final_band: float  # that holds the end of the response, with its noise and any oscillation


def figures_of(time_s: Array, progress: Array) -> Figures:
    """For a response that is to go from 0 to 1, from the time 0 on."""
    first, last = (int(np.argmax(progress >= share)) for share in RISE)
    has_risen = progress[last] >= RISE[1]
    final = int((1 - FINAL_SHARE) * len(progress))
    settled = 1 + np.flatnonzero(np.abs(progress - 1) > SETTLING_BAND).max(initial=-1)
    return Figures(
        float(time_s[last] - time_s[first]) if has_risen else None,
        max(float(progress.max()) - 1, 0.0),
        float(time_s[settled]) if settled <= final else None,
        float(1 - progress[final:].mean()),
        float(np.abs(1 - progress[final:]).max()),
    )


@dataclass
class Step:
    """Collects the response from the first sample that has the new set-point."""

    sensor: Channel
    target: float
    size: float
    seconds: float
    gains: Mapping[str, float]
    _parts: list[Array] = field(default_factory=list)  # each [row, time and reading]

    def add(self, time_s: Array, readings: Array, setpoints: Array) -> None:
        if (is_stepped := setpoints == self.target).any():
            self._parts.append(np.column_stack([time_s, readings])[is_stepped])

    @property
    def is_complete(self) -> bool:
        return bool(self._parts) and self._parts[-1][-1, 0] - self._parts[0][0, 0] >= self.seconds

    def result(self) -> dict[str, object] | None:
        """None if the rig was already most of the way there, which leaves no step to measure."""
        rows = np.vstack(self._parts)
        time_s, moved = (rows - rows[0]).T
        way = self.target - rows[0, 1]
        if self.sensor.wraps:
            way = (way + self.sensor.turn / 2) % self.sensor.turn - self.sensor.turn / 2
        if way / self.size < 0.5:
            return None
        progress = moved / way
        stride = -(-len(rows) // CURVE_POINTS)
        return {
            **asdict(figures_of(time_s, progress)),
            "name": self.sensor.name,
            "size": self.size,
            "gains": list(self.gains.items()),
            "time_s": time_s[::stride].tolist(),
            "progress": progress[::stride].tolist(),
        }
