"""An actuator and the sensor that it moves, with the weak feedback that keeps an excitation centred."""

import math
from dataclasses import dataclass, field

from rigloop_codegen.channels import Channel


@dataclass(frozen=True)
class Caution:
    """Positions are in half ranges from the middle of the limits, and commands in shares of their limits."""

    ramp_s: float = 1.5  # to full drive, in the search for a sign
    moved: float = 0.01  # ends that search
    pulse_s: float = 0.12  # in which a gain is measured
    pulse_travel: float = 0.08  # ends a pulse early
    centring_rad_s: float = 3.0  # the feedback's natural frequency
    braking_rad_s: float = 6.0  # and that near a limit
    first_acceleration: float = 4.0  # RMS, with which the signal starts
    horizon_s: float = 0.2  # a position counts where it will be this much later
    roomy: float = 0.3  # below this reach the signal grows
    crowded: float = 0.55  # above this it shrinks
    braking: float = 0.65
    growth_per_s: float = 0.4
    decay_per_s: float = 3.0
    ringing_s: float = 0.3  # a feedback that turns about within this time is not the one that was meant
    ringing: float = 0.05  # the least command, either way, that counts as such
    surprise: float = 1.5  # times the gain
    blind_s: float = 2.0  # a zeroed sensor with limits that has not moved a count by then is not counting
    blind_ticks: int = 50  # and no sooner, on a slow rig


CAUTION = Caution()


@dataclass
class Axis:
    """A sensor with limits, as the excitation sees it."""

    channel: Channel
    column: int
    home: float | None = 0.0  # the position from which room is counted; None for the first that is seen
    position: float = 0.0
    speed: float = 0.0
    reach: float = 0.0  # 0 at home, and 1 at a limit

    def follow(self, before: list[float], now: list[float]) -> None:
        half_range = (self.channel.high - self.channel.low) / 2
        self.position = (now[self.column] - self.channel.low) / half_range - 1
        self.speed = (now[self.column] - before[self.column]) / half_range / (now[0] - before[0])
        if self.home is None:
            self.home = self.position
        way = self.position - self.home
        self.reach = max(_share(way, self.home), _share(way + CAUTION.horizon_s * self.speed, self.home))


def _share(way: float, home: float) -> float:
    """Of the room that there is from home in that direction."""
    room = 1 - home if way > 0 else 1 + home
    return abs(way) / (room if room > 1e-9 else 1e-9)


@dataclass
class Lever:
    """An actuator, and the axis that it moves at `gain` times its command.

    Commands are counted from `idle` in units of `size`, and the cap keeps them from `low` to `high`.
    """

    idle: float
    size: float
    low: float
    high: float
    level: float = 0.0  # of the signal
    steady: float = 0.0  # the probe or the feedback
    axis: Axis | None = None
    gain: float = 0.0
    _signal: float = 0.0
    _speeds: list[float] = field(default_factory=list)  # of the last moments, as are the next two
    _feedbacks: list[float] = field(default_factory=list)
    _commands: list[float] = field(default_factory=list)

    @staticmethod
    def of(actuator: Channel, amplitude: float, is_added: bool) -> "Lever":
        if is_added:  # to a controller, which leaves room either way
            return Lever(0.0, (actuator.high - actuator.low) / 2, -amplitude, amplitude)
        idle = min(max(0.0, actuator.low), actuator.high)
        size = max(actuator.high - idle, idle - actuator.low)
        return Lever(
            idle, size, amplitude * (actuator.low - idle) / size, amplitude * (actuator.high - idle) / size
        )

    @property
    def is_two_way(self) -> bool:
        return self.low < 0 < self.high

    def commands(self, signal: list[float]) -> list[float]:
        """For a signal from -1 to 1. Without a feedback to centre it, that spans the whole range."""
        middle = 0.0 if self.axis else (self.high + self.low) / 2 / max(self.high, -self.low)
        base = self.steady + self.level * middle
        swing = self.level * (1 - abs(middle))
        self._signal = swing * signal[-1] if signal else self._signal
        idle, size, low, high = self.idle, self.size, self.low, self.high
        return [
            idle + size * (low if (x := base + swing * s) < low else high if x > high else x) for s in signal
        ]

    def centre(self) -> None:
        """A PD law that gives the axis the poles s^2 + 1.5 omega s + omega^2."""
        if self.axis:
            omega = CAUTION.braking_rad_s if self.axis.reach > CAUTION.braking else CAUTION.centring_rad_s
            wanted = -omega * (omega * self.axis.position + 1.5 * self.axis.speed) / self.gain
            self.steady = wanted if -1 < wanted < 1 else math.copysign(1, wanted)

    def calm(self, elapsed_s: float) -> None:
        """Behind a spring, a sensor answers a short pulse little and a resonance much. The gain follows."""
        if not self.axis:
            return
        speeds, feedbacks, commands = self._speeds, self._feedbacks, self._commands
        speeds.append(self.axis.speed)
        feedbacks.append(self.steady)
        commands.append(abs(self.steady + self._signal))
        stale = slice(-max(int(CAUTION.ringing_s / elapsed_s), 2))
        del speeds[stale], feedbacks[stale], commands[stale]
        if max(feedbacks) > CAUTION.ringing and min(feedbacks) < -CAUTION.ringing:
            factor = (max(speeds) - min(speeds)) / (sum(commands) * elapsed_s * abs(self.gain))
            if factor > CAUTION.surprise:
                self.gain *= factor
                self.level /= factor
                del speeds[:], feedbacks[:], commands[:]
