"""Holds up a rig that has just left its stop, before there is a model of it."""

import numpy as np

from rigloop.tuning.session import Session
from rigloop_codegen.operations import Array

HEIGHT = 0.7  # share of the way to the goal
LEAD = 0.6  # lengths of the pulse that lifted it, by which the relay looks ahead
EASED = 0.55  # share of that pulse
FADING = 4.0  # leads, in which that share halves while the rig stays too high
SMOOTHING = 0.15  # of that lead, over which the speed is taken


class Hover:
    """A relay between the pulse that lifted it and a weaker one. Dropped, it would hit its stop at speed."""

    def __init__(self, session: Session, level: Array, origin: Array, pulse_ticks: int) -> None:
        task = session.task
        self._session = session
        self._level = level
        self._lead = LEAD * pulse_ticks
        self._column = task.names.index(next(iter(task.goal)))
        rest = origin[self._column]
        self._way = np.sign(session.readings[self._column] - rest)
        self._height = rest + HEIGHT * (task.vector(task.goal)[self._column] - rest)
        self._last_low = session.tick
        self()

    def __call__(self) -> None:
        span = max(round(SMOOTHING * self._lead), 1)
        past = self._session.recent(span + 1)[0][:, self._column]
        heading = past[-1] + (past[-1] - past[0]) * self._lead / span
        is_low = self._way * (self._height - heading) > 0
        if is_low:
            self._last_low = self._session.tick
        fading = 0.5 ** ((self._session.tick - self._last_low) / (FADING * self._lead))
        self._session.add(self._level * (1 if is_low else EASED * fading))
